"""Talks to PostgreSQL through QGIS, which knows the user's services and stored credentials."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsProviderConnectionException,
    QgsProviderRegistry,
    QgsTransaction,
)

from .sqlite.sql import quoted


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


class Server:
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
        return _identity(first) == _identity(second)
    return False


def _identity(uri: QgsDataSourceUri) -> list[Any]:
    path = literal(".".join(quoted(name) for name in (uri.schema(), uri.table()) if name))
    started = "extract(epoch FROM pg_postmaster_start_time())::text"
    return Server(uri).rows(f"SELECT {started}, current_database(), {path}::regclass::oid::text")[0]
