"""Reads, moves and writes the points on a scene: observers, targets, transmitters and the like."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute import wkb
from ...compute._arrays import Array, paired
from ...compute._visibility.core.placed import OffTerrainError
from ...compute.viewshed import Observers, relocated
from ...layers.vector import geometry
from ...layers.vector.batch import Batch
from ...layers.vector.columns import unique_fields
from ...layers.vector.destination import Destination, Schema
from ...layers.vector.shapes import sample_of
from ...layers.vector.source import DataDefinedNumber, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..base.naming import as_texts, features_named
from ._parameters import OBSERVER_FIELDS, PointSettings
from ._scene import Scene

_POINTS_PER_MB = 1000


@dataclass(frozen=True)
class ScenePoints:
    """Points in the DEM's CRS, each with a row of the feature that it came from."""

    xy: Array
    features: Batch
    source: VectorInput | None
    """The layer that was read, or None for a map point or a shortlist of cells."""

    def __getitem__(self, rows: Array) -> ScenePoints:
        return ScenePoints(self.xy[rows], self.features[rows], self.source)

    @property
    def settings(self) -> dict[str, Array]:
        """Each point's value of each setting, such as its height."""
        return self.features.settings

    @property
    def labels(self) -> Array:
        """The first column that was read, or else the feature ids."""
        return self.features.columns[0] if self.features.columns else self.features.ids

    @property
    def names(self) -> list[str]:
        """The labels as text, with the feature's id added where a label is empty or repeats."""
        pairs = list(zip(as_texts(self.labels), self.features.ids.tolist(), strict=True))
        uses = Counter(text for text, _ in set(pairs))
        # The points of a line share one string.
        names = {
            (text, fid): text if text and uses[text] == 1 else f"{text} (feature {fid})".strip()
            for text, fid in set(pairs)
        }
        return [names[pair] for pair in pairs]

    def named(self, chosen: Array) -> str:
        """Name the features of the points in a mask for a message, as in "feature 3, 7"."""
        return features_named(self.features.ids[chosen])

    def warn(self, monitor: Monitor, chosen: Array, problem: str, advice: str) -> None:
        """Warn with the count of the points in a mask, their problem and their features, if any."""
        if chosen.any():
            monitor.warn(f"{chosen.sum():,} {problem}: {self.named(chosen)}. {advice}")

    def warn_skipped(self, monitor: Monitor, skipped: Array, what: str) -> None:
        """Warn that the points in a mask are skipped, if there are any."""
        if skipped.any():
            monitor.warn(f"Skipped {skipped.sum():,} {what}: {self.named(skipped)}.")

    @contextmanager
    def naming_unplaced(self) -> Iterator[None]:
        """Name these features, in place of indexes, in an `OffTerrainError` from the block.

        If the block places other points too, these must come last.
        """
        try:
            yield
        except OffTerrainError as error:
            named = self.named(error.chosen[-len(self.xy) :])
            raise InputError(f"{error.problem}: {named}. {error.advice}") from None


def read_points(
    scene: Scene,
    source: VectorInput,
    fields: list[str],
    settings: PointSettings,
    job: Job,
    spacing: float | None = None,
    *,
    will_be_written: bool = False,
) -> ScenePoints:
    """Read a layer of points or lines onto the DEM's map, with these fields and settings.

    A line gives a point every `spacing` metres, and by default every cell.
    """
    source.require_kind(
        [Qgis.GeometryType.Point, Qgis.GeometryType.Line],
        "Use Centroids or Polygons to lines first",
    )
    with job.stage(0, 0.05):
        batch = source.read(fields, settings, carried=source.fields if will_be_written else ())
    if scene.space.crs != source.space.crs:
        source.check_crs_for(scene.space, sample_of(batch.geometries))
    spacing = spacing or min(scene.cell_sides)
    most = job.memory * _POINTS_PER_MB >> 20
    xy, rows = geometry.spaced_points(batch.geometries, source.space, scene.space, spacing, most)
    if not len(rows):
        raise InputError(
            f"{source.title} has no feature with a location. If it was made from a table, "
            "check the coordinates' fields and decimal mark."
        )
    if source.kind == Qgis.GeometryType.Line:
        job.monitor.info(f"{source.title} gives {len(rows):,} points, {spacing:g} m apart.")
    # The geometries are dropped, since a line's would be copied for each of its points.
    return ScenePoints(xy, batch.without_geometries()[rows], source)


