"""Traces the borders block by block, so that the cells of only a few blocks are held at once.

Each block closes its zones along its own outline, and where the blocks on both sides of a line
agree, those stretches cancel. So blocks need not know of each other.

A "stop" is where a zone's stretch of an outline starts or ends. It is a row of four numbers: the
axis along which the stretch runs, the zone, the coordinate across that axis, and the one along it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...runtime.job import Job
from ...runtime.progress import checkpoint
from .._arrays import Array, join_columns, join_records, ranges, ranks_in_sorted, slices
from .._edge_search import plan
from .._edge_search.queries import EdgeIndex, QueryBatch
from .._edge_search.shapes import IndexedTargets
from .borders import Borders, CornerLattice, merged_borders, segments_of
from .cells import classify_cells, divided, greatest_scale, halved
from .compiled import ZoneSolver
from .samples import BANDED, CLEAR, SIMPLE, UNKNOWN
from .straight_borders import BandBorders
from .zone_map import NO_ZONE, ZoneMap, corners_of

_SIMPLIFIED_SHARE = 0.25
# The borders depend on where blocks are cut, so this does not follow the memory budget.
_MOST_CELLS = 60_000
_CELLS_AT_ONCE = 8192
_FIRST_HALVINGS, _MAP_EDGE_HALVINGS = 4, 11


@dataclass(frozen=True)
class _TracedBlock:
    borders: Borders
    stops: Array
    """The stops at which the zones' stretches of the block's outline start and end."""


@dataclass(frozen=True)
class _CellBlock(QueryBatch):
    """A rectangle of the map, with its remaining cells and what is known of each."""

    zone_map: ZoneMap
    box: Array
    cells: Array
    verdicts: Array
    least_side: float
    """The size in map units down to which cells are cut along the edge of the map."""
    share: float = 1.0
    """The block's share of the whole work."""

    @property
    def size(self) -> float:
        return self.share

    def answer(self, *indexes: EdgeIndex) -> _TracedBlock | list[_CellBlock]:
        """Return the block's borders, or smaller blocks if it has too many cells."""
        zone_map = self.zone_map
        cells = self.cells
        verdicts = self.verdicts.copy()
        known = None
        bands = []
        while len(cells) <= _MOST_CELLS:
            unknown = np.flatnonzero(verdicts == UNKNOWN)
            for some in slices(len(unknown), _CELLS_AT_ONCE):
                checkpoint()
                at = unknown[some]
                verdicts[at], found = classify_cells(cells[at], zone_map, indexes, self.least_side)
                bands.append(found)
            cells, verdicts = cells[verdicts != CLEAR], verdicts[verdicts != CLEAR]
            if not (is_cut := verdicts == UNKNOWN).any():
                lattice = CornerLattice(np.vstack([cells, self.box]), zone_map, indexes[0], known)
                # A border that runs along a side may cross it again and again.
                crossings = np.bincount(lattice.cell, minlength=len(cells))[: len(cells)]
                if not (is_cut := (verdicts == SIMPLE) & (crossings > 2)).any():
                    return self._traced(cells, verdicts, lattice, BandBorders.join(bands))
                known = lattice.known_corners(np.flatnonzero(~is_cut))
            parts = divided(cells[is_cut], zone_map)
            cells = np.vstack([cells[~is_cut], parts])
            verdicts = np.append(verdicts[~is_cut], np.full(len(parts), UNKNOWN))
        verdicts[verdicts == BANDED] = UNKNOWN  # Their borders do not go with the smaller blocks.
        return replace(self, cells=cells, verdicts=verdicts)._parts()

    def _parts(self) -> list[_CellBlock]:
        """Divide the block until each part has room to subdivide its unknown cells."""
        unknown = np.count_nonzero(self.verdicts == UNKNOWN)
        if len(self.cells) + 8 * unknown <= _MOST_CELLS:
            return [self]
        parts = []
        for box in divided(self.box[None], self.zone_map):
            cells = np.hstack(
                [np.maximum(self.cells[:, :2], box[:2]), np.minimum(self.cells[:, 2:], box[2:])]
            )
            is_in = (cells[:, :2] < cells[:, 2:]).all(axis=1)
            share = self.share * np.count_nonzero(is_in) / len(cells)
            parts += replace(
                self, box=box, cells=cells[is_in], verdicts=self.verdicts[is_in], share=share
            )._parts()
        return parts

    def _traced(
        self, cells: Array, verdicts: Array, lattice: CornerLattice, bands: BandBorders
    ) -> _TracedBlock:
        # The block is closed along its outline, and so is the hole that each banded cell leaves.
        is_closed = np.append(verdicts == BANDED, True)
        zone_map = self.zone_map
        # A change of zone that is closed from both its sides cancels, so it need not be located.
        is_needed = np.bincount(lattice.step, is_closed[lattice.cell])[lattice.step] != 2
        step, cell = lattice.step[is_needed], lattice.cell[is_needed]
        points = lattice.crossings(step)
        sides = lattice.step_zones[step]
        is_inner = ~is_closed[cell]
        traced_stops = _stops_of(
            np.vstack([cells, self.box])[is_closed],
            lattice.zones[lattice.corners[is_closed]],
            points[~is_inner],
            lattice.side[is_needed][~is_inner],
            sides[~is_inner],
        )
        border, side, ends, corner_zones = bands.crossings()
        banded = bands.cells[bands.is_first]
        stops = np.vstack(
            [traced_stops, _stops_of(banded, corner_zones, ends, side, bands.sides[border])]
        )
        is_outer = _are_on_outline(stops, self.box)
        found = (
            segments_of(cell[is_inner], points[is_inner], sides[is_inner]),
            segments_of(border, ends, bands.sides[border]),
            _closing_segments(stops[~is_outer]),
        )
        segments, sides = join_columns(found)
        scale = greatest_scale(np.vstack([cells[np.unique(cell[is_inner])], banded]), zone_map)
        borders = merged_borders(segments, sides, _SIMPLIFIED_SHARE * zone_map.tolerance / scale)
        return _TracedBlock(borders, stops[is_outer])


