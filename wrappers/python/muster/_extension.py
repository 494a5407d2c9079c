"""What a C++ extension is built with."""

import re
from pathlib import Path
from typing import NamedTuple

from muster import _files, _nccl
from muster._errors import UnsupportedError


class ExtensionFlags(NamedTuple):
    """CUDA's own are left to the build tool, and must come after these."""

    include_dirs: list[str]
    link_args: list[str]


def nccl_version() -> int:
    """The NCCL_VERSION_CODE of the NCCL that this process uses."""
    return _nccl.version()


def extension_flags() -> ExtensionFlags:
    """For an extension on this copy of Muster, and on the NCCL that this process uses."""
    _nccl.require_supported()
    headers = _files.find("muster/borrow.hpp").parents[1]
    libraries = _files.find("libmuster.so.0").parent
    return ExtensionFlags(
        [str(headers), str(_nccl_headers())],
        [f"-L{libraries}", "-l:libmuster.so.0", f"-Wl,-rpath,{libraries}", str(_nccl.path())],
    )


def _nccl_headers() -> Path:
    # A system's libraries may lie one level deeper, under the architecture's name.
    for prefix in _nccl.path().parents[1:3]:
        header = prefix / "include/nccl.h"
        if header.is_file() and re.search(
            rf"#define NCCL_VERSION_CODE {_nccl.version()}\b", header.read_text()
        ):
            return header.parent
    raise UnsupportedError(
        f"the headers of NCCL {_nccl.dotted(_nccl.version())} are not in an include folder beside "
        f"{_nccl.path().parent}: install them, or use pip's NCCL, which has them"
    )
