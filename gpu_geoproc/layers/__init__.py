"""Converts QGIS layers to arrays and back. Submodules load on first use."""

from typing import TYPE_CHECKING

from ..runtime import lazy

if TYPE_CHECKING:
    from . import crs, destinations, main_thread, origin, raster, styles, vector
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["crs", "destinations", "main_thread", "origin", "raster", "styles", "vector"]
