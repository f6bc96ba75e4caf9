"""The launchers of nearest.cpp: the nearest few targets, and counts, on a CPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, morton_order
from .._point_search.compiled import QUERIES_IN_ITEM, build_kd_tree, packet_cost, search_struct
from .._work import upload_optional
from .cpu import UnstackingSolver, summarised
from .pairs import InputRows, Pairs, PointTargets

_PROGRAM = device.Program(__file__, "nearest.cpp")


class _TreeSolver(UnstackingSolver):
    """The base of the solvers that walk a k-d tree in packets."""

    def __init__(self, targets: PointTargets) -> None:
        self._targets = targets
        self._tree = build_kd_tree(targets.metric, targets.points)

    def _launch(self, kernel: str, rows: InputRows, **arguments: Any) -> None:
        count = len(rows.points)
        inputs = device.Struct(
            points=device.upload(rows.points),
            order=device.upload(morton_order(rows.points)),
            own=upload_optional(rows.own),
            count=count,
        )
        cost = packet_cost(self._targets.metric, len(self._targets.points))
        items = -(-count // QUERIES_IN_ITEM)
        _PROGRAM.launch(kernel, items, tree=self._tree, inputs=inputs, cost=cost, **arguments)

    def _nearest(self, rows: InputRows, targets: Array | None) -> Array:
        """Return each input's distances in a row, with infinity after its last neighbour."""
        neighbourhood = self._targets.neighbourhood
        distances = np.empty((len(rows.points), neighbourhood.count))
        search = search_struct(neighbourhood)
        self._launch("list_nearest", rows, search=search, targets=targets, distances=distances)
        return distances


class NearPairsSolver(_TreeSolver):
    def _solve(self, rows: InputRows) -> Pairs:
        wanted = self._targets.neighbourhood.count
        targets = np.empty((len(rows.points), wanted), np.int64)
        distances = self._nearest(rows, targets)
        if np.isfinite(distances[:, -1]).all():
            return Pairs(
                np.full(len(targets), np.int64(wanted)), targets.ravel(), distances.ravel()
            )
        is_found = np.isfinite(distances)
        return Pairs(is_found.sum(axis=1, dtype=np.int64), targets[is_found], distances[is_found])


class NearSummarySolver(_TreeSolver):
    def _solve(self, rows: InputRows) -> Array:
        return summarised(self._nearest(rows, None))


class CountSolver(_TreeSolver):
    """Counts all the targets within the limit, however few of the nearest are wanted."""

    def _solve(self, rows: InputRows) -> Array:
        counts = np.empty(len(rows.points), np.int64)
        limit = self._targets.neighbourhood.limit
        self._launch("count_within", rows, limit=limit, counts=counts)
        return counts
