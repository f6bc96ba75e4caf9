"""What all tools share: identity, the back end, plain errors and the closing log."""

from __future__ import annotations

import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterDefinition,
)
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtGui import QIcon

from ...runtime import heap
from ...runtime.errors import GeoprocError
from ...runtime.packages.install import LIBRARIES, missing_library_message, old_library_message
from ...runtime.progress import cancellable
from ...runtime.version import HOME
from . import manual
from . import parameters as p
from .message_labels import MessageLabels
from .prepared import PreparedInputs
from .replaced import ReplacedLayers
from .run import FeedbackMonitor, Run
from .translation import tr


@contextmanager
def _nothing_loaded_on_failure(context: QgsProcessingContext) -> Iterator[None]:
    """Withdraw a failed run's outputs from loading.

    The dialog would otherwise load the old file at an output's path as if it were the result.
    """
    before = set(context.layersToLoadOnCompletion())
    try:
        yield
    except Exception:
        pending = context.layersToLoadOnCompletion()
        context.setLayersToLoadOnCompletion({key: pending[key] for key in before & set(pending)})
        raise


def _error_message(error: Exception, labels: MessageLabels) -> str:
    """Return what the user is told. A fault of our own keeps its traceback, for a bug report."""
    if isinstance(error, GeoprocError):
        return labels.add_to(str(error))
    if isinstance(error, QgsProcessingException):
        return str(error)
    if isinstance(error, MemoryError):
        return (
            "The computer ran out of memory. Lower the working memory in Processing's options, or "
            "use a smaller input."
        )
    if isinstance(error, ModuleNotFoundError):
        if (library := str(error.name).partition(".")[0]) in LIBRARIES:
            return missing_library_message(library)
    elif isinstance(error, AttributeError | ImportError | TypeError) and (
        message := old_library_message()
    ):
        return message
    return "".join(traceback.format_exception(error))


class Tool(QgsProcessingAlgorithm):
    """The base of every tool. A subclass sets the attributes below, `declare` and `execute`."""

    NAME: str
    TITLE: str
    GROUP: str
    PAGE: str
    """The tool's page of the manual, which the Help button opens at the heading `TITLE`."""
    TAGS: str
    HELP: str
    VALUES: ClassVar[dict[str, str]] = {}
    """The titles of the numbers that the tool returns, by output name."""
    CARRIES: ClassVar[dict[str, str]] = {}
    """The input whose rows or state each output carries on. It may replace no other input."""
    NAMED_BY: ClassVar[dict[str, str]] = {}
    """The words that each parameter adds to the output layers' names, unless it has its default.

    An example is "within {} {unit}". The tool need not have all the parameters listed.
    """

    def declare(self) -> list[QgsProcessingParameterDefinition]:
        """Return the parameters, in the dialog's order."""
        raise NotImplementedError

    def execute(self, run: Run) -> Mapping[str, object] | None:
        """Read, compute and write, and return the values of `VALUES`, if the tool has any.

        The outputs that were written are added to the tool's results by the run.
        """
        raise NotImplementedError

    def name(self) -> str:
        return self.NAME

    def displayName(self) -> str:
        return tr(self.TITLE)

    def group(self) -> str:
        return tr(self.GROUP)

    def groupId(self) -> str:
        return self.GROUP.lower().replace(" ", "")

    def tags(self) -> list[str]:
        return [*tr(self.TAGS).split(), "gpu", "cuda"]

    def shortHelpString(self) -> str:
        return "\n\n".join(tr(" ".join(part.split())) for part in self.HELP.split("\n\n"))

    def helpUrl(self) -> str:
        return manual.url(self.PAGE, self.TITLE)

    def shortDescription(self) -> str:
        return self.shortHelpString().split(". ")[0].partition("\n")[0].rstrip(".") + "."

    def svgIconPath(self) -> str:
        return str(HOME / f"resources/icons/{self.groupId()}.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def createInstance(self) -> Tool:
        return type(self)()

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        for parameter in (*self.declare(), p.backend()):
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputString("BACKEND_USED", tr("Back end used")))
        self.addOutput(QgsProcessingOutputBoolean("COMPILED", tr("The CPU ran compiled kernels")))
        for name, title in self.VALUES.items():
            self.addOutput(QgsProcessingOutputNumber(name, tr(title)))

    def createCustomParametersWidget(self, parent: object = None) -> None:
        """Leave the dialog to QGIS, which builds it next, and then have it name the units."""
        if self.parameterDefinition("UNITS") is not None:
            from . import dialog_units

            QTimer.singleShot(0, lambda: dialog_units.follow(self))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str | None]:
        """Add the acceptable values to QGIS's message, which says only that one is incorrect."""
        is_valid, message = super().checkParameterValues(parameters, context)
        if is_valid:
            return True, message
        message = MessageLabels(self, parameters.values()).add_to(message or "")
        for definition in self.parameterDefinitions():
            if not definition.checkValueIsAcceptable(parameters.get(definition.name()), context):
                return False, f"{message.rstrip('.')}. {p.accepted_values(definition)}".strip()
        return False, message

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> bool:
        """Note the layers and settings. This runs on the main thread, the only one that may."""
        self._prepared = PreparedInputs.of(self, parameters, context)
        names = [origin.name for origin in self._prepared.origins.values()]
        self._labels = MessageLabels(self, [*parameters.values(), *names])
        self._replaced: ReplacedLayers | None = None
        self._seconds_lost = 0.0
        return True

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, object]:
        """Refresh replaced layers on the main thread. The empty result keeps the run's own."""
        if self._replaced:
            self._replaced.show(context)
        if self._seconds_lost:
            from .compiler_offer import offer_compiler

            offer_compiler(self._seconds_lost)
        return {}

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> dict[str, object]:
        try:
            return self._process(parameters, context, feedback or QgsProcessingFeedback())
        except Exception as error:
            message = _error_message(error, self._labels)
        # QGIS never frees the exception that it is given. So this one is raised away from the
        # first, whose traceback holds the run's arrays, and from a frame that holds no layers.
        del self, parameters, context, feedback
        heap.trim()
        raise QgsProcessingException(message)

    def _process(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, object]:
        started = time.perf_counter()
        monitor = FeedbackMonitor(feedback, self._labels)
        with _nothing_loaded_on_failure(context):
            run = Run(
                self, parameters, context, monitor, self._prepared, self.CARRIES, self.NAMED_BY
            )
            with run.outputs.commit:
                # The inputs are closed first, since an output may replace one.
                with closing(run.job), cancellable(run.job.monitor.cancelled):
                    values = self.execute(run) or {}
                results = {**values, **run.commit()}
        if run.outputs.replaced:
            self._replaced = ReplacedLayers(run.outputs.replaced, run.stylers, context, feedback)

        reading, writing = run.job.seconds["reading"], run.job.seconds["writing"]
        computing = time.perf_counter() - started - reading - writing
        if run.job.backend != "numpy":
            self._seconds_lost = computing * run.job.share_kernels_would_save
        if stepping := run.job.seconds["stepping"]:
            run.info(f"The steps took {stepping:.3g} s.")
        run.info(
            f"Seconds: reading {reading:.3f}, computing {computing:.3f}, writing {writing:.3f}."
        )
        run.job.monitor.progress(1)
        return {**results, "BACKEND_USED": run.job.backend_used, "COMPILED": run.job.compiled}
