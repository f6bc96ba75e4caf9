"""The public functions of inverse distance weighting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Work
from .._arguments.public import public
from .._arrays import (
    Array,
    allocate_result,
    as_sort_keys,
    from_sort_keys,
    morton_order,
    spread,
)
from .._interpolation.samples import (
    ErrorStatistics,
    as_places,
    as_samples,
    clustering_warning,
    logarithms,
)
from .._interpolation.targets import (
    PointBlock,
    Tile,
    in_metric_coordinates,
    point_blocks,
    warn_if_grid_misses_points,
    warn_of_gaps,
)
from .._point_search.stacks import unstacked
from ..geodesy.crs import Crs, CrsLike
from ..grid import Grid, Window
from . import plan
from .problem import MOST_FIELDS, IdwProblem, Options


@public
def on_grid(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Interpolate at the centre of each cell, by inverse distance weighting.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) or (n, f) array_like
        Their values, with a column for each field. NaN and masked entries are left out.
    grid : Grid
        The cells, on the same map as the samples.
    options : Options, optional
        The power and the neighbourhood. By default all samples, with power 2, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (rows, columns) or (f, rows, columns) ndarray
        Estimates in the values' units, and NaN where too few samples are in reach.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> grid = Grid.covering((0, 0, 3, 1), 1)
    >>> on_grid([[0.5, 0.5], [2.5, 0.5]], [10, 20], grid).tolist()
    [[10.0, 15.0, 20.0]]
    """
    job = job or Job()
    places, table, options = _checked(points, values, grid, options, crs, job)
    bands = allocate_result((table.shape[1], *grid.shape))
    for fields, window, tile in _bands(places, table, grid, options, job):
        bands[(fields, *window.within())] = tile
    warn_if_grid_misses_points(bands, grid, points, job)
    return bands if np.ndim(values) == 2 else bands[0]


@public
def iter_tiles(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[Window, Array]]:
    """Yield the result of `on_grid` in tiles that fit the memory budget.

    Parameters
    ----------
    points, values, grid, options, crs, job
        As in `on_grid`, for one field.

    Yields
    ------
    window : Window
        The tile's place on the grid. Each cell comes once.
    tile : ndarray
        The estimates in that window.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> tiles = iter_tiles([[0, 0]], [7], Grid.covering((0, 0, 2, 1), 1))
    >>> [tile.tolist() for _, tile in tiles]
    [[[7.0, 7.0]]]
    """
    if np.ndim(values) > 1:
        raise InputError(f"The values have the shape {np.shape(values)}. Use `iter_bands`.")
    bands = iter_bands(points, values, grid, options, crs=crs, job=job)
    return ((window, tile[0]) for _, window, tile in bands)


@public
def iter_bands(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[list[int], Window, Array]]:
    """Yield tiles for several fields at once. Fields with the same gaps share their weights.

    Parameters
    ----------
    points, values, grid, options, crs, job
        As in `on_grid`.

    Yields
    ------
    fields : list of int
        The columns of `values` that the tile holds.
    window : Window
        The tile's place on the grid. Each cell comes once for each field.
    tile : ndarray
        A band of estimates for each of those fields.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> bands = iter_bands([[0, 0]], [[7, 8]], Grid.covering((0, 0, 1, 1), 1))
    >>> [(fields, tile.tolist()) for fields, _, tile in bands]
    [([0, 1], [[[7.0]], [[8.0]]])]
    """
    job = job or Job()
    places, table, options = _checked(points, values, grid, options, crs, job)
    return _bands(places, table, grid, options, job)


def _checked(
    points: ArrayLike, values: ArrayLike, targets: object, options: Options, crs: CrsLike, job: Job
) -> tuple[Array, Array, Options]:
    """Return the samples as `as_samples` does, and the options for their CRS."""
    system = Crs.of(crs, points, targets, options.barriers)
    system.check_distances(
        options.metric, job.monitor, radius=options.radius, smoothing=options.smoothing
    )
    places, table = as_samples(points, values, options.missing_value, job.monitor)
    return places, table, system.options(options)


