"""Checks and writes the sight lines between observers and targets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from qgis.core import Qgis, QgsField, QgsFields

from ...compute import wkb
from ...compute._arrays import Array
from ...compute._visibility.radio.model import is_modelled
from ...compute.viewshed import Links, Network
from ...layers.vector.columns import BOOLEAN, field_with_unit, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ._points import ScenePoints
from ._profiles import MOST_PROFILES, ProfileCharts
from ._scene import Scene
from ._warnings import OFF_TERRAIN

# These are the names and units of fields. A coordinate has no unit.
_MEASURES = {"distance": "m", "angle": "°", "clearance": "m"}
_MEASURES |= {"block_dist": "m", "block_x": "", "block_y": ""}
_DETAILS = {"azimuth": "°", "start_elev": "m", "end_elev": "m"}
_DETAILS |= {"clear_dist": "m", "clear_x": "", "clear_y": ""}
_LOSSES = ("free_space", "diffraction", "path_loss")
_LEAST_ROW_BYTES = 200
_LINES_WORTH_SAMPLING = 1_000_000


@dataclass(frozen=True)
class SightLineEnds:
    """The observers and the targets between which sight lines are drawn."""

    observers: ScenePoints
    targets: ScenePoints

    def own_targets(self) -> list[int]:
        """Return each observer's index among the targets, or -1, for points from one layer.

        A line gives many points, so both the feature and the place must match.
        """
        keys = zip(self.targets.features.ids, *self.targets.xy.T, strict=True)
        rows = {key: row for row, key in enumerate(keys)}
        wanted = zip(self.observers.features.ids, *self.observers.xy.T, strict=True)
        return [rows.get(key, -1) for key in wanted]


@dataclass(frozen=True)
class LinkTable:
    """What the layer of sight lines holds."""

    observer_field: QgsField
    target_field: QgsField
    fresnel_share: float | None
    """The share of the first Fresnel radius to keep clear, or None if no frequency is set."""
    visible_only: bool


@dataclass(frozen=True)
class LinkSummary:
    """The totals of all sight lines, with the blocked ones even if those were not written."""

    count: int
    blocked: int
    without_clearance: int
    """The number of visible lines that do not keep the Fresnel share clear."""
    longest: float
    profiles: list[str]
    """The report's section for each of the first `MOST_PROFILES` lines written, in HTML."""


def warn_of_radio_limits(ends: SightLineEnds, monitor: Monitor) -> None:
    """Warn of frequencies and target heights for which the radio model does not hold."""
    megahertz = ends.observers.settings["frequency"]
    ends.observers.warn(
        monitor,
        (megahertz > 0) & ~is_modelled(megahertz),
        "observer(s) have a frequency outside 30 to 50,000 MHz, and their lines get no loss",
        "It is in MHz, so 5.8 GHz is 5800.",
    )
    if is_modelled(megahertz).any():
        ends.targets.warn(
            monitor,
            ends.targets.settings["height"] < 1,
            "target(s) are under 1 m above the ground, where the radio model begins",
            "Give their antennas' height in TARGET_HEIGHT.",
        )


def warn_of_unusable_ends(ends: SightLineEnds, network: Network, monitor: Monitor) -> None:
    ends.observers.warn_skipped(monitor, ~network.usable_observers, f"observer(s) {OFF_TERRAIN}")
    ends.targets.warn_skipped(monitor, ~network.usable_targets, f"target(s) {OFF_TERRAIN}")
    ends.targets.warn_skipped(monitor, network.outside_area, "target(s) outside the study area")
    ends.targets.warn(
        monitor,
        network.masked,
        "target(s) lie under a screen that rises above them, and count as blocked",
        "Their height is above the ground, so for one on a roof add the building's.",
    )


def require_room(destination: Destination, network: Network, table: LinkTable, job: Job) -> None:
    """Refuse a run whose estimated lines would not fit in the destination."""
    lines = network.likely_count()
    if table.visible_only:
        if lines < _LINES_WORTH_SAMPLING:
            return
        lines *= network.visible_share(job)
    advice = f"It has about {lines:,.0f} lines. Give fewer points, or a shorter MAX_DISTANCE"
    destination.require_room(lines * _LEAST_ROW_BYTES, advice)


