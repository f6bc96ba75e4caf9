"""QGIS layers to arrays and back. Submodules load on first use."""

from typing import TYPE_CHECKING

from ..runtime import lazy

if TYPE_CHECKING:
    from . import (
        columns,
        crs,
        gdal_errors,
        geometry,
        loaded,
        measure,
        origin,
        raster_input,
        raster_output,
        reprojection,
        styles,
        target,
        vector_input,
        vector_output,
    )
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = [
    "columns",
    "crs",
    "gdal_errors",
    "geometry",
    "loaded",
    "measure",
    "origin",
    "raster_input",
    "raster_output",
    "reprojection",
    "styles",
    "target",
    "vector_input",
    "vector_output",
]
