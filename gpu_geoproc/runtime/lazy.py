"""Imports on first use, so that starting QGIS does not load NumPy, SciPy or Shapely."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable


def submodules(package: str, **homes: str) -> Callable[[str], object]:
    """Return a module-level `__getattr__` that imports a package's submodules on first use.

    `homes` maps further names to the modules that define them.
    """

    def load(name: str) -> object:
        if name in homes:
            return getattr(importlib.import_module(homes[name], package), name)
        if importlib.util.find_spec(f"{package}.{name}") is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return load
