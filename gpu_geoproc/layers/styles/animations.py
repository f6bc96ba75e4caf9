"""Styles for results that change with time, set up for the temporal controller."""

from __future__ import annotations

from qgis.core import Qgis, QgsDateTimeRange, QgsProperty, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QDateTime
from qgis.PyQt.QtGui import QColor

from . import renderers

_INFERNO = ("#000004", "#57106e", "#bc3754", "#f98e09", "#fcffa4")
_MOST_SECONDS = 7000 * 31_557_600  # The controller's calendar ends with the year 9999.
_SPEEDS = ((0, "#b2182b", "Standing"), (1, "#f4a236", "27 km/h"), (2, "#1a9850", "54 km/h or more"))


def snapshots(
    layer: QgsRasterLayer, limits: tuple[float, float], start: QDateTime, seconds: float, unit: str
) -> None:
    """Animate a raster whose bands are `seconds` apart, with one ramp for them all.

    The last band is shown, and each holds from its own time until the next one's.
    """
    count = layer.bandCount()
    renderers.ramp(layer, _INFERNO, *limits, unit=f" {unit}".rstrip(), band=count)
    if count == 1:
        return
    if not 1 <= seconds <= _MOST_SECONDS / (count + 1):
        seconds = 1
    times = [start.addMSecs(round(1000 * seconds * band)) for band in range(count + 2)]
    # QGIS 3.40 would show a band a frame early, in the one that ends where the band begins.
    begins = [time.addMSecs(1) for time in times] if Qgis.versionInt() < 34400 else times
    temporal = layer.temporalProperties()
    temporal.setMode(Qgis.RasterTemporalMode.FixedRangePerBand)
    temporal.setFixedRangePerBand(
        {n: QgsDateTimeRange(begins[n], times[n + 1], True, False) for n in range(1, count + 1)}
    )
    temporal.setIsActive(True)


def vehicles(layer: QgsVectorLayer, seconds: int) -> None:
    """Animate vehicles by speed, each drawn to the right of its road, in its lane."""
    if not layer.isSpatial():
        return
    renderers.categories(layer, 'to_int(min("speed" / 27, 2))', _SPEEDS, 0.7)
    for number, kind in enumerate(layer.renderer().categories()):
        symbol = kind.symbol().clone()
        dot = symbol.symbolLayer(0)
        dot.setStrokeColor(QColor(0, 0, 0, 0))
        dot.setDataDefinedProperty(dot.Property.Angle, QgsProperty.fromField("azimuth"))
        aside = QgsProperty.fromExpression('array(0.8 + 1.2 / "lane", 0)')
        dot.setDataDefinedProperty(dot.Property.Offset, aside)
        layer.renderer().updateCategorySymbol(number, symbol)
    temporal = layer.temporalProperties()
    temporal.setMode(Qgis.VectorTemporalMode.FeatureDateTimeInstantFromField)
    temporal.setStartField("time")
    temporal.setDurationUnits(Qgis.TemporalUnit.Seconds)
    # A frame that starts where the last one ends must not show both.
    temporal.setFixedDuration(seconds - 0.01)
    temporal.setIsActive(True)
