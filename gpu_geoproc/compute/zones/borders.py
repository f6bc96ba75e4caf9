"""Finds where the sides of cells change zone, and joins those places into lines."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

import numpy as np
import shapely

from ...runtime.progress import checkpoint
from .._arrays import Array, offsets_of, owners_of, ranges, squares
from .._edge_search.queries import EdgeIndex
from .._edge_search.surfaces import surface_of
from .compiled import PlanarSites
from .zone_map import NO_ZONE, ZoneMap

_LOCATED_SHARE = 1 / 32
_GUESSES = 3


@dataclass(frozen=True)
class Borders:
    """Border lines, laid end to end.

    Line i has the next sizes[i] points, and the zones sides[i] on its two sides.
    """

    points: Array
    sizes: Array
    sides: Array


@dataclass(frozen=True)
class KnownCorners:
    """The (n, 4) corners of a lattice's first cells, as indices into `zones` and `feet`."""

    corners: Array
    zones: Array
    feet: Array


class CornerLattice:
    """The corners of some cells with their zones, and the steps on which the zone changes.

    A step joins two neighbouring corners. Both cells beside it see it, whatever their sizes.
    """

    zones: Array
    _points: Array
    _feet: Array

    def __init__(
        self, cells: Array, zone_map: ZoneMap, sites: EdgeIndex, known: KnownCorners | None
    ) -> None:
        """Find each corner's zone. Those that are `known` are not searched again."""
        self._zone_map, self._sites = zone_map, sites
        # Whole numbers sort several times as fast as pairs of coordinates.
        xs, columns = np.unique(cells[:, ::2].ravel(), return_inverse=True)
        ys, rows = np.unique(cells[:, 1::2].ravel(), return_inverse=True)
        columns = columns.reshape(-1, 2)[:, [0, 1, 1, 0]].astype(np.int64)
        rows = rows.reshape(-1, 2)[:, [0, 0, 1, 1]]
        keys, corners = np.unique((columns * len(ys) + rows).ravel(), return_inverse=True)
        columns, rows = np.divmod(keys, len(ys))
        self._points = np.column_stack([xs[columns], ys[rows]])
        self.corners = corners.reshape(-1, 4)
        if known:
            at = np.full(len(keys), -1)
            at[self.corners[: len(known.corners)]] = known.corners
            self.zones, self._feet = known.zones[at], known.feet[at]
            is_new = at < 0
            self.zones[is_new], self._feet[is_new] = self._nearest_zones(self._points[is_new])
        else:
            self.zones, self._feet = self._nearest_zones(self._points)

        by_y = np.argsort(rows * len(xs) + columns)
        steps, cell, side = [], [], []
        for order, sides in (
            (by_y, {0: (0, 1), 2: (3, 2)}),
            (np.arange(len(keys), dtype=np.int64), {3: (0, 3), 1: (1, 2)}),
        ):
            is_change = np.diff(self.zones[order]) != 0
            changes, changes_before = np.flatnonzero(is_change), np.empty_like(order)
            changes_before[order] = offsets_of(is_change)
            for number, ends in sides.items():
                first, stop = changes_before[self.corners[:, ends]].T
                at = changes[ranges(first, stop - first)]
                steps.append(order[at] * len(keys) + order[at + 1])
                cell.append(owners_of(stop - first))
                side.append(np.full(len(at), number))
        # `step`, `cell` and `side` have an entry for each time that a cell sees a change of zone.
        distinct, self.step = np.unique(np.concatenate(steps), return_inverse=True)
        self.cell, self.side = np.concatenate(cell), np.concatenate(side)
        self._ends = np.column_stack(np.divmod(distinct, len(keys)))
        self.step_zones = self.zones[self._ends]

    def known_corners(self, cells: Array) -> KnownCorners:
        """Return the corners of these cells, for a finer lattice that starts with them."""
        return KnownCorners(self.corners[cells], self.zones, self._feet)

    def _nearest_zones(self, points: Array, feet: Array | None = None) -> tuple[Array, Array]:
        """Return the nearest zone to each point, and its foot: the nearest place on its edges.

        Two known `feet` for each point narrow the search, which matters where many zones are within
        the distance.
        """
        zone_map = self._zone_map
        if isinstance(self._sites, PlanarSites):
            found = self._sites.nearest_zone(points, zone_map)
            return found.zones[:, 0], found.feet[:, 0]
        places = zone_map.places(points)
        limits = np.full(len(points), zone_map.distance)
        if feet is not None:
            chords = np.sqrt(np.fmin(squares(feet[:, 0] - places), squares(feet[:, 1] - places)))
            known = surface_of(zone_map.metric).longest(chords)
            limits = np.fmin(limits, known + zone_map.tolerance)
        found = zone_map.nearest(self._sites, places, 1, limits)
        return found.zones[:, 0], found.feet[:, 0]

    def crossings(self, steps: Array) -> Array:
        """Return where on each of these steps its first zone ends.

        Each round looks just before and just after a guess. The first guesses follow from the
        nearest places, and later ones halve the step.
        """
        steps, repeats = np.unique(steps, return_inverse=True)
        zone_map = self._zone_map
        zones = self.step_zones[steps]
        ends, feet = self._points[self._ends[steps]], self._feet[self._ends[steps]]
        precision = _LOCATED_SHARE * zone_map.tolerance
        if isinstance(self._sites, PlanarSites):
            return self._sites.crossings(ends, feet, zones[:, 0], precision, zone_map)[repeats]
        found, open_steps = np.empty((len(ends), 2)), np.arange(len(ends))
        for attempt in count():
            checkpoint()
            places = zone_map.places(ends)
            lengths = np.linalg.norm(places[:, 1] - places[:, 0], axis=1)
            shares = self._guesses(places, feet) if attempt < _GUESSES else np.full(len(ends), 0.5)
            step = ends[:, 1] - ends[:, 0]
            found[open_steps] = ends[:, 0] + shares[:, None] * step
            is_open = lengths > precision
            margins = 0.45 * precision / lengths[is_open, None]
            open_steps, ends, feet, zones = (a[is_open] for a in (open_steps, ends, feet, zones))
            if not len(open_steps):
                break
            shares = (shares[is_open, None] + margins * [-1, 1]).clip(0, 1)
            probes = ends[:, :1] + shares[..., None] * step[is_open, None]
            seen, seen_feet = (
                a.reshape(len(ends), 2, -1)
                for a in self._nearest_zones(probes.reshape(-1, 2), feet.repeat(2, axis=0))
            )
            is_before = seen[..., 0] == zones[:, :1]
            is_before[:, 1] &= is_before[:, 0]
            for probe, end, is_moved in (
                (0, 0, is_before[:, 0]),
                (1, 0, is_before[:, 1]),
                (1, 1, ~is_before[:, 1]),
                (0, 1, ~is_before[:, 0]),
            ):
                ends[is_moved, end] = probes[is_moved, probe]
                feet[is_moved, end] = seen_feet[is_moved, probe]
        return found[repeats]

    def _guesses(self, places: Array, feet: Array) -> Array:
        """Return the share of each step at which its two feet are equally far.

        An end that is in no zone has no foot, and counts as being exactly at the distance.
        """
        zone_map = self._zone_map
        lengths = np.nan_to_num(
            zone_map.lengths(places[:, :, None], feet[:, None]), nan=zone_map.distance
        )
        before, after = (lengths[..., 0] ** 2 - lengths[..., 1] ** 2).T
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(after > before, before / (before - after), 0.5).clip(0, 1)


