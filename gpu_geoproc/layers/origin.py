"""Where an input comes from. Layers belong to the main thread, so this is noted there."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorLayer,
)

_COLUMNAR_FORMATS = ("GPKG", "ESRI Shapefile", "FlatGeobuf", "CSV", "Parquet")


@dataclass(frozen=True)
class PlainFile:
    path: str
    layer: str | int
    format: str
    encoding: str

    @property
    def size(self) -> int:
        """0 for a folder, or a path that only GDAL understands."""
        with suppress(OSError):
            if (file := Path(self.path)).is_file():
                return file.stat().st_size
        return 0


@dataclass(frozen=True)
class Origin:
    name: str
    identity: tuple[object, ...]
    """Equal for two sources whose feature ids mean the same features."""
    key: str | None
    """The field that is the primary key, if any."""
    file: PlainFile | None
    """Set if reading this file gives just what the source gives."""
    is_counted: bool
    """Whether the source's count of features is exact, so that a short read shows."""
    text_table: str | None
    """For a whole delimited text layer, the source that gives its rows without geometry."""

    @classmethod
    def of(cls, layer: QgsVectorLayer, parameter: object) -> Origin:
        keys, provider = layer.primaryKeyAttributes(), layer.dataProvider()
        key = layer.fields()[keys[0]].name() if len(keys) == 1 else None
        is_whole = not (layer.isEditable() or layer.subsetString() or _is_narrowed(parameter))
        if layer.providerType() != "ogr":
            source = layer.id() if layer.providerType() == "memory" else layer.source()
            table = None
            if is_whole and layer.providerType() == "delimitedtext":
                table = re.sub(r"(?<=[?&])(geomType|[xyzm]Field|wktField)=[^&]*", "", source)
                table += "&geomType=none"
            return cls(layer.name(), (source,), key, None, False, table)
        uri = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
        name = uri.get("layerName") or uri.get("layerId") or 0
        file = PlainFile(uri["path"], name, provider.storageType(), provider.encoding())
        origins = map(layer.fields().fieldOrigin, range(len(layer.fields())))
        is_plain = (
            is_whole
            and file.format in _COLUMNAR_FORMATS
            and not any(uri[part] for part in uri.keys() - {"path", "layerName", "layerId"})
            and all(origin == Qgis.FieldOrigin.Provider for origin in origins)
        )
        is_counted = is_plain and file.format in ("FlatGeobuf", "Parquet")
        return cls(
            layer.name(), (file.path, name), key, file if is_plain else None, is_counted, None
        )


def _is_narrowed(parameter: object) -> bool:
    return isinstance(parameter, QgsProcessingFeatureSourceDefinition) and bool(
        parameter.selectedFeaturesOnly or parameter.featureLimit >= 0 or parameter.filterExpression
    )


@dataclass(frozen=True)
class RasterOrigin:
    name: str
    path: str | None
    """None unless GDAL provides the layer."""
    crs: QgsCoordinateReferenceSystem
    shape: tuple[int, int]
    transform: tuple[float, float, float, float, float, float]
    uses_nodata: list[bool]
    user_voids: list[list[tuple[float, float]]]
    """For each band, the ranges that the layer's properties add to no data."""

    @classmethod
    def of(cls, layer: QgsRasterLayer) -> RasterOrigin:
        provider, extent, bands = (
            layer.dataProvider(),
            layer.extent(),
            range(1, layer.bandCount() + 1),
        )
        width, height = layer.rasterUnitsPerPixelX(), layer.rasterUnitsPerPixelY()
        return cls(
            layer.name(),
            layer.source().split("|")[0] if layer.providerType() == "gdal" else None,
            layer.crs(),
            (layer.height(), layer.width()),
            (extent.xMinimum(), width, 0, extent.yMaximum(), 0, -height),
            [
                provider.useSourceNoDataValue(band) or not provider.sourceHasNoDataValue(band)
                for band in bands
            ],
            [
                [(void.min(), void.max()) for void in provider.userNoDataValues(band)]
                for band in bands
            ],
        )
