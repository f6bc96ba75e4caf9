"""A CSV of longitudes and latitudes, which QGIS opens as a table without geometry."""

from __future__ import annotations

from qgis.core import QgsMapLayer, QgsProviderRegistry, QgsVectorLayer

from ..crs_cache import lasting_crs

_LONGITUDES, _LATITUDES = ("longitude", "long", "lon", "lng"), ("latitude", "lat")


def as_points(table: QgsMapLayer | None) -> QgsVectorLayer | None:
    """Return the same rows as points on WGS84, if the table has one column for each coordinate."""
    is_table = isinstance(table, QgsVectorLayer) and table.isValid() and not table.isSpatial()
    if table is None or not is_table or table.storageType() != "CSV" or table.isModified():
        return None
    x, y = (
        [name for name in table.fields().names() if name.strip().lower() in known]
        for known in (_LONGITUDES, _LATITUDES)
    )
    if len(x) != 1 or len(y) != 1:
        return None
    registry = QgsProviderRegistry.instance()
    uri = registry.decodeUri("ogr", table.source())
    named = [f"X_POSSIBLE_NAMES={x[0]}", f"Y_POSSIBLE_NAMES={y[0]}"]
    uri["openOptions"] = [*(uri.get("openOptions") or ()), *named]
    points = QgsVectorLayer(registry.encodeUri("ogr", uri), table.name(), "ogr")
    if not points.crs().isValid():
        points.setCrs(lasting_crs("EPSG:4326"))
    return points if points.isSpatial() else None
