"""Legends for visibility, radio, traffic and travel results, in classes that a report can print.

Hidden cells are clear, so that the map shows through, and those that were not analysed are grey.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from qgis.core import (
    Qgis,
    QgsColorRampLegendNodeSettings,
    QgsColorRampShader,
    QgsExpression,
    QgsPalLayerSettings,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtGui import QColor

from . import breaks, renderers

_HIDDEN = QColor(255, 255, 255, 0)  # A layout's legend draws it opaque.
_NOT_ANALYSED = QColor(90, 90, 90, 140)
_WARM = ("#ffd23f", "#f0542d", "#7a0c8c")
_SIGNAL = ("#3b4cc0", "#2a9fd6", "#35b779", "#e5e029", "#f98e09", "#d7191c")
_NO_SERVICE = "#2b1a3d"
_WEAK_DBM = -110
_DB_IN_CLASS = 10
_NO_LEVEL = -1e30
_CONGESTION = (
    (0, "#7f0000", "Under 25% of the speed limit"),
    (1, "#e34a33", "25 to 50%"),
    (2, "#f4a236", "50 to 75%"),
    (3, "#1a9850", "75% or more"),
)
_MOST_CLASSES = 8
_HEIGHTS = (2, 10, 30, 100)
_VERTICAL_ANGLES, _HORIZONTAL_ANGLES = (0.25, 0.5, 1, 3, 10), (5, 15, 30, 60, 180)
_PERCENTAGES = (5, 25, 50, 75, 95)


def counts(
    layer: QgsRasterLayer, noun: str, most: int | None = None, band: int = 1, zero: str = "Hidden"
) -> None:
    """Class a raster of counts up to `most`, which by default is the first band's greatest."""
    most = max(int(most or renderers.value_range(layer)[1]), 1)
    step = int(breaks.step_from(max(most / _MOST_CLASSES, 1)))
    classes = {}
    for low in range(1, most + 1, step):
        high = min(low + step - 1, most)
        span = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        classes[high + 0.5] = f"{span} {noun}s" if high > 1 else f"{span} {noun}"
    _draw_warm_classes(layer, classes, zero, band)


def sites(layer: QgsRasterLayer, by_signal: bool) -> None:
    counts(layer, "site", zero="Not served" if by_signal else "Hidden")


def ztv(layer: QgsRasterLayer, structures: int, has_hubs: bool) -> None:
    """Give each band of a ZTV a named style, and leave that of the tips in use."""
    if has_hubs:
        counts(layer, "hub", structures, 2)
        renderers.name_style(layer, "Hubs")
    _draw_warm_classes(layer, _range_labels(_VERTICAL_ANGLES, "°"), band=3)
    renderers.name_style(layer, "Vertical angle")
    _draw_warm_classes(layer, _range_labels(_HORIZONTAL_ANGLES, "°"), "Hidden, or one tip", 4)
    renderers.name_style(layer, "Horizontal angle")
    counts(layer, "tip", structures)
    renderers.name_style(layer, "Tips", is_in_use=True)


def horizon(layer: QgsRasterLayer) -> None:
    _draw_warm_classes(layer, {1: "Horizon"}, "Other ground")


def probabilities(layer: QgsRasterLayer) -> None:
    lows, highs = (0, *_PERCENTAGES), (*_PERCENTAGES, 100)
    # A share of exactly 5% is a little more than 0.05 in Float32.
    classes = {
        high / 100 + 1e-6: f"{low} to {high}% of runs"
        for low, high in zip(lows, highs, strict=True)
    }
    _draw_warm_classes(layer, classes, "Hidden in every run")


def heights(layer: QgsRasterLayer) -> None:
    _draw_warm_classes(layer, {0: "Seen on the ground", **_range_labels(_HEIGHTS, " m up")}, None)


def angles(layer: QgsRasterLayer) -> None:
    """Draw viewing angles with a ramp that leaves out the extremes.

    The few cells at an observer's feet lie at up to -90°, and would take the whole ramp.
    """
    low, high = renderers.usual_range(layer)
    renderers.ramp(layer, _WARM, low, high, unit="°")
    if high > low:
        shader = layer.renderer().shader().rasterShaderFunction()
        legend = QgsColorRampLegendNodeSettings(shader.legendSettings())
        legend.setMinimumLabel(f"{breaks.text(shader.minimumValue())}° or less")
        legend.setMaximumLabel(f"{breaks.text(shader.maximumValue())}° or more")
        shader.setLegendSettings(legend)
    layer.setOpacity(renderers.OVERLAY_OPACITY)


def combinations(layer: QgsRasterLayer, names: Mapping[int, str]) -> None:
    """Give each combination of groups a colour. `names` labels the codes above 0 that occur."""
    colours = [renderers.distinct_colour(number) for number in range(len(names))]
    _draw_classes(
        layer, [(0, _HIDDEN, "Hidden"), *zip(names, colours, names.values(), strict=True)]
    )


def signal_levels(layer: QgsRasterLayer, threshold: float | None) -> None:
    """Class a raster of signal levels in dBm, and leave it clear under the threshold."""
    lows, colours, labels = zip(*_signal_classes(threshold), strict=True)
    # QGIS's classes include their upper limit, and these include their lower one.
    highs = [low - 1e-6 for low in lows[1:]] + [math.inf]
    shown = [_HIDDEN if threshold is not None else colours[0], *colours[1:]]
    _draw_classes(layer, list(zip(highs, shown, labels, strict=True)), nothing=_NO_LEVEL)


