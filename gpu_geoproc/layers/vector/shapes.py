"""Prepares features of any geometry type and CRS for the edge search."""

from __future__ import annotations

import numpy as np

from ...compute._arrays import Array, Bounds
from ...compute._edge_search.paths import Paths
from ...compute._edge_search.placement import Placement
from ...compute._edge_search.shapes import IndexedShapes, IndexedTargets
from ...compute.wkb import Wkb
from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ..crs.coordinates import CoordinateSpace
from ..crs.measure import Measure
from ..crs.reprojection import boxes_of, paths_on
from .batch import Batch
from .source import VectorInput

_SAMPLED_ROWS = 50
_WHOLE_WORLD = "The geodesic method on layers in degrees takes all the world."


def placement_of(
    source: CoordinateSpace, measure: Measure, bounds: Bounds | None = None
) -> Placement:
    """Return the transforms from a layer's map to the coordinates that a run measures in.

    `bounds` enclose the features that are measured from, on the measure's map.
    """
    space = measure.space
    if measure.metric.is_planar:
        if source.crs == space.crs:
            return Placement(unit=space.unit)
        return Placement(
            lambda points: space.reproject(points, source),
            lambda points: source.reproject(points, space),
            source.world_width,
            space.unit,
            bounds,
        )
    ways = measure.frame if source.crs == space.crs else space.lonlat_of(source)
    return Placement(
        lambda points: ways.to_lonlat(source.checked(points)), ways.from_lonlat, source.world_width
    )


def sample_of(geometries: Wkb) -> Array:
    """Return the vertices of a few rows, for the checks of a CRS."""
    some = geometries[np.arange(0, len(geometries), 1 + len(geometries) // _SAMPLED_ROWS)]
    xyz, is_other = some.points()
    points = Paths.of(some).points if is_other.any() else xyz[:, :2]
    return points[np.isfinite(points).all(axis=1)]


def boxes_on(space: CoordinateSpace, geometries: Wkb, source: CoordinateSpace) -> Array:
    """Return xmin, ymin, xmax and ymax for each point, line and ring that `space` can show."""
    xyz, is_other = geometries.points()
    if is_other.any():
        boxes = boxes_of(paths_on(space, Paths.of(geometries).curves, source))
    else:
        boxes = np.tile(space.reproject(xyz[:, :2], source), 2)
    return boxes[np.isfinite(boxes).all(axis=1)]


def in_id_order(batch: Batch) -> Array:
    """Return the order that sorts a batch by feature id.

    Ties in distance go to the lowest index, so sorted targets give them to the lowest id.
    """
    return np.argsort(batch.ids, kind="stable")


def ranks_among(wanted: Array, ids: Array) -> Array:
    """Return the position of each wanted id among the sorted `ids`, or -1 if it is missing."""
    if np.array_equal(wanted, ids):  # A view's ids may repeat, and each row must find itself.
        return np.argsort(np.argsort(wanted, kind="stable"))
    ids = np.sort(ids)
    found = np.searchsorted(ids, wanted).clip(None, len(ids) - 1)
    return np.where(ids[found] == wanted, found, -1)


class TargetLayer:
    """A layer that is measured to. Its `batch` and its indexed targets are sorted by id."""

    def __init__(
        self, source: VectorInput, batch: Batch, measure: Measure, monitor: Monitor
    ) -> None:
        self.source = source
        self._measure = measure
        self._monitor = monitor
        self.batch = batch if (np.diff(batch.ids) >= 0).all() else batch[in_id_order(batch)]
        self.is_on_other_map = source.space.crs != measure.space.crs
        if self.is_on_other_map:
            source.check_crs_for(measure.space, sample_of(batch.geometries))

    def indexed(
        self, bounds: Bounds | None, values: Array | None = None, *, for_areas: bool = False
    ) -> tuple[IndexedTargets, Placement | None]:
        """Return the indexed targets, and their placement if they are not on the measure's map.

        `bounds` enclose the features that are measured from, and `for_areas` says that those may be
        polygons.
        """
        measure = self._measure
        title = self.source.title
        placement = placement_of(self.source.space, measure, bounds)
        shapes = IndexedShapes.of(self.batch.geometries, measure.metric, placement)
        if not shapes.sizes.any():
            raise InputError(
                f"{title} has no geometry that can be measured to. Check that its features have "
                "a location, and check the CRSs."
            )
        # Features without geometry were counted when they were read.
        unplaced = self.batch.geometries[np.flatnonzero(shapes.sizes == 0)]
        if len(unplaced) and (lost := len(np.unique(Paths.of(unplaced).rows))):
            self._monitor.warn(
                f"{title}: skipped {lost:,} feature(s) that lie beyond the area of a CRS. "
                f"{_WHOLE_WORLD}"
            )
        warn_of_lost_parts(shapes.partly_lost, title, self._monitor)
        if self.is_on_other_map and for_areas:
            shapes = shapes.anchored_on(placement_of(measure.space, measure), measure.metric)
        targets = IndexedTargets.of(shapes, measure.metric, values)
        return targets, placement if self.is_on_other_map else None


def warn_of_lost_parts(count: int, title: str, monitor: Monitor) -> None:
    if count:
        monitor.warn(
            f"{title}: {count:,} feature(s) reach beyond the area of a CRS, and only what lies "
            f"within it is measured. {_WHOLE_WORLD}"
        )
