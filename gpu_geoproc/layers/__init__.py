"""QGIS layers to arrays and back. Submodules load on first use."""

from typing import TYPE_CHECKING

from ..runtime import lazy

if TYPE_CHECKING:
    from . import (
        animations,
        crs,
        crs_cache,
        destinations,
        legends,
        main_thread,
        measure,
        origin,
        raster,
        reprojection,
        styles,
        styling,
        units,
        vector,
    )
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = [
    "animations",
    "crs",
    "crs_cache",
    "destinations",
    "legends",
    "main_thread",
    "measure",
    "origin",
    "raster",
    "reprojection",
    "styles",
    "styling",
    "units",
    "vector",
]
