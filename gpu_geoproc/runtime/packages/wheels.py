"""Keeps the PROJ and GEOS inside PyPI's wheels apart from those of QGIS.

On Linux a library takes each symbol from the first loaded library that has it. A wheel's PROJ would
then construct and destroy the global objects of QGIS's PROJ a second time, and QGIS would crash.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path


def bind_to_own_libraries() -> None:
    """Load the wheels' compiled modules so that they prefer their own symbols.

    A later import finds them already loaded.
    """
    if not (deep_binding := getattr(os, "RTLD_DEEPBIND", 0)):
        return
    for name in ("pyproj", "shapely"):
        spec = None if name in sys.modules else importlib.util.find_spec(name)
        if not spec or not spec.origin:
            continue
        package = Path(spec.origin).parent
        if package.with_suffix(".libs").is_dir():
            for module in package.glob("*.so"):
                with suppress(OSError):  # The import meets the same fault, and reports it.
                    ctypes.CDLL(str(module), deep_binding)
