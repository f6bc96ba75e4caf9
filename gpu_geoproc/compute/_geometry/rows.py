"""Runs a kernel whose items need unequal, and unknown, amounts of memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, slices
from ..wkb import Wkb

NEEDS_ROOM, IN_DOUBT = -1, -2
"""As in scratch.cuh."""
# The arrays of drawing.cuh and region.cuh at their fullest.
_BYTES_FOR_EDGE, _BYTES_BESIDES = 128, 4096
# The edges that a thread has room for, in turn. One GPU thread is slow, so a long outline would
# hold up its launch. They are odd so that the arrays do not fall on the same cache lines.
_GPU_ROOMS = (131, 521, 2053)
_CPU_ROOMS = (4099, 65_537, 1_048_583, 16_777_259, 134_217_757)
_MOST_GROWTH = 64  # Of the edges, from the first guess to the room.
_OPERATIONS_FOR_EDGE = 1000

Launch = Callable[..., None]
"""Takes a count of items, and `items`, `scratch`, `cost` and the kernel's output by name."""


@dataclass(frozen=True)
class Partial:
    """Results for some of a column's rows."""

    rows: Array
    polygons: Wkb


def scratch_for(edges: float) -> float:
    """The bytes that give room for so many."""
    return _BYTES_FOR_EDGE * edges + _BYTES_BESIDES


def wkb_rows(geometries: Wkb, order: Array | None = None) -> device.Struct:
    rows = slice(None) if order is None else order
    return device.Struct(
        data=device.upload(geometries.data),
        starts=device.upload(geometries.offsets[:-1][rows]),
        sizes=device.upload(geometries.sizes[rows]),
    )


def attempts(
    verdicts: Array, edges: Array, memory: float
) -> Iterator[tuple[Array, dict[str, Any]]]:
    """Items, and the arguments that give them room. It is for the caller to write their verdicts.
    Those left at `NEEDS_ROOM` come again with more, as far as `memory` allows.
    """
    shares_scratch = device.warp() == 1
    most = max(1, int(memory - _BYTES_BESIDES) // _BYTES_FOR_EDGE)
    last_room = 0
    for room in sorted(
        {min(room, most) for room in (_CPU_ROOMS if shares_scratch else _GPU_ROOMS)}
    ):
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


def polygons_by(launch: Launch, wanted: Array, edges: Array, memory: float) -> Partial:
    """The results that the kernel could prove among the `wanted` items. `edges` is a low guess
    at the edges that each draws.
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
            # Those that did not fit have told their size.
            items = items[(sizes[items] > 0) & (at + sizes[items] > capacity)]
            capacity = int(sizes[items].sum())
            arguments = arguments | {"items": device.upload(items)}
    rows = np.flatnonzero(sizes > 0)
    data = blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.uint8), *blocks])
    polygons = Wkb.gathered(data, starts[rows], sizes[rows])
    return Partial(rows, replace(polygons, known_boxes=boxes[rows].T))


def _launched(
    launch: Launch, count: int, capacity: int, arguments: dict[str, object]
) -> tuple[Array, Array, Array, Array]:
    data, used = device.empty(capacity, np.uint8), device.zeros(1, np.uint64)
    starts, sizes, boxes = (
        device.zeros(count, np.int64),
        device.empty(count, np.int64),
        device.empty((count, 4)),
    )
    out = device.Struct(
        data=data, capacity=capacity, used=used, starts=starts, sizes=sizes, boxes=boxes
    )
    launch(count, out=out, **arguments)
    filled = data[: int(device.download(used)[0])]
    download = device.download
    return download(filled), download(starts), download(sizes), download(boxes)
