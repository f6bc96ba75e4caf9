"""The traffic solver that launches kernels.cu. The vehicles stay on the device."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .pieces import ARRIVED, WHOLE_SPEED, Fleet, Scenario, TrafficSteps

_PROGRAM = device.Program(__file__)


class TrafficSolver:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._second = -1
        """The second of the fleet that is on the device, or -1 if there is none."""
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
        # The arrays are copied, since on the CPU an upload is the array itself.
        tables = fleet.copy().arrays | {"cell": cells.astype("i4"), "limit": limits.astype("i4")}
        tables |= {name: tables[name].view(np.uint64) for name in ("exits", "clock")}
        self._fleet = device.Struct(**{n: device.upload(t, t.dtype) for n, t in tables.items()})
        taken = np.zeros(scenario.cell_count // 32 * 32 + 96, bool)
        taken[cells[cells >= 0]] = True
        self._taken = device.upload(np.packbits(taken, bitorder="little").view("<u4"))
        self._before = device.empty(self._taken.shape, "u4")
        self._claims = device.zeros(scenario.lane_count, "u8")

    def __call__(self, piece: TrafficSteps) -> Fleet:
        fleet, departures = piece.fleet, self._scenario.departures
        if fleet.second != self._second:
            self._load(fleet)
        self._second = -1  # A fault or a cancel would leave the state half stepped.
        skipped = int(np.argmax(np.append(fleet.link != ARRIVED, True)))
        for second in range(fleet.second, piece.until):
            checkpoint((second - fleet.second) / piece.size)
            due = (
                len(fleet.link) if departures is None else departures.searchsorted(second, "right")
            )
            if due > skipped:
                self._step(skipped, int(due), second)
        arrays = {
            name: device.download(self._fleet.fields[name]).view(values.dtype).copy()
            for name, values in fleet.arrays.items()
        }
        self._second = piece.until
        return Fleet(piece.until, **arrays)

    def _step(self, skipped: int, due: int, second: int) -> None:
        shared = {"scenario": self._struct, "fleet": self._fleet, "taken": self._taken}
        if self._has_lanes:
            cells = {"taken": self._taken, "before": self._before}
            _PROGRAM.launch("copy_cells", len(self._taken), cost=1, **cells)
            side = -1 if second % 2 else 1
            self.launch("change_lanes", skipped, due, side=side, before=self._before, **shared)
        for phase in ("choose_speeds", "move_vehicles"):
            self.launch(phase, skipped, due, second=second, claims=self._claims, **shared)

    def launch(self, phase: str, skipped: int, due: int, **arguments: Any) -> None:
        """Run one phase of a step, for the vehicles from `skipped` up to `due`."""
        _PROGRAM.launch(phase, due - skipped, skipped=skipped, **arguments)
