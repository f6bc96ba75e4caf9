"""Buffers on the plane or on the ellipsoid. Kernels make coordinates and GEOS resolves overlaps."""

from .api import buffer, circles, dissolve, iter_buffers, iter_circles
from .pieces import Options, Shapes

__all__ = ["Options", "Shapes", "buffer", "circles", "dissolve", "iter_buffers", "iter_circles"]
