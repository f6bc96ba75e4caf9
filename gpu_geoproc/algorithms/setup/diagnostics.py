"""The diagnostics tool."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingOutputBoolean, QgsProcessingOutputString

from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from ..base.translation import tr


class Diagnostics(Tool):
    NAME, TITLE, GROUP = "diagnostics", "Check GPU and set-up", "Set-up"
    PAGE = "setup"
    TAGS = "diagnostics install cupy driver nvidia self test versions cluster"
    HELP = """Reports the cards, the driver and the libraries, and tests every back end.
    For anything that is missing it gives the command that adds it to this QGIS.

    It installs and changes nothing."""

    def declare(self) -> list[p.Parameter]:
        return [p.report("OUTPUT", "Report", "It holds the same findings as the log.")]

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(config)
        self.removeParameter("BACKEND")
        self.addOutput(QgsProcessingOutputBoolean("GPU_USABLE", tr("A GPU works")))
        self.addOutput(QgsProcessingOutputBoolean("SELF_TEST_PASSED", tr("The self-test passed")))
        self.addOutput(QgsProcessingOutputString("ADVICE", tr("What to do")))

    def execute(self, run: Run) -> dict[str, object]:
        from ._diagnosis import Diagnosis

        diagnosis = Diagnosis(run.job)
        for topic, finding in diagnosis.findings.items():
            run.info(f"{topic}: {finding}")
        for step in diagnosis.advice:
            run.warn(step)
        if run.is_set("OUTPUT"):
            run.write_report("OUTPUT", diagnosis.html())
        return {
            "GPU_USABLE": diagnosis.status.usable,
            "SELF_TEST_PASSED": diagnosis.passed,
            "ADVICE": "\n".join(diagnosis.advice),
        }
