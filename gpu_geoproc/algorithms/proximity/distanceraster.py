"""The distance raster tool."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, ClassVar

from ... import layers
from ...runtime.errors import InputError
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool

if TYPE_CHECKING:
    from ...layers.crs.coordinates import CoordinateSpace
    from ._sources import DistanceSources

_FOR_A_RANGE = "For a range, first make a raster of 0 and 1 in the Raster calculator."


class DistanceRaster(Tool):
    NAME, TITLE, GROUP = "distanceraster", "Distance raster", "Distances and clusters"
    PAGE = "distances"
    TAGS = "proximity euclidean geodesic distance allocation direction raster nearest"
    HELP = """Gives each cell its distance to the nearest feature, or to the nearest source cell of
    a raster. It can also say which that is, and in which direction it lies.

    The distance is from the cell's centre to the geometry itself, not to a rasterised copy. On
    longitude and latitude, and wherever the CRS's scale is off by over 1%, it is measured on the
    ground."""
    NAMED_BY: ClassVar = {"VALUES": "values {}", "MAX_DISTANCE": "within {} {unit}"}

    def declare(self) -> list[p.Parameter]:
        return [
            p.source(
                "INPUT",
                "Source features",
                "Give either these features or a source raster.",
                p.ANY,
                optional=True,
            ),
            p.field(
                "FIELD",
                "Field for the allocation output",
                "The output Allocation holds this field's numbers, or else feature ids.",
            ),
            p.raster(
                "INPUT_RASTER",
                "Source raster",
                "It replaces source features. Cells with data other than 0 are the sources.",
                optional=True,
            ),
            p.text(
                "VALUES",
                "Source values",
                "Given a list such as 1, 5, only cells with those values are sources.",
            ),
            p.distance("MAX_DISTANCE", "Maximum distance", "Cells beyond it have no data."),
            *p.measure(),
            *grids.extent_and_pixel_size(),
            p.advanced(
                p.band(
                    "Band of the source raster",
                    "The sources are read from this band.",
                    "INPUT_RASTER",
                )
            ),
            *grids.advanced_parameters(),
            p.raster_output(
                "OUTPUT", "Distance", "Each cell holds its distance, in the distance units."
            ),
            p.raster_output(
                "OUTPUT_ALLOCATION",
                "Allocation",
                "Each cell holds the nearest source's field, id or cell value.",
                optional=True,
            ),
            p.raster_output(
                "OUTPUT_DIRECTION",
                "Direction",
                "Each cell holds the degrees clockwise from north to its nearest source.",
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> None:
        from ._rasters import DistanceRasters

        job = run.job
        request = grids.GridRequest(run)
        with job.stage(0, 0.1):
            sources = _read_sources(run, request.space)
        measure = sources.measure
        mask = layers.raster.area.read_mask(run.optional_source("MASK"), measure, job)
        grid = sources.own_grid(mask) if request.is_default else None
        grid = grid or request.grid(measure.space, lambda: sources.bounds(mask), sources.cell)
        request.announce(grid)
        if mask and not run.is_set("EXTENT") and layers.raster.area.covers_little_of(mask, grid):
            run.warn(
                "The mask covers under 1% of the grid, which also holds all the sources. For a "
                "raster of the mask alone, give its layer as the extent too."
            )

        rasters = DistanceRasters(sources, grid, run.distance("MAX_DISTANCE", measure), job)
        layouts = {"OUTPUT": rasters.distance_layout(request.is_double)}
        if run.is_set("OUTPUT_ALLOCATION"):
            layouts["OUTPUT_ALLOCATION"] = rasters.allocation_layout()
        if run.is_set("OUTPUT_DIRECTION"):
            layouts["OUTPUT_DIRECTION"] = rasters.direction_layout(request.is_double)
        outputs = {name: request.output(name, layout) for name, layout in layouts.items()}

        with job.stage(0.1, 1), ExitStack() as files:
            writers = {
                name: files.enter_context(output.open(layouts[name]))
                for name, output in outputs.items()
            }
            rasters.write(
                writers["OUTPUT"],
                writers.get("OUTPUT_ALLOCATION"),
                writers.get("OUTPUT_DIRECTION"),
                mask,
            )

        if not writers["OUTPUT"].has_data:
            run.warn("No cell has a distance. Check the maximum distance, the extent and the mask.")
        _present(run, sources)


def _present(run: Run, sources: DistanceSources) -> None:
    renderers = layers.styles.renderers
    subject = run.layer_name("INPUT" if run.is_set("INPUT") else "INPUT_RASTER")
    unit = f" {sources.measure.unit_symbol}"
    run.present("OUTPUT", renderers.surface, unit, subject=subject, caption="To the nearest source")
    run.present(
        "OUTPUT_ALLOCATION",
        renderers.allocation,
        sources.labels,
        subject=subject,
        caption=f"Nearest source's {sources.label_name}",
    )
    run.present(
        "OUTPUT_DIRECTION", renderers.compass, subject=subject, caption="Clockwise from north"
    )


def _read_sources(run: Run, space: CoordinateSpace | None) -> DistanceSources:
    from ._sources import CellSources, FeatureSources

    if run.is_set("INPUT") == run.is_set("INPUT_RASTER"):
        raise InputError("Give either source features (INPUT) or a source raster (INPUT_RASTER).")
    if source := run.optional_source("INPUT"):
        if run.is_set("VALUES"):
            run.warn("Source values choose among a raster's cells, so they are not used.")
        field = run.text("FIELD") if run.is_set("OUTPUT_ALLOCATION") else ""
        return FeatureSources(source, field, run.measure(space or source.space), run.job)
    origin, own = run.raster("INPUT_RASTER")
    raster = layers.raster.source.RasterSource(
        origin, run.integer("BAND") if run.is_set("BAND") else 1, run.job
    )
    values = run.numbers("VALUES", _FOR_A_RANGE, is_no_decimal=True) if run.is_set("VALUES") else []
    return CellSources(raster, own, values, run.measure(space or own), run.job)
