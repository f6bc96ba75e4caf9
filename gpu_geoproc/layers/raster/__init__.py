"""Raster layers to grids and tiles, and back."""

from typing import TYPE_CHECKING

from ...runtime import lazy

if TYPE_CHECKING:
    from . import area, source, writer
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["area", "source", "writer"]
