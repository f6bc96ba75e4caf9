"""The tool that draws what can be reached along roads."""

from __future__ import annotations

from contextlib import ExitStack
from typing import ClassVar

from ... import layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _network_parameters as shared


class ServiceAreas(Tool):
    NAME, TITLE, GROUP = "serviceareas", "Service areas", shared.GROUP
    PAGE = "roads"
    TAGS = "network road service area isochrone catchment reach access travel time drive walk"
    HELP = """Draws the ground and the roads that lie within some distances or minutes of each
    facility, along the roads.

    A place takes the band of its nearest road, up to a width from it. So an area covers no road
    that is out of reach, and the bands of one facility do not overlap."""
    NAMED_BY: ClassVar = {"COSTS": "{} {unit}"}

    def declare(self) -> list[p.Parameter]:
        costs_help = "Give a list such as 500, 1000 in the distance units, or minutes if fastest."
        merges = ["For each facility", "Merged", "Each place to its nearest facility"]
        merge_help = "Those of different facilities overlap only with the first choice."
        return [
            *shared.network(),
            p.source(
                "INPUT", "Facilities", "A polygon or a line starts from a point on it.", p.ANY
            ),
            p.required(p.text("COSTS", "Distances or minutes", costs_help)),
            p.choice("MERGE", "Areas", merge_help, merges),
            shared.from_facility(True),
            p.advanced(
                p.number(
                    "WIDTH", "Width off the road (m)", "A road serves this far.", 100.0, 1, 1e5
                )
            ),
            *shared.details(),
            p.sink(
                "OUTPUT",
                "Service areas",
                "Each band gets a row, in the roads' CRS.",
                p.POLYGONS,
                optional=True,
                by_default=True,
            ),
            p.sink(
                "OUTPUT_LINES",
                "Roads in reach",
                "Each band gets its roads, which are cut at its costs.",
                p.LINES,
                optional=True,
            ),
            shared.islands(),
        ]

    def execute(self, run: Run) -> None:
        import numpy as np

        from ...compute.network.areas import MERGES, ServiceAreaBuilder, checked_costs
        from ._band_writer import BandWriter

        job, source = run.job, run.source("INPUT")
        outputs = {n: run.vector_output(n) for n in ("OUTPUT", "OUTPUT_LINES") if run.is_set(n)}
        if not (outputs or run.is_set("OUTPUT_ISLANDS")):
            raise InputError("No output is named. Give OUTPUT, or OUTPUT_LINES.")
        merge, width = MERGES[run.choice("MERGE")], run.number("WIDTH")
        costs = checked_costs(np.array(run.numbers("COSTS")), width)
        with job.stage(0, 0.02):
            batch = source.read(carried=() if merge == "merged" else source.fields)
        batch = batch[layers.vector.shapes.in_id_order(batch)]
        with job.stage(0.02, 0.2):
            network = shared.read_network(run)
        if not network.is_fastest:
            network.measure.check_units(run.title("COSTS"), float(costs[-1]))
        with job.stage(0.2, 0.25):
            places = network.join(source, batch, "facility")
        builder = ServiceAreaBuilder(
            network.roads,
            places,
            costs * network.cost_factor,
            network.is_fastest,
            is_inbound=not run.flag("FROM_FACILITY"),
        )

        writer = BandWriter(None if merge == "merged" else (source, batch, places), costs, network)
        with job.stage(0.25, 1), ExitStack() as files:
            writer.open(files, outputs.get("OUTPUT"), outputs.get("OUTPUT_LINES"))
            drawn_width = width if "OUTPUT" in outputs else None
            for rows in builder.rows(merge, drawn_width, "OUTPUT_LINES" in outputs, job):
                writer.write(rows)
        legend = writer.cost_field, costs.tolist(), network.cost_unit
        for name in outputs:
            run.present(name, layers.styles.legends.bands, *legend, subject=run.layer_name("INPUT"))
