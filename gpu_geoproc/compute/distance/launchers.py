"""The distance solvers that launch kernels.cu. Each has a twin in cpu.py."""

from __future__ import annotations

from typing import Any

from ...runtime.kernels import device
from .._arrays import Array, bounds_of, offsets_of
from .._point_search.launchers import (
    build_tree,
    device_morton_order,
    rough_frame,
    search_cost,
    search_struct,
    shortlists,
)
from .._work import upload_optional
from ..geodesy.launchers import metric_struct, pair_cost, upload_places
from .pairs import InputRows, Pairs, PointTargets

_PROGRAM = device.Program(__file__)


class MatrixSolver:
    """Measures every pair, and returns the matrix. Its subclasses reduce the same distances."""

    def __init__(self, targets: PointTargets) -> None:
        self._targets = targets
        self._metric = targets.metric
        self._places = upload_places(targets.metric, targets.points)

    def _arguments(self, rows: InputRows) -> dict[str, Any]:
        return {
            "metric": metric_struct(self._metric),
            "inputs": upload_places(self._metric, rows.points),
            "targets": self._places,
            "count": len(self._places),
        }

    def __call__(self, rows: InputRows) -> Any:
        out = device.empty((len(rows.points), len(self._places)))
        cost = pair_cost(self._metric)
        _PROGRAM.launch("fill_matrix", out.size, **self._arguments(rows), out=out, cost=cost)
        return device.download(out)


class AllPairsSolver(MatrixSolver):
    def __call__(self, rows: InputRows) -> Pairs:
        return Pairs.of_matrix(super().__call__(rows), rows.own).ranked(self._targets)


class AllSummarySolver(MatrixSolver):
    def __init__(self, targets: PointTargets) -> None:
        super().__init__(targets)
        self._frame = rough_frame(targets.metric, bounds_of(targets.points))
        self._split = None
        if device.is_card() and targets.metric.is_planar:
            self._split = device.empty((len(targets.points), 6), "f4")
            arguments = {"frame": self._frame, "targets": self._places, "split": self._split}
            _PROGRAM.launch("split_targets", len(targets.points), **arguments)

    def __call__(self, rows: InputRows) -> Array:
        table = device.empty((len(rows.points), 4))
        _PROGRAM.launch(
            "summarise_all",
            len(table),
            **self._arguments(rows),
            frame=self._frame,
            split=self._split,
            own=upload_optional(rows.own),
            table=table,
            cost=pair_cost(self._metric) * len(self._places),
            threads_per_item=device.warp(),
        )
        return device.download(table)


class _TreeSolver:
    """The base of the solvers that find neighbours in a tree of boxes."""

    def __init__(self, targets: PointTargets) -> None:
        self._targets = targets
        self._tree = build_tree(targets.metric, targets.points[:, None])
        self._cost = search_cost(targets.metric, targets.neighbourhood.count or len(targets.points))

    def _queries(self, rows: InputRows) -> dict[str, Any]:
        points = device.upload(rows.points)
        queries = device.Struct(
            points=points,
            order=device_morton_order(points, bounds_of(rows.points)),
            own=upload_optional(rows.own),
            scatter=device.scatter(len(points)),
        )
        search = search_struct(self._targets.neighbourhood, len(points))
        return {
            "tree": self._tree,
            "metric": metric_struct(self._targets.metric),
            "search": search,
            "queries": queries,
        }

    def _count(
        self, queries: dict[str, Any], rows: int, listed: device.Array | None = None
    ) -> tuple[Array, device.Array]:
        """Return each input's number of neighbours, ties included, and the bound of its search."""
        counts, bounds = device.empty(rows, "i8"), device.empty(rows)
        found = {"bounds": bounds, "listed": listed, "counts": counts}
        _PROGRAM.launch("count_near", rows, **queries, **found, cost=self._cost)
        return device.download(counts), bounds


class CountSolver(_TreeSolver):
    def __call__(self, rows: InputRows) -> Array:
        return self._count(self._queries(rows), len(rows.points))[0]


class NearPairsSolver(_TreeSolver):
    def __call__(self, rows: InputRows) -> Pairs:
        queries = self._queries(rows)
        listed = shortlists(self._targets.neighbourhood, len(rows.points))
        counts, bounds = self._count(queries, len(rows.points), listed)
        offsets = offsets_of(counts)
        targets = device.empty(int(offsets[-1]), "i8")
        distances = device.empty(int(offsets[-1]))
        _PROGRAM.launch(
            "list_near",
            len(counts),
            **queries,
            bounds=bounds,
            listed=listed,
            offsets=device.upload(offsets),
            targets=targets,
            distances=distances,
            cost=self._cost,
        )
        pairs = Pairs(counts, device.download(targets), device.download(distances))
        return pairs.ranked(self._targets)


class NearSummarySolver(_TreeSolver):
    def __call__(self, rows: InputRows) -> Array:
        table = device.empty((len(rows.points), 4))
        _PROGRAM.launch(
            "summarise_near", len(table), **self._queries(rows), table=table, cost=self._cost
        )
        return device.download(table)
