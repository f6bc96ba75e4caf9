"""Talks to PostgreSQL through QGIS, which knows the user's services and stored credentials."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsProviderConnectionException,
    QgsProviderRegistry,
    QgsTransaction,
    QgsVectorLayer,
)

from .sqlite.sql import quoted, statement


def literal(text: str) -> str:
    """Return text as an SQL string constant, which is safe whatever the server's settings."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def path_of(uri: QgsDataSourceUri) -> str:
    """Return a table's quoted name, with its schema if the source gives one."""
    return ".".join(quoted(name) for name in (uri.schema(), uri.table()) if name)


class PostgresDatabase:
    """A connection to one database. A failure is a RuntimeError whose text holds no password."""

    def __init__(self, uri: QgsDataSourceUri) -> None:
        self.address = uri.connectionInfo(False)
        self._password = uri.password()
        self._provider = QgsProviderRegistry.instance().providerMetadata("postgres")

    def rows(self, statement: str) -> list[list[Any]]:
        """Run a statement outside any transaction of ours, and return its rows."""
        try:
            return list(self._provider.createConnection(self.address, {}).executeSql(statement))
        except QgsProviderConnectionException as error:
            raise self.failure(str(error)) from None

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def column_types(self, table: str) -> dict[str, str]:
        """Return the type of each column of a table, in their order."""
        query = statement(
            "SELECT attname::text, atttypid::regtype::text FROM pg_attribute",
            f"WHERE attrelid = {literal(table)}::regclass AND attnum > 0 AND NOT attisdropped",
            "ORDER BY attnum",
        )
        return dict(map(tuple, self.rows(query)))

    def transaction(self) -> QgsTransaction:
        transaction = self._provider.createTransaction(self.address)
        if transaction is None:
            raise self.failure("QGIS could not begin a transaction")
        self.require(transaction.begin())
        return transaction

    def require(self, outcome: tuple[bool, str]) -> None:
        """Raise if the (success, message) that a `QgsTransaction` returned tells of a failure."""
        has_worked, message = outcome
        if not has_worked:
            raise self.failure(message)

    def failure(self, message: str) -> RuntimeError:
        if self._password:
            message = message.replace(self._password, "...")
        # QGIS quotes the whole statement before the server's own words.
        cause = message.rpartition("ERROR:")[2].partition("HINT:")[0].partition("LINE ")[0]
        return RuntimeError(" ".join(cause.split()))


def is_same_table(first: QgsDataSourceUri, second: QgsDataSourceUri) -> bool:
    """Return whether two sources name one table.

    One database has many spellings, such as a service or a host's alias, so the server is asked
    where they differ. If it cannot answer, the tables count as different.
    """
    if first.table() != second.table():
        return False
    is_same_connection = first.connectionInfo(False) == second.connectionInfo(False)
    if is_same_connection and first.schema() == second.schema():
        return True
    with suppress(RuntimeError):
        return _table_identity(first) == _table_identity(second)
    return False


def describe_unread_part(source: str) -> str:
    """Describe the part of a PostGIS table that its layer does not show, or return "".

    That part would be lost if an output replaced the table.
    """
    uri = QgsDataSourceUri(source)
    if uri.table().startswith("("):
        return "the rows and columns that its query leaves out"
    uri.setUseEstimatedMetadata(False)
    server = PostgresDatabase(uri)
    table = path_of(uri)
    layer = QgsVectorLayer(uri.uri(False), "", "postgres")
    if server.value(statement("SELECT count(*) FROM", table)) != layer.featureCount():
        return "the rows of other geometry types or CRSs"
    for name, kind in server.column_types(table).items():
        if name != uri.geometryColumn() and layer.fields().indexOf(name) < 0:
            return f"the column '{name}', whose type QGIS cannot read,"
        is_rounded = f"SELECT bool_or({quoted(name)}::float8::text::numeric <> {quoted(name)})"
        if kind == "numeric" and server.value(statement(is_rounded, "FROM", table)):
            return f"the last digits in '{name}', which QGIS rounds,"
    return ""


def _table_identity(uri: QgsDataSourceUri) -> list[Any]:
    """Return the server's start time, the database's name and the table's OID."""
    path = literal(path_of(uri))
    started = "extract(epoch FROM pg_postmaster_start_time())::text"
    return PostgresDatabase(uri).rows(
        f"SELECT {started}, current_database(), {path}::regclass::oid::text"
    )[0]
