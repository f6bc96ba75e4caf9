"""Bounds how far a border slips when it is drawn with the map's scale at its cell's centre.

A quadratic form F, the metric tensor, gives a step s on the map the squared length s F s on the
ground. Where it changes by a share c, a distance h is off by at most h c / 2. Between two edges
that are nearly parallel, both distances are off alike. What is left comes from the angle between
the edges, and from the change of scale between one side of the border and the other.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .zone_map import ZoneMap, centres_of

_SLIP_SHARE = 0.35  # A border may slip by this share of the tolerance.
_MOST_CHANGE = 0.1  # Up to this, the form is taken to change evenly across a cell.


@dataclass(frozen=True)
class CellScales:
    """The map's scale about each of some cells."""

    forms: Array
    """The (n, 2, 2) quadratic form at each cell's centre."""
    _changes: Array
    """The greatest share by which each form changes within reach of its cell."""
    _radii: Array
    _reach: Array
    _zone_map: ZoneMap

    @classmethod
    def of(
        cls, cells: Array, at: Array, radii: Array, reach: Array, zone_map: ZoneMap
    ) -> CellScales:
        """Measure the cells numbered `at`. The others must not be asked about."""
        forms, changes = np.tile(np.eye(2), (len(cells), 1, 1)), np.zeros(len(cells))
        if not zone_map.metric.is_planar:
            forms[at], changes[at] = _measured(cells[at], reach[at], zone_map)
        return cls(forms, changes, radii, reach, zone_map)

    @property
    def are_steady(self) -> Array:
        """A mask of the cells in which no border of any kind slips too far."""
        return self._reach * self._changes <= _SLIP_SHARE * self._zone_map.tolerance

    @property
    def are_usable(self) -> Array:
        """A mask of the cells that are steady, or whose borders may be checked one by one."""
        return self.are_steady | (self._changes <= _MOST_CHANGE)

    def check_borders(
        self, cell: Array, offsets: Array, depths: Array, sines: Array
    ) -> tuple[Array, Array]:
        """Return two masks of the borders: those that are placed, and those that are simple.

        Borders are placed if all those of their cell lie true. Otherwise they are simple if the
        cell holds at most one, which may have slipped but is still straight.

        The arguments give each border's cell, its line's values at the corners, its greatest
        distance from its edges, and the sine of the angle between those.
        """
        is_steady = self.are_steady[cell]
        zone_map = self._zone_map
        if is_steady.all():
            return is_steady, ~is_steady
        allowed = _SLIP_SHARE * zone_map.tolerance
        changes, radii, reach = self._changes[cell], self._radii[cell], self._reach[cell]
        # Close to the distance, two zones that seem to meet may have a gap between them.
        surely_meets = depths * (1 + changes) < zone_map.distance
        shares = np.where(surely_meets, sines + changes + depths / (3 * reach), 1)
        slips = depths * changes * shares
        # A line's value grows up to twice as fast as the distance from it.
        margins = 2 * slips + allowed
        is_near = (offsets.min(axis=1) <= margins) & (offsets.max(axis=1) >= -margins)
        is_placed = is_steady | ~np.isin(cell, cell[is_near & (slips > allowed)])

        # A slip that grows evenly along a border leaves it straight.
        unevenness = changes**2 + ((radii + depths) / zone_map.metric.surface.b) ** 2
        bends = radii * changes * sines**2 + depths * unevenness
        is_sound = (bends <= allowed) & (surely_meets | (depths == zone_map.distance))
        is_single = np.bincount(cell, is_near)[cell] <= 1
        return is_placed, ~is_placed & is_single & ~np.isin(cell, cell[is_near & ~is_sound])


def _measured(cells: Array, reach: Array, zone_map: ZoneMap) -> tuple[Array, Array]:
    """Return each cell's form and its change, which are NaN off the map."""
    centres, halves = centres_of(cells), (cells[:, 2:] - cells[:, :2]) / 2

    def forms_at(points: Array) -> Array:
        steps = halves[:, None] * np.eye(2)
        moves = zone_map.places(points[:, None] + steps) - zone_map.places(points[:, None] - steps)
        moves /= 2 * halves[..., None]
        return moves @ moves.transpose(0, 2, 1)

    with np.errstate(all="ignore"):
        forms, changes = forms_at(centres), np.zeros(len(cells))
        (a, b), (_, d) = forms.transpose(1, 2, 0)
        inverses = (np.array([[d, -b], [-b, a]]) / (a * d - b * b)).transpose(2, 0, 1)
        grown = halves + reach[:, None] * np.sqrt(inverses[:, [0, 1], [0, 1]])
        for signs in ([-1, -1], [1, -1], [1, 1], [-1, 1]):
            change = inverses @ forms_at(centres + grown * signs) - np.eye(2)
            squared = np.abs(np.einsum("nij,nji->n", change, change))
            changes = np.maximum(changes, np.sqrt(squared))
    return forms, changes
