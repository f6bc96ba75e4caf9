"""A PostGIS table as a destination.

The rows go to a table of another name. At the run's commit, one transaction drops the old table and
renames the new one, so other sessions see either of them whole.
"""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from qgis.core import QgsDataSourceUri, QgsTransaction

from ...runtime.errors import CancelledError, OutputError
from ..postgres import Server, is_same_table, literal
from ..sqlite.sql import quoted, statement
from .commit import (
    SECONDS_BEFORE_REFUSING,
    SECONDS_TO_WAIT_WITH_A_RESULT,
    Cancelled,
    Change,
    Commit,
    Turn,
)
from .keys import free_name
from .place import Place
from .stored import Stored
from .write_errors import explained

_LONGEST_NAME = 63  # PostgreSQL cuts a name to this many bytes.
_SECONDS_IN_TURN = 0.5
_WAIT_FOR_LOCKS = f"SET LOCAL lock_timeout = '{_SECONDS_IN_TURN}s'"


class PostgisTable(Place):
    def __init__(self, source: str, commit: Commit) -> None:
        self._uri = uri = QgsDataSourceUri(source)
        self._commit, self._server = commit, Server(uri)
        self._staging = f"gpu_geoproc_writing_{secrets.token_hex(4)}"
        self._key = uri.keyColumn().strip('"')
        if not 0 < len(uri.table().encode()) <= _LONGEST_NAME:
            raise OutputError(
                f"'{uri.table()}' cannot name a PostGIS table. Give 1 to {_LONGEST_NAME} letters."
            )
        with explained(f"the table {uri.table()}"):
            if not uri.schema():
                uri.setSchema(self._server.value("SELECT current_schema()") or "public")
        self.title = f"the table {uri.schema()}.{uri.table()}"
        self.stored = Stored(self.title, table=uri.uri(False), provider="postgres")
        self.result = f"postgres://{uri.uri(False)}"
        with explained(self.title):
            self._exists = self._has_table(uri.table())
            # A rehearsal shows up missing rights, locks, and views that depend on the old table.
            rehearsal = [f"CREATE TABLE {self._path(self._staging)} ()", *self.exchange]
            _begun(self._server, rehearsal, SECONDS_BEFORE_REFUSING, lambda: False).rollback()

    def takes(self, other: Stored) -> bool:
        if other.provider != "postgres":
            return False
        uri, name = QgsDataSourceUri(other.table), self._uri.table()
        # A layer may be a query, and then any table that it names counts as its own.
        if uri.table().startswith("(") and re.search(rf"\b{re.escape(name)}\b", uri.table(), re.I):
            uri.setSchema(self._uri.schema())
            uri.setTable(name)
        return is_same_table(uri, self._uri)

    @contextmanager
    def staged(
        self, fields: Sequence[str], natural_key: str, has_geometry: bool
    ) -> Iterator[QgsDataSourceUri]:
        """Yield the source of a table for QGIS to create and fill. The key that the destination
        names, or else `natural_key`, stays the key if its values turn out not to repeat."""
        wanted, uri = self._key or natural_key, QgsDataSourceUri(self._uri)
        self._key = free_name(wanted or "id", fields)
        if not has_geometry:
            self._uri.setGeometryColumn("")
        else:
            self._uri.setGeometryColumn(free_name(uri.geometryColumn() or "geom", fields))
        uri.setGeometryColumn(self._uri.geometryColumn())
        uri.setTable(self._staging)
        uri.setKeyColumn(self._key)
        change = self._commit.add(self._server.address, _ServerChange(self._server))
        change.tables.append(self)
        yield uri
        if wanted in fields:
            with explained(self.title):
                self._make_key_if_unique(wanted)

    def _make_key_if_unique(self, field: str) -> None:
        table, column = self._path(self._staging), quoted(field)
        if self._server.value(
            statement(f"SELECT count(DISTINCT {column}) = count(*)", "FROM", table)
        ):
            steps = f"DROP COLUMN {quoted(self._key)}, ADD PRIMARY KEY ({column})"
            self._server.rows(f"ALTER TABLE {table} {steps}")
            self._key = field

    @property
    def exchange(self) -> list[str]:
        name = self._uri.table()
        return [f"DROP TABLE IF EXISTS {self._path(name)}", self._renaming(self._staging, name)]

    def rename_parts(self) -> None:
        """Name the key's index and sequence after the table, where those names are free."""
        parts = statement(
            "SELECT relname::text FROM pg_class", f"WHERE relname ~ {literal('^' + self._staging)}"
        )
        with suppress(RuntimeError):
            for (name,) in self._server.rows(parts):
                with suppress(RuntimeError):
                    renamed = name.replace(self._staging, self._uri.table())
                    self._server.rows(self._renaming(name, renamed))

    def keep(self) -> list[str]:
        with suppress(RuntimeError):
            if self._has_table(self._staging):
                names = (f"{self._uri.table()[:24]}_result_{number}" for number in count(1))
                name = next(name for name in names if not self._has_table(name))
                self._server.rows(self._renaming(self._staging, name))
                return [f"the table {self._uri.schema()}.{name}"]
        return []

    def discard(self) -> None:
        with suppress(RuntimeError):
            self._server.rows(f"DROP TABLE IF EXISTS {self._path(self._staging)}")

    def settle(self) -> None:
        self._uri.setKeyColumn(self._key)
        self.result, self.has_replaced = f"postgres://{self._uri.uri(False)}", self._exists

    def _has_table(self, name: str) -> bool:
        found = f"SELECT to_regclass({literal(self._path(name))}) IS NOT NULL"
        return bool(self._server.value(found))

    def _renaming(self, old: str, new: str) -> str:
        return f"ALTER TABLE {self._path(old)} RENAME TO {quoted(new)}"

    def _path(self, name: str) -> str:
        return f"{quoted(self._uri.schema())}.{quoted(name)}"


