"""Writes horizons as points, lines and panoramas."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from html import escape

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute._arrays import Array
from ...compute.viewshed import Skylines
from ...layers.vector.columns import BOOLEAN, field_with_unit, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ..base.charts import COLOURS, Chart, page, ticks
from ._points import ScenePoints, points_as_wkb
from ._scene import Scene

MOST_PANORAMAS = 100
_MOST_AZIMUTHS_DRAWN = 4000
_COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW", "N"]
_MEASURES = {"azimuth": "°", "altitude": "°", "distance": "m", "elevation": "m"}


@dataclass(frozen=True)
class SkylineSummary:
    """The totals of the skylines that were written."""

    observers: int
    rays_at_limit: int
    rays_without_terrain: int
    panoramas: list[str]
    """The report's section for each of the first `MOST_PANORAMAS` observers, in HTML."""

    def html(self) -> str:
        return page(
            "Skylines",
            f"<p>{len(self.panoramas):,} of {self.observers:,} observer(s). Altitudes are above "
            "level, and azimuths are from true north. Terrain beyond the range or the DEM is not "
            "known. At the limit, it is likely to raise the horizon.</p>"
            f"{''.join(self.panoramas)}",
        )


def write_skylines(
    points: Destination,
    lines: Destination | None,
    blocks: Iterable[Skylines],
    scene: Scene,
    observers: ScenePoints,
    id_field: QgsField,
    *,
    with_panoramas: bool,
) -> SkylineSummary:
    """Write a point for each observer and azimuth, and optionally a line for each observer.

    `id_field` is the field that the observers' labels were read from.
    """
    id_field = renamed(id_field, "observer")
    fields = unique_fields(
        id_field,
        *(field_with_unit(name, unit) for name, unit in _MEASURES.items()),
        *(QgsField(name, BOOLEAN) for name in ("at_limit", "over_void")),
    )
    point_schema = Schema(fields, Qgis.WkbType.Point, scene.space.crs)
    line_schema = Schema(unique_fields(id_field), Qgis.WkbType.MultiLineString, scene.space.crs)
    names = observers.names if with_panoramas else []
    panoramas: list[str] = []
    count = at_limit = without_terrain = 0
    with ExitStack() as files:
        write = files.enter_context(points.open(point_schema))
        write_lines = files.enter_context(lines.open(line_schema)) if lines else None
        for found in blocks:
            places = np.stack(scene.terrain.grid.centres(found.rows, found.columns), axis=-1)
            ids = observers.labels[found.observers.repeat(places.shape[1])]
            measures = found.azimuths, found.altitudes, found.distances, found.elevations
            flags = found.at_limit.ravel(), found.over_void.ravel()
            columns = [ids, *(nullable(table.ravel()) for table in measures), *flags]
            write(points_as_wkb(places.reshape(-1, 2)), columns)
            if write_lines:
                outlines = wkb.Wkb.from_bytes(map(_horizon_line, places))
                write_lines(outlines, [observers.labels[found.observers]])
            if with_panoramas:
                for row, observer in enumerate(found.observers[: MOST_PANORAMAS - len(panoramas)]):
                    panoramas.append(_panorama(names[observer], found, row))
            count += len(found.observers)
            at_limit += int(found.at_limit.sum())
            without_terrain += int(np.isnan(found.altitudes).sum())
    return SkylineSummary(count, at_limit, without_terrain, panoramas)


def _horizon_line(places: Array) -> bytes | None:
    """Return the WKB of a closed horizon, or of a part for each run of azimuths that have one."""
    is_missing = np.isnan(places[:, 0])
    places = np.roll(places, -is_missing.argmax(), axis=0)
    places = np.vstack([places, places[:1]])
    runs = np.split(places, np.flatnonzero(np.isnan(places[:, 0])))
    parts = [part for run in runs if len(part := run[~np.isnan(run[:, 0])]) > 1]
    lines = b"".join(wkb.header(wkb.LINESTRING, len(part)) + part.tobytes() for part in parts)
    return wkb.header(wkb.MULTILINESTRING, len(parts)) + lines if parts else None


def _panorama(name: str, found: Skylines, row: int) -> str:
    """Return the report's section on one observer, with a chart of altitude against azimuth."""
    heading = f"<section><h2>Observer {escape(name)}</h2>"
    if np.isnan(found.altitudes[row]).all():
        return f"{heading}<p>No terrain is in range.</p></section>"
    count = found.azimuths.shape[1]
    # The first azimuth is drawn again at 360 degrees.
    shown = np.append(np.arange(0, count, 1 + count // _MOST_AZIMUTHS_DRAWN), 0)
    azimuths = np.append(found.azimuths[row, shown[:-1]], 360)
    altitudes = found.altitudes[row, shown]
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
