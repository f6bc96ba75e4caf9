"""Traces the borders block by block, so that the cells of only a few are held at once.

Each block closes its zones along its own outline. Where two blocks agree these stretches cancel, so
blocks need not know of each other.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...runtime.job import Job
from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .._edge_search import plan
from .._edge_search.queries import EdgeIndex, QueryBatch
from .._edge_search.shapes import IndexedTargets
from .borders import Borders, Lattice, merged, segments_of
from .cells import BANDED, CLEAR, SIMPLE, UNKNOWN, divided, greatest_scale, halved, judged
from .ground import Ground
from .stops import are_on, closing, stops_of
from .straights import Bands

_SIMPLIFIED_SHARE = 0.25
# The borders depend on where blocks are cut, so this does not follow the memory budget.
_MOST_CELLS = 60_000
_CELLS_AT_ONCE = 8192
_FIRST_HALVINGS, _MAP_EDGE_HALVINGS = 4, 11


@dataclass(frozen=True)
class _Traced:
    borders: Borders
    stops: Array
    """Where the zones' stretches of the block's outline start and end."""


@dataclass(frozen=True)
class _Block(QueryBatch):
    ground: Ground
    box: Array
    cells: Array
    verdicts: Array
    least_side: float
    share: float = 1.0

    @property
    def size(self) -> float:
        return self.share

    def answer(self, *indexes: EdgeIndex) -> _Traced | list[_Block]:
        """Its borders, or smaller blocks if it has too many cells."""
        ground, cells, verdicts = self.ground, self.cells, self.verdicts.copy()
        lattice, bands = None, []
        while len(cells) <= _MOST_CELLS:
            unknown = np.flatnonzero(verdicts == UNKNOWN)
            for some in slices(len(unknown), _CELLS_AT_ONCE):
                checkpoint()
                at = unknown[some]
                verdicts[at], found = judged(cells[at], ground, indexes, self.least_side)
                bands.append(found)
            cells, verdicts = cells[verdicts != CLEAR], verdicts[verdicts != CLEAR]
            if not (is_cut := verdicts == UNKNOWN).any():
                lattice = Lattice(np.vstack([cells, self.box]), ground, indexes[0], lattice)
                # A border that runs along a side may cross it again and again.
                crossings = np.bincount(lattice.cell, minlength=len(cells))[: len(cells)]
                if not (is_cut := (verdicts == SIMPLE) & (crossings > 2)).any():
                    return self._traced(cells, verdicts, lattice, Bands.join(bands))
            parts = divided(cells[is_cut], ground)
            cells = np.vstack([cells[~is_cut], parts])
            verdicts = np.append(verdicts[~is_cut], np.full(len(parts), UNKNOWN))
        verdicts[verdicts == BANDED] = UNKNOWN  # Their borders do not go with the smaller blocks.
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

    def _traced(self, cells: Array, verdicts: Array, lattice: Lattice, bands: Bands) -> _Traced:
        # The block is closed along its outline, and so is the hole that each banded cell leaves.
        is_closed, ground = np.append(verdicts == BANDED, True), self.ground
        # A change of zone that is closed from both its sides cancels, so it need not be located.
        is_needed = np.bincount(lattice.step, is_closed[lattice.cell])[lattice.step] != 2
        step, cell = lattice.step[is_needed], lattice.cell[is_needed]
        points, sides, is_inner = (
            lattice.crossings(step),
            lattice.step_zones[step],
            ~is_closed[cell],
        )
        traced_stops = stops_of(
            np.vstack([cells, self.box])[is_closed],
            lattice.zones[lattice.corners[is_closed]],
            points[~is_inner],
            lattice.side[is_needed][~is_inner],
            sides[~is_inner],
        )
        border, side, ends, corner_zones = bands.crossings()
        banded = bands.cells[bands.is_first]
        stops = np.vstack(
            [traced_stops, stops_of(banded, corner_zones, ends, side, bands.sides[border])]
        )
        is_outer = are_on(stops, self.box)
        found = (
            segments_of(cell[is_inner], points[is_inner], sides[is_inner]),
            segments_of(border, ends, bands.sides[border]),
            closing(stops[~is_outer]),
        )
        segments, sides = (np.concatenate(column) for column in zip(*found, strict=True))
        scale = greatest_scale(np.vstack([cells[np.unique(cell[is_inner])], banded]), ground)
        borders = merged(segments, sides, _SIMPLIFIED_SHARE * ground.tolerance / scale)
        return _Traced(borders, stops[is_outer])


def traced(ground: Ground, box: Array, targets: list[IndexedTargets], job: Job) -> Borders:
    """With the stretches along the box that close the zones. The targets are those of `judged`."""
    cells = box[None]
    for axis in (0, 1) * _FIRST_HALVINGS:
        cells, _ = halved(cells, axis, np.ones(len(cells), bool))
    least_side = (box[2:] - box[:2]).max() / 2**_MAP_EDGE_HALVINGS
    waiting = [_Block(ground, box, cells, np.full(len(cells), UNKNOWN), least_side)]
    done: dict[tuple[float, ...], _Traced] = {}
    share = 0.0
    with job.resident(replace(plan.work_on(job, *targets), host_bound=True)) as solver:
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
    segments, sides = closing(np.vstack([part.stops for part in parts]))
    lines = [part.borders for part in parts]
    lines.append(Borders(segments.reshape(-1, 2), np.full(len(sides), 2), sides))
    return Borders(
        *(
            np.concatenate([getattr(b, name) for b in lines])
            for name in ("points", "sizes", "sides")
        )
    )
