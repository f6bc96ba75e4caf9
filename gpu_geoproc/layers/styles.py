"""How results look when QGIS loads them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsClassificationQuantile,
    QgsColorRampLegendNodeSettings,
    QgsColorRampShader,
    QgsExpression,
    QgsFeatureRequest,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsGraduatedSymbolRenderer,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsRuleBasedRenderer,
    QgsSingleBandPseudoColorRenderer,
    QgsSymbol,
    QgsSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ..compute.arrays import Array
from ..runtime.errors import InputError
from .gdal_errors import reading

_VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
_AROUND = ("#d55e00", "#f0e442", "#009e73", "#0072b2", "#d55e00")
BLUE, RED, _GREY = "#0072b2", "#d55e00", "#bbbbbb"
OVERLAY_OPACITY = 0.75
_MOST_CLASSES = 2000
_MOST_SCANNED_CELLS = 30_000_000

# QGIS owns a post-processor's C++ half only, so the Python half is kept until it has run.
_waiting: set[_Styler] = set()


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Callable[[QgsMapLayer], None]) -> None:
        super().__init__()
        self._style = style

    def postProcessLayer(self, layer: QgsMapLayer, *_: object) -> None:
        _waiting.discard(self)
        self._style(layer)
        layer.triggerRepaint()


def on_loading(
    context: QgsProcessingContext, result: str, style: Callable[..., None], *settings: Any
) -> None:
    if context.willLoadLayerOnCompletion(result):
        _waiting.add(styler := _Styler(lambda layer: style(layer, *settings)))
        context.layerToLoadOnCompletionDetails(result).setPostProcessor(styler)


def surface(layer: QgsRasterLayer, unit: str = "") -> None:
    ramp(layer, _VIRIDIS, *value_range(layer), unit=unit)


def labels(layer: QgsRasterLayer, values: list[int], names: Sequence[str] = ()) -> None:
    if len(values) > _MOST_CLASSES:
        ramp(layer, _VIRIDIS, min(values), max(values))
    else:
        texts = names or map(str, values)
        classes = [
            QgsPalettedRasterRenderer.Class(value, distinct(number), text)
            for number, (value, text) in enumerate(zip(values, texts, strict=True))
        ]
        layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
    layer.setOpacity(OVERLAY_OPACITY)


def allocation(layer: QgsRasterLayer, values: Array) -> None:
    found = np.unique(values[~np.isnan(values)])
    if len(found) and (found == np.floor(found)).all():
        labels(layer, found.astype(np.int64).tolist())
    else:
        surface(layer)


def compass(layer: QgsRasterLayer) -> None:
    """0 and 360 are one direction, and have one colour."""
    ramp(layer, _AROUND, 0, 360)


def graduated(layer: QgsVectorLayer, field: str) -> None:
    """Five classes of equal count. Features with NULL are drawn grey, not left out."""
    # A Shapefile shortens names, so the field may be missing.
    if not layer.isSpatial() or layer.fields().lookupField(field) < 0:
        return
    if not (symbol := QgsSymbol.defaultSymbol(layer.geometryType())):
        return
    renderer = QgsGraduatedSymbolRenderer(field)
    renderer.setSourceSymbol(symbol.clone())
    renderer.setClassificationMethod(QgsClassificationQuantile())
    renderer.updateClasses(layer, len(_VIRIDIS))
    renderer.updateColorRamp(gradient(_VIRIDIS))
    if not renderer.ranges():
        return
    if any(
        layer.getFeatures(
            QgsFeatureRequest(
                QgsExpression(f"{QgsExpression.quotedColumnRef(field)} IS NULL")
            ).setLimit(1)
        )
    ):
        rules = QgsRuleBasedRenderer.convertFromRenderer(renderer)
        symbol.setColor(QColor(_GREY))
        rules.rootRule().appendChild(QgsRuleBasedRenderer.Rule(symbol, 0, 0, "ELSE", "None"))
        renderer = rules
    layer.setRenderer(renderer)


def clusters(layer: QgsVectorLayer, field: str, count: int, scale: float = 1) -> None:
    if count <= _MOST_CLASSES:
        categories(layer, field, [(n, distinct(n), str(n)) for n in range(count)], scale)


def zones(layer: QgsVectorLayer) -> None:
    if layer.renderer():
        layer.renderer().symbol().setOpacity(0.5)


def patchwork(layer: QgsVectorLayer) -> None:
    """A pale colour for each polygon, in the hues of `distinct`."""
    zones(layer)
    if layer.renderer():
        colour = QgsProperty.fromExpression("color_hsv((205 + 137.508 * abs($id)) % 360, 60, 90)")
        fill = layer.renderer().symbol().symbolLayer(0)
        fill.setDataDefinedProperty(QgsSymbolLayer.Property.FillColor, colour)


def value_range(layer: QgsRasterLayer) -> tuple[float, float]:
    """Not QGIS's statistics, which leave a file of them beside the raster."""
    try:
        with reading(layer.source()), gdal.Open(layer.source()) as dataset:
            is_large = dataset.RasterXSize * dataset.RasterYSize > _MOST_SCANNED_CELLS
            low, high = dataset.GetRasterBand(1).ComputeRasterMinMax(is_large)
    except InputError:  # No cell has data.
        return 0, 1
    return low, high


def gradient(colours: tuple[str, ...]) -> QgsGradientColorRamp:
    first, *inner, last = map(QColor, colours)
    stops = [QgsGradientStop(n / (len(colours) - 1), colour) for n, colour in enumerate(inner, 1)]
    return QgsGradientColorRamp(first, last, False, stops)


def ramp(
    layer: QgsRasterLayer, colours: tuple[str, ...], low: float, high: float, unit: str = ""
) -> None:
    high = high if high > low else low + max(abs(low), 1)
    function, shader = QgsColorRampShader(low, high, gradient(colours)), QgsRasterShader(low, high)
    function.setLabelPrecision(max(0, 2 - math.floor(math.log10(high - low))))
    function.classifyColorRamp(len(colours))
    if unit:
        legend = QgsColorRampLegendNodeSettings()
        legend.setSuffix(unit)
        function.setLegendSettings(legend)
    shader.setRasterShaderFunction(function)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(low)
    renderer.setClassificationMax(high)
    layer.setRenderer(renderer)


def distinct(number: int) -> QColor:
    """Hues a golden angle apart never repeat, and neighbours differ the most."""
    return QColor.fromHsv(int(205 + 137.508 * number) % 360, 190, 235 - 45 * (number % 3))


def categories(
    layer: QgsVectorLayer, expression: str, kinds: list[tuple[int, QColor, str]], scale: float
) -> None:
    """Features of no listed kind are drawn grey, not left out."""
    if not layer.isSpatial():
        return
    listed = []
    for value, colour, label in [*kinds, (None, QColor(_GREY), "None")]:
        symbol = QgsSymbol.defaultSymbol(layer.geometryType())
        symbol.setColor(colour)
        if layer.geometryType() == Qgis.GeometryType.Point:
            symbol.setSize(scale * symbol.size())
        elif layer.geometryType() == Qgis.GeometryType.Line:
            symbol.setWidth(scale * symbol.width())
        listed.append(QgsRendererCategory(value, symbol, label))
    layer.setRenderer(QgsCategorizedSymbolRenderer(expression, listed))
