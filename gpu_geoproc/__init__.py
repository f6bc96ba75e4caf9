"""GPU Geoprocessing: a QGIS Processing plugin, and in `compute` an array API that needs no QGIS."""

from __future__ import annotations

import sys


def classFactory(iface: object) -> object:
    """Create the plugin. This is the entry point that QGIS calls."""
    if sys.version_info < (3, 10):  # noqa: UP036
        from .old_python import UnsupportedPython

        return UnsupportedPython(iface)
    from .plugin import Plugin

    return Plugin()
