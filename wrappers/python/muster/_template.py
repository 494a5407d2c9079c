"""Gives a kernel compiler its own copy of muster._sessions."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def instantiate(compiler: ModuleType) -> dict[str, Any]:
    """Imports the package with `compiler` as its `.compiler`. Returns what it exports."""
    name = compiler.__name__.removesuffix("_compiler") + "_sessions"
    source = Path(__file__).with_name("_sessions") / "__init__.py"
    spec = importlib.util.spec_from_file_location(name, source)
    assert spec and spec.loader
    package = importlib.util.module_from_spec(spec)
    sys.modules.update({name: package, f"{name}.compiler": compiler})
    spec.loader.exec_module(package)
    return {export: getattr(package, export) for export in ("__all__", *package.__all__)}
