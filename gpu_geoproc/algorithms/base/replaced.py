"""The refresh of loaded layers whose data a run has replaced, even if a cancel came too late.

QGIS calls a task failed if it is cancelled at any moment before it ends, and then skips the tool's
last step on the main thread. So the task asks for that step itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from qgis.core import QgsProcessingContext, QgsProcessingFeedback
from qgis.PyQt.QtCore import Qt

from ... import layers

if TYPE_CHECKING:
    from ...layers.destinations.place import OutputPlace
    from ...layers.styles.loading import StylePostProcessor


class ReplacedLayers:
    def __init__(
        self,
        places: Sequence[OutputPlace],
        stylers: Mapping[str, StylePostProcessor],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> None:
        self._places = places
        self._stylers = stylers
        self._feedback = feedback
        self._project = context.project()
        self._is_shown = False
        feedback.canceled.connect(self._after_cancel, Qt.ConnectionType.DirectConnection)  # type: ignore[call-arg]
        if feedback.isCanceled():
            self._after_cancel()

    def show(self, context: QgsProcessingContext) -> None:
        """Reload and restyle the layers, once. Call it on the main thread only."""
        if not self._is_shown:
            self._is_shown = True
            layers.styles.loading.refresh(
                context, self._places, self._stylers, self._feedback.pushWarning
            )

    def _after_cancel(self) -> None:
        if self._is_shown:
            return
        titles = " and ".join(place.stored.title for place in self._places)
        self._feedback.reportError(f"The cancel came too late: {titles} took the new result.")
        layers.main_thread.ask(self._show_in_project)

    def _show_in_project(self) -> None:
        context = QgsProcessingContext()  # The task may still hold its own.
        context.setProject(self._project)
        self.show(context)
