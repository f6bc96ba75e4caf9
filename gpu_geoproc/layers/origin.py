"""What QGIS knows about an input layer, noted on the main thread so that a task can use it."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from osgeo import gdal, ogr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QUrl, QUrlQuery

from .destinations.stored import SERVERS
from .gdal_errors import reading
from .postgres import is_same_table

_COLUMNAR_FORMATS = (
    "GPKG",
    "ESRI Shapefile",
    "FlatGeobuf",
    "CSV",
    "Parquet",
    "OpenFileGDB",
    "GeoJSON",
)
_LARGE_SELECTION = 1000
_DATABASES = (*SERVERS, "spatialite")
# A layer of these formats has one geometry type, or says that it has none without being read.
_TYPED_FORMATS = ("GPKG", "ESRI Shapefile", "FlatGeobuf", "Parquet", "OpenFileGDB", "SQLite")
# The options of a text layer that change neither its rows' ids nor their geometry.
_TEXT_VIEW_OPTIONS = ("subset", "subsetIndex", "spatialIndex", "watchFile", "quiet")


@dataclass(frozen=True)
class PlainFile:
    """A layer of a file that GDAL can read in bulk, with the same result as QGIS."""

    path: str
    layer: str | int
    format: str
    encoding: str

    @property
    def size(self) -> int:
        """The bytes of the file or of a geodatabase's files, or 0 if only GDAL can find them."""
        with suppress(OSError):
            path = Path(self.path)
            return sum(
                file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])
            )
        return 0


@dataclass(frozen=True)
class SourceIdentity:
    """Where a layer's features come from, however its source is spelt and filtered."""

    source: tuple[object, ...]
    dataset: str = ""
    """The path of a GDAL dataset, or the source of a database layer."""
    layer: str | int = 0
    """The layer's name or number in a GDAL dataset."""
    key_fields: tuple[str, ...] = ()
    """The primary key of a database layer, whose feature ids may not tell its rows apart."""

    def matches(self, other: SourceIdentity) -> bool:
        """Return whether the two sources hold the same features, but for their filters."""
        if self.source == other.source and self.source[0] == "postgres":
            return is_same_table(QgsDataSourceUri(self.dataset), QgsDataSourceUri(other.dataset))
        if self.source != other.source:
            return False
        if self.layer == other.layer:
            return True
        # One of the two may give the layer's name, and the other its number.
        with reading(self.dataset), gdal.OpenEx(self.dataset, gdal.OF_VECTOR) as dataset:
            layers = [dataset.GetLayer(which) for which in (self.layer, other.layer)]
            return None not in layers and layers[0].GetName() == layers[1].GetName()

    @classmethod
    def of(cls, layer: QgsVectorLayer) -> SourceIdentity:
        provider = layer.providerType()
        source = layer.source()
        if provider == "memory":
            return cls((layer.id(),))
        if provider == "delimitedtext":
            url = QUrl.fromEncoded(source.encode())
            parsing = {o for o in QUrlQuery(url).queryItems() if o[0] not in _TEXT_VIEW_OPTIONS}
            return cls((_file_identity(url.toLocalFile()), frozenset(parsing)))
        if provider in _DATABASES:
            table = QgsDataSourceUri(source)
            keys = tuple(layer.fields()[index].name() for index in layer.primaryKeyAttributes())
            place = table.connectionInfo(False), table.schema()
            if provider == "postgres":
                place = "", ""  # `matches` asks the server instead.
            elif provider == "spatialite":
                place = _file_identity(table.database()), ""
            return cls((provider, *place, table.table(), table.geometryColumn()), source, 0, keys)
        if provider != "ogr":
            return cls((source,))
        uri = QgsProviderRegistry.instance().decodeUri("ogr", source)
        # A filter keeps the ids, but a query makes its own.
        subset = layer.subsetString()
        query = subset if _is_query(subset) else ""
        prefix, suffix = uri.get("vsiPrefix") or "", uri.get("vsiSuffix") or ""
        options = frozenset(uri.get("openOptions") or ())
        return cls(
            (_file_identity(uri["path"]), suffix, query, options),
            prefix + uri["path"] + suffix,
            uri.get("layerName") or uri.get("layerId") or 0,
        )


