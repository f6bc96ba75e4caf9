"""The IDW raster tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class Idw(Tool):
    NAME, TITLE, GROUP = "idw", "IDW interpolation", "Interpolation"
    PAGE = "idw"
    TAGS = "idw inverse distance weighted interpolate surface grid raster"
    HELP = """Makes a surface in which each cell is the mean of the samples, weighted by the inverse
    of their distance to a power. It uses all samples, the nearest, or those within a radius.

    On longitude and latitude, and wherever the CRS's scale is off by over 1%, the weights use
    distances on the ground."""
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.samples(),
            shared.more_fields(),
            *shared.weights(),
            *shared.neighbourhood(),
            *grids.extent_and_pixel_size(),
            *grids.advanced_parameters(),
            p.raster_output("OUTPUT", "Interpolated", "The surface has a band for each field."),
        ]

    def execute(self, run: Run) -> None:
        from ._samples import SampleLayer

        request = grids.GridRequest(run)
        samples = SampleLayer(shared.SampleParameters.of(run), run.job, request.space)
        mask = samples.mask()
        grid = request.grid(samples.space, lambda: samples.bounds(mask))
        layout = samples.layout(grid, is_double=request.is_double)
        output = request.output("OUTPUT", layout)
        request.announce(grid)

        options = shared.read_idw_options(
            run, samples.measure, run.number("DISTANCE_COEFFICIENT"), run.integer("NEIGHBORS")
        )
        with run.job.stage(0.1, 1):
            tiles = compute.idw.iter_bands(
                samples.points, samples.values, grid, options, job=run.job
            )
            with output.open(layout) as raster:
                for fields, window, bands in tiles:
                    if mask:
                        mask.blank(grid, window, *bands)
                    for field, band in zip(fields, bands, strict=True):
                        raster.write(window, band, first_band=field + 1)

        if not raster.has_data:
            run.warn(
                "No cell has an estimate. Check the radius, the minimum number of samples, the "
                "extent and the mask."
            )
        styles = layers.styles.renderers
        subject = ", ".join(samples.names)
        if len(samples.names) > 1:
            run.present(
                "OUTPUT", styles.surfaces, samples.names, subject=subject, caption="Estimate"
            )
        else:
            run.present("OUTPUT", styles.surface, subject=subject, caption=f"Estimate of {subject}")
