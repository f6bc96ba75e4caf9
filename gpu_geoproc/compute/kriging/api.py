"""The public functions of kriging."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arguments.public import public
from .._arrays import Array, allocate_result, morton_order, spread
from .._interpolation.samples import as_places
from .._interpolation.targets import (
    grid_tiles,
    point_blocks,
    require_north_up,
    warn_if_grid_misses_points,
    warn_of_gaps,
)
from .._point_search.stacks import unstacked
from ..geodesy.crs import Crs, CrsLike
from ..grid import Grid, Window
from . import diagnostics, fitting, global_system, plan
from .fitting import Fit
from .problem import KrigingProblem, KrigingSamples, Options
from .variogram import MODELS, Model, Variogram

# This many cells fill a GPU, and one tile is then written while the next is solved.
_TILE_CELLS = 1024**2


@public
def fit(
    points: ArrayLike,
    values: ArrayLike,
    options: Options = Options(),
    *,
    model: Model | None = None,
    nugget: float | None = None,
    sill: float | None = None,
    range: float | None = None,
    angle: float = 0.0,
    ratio: float = 1.0,
    cutoff: float | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Fit:
    """Fit a variogram to the samples, by weighted least squares on their empirical one.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) array_like
        Their values. NaN and masked entries are left out.
    options : Options, optional
        The metric, and whether to take logarithms.
    model, nugget, sill, range, angle, ratio
        These are as in `Variogram`. Any that is None is fitted.
    cutoff : float, optional
        The longest lag. By default a third of the samples' diagonal, or of one survey's if they lie
        in several far apart. Past 5,000 samples, no more than the distance that holds about 1,000.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The job whose monitor takes warnings, and can cancel.

    Returns
    -------
    Fit
        Its `variogram` is what the other functions take, with the same metric.

    Examples
    --------
    >>> places = np.random.default_rng(0).uniform(0, 100, (200, 2))
    >>> found = fit(places, np.sin(places[:, 0] / 10))
    >>> found.variogram.model, len(found.lags.pairs)
    ('gaussian', 15)
    """
    if cutoff is not None and not 0 < cutoff < np.inf:
        raise InputError(f"The cutoff is {cutoff:g}. Give a distance above 0, or leave it unset.")
    job = job or Job()
    system = Crs.of(crs, points)
    system.check_distances(options.metric, job.monitor, range=range)
    given = [1.0 if value is None else value for value in (nugget, sill, range)]
    shapes = [
        Variogram(name, given[0], given[1], given[2], angle, ratio, options.logarithm)
        for name in ([model] if model else MODELS)
    ]
    options = system.options(options)
    samples = KrigingSamples.of(points, values, options, job.monitor)
    return _fit(samples, shapes, options, job, (nugget, sill, range), cutoff)


def _fit(
    samples: KrigingSamples,
    shapes: list[Variogram],
    options: Options,
    job: Job,
    held: tuple[float | None, float | None, float | None] = (None, None, None),
    cutoff: float | None = None,
) -> Fit:
    """Fit each candidate model, and choose the best.

    `held` has the nugget, the sill and the range, each either fixed or None to be fitted.
    """
    lags = fitting.empirical_variogram(samples, shapes[0], options.metric, cutoff, job)
    if None in held:
        fitting.require_enough(samples, lags)
        shapes = [fitting.fit_model(lags, shape, *held) for shape in shapes]
    errors = {shape: lags.error(shape) for shape in shapes}
    best = fitting.best_model(errors, samples, options)
    warnings = diagnostics.input_warnings(samples, best, options.metric)
    if None in held:
        warnings += diagnostics.fit_warnings(samples, best, lags)
    for warning in warnings:
        job.monitor.warn(warning)
    return Fit(best, errors, lags, samples.averaged, tuple(warnings))


@public
def on_grid(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    variogram: Variogram | None = None,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> tuple[Array, Array]:
    """Krige the estimate and its variance at the centre of each cell.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) array_like
        Their values. NaN and masked entries are left out.
    grid : Grid
        The cells, on the same map as the samples.
    variogram : Variogram, optional
        By default the one that `fit` finds.
    options : Options, optional
        By default the 16 nearest samples, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    estimates, variances : (rows, columns) ndarray
        In the values' units, and their square. NaN where no sample is in reach.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> grid, model = Grid.covering((0, 0, 3, 1), 1), Variogram("spherical", 0, 1, 4)
    >>> on_grid([[0.5, 0.5], [2.5, 0.5]], [10, 20], grid, model)[0].round(9).tolist()
    [[10.0, 15.0, 20.0]]
    """
    job = job or Job()
    surfaces = allocate_result((2, *grid.shape))
    samples, problem = _problem(points, values, grid, variogram, options, crs, job)
    for window, *tiles in _tiles(problem, grid, True, job):
        surfaces[(slice(None), *window.within())] = tiles
    diagnostics.warn_of_overshoot(surfaces[0], samples.given, job.monitor)
    warn_if_grid_misses_points(surfaces[0], grid, points, job)
    return surfaces[0], surfaces[1]


@public
def iter_tiles(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    variogram: Variogram | None = None,
    options: Options = Options(),
    *,
    variance: bool = True,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[Window, Array, Array]]:
    """Yield the result of `on_grid` in tiles that fit the memory budget.

    Parameters
    ----------
    points, values, grid, variogram, options, crs, job
        As in `on_grid`.
    variance : bool, default True
        False gives NaN for the variances, which saves most of the time with all samples.

    Yields
    ------
    window : Window
        The tile's place on the grid. Each cell comes once.
    estimates, variances : ndarray
        The results in that window.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> grid, model = Grid.covering((0, 0, 3, 1), 1), Variogram("spherical", 0, 1, 4)
    >>> [window.shape for window, _, _ in iter_tiles([[0, 0], [2, 0]], [1, 2], grid, model)]
    [(1, 3)]
    """
    job = job or Job()
    _, problem = _problem(points, values, grid, variogram, options, crs, job)
    return _tiles(problem, grid, variance, job)


def _tiles(
    problem: KrigingProblem, grid: Grid, variance: bool, job: Job
) -> Iterator[tuple[Window, Array, Array]]:
    require_north_up(grid)
    problem = replace(problem, grid=grid, has_variance=variance)
    work, bytes_each = plan.prepare(problem, grid.window.cells, job)

    def restored(window: Window, tile: Array) -> tuple[Window, Array, Array]:
        estimates, variances = problem.restore(*tile)
        return window, estimates, variances if variance else np.broadcast_to(np.nan, window.shape)

    results = job.run(work, grid_tiles(grid, bytes_each, job, _TILE_CELLS), grid.window.cells)
    return (restored(piece.window, tile) for piece, tile in results)


@public
def at_points(
    points: ArrayLike,
    values: ArrayLike,
    targets: ArrayLike | None,
    variogram: Variogram | None = None,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> tuple[Array, Array]:
    """Krige the estimate and its variance at points.

    Parameters
    ----------
    points, values, variogram, options, crs, job
        As in `on_grid`.
    targets : (m, 2) array_like or None
        Points on the same map. None estimates each sample from those at all other spots.

    Returns
    -------
    estimates, variances : (m,) ndarray
        NaN where the target is missing, or no sample is in reach.

    Examples
    --------
    >>> model = Variogram("exponential", nugget=1, sill=0, range=1)
    >>> [found.tolist() for found in at_points([[0, 0], [2, 0]], [10, 20], [[1, 0]], model)]
    [[15.0], [1.5]]
    """
    job = job or Job()
    samples, problem = _problem(points, values, targets, variogram, options, crs, job)
    if targets is not None:
        places, is_wanted = as_places(targets, "targets")
        places, spots = unstacked(places[is_wanted])
        found = _estimates(problem, places, job)[:, spots]
    else:
        if problem.neighbourhood.is_everything:
            found = global_system.leave_one_out(problem, global_system.factor(problem, job))
        else:
            found = _estimates(replace(problem, leave_one_out=True), samples.on_map, job)
        is_wanted = samples.spots >= 0
        found = found[:, samples.spots[is_wanted]]
    estimates, variances = (spread(each, is_wanted) for each in problem.restore(*found))
    if targets is not None:
        warn_of_gaps(estimates, job)
        diagnostics.warn_of_overshoot(estimates, samples.given, job.monitor)
    return estimates, variances


def _problem(
    points: ArrayLike,
    values: ArrayLike,
    targets: object,
    variogram: Variogram | None,
    options: Options,
    crs: CrsLike,
    job: Job,
) -> tuple[KrigingSamples, KrigingProblem]:
    """Check the samples and the variogram, and fit a variogram if none is given.

    Every function that takes a variogram starts here, so that all follow its `logarithm`.
    """
    if variogram and variogram.logarithm is False and options.logarithm:
        raise InputError(
            "The variogram was fitted to the values themselves. Fit it with logarithm=True too."
        )
    if variogram and variogram.logarithm:
        options = replace(options, logarithm=True)
    # A variogram from `fit` has its `logarithm` set, and has had its warnings there.
    unfitted = variogram if variogram and variogram.logarithm is None else None
    system = Crs.of(crs, points, targets)
    distances = {"radius": options.radius, "range": unfitted and unfitted.range}
    system.check_distances(options.metric, job.monitor, **distances)
    options = system.options(options)
    samples = KrigingSamples.of(points, values, options, job.monitor)
    if unfitted:
        for warning in diagnostics.input_warnings(samples, unfitted, options.metric):
            job.monitor.warn(warning)
    if not variogram:
        shapes = [Variogram(model, 1, 1, 1, logarithm=options.logarithm) for model in MODELS]
        variogram = _fit(samples, shapes, options, job).variogram
    return samples, KrigingProblem.of(samples, variogram, options)


def _estimates(problem: KrigingProblem, places: Array, job: Job) -> Array:
    work, bytes_each = plan.prepare(problem, len(places), job)
    found = np.empty((2, len(places)))
    pieces = point_blocks(places, morton_order(places), bytes_each, job)
    for piece, block in job.run(work, pieces, len(places)):
        found[:, piece.numbers] = block[:, 0]
    return found
