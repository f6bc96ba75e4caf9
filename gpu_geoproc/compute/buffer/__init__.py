"""Buffers on the plane or on the ellipsoid.

`solver.py` sends each row by one of three routes. Points become circles. Most other features go
through the outline kernel (`kernel_buffers.py`). The rest go to GEOS, whole (`geos_buffers.py`) or
in short stretches (`sweep.py`).
"""

from .api import buffer, circles, dissolve, iter_buffers, iter_circles
from .pieces import Options, Shapes

__all__ = ["Options", "Shapes", "buffer", "circles", "dissolve", "iter_buffers", "iter_circles"]
