"""The distance matrix tool."""

from __future__ import annotations

from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool

_LAYOUTS = [
    "Linear (N*k x 3) distance matrix",
    "Standard (N x T) distance matrix",
    "Summary distance matrix (mean, std. dev., min, max)",
]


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
        from ._layouts import Layouts

        layouts = Layouts(run)
        with run.job.stage(0.1, 1):
            (layouts.linear, layouts.standard, layouts.summary)[run.choice("MATRIX_TYPE")]()
        return {"OUTPUT": layouts.destination.result}
