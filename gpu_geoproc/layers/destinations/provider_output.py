"""Destinations that only QGIS can write: other databases, GDAL's virtual files, and appending.

Their rows wait in memory until the run's commit, so nothing is touched before all results are
whole. Appended rows can be taken out again. What QGIS has written elsewhere cannot.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from qgis.core import QgsDataSourceUri, QgsFeature, QgsVectorLayer

from ...runtime.errors import OutputError
from .commit import Cancelled, Change, ChangeOrder, Commit
from .place import OutputPlace
from .stored import StoredData
from .write_errors import HalfDoneError, explained


class ProviderOutput(OutputPlace):
    """An output that one of QGIS's data providers writes or appends to at the run's commit.

    `replaced` is the data that the output overwrites. Appending overwrites nothing.
    """

    def __init__(self, text: str, commit: Commit, replaced: StoredData = StoredData("")) -> None:
        self.result = text
        self._commit = commit
        self.title = QgsDataSourceUri.removePassword(text)
        self.stored = replace(replaced, title=self.title)

    def would_replace(self, other: StoredData) -> bool:
        own = self.stored
        if own.file and own.file == other.file:
            return str(own.layer).casefold() == str(other.layer_name()).casefold()
        if not (own.provider and own.provider == other.provider):
            return False
        first, second = (
            (uri.connectionInfo(False), uri.schema(), uri.table())
            for uri in map(QgsDataSourceUri, (own.table, other.table))
        )
        return first == second

    def write_later(self, write: Callable[[], str]) -> None:
        """Have the run's commit call `write`, which returns the source that opens the output."""

        def write_and_note() -> None:
            self.result = write()

        self._commit.add(self, _ProviderWrite(self.title, write_and_note))

    def append_later(self, layer: QgsVectorLayer, features: list[QgsFeature]) -> None:
        self._commit.add(self, _ProviderAppend(self.title, layer, features))


class _ProviderWrite(Change):
    order = ChangeOrder.OTHER_PROVIDER
    is_reversible = False

    def __init__(self, title: str, write: Callable[[], None]) -> None:
        self.title = title
        self._write = write

    def commit(self) -> None:
        try:
            with explained(self.title):
                self._write()
        except OutputError as error:
            raise HalfDoneError(f"{error} It may be incomplete now.") from error


class _ProviderAppend(Change):
    order = ChangeOrder.APPEND

    def __init__(self, title: str, layer: QgsVectorLayer, features: list[QgsFeature]) -> None:
        self.title = title
        self._layer = layer
        self._features = features
        self._added: set[int] = set()

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        provider = self._layer.dataProvider()
        before = set(self._layer.allFeatureIds())
        has_worked, added = provider.addFeatures(self._features)
        self._added = {feature.id() for feature in added} - before
        if not has_worked:
            raise RuntimeError(next(reversed(provider.errors()), "a row was refused"))

    def undo(self) -> None:
        added = list(self._added & set(self._layer.allFeatureIds()))
        if added and not self._layer.dataProvider().deleteFeatures(added):
            raise HalfDoneError(
                f"The run failed, and its {len(added):,} row(s) could not be taken out of "
                f"{self.title} again. Delete them there."
            )