def _is_query(subset: str) -> bool:
    """Return whether a GDAL layer's filter is a whole query, which may start with a comment."""
    return bool(re.match(r"(?is)(\s|--.*?\n|/\*.*?\*/)*(SELECT|WITH)\b", subset))


def _file_identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


@dataclass(frozen=True)
class VectorOrigin:
    """The facts about a vector input that its feature source does not give."""

    name: str
    identity: SourceIdentity
    key: str | None
    """The field that is the primary key, if any."""
    has_sound_keys: bool
    """Whether the key is surely unique and set, which it is not in a view or among unsaved
    edits."""
    placeholders: dict[str, str] = field(default_factory=dict)
    """The text, by field, that an unsaved feature holds in place of a value that saving will
    give."""
    file: PlainFile | None = None
    """The file to read in bulk, if it holds the source's rows just as the source gives them."""
    is_narrowed: bool = False
    """Whether a filter, a selection or a limit may leave some of the file's rows out."""
    selection: list[int] | None = None
    """The ids of a large selection in a file that nothing else narrows. The source is then opened
    without it, since QGIS would fetch those features one by one to find their extent."""
    is_counted: bool = False
    """Whether the source's count of features is exact, so that a short read shows."""
    text_table: str | None = None
    """The source that gives a whole delimited text layer's rows without geometry, to count them."""
    has_own_check: bool = False
    """Whether what to do with invalid geometry was set on this input, and not for all tools."""
    provider_crs: QgsCoordinateReferenceSystem | None = None
    """The CRS of a layer of geometry collections, which QGIS takes for a table without a CRS."""
    format: str = ""
    """The name of GDAL's driver, if GDAL provides the layer."""

    def declares_type(self) -> bool:
        """Return False if QGIS has only guessed the geometry type from the first features."""
        if self.format not in _TYPED_FORMATS:
            return not self.format
        path = self.identity.dataset
        with reading(path), gdal.OpenEx(path, gdal.OF_VECTOR) as dataset:
            layer = dataset.GetLayer(self.identity.layer)
            return layer is None or ogr.GT_Flatten(layer.GetGeomType()) != ogr.wkbUnknown

    @classmethod
    def of(cls, layer: QgsVectorLayer, parameter: object) -> VectorOrigin:
        """Note the facts about a layer, given the value of its Processing `parameter`."""
        keys = layer.primaryKeyAttributes()
        provider = layer.dataProvider()
        is_part = bool(layer.subsetString()) or is_narrowed(parameter)
        is_whole = not (layer.isEditable() or is_part)
        is_table = provider.capabilities() & Qgis.VectorProviderCapability.AddFeatures
        identity = SourceIdentity.of(layer)
        driver = provider.storageType() if layer.providerType() == "ogr" else ""
        file = None
        if driver in _COLUMNAR_FORMATS and _is_plain(layer):
            file = PlainFile(identity.dataset, identity.layer, driver, provider.encoding())
        text_table = None
        if is_whole and layer.providerType() == "delimitedtext":
            text_table = re.sub(
                r"(?<=[?&])(geomType|[xyzm]Field|wktField)=[^&]*", "", layer.source()
            )
            text_table += "&geomType=none"
        # Processing names a layer that it loads after its file, which may hold many.
        name = layer.name()
        if isinstance(identity.layer, str) and name == Path(identity.dataset).stem:
            name = identity.layer
        return cls(
            name,
            identity,
            key=layer.fields()[keys[0]].name() if len(keys) == 1 else None,
            has_sound_keys=bool(is_table) and not layer.isEditable(),
            placeholders=_placeholders(layer) if layer.isEditable() else {},
            file=file,
            is_narrowed=is_part,
            selection=_selection(layer, parameter) if file else None,
            is_counted=is_whole and file is not None and file.format in ("FlatGeobuf", "Parquet"),
            text_table=text_table,
            has_own_check=_overrides_check(parameter),
            provider_crs=None if layer.isSpatial() or layer.crs().isValid() else provider.crs(),
            format=driver,
        )


