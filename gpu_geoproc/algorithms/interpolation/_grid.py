"""Lays out the raster of a surface."""

from __future__ import annotations

from ...compute.grid import Grid, round_size
from ...layers.crs import Space
from ...layers.destinations.target import Target
from ...layers.raster.writer import CellType, RasterLayout, room_problem
from ...layers.reprojection import Bounds
from ...runtime.errors import InputError, OutputError
from ...runtime.progress import Monitor
from ._parameters import Sampling
from ._samples import Samples


def grid_for(bounds: Bounds, cell: float | None, space: Space, monitor: Monitor) -> Grid:
    """It catches a pixel size in metres on a CRS in degrees."""
    grid = Grid.covering(bounds, cell)
    if cell and space.is_geographic:
        advice = (
            f"The pixel size is in the CRS's units, so {cell:g} means degrees. For cells of about "
            f"{cell:g} m give {cell / space.unit:.2g}, or reproject the samples."
        )
        if cell > space.world_width / 2:
            raise InputError(advice)
        if max(grid.window.shape) < 10 and cell >= 1:
            monitor.warn(f"The grid has only {grid.window.cells} cell(s). {advice}")
    return grid


def layout_for(
    target: Target, grid: Grid, given: Sampling, samples: Samples, *, is_double: bool
) -> RasterLayout:
    """A raster that would not fit on the disk is refused, with a pixel size that would."""
    # A vertical CRS would label the values as heights, which only the samples' Z are.
    has_heights = not given.field and samples.space.crs == given.source.space.crs
    crs = samples.space.crs if has_heights else samples.space.horizontal_crs
    limits = samples.values.min(), samples.values.max()
    layout = RasterLayout(grid, crs, CellType.real(is_double, limits))
    if problem := room_problem(target, layout):
        sensible = round_size(max(grid.window.shape) * abs(grid.transform[1]) / 5000)
        raise OutputError(f"{problem}. The pixel size is in the CRS's units: try {sensible:g}.")
    return layout
