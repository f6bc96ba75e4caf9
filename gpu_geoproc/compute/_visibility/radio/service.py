"""The cells that each mast serves alone, for siting by signal level in place of sight."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arrays import Array
from ...grid import Window
from ..core.bitmaps import WORD, Bitmaps, pack_bits
from ..core.observers import Observers
from ..core.pieces import Tally, ViewshedPiece, cells_in_range
from ..core.placed import PlacedObservers
from ..core.plan import by_region
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from . import compiled, cpu, launchers, plan
from .antennas import Antennas, make_sectors
from .api import check_threshold
from .model import Polarization, check_polarization
from .pieces import RadioSetup, Reception

_Result = TypeVar("_Result")


@public
@dataclass(frozen=True)
class SignalOptions:
    """Settings that make `siting` cover the cells where a candidate's level reaches a threshold.

    The observers give the antennas' and the receivers' heights, the range and the refraction.

    Parameters
    ----------
    threshold_dbm : float
        The least level that gives service.
    antennas : Antennas
        One antenna for all, or one for each candidate and then each existing observer.
    receiver_gain : float, default 0
        The receiving antenna's gain, in dBi.
    polarization : {"vertical", "horizontal"}
        The polarization matters near the ground, at low frequencies.

    Examples
    --------
    >>> SignalOptions(-95, Antennas(frequency_mhz=450, power_dbm=40)).polarization
    'vertical'
    """

    threshold_dbm: float
    antennas: Antennas
    receiver_gain: float = 0.0
    polarization: Polarization = "vertical"

    def __post_init__(self) -> None:
        check_polarization(self.polarization)
        check_threshold(self.threshold_dbm)


class RadioService(PlacedObservers):
    """Siting's candidates as transmitters. Each observer is a mast with one sector."""

    IS_RADIO = True

    def __init__(
        self, terrain: Terrain, observers: Observers, area: StudyArea | None, signal: SignalOptions
    ) -> None:
        super().__init__(terrain, observers, area)
        viewpoints = self.viewpoints
        is_limited = (viewpoints["min_distance"] > 0) | (viewpoints["azimuth_span"] < 360)
        is_limited |= (viewpoints["angle_min"] > -90) | (viewpoints["angle_max"] < 90)
        if (is_limited | ~self.stands_on_ground).any():
            raise InputError(
                "With a signal, observers take no elevation, minimum distance or angles. Give a "
                "height, and aim their antennas."
            )
        plan.check_range(viewpoints[self.usable])
        sectors, gigahertz = make_sectors(signal.antennas, len(viewpoints), signal.receiver_gain)
        self._setup = RadioSetup.of(
            terrain.ground,
            viewpoints,
            sectors,
            np.arange(len(viewpoints)),
            gigahertz,
            signal.polarization,
            signal.threshold_dbm,
        )

    @property
    def recording(self) -> Work[ViewshedPiece, Array]:
        """The work that records, as a bitmap, the cells that each mast serves."""
        return self._work(ReachBitmapSolver)

    def _work(
        self, solver: Callable[..., Callable[[ViewshedPiece], _Result]]
    ) -> Work[ViewshedPiece, _Result]:
        """Return the work of a per-mast solver, built on each back end's signal solver."""
        return Work(
            self._setup,
            numpy=partial(solver, cpu.SignalSolver),
            gpu=partial(solver, launchers.SignalSolver),
            compiled=partial(solver, compiled.SignalSolver),
        )

    def counts(self, numbers: Array, job: Job) -> Iterator[tuple[Window, Array]]:
        """Yield tiles that count how many of these masts reach the threshold on each cell."""
        viewpoints = self.viewpoints[numbers]
        window = self.window()
        plan.choose_backend(job, viewpoints, window)
        pieces = plan.pieces(self, viewpoints, job)
        results = job.run(
            self._work(ReachCountSolver), pieces, cells_in_range(viewpoints, window).sum()
        )
        for region, parts in by_region(results):
            total = Tally.empty(region, "count")
            for part in parts:
                total.add(part, "count")
            yield region, total.values


class _PerMastSolver:
    """A base for solvers that run any back end's signal solver on one mast at a time."""

    def __init__(
        self, signal_solver: type[cpu.SignalSolver | launchers.SignalSolver], setup: RadioSetup
    ) -> None:
        self._signal_solver = signal_solver(setup, needs_levels=False)
        self._threshold = setup.threshold

    def _receptions(self, piece: ViewshedPiece) -> Iterator[tuple[int, Reception]]:
        for k in np.flatnonzero(cells_in_range(piece.viewpoints, piece.window)).tolist():
            own = piece.with_viewpoints(slice(k, k + 1))
            if own.inside is None or own.inside.any():
                yield k, self._signal_solver(own)


class ReachBitmapSolver(_PerMastSolver):
    """Returns the cells where each mast reaches the threshold, laid out as `Bitmaps.of_ranges`."""

    def __call__(self, piece: ViewshedPiece) -> Array:
        layout = Bitmaps.of_ranges(piece.viewpoints, piece.window)
        words = np.zeros(layout.size, WORD)
        for k, found in self._receptions(piece):
            layout.table(words, k)[:] = pack_bits(found.levels >= self._threshold, found.window)
        return words


class ReachCountSolver(_PerMastSolver):
    """Returns the number of masts that reach the threshold on each cell."""

    def __call__(self, piece: ViewshedPiece) -> Tally:
        total = Tally.empty(piece.window, "count")
        for _, found in self._receptions(piece):
            counts = 0 * found.levels + (found.levels >= self._threshold)  # NaN stays NaN.
            total.add(Tally(found.window, counts), "count")
        return total
