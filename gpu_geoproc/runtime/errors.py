"""The errors a user can act on. Each message names the cause and the fix."""

from __future__ import annotations

import sys


class GeoprocError(Exception):
    """Shown to the user as it is, without a traceback."""


class InputError(GeoprocError, ValueError):
    """The data or an option cannot be used."""


class OutputError(GeoprocError):
    """The result cannot be written."""


class BackendError(GeoprocError):
    """The GPU was asked for and cannot do the work."""


class CancelledError(GeoprocError):
    def __init__(self, message: str = "Cancelled. No output file was written.") -> None:
        super().__init__(message)


OPTIONAL_LIBRARIES = {"scipy": "SciPy", "shapely": "Shapely 2", "pyproj": "pyproj"}


def missing_library_message(module: str) -> str:
    if sys.platform == "win32":
        command = f"in the OSGeo4W Shell, run: python -m pip install {module}"
    else:
        command = (
            f"install your system's package (Debian, Ubuntu: sudo apt install python3-{module}), "
            f"or run with QGIS's Python: python3 -m pip install --user --no-deps {module}"
        )
    return (
        f"This needs {OPTIONAL_LIBRARIES[module]}, which QGIS's Python does not have. "
        f"To add it, {command}. Then restart QGIS."
    )
