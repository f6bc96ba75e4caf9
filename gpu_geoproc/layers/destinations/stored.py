"""Where a layer's data is kept, so that an output can tell whether it would replace it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsDataSourceUri, QgsMapLayer, QgsProviderRegistry

from ...runtime.errors import InputError
from ..gdal_errors import reading

SERVERS = ("postgres", "mssql", "oracle", "hana")


@dataclass(frozen=True)
class Stored:
    title: str
    file: Path | None = None
    layer: str | int | None = None
    """The layer's name in the file, or a vector layer's number. None is the file's raster."""
    table: str | None = None
    """The source of a layer on a database server."""
    provider: str = ""
    """QGIS's name for that kind of server."""

    @classmethod
    def of(cls, layer: QgsMapLayer) -> Stored:
        """Layers belong to the main thread, and so does this call."""
        provider, source, title = layer.providerType(), layer.source(), layer.name()
        if provider in SERVERS:
            return cls(title, table=source, provider=provider)
        if provider == "spatialite":
            table = QgsDataSourceUri(source)
            return cls(title, Path(table.database()).resolve(), table.table())
        if provider not in ("ogr", "gdal", "delimitedtext", "gpx"):
            return cls(title)
        uri = QgsProviderRegistry.instance().decodeUri(provider, source)
        if not uri.get("path") or "://" in uri["path"]:
            return cls(title)
        number = None if provider == "gdal" else uri.get("layerId") or 0
        return cls(title, Path(uri["path"]).resolve(), uri.get("layerName") or number)

    def layer_name(self) -> str | None:
        if not isinstance(self.layer, int):
            return self.layer
        file = str(self.file)
        with suppress(InputError), reading(file), gdal.OpenEx(file, gdal.OF_VECTOR) as dataset:
            if (layer := dataset.GetLayer(self.layer)) is not None:
                return str(layer.GetName())
        return None

    def with_sources(self) -> Iterator[Stored]:
        """Yield this dataset, and the files that a VRT or a folder of Shapefiles stands for."""
        yield self
        if self.file is None:
            return
        if self.file.suffix.lower() == ".vrt":
            files: list[str] = []
            with suppress(InputError), reading(""), gdal.OpenEx(str(self.file)) as dataset:
                files = dataset.GetFileList()[1:]
            for file in files:
                yield from replace(self, file=Path(file).resolve()).with_sources()
        elif self.file.is_dir():
            yield replace(self, file=self.file / f"{self.layer_name()}.shp")
