"""Python's declarations agree with the C headers and with the bitcode."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import muster
from muster import _device_abi, _files, _library
from muster._generated import all_reduce, constants, host


def test_the_device_functions_are_the_bitcodes():
    module = _files.find("libmuster_device.ll").read_text()
    defined = {
        symbol: (result, re.findall(r"(?:^|, )(i\d+)", parameters))
        for result, symbol, parameters in re.findall(
            r"^define .*?(void|i\d+) @(muster_\w+)\((.*?)\) ", module, flags=re.MULTILINE
        )
    }

    def llvm(name):
        return re.sub("u?int", "i", name or "void")

    declared = {
        function.symbol: (llvm(function.result), [llvm(t) for t in function.parameters.values()])
        for function in _device_abi.functions()
    }
    assert "muster_lsa_sync" in declared
    assert declared == defined


def expectations():
    """C expressions, with the value that Python assumes for each."""
    declared = vars(host) | vars(all_reduce)
    structs = {name: value for name, value in declared.items() if name.endswith("_t")}
    assert {"muster_config_t", "muster_all_reduce_call_t"} <= structs.keys()
    for name, struct in structs.items():
        yield f"sizeof({name})", ctypes.sizeof(struct)
        for field, kind in struct._fields_:
            yield f"offsetof({name}, {field})", getattr(struct, field).offset
            yield f"sizeof({name}::{field})", ctypes.sizeof(kind)
            if make := declared.get(f"{name.removesuffix('_t')}_initializer"):
                value = getattr(make(), field)
                if isinstance(value, int | float) and field != "nccl_version":
                    yield f"({name} {make.__name__.upper()}).{field}", value

    yield from ((name, value) for name, value in vars(constants).items() if name.isupper())
    for code, error in _library._ERRORS.items():
        name = re.sub("(?<=.)(?=[A-Z])", "_", error.__name__.removesuffix("Error")).upper()
        yield f"MUSTER_ERROR_{name}", code
    yield "MUSTER_DECLARED_TEAM(2)", int(muster.declared_team(2))
    yield "MUSTER_DECLARED_HIERARCHY(2)", int(muster.declared_hierarchy(2))
    for count in (0, 1, 6, 4097):
        yield f"MUSTER_FLAG_SET_BYTES({count})", muster.flag_set_bytes(count)
        yield f"MUSTER_MAILBOX_BYTES({count}, 3)", muster.mailbox_bytes(count, 3)
        for size in range(4, constants.MUSTER_MAX_PACKET_BYTES + 1, 4):
            yield f"MUSTER_PACKETS_BYTES({count}, 3, {size})", muster.packets_bytes(count, 3, size)
    for name, default in vars(muster.Config()).items():
        if not isinstance(default, tuple):
            yield f"defaults.{name}", float(default)
    plain = {name: types[1:] for name, types in (host.PLAIN | all_reduce.PLAIN).items()}
    for name, parameters in (host.CHECKED | all_reduce.CHECKED | plain).items():
        yield f"widths({name})", int("0" + "".join(str(ctypes.sizeof(p)) for p in parameters))


def literal(value):
    return f"{value}U" if value >= 2**63 else str(value)


def test_the_host_declarations_are_the_headers():
    source = """
        #include <muster/all_reduce.h>
        #include <muster/muster.h>
        #include <muster_device.h>
        constexpr muster_config_t defaults = MUSTER_CONFIG_INITIALIZER;
        // A digit for the size of each parameter.
        template <class Result, class... Parameters>
        constexpr long widths(Result (*)(Parameters...)) {
          long digits = 0;
          return ((digits = 10 * digits + sizeof(Parameters)), ..., digits);
        }
    """ + "".join(f"static_assert({c} == {literal(n)});\n" for c, n in expectations())
    compiler = os.environ["MUSTER_TEST_CXX"].split("|")
    result = subprocess.run(
        [
            *compiler,
            "-std=c++17",
            f"-I{_files.find('muster_device.h').parent}",
            f"-I{Path(__file__).parents[2] / 'collectives/include'}",
            "-fsyntax-only",
            "-xc++",
            "-",
        ],
        input=source,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
