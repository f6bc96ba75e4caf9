"""The heat map's solver that launches kernels.cu."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, slices
from .._interpolation.targets import Tile
from .._point_search.launchers import build_tree
from .._raster.structs import lattice
from .._work import count_blocks
from ..geodesy.launchers import arcs_struct, metric_struct
from .problem import KERNELS, TOLERANCE, Discs, HeatmapProblem, Options

_PROGRAM = device.Program(__file__)


def _upload(discs: Discs, options: Options) -> device.Struct:
    metric = options.metric
    tree = build_tree(metric, discs.points[:, None])
    is_alike = not (np.ptp(discs.heights) or np.ptp(discs.radii))
    order = slice(1) if is_alike else device.download(tree.fields["order"])
    sizes = np.empty((len(discs.points), 2))
    sizes[:] = np.column_stack([discs.heights[order], 1 / discs.radii[order] ** 2])
    return device.Struct(
        tree=tree,
        sizes=device.upload(sizes),
        squared_reach=float(metric.reach(discs.radii.max())) ** 2,
        metric=metric_struct(metric),
        arcs=arcs_struct(metric, TOLERANCE),
        shape=KERNELS.index(options.kernel),
        decay=options.decay,
    )


class HeatmapSolver:
    # The discs in one launch. A warp over a cluster of points meets them all, and must end well
    # within a timed slice.
    _most_discs = 1 << 18

    def __init__(self, problem: HeatmapProblem) -> None:
        self._problem = problem
        self._parts = [
            discs[rows]
            for discs in problem.classes
            for rows in slices(len(discs.points), self._most_discs)
        ]
        self._on_device = [_upload(discs, problem.options) for discs in self._parts]

    def __call__(self, tile: Tile) -> Array:
        sites = self._problem.sites(tile)
        sums = device.empty(sites.shape)
        located = lattice(sites.x, sites.y)
        for discs, on_device in zip(self._parts, self._on_device, strict=True):
            self._add(discs, on_device, located, sums)
        return device.download(sums)

    def _add(
        self, discs: Discs, on_device: device.Struct, located: device.Struct, sums: device.Array
    ) -> None:
        rows, columns = sums.shape
        width = min(8, device.warp())
        blocks = count_blocks(sums.shape, device.warp() // width, width)
        _PROGRAM.launch(
            "add_discs",
            blocks,
            scatter=device.scatter(blocks),
            discs=on_device,
            located=located,
            rows=rows,
            columns=columns,
            width=width,
            is_first=discs is self._parts[0],
            sums=sums,
            cost=len(discs.points) * 10,
            threads_per_item=device.warp(),
        )
