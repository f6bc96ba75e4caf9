"""Searches once for each stack of equal inputs."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, offsets_of, owners_of, ranges
from .._point_search.stacks import distinct, has_stack
from .queries import EdgeIndex, Links, QueryRows, Totals


def nearest(index: EdgeIndex, seekers: QueryRows, count: int) -> tuple[Links, Array]:
    """Return what `EdgeIndex.nearest` does, with the ends of the links."""
    if (stacks := _stacks(seekers)) is None:
        return index.nearest(seekers, count, True)
    firsts, numbers = stacks
    links, is_tied = index.nearest(seekers[firsts], count, True)
    counts = np.bincount(links.seekers, minlength=len(firsts))
    links = links[ranges(offsets_of(counts)[numbers], counts[numbers])]
    return Links(owners_of(counts[numbers]), links.targets, links.distances, links.ends), is_tied[
        numbers
    ]


def totals(index: EdgeIndex, seekers: QueryRows) -> Totals:
    """Return what `EdgeIndex.totals` does."""
    if (stacks := _stacks(seekers)) is None:
        return index.totals(seekers)
    firsts, numbers = stacks
    found = index.totals(seekers[firsts])
    return Totals(found.counts[numbers], found.sums[numbers], found.leasts[numbers])


def _stacks(seekers: QueryRows) -> tuple[Array, Array] | None:
    """Inputs that are targets too have different neighbours, since each leaves itself out."""
    if seekers.own is not None or not has_stack(seekers.shapes.start(seekers.rows), 3):
        return None
    return distinct(np.column_stack([seekers.shapes.keys(seekers.rows), seekers.limits]))
