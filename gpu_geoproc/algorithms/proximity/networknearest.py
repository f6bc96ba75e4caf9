"""The tool that joins each feature to its nearest facilities along roads."""

from __future__ import annotations

from contextlib import ExitStack
from typing import ClassVar

from ... import layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _network_parameters as shared


class NetworkNearest(Tool):
    NAME, TITLE, GROUP = "networknearest", "Nearest facility along roads", shared.GROUP
    PAGE = "roads"
    TAGS = "network road route closest facility nearest join access travel time drive walk"
    HELP = """Gives each feature the attributes of its nearest facilities along roads, with the
    length and the minutes of each route. It can draw the routes too.

    Each place joins the nearest point of the nearest road. Its distance to that road is reported,
    and not added. A feature without a route keeps its row, which says why."""
    VALUES: ClassVar = {
        "JOINED_COUNT": "Features that reach a facility",
        "UNJOINABLE_COUNT": "Features that reach none",
    }
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}
    NAMED_BY: ClassVar = {"NEIGHBORS": "nearest {}", "MAX_COST": "within {} {unit}"}

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.network(),
            p.source(
                "INPUT", "Input layer", "A polygon or a line starts from a point on it.", p.ANY
            ),
            p.source("INPUT_2", "Facilities", "It may have any CRS, or be the input layer.", p.ANY),
            p.advanced(
                p.field(
                    "FIELDS_TO_COPY",
                    "Facility fields to copy",
                    "If none is chosen, all are copied.",
                    "INPUT_2",
                    many=True,
                )
            ),
            p.advanced(
                p.text(
                    "PREFIX", "Joined field prefix", "It is put before the copied fields' names."
                )
            ),
            p.number("NEIGHBORS", "Maximum nearest facilities", "Each gets a row.", 1, 1),
            shared.max_cost(),
            shared.from_facility(False),
            *shared.details(),
            p.sink(
                "OUTPUT", "Nearest facility", "Each pair gets a row, with the input's geometry."
            ),
            p.sink(
                "OUTPUT_LINES",
                "Routes",
                "Each pair gets its route, in the roads' CRS.",
                p.LINES,
                optional=True,
            ),
            shared.islands(),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._joining import JoinOptions
        from ._route_writers import RouteJoinWriter

        job, inputs, others = run.job, run.source("INPUT"), run.source("INPUT_2")
        copied = list(map(others.field, run.field_names("FIELDS_TO_COPY"))) or list(others.fields)
        join = JoinOptions(copied, run.text("PREFIX"), run.integer("NEIGHBORS"))
        if join.nearest < 1:
            raise InputError(f"'{run.title('NEIGHBORS')}' is {join.nearest}. Give 1 or more.")
        lines = run.vector_output("OUTPUT_LINES") if run.is_set("OUTPUT_LINES") else None
        with job.stage(0, 0.1):
            batch, facilities = inputs.read(carried=inputs.fields), others.read(carried=copied)
        facilities = facilities[layers.vector.shapes.in_id_order(facilities)]
        with job.stage(0.1, 0.3):
            network = shared.read_network(run)
        with job.stage(0.3, 0.5):
            table = network.table(
                (inputs, batch),
                (others, facilities),
                join.nearest,
                shared.read_max_cost(run, network),
                has_lines=lines is not None,
                is_inbound=run.flag("FROM_FACILITY"),
            )

        writer = RouteJoinWriter(join, inputs, facilities, network)
        with job.stage(0.5, 1), ExitStack() as files:
            limit = table.query.limit
            writer.open(files, run.vector_output("OUTPUT"), None, lines, limit=limit)
            for rows, routes in table.iter_pairs():
                writer.write(batch[rows], routes)

        run.info(f"{writer.joined:,} feature(s) reach a facility, and {writer.unjoined:,} do not.")
        legend = writer.added_field(int(network.is_fastest)), "No route", network.cost_unit
        subject = f"{run.layer_name('INPUT')} to {run.layer_name('INPUT_2')}"
        for name in ("OUTPUT", "OUTPUT_LINES"):
            run.present(name, layers.styles.renderers.graduated, *legend, subject=subject)
        return {"JOINED_COUNT": writer.joined, "UNJOINABLE_COUNT": writer.unjoined}
