"""The options, pieces and results of the distance solvers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments.frames import pairs_frame
from .._arguments.public import public
from .._arrays import Array, join_records, offsets_of, owners_of, ranges
from .._point_search import Neighbourhood
from .._point_search.ties import with_ties_broken
from .._work import RowPiece
from ..geodesy import PLANAR, Metric


@public
@dataclass(frozen=True)
class Options:
    """How distances are measured, and which targets are an input's neighbours.

    Parameters
    ----------
    metric : Metric, default PLANAR
        Planar distances are in the points' units, and others in metres.
    nearest : int, default 0
        Keeps this many nearest targets of each input. 0 keeps all.
    limit : float, optional
        Keeps the targets up to and at this distance, in the metric's units.
    own : (n,) array_like of int, optional
        For each input, the index of the target that is the input itself and so no neighbour, or -1.

    Examples
    --------
    >>> from gpu_geoproc.compute.distance import neighbours
    >>> points = [[0, 0], [1, 0], [5, 0]]
    >>> neighbours(points, points, Options(nearest=1, own=range(3))).targets.tolist()
    [1, 0, 1]
    """

    metric: Metric = PLANAR
    nearest: int = 0
    limit: float | None = None
    own: ArrayLike | None = None


@dataclass(frozen=True)
class PointTargets:
    """The targets, and which of them count as an input's neighbours."""

    metric: Metric
    points: Array
    neighbourhood: Neighbourhood


@dataclass(frozen=True)
class InputRows(RowPiece):
    """A piece of consecutive inputs, the first of which has the index `start`."""

    start: int
    points: Array
    own: Array | None

    @property
    def size(self) -> float:
        return len(self.points)

    def part(self, rows: slice) -> InputRows:
        own = None if self.own is None else self.own[rows]
        return InputRows(self.start + rows.start, self.points[rows], own)


@dataclass(frozen=True)
class Pairs:
    """Pairs of an input and a target. Input i has the next counts[i] targets and distances."""

    counts: Array
    targets: Array
    distances: Array

    @property
    def inputs(self) -> Array:
        """The index of each pair's input."""
        return owners_of(self.counts)

    def to_frame(self, inputs: Any = None, targets: Any = None) -> Any:
        """Return a pandas DataFrame with a row for each pair.

        Its columns are `input`, `target`, `rank` and `distance`. The first two are positions,
        or labels if the frames that were searched are given, or lists of names.
        """
        return pairs_frame(self.counts, self.targets, {"distance": self.distances}, inputs, targets)

    def __getitem__(self, inputs: Array) -> Pairs:
        entries = ranges(offsets_of(self.counts)[inputs], self.counts[inputs])
        return Pairs(self.counts[inputs], self.targets[entries], self.distances[entries])

    @classmethod
    def join(cls, parts: Sequence[Pairs]) -> Pairs:
        none = np.zeros(0, np.int64)
        return join_records([cls(none, none, np.zeros(0)), *parts])

    @classmethod
    def of_matrix(cls, distances: Array, own: Array | None) -> Pairs:
        """List every entry of a matrix as a pair, except for each input's `own` target."""
        wanted = np.ones(distances.shape, bool)
        if own is not None:
            wanted[own >= 0, own[own >= 0]] = False
        return cls(wanted.sum(axis=1), np.nonzero(wanted)[1], distances[wanted])

    def ranked(self, targets: PointTargets) -> Pairs:
        """Sort each input's pairs nearest first, and keep as many as the neighbourhood counts."""
        counts, widest = self.counts, int(self.counts.max(initial=0))
        if widest <= 1:
            return self
        starts, inputs = offsets_of(counts)[:-1], self.inputs
        if counts.min() == widest:
            order = (np.argsort(self.distances.reshape(-1, widest)) + starts[:, None]).ravel()
        else:
            order = np.lexsort((self.distances, inputs))
        order = with_ties_broken(order, inputs, self.distances, self.targets, targets.metric.tie)
        if 0 < targets.neighbourhood.count < widest:
            counts = np.minimum(counts, targets.neighbourhood.count)
            order = order[ranges(starts, counts)]
        return Pairs(counts, self.targets[order], self.distances[order])
