"""Judges a cell from the zones that are nearest to its centre and corners.

Distances change no faster than a point moves, which settles the cells that are far from any border.
The rest follows from convexity. Let p be the place of zone A that is nearest to the centre.

- The points that are nearer to p than to all of some other zones form a convex set. If it has the
  corners, none of those zones has any of the cell.
- The excess |x - p|^2 - d(x, A)^2 is convex, so it is greatest at a corner. The border between A
  and B therefore lies in a strip along the bisector of their two places, whose width is the sum of
  their excesses over 2 |p(A) - p(B)|.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, as_sort_keys
from .._edge_search.queries import EdgeIndex
from .._edge_search.surfaces import surface_of
from .zone_map import CORNERS, NO_ZONE, NearestZones, ZoneMap, centres_of, corners_of

CLEAR, SIMPLE, ANY, BANDED, UNKNOWN = range(5)
"""The verdicts on a cell.

A clear cell has one zone, and a simple one at most one border, which is nearly straight. In a cell
marked ANY, any border will do, since it is tiny or covered by a polygon. A banded cell has been
solved outright, by `straight_borders.py`.
"""

# The share of the tolerance that a cell may use. The rest is left for locating and simplifying the
# borders.
ERROR_SHARE = 0.7
RANKS = 3


@dataclass(frozen=True)
class CellOutline:
    """Nine points of each cell, placed on the plane or the ellipsoid."""

    places: Array
    """The (n, 9, axes) centres, corners, and middles of the sides that those corners start."""

    @classmethod
    def of(cls, cells: Array, zone_map: ZoneMap) -> CellOutline:
        stops = np.hstack([cells, centres_of(cells)])
        return cls(zone_map.places(stops[:, [[4, 5], *CORNERS, [4, 1], [2, 5], [4, 3], [0, 5]]]))

    @property
    def sides(self) -> Array:
        """Each cell's width and height on the ground."""
        places = self.places
        halves = np.maximum(
            _norms(places[:, 1:5] - places[:, 5:]), _norms(places[:, [2, 3, 4, 1]] - places[:, 5:])
        )
        return 2 * np.maximum(halves[:, :2], halves[:, 2:])

    @property
    def spokes(self) -> Array:
        """The chords from each cell's centre to its other eight points."""
        return _norms(self.places[:, 1:] - self.places[:, :1])

    @property
    def bend(self) -> Array:
        """The most by which a straight line on the map strays from one on the ground, by cell."""
        places = self.places
        if places.shape[2] == 2:
            return np.zeros(len(places))
        starts, ends = places[:, [1, 2, 3, 4, 1, 2]], places[:, [2, 3, 4, 1, 3, 4]]
        normals = np.cross(starts, ends - starts)
        offsets = _dots(places[:, [5, 6, 7, 8, 0, 0]] - starts, normals)
        return (np.abs(offsets) / (_norms(normals) + 1e-3)).max(axis=1)


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i", a, b)


def _norms(a: Array) -> Array:
    return np.sqrt(_dots(a, a))


@dataclass(frozen=True)
class SampledCells:
    verdicts: Array
    radii: Array
    """Each cell's radius on the ground. It is NaN if the cell lies partly off the map, and its
    verdict then means nothing."""
    centres: NearestZones


