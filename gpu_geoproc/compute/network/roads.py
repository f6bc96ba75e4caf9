"""Prepares a layer of roads for searching, for the tools and the Python functions alike."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .. import wkb
from .._arrays import Array
from .._edge_search.paths import Paths, as_multilines
from .._roads.graph import RoadGraph, Roads
from ..geodesy import Metric
from .graph import RoutingGraph
from .lines import stretches
from .parts import NetworkParts
from .places import Places, RoadSnapper
from .streets import Streets
from .table import RouteQuery, RouteTable

_MOST_CLOSED_SHARE = 0.2
_MOST_TOLERANCE = 100


def require_few_closed(speeds: Array, fix: str) -> None:
    """Refuse speeds of which many are 0, as some extracts of OpenStreetMap write unknown ones."""
    if np.size(speeds) > 20 and (share := np.mean(speeds == 0)) > _MOST_CLOSED_SHARE:
        raise InputError(
            f"{share:.0%} of the roads have the speed 0, which closes a road. If it stands for an "
            f"unknown speed, {fix}. If they are closed, leave them out of the layer."
        )


class RoadNetwork:
    """Roads that places can join. `tolerance` and `most_snap` are in metres.

    `locate` takes the lines' points to the metric's coordinates.
    """

    def __init__(
        self,
        roads: Roads,
        metric: Metric,
        tolerance: float,
        most_snap: float | None,
        job: Job,
        locate: Callable[[Array], Array] | None = None,
    ) -> None:
        if not 0 <= tolerance <= _MOST_TOLERANCE:
            raise InputError(f"The tolerance is {tolerance:g} m. Give from 0 to {_MOST_TOLERANCE}.")
        if most_snap is not None and not most_snap >= 0:
            raise InputError("MAX_SNAP is below 0. Give 0 or more, or leave it unset.")
        self._job = job
        self.streets = Streets(RoadGraph(roads, metric, tolerance, None, locate))
        job.check_cancelled()
        if joined := self.streets.vertices.joined:
            job.monitor.info(f"The tolerance joins {joined:,} loose end(s) to a vertex.")
        self.parts = NetworkParts(self.streets)
        self.parts.report(job.monitor, tolerance)
        self._snapper = RoadSnapper(self.streets, self.parts, most_snap, job)

    def join(self, located: Array, noun: str) -> Places:
        """Join points, which are in the metric's coordinates and NaN where missing."""
        return self._snapper.join(located, noun)

    def table(
        self, inputs: Places, targets: Places, query: RouteQuery, is_fastest: bool, has_both: bool
    ) -> RouteTable:
        """Prepare to find routes. `has_both` is needed for pairs, which have lengths and times."""
        if query.nearest < 0 or not (query.limit is None or query.limit >= 0):
            raise InputError(
                "The maximum cost or the number of nearest is below 0. Give 0 or more."
            )
        if query.nearest:
            targets.require_inside()
        graph = RoutingGraph(self.streets, (inputs, targets), is_fastest, has_both)
        return RouteTable(graph, self.parts, inputs, targets, query, self._job)

    def drawn_parts(self) -> tuple[wkb.Wkb, Array, Array, Array]:
        """Return lines for each part and for its scraps, with the part, which it is, and metres."""
        vertices, pieces = self.streets.vertices, self.streets.pieces
        keys, rows = np.unique(2 * self.parts.numbers + self.parts.is_scrap, return_inverse=True)
        order = np.argsort(rows, kind="stable")
        ends = pieces[:, order]
        paths = stretches(vertices, ends, vertices.run[ends], vertices.points)
        lines = as_multilines(Paths(paths.points, paths.sizes, rows[order], paths.roles, len(keys)))
        metres = np.bincount(rows, np.diff(vertices.run[pieces], axis=0)[0])
        return lines, keys // 2, keys % 2 == 1, metres
