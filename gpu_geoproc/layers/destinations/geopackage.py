"""Puts a finished layer into a GeoPackage, and leaves all else in it as it is.

A GeoPackage that exists is never replaced as a file. It is changed by one SQLite transaction.
This module needs neither QGIS nor GDAL.
"""

from __future__ import annotations

import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path

from ...runtime.errors import OutputError
from . import geopackage_tables, swap
from .commit import Cancelled
from .sqlite_change import SqliteChange, trial_transaction

_VECTOR_TYPES = ("features", "attributes", "aspatial")
_QGIS_TABLES = ("layer_styles", "qgis_projects")
_RESERVED_PREFIXES = ("gpkg_", "rtree_", "sqlite_")


@dataclass(frozen=True)
class GeoPackageContents:
    """The names of a GeoPackage's vector layers, raster layers and other tables."""

    vectors: list[str]
    rasters: list[str]
    others: list[str]
    """Saved projects and styles, and tables and views that are not registered as layers."""

    @classmethod
    def of(cls, database: sqlite3.Connection) -> GeoPackageContents:
        query = "SELECT name FROM main.sqlite_master WHERE type IN ('table', 'view')"
        tables = [name for (name,) in database.execute(query)]
        kinds = {}
        if "gpkg_contents" in tables:
            kinds = dict(database.execute("SELECT table_name, data_type FROM main.gpkg_contents"))
        elif tables:
            raise sqlite3.DatabaseError("it is a database, but not a GeoPackage")
        layers = {name: kind for name, kind in kinds.items() if name not in _QGIS_TABLES}
        return cls(
            [name for name, kind in layers.items() if kind in _VECTOR_TYPES],
            [name for name, kind in layers.items() if kind not in _VECTOR_TYPES],
            [
                name
                for name in tables
                if name not in layers and not name.startswith(_RESERVED_PREFIXES)
            ],
        )

    @property
    def layers(self) -> list[str]:
        return self.vectors + self.rasters

    def find(self, name: str) -> str | None:
        """Return the stored name of the table that has this name, ignoring case, or None."""
        names = self.layers + self.others
        return next((other for other in names if other.lower() == name.lower()), None)


@dataclass(frozen=True)
class LayerClaim:
    """Which layer of a GeoPackage an output may write and replace, as decided before the run."""

    layer: str
    """The name that the result gets."""
    replaces: str | None = None
    """The only table that may be removed."""
    is_raster: bool = False


def contents_of(package: Path) -> GeoPackageContents | None:
    """Read what a GeoPackage holds, or return None if the file is not a database.

    A missing file is empty. This fails if another program keeps writing to the file, or if it is a
    database of another kind.
    """
    if not package.exists():
        return GeoPackageContents([], [], [])
    try:
        with trial_transaction(package) as database:
            return GeoPackageContents.of(database)
    except sqlite3.DatabaseError as error:
        if "file is not a database" in str(error):
            return None
        raise


def claim(
    package: Path, contents: GeoPackageContents, name: str | None, is_raster: bool
) -> LayerClaim:
    """Decide the name of the result's layer, and which layer it replaces.

    A layer with a `name` replaces the layer of that name. A plain path replaces the package's only
    layer, if that is of the same kind (vector or raster). Otherwise a vector layer is added under a
    free name, and a raster is refused unless the package has no layers.
    """
    if name is not None:
        _require_vector_name(package, contents, name)
        return LayerClaim(name, name)
    alike = contents.rasters if is_raster else contents.vectors
    if len(contents.layers) == len(alike) == 1:
        # A saved project, style or view finds the layer by its name.
        return LayerClaim(alike[0] if contents.others else package.stem, alike[0], is_raster)
    if is_raster and contents.layers:
        held = "several layers" if len(contents.layers) > 1 else "a vector layer"
        raise OutputError(f"{package} holds {held}, which would be lost. Give another name.")
    names = chain([package.stem], (f"{package.stem}_{number}" for number in count(2)))
    return LayerClaim(next(name for name in names if not contents.find(name)), None, is_raster)


