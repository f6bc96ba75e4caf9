"""Running a solver over lines between any two positions, with their terrain read in corridors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....runtime.job import Job
from ....runtime.work import Work
from ..._arrays import Array, halves, morton_order, weighted_slices
from ...grid import Window
from ..terrain.dem import Terrain
from ..terrain.patch import corridor
from . import cpu, launchers
from .crossings import LineBatch, LinesPiece

SECONDS_PER_CROSSING = 5e-8


def solve_lines(
    work: Work[LinesPiece, Array], width: int, lines: LineBatch, terrain: Terrain, job: Job
) -> Array:
    """Run a line solver within the memory budget, and return its `width` results for each line."""

    def pieces(rows: Array) -> Iterator[LinesPiece]:
        ends = lines.ends[rows]
        starts, stops = (Window.around(*ends[:, end].T) for end in (0, 1))
        most_cells = job.memory / 6 / terrain.cell_bytes if len(rows) > 1 else np.inf
        if bands := corridor(starts, stops, most_cells):
            patch = terrain.patch(bands)
            counts = np.abs(ends[:, 1] - ends[:, 0]).sum(axis=1)
            for run in weighted_slices(
                counts, job.profile.piece_seconds / 2 / SECONDS_PER_CROSSING
            ):
                yield LinesPiece(patch, rows[run], lines[rows[run]])
            return
        # Halve the lines by whichever of their ends are spread wider.
        spread = ends[:, 1] if stops.cells > starts.cells else ends[:, 0]
        rows = rows[morton_order(spread)]
        for half in halves(len(rows)):
            yield from pieces(rows[half])

    found = np.empty((len(lines), width))
    for piece, results in job.run(work, pieces(np.arange(len(lines))) if lines else (), len(lines)):
        found[piece.rows] = results
    return found


def trace_lines(lines: LineBatch, terrain: Terrain, job: Job) -> Array:
    """Return the six measures of `cpu.SightLineSolver` for each line."""
    work = Work(
        terrain.ground,
        numpy=cpu.SightLineSolver,
        gpu=launchers.SightLineSolver,
        compiled=launchers.SightLineSolver,
    )
    return solve_lines(work, 6, lines, terrain, job)


def crosses_voids(terrain: Terrain, viewpoints: Array, ends: Array, job: Job) -> Array:
    """Return whether the line from each viewpoint to its row and column in `ends` crosses a void.

    The terrain under the lines must have been read before, so that any void has been met.
    """
    if terrain.void_level.metres is None:
        return np.zeros(len(viewpoints), bool)
    lines = LineBatch.from_viewpoints(viewpoints, ends, np.zeros((len(viewpoints), 2)))
    bare = replace(terrain, screens=())
    *_, first_voids, _ = trace_lines(lines, bare, job).T
    return np.isfinite(first_voids)