def read_structures(
    scene: Scene,
    source: VectorInput,
    fields: list[str],
    tip: DataDefinedNumber,
    hub: DataDefinedNumber,
    job: Job,
) -> ScenePoints:
    """Read a ZTV's structures, and refuse those without a tip height or with a hub above it."""
    source.require_points()
    settings = {"tip_height": replace(tip, is_named_later=True), "hub_height": hub}
    points = read_points(scene, source, fields, settings, job)
    tips, hubs = points.settings["tip_height"], points.settings["hub_height"]
    if (is_unknown := ~(tips > 0)).any():
        raise InputError(
            f"{is_unknown.sum():,} structure(s) have no tip height above 0: "
            f"{points.named(is_unknown)}. Give metres above the ground."
        )
    if (is_swapped := hubs > tips).any():
        raise InputError(
            f"{is_swapped.sum():,} structure(s) have a hub above their tip: "
            f"{points.named(is_swapped)}. The tip height is from the ground, with the blade."
        )
    return points


def require_constant(settings: PointSettings, advice: str) -> None:
    """Refuse data-defined settings, for points that come from no layer."""
    if any(setting.formula for setting in settings.values()):
        raise InputError(f"Data-defined settings need a layer of observers. {advice}.")


def map_points(xy: Array, settings: PointSettings) -> ScenePoints:
    """Return coordinates on the DEM's map as points with ids from 1 and the same settings."""
    require_constant(settings, "Give plain numbers with a map point")
    values = {key: np.full(len(xy), setting.value) for key, setting in settings.items()}
    return ScenePoints(xy, Batch(np.arange(len(xy)) + 1, wkb.from_points(xy), [], values), None)


def within_study_area(scene: Scene, observers: ScenePoints, monitor: Monitor) -> ScenePoints:
    """Return the observers that stand in the study area, and warn of the others."""
    if not scene.area:
        return observers
    rows, columns, inside = scene.terrain.grid.placed(*scene.positions(observers.xy))
    inside &= scene.area.contains(rows.astype(np.int64), columns.astype(np.int64))
    if not inside.any():
        raise InputError("No observer stands in the study area. Check its place and its CRS.")
    observers.warn_skipped(monitor, ~inside, "observer(s) outside the study area")
    return observers[inside]


def move_to_summits(
    scene: Scene, observers: ScenePoints, distances: Array, job: Job
) -> ScenePoints:
    """Return the observers, each moved to the highest cell within its distance in metres."""
    if (is_negative := distances < 0).any():
        raise InputError(
            f"The distance to relocate is below 0 in {observers.named(is_negative)}. Give metres."
        )
    if not (distances > 0).any():
        return observers
    start = scene.positions(observers.xy)
    with job.stage(0.05, 0.05):
        moved = relocated(scene.terrain, Observers(*start), distances, job=job)
        # One who could still climb to a neighbouring cell has not reached a summit.
        climbed = relocated(scene.terrain, moved, 1.5 * max(scene.cell_sides), job=job)
    rows, columns = np.asarray(moved.row), np.asarray(moved.column)
    has_moved = np.hypot(rows - start[0], columns - start[1]) > 0
    job.monitor.info(f"Moved {has_moved.sum():,} observer(s) to higher ground.")
    observers.warn(
        job.monitor,
        (distances > 0) & (np.hypot(rows - climbed.row, columns - climbed.column) > 0),
        "observer(s) are still on a slope, beside a higher cell",
        "To reach a summit, give a longer distance to relocate.",
    )
    centres = paired(*scene.terrain.grid.centres(rows, columns))
    return replace(observers, xy=np.where(has_moved[:, None], centres, observers.xy))


def as_observers(scene: Scene, points: ScenePoints) -> Observers:
    """Return points and their settings in the form that the compute functions take."""
    settings = {key: values for key, values in points.settings.items() if key in OBSERVER_FIELDS}
    return Observers(*scene.positions(points.xy), curvature=scene.curvature, **settings)


def write_points(
    destination: Destination,
    points: ScenePoints,
    crs: QgsCoordinateReferenceSystem,
    added: Sequence[tuple[QgsField, Array]],
) -> list[str]:
    """Write points with their attributes and the `added` fields, and return those fields' names.

    The points must have been read with `will_be_written`.
    """
    source = points.source
    features = points.features
    fields = unique_fields(*(source.fields if source else ()), *(field for field, _ in added))
    kept = len(fields) - len(added)
    schema = Schema(fields, Qgis.WkbType.Point, crs)
    if source:
        repeats = len(np.unique(features.ids)) < len(features)
        schema = replace(
            source.schema_with(fields, Qgis.WkbType.Point, repeats_rows=repeats), crs=crs
        )
    with destination.open(schema) as write:
        write(points_as_wkb(points.xy), [*features.carried, *(column for _, column in added)])
    return list(fields.names()[kept:])


def points_as_wkb(xy: Array) -> wkb.Wkb:
    """Return a point for each row of coordinates, or no geometry where they are NaN."""
    has_place = np.isfinite(xy[:, 0])
    return wkb.from_points(xy[has_place]).spread(has_place)
