"""A tool that makes polygons of features, and can edit a polygon layer in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFields,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsVectorLayer,
)

from ... import layers
from .run import Run
from .tool import Tool

if TYPE_CHECKING:
    from ...layers.vector.batch import Batch
    from ...layers.vector.schema import Schema

_EMPTY_WKB_BYTES = 9


class PolygonTool(Tool):
    """The base of the tools that turn features into polygons, and support editing in place.

    QGIS edits in place through `processFeature` if a tool has one. Otherwise it deletes every
    feature and adds new ones, which changes their ids and can lose invalid ones. So all the work is
    done first, in `prepareAlgorithm`, and `processFeature` hands out the results.
    """

    CARRIES: ClassVar = {"OUTPUT": "INPUT"}
    likely_rows = 0
    """The expected number of output rows. `polygons` sets it where it can tell."""

    def polygons(self, run: Run) -> tuple[Schema, Iterable[Batch]]:
        """Return the output's schema and rows.

        Each row has the id of its input feature, and carries the output's columns.
        """
        raise NotImplementedError

    def present(self, run: Run, schema: Schema) -> None:
        """Style and name the output, through `run.present`."""
        raise NotImplementedError

    def execute(self, run: Run) -> None:
        schema, batches = self.polygons(run)
        if self._is_in_place:
            for batch in batches:
                for row, blob in zip(batch.ids.tolist(), batch.geometries.to_bytes(), strict=True):
                    self._wkb_by_id[row].append(blob)
            return
        output = run.vector_output("OUTPUT")
        output.likely_rows = self.likely_rows
        with output.open(schema) as write:
            for batch in batches:
                write(batch.geometries, batch.carried)
        self.present(run, schema)

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(config)
        self._is_in_place = bool(config and config.get("IN_PLACE"))

    def flags(self) -> Qgis.ProcessingAlgorithmFlags:
        return super().flags() | Qgis.ProcessingAlgorithmFlag.SupportsInPlaceEdits

    def supportInPlaceEdit(self, layer: QgsMapLayer | None) -> bool:
        return (
            isinstance(layer, QgsVectorLayer) and layer.geometryType() == Qgis.GeometryType.Polygon
        )

    def sourceFlags(self) -> Qgis.ProcessingFeatureSourceFlag:
        return Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        if self._is_in_place:
            self._wkb_by_id: dict[int, list[bytes | None]] = defaultdict(list)
            self._has_failed = False
            try:
                self.processAlgorithm(parameters, context, feedback)
            except Exception as error:
                # If a tool fails in place, QGIS discards all the layer's unsaved edits.
                if feedback is None or not self._prepared.inputs["INPUT"].has_edits:
                    raise
                self._has_failed = True
                feedback.reportError(f"{error} No feature was changed.", True)
        return True

    def processFeature(
        self, feature: QgsFeature, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> list[QgsFeature]:
        """Return the features that replace this one: none if it was dissolved into another."""
        if self._has_failed:
            return [feature]
        blobs = self._wkb_by_id.pop(feature.id(), [])
        features = [QgsFeature(feature) for _ in blobs]
        for made, blob in zip(features, blobs, strict=True):
            # QGIS would delete a feature whose empty multipolygon does not suit a plain layer.
            has_area = blob is not None and len(blob) > _EMPTY_WKB_BYTES
            made.setGeometry(layers.vector.geometry.to_qgis(blob if has_area else None))
        return features

    def outputFields(self, fields: QgsFields) -> QgsFields:
        return fields

    def outputWkbType(self, wkb_type: Qgis.WkbType) -> Qgis.WkbType:
        return Qgis.WkbType.MultiPolygon

    def outputCrs(self, crs: QgsCoordinateReferenceSystem) -> QgsCoordinateReferenceSystem:
        return crs
