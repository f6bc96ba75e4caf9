"""Decides, by the definition in float64, the cells that the sweep's bounds leave in doubt."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, slices
from ..terrain.patch import TOLERANCE
from .octants import Octants

_CROSSINGS_IN_BLOCK = 50_000
_BOUNDS_IN_BLOCK = 1_000_000


@dataclass(frozen=True)
class Ceilings:
    """For each bin of directions, slopes that no crossing exceeds: in each step of the sweep, and
    in each group of `rings` rings within a step that was not skipped.
    """

    steps: Array
    groups: Array
    rings: int

    def reaching(self, bins: Array, floors: Array, last_rings: Array) -> tuple[Array, Array]:
        """Pairs of a line, and the first ring of a group that may reach the line's floor."""
        steps, groups = self.groups.shape[1:]
        wanted = min(int(last_rings.max()) // (groups * self.rings) + 1, steps)
        found = np.flatnonzero(self.steps[bins, :wanted] >= floors[:, None])
        line, step = np.divmod(found, wanted)
        tops = self.groups.reshape(-1, groups).take(bins[line] * steps + step, axis=0)
        pair, group = np.divmod(np.flatnonzero(tops >= floors[line, None]), groups)
        line, first_rings = line[pair], (step[pair] * groups + group) * self.rings + 1
        before = first_rings <= last_rings[line]
        return line[before], first_rings[before]


def shortfalls(
    octants: Octants, ceilings: Ceilings, lifts: Array, doubts: tuple[Array, ...]
) -> Array:
    """How many metres higher each target would have to be. `doubts` holds its octant, bin, x and y,
    and a slope that its horizon is known to reach. Only rings that might matter are marched.
    """
    octant, bins, x, y, known = doubts
    slope = (octants.heights(octant, x, y, of_ground=True) + lifts[octant]) / x
    floor = np.maximum(slope - np.abs(slope) * 2e-7, known).astype(np.float32)
    horizon = slope.copy()
    for block in slices(len(x), _BOUNDS_IN_BLOCK / ceilings.steps.shape[1]):
        cell, first_ring = ceilings.reaching(bins[block], floor[block], x[block] - 1)
        cell += block.start
        for pairs in slices(len(cell), _CROSSINGS_IN_BLOCK / ceilings.rings):
            checkpoint()
            these = cell[pairs]
            # A segment that starts at the group's last ring may owe its height to that ring.
            rings = first_ring[pairs] + np.arange(ceilings.rings + 1)[:, None]
            steepest = _steepest(octants, octant[these], x[these], y[these], rings)
            firsts = np.flatnonzero(np.diff(these, prepend=-1))
            cells = these[firsts]
            horizon[cells] = np.maximum(horizon[cells], np.maximum.reduceat(steepest, firsts))
    return (horizon - slope) * x


def _steepest(octants: Octants, octant: Array, x: Array, y: Array, rings: Array) -> Array:
    """Of each line's crossings on these rings, and between each and the ring before."""
    ring = np.minimum(rings, x - 1)
    position = ring * y / x
    line = position.astype(np.int64)
    share = position - line
    corner = octants.heights(octant, ring, line)
    beyond = octants.heights(octant, ring, line + (share > 0))
    steepest = (corner + share * (beyond - corner) - TOLERANCE) / ring
    crossed = np.flatnonzero((share > 0) & (share < (y - 0.5) / x))
    ring, line, corner = (table.take(crossed) for table in (ring, line, corner))
    pair = crossed % len(x)
    at = line * x[pair] / y[pair]
    behind = octants.heights(octant[pair], ring - 1, line)
    between = (corner + (ring - at) * (behind - corner) - TOLERANCE) / at
    steepest.put(crossed, np.maximum(steepest.take(crossed), between))
    return steepest.max(axis=0)