def _require_vector_name(package: Path, contents: GeoPackageContents, name: str) -> None:
    if name.lower() in _QGIS_TABLES or name.lower().startswith(_RESERVED_PREFIXES):
        raise OutputError(f"The name '{name}' is reserved in a GeoPackage. Give another.")
    if contents.find(name) in contents.rasters:
        raise OutputError(f"'{name}' is a raster in {package}. Give the layer another name.")


class GeoPackageChange(SqliteChange):
    """All the layers that a run writes to one GeoPackage.

    If there is only one and the package does not exist, the finished file is moved into place
    instead of being copied by a transaction.
    """

    def __init__(self, package: Path) -> None:
        super().__init__(package)
        self.contents = GeoPackageContents([], [], [])
        """What the package holds afterwards."""
        self.has_existed = False
        self._claims: list[LayerClaim] = []
        self._moved_at: int | None = None

    def add(self, finished: Path, claimed: LayerClaim) -> None:
        """Queue the layer of `finished`, a package that holds only the new layer."""
        self.attach(finished, partial(_replace_layer, package=self.file, claimed=claimed))
        self._claims.append(claimed)

    def prepare(self, cancelled: Cancelled, is_alone: bool) -> None:
        self.has_existed = self.file.exists()
        # SQLite would apply a deleted package's journal to a file that is moved in beside it.
        has_journal = any(Path(f"{self.file}{end}").exists() for end in ("-wal", "-journal"))
        may_move = len(self._claims) == 1 and not has_journal
        if not (may_move and swap.move_if_absent(self._finished[0], self.file)):
            super().prepare(cancelled, is_alone)
            return
        self._moved_at = self.file.stat().st_mtime_ns
        self.is_reversible = True
        (claimed,) = self._claims
        if claimed.is_raster:
            self.contents = GeoPackageContents([], [claimed.layer], [])
        else:
            self.contents = GeoPackageContents([claimed.layer], [], [])

    def change(self, database: sqlite3.Connection) -> None:
        super().change(database)
        self.contents = GeoPackageContents.of(database)

    def undo(self) -> None:
        super().undo()
        with suppress(OSError):
            found = self.file.stat()
            # Another run may have written to the new package already, and then it stays.
            if found.st_mtime_ns == self._moved_at:
                self.file.replace(self._finished[0])
                self.file.unlink(missing_ok=True)  # Renaming onto a hard link leaves both names.
            elif not self.has_existed and not found.st_size:
                self.file.unlink()

    def finish(self) -> None:
        is_all_new = len(self.contents.layers) == len(self._claims) and not self.contents.others
        if self._database and is_all_new:
            _shrink(self._database)
        super().finish()


def _replace_layer(
    database: sqlite3.Connection, new: str, package: Path, claimed: LayerClaim
) -> None:
    """Copy a layer in, after checking its claim again under the lock.

    Another program may have changed the package since the run began.
    """
    contents = GeoPackageContents.of(database)
    old = claimed.replaces and contents.find(claimed.replaces)
    is_other_kind = old in (contents.vectors if claimed.is_raster else contents.rasters)
    if is_other_kind or contents.find(claimed.layer) not in (None, old):
        raise OutputError(
            f"Another program has meanwhile written '{claimed.layer}' to {package}, which is not "
            "replaced."
        )
    if old:
        geopackage_tables.replace_layer(database, new, old, claimed.layer)
    else:
        geopackage_tables.copy_layer(database, new, claimed.layer)


def _shrink(database: sqlite3.Connection) -> None:
    """Vacuum a package that is more than half empty. The result is whole even if this fails."""
    with suppress(sqlite3.Error):
        (free,) = database.execute("PRAGMA main.freelist_count").fetchone()
        (pages,) = database.execute("PRAGMA main.page_count").fetchone()
        if free > pages / 2:
            database.execute("VACUUM main")
