"""What a run must learn on the main thread, the only one that may look at layers and settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterFeatureSource,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)

from ... import layers
from .settings import stored_settings

if TYPE_CHECKING:
    from ...layers.destinations.stored import StoredData
    from ...layers.vector.coordinate_table import PointTable

_TABLE = int(Qgis.ProcessingSourceType.Vector)


@dataclass(frozen=True)
class StoredInput:
    """Where an input layer is stored, so that an output does not replace it by mistake."""

    stored: StoredData
    behind: list[StoredData]
    """The data that is joined to the layer, or that it selects from if it is virtual."""
    is_whole: bool
    """False if a filter, a selection or a limit leaves some of its rows out."""
    has_edits: bool = False

    @classmethod
    def of(cls, layer: QgsMapLayer, value: object) -> StoredInput:
        stored = layers.destinations.stored.StoredData
        if not isinstance(layer, QgsVectorLayer):
            return cls(stored.of(layer), [], True)
        is_narrowed = layer.subsetString() or layers.origin.is_narrowed(value)
        # This part of a source shows only the rows of one geometry type.
        is_whole = not is_narrowed and "|geometrytype=" not in layer.source()
        # In place, QGIS has begun an edit command by now, and calls every layer modified.
        has_edits = layer.undoStack().index() > 0
        return cls(stored.of(layer), list(stored.behind(layer)), is_whole, has_edits)


@dataclass(frozen=True)
class PreparedInputs:
    """What `prepareAlgorithm` has noted of a run's layers, of the project and of the settings."""

    origins: dict[str, Any]
    """The `VectorOrigin` or `RasterOrigin` of each layer to read, by its parameter."""
    inputs: dict[str, StoredInput]
    """The layers to read, and those that only lend their extent or CRS, by parameter."""
    edited: list[StoredData]
    """The data of the loaded layers that have unsaved edits."""
    settings: Mapping[str, object]
    point_tables: dict[str, PointTable]
    """The points that are read in place of a table of coordinates, by parameter."""
    iterated: dict[str, str]
    """The name of the one feature that "Iterate over this layer" gives this run, by parameter."""
    layer_names: set[str]
    """The names that the project's layers have."""

    @classmethod
    def of(
        cls, tool: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> PreparedInputs:
        from ...layers.vector.coordinate_table import PointTable

        origins: dict[str, Any] = {}
        inputs, point_tables, iterated = {}, {}, {}
        for definition in tool.parameterDefinitions():
            name, kind = definition.name(), definition.type()
            value = parameters.get(name)
            layer = _layer_of(tool, name, kind, value, context)
            needs_points = (
                isinstance(definition, QgsProcessingParameterFeatureSource)
                and _TABLE not in definition.dataTypes()
            )
            if needs_points and (points := PointTable.of(layer, value)):
                point_tables[name] = points
                layer = points.layer
            if layer is not None and layer.isValid():
                layers.crs.cache.repair(layer)
                inputs[name] = StoredInput.of(layer, value)
                if kind == "source" and isinstance(layer, QgsVectorLayer):
                    origins[name] = layers.origin.VectorOrigin.of(layer, value)
                    if feature := _iterated_feature(layer, value, context):
                        iterated[name] = feature
                elif kind == "raster" and isinstance(layer, QgsRasterLayer):
                    origins[name] = layers.origin.RasterOrigin.of(layer)
            elif isinstance(value, str) and value:
                _cache_crs(tool, name, kind, value, context)
        edited = layers.destinations.loaded.with_unsaved_edits(context)
        project = context.project()
        shown = project.mapLayers().values() if project is not None else ()
        names = {layer.name() for layer in shown}
        return cls(origins, inputs, edited, stored_settings(), point_tables, iterated, names)


def _layer_of(
    tool: QgsProcessingAlgorithm, name: str, kind: str, value: Any, context: QgsProcessingContext
) -> QgsMapLayer | None:
    """Return the layer that a parameter names, if any."""
    if kind == "source" and value:
        named = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
        return tool.parameterAsVectorLayer({name: named}, name, context)
    if kind == "raster":
        return tool.parameterAsRasterLayer({name: value}, name, context)
    # Given bare numbers as a layer's name, QGIS prints errors from trying to open them.
    may_be_layer = isinstance(value, QgsMapLayer) or (
        isinstance(value, str) and Path(value).suffix[1:2].isalpha()
    )
    if kind in ("extent", "crs") and may_be_layer:
        return tool.parameterAsLayer({name: value}, name, context)
    return None


def _iterated_feature(layer: QgsVectorLayer, value: object, context: QgsProcessingContext) -> str:
    """Name the feature of a layer that "Iterate over this layer" has made, or return "".

    QGIS calls all those layers "output".
    """
    is_temporary = isinstance(value, str) and context.temporaryLayerStore().mapLayer(value) is layer
    if not is_temporary or layer.providerType() != "memory" or layer.featureCount() != 1:
        return ""
    field = QgsVectorLayerUtils.guessFriendlyIdentifierField(layer.fields())
    label = next(layer.getFeatures())[field] if field else None
    if isinstance(label, int | float):
        return f"{field} {label:.10g}"
    return label if isinstance(label, str) and label.strip() else "one feature"


def _cache_crs(
    tool: QgsProcessingAlgorithm, name: str, kind: str, text: str, context: QgsProcessingContext
) -> None:
    """Have the main thread make the CRS that a parameter names. `layers.crs.cache` says why."""
    # Given bare numbers for an extent, QGIS would try them as a layer's name and print errors.
    if kind == "crs" or (kind in ("point", "extent") and "[" in text):
        getter = {"crs": "Crs", "point": "PointCrs", "extent": "ExtentCrs"}[kind]
        read = partial(getattr(tool, f"parameterAs{getter}"), {name: text}, name, context)
        layers.crs.cache.unexpired_crs(read)
