"""Siting's test of a cell by its signal level, in place of sight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arrays import Array
from ...grid import Window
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
from .pieces import Scheme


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
        return Work(
            self._scheme, numpy=cpu.Recorder, gpu=launchers.Recorder, compiled=compiled.Recorder
        )

    def counts(self, numbers: Array, job: Job) -> Iterator[tuple[Window, Array]]:
        """Tiles that say how many of these masts reach each cell."""
        viewpoints, window = self.viewpoints[numbers], self.window()
        plan.choose_backend(job, viewpoints, window)
        work: Work[Views, Tally] = Work(
            self._scheme, numpy=cpu.Counter, gpu=launchers.Counter, compiled=compiled.Counter
        )
        results = job.run(
            work, plan.views(self, viewpoints, job), cells_in_range(viewpoints, window).sum()
        )
        for region, parts in by_region(results):
            total = Tally.empty(region, "count")
            for part in parts:
                total.add(part, "count")
            yield region, total.values