def receivers(layer: QgsVectorLayer, field: str, threshold: float | None) -> None:
    classes = _signal_classes(threshold)
    name = QgsExpression.quotedColumnRef(field)
    rank = " + ".join(f"to_int({name} >= {low!r})" for low, *_ in classes[1:])
    kinds = [(number, colour, label) for number, (_, colour, label) in enumerate(classes)]
    renderers.categories(layer, rank, kinds, 1.2, "No level")


def _signal_classes(threshold: float | None) -> list[tuple[float, QColor, str]]:
    """Return the lowest level, the colour and the label of each class of signal."""
    first = _WEAK_DBM if threshold is None else threshold
    # Only the threshold itself, which the user chose, need not be a multiple of 5.
    base = 5 * round(first / 5)
    lows = [first, *(base + _DB_IN_CLASS * number for number in range(1, len(_SIGNAL)))]
    labels = [f"{low:g} to {high:g} dBm" for low, high in pairwise(lows)]
    colours = map(QColor, _SIGNAL)
    return [
        (-math.inf, QColor(_NO_SERVICE), f"Under {first:g} dBm"),
        *zip(lows, colours, [*labels, f"{lows[-1]:g} dBm or more"], strict=True),
    ]


def congestion(layer: QgsVectorLayer) -> None:
    """Class roads by their share of the speed limit, with each direction drawn on its right."""
    if not layer.isSpatial():
        return
    # A Shapefile shortens the name speed_share.
    share = next(name for name in layer.fields().names()[::-1] if name.startswith("speed_sh"))
    quarter = f'to_int(min(floor(4 * "{share}"), 3))'
    renderers.categories(layer, quarter, _CONGESTION, 2, "No traffic")
    for number, kind in enumerate(layer.renderer().categories()):
        symbol = kind.symbol().clone()
        symbol.setWidth((1.1, 0.8, 0.55, 0.35, 0.2)[number])
        symbol.symbolLayer(0).setOffset(symbol.width() / 2)
        symbol.symbolLayer(0).setRenderingPass(len(_CONGESTION) - number)
        layer.renderer().updateCategorySymbol(number, symbol)
    layer.renderer().setUsingSymbolLevels(True)


def bands(layer: QgsVectorLayer, field: str, costs: Sequence[float], unit: str) -> None:
    """Draw service areas, or their roads, with a class for each band from light to dark."""
    colours = renderers.shades(_WARM, len(costs))
    kinds = [
        (high, colour, f"{breaks.text(low)} to {breaks.text(high)} {unit}")
        for (low, high), colour in zip(pairwise([0, *costs]), colours, strict=True)
    ]
    renderers.categories(layer, QgsExpression.quotedColumnRef(field), kinds, 1.5)
    if layer.geometryType() == Qgis.GeometryType.Polygon:
        # An outline would draw each thin cut along a road that is out of reach.
        for symbol in layer.renderer().symbols(QgsRenderContext()):
            symbol.symbolLayer(0).setStrokeColor(_HIDDEN)
        layer.setOpacity(0.6)


def network_parts(layer: QgsVectorLayer) -> None:
    kinds = [
        (0, "#8c96a0", "Main network"),
        (1, renderers.BLUE, "Island"),
        (2, renderers.RED, "Scrap"),
    ]
    renderers.categories(layer, "array_find(array('main', 'island', 'scrap'), \"kind\")", kinds, 2)


def sight_lines(layer: QgsVectorLayer) -> None:
    kinds = [(1, renderers.BLUE, "Visible"), (0, renderers.RED, "Blocked")]
    renderers.categories(layer, 'to_int("visible")', kinds, 2)


def skyline_points(layer: QgsVectorLayer) -> None:
    kinds = [(0, renderers.BLUE, "Horizon"), (1, renderers.RED, "At the limit")]
    renderers.categories(layer, 'to_int("at_limit")', kinds, 0.7)


def ranks(layer: QgsVectorLayer, field: str) -> None:
    """Label each site with its rank."""
    settings = QgsPalLayerSettings()
    settings.fieldName = field
    settings.dist = 1
    text = settings.format()
    text.buffer().setEnabled(True)
    settings.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))
    layer.setLabelsEnabled(True)


def _range_labels(limits: Sequence[float], unit: str) -> dict[float, str]:
    spans = {high: f"{low} to {high}{unit}" for low, high in pairwise([0, *limits])}
    return {**spans, math.inf: f"Over {limits[-1]}{unit}"}


def _draw_warm_classes(
    layer: QgsRasterLayer, classes: Mapping[float, str], zero: str | None = "Hidden", band: int = 1
) -> None:
    """Draw `classes`, which map upper limits to labels, and a clear class labelled `zero`."""
    colours = renderers.shades(_WARM, len(classes))
    hidden = [(0.0, _HIDDEN, zero)] if zero else []
    _draw_classes(layer, [*hidden, *zip(classes, colours, classes.values(), strict=True)], band)


def _draw_classes(
    layer: QgsRasterLayer,
    classes: Sequence[tuple[float, QColor, str]],
    band: int = 1,
    nothing: float = -1,
) -> None:
    """Draw a raster in discrete classes, each an (upper limit, colour, label).

    No cell has the value `nothing`, whose class is there for the legend to explain no data.
    """
    items = [
        QgsColorRampShader.ColorRampItem(*c)
        for c in ((nothing, _NOT_ANALYSED, "Not analysed"), *classes)
    ]
    limits = [limit for limit, *_ in classes if limit < math.inf]
    low, high = min(0, *limits), max(limits)
    function = QgsColorRampShader(low, high, None, Qgis.ShaderInterpolationMethod.Discrete)
    function.setColorRampItemList(items)
    renderer = renderers.pseudocolour(layer, function, band)
    renderer.setNodataColor(_NOT_ANALYSED)
    layer.setRenderer(renderer)
    layer.setOpacity(renderers.OVERLAY_OPACITY)
