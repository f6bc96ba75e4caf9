"""When a result gets its style: as QGIS loads it, and as it is written over while loaded."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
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

_GIVEN, _GIVEN_OPACITY = "gpu_geoproc/style", "gpu_geoproc/opacity"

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
        # Each named style has custom properties of its own.
        for _ in _each_style(layer):
            layer.setCustomProperty(_GIVEN, _fingerprint(layer))
            layer.setCustomProperty(_GIVEN_OPACITY, f"{layer.opacity():.3f}")
        if self._caption:
            _head_legend(layer, self._caption)
        layer.triggerRepaint()


def refresh(
    context: QgsProcessingContext,
    targets: Sequence[Target],
    stylers: Mapping[str, Styler],
    warn: Callable[[str], None],
) -> None:
    """Has loaded layers show the results that replaced them. A tool's own style is renewed, since
    its classes may mean something else now. A style that the user has changed is their work."""
    for target in targets:
        if target.result in stylers and (saved := target.file.with_suffix(".qml")).exists():
            warn(f"{saved.name} styled the old result. Check that it suits the new one.")
    for layer, target in loaded.replaced_by(context, targets):
        is_untouched = {True} == {
            layer.customProperty(_GIVEN) == _fingerprint(layer) for _ in _each_style(layer)
        }
        loaded.reload(layer)
        if (styler := stylers.get(target.result)) is None or layer.project() is None:
            continue
        styler.settled.add(layer.id())
        if is_untouched:
            _renew(layer, styler)
        elif layer.renderer() and layer.renderer().type() != "singleSymbol":
            warn(
                f"The layer '{layer.name()}' keeps the style that you gave it, so check that its "
                "legend suits the new result. For the tool's style, remove the layer and run again."
            )


def _renew(layer: QgsMapLayer, styler: Styler) -> None:
    manager = layer.styleManager()
    chosen = manager.currentStyle()
    opacities = {
        name: layer.opacity()
        for name in _each_style(layer)
        if layer.customProperty(_GIVEN_OPACITY) != f"{layer.opacity():.3f}"
    }
    # The new result may have other bands, so only the default style is left.
    manager.reset()
    for name in set(manager.styles()) - {manager.currentStyle()}:
        manager.removeStyle(name)
    styler.apply(layer)
    for name in _each_style(layer):
        layer.setOpacity(opacities.get(name, layer.opacity()))
    manager.setCurrentStyle(chosen)


def _each_style(layer: QgsMapLayer) -> Iterator[str]:
    """The name of each style in turn, which is in use meanwhile. The last step switches back."""
    manager = layer.styleManager()
    chosen = manager.currentStyle()
    for name in manager.styles():
        manager.setCurrentStyle(name)
        yield name
    manager.setCurrentStyle(chosen)


def _fingerprint(layer: QgsMapLayer) -> str:
    document = QDomDocument()
    document.appendChild(root := document.createElement("style"))
    if isinstance(layer, QgsRasterLayer) and layer.renderer():
        layer.renderer().writeXml(document, root)
        root.firstChildElement().removeAttribute("opacity")
    elif layer.renderer():
        root.appendChild(layer.renderer().save(document, QgsReadWriteContext()))
    # Reopening a project changes the order of an element's attributes, and numbers' last digits.
    text = canonicalize(document.toString())
    text = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6g}", text)
    # A style that the user adds starts as a copy, and differs only in its name.
    name = layer.styleManager().currentStyle()
    return sha256(f"{name}{text}".encode()).hexdigest()


def _head_legend(layer: QgsRasterLayer, caption: str) -> None:
    """QGIS heads a raster's legend with "Band 1 (Gray)". Only the layer tree can reword that."""
    project = layer.project()
    if project is not None and (node := project.layerTreeRoot().findLayer(layer)) is not None:
        QgsMapLayerLegendUtils.setLegendNodeUserLabel(node, 0, caption)
        layer.legend().itemsChanged.emit()
