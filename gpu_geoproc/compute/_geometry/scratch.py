"""Runs a kernel whose items need unequal, and unknown, amounts of scratch memory.

An item's "room" is the number of edges that its thread can hold. One that runs out is tried again
with more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, slices
from ..wkb import Wkb

NEEDS_ROOM, IN_DOUBT = -1, -2
"""The reasons why an item has no result, as in scratch.cuh."""
# These bytes hold the arrays of drawing.cuh and region.cuh at their fullest.
_BYTES_FOR_EDGE, _BYTES_BESIDES = 128, 4096
# The rooms that are tried in turn. One GPU thread is slow, so a long outline would hold up its
# launch. They are odd so that the arrays do not fall on the same cache lines.
_GPU_ROOMS = (131, 521, 2053)
_CPU_ROOMS = (4099, 65_537, 1_048_583, 16_777_259, 134_217_757)
_MOST_GROWTH = 64  # A large room is at most this many times the first guess at an item's edges.
_OPERATIONS_FOR_EDGE = 1000

Launch = Callable[..., None]
"""A launcher that takes the count of items, and `items`, `scratch`, `cost` and `out` by name."""


@dataclass(frozen=True)
class PartialResults:
    """The polygons that a kernel made, and the rows of its input that they belong to."""

    rows: Array
    polygons: Wkb


def scratch_for(edges: float) -> float:
    """Return the bytes of scratch memory that give room for this many edges."""
    return _BYTES_FOR_EDGE * edges + _BYTES_BESIDES


def wkb_rows(geometries: Wkb, order: Array | None = None) -> device.Struct:
    """Upload geometries as a `WkbRows` struct, with its rows in the given order."""
    rows = slice(None) if order is None else order
    return device.Struct(
        data=device.upload(geometries.data),
        starts=device.upload(geometries.offsets[:-1][rows]),
        sizes=device.upload(geometries.sizes[rows]),
    )


def attempts(
    verdicts: Array, edges: Array, memory: float
) -> Iterator[tuple[Array, dict[str, Any]]]:
    """Yield the items of each launch, with the kernel arguments that give them room.

    The caller must write their outcomes into `verdicts`. Those left at `NEEDS_ROOM` come again with
    more room, as far as `memory` allows.
    """
    shares_scratch = device.warp() == 1
    most = max(1, int(memory - _BYTES_BESIDES) // _BYTES_FOR_EDGE)
    last_room = 0
    rooms = _CPU_ROOMS if shares_scratch else _GPU_ROOMS
    for room in sorted({min(room, most) for room in rooms}):
        is_waiting = (verdicts == NEEDS_ROOM) & (edges <= room)
        if last_room >= _CPU_ROOMS[1]:
            # The room also bounds an item's time, so one that has had its share is left to GEOS.
            is_waiting &= _MOST_GROWTH * edges > last_room
        waiting = np.flatnonzero(is_waiting)
        if shares_scratch and room > _CPU_ROOMS[0] and len(waiting):
            room = min(room, max(_CPU_ROOMS[1], _MOST_GROWTH * int(edges[waiting].max())))
        last_room = room
        each = _BYTES_FOR_EDGE * room + _BYTES_BESIDES
        for part in slices(len(waiting), len(waiting) if shares_scratch else memory // each):
            items = waiting[part]
            slots = 1 if shares_scratch else len(items)
            memory_of_slots = device.empty(slots * each, np.uint8)
            scratch = device.Struct(bytes=memory_of_slots, room=room, bytes_each=each, slots=slots)
            cost = _OPERATIONS_FOR_EDGE * room
            yield items, {"items": device.upload(items), "scratch": scratch, "cost": cost}


def launch_for_polygons(
    launch: Launch, wanted: Array, edges: Array, memory: float
) -> PartialResults:
    """Launch a kernel on the `wanted` items, and return the polygons that it could prove valid.

    `edges` is a low guess at the number of edges that each item draws.
    """
    sizes = np.where(wanted, NEEDS_ROOM, IN_DOUBT).astype(np.int64)
    starts, boxes = np.zeros(len(sizes), np.int64), np.empty((len(sizes), 4))
    blocks: list[Array] = []
    for items, arguments in attempts(sizes, edges, memory):
        capacity = int(24 * edges[items].sum()) + 64 * len(items)
        while len(items):
            data, at, sizes[items], boxes[items] = _launched(
                launch, len(items), capacity, arguments
            )
            starts[items] = at + sum(map(len, blocks))
            blocks.append(data)
            # Items that did not fit into the output have reported their size, so they fit next
            # time.
            items = items[(sizes[items] > 0) & (at + sizes[items] > capacity)]
            capacity = int(sizes[items].sum())
            arguments = arguments | {"items": device.upload(items)}
    rows = np.flatnonzero(sizes > 0)
    data = blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.uint8), *blocks])
    polygons = Wkb.gathered(data, starts[rows], sizes[rows])
    return PartialResults(rows, replace(polygons, known_boxes=boxes[rows].T))


def _launched(
    launch: Launch, count: int, capacity: int, arguments: dict[str, object]
) -> tuple[Array, Array, Array, Array]:
    """Launch once, and return the output's bytes and each item's start, size and box."""
    data, used = device.empty(capacity, np.uint8), device.zeros(1, np.uint64)
    starts = device.zeros(count, np.int64)
    sizes = device.empty(count, np.int64)
    boxes = device.empty((count, 4))
    out = device.Struct(
        data=data, capacity=capacity, used=used, starts=starts, sizes=sizes, boxes=boxes
    )
    launch(count, out=out, **arguments)
    filled = data[: int(device.download(used)[0])]
    return (
        device.download(filled),
        device.download(starts),
        device.download(sizes),
        device.download(boxes),
    )
