"""Renderers that results are loaded with: colour ramps, graduated classes and categories."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsBasicNumericFormat,
    QgsCategorizedSymbolRenderer,
    QgsClassificationQuantile,
    QgsColorRampLegendNodeSettings,
    QgsColorRampShader,
    QgsExpression,
    QgsFeatureRenderer,
    QgsFeatureRequest,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsGraduatedSymbolRenderer,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsRendererRange,
    QgsRuleBasedRenderer,
    QgsSingleBandPseudoColorRenderer,
    QgsSymbol,
    QgsSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType
from qgis.PyQt.QtGui import QColor

from ...compute._arrays import Array
from ...runtime.errors import InputError
from ..gdal_errors import reading
from . import breaks

# Every result that shows distances takes this ramp, with the near end first.
_VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
_HEAT = ("#fff3b8", "#fcb44f", "#e8552d", "#9c1a5b", "#2c0a4f")
_DIVERGING = ("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b")
_CYCLIC = ("#d55e00", "#f0e442", "#009e73", "#0072b2", "#d55e00")
BLUE, RED, _GREY = "#0072b2", "#d55e00", "#bbbbbb"
OVERLAY_OPACITY = 0.75
_MOST_CLASSES, _MOST_RINGS = 2000, 12
_INSIDE_RINGS = "Farther inside"
_MOST_SCANNED_CELLS = 30_000_000


def surface(layer: QgsRasterLayer, unit: str = "") -> None:
    ramp(layer, _VIRIDIS, *value_range(layer), unit=unit)


def surfaces(layer: QgsRasterLayer, names: Sequence[str]) -> None:
    """Give each band a named style with its own ramp, and leave the first in use."""
    for band, name in reversed(list(enumerate(names, 1))):
        ramp(layer, _VIRIDIS, *value_range(layer, band), unit=f" ({name})", band=band)
        name_style(layer, name, is_in_use=band == 1)


def name_style(layer: QgsMapLayer, name: str, is_in_use: bool = False) -> None:
    """Save a layer's present look as a named style, in place of any that has that name."""
    manager = layer.styleManager()
    if manager.currentStyle() == name:
        manager.renameStyle(name, f"{name} (in use)")
    manager.removeStyle(name)
    if is_in_use:
        manager.renameStyle(manager.currentStyle(), name)
    else:
        manager.addStyleFromLayer(name)


def uncertainty(layer: QgsRasterLayer) -> None:
    ramp(layer, _HEAT, *value_range(layer))


def heat(layer: QgsRasterLayer, unit: str) -> None:
    ramp(layer, _HEAT, *value_range(layer), unit=unit)
    layer.setOpacity(OVERLAY_OPACITY)


def labels(layer: QgsRasterLayer, values: list[int], names: Sequence[str] = ()) -> None:
    """Give each value of a raster its own colour, or use a ramp if there are too many."""
    if len(values) > _MOST_CLASSES:
        ramp(layer, _VIRIDIS, min(values), max(values))
    else:
        texts = names or map(str, values)
        classes = [
            QgsPalettedRasterRenderer.Class(value, distinct_colour(number), text)
            for number, (value, text) in enumerate(zip(values, texts, strict=True))
        ]
        layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
    layer.setOpacity(OVERLAY_OPACITY)


def allocation(layer: QgsRasterLayer, values: Array) -> None:
    """Draw the nearest source's value: as categories if all are whole, or else as a surface."""
    found = np.unique(values[~np.isnan(values)])
    if len(found) and (found == np.floor(found)).all():
        labels(layer, found.astype(np.int64).tolist())
    else:
        surface(layer)


def compass(layer: QgsRasterLayer) -> None:
    """Draw directions with a cyclic ramp, in which 0 and 360 have one colour."""
    _ramp_through(layer, _CYCLIC, range(0, 361, 90), "°")


