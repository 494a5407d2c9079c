"""Write Python's and Rust's declarations from Muster's C headers.

What it writes is committed, so that building and using Muster need no C parser.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from pycparser.c_parser import ParseError

import headers
import to_python
import to_rust

COMMAND = ".deps/venv/bin/python scripts/bindings"
NOTICE = "scripts/bindings writes this file: do not edit it."


def require_integers(device: headers.Header) -> None:
    """Triton can pass nothing else."""
    allowed = {headers.Type(name) for name in ("void", *headers.INTEGERS)}
    for name, (result, parameters) in device.functions.items():
        for label, kind in {"the result": result, **parameters}.items():
            if device.resolve(kind) not in allowed:
                raise headers.UnsupportedError(
                    f"{label} of {name} is not a plain integer of fixed width, such as uint64_t"
                )


def generate(root: Path) -> dict[str, str]:
    """Each file's path and text."""
    device = headers.read(root, "wrappers/c/muster_device.h")
    host = headers.read(root, "include/muster/muster.h")
    all_reduce = headers.read(root, "collectives/include/muster/all_reduce.h").without(host)
    require_integers(device)

    def python(title: str, lines: Iterable[str]) -> str:
        return "\n".join([f'"""{title} {NOTICE}"""\n', *lines, ""])

    package = "wrappers/python/muster/_generated"
    return {
        f"{package}/constants.py": python(
            "The C headers' constants.", to_python.constants_module(device, host, all_reduce)
        ),
        f"{package}/device.py": python("muster_device.h.", to_python.device_module(device)),
        f"{package}/host.py": python("muster.h, for ctypes.", to_python.host_module(host)),
        f"{package}/all_reduce.py": python(
            "all_reduce.h, for ctypes.", to_python.host_module(all_reduce)
        ),
        "wrappers/rust/src/sys.rs": "\n".join([f"// {NOTICE}\n", *to_rust.sys_module(device), ""]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a file is out of date")
    parser.add_argument(
        "--root", type=Path, default=Path(__file__).resolve().parents[2], help="the source tree"
    )
    arguments = parser.parse_args()
    try:
        files = generate(arguments.root)
    except (headers.UnsupportedError, ParseError, subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"bindings: {error}")

    paths = {name: arguments.root / name for name in files}
    stale = [n for n, path in paths.items() if not path.exists() or path.read_text() != files[n]]
    if stale and arguments.check:
        sys.exit(f"bindings: out of date: {', '.join(stale)}. Run: {COMMAND}")
    for name in stale:
        paths[name].write_text(files[name])
        print(f"bindings: wrote {name}")


if __name__ == "__main__":
    main()
