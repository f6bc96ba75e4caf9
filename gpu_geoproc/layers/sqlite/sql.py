"""Builds SQL statements and names columns. Names are always quoted, and values always bound."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any

_VALUES_IN_STATEMENT = 900


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def free_name(name: str, taken: Iterable[str]) -> str:
    """Return the first of name, name_1, name_2 and so on that is not taken, ignoring case."""
    known = {other.lower() for other in taken}
    names = chain([name], (f"{name}_{number}" for number in count(1)))
    return next(name for name in names if name.lower() not in known)


def statement(*words: str) -> str:
    """Join keywords and names that are already quoted."""
    return " ".join(words)


def rows_in_statement(width: int) -> int:
    """Return how many rows of `width` columns to put in one INSERT.

    Many rows in each statement are three times faster than one.
    """
    return max(1, _VALUES_IN_STATEMENT // width)


def insertion(table: str, names: Sequence[str], rows: int, verb: str) -> str:
    """Return an INSERT statement with a placeholder for each value of so many rows."""
    places = ",".join([f"({','.join('?' * len(names))})"] * rows)
    return " ".join(
        [verb, "INTO", quoted(table), f"({','.join(map(quoted, names))})", "VALUES", places]
    )


def insert(
    database: sqlite3.Connection,
    table: str,
    columns: Mapping[str, Sequence[Any]],
    verb: str = "INSERT",
) -> None:
    width = len(columns)
    rows = len(next(iter(columns.values())))
    values: list[Any] = [None] * (width * rows)
    for number, column in enumerate(columns.values()):
        values[number::width] = column
    step = rows_in_statement(width) * width
    rest = len(values) % step
    for start, stop, size in (
        (0, len(values) - rest, step),
        (len(values) - rest, len(values), rest),
    ):
        if start < stop:
            database.executemany(
                insertion(table, list(columns), size // width, verb),
                (values[at : at + size] for at in range(start, stop, size)),
            )