def residuals(layer: QgsVectorLayer, field: str) -> None:
    """Draw residuals in classes that are mirrored round 0, from the quintiles of their sizes."""
    if not (sizes := _quintiles(layer, field, "abs({})")):
        return
    limits = breaks.rounded([0, sizes[1], sizes[3], sizes[-1]])
    limits = sorted({sign * limit for limit in limits if limit for sign in (-1, 1)}) or [0, 0]
    missing = "No estimate" if _has_null(layer, field) else None
    _draw_ranges(layer, field, limits, "", missing, _DIVERGING)


def graduated(layer: QgsVectorLayer, field: str, missing: str, unit: str = "") -> None:
    """Draw a field in five classes of about equal counts, and label its NULLs `missing`."""
    if not _can_show(layer, field):
        return
    has_null = _has_null(layer, field)
    # In choosing classes QGIS counts a field's NULL as 0, but leaves out an expression's.
    quintiles = _quintiles(layer, field, "{} + 0" if has_null else "{}")
    classed(layer, field, quintiles, missing if has_null else None, unit)


def classed(
    layer: QgsVectorLayer, field: str, limits: Sequence[float], missing: str | None, unit: str
) -> None:
    """Draw a field in classes that break at round numbers near these limits.

    The first and last limits must span all the values.
    """
    if limits and _can_show(layer, field):
        are_whole = layer.fields().field(field).type() != QMetaType.Type.Double
        _draw_ranges(
            layer, field, breaks.rounded(limits, are_whole), unit, missing, _VIRIDIS, are_whole
        )


def _can_show(layer: QgsVectorLayer, field: str) -> bool:
    # A Shapefile shortens names, so the field may be missing.
    has_symbol = QgsSymbol.defaultSymbol(layer.geometryType()) is not None
    return bool(layer.isSpatial() and has_symbol and layer.fields().lookupField(field) >= 0)


def _quintiles(layer: QgsVectorLayer, field: str, formula: str) -> list[float]:
    """Return the six limits of a formula of the field, or none if it has no values."""
    if not _can_show(layer, field):
        return []
    values = field if formula == "{}" else formula.format(QgsExpression.quotedColumnRef(field))
    spans, _ = QgsClassificationQuantile().classesV2(layer, values, len(_VIRIDIS))
    return [spans[0].lowerBound(), *(span.upperBound() for span in spans)] if spans else []


def _draw_ranges(
    layer: QgsVectorLayer,
    values: str,
    limits: Sequence[float],
    unit: str,
    missing: str | None,
    colours: tuple[str, ...],
    are_whole: bool = False,
) -> None:
    """Draw a field or an expression in graduated classes between these limits.

    With a label for `missing`, features with NULL are drawn grey, beneath the others.
    """
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    spans: list[QgsRendererRange] = []
    for low, high in pairwise(limits):
        # A class holds its upper limit, so the next whole number starts the next one.
        first = math.floor(low) + 1 if are_whole and spans else low
        ends = " to ".join(dict.fromkeys(map(breaks.text, (first, high))))
        spans.append(QgsRendererRange(low, high, symbol.clone(), f"{ends} {unit}".rstrip()))
    renderer = QgsGraduatedSymbolRenderer(values, spans)
    renderer.setSourceSymbol(symbol.clone())
    renderer.setClassificationMethod(QgsClassificationQuantile())
    renderer.updateColorRamp(_gradient(colours))
    rules = QgsRuleBasedRenderer.convertFromRenderer(renderer) if missing else None
    if rules is None:
        layer.setRenderer(renderer)
        return
    for rule in rules.rootRule().children():
        rule.symbol().symbolLayer(0).setRenderingPass(1)
    symbol.setColor(QColor(_GREY))
    rules.rootRule().appendChild(QgsRuleBasedRenderer.Rule(symbol, 0, 0, "ELSE", missing))
    layer.setRenderer(rules)


