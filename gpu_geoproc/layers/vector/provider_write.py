"""Writers for what is no file of ours: temporary layers and layers to append to."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from qgis.core import (
    QgsDataSourceUri,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureSink,
    QgsFeatureStore,
    QgsFieldConstraints,
    QgsProcessingContext,
    QgsRemappingProxyFeatureSink,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
)

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ..destinations.keys import free_name
from ..destinations.resolve import split_provider
from .normalise import safe_to_convert
from .schema import SOURCE_FID, Schema
from .sink_write import SinkWriter


class MemoryWriter(SinkWriter):
    """Saving a layer as a GeoPackage makes its field `fid` the key, and drops each row whose value
    is taken. So that field is renamed if its values turn out to repeat. So is another layer's `fid`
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
        self._layer, self._tell = layer, tell
        # QGIS makes a temporary layer without its fields' aliases, which hold their units.
        for index, field in enumerate(schema.fields):
            if field.alias():
                layer.setFieldAlias(index, field.alias())
        names = [name.lower() for name in schema.fields.names()]
        self._fid = names.index("fid") if "fid" in names else None
        self._keys: set[object] = set()
        self._is_unfit = bool(self._fid) and schema.has_foreign_fid

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        super().write(geometries, columns)
        if self._fid is not None and not self._is_unfit:
            keys = [key for key in columns[self._fid].tolist() if isinstance(key, int | float)]
            expected = len(self._keys) + len(keys)
            self._keys.update(keys)
            self._is_unfit = len(self._keys) < expected

    def finish(self) -> None:
        super().finish()
        if self._is_unfit:
            name = free_name(SOURCE_FID, self._layer.fields().names())
            self._layer.dataProvider().renameAttributes({self._fid: name})
            self._layer.updateFields()
            self._tell(f"The field fid could not be a key, so it is named {name}.")


def natural_key(schema: Schema) -> str:
    """Return the field that QGIS would make a new table's key, if any."""
    both = (
        QgsFieldConstraints.Constraint.ConstraintUnique
        | QgsFieldConstraints.Constraint.ConstraintNotNull
    )
    keys = (
        f for f in schema.fields if f.isNumeric() and f.constraints().constraints() & both == both
    )
    return next((field.name() for field in keys), "")


def layer_to_append_to(text: str, context: QgsProcessingContext) -> QgsVectorLayer | None:
    """Return None if there is no such layer yet."""
    provider, source = split_provider(text)
    if provider == "ogr" and (uri := QgsDataSourceUri(source)).database():
        source = uri.database() + (f"|layername={uri.table()}" if uri.table() else "")
    options = QgsVectorLayer.LayerOptions(context.transformContext(), False)
    layer = QgsVectorLayer(source, "", provider or "ogr", options)
    return layer if layer.isValid() else None


class RemappingWriter(SinkWriter):
    """Gathers the rows as features with the fields, type and CRS of another layer."""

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

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        super().write(geometries and safe_to_convert(geometries), columns)

    @property
    def features(self) -> list[QgsFeature]:
        return list(self._store.features())
