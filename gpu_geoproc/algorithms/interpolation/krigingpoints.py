"""The tool for kriging at points."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class KrigingPoints(Tool):
    NAME, TITLE, GROUP = "krigingpoints", "Ordinary kriging at points", "Interpolation"
    PAGE = "kriging"
    TAGS = "kriging variogram geostatistics interpolate estimate variance points sample"
    HELP = """Estimates the samples' value at each point of another layer, as Ordinary kriging does
    for cells, and adds the fields kriging and variance. They are NULL where there is no estimate.

    With values observed at those points, it reports the errors of the estimates."""
    VALUES = shared.VARIOGRAM_VALUES | shared.ERRORS
    CARRIES: ClassVar = {"OUTPUT": "TARGET"}
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.samples(),
            shared.targets(),
            *shared.variogram(),
            *shared.variogram_details(),
            shared.mask(),
            shared.observed(),
            shared.crs(),
            p.sink(
                "OUTPUT",
                "Kriged points",
                "The points get the fields kriging and variance.",
                p.POINTS,
            ),
            shared.variogram_report(),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._kriging_model import KrigingModel
        from ._kriging_report import report
        from ._samples import SampleLayer
        from ._targets import TargetPoints

        job = run.job
        samples = SampleLayer(shared.SampleParameters.of(run), job, grids.target_space(run))
        with job.stage(0.1, 0.2):
            targets = TargetPoints(run.source("TARGET"), run.text("OBSERVED_FIELD"), samples, job)

        options, fit = shared.fit_variogram(run, samples.points, samples.values, samples.measure)
        model = KrigingModel(samples, options, fit, job.monitor)
        with job.stage(0.2, 0.4):
            page = report(model, job) if run.is_set("OUTPUT_HTML") else None
        with job.stage(0.4, 0.8):
            estimates, variances = compute.kriging.at_points(
                samples.points,
                samples.values,
                targets.points,
                model.variogram,
                model.options,
                job=job,
            )

        errors = targets.errors(estimates, samples.names[0])
        with job.stage(0.8, 1):
            columns = {"kriging": estimates, "variance": variances}
            field = targets.write(run.vector_output("OUTPUT"), columns)
        style = layers.styles.renderers.graduated
        run.present("OUTPUT", style, field, "No estimate", subject=samples.names[0])
        if page:
            run.write_report("OUTPUT_HTML", page)
        return {**model.values(), **errors}
