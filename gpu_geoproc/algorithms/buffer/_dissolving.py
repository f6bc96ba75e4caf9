"""Dissolving a stream of buffered features, by fields or by ring."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ...layers.vector import geometry
from ...layers.vector.batch import Batch
from ...runtime.job import Job

SHARE_BEFORE_DISSOLVING = 0.3
"""The share of the progress bar that buffering takes, if its result is then dissolved."""
_MOST_HELD_BYTES = 100 << 20  # More would keep a cancel waiting while it is sorted.


def dissolved(batches: Iterable[Batch], keys: Sequence[int], job: Job) -> Iterator[Batch]:
    """Yield the union of each group of rows that are alike in the key columns.

    It has the attributes of the group's first feature.
    """
    from ...compute.buffer import dissolving

    numbers: dict[tuple[str, ...], int] = {}
    firsts: list[Batch] = []
    held: list[tuple[Wkb, Array]] = []
    held_bytes = 0
    most_bytes = min(job.memory / 8, _MOST_HELD_BYTES)

    def merge() -> Wkb:
        shapes, groups = zip(*held, strict=True)
        held.clear()
        return dissolving.dissolved(Wkb.join(shapes), np.concatenate(groups), len(numbers), job)

    for batch in batches:
        known = len(numbers)
        groups = group_numbers(batch, keys, numbers)
        distinct, first_rows = np.unique(groups, return_index=True)
        firsts.append(batch[first_rows[distinct >= known]])
        held.append((batch.geometries, groups))
        held_bytes += batch.geometries.data.nbytes
        if held_bytes > most_bytes:
            with job.stage(0, 0):
                held.append((merge(), np.arange(len(numbers))))
            # Merging again is worth it only once as much has come as is left.
            most_bytes = max(most_bytes, held[0][0].data.nbytes)
            held_bytes = 0
    if held:
        with job.stage(SHARE_BEFORE_DISSOLVING, 1):
            unions = merge()
        yield Batch.join(firsts).with_geometries(unions)


def group_numbers(batch: Batch, keys: Sequence[int], numbers: dict[tuple[str, ...], int]) -> Array:
    """Return each row's group, by its values in the key columns. New groups join `numbers`."""
    if not keys:
        return np.full(len(batch), numbers.setdefault((), 0))
    rows = zip(*(map(repr, batch.columns[key].tolist()) for key in keys), strict=True)
    return np.array([numbers.setdefault(row, len(numbers)) for row in rows])


def dissolved_rings(batches: Iterable[Batch], keys: Sequence[int], job: Job) -> Iterator[Batch]:
    """Dissolve rings that are alike in the keys, and remove their overlaps.

    A place belongs to the innermost ring that reaches it. The batches hold each ring with all that
    it surrounds. Their last three columns are its number, its distance and whether it is inward,
    and the last of those is dropped.
    """
    import shapely

    for batch in dissolved(batches, [*keys, -3, -1], job):
        ring, _, is_inward = batch.columns[-3:]
        sets = group_numbers(batch, [*keys, -1], {})
        depth = np.where(is_inward & (ring > 0), ring.max() + 1 - ring, ring)
        shapes = geometry.to_shapely(batch.geometries)
        taken = np.full(sets.max() + 1, shapely.MultiPolygon())
        for level in np.unique(depth):
            job.check_cancelled()
            rows = np.flatnonzero(depth == level)
            whole, inside = shapes[rows], taken[sets[rows]]
            shapes[rows] = shapely.difference(whole, inside)
            if level < depth.max():
                taken[sets[rows]] = shapely.union(whole, inside)
        rings = replace(batch, geometries=geometry.from_shapely(shapes), columns=batch.columns[:-1])
        yield rings[np.lexsort([ring, ring == 0, sets])]
