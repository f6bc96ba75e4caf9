"""Loads columns into a new SQLite file on a thread of its own, without the GIL.

Python's module needs an object for every value, and making those takes longer than storing them.
So a compiled kernel hands the arrays to the same SQLite library, through its C interface.
"""

from __future__ import annotations

import _sqlite3
import ctypes
import numbers
import os
import sqlite3
import sys
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import POINTER, c_char_p, c_int, c_void_p
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...compute._arrays import Array, spread
from ...compute.wkb import Wkb
from ...runtime.kernels import device
from ...runtime.kernels.device import host_address
from . import sql
from .loader import BEGIN_WITHOUT_JOURNAL, BlobColumn, BytesColumn, Column, TextColumn

_PROGRAM = device.Program(__file__, "insert.cpp")
_READ_WRITE, _NO_MUTEX = 0x2, 0x8000
_MOST_WAITING = 3
_CALLED_BY_KERNEL = "bind_int64 bind_double bind_text64 bind_blob64 bind_null step reset"
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "libversion": (c_char_p,),
    "open_v2": (c_int, c_char_p, POINTER(c_void_p), c_int, c_char_p),
    "exec": (c_int, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p),
    "prepare_v2": (c_int, c_void_p, c_char_p, c_int, POINTER(c_void_p), c_void_p),
    "finalize": (c_int, c_void_p),
    "errmsg": (c_char_p, c_void_p),
    "close": (c_int, c_void_p),
}

# These are SQLite's codes for its storage classes.
_INTEGER, _REAL, _TEXT, _BLOB, _NULL = np.arange(1, 6, dtype=np.uint8)
_KINDS: dict[type, np.uint8] = {
    type(None): _NULL,
    str: _TEXT,
    numbers.Integral: _INTEGER,
    numbers.Real: _REAL,
}


class SqliteLibrary:
    """The C functions of the SQLite library that Python's own module uses."""

    def __init__(self) -> None:
        # Windows finds a loaded library by its name, and other systems through what links to it.
        library = ctypes.CDLL(
            "sqlite3.dll" if sys.platform == "win32" else getattr(_sqlite3, "__file__", None)
        )
        self.call = {
            name: ctypes.CFUNCTYPE(*signature)((f"sqlite3_{name}", library))
            for name, signature in _SIGNATURES.items()
        }
        self.addresses = device.Struct(
            **{
                name: ctypes.cast(library[f"sqlite3_{name}"], c_void_p).value
                for name in _CALLED_BY_KERNEL.split()
            }
        )


@cache
def find_sqlite() -> SqliteLibrary | None:
    """Return Python's SQLite library, or None if it is hidden or not thread-safe."""
    try:
        found = SqliteLibrary()
    except (OSError, AttributeError):
        return None
    is_same = found.call["libversion"]().decode() == sqlite3.sqlite_version
    return found if is_same and sqlite3.threadsafety else None