def _bands(
    points: Array, table: Array, grid: Grid, options: Options, job: Job
) -> Iterator[tuple[list[int], Window, Array]]:
    """Check the first pass and choose the back end now, and compute the tiles lazily."""
    corners = grid.centres(np.array([0, grid.rows - 1]), np.array([0, grid.columns - 1]))
    passes = _passes(table)

    def problem_of(fields: list[int], rows: Array) -> IdwProblem:
        samples = _samples(points, table, fields, rows)
        return IdwProblem.of(
            *samples, options, np.column_stack(corners), grid
        ).with_stacks_merged()[0]

    def bands(problem: IdwProblem) -> Iterator[tuple[list[int], Window, Array]]:
        for number, (fields, rows) in enumerate(passes):
            if number:
                problem = problem_of(fields, rows)
            work: Work[Tile, Array] = plan.work_of(problem, job)
            pieces = plan.tiles_of(problem, grid, job)
            with job.stage(number / len(passes), (number + 1) / len(passes)):
                for piece, tile in job.run(work, pieces, grid.window.cells):
                    yield fields, piece.window, np.exp(tile) if options.logarithm else tile

    first = problem_of(*passes[0])
    plan.choose_backend(job, first, grid.window.cells, len(passes))
    return bands(first)


def _passes(table: Array) -> list[tuple[list[int], Array]]:
    """Group the fields that have values in the same rows, and give each group's mask of rows."""
    alike: dict[bytes, list[int]] = {}
    for field, column in enumerate(table.T):
        alike.setdefault(np.packbits(np.isnan(column)).tobytes(), []).append(field)
    return [
        (fields[start : start + MOST_FIELDS], ~np.isnan(table[:, fields[0]]))
        for fields in alike.values()
        for start in range(0, len(fields), MOST_FIELDS)
    ]


def _samples(points: Array, table: Array, fields: list[int], rows: Array) -> tuple[Array, Array]:
    values = table.take(fields, axis=1)
    return (points, values) if rows.all() else (points[rows], values[rows])


