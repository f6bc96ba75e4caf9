"""Writes feature by feature to one of QGIS's sinks, which serve every format and provider."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from qgis.core import (
    QgsDataSourceUri,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureSink,
    QgsFeatureStore,
    QgsGeometry,
    QgsProcessingContext,
    QgsRemappingProxyFeatureSink,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ..destinations.resolve import split_provider
from ..sqlite.sql import free_name
from .carried import Carried, as_values, column_at, row_count
from .feature_rows import FeatureRows
from .normalise import without_empty_parts
from .schema import SOURCE_FID, Schema

# Adding a value to a feature takes longer than setting it along with all the others. With this many
# added fields to each of the feature's own, it is quicker to take those out and set them again.
_ADDED_PER_OWN = 4


class SinkWriter:
    """Writes to any `QgsFeatureSink`.

    It is the reference that the bulk writers must match. `problem` is the reason why the sink could
    not be created, if it could not.
    """

    values_between_checks = 100_000

    def __init__(self, sink: QgsFeatureSink, schema: Schema, problem: str = "") -> None:
        self._sink = sink
        self._feature = QgsFeature(schema.fields)
        if problem:
            self.close()
            raise RuntimeError(problem)

    def write(self, geometries: Wkb | None, columns: Sequence[Carried]) -> None:
        count = row_count(geometries, columns)
        blobs = [None] * count if geometries is None else geometries.to_bytes()
        shape = QgsGeometry()
        fast = QgsFeatureSink.Flag.FastInsert
        # Looking a method up on one of QGIS's objects costs a tenth of the loop.
        parse, set_geometry, add = shape.fromWkb, QgsFeature.setGeometry, self._sink.addFeature
        for blob, feature in zip(blobs, self._features(columns, count), strict=True):
            if blob:
                parse(blob)
                set_geometry(feature, shape)
            else:
                feature.clearGeometry()
            if not add(feature, fast):
                as_values(columns)  # This names any value that does not fit its field.
                raise RuntimeError(self._sink.lastError() or "a row was refused")

    def _features(self, columns: Sequence[Carried], count: int) -> Iterator[QgsFeature]:
        """Yield a feature with the attributes of each row. It is valid until the next is taken."""
        kept = columns[0] if columns else None
        if isinstance(kept, FeatureRows) and len(columns) <= _ADDED_PER_OWN * len(kept.fields) + 1:
            added = as_values(columns[1:])
            return _extended(kept, added) if added else iter(kept.features.tolist())
        return _filled(self._feature, as_values(columns), count)

    def finish(self) -> None:
        if not self._sink.flushBuffer():
            raise RuntimeError(self._sink.lastError() or "the last rows were refused")
        if hasattr(self._sink, "finalize"):  # From QGIS 3.42.
            self._sink.finalize()

    def close(self) -> None:
        sip.delete(self._sink)


def _filled(feature: QgsFeature, columns: Sequence[Array], count: int) -> Iterator[QgsFeature]:
    table = zip(*(column.tolist() for column in columns), strict=True) if columns else [()] * count
    set_attributes = feature.setAttributes
    for values in map(list, table):
        set_attributes(values)
        yield feature


def _extended(kept: FeatureRows, added: Sequence[Array]) -> Iterator[QgsFeature]:
    """Yield the input's own features, with the `added` values after their attributes."""
    resize, put = QgsFeature.resizeAttributes, QgsFeature.__setitem__
    own_width = len(kept.fields)
    places = range(own_width, own_width + len(added))
    table = zip(*(column.tolist() for column in added), strict=True)
    for feature, values in zip(kept.features.tolist(), table, strict=True):
        resize(feature, places.stop)
        for place, value in zip(places, values, strict=True):
            put(feature, place, value)
        yield feature
        resize(feature, own_width)  # Another output may take the same feature.


class MemoryWriter(SinkWriter):
    """Fills a temporary layer, and renames a field `fid` that could not be a GeoPackage's key.

    Saving a layer as a GeoPackage makes its field `fid` the key, and drops each row whose value is
    taken. So that field is renamed if its values turn out to repeat. So is another layer's `fid`
    among the later fields, which QGIS would save with the columns before it shifted by one.
    """

    def __init__(
        self,
        sink: QgsFeatureSink,
        schema: Schema,
        layer: QgsVectorLayer,
        tell: Callable[[str], None],
    ) -> None:
        super().__init__(sink, schema)
        self._layer = layer
        self._tell = tell
        # QGIS makes a temporary layer without its fields' aliases, which hold their units.
        for index, field in enumerate(schema.fields):
            if field.alias():
                layer.setFieldAlias(index, field.alias())
        names = [name.lower() for name in schema.fields.names()]
        self._fid = names.index("fid") if "fid" in names else None
        self._keys: set[object] = set()
        self._is_unfit = self._fid not in (None, 0) and schema.has_foreign_fid

    def write(self, geometries: Wkb | None, columns: Sequence[Carried]) -> None:
        super().write(geometries, columns)
        if self._fid is not None and not self._is_unfit:
            keys = [k for k in column_at(columns, self._fid).tolist() if isinstance(k, int | float)]
            expected = len(self._keys) + len(keys)
            self._keys.update(keys)
            self._is_unfit = len(self._keys) < expected

    def finish(self) -> None:
        super().finish()
        if self._fid is not None and self._is_unfit:
            name = free_name(SOURCE_FID, self._layer.fields().names())
            self._layer.dataProvider().renameAttributes({self._fid: name})
            self._layer.updateFields()
            self._tell(f"The field fid could not be a key, so it is named {name}.")


def layer_to_append_to(text: str, context: QgsProcessingContext) -> QgsVectorLayer | None:
    """Open the layer that an output's text names, or return None if there is none yet."""
    provider, source = split_provider(text)
    if provider == "ogr" and (uri := QgsDataSourceUri(source)).database():
        source = uri.database() + (f"|layername={uri.table()}" if uri.table() else "")
    options = QgsVectorLayer.LayerOptions(context.transformContext(), False)
    layer = QgsVectorLayer(source, "", provider or "ogr", options)
    return layer if layer.isValid() else None


class RemappingWriter(SinkWriter):
    """Gathers rows to append, as features with the fields, type and CRS of another layer."""

    def __init__(
        self,
        mapping: QgsRemappingSinkDefinition,
        layer: QgsVectorLayer,
        schema: Schema,
        context: QgsProcessingContext,
    ) -> None:
        mapping.setDestinationFields(layer.fields())
        mapping.setDestinationWkbType(layer.wkbType())
        mapping.setDestinationCrs(layer.crs())
        mapping.setSourceCrs(schema.crs)
        self._store = QgsFeatureStore()
        sink = QgsRemappingProxyFeatureSink(mapping, self._store)
        expressions = QgsExpressionContext(context.expressionContext())
        expressions.setFields(schema.fields)
        sink.setExpressionContext(expressions)
        sink.setTransformContext(context.transformContext())
        super().__init__(sink, schema)

    def write(self, geometries: Wkb | None, columns: Sequence[Carried]) -> None:
        # The mapping looks values up by the output's names, which an input's own features lack.
        super().write(geometries and without_empty_parts(geometries), as_values(columns))

    @property
    def features(self) -> list[QgsFeature]:
        return list(self._store.features())
