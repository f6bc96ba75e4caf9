"""The public functions for proximity between geometries of any kind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arguments.missing_codes import table_without_codes, without_codes
from .._arguments.public import public
from .._arguments.skipped import usable
from .._arrays import Array, allocate_result, as_floats, join_records
from .._edge_search.matches import InputBatch, Matches, ProximitySearch, Summary
from .._edge_search.placement import Placement
from .._edge_search.plan import as_geometries, as_indexed, placement_for
from .._edge_search.shapes import IndexedTargets
from .._point_search import Neighbourhood, own_targets
from ..geodesy import PLANAR, Frame, Metric
from ..geodesy.crs import Crs, CrsLike
from ..grid import Grid, Window
from ..wkb import Wkb
from .raster import DistanceGrid, DistanceTile, iter_tiles


@public
@dataclass(frozen=True)
class Options:
    """How distances are measured, and which targets an input is matched with.

    Parameters
    ----------
    metric : Metric, default PLANAR
        Planar distances are in the geometries' units. Any other takes longitude and latitude in
        degrees, and gives metres.
    nearest : int, default 1
        Keeps this many nearest targets of each input. 0 keeps all.
    limit : float, optional
        Keeps the targets up to and at this distance, in the metric's units.
    own : (n,) array_like of int, optional
        For each input, the index of the target that is the input itself and so no match, or -1.
    keeps_ties : bool, default False
        Also keeps all that tie with the last. Otherwise the lowest index wins a tie.

    Examples
    --------
    >>> nearest([[0, 0]], [[1, 0], [0, 1]], Options(keeps_ties=True)).targets.tolist()
    [0, 1]
    """

    metric: Metric = PLANAR
    nearest: int = 1
    limit: float | None = None
    own: ArrayLike | None = None
    keeps_ties: bool = False


@public
def nearest(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Matches:
    """Find each input's nearest targets, and the shortest link to each.

    Parameters
    ----------
    inputs, targets : array_like
        Shapely geometries of any kind, or (n, 2) coordinates of points.
    options : Options, optional
        The metric, and which targets are kept. By default the nearest one, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Matches
        For each input a count. For each pair the target's index, the distance in the metric's
        units, and both ends of the link.

    Examples
    --------
    >>> import shapely
    >>> roads = shapely.linestrings([[[0, 5], [9, 5]], [[3, -9], [3, 9]]])
    >>> found = nearest([[1, 1]], roads)
    >>> found.targets.tolist(), found.distances.tolist(), found.ends.tolist()
    ([1], [2.0], [[3.0, 1.0]])
    """
    given, search = _inputs_and_search(
        inputs, targets, options.metric, crs, job, limit=options.limit
    )
    wanted = Neighbourhood.of(options.nearest, options.limit, len(search.targets.order))
    batch = _input_batch(given, wanted.limit, options.own, search)
    parts = search.matches([batch], len(batch.geometries), wanted.count, options.keeps_ties)
    found = Matches.join([matches for _, matches in parts])
    on_map = search.inputs_map.backward
    return replace(found, starts=on_map(found.starts), ends=on_map(found.ends))


@public
def matrix(
    inputs: ArrayLike,
    targets: ArrayLike,
    metric: Metric = PLANAR,
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Return every distance from the inputs to the targets. `distance.matrix` is faster for points.

    Parameters
    ----------
    inputs, targets, crs, job
        As in `nearest`.
    metric : Metric, default PLANAR
        As in `Options`.

    Returns
    -------
    (n, m) ndarray
        NaN where either geometry is missing or empty.

    Examples
    --------
    >>> import shapely
    >>> matrix([[1, 1], [5, 1]], [shapely.box(0, 0, 2, 2), None]).tolist()
    [[0.0, nan], [3.0, nan]]
    """
    given, search = _inputs_and_search(inputs, targets, metric, crs, job)
    table = np.full((len(given), len(search.targets.shapes.sizes)), np.nan)
    for part, matches in search.matches([InputBatch(given)], len(given), 0):
        table[part.rows][matches.inputs, matches.targets] = matches.distances
    return table


