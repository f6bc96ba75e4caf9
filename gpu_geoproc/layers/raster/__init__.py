"""Reads raster layers into grids and arrays, and writes tiles to raster files."""

from typing import TYPE_CHECKING

from ...runtime import lazy

if TYPE_CHECKING:
    from . import area, source, writer
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["area", "source", "writer"]
