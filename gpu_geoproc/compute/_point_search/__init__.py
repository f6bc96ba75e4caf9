"""Exact neighbour searches among points in any metric, for distances and interpolation.

`cpu` has SciPy's k-d tree, `compiled` one that a CPU walks with vectors, and `launchers` a tree of
boxes for a GPU's kernels. All search a Euclidean space (`Metric.embed`), in which `Metric.reach`
bounds how far away a true neighbour can be. Candidates inside that bound are then measured in the
real metric.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.costs import KernelCost
from ...runtime.errors import InputError
from .._arrays import Array
from ..geodesy import Metric


@dataclass(frozen=True)
class Neighbourhood:
    """The `count` nearest (0 for all) among those within `limit`, and any tied with the last."""

    count: int = 0
    limit: float = math.inf

    @classmethod
    def of(cls, count: int, limit: float | None, available: int) -> Neighbourhood:
        """Check a user's count and limit. A count that takes all `available` points becomes 0."""
        if count < 0:
            raise InputError(f"The number of neighbours is {count}. Give 1 or more, or 0 for all.")
        if limit is not None and not limit >= 0:
            raise InputError(f"The distance limit is {limit:g}. Give 0 or more, or leave it unset.")
        return cls(
            int(count) if count < available else 0, math.inf if limit is None else float(limit)
        )

    @property
    def is_everything(self) -> bool:
        return not self.count and self.limit == math.inf


def own_targets(own: ArrayLike, inputs: int, targets: int) -> Array:
    """Check and return, for each input, the index of the target that is the input itself, or -1."""
    indexes = np.asarray(own, np.int64)
    if indexes.shape != (inputs,) or (indexes >= targets).any():
        raise InputError(
            f"`own` must hold one target index for each input: {inputs:,} numbers under "
            f"{targets:,}, with -1 for none."
        )
    return indexes.clip(-1)


def kernel_cost(
    family: str, metric: Metric, searches: float, pairs: float, compiled: float | None
) -> KernelCost:
    """Estimate the cost of tree searches that measure so many pairs in all.

    `family` names the folder of the kernels that search. `compiled` is their seconds on a CPU with
    compiled kernels, or None if it would use NumPy.
    """
    each_pair, in_float64 = (100, 1) if metric.is_planar else (1450, 580)
    if searches:
        each_pair += 5000  # Each neighbour lengthens the search.
    instructions = max(7e4 * searches + each_pair * pairs, 1)
    return KernelCost(
        compiled,
        instructions,
        (400 * searches + in_float64 * pairs) / instructions,
        folders=(family, "_point_search", "geodesy"),
    )
