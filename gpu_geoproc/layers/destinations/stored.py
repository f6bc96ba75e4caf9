"""Where a layer's data is kept, so that an output can tell whether it would replace it."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Container, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsDataSourceUri,
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsVirtualLayerDefinition,
)
from qgis.PyQt.QtCore import QUrl

from ...runtime.errors import InputError
from ..gdal_errors import reading

SERVERS = ("postgres", "mssql", "oracle", "hana")


@dataclass(frozen=True)
class StoredData:
    """The file or database table that holds a layer's data. A temporary layer has neither."""

    title: str
    file: Path | None = None
    layer: str | int | None = None
    """The layer's name in the file, or a vector layer's number. None means the file's raster."""
    table: str | None = None
    """The source of a layer on a database server."""
    provider: str = ""
    """QGIS's provider for that `table`, such as "postgres"."""
    query: str = ""
    """The SQL that selects the layer's rows from its file, if any."""

    @classmethod
    def of(cls, layer: QgsMapLayer) -> StoredData:
        """Return where a layer's data is kept. Call this only on the main thread."""
        return cls.at(layer.providerType(), layer.source(), layer.name())

    @classmethod
    def behind(cls, layer: QgsVectorLayer) -> Iterator[StoredData]:
        """Yield the data of the layers that are joined to a layer, or that it selects from.

        Only a virtual layer selects from others.
        """
        others: list[QgsMapLayer | None] = [join.joinLayer() for join in layer.vectorJoins()]
        if layer.providerType() == "virtual":
            definition = QgsVirtualLayerDefinition.fromUrl(
                QUrl.fromEncoded(layer.source().encode())
            )
            for source in definition.sourceLayers():
                if not source.isReferenced():
                    yield cls.at(source.provider(), source.source(), source.name())
            needed = layer.dataProvider().dependencies()
            others += [QgsProject.instance().mapLayer(one.layerId()) for one in needed]
        for other in (other for other in others if other is not None):
            yield cls.of(other)
            if isinstance(other, QgsVectorLayer) and other.providerType() == "virtual":
                yield from cls.behind(other)

    @classmethod
    def at(cls, provider: str, source: str, title: str) -> StoredData:
        """Return where the data is kept that a provider opens from this source."""
        if provider in SERVERS:
            return cls(title, table=source, provider=provider)
        if provider == "spatialite":
            table = QgsDataSourceUri(source)
            query = table.table() if table.table().startswith("(") else table.sql()
            return cls(title, Path(table.database()).resolve(), table.table(), query=query)
        if provider not in ("ogr", "gdal", "delimitedtext", "gpx"):
            return cls(title)
        uri = QgsProviderRegistry.instance().decodeUri(provider, source)
        if not uri.get("path") or "://" in uri["path"]:
            return cls(title)
        number = None if provider == "gdal" else uri.get("layerId") or 0
        file = Path(uri["path"]).resolve()
        return cls(title, file, uri.get("layerName") or number, query=uri.get("subset") or "")

    def layer_name(self) -> str | None:
        """Return the layer's name, opening the file if only its number is known."""
        if not isinstance(self.layer, int):
            return self.layer
        file = str(self.file)
        with suppress(InputError), reading(file), gdal.OpenEx(file, gdal.OF_VECTOR) as dataset:
            if (layer := dataset.GetLayer(self.layer)) is not None:
                return str(layer.GetName())
        return None

    def with_sources(self, written: Container[Path | None]) -> Iterator[StoredData]:
        """Yield this dataset, and the files that a VRT or a folder of Shapefiles stands for.

        In a file that is `written` to, yield the tables behind a view or query too.
        """
        yield self
        if self.file is None:
            return
        if self.file.suffix.lower() == ".vrt":
            files: list[str] = []
            with suppress(InputError), reading(""), gdal.OpenEx(str(self.file)) as dataset:
                files = dataset.GetFileList()[1:]
            for file in files:
                yield from replace(self, file=Path(file).resolve()).with_sources(written)
        elif self.file.is_dir():
            yield replace(self, file=self.file / f"{self.layer_name()}.shp")
        elif self.file in written and self.layer is not None:
            names = _tables_behind(self.file, str(self.layer_name()), self.query)
            yield from (replace(self, layer=name) for name in names)


def _tables_behind(file: Path, layer: str, selection: str) -> set[str]:
    """Return the tables and views of a SQLite file that a layer's view or query names.

    Those that the views name in turn are included.
    """
    known: dict[str, str] = {}
    query = (
        "SELECT name, CASE type WHEN 'view' THEN sql ELSE '' END FROM sqlite_master "
        "WHERE type IN ('table', 'view')"
    )
    with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as database:
        known = dict(database.execute(query))
    found: set[str] = set()
    text = known.get(layer, "") + (f" {selection}" if "select" in selection.lower() else "")
    while (
        named := {n for n in known if re.search(rf"(?i)(?<!\w){re.escape(n)}(?!\w)", text)} - found
    ):
        found |= named
        text = " ".join(known[name] for name in named)
    return found
