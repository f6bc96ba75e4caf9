"""Finds and reloads the layers that QGIS has open. Call this only on the main thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from .place import OutputPlace
from .stored import StoredData


def context_of(project: QgsProject) -> QgsProcessingContext:
    """Return a context with the project's layers alone, for use while a task holds its own."""
    context = QgsProcessingContext()
    context.setProject(project)
    return context


def with_unsaved_edits(context: QgsProcessingContext) -> list[StoredData]:
    return [StoredData.of(layer) for layer in _layers(context) if layer.isModified()]


def replaced_by(
    context: QgsProcessingContext, places: Sequence[OutputPlace]
) -> Iterator[tuple[QgsVectorLayer | QgsRasterLayer, OutputPlace]]:
    """Yield each loaded layer whose data an output replaces, with that output."""
    for layer in _layers(context):
        if isinstance(layer, QgsVectorLayer | QgsRasterLayer):
            stored = StoredData.of(layer)
            yield from ((layer, place) for place in places if place.would_replace(stored))


def reload(layer: QgsMapLayer) -> None:
    """Make a layer show the data that replaced its own.

    Layers keep their old CRS, type, fields, counts and open handles until they are told.
    """
    if isinstance(layer, QgsVectorLayer):
        # A PostGIS layer holds no file open, and a reload would ask the server for the old columns.
        if layer.isEditable() or layer.providerType() != "postgres":
            layer.reload()
            layer.updateExtents()
    elif file := StoredData.of(layer).file:
        _close_old_raster(layer, file.with_name(f"{file.name}.aux.xml"))
    if layer.isEditable():  # Its edit buffer points into the provider, which must stay.
        layer.setCrs(QgsVectorLayer(layer.source(), "", layer.providerType()).crs())
    else:
        layer.setDataSource(layer.source(), layer.name(), layer.providerType())
        if layer.providerType() == "postgres":
            layer.reload()
    layer.triggerRepaint()


def _close_old_raster(layer: QgsMapLayer, sidecar: Path) -> None:
    """Close a replaced raster, and then restore the new one's .aux.xml sidecar.

    As GDAL closes the old raster, it saves that one's statistics and band names in the sidecar,
    which now belongs to the new one.
    """
    own = sidecar.read_bytes() if sidecar.exists() else None
    layer.dataProvider().reloadData()
    if own is None:
        sidecar.unlink(missing_ok=True)
    elif not sidecar.exists() or sidecar.read_bytes() != own:
        sidecar.write_bytes(own)


def _layers(context: QgsProcessingContext) -> Iterator[QgsMapLayer]:
    for store in (context.project(), context.temporaryLayerStore()):
        if store is not None:
            yield from store.mapLayers().values()
