"""The cost distance tool."""

from __future__ import annotations

from typing import ClassVar

from ... import layers
from ...runtime.errors import InputError
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from ._network_parameters import GROUP


class CostDistance(Tool):
    NAME, TITLE, GROUP = "costdistance", "Cost distance", GROUP
    PAGE = "cost"
    TAGS = "cost distance least path friction accumulated allocation barrier travel walk eikonal"
    HELP = """Gives each cell the least cost of travel to it from the sources, across a raster of
    cost for each metre and round any barriers. It can also say which source that is, and draw the
    least-cost paths to some targets.

    Paths may run in any direction, and not only in eight. Metres are true on the ground."""
    NAMED_BY: ClassVar = {"MAX_COST": "within {}"}

    def declare(self) -> list[p.Parameter]:
        cost_help = "Nothing crosses a cell without data. If unset, each metre costs 1."
        return [
            p.source("INPUT", "Sources", "They may be points, lines or polygons.", p.ANY),
            p.raster("COST", "Cost of each metre", cost_help, optional=True),
            p.source(
                "BARRIERS",
                "Barriers",
                "No path enters a cell that they touch.",
                p.LINES,
                p.POLYGONS,
                optional=True,
            ),
            p.number("MAX_COST", "Maximum cost", "Cells beyond it have no data.", least=0),
            p.source("TARGET", "Targets", "Each gets its least-cost path.", p.ANY, optional=True),
            p.field(
                "FIELD",
                "Field for the allocation output",
                "The output Allocation holds this field's numbers, or else feature ids.",
            ),
            *grids.extent_and_pixel_size(),
            p.advanced(p.band("Band of the cost raster", "Costs are read from this band.", "COST")),
            *grids.advanced_parameters(),
            p.raster_output("OUTPUT", "Least cost", "Each cell holds its least accumulated cost."),
            p.raster_output(
                "OUTPUT_ALLOCATION",
                "Allocation",
                "Each cell holds the field or id of the source that it is cheapest from.",
                optional=True,
            ),
            p.sink(
                "OUTPUT_LINES",
                "Least-cost paths",
                "Each target gets a row, with its path from a source.",
                p.LINES,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> None:
        from ...compute.cost.surface import CostField, require_room
        from ._cost_layers import CostInputs, CostLayers
        from ._rasters import allocation_layout

        job, request = run.job, grids.GridRequest(run)
        if run.is_set("OUTPUT_LINES") and not run.is_set("TARGET"):
            raise InputError("Paths need places to lead to. Give TARGET, or skip OUTPUT_LINES.")
        if run.is_set("TARGET") and not run.is_set("OUTPUT_LINES"):
            run.warn("The targets get paths only in OUTPUT_LINES, which is skipped.")
        limit = run.optional_number("MAX_COST")
        with job.stage(0, 0.05):
            inputs = CostInputs(
                run.source("INPUT"),
                run.text("FIELD"),
                run.raster("COST") if run.is_set("COST") else None,
                run.integer("BAND") if run.is_set("BAND") else 1,
                run.optional_source("BARRIERS"),
                run.optional_source("TARGET"),
                run.optional_source("MASK"),
            )
            given = CostLayers(inputs, request.space, job)
        grid = given.own_grid if request.is_default else None
        grid = grid or request.grid(given.space, lambda: given.bounds(limit), given.cell)
        require_room(grid, job)
        request.announce(grid)
        writer = layers.raster.writer
        cell_type = writer.CellType.real(request.is_double, (0, 0))
        layout = writer.RasterLayout(
            grid, given.space.horizontal_crs, cell_type, [writer.Band("cost")]
        )
        output = request.output("OUTPUT", layout)

        ground = layers.raster.ground.ground_of(grid, given.space, job.monitor, "cost raster")
        with job.stage(0.05, 0.15):
            field = CostField(grid, ground, given.reader(grid), given.space.world_width, job)
        if given.barriers:
            field.block(given.barriers)
        with job.stage(0.15, 0.8):
            field.solve(given.sources, limit)

        labels = given.labels
        with job.stage(0.8, 0.9), output.open(layout) as file:
            given.write(file, grid, field.totals)
        if run.is_set("OUTPUT_ALLOCATION"):
            layout = allocation_layout(layout, labels[:-1], given.label_name)
            nearest = field.allocation()
            with (
                job.stage(0.9, 1),
                request.output("OUTPUT_ALLOCATION", layout).open(layout) as file,
            ):
                given.write(file, grid, lambda window: labels[nearest[window.within()]])
        if run.is_set("OUTPUT_LINES"):
            given.write_paths(run.vector_output("OUTPUT_LINES"), field, grid)

        renderers, subject = layers.styles.renderers, run.layer_name("INPUT")
        unit = "" if run.is_set("COST") else " m"
        run.present(
            "OUTPUT", renderers.surface, unit, subject=subject, caption="From the cheapest source"
        )
        caption = f"Cheapest source's {given.label_name}"
        run.present(
            "OUTPUT_ALLOCATION", renderers.allocation, labels[:-1], subject=subject, caption=caption
        )
        run.present(
            "OUTPUT_LINES",
            renderers.graduated,
            given.cost_field,
            "No path",
            unit.strip(),
            subject=subject,
        )
