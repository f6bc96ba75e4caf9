"""The IDW raster tool."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import (
    QgsProcessingParameterExtent,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from ... import compute, layers
from ...runtime.errors import InputError, OutputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

if TYPE_CHECKING:
    from ...compute.grid import Grid
    from ...layers.crs import Space


class Idw(Tool):
    NAME, TITLE, GROUP = "idw", "IDW interpolation", "Interpolation"
    TAGS = "idw inverse distance weighted interpolate surface grid raster"
    HELP = """Makes a surface in which each cell is the mean of the samples, weighted by the inverse
    of their distance to a power. It uses all samples, the nearest, or those within a radius.

    On longitude and latitude the weights use distances on the ground."""

    def declare(self) -> list[p.Parameter]:
        extent = QgsProcessingParameterExtent("EXTENT", "Extent", optional=True)
        reference = QgsProcessingParameterRasterLayer(
            "REFERENCE", "Reference raster", optional=True
        )
        return [
            *shared.samples(),
            *shared.weights(),
            p.described(
                extent, "By default the samples' and the mask's. It grows to hold whole cells."
            ),
            p.number(
                "PIXEL_SIZE",
                "Pixel size",
                "In the CRS's units. By default about 1,000 cells across.",
                least=0,
            ),
            *shared.neighbourhood(),
            p.advanced(p.described(reference, "Gives the CRS, the extent and the cells.")),
            shared.mask(),
            p.advanced(
                p.choice(
                    "DATA_TYPE",
                    "Output data type",
                    "Float32 keeps 7 digits.",
                    ["Float32", "Float64"],
                )
            ),
            p.described(
                QgsProcessingParameterRasterDestination("OUTPUT", "Interpolated"), "The surface."
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._samples import Samples

        rasters, cell = layers.raster.writer, run.optional("PIXEL_SIZE")
        if run.is_set("REFERENCE"):
            reference, space = run.raster("REFERENCE")
            samples, grid = Samples(run, space), layers.raster.source.grid_of(reference)
            mask = samples.mask()
            if cell or run.is_set("EXTENT"):
                run.warn(
                    "The reference raster gives the grid, so the extent and pixel size are not "
                    "used."
                )
        else:
            samples = Samples(run)
            mask = samples.mask()
            bounds = run.extent("EXTENT", samples.space) or samples.bounds(mask)
            grid = compute.grid.Grid.covering(bounds, cell)
            if cell and samples.space.is_geographic:
                _check_degrees(run, grid, cell, samples.space)

        target, size = run.outputs.raster("OUTPUT"), abs(grid.transform[1])
        cells = rasters.Cells.real(
            samples.values.min(), samples.values.max(), run.choice("DATA_TYPE") == 1
        )
        if problem := rasters.room_problem(target, grid, cells):
            sensible = compute.grid.round_size(max(grid.window.shape) * size / 5000)
            raise OutputError(f"{problem}. The pixel size is in the CRS's units: try {sensible:g}.")
        run.info(f"Grid: {grid.columns:,} x {grid.rows:,} cells of {size:g}.")

        # A vertical CRS would label the values as heights, which only the samples' Z are.
        has_heights = not run.text("FIELD") and samples.space.crs == samples.source.space.crs
        crs = samples.space.crs if has_heights else samples.space.horizontal_crs
        options = samples.options()
        with run.job.stage(0.1, 1):
            tiles = compute.idw.iter_tiles(
                samples.points, samples.values, grid, options, job=run.job
            )
            tiles = mask.applied(grid, tiles) if mask else tiles
            if not rasters.write_raster(target, grid, crs, cells, tiles, run.job):
                run.warn(
                    "No cell has an estimate. Check the radius, the fewest samples, the extent "
                    "and the mask."
                )
        run.style(target.result, layers.styles.surface)
        return {"OUTPUT": target.result}


def _check_degrees(run: Run, grid: Grid, cell: float, space: Space) -> None:
    """Catches a pixel size in metres on a CRS in degrees."""
    advice = (
        f"The pixel size is in the CRS's units, so {cell:g} means degrees. For cells of about "
        f"{cell:g} m give {cell / space.unit:.2g}, or reproject the samples."
    )
    if cell > space.world_width / 2:
        raise InputError(advice)
    if max(grid.window.shape) < 10 and cell >= 1:
        run.warn(f"The grid has only {grid.window.cells} cell(s). {advice}")
