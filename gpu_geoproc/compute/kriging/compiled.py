"""The solver of kriging with all samples on a CPU with compiled kernels."""

from __future__ import annotations

from typing import Any

from ...runtime.kernels import device
from . import launchers

_PROGRAM = device.Program(__file__, "all_samples.cpp")
_RUN = 32  # This must equal KRIGED_RUN in all_samples.cpp.


class GlobalKrigingSolver(launchers.GlobalKrigingSolver):
    def _launch(self, size: int, cost: float, **arguments: Any) -> None:
        scratch = device.empty((len(self._problem.points), _RUN))
        arguments |= {"size": size, "correlations": scratch}
        _PROGRAM.launch("krige_all_in_vectors", -(-size // _RUN), cost=_RUN * cost, **arguments)
