"""A column of geometries as well-known binary in one buffer, built and read without a loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .arrays import Array, offsets_of, ranges

POINT, LINESTRING, POLYGON, MULTIPOINT, MULTILINESTRING, MULTIPOLYGON = range(1, 7)
_LITTLE_ENDIAN = 1
_OLD_Z_FLAG = 0x80000000


@dataclass(frozen=True)
class Wkb:
    """Row i is data[offsets[i]:offsets[i + 1]]. A row of no bytes has no geometry."""

    offsets: Array
    data: Array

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
    def uniform(cls, headers: Sequence[tuple[int, ...]], coordinates: Array) -> Wkb:
        """Geometries of one layout: for each (type, counts...) in `headers` a WKB header, then that
        row's coordinates."""
        prefix = np.frombuffer(b"".join(header(*words) for words in headers), np.uint8)
        width = int(np.prod(coordinates.shape[1:]))
        body = np.ascontiguousarray(coordinates, "<f8").reshape(len(coordinates), width)
        data = np.empty((len(body), len(prefix) + 8 * width), np.uint8)
        data[:, : len(prefix)] = prefix
        data[:, len(prefix) :] = body.view(np.uint8)
        return cls(np.arange(len(body) + 1) * data.shape[1], data.ravel())

    @classmethod
    def join(cls, parts: Sequence[Wkb]) -> Wkb:
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([np.zeros(0, np.int64), *(part.sizes for part in parts)])
        return cls(offsets_of(sizes), np.concatenate([np.zeros(0, "u1"), *(p.data for p in parts)]))

    def to_bytes(self) -> list[bytes | None]:
        blob = self.data.tobytes()
        return [blob[start:stop] or None for start, stop in pairwise(self.offsets.tolist())]

    def __getitem__(self, rows: slice | Array) -> Wkb:
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            return Wkb(offsets - offsets[0], self.data[offsets[0] : offsets[-1]])
        sizes = self.sizes[rows]
        starts = self.offsets[:-1][rows]
        if len(sizes) and sizes.min() == sizes.max():
            return Wkb(offsets_of(sizes), self._fixed(starts, int(sizes[0])).ravel())
        return Wkb(offsets_of(sizes), self.data[ranges(starts, sizes)])

    def spread(self, present: Array) -> Wkb:
        """These rows where `present` is true, and rows without geometry elsewhere."""
        sizes = np.zeros(len(present), np.int64)
        sizes[present] = self.sizes
        return Wkb(offsets_of(sizes), self.data)

    def points(self) -> tuple[Array, Array]:
        """x, y and z of rows that are one point, alone or in a multipoint (NaN where absent), and
        a mask of the rows that hold some other geometry."""
        xyz = np.full((len(self), 3), np.nan)
        sizes = self.sizes
        other = sizes > 0
        # A single point takes 21 bytes, or 30 in a multipoint, and 8 more for each of Z and M.
        for size in np.flatnonzero(np.bincount(np.minimum(sizes, 47))).tolist():
            if size not in (21, 29, 37, 30, 38, 46):
                continue
            rows = np.flatnonzero(sizes == size)
            whole = len(rows) == len(self)
            raw = self.data.reshape(-1, size) if whole else self._fixed(self.offsets[rows], size)
            raw = raw[:, 9:] if size % 2 == 0 else raw
            code = raw[:, 1:5].view("<u4")[:, 0]
            is_point = (raw[:, 0] == _LITTLE_ENDIAN) & ((code & 0xFFFF) % 1000 == POINT)
            values = raw[:, 5:].view("<f8")[:, :3]
            if values.shape[1] == 3:
                has_z = ((code & 0xFFFF) // 1000 % 2 == 1) | (code >= _OLD_Z_FLAG)
                values = np.where(has_z[:, None] | (np.arange(3) < 2), values, np.nan)
            if whole and is_point.all():
                xyz[:, : values.shape[1]] = values
            else:
                xyz[rows[is_point], : values.shape[1]] = values[is_point]
            other[rows] = ~is_point
        return xyz, other & (sizes != 9)  # Nine bytes are an empty geometry of any type.

    def types(self) -> Array:
        """Each row's geometry type without Z and M; 0 where there is none. Little-endian only."""
        present, types = self.sizes > 0, np.zeros(len(self), np.int64)
        if present.any():
            types[present] = self._fixed(self.offsets[:-1][present] + 1, 2).view("<u2")[:, 0] % 1000
        return types

    def _fixed(self, starts: Array, size: int) -> Array:
        return np.lib.stride_tricks.sliding_window_view(self.data, size)[starts]


def header(*words: int) -> bytes:
    return bytes([_LITTLE_ENDIAN]) + np.array(words, "<u4").tobytes()


def from_points(points: Array) -> Wkb:
    """Points from (n, 2) or (n, 3) coordinates."""
    return Wkb.uniform([(POINT + 1000 * (points.shape[1] == 3),)], points)


def from_point_pairs(first: Array, second: Array) -> Wkb:
    """Multipoints of two points each, or of one where the two coincide."""
    z = 1000 * (first.shape[1] == 3)
    head = Wkb.uniform([(MULTIPOINT + z, 2), (POINT + z,)], first)
    tail = from_points(second)
    head_size, tail_size = 14 + 8 * first.shape[1], 5 + 8 * first.shape[1]
    data = np.hstack([head.data.reshape(-1, head_size), tail.data.reshape(-1, tail_size)])
    single = (first[:, :2] == second[:, :2]).all(axis=1)
    if not single.any():
        return Wkb(np.arange(len(data) + 1) * data.shape[1], data.ravel())
    data[single, 5] = 1
    sizes = np.where(single, head_size, data.shape[1])
    return Wkb(offsets_of(sizes), data[np.arange(data.shape[1]) < sizes[:, None]])


def from_lines(vertices: Array) -> Wkb:
    """One-part multilines from (n, vertices, 2) coordinates."""
    return Wkb.uniform([(MULTILINESTRING, 1), (LINESTRING, vertices.shape[1])], vertices)


def from_rings(rings: Array) -> Wkb:
    """One-part multipolygons from (n, vertices, 2) closed rings."""
    return Wkb.uniform([(MULTIPOLYGON, 1), (POLYGON, 1, rings.shape[1])], rings)


def scatter(count: int, groups: Sequence[tuple[Array, Wkb]]) -> Wkb:
    """A column of `count` rows from groups of (ascending row numbers, their geometries)."""
    groups = [group for group in groups if len(group[0])]
    if len(groups) == 1:
        present = np.zeros(count, bool)
        present[groups[0][0]] = True
        return groups[0][1].spread(present)
    blobs = np.full(count, None)
    for rows, geometries in groups:
        blobs[rows] = geometries.to_bytes()
    return Wkb.from_bytes(blobs)
