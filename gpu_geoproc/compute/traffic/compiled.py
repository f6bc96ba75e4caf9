"""On a CPU the vehicles are taken in convoys, and a large fleet is shared out among threads.

Within a phase, vehicles only add to what they share: cells, claims and the links' sums. So every
thread but the first adds to a table of its own, which is merged after the phase.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from ...runtime.kernels import device
from . import launchers
from .pieces import Drive, Fleet

_PROGRAM = device.Program(__file__, "convoys.cpp")
_PHASES = "change_convoy_lanes", "choose_convoy_speeds", "move_convoys"
_CONVOY = 1024  # As in convoys.cpp.
_VEHICLES_WORTH_A_THREAD = 50_000


class Driver(launchers.Driver):
    def __call__(self, drive: Drive) -> Fleet:
        self._threads = drive.threads
        with ThreadPoolExecutor(drive.threads, "gpu_geoproc-traffic") as self._pool:
            return super().__call__(drive)

    def launch(self, phase: int, skipped: int, due: int, **arguments: Any) -> None:
        def run(first: int, stop: int, given: dict[str, Any]) -> None:
            convoys = -(-(stop - first) // _CONVOY)
            _PROGRAM.launch(_PHASES[phase], convoys, skipped=first, due=stop, cost=3e4, **given)

        count = min(self._threads, (due - skipped) // _VEHICLES_WORTH_A_THREAD)
        if count < 2:
            run(skipped, due, arguments)
            return
        name, merge = ("claims", np.maximum) if phase == 1 else ("taken", np.bitwise_xor)
        fleet, shares = arguments["fleet"], [arguments]
        sums = ["exits", "clock"] * (phase == 2)
        for _ in range(1, count):
            own = fleet.but(**{key: np.zeros_like(fleet.fields[key]) for key in sums})
            shares.append(arguments | {name: np.zeros_like(arguments[name]), "fleet": own})
        edges = np.linspace(skipped, due, count + 1).astype(int).tolist()
        calls = [partial(run, edges[k], edges[k + 1], shares[k]) for k in range(count)]
        for future in [self._pool.submit(copy_context().run, call) for call in calls]:
            future.result()
        for share in shares[1:]:
            merge(arguments[name], share[name], out=arguments[name])
            for key in sums:
                fleet.fields[key] += share["fleet"].fields[key]
