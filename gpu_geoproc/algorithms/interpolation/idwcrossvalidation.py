"""The IDW cross-validation tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class IdwCrossValidation(Tool):
    NAME, TITLE, GROUP = "idwcrossvalidation", "IDW cross-validation", "Interpolation"
    PAGE = "idw"
    TAGS = "idw cross validation leave one out residual rmse error power"
    HELP = """Estimates each sample from all the others, for every listed power and number of
    nearest samples, and finds the pair with the least root mean square error. A model can pass the
    best power and number on to IDW interpolation.

    A residual is the estimate minus the sample's value. The errors of several fields are
    pooled, so they should share a unit."""
    VALUES: ClassVar = {
        "BEST_POWER": "Best power",
        "BEST_NEIGHBORS": "Best number of nearest samples",
        **shared.ERRORS,
    }

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.samples(),
            shared.more_fields(),
            p.text(
                "POWERS", "Powers to try", "Give a list such as 1, 2, 3.", "1, 1.5, 2, 2.5, 3, 4"
            ),
            p.text(
                "NEIGHBORS",
                "Numbers of nearest samples to try",
                "Give a list, in which 0 means all samples.",
                "0, 6, 12, 24",
            ),
            *shared.neighbourhood(),
            shared.crs(),
            p.sink(
                "OUTPUT",
                "Residuals",
                "Each sample gets its estimate and residual under the best settings.",
                p.POINTS,
            ),
            p.sink(
                "OUTPUT_TABLE",
                "Errors",
                "The table has a row for each power and number of samples tried.",
                p.TABLE,
                optional=True,
                by_default=True,
            ),
            p.report("OUTPUT_HTML", "Cross-validation report", "It shows and plots the errors."),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._cross_validation import report, write_residuals, write_trials
        from ._samples import SampleLayer

        powers, counts = (run.numbers(n, is_no_decimal=True) for n in ("POWERS", "NEIGHBORS"))
        if any(count % 1 for count in counts):
            raise InputError("The numbers of nearest samples must be whole, such as 0, 6, 12.")
        samples = SampleLayer(
            shared.SampleParameters.of(run), run.job, grids.target_space(run), keeps_all=True
        )

        with run.job.stage(0.1, 0.9):
            trials, best, estimates = compute.idw.cross_validate(
                samples.points,
                samples.values,
                powers,
                list(map(int, counts)),
                shared.read_idw_options(run, samples.measure),
                job=run.job,
            )
        run.info(
            f"Best: power {best.power:g} with {best.neighbours or 'all'} samples, RMSE "
            f"{best.rmse:.6g}."
        )

        field = write_residuals(run.vector_output("OUTPUT"), samples, estimates)
        subject = ", ".join(samples.names)
        run.present("OUTPUT", layers.styles.renderers.residuals, field, subject=subject)
        if run.is_set("OUTPUT_TABLE"):
            write_trials(run.vector_output("OUTPUT_TABLE"), trials)
        if run.is_set("OUTPUT_HTML"):
            page = report(samples.title, trials, best, samples.values.ravel(), estimates.ravel())
            run.write_report("OUTPUT_HTML", page)
        scores = best.power, best.neighbours, best.rmse, best.mae, best.bias
        return dict(zip(self.VALUES, scores, strict=True))
