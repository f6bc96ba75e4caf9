"""The public diffusion run: on the whole grid if that fits the memory budget, or else in tiles."""

from __future__ import annotations

import math
import threading
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import readable_time
from ...runtime.runner import Resident
from ...runtime.work import Work
from .._arguments.missing_codes import without_codes
from .._arguments.public import public
from .._arguments.skipped import Naming, by_position
from .._arrays import Array, allocate_result
from .._raster.ground import Ground
from .._raster.placing import grid_and_ground
from ..geodesy import Frame
from ..geodesy.crs import CrsLike
from ..grid import Grid, Window
from . import compiled, cpu, launchers, plan
from .medium import AssembledWindow, Assembler, Coefficient, Medium, total_over
from .pieces import ALIGNMENT, FIXED, FREE, TABLES, VOID, Domain, TimeSteps
from .stores import FileTable, MemoryTable, RowTable, Table

MOST_SNAPSHOTS = 10_000
_CELLS_AT_ONCE = 1 << 19
_SCRATCH_BYTES = 200  # Assembling takes this much for each cell.
_STEPS_IN_PIECE = 1 << 16  # The budget's sums round less when they are short.


@public
@dataclass(frozen=True)
class DiffusionOptions:
    """The time to simulate, in the unit of the coefficients.

    Parameters
    ----------
    duration : float
        The time to run for, above 0.
    time_step : float, optional
        The longest step to take. By default two thirds of the stable limit, and at most a 200th of
        the duration.
    snapshots : int, default 1
        How many states to give, at even times. The last is at the end.
    missing_value : float, optional
        A value that counts as missing. Unset, a code such as -9999 does if it stands far from the
        others, and one that may be a value is refused. NaN takes every number as it is.

    Examples
    --------
    >>> DiffusionOptions(30, snapshots=3).times.tolist()
    [10.0, 20.0, 30.0]
    """

    duration: float
    time_step: float | None = None
    snapshots: int = 1
    missing_value: float | None = None

    def __post_init__(self) -> None:
        for what, value in (("duration", self.duration), ("time step", self.time_step)):
            if value is not None and not 1e-100 < value < 1e100:
                raise InputError(f"The {what} is {value:g}. Give a time above 0.")
        if not 1 <= self.snapshots <= MOST_SNAPSHOTS:
            raise InputError(f"Give from 1 to {MOST_SNAPSHOTS:,} snapshots, not {self.snapshots}.")

    @property
    def times(self) -> Array:
        """The time of each snapshot."""
        return self.duration * np.arange(1, self.snapshots + 1) / self.snapshots


@dataclass(frozen=True)
class Budget:
    """The balance of a run, in totals such as joules or cubic metres.

    Each total is summed on its own, and stored = added - lost but for rounding.

    Attributes
    ----------
    stored : float
        The change in what the free cells hold.
    added : float
        What the sources add. What sinks take counts as negative.
    to_ambient, to_fixed : float
        The two parts of `lost`. Either is negative where it supplies the free cells.
    """

    stored: float
    added: float
    to_ambient: float
    to_fixed: float

    @property
    def lost(self) -> float:
        return self.to_ambient + self.to_fixed


