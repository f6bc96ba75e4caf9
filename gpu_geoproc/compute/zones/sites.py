"""Finds the sites: the edges that can be nearest to a place outside all the polygons.

A stretch that two zones have in common would tie over a whole area, where no cell can be proved to
belong to one of them. So each is kept once, for the lowest zone, or not at all if there are
polygons on both its sides.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import (
    Array,
    as_sort_keys,
    from_sort_keys,
    offsets_of,
    ranges,
    sample_indices,
    weighted_slices,
)
from .._edge_search.paths import OPEN, Paths
from .._edge_search.trees import point_boxes
from .._geometry.overlaps import boxes_of_edges, roughly, touching

_PAIRS_AT_ONCE = 200_000
# The bounds on the ends in one search. Between them, the count follows the pairs that the last
# search found.
_FEWEST_ENDS, _MOST_ENDS = 16, 1024
# Edges that run together for fewer than this many gaps only meet.
_LEAST_OVERLAP = 8
_MOST_PAIRS = 2_000_000_000  # This many pairs take about a quarter of an hour.
_SAMPLED, _FEWEST_FOUND = 2000, 5


def outer_edges(paths: Paths, gap: float, job: Job) -> Paths:
    """Return the sites of paths whose rows are zones, as open lines.

    Edges that run within `gap` map units of each other count as one.
    """
    edges, path = paths.straight_edges()
    is_kept = _is_needed(edges, path, paths.roles[path] != OPEN)
    edges, source = _without_overlaps(edges[is_kept], gap, job)
    lines = lines_from_edges(edges, path[is_kept][source], paths)
    return replace(lines, roles=np.full(len(lines.roles), OPEN))


def lines_from_edges(edges: Array, path: Array, paths: Paths) -> Paths:
    """Join some edges of `paths` into lines. They are given in order, with the path of each.

    Lines that are cut from rings keep that role, and have the inside on their left.
    """
    is_first = np.ones(len(edges), bool)
    is_first[1:] = (path[1:] != path[:-1]) | (edges[1:, 0] != edges[:-1, 1]).any(axis=1)
    firsts = np.flatnonzero(is_first)
    points = np.insert(edges[:, 1], firsts, edges[firsts, 0], axis=0)
    sizes = np.diff(firsts, append=len(edges)) + 1
    return Paths(points, sizes, paths.rows[path[firsts]], paths.roles[path[firsts]], paths.count)


def _without_overlaps(edges: Array, gap: float, job: Job) -> tuple[Array, Array]:
    """Cut from each edge what runs along an earlier one. Return the parts and the edge of each."""
    found, held = [np.zeros((0, 3))], 0
    for later, earlier in _neighbours(edges, gap, job):
        found.append(_overlaps(edges, later, earlier, gap))
        held += len(found[-1])
        # Lines that all run along one street overlap with the square of their number.
        if held > len(found[0]) + _PAIRS_AT_ONCE:
            found, held = [_merged(np.vstack(found))], 0
    overlaps = _merged(np.vstack(found))

    # An edge is left from its start and from the end of each overlap, up to what comes next.
    numbers, overlapped = np.arange(len(edges)), overlaps[:, 0].astype(np.int64)
    owners = np.concatenate([numbers, overlapped.repeat(2), numbers])
    shares = np.concatenate([np.zeros(len(edges)), overlaps[:, 1:].ravel(), np.ones(len(edges))])
    order = np.argsort(owners, kind="stable")
    source, shares = owners[order[::2]], shares[order].reshape(-1, 2, 1)
    a, b = edges[source, :1], edges[source, 1:]
    parts = np.where(shares == 1, b, a + shares * (b - a))
    is_whole = (shares[..., 0] == [0, 1]).all(axis=1)
    is_kept = is_whole | (np.abs(parts[:, 1] - parts[:, 0]).max(axis=1) > 2 * gap)
    return parts[is_kept], source[is_kept]


def _neighbours(edges: Array, gap: float, job: Job) -> Iterator[tuple[Array, Array]]:
    """Yield batches of later and earlier edges, of which one ends within the gap of the other.

    An end that both share does not count, or lines from one hub would all be compared. Edges that
    run together from there are found at the other end of their overlap.
    """
    long = np.flatnonzero(np.abs(np.diff(as_sort_keys(edges))[:, 0]) > (_LEAST_OVERLAP - 2) * gap)
    edges = edges[long]
    keys = as_sort_keys(edges)
    ends, counts = np.unique(keys, return_counts=True)
    _require_few_neighbours(ends, edges, gap)
    edges_by_end, starts = np.argsort(keys.ravel(), kind="stable") // 2, offsets_of(counts)
    tree = shapely.STRtree(shapely.linestrings(edges))
    points = shapely.points(ends.real, ends.imag)
    done, step = 0, _FEWEST_ENDS
    while done < len(ends):
        job.check_cancelled()
        end, other = tree.query(points[done : done + step], "dwithin", gap)
        end = end + done
        done = done + step
        step = int(np.clip(step * _PAIRS_AT_ONCE // (len(end) + 1), 1, min(2 * step, _MOST_ENDS)))
        is_foreign = (keys[other] != ends[end, None]).all(axis=1)
        end, other = end[is_foreign], other[is_foreign]
        for some in weighted_slices(counts[end], _PAIRS_AT_ONCE):
            job.check_cancelled()
            sizes = counts[end[some]]
            pairs = edges_by_end[ranges(starts[end[some]], sizes)], other[some].repeat(sizes)
            yield long[np.maximum(*pairs)], long[np.minimum(*pairs)]


def _require_few_neighbours(ends: Array, edges: Array, gap: float) -> None:
    """Raise an `InputError` if comparing each end with the edges near it would take too long.

    An end is compared with every edge whose box holds it.
    """
    if len(ends) * len(edges) <= _MOST_PAIRS:
        return
    some_ends, some = (
        ends[sample_indices(len(ends), _SAMPLED)],
        edges[sample_indices(len(edges), _SAMPLED)],
    )
    boxes = boxes_of_edges(some) - gap
    holds = touching(point_boxes(from_sort_keys(some_ends)), boxes)
    # The median is not swayed by one edge in the sample that spans the map.
    each = np.median(holds.sum(axis=1))
    pairs = each * len(edges) / len(some) * len(ends)
    if each >= _FEWEST_FOUND and pairs > _MOST_PAIRS:
        raise InputError(
            f"About {roughly(pairs)} pairs of edges run along each other, and zones take "
            f"{_MOST_PAIRS:,}. Keep fewer of the lines, or simplify them first."
        )


def _merged(overlaps: Array) -> Array:
    """Sort rows like those of `_overlaps`, and merge the intervals of one edge that meet."""
    owners, shares = np.tile(overlaps[:, 0], 2), overlaps[:, 1:].T.ravel()
    order = np.lexsort((shares, owners))
    changes = np.where(order < len(overlaps), 1, -1)
    depths = changes.cumsum()
    firsts, lasts = order[(depths == 1) & (changes == 1)], order[depths == 0]
    return np.column_stack([owners[firsts], shares[firsts], shares[lasts]])


def _overlaps(edges: Array, later: Array, earlier: Array, gap: float) -> Array:
    """Find the pairs in which the earlier edge runs along the later one.

    Return a row for each: the later edge, and the shares of it at which the overlap starts and
    ends.
    """
    keys = as_sort_keys(edges)
    origins, steps = keys[later, :1], np.diff(keys[later])
    with np.errstate(invalid="ignore", divide="ignore"):
        # Dividing by the step turns and scales the plane so that the later edge runs from 0 to 1.
        ends = (keys[earlier] - origins) / steps
        shares = np.sort(ends.real).clip(0, 1)
        slopes = np.diff(ends.imag) / np.diff(ends.real)
        offsets = np.abs((ends.imag[:, :1] + slopes * (shares - ends.real[:, :1])) * steps)
        is_long = np.abs(np.diff(shares) * steps)[:, 0] > _LEAST_OVERLAP * gap
    return np.column_stack([later, shares])[is_long & (offsets <= gap).all(axis=1)]


def _is_needed(edges: Array, paths: Array, is_ring: Array) -> Array:
    """Return a mask of the first of each set of equal edges, unless rings lie on both its sides."""
    keys = as_sort_keys(edges)
    is_back = keys[:, 1] < keys[:, 0]
    low, high = np.where(is_back, keys[:, ::-1].T, keys.T)
    order = np.lexsort((high, low))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(low[order]) != 0) | (np.diff(high[order]) != 0)
    starts = np.flatnonzero(is_new)
    # A ring has its inside on the left. One that runs back along itself has none there.
    forth, back = (
        np.maximum.reduceat(np.where(is_ring & way, paths, -1)[order], starts)
        for way in (~is_back, is_back)
    )
    is_needed = np.zeros(len(edges), bool)
    is_needed[order[starts[(forth < 0) | (back < 0) | (forth == back)]]] = True
    return is_needed
