"""The parameters of a tool that lays out its own raster, and the grid that they give."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from qgis.core import QgsProcessingParameterCrs

from ... import compute, layers
from ...runtime.errors import OutputError
from . import parameters as p
from .run import Run

if TYPE_CHECKING:
    from ...compute._arrays import Bounds
    from ...compute.grid import Grid
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.raster.writer import RasterLayout
    from .outputs import RasterOutput


def extent_and_pixel_size() -> list[p.Parameter]:
    """Declare the extent and the pixel size."""
    size = p.number(
        "PIXEL_SIZE",
        "Pixel size",
        "If unset, the tool picks a size, which usually gives about 1,000 cells across.",
        least=0,
    )
    return [
        p.extent(
            "Extent",
            "If unset, the raster covers the input and the mask. It grows to hold whole cells.",
        ),
        p.in_units(size, p.IN_CRS_UNITS),
    ]


def advanced_parameters() -> list[p.Parameter]:
    """Declare the advanced parameters: reference raster, mask, data type and CRS."""
    parameters = [
        p.raster(
            "REFERENCE",
            "Reference raster",
            "The output takes its CRS, extent and cells from this raster.",
            optional=True,
        ),
        p.source(
            "MASK", "Mask", "Cells outside these polygons have no data.", p.POLYGONS, optional=True
        ),
        p.data_type(),
        target_crs(
            "Output CRS",
            "If unset, the input's CRS is used. Planar distances are measured in this CRS.",
        ),
    ]
    return list(map(p.advanced, parameters))


def target_crs(title: str, help_text: str) -> p.Parameter:
    parameter = QgsProcessingParameterCrs("TARGET_CRS", title, optional=True)
    return p.advanced(p.described(parameter, help_text))


def target_space(run: Run) -> CoordinateSpace | None:
    """Return the coordinate space of `TARGET_CRS`, or None if that is unset."""
    return run.space(run.crs("TARGET_CRS"), "The output") if run.is_set("TARGET_CRS") else None


class GridRequest:
    """What the user asked of an output raster: its CRS, extent, pixel size and data type."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._cell = run.optional_number("PIXEL_SIZE")
        self.is_double = run.choice("DATA_TYPE") == 1
        self.is_default = not any(
            map(run.is_set, ("EXTENT", "PIXEL_SIZE", "REFERENCE", "TARGET_CRS"))
        )
        """Whether the whole grid is left to the tool."""
        self._reference = None
        self.space: CoordinateSpace | None = None
        """The output's coordinate space, or None if it is to be the input's."""
        if run.is_set("REFERENCE"):
            self._reference, self.space = run.raster("REFERENCE")
        else:
            self.space = target_space(run)

    def grid(
        self,
        space: CoordinateSpace,
        default_bounds: Callable[[], Bounds],
        cell: float | None = None,
    ) -> Grid:
        """Return the output grid. `default_bounds` and `cell` stand in for unset parameters."""
        run = self._run
        if self._reference:
            grid = layers.raster.source.grid_of(self._reference)
            if self._cell or run.is_set("EXTENT") or run.is_set("TARGET_CRS"):
                run.warn(
                    "The reference raster gives the grid, so the extent, pixel size and output CRS "
                    "are not used."
                )
            return grid
        bounds = run.extent("EXTENT", space) or default_bounds()
        grid = compute.grid.Grid.covering(bounds, cell if self._cell is None else self._cell)
        if self._cell and space.is_geographic:
            longest = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
            compute.grid.require_cell_in_degrees(self._cell, longest)
        return grid

    def output(self, name: str, layout: RasterLayout) -> RasterOutput:
        """Return a raster output. If it would not fit on the disk, suggest a pixel size instead."""
        output, grid = self._run.raster_output(name), layout.grid
        if problem := layers.raster.writer.disk_space_problem(output.target, layout):
            longest_side = max(grid.window.shape) * abs(grid.transform[1])
            sensible = compute.grid.round_size(longest_side / 5000)
            raise OutputError(f"{problem}. The pixel size is in the CRS's units: try {sensible:g}.")
        return output

    def announce(self, grid: Grid) -> None:
        """Log the grid's size."""
        self._run.info(
            f"Grid: {grid.columns:,} x {grid.rows:,} cells of {abs(grid.transform[1]):g}."
        )