def sample_cells(cells: Array, zone_map: ZoneMap, sites: EdgeIndex) -> SampledCells:
    outline = CellOutline.of(cells, zone_map)
    # The bound's margin for curved edges is left off, or no cell would ever count as tiny.
    longest = surface_of(zone_map.metric).longest
    radii = (longest(outline.spokes.max(axis=1)) - longest(np.zeros(1))) * (1 + 1e-3)
    distance = zone_map.distance
    centres = zone_map.nearest(sites, outline.places[:, 0], RANKS, np.nan_to_num(distance + radii))
    first, second, third = centres.distances.T
    verdicts = np.where(2 * radii <= ERROR_SHARE * zone_map.tolerance, ANY, UNKNOWN)
    is_clear = (first == np.inf) | ((first + radii < distance) & (first + 2 * radii < second))
    verdicts[is_clear] = CLEAR

    at = np.flatnonzero((verdicts == UNKNOWN) & ~np.isnan(radii))
    allowed = ERROR_SHARE * zone_map.tolerance - 2 * CellOutline(outline.places[at]).bend
    at, allowed = at[allowed > 0], allowed[allowed > 0]
    if not len(at):
        return SampledCells(verdicts, radii, centres)
    places = outline.places[at, :5]
    limits = distance + 2 * radii[at]
    # The centre's nearest zones are no farther than this from a corner.
    enough = third[at] + radii[at] + zone_map.tolerance
    corners = _nearest_at_corners(cells[at], places[:, 1:], limits, enough, zone_map, sites)
    found = NearestZones(
        np.hstack([centres.zones[at, None], corners.zones]),
        np.hstack([centres.distances[at, None], corners.distances]),
        np.hstack([centres.feet[at, None], corners.feet]),
    )
    verdicts[at] = _CellSamples(zone_map, places, radii[at], found).verdicts(allowed)
    return SampledCells(verdicts, radii, centres)