def trace_borders(
    zone_map: ZoneMap, box: Array, targets: list[IndexedTargets], job: Job
) -> Borders:
    """Return the zones' borders within the box, with the stretches along it that close them.

    `targets` holds the sites, the polygons and any long edges, as `classify_cells` takes them.
    """
    cells = box[None]
    for axis in (0, 1) * _FIRST_HALVINGS:
        cells, _ = halved(cells, axis, np.ones(len(cells), bool))
    least_side = (box[2:] - box[:2]).max() / 2**_MAP_EDGE_HALVINGS
    waiting = [_CellBlock(zone_map, box, cells, np.full(len(cells), UNKNOWN), least_side)]
    done: dict[tuple[float, ...], _TracedBlock] = {}
    share = 0.0
    work = replace(plan.work_on(job, *targets), compiled=ZoneSolver, host_bound=True)
    with job.resident(work) as solver:
        while waiting:
            wave = [waiting.pop() for _ in range(min(len(waiting), 4 * job.workers))]
            # Some of these blocks are only divided, so the wave counts for half until it ends.
            # Before any block has been traced, it counts for nothing.
            total = sum(block.share for block in wave)
            with job.stage(share, share + total / 2 if done else share):
                answers = solver.run(wave, total)
            for block, found in answers:
                if isinstance(found, _TracedBlock):
                    done[tuple(block.box)] = found
                    share = share + block.share
                else:
                    waiting += found
            job.progress(share)
    parts = [done[key] for key in sorted(done)]
    segments, sides = _closing_segments(np.vstack([part.stops for part in parts]))
    lines = [part.borders for part in parts]
    lines.append(Borders(segments.reshape(-1, 2), np.full(len(sides), 2), sides))
    return join_records(lines)


def _stops_of(cells: Array, corner_zones: Array, points: Array, side: Array, zones: Array) -> Array:
    """Return the stops round some cells.

    At points[i], the two zones in zones[i] meet on the side of a cell that is numbered side[i].
    """
    points = np.vstack([points, corners_of(cells).reshape(-1, 2)]).repeat(2, axis=0)
    zones = np.append(zones, corner_zones.repeat(2))
    axes = np.append(side.repeat(2) % 2, np.tile([0, 1], 4 * len(cells)))
    x, y = points.T
    stops = np.column_stack([axes, zones, np.where(axes, x, y), np.where(axes, y, x)])
    return stops[zones != NO_ZONE]


def _are_on_outline(stops: Array, box: Array) -> Array:
    """Return a mask of the stops that lie on the box's outline."""
    axes = stops[:, 0].astype(np.int64)
    return (stops[:, 2] == box[1 - axes]) | (stops[:, 2] == box[3 - axes])


def _closing_segments(stops: Array) -> tuple[Array, Array]:
    """Return the segments along which an odd number of rectangles have a zone.

    They are (n, 2, 2), and come with the zones on the two sides of each.
    """
    pairs = stops[np.lexsort(stops.T[::-1])].reshape(-1, 2, 4)
    stops = pairs[pairs[:, 0, 3] != pairs[:, 1, 3]].reshape(-1, 4)
    # Stretches are cut at each other's ends, so that two neighbours share one segment.
    places, ranks = np.unique(stops[:, [0, 2, 3]], axis=0, return_inverse=True)
    first, last = ranks.reshape(-1, 2).T
    steps, zones = ranges(first, last - first), stops[::2, 1].astype(np.int64).repeat(last - first)
    order = np.lexsort((zones, steps))
    steps, zones = steps[order], zones[order]
    is_second = ranks_in_sorted(steps) % 2 == 1
    sides = np.column_stack([np.full(len(steps), NO_ZONE), zones])
    sides[is_second, 0] = zones[np.flatnonzero(is_second) - 1]
    is_kept = ~np.roll(is_second, -1)
    ends = places[steps[is_kept, None] + [0, 1]]
    return np.where(ends[..., :1], ends[..., 1:], ends[..., :0:-1]), sides[is_kept]
