"""Unions and differences of polygons, by GEOS or by kernel."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .. import wkb
from .._arrays import Array, offsets_of
from .._geometry import polygons
from .._geometry.unions import unite
from ..wkb import Wkb

# The most shapes in one merge. Outlines that all overlap cross with the square of their number.
_MOST_IN_RUN = 12
_FIRST_RUN_BYTES, _GROWTH = 16_000, 12
_GRID_IN_LAST_PLACES = 16


class Overlays:
    """Overlays by GEOS.

    All methods but `fill_rings` take valid polygons, and all return polygons or multipolygons.
    """

    def fill_rings(self, rings: Array) -> Array:
        """Return the area that each anticlockwise ring winds round, however it crosses itself."""
        shapes = np.asarray(shapely.polygons(rings))
        for some in polygons.short_calls(shapes):
            shapes[some] = shapely.buffer(shapes[some], 0)
        return shapes

    def unions(self, shapes: Array, rows: Array, count: int) -> Array:
        """Return the union of the shapes of each of `count` rows. `rows` has each shape's row."""
        return polygons.union_rows(shapes, rows, count)

    def snapped_unions(self, shapes: Array, rows: Array, count: int) -> Array:
        """Return `unions` snapped to a fine grid, for ascending rows of a few shapes each.

        Where edges nearly coincide, GEOS loses a whole face now and then unless it has a grid.
        """
        unions = np.full(count, None)
        for row, some in enumerate(np.split(shapes, np.searchsorted(rows, np.arange(1, count)))):
            checkpoint()
            last_place = np.spacing(np.abs(shapely.total_bounds(some)).max())
            unions[row] = shapely.union_all(some, grid_size=_GRID_IN_LAST_PLACES * last_place)
        return unions

    def differences(self, larger: Wkb, smaller: Wkb) -> Wkb:
        with polygons.geos_failure_explained("The buffers cannot be cut into rings"):
            shapes = shapely.difference(polygons.from_wkb(larger), polygons.from_wkb(smaller))
        return polygons.to_multipolygon_wkb(shapes)


class KernelOverlays(Overlays):
    """Overlays by the union kernel on the CPU. GEOS takes the rows that the kernel cannot prove."""

    def __init__(self, host: device.Target, memory: float) -> None:
        self._host, self._memory = host, memory

    def fill_rings(self, rings: Array) -> Array:
        each = np.arange(len(rings))
        by_geos = super().fill_rings
        given = polygons.to_wkb(shapely.polygons(rings))
        runs = np.arange(len(rings) + 1)
        found = self._united(
            given, each, runs, np.zeros_like(each), lambda left: by_geos(rings[left])
        )
        return polygons.from_wkb(found)

    def unions(self, shapes: Array, rows: Array, count: int) -> Array:
        unions = np.full(count, polygons.EMPTY)
        is_alone = np.bincount(rows)[rows] == 1
        unions[rows[is_alone]] = shapes[is_alone]
        if is_alone.all():
            return unions
        shapes, rows = shapes[~is_alone], rows[~is_alone]
        order = polygons.z_order(shapes)
        order = order[np.argsort(rows[order], kind="stable")]
        given = polygons.to_multipolygon_wkb(shapes[order])
        merged, rows = merged_by_group(given, rows[order], self.merged)
        unions[rows] = polygons.from_wkb(merged)
        return unions

    snapped_unions = unions  # The kernel always snaps.

    def merged(self, shapes: Wkb, runs: Array) -> Wkb:
        """Return the union of each run of multipolygons. One that is alone stays as it is."""
        counts = np.diff(runs)
        alone, shared = np.flatnonzero(counts == 1), np.flatnonzero(counts > 1)
        order = np.flatnonzero(np.repeat(counts > 1, counts))

        def by_geos(left: Array) -> Array:
            parts = (shapes[runs[run] : runs[run + 1]] for run in shared[left])
            with polygons.geos_failure_explained("The polygons cannot be dissolved"):
                return np.array([polygons.union_of(polygons.from_wkb(part)) for part in parts])

        found = self._united(
            shapes, order, offsets_of(counts[shared]), np.ones_like(order), by_geos
        )
        return wkb.scatter(len(counts), [(shared, found), (alone, shapes[runs[alone]])])

    def differences(self, larger: Wkb, smaller: Wkb) -> Wkb:
        count = len(larger)
        geos_differences = super().differences

        def by_geos(left: Array) -> Array:
            return polygons.from_wkb(geos_differences(larger[left], smaller[left]))

        order = np.arange(2 * count).reshape(2, -1).T.ravel()
        runs, weights = 2 * np.arange(count + 1), np.tile([1, -1], count)
        return self._united(Wkb.join([larger, smaller]), order, runs, weights, by_geos)

    def _united(
        self,
        shapes: Wkb,
        order: Array,
        runs: Array,
        weights: Array,
        by_geos: Callable[[Array], Array],
    ) -> Wkb:
        """Run `unite`, and call `by_geos` with the numbers of the runs that it leaves."""
        with device.using(self._host):
            made = unite(shapes, order, runs, weights, self._memory)
        groups = [(made.rows, made.polygons)]
        if len(left := np.delete(np.arange(len(runs) - 1), made.rows)):
            groups.append((left, polygons.to_multipolygon_wkb(by_geos(left))))
        return wkb.scatter(len(runs) - 1, groups)


def merged_by_group(
    shapes: Wkb, groups: Array, merge: Callable[[Wkb, Array], Wkb]
) -> tuple[Wkb, Array]:
    """Merge the shapes of each group into one, and return those and their groups.

    `groups` must be sorted. `merge` unites runs of shapes, which grow from round to round.
    """
    limit = float(_FIRST_RUN_BYTES)
    while not (np.diff(groups) > 0).all():
        runs = _runs_of(shapes, groups, limit)
        if len(runs) <= len(shapes):
            shapes, groups = merge(shapes, runs), groups[runs[:-1]]
        limit *= _GROWTH
    return shapes, groups


def _runs_of(shapes: Wkb, groups: Array, limit: float) -> Array:
    """Return the offsets that cut the shapes into runs to be merged, each within one group.

    A shape of more than `limit` bytes stands alone until the others have grown as large, so that it
    is not walked in every round.
    """
    rows = np.arange(len(groups))
    is_large = shapes.sizes > limit
    starts = np.append(True, (np.diff(groups) != 0) | is_large[1:] | is_large[:-1])
    before = shapes.offsets[:-1] - shapes.offsets[np.maximum.accumulate(rows * starts)]
    starts[1:] |= np.diff(before // limit) != 0
    # The last run of a group is one thread's work, so the round before it has many short runs.
    counts = np.bincount(groups)[groups]
    is_next_to_last = (counts > _MOST_IN_RUN) & (counts <= _MOST_IN_RUN**2)
    widths = np.where(is_next_to_last, -(-counts // _MOST_IN_RUN), _MOST_IN_RUN)
    starts |= (rows - np.maximum.accumulate(rows * starts)) % widths == 0
    return np.append(np.flatnonzero(starts), len(groups))
