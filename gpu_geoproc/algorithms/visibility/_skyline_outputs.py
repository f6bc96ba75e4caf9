"""Writes horizons as points, lines and panoramas."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from html import escape

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute._arrays import Array
from ...compute.viewshed import Skylines
from ...layers.vector.columns import BOOLEAN, measured, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ..base.charts import COLOURS, Chart, page, ticks
from ._point_layers import located
from ._scene import Scene, ScenePoints

MOST_PANORAMAS = 100
_COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW", "N"]
_MEASURES = {"azimuth": "°", "altitude": "°", "distance": "m", "elevation": "m"}


class SkylineWriter:
    """The observers' labels are of `id_field`. The counts are of what has been written."""

    def __init__(
        self, scene: Scene, id_field: QgsField, observers: ScenePoints, has_report: bool
    ) -> None:
        self._scene, self._labels, self._has_report = scene, observers.labels, has_report
        self._names = observers.names if has_report else []
        self._id_field = renamed(id_field, "observer")
        self._panoramas: list[str] = []
        self.observers = self.at_limit = self.missing = 0

    def write(
        self, blocks: Iterable[Skylines], points: Destination, lines: Destination | None
    ) -> None:
        grid, crs = self._scene.terrain.grid, self._scene.space.crs
        fields = unique_fields(
            self._id_field,
            *(measured(name, unit) for name, unit in _MEASURES.items()),
            *(QgsField(name, BOOLEAN) for name in ("at_limit", "over_void")),
        )
        outline = Schema(unique_fields(self._id_field), Qgis.WkbType.MultiLineString, crs)
        with ExitStack() as files:
            write = files.enter_context(points.open(Schema(fields, Qgis.WkbType.Point, crs)))
            write_line = lines and files.enter_context(lines.open(outline))
            for found in blocks:
                places = np.stack(grid.centres(found.rows, found.columns), axis=-1)
                ids = self._labels[found.observers.repeat(places.shape[1])]
                measures = found.azimuths, found.altitudes, found.distances, found.elevations
                flags = found.at_limit.ravel(), found.over_void.ravel()
                columns = [ids, *(nullable(table.ravel()) for table in measures), *flags]
                write(located(places.reshape(-1, 2)), columns)
                if write_line:
                    outlines = wkb.Wkb.from_bytes(map(_outline, places))
                    write_line(outlines, [self._labels[found.observers]])
                self._note(found)

    def _note(self, found: Skylines) -> None:
        room = self._has_report * MOST_PANORAMAS - len(self._panoramas)
        for row, observer in enumerate(found.observers[:room]):
            self._panoramas.append(_panorama(self._names[observer], found, row))
        self.observers += len(found.observers)
        self.at_limit += int(found.at_limit.sum())
        self.missing += int(np.isnan(found.altitudes).sum())

    def html(self) -> str:
        return page(
            "Skylines",
            f"<p>{len(self._panoramas):,} of {self.observers:,} observer(s). Altitudes are above "
            "level, and azimuths are from true north. Terrain beyond the range or the DEM is not "
            "known. At the limit, it is likely to raise the horizon.</p>"
            f"{''.join(self._panoramas)}",
        )


def _outline(places: Array) -> bytes | None:
    """A closed ring, or a part for each run of azimuths that have a horizon."""
    is_missing = np.isnan(places[:, 0])
    places = np.roll(places, -is_missing.argmax(), axis=0)
    places = np.vstack([places, places[:1]])
    runs = np.split(places, np.flatnonzero(np.isnan(places[:, 0])))
    parts = [part for run in runs if len(part := run[~np.isnan(run[:, 0])]) > 1]
    lines = b"".join(wkb.header(wkb.LINESTRING, len(part)) + part.tobytes() for part in parts)
    return wkb.header(wkb.MULTILINESTRING, len(parts)) + lines if parts else None


def _panorama(name: str, found: Skylines, row: int) -> str:
    heading = f"<section><h2>Observer {escape(name)}</h2>"
    if np.isnan(found.altitudes[row]).all():
        return f"{heading}<p>No terrain is in range.</p></section>"
    shown = np.append(np.arange(0, found.azimuths.shape[1], 1 + found.azimuths.shape[1] // 4000), 0)
    azimuths, altitudes = (
        np.append(found.azimuths[row, shown[:-1]], 360),
        found.altitudes[row, shown],
    )
    margin = max(float(np.nanmax(altitudes) - np.nanmin(altitudes)) / 10, 0.05)
    heights = ticks(np.r_[altitudes, np.nanmin(altitudes) - margin, 0])
    turns = np.arange(0, 361, 45)
    labels = [f"{point} {turn}°" for point, turn in zip(_COMPASS, turns, strict=True)]
    chart = Chart(turns, heights, ("Azimuth", "Altitude (°)"), (900, 200), labels)
    chart.area(azimuths, altitudes, "#dfe7d5")
    chart.line([0, 360], [0, 0], "#888", dashed=True)
    chart.line(azimuths, altitudes, COLOURS[0])
    chart.key("Horizon", COLOURS[0])
    if (at_limit := found.at_limit[row, shown]).any():
        chart.line(azimuths, np.where(at_limit, altitudes, np.nan), COLOURS[1])
        chart.key("At the limit", COLOURS[1])
    top = np.nanargmax(found.altitudes[row])
    return (
        f"{heading}<p>The horizon is highest at azimuth {found.azimuths[row, top]:g}°: "
        f"{found.altitudes[row, top]:.2f}°, {found.distances[row, top]:,.0f} m away.</p>"
        f"{chart.svg()}</section>"
    )
