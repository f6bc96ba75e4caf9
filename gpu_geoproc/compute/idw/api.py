"""The public functions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Work
from ..arrays import (
    Array,
    as_floats,
    as_points,
    as_values,
    masked_rows,
    morton_order,
    spread,
)
from ..grid import Grid, Window
from . import plan
from .problem import Options, PointBlock, Problem, Tile


def on_grid(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    options: Options = Options(),
    *,
    job: Job | None = None,
) -> Array:
    """The estimate at the centre of each cell.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) array_like
        Their values. A sample whose place or value is masked is left out.
    grid : Grid
        On the same map.
    options : Options, optional
        The power and the neighbourhood. By default all samples, with power 2, on the plane.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (rows, columns) ndarray
        In the values' units. NaN where too few samples are in reach.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> grid = Grid.covering((0, 0, 3, 1), 1)
    >>> on_grid([[0.5, 0.5], [2.5, 0.5]], [10, 20], grid).tolist()
    [[10.0, 15.0, 20.0]]
    """
    surface = np.empty(grid.window.shape)
    for window, tile in iter_tiles(points, values, grid, options, job=job):
        surface[window.within()] = tile
    return surface


def iter_tiles(
    points: ArrayLike,
    values: ArrayLike,
    grid: Grid,
    options: Options = Options(),
    *,
    job: Job | None = None,
) -> Iterator[tuple[Window, Array]]:
    """`on_grid` in tiles that fit the memory budget.

    Parameters
    ----------
    points, values, grid, options, job
        As in `on_grid`.

    Yields
    ------
    window : Window
        Of the grid. Each cell comes once.
    tile : ndarray
        Its estimates.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> tiles = iter_tiles([[0, 0]], [7], Grid.covering((0, 0, 2, 1), 1))
    >>> [tile.tolist() for _, tile in tiles]
    [[[7.0, 7.0]]]
    """
    job = job or Job()
    corners = grid.centres(np.array([0, grid.rows - 1]), np.array([0, grid.columns - 1]))
    points, values, _ = _unmasked(points, values)
    problem = Problem.of(points, values, options, np.column_stack(corners), grid)
    problem, _ = problem.with_stacks_merged()
    plan.choose_backend(job, problem, grid.window.cells)
    pieces = map(Tile, plan.windows(problem, grid, job))
    work: Work[Tile, Array] = plan.work_of(problem, job)
    return ((piece.window, tile) for piece, tile in job.run(work, pieces, grid.window.cells))


def _unmasked(points: ArrayLike, values: ArrayLike) -> tuple[ArrayLike, ArrayLike, Array]:
    """The samples that are whole, and a mask of them."""
    is_whole = ~masked_rows(len(np.atleast_1d(points)), points, values)
    if is_whole.all():
        return points, values, is_whole
    numbers = as_values(as_floats(values, 0), len(is_whole), "values")
    return as_floats(points)[is_whole], numbers[is_whole], is_whole


def at_points(
    points: ArrayLike,
    values: ArrayLike,
    targets: ArrayLike | None,
    options: Options = Options(),
    *,
    job: Job | None = None,
) -> Array:
    """The estimate at each of some points.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) array_like
        Their values. A sample whose place or value is masked is left out.
    targets : (m, 2) array_like or None
        On the same map. None estimates each sample from all the others.
    options : Options, optional
        The power and the neighbourhood. By default all samples, with power 2, on the plane.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (m,) ndarray
        In the values' units. NaN where the target is masked, or too few samples are in reach.

    Examples
    --------
    >>> at_points([[0, 0], [2, 0]], [10, 20], [[1, 0], [9, 9]], Options(radius=1)).tolist()
    [15.0, nan]
    """
    job = job or Job()
    points, values, is_wanted = _unmasked(points, values)
    if targets is not None:
        is_wanted = ~masked_rows(len(np.atleast_1d(targets)), targets)
    places = as_points(points if targets is None else as_floats(targets, 0), "targets")
    places = places if targets is None or is_wanted.all() else places[is_wanted]
    problem = Problem.of(points, values, options, places, leave_one_out=targets is None)
    problem, known = problem.with_stacks_merged()
    plan.choose_backend(job, problem, len(places))

    estimates = np.full(len(places), np.nan) if known is None else known
    order = morton_order(places)
    order = order[np.isnan(estimates[order])]
    pieces = plan.point_blocks(problem, places, order, job)
    work: Work[PointBlock, Array] = plan.work_of(problem, job)
    for piece, block in job.run(work, pieces, len(order)):
        estimates[piece.numbers] = block[0]
    return spread(estimates, is_wanted)


@dataclass(frozen=True)
class Trial:
    """Errors are the estimate minus the value, over the samples that have an estimate."""

    power: float
    neighbours: int
    count: int
    rmse: float
    mae: float
    bias: float


def cross_validate(
    points: ArrayLike,
    values: ArrayLike,
    powers: Sequence[float],
    neighbour_counts: Sequence[int] = (0,),
    options: Options = Options(),
    *,
    job: Job | None = None,
) -> tuple[list[Trial], Trial, Array]:
    """Leave-one-out errors for every combination of a power and a number of neighbours.

    Parameters
    ----------
    points : (n, 2) array_like
        The samples' places on the map.
    values : (n,) array_like
        Their values. A sample whose place or value is masked is left out.
    powers : sequence of float
        The powers to try.
    neighbour_counts : sequence of int, default (0,)
        The numbers of nearest samples to try. 0 uses all.
    options : Options, optional
        The other settings.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    trials : list of Trial
        The errors of each combination, in the values' units.
    best : Trial
        The one with the least RMSE.
    estimates : (n,) ndarray
        Its estimate of each sample.

    Examples
    --------
    >>> _, best, _ = cross_validate([[0, 0], [1, 0], [2, 0], [3, 0]], [0, 1, 2, 3], [1, 4])
    >>> best.power, best.count
    (4, 4)
    """
    job = job or Job()
    candidates = [replace(options, power=p, neighbours=k) for k in neighbour_counts for p in powers]
    if not candidates:
        raise InputError(
            "There is nothing to try. Give at least one power and one neighbour count."
        )
    points, values, is_whole = _unmasked(points, values)
    samples = as_points(points, "samples")
    first = Problem.of(samples, values, candidates[0], samples)
    plan.choose_backend(job, first, len(samples), len(candidates))

    trials: list[Trial] = []
    for number, candidate in enumerate(candidates):
        with job.stage(number / len(candidates), (number + 1) / len(candidates)):
            estimates = at_points(samples, values, None, candidate, job=job)
        errors = (estimates - np.asarray(values))[~np.isnan(estimates)]
        if not len(errors):
            raise InputError(
                "No sample has enough others in its neighbourhood to be estimated. "
                "Add samples, widen the radius or lower the minimum count."
            )
        scores = math.sqrt(np.mean(errors**2)), float(np.abs(errors).mean()), float(errors.mean())
        trials.append(Trial(candidate.power, candidate.neighbours, len(errors), *scores))
        best = min(trials, key=lambda trial: trial.rmse)
        if best is trials[-1]:
            best_estimates = estimates
    return trials, best, spread(best_estimates, is_whole)
