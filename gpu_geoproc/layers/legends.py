"""How visibility results look when QGIS loads them: in classes that a report can print. Hidden
cells are clear, so that the map shows through, and those that were not analysed are grey."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from qgis.core import (
    Qgis,
    QgsColorRampShader,
    QgsPalLayerSettings,
    QgsRasterLayer,
    QgsRasterShader,
    QgsSingleBandPseudoColorRenderer,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtGui import QColor

from . import styles

_HIDDEN = QColor(255, 255, 255, 0)  # A layout's legend draws it opaque.
_NOT_ANALYSED = QColor(90, 90, 90, 140)
_WARM = ("#ffd23f", "#f0542d", "#7a0c8c")
_MOST_BANDS = 6
_HEIGHTS = (2, 10, 30, 100)
_VERTICAL_ANGLES, _HORIZONTAL_ANGLES = (0.25, 0.5, 1, 3, 10), (5, 15, 30, 60, 180)
_PERCENTAGES = (5, 25, 50, 75, 95)


def counts(layer: QgsRasterLayer, noun: str, most: int | None = None, band: int = 1) -> None:
    """By default `most` is the first band's greatest value."""
    most = max(int(most or styles.value_range(layer)[1]), 1)
    step = math.ceil(most / _MOST_BANDS)
    bands = {}
    for low in range(1, most + 1, step):
        high = min(low + step - 1, most)
        span = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        bands[high + 0.5] = f"{span} {noun}{'s' * (high > 1)}"
    _banded(layer, bands, band=band)


def ztv(layer: QgsRasterLayer, structures: int, has_hubs: bool) -> None:
    """A named style for each band, with the tips' in use."""
    manager = layer.styleManager()
    if has_hubs:
        counts(layer, "hub", structures, 2)
        manager.addStyleFromLayer("Hubs")
    _banded(layer, _spans(_VERTICAL_ANGLES, "°"), band=3)
    manager.addStyleFromLayer("Vertical angle")
    _banded(layer, _spans(_HORIZONTAL_ANGLES, "°"), "Hidden, or one tip", 4)
    manager.addStyleFromLayer("Horizontal angle")
    counts(layer, "tip", structures)
    manager.renameStyle(manager.currentStyle(), "Tips")


def horizon(layer: QgsRasterLayer) -> None:
    _banded(layer, {1: "Horizon"}, "Other ground")


def probabilities(layer: QgsRasterLayer) -> None:
    lows, highs = (0, *_PERCENTAGES), (*_PERCENTAGES, 100)
    # A share of exactly 5% is a little more than 0.05 in Float32.
    bands = {
        high / 100 + 1e-6: f"{low} to {high}% of runs"
        for low, high in zip(lows, highs, strict=True)
    }
    _banded(layer, bands, "Hidden in every run")


def heights(layer: QgsRasterLayer) -> None:
    _banded(layer, {0: "Seen on the ground", **_spans(_HEIGHTS, " m up")}, None)


def angles(layer: QgsRasterLayer) -> None:
    styles.ramp(layer, _WARM, *styles.value_range(layer), unit="°")
    layer.setOpacity(styles.OVERLAY_OPACITY)


def combinations(layer: QgsRasterLayer, names: Mapping[int, str]) -> None:
    """`names` has the codes above 0 that occur."""
    colours = [styles.distinct(number) for number in range(len(names))]
    _classes(layer, [(0, _HIDDEN, "Hidden"), *zip(names, colours, names.values(), strict=True)])


def sight_lines(layer: QgsVectorLayer) -> None:
    kinds = [(1, QColor(styles.BLUE), "Visible"), (0, QColor(styles.RED), "Blocked")]
    styles.categories(layer, 'to_int("visible")', kinds, 2)


def skyline_points(layer: QgsVectorLayer) -> None:
    kinds = [(0, QColor(styles.BLUE), "Horizon"), (1, QColor(styles.RED), "At the limit")]
    styles.categories(layer, 'to_int("at_limit")', kinds, 0.7)


def ranks(layer: QgsVectorLayer, field: str) -> None:
    settings = QgsPalLayerSettings()
    settings.fieldName, settings.dist = field, 1
    text = settings.format()
    text.buffer().setEnabled(True)
    settings.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))
    layer.setLabelsEnabled(True)


def _spans(limits: Sequence[float], unit: str) -> dict[float, str]:
    spans = {high: f"{low} to {high}{unit}" for low, high in pairwise([0, *limits])}
    return {**spans, math.inf: f"Over {limits[-1]}{unit}"}


def _banded(
    layer: QgsRasterLayer, bands: Mapping[float, str], zero: str | None = "Hidden", band: int = 1
) -> None:
    """`bands` gives each one's label by its greatest value."""
    ramp = styles.gradient(_WARM)
    colours = [ramp.color(place) for place in np.linspace(0, 1, len(bands)).tolist()]
    hidden = [(0.0, _HIDDEN, zero)] if zero else []
    _classes(layer, [*hidden, *zip(bands, colours, bands.values(), strict=True)], band)


def _classes(
    layer: QgsRasterLayer, classes: Sequence[tuple[float, QColor, str]], band: int = 1
) -> None:
    """No cell has the first class, which is there for the legend to explain no data."""
    items = [
        QgsColorRampShader.ColorRampItem(*c)
        for c in ((-1, _NOT_ANALYSED, "Not analysed"), *classes)
    ]
    high = max(limit for limit, *_ in classes if limit < math.inf)
    function = QgsColorRampShader(0, high, None, Qgis.ShaderInterpolationMethod.Discrete)
    function.setColorRampItemList(items)
    shader = QgsRasterShader(0, high)
    shader.setRasterShaderFunction(function)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), band, shader)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(high)
    renderer.setNodataColor(_NOT_ANALYSED)
    layer.setRenderer(renderer)
    layer.setOpacity(styles.OVERLAY_OPACITY)
