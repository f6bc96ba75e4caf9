"""When a result gets its style: as QGIS loads it, and as it is written over while loaded."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from xml.etree.ElementTree import canonicalize  # nosec B405

from qgis.core import (
    QgsMapLayer,
    QgsMapLayerLegendUtils,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsReadWriteContext,
)
from qgis.PyQt.QtXml import QDomDocument

from .destinations import loaded
from .destinations.target import Target

_GIVEN = "gpu_geoproc/style"

# QGIS owns a post-processor's C++ half only, so the Python half is kept until it has run.
_waiting: set[Styler] = set()


class Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Callable[[QgsMapLayer], None], caption: str) -> None:
        super().__init__()
        self._style = style
        self._caption = caption
        self.settled: set[str] = set()
        """The ids of layers that were loaded before the run, and are already dealt with."""

    def await_loading(self, context: QgsProcessingContext, result: str) -> None:
        if context.willLoadLayerOnCompletion(result):
            _waiting.add(self)
            context.layerToLoadOnCompletionDetails(result).setPostProcessor(self)

    def postProcessLayer(self, layer: QgsMapLayer, *_: object) -> None:
        _waiting.discard(self)
        if layer.id() not in self.settled:
            self.apply(layer)

    def apply(self, layer: QgsMapLayer) -> None:
        self._style(layer)
        if self._caption:
            _head_legend(layer, self._caption)
        layer.setCustomProperty(_GIVEN, _fingerprint(layer))
        layer.triggerRepaint()


def refresh(
    context: QgsProcessingContext,
    targets: Sequence[Target],
    stylers: Mapping[str, Styler],
    warn: Callable[[str], None],
) -> None:
    """Has loaded layers show the results that replaced them. A tool's own style is renewed, since
    its classes may mean something else now. A style that the user has changed is their work."""
    for layer, target in loaded.replaced_by(context, targets):
        is_untouched = layer.customProperty(_GIVEN) == _fingerprint(layer)
        loaded.reload(layer)
        if (styler := stylers.get(target.result)) is None or layer.project() is None:
            continue
        styler.settled.add(layer.id())
        if is_untouched:
            styler.apply(layer)
        elif layer.renderer() and layer.renderer().type() != "singleSymbol":
            warn(
                f"The layer '{layer.name()}' keeps the style that you gave it, so check that its "
                "legend suits the new result. For the tool's style, remove the layer and run again."
            )


def _fingerprint(layer: QgsMapLayer) -> str:
    document = QDomDocument()
    document.appendChild(root := document.createElement("style"))
    if isinstance(layer, QgsRasterLayer) and layer.renderer():
        layer.renderer().writeXml(document, root)
    elif layer.renderer():
        root.appendChild(layer.renderer().save(document, QgsReadWriteContext()))
    # Reopening a project changes the order of an element's attributes, and numbers' last digits.
    text = canonicalize(document.toString())
    text = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6g}", text)
    return sha256(f"{layer.opacity():.3f}{text}".encode()).hexdigest()


def _head_legend(layer: QgsRasterLayer, caption: str) -> None:
    """QGIS heads a raster's legend with "Band 1 (Gray)". Only the layer tree can reword that."""
    project = layer.project()
    if project is not None and (node := project.layerTreeRoot().findLayer(layer)) is not None:
        QgsMapLayerLegendUtils.setLegendNodeUserLabel(node, 0, caption)
        layer.legend().itemsChanged.emit()
