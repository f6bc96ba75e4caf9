"""Writes sight lines between observers and targets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute.viewshed import Links
from ...layers.vector.columns import BOOLEAN, REAL, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ._scene import Scene, ScenePoints

_MEASURES = ("distance", "angle", "clearance", "block_dist", "block_x", "block_y")


@dataclass(frozen=True)
class Totals:
    count: int
    over_voids: int
    longest: float


def own_targets(observers: ScenePoints, targets: ScenePoints) -> list[int]:
    """For points from one layer: each observer's index among the targets, or -1. A line gives
    many points, so both the feature and the place must match."""
    keys = zip(targets.features.ids, *targets.points.T, strict=True)
    rows = {key: row for row, key in enumerate(keys)}
    wanted = zip(observers.features.ids, *observers.points.T, strict=True)
    return [rows.get(key, -1) for key in wanted]


def write_links(
    destination: Destination,
    scene: Scene,
    sides: tuple[ScenePoints, ScenePoints],
    id_fields: tuple[QgsField, QgsField],
    blocks: Iterable[Links],
    has_fresnel: bool,
) -> Totals:
    """`sides` and `id_fields` are the observers' and the targets'."""
    fields = unique_fields(
        renamed(id_fields[0], "observer"),
        renamed(id_fields[1], "target"),
        QgsField("visible", BOOLEAN),
        *(QgsField(name, REAL) for name in _MEASURES + ("fresnel",) * has_fresnel),
        QgsField("over_void", BOOLEAN),
    )
    labels = [(side.features.columns or [side.features.ids])[0] for side in sides]
    count = over_voids = 0
    longest = 0.0
    with destination.open(Schema(fields, Qgis.WkbType.LineString, scene.space.crs)) as write:
        for links in blocks:
            ends = np.stack(scene.terrain.grid.centres(links.ends[..., 0], links.ends[..., 1]), -1)
            blocked_at = ends[:, 0] + links.obstructions[:, None] * (ends[:, 1] - ends[:, 0])
            measures = [
                links.distances,
                links.angles,
                links.clearances,
                links.obstructions * links.distances,
                *blocked_at.T,
                *[links.fresnel_shares] * has_fresnel,
            ]
            ids = labels[0][links.observers], labels[1][links.targets]
            lines = wkb.Wkb.uniform([(wkb.LINESTRING, 2)], ends)
            write(lines, [*ids, links.visible, *map(nullable, measures), links.over_void])
            count += len(ends)
            over_voids += int(links.over_void.sum())
            longest = links.distances.max(initial=longest)
    return Totals(count, over_voids, longest)
