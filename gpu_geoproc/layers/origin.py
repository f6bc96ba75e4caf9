"""Where an input comes from. Layers belong to the main thread, so this is noted there."""

from __future__ import annotations

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Origin:
    name: str
    identity: tuple[object, ...]
    """Equal for two sources whose feature ids mean the same features."""
    key: str | None
    """The field that is the primary key, if any."""
    file: PlainFile | None
    """Set if reading this file gives just what the source gives."""

    @classmethod
    def of(cls, layer: QgsVectorLayer, parameter: object) -> Origin:
        keys = layer.primaryKeyAttributes()
        key = layer.fields()[keys[0]].name() if len(keys) == 1 else None
        if layer.providerType() != "ogr":
            source = layer.id() if layer.providerType() == "memory" else layer.source()
            return cls(layer.name(), (source,), key, None)
        uri, provider = (
            QgsProviderRegistry.instance().decodeUri("ogr", layer.source()),
            layer.dataProvider(),
        )
        file = PlainFile(
            uri["path"],
            uri.get("layerName") or uri.get("layerId") or 0,
            provider.storageType(),
            provider.encoding(),
        )
        is_plain = (
            file.format in _COLUMNAR_FORMATS
            and not any(
                value for part, value in uri.items() if part not in ("path", "layerName", "layerId")
            )
            and not layer.isEditable()
            and not layer.subsetString()
            and all(
                layer.fields().fieldOrigin(i) == Qgis.FieldOrigin.Provider
                for i in range(len(layer.fields()))
            )
            and not _is_narrowed(parameter)
        )
        return cls(layer.name(), (file.path, file.layer), key, file if is_plain else None)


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
