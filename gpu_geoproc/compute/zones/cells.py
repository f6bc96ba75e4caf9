"""Cuts rectangles of the map until what each holds is known.

A cell is sampled at its centre and corners. Distances change no faster than a point moves, which
settles the cells that are far from any border. The rest follows from convexity. Let p be the
place of zone A that is nearest to the centre.

- The points that are nearer to p than to all of some other zones form a convex set. If it has the
  corners, none of those zones has any of the cell.
- The excess |x - p|^2 - d(x, A)^2 is convex, so it is greatest at a corner. The border between A
  and B therefore lies in a strip along the bisector of their two places, whose width is the sum of
  their excesses over 2 |p(A) - p(B)|.

A cell is (xmin, ymin, xmax, ymax).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array, as_sort_keys, thinned
from .._edge_search.queries import EdgeIndex, containing_rows
from .._edge_search.surfaces import surface_of
from .straight_borders import BandBorders, solve_straight_borders
from .zone_map import CORNERS, NO_ZONE, NearestZones, ZoneMap, centres_of, corners_of

CLEAR, SIMPLE, ANY, BANDED, UNKNOWN = range(5)
"""The verdicts on a cell.

A clear cell has one zone, and a simple one at most one border, which is nearly straight. In a cell
marked ANY, any border will do, since it is tiny or covered by a polygon. A banded cell has been
solved outright, by `straight_borders.py`.
"""

# The share of the tolerance that a cell may use. The rest is left for locating and simplifying the
# borders.
_ERROR_SHARE = 0.7
_RANKS = 3
_LONGEST_ASPECT = 1.5
# Solving a cell outright pays if it is this many times as large as one that would be traced.
_WORTH_SOLVING = 4
_FEWEST_NARROW = 200  # Solving has a fixed cost, which fewer narrow cells do not repay.
_LEAST_COSINE = 0.9


class OffMapError(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "The zones reach beyond the area that this CRS can show. Reproject the layer to "
            "longitude and latitude, such as EPSG:4326, or use a smaller distance."
        )


def halved(cells: Array, axis: int, is_cut: Array) -> tuple[Array, Array]:
    """Halve the cells marked `is_cut` along an axis. Return all cells, and the source of each."""
    source = np.repeat(np.arange(len(cells)), 1 + is_cut)
    parts = cells[source]
    seconds = np.flatnonzero(np.diff(source) == 0) + 1
    middles = (parts[seconds, axis] + parts[seconds, axis + 2]) / 2
    parts[seconds - 1, axis + 2] = parts[seconds, axis] = middles
    return parts, source


def divided(cells: Array, zone_map: ZoneMap) -> Array:
    """Cut each cell in four, or in two if it is long on the ground, as it is towards a pole."""
    sides = _CellOutline.of(cells, zone_map).sides
    is_cut = ~(_LONGEST_ASPECT * sides < sides[:, ::-1])
    cells, source = halved(cells, 0, is_cut[:, 0])
    return halved(cells, 1, is_cut[source, 1])[0]


def greatest_scale(cells: Array, zone_map: ZoneMap) -> float:
    """Return the greatest length on the ground that a map unit stands for in these cells."""
    scales = _CellOutline.of(cells, zone_map).sides / (cells[:, 2:] - cells[:, :2])
    return float(np.nan_to_num(scales).max(initial=1e-30))


def scale_at(points: Array, zone_map: ZoneMap) -> float:
    """Return the greatest length on the ground of a map unit, at a sample of the points."""
    some = thinned(points, 1000)
    return greatest_scale(np.hstack([some, some + 1e-9 * np.abs(some).max(initial=1)]), zone_map)


@dataclass(frozen=True)
class _CellOutline:
    """Nine points of each cell, placed on the plane or the ellipsoid."""

    places: Array
    """The (n, 9, axes) centres, corners, and middles of the sides that those corners start."""

    @classmethod
    def of(cls, cells: Array, zone_map: ZoneMap) -> _CellOutline:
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


def classify_cells(
    cells: Array, zone_map: ZoneMap, indexes: Sequence[EdgeIndex], least_side: float
) -> tuple[Array, BandBorders]:
    """Return the verdict on each cell, and the borders in the banded ones.

    The indexes are of the sites, the polygons and any long edges. Along the edge of the map, cells
    are cut down to `least_side`.
    """
    sites, land, *long_edges = indexes
    outline = _CellOutline.of(cells, zone_map)
    distance = zone_map.distance
    # The bound's margin for curved edges is left off, or no cell would ever count as tiny.
    longest = surface_of(zone_map.metric).longest
    radii = (longest(outline.spokes.max(axis=1)) - longest(np.zeros(1))) * (1 + 1e-3)
    verdicts = np.full(len(cells), UNKNOWN)
    is_torn = np.isnan(radii)
    if is_torn.any():
        verdicts[is_torn] = _classify_on_map_edge(cells[is_torn], zone_map, sites, least_side)

    centres = zone_map.nearest(sites, outline.places[:, 0], _RANKS, np.nan_to_num(distance + radii))
    first, second, third = centres.distances.T
    is_clear = (first == np.inf) | ((first + radii < distance) & (first + 2 * radii < second))
    verdicts[is_clear & ~is_torn] = CLEAR
    verdicts[(verdicts == UNKNOWN) & (2 * radii <= _ERROR_SHARE * zone_map.tolerance)] = ANY
    if len(land.targets.order):
        at = np.flatnonzero((verdicts == UNKNOWN) & (first > radii))
        verdicts[at[containing_rows(land, centres_of(cells[at])) >= 0]] = ANY

    at = np.flatnonzero((verdicts == UNKNOWN) & ~is_torn)
    allowed = _ERROR_SHARE * zone_map.tolerance - 2 * _CellOutline(outline.places[at]).bend
    at, allowed = at[allowed > 0], allowed[allowed > 0]
    if len(at):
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
        samples = _CellSamples(zone_map, places, radii[at], found)
        verdicts[at[samples.errors() <= allowed]] = SIMPLE

    at = np.flatnonzero(verdicts == UNKNOWN)
    at = at[_are_worth_solving(outline.places[at, 0], radii[at], centres[at], zone_map)]
    if not long_edges or not len(at):
        return verdicts, BandBorders.join([])
    banded, bands, simple = solve_straight_borders(cells[at], radii[at], zone_map, long_edges[0])
    verdicts[at[banded]] = BANDED
    verdicts[at[simple]] = SIMPLE
    return verdicts, bands


def _are_worth_solving(
    places: Array, radii: Array, found: NearestZones, zone_map: ZoneMap
) -> Array:
    """Return a mask of the cells that would take many smaller ones to trace.

    It is judged from the zones that are nearest to their centres.
    """
    first, second, third = found.distances.T
    is_large = radii > _WORTH_SOLVING * np.sqrt(zone_map.distance * zone_map.tolerance)
    is_crowded = third < first + radii / _WORTH_SOLVING
    # The border of close zones is traced in small cells. Solving it is likely to succeed if the
    # nearest places lie in a row with the centre, as they do where edges run side by side.
    away = found.feet - places[:, None]
    lengths = _norms(away)
    is_askew = np.abs(_dots(away, away[:, 1:2])) < _LEAST_COSINE * lengths * lengths[:, 1:2]
    is_narrow = radii > _WORTH_SOLVING / 2 * np.sqrt(second * zone_map.tolerance)
    is_narrow &= ~is_askew.any(axis=1)
    if np.count_nonzero(is_narrow) < _FEWEST_NARROW:
        return is_large | is_crowded
    return is_large | is_crowded | is_narrow


def _classify_on_map_edge(
    cells: Array, zone_map: ZoneMap, sites: EdgeIndex, least_side: float
) -> Array:
    """Return the verdicts on cells that lie partly off the map. Refuse a zone that gets there."""
    outline = _CellOutline.of(cells, zone_map)
    is_small = (cells[:, 2:] - cells[:, :2]).max(axis=1) <= least_side
    places = outline.places[is_small]
    spans = np.nan_to_num(_norms(places[:, None] - places[:, :, None])).max(axis=(1, 2), initial=0)
    limits = (zone_map.distance + 2 * spans).repeat(places.shape[1])
    if (zone_map.nearest(sites, places.reshape(-1, 3), 1, limits).zones != NO_ZONE).any():
        raise OffMapError
    return np.where(is_small | np.isnan(outline.places).all(axis=(1, 2)), CLEAR, UNKNOWN)


def _nearest_at_corners(
    cells: Array, places: Array, limits: Array, enough: Array, zone_map: ZoneMap, sites: EdgeIndex
) -> NearestZones:
    """Return the zones nearest to each cell's corners. A shared corner is searched from once."""
    _, firsts, corner = np.unique(
        as_sort_keys(corners_of(cells)).ravel(), return_index=True, return_inverse=True
    )
    places = places.reshape(4 * len(cells), -1)[firsts]
    reach = np.minimum(limits.max(), enough[firsts // 4])
    found = zone_map.nearest(sites, places, _RANKS, reach)[corner.reshape(-1, 4)]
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

    def errors(self) -> Array:
        """Return how far a straight border across each cell may lie from the true one.

        It is NaN or infinity where that is not known.
        """
        zone_map, found = self._zone_map, self._found
        first = _SampledZone(zone_map, self._places, found, found.zones[:, 0, 0])
        errors = self._rim_errors(first)
        at = np.flatnonzero(~self._excludes_others([first]))
        errors[at] = _CellSamples(
            zone_map, self._places[at], self._radii[at], found[at]
        )._border_errors()
        return errors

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

    def _is_within(self, zones: list[_SampledZone]) -> Array:
        """Return a mask of the cells that lie wholly within the distance."""
        distance = self._zone_map.distance
        is_within: Array = self._found.distances[:, 0, 0] + self._radii <= distance
        for zone in zones:
            is_within |= zone.to_foot.max(axis=1) <= distance
        return is_within

    def _excludes_others(self, zones: list[_SampledZone]) -> Array:
        """Return a mask of the cells in which no zone but these can have any area."""
        found = self._found
        tie = 4 * self._zone_map.metric.tie
        others = np.where(np.any([zone.is_at for zone in zones], axis=0), np.inf, found.distances)
        cell, sample = np.ogrid[: len(others), :5]
        at = cell, sample, others.argmin(axis=2)
        distances, numbers = others[at], found.zones[at]
        excludes: Array = distances[:, 0] > found.distances[:, 0, 0] + 2 * self._radii
        for zone in zones:
            slack = np.where(zone.numbers[:, None] < numbers[:, 1:], tie, -tie)
            excludes |= (zone.to_foot <= distances[:, 1:] + slack).all(axis=1)
        return excludes
