"""Inverse distance weighting: sum(w z) / sum(w), with w = (d^2 + smoothing^2)^(-power / 2).

Over all samples this runs in close to linear time (see `far_field`), and differs from a direct
float64 sum by at most 1e-5 of the values' range. Neighbourhoods are exact. A sample whose
place or value is masked, or whose value is NaN, is left out.
"""

from .api import Trial, at_points, cross_validate, iter_bands, iter_tiles, on_grid
from .problem import Options

__all__ = ["Options", "Trial", "at_points", "cross_validate", "iter_bands", "iter_tiles", "on_grid"]
