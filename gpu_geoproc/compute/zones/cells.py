"""Cuts rectangles of the map until what each holds is known.

A cell is (xmin, ymin, xmax, ymax).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array, thinned
from .._edge_search.queries import EdgeIndex, containing_rows
from .compiled import PlanarSites
from .samples import ANY, BANDED, CLEAR, ERROR_SHARE, SIMPLE, UNKNOWN, CellOutline, sample_cells
from .straight_borders import BandBorders, LongEdges, solve_straight_borders
from .zone_map import NO_ZONE, NearestZones, ZoneMap, centres_of

_LONGEST_ASPECT = 1.5
# Solving a cell outright pays if it is this many times as large as one that would be traced.
_WORTH_SOLVING = 4
# Solving has a fixed cost, which fewer cells do not repay. Narrow ones gain less than others.
_FEWEST_SOLVED, _FEWEST_NARROW = 64, 200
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
    sides = _sides_on_ground(cells, zone_map)
    is_cut = ~(_LONGEST_ASPECT * sides < sides[:, ::-1])
    cells, source = halved(cells, 0, is_cut[:, 0])
    return halved(cells, 1, is_cut[source, 1])[0]


def _sides_on_ground(cells: Array, zone_map: ZoneMap) -> Array:
    if zone_map.metric.is_planar:
        return cells[:, 2:] - cells[:, :2]
    return CellOutline.of(cells, zone_map).sides


def fitted_to_cells(box: Array, zone_map: ZoneMap) -> Array:
    """Enlarge a planar box so that halving it leads to the largest squares that count as tiny.

    Where borders meet, cells are cut until they are tiny, so this saves up to one halving there.
    """
    side = 0.99 * ERROR_SHARE * zone_map.tolerance / np.sqrt(2)
    return np.append(box[:2], box[:2] + side * 2 ** np.ceil(np.log2((box[2:] - box[:2]) / side)))


def greatest_scale(cells: Array, zone_map: ZoneMap) -> float:
    """Return the greatest length on the ground that a map unit stands for in these cells."""
    scales = _sides_on_ground(cells, zone_map) / (cells[:, 2:] - cells[:, :2])
    return float(np.nan_to_num(scales).max(initial=1e-30))


def scale_at(points: Array, zone_map: ZoneMap) -> float:
    """Return the greatest length on the ground of a map unit, at a sample of the points."""
    some = thinned(points, 1000)
    return greatest_scale(np.hstack([some, some + 1e-9 * np.abs(some).max(initial=1)]), zone_map)


def classify_cells(
    cells: Array, zone_map: ZoneMap, indexes: Sequence[EdgeIndex], least_side: float
) -> tuple[Array, BandBorders]:
    """Return the verdict on each cell, and the borders in the banded ones.

    The indexes are of the sites, the polygons and any long edges. Along the edge of the map, cells
    are cut down to `least_side`.
    """
    sites, land, *long_edges = indexes
    if isinstance(sites, PlanarSites):
        sampled = sites.sample_cells(cells, zone_map)
    else:
        sampled = sample_cells(cells, zone_map, sites)
    verdicts, radii, centres = sampled.verdicts, sampled.radii, sampled.centres
    if (is_torn := np.isnan(radii)).any():
        verdicts[is_torn] = _classify_on_map_edge(cells[is_torn], zone_map, sites, least_side)
    if len(land.targets.order):
        is_open = (verdicts == UNKNOWN) | (verdicts == SIMPLE)
        at = np.flatnonzero(is_open & (centres.distances[:, 0] > radii))
        verdicts[at[containing_rows(land, centres_of(cells[at])) >= 0]] = ANY

    if not long_edges:
        return verdicts, BandBorders.join([])
    at = np.flatnonzero(verdicts == UNKNOWN)
    at = at[cast(LongEdges, long_edges[0].targets).has_long_edge[centres.zones[at, 0]]]
    places = zone_map.places(centres_of(cells[at]))
    at = at[_are_worth_solving(places, radii[at], centres[at], zone_map)]
    if len(at) < _FEWEST_SOLVED:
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
    lengths = np.linalg.norm(away, axis=-1)
    is_askew = (
        np.abs(np.einsum("nri,ni->nr", away, away[:, 1]))
        < _LEAST_COSINE * lengths * lengths[:, 1:2]
    )
    is_narrow = radii > _WORTH_SOLVING / 2 * np.sqrt(second * zone_map.tolerance)
    is_narrow &= ~is_askew.any(axis=1)
    if np.count_nonzero(is_narrow) < _FEWEST_NARROW:
        return is_large | is_crowded
    return is_large | is_crowded | is_narrow


def _classify_on_map_edge(
    cells: Array, zone_map: ZoneMap, sites: EdgeIndex, least_side: float
) -> Array:
    """Return the verdicts on cells that lie partly off the map. Refuse a zone that gets there."""
    outline = CellOutline.of(cells, zone_map)
    is_small = (cells[:, 2:] - cells[:, :2]).max(axis=1) <= least_side
    places = outline.places[is_small]
    chords = np.linalg.norm(places[:, None] - places[:, :, None], axis=-1)
    spans = np.nan_to_num(chords).max(axis=(1, 2), initial=0)
    limits = (zone_map.distance + 2 * spans).repeat(places.shape[1])
    if (zone_map.nearest(sites, places.reshape(-1, 3), 1, limits).zones != NO_ZONE).any():
        raise OffMapError
    return np.where(is_small | np.isnan(outline.places).all(axis=(1, 2)), CLEAR, UNKNOWN)