def _has_null(layer: QgsVectorLayer, field: str) -> bool:
    is_null = QgsExpression(f"{QgsExpression.quotedColumnRef(field)} IS NULL")
    return any(layer.getFeatures(QgsFeatureRequest(is_null).setLimit(1)))


def clusters(layer: QgsVectorLayer, field: str, count: int, scale: float = 1) -> None:
    if count <= _MOST_CLASSES:
        kinds = [(n, distinct_colour(n), f"Cluster {n}") for n in range(count)]
        categories(layer, field, kinds, scale, "Not clustered" if _has_null(layer, field) else None)


def zones(layer: QgsVectorLayer) -> None:
    """Draw polygons half transparent, in a single symbol."""
    if not layer.renderer():
        return
    if layer.renderer().type() != "singleSymbol":  # The result that this replaces left it.
        layer.setRenderer(QgsFeatureRenderer.defaultRenderer(layer.geometryType()))
        layer.setOpacity(1)
    layer.renderer().symbol().setOpacity(0.5)


def rings(layer: QgsVectorLayer, field: str, unit: str) -> None:
    """Draw a multi-ring buffer, with a class for each distance if they are few and round.

    Inward rings have distances below 0, and what is left inside them has 0.
    """
    if not _can_show(layer, field):
        return
    values = layer.uniqueValues(layer.fields().lookupField(field), _MOST_RINGS + 1)
    found = sorted((x for x in values if isinstance(x, float)), key=lambda x: abs(x) or math.inf)
    if len(found) <= _MOST_RINGS and all(math.isclose(x, float(f"{x:.5g}")) for x in found):
        kinds = [
            (x, colour, f"To {breaks.text(x)} {unit}" if x else _INSIDE_RINGS)
            for x, colour in zip(found, shades(_VIRIDIS, len(found)), strict=True)
        ]
        categories(layer, field, kinds, 1)
    elif min(found) > 0:
        graduated(layer, field, "No distance", unit)
    elif sizes := _quintiles(layer, field, size := "abs(nullif({}, 0))"):
        sized = size.format(QgsExpression.quotedColumnRef(field))
        _draw_ranges(layer, sized, breaks.rounded(sizes), unit, _INSIDE_RINGS, _VIRIDIS)
    layer.setOpacity(0.6)


def patchwork(layer: QgsVectorLayer) -> None:
    """Give each polygon a pale colour, in the hues of `distinct_colour`."""
    zones(layer)
    if layer.renderer():
        colour = QgsProperty.fromExpression("color_hsv((205 + 137.508 * abs($id)) % 360, 60, 90)")
        fill = layer.renderer().symbol().symbolLayer(0)
        fill.setDataDefinedProperty(QgsSymbolLayer.Property.FillColor, colour)


def value_range(layer: QgsRasterLayer, band: int = 1) -> tuple[float, float]:
    """Return a band's least and greatest values, which are estimates for a large raster.

    QGIS's statistics are not used, since they leave a file beside the raster.
    """
    try:
        with reading(layer.source()), gdal.Open(layer.source()) as dataset:
            is_large = dataset.RasterXSize * dataset.RasterYSize > _MOST_SCANNED_CELLS
            low, high = dataset.GetRasterBand(band).ComputeRasterMinMax(is_large)
    except InputError:  # No cell has data.
        return 0, 1
    return low, high


def usual_range(layer: QgsRasterLayer) -> tuple[float, float]:
    """Return the 2nd and 98th percentiles of the first band, from up to a million cells."""
    with reading(layer.source()), gdal.Open(layer.source()) as dataset:
        band = dataset.GetRasterBand(1)
        cells = band.ReadAsArray(buf_xsize=min(band.XSize, 1000), buf_ysize=min(band.YSize, 1000))
        cells = cells[np.isfinite(cells) & (cells != band.GetNoDataValue())]
    low, high = np.percentile(cells, [2, 98]).tolist() if len(cells) else value_range(layer)
    return low, high


