"""Coordinate reference systems, units and reprojection."""

from typing import TYPE_CHECKING

from ...runtime import lazy

if TYPE_CHECKING:
    from . import cache, coordinates, measure, reprojection
else:
    __getattr__ = lazy.submodules(__name__)

__all__ = ["cache", "coordinates", "measure", "reprojection"]
