"""Loads columns into the tables of a new SQLite file, through Python's own module."""

from __future__ import annotations

import math
import operator
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...compute._arrays import Array
from ...compute.wkb import Wkb, rows_as_bytes
from . import sql

# The file is in a scratch folder until it is whole, so a journal would protect nothing.
BEGIN_WITHOUT_JOURNAL = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN"


@dataclass(frozen=True)
class TextColumn:
    """A column whose values are stored as text, whatever their types."""

    values: Array


@dataclass(frozen=True)
class BlobColumn:
    """A column of BLOBs, each with an optional header. A row with an empty body is NULL."""

    bodies: Wkb
    heads: Array | None = None
    """A table with a row of bytes for each blob. The first `head_sizes` go before its body."""
    head_sizes: Array | None = None


@dataclass(frozen=True)
class BytesColumn:
    """A column of BLOBs, or of text in UTF-8 without NUL characters.

    Row i is the `sizes[i]` bytes of `data` from `starts[i]`, so rows may share their bytes.
    """

    data: Array
    starts: Array
    sizes: Array
    is_null: Array
    is_text: bool

    def packed(self) -> Wkb:
        """Return the rows' bytes end to end."""
        if not self.sizes.any():
            return Wkb.absent(len(self.sizes))
        return Wkb.gathered(self.data, self.starts, self.sizes)

    def tolist(self) -> list[Any]:
        """Return each row as `str` or `bytes`, with None for NULL."""
        cells = self.packed()
        if self.is_text:
            joined = np.insert(cells.data, cells.offsets[1:-1], 0).tobytes().decode()
            values: list[Any] = joined.split("\0")[: len(cells)]
        else:
            values = [blob or b"" for blob in cells.to_bytes()]
        for row in np.flatnonzero(self.is_null).tolist():
            values[row] = None
        return values


Column = Array | TextColumn | BytesColumn | BlobColumn
"""A bare array holds numbers, which may be masked, or Python's values with None for NULL."""


class Loader(Protocol):
    """Inserts columns into a SQLite file, which it has to itself until it is closed.

    A failure may show only at a later call.
    """

    def insert(self, table: str, columns: Mapping[str, Column], verb: str = "INSERT") -> None:
        """Add rows to a table. They may be written later, so the columns must not change."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


def connect(path: Path) -> sqlite3.Connection:
    """Open a file that is still in a scratch folder, and begin a transaction with no journal."""
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(BEGIN_WITHOUT_JOURNAL)
    return database


class PythonLoader:
    """A `Loader` that needs only Python's `sqlite3` module."""

    def __init__(self, path: Path) -> None:
        self._database = connect(path)

    def insert(self, table: str, columns: Mapping[str, Column], verb: str = "INSERT") -> None:
        values = {name: _values(column) for name, column in columns.items()}
        sql.insert(self._database, table, values, verb)

    def commit(self) -> None:
        self._database.execute("COMMIT")

    def close(self) -> None:
        self._database.close()


def _values(column: Column) -> list[Any]:
    if isinstance(column, BlobColumn):
        return _joined(column)
    if isinstance(column, TextColumn):
        # SQLite stores NaN as NULL, and Python binds it without first looking for an adapter.
        texts = column.values.tolist()
        return [t if type(t) is str else math.nan if t is None else str(t) for t in texts]
    values: list[Any] = column.tolist()
    return values


def _joined(blobs: BlobColumn) -> list[bytes | None]:
    """Return each blob's bytes, after those of its head."""
    bodies, sizes = blobs.bodies, blobs.head_sizes
    if blobs.heads is None or sizes is None:
        return bodies.to_bytes()
    if (sizes != sizes[0]).any() or not bodies.sizes.all():
        rows = zip(rows_as_bytes(blobs.heads), sizes.tolist(), bodies.to_bytes(), strict=True)
        return [body and head[:size] + body for head, size, body in rows]
    heads = blobs.heads[:, : sizes[0]]
    if (table := bodies.as_table()) is not None:
        return rows_as_bytes(np.hstack([heads, table]))
    return list(map(operator.add, rows_as_bytes(heads), bodies.to_bytes()))
