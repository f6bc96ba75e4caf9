"""The links, cells and turns of the road graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array, is_run_start, offsets_of, owners_of, ranges
from .._roads.graph import BACKWARD, FORWARD, RoadGraph, Roads
from ..geodesy import Metric
from .pieces import CELL_KMH, CELL_METRES, LINK, MOST_KMH, MOST_LANES, WHOLE_SPEED

_MOST_CELLS = 2**31 - 256
_MOST_LISTED_TURNS = 16


class Network(RoadGraph):
    """The roads as a directed graph, whose links are divided into lanes and cells.

    A link is one direction of a piece. Links are in the order of their roads. The arguments are
    those of `RoadGraph`.
    """

    MOST: ClassVar = {"lanes": MOST_LANES, "speed": MOST_KMH}

    def __init__(
        self,
        roads: Roads,
        metric: Metric,
        tolerance: float = 0,
        stops: Array | None = None,
        locate: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(roads, metric, tolerance, stops, locate)
        self._make_links()
        self._connect()

    def _make_links(self) -> None:
        vertices, (starts, stops) = self.vertices, self.pieces
        along = vertices.along
        roads = vertices.roads[starts]
        # Rounding along the whole line keeps its length, however often it is cut.
        cells = np.rint(along[stops] / CELL_METRES) - np.rint(along[starts] / CELL_METRES)
        self.short_roads = roads[along[stops] - along[starts] < CELL_METRES * (1 - 1e-9)]
        """The road of each piece that is shorter than a cell."""

        pieces, backward = np.nonzero(self.directions[roads, None] != [BACKWARD, FORWARD])
        self.roads, self.is_backward = roads[pieces], backward.astype(bool)
        self.starts = np.where(self.is_backward, stops[pieces], starts[pieces])
        self.ends = np.where(self.is_backward, starts[pieces], stops[pieces])
        """`starts` and `ends` index each link's two ends among the points of `vertices`."""
        self.tails, self.heads = vertices.numbers[self.starts], vertices.numbers[self.ends]
        self.metres = np.abs(along[self.ends] - along[self.starts])

        cells, lanes = cells.clip(1)[pieces], self.lanes[self.roads]
        if (total := float(cells @ lanes)) > _MOST_CELLS:
            raise InputError(
                f"The lanes are {total * CELL_METRES / 1000:,.0f} km long, and the limit is 16 "
                "million. Check the layer's CRS."
            )
        self.links = links = np.zeros(len(pieces), LINK)
        links["cells"], links["lanes"] = cells, lanes
        links["first"] = offsets_of(cells.astype(np.int64) * lanes)[:-1]
        links["entry"] = offsets_of(lanes)[:-1]
        links["limit"] = np.rint(self.speeds[self.roads] / CELL_KMH * WHOLE_SPEED).clip(1)

    def _connect(self) -> None:
        """List the turns that a vehicle without a route may take from each link.

        It turns back only where it cannot go on. Where it can do neither, it comes back in on a
        road that nothing leads to, or failing that on any.
        """
        links, numbers, count = self.links, self.vertices.numbers, len(self.links)
        sign = np.where(self.is_backward, -1, 1)
        turns = TurnTable.of(
            self.tails, numbers[self.starts + sign], self.heads, numbers[self.ends - sign]
        )
        feeders = turns.totals(np.ones(count))
        self.is_dead_end, self.turns_back = turns.counts == 0, turns.are_back
        entries = np.arange(count) if feeders.all() else np.flatnonzero(feeders == 0)
        self.turns = np.append(turns.links, entries)
        links["turn"] = np.where(self.is_dead_end, len(turns.links), turns.starts)
        links["turns"] = np.where(self.is_dead_end, len(entries), turns.counts)
        links["previous"] = np.where(feeders == 1, turns.totals(np.arange(count)), -1)

    @property
    def free_seconds(self) -> Array:
        """The time that each link takes at its speed limit."""
        return self.links["cells"] * (WHOLE_SPEED / self.links["limit"])

    def graph(self) -> tuple[Any, Array, Array]:
        """Return a sparse matrix of the seconds between nodes, with its links and its vertices.

        The links are those behind each entry, and the vertices those of each node. Of parallel
        links, the matrix has the fastest.
        """
        from scipy.sparse import csr_matrix

        nodes, ends = np.unique([self.tails, self.heads], return_inverse=True)
        tails, heads = ends.reshape(2, -1).astype(np.int64)
        seconds = self.metres / self.speeds[self.roads] * 3.6
        order = np.lexsort((seconds, heads, tails))
        order = order[is_run_start(tails[order] * len(nodes) + heads[order])]
        offsets = offsets_of(np.bincount(tails[order], minlength=len(nodes)))
        parts = seconds[order].clip(1e-9), heads[order].astype(np.int32), offsets.astype(np.int32)
        return csr_matrix(parts, (len(nodes), len(nodes))), order, nodes

    def is_apart(self) -> Array:
        """Return a mask of the links outside the longest strongly connected component."""
        from scipy.sparse.csgraph import connected_components

        matrix, _, nodes = self.graph()
        parts = connected_components(matrix, connection="strong")[1]
        tails, heads = parts[np.searchsorted(nodes, [self.tails, self.heads])]
        longest = np.bincount(tails, np.where(tails == heads, self.metres, 0)).argmax()
        return (tails != longest) | (heads != longest)

    def places(self, links: Array, cells: Array) -> tuple[Array, Array]:
        """Return the middles of cells on the lines' own map, and the edge that each lies on.

        An edge is the index of its first point, in the order of its line.
        """
        run, points = self.vertices.run, self.vertices.points
        start, stop = self.starts[links], self.ends[links]
        at = run[start] + (cells + 0.5) / self.links["cells"][links] * (run[stop] - run[start])
        edges = (np.searchsorted(run, at) - 1).clip(
            np.minimum(start, stop), np.maximum(start, stop) - 1
        )
        shares = (at - run[edges]) / np.maximum(run[edges + 1] - run[edges], 1e-300)
        return points[edges] + shares[:, None] * (points[edges + 1] - points[edges]), edges


