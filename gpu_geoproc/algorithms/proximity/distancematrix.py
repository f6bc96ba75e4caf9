"""The distance matrix tool."""

from __future__ import annotations

from dataclasses import dataclass

from ... import compute
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool

_LAYOUTS = [
    "Linear (N*k x 3) distance matrix",
    "Standard (N x T) distance matrix",
    "Summary distance matrix (mean, std. dev., min, max)",
]


@dataclass(frozen=True)
class _Choices:
    layout: str
    geometry: str
    nearest: int
    has_bearing: bool

    @classmethod
    def of(cls, run: Run) -> _Choices:
        choices = cls(
            ("linear", "standard", "summary")[run.choice("MATRIX_TYPE")],
            ("points", "lines", "none")[run.choice("OUTPUT_GEOMETRY")],
            run.integer("NEAREST_POINTS"),
            run.flag("BEARING"),
        )
        if choices.layout != "linear" and (choices.has_bearing or choices.geometry == "lines"):
            run.warn(
                "Bearings and connecting lines need a row for each pair, so only a linear matrix "
                "has them."
            )
        return choices


class DistanceMatrix(Tool):
    NAME, TITLE, GROUP = "distancematrix", "Distance matrix", "Distances and clusters"
    TAGS = "distance matrix nearest neighbour knn geodesic bearing pairs hub"
    HELP = """Measures from each input point to each target, to its nearest ones, or to those within
    a distance. The result is a row for each pair, a column for each target, or a summary.

    On longitude and latitude, distances are geodesics and the nearest are the nearest on the
    ground. An input with no target in range keeps one row of NULLs."""

    def declare(self) -> list[p.Parameter]:
        geometries = ["Points, as QGIS", "Connecting lines", "None"]
        return [
            p.source("INPUT", "Input point layer", "Single points.", p.POINTS),
            p.field("INPUT_FIELD", "Input unique ID field", "By default the feature id."),
            p.source(
                "TARGET", "Target point layer", "In any CRS. It may be the input layer.", p.POINTS
            ),
            p.field(
                "TARGET_FIELD", "Target unique ID field", "By default the feature id.", "TARGET"
            ),
            p.choice("MATRIX_TYPE", "Output matrix type", "The layout of the result.", _LAYOUTS),
            p.number(
                "NEAREST_POINTS", "Use only the nearest (k) target points", "0 uses all.", 0, 0
            ),
            p.number(
                "MAX_DISTANCE",
                "Maximum distance",
                "Unset means no limit; 0 finds coincident points.",
                least=0,
            ),
            *p.measure(),
            p.advanced(
                p.flag(
                    "BEARING", "Add bearings", "Degrees clockwise from north, in a linear matrix."
                )
            ),
            p.advanced(
                p.choice(
                    "OUTPUT_GEOMETRY",
                    "Output geometry",
                    "Lines are for a linear matrix.",
                    geometries,
                )
            ),
            p.sink("OUTPUT", "Distance matrix", "In the input's CRS."),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._layouts import MatrixWriter
        from ._points import locate, read_points

        distance, job = compute.distance, run.job
        choices = _Choices.of(run)
        with job.stage(0, 0.05):
            inputs = read_points(run.source("INPUT"), run.text("INPUT_FIELD"))
        with job.stage(0.05, 0.1):
            targets = read_points(run.source("TARGET"), run.text("TARGET_FIELD"))
        measure = run.measure(inputs.source.space)
        ends = locate(inputs, targets, measure, job.monitor)

        limit = run.distance("MAX_DISTANCE", measure)
        options = distance.Options(measure.metric, choices.nearest, limit, ends.own)
        points = ends.origins, ends.destinations
        output = run.outputs.vector("OUTPUT")
        writer = MatrixWriter(output, ends, choices.geometry, job)

        if choices.layout == "summary":
            with job.stage(0.1, 0.8):
                statistics = distance.summary(*points, options, job=job)
            with job.stage(0.8, 1):
                writer.write_summary(statistics)
        elif choices.layout == "linear":
            counts, total = None, len(ends.origins) * min(choices.nearest, len(ends.destinations))
            if limit is None or not choices.nearest:
                with job.stage(0.1, 0.2):
                    counts = distance.count_neighbours(*points, options, job=job)
                total = int(counts.clip(1).sum())
            with job.stage(0.2, 1):
                blocks = distance.iter_neighbours(*points, options, counts=counts, job=job)
                writer.write_linear(blocks, total, choices.has_bearing)
        elif 0 < choices.nearest < len(ends.destinations):
            writer.require_columns(choices.nearest)
            with job.stage(0.1, 0.4):
                pairs = distance.neighbours(*points, options, job=job)
            with job.stage(0.4, 1):
                writer.write_nearest_columns(pairs)
        else:
            writer.require_columns(len(ends.destinations))
            with job.stage(0.1, 1):
                matrix = distance.iter_matrix(*points, measure.metric, job=job)
                writer.write_all_columns(matrix, limit)
        return {"OUTPUT": output.result}
