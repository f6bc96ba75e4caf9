"""The map that zones are drawn on, and what is nearest to its points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Columns
from .._edge_search.queries import EdgeIndex, QueryRows
from .._edge_search.surfaces import EllipsoidSurface, surface_of
from ..geodesy import Frame, Metric

NO_ZONE = -1
CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]
_ROUND_TRIP_SHARE = 1e-6


@dataclass(frozen=True)
class ZoneMetric(Metric):
    """A metric with a finer threshold for ties.

    Where two neighbours share a corner, a tie of t moves their border by sqrt(2 t d) at the
    distance d.
    """

    least_difference: float = 0.0

    @property
    def tie(self) -> float:
        return self.least_difference


@dataclass(frozen=True)
class NearestZones(Columns):
    """The nearest zones to some places, with their distances and feet.

    A foot is the nearest place on a zone's edges. The last axis of `zones` and `distances` runs
    over ranks. Unfilled ranks have NO_ZONE, infinity, and NaN feet.
    """

    zones: Array
    distances: Array
    feet: Array


@dataclass(frozen=True)
class ZoneMap:
    """The map of a zoning, with its metric, and its distance and tolerance in the metric's units.

    A "point" is on the map. A "place" is where it is measured: the same point on a plane, or x, y
    and z on the ellipsoid.
    """

    metric: ZoneMetric
    frame: Frame
    distance: float
    tolerance: float

    @property
    def x_range(self) -> tuple[float, float] | None:
        """The world's range of x if the map repeats sideways, or else None."""
        return None if self.metric.is_planar else self.frame.x_range

    def places(self, points: Array) -> Array:
        """Return the places of (..., 2) map points, with NaN where a point stands for none."""
        if self.metric.is_planar:
            return points
        flat = points.reshape(-1, 2)
        lonlat = self.frame.to_lonlat(flat)
        if not self.frame.x_range:
            miss = np.abs(self.frame.from_lonlat(lonlat) - flat).max(axis=1)
            lonlat[~(miss <= _ROUND_TRIP_SHARE * np.abs(flat).max(axis=1).clip(1))] = np.nan
        with np.errstate(invalid="ignore"):
            return surface_of(self.metric).embed(lonlat).reshape(*points.shape[:-1], 3)

    def lengths(self, first: Array, second: Array) -> Array:
        """Return the surface distances between broadcastable places, NaN where one is missing."""
        steps = second - first
        chords = np.sqrt(np.einsum("...i,...i", steps, steps))
        if self.metric.is_planar:
            return chords
        is_apart = chords > 0
        p, q = (np.broadcast_to(places, steps.shape)[is_apart] for places in (first, second))
        chords[is_apart] = EllipsoidSurface(self.metric.surface).lengths(p, q, chords[is_apart])
        return chords

    def squared_chords(self, lengths: Array | float) -> Array:
        """Return the squared chords of these surface distances.

        For two given places, the difference of their squared chords to a third is linear in the
        third.
        """
        if self.metric.is_planar:
            return np.square(lengths)
        diameter = 2 * self.metric.surface.a
        return np.square(diameter * np.sin(np.minimum(np.divide(lengths, diameter), np.pi / 2)))

    def nearest(
        self, index: EdgeIndex, places: Array, count: int, limit: Array | float
    ) -> NearestZones:
        """Return the `count` nearest zones within `limit` of each place."""
        queries = QueryRows.at_places(places, limit)
        links, _ = index.nearest(queries, count, True)
        shape = len(places), count
        found = NearestZones(
            np.full(shape, NO_ZONE),
            np.full(shape, np.inf),
            np.full((*shape, places.shape[1]), np.nan),
        )
        at = queries.rows[links.queries], links.ranks
        found.zones[at], found.distances[at] = links.targets, links.distances
        found.feet[at] = np.asarray(links.ends)[:, 1]
        return found


def corners_of(cells: Array) -> Array:
    """Return the (n, 4, 2) corners of the cells, anticlockwise from the south-west."""
    return cells[:, CORNERS]


def centres_of(cells: Array) -> Array:
    return (cells[:, :2] + cells[:, 2:]) / 2
