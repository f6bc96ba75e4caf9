"""Removes from a geometry what crashes GEOS or QGIS, and keeps the rest as it is.

Both libraries read empty parts and rings, call them valid, and then dereference their first vertex.
So this works on the bytes, and trusts no count in them.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass

import numpy as np
import shapely

from ...runtime.errors import InputError
from .._arrays import Array
from ..wkb import COLLECTION, LINESTRING, MULTIPOINT, MULTIPOLYGON, POINT, POLYGON, Wkb, header

_ARC, _LAST_CURVE = 8, 12
# A polyhedral surface, a TIN and a triangle are laid out as these plain types are.
_PLAIN_TWINS = {15: MULTIPOLYGON, 16: MULTIPOLYGON, 17: POLYGON}
_HAS_Z, _HAS_M, _HAS_SRID = 0x80000000, 0x40000000, 0x20000000


class DamagedWkbError(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "A geometry is not the well-known binary of points, lines or polygons. Check that its "
            "bytes are whole, and turn curves into segments first."
        )


@dataclass(frozen=True)
class _WkbPart:
    """One point, line or polygon of a geometry."""

    kind: int
    dimensions: int
    """The thousands of its ISO type code: 1 for Z, 2 for M and 3 for both."""
    paths: list[Array]


def tidied(blob: bytes) -> bytes:
    """Return little-endian ISO WKB that GEOS can read and compute on, though it may be invalid.

    Empty parts and rings go, and so do vertices that are not finite and holes without an area. Open
    rings are closed, and a line or shell with too few vertices repeats one. A surface becomes
    a multipolygon of its faces. Curves must have been turned into segments.
    """
    kind, dimensions, parts = _WkbReader(blob).geometry()
    if kind > COLLECTION or any(part.kind == _ARC for part in parts):
        raise DamagedWkbError
    parts = [tidy for tidy in map(_tidied_part, parts) if tidy.paths]
    if kind < MULTIPOINT and parts:
        return _written(parts[0])
    if kind == POINT or any(part.kind != kind - (MULTIPOINT - POINT) for part in parts):
        kind = COLLECTION
    return b"".join([header(kind + 1000 * dimensions, len(parts)), *map(_written, parts)])


def stored_vertices(blob: bytes) -> Array:
    """Return x, y and z of each distinct vertex of any type of geometry, with NaN for no z."""
    spots: list[tuple[float | None, ...]] = []
    for part in _WkbReader(blob).geometry()[2]:
        for path in part.paths:
            has_z = part.dimensions % 2 == 1
            spots += [(x, y, more[0] if has_z else None) for x, y, *more in path.tolist()]
    return np.array(list(dict.fromkeys(spots)), float).reshape(-1, 3)


def untidy_rows(shapes: Array) -> Array:
    """Return the rows of the Shapely geometries that need tidying.

    They have an empty part, which GEOS's test of validity misses, or they have holes and a ring
    without an area.
    """
    kinds = shapely.get_type_id(shapes)
    is_multi = kinds > shapely.GeometryType.POLYGON
    # A multipoint or multiline of one part has an empty part only if it is itself empty.
    is_plain = (kinds < shapely.GeometryType.MULTIPOLYGON) & (
        shapely.get_num_geometries(shapes) == 1
    )
    rows = np.flatnonzero(
        (is_multi & (~is_plain | shapely.is_empty(shapes)))
        | (shapely.get_num_interior_rings(shapes) > 0)
    )
    parts = shapes[rows]
    found = []
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, owners = shapely.get_parts(parts, return_index=True)
        rows = rows[owners]
        found.append(rows[shapely.is_empty(parts)])
    has_holes = shapely.get_num_interior_rings(parts) > 0
    rings, owners = shapely.get_rings(parts[has_holes], return_index=True)
    found.append(rows[has_holes][owners[shapely.area(shapely.polygons(rings)) == 0]])
    return np.unique(np.concatenate(found))


def readable(geometries: Wkb) -> Array:
    """Return Shapely geometries from any bytes. Those that GEOS cannot read are tidied first."""
    blobs = np.array(geometries.to_bytes(), object)
    try:
        with np.errstate(invalid="ignore"):
            shapes = np.asarray(shapely.from_wkb(blobs, on_invalid="ignore"))
    except NotImplementedError:  # Shapely has no curves.
        raise DamagedWkbError from None
    for row in np.flatnonzero(shapely.is_missing(shapes) & (geometries.sizes > 0)):
        shapes[row] = shapely.from_wkb(tidied(blobs[row]))
    return shapes


def tidy_shapes(shapes: Array) -> None:
    """Tidy an array of Shapely geometries in place, as `tidied` does their bytes."""
    for row in untidy_rows(shapes):
        shapes[row] = shapely.from_wkb(tidied(shapely.to_wkb(shapes[row])))


def _tidied_part(part: _WkbPart) -> _WkbPart:
    paths = [path[np.isfinite(path[:, :2]).all(axis=1)] for path in part.paths]
    # QGIS makes nothing of a shell with under three vertices either.
    if not paths or len(paths[0]) < (3 if part.kind == POLYGON else 1):
        paths = []
    elif part.kind == LINESTRING:
        paths = [_padded(paths[0], 2)]
    elif part.kind == POLYGON:
        holes = filter(_has_three_corners, paths[1:]) if _has_three_corners(paths[0]) else ()
        paths = [_padded(_closed(ring), 4) for ring in (paths[0], *holes)]
    return _WkbPart(part.kind, part.dimensions, paths)


def _has_three_corners(ring: Array) -> bool:
    others = ring[(ring[:, :2] != ring[:1, :2]).any(axis=1), :2]
    return bool((others != others[:1]).any())


def _closed(ring: Array) -> Array:
    return ring if (ring[0, :2] == ring[-1, :2]).all() else np.vstack([ring, ring[:1]])


def _padded(path: Array, least: int) -> Array:
    return np.vstack([path, path[-1:].repeat(max(least - len(path), 0), axis=0)])


def _written(part: _WkbPart) -> bytes:
    code = part.kind + 1000 * part.dimensions
    bodies = []
    for path in part.paths:
        count = b"" if part.kind == POINT else struct.pack("<I", len(path))
        bodies.append(count + path.astype("<f8").tobytes())
    head = header(code, len(part.paths)) if part.kind == POLYGON else header(code)
    return b"".join([head, *bodies])


class _WkbReader:
    def __init__(self, blob: bytes) -> None:
        self._blob = blob
        self._at = 0
        self._order = "<"

    def geometry(self) -> tuple[int, int, list[_WkbPart]]:
        """Return the type, its dimensions, and the points, lines and polygons however nested."""
        outermost = None
        parts = []
        left = 1
        while left:
            kind, dimensions = self._type()
            outermost = outermost or (kind, dimensions)
            left -= 1
            if kind >= MULTIPOINT and kind != _ARC:
                left += self._word()
                continue
            width = 2 + dimensions % 2 + dimensions // 2
            paths = [
                self._vertices(1 if kind == POINT else self._word(), width)
                for _ in range(self._word() if kind == POLYGON else 1)
            ]
            parts.append(_WkbPart(kind, dimensions, paths))
        return *(outermost or (COLLECTION, 0)), parts

    def _type(self) -> tuple[int, int]:
        (order,) = self._take(1)
        self._order = "<" if order else ">"
        code = self._word()
        dimensions, kind = divmod(code & ~(_HAS_Z | _HAS_M | _HAS_SRID), 1000)
        kind = _PLAIN_TWINS.get(kind, kind)
        if order > 1 or dimensions > 3 or not POINT <= kind <= _LAST_CURVE:
            raise DamagedWkbError
        if code & _HAS_SRID:
            self._word()
        return kind, dimensions | (1 if code & _HAS_Z else 0) | (2 if code & _HAS_M else 0)

    def _word(self) -> int:
        return int(struct.unpack(self._order + "I", self._take(4))[0])

    def _vertices(self, count: int, width: int) -> Array:
        return np.frombuffer(self._take(8 * width * count), self._order + "f8").reshape(-1, width)

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._blob):
            raise DamagedWkbError
        return self._blob[start : self._at]
