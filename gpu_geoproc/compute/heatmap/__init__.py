"""Heat maps by kernel density estimation: each cell sums a kernel around every point.

Every kernel is evaluated at its true distance in float64. Nothing is binned or convolved.
"""

from .api import default_grid, iter_tiles, on_grid
from .problem import Options

__all__ = ["Options", "default_grid", "iter_tiles", "on_grid"]
