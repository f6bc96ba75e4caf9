"""Labels in a tool's dialog that name the unit of each length, for the chosen layer and units.

QGIS's own distance widget would say degrees where metres are measured, and a dialog of our own
would lose editing in place. So QGIS builds its usual dialog, and only its labels are reworded.
"""

from __future__ import annotations

from collections.abc import Mapping

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameters,
    QgsProject,
)
from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper as Wrapper
from qgis.gui import QgsProcessingParametersWidget
from qgis.PyQt.QtCore import QObject
from qgis.PyQt.QtWidgets import QApplication, QDialog

from ...layers.crs import units
from . import parameters as p
from .translation import tr

# The first of these that is set gives the CRS in which a tool measures.
_WITH_CRS = ("REFERENCE", "TARGET_CRS", "INPUT", "INPUT_RASTER")


def follow(tool: QgsProcessingAlgorithm) -> None:
    """Find the open dialog of this instance of a tool, and keep its labels up to date."""
    for window in QApplication.topLevelWidgets():
        if isinstance(window, QDialog):
            for panel in window.findChildren(QgsProcessingParametersWidget):
                if panel.algorithm() is tool:
                    # Processing's Python subclass of the panel has the wrappers.
                    _UnitLabels(panel, panel.wrappers)  # type: ignore[attr-defined]


class _UnitLabels(QObject):
    """Rewords a panel's labels whenever its CRS, method or units change. The panel owns it."""

    def __init__(self, panel: QObject, wrappers: Mapping[str, Wrapper]) -> None:
        super().__init__(panel)
        self._wrappers = wrappers
        labels = (wrapper.wrappedLabel() for wrapper in wrappers.values())
        self._titles = [(label, label.text()) for label in labels if label is not None]
        for name in wrappers.keys() & {*_WITH_CRS, "METHOD", "UNITS"}:
            wrappers[name].widgetValueHasChanged.connect(self._reword)
        self._reword()

    def _reword(self) -> None:
        method, chosen = (self._wrappers[name].parameterValue() for name in ("METHOD", "UNITS"))
        crs = self._crs()
        automatic = tr("Automatic")
        endings = {}
        if crs.isValid() or chosen:
            endings[p.IN_UNITS] = f" ({units.plain(units.distance_unit(crs, method, chosen))})"
        if crs.isValid():
            endings[p.IN_CRS_UNITS] = f" ({units.plain(units.map_unit(crs))} {tr('on the map')})"
            endings[p.AUTOMATIC_UNITS] = ""
            automatic += f": {units.distance_unit(crs, method, 0)}"
        self._wrappers["UNITS"].wrappedWidget().setItemText(0, automatic)
        for label, title in self._titles:
            for ending, words in endings.items():
                title = title.replace(f" {tr(ending)}", words)
            label.setText(title)

    def _crs(self) -> QgsCoordinateReferenceSystem:
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        for name in filter(self._wrappers.__contains__, _WITH_CRS):
            value = self._wrappers[name].parameterValue()
            if isinstance(value, QgsProcessingFeatureSourceDefinition):
                value = value.source
            if isinstance(value, QgsCoordinateReferenceSystem) and not value.isValid():
                continue
            if value:
                definition = self._wrappers[name].parameterDefinition()
                return QgsProcessingParameters.parameterAsCrs(definition, {name: value}, context)
        return QgsCoordinateReferenceSystem()