@public
def diffuse(
    start: Coefficient,
    medium: Medium,
    options: DiffusionOptions,
    cell: float | tuple[float, float] | Grid = 1.0,
    *,
    frame: Frame | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> tuple[Array, Budget]:
    """Simulate how heat or groundwater spreads over a raster.

    Parameters
    ----------
    start : (rows, columns) array_like
        The temperatures or heads at time 0. NaN and masked cells are insulated voids.
    medium : Medium
        The coefficients, sources and fixed cells.
    options : DiffusionOptions
        The duration, and how it is divided.
    cell : float, (float, float), Affine or Grid, default 1
        The width and height of the cells in metres, or where they lie on a map.
    frame : Frame, optional
        With one, such as `geodesy.LONLAT`, the grid is measured on the ellipsoid.
    crs : str, int or CRS, optional
        The map's CRS, by default the grid's. It gives the cells' size on the ground.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    states : (snapshots, rows, columns) ndarray
        The values at `options.times`, with NaN in voids.
    budget : Budget
        What was stored, added and lost.

    Examples
    --------
    >>> states, budget = diffuse([[9, 0, 0]], Medium(1, source=0.01), DiffusionOptions(100))
    >>> states.round(6).tolist(), round(budget.stored, 6)
    ([[[4.0, 4.0, 4.0]]], 3.0)
    """
    grid, ground = grid_and_ground(start, cell, frame, crs, "starting raster")
    job = job or Job()
    with Simulation(start, medium, options, (grid, ground), job) as simulation:
        states = allocate_result((options.snapshots, *grid.shape))
        for number, window, values in simulation.run():
            states[number][window.within()] = values
        return states, simulation.budget


class Simulation(ExitStack):
    """A diffusion that yields its snapshots in tiles.

    The arguments are as in `diffuse`, with `place` as the grid and the ground under it. Use it in a
    `with` statement: entering it reads the medium and plans the steps.
    """

    def __init__(
        self,
        start: Coefficient,
        medium: Medium,
        options: DiffusionOptions,
        place: tuple[Grid, Ground],
        job: Job,
        name_points: Naming = by_position,
    ) -> None:
        super().__init__()
        self._medium = medium
        self._name_points = name_points
        self._options = options
        self._job = job
        self._grid = place[0]
        clean = partial(without_codes, given=options.missing_value, monitor=job.monitor)
        self._assembler = Assembler(start, medium, place, clean)
        # A cell has two float64 states, a byte for its kind, and the tables that vary.
        self._cell_bytes = 17 + 8 * sum(map(self._assembler.varies, TABLES))
        self._added = self._from_ambient = 0.0
        self._counts = Counter[str]()
        self._sums: list[Array] = []
        self._limit = math.inf
        self._limiting_cell = 0, 0
        self._origin: float | None = None
        self._held_at_start = self._held = 0.0

    def __enter__(self) -> Simulation:
        with ExitStack() as files:
            self._make_tables(files)
            with self._job.stage(0, 0.05):
                self._assemble()
            self._report()
            self._plan()
            self.push(files.pop_all())
        return self

    def _fits(self) -> bool:
        return self._grid.window.cells * self._cell_bytes <= 0.85 * self._job.memory

    def _make_tables(self, files: ExitStack) -> None:
        shape = self._grid.shape

        def table(dtype: type = np.float64) -> Table:
            return MemoryTable(shape, dtype) if self._fits() else FileTable(shape, dtype, files)

        self._state, self._next, self._kinds = table(), table(), table(np.uint8)
        varies = self._assembler.varies
        self._tables = {name: table() if varies(name) else RowTable(shape[0]) for name in TABLES}

    def _strips(self, at_once: int = 1) -> Iterator[Window]:
        """Cut the grid into windows that are whole blocks of a GeoTIFF, where the budget allows."""
        cells = max(min(_CELLS_AT_ONCE, self._job.memory // 8 // _SCRATCH_BYTES // at_once), 256)
        rows = min(256, 1 << int(math.log2(cells) / 2))
        return self._grid.window.tiles(rows, cells // rows // rows * rows)

    def _parts(self) -> Iterator[tuple[AssembledWindow, float]]:
        """Assemble and store each window, and yield it with the amount that it holds.

        This thread reads the inputs while others assemble them.
        """
        storing = threading.Lock() if isinstance(self._state, FileTable) else nullcontext()

        def store(window: Window, given: dict[str, Array]) -> tuple[AssembledWindow, float]:
            part = self._assembler.part(window, given)
            with storing:
                self._state.write(window, part.state)
                self._kinds.write(window, part.kinds)
                for name, values in part.tables.items():
                    self._tables[name].write(window, values)
            return part, self._content(part.state, part.kinds, part.tables["response"])

        threads = min(self._job.threads, 6)
        pending = deque[Future[tuple[AssembledWindow, float]]]()
        with ThreadPoolExecutor(threads, "gpu_geoproc") as pool:
            for window in self._strips(threads + 1):
                self._job.progress(window.top / self._grid.rows)
                given = self._assembler.read(window)
                if self._origin is None and np.isfinite(start := np.asarray(given["start"])).any():
                    self._origin = float(start[np.isfinite(start)][0])
                pending.append(pool.submit(store, window, given))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _assemble(self) -> None:
        for part, content in self._parts():
            self._counts.update(part.counts)
            self._added += part.added
            self._from_ambient += part.from_ambient
            self._held_at_start += content
            if part.limit < self._limit:
                self._limit, self._limiting_cell = part.limit, part.limiting_cell
        if not (counts := self._counts)["free"]:
            raise InputError(
                "Every cell is fixed, so nothing can change. The fixed values need no data where "
                "cells are free: set their background, often 0, as no data."
                if counts["fixed"]
                else "No cell has both a starting value and all its coefficients. Check that the "
                "rasters overlap, and their CRSs."
            )

    def _report(self) -> None:
        """Warn of idle points and lost cells, and refuse points or fixed values that all miss."""
        medium = self._medium
        counts = self._counts
        monitor = self._job.monitor
        kinds, has_rate = self._assembler.point_kinds, self._assembler.has_rate
        if len(kinds) and (kinds == VOID).all():
            raise InputError(
                "No point source lies on the raster's data. Check both CRSs. In Python their "
                "places are rows and columns, as `grid.position_of` gives them."
            )
        if medium.fixed is not None and not counts["fixed"]:
            raise InputError(
                "The raster of fixed values fixes no cell. Check that it overlaps the starting "
                "values, and its CRS, or leave it out."
            )
        for is_idle, problem in (
            (~has_rate, "have no rate"),
            (has_rate & (kinds == VOID), "lie off the raster's data"),
            (has_rate & (kinds == FIXED), "lie in fixed cells"),
        ):
            if len(rows := np.flatnonzero(is_idle)):
                monitor.warn(
                    f"{len(rows):,} point source(s) {problem}, and add nothing: "
                    f"{self._name_points(rows)}."
                )
        if counts["lost"]:
            monitor.warn(
                f"{counts['lost']:,} cell(s) have no conductivity or lack another coefficient, and "
                "become insulated no data. Give a number for them."
            )
        if _is_zero(medium.loss) and not _is_zero(medium.ambient):
            monitor.warn("The ambient value has no effect, since the loss is 0.")
        monitor.info(f"{counts['free']:,} cell(s) are free, and {counts['fixed']:,} fixed.")

    def _content(self, state: Array, kinds: Array, response: Array) -> float:
        """Return the amount, such as heat, that the free cells hold.

        It is measured from one cell's starting value, so that a small change keeps its digits.
        """
        return total_over((state - (self._origin or 0)) / response, kinds == FREE)

    def _plan(self) -> None:
        options, job = self._options, self._job
        x, y = self._grid.centres(*np.array(self._limiting_cell))
        where = f"set by the cell at {x:.9g}, {y:.9g}"
        self.schedule = plan.schedule(
            options.duration, options.snapshots, options.time_step, self._limit, where
        )
        self.steps = self.schedule.steps * options.snapshots
        advice = (
            f"The stable step is {self._limit:.3g}, {where}. Check that the duration and the "
            "coefficients share a unit of time, and the capacity: it is 1 by default, and about "
            "2,000,000 J/m³/K for ground. Cells twice as wide take a sixteenth as long."
        )
        if self.schedule.step < self._limit / 2:
            advice = f"Give a longer time step, up to {self._limit:.3g}, or leave it unset."
        seconds = plan.choose_backend(job, self._grid.window.cells, self.steps, advice)
        job.monitor.info(
            f"{self.steps:,} steps of {self.schedule.step:.6g} will take about "
            f"{readable_time(seconds)}."
        )
        if seconds > plan.LONG_SECONDS:
            job.monitor.warn(f"This is a long run. {advice}")

    def run(self) -> Iterator[tuple[int, Window, Array]]:
        """Yield each snapshot's tiles in turn, as (snapshot number, window, values)."""
        job, count = self._job, self._options.snapshots
        work: Work[TimeSteps, Array] = Work(
            None,
            numpy=cpu.DiffusionSolver,
            gpu=launchers.DiffusionSolver,
            compiled=compiled.DiffusionSolver,
        )
        # A card may have less room than the budget that the tables were made for.
        is_whole = isinstance(self._state, MemoryTable) and self._fits()
        domain = self._domain(self._grid.window) if is_whole else None
        with job.stage(0.05, 1), job.resident(work) as solver:
            for number in range(count):
                left = self.schedule.steps
                while left:
                    steps = min(left, self._most_steps(domain))
                    done = (number + 1) * self.schedule.steps - left
                    span = done / self.steps, (done + steps) / self.steps
                    with job.stage(*span), job.timing("stepping"):
                        self._advance(solver, domain, steps)
                    left -= steps
                self._held = 0.0
                for window in self._strips():
                    job.check_cancelled()
                    state, kinds = self._state.read(window), self._kinds.read(window)
                    if number == count - 1:
                        self._held += self._content(
                            state, kinds, self._tables["response"].read(window)
                        )
                    values = np.where(kinds == VOID, np.nan, state) if kinds.any() else state.copy()
                    yield number, window, values

    @property
    def budget(self) -> Budget:
        """The balance of what was stored, added and lost. Read it once the run is over."""
        leaked, held = (math.fsum(sums) * self.schedule.step for sums in np.transpose(self._sums))
        duration = self._options.duration
        stored = self._held - self._held_at_start
        return Budget(stored, self._added * duration, leaked - self._from_ambient * duration, held)

    def _domain(self, window: Window) -> Domain:
        kinds = np.ascontiguousarray(self._kinds.read(window))
        tables = {n: np.ascontiguousarray(t.read(window)) for n, t in self._tables.items()}
        return Domain(window.shape, kinds if kinds.any() else None, **tables)

    def _uses_threads(self) -> bool:
        job = self._job
        is_threaded = job.workers > 1 and not job.profile.has_thread_per_item
        return is_threaded and plan.is_worth_threads(self._grid.window.cells)

    def _tiling(self) -> tuple[int, int]:
        """Return the side of a tile and the width of its halo, in cells."""
        side = math.sqrt(self._job.piece_memory / (self._cell_bytes + 16))
        halo = max(int(min(side / 16, 128)) // ALIGNMENT, 1) * ALIGNMENT
        return max(int(side - 2 * halo) // ALIGNMENT, 2) * ALIGNMENT, halo

    def _most_steps(self, domain: Domain | None) -> int:
        if domain is None:
            return self._tiling()[1]
        return ALIGNMENT if self._uses_threads() else _STEPS_IN_PIECE

    def _advance(
        self, solver: Resident[TimeSteps, Array], domain: Domain | None, steps: int
    ) -> None:
        whole = self._grid.window
        sums = np.zeros(2)
        pieces = self._bands(domain, steps) if domain else self._tiles(steps)
        for piece, own in solver.results(pieces, whole.cells * steps):
            sums += own
            if piece.place:
                self._next.write(piece.place, piece.result[piece.region.within()])
        self._sums.append(sums)
        self._state, self._next = self._next, self._state

    def _bands(self, domain: Domain, steps: int) -> Iterator[TimeSteps]:
        """Cut the whole grid into a band of rows for each thread.

        All bands read one array and write into another, so they need no halo of their own.
        """
        whole = domain.window
        count = self._job.workers if self._uses_threads() else 1
        states = self._state.read(whole), self._next.read(whole)
        for band in whole.tiles(-(-whole.bottom // count), whole.right):
            yield TimeSteps(
                domain, *states, band, steps, self.schedule.step, number=len(self._sums)
            )

    def _tiles(self, steps: int) -> Iterator[TimeSteps]:
        """Cut a grid that passes the memory budget into tiles, each with a copy of its halo."""
        side, halo = self._tiling()
        for tile in self._grid.window.tiles(side, side):
            held = tile.grown(halo, halo) & self._grid.window
            state = np.array(self._state.read(held))
            region = tile.shifted(-held.top, -held.left)
            result = np.empty_like(state)
            yield TimeSteps(
                self._domain(held), state, result, region, steps, self.schedule.step, tile
            )


def _is_zero(coefficient: Coefficient) -> bool:
    return not callable(coefficient) and not np.any(coefficient)
