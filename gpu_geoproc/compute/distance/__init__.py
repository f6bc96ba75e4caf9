"""Distances between two sets of points: the matrix, each input's neighbours, or a summary.

A masked point has NaN for its distances, has no neighbours and is nobody's neighbour.
"""

from .api import count_neighbours, iter_matrix, iter_neighbours, matrix, neighbours, summary
from .lines import connecting_lines
from .pairs import Options, Pairs

__all__ = [
    "Options",
    "Pairs",
    "connecting_lines",
    "count_neighbours",
    "iter_matrix",
    "iter_neighbours",
    "matrix",
    "neighbours",
    "summary",
]
