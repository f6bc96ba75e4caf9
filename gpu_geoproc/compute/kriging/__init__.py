"""Ordinary kriging.

The estimate is the weighted mean of the samples that has the least expected squared error under a
variogram, and that error is its variance. problem.py has the formulas.

Results are within 1e-6 of the values' range of a float64 solve. Samples at one spot are averaged,
and one whose place or value is masked, or whose value is NaN, is left out.
"""

from .api import at_points, fit, iter_tiles, on_grid
from .fitting import Fit
from .problem import Options
from .variogram import Variogram

__all__ = ["Fit", "Options", "Variogram", "at_points", "fit", "iter_tiles", "on_grid"]
