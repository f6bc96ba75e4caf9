"""Builds the k-d tree of kd_tree.h, for kernels that only the CPU runs."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from ..geodesy import Metric
from ..geodesy.launchers import metric_struct, pair_cost
from . import Neighbourhood

_PROGRAM = device.Program(__file__, "kd_tree.cpp")
MOST_NEAREST = 64  # This must equal KD_MOST_NEAREST in kd_tree.h.
QUERIES_IN_ITEM = 8
"""The queries of one work item: those of the widest vector, or of several narrower packets."""
# These must equal KD_MOST_DEPTH, KD_FEWEST_POINTS and the size of a KdNode.
_MOST_DEPTH, _FEWEST_POINTS, _NODE_BYTES = 136, 4, 72


def takes(neighbourhood: Neighbourhood) -> bool:
    """Return whether this is a search for the nearest few. With more, insertion gets slow."""
    return 0 < neighbourhood.count <= MOST_NEAREST


def build_kd_tree(metric: Metric, points: Array) -> device.Struct:
    count = len(points)
    most_cuts = count // _FEWEST_POINTS + 1
    tree = device.Struct(
        points=np.empty((count, 4)),
        nodes=np.empty(2 * most_cuts * _NODE_BYTES, np.uint8),
        given=device.upload(points),
        metric=metric_struct(metric),
    )
    _PROGRAM.launch("embed_kd_points", count, tree=tree)
    state = np.zeros(2 + 2 * _MOST_DEPTH, np.int64)
    # The first cuts go through nearly all the points.
    _PROGRAM.launch("cut_kd_nodes", most_cuts, tree=tree, count=count, state=state, cost=count / 20)
    return tree


def packet_cost(metric: Metric, points: int) -> float:
    """Return the most operations of one work item. All the points may tie, as on a circle."""
    return QUERIES_IN_ITEM * points * pair_cost(metric) / 100


def search_struct(neighbourhood: Neighbourhood) -> device.Struct:
    return device.Struct(count=neighbourhood.count, limit=neighbourhood.limit, heaps=None)