def _is_plain(layer: QgsVectorLayer) -> bool:
    """Return whether a GDAL layer gives its file's rows, and at most leaves some of them out."""
    uri = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
    fields = layer.fields()
    has_options = any(uri[part] for part in uri.keys() - {"path", "layerName", "layerId", "subset"})
    if layer.isEditable() or _is_query(layer.subsetString()):
        return False
    origins = map(fields.fieldOrigin, range(len(fields)))
    return not has_options and all(origin == Qgis.FieldOrigin.Provider for origin in origins)


def _selection(layer: QgsVectorLayer, parameter: object) -> list[int] | None:
    if not isinstance(parameter, QgsProcessingFeatureSourceDefinition):
        return None
    has_more = layer.subsetString() or parameter.featureLimit >= 0 or parameter.filterExpression
    is_large = parameter.selectedFeaturesOnly and layer.selectedFeatureCount() >= _LARGE_SELECTION
    return layer.selectedFeatureIds() if is_large and not has_more else None


def _placeholders(layer: QgsVectorLayer) -> dict[str, str]:
    provider = layer.dataProvider()
    clauses = {f.name(): provider.defaultValueClause(n) for n, f in enumerate(provider.fields())}
    return {name: clause for name, clause in clauses.items() if clause}


def _overrides_check(parameter: object) -> bool:
    flag = Qgis.ProcessingFeatureSourceDefinitionFlag.OverrideDefaultGeometryCheck
    return isinstance(parameter, QgsProcessingFeatureSourceDefinition) and bool(
        parameter.flags & flag
    )


def is_narrowed(parameter: object) -> bool:
    """Return whether an input is limited to a selection, a number of features or a filter."""
    return isinstance(parameter, QgsProcessingFeatureSourceDefinition) and bool(
        parameter.selectedFeaturesOnly or parameter.featureLimit >= 0 or parameter.filterExpression
    )


@dataclass(frozen=True)
class RasterOrigin:
    """A raster input as QGIS has it open, with the settings that override its file's."""

    name: str
    path: str | None
    """What GDAL opens, or None if another provider gives the layer."""
    open_options: list[str]
    crs: QgsCoordinateReferenceSystem
    vertical_crs: QgsCoordinateReferenceSystem
    z_scale: float
    z_offset: float
    """The scale and offset come from the layer's Elevation properties, if it is marked as an
    elevation surface."""
    shape: tuple[int, int]
    transform: tuple[float, float, float, float, float, float]
    uses_nodata: list[bool]
    """Whether each band's own no-data value is in force. The user can turn it off."""
    user_voids: list[list[QgsRasterRange]]
    """The ranges that the layer's properties add to each band's no data."""

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        (rows, columns), (west, width, _, north, _, height) = self.shape, self.transform
        return west, north + rows * height, west + columns * width, north

    def open(self) -> gdal.Dataset:
        """Open the dataset with the layer's open options. Each thread needs its own."""
        return gdal.OpenEx(self.path, gdal.OF_RASTER, open_options=self.open_options)

    @classmethod
    def of(cls, layer: QgsRasterLayer) -> RasterOrigin:
        provider = layer.dataProvider()
        extent = layer.extent()
        bands = range(1, layer.bandCount() + 1)
        width, height = layer.rasterUnitsPerPixelX(), layer.rasterUnitsPerPixelY()
        path = None
        options: list[str] = []
        if layer.providerType() == "gdal":
            path = layer.source().split("|")[0]
            uri = QgsProviderRegistry.instance().decodeUri("gdal", layer.source())
            options = uri.get("openOptions") or []
        elevation = layer.elevationProperties()
        is_surface = (
            elevation.isEnabled()
            and elevation.mode() == Qgis.RasterElevationMode.RepresentsElevationSurface
        )
        return cls(
            layer.name(),
            path,
            options,
            layer.crs(),
            layer.verticalCrs(),
            elevation.zScale() if is_surface else 1.0,
            elevation.zOffset() if is_surface else 0.0,
            (layer.height(), layer.width()),
            (extent.xMinimum(), width, 0, extent.yMaximum(), 0, -height),
            [
                provider.useSourceNoDataValue(band) or not provider.sourceHasNoDataValue(band)
                for band in bands
            ],
            [list(provider.userNoDataValues(band)) for band in bands],
        )
