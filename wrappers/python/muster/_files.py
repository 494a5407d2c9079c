"""Where the libraries and headers are."""

import os
from pathlib import Path

from muster._errors import UnsupportedError


def install_prefix() -> Path:
    """The folder that holds Muster's `lib` and `include`; fit for CMAKE_PREFIX_PATH.

    A wheel brings its own. MUSTER_ROOT names another, such as a CMake build folder.
    """
    if root := os.environ.get("MUSTER_ROOT", "").strip():
        return Path(root).expanduser().resolve()
    import muster

    # An editable install has two folders: the sources, and what was built.
    for folder in muster.__path__:
        if (native := Path(folder, "native")).is_dir():
            return native
    raise UnsupportedError(
        "this copy of the muster package has no libraries: install it with pip, or set "
        "MUSTER_ROOT to a CMake build folder or install prefix"
    )


def find(name: str) -> Path:
    """A library or a header."""
    prefix = install_prefix()
    for folder in ("lib", "lib64", "include"):
        if (path := prefix / folder / name).is_file():
            return path
    raise UnsupportedError(
        f"{name} is not in {prefix}: build and install Muster in full, or correct MUSTER_ROOT"
    )
