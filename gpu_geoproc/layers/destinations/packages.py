"""Puts a finished layer into a GeoPackage, and leaves all else in it as it is.

A package that exists is never replaced as a file. It is changed by one SQLite transaction, which
respects other programs' locks, works while QGIS has it open, and is rolled back after a crash.
This module needs neither QGIS nor GDAL.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from ...runtime.errors import CancelledError, OutputError
from . import disk, package_tables, swap
from .commit import SECONDS_BEFORE_REFUSING, SECONDS_TO_WAIT_WITH_A_RESULT, Cancelled, SqliteChange

_STEPS_BETWEEN_CHECKS = 20_000
_VECTOR_TYPES = ("features", "attributes", "aspatial")
_OF_QGIS = ("layer_styles", "qgis_projects")
_OF_THE_FORMAT = ("gpkg_", "rtree_", "sqlite_")


@dataclass(frozen=True)
class Contents:
    vectors: list[str]
    rasters: list[str]
    others: list[str]
    """Saved projects and styles, and tables and views that are not registered as layers."""

    @classmethod
    def of(cls, database: sqlite3.Connection) -> Contents:
        query = "SELECT name FROM main.sqlite_master WHERE type IN ('table', 'view')"
        tables = [name for (name,) in database.execute(query)]
        kinds = {}
        if "gpkg_contents" in tables:
            kinds = dict(database.execute("SELECT table_name, data_type FROM main.gpkg_contents"))
        elif tables:
            raise sqlite3.DatabaseError("it is a database, but not a GeoPackage")
        layers = {name: kind for name, kind in kinds.items() if name not in _OF_QGIS}
        return cls(
            [name for name, kind in layers.items() if kind in _VECTOR_TYPES],
            [name for name, kind in layers.items() if kind not in _VECTOR_TYPES],
            [name for name in tables if name not in layers and not name.startswith(_OF_THE_FORMAT)],
        )

    @property
    def layers(self) -> list[str]:
        return self.vectors + self.rasters

    def find(self, name: str) -> str | None:
        """The table of this name, in any case."""
        names = self.layers + self.others
        return next((other for other in names if other.lower() == name.lower()), None)


@dataclass(frozen=True)
class Claim:
    """What a destination meant when the run began."""

    layer: str
    """The name that the result gets."""
    replaces: str | None = None
    """The only table that may be removed."""
    is_raster: bool = False


def contents_of(package: Path) -> Contents | None:
    """None if the file is not a database. It fails if another program keeps writing to it."""
    if not package.exists():
        return Contents([], [], [])
    try:
        with _locked(package, "IMMEDIATE", SECONDS_BEFORE_REFUSING, lambda: False) as database:
            return Contents.of(database)
    except sqlite3.DatabaseError as error:
        if "file is not a database" in str(error):
            return None
        raise


def claim(package: Path, contents: Contents, name: str | None, is_raster: bool) -> Claim:
    """A named layer replaces the layer of that name. A plain path names the package's only layer,
    if that is of the same kind, and otherwise none."""
    if name is not None:
        _require_vector_name(package, contents, name)
        return Claim(name, name)
    alike = contents.rasters if is_raster else contents.vectors
    if len(contents.layers) == len(alike) == 1:
        # A saved project, style or view finds the layer by its name.
        return Claim(alike[0] if contents.others else package.stem, alike[0], is_raster)
    if is_raster and contents.layers:
        held = "several layers" if len(contents.layers) > 1 else "a vector layer"
        raise OutputError(f"{package} holds {held}, which would be lost. Give another name.")
    names = chain([package.stem], (f"{package.stem}_{number}" for number in count(2)))
    return Claim(next(name for name in names if not contents.find(name)), None, is_raster)


def _require_vector_name(package: Path, contents: Contents, name: str) -> None:
    if name.lower() in _OF_QGIS or name.lower().startswith(_OF_THE_FORMAT):
        raise OutputError(f"The name '{name}' is reserved in a GeoPackage. Give another.")
    if contents.find(name) in contents.rasters:
        raise OutputError(f"'{name}' is a raster in {package}. Give the layer another name.")


class PackageChange(SqliteChange):
    """All the layers that a run writes to one package, in one transaction."""

    def __init__(self, package: Path) -> None:
        self.file, self.title = package, str(package)
        self.contents = Contents([], [], [])
        """What the package holds afterwards."""
        self.has_existed = False
        self._layers: list[tuple[Path, Claim]] = []
        self._lock = ExitStack()
        self._database: sqlite3.Connection | None = None
        self._moved: os.stat_result | None = None

    def add(self, finished: Path, claimed: Claim) -> None:
        """`finished` is a package of the one new layer."""
        self._layers.append((finished, claimed))
        self.new_bytes += finished.stat().st_size

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        disk.require_ordinary(self.file)
        self.has_existed = self.file.exists()
        if self._move_in():
            return
        files = [finished for finished, _ in self._layers]
        try:
            self._database = database = self._lock.enter_context(
                _locked(self.file, "EXCLUSIVE", SECONDS_TO_WAIT_WITH_A_RESULT, cancelled, files)
            )
            database.set_progress_handler(cancelled, _STEPS_BETWEEN_CHECKS)
            for number, (_, claimed) in enumerate(self._layers):
                _replace_layer(database, _alias(number), self.file, claimed)
            self.contents = Contents.of(database)
            database.set_progress_handler(None, 0)
        except sqlite3.Error:
            if cancelled():
                raise CancelledError from None
            raise

    def _move_in(self) -> bool:
        """Let the finished file become the package, if it is the only layer of a new one."""
        (finished, claimed), *others = self._layers
        # SQLite would apply a deleted package's journal to a file that is moved in beside it.
        has_journal = any(Path(f"{self.file}{end}").exists() for end in ("-wal", "-journal"))
        if others or has_journal or not swap.move_if_absent(finished, self.file):
            return False
        self._moved, self.is_reversible = self.file.stat(), True
        names = [claimed.layer]
        self.contents = Contents([], names, []) if claimed.is_raster else Contents(names, [], [])
        return True

    def commit(self) -> None:
        if self._database:
            self._database.execute("COMMIT")

    def undo(self) -> None:
        self._lock.close()
        with suppress(OSError):
            found = self.file.stat()
            # Another run may have written to the new package already, and then it stays.
            if self._moved and found.st_mtime_ns == self._moved.st_mtime_ns:
                self.file.replace(self._layers[0][0])
                self.file.unlink(missing_ok=True)  # Renaming onto a hard link leaves both names.
            elif not self.has_existed and not found.st_size:
                self.file.unlink()

    def finish(self) -> None:
        with self._lock:
            is_all_new = len(self.contents.layers) == len(self._layers)
            if self._database and is_all_new and not self.contents.others:
                _shrink(self._database)


def _alias(number: int) -> str:
    return f"new_{number}"


def _replace_layer(database: sqlite3.Connection, new: str, package: Path, claimed: Claim) -> None:
    """The package may have changed since the run began, so it is judged again under the lock."""
    contents = Contents.of(database)
    old = claimed.replaces and contents.find(claimed.replaces)
    is_other_kind = old in (contents.vectors if claimed.is_raster else contents.rasters)
    if is_other_kind or contents.find(claimed.layer) not in (None, old):
        raise OutputError(
            f"Another program has meanwhile written '{claimed.layer}' to {package}, which is not "
            "replaced."
        )
    if old:
        package_tables.replace_layer(database, new, old, claimed.layer)
    else:
        package_tables.copy_layer(database, new, claimed.layer)


def _shrink(database: sqlite3.Connection) -> None:
    """Gives back the room of a much larger layer. The result is whole even if this fails."""
    with suppress(sqlite3.Error):
        (free,) = database.execute("PRAGMA main.freelist_count").fetchone()
        (pages,) = database.execute("PRAGMA main.page_count").fetchone()
        if free > pages / 2:
            database.execute("VACUUM main")


def _is_busy(error: sqlite3.OperationalError) -> bool:
    # Windows refuses to open a journal that another program is deleting, and SQLite reports that
    # as a fault of the disk. A file that another program holds for a moment is opened read-only.
    signs = ("locked", "disk I/O", "readonly") if sys.platform == "win32" else ("locked",)
    return any(sign in str(error) for sign in signs)


@contextmanager
def _locked(
    package: Path, lock: str, seconds: float, cancelled: Cancelled, attached: Sequence[Path] = ()
) -> Iterator[sqlite3.Connection]:
    """An open transaction, which is rolled back unless the caller commits it."""
    deadline = time.monotonic() + seconds
    while True:
        with closing(sqlite3.connect(package, timeout=0.1, isolation_level=None)) as database:
            try:
                for number, file in enumerate(attached):
                    database.execute("ATTACH ? AS ?", [str(file), _alias(number)])
                database.execute(f"BEGIN {lock}")
                if attached:  # Only a write shows that the file was opened read-only.
                    (version,) = database.execute("PRAGMA main.user_version").fetchone()
                    database.execute(f"PRAGMA main.user_version = {version}")
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > deadline or cancelled():
                    raise
                time.sleep(0.02)
                continue
            try:
                yield database
            finally:
                # After a failed write, only the next read makes SQLite play its journal back.
                database.set_progress_handler(None, 0)
                with suppress(sqlite3.Error):
                    database.rollback()
                    database.execute("SELECT count(*) FROM main.sqlite_master").fetchone()
            return
