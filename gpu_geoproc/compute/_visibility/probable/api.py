"""The probable viewshed: the share of possible terrains in which a cell is seen.

It is the Monte Carlo method of P. F. Fisher, "First experiments in viewshed uncertainty: simulating
fuzzy viewsheds", PE&RS 58, 1992.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arguments.records import warn_of_defaults
from ..._arrays import Array, slices
from ...grid import Window
from ..core import compiled, plan
from ..core.bitmaps import WORD, unpack_bits, word_slices, words_per_row
from ..core.observers import Observers
from ..core.pieces import cells_in_range
from ..core.placed import PlacedObservers
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from . import cpu, launchers
from .cpu import MonteCarloPiece, MonteCarloSetup
from .field import ErrorField

MOST_RUNS = 10_000


@public
@dataclass(frozen=True)
class ErrorOptions:
    """The DEM's error, as a Gaussian field whose correlation is exp(-(d / error_range)^2).

    Parameters
    ----------
    deviation : float
        The standard deviation, or RMSE, in metres.
    error_range : float, default 0
        The correlation length, in metres. With 0, every cell errs on its own.
    runs : int, default 100
        The number of terrains, up to 10,000.
    seed : int, default 0
        The same seed gives the same terrains on every back end.

    Examples
    --------
    >>> ErrorOptions(deviation=2, error_range=100).runs
    100
    """

    deviation: float
    error_range: float = 0.0
    runs: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        for what, metres in (("DEM error", self.deviation), ("error range", self.error_range)):
            if not 0 <= metres < 1e9:
                raise InputError(f"The {what} is {metres:g}. Give metres, 0 or more.")
        if not 1 <= self.runs <= MOST_RUNS:
            raise InputError(f"The number of runs is {self.runs}. Give from 1 to {MOST_RUNS:,}.")
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}. Give 0 or more.")


@public
def probable_viewshed(
    terrain: Terrain,
    observers: Observers,
    options: ErrorOptions,
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Array:
    """Estimate how likely each cell is to be seen, given the DEM's error.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres. Its screens move with the ground.
    observers : Observers
        The observers, whose eyes move with the ground too, unless they have an elevation.
    options : ErrorOptions
        The size and range of the error, and the number of terrains.
    area : StudyArea, optional
        The cells to analyse. By default all in range.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (rows, columns) ndarray of float32
        The share of the terrains, from 0 to 1, in which any observer sees the cell. NaN where it
        is not analysed.

    Examples
    --------
    >>> terrain = Terrain.from_array([[0, 0, 50, 0, 500]], 10)
    >>> probable_viewshed(terrain, Observers(0, 0, 10), ErrorOptions(1)).tolist()
    [[1.0, 1.0, 1.0, 0.0, 1.0]]
    """
    job = job or Job()
    placed = PlacedObservers(terrain, observers, area)
    warn_of_defaults(job, observers)
    return placed.assembled(probable_tiles(placed, options, job), job)


def error_field(placed: PlacedObservers, options: ErrorOptions) -> ErrorField:
    """Return the error field, with its range converted from metres to rows and columns.

    On a grid in degrees, cells are measured at the whole degree of latitude nearest to the
    observers.
    """
    ground = placed.terrain.ground
    row = np.zeros(1, np.int64)
    if ground.latitudes is not None:
        rows = placed.viewpoints["row"][placed.usable].astype(np.int64)
        row += np.abs(ground.latitudes - ground.latitudes[rows].mean().round()).argmin()
    width, height = (max(float(size[0]), 1e-3) for size in ground.cell_sizes(row))
    ranges = options.error_range / height, options.error_range / width
    return ErrorField(options.deviation, ranges, options.seed)


def probable_tiles(
    placed: PlacedObservers, options: ErrorOptions, job: Job, only: int | None = None
) -> Iterator[tuple[Window, Array]]:
    """Yield the probable viewshed of all observers, or of the `only` one, in tiles."""
    viewpoints = placed.chosen(only)
    window = placed.window(only)
    runs = options.runs
    plan.choose_backend(job, viewpoints, window, passes=2 * runs)
    setup = MonteCarloSetup(
        placed.terrain.ground, error_field(placed, options), placed.stands_on_ground
    )
    work: Work[MonteCarloPiece, tuple[Array, Array]] = Work(
        setup,
        numpy=cpu.MonteCarloSolver,
        gpu=launchers.MonteCarloSolver,
        compiled=partial(launchers.MonteCarloSolver, viewshed_solver=compiled.ViewshedSolver),
    )
    scratch = 24 if placed.terrain.screens else 16
    planner = placed.planner(job, result_bytes=16 + runs / 4, scratch_bytes=scratch)
    pieces = (
        MonteCarloPiece(**vars(piece), runs=range(runs)[part])
        for piece in planner.pieces(viewpoints)
        for part in slices(runs, min(job.share_of(runs), 25))
    )
    results = job.run(work, pieces, runs * float(cells_in_range(viewpoints, window).sum()))
    for region, parts in plan.by_region(
        results, lambda piece, found: (piece.window, piece.runs, *found)
    ):
        is_analysed = np.zeros(region.shape, bool)
        tables = np.zeros((runs, region.shape[0], words_per_row(region)), WORD)
        for part, own_runs, covered, seen in parts:
            is_analysed[part.within(region)] |= covered
            tables[(slice(own_runs.start, own_runs.stop), *word_slices(part, region))] |= seen
        counts = np.zeros(region.shape, np.min_scalar_type(runs))
        for table in tables:
            counts += unpack_bits(table, region).view(np.uint8)
        yield region, np.where(is_analysed, counts / np.float32(runs), np.nan).astype(np.float32)
