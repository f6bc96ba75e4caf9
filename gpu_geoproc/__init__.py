"""GPU Geoprocessing: a QGIS Processing plugin, and in `compute` an array API that needs no QGIS."""

from __future__ import annotations


def classFactory(iface: object) -> object:
    """The entry point that QGIS calls."""
    from .plugin import Plugin

    return Plugin()