@public
def at_points(
    points: ArrayLike,
    values: ArrayLike,
    targets: ArrayLike | None,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Interpolate at points, by inverse distance weighting.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) or (n, f) array_like
        Their values, with a column for each field. NaN and masked entries are left out.
    targets : (m, 2) array_like or None
        Points on the same map. None estimates each sample from all the others.
    options : Options, optional
        The power and the neighbourhood. By default all samples, with power 2, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (m,) or (m, f) ndarray
        Estimates in the values' units. NaN marks a missing target, or too few samples in reach.

    Examples
    --------
    >>> at_points([[0, 0], [2, 0]], [10, 20], [[1, 0], [9, 9]], Options(radius=1)).tolist()
    [15.0, nan]
    """
    job = job or Job()
    places, table, options = _checked(points, values, targets, options, crs, job)
    estimates = _at_points(places, table, targets, options, job)
    if targets is not None:
        warn_of_gaps(estimates, job)
    return estimates if np.ndim(values) == 2 else estimates[:, 0]


def _at_points(
    points: Array, table: Array, targets: ArrayLike | None, options: Options, job: Job
) -> Array:
    places, is_placed = (points, None) if targets is None else as_places(targets, "targets")
    estimates = np.empty((len(places), table.shape[1]))
    passes = _passes(table)
    for number, (fields, rows) in enumerate(passes):
        is_wanted = rows if is_placed is None else is_placed
        wanted = places if is_wanted.all() else places[is_wanted]
        samples = _samples(points, table, fields, rows)
        problem = IdwProblem.of(*samples, options, wanted, leave_one_out=targets is None)
        with job.stage(number / len(passes), (number + 1) / len(passes)):
            estimates[:, fields] = spread(_estimates(problem, wanted, job).T, is_wanted)
    return np.exp(estimates) if options.logarithm else estimates


def _estimates(problem: IdwProblem, places: Array, job: Job) -> Array:
    """Return a row of estimates for each field. Coincident targets are computed once."""
    spots: Array | slice = slice(None)
    if not problem.leave_one_out:
        places, spots = unstacked(places)
    problem, known = problem.with_stacks_merged()
    plan.choose_backend(job, problem, len(places))
    estimates = np.full((problem.fields, len(places)), np.nan) if known is None else known
    order = morton_order(places)
    order = order[np.isnan(estimates[0, order])]
    pieces = point_blocks(places, order, plan.bytes_per_target(problem, job), job)
    work: Work[PointBlock, Array] = plan.work_of(problem, job)
    for piece, block in job.run(work, pieces, len(order)):
        estimates[:, piece.numbers] = block[:, 0]
    return estimates[:, spots]


@public
@dataclass(frozen=True)
class Trial:
    """The leave-one-out errors of one power and number of neighbours.

    An error is the estimate minus the value. `count` is the samples that have an estimate.
    """

    power: float
    neighbours: int
    count: int
    rmse: float
    mae: float
    bias: float


@public
def cross_validate(
    points: ArrayLike,
    values: ArrayLike,
    powers: Sequence[float],
    neighbour_counts: Sequence[int] = (0,),
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> tuple[list[Trial], Trial, Array]:
    """Find the leave-one-out errors of every combination of a power and a neighbour count.

    Samples at one spot are left out together, and count as one, with their mean, for the others.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) or (n, f) array_like
        Their values, with a column for each field. NaN and masked entries are left out.
    powers : sequence of float
        The powers to try.
    neighbour_counts : sequence of int, default (0,)
        The numbers of nearest samples to try. 0 uses all.
    options : Options, optional
        The other settings. Its own power and neighbours are not used.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    trials : list of Trial
        The errors of each combination, in the values' units, over all fields.
    best : Trial
        The trial with the least RMSE.
    estimates : (n,) or (n, f) ndarray
        The best trial's estimate of each sample.

    Examples
    --------
    >>> _, best, _ = cross_validate([[0, 0], [1, 0], [2, 0], [3, 0]], [0, 1, 2, 3], [1, 4])
    >>> best.power, best.count
    (4, 4)
    """
    job = job or Job()
    points, table, options = _checked(points, values, None, options, crs, job)
    counts, tried = _listed(neighbour_counts), _listed(powers)
    candidates = [replace(options, power=p, neighbours=k) for k in counts for p in tried]
    if not candidates:
        raise InputError(
            "There is nothing to try. Give at least one power and one neighbour count."
        )
    spots, means, own_spots = _by_spot(points, table, options.logarithm)
    passes = _passes(means)
    first = IdwProblem.of(*_samples(spots, means, *passes[0]), candidates[0], spots)
    plan.choose_backend(job, first, len(spots), len(candidates) * len(passes))

    trials: list[Trial] = []
    for number, candidate in enumerate(candidates):
        with job.stage(number / len(candidates), (number + 1) / len(candidates)):
            estimates = _at_points(spots, means, None, candidate, job)[own_spots]
        estimates[np.isnan(table)] = np.nan
        if not (errors := ErrorStatistics.of(estimates, table)):
            raise InputError(
                "No sample has enough others in its neighbourhood to be estimated. "
                "Add samples, widen the radius or lower the minimum count."
            )
        trials.append(Trial(candidate.power, candidate.neighbours, *astuple(errors)))
        best = min(trials, key=lambda trial: trial.rmse)
        if best is trials[-1]:
            best_estimates = estimates

    if missing := np.count_nonzero(~np.isnan(table)) - best.count:
        job.monitor.warn(
            f"{missing:,} sample(s) have too few others in reach, and are not in the errors."
        )
    used = in_metric_coordinates(
        spots[~np.isnan(means).all(axis=1)], options.metric, options.frame, "samples"
    )
    if doubt := clustering_warning(options.metric.embed(*used.T)):
        job.monitor.warn(doubt)
    return trials, best, best_estimates if np.ndim(values) == 2 else best_estimates[:, 0]


def _by_spot(points: Array, table: Array, logarithm: bool) -> tuple[Array, Array, Array | slice]:
    """Return the distinct places, the mean of the values at each, and each sample's among them.

    Estimated from its own repeat, a sample would have no error, whatever the power.
    """
    spots, own_spots = np.unique(as_sort_keys(points), return_inverse=True)
    if len(spots) == len(points):
        return points, table, slice(None)
    is_known = ~np.isnan(table)
    terms = np.where(is_known, logarithms(table) if logarithm else table, 0)
    sums, counts = (
        np.column_stack([np.bincount(own_spots, column) for column in each.T])
        for each in (terms, is_known)
    )
    means = sums / np.where(counts > 0, counts, np.nan)
    return from_sort_keys(spots), np.exp(means) if logarithm else means, own_spots


def _listed(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) else [given]
