"""The road graph: where lines join, and the pieces of road between those places."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arguments.inputs import nan_masked
from .._arguments.missing_codes import without_codes
from .._arguments.records import warn_of_defaults
from .._arrays import Array, as_floats, as_values
from .._edge_search.paths import OPEN, Paths
from .._edge_search.plan import as_geometries
from ..geodesy import Metric
from .vertices import RoadVertices

# The directions have the values of OpenStreetMap's `oneway` and GMNS's `dir_flag`.
FORWARD, BACKWARD, BOTH = 1, -1, 0


@dataclass(frozen=True)
class Roads:
    """Lines that join where they share a vertex. Each setting is one value, or one for each line.

    A setting that is missing, or a code such as -9999, takes its default.

    Parameters
    ----------
    lines : sequence of Shapely geometries
        The roads, in the coordinates of the options' metric.
    lanes : array_like, default 1
        The lanes in each direction that is open. 0 closes the road.
    speed : array_like, default 50
        The limit in km/h, which in traffic may be up to 270. 0 closes the road.
    direction : array_like, default BOTH
        `FORWARD` (1 or true), `BACKWARD` (-1) or `BOTH` (0 or false), along
        the order of the vertices.

    Examples
    --------
    >>> import shapely
    >>> Roads([shapely.LineString([(0, 0), (750, 0)])], lanes=2, direction=FORWARD).speed
    50.0
    """

    lines: Any
    lanes: ArrayLike = 1.0
    speed: ArrayLike = 50.0
    direction: ArrayLike = BOTH


def without_missing_codes(roads: Roads, job: Job) -> Roads:
    """Give the default to each setting that is missing, or is a code for that, and warn of them."""
    cleaned = partial(without_codes, given=None, monitor=job.monitor, may_ask=False)
    roads = replace(
        roads,
        lanes=cleaned(as_floats(roads.lanes), "`lanes`"),
        speed=cleaned(as_floats(roads.speed), "`speed`"),
    )
    warn_of_defaults(job, roads)
    return roads


class RoadGraph:
    """The roads, cut into pieces at the nodes where they meet. Pieces follow their roads' order.

    `locate` takes the lines' points to the metric's coordinates. The vertices nearest to the
    `stops`, which are in those coordinates too, become nodes. An end within `tolerance` metres of a
    vertex joins it.
    """

    MOST: ClassVar = {"lanes": 1000, "speed": 2000}
    """The greatest settings, beyond which they are likely to be in another unit."""

    def __init__(
        self,
        roads: Roads,
        metric: Metric,
        tolerance: float = 0,
        stops: Array | None = None,
        locate: Callable[[Array], Array] | None = None,
    ) -> None:
        paths = Paths.of(as_geometries(roads.lines, "roads"))
        if (paths.roles != OPEN).any():
            raise InputError("The roads must be lines. Take the boundaries of polygons first.")
        self.metric = metric
        self.road_count = paths.count
        self._read_settings(roads)
        located = metric.points(locate(paths.points) if locate else paths.points, "roads")
        self.vertices = vertices = RoadVertices(paths, located, metric, tolerance)
        is_open = ((self.lanes > 0) & (self.speeds > 0))[vertices.roads]
        if not is_open.any():
            raise InputError("No road has a length, a lane and a speed. Check the lines' settings.")
        self.stops, self.stop_distances = vertices.nearest(
            np.zeros((0, 2)) if stops is None else stops, is_open
        )
        """Each stop's node, and its distance from that in metres."""

        is_node = vertices.is_junction.copy()
        is_node[self.stops] = True
        nodes = np.flatnonzero(is_node[vertices.numbers])
        is_piece = np.diff(vertices.paths[nodes]) == 0
        ends = np.stack([nodes[:-1][is_piece], nodes[1:][is_piece]])
        self.pieces, self.closed_pieces = ends[:, is_open[ends[0]]], ends[:, ~is_open[ends[0]]]
        """Each has two rows, which index the pieces' ends among the points of `vertices`."""

    def _read_settings(self, roads: Roads) -> None:
        count = self.road_count
        lanes = as_values(as_floats(nan_masked(roads.lanes), 1), count, "lanes")
        self.speeds = as_values(as_floats(nan_masked(roads.speed), 50), count, "speeds")
        self.directions = as_values(
            as_floats(nan_masked(roads.direction), BOTH), count, "directions"
        )
        if not np.isin(self.directions, (FORWARD, BACKWARD, BOTH)).all():
            raise InputError("A road's direction must be FORWARD, BACKWARD or BOTH: 1, -1 or 0.")
        for what, values in (("lanes", lanes), ("speed", self.speeds)):
            if len(wrong := values[(values < 0) | (values > self.MOST[what])]):
                raise InputError(
                    f"A road's {what} is {wrong[0]:g}. Give from 0 to {self.MOST[what]:,}."
                )
        # Half of an odd number of lanes is still a lane.
        self.lanes = np.ceil(lanes).astype(np.int64)