class _ServerChange(Change):
    """All the tables that a run writes to one database, in one transaction."""

    turn, is_reversible = Turn.SERVER, False

    def __init__(self, server: Server) -> None:
        self.tables: list[PostgisTable] = []
        self._server = server
        self._transaction: QgsTransaction = None

    @property
    def title(self) -> str:  # type: ignore[override]
        return " and ".join(table.title for table in self.tables)

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        steps = [step for table in self.tables for step in table.exchange]
        self._transaction = _begun(self._server, steps, SECONDS_TO_WAIT_WITH_A_RESULT, cancelled)

    def commit(self) -> None:
        self._server.require(self._transaction.commit())

    def undo(self) -> None:
        if self._transaction:
            self._transaction.rollback()

    def finish(self) -> None:
        for table in self.tables:
            table.rename_parts()
        self.tables.clear()

    def keep(self) -> list[str]:
        return [place for table in self.tables for place in table.keep()]

    def discard(self) -> None:
        for table in self.tables:
            table.discard()


def _begun(server: Server, steps: list[str], seconds: int, cancelled: Cancelled) -> QgsTransaction:
    """Return an open transaction that has taken these steps. It waits for locks in short turns,
    since every other session queues behind one that waits to drop a table."""
    deadline = time.monotonic() + seconds
    while True:
        transaction, started = server.transaction(), time.monotonic()
        try:
            server.require(transaction.executeSql("; ".join([_WAIT_FOR_LOCKS, *steps])))
        except RuntimeError as error:
            transaction.rollback()
            # The server's messages are in its own language, so only the wait shows a lock.
            if time.monotonic() - started < _SECONDS_IN_TURN:
                raise
            if cancelled():
                raise CancelledError from None
            if time.monotonic() > deadline:
                raise RuntimeError(f"it is locked ({error})") from error
        else:
            return transaction