def _nearest_at_corners(
    cells: Array, places: Array, limits: Array, enough: Array, zone_map: ZoneMap, sites: EdgeIndex
) -> NearestZones:
    """Return the zones nearest to each cell's corners. A shared corner is searched from once."""
    _, firsts, corner = np.unique(
        as_sort_keys(corners_of(cells)).ravel(), return_index=True, return_inverse=True
    )
    places = places.reshape(4 * len(cells), -1)[firsts]
    reach = np.minimum(limits.max(), enough[firsts // 4])
    found = zone_map.nearest(sites, places, RANKS, reach)[corner.reshape(-1, 4)]
    is_far = found.distances > limits[:, None, None]
    found.zones[is_far], found.distances[is_far], found.feet[is_far] = NO_ZONE, np.inf, np.nan
    return found


class _SampledZone:
    """One zone of each cell, as the cell's five samples see it.

    Values are NaN where the zone is not among a sample's nearest. `foot` is the zone's nearest
    place to the first sample that sees it, and `to_foot` is the distance to that from each corner.
    """

    def __init__(
        self, zone_map: ZoneMap, places: Array, found: NearestZones, numbers: Array
    ) -> None:
        self.numbers = numbers
        self.is_at = found.zones == numbers[:, None, None]
        is_seen = self.is_at.any(axis=2) & (numbers != NO_ZONE)[:, None]
        cell, sample = np.ogrid[: len(numbers), :5]
        at = cell, sample, self.is_at.argmax(axis=2)
        distances = np.where(is_seen, found.distances[at], np.nan)
        self.feet = np.where(is_seen[..., None], found.feet[at], np.nan)
        self.foot = self.feet[np.arange(len(numbers)), is_seen.argmax(axis=1)]
        self.to_foot = zone_map.lengths(places[:, 1:], self.foot[:, None])
        excesses = zone_map.squared_chords(self.to_foot) - zone_map.squared_chords(distances[:, 1:])
        self.excess = excesses.max(axis=1).clip(0)


@dataclass(frozen=True)
class _CellSamples:
    """The centre and the corners of each cell, with the zones that are nearest to them."""

    _zone_map: ZoneMap
    _places: Array
    _radii: Array
    _found: NearestZones

    def verdicts(self, allowed: Array) -> Array:
        """Return the verdicts, if a straight border may lie `allowed` from the true one."""
        zone_map, found = self._zone_map, self._found
        first = _SampledZone(zone_map, self._places, found, found.zones[:, 0, 0])
        errors = self._rim_errors(first)
        at = np.flatnonzero(~self._excludes_others([first]))
        errors[at] = _CellSamples(
            zone_map, self._places[at], self._radii[at], found[at]
        )._border_errors()
        verdicts = np.where(errors <= allowed, SIMPLE, UNKNOWN)
        # A clear cell's sides are never looked at, so no rounding may put another zone on them.
        # On the ellipsoid they bend, and a cell is clear only if it is far from any border.
        if zone_map.metric.is_planar:
            margin = zone_map.tolerance / 16
            is_clear = self._is_within([first], margin) & self._excludes_others([first], margin)
            verdicts[is_clear] = CLEAR
        return verdicts

    def _rim_errors(self, zone: _SampledZone) -> Array:
        """Bound the error of a zone's rim, which is its outer edge at the full distance.

        The rim lies in a strip outside the circle round the foot, whose chord falls short.
        """
        zone_map = self._zone_map
        slope = 2 * zone_map.distance
        if not zone_map.metric.is_planar:
            slope = (
                zone_map.metric.surface.a
                * 2
                * np.sin(zone_map.distance / zone_map.metric.surface.a)
            )
        return np.where(self._is_within([zone]), 0, (zone.excess + self._radii**2) / slope)

    def _border_errors(self) -> Array:
        """Bound the error of the border between the centre's zone and its nearest rival."""
        zone_map, found = self._zone_map, self._found
        winners = found.zones[:, 1:, 0]
        is_rival = winners != found.zones[:, :1, 0]
        rivals = winners[np.arange(len(winners)), is_rival.argmax(axis=1)]
        rivals = np.where(is_rival.any(axis=1), rivals, found.zones[:, 0, 1])
        a, b = (
            _SampledZone(zone_map, self._places, found, zone)
            for zone in (found.zones[:, 0, 0], rivals)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = (a.excess + b.excess) / (2 * _norms(a.foot - b.foot))
            errors = np.fmin(errors, self._narrow_errors(a, b))
        return np.where(self._excludes_others([a, b]) & self._is_within([a, b]), errors, np.inf)

    def _narrow_errors(self, a: _SampledZone, b: _SampledZone) -> Array:
        """Bound the error of a border between two zones whose feet are close together.

        The strip is wide there, as it is where neighbours meet. But a border halves the angle
        between its feet, so it turns only as far as they move. There is one border if the samples
        all have the same zone on the left.
        """
        centres, radii = self._places[:, 0], self._radii
        away = a.foot - centres
        across = away[:, ::-1] * [1, -1] if away.shape[1] == 2 else np.cross(centres, away)
        offsets = _dots(b.feet - a.feet, (across / _norms(across)[:, None])[:, None])
        slack = self._zone_map.tolerance / 16
        is_single = (offsets.min(axis=1) >= -slack) | (offsets.max(axis=1) <= slack)
        moves = sum(2 * _norms(zone.feet - zone.foot[:, None]).max(axis=1) for zone in (a, b))
        least = self._found.distances[:, 0, 0] - radii
        is_narrow = (least > 3 * radii) & (2 * _norms(a.foot - b.foot) < least)
        return np.where(is_single & is_narrow, radii * (moves + 2 * radii) / (3 * least), np.inf)

    def _is_within(self, zones: list[_SampledZone], margin: float = 0) -> Array:
        """Return a mask of the cells that lie wholly within the distance."""
        distance = self._zone_map.distance - margin
        is_within: Array = self._found.distances[:, 0, 0] + self._radii <= distance
        for zone in zones:
            is_within |= zone.to_foot.max(axis=1) <= distance
        return is_within

    def _excludes_others(self, zones: list[_SampledZone], margin: float = 0) -> Array:
        """Return a mask of the cells in which no zone but these can have any area."""
        found = self._found
        tie = 4 * self._zone_map.metric.tie
        others = np.where(np.any([zone.is_at for zone in zones], axis=0), np.inf, found.distances)
        cell, sample = np.ogrid[: len(others), :5]
        at = cell, sample, others.argmin(axis=2)
        distances, numbers = others[at] - margin, found.zones[at]
        excludes: Array = distances[:, 0] > found.distances[:, 0, 0] + 2 * self._radii
        for zone in zones:
            slack = np.where(zone.numbers[:, None] < numbers[:, 1:], tie, -tie)
            excludes |= (zone.to_foot <= distances[:, 1:] + slack).all(axis=1)
        return excludes
