"""exports.py HEADER OUTPUT: write a C kernel for each function of muster_device.h."""

import re
import sys
from pathlib import Path


def declarations(header):
    """Each function's name, with its result type and its parameters as (type, name)."""
    found = re.findall(r"^MUSTER_DEVICE_API (\w+)\s+(\w+)\(([^)]*)\);", header, re.MULTILINE)
    return {
        name: (result, [part.split() for part in parameters.split(",") if part != "void"])
        for result, name, parameters in found
    }


def caller(name, result, parameters):
    signature = ", ".join(["uint64_t* result", *(" ".join(part) for part in parameters)])
    call = f"{name}({', '.join(part[1] for part in parameters)})"
    body = f"{call}; *result = 0;" if result == "void" else f"*result = {call};"
    return f"__attribute__((nvptx_kernel)) void call_{name}({signature}) {{ {body} }}\n"


if __name__ == "__main__":
    functions = declarations(Path(sys.argv[1]).read_text())
    kernels = "".join(caller(name, *signature) for name, signature in functions.items())
    Path(sys.argv[2]).write_text('#include "muster_device.h"\n' + kernels)
