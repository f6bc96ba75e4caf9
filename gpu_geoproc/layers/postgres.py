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
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def path_of(uri: QgsDataSourceUri) -> str:
    return ".".join(quoted(name) for name in (uri.schema(), uri.table()) if name)


class PostgresDatabase:
    """One database. A failure is a RuntimeError, whose text holds no password."""

    def __init__(self, uri: QgsDataSourceUri) -> None:
        self.address, self._password = str(uri.connectionInfo(False)), uri.password()
        self._provider = QgsProviderRegistry.instance().providerMetadata("postgres")

    def rows(self, statement: str) -> list[list[Any]]:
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
        self.require(transaction.begin())
        return transaction

    def require(self, outcome: tuple[bool, str]) -> None:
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
    """One database has many spellings, such as a service or a host's alias, so it is asked."""
    if first.table() != second.table():
        return False
    if (first.connectionInfo(False), first.schema()) == (
        second.connectionInfo(False),
        second.schema(),
    ):
        return True
    with suppress(RuntimeError):
        return _table_identity(first) == _table_identity(second)
    return False


def unread_part(source: str) -> str:
    """Say what a layer does not show of its table, if anything."""
    uri = QgsDataSourceUri(source)
    if uri.table().startswith("("):
        return "the rows and columns that its query leaves out"
    uri.setUseEstimatedMetadata(False)
    server, table = PostgresDatabase(uri), path_of(uri)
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
    path = literal(path_of(uri))
    started = "extract(epoch FROM pg_postmaster_start_time())::text"
    return PostgresDatabase(uri).rows(
        f"SELECT {started}, current_database(), {path}::regclass::oid::text"
    )[0]
