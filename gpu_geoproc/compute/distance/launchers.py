"""The distance solvers by kernel."""

from __future__ import annotations

from typing import Any

from ...runtime.kernels import device
from .._arrays import Array, offsets_of
from .._point_search.launchers import build_tree, search_cost, search_struct, z_order
from ..geodesy.launchers import metric_struct, pair_cost, upload_places
from .pairs import Pairs, Rows, Search

_PROGRAM = device.Program(__file__)


def _upload_own(rows: Rows) -> device.Array | None:
    return None if rows.own is None else device.upload(rows.own)


class _Dense:
    def __init__(self, targets: Search) -> None:
        self._targets = targets
        self._metric = targets.metric
        self._places = upload_places(targets.metric, targets.points)

    def _arguments(self, rows: Rows) -> dict[str, Any]:
        return {
            "metric": metric_struct(self._metric),
            "inputs": upload_places(self._metric, rows.points),
            "targets": self._places,
            "count": len(self._places),
        }

    def _matrix(self, rows: Rows) -> Array:
        out = device.empty((len(rows.points), len(self._places)))
        cost = pair_cost(self._metric)
        _PROGRAM.launch("fill_matrix", out.size, **self._arguments(rows), out=out, cost=cost)
        return device.download(out)


class Matrix(_Dense):
    def __call__(self, rows: Rows) -> Array:
        return self._matrix(rows)


class AllPairs(_Dense):
    def __call__(self, rows: Rows) -> Pairs:
        return Pairs.of_matrix(self._matrix(rows), rows.own).ranked(self._targets)


class SummaryOfAll(_Dense):
    def __call__(self, rows: Rows) -> Array:
        table = device.empty((len(rows.points), 4))
        _PROGRAM.launch(
            "summarise_all",
            len(table),
            **self._arguments(rows),
            own=_upload_own(rows),
            table=table,
            cost=pair_cost(self._metric) * len(self._places),
            threads_per_item=device.warp(),
        )
        return device.download(table)


class _Near:
    def __init__(self, targets: Search) -> None:
        self._targets = targets
        self._tree = build_tree(targets.metric, targets.points[:, None])
        self._cost = search_cost(targets.metric, targets.neighbourhood.count or len(targets.points))

    def _queries(self, rows: Rows) -> dict[str, Any]:
        points = device.upload(rows.points)
        queries = device.Struct(
            points=points,
            order=z_order(rows.points, points),
            own=_upload_own(rows),
            scatter=device.scatter(len(points)),
        )
        search = search_struct(self._targets.neighbourhood, len(points))
        return {
            "tree": self._tree,
            "metric": metric_struct(self._targets.metric),
            "search": search,
            "queries": queries,
        }

    def _count(self, queries: dict[str, Any], rows: int) -> tuple[Array, device.Array]:
        counts, bounds = device.empty(rows, "i8"), device.empty(rows)
        _PROGRAM.launch(
            "count_near", rows, **queries, bounds=bounds, counts=counts, cost=self._cost
        )
        return device.download(counts), bounds


class Counts(_Near):
    def __call__(self, rows: Rows) -> Array:
        return self._count(self._queries(rows), len(rows.points))[0]


class NearPairs(_Near):
    def __call__(self, rows: Rows) -> Pairs:
        queries = self._queries(rows)
        counts, bounds = self._count(queries, len(rows.points))
        offsets = offsets_of(counts)
        targets = device.empty(int(offsets[-1]), "i8")
        distances = device.empty(int(offsets[-1]))
        _PROGRAM.launch(
            "list_near",
            len(counts),
            **queries,
            bounds=bounds,
            offsets=device.upload(offsets),
            targets=targets,
            distances=distances,
            cost=self._cost,
        )
        return Pairs(counts, device.download(targets), device.download(distances)).ranked(
            self._targets
        )


class SummaryOfNear(_Near):
    def __call__(self, rows: Rows) -> Array:
        table = device.empty((len(rows.points), 4))
        _PROGRAM.launch(
            "summarise_near", len(table), **self._queries(rows), table=table, cost=self._cost
        )
        return device.download(table)
