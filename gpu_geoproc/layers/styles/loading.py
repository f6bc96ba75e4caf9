"""Styles a result when QGIS loads it, and again when it is overwritten while loaded."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from qgis.core import (
    QgsMapLayer,
    QgsMapLayerLegendUtils,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QCoreApplication

from ..destinations import loaded
from ..destinations.place import OutputPlace
from ..vector.columns import unit_of
from . import fingerprints
from .fingerprints import StyledLayer

_HAS_TIMES, _GIVEN_NAME = "gpu_geoproc/times", "gpu_geoproc/name"

# QGIS owns a post-processor's C++ half only, so the Python half is kept until it has run.
_waiting: set[StylePostProcessor] = set()


class StylePostProcessor(QgsProcessingLayerPostProcessorInterface):
    """The post-processor that styles one result.

    The `caption` and other `words`, such as the unit, say what a raster holds.
    """

    def __init__(
        self, style: Callable[[QgsMapLayer], None], caption: str, words: Sequence[str]
    ) -> None:
        super().__init__()
        self._style = style
        self._caption = caption
        self._words = words
        self.settled: dict[str, str] = {}
        """The names, by id, of the already loaded layers that `refresh` has dealt with."""

    def await_loading(self, context: QgsProcessingContext, result: str) -> None:
        """Register as the post-processor of a result, if QGIS is going to load it."""
        if context.willLoadLayerOnCompletion(result):
            _waiting.add(self)
            context.layerToLoadOnCompletionDetails(result).setPostProcessor(self)

    def postProcessLayer(
        self,
        layer: QgsMapLayer | None,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> None:
        _waiting.discard(self)
        if not isinstance(layer, StyledLayer):
            return
        name = layer.name()  # QGIS has just set it, even if the layer was loaded before.
        if layer.id() not in self.settled:
            self.apply(layer)
            _note_name(layer, name)
        # QGIS hands over only one of the layers that show the result.
        project = layer.project()
        for key, old_name in self.settled.items():
            if project is not None and (shown := project.mapLayer(key)) is not None:
                shown.setName(_renewed_name(old_name, shown.customProperty(_GIVEN_NAME), name))
                _note_name(shown, name)

    def apply(self, layer: StyledLayer) -> None:
        had_times = layer.temporalProperties().isActive()
        self._style(layer)
        has_our_times = layer.temporalProperties().isActive() and not had_times
        layer.setCustomProperty(_HAS_TIMES, "yes" if has_our_times else "no")
        _renew_units(layer)
        fingerprints.record_style(layer, self._subject(layer))
        if self._caption:
            _head_legend(layer, self._caption)
        layer.triggerRepaint()

    def _subject(self, layer: QgsMapLayer) -> str:
        """Return a text that changes if a raster comes to hold something else."""
        if not isinstance(layer, QgsRasterLayer):
            return ""
        bands = map(layer.bandName, range(1, layer.bandCount() + 1))
        return "\n".join([self._caption, *self._words, *bands])

    def outdates(self, layer: StyledLayer) -> bool:
        """Return whether the style that the user has worked on would misstate this result."""
        if (given := fingerprints.given_legend(layer)) is None:
            return False
        subject, labels = given
        if subject != self._subject(layer):
            return True
        # Classes that are mostly the user's own make no claim of ours.
        if not labels or 2 * len(labels & fingerprints.class_labels(layer)) < len(labels):
            return False
        if (trial := layer.clone()) is None:
            return False
        trial.styleManager().reset()
        self._style(trial)
        return fingerprints.class_labels(trial) != labels


def refresh(
    context: QgsProcessingContext,
    targets: Sequence[OutputPlace],
    stylers: Mapping[str, StylePostProcessor],
    warn: Callable[[str], None],
) -> None:
    """Make loaded layers show the results that replaced their data.

    A tool's own style is renewed, since its classes may mean something else now. A style that the
    user has changed is their work: it stays in use, or is set aside if its legend would be false.
    """
    for target in targets:
        file = target.stored.file
        if file and target.result in stylers and (saved := file.with_suffix(".qml")).exists():
            warn(f"{saved.name} styled the old result. Check that it suits the new one.")
    for layer, target in loaded.replaced_by(context, targets):
        is_styled_by_user = fingerprints.is_styled_by_user(layer)
        last_band = 0
        if isinstance(layer, QgsRasterLayer) and layer.renderer():
            last_band = max(layer.renderer().usesBands(), default=0)
        units = _units_drawn(layer)
        loaded.reload(layer)
        _renew_units(layer)
        if (styler := stylers.get(target.result)) is None or layer.project() is None:
            continue
        styler.settled[layer.id()] = layer.name()
        if not is_styled_by_user:
            _renew(layer, styler)
        elif isinstance(layer, QgsRasterLayer) and last_band > layer.bandCount():
            _renew(layer, styler)
            warn(
                f"The style of '{layer.name()}' showed band {last_band}, which the new result does "
                "not have. The layer has the tool's style again."
            )
        elif (units and _units_drawn(layer) != units) or styler.outdates(layer):
            _renew(layer, styler)
            warn(
                f"Your style of '{layer.name()}' does not suit the new result, so the layer has "
                "the tool's style again. Yours is under Styles in its context menu."
            )
        elif layer.renderer() and layer.renderer().type() != "singleSymbol":
            times = " and its times" if layer.temporalProperties().isActive() else ""
            warn(
                f"The layer '{layer.name()}' keeps the style that you gave it, so check its legend"
                f"{times}. For the tool's style, remove the layer and run again."
            )


def _renew(layer: StyledLayer, styler: StylePostProcessor) -> None:
    """Give a layer the tool's style again, keeping the user's opacity and their old styles."""
    manager = layer.styleManager()
    chosen = fingerprints.given_name(layer) or manager.currentStyle()
    set_aside = fingerprints.styles_to_set_aside(layer)
    opacities = fingerprints.users_opacities(layer)
    opacity = opacities.get(manager.currentStyle())
    opacities.pop(chosen, None)
    if layer.customProperty(_HAS_TIMES) == "yes":
        layer.temporalProperties().setIsActive(False)
    # The new result may have other bands, so only the default style is left.
    manager.reset()
    for name in set(manager.styles()) - {manager.currentStyle()}:
        manager.removeStyle(name)
    styler.apply(layer)
    for name in fingerprints.each_style(layer):
        layer.setOpacity(opacities.get(name, layer.opacity()))
    manager.setCurrentStyle(chosen)
    # If the chosen style is gone, another takes its place.
    if opacity is not None and manager.currentStyle() not in opacities:
        layer.setOpacity(opacity)
    for name, style in set_aside.items():
        manager.addStyle(name, style)


def _renew_units(layer: QgsMapLayer) -> None:
    """Give a layer's fields the units that its file now has.

    A layer's aliases win over its file's, and would go on naming the last result's units.
    """
    if not isinstance(layer, QgsVectorLayer):
        return
    for stored in filter(unit_of, layer.dataProvider().fields()):
        index = layer.fields().indexOf(stored.name())
        if index >= 0 and (unit_of(shown := layer.fields()[index]) or not shown.alias()):
            layer.setFieldAlias(index, stored.alias())


def _units_drawn(layer: QgsMapLayer) -> set[str]:
    """Return the units of the fields that the layer's style is drawn from."""
    if not isinstance(layer, QgsVectorLayer) or not layer.renderer():
        return set()
    used = layer.renderer().usedAttributes(QgsRenderContext())
    units = {unit_of(field) for field in layer.dataProvider().fields() if field.name() in used}
    return units - {""}


def _renewed_name(old: str, given: str | None, new: str) -> str:
    """Return the `new` name if the `old` one is the name that a tool had `given`.

    A name that the user has typed stays. The " copy" that QGIS adds to a duplicate is carried over.
    """
    copy = re.escape(QCoreApplication.translate("QgisApp", "copy"))
    found = re.fullmatch(f"{re.escape(given)}((?: {copy})*)", old) if given else None
    return new + found[1] if found else old


def _note_name(layer: QgsMapLayer, name: str) -> None:
    for _ in fingerprints.each_style(layer):
        layer.setCustomProperty(_GIVEN_NAME, name)


def _head_legend(layer: QgsMapLayer, caption: str) -> None:
    """Put a caption in place of "Band 1 (Gray)" in a raster's legend, through the layer tree."""
    project = layer.project()
    if project is not None and (node := project.layerTreeRoot().findLayer(layer)) is not None:
        QgsMapLayerLegendUtils.setLegendNodeUserLabel(node, 0, caption)
        layer.legend().itemsChanged.emit()
