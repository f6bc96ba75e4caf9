"""Distances between two sets of points: the matrix, each input's neighbours, or a summary.

A missing point has NaN for its distances, has no neighbours and is nobody's neighbour.
"""

from .api import count_neighbours, iter_matrix, iter_neighbours, matrix, neighbours, summary
from .lines import connecting_lines
from .pairs import Options, Pairs

count_neighbors = count_neighbours
iter_neighbors = iter_neighbours
neighbors = neighbours

__all__ = [
    "Options",
    "Pairs",
    "connecting_lines",
    "count_neighbors",
    "count_neighbours",
    "iter_matrix",
    "iter_neighbors",
    "iter_neighbours",
    "matrix",
    "neighbors",
    "neighbours",
    "summary",
]
