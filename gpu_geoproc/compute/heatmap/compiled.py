"""The launcher of kernels.cpp: the heat map on a CPU with compiled kernels."""

from __future__ import annotations

from ...runtime.kernels import device
from .._work import count_blocks
from ..geodesy.arcs import short_below
from . import launchers
from .problem import TOLERANCE, Discs

_PROGRAM = device.Program(__file__, "kernels.cpp")
_BLOCK_SIDE = 16  # BLOCK_SIDE in kernels.cpp


class HeatmapSolver(launchers.HeatmapSolver):
    """Adds discs with SIMD, but leaves radii too long for its series to the GPU's kernel."""

    _most_discs = 1 << 24

    def _add(
        self, discs: Discs, on_device: device.Struct, located: device.Struct, sums: device.Array
    ) -> None:
        metric = self._problem.options.metric
        rows, columns = sums.shape
        is_long = metric.reach(discs.radii.max()) ** 2 > short_below(metric, TOLERANCE)
        if is_long and not metric.is_planar:
            super()._add(discs, on_device, located, sums)
            return
        _PROGRAM.launch(
            "add_discs_in_vectors",
            count_blocks(sums.shape, _BLOCK_SIDE, _BLOCK_SIDE),
            discs=on_device,
            located=located,
            rows=rows,
            columns=columns,
            is_first=discs is self._parts[0],
            sums=sums,
            cost=len(discs.points) * _BLOCK_SIDE**2,
        )
