"""Siting's test of a cell by its signal level, in place of sight."""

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
from ..core.bitmaps import WORD, Bitmaps, packed
from ..core.observers import Observers
from ..core.pieces import Tally, Views, cells_in_range
from ..core.placed import PlacedObservers
from ..core.plan import by_region
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from . import compiled, cpu, launchers, plan
from .antennas import Antennas, make_sectors
from .api import check_threshold
from .model import Polarization, check_polarization
from .pieces import Reception, Scheme

_Result = TypeVar("_Result")


@public
@dataclass(frozen=True)
class SignalOptions:
    """Makes `siting` cover the cells where a candidate's level reaches a threshold.

    The observers give the antennas' and the receivers' heights, the range and the refraction.

    Parameters
    ----------
    threshold_dbm : float
        The least level that gives service.
    antennas : Antennas
        One for all, or one for each candidate and then each existing observer.
    receiver_gain : float, default 0
        In dBi.
    polarization : {"vertical", "horizontal"}
        It matters near the ground, at low frequencies.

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
    """Each observer is a mast with one sector."""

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
        self._scheme = Scheme.of(
            terrain.ground,
            viewpoints,
            sectors,
            np.arange(len(viewpoints)),
            gigahertz,
            signal.polarization,
            signal.threshold_dbm,
        )

    @property
    def recording(self) -> Work[Views, Array]:
        return self._work(Recorder)

    def _work(self, solver: Callable[..., Callable[[Views], _Result]]) -> Work[Views, _Result]:
        return Work(
            self._scheme,
            numpy=partial(solver, cpu.Receiver),
            gpu=partial(solver, launchers.Receiver),
            compiled=partial(solver, compiled.Receiver),
        )

    def counts(self, numbers: Array, job: Job) -> Iterator[tuple[Window, Array]]:
        """Tiles that say how many of these masts reach each cell."""
        viewpoints, window = self.viewpoints[numbers], self.window()
        plan.choose_backend(job, viewpoints, window)
        pieces = plan.views(self, viewpoints, job)
        results = job.run(self._work(Counter), pieces, cells_in_range(viewpoints, window).sum())
        for region, parts in by_region(results):
            total = Tally.empty(region, "count")
            for part in parts:
                total.add(part, "count")
            yield region, total.values


class _OneByOne:
    def __init__(
        self, signal_solver: type[cpu.Receiver | launchers.Receiver], scheme: Scheme
    ) -> None:
        self._receiver = signal_solver(scheme, needs_levels=False)
        self._threshold = scheme.threshold

    def _each(self, views: Views) -> Iterator[tuple[int, Reception]]:
        for k in np.flatnonzero(cells_in_range(views.viewpoints, views.window)).tolist():
            own = views.of(slice(k, k + 1))
            if own.inside is None or own.inside.any():
                yield k, self._receiver(own)


class Recorder(_OneByOne):
    """Gives each mast's cells, laid out as `Bitmaps.of_ranges`."""

    def __call__(self, views: Views) -> Array:
        layout = Bitmaps.of_ranges(views.viewpoints, views.window)
        words = np.zeros(layout.size, WORD)
        for k, found in self._each(views):
            layout.table(words, k)[:] = packed(found.levels >= self._threshold, found.window)
        return words


class Counter(_OneByOne):
    """Gives the number of masts that reach each cell."""

    def __call__(self, views: Views) -> Tally:
        total = Tally.empty(views.window, "count")
        for _, found in self._each(views):
            counts = 0 * found.levels + (found.levels >= self._threshold)
            total.add(Tally(found.window, counts), "count")
        return total
