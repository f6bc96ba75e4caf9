"""The launcher of convoys.cpp: traffic on a CPU, where threads share a large fleet.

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
from .pieces import Fleet, TrafficSteps

_PROGRAM = device.Program(__file__, "convoys.cpp")
_CONVOY_KERNELS = {
    "change_lanes": "change_convoy_lanes",
    "choose_speeds": "choose_convoy_speeds",
    "move_vehicles": "move_convoys",
}
_CONVOY = 1024  # As in convoys.cpp.
_VEHICLES_WORTH_A_THREAD = 50_000


class TrafficSolver(launchers.TrafficSolver):
    def __call__(self, piece: TrafficSteps) -> Fleet:
        self._threads = piece.threads
        with ThreadPoolExecutor(piece.threads, "gpu_geoproc-traffic") as self._pool:
            return super().__call__(piece)

    def launch(self, phase: str, skipped: int, due: int, **arguments: Any) -> None:
        def run(first: int, stop: int, given: dict[str, Any]) -> None:
            convoys = -(-(stop - first) // _CONVOY)
            _PROGRAM.launch(
                _CONVOY_KERNELS[phase], convoys, skipped=first, due=stop, cost=3e4, **given
            )

        count = min(self._threads, (due - skipped) // _VEHICLES_WORTH_A_THREAD)
        if count < 2:
            run(skipped, due, arguments)
            return
        name, merge = (
            ("claims", np.maximum) if phase == "choose_speeds" else ("taken", np.bitwise_xor)
        )
        sums = ["exits", "clock"] if phase == "move_vehicles" else []
        fleet = arguments["fleet"]
        shares = [arguments]
        for _ in range(1, count):
            own = fleet.replace(**{key: np.zeros_like(fleet.fields[key]) for key in sums})
            shares.append(arguments | {name: np.zeros_like(arguments[name]), "fleet": own})
        edges = np.linspace(skipped, due, count + 1).astype(int).tolist()
        calls = [partial(run, edges[k], edges[k + 1], shares[k]) for k in range(count)]
        for future in [self._pool.submit(copy_context().run, call) for call in calls]:
            future.result()
        for share in shares[1:]:
            merge(arguments[name], share[name], out=arguments[name])
            for key in sums:
                fleet.fields[key] += share["fleet"].fields[key]
