"""Searches with SciPy's Dijkstra, which give routes too. They are the twin of the hierarchy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra

from ...runtime.progress import checkpoint
from .._arrays import Array, is_run_start, ranks_in_sorted
from .graph import Arcs, sparse_graph


@dataclass(frozen=True)
class Forest:
    """Shortest routes from some sources. A label is one of them to one node.

    Each array has a row for each rank or source, and a column for each node. Labels are the flat
    indexes.
    """

    weights: Array
    """Each route's weight, which is infinite where there is none."""
    parents: Array
    """The label one arc nearer to the source, or -1."""
    arcs: Array
    """That arc."""

    def totals(self, values: Array) -> Array:
        """Sum a value of the arcs along every route, by pointer jumping."""
        parents = self.parents.ravel().copy()
        sums = np.where(parents >= 0, np.append(values, 0)[self.arcs.ravel()], 0)
        open_ = np.flatnonzero(parents >= 0)
        while len(open_):
            above = parents[open_]
            sums[open_] += sums[above]
            parents[open_] = above = parents[above]
            open_ = open_[above >= 0]
        return sums.reshape(self.weights.shape)


def weights_from(arcs: Arcs, sources: Array, limit: float) -> Array:
    """Return the weight from each source to every node."""
    return dijkstra(arcs.matrix, indices=sources.astype(np.int32), limit=limit)


def trees_from(arcs: Arcs, sources: Array, limit: float) -> Forest:
    """Return a row with the routes from each source."""
    weights, before = dijkstra(
        arcs.matrix, indices=sources.astype(np.int32), limit=limit, return_predecessors=True
    )
    rows, nodes = np.nonzero(before >= 0)
    parents, last = np.full((2, *weights.shape), -1, np.int64)
    parents[rows, nodes] = rows.astype(np.int64) * arcs.count + before[rows, nodes]
    last[rows, nodes] = arcs.between(before[rows, nodes], nodes)
    return Forest(weights, parents, last)


def nearest_sources(arcs: Arcs, sources: Array, count: int, limit: float) -> tuple[Forest, Array]:
    """Return a row with the routes to every node from its nearest source, one for the next, and on.

    The second result has each label's source, or -1. Of equally near sources the first wins.

    Each rank takes one search. A node's next source comes along an arc: either one that the arc's
    tail has and its head lacks, which seeds the search, or if both have the same, the tail's next.
    """
    shape = count, arcs.count
    found = Forest(
        np.full(shape, np.inf), np.full(shape, -1, np.int64), np.full(shape, -1, np.int64)
    )
    owners = np.full(shape, -1, np.int64)
    by_node = np.argsort(sources, kind="stable")
    ranks = ranks_in_sorted(sources[by_node])
    for rank in range(count):
        checkpoint(rank / count)
        own = by_node[ranks == rank]
        seeds = [[sources[own], np.zeros(len(own), np.int64), own, *np.full((2, len(own)), -1)]]
        open_ = np.flatnonzero(owners[0, arcs.tails] >= 0) if rank else np.arange(len(arcs))
        for earlier in range(rank):
            offered, heads = owners[earlier, arcs.tails[open_]], arcs.heads[open_]
            is_new = (offered >= 0) & (owners[:rank, heads] != offered).all(axis=0)
            new = open_[is_new]
            labels = earlier * arcs.count + arcs.tails[new]
            weights = found.weights.ravel()[labels].astype(np.int64) + arcs.weights[new]
            seeds.append([heads[is_new], weights, offered[is_new], labels, new])
            open_ = open_[~is_new & (offered >= 0)]
        _grow(arcs, open_, np.hstack(seeds), limit, found, owners, rank)
    return found, owners


def _grow(
    arcs: Arcs, usable: Array, seeds: Array, limit: float, found: Forest, owners: Array, rank: int
) -> None:
    """Fill one rank by a search along the `usable` arcs.

    The seeds' rows are their nodes, weights, sources, parent labels and arcs.
    """
    seeds = seeds[:, np.lexsort(seeds[2::-1])]
    nodes, starts, sources, parents, last = seeds[:, is_run_start(seeds[0])]
    count = arcs.count

    def search(some: Array, weights: Array, seeded: Array, ahead: Array, most: float) -> Array:
        # An extra node leads to the seeds. Its arcs weigh 1 more, since SciPy drops those of 0.
        tails = np.append(arcs.tails[some], np.full(len(seeded), count))
        graph = sparse_graph(
            count + 1, tails, np.append(arcs.heads[some], seeded), np.append(weights, ahead + 1)
        )
        return dijkstra(graph, indices=count, limit=most + 1)[:count] - 1

    found.weights[rank] = weights = search(usable, arcs.weights[usable], nodes, starts, limit)
    at_tails = weights[arcs.tails[usable]]
    tight = usable[
        (at_tails + arcs.weights[usable] == weights[arcs.heads[usable]]) & (at_tails < np.inf)
    ]
    is_used = weights[nodes] == starts
    nodes, sources, parents, last = (each[is_used] for each in (nodes, sources, parents, last))
    # Along the arcs of shortest routes, a second search carries the lowest source and counts steps.
    keys = search(tight, np.ones(len(tight)), nodes, sources * count, np.inf)
    is_reached = keys < np.inf
    owners[rank, is_reached] = keys[is_reached].astype(np.int64) // count
    steps = tight[keys[arcs.tails[tight]] + 1 == keys[arcs.heads[tight]]]
    found.parents[rank, arcs.heads[steps]] = rank * count + arcs.tails[steps]
    found.arcs[rank, arcs.heads[steps]] = steps
    is_root = keys[nodes] == sources * count
    found.parents[rank, nodes[is_root]] = parents[is_root]
    found.arcs[rank, nodes[is_root]] = last[is_root]
