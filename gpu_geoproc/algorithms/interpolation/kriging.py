"""The kriging raster tool."""

from __future__ import annotations

from contextlib import ExitStack
from typing import ClassVar

from ... import compute, layers
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class Kriging(Tool):
    NAME, TITLE, GROUP = "kriging", "Ordinary kriging", "Interpolation"
    PAGE = "kriging"
    TAGS = "kriging variogram geostatistics interpolate variance uncertainty surface grid raster"
    HELP = """Makes a surface from samples, with weights that follow from how their differences grow
    with distance: their variogram. A layer and a field are enough, since the variogram is fitted.
    The report shows the fit, and how well each sample is estimated from the others.

    The variance says how uncertain each cell is. On longitude and latitude, and wherever the CRS's
    scale is off by over 1%, distances are on the ground."""
    VALUES = shared.VARIOGRAM_VALUES
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        variance_help = (
            "Each cell holds the expected squared error, of the logarithm if that is used."
        )
        return [
            *shared.samples(),
            *shared.variogram(),
            *grids.extent_and_pixel_size(),
            *shared.variogram_details(),
            *grids.advanced_parameters(),
            p.raster_output("OUTPUT", "Kriged", "Each cell holds the estimated value."),
            p.raster_output("OUTPUT_VARIANCE", "Kriging variance", variance_help, optional=True),
            shared.variogram_report(),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ...compute.kriging.problem import MOST_OVERSHOOT
        from ._kriging_model import KrigingModel
        from ._kriging_report import report
        from ._samples import SampleLayer

        job = run.job
        request = grids.GridRequest(run)
        writer = layers.raster.writer
        samples = SampleLayer(shared.SampleParameters.of(run), job, request.space)
        mask = samples.mask()
        grid = request.grid(samples.space, lambda: samples.bounds(mask))
        request.announce(grid)
        options, fit = shared.fit_variogram(run, samples.points, samples.values, samples.measure)
        model = KrigingModel(samples, options, fit, job.monitor)

        field = samples.names[0]
        variance_title = f"Variance of {f'ln({field})' if samples.given.logarithm else field}"
        layout = samples.layout(grid, is_double=request.is_double, overshoot=MOST_OVERSHOOT)
        layouts = {"OUTPUT": layout}
        if has_variance := run.is_set("OUTPUT_VARIANCE"):
            cell_type = writer.CellType.real(request.is_double, (0, 2 * model.variogram.total_sill))
            layouts["OUTPUT_VARIANCE"] = writer.RasterLayout(
                grid, samples.space.horizontal_crs, cell_type, [writer.Band(variance_title)]
            )
        outputs = {name: request.output(name, layout) for name, layout in layouts.items()}
        with job.stage(0.1, 0.2):
            page = report(model, job) if run.is_set("OUTPUT_HTML") else None

        with job.stage(0.2, 1), ExitStack() as stack:
            tiles = compute.kriging.iter_tiles(
                samples.points,
                samples.values,
                grid,
                model.variogram,
                model.options,
                variance=has_variance,
                job=job,
            )
            rasters = [
                stack.enter_context(outputs[name].open(layout, VARIOGRAM=model.description))
                for name, layout in layouts.items()
            ]
            for window, *surfaces in tiles:
                surfaces = surfaces[: len(rasters)]
                if mask:
                    mask.blank(grid, window, *surfaces)
                for raster, values in zip(rasters, surfaces, strict=True):
                    raster.write(window, values)
                model.track_range(surfaces[0])

        model.warn_of_overshoot()
        if not rasters[0].has_data:
            run.warn("No cell has an estimate. Check the radius, the extent and the mask.")
        styles = layers.styles.renderers
        run.present("OUTPUT", styles.surface, subject=field, caption=f"Estimate of {field}")
        run.present("OUTPUT_VARIANCE", styles.uncertainty, subject=field, caption=variance_title)
        if page:
            run.write_report("OUTPUT_HTML", page)
        return model.values()