@dataclass(frozen=True)
class TurnTable:
    """The links that a vehicle may turn into after each link.

    Link i leads to the counts[i] entries of `links` from starts[i].
    """

    links: Array
    starts: Array
    counts: Array
    are_back: Array
    """A mask of the links that lead only back the way that they came."""

    @classmethod
    def of(cls, tails: Array, seconds: Array, heads: Array, second_lasts: Array) -> TurnTable:
        """List the turns, given each link's first two and last two vertices.

        A hub of n roads has n squared turns. So its exits are listed twice over, by their second
        vertex, and each link takes the run that starts after its own ways back.
        """
        size = np.int64(max(tails.max(), seconds.max(), heads.max(), second_lasts.max())) + 1
        exits = np.argsort(tails * size + seconds, kind="stable")
        keys = (tails * size + seconds)[exits]
        back = heads * size + second_lasts
        degrees = np.bincount(tails, minlength=size)
        firsts = offsets_of(degrees)[:-1]
        after_back = np.searchsorted(keys, back, "right")
        onward = degrees[heads] - (after_back - np.searchsorted(keys, back))
        counts = np.where(onward > 0, onward, degrees[heads])
        twice = exits[ranges(firsts.repeat(2), degrees.repeat(2))]
        starts = firsts[heads] + after_back
        # At a usual junction a seed picks among the exits in the order of their numbers.
        few = np.flatnonzero(counts <= _MOST_LISTED_TURNS)
        listed = twice[ranges(starts[few], counts[few])]
        listed = np.sort(owners_of(counts[few]) * len(tails) + listed) % len(tails)
        starts += len(listed)
        starts[few] = offsets_of(counts[few])[:-1]
        links = listed if len(few) == len(counts) else np.append(listed, twice)
        return cls(links, starts, counts, (onward == 0) & (counts > 0))

    def totals(self, values: Array) -> Array:
        """Sum, for each link, the values of the links that lead to it."""
        size = len(self.links) + 1
        changes = np.bincount(self.starts, values, size)
        changes -= np.bincount(self.starts + self.counts, values, size)
        return np.bincount(self.links, np.cumsum(changes)[:-1], len(values))
