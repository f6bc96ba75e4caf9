"""The steps by kernel. The vehicles stay on the device from one piece to the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .pieces import ARRIVED, WHOLE_SPEED, Drive, Fleet, Scenario

_PROGRAM = device.Program(__file__)
_PHASES = "change_lanes", "choose_speeds", "move_vehicles"


class Driver:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._second = scenario, -1
        self._has_lanes = bool((scenario.links["lanes"] > 1).any())
        tables = {name: getattr(scenario, name) for name in ("ways", "departures", "leaders")}
        self._struct = device.Struct(
            links=device.upload_records(scenario.links),
            **{
                name: None if t is None else device.upload(t, np.int32)
                for name, t in tables.items()
            },
            slowdown=scenario.slowdown,
            key=scenario.key,
        )

    def _load(self, fleet: Fleet) -> None:
        scenario = self._scenario
        cells = fleet.cells(scenario.links)
        limits = np.where(cells < 0, WHOLE_SPEED, scenario.links["limit"][fleet.link.clip(0)])
        # Copies, since on the CPU an upload is the array itself.
        tables = fleet.copy().arrays | {"cell": cells.astype("i4"), "limit": limits.astype("i4")}
        tables |= {name: tables[name].view(np.uint64) for name in ("exits", "clock")}
        self._fleet = device.Struct(**{n: device.upload(t, t.dtype) for n, t in tables.items()})
        taken = np.zeros(scenario.cell_count // 32 * 32 + 96, bool)
        taken[cells[cells >= 0]] = True
        self._taken = device.upload(np.packbits(taken, bitorder="little").view("<u4"))
        self._before = device.empty(self._taken.shape, "u4")
        self._claims = device.zeros(scenario.lane_count, "u8")

    def __call__(self, drive: Drive) -> Fleet:
        fleet, departures = drive.fleet, self._scenario.departures
        if fleet.second != self._second:
            self._load(fleet)
        self._second = -1  # Until the state is whole again.
        skipped = int(np.argmax(np.append(fleet.link != ARRIVED, True)))
        for second in range(fleet.second, drive.until):
            checkpoint((second - fleet.second) / drive.size)
            due = (
                len(fleet.link) if departures is None else departures.searchsorted(second, "right")
            )
            if due > skipped:
                self._step(skipped, int(due), second)
        arrays = {
            name: device.download(self._fleet.fields[name]).view(values.dtype).copy()
            for name, values in fleet.arrays.items()
        }
        self._second = drive.until
        return Fleet(drive.until, **arrays)

    def _step(self, skipped: int, due: int, second: int) -> None:
        shared = {"scenario": self._struct, "fleet": self._fleet, "taken": self._taken}
        if self._has_lanes:
            self._before[...] = self._taken
            self.launch(
                0, skipped, due, side=-1 if second % 2 else 1, before=self._before, **shared
            )
        for phase in (1, 2):
            self.launch(phase, skipped, due, second=second, claims=self._claims, **shared)

    def launch(self, phase: int, skipped: int, due: int, **arguments: Any) -> None:
        _PROGRAM.launch(_PHASES[phase], due - skipped, skipped=skipped, **arguments)
