"""Converts columns to and from Arrow's C data interface, which GDAL speaks.

pyarrow would do this, but some QGIS installs lack it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from osgeo import ogr

from ....compute._arrays import Array
from ....compute.wkb import Wkb
from ....runtime.kernels.device import host_address
from ..carried import Column
from ..columns import nulls, objects
from ..encoded import JULIAN_DAY_OF_1970, EncodedColumn

_NUMBERS = {"c": "i1", "s": "<i2", "i": "<i4", "l": "<i8", "C": "u1", "S": "<u2", "I": "<u4"}
_NUMBERS |= {"f": "<f4", "g": "<f8", "tdD": "<i4"}
_NULLABLE = 2


class UnusualDataError(Exception):
    """QGIS may read this layer or value differently, so the bulk reader must stop."""


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


_Schema._fields_ = [
    *((name, c_char_p) for name in ("format", "name", "metadata")),
    *((name, c_int64) for name in ("flags", "n_children")),
    ("children", POINTER(POINTER(_Schema))),
    *((name, c_void_p) for name in ("dictionary", "release", "private_data")),
]
_Array._fields_ = [
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    ("children", POINTER(POINTER(_Array))),
    *((name, c_void_p) for name in ("dictionary", "release", "private_data")),
]


def _releaser(kind: type[_Schema | _Array]) -> Any:
    """Return a release callback that only marks a struct as released, as Arrow requires.

    Python owns all the memory of the structs that we export.
    """
    return ctypes.CFUNCTYPE(None, POINTER(kind))(lambda own: setattr(own[0], "release", None))


_RELEASE_SCHEMA, _RELEASE_ARRAY = _releaser(_Schema), _releaser(_Array)


@dataclass(frozen=True)
class ArrowColumn:
    """A copy of one column of a batch."""

    format: str
    """Arrow's code for the type. A dictionary-encoded column has that of its codes."""
    values: Any
    """An array of numbers, or the bytes of text and binary values as a `Wkb`."""
    is_null: Array


def described(schema: ogr.ArrowSchema) -> tuple[list[bytes], list[str]]:
    """Return the names and the formats of a stream's columns."""
    root = _Schema.from_address(schema._getPtr())
    children = [root.children[i].contents for i in range(root.n_children)]
    return [child.name for child in children], [child.format.decode() for child in children]


def read_batch(batch: ogr.ArrowArray, formats: Sequence[str]) -> list[ArrowColumn]:
    root = _Array.from_address(batch._getPtr())
    return [_read(root.children[i].contents, kind) for i, kind in enumerate(formats)]


def _read(array: _Array, kind: str) -> ArrowColumn:
    if kind not in (*_NUMBERS, "b", "u", "U", "z", "Z"):
        raise UnusualDataError
    start, stop = array.offset, array.offset + array.length

    def buffer(number: int, dtype: str, count: int) -> Array:
        size = count * np.dtype(dtype).itemsize
        return np.frombuffer(
            (ctypes.c_char * size).from_address(array.buffers[number]) if size else b"", dtype
        )

    def bits(number: int) -> Array:
        return np.unpackbits(buffer(number, "u1", -(-stop // 8)), bitorder="little")[start:stop] > 0

    is_null = ~bits(0) if array.null_count and array.buffers[0] else np.zeros(array.length, bool)
    if kind == "b":
        return ArrowColumn(kind, bits(1), is_null)
    if kind in _NUMBERS:
        return ArrowColumn(kind, buffer(1, _NUMBERS[kind], stop)[start:].copy(), is_null)
    offsets = buffer(1, "<i4" if kind.islower() else "<i8", stop + 1)[start:].astype(np.int64)
    blobs = Wkb(offsets - offsets[0], buffer(2, "u1", offsets[-1])[offsets[0] :].copy())
    return ArrowColumn(kind, blobs, is_null)


def write_batch(
    layer: ogr.Layer, columns: Sequence[tuple[str, str, Column | Wkb]], options: list[str]
) -> None:
    """Append rows to a layer, given a (name, Arrow format, values) for each column."""
    count = len(columns)
    length = len(columns[0][2])
    release_schema, release = (ctypes.cast(f, c_void_p) for f in (_RELEASE_SCHEMA, _RELEASE_ARRAY))
    buffers = [_buffers(values, kind) for _, kind, values in columns]
    schemas = [
        _Schema(kind.encode(), name.encode(), None, _NULLABLE, release=release_schema)
        for name, kind, _ in columns
    ]
    arrays = [
        _Array(
            length,
            missing,
            0,
            len(own),
            0,
            (c_void_p * 3)(*map(host_address, own)),
            release=release,
        )
        for missing, own in buffers
    ]
    schema, array = ogr.ArrowSchema(), ogr.ArrowArray()
    root_schema = _Schema.from_address(schema._getPtr())
    root_schema.format = b"+s"  # A batch is a struct whose children are the columns.
    root_schema.name = b""
    root_schema.n_children = count
    root_schema.children = (POINTER(_Schema) * count)(*map(ctypes.pointer, schemas))
    root = _Array.from_address(array._getPtr())
    root.length = length
    root.n_buffers = 1
    root.buffers = (c_void_p * 1)()
    root.n_children = count
    root.children = (POINTER(_Array) * count)(*map(ctypes.pointer, arrays))
    root_schema.release, root.release = release_schema, release
    try:
        layer.WriteArrowBatch(schema, array, options)
    finally:
        root_schema.release = root.release = None


def _ragged(values: Wkb) -> list[Array]:
    if values.offsets[-1] >= 2**31:
        raise RuntimeError("a batch of rows takes over 2 GB")
    return [values.offsets.astype("<i4"), values.data]


def _buffers(values: Column | Wkb, kind: str) -> tuple[int, list[Array]]:
    """Return a column's count of NULLs, and its Arrow buffers: validity bits, then data."""
    if isinstance(values, EncodedColumn) and kind == "tdD":
        return _buffers(values.days(), "i")
    if isinstance(values, Wkb):
        is_null = values.sizes == 0
        data = _ragged(values)
    elif isinstance(values, EncodedColumn):
        is_null = values.is_null
        data = _ragged(values.packed())
    elif kind == "u":
        texts = Wkb.from_bytes(
            None if text is None else str(text).encode() for text in values.tolist()
        )
        is_null = nulls(values)
        data = _ragged(texts)
    else:
        if kind == "tdD":
            days = (d.toJulianDay() - JULIAN_DAY_OF_1970 if d else None for d in values.tolist())
            values = objects(days)
        is_null = nulls(values)
        filled = (
            np.where(is_null, 0, np.ma.getdata(values)) if is_null.any() else np.ma.getdata(values)
        )
        data = [
            np.packbits(filled.astype(bool), bitorder="little")
            if kind == "b"
            else filled.astype(_NUMBERS[kind])
        ]
    return int(is_null.sum()), [
        np.packbits(~is_null, bitorder="little"),
        *map(np.ascontiguousarray, data),
    ]
