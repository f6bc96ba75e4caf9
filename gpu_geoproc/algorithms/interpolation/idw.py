"""The IDW raster tool."""

from __future__ import annotations

from qgis.core import (
    QgsProcessingParameterExtent,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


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
        from ._grid import grid_for, layout_for
        from ._samples import Samples

        given, cell = shared.Sampling.of(run), run.optional("PIXEL_SIZE")
        reference, space = run.raster("REFERENCE") if run.is_set("REFERENCE") else (None, None)
        samples = Samples(given, run.job, space)
        mask = samples.mask()
        if reference:
            grid = layers.raster.source.grid_of(reference)
            if cell or run.is_set("EXTENT"):
                run.warn(
                    "The reference raster gives the grid, so the extent and pixel size are not "
                    "used."
                )
        else:
            bounds = run.extent("EXTENT", samples.space) or samples.bounds(mask)
            grid = grid_for(bounds, cell, samples.space, run.job.monitor)
        output = run.outputs.raster("OUTPUT")
        layout = layout_for(output, grid, given, samples, is_double=run.choice("DATA_TYPE") == 1)
        run.info(f"Grid: {grid.columns:,} x {grid.rows:,} cells of {abs(grid.transform[1]):g}.")

        options = samples.options(run.number("DISTANCE_COEFFICIENT"), run.integer("NEIGHBORS"))
        with run.job.stage(0.1, 1):
            tiles = compute.idw.iter_tiles(
                samples.points, samples.values, grid, options, job=run.job
            )
            with layers.raster.writer.open_raster(output, layout, run.job) as raster:
                for window, values in mask.applied(grid, tiles) if mask else tiles:
                    raster.write(window, values)

        if not raster.has_data:
            run.warn(
                "No cell has an estimate. Check the radius, the minimum number of samples, the "
                "extent and the mask."
            )
        run.style(output.result, layers.styles.surface)
        return {"OUTPUT": output.result}
