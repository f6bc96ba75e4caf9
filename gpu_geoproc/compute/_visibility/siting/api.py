"""Greedy siting: observers are chosen one at a time, each adding the most demand in sight."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arguments.records import warn_of_defaults
from ..._arrays import Array, slices
from ..core import compiled, plan
from ..core.bitmaps import Bitmaps
from ..core.observers import Observers, joined, settings_of
from ..core.pieces import ViewshedPiece, ViewshedSetup, cells_in_range
from ..core.placed import PlacedObservers
from ..radio import plan as radio_plan
from ..radio.service import RadioService, SignalOptions
from ..terrain.area import StudyArea, area_on
from ..terrain.dem import Terrain
from . import cpu, greedy, launchers
from .cpu import GainQuery, GainSetup
from .demand import Demand, DemandPoints, PlacedDemand, ground_demand
from .store import SHARE_OF_BUDGET, ViewshedStore

_ROUNDING = 1e-12  # A share such as 0.1 is a little more than a tenth.


@public
@dataclass(frozen=True)
class SitingOptions:
    """What should be seen, and when to stop choosing.

    Parameters
    ----------
    count : int, optional
        The most sites to choose. By default there is no limit.
    share : float, default 1
        The share of the demand, from 0 to 1, that must be in sight for the choice to stop.
    demand : DemandPoints, optional
        By default the demand is the ground of the study area, in square metres.
    existing : Observers, optional
        Observers that are already there. What they see is covered from the start.
    signal : radio.SignalOptions, optional
        The settings for covering by signal level in place of sight.
    target_on_top : bool, default False
        Whether the targets stand on the screens, as for fires in a forest. Otherwise the demand
        that a screen masks counts as unseen.

    Examples
    --------
    >>> SitingOptions(count=5).share
    1.0
    """

    count: int | None = None
    share: float = 1.0
    demand: DemandPoints | None = None
    existing: Observers | None = None
    signal: SignalOptions | None = None
    target_on_top: bool = False

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise InputError(f"The number of sites is {self.count}. Give 1 or more, or none.")
        if not 0 < self.share <= 1:
            raise InputError(f"The share is {self.share:g}. Give above 0 and up to 1: 0.9 for 90%.")


@dataclass(frozen=True)
class Sites:
    """The chosen candidates, in order. Demand is in square metres, or in the points' weights.

    Attributes
    ----------
    candidates : ndarray of int
        The indexes of the chosen candidates.
    added : ndarray
        The demand that each is the first to see.
    shares : ndarray
        The share of all demand that is in sight once each is added, with the existing observers'.
    total, at_start, out_of_sight : float
        All the demand; what the existing observers see; and what neither they nor any candidate
        see.
    unseen_points : ndarray of bool
        The demand points that make up `out_of_sight`. Empty without points.
    """

    candidates: Array
    added: Array
    shares: Array
    total: float
    at_start: float
    out_of_sight: float
    unseen_points: Array

    @property
    def share(self) -> float:
        """The share of the demand that is in sight once all the sites are added."""
        return float(self.shares[-1]) if len(self.shares) else self.at_start / self.total

    def reaches(self, share: float) -> bool:
        """Return whether the sites see this share of the demand, allowing for rounding."""
        return self.share >= share * (1 - _ROUNDING)


@public
def siting(
    terrain: Terrain,
    candidates: Observers,
    options: SitingOptions = SitingOptions(),
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Sites:
    """Choose, greedily, the candidates who together see much of the demand.

    Each step takes the one who adds the most, and the first wins a tie. That is not always the best
    set of its size, but it adds at least 63% of what the best does.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    candidates : Observers
        The candidates' places, heights and limits. `shortlist` gives some places.
    options : SitingOptions, optional
        The demand, the existing observers, and when to stop.
    area : StudyArea, optional
        Only demand in it counts.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Sites
        The chosen sites. There are fewer than were asked for if no other candidate adds any demand.

    Examples
    --------
    >>> ridge = Terrain.from_array([[0, 0, 0, 50, 0, 0]], 10)
    >>> found = siting(ridge, Observers(0, [5, 0, 1]))
    >>> found.candidates.tolist(), found.added.tolist()
    ([1, 0], [400.0, 200.0])
    """
    job = job or Job()
    with job.stage(0, 0.05):
        search = Search(terrain, candidates, options, area, job)
    with job.stage(0.05, 1):
        sites = search.run(job)
    search.placed.warn_of_gaps(job)
    warn_of_defaults(job, candidates, options.existing)
    return sites


class Search:
    """A siting with its observers and demand placed on the DEM, ready to run.

    The arguments are as in `siting`. `placed` has the candidates and then the existing observers,
    and `points` has the demand points if there are any.
    """

    def __init__(
        self,
        terrain: Terrain,
        candidates: Observers,
        options: SitingOptions,
        area: StudyArea | None,
        job: Job,
    ) -> None:
        self._options = options
        self.count = len(settings_of(candidates)["row"])
        self.observers = joined(candidates, options.existing) if options.existing else candidates
        if options.target_on_top:
            terrain = terrain.with_targets_on_top()
        area = area_on(terrain.grid, area)
        height = settings_of(candidates)["target_height"].max(initial=0)
        given = options.demand
        self.points = PlacedDemand(terrain, given, area, height, job) if given else None
        self._demand: Demand = (
            self.points.demand if self.points else ground_demand(terrain, area, job)
        )
        holds = self._demand.holds if self.points or area.holds else None
        placing = terrain, self.observers, StudyArea(self._demand.window, holds)
        self.signal = signal = options.signal
        self.placed = RadioService(*placing, signal) if signal else PlacedObservers(*placing)
        is_existing = np.arange(len(self.placed.viewpoints)) >= self.count
        self.placed.require_placed(self.observers, is_existing, "existing observer")
        if not self.placed.usable[: self.count].any():
            raise InputError("No candidate stands on the DEM's data. Check their places and CRS.")

    def run(self, job: Job) -> Sites:
        placed = self.placed
        demand = self._demand
        # Only those who reach the demand get a viewshed, and a number among the stored ones.
        reaching = np.flatnonzero(
            placed.usable & (cells_in_range(placed.viewpoints, demand.window) > 0)
        )
        planning = radio_plan if self.signal else plan
        planning.choose_backend(job, placed.viewpoints[reaching], demand.window)
        layout = Bitmaps.of_ranges(placed.viewpoints[reaching], demand.window)
        with closing(ViewshedStore(layout, job.memory * SHARE_OF_BUDGET)) as viewsheds:
            with job.stage(0, 0.85):
                self._record(viewsheds, reaching, job)
            with job.stage(0.85, 1):
                return self._choose(viewsheds, reaching, job)

    def _record(self, viewsheds: ViewshedStore, numbers: Array, job: Job) -> None:
        """Solve the viewshed of each viewpoint in `numbers`, and store it as a bitmap."""
        placed = self.placed
        viewpoints = self.placed.chosen()
        work: Work[ViewshedPiece, Array] = Work(
            ViewshedSetup(placed.terrain.ground),
            numpy=cpu.ViewshedBitmapSolver,
            gpu=launchers.ViewshedBitmapSolver,
            compiled=partial(
                launchers.ViewshedBitmapSolver, viewshed_solver=compiled.ViewshedSolver
            ),
        )
        # The stored viewsheds take part of the budget, so patches and results are planned smaller.
        # A kernel's tally stays on the device, and larger tiles cut fewer viewsheds in two.
        tile = plan.tile_for_kernels(job)
        scratch = placed.terrain.cell_bytes
        if isinstance(placed, RadioService):
            work = placed.recording
            scratch = scratch + radio_plan.layer_bytes(placed, job)
        planner = placed.planner(
            job, result_bytes=8 if tile else 32, scratch_bytes=scratch, tile=tile
        )
        most_cells = min(job.piece_memory, 8 * job.profile.result_bytes)
        pieces = (
            p
            for piece in planner.pieces(viewpoints)
            for p in plan.split_for_workers(piece, job, most_cells)
        )
        total = float(cells_in_range(viewpoints, placed.window()).sum())
        for piece, words in job.run(work, pieces, total):
            layout = Bitmaps.of_ranges(piece.viewpoints, piece.window)
            viewsheds.add(np.searchsorted(numbers, piece.viewpoints["number"]), layout, words)

    def _choose(self, viewsheds: ViewshedStore, numbers: Array, job: Job) -> Sites:
        """Run the greedy choice over the stored viewsheds."""
        demand = self._demand
        options = self._options
        count = int(np.searchsorted(numbers, self.count))
        existing = so_far = np.arange(count, len(numbers))
        work: Work[GainQuery, Array] = Work(
            GainSetup(viewsheds, demand),
            numpy=cpu.GainSolver,
            gpu=launchers.GainSolver,
            compiled=launchers.GainSolver,
            stays_here=True,
        )
        with job.resident(work) as solver:

            def gains_of(taken: Array, asked: Array) -> Array:
                nonlocal so_far
                so_far = np.append(existing, taken)
                step = max(job.share_of(len(asked)), 256)
                pieces = [GainQuery(so_far, asked[part]) for part in slices(len(asked), step)]
                return np.concatenate([gains for _, gains in solver.run(pieces)])

            def unseen(taken: Array) -> Array:
                return solver.run([GainQuery(taken, None)])[0][1]

            total = demand.weigh(demand.table, demand.window)
            at_start = total - demand.weigh(unseen(existing), demand.window) if len(existing) else 0
            wanted = (
                total if options.share == 1 else math.ceil(total * options.share * (1 - _ROUNDING))
            )
            chosen, gains = np.zeros((2, 0), np.int64)
            if count:
                boxes = viewsheds.layout.boxes[:count]
                most = options.count or count
                chosen, gains = greedy.choose(boxes, gains_of, most, wanted - at_start, job)
            hidden = unseen(np.append(so_far, np.arange(count)))
        out_of_sight = demand.weigh(hidden, demand.window)
        if self.placed.terrain.masks and out_of_sight == total:
            raise InputError(
                "Nobody sees any of the demand. If it lies under the screens, set TARGET_ON_TOP, "
                "or raise the target height above them."
            )
        return Sites(
            numbers[chosen],
            gains * demand.unit,
            (at_start + np.cumsum(gains)) / total,
            total * demand.unit,
            at_start * demand.unit,
            out_of_sight * demand.unit,
            self.points.within(hidden) if self.points else np.zeros(0, bool),
        )
