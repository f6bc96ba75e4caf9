"""Builds a bounding-box tree on the device, for kernels that include tree.cuh.

Items are sorted along a Z curve and halved by count, so it stays balanced however they cluster.
"""

from __future__ import annotations

import math

from ...runtime.kernels import device
from .._arrays import Array, Bounds, bounds_of, morton_scale
from ..geodesy import Metric
from ..geodesy.launchers import metric_struct, pair_cost
from . import Neighbourhood

_PROGRAM = device.Program(__file__)
_LEAF_ITEMS = 8  # This must equal LEAF_ITEMS in tree.cuh.
_LOCAL_HEAP = 32  # This must equal LOCAL_HEAP in tree.cuh.


def device_morton_order(points: device.Array, bounds: Bounds, stride: int = 1) -> device.Array:
    """Return the order of each row's first point along a Z curve, as `_arrays.morton_order` does.

    A row has `stride` points.
    """
    codes = device.empty(len(points), "u8")
    xmin, ymin, scale = morton_scale(bounds)
    _PROGRAM.launch(
        "morton_codes",
        len(points),
        points=points,
        stride=stride,
        xmin=xmin,
        ymin=ymin,
        scale=scale,
        codes=codes,
    )
    return device.argsort(codes)


def build_tree(metric: Metric, items: Array) -> device.Struct:
    """Index (n, v, 2) items of v vertices each: points, or the ends of segments."""
    count, vertices = items.shape[:2]
    on_device = device.upload(items)
    bounds = bounds_of(items[:, 0])
    order = device_morton_order(on_device, bounds, vertices)
    leaves = 1 << max(0, (-(-count // _LEAF_ITEMS) - 1).bit_length())
    places, boxes = device.empty((count * vertices, 6)), device.empty((2 * leaves, 6))
    is_split = vertices == 1 and device.is_card()
    tree = device.Struct(
        places=places,
        order=order,
        boxes=boxes,
        count=count,
        leaves=leaves,
        split_places=device.empty((count, 6), "f4") if is_split else None,
        split_boxes=device.empty((2 * leaves, 12), "f4") if is_split else None,
        frame=rough_frame(metric, bounds),
    )
    _PROGRAM.launch(
        "fill_leaves",
        leaves,
        tree=tree,
        metric=metric_struct(metric),
        items=on_device,
        vertices=vertices,
    )
    level = leaves // 2
    while level:
        _PROGRAM.launch("join_boxes", level, boxes=boxes, level=level)
        level //= 2
    if is_split:
        _PROGRAM.launch("split_coordinates", 2 * leaves - 1, tree=tree)
    return tree


def rough_frame(metric: Metric, bounds: Bounds) -> device.Struct:
    """Return the frame that brings places in these bounds within 1 of its origin."""
    if not metric.is_planar:
        return device.Struct(x=0, y=0, scale=1, is_planar=False)
    xmin, ymin, xmax, ymax = bounds
    _, exponent = math.frexp(max(xmax - xmin, ymax - ymin, 1e-100))
    return device.Struct(
        x=(xmin + xmax) / 2, y=(ymin + ymax) / 2, scale=2.0**-exponent, is_planar=True
    )


def search_cost(metric: Metric, most_visited: int) -> float:
    """Return the most operations that one query can take, for timing a launch.

    A radius may hold every point, and barriers may hide them all.
    """
    return most_visited * (pair_cost(metric) + 500)


def search_struct(neighbourhood: Neighbourhood, queries: int) -> device.Struct:
    heaps = (
        device.empty((queries, neighbourhood.count)) if neighbourhood.count > _LOCAL_HEAP else None
    )
    return device.Struct(count=neighbourhood.count, limit=neighbourhood.limit, heaps=heaps)


def shortlists(neighbourhood: Neighbourhood, queries: int) -> device.Array | None:
    """Return a row of items for each query's neighbours, if the kernels can find them in a list."""
    count = neighbourhood.count
    return device.empty((queries, count), "i4") if 0 < count <= _LOCAL_HEAP else None
