"""A column of geometries as well-known binary in one buffer, built and read without a loop.

Only the class `Wkb` is public. It is what `buffer.iter_buffers` takes and gives.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ._arrays import Array, end_to_end, offsets_of

POINT, LINESTRING, POLYGON, MULTIPOINT, MULTILINESTRING, MULTIPOLYGON, COLLECTION = range(1, 8)
_LITTLE_ENDIAN = 1
_OLD_Z_FLAG, _OLD_M_FLAG = 0x80000000, 0x40000000
_OLD_FLAGS = np.uint32(_OLD_Z_FLAG | _OLD_M_FLAG)
# For each size of a point in bytes, its type codes, with Z and M in ISO or in the old notation.
_POINT_CODES = {
    21: [POINT],
    29: [1000 + POINT, 2000 + POINT, _OLD_Z_FLAG + POINT, _OLD_M_FLAG + POINT],
    37: [3000 + POINT, _OLD_Z_FLAG + _OLD_M_FLAG + POINT],
}
_PLAIN_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])
_HEADER_WITH_COUNT = np.dtype([("order", "u1"), ("type", "<u4"), ("count", "<u4")])
_LONGEST_LAYOUT = 128  # `_layout` reads headers only within this many bytes.


@dataclass(frozen=True)
class Wkb:
    """A column of WKB geometries in one buffer.

    Row i is data[offsets[i]:offsets[i + 1]]. A row of no bytes has no geometry.
    """

    offsets: Array
    data: Array
    known_boxes: Array | None = None
    """The result of `boxes`, if whoever made the column already had it."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @classmethod
    def from_bytes(cls, rows: Iterable[bytes | None]) -> Wkb:
        blobs = [row or b"" for row in rows]
        sizes = np.fromiter(map(len, blobs), np.int64, len(blobs))
        return cls(offsets_of(sizes), np.frombuffer(b"".join(blobs), np.uint8))

    @classmethod
    def absent(cls, count: int) -> Wkb:
        """Build rows that have no geometry."""
        return cls(np.zeros(count + 1, np.int64), np.zeros(0, np.uint8))

    @classmethod
    def uniform(cls, headers: Sequence[tuple[int, ...]], coordinates: Array) -> Wkb:
        """Build geometries that all have one layout.

        Each row has a WKB header for every (type, counts...) in `headers`, and then its
        coordinates.
        """
        prefix = np.frombuffer(b"".join(header(*words) for words in headers), np.uint8)
        width = int(np.prod(coordinates.shape[1:]))
        body = np.ascontiguousarray(coordinates, "<f8").reshape(len(coordinates), width)
        data = np.empty((len(body), len(prefix) + 8 * width), np.uint8)
        data[:, : len(prefix)] = prefix
        data[:, len(prefix) :] = body.view(np.uint8)
        return cls(np.arange(len(body) + 1, dtype=np.int64) * data.shape[1], data.ravel())

    @classmethod
    def join(cls, parts: Sequence[Wkb]) -> Wkb:
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([np.zeros(0, np.int64), *(part.sizes for part in parts)])
        data = np.concatenate([np.zeros(0, "u1"), *(part.data for part in parts)])
        boxes = [part.known_boxes for part in parts if part.known_boxes is not None]
        are_known = len(boxes) == len(parts) > 0
        return cls(offsets_of(sizes), data, np.hstack(boxes) if are_known else None)

    @classmethod
    def collected(cls, parts: Iterable[Wkb]) -> Wkb:
        """Join parts as they come, so that each can be freed before the next is made."""
        data, sizes = bytearray(), [np.zeros(0, np.int64)]
        for part in parts:
            data += np.ascontiguousarray(part.data).data
            sizes.append(part.sizes)
        return cls(offsets_of(np.concatenate(sizes)), np.frombuffer(data, np.uint8))

    @classmethod
    def gathered(cls, data: Array, starts: Array, sizes: Array) -> Wkb:
        """Build a column from rows that lie anywhere in `data`.

        Rows that follow one another are copied together.
        """
        breaks = np.flatnonzero(starts[1:] != (starts + sizes)[:-1]) + 1
        offsets = offsets_of(sizes)
        if not len(breaks):
            first = starts[0] if len(starts) else 0
            return cls(offsets, data[first : first + offsets[-1]])
        firsts = np.append(0, breaks)
        return cls(
            offsets, end_to_end(data, starts[firsts], offsets[np.append(firsts, len(sizes))])
        )

    def as_table(self) -> Array | None:
        """Return the bytes with a row for each geometry, or None if the sizes differ."""
        sizes = self.sizes
        is_even = len(sizes) and sizes[0] > 0 and (sizes == sizes[0]).all()
        return self.data.reshape(len(sizes), -1) if is_even else None

    def to_bytes(self) -> list[bytes | None]:
        if (table := self.as_table()) is not None:
            return rows_as_bytes(table)
        blob = self.data.tobytes()
        return [blob[start:stop] or None for start, stop in pairwise(self.offsets.tolist())]

    def __getitem__(self, rows: slice | Array) -> Wkb:
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            boxes = None if self.known_boxes is None else self.known_boxes[:, rows]
            return Wkb(offsets - offsets[0], self.data[offsets[0] : offsets[-1]], boxes)
        sizes = self.sizes[rows]
        starts = self.offsets[:-1][rows]
        boxes = None if self.known_boxes is None else self.known_boxes[:, rows]
        if len(sizes) and sizes.min() == sizes.max():
            return Wkb(offsets_of(sizes), self._fixed(starts, int(sizes[0])).ravel(), boxes)
        chosen = Wkb.gathered(self.data, starts, sizes)
        # A view of a few rows would keep all the others in memory.
        is_view = not len(sizes) or np.may_share_memory(chosen.data, self.data)
        return Wkb(chosen.offsets, chosen.data.copy() if is_view else chosen.data, boxes)

    def spread(self, present: Array) -> Wkb:
        """Expand the rows to where `present` is true, with rows without geometry elsewhere."""
        if present.all():
            return self
        sizes = np.zeros(len(present), np.int64)
        sizes[present] = self.sizes
        return Wkb(offsets_of(sizes), self.data)

    def as_multi(self, rows: Array) -> Wkb:
        """Return the column with these rows, which are single geometries, as multi-part ones."""
        heads = np.empty(len(rows), _HEADER_WITH_COUNT)
        heads["order"], heads["count"] = _LITTLE_ENDIAN, 1
        heads["type"] = self.codes()[rows] + (MULTIPOINT - POINT)
        sizes = self.sizes
        sizes[rows] += heads.itemsize
        places = self.offsets[rows].repeat(heads.itemsize)
        return Wkb(offsets_of(sizes), np.insert(self.data, places, heads.view(np.uint8)))

    @cached_property
    def plain_points(self) -> Array | None:
        """The rows as records with `x` and `y`, if all are little-endian 2-D points, or else None.

        Millions of those are the usual large input, and need none of the general decoding.
        """
        size = _PLAIN_POINT.itemsize
        if not len(self) or len(self.data) != size * len(self) or (self.sizes != size).any():
            return None
        records = np.ascontiguousarray(self.data).view(_PLAIN_POINT)
        is_plain = (records["order"] == _LITTLE_ENDIAN).all() and (records["type"] == POINT).all()
        return records if is_plain else None

    def points(self) -> tuple[Array, Array]:
        """Return each row's x, y and z, and a mask of the rows that hold some other geometry.

        A row may be one point, alone or in a multipoint. Absent coordinates are NaN.
        """
        xyz = np.full((len(self), 3), np.nan)
        if (records := self.plain_points) is not None:
            xyz[:, 0], xyz[:, 1] = records["x"], records["y"]
            return xyz, np.zeros(len(self), bool)
        sizes = self.sizes
        other = sizes > 0
        # A single point takes 21 bytes, or 30 in a multipoint, and 8 more for each of Z and M.
        for size in np.flatnonzero(np.bincount(np.minimum(sizes, 47))).tolist():
            if size not in (21, 29, 37, 30, 38, 46):
                continue
            rows = np.flatnonzero(sizes == size)
            raw = self._table_of(rows, size)
            is_point = raw[:, 0] == _LITTLE_ENDIAN
            if size % 2 == 0:  # The point is inside a multipoint or a collection.
                outer, count = raw[:, 1:9].view("<u4").T
                is_point &= np.isin((outer & ~_OLD_FLAGS) % 1000, (MULTIPOINT, COLLECTION))
                raw = raw[:, 9:]
                is_point &= (count == 1) & (raw[:, 0] == _LITTLE_ENDIAN)
            code = raw[:, 1:5].view("<u4")[:, 0]
            is_point &= np.isin(code, _POINT_CODES[raw.shape[1]])
            values = raw[:, 5:].view("<f8")[:, :3]
            if values.shape[1] == 3:
                has_z = ((code & 0xFFFF) // 1000 % 2 == 1) | (code >= _OLD_Z_FLAG)
                values = np.where(has_z[:, None] | (np.arange(3) < 2), values, np.nan)
            if len(rows) == len(self) and is_point.all():
                xyz[:, : values.shape[1]] = values
            else:
                xyz[rows[is_point], : values.shape[1]] = values[is_point]
            other[rows] = ~is_point
        return xyz, other & (sizes != 9)  # Nine bytes are an empty geometry of any type.

    def codes(self) -> Array:
        """Return each row's WKB type code, or 0 without a geometry. Rows must be little-endian."""
        if self.plain_points is not None:
            return np.full(len(self), POINT)
        if len(self.data) < 5:
            return np.zeros(len(self), np.int64)
        data = np.ascontiguousarray(self.data)
        after_each_byte = np.ndarray(len(data) - 4, "<u4", data, 1, (1,))
        found = after_each_byte[np.minimum(self.offsets[:-1], len(data) - 5)]
        return np.where(self.sizes > 0, found, np.int64(0)).astype(np.int64, copy=False)

    def types(self) -> Array:
        """Return each row's geometry type, without the flags for Z and M."""
        return (self.codes() & 0xFFFF) % 1000

    def boxes(self) -> Array | None:
        """Return the bounding boxes as four rows: xmin, xmax, ymin and ymax.

        An empty geometry has NaN. The result is None unless the geometries have a few simple
        layouts, as points and circles do.
        """
        if self.known_boxes is not None:
            return self.known_boxes
        if (records := self.plain_points) is not None:
            return np.stack([records[axis] for axis in "xxyy"])
        boxes = np.full((4, len(self)), np.nan)
        sizes = self.sizes
        left = np.flatnonzero(sizes)
        most = 4 + len(self) // 100
        if len(np.unique(sizes[: 10 * most])) > most:
            return None
        for _ in range(most):
            if not len(left):
                return boxes
            size = int(sizes[left[0]])
            rows = left[sizes[left] == size]
            table = self._table_of(rows, size)
            if (layout := _layout(table[0, :_LONGEST_LAYOUT].tobytes(), size)) is None:
                break
            marks, runs = layout
            is_alike = (table[:, marks] == table[0, marks]).all(axis=1)
            if not is_alike.all():
                rows, table = rows[is_alike], table[is_alike]
            for axis in (0, 1) if runs else ():
                values = np.concatenate(
                    [
                        table[:, start:stop].view("<f8")[:, axis::step].T
                        for start, stop, step in runs
                    ],
                    out=np.empty((sum((b - a) // (8 * n) for a, b, n in runs), len(rows))),
                )
                boxes[2 * axis, rows], boxes[2 * axis + 1, rows] = values.min(0), values.max(0)
            left = np.setdiff1d(left, rows, True) if len(rows) < len(left) else left[:0]
        return None if len(left) else boxes

    def _table_of(self, rows: Array, size: int) -> Array:
        """Return ascending rows of one size as a table of bytes. All the rows need no copy."""
        if len(rows) == len(self):
            return self.data.reshape(-1, size)
        return self._fixed(self.offsets[rows], size)

    def _fixed(self, starts: Array, size: int) -> Array:
        """Copy `size` bytes from each start into the rows of a table."""
        data = np.ascontiguousarray(self.data)
        return np.ndarray((max(len(data) - size + 1, 0), size), np.uint8, data, 0, (1, 1))[starts]


def _layout(blob: bytes, size: int) -> tuple[list[int], list[tuple[int, int, int]]] | None:
    """Parse the layout of a geometry of one part and ring, or of a few points.

    The result is the offsets of the bytes that are not coordinates, and each run of vertices as
    (start, stop, numbers in a vertex). Other geometries give None.
    """
    marks: list[int] = []
    runs = []
    at = 0
    geometries_left = 1
    while geometries_left:
        if at + 9 > len(blob) or blob[at] != _LITTLE_ENDIAN:
            return None
        code, count = struct.unpack_from("<II", blob, at + 1)
        kind = code % 1000
        width = 2 + (code // 1000 + 1) // 2  # 1000 adds Z, 2000 adds M, and 3000 both.
        start = at + 9
        if code > 3000 + MULTIPOLYGON or kind > MULTIPOLYGON or (kind == POLYGON and count > 1):
            return None
        if kind == POINT:
            count = 1
            start = at + 5
        elif kind == POLYGON and count:
            if start + 4 > len(blob):
                return None
            (count,) = struct.unpack_from("<I", blob, start)
            start += 4
        marks += range(at, start)
        geometries_left -= 1
        at = start
        if kind >= MULTIPOINT:
            geometries_left += count
        elif count:
            at += 8 * width * count
            runs.append((start, at, width))
    return (marks, runs) if at == size else None


def rows_as_bytes(table: Array) -> list[Any]:
    rows: list[Any] = np.ascontiguousarray(table).view(f"V{table.shape[1]}")[:, 0].tolist()
    return rows


def header(*words: int) -> bytes:
    """Return a little-endian WKB header, given the type code and any counts."""
    return bytes([_LITTLE_ENDIAN]) + np.array(words, "<u4").tobytes()


def from_points(points: Array) -> Wkb:
    """Build points from (n, 2) or (n, 3) coordinates."""
    z = 1000 if points.shape[1] == 3 else 0
    return Wkb.uniform([(POINT + z,)], points)


def from_point_pairs(first: Array, second: Array) -> Wkb:
    """Build multipoints of two points each, or of one where the two coincide."""
    z = 1000 if first.shape[1] == 3 else 0
    head = Wkb.uniform([(MULTIPOINT + z, 2), (POINT + z,)], first)
    tail = from_points(second)
    head_size, tail_size = 14 + 8 * first.shape[1], 5 + 8 * first.shape[1]
    data = np.hstack([head.data.reshape(-1, head_size), tail.data.reshape(-1, tail_size)])
    single = (first[:, :2] == second[:, :2]).all(axis=1)
    if not single.any():
        return Wkb(np.arange(len(data) + 1, dtype=np.int64) * data.shape[1], data.ravel())
    data[single, 5] = 1  # This byte is the count of points.
    sizes = np.where(single, head_size, data.shape[1])
    return Wkb(offsets_of(sizes), data[np.arange(data.shape[1]) < sizes[:, None]])


def from_lines(vertices: Array) -> Wkb:
    """Build one-part multilines from (n, vertices, 2) coordinates."""
    return Wkb.uniform([(MULTILINESTRING, 1), (LINESTRING, vertices.shape[1])], vertices)


def from_rings(rings: Array) -> Wkb:
    """Build one-part multipolygons from (n, vertices, 2) closed rings."""
    polygons = Wkb.uniform([(MULTIPOLYGON, 1), (POLYGON, 1, rings.shape[1])], rings)
    starts = np.arange(len(rings)) * rings.shape[1]
    axes = rings.reshape(-1, 2).T
    boxes = [edge.reduceat(axis, starts) for axis in axes for edge in (np.minimum, np.maximum)]
    return replace(polygons, known_boxes=np.stack(boxes))


def scatter(count: int, groups: Sequence[tuple[Array, Wkb]]) -> Wkb:
    """Build a column of `count` rows from groups of (ascending row numbers, their geometries)."""
    groups = [group for group in groups if len(group[0])]
    if len(groups) == 1 and len(groups[0][0]) == count:
        return groups[0][1]
    joined = Wkb.join([geometries for _, geometries in groups])
    rows = np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in groups)])
    present = np.zeros(count, bool)
    present[rows] = True
    column = (joined[np.argsort(rows)] if len(groups) > 1 else joined).spread(present)
    if joined.known_boxes is None:
        return column
    boxes = np.full((4, count), np.nan)
    boxes[:, rows] = joined.known_boxes
    return replace(column, known_boxes=boxes)
