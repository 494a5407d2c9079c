"""Python's declarations agree with the C headers and with the bitcode."""

import ctypes
import os
import re
import subprocess

import muster
from muster import _device_abi, _files, _library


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
    structs = {
        "muster_config_t": _library.Config,
        "muster_comm_info_t": _library.CommInfo,
        "muster_stall_t": _library.Stall,
        "muster_flags_t": _library.Flags,
        "muster_stream_options_t": _library.StreamOptions,
        "muster_team_shape_t": _library.TeamShape,
        "muster_hierarchy_shape_t": _library.HierarchyShape,
    }
    for name, struct in structs.items():
        yield f"sizeof({name})", ctypes.sizeof(struct)
        for field, kind in struct._fields_:
            yield f"offsetof({name}, {field})", getattr(struct, field).offset
            yield f"sizeof({name}::{field})", ctypes.sizeof(kind)

    enums = {
        "ORDER": muster.Order,
        "FENCE": muster.Fence,
        "TEAM": muster.Team,
        "HIERARCHY": muster.Hierarchy,
        "GIN_CONTEXT": muster.GinContext,
        "STATUS": muster.StatusCode,
        "GIN": muster.GinConnections,
        "WAIT": muster.WaitKind,
    }
    for prefix, enum in enums.items():
        for member in enum:
            yield f"MUSTER_{prefix}_{member.name}", member.value
    for code, error in _library.ERRORS.items():
        name = re.sub("(?<=.)(?=[A-Z])", "_", error.__name__.removesuffix("Error")).upper()
        yield f"MUSTER_ERROR_{name or 'SYSTEM'}", code

    yield "MUSTER_TEAM_DECLARED", muster.declared_team(0)
    yield "MUSTER_HIERARCHY_DECLARED", muster.declared_hierarchy(0)
    yield "MUSTER_TEAM_REPEATED", muster.TeamShape(1).first
    yield "MUSTER_NO_TIMEOUT", f"{muster.NO_TIMEOUT}U"
    yield "MUSTER_DEVICE_LAYOUT", _library.DEVICE_LAYOUT
    for name, default in vars(muster.Config()).items():
        if not isinstance(default, tuple):
            yield f"defaults.{name}", float(default)
    plain = {name: types[1:] for name, types in _library.PLAIN.items()}
    for name, parameters in (_library.CHECKED | plain).items():
        yield f"widths({name})", int("0" + "".join(str(ctypes.sizeof(p)) for p in parameters))


def test_the_host_declarations_are_the_headers():
    source = """
        #include <muster/muster.h>
        constexpr muster_config_t defaults = MUSTER_CONFIG_INITIALIZER;
        // A digit for the size of each parameter.
        template <class Result, class... Parameters>
        constexpr long widths(Result (*)(Parameters...)) {
          long digits = 0;
          return ((digits = 10 * digits + sizeof(Parameters)), ..., digits);
        }
    """ + "".join(f"static_assert({c} == {python});\n" for c, python in expectations())
    compiler = os.environ["MUSTER_TEST_CXX"].split("|")
    result = subprocess.run(
        [*compiler, "-std=c++17", "-fsyntax-only", "-xc++", "-"],
        input=source,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
