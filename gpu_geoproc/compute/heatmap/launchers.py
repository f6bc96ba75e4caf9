"""The heat map's solver that launches kernels.cu."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, slices
from .._interpolation.targets import Tile
from .._point_search.launchers import build_tree
from .._raster.structs import lattice
from .._work import count_blocks
from ..geodesy.arcs import short_below
from ..geodesy.launchers import arcs_struct, metric_struct
from .problem import KERNELS, TOLERANCE, Discs, HeatmapProblem, Options

_PROGRAM = device.Program(__file__)
_ROUGH_RADII = 1e-6, 1e12  # These are in the tree's rough frame.
_LEAST_ROUGH_HEIGHT = 1e-15  # Beside the greatest, a smaller one's values could underflow.


def _suits_float32(discs: Discs, options: Options, scale: float) -> bool:
    """Return whether the bound in rough_heat.cuh holds, given the scale of the tree's frame."""
    metric = options.metric
    least, most = (scale * metric.reach(r) for r in (discs.radii.min(), discs.radii.max()))
    if not metric.is_planar and most**2 > short_below(metric, TOLERANCE):
        return False
    heights = discs.heights[discs.heights > 0]
    is_in_range = len(heights) > 0 and heights.min() > _LEAST_ROUGH_HEIGHT * heights.max()
    return bool(is_in_range and least > _ROUGH_RADII[0] and most < _ROUGH_RADII[1])


def _upload(discs: Discs, options: Options, may_be_rough: bool) -> device.Struct:
    metric = options.metric
    tree = build_tree(metric, discs.points[:, None])
    if np.ptp(discs.heights) or np.ptp(discs.radii):
        order = device.download(tree.fields["order"])
    else:
        order, discs = np.zeros(len(discs.points), np.intp), discs[:1]
    sizes = np.column_stack([discs.heights, 1 / discs.radii**2])
    scale = cast(Any, tree.fields["frame"]).fields["scale"]
    rough_sizes = None
    if may_be_rough and _suits_float32(discs, options, scale):
        unit = 1 / scale if metric.is_planar else metric.surface.a
        rough = (sizes * [1 / discs.heights.max(), unit**2]).astype(np.float32)
        rough_sizes = device.upload(rough.take(order, 0))
    return device.Struct(
        tree=tree,
        rough_sizes=rough_sizes,
        greatest_height=discs.heights.max(),
        sizes=device.upload(sizes.take(order, 0)),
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
        options, may_be_rough = problem.options, device.is_card() and not problem.may_cancel
        self._on_device = [_upload(discs, options, may_be_rough) for discs in self._parts]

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
