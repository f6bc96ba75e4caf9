"""Searches among features that lie on top of each other, such as GPS tracks along one road.

Their boxes rule none out, so a search would measure them all. Lines get a second tree, over their
single edges. Features that truly overlap must all be measured, and too many such pairs are refused.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, norms, owners_of, sample_indices
from .._geometry.overlaps import roughly, touching
from . import capsules
from .cpu import EdgeIndex
from .queries import QueryRows
from .shapes import EdgeTrees, IndexedShapes, IndexedTargets
from .surfaces import surface_of
from .trees import point_boxes

SAMPLED_QUERIES = 32
_SAMPLED_PLACES, _SAMPLED_BOXES, _SAMPLED_TARGETS = 128, 4000, 1000
_LEAST_DEPTH = 100
_VISITS_FOR_AN_EDGE = 30  # Putting an edge in the tree costs as much as measuring so many targets.
# Each limit is the work of about an hour on one core.
_MOST_PAIRS, _MOST_PAIRS_IN_NUMPY = 100_000_000_000, 1_000_000_000
_FEWEST_EACH, _FEWEST_FOUND = 1000, 5


def with_edge_tree(targets: IndexedTargets, searches: float) -> IndexedTargets:
    """Add the tree over single edges, if the targets are lines that so many searches repay."""
    shapes, edges = targets.shapes, targets.shapes.trees.edges
    has_only_lines = shapes.trees.boxes is not None and shapes.areas is None
    if targets.by_edge or not has_only_lines or not _LEAST_DEPTH < len(targets.order) < len(edges):
        return targets
    rows = targets.order[~targets.is_copy[targets.order]]
    some = rows[sample_indices(len(rows), _SAMPLED_BOXES)]
    places = point_boxes(edges[sample_indices(len(edges), _SAMPLED_PLACES), 0])
    depth = touching(places, shapes.extent(some)).mean() * len(rows)
    if depth < _LEAST_DEPTH or searches * depth < _VISITS_FOR_AN_EDGE * len(edges):
        return targets

    tree = IndexedTargets.of(_single_edges(targets), targets.metric)
    owners = owners_of(shapes.sizes)[tree.order]
    stacks = tree.stacks
    if stacks is not None:
        # A search counts a stack's members as different targets, but a line may repeat an edge.
        leaves = np.arange(len(owners))
        is_repeat = (stacks < leaves) & (owners == np.roll(owners, 1))
        if is_repeat.any():
            tree = IndexedTargets.of(_single_edges(targets, tree.order[is_repeat]), targets.metric)
            owners = owners_of(shapes.sizes)[tree.order]
    return replace(
        targets, by_edge=replace(tree, shapes=shapes, order=owners, leaf_edges=tree.order)
    )


def _single_edges(targets: IndexedTargets, left_out: Array | None = None) -> IndexedShapes:
    """Return the targets' edges as shapes of their own, without those that are `left_out`."""
    edges, surface = targets.shapes.trees.edges, surface_of(targets.metric)
    boxes, sizes = surface.boxes(edges), np.ones(len(edges), np.int8)
    bounding = capsules.around_rows(edges, sizes) if capsules.boxes_overlap(boxes) else None
    if left_out is not None:
        sizes[left_out] = 0
    return IndexedShapes(
        EdgeTrees(edges), sizes, edges[:, 0], edges[:, 0], None, boxes, capsules=bounding
    )


def may_be_too_many(targets: IndexedTargets, searches: float) -> bool:
    """Return whether there are enough targets and searches for `require_few_pairs` to refuse."""
    return len(targets.order) >= _FEWEST_EACH and (
        searches * len(targets.order) > _MOST_PAIRS_IN_NUMPY
    )


def require_few_pairs(
    targets: IndexedTargets, sample: QueryRows, searches: float, job: Job
) -> None:
    """Refuse so many searches like the sample's, if each must measure very many targets."""
    rows = targets.order[~targets.is_copy[targets.order]]
    some = rows[sample_indices(len(rows), _SAMPLED_TARGETS)]
    sizes = np.zeros_like(targets.shapes.sizes)
    sizes[some] = targets.shapes.sizes[some]
    index = EdgeIndex(IndexedTargets.of(replace(targets.shapes, sizes=sizes), targets.metric))
    links = index.within(sample, sample.rows, False)  # The NumPy index ignores the counts.

    # A target that lies wholly in range is counted with its neighbours, without being measured.
    starts = point_boxes(sample.shapes.start(sample.rows[links.queries]))
    spans = np.maximum(*np.hsplit(starts - targets.shapes.extent(links.targets), 2))
    is_measured = norms(spans) > sample.limits[links.queries]
    counts = np.bincount(links.queries[is_measured], minlength=max(len(sample), 1))
    # The median is not swayed by one huge feature in the sample.
    each = np.median(counts) * len(rows) / len(some)
    # Work that NumPy would refuse is worth any wait for a compiler.
    is_too_slow = each * searches > _MOST_PAIRS_IN_NUMPY and not job.has_kernels(np.inf)
    most = _MOST_PAIRS_IN_NUMPY if is_too_slow else _MOST_PAIRS
    if np.median(counts) >= _FEWEST_FOUND and each >= _FEWEST_EACH and each * searches > most:
        raise InputError(
            f"About {roughly(each)} features overlap each place that is searched from, "
            f"or its range. That makes {roughly(each * searches)} pairs to measure, "
            f"and the limit is {most:,}. Dissolve the features first, or search from fewer places."
        )