class CompiledLoader:
    """A `Loader` that queues its inserts for a thread, which runs them by `insert.cpp`."""

    def __init__(self, path: Path, sqlite: SqliteLibrary, host: device.Target) -> None:
        self._call = sqlite.call
        self._addresses = sqlite.addresses
        self._host = host
        self._database = c_void_p()
        self._statements: dict[str, c_void_p] = {}
        self._thread = ThreadPoolExecutor(1, "gpu_geoproc-writing")
        self._waiting: deque[Future[None]] = deque()
        self._has_failed = False
        try:
            flags = _READ_WRITE | _NO_MUTEX
            self._check(self._call["open_v2"](os.fsencode(path), self._database, flags, None))
            self._execute(BEGIN_WITHOUT_JOURNAL)
        except sqlite3.Error:
            self.close()
            raise

    def insert(self, table: str, columns: Mapping[str, Column], verb: str = "INSERT") -> None:
        cells = {name: _sqlite_column(column) for name, column in columns.items()}
        # The kernel would read past the end of a short column.
        if len({len(column.kinds) for column in cells.values()}) != 1:
            raise ValueError("The columns differ in length.")
        self._wait(_MOST_WAITING)
        self._waiting.append(self._thread.submit(self._insert, table, cells, verb))

    def commit(self) -> None:
        self._wait(0)
        self._execute("COMMIT")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        while self._statements:
            self._call["finalize"](self._statements.popitem()[1])
        database, self._database = self._database, c_void_p()
        self._call["close"](database)

    def _wait(self, most_left: int) -> None:
        while len(self._waiting) > most_left:
            self._waiting.popleft().result()

    def _insert(self, table: str, cells: dict[str, SqliteColumn], verb: str) -> None:
        # Without a journal, a statement that failed may have left the file's pages in any state.
        if self._has_failed:
            return
        self._has_failed = True
        columns = list(cells.values())
        step = sql.rows_in_statement(len(columns))
        count = len(columns[0].kinds)
        joined = sum((column.joined_sizes for column in columns), np.zeros(count, np.int64))
        most_joined = np.add.reduceat(joined, np.arange(0, count, step)).max(initial=0)
        failure = np.zeros(1, np.int32)
        arguments: dict[str, Any] = {
            "sqlite": self._addresses,
            "columns": np.array([column.words for column in columns], np.uint64).view(np.uint8),
            "width": len(columns),
            "scratch": np.empty(most_joined, np.uint8),
            "failure": failure,
        }
        # Most rows go `step` to a statement, and the remainder one at a time.
        for start, rows, runs in (
            (0, step, count // step),
            (count - count % step, 1, count % step),
        ):
            if runs:
                statement = self._prepared(sql.insertion(table, list(cells), rows, verb))
                arguments |= {"statement": statement, "first_row": start, "rows_each": rows}
                with device.using(self._host):
                    _PROGRAM.launch("insert_rows", runs, cost=1e5, **arguments)
                self._check(failure[0])
        self._has_failed = False

    def _prepared(self, text: str) -> int | None:
        if text not in self._statements:
            made = c_void_p()
            self._check(self._call["prepare_v2"](self._database, text.encode(), -1, made, None))
            self._statements[text] = made
        return self._statements[text].value

    def _execute(self, script: str) -> None:
        self._check(self._call["exec"](self._database, script.encode(), None, None, None))

    def _check(self, code: int) -> None:
        if code:
            message = self._call["errmsg"](self._database)
            raise sqlite3.OperationalError(message.decode(errors="replace"))


@dataclass(frozen=True)
class SqliteColumn:
    """One column as contiguous arrays, laid out as the struct of this name in `insert.cpp`."""

    kinds: Array
    numbers: Array | None = None
    starts: Array | None = None
    sizes: Array | None = None
    data: Array | None = None
    heads: Array | None = None
    head_sizes: Array | None = None

    @property
    def words(self) -> list[int]:
        """The struct's 64-bit words: each array's address or 0, and then `head_stride`."""
        arrays = (
            self.kinds,
            self.numbers,
            self.starts,
            self.sizes,
            self.data,
            self.heads,
            self.head_sizes,
        )
        stride = 0 if self.heads is None else self.heads.shape[1]
        return [*(0 if array is None else host_address(array) for array in arrays), stride]

    @property
    def joined_sizes(self) -> Array | int:
        """The bytes of scratch memory in which each row's head is joined to its blob."""
        return 0 if self.head_sizes is None else self.sizes + self.head_sizes


def _sqlite_column(column: Column) -> SqliteColumn:
    if isinstance(column, BlobColumn):
        return _of_blobs(column)
    if isinstance(column, BytesColumn):
        kinds = np.where(column.is_null, _NULL, _TEXT if column.is_text else _BLOB)
        starts, sizes = (np.ascontiguousarray(a, np.int64) for a in (column.starts, column.sizes))
        # An empty value needs an address too, or it would be NULL.
        data = np.ascontiguousarray(column.data) if len(column.data) else kinds
        return SqliteColumn(kinds, None, starts, sizes, data)
    if isinstance(column, TextColumn):
        values = column.values
        if values.dtype == object:
            is_text = np.not_equal(values, np.array(None))
        else:
            is_text = ~np.ma.getmaskarray(values)
        return _with_texts(SqliteColumn(np.where(is_text, _TEXT, _NULL)), values)
    if column.dtype == object:
        return _of_objects(column)
    is_real = column.dtype.kind == "f"
    kinds = np.where(np.ma.getmaskarray(column), _NULL, _REAL if is_real else _INTEGER)
    return SqliteColumn(kinds, np.ascontiguousarray(column, np.float64 if is_real else np.int64))


def _of_blobs(blobs: BlobColumn) -> SqliteColumn:
    starts = np.ascontiguousarray(blobs.bodies.offsets, np.int64)
    sizes = np.diff(starts)
    data = np.ascontiguousarray(blobs.bodies.data)
    cells = SqliteColumn(np.where(sizes > 0, _BLOB, _NULL), None, starts, sizes, data)
    if blobs.heads is None:
        return cells
    heads = np.ascontiguousarray(blobs.heads)
    return replace(cells, heads=heads, head_sizes=np.ascontiguousarray(blobs.head_sizes, np.int64))


def _of_objects(values: Array) -> SqliteColumn:
    kinds = np.fromiter(map(_kind_of, map(type, values)), np.uint8, len(values))
    words = np.zeros(len(values), np.int64)
    words[kinds == _INTEGER] = values[kinds == _INTEGER]
    words.view(np.float64)[kinds == _REAL] = values[kinds == _REAL]
    return _with_texts(SqliteColumn(kinds, words), values)


@cache
def _kind_of(kind: type) -> int:
    for base, code in _KINDS.items():
        if issubclass(kind, base):
            return int(code)
    raise sqlite3.ProgrammingError(f"a value of type '{kind.__name__}' cannot be stored")


def _with_texts(cells: SqliteColumn, values: Array) -> SqliteColumn:
    """Add the UTF-8 bytes of the rows whose kind is text, each followed by a NUL."""
    is_text = cells.kinds == _TEXT
    texts: list[Any] = values[is_text].tolist()
    if not texts:
        return cells
    try:
        joined = "\0".join(texts)
    except TypeError:
        texts = list(map(str, texts))
        joined = "\0".join(texts)
    # The byte at the end also gives an empty text an address, without which it would be NULL.
    data = np.frombuffer(f"{joined}\0".encode(), np.uint8)
    stops = np.flatnonzero(data == 0)
    if len(stops) != len(texts):  # Some text holds a NUL of its own.
        stops = np.cumsum(Wkb.from_bytes(map(str.encode, texts)).sizes + 1) - 1
    starts = np.append(0, stops[:-1] + 1).astype(np.int64)
    sizes = spread(stops - starts, is_text, 0)
    return replace(cells, starts=spread(starts, is_text, 0), sizes=sizes, data=data)
