"""Traces the borders block by block, so that the cells of only a few are held at once.

Each block closes its zones along its own outline. Where two blocks agree these stretches cancel, so
blocks need not know of each other.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...runtime.job import Job
from ...runtime.progress import checkpoint
from ..arrays import Array, slices
from ..edges import plan
from ..edges.links import Index, Question
from ..edges.shapes import Targets
from .borders import Borders, Lattice, merged, segments_of
from .cells import CLEAR, SIMPLE, UNKNOWN, divided, greatest_scale, halved, judged
from .ground import NO_ZONE, Ground

_SIMPLIFIED_SHARE = 0.25
# The borders depend on where blocks are cut, so this does not follow the memory budget.
_MOST_CELLS = 60_000
_CELLS_AT_ONCE = 8192
_FIRST_HALVINGS, _MAP_EDGE_HALVINGS = 4, 11


@dataclass(frozen=True)
class _Traced:
    borders: Borders
    stops: Array
    """Where a zone's stretch of the outline starts or ends: a row of the axis along which it runs,
    the zone, the other coordinate, and that along the axis."""


@dataclass(frozen=True)
class _Block(Question):
    ground: Ground
    box: Array
    cells: Array
    verdicts: Array
    least_side: float
    share: float = 1.0

    @property
    def size(self) -> float:
        return self.share

    def answer(self, *indexes: Index) -> _Traced | list[_Block]:
        """Its borders, or smaller blocks if it has too many cells."""
        ground, cells, verdicts = self.ground, self.cells, self.verdicts.copy()
        lattice = None
        while len(cells) <= _MOST_CELLS:
            unknown = np.flatnonzero(verdicts == UNKNOWN)
            for some in slices(len(unknown), _CELLS_AT_ONCE):
                checkpoint()
                at = unknown[some]
                verdicts[at] = judged(cells[at], ground, indexes, self.least_side)
            cells, verdicts = cells[verdicts != CLEAR], verdicts[verdicts != CLEAR]
            if not (is_cut := verdicts == UNKNOWN).any():
                lattice = Lattice(np.vstack([cells, self.box]), ground, indexes[0], lattice)
                # A border that runs along a side may cross it again and again.
                crossings = np.bincount(lattice.cell, minlength=len(cells))[: len(cells)]
                if not (is_cut := (verdicts == SIMPLE) & (crossings > 2)).any():
                    return self._traced(cells, lattice)
            parts = divided(cells[is_cut], ground)
            cells = np.vstack([cells[~is_cut], parts])
            verdicts = np.append(verdicts[~is_cut], np.full(len(parts), UNKNOWN))
        return replace(self, cells=cells, verdicts=verdicts)._parts()

    def _parts(self) -> list[_Block]:
        unknown = np.count_nonzero(self.verdicts == UNKNOWN)
        if len(self.cells) + 8 * unknown <= _MOST_CELLS:
            return [self]
        parts = []
        for box in divided(self.box[None], self.ground):
            cells = np.hstack(
                [np.maximum(self.cells[:, :2], box[:2]), np.minimum(self.cells[:, 2:], box[2:])]
            )
            is_in = (cells[:, :2] < cells[:, 2:]).all(axis=1)
            share = self.share * np.count_nonzero(is_in) / len(cells)
            parts += replace(
                self, box=box, cells=cells[is_in], verdicts=self.verdicts[is_in], share=share
            )._parts()
        return parts

    def _traced(self, cells: Array, lattice: Lattice) -> _Traced:
        points, sides = lattice.crossings()[lattice.step], lattice.step_zones[lattice.step]
        is_inner, ground = lattice.cell < len(cells), self.ground
        segments = segments_of(lattice.cell[is_inner], points[is_inner], sides[is_inner])
        scale = greatest_scale(cells[np.unique(lattice.cell[is_inner])], ground)
        borders = merged(*segments, _SIMPLIFIED_SHARE * ground.tolerance / scale)

        corners = self.box[[[0, 1], [2, 1], [2, 3], [0, 3]]]
        points = np.vstack([points[~is_inner], corners]).repeat(2, axis=0)
        zones = np.append(sides[~is_inner], lattice.zones[lattice.corners[-1]].repeat(2))
        axes = np.append(lattice.side[~is_inner].repeat(2) % 2, [0, 1] * 4)
        x, y = points.T
        stops = np.column_stack([axes, zones, np.where(axes, x, y), np.where(axes, y, x)])
        return _Traced(borders, stops[zones != NO_ZONE])


def traced(ground: Ground, box: Array, sites: Targets, land: Targets, job: Job) -> Borders:
    """With the stretches along the box that close the zones."""
    cells = box[None]
    for axis in (0, 1) * _FIRST_HALVINGS:
        cells, _ = halved(cells, axis, np.ones(len(cells), bool))
    least_side = (box[2:] - box[:2]).max() / 2**_MAP_EDGE_HALVINGS
    waiting = [_Block(ground, box, cells, np.full(len(cells), UNKNOWN), least_side)]
    done: dict[tuple[float, ...], _Traced] = {}
    share = 0.0
    with job.resident(replace(plan.work_on(job, sites, land), host_bound=True)) as solver:
        while waiting:
            wave = [waiting.pop() for _ in range(min(len(waiting), 4 * job.workers))]
            # Some of these blocks are only divided, so the wave counts for half until it ends.
            total = sum(block.share for block in wave)
            with job.stage(share, share + total / 2 * bool(done)):
                answers = solver.run(wave, total)
            for block, found in answers:
                if isinstance(found, _Traced):
                    done[tuple(block.box)], share = found, share + block.share
                else:
                    waiting += found
            job.progress(share)
    parts = [done[key] for key in sorted(done)]
    lines = [part.borders for part in parts] + [_closing(np.vstack([p.stops for p in parts]))]
    return Borders(
        *(
            np.concatenate([getattr(b, name) for b in lines])
            for name in ("points", "sizes", "sides")
        )
    )


def _closing(stops: Array) -> Borders:
    """The stretches that an odd number of blocks have."""
    pairs = stops[np.lexsort(stops.T[::-1])].reshape(-1, 2, 4)
    pairs = pairs[pairs[:, 0, 3] != pairs[:, 1, 3]]
    points = np.where(pairs[..., :1], pairs[..., 2:], pairs[..., :1:-1]).reshape(-1, 2)
    sides = np.column_stack([np.full(len(pairs), NO_ZONE), pairs[:, 0, 1].astype(np.int64)])
    return Borders(points, np.full(len(pairs), 2), sides)
