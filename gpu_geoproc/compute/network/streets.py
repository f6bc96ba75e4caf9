"""The pieces of a road graph, with those that are drawn over each other taken as one."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, is_run_start
from .._roads.graph import BACKWARD, FORWARD, RoadGraph

_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


class Streets:
    """Transport models draw a two-way street as two one-way lines. A place must join them both.

    So pieces with the same vertices become one street, with the best speed in each direction.
    `every_piece` and `pieces` are as in `RoadGraph`, but only the first has the closed ones.
    """

    def __init__(self, graph: RoadGraph) -> None:
        self.vertices = vertices = graph.vertices
        self.metric = graph.metric
        ends = np.hstack([graph.pieces, graph.closed_pieces])
        ends = ends[:, np.argsort(ends[0], kind="stable")]
        roads = vertices.roads[ends[0]]
        is_open = graph.directions[roads] != np.array([[BACKWARD], [FORWARD]])
        speeds = np.where(is_open & (graph.lanes[roads] > 0), graph.speeds[roads], 0)

        firsts, is_turned = self._twins(ends)
        speeds = np.where(is_turned, speeds[::-1], speeds)
        is_first = firsts == np.arange(len(firsts))
        for way in speeds:
            np.maximum.at(way, firsts[~is_first], way[~is_first])
        is_used = is_first & speeds.any(axis=0)
        self.every_piece, self.pieces = ends[:, is_first], ends[:, is_used]
        self.every_start = vertices.run[self.every_piece[0]]
        self.speeds = speeds[:, is_used]
        """Two rows with each piece's km/h forward and backward, or 0 where that way is closed."""

    def _twins(self, ends: Array) -> tuple[Array, Array]:
        """Return the first piece with each one's vertices, and whether it runs against that."""
        numbers = self.vertices.numbers
        mixed = (numbers.astype(np.uint64) + np.uint64(1)) * _MIXERS[0]
        sums = np.append(np.uint64(0), np.cumsum((mixed ^ mixed >> np.uint64(31)) * _MIXERS[1]))
        hashes = sums[ends[1] + 1] - sums[ends[0]]
        nodes, nexts = numbers[ends], numbers[ends + np.array([[1], [-1]])]
        is_backward = np.where(nodes[0] == nodes[1], nexts[0] > nexts[1], nodes[0] > nodes[1])
        order = np.argsort(hashes, kind="stable")
        is_new = is_run_start((hashes[order] >> np.uint64(1)).astype(np.int64))
        is_new[1:] |= np.diff(nodes.min(axis=0)[order]) != 0
        firsts = np.empty(len(order), np.int64)
        firsts[order] = order[is_new][np.cumsum(is_new) - 1]
        return firsts, is_backward != is_backward[firsts]