def segments_of(cells: Array, points: Array, sides: Array) -> tuple[Array, Array]:
    """Join the crossings on each cell's sides, and return the segments and their two zones.

    Two crossings are joined directly, and more than two meet at their mean.
    """
    order = np.argsort(cells, kind="stable")
    cells, points, sides = cells[order], points[order], np.sort(sides[order], axis=1)
    counts = np.bincount(cells)
    sums = np.column_stack([np.bincount(cells, values) for values in points.T])
    ends = sums[cells] / counts[cells, None]
    firsts, seconds = np.flatnonzero(counts[cells] == 2).reshape(-1, 2).T
    ends[firsts] = points[seconds]
    is_kept = (ends != points).any(axis=1)
    is_kept[seconds] = False
    return np.stack([points, ends], axis=1)[is_kept], sides[is_kept]


def merged_borders(segments: Array, sides: Array, tolerance: float) -> Borders:
    """Merge the segments into long lines, and simplify those to a tolerance in map units."""
    if not len(segments):
        return Borders(np.zeros((0, 2)), np.zeros(0, np.int64), sides)
    codes = (sides[:, 0].astype(np.int64) - NO_ZONE) << 32 | (sides[:, 1] - NO_ZONE)
    order = np.argsort(codes, kind="stable")
    _, firsts, pair = np.unique(codes[order], return_index=True, return_inverse=True)
    bundles = shapely.multilinestrings(shapely.linestrings(segments[order]), indices=pair)
    lines, pair = shapely.get_parts(shapely.line_merge(bundles), return_index=True)
    lines = shapely.simplify(lines, tolerance, preserve_topology=False)
    sizes = shapely.get_num_coordinates(lines).astype(np.int64)
    return Borders(shapely.get_coordinates(lines), sizes, sides[order[firsts]][pair])
