"""Writes sight lines between observers and targets."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import starmap

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute._arrays import Array
from ...compute.viewshed import Links, Network
from ...layers.vector.columns import BOOLEAN, measured, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.job import Job
from ._profiles import Profiles
from ._scene import Scene, ScenePoints

# Each field has its unit, unless it is a coordinate.
_MEASURES = {"distance": "m", "angle": "°", "clearance": "m"}
_MEASURES |= {"block_dist": "m", "block_x": "", "block_y": ""}
_DETAILS = {"azimuth": "°", "start_elev": "m", "end_elev": "m"}
_DETAILS |= {"clear_dist": "m", "clear_x": "", "clear_y": ""}
_LOSSES = ("free_space", "diffraction", "path_loss")
_LEAST_ROW_BYTES = 200
_LINES_WORTH_SAMPLING = 1_000_000


def own_targets(observers: ScenePoints, targets: ScenePoints) -> list[int]:
    """For points from one layer: each observer's index among the targets, or -1. A line gives
    many points, so both the feature and the place must match.
    """
    keys = zip(targets.features.ids, *targets.points.T, strict=True)
    rows = {key: row for row, key in enumerate(keys)}
    wanted = zip(observers.features.ids, *observers.points.T, strict=True)
    return [rows.get(key, -1) for key in wanted]


class LinkWriter:
    """`sides` and `id_fields` are the observers' and the targets'. The totals are of the links that
    it has been given.
    """

    def __init__(
        self,
        scene: Scene,
        sides: tuple[ScenePoints, ScenePoints],
        id_fields: tuple[QgsField, QgsField],
        fresnel_share: float | None,
    ) -> None:
        self._scene, self._sides, self._share = scene, sides, fresnel_share or 0
        self._has_fresnel = has_fresnel = fresnel_share is not None
        self._fields = unique_fields(
            renamed(id_fields[0], "observer"),
            renamed(id_fields[1], "target"),
            QgsField("visible", BOOLEAN),
            *starmap(measured, _MEASURES.items()),
            *([measured("fresnel", "share of the radius")] if has_fresnel else []),
            QgsField("over_void", BOOLEAN),
            *starmap(measured, _DETAILS.items()),
            QgsField("mutual", BOOLEAN),
            measured("height_needed", "m"),
            *(measured(name, "dB") for name in _LOSSES if has_fresnel),
        )
        self.count = self.blocked = self.tight = 0
        self.longest = 0.0

    def require_room(
        self, destination: Destination, network: Network, visible_only: bool, job: Job
    ) -> None:
        lines = network.likely_count()
        if visible_only:
            if lines < _LINES_WORTH_SAMPLING:
                return
            lines *= network.visible_share(job)
        advice = f"It has about {lines:,.0f} lines. Give fewer points, or a shorter MAX_DISTANCE"
        destination.require_room(lines * _LEAST_ROW_BYTES, advice)

    def write(
        self,
        destination: Destination,
        blocks: Iterable[Links],
        visible_only: bool,
        profiles: Profiles | None,
    ) -> None:
        grid, crs = self._scene.terrain.grid, self._scene.space.crs
        with destination.open(Schema(self._fields, Qgis.WkbType.LineString, crs)) as write:
            for block in blocks:
                links = block[block.visible] if visible_only else block
                ends = np.stack(grid.centres(links.ends[..., 0], links.ends[..., 1]), -1)
                write(wkb.Wkb.uniform([(wkb.LINESTRING, 2)], ends), self._columns(links, ends))
                if profiles:
                    profiles.add(links)
                self.count += len(block.visible)
                self.blocked += int((~block.visible).sum())
                self.tight += int((block.visible & (block.fresnel_shares < self._share)).sum())
                self.longest = block.distances.max(initial=self.longest)

    def _columns(self, links: Links, ends: Array) -> list[Array]:
        def place(shares: Array) -> list[Array]:
            points = ends[:, 0] + shares[:, None] * (ends[:, 1] - ends[:, 0])
            return [shares * links.distances, *points.T]

        measures = [links.distances, links.angles, links.clearances, *place(links.obstructions)]
        details = [links.azimuths, *links.elevations.T, *place(links.least_places)]
        losses = [links.free_space, links.diffraction, links.free_space + links.diffraction]
        return [
            self._sides[0].labels[links.observers],
            self._sides[1].labels[links.targets],
            links.visible,
            *map(nullable, measures + [links.fresnel_shares] * self._has_fresnel),
            links.over_void,
            *map(nullable, details),
            links.mutual,
            *map(nullable, [links.heights_needed, *losses * self._has_fresnel]),
        ]
