"""The distance matrix tool."""

from __future__ import annotations

from typing import ClassVar

from ... import layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool

_LAYOUTS = [
    "Linear (N*k x 3) distance matrix",
    "Standard (N x T) distance matrix",
    "Summary distance matrix (mean, std. dev., min, max)",
]


def layers_and_layout(input_help: str) -> list[p.Parameter]:
    """Declare the two layers of a matrix, and its layout."""
    layout_help = (
        "Linear has a row for each pair. Standard has a row for each input and a column for "
        "each target. Summary has a row of statistics for each input."
    )
    return [
        p.source("INPUT", "Input layer", input_help, p.ANY),
        p.field("INPUT_FIELD", "Input unique ID field", "If unset, the feature id is used."),
        p.source("TARGET", "Target layer", "It may have any CRS, or be the input layer.", p.ANY),
        p.field(
            "TARGET_FIELD",
            "Target unique ID field",
            "If unset, the feature id is used.",
            "TARGET",
        ),
        p.choice("MATRIX_TYPE", "Output matrix type", layout_help, _LAYOUTS),
        p.number(
            "NEAREST_POINTS",
            "Use only the nearest (k) targets",
            "With 0, all targets are used.",
            0,
            0,
        ),
    ]


class DistanceMatrix(Tool):
    NAME, TITLE, GROUP = "distancematrix", "Distance matrix", "Distances and clusters"
    PAGE = "distances"
    TAGS = "distance matrix nearest neighbour knn geodesic bearing pairs hub"
    HELP = """Measures from each input to each target, to its nearest ones, or to those within
    a distance. The result is a row for each pair, a column for each target, or a summary. Either
    layer may hold points, lines or polygons.

    On longitude and latitude, and wherever the CRS's scale is off by over 1%, distances are
    measured on the ground. An input with no target in range keeps one row of NULLs."""
    NAMED_BY: ClassVar = {"NEAREST_POINTS": "nearest {}", "MAX_DISTANCE": "within {} {unit}"}

    def declare(self) -> list[p.Parameter]:
        geometry_help = (
            "Points are what QGIS's tool gives. Connecting lines are the shortest between each "
            "pair of a linear matrix. None makes a plain table."
        )
        geometries = ["Points, as QGIS", "Connecting lines", "None"]
        return [
            *layers_and_layout("It may hold points, lines or polygons."),
            p.distance(
                "MAX_DISTANCE",
                "Maximum distance",
                "If unset, there is no limit. 0 finds features that meet.",
            ),
            *p.measure(),
            p.use_ellipsoid(),
            p.advanced(
                p.flag(
                    "BEARING",
                    "Add bearings",
                    "A linear matrix gets bearings, in degrees clockwise from north.",
                )
            ),
            p.advanced(p.choice("OUTPUT_GEOMETRY", "Output geometry", geometry_help, geometries)),
            p.sink("OUTPUT", "Distance matrix", "The result is in the input's CRS."),
        ]

    def execute(self, run: Run) -> None:
        from ...compute.distance.table import distance_table
        from ._link_writers import LinkMatrixWriter
        from ._matrix import MatrixLayer, MatrixLayers

        job = run.job
        layout = ("linear", "standard", "summary")[run.choice("MATRIX_TYPE")]
        geometry = ("points", "lines", "none")[run.choice("OUTPUT_GEOMETRY")]
        nearest = run.integer("NEAREST_POINTS")
        has_bearing = run.flag("BEARING")
        if layout != "linear" and (has_bearing or geometry == "lines"):
            run.warn(
                "Bearings and connecting lines need a row for each pair, so only a linear matrix "
                "has them."
            )
        with job.stage(0, 0.05):
            inputs = MatrixLayer.read(run.source("INPUT"), run.text("INPUT_FIELD"))
        with job.stage(0.05, 0.1):
            targets = MatrixLayer.read(run.source("TARGET"), run.text("TARGET_FIELD"))
        measure = run.measure(inputs.source.space)
        limit = run.distance("MAX_DISTANCE", measure)
        both = MatrixLayers(inputs, targets, measure, job)
        table = distance_table(both, measure.metric, nearest, limit, job)

        writer = LinkMatrixWriter(run.vector_output("OUTPUT"), both, table, geometry, has_bearing)
        if layout == "summary":
            with job.stage(0.1, 0.8):
                summary = table.summary()
            with job.stage(0.8, 1):
                writer.write_summary(*summary)
        elif layout == "linear":
            with job.stage(0.1, 1):
                blocks, total = table.iter_pairs()
            with job.stage(0.2, 1):
                writer.write_linear(blocks, total)
        elif 0 < nearest < len(table.target_rows):
            writer.require_columns(nearest)
            with job.stage(0.1, 0.4):
                pairs = table.all_pairs()
            with job.stage(0.4, 1):
                writer.write_nearest_columns(pairs.counts, pairs.targets, pairs.distances)
        else:
            writer.require_columns(len(table.target_rows))
            with job.stage(0.1, 1):
                writer.write_all_columns(table.iter_dense(), limit)

        layers.vector.shapes.warn_of_lost_parts(table.partly_lost, inputs.source.title, job.monitor)
        if field := {"linear": "Distance", "summary": "MEAN"}.get(layout):
            run.present("OUTPUT", layers.styles.renderers.classed, field, *writer.legend())
        run.present("OUTPUT", subject=f"{run.layer_name('INPUT')} to {run.layer_name('TARGET')}")
