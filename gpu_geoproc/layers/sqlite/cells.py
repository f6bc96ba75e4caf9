"""Columns laid out as insert.cpp reads them."""

from __future__ import annotations

import numbers
import sqlite3
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...compute._arrays import Array, spread
from ...compute.wkb import Wkb
from ...runtime.kernels.device import host_address
from .loader import Blobs, Column, Texts

_INTEGER, _REAL, _TEXT, _BLOB, _NULL = np.arange(1, 6, dtype=np.uint8)
_KINDS: dict[type, np.uint8] = {
    type(None): _NULL,
    str: _TEXT,
    numbers.Integral: _INTEGER,
    numbers.Real: _REAL,
}


@dataclass(frozen=True)
class Cells:
    """A `SqliteColumn`. Its arrays are contiguous."""

    kinds: Array
    numbers: Array | None = None
    starts: Array | None = None
    sizes: Array | None = None
    data: Array | None = None
    heads: Array | None = None
    head_sizes: Array | None = None

    @property
    def words(self) -> list[int]:
        arrays = (self.kinds, self.numbers, self.starts, self.sizes, self.data)
        arrays += (self.heads, self.head_sizes)  # type: ignore[assignment]
        stride = 0 if self.heads is None else self.heads.shape[1]
        return [*(0 if array is None else host_address(array) for array in arrays), stride]

    @property
    def joined_sizes(self) -> Array | int:
        """The scratch memory that each row takes."""
        return 0 if self.head_sizes is None else self.sizes + self.head_sizes


def cells_of(column: Column) -> Cells:
    if isinstance(column, Blobs):
        return _of_blobs(column)
    if isinstance(column, Texts):
        values = column.values
        is_object = values.dtype == object
        is_text = np.not_equal(values, np.array(None)) if is_object else ~np.ma.getmaskarray(values)
        return _with_texts(Cells(np.where(is_text, _TEXT, _NULL)), values)
    if column.dtype == object:
        return _of_objects(column)
    is_real = column.dtype.kind == "f"
    kinds = np.where(np.ma.getmaskarray(column), _NULL, _REAL if is_real else _INTEGER)
    return Cells(kinds, np.ascontiguousarray(column, np.float64 if is_real else np.int64))


def _of_blobs(blobs: Blobs) -> Cells:
    starts = np.ascontiguousarray(blobs.bodies.offsets, np.int64)
    sizes = np.diff(starts)
    data = np.ascontiguousarray(blobs.bodies.data)
    cells = Cells(np.where(sizes > 0, _BLOB, _NULL), None, starts, sizes, data)
    if blobs.heads is None:
        return cells
    heads = np.ascontiguousarray(blobs.heads)
    return replace(cells, heads=heads, head_sizes=np.ascontiguousarray(blobs.head_sizes, np.int64))


def _of_objects(values: Array) -> Cells:
    kinds = np.fromiter(map(_kind_of, map(type, values)), np.uint8, len(values))
    words = np.zeros(len(values), np.int64)
    words[kinds == _INTEGER] = values[kinds == _INTEGER]
    words.view(np.float64)[kinds == _REAL] = values[kinds == _REAL]
    return _with_texts(Cells(kinds, words), values)


@cache
def _kind_of(kind: type) -> int:
    for base, code in _KINDS.items():
        if issubclass(kind, base):
            return int(code)
    raise sqlite3.ProgrammingError(f"a value of type '{kind.__name__}' cannot be stored")


def _with_texts(cells: Cells, values: Array) -> Cells:
    is_text = cells.kinds == _TEXT
    texts: list[Any] = values[is_text].tolist()
    if not texts:
        return cells
    try:
        joined = "\0".join(texts)
    except TypeError:
        joined = "\0".join(texts := list(map(str, texts)))
    # The byte at the end also gives an empty text an address, without which it would be NULL.
    data = np.frombuffer(f"{joined}\0".encode(), np.uint8)
    stops = np.flatnonzero(data == 0)
    if len(stops) != len(texts):  # Some text holds a NUL of its own.
        stops = np.cumsum(Wkb.from_bytes(map(str.encode, texts)).sizes + 1) - 1
    starts = np.append(0, stops[:-1] + 1).astype(np.int64)
    sizes = spread(stops - starts, is_text, 0)
    return replace(cells, starts=spread(starts, is_text, 0), sizes=sizes, data=data)
