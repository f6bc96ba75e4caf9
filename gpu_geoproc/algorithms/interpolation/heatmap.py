"""The heat map tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import grid as grids
from ..base import parameters as p
from ..base.result_names import number_text
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class Heatmap(Tool):
    NAME, TITLE, GROUP = "heatmap", "Heatmap (kernel density estimation)", "Interpolation"
    PAGE = "heatmap"
    TAGS = "heatmap heat map kde kernel density hotspot points raster"
    HELP = """Shows where points crowd. Each point spreads its weight over a disc, most at the
    middle, and a cell holds the sum at its centre. Cells that no disc reaches have no data.

    It takes the parameters of QGIS's Heatmap. On longitude and latitude, and wherever the CRS's
    scale is off by over 1%, the radius is measured on the ground."""
    NAMED_BY: ClassVar = {"WEIGHT_FIELD": "by {}", "KERNEL": "{}"}

    def declare(self) -> list[p.Parameter]:
        value_help = (
            "With Raw, each point adds its whole weight at its own place. Scaled gives the weight "
            "for each square distance unit, and Density that for each km²."
        )
        units, method = p.measure()
        return [
            p.source("INPUT", "Point layer", "Each part of a multipoint counts.", p.POINTS),
            p.distance(
                "RADIUS", "Radius", "Type 0 to have one chosen that suits the points.", 100.0
            ),
            units,
            p.field("WEIGHT_FIELD", "Weight from field", "If unset, each point counts as 1."),
            p.choice(
                "OUTPUT_VALUE",
                "Output value",
                value_help,
                ["Raw", "Scaled", "Density for each km²"],
            ),
            *grids.extent_and_pixel_size(),
            *shared.kernel_details(),
            method,
            p.advanced(p.missing_value()),
            *grids.advanced_parameters(),
            p.raster_output("OUTPUT", "Heatmap", "Each cell holds the sum of the points' discs."),
        ]

    def execute(self, run: Run) -> None:
        from ._heatmap_points import HeatmapPoints

        job = run.job
        request = grids.GridRequest(run)
        source = run.source("INPUT")
        measure = run.measure(request.space or source.space)
        radius_field = run.text("RADIUS_FIELD")
        weight = run.text("WEIGHT_FIELD")
        options, unit = shared.read_kernel_options(run, measure)
        with job.stage(0, 0.2):
            inputs = HeatmapPoints(
                source, measure, radius_field or run.number("RADIUS"), weight, job
            )
        mask = layers.raster.area.read_mask(run.optional_source("MASK"), measure, job)

        writer = layers.raster.writer
        grid = request.grid(measure.space, lambda: inputs.bounds(mask, options))
        if not (run.is_set("PIXEL_SIZE") or run.is_set("REFERENCE")):
            grid = inputs.refined(grid, options)
        dips_below_zero = options.kernel == "triangular" and options.decay < 0
        is_positive = inputs.weights.min() >= 0 and not dips_below_zero
        cell_type = writer.CellType.real(request.is_double, (0, 0) if is_positive else None)
        band = writer.Band(f"{'Density' if unit else 'Heat'} of {weight or 'points'}", unit)
        layout = writer.RasterLayout(grid, measure.space.horizontal_crs, cell_type, [band])
        output = request.output("OUTPUT", layout)
        request.announce(grid)

        with job.stage(0.2, 1):
            tiles = compute.heatmap.iter_tiles(
                inputs.points, grid, inputs.radii, inputs.weights, options, job=job
            )
            with output.open(layout) as raster:
                for window, values in tiles:
                    if mask:
                        mask.blank(grid, window, values)
                    raster.write(window, values)

        if not raster.has_data:
            run.warn("No kernel reaches a cell. Check the radius, the extent and the mask.")
        radius = (
            f"[{radius_field}]" if radius_field else number_text(inputs.radii[0] / measure.factor)
        )
        run.present(
            "OUTPUT",
            layers.styles.renderers.heat,
            f" {unit}" if unit else "",
            subject=f"{run.layer_name('INPUT')}, radius {radius} {run.unit}",
            caption=band.name,
        )
