"""What a search is asked, and what it finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from ...runtime.work import Piece
from .._arrays import Array, offsets_of, ranges
from .._point_search.ties import with_ties_broken
from ..grid import Grid, Window
from .samples import MOST_WANTED
from .shapes import IndexedShapes, IndexedTargets


@dataclass(frozen=True)
class QueryRows:
    """Rows of some shapes, each of which has a place."""

    shapes: IndexedShapes
    rows: Array
    limits: Array
    own: Array | None = None
    """The target that each is itself, or -1."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: Array | slice) -> QueryRows:
        own = None if self.own is None else self.own[some]
        return QueryRows(self.shapes, self.rows[some], self.limits[some], own)

    def suit_edge_tree(self, targets: IndexedTargets, count: int) -> bool:
        """Return whether their nearest are best found in the targets' tree of single edges. A
        large shape, or a search for many, would meet each line there again and again.
        """
        are_points = self.shapes.trees.boxes is None
        return targets.by_edge is not None and are_points and count < MOST_WANTED

    @classmethod
    def all_of(cls, shapes: IndexedShapes, limit: Array | float) -> QueryRows:
        rows = np.flatnonzero(shapes.sizes)
        return cls(shapes, rows, np.broadcast_to(np.float64(limit), shapes.sizes.shape)[rows])


@dataclass(frozen=True)
class Links:
    """The shortest links from seekers to targets."""

    seekers: Array
    targets: Array
    distances: Array
    ends: Array | None = None
    """(n, 2, axes): the place on the seeker, and that on the target."""

    def __len__(self) -> int:
        return len(self.seekers)

    def __getitem__(self, some: Array) -> Links:
        ends = None if self.ends is None else self.ends[some]
        return Links(self.seekers[some], self.targets[some], self.distances[some], ends)

    @classmethod
    def join(cls, parts: Sequence[Links]) -> Links:
        ends = [part.ends for part in parts if part.ends is not None]
        return cls(
            np.concatenate([part.seekers for part in parts]),
            np.concatenate([part.targets for part in parts]),
            np.concatenate([part.distances for part in parts]),
            np.concatenate(ends) if ends else None,
        )

    def distinct(self) -> Links:
        """Keep one link of each pair."""
        return self[first_of_each_pair(self.seekers, self.targets)]

    def renumbered(self, seekers: Array) -> Links:
        return Links(seekers[self.seekers], self.targets, self.distances, self.ends)

    def ranked(self, tie: float) -> Links:
        """By seeker, then nearest first."""
        order = np.lexsort((self.distances, self.seekers))
        return self[with_ties_broken(order, self.seekers[order], self.distances, self.targets, tie)]

    def first(self, count: int, seekers: int) -> Links:
        """Of ranked links, each seeker's first few."""
        counts = np.bincount(self.seekers, minlength=seekers)
        return self[ranges(offsets_of(counts)[:-1], np.minimum(counts, count))]


def first_of_each_pair(seekers: Array, targets: Array) -> Array:
    """Return where each pair first stands, in the order of the seekers."""
    return np.unique(seekers << 32 | targets, return_index=True)[1]


@dataclass(frozen=True)
class Totals:
    """A row for each seeker, with the columns of `IndexedTargets.node_totals`."""

    counts: Array
    sums: Array
    leasts: Array


@dataclass(frozen=True)
class Cells:
    """For each cell of a window: the distance or NaN, and the nearest target or -1."""

    distances: Array
    targets: Array
    feet: Array | None
    """The nearest place on that target, where the distance is above 0."""


class EdgeIndex(Protocol):
    """The searches, which every back end has."""

    targets: IndexedTargets

    def nearest(self, seekers: QueryRows, count: int, with_ends: bool) -> tuple[Links, Array]:
        """Up to `count` ranked links for each, and where one that ties was left out."""

    def within(self, seekers: QueryRows, counts: Array, with_ends: bool) -> Links:
        """All within each one's limit, in any order. The counts are those of `totals`."""

    def totals(self, seekers: QueryRows) -> Totals: ...

    def on_grid(self, grid: Grid, window: Window, limit: float, with_feet: bool) -> Cells | None:
        """On a plane that is the grid's and the areas' own map. None if this back end has no
        faster way than `nearest` here.
        """


class QueryBatch(Piece):
    """A piece that knows what to ask, so that one solver serves all the families."""

    def answer(self, *indexes: EdgeIndex) -> Any:
        raise NotImplementedError


class Answerer:
    """The solver of questions. Each back end names its index."""

    INDEX: ClassVar[type]

    def __init__(self, shared: Sequence[IndexedTargets]) -> None:
        self._indexes: list[EdgeIndex] = list(map(self.INDEX, shared))

    def __call__(self, question: QueryBatch) -> Any:
        return question.answer(*self._indexes)