def _gradient(colours: tuple[str, ...]) -> QgsGradientColorRamp:
    first, *inner, last = map(QColor, colours)
    stops = [QgsGradientStop(n / (len(colours) - 1), colour) for n, colour in enumerate(inner, 1)]
    return QgsGradientColorRamp(first, last, False, stops)


def shades(colours: tuple[str, ...], count: int) -> list[QColor]:
    """Return `count` evenly spaced colours of the gradient through `colours`."""
    return list(map(_gradient(colours).color, np.linspace(0, 1, count).tolist()))


def ramp(
    layer: QgsRasterLayer,
    colours: tuple[str, ...],
    low: float,
    high: float,
    unit: str = "",
    band: int = 1,
) -> None:
    """Draw a band with a colour ramp, between round numbers that span `low` and `high`."""
    is_one_value = high - low <= 1e-12 * abs(low)
    limits = breaks.even(low, low + max(abs(low), 1) if is_one_value else high)
    _ramp_through(layer, colours, limits, unit, band)


def _ramp_through(
    layer: QgsRasterLayer,
    colours: tuple[str, ...],
    limits: Sequence[float],
    unit: str,
    band: int = 1,
) -> None:
    low, high = limits[0], limits[-1]
    function = QgsColorRampShader(low, high, _gradient(colours))
    decimals = max(0, -math.floor(math.log10((limits[1] - low) * 1.01)))
    function.setLabelPrecision(decimals)
    function.setColorRampItemList(
        [
            QgsColorRampShader.ColorRampItem(limit, shade, f"{breaks.text(limit)}{unit}")
            for limit, shade in zip(limits, shades(colours, len(limits)), strict=True)
        ]
    )
    numbers = QgsBasicNumericFormat()
    numbers.setNumberDecimalPlaces(decimals)
    legend = QgsColorRampLegendNodeSettings()
    legend.setNumericFormat(numbers)
    legend.setSuffix(unit)
    function.setLegendSettings(legend)
    layer.setRenderer(pseudocolour(layer, function, band))


def pseudocolour(
    layer: QgsRasterLayer, function: QgsColorRampShader, band: int
) -> QgsSingleBandPseudoColorRenderer:
    """Return a renderer that draws one band with a shader function, over that function's range."""
    low, high = function.minimumValue(), function.maximumValue()
    shader = QgsRasterShader(low, high)
    shader.setRasterShaderFunction(function)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), band, shader)
    renderer.setClassificationMin(low)
    renderer.setClassificationMax(high)
    return renderer


def distinct_colour(number: int) -> QColor:
    """Return the colour of a numbered category.

    Hues a golden angle apart never repeat, and neighbours differ the most.
    """
    return QColor.fromHsv(int(205 + 137.508 * number) % 360, 190, 235 - 45 * (number % 3))


def categories(
    layer: QgsVectorLayer,
    expression: str,
    kinds: Sequence[tuple[float, QColor | str, str]],
    scale: float,
    others: str | None = None,
) -> None:
    """Draw an expression's values in `kinds`, each a (value, colour, label).

    `scale` multiplies a point's size or a line's width. With a label for `others`, features of no
    listed kind are drawn grey.
    """
    if not layer.isSpatial():
        return
    rest = [(None, _GREY, others)] if others else []
    listed = []
    for value, colour, label in [*kinds, *rest]:
        symbol = QgsSymbol.defaultSymbol(layer.geometryType())
        symbol.setColor(QColor(colour))
        if layer.geometryType() == Qgis.GeometryType.Point:
            symbol.setSize(scale * symbol.size())
        elif layer.geometryType() == Qgis.GeometryType.Line:
            symbol.setWidth(scale * symbol.width())
        listed.append(QgsRendererCategory(value, symbol, label))
    layer.setRenderer(QgsCategorizedSymbolRenderer(expression, listed))