def write_links(
    destination: Destination,
    blocks: Iterable[Links],
    scene: Scene,
    ends: SightLineEnds,
    table: LinkTable,
    charts: ProfileCharts | None,
) -> LinkSummary:
    """Write the sight lines as their blocks come, and with `charts` draw the first profiles."""
    count = blocked = without_clearance = 0
    longest = 0.0
    profiles: list[str] = []
    schema = Schema(_fields(table), Qgis.WkbType.LineString, scene.space.crs)
    with destination.open(schema) as write:
        for block in blocks:
            links = block[block.visible] if table.visible_only else block
            xy = np.stack(scene.terrain.grid.centres(links.ends[..., 0], links.ends[..., 1]), -1)
            write(wkb.Wkb.uniform([(wkb.LINESTRING, 2)], xy), _columns(links, xy, ends, table))
            if charts:
                rows = range(min(len(links.distances), MOST_PROFILES - len(profiles)))
                profiles += [charts.section(links, row) for row in rows]
            count += len(block.visible)
            blocked += int((~block.visible).sum())
            is_tight = block.fresnel_shares < (table.fresnel_share or 0)
            without_clearance += int((block.visible & is_tight).sum())
            longest = block.distances.max(initial=longest)
    return LinkSummary(count, blocked, without_clearance, longest, profiles)


def report_links(
    summary: LinkSummary, ends: SightLineEnds, table: LinkTable, monitor: Monitor
) -> None:
    left_out = len(ends.observers.xy) * len(ends.targets.xy) - summary.count
    monitor.info(f"{left_out:,} pair(s) were out of range, skipped, or a point with itself.")
    fate = " and left out" if table.visible_only else ""
    monitor.info(f"Of {summary.count:,} line(s), {summary.blocked:,} are blocked{fate}.")
    if summary.without_clearance:
        monitor.warn(
            f"{summary.without_clearance:,} visible line(s) clear less than "
            f"{table.fresnel_share:g} of the first Fresnel radius. See the fields fresnel and "
            "height_needed."
        )


def _fields(table: LinkTable) -> QgsFields:
    is_radio = table.fresnel_share is not None
    return unique_fields(
        renamed(table.observer_field, "observer"),
        renamed(table.target_field, "target"),
        QgsField("visible", BOOLEAN),
        *starmap(field_with_unit, _MEASURES.items()),
        *([field_with_unit("fresnel", "share of the radius")] if is_radio else []),
        QgsField("over_void", BOOLEAN),
        *starmap(field_with_unit, _DETAILS.items()),
        QgsField("mutual", BOOLEAN),
        field_with_unit("height_needed", "m"),
        *([field_with_unit(name, "dB") for name in _LOSSES] if is_radio else []),
    )


def _columns(links: Links, xy: Array, ends: SightLineEnds, table: LinkTable) -> list[Array]:
    """Return the values of `_fields`. `xy` holds both ends of each line on the map."""

    def distance_and_place(shares: Array) -> list[Array]:
        points = xy[:, 0] + shares[:, None] * (xy[:, 1] - xy[:, 0])
        return [shares * links.distances, *points.T]

    measures = [links.distances, links.angles, links.clearances]
    measures += distance_and_place(links.obstructions)
    details = [links.azimuths, *links.elevations.T, *distance_and_place(links.least_places)]
    losses = []
    if table.fresnel_share is not None:
        measures.append(links.fresnel_shares)
        losses = [links.free_space, links.diffraction, links.free_space + links.diffraction]
    return [
        ends.observers.labels[links.observers],
        ends.targets.labels[links.targets],
        links.visible,
        *map(nullable, measures),
        links.over_void,
        *map(nullable, details),
        links.mutual,
        *map(nullable, [links.heights_needed, *losses]),
    ]
