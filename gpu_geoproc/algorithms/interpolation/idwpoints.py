"""The tool for IDW at points."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class IdwPoints(Tool):
    NAME, TITLE, GROUP = "idwpoints", "IDW at points", "Interpolation"
    PAGE = "idw"
    TAGS = "idw inverse distance weighted interpolate estimate points sample"
    HELP = """Estimates the samples' value at each point of another layer, as IDW interpolation does
    for cells, and adds it in a field named idw. It is NULL where there is no estimate. Each further
    field NAME gives NAME_idw.

    With values observed at those points, it reports the errors of the estimates."""
    VALUES = shared.ERRORS
    CARRIES: ClassVar = {"OUTPUT": "TARGET"}
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.samples(),
            shared.more_fields(),
            shared.targets(),
            *shared.weights(),
            *shared.neighbourhood(),
            shared.mask(),
            shared.observed(),
            shared.crs(),
            p.sink(
                "OUTPUT", "Estimated", "The points get their estimates in the field idw.", p.POINTS
            ),
        ]

    def execute(self, run: Run) -> dict[str, float]:
        from ._samples import SampleLayer
        from ._targets import TargetPoints

        given = shared.SampleParameters.of(run)
        samples = SampleLayer(given, run.job, grids.target_space(run))
        with run.job.stage(0.1, 0.2):
            targets = TargetPoints(
                run.source("TARGET"), run.text("OBSERVED_FIELD"), samples, run.job
            )

        weights = run.number("DISTANCE_COEFFICIENT"), run.integer("NEIGHBORS")
        options = shared.read_idw_options(run, samples.measure, *weights)
        with run.job.stage(0.2, 0.7):
            found = compute.idw.at_points(
                samples.points, samples.values, targets.points, options, job=run.job
            )

        names = [f"{name}_idw" for name in samples.names]
        if given.field or not given.fields:
            names[0] = "idw"
        errors = targets.errors(found[:, 0], samples.names[0])
        with run.job.stage(0.7, 1):
            field = targets.write(
                run.vector_output("OUTPUT"), dict(zip(names, found.T, strict=True))
            )
        style = layers.styles.renderers.graduated
        run.present("OUTPUT", style, field, "No estimate", subject=", ".join(samples.names))
        return errors
