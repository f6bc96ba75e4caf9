"""Reads a CSV of longitudes and latitudes as points. QGIS opens it as a plain table."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from qgis.core import (
    QgsFeatureRequest,
    QgsFeatureSource,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
    QgsVectorLayerSelectedFeatureSource,
)

from ...compute._arrays import Array
from ...runtime.errors import InputError
from ..crs.cache import lasting_crs

_LONGITUDES = ("longitude", "long", "lon", "lng")
_LATITUDES = ("latitude", "lat")


@dataclass(frozen=True)
class PointTable:
    """A CSV table as a point layer, with the selection, limit and filter chosen for it."""

    layer: QgsVectorLayer
    rows: QgsFeatureSource
    texts: QgsVectorLayerFeatureSource
    """The table as it was, in which the coordinates are still text."""
    columns: tuple[str, str]
    limit: int = -1
    expression: str = ""

    @classmethod
    def of(cls, table: QgsMapLayer | None, parameter: object) -> PointTable | None:
        """Return a table as points, or None unless it is a CSV with one column for each axis."""
        if not isinstance(table, QgsVectorLayer) or not (columns := _coordinate_columns(table)):
            return None
        if not (points := _as_points(table, *columns)).isSpatial():
            return None
        whole = cls(points, points, QgsVectorLayerFeatureSource(table), columns)
        if not isinstance(parameter, QgsProcessingFeatureSourceDefinition):
            return whole
        if parameter.selectedFeaturesOnly:
            points.selectByIds(table.selectedFeatureIds())
            whole = replace(whole, rows=QgsVectorLayerSelectedFeatureSource(points))
        return replace(
            whole, limit=parameter.featureLimit, expression=parameter.filterExpression or ""
        )

    def source(self, context: QgsProcessingContext) -> QgsProcessingFeatureSource:
        return QgsProcessingFeatureSource(self.rows, context, False, self.limit, self.expression)

    def refuse_unread(self, title: str, ids: Array) -> None:
        """Refuse any of these rows, which got no point, if it has coordinates such as 1.5 W."""
        for row in self.texts.getFeatures(QgsFeatureRequest().setFilterFids(ids.tolist())):
            x, y = (str(row[name]) for name in self.columns)
            if re.search(r"\d", x) and re.search(r"\d", y):
                raise InputError(
                    f"{title}: the coordinates of feature {row.id()}, '{x}' and '{y}', cannot be "
                    "read. Write them as plain degrees, such as -1.5."
                )


def _coordinate_columns(table: QgsVectorLayer) -> tuple[str, str] | None:
    is_table = table.isValid() and not table.isSpatial()
    if not is_table or table.storageType() != "CSV" or table.isModified():
        return None
    x, y = (
        [name for name in table.fields().names() if name.strip().lower() in known]
        for known in (_LONGITUDES, _LATITUDES)
    )
    return (x[0], y[0]) if len(x) == len(y) == 1 else None


def _as_points(table: QgsVectorLayer, x: str, y: str) -> QgsVectorLayer:
    registry = QgsProviderRegistry.instance()
    uri = registry.decodeUri("ogr", table.source())
    named = [f"X_POSSIBLE_NAMES={x}", f"Y_POSSIBLE_NAMES={y}"]
    uri["openOptions"] = [*(uri.get("openOptions") or ()), *named]
    points = QgsVectorLayer(registry.encodeUri("ogr", uri), table.name(), "ogr")
    if not points.crs().isValid():
        points.setCrs(lasting_crs("EPSG:4326"))
    return points
