"""Solves a cell outright where all its borders are straight and do not meet.

Five samples cannot show that a border is straight, so tracing takes a cell for every short piece of
it, and a cell for every border where many run side by side. But beside the middle of an edge, the
distance to it is linear. So are the differences of the squared distances to the ends of edges. If
only the one kind or the other is near a cell, each border is the zero of a linear function. Where
these keep one order at all four corners, they keep it throughout, and the cell is cut into bands.

On the ellipsoid this holds as far as the map's scale stays the same. `scale_errors.py` bounds the
error.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, Columns, dots, is_run_start, join_records, weighted_slices
from .._edge_search.paths import OPEN, Paths
from .._edge_search.placement import Placement
from .._edge_search.queries import EdgeIndex, QueryRows
from .._edge_search.shapes import IndexedShapes, IndexedTargets
from .scale_errors import CellScales
from .sites import lines_from_edges
from .zone_map import NO_ZONE, ZoneMap, centres_of, corners_of

# An edge is long from this many tolerances. A shorter one is traced as quickly as it is solved.
_LONG_EDGE = 200
_CLOSED_SHARE = 0.1  # A gap below this share of the tolerance counts as closed.
_LEAST_COSINE = 0.5  # Edges run side by side if the cosine of their angle is at least this.
_EDGES_AT_ONCE = 50_000
_FEW_ENDS, _ENDS_IN_TOLERANCE = 32, 16


@dataclass(frozen=True, kw_only=True)
class LongEdges(IndexedTargets):
    """An index in which each long edge is a target of its own.

    The targets after those hold each zone's other edges.
    """

    edges: Array
    """The (n, 2, 2) long edges on the map."""
    zones: Array
    has_long_edge: Array
    """Whether each zone has one."""


def long_edges(
    sites: Paths, zone_map: ZoneMap, placement: Placement, scale: float
) -> list[LongEdges]:
    """Return the index of the long edges in a list, which is empty if there are none.

    `scale` is about the length on the ground of a map unit.
    """
    edges, path = sites.straight_edges()
    steps = edges[:, 1] - edges[:, 0]
    is_long = np.hypot(*steps.T) * scale >= _LONG_EDGE * zone_map.tolerance
    is_long |= (steps == 0).all(axis=1)  # A point has a linear border too, like the end of an edge.
    if zone_map.x_range:  # An edge that laps the world passes some places twice.
        is_long &= np.abs(steps[:, 0]) <= np.ptp(zone_map.x_range)
    if not (count := int(is_long.sum())):
        return []
    zones = sites.rows[path]
    short = lines_from_edges(edges[~is_long], path[~is_long], sites)
    paths = Paths(
        np.vstack([edges[is_long].reshape(-1, 2), short.points]),
        np.append(np.full(count, 2), short.sizes),
        np.append(np.arange(count), count + short.rows),
        np.full(count + len(short.rows), OPEN),
        count + sites.count,
    )
    targets = IndexedTargets.of(
        IndexedShapes.of_paths(paths, zone_map.metric, placement), zone_map.metric
    )
    edges, zones = edges[is_long], zones[is_long]
    has_long_edge = np.bincount(zones, minlength=sites.count) > 0
    return [LongEdges(**vars(targets), edges=edges, zones=zones, has_long_edge=has_long_edge)]


@dataclass(frozen=True)
class BandBorders:
    """The straight borders that cut some cells into bands, in order within each cell.

    A border is the line where a x + b y + c is 0.
    """

    cells: Array
    """The (n, 4) cell of each border."""
    lines: Array
    """The (n, 3) coefficients a, b and c."""
    sides: Array
    """The (n, 2) zones where a x + b y + c is negative and where it is positive."""
    is_first: Array
    """Whether each border is the first of its cell."""

    @classmethod
    def join(cls, parts: list[BandBorders]) -> BandBorders:
        none = cls(np.zeros((0, 4)), np.zeros((0, 3)), np.zeros((0, 2), int), np.zeros(0, bool))
        return join_records([none, *parts])

    def crossings(self) -> tuple[Array, Array, Array, Array]:
        """Find where the borders cross their cells' sides.

        Return the border, the side and the point of each crossing, and then the zone at each corner
        of each cell.
        """
        corners, starts = corners_of(self.cells), np.flatnonzero(self.is_first)
        cell = self.is_first.cumsum() - 1
        passed = np.zeros((len(starts), 4), np.int64)
        np.add.at(passed, cell, _line_values(self.lines, corners) > 0)
        last_passed = (starts[:, None] + passed - 1).clip(0)
        zones = np.where(passed > 0, self.sides[last_passed, 1], self.sides[starts, :1])

        # Counting the borders keeps them in order where rounding would not.
        is_passed = (np.arange(len(cell)) - starts[cell])[:, None] < passed[cell]
        is_crossed = is_passed != np.roll(is_passed, -1, axis=1)
        border, side = np.nonzero(is_crossed & (self.sides[:, :1] != self.sides[:, 1:]))
        points, axis, each = corners[border, side], side % 2, np.arange(len(border))
        with np.errstate(divide="ignore", invalid="ignore"):
            # This does not depend on the cell, so that its neighbour finds the very same point.
            rest = self.lines[border, 1 - axis] * points[each, 1 - axis] + self.lines[border, 2]
            along = np.nan_to_num(-rest / self.lines[border, axis])
        points[each, axis] = along.clip(self.cells[border, axis], self.cells[border, axis + 2])
        return border, side, points, zones


def solve_straight_borders(
    cells: Array, radii: Array, zone_map: ZoneMap, index: EdgeIndex
) -> tuple[Array, BandBorders, Array]:
    """Solve the cells whose borders are all straight.

    Return the numbers of the cells that are cut into bands, their borders, and the numbers of the
    cells that have one straight border which is yet to be located. The index is of `LongEdges`, and
    the radii are on the ground.
    """
    targets = cast(LongEdges, index.targets)
    places = zone_map.places(centres_of(cells))
    nearest = zone_map.nearest(index, places, 1, zone_map.distance + radii)
    numbers = nearest.zones[:, 0]
    at = np.flatnonzero((numbers != NO_ZONE) & (numbers < len(targets.edges)))
    # No place in a cell is farther than this from the edge whose zone it is in.
    reach = np.minimum(zone_map.distance, nearest.distances[:, 0] + radii)
    scales = CellScales.of(cells, at, radii, reach, zone_map)
    at = at[scales.are_usable[at]]
    forms = scales.forms
    may_face_ends = scales.are_steady & (reach < zone_map.distance)
    first = _CellEdgePairs.of(at, numbers[at], cells, forms, targets, zone_map)
    at = at[first.is_beside | (first.is_beyond & may_face_ends[at])]
    if not len(at):
        return at, BandBorders.join([]), at

    queries = QueryRows.at_places(places[at], reach[at] + radii[at])
    counts = index.totals(queries).counts
    # More ends than this lie in a heap and not in a row, so listing them for each cell would be in
    # vain.
    is_worth = counts <= _FEW_ENDS + _ENDS_IN_TOLERANCE * radii[at] / zone_map.tolerance
    is_worth |= np.isin(at, first.cell[first.is_beside])
    at, queries, counts = at[is_worth], queries[is_worth], counts[is_worth]
    done, parts, simple = [at[:0]], [], [at[:0]]
    for some in weighted_slices(counts, _EDGES_AT_ONCE):
        checkpoint()
        links = index.within(queries[some], counts[some], False)
        cell = at[some][links.queries]
        is_long = ~np.isin(cell, cell[links.targets >= len(targets.edges)])
        near = _CellEdgePairs.of(
            cell[is_long], links.targets[is_long], cells, forms, targets, zone_map
        )
        beside = near[~np.isin(near.cell, near.cell[~near.is_beside])]
        is_in_fan = near.is_beyond & may_face_ends[near.cell]
        beyond = near[~np.isin(near.cell, near.cell[~is_in_fan])]
        cell, lines, sides, depths, sines = _between_edges(beside, zone_map)
        offsets = _line_values(lines, corners_of(cells[cell]))
        is_placed, is_simple = scales.check_borders(cell, offsets, depths, sines)
        simple.append(np.unique(cell[is_simple]))
        placed = cell[is_placed], lines[is_placed], sides[is_placed]
        for cell, lines, sides in (placed, _between_ends(beyond)):
            done.append(np.unique(cell))
            parts.append(BandBorders(cells[cell], lines, sides, is_run_start(cell)))
    return np.concatenate(done), BandBorders.join(parts), np.concatenate(simple)


@dataclass(frozen=True)
class _CellEdgePairs(Columns):
    """Pairs of a cell and a long edge near it, sorted by cell."""

    cell: Array
    corners: Array
    forms: Array
    """The (n, 2, 2) forms F, by which a step s on the map has the squared length s F s."""
    edges: Array
    zones: Array
    shares: Array
    """The (n, 4) feet of the cell's corners on the edge's line, as shares of the edge."""

    @classmethod
    def of(
        cls,
        cell: Array,
        edge: Array,
        cells: Array,
        forms: Array,
        long: LongEdges,
        zone_map: ZoneMap,
    ) -> _CellEdgePairs:
        edges, corners, forms = long.edges[edge], corners_of(cells[cell]), forms[cell]
        if zone_map.x_range:
            width = np.ptp(zone_map.x_range)
            laps = np.rint((edges[..., 0].mean(axis=1) - corners[:, 0, 0]) / width)
            edges[..., 0] -= width * laps[:, None]
        steps = edges[:, 1] - edges[:, 0]
        ahead = _times(forms, steps)
        along = np.einsum("nci,ni->nc", corners - edges[:, :1], ahead)
        shares = along / dots(steps, ahead).clip(1e-300)[:, None]
        return cls(cell, corners, forms, edges, long.zones[edge], shares)

    @property
    def is_beside(self) -> Array:
        """A mask of the pairs in which every corner's foot lies between the edge's ends."""
        return ((self.shares > 0) & (self.shares < 1)).all(axis=1)

    @property
    def is_beyond(self) -> Array:
        """A mask of the pairs in which the whole cell lies past one end of the edge."""
        return (self.shares <= 0).all(axis=1) | (self.shares >= 1).all(axis=1)

    @property
    def firsts(self) -> Array:
        """The index of the first pair that has the same cell, for each pair."""
        return np.searchsorted(self.cell, self.cell)


def _between_edges(near: _CellEdgePairs, zone_map: ZoneMap) -> tuple[Array, ...]:
    """Find the borders in the cells where the edges run side by side.

    Return each border's cell, line and sides, its greatest distance from its edges, and the sine of
    their angle.
    """
    starts, steps = near.edges[:, 0], near.edges[:, 1] - near.edges[:, 0]
    steps = steps / np.sqrt(dots(steps, _times(near.forms, steps)))[:, None]
    cosines = dots(steps, _times(near.forms, steps[near.firsts]))
    scales = np.sign(cosines) * np.sqrt(np.linalg.det(near.forms))
    normals = steps[:, ::-1] * [-1, 1] * scales[:, None]
    lines = np.column_stack([normals, -dots(normals, starts)])
    offsets = _line_values(lines, near.corners)
    order = np.lexsort((-offsets.sum(axis=1), near.cell))
    cell, lines, offsets, zones = (a[order] for a in (near.cell, lines, offsets, near.zones))
    angles = np.arctan2(dots(normals, steps[near.firsts]), np.abs(cosines))[order]

    # Each edge has a border before it and one after it, unless it shares that with the next edge.
    gaps = offsets - np.roll(offsets, -1, axis=0)
    has_next = np.diff(cell, append=-1) == 0
    widest = 2 * zone_map.distance + _CLOSED_SHARE * zone_map.tolerance
    meets = has_next & ((gaps > 0) & (gaps <= widest)).all(axis=1)
    is_apart = ~has_next | (gaps > 2 * zone_map.distance).all(axis=1)
    failed = np.append(cell[~meets & ~is_apart], near.cell[np.abs(cosines) < _LEAST_COSINE])

    rim = np.array([0, 0, zone_map.distance])
    after = np.where(meets[:, None], lines + np.roll(lines, -1, axis=0), lines - rim)
    neighbours = np.where(meets, np.roll(zones, -1), NO_ZONE)
    sides = np.column_stack([np.full(len(cell), NO_ZONE), zones, zones, neighbours])
    is_kept = np.column_stack([~np.roll(meets, 1), np.ones(len(cell), bool)])
    is_kept[np.isin(cell, failed)] = False
    depths, sines = np.full(is_kept.shape, zone_map.distance, float), np.zeros(is_kept.shape)
    depths[meets, 1] = gaps[meets].max(axis=1) / 2
    sines[meets, 1] = np.abs(np.sin(angles - np.roll(angles, -1)))[meets]
    return (
        cell[np.nonzero(is_kept)[0]],
        np.stack([lines + rim, after], axis=1)[is_kept],
        sides.reshape(-1, 2, 2)[is_kept],
        depths[is_kept],
        sines[is_kept],
    )


def _between_ends(near: _CellEdgePairs) -> tuple[Array, Array, Array]:
    """Find the borders in the cells that face a row of ends and lie wholly within the distance.

    Return each border's cell, line and sides.
    """
    ends = np.where(near.shares[:, :1] <= 0, near.edges[:, 0], near.edges[:, 1])
    # The row runs about from any of its ends to the one that is farthest from that.
    away = ends - ends[near.firsts]
    farthest = np.lexsort((-dots(away, away), near.cell))[near.firsts]
    order = np.lexsort((dots(away, away[farthest]), near.cell))
    near, ends = near[order], ends[order]
    pairs = np.flatnonzero(np.diff(near.cell) == 0)
    cell, steps = near.cell[pairs], ends[pairs + 1] - ends[pairs]
    normals = _times(near.forms[pairs], steps)
    lengths = np.sqrt(dots(steps, normals))
    normals /= lengths.clip(1e-300)[:, None]
    lines = np.column_stack([normals, -dots(normals, (ends[pairs] + ends[pairs + 1]) / 2)])
    offsets = _line_values(lines, near.corners[pairs])
    is_unordered = (np.diff(cell) == 0) & ~(np.diff(offsets, axis=0) < 0).all(axis=1)
    is_kept = ~np.isin(cell, np.append(cell[1:][is_unordered], cell[lengths == 0]))
    return cell[is_kept], lines[is_kept], near.zones[pairs[is_kept, None] + [0, 1]]


def _line_values(lines: Array, corners: Array) -> Array:
    """Return a x + b y + c of each line at the four corners of its cell."""
    return lines[:, :1] * corners[..., 0] + lines[:, 1:2] * corners[..., 1] + lines[:, 2:]


def _times(forms: Array, steps: Array) -> Array:
    return forms[..., 0] * steps[:, :1] + forms[..., 1] * steps[:, 1:]