@public
def totals(
    inputs: ArrayLike,
    targets: ArrayLike,
    distances: ArrayLike,
    values: ArrayLike | None = None,
    metric: Metric = PLANAR,
    *,
    own: ArrayLike | None = None,
    missing_value: float | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Summary:
    """Count the targets within a distance of each input, and total their values.

    Parameters
    ----------
    inputs, targets, crs, job
        As in `nearest`.
    distances : float or (n,) array_like
        In the metric's units. A target at that very distance counts.
    values : (m,) or (m, k) array_like, optional
        Numbers for each target. NaN and masked ones are left out.
    metric, own
        As in `Options`.
    missing_value : float, optional
        A value that counts as missing. Unset, a code such as -9999 does if it stands far from the
        others, and one that may be a value is refused. NaN takes every number as it is.

    Returns
    -------
    Summary
        `counts`, and (n, k) `sums`, `means`, `minima` and `maxima`. With no value in range the sum
        is 0 and the others are NaN. An input with no geometry, or whose distance is NaN, has the
        count 0 and all else NaN.

    Examples
    --------
    >>> found = totals([[0, 0]], [[1, 0], [0, 2], [9, 9]], 2, [10, 30, 500])
    >>> found.counts.tolist(), found.sums.tolist(), found.means.tolist()
    ([2], [[40.0]], [[20.0]])
    """
    job = job or Job()
    limits = without_codes(as_floats(distances), "`distances`", None, job.monitor, may_ask=False)
    table = None
    if values is not None:
        table = as_floats(values)
        table = table[:, None] if table.ndim == 1 else table
        if table.ndim != 2:
            raise InputError("The values must be a column or a table, with a row for each target.")
        table = table_without_codes(table, "`values`", missing_value, job.monitor)
    given, search = _inputs_and_search(inputs, targets, metric, crs, job, table, distances=limits)
    if limits.shape not in ((), (len(given),)) or (limits < 0).any():
        raise InputError(f"The distances must be one number or {len(given)}, and 0 or more.")
    parts = [
        part for _, part in search.totals([_input_batch(given, limits, own, search)], len(given))
    ]
    none = np.zeros((0, 0 if search.targets.values is None else search.targets.values.shape[1]))
    parts.append(Summary(np.zeros(0, np.int64), none, none, none, none))
    return join_records(parts)


@public
def distance_raster(
    geometries: ArrayLike,
    grid: Grid,
    metric: Metric = PLANAR,
    *,
    limit: float | None = None,
    directions: bool = False,
    frame: Frame | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> DistanceTile:
    """Return the distance from each cell's centre to the nearest geometry.

    Parameters
    ----------
    geometries : array_like
        Shapely geometries of any kind, or (n, 2) coordinates of points, on the grid's map.
    grid : Grid
        The cells.
    metric, limit
        As in `Options`.
    directions : bool, default False
        Whether the directions are wanted too.
    frame : Frame, optional
        The map, if the metric is not planar and the map is not longitude and latitude.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    DistanceTile
        `distances`, the index of the `nearest` geometry, and `directions` towards it in degrees
        clockwise from north, each of the grid's shape.

    Examples
    --------
    >>> found = distance_raster([[0.5, 0.5]], Grid.covering((0, 0, 3, 1), 1), directions=True)
    >>> found.distances.tolist(), found.directions.tolist()
    ([[0.0, 1.0, 2.0]], [[nan, 270.0, 270.0]])
    """
    job = job or Job()
    shape = grid.shape
    whole = DistanceTile(
        allocate_result(shape),
        allocate_result(shape, np.int64),
        allocate_result(shape) if directions else None,
    )
    for window, tile in iter_distance_tiles(
        geometries, grid, metric, limit=limit, directions=directions, frame=frame, crs=crs, job=job
    ):
        for field in fields(tile):
            if (values := getattr(tile, field.name)) is not None:
                getattr(whole, field.name)[window.within()] = values
    if np.isnan(np.fmax.reduce(whole.distances, None)):
        job.monitor.warn("No cell has a distance. Check the limit, and the grid's place.")
    return whole


@public
def iter_distance_tiles(
    geometries: ArrayLike,
    grid: Grid,
    metric: Metric = PLANAR,
    *,
    limit: float | None = None,
    directions: bool = False,
    frame: Frame | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[Window, DistanceTile]]:
    """Yield the result of `distance_raster` in tiles that fit the memory budget.

    Parameters
    ----------
    geometries, grid, metric, limit, directions, frame, crs, job
        As in `distance_raster`.

    Yields
    ------
    window : Window
        The part of the grid that the tile covers.
    tile : DistanceTile
        The results for the cells of that window.

    Examples
    --------
    >>> tiles = iter_distance_tiles([[0, 0]], Grid.covering((0, 0, 3, 2), 1))
    >>> [tile.distances.shape for _, tile in tiles]
    [(2, 3)]
    """
    job = job or Job()
    system = Crs.of(crs, geometries, grid)
    system.check_distances(metric, job.monitor, limit=limit)
    metric, frame = system.metric_and_frame(metric, frame)
    placement = placement_for(metric, frame)
    shapes = as_indexed(geometries, "geometries", metric, placement)
    usable("target", job.monitor, place=shapes.sizes > 0)
    raster = DistanceGrid(grid, frame or Frame(), Neighbourhood.of(0, limit, 0).limit, directions)
    return iter_tiles(IndexedTargets.of(shapes, metric), raster, job)


def _inputs_and_search(
    inputs: ArrayLike,
    targets: ArrayLike,
    metric: Metric,
    crs: CrsLike,
    job: Job | None,
    table: Array | None = None,
    **distances: ArrayLike | None,
) -> tuple[Wkb, ProximitySearch]:
    """Check the arguments, and return the inputs as WKB and a search among the targets."""
    job = job or Job()
    system = Crs.of(crs, inputs, targets)
    system.check_distances(metric, job.monitor, **distances)
    is_on_the_map = metric.is_planar and system.is_stretched
    metric = system.metric(metric)
    if is_on_the_map:
        placement = Placement.of_frame(system.frame())
    else:
        placement = placement_for(metric)
        inputs = system.geometries(inputs, metric, "inputs")
        targets = system.geometries(targets, metric, "targets")
    given = as_geometries(inputs, "inputs")
    xyz, is_other = given.points()
    usable("input", job.monitor, place=is_other | ~np.isnan(xyz[:, 0]))
    shapes = as_indexed(targets, "targets", metric, placement)
    usable("target", job.monitor, place=shapes.sizes > 0)
    if table is not None and len(table) != len(shapes.sizes):
        raise InputError(f"The values must have a row for each of {len(shapes.sizes)} targets.")
    return given, ProximitySearch(IndexedTargets.of(shapes, metric, table), job, placement)


def _input_batch(
    given: Wkb, limits: Array | float, own: ArrayLike | None, search: ProximitySearch
) -> InputBatch:
    if own is None:
        return InputBatch(given, limits)
    return InputBatch(given, limits, own_targets(own, len(given), len(search.targets.shapes.sizes)))
