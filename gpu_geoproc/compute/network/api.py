"""The public functions that measure along roads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.job import Job
from .. import wkb
from .._arguments.inputs import require_choice
from .._arguments.public import public
from .._arrays import Array, allocate_result, as_floats
from .._edge_search.plan import as_geometries
from .._geometry.inner_points import inner_points
from .._point_search import own_targets
from .._roads.graph import Roads, without_missing_codes
from ..geodesy import GEODESIC, PLANAR, Metric
from ..geodesy.crs import Crs, CrsLike
from .places import Places
from .roads import RoadNetwork, require_few_closed
from .table import RouteQuery, Routes, RouteTable


@public
@dataclass(frozen=True)
class Options:
    """How routes are chosen, and how places join the roads.

    Parameters
    ----------
    strategy : {"shortest", "fastest"}
        A route's cost is its length in the metric's units, or its minutes.
    limit : float, optional
        The greatest cost. Service areas do not use it.
    max_snap : float, optional
        The greatest distance from a place to its road, in the metric's units.
    tolerance : float, default 0
        A line's end joins another's vertex within so many metres.
    metric : Metric, default PLANAR
        With a CRS, the planar one stands for the tools' Automatic.

    Examples
    --------
    >>> Options("fastest", limit=15).limit
    15
    """

    strategy: Literal["shortest", "fastest"] = "shortest"
    limit: float | None = None
    max_snap: float | None = None
    tolerance: float = 0.0
    metric: Metric = PLANAR

    def __post_init__(self) -> None:
        require_choice("strategy", self.strategy, ("shortest", "fastest"))


@dataclass(frozen=True)
class ServiceAreas:
    """A row for each band of each facility.

    Parameters
    ----------
    facilities : ndarray of int
        The facility's index, or -1 if all are merged.
    costs : ndarray
        The band's upper end. It starts where the one before it ends.
    polygons, lines : ndarray of Shapely geometries
        The ground that is served, and the roads that are reached. Either may be empty.
    """

    facilities: Array
    costs: Array
    polygons: Any
    lines: Any


class _Call:
    """A call's network, with the conversions between its inputs' units and metres."""

    def __init__(
        self, roads: Roads, places: tuple[Any, ...], options: Options, crs: CrsLike, job: Job | None
    ) -> None:
        self.job = job = job or Job()
        self.system = system = replace(Crs.of(crs, roads.lines, *places), inputs=(roads.lines,))
        self._options = options
        is_stretched = system.is_stretched and options.metric.is_planar
        self.metric = metric = system.metric(GEODESIC if is_stretched else options.metric)
        # On a stretched map lengths are on the ground, but still in its unit.
        self.unit = system.unit if is_stretched else metric.unit if metric.is_planar else 1.0
        self.is_fastest = options.strategy == "fastest"
        self.cost_unit = 1.0 if self.is_fastest else self.unit
        roads = without_missing_codes(roads, job)
        require_few_closed(as_floats(roads.speed), "give NaN in its place")
        most_snap = None if options.max_snap is None else options.max_snap * self.unit
        locate = partial(system.points, metric=metric, what="roads")
        self.network = RoadNetwork(roads, metric, options.tolerance, most_snap, job, locate)

    def join(self, given: ArrayLike, noun: str, name: str) -> Places:
        points = inner_points(as_geometries(given, name))
        is_placed = ~np.isnan(points).any(axis=1)
        located = self.system.points(points[is_placed], self.metric, name)
        points[is_placed] = self.metric.points(located, name)
        return self.network.join(points, noun)

    def table(
        self, inputs: ArrayLike, targets: ArrayLike, query: RouteQuery, has_both: bool = False
    ) -> RouteTable:
        starts, ends = self.join(inputs, "input", "inputs"), self.join(targets, "target", "targets")
        limit = self._options.limit
        own = None if query.own is None else own_targets(query.own, len(starts), len(ends))
        query = replace(query, limit=None if limit is None else limit * self.cost_unit, own=own)
        return self.network.table(starts, ends, query, self.is_fastest, has_both)

    def shapes(self, geometries: wkb.Wkb) -> Any:
        return self.system.attached_to(geometries)


@public
def matrix(
    roads: Roads,
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Return the cost of the best route from each input to each target.

    Parameters
    ----------
    roads : Roads
        The lines, with their speeds and directions.
    inputs, targets : array_like
        Shapely geometries, or (n, 2) coordinates. A polygon starts from a point inside it.
    options : Options, optional
        By default the shortest routes.
    crs : str, int or CRS, optional
        By default the inputs' own. Lengths are then true on the ground, in its unit, or in metres
        if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (inputs, targets) ndarray
        Lengths or minutes, with NaN where there is no route within the limit.

    Examples
    --------
    >>> import shapely
    >>> corner = Roads([shapely.LineString([(0, 0), (300, 0), (300, 400)])])
    >>> matrix(corner, [[100, 5]], [[295, 400], [0, 0]]).tolist()
    [[600.0, 100.0]]
    """
    call = _Call(roads, (inputs, targets), options, crs, job)
    table = call.table(inputs, targets, RouteQuery())
    costs = allocate_result((len(table.inputs), len(table.targets)))
    for rows, block in table.iter_dense():
        costs[rows] = block / call.cost_unit
    return costs


