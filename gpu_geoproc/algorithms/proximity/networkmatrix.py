"""The tool that measures a matrix along roads."""

from __future__ import annotations

from typing import ClassVar

from ... import layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _network_parameters as shared
from .distancematrix import layers_and_layout


class NetworkMatrix(Tool):
    NAME, TITLE, GROUP = "networkmatrix", "Distance matrix along roads", shared.GROUP
    PAGE = "roads"
    TAGS = "network road route od origin destination matrix travel time drive walk shortest path"
    HELP = """Measures the length and the minutes of the best route from each input to each target,
    or to its nearest ones. The result is a row for each pair, a column for each target, or a
    summary.

    Each place joins the nearest point of the nearest road. Its distance to that road is reported,
    and not added. Where there is no route, the row says why."""
    VALUES: ClassVar = {"UNROUTED_COUNT": "Rows that lack a route"}
    NAMED_BY: ClassVar = {"NEAREST_POINTS": "nearest {}", "MAX_COST": "within {} {unit}"}

    def declare(self) -> list[p.Parameter]:
        geometry_help = "A linear matrix can have each pair's route, in the roads' CRS."
        return [
            *shared.network(),
            *layers_and_layout("A polygon or a line starts from a point on it."),
            shared.max_cost(),
            *shared.details(),
            p.advanced(
                p.choice("OUTPUT_GEOMETRY", "Output geometry", geometry_help, ["None", "Routes"])
            ),
            p.sink("OUTPUT", "Matrix along roads", "A field gives the reason for each NULL."),
            shared.islands(),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._matrix import MatrixLayer
        from ._route_writers import RouteMatrixWriter

        job = run.job
        layout = ("linear", "standard", "summary")[run.choice("MATRIX_TYPE")]
        nearest, has_lines = run.integer("NEAREST_POINTS"), run.choice("OUTPUT_GEOMETRY") == 1
        if has_lines and layout != "linear":
            run.warn("Routes need a row for each pair, so only a linear matrix has them.")
        with job.stage(0, 0.05):
            inputs = MatrixLayer.read(run.source("INPUT"), run.text("INPUT_FIELD"))
            targets = MatrixLayer.read(run.source("TARGET"), run.text("TARGET_FIELD"))
        by_id = layers.vector.shapes.in_id_order(targets.batch)
        nearest = nearest if layout == "linear" or nearest < len(by_id) else 0
        with job.stage(0.05, 0.15):
            network = shared.read_network(run)
        with job.stage(0.15, 0.2):
            table = network.table(
                (inputs.source, inputs.batch),
                (targets.source, targets.batch[by_id]),
                nearest,
                shared.read_max_cost(run, network),
                has_pairs=layout == "linear" or (layout == "standard" and nearest > 0),
                has_lines=has_lines and layout == "linear",
            )

        output = run.vector_output("OUTPUT")
        writer = RouteMatrixWriter(output, (inputs, targets), by_id, network, table, job)
        with job.stage(0.2, 1):
            if layout == "linear":
                writer.write_linear(table.iter_pairs(), table.least_rows)
            elif layout == "summary":
                writer.write_summary(*table.summary())
            else:
                writer.require_columns(nearest or len(by_id))
                if nearest:
                    writer.write_nearest()
                else:
                    writer.write_all_columns(table.iter_dense(), None)

        if writer.unrouted:
            run.info(f"{writer.unrouted:,} row(s) lack a route. The field Reason says why.")
        if table.query.has_lines:
            field = "Minutes" if network.is_fastest else "Distance"
            run.present("OUTPUT", layers.styles.renderers.classed, field, *writer.legend())
        run.present("OUTPUT", subject=f"{run.layer_name('INPUT')} to {run.layer_name('TARGET')}")
        return {"UNROUTED_COUNT": writer.unrouted}
