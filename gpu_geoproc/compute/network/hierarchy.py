"""A contraction hierarchy, and the schedule by which kernels sweep it from many sources at once.

Every shortest route has a twin in the hierarchy that first climbs its levels and then descends. So
one pass up the levels and one down find them all, without a queue (PHAST: Delling and others,
2013). Only the nodes above the sources and above the targets take part.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from ...runtime.kernels import device
from .._arrays import Array, offsets_of, owners_of, ranges, run_starts
from .graph import Arcs, sparse_graph

_PROGRAM = device.Program(__file__, "contraction.cpp")
# These must equal the constants in contraction.cpp.
_MOST_SHORTCUTS, _MOST_WITNESS_STEPS = 65_536, 1024
_ARCS_USED, _NODES_QUEUED, _, _STEPS_TAKEN, _HAS_FAILED = range(5)
_POOL_FACTOR = 30  # Roads need about a fifth of this.
_NODES_AT_ONCE = 4096


@dataclass(frozen=True)
class UpwardArcs:
    """Arcs between nodes and higher ones, sorted by the lower node."""

    lower: Array
    higher: Array
    weights: Array
    others: Array

    def above(self, nodes: Array, count: int) -> Array:
        """Return a mask of the nodes that these arcs lead up to from `nodes`, and of those."""
        tails = np.append(self.lower, np.full(len(nodes), count))
        graph = sparse_graph(count + 1, tails, np.append(self.higher, nodes), np.ones(len(tails)))
        is_above = np.zeros(count + 1, bool)
        is_above[breadth_first_order(graph, count, return_predecessors=False)] = True
        return is_above[:count]


@dataclass(frozen=True)
class Schedule:
    """The steps of a sweep. Each lowers one row of a table by its arcs from other rows."""

    table_rows: int
    level_starts: Array
    """The first step of each level. The steps of one level do not depend on each other."""
    rows: Array
    arc_starts: Array
    tails: Array
    weights: Array
    others: Array | None
    row_of: Array
    """The table's row for each node that takes part."""


@dataclass(frozen=True)
class Hierarchy:
    levels: Array
    climbing: UpwardArcs
    descending: UpwardArcs

    @classmethod
    def of(cls, arcs: Arcs, memory: float, most_steps: float) -> Hierarchy | None:
        """Contract a graph with the current target's kernels, which must be a CPU's.

        Return None if that takes over so many bytes or steps, as it does where all meets all.
        """
        count, used = arcs.count, 2 * len(arcs)
        pool = np.empty((max(used, int(min(_POOL_FACTOR * used, memory / 24))), 3), np.int64)
        sizes = np.empty(2 * count, np.int64)
        sizes[::2], sizes[1::2] = (
            np.bincount(n, minlength=count) for n in (arcs.tails, arcs.heads)
        )
        starts = offsets_of(sizes)[:-1]
        for side, each in enumerate((arcs, arcs.reversed)):
            others = 0 * each.weights if each.others is None else each.others
            at = ranges(starts[side::2], sizes[side::2])
            pool[at] = np.column_stack([each.heads, each.weights, others])
        lists, levels = np.column_stack([starts, sizes, sizes]), np.zeros(count, np.int64)
        state = np.array([used, count, 0, 0, 0], np.int64)
        contraction = device.Struct(
            pool=pool,
            pool_size=len(pool),
            lists=lists,
            levels=levels,
            labels=np.zeros((count, 2), np.int64),
            queue=np.column_stack([np.full(count, -1), np.arange(count)]).astype(np.int64),
            frontier=np.empty((_MOST_WITNESS_STEPS + 1, 2), np.int64),
            shortcuts=np.empty((_MOST_SHORTCUTS, 4), np.int64),
            state=state,
        )
        while state[_NODES_QUEUED]:
            _PROGRAM.launch("contract_nodes", _NODES_AT_ONCE, cost=2e5, contraction=contraction)
            if state[_HAS_FAILED] or state[_STEPS_TAKEN] > most_steps:
                return None

        def upward(side: int) -> UpwardArcs:
            starts, sizes, _ = lists[side::2].T
            return UpwardArcs(owners_of(sizes), *pool[ranges(starts, sizes)].T)

        return cls(levels, upward(0), upward(1))

    def reversed(self) -> Hierarchy:
        return Hierarchy(self.levels, self.descending, self.climbing)

    def schedule(self, sources: Array, targets: Array, has_others: bool) -> Schedule:
        count, up, down = len(self.levels), self.climbing, self.descending
        is_climbed, is_descended = up.above(sources, count), down.above(targets, count)
        # Rows follow the levels, so that a sweep writes the table in order.
        nodes = np.flatnonzero(is_climbed | is_descended)
        row_of = np.full(count, -1, np.int64)
        row_of[nodes[np.argsort(self.levels[nodes], kind="stable")]] = np.arange(len(nodes))

        ups, downs = np.flatnonzero(is_climbed[up.lower]), np.flatnonzero(is_descended[down.lower])
        heads = np.append(up.higher[ups], down.lower[downs])
        tails = np.append(up.lower[ups], down.higher[downs])
        is_down = np.arange(len(heads)) >= len(ups)
        turns = np.where(is_down, 2 * len(nodes) - row_of[heads], row_of[heads])
        order = np.argsort(turns, kind="stable")
        firsts = run_starts(turns[order])
        steps = order[firsts]
        levels = run_starts(2 * self.levels[heads[steps]] + is_down[steps])
        return Schedule(
            len(nodes),
            np.append(levels, len(steps)),
            row_of[heads[steps]],
            np.append(firsts, len(order)),
            row_of[tails[order]],
            np.append(up.weights[ups], down.weights[downs])[order],
            np.append(up.others[ups], down.others[downs])[order] if has_others else None,
            row_of,
        )