@public
def summary(
    roads: Roads,
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    own: ArrayLike | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Summarise each row of `matrix`, without holding it.

    Parameters
    ----------
    roads, inputs, targets, options, crs, job
        As in `matrix`.
    own : array_like of int, optional
        For each input the target that is the input itself, which is left out, or -1.

    Returns
    -------
    (inputs, 5) ndarray
        The mean, standard deviation, minimum, maximum and number of the costs that there are.

    Examples
    --------
    >>> import shapely
    >>> road = Roads([shapely.LineString([(0, 0), (900, 0)])])
    >>> summary(road, [[0, 0]], [[100, 0], [300, 0]]).tolist()
    [[200.0, 100.0, 100.0, 300.0, 2.0]]
    """
    call = _Call(roads, (inputs, targets), options, crs, job)
    query = RouteQuery(own=None if own is None else np.asarray(own))
    statistics, counts = call.table(inputs, targets, query).summary()
    return np.column_stack([statistics / call.cost_unit, counts])


@public
def nearest(
    roads: Roads,
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    count: int = 1,
    from_targets: bool = False,
    lines: bool = False,
    own: ArrayLike | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Routes:
    """Find each input's nearest targets along the roads, with the length and time of each route.

    Parameters
    ----------
    roads, inputs, targets, options, own, crs, job
        As in `summary`.
    count : int, default 1
        How many to find. With 0 and no limit every pair is listed, even without a route.
    from_targets : bool, default False
        Whether the routes run from the targets, as an ambulance's do.
    lines : bool, default False
        Whether to draw the routes.

    Returns
    -------
    Routes
        Of equally near targets, the first wins.

    Examples
    --------
    >>> import shapely
    >>> road = Roads([shapely.LineString([(0, 0), (900, 0)])], speed=30)
    >>> found = nearest(road, [[100, 20]], [[900, 0], [600, 0]])
    >>> found.targets.tolist(), found.distances.tolist(), found.minutes.tolist()
    ([1], [500.0], [1.0])
    """
    call = _Call(roads, (inputs, targets), options, crs, job)
    query = RouteQuery(count, None, None if own is None else np.asarray(own), from_targets, lines)
    parts = [routes for _, routes in call.table(inputs, targets, query, True).iter_pairs()]
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in vars(parts[0])
        if name != "lines"
    }
    for name in ("distances", "snaps", "target_snaps"):
        columns[name] /= call.unit
    drawn = call.shapes(wkb.Wkb.join([part.lines for part in parts])) if lines else None
    return Routes(**columns, lines=drawn)


@public
def service_areas(
    roads: Roads,
    facilities: ArrayLike,
    costs: ArrayLike,
    options: Options = Options(),
    *,
    merge: Literal["each", "merged", "nearest"] = "each",
    width: float = 100.0,
    from_facilities: bool = True,
    crs: CrsLike = None,
    job: Job | None = None,
) -> ServiceAreas:
    """Find the roads and the ground that lie within some costs of the facilities.

    Parameters
    ----------
    roads, options, crs, job
        As in `matrix`.
    facilities : array_like
        Shapely geometries, or (n, 2) coordinates.
    costs : array_like
        The bands' upper ends, as lengths or minutes.
    merge : {"each", "merged", "nearest"}
        Bands for each facility, for all together, or for each where it is the nearest.
    width : float, default 100
        The metres off a road that it serves.
    from_facilities : bool, default True
        Whether travel is away from the facilities, or towards them.

    Returns
    -------
    ServiceAreas
        Polygons that cover no road that is out of reach.

    Examples
    --------
    >>> import shapely
    >>> road = Roads([shapely.LineString([(0, 0), (900, 0)])])
    >>> found = service_areas(road, [[400, 0]], [100, 300])
    >>> shapely.length(found.lines).tolist(), (shapely.area(found.polygons) / 1e4).round().tolist()
    ([200.0, 400.0], [4.0, 8.0])
    """
    import shapely

    from .._geometry.polygons import to_multipolygon_wkb
    from .areas import MERGES, ServiceAreaBuilder, checked_costs

    require_choice("merge", merge, MERGES)
    costs = checked_costs(as_floats(costs).ravel(), width)
    call = _Call(roads, (facilities,), options, crs, job)
    places = call.join(facilities, "facility", "facilities")
    builder = ServiceAreaBuilder(
        call.network, places, costs * call.cost_unit, call.is_fastest, not from_facilities
    )
    rows = list(builder.rows(merge, width, True, call.job))
    polygons = np.concatenate([np.asarray(each.polygons) for each in rows])
    if not (call.metric.is_planar or call.system.is_geographic):
        polygons = shapely.transform(polygons, call.system.frame().from_lonlat)
    return ServiceAreas(
        np.concatenate([each.facilities for each in rows]),
        costs[np.concatenate([each.bands for each in rows])],
        call.shapes(to_multipolygon_wkb(polygons)),
        call.shapes(wkb.Wkb.join([each.lines for each in rows if each.lines])),
    )
