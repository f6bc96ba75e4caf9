"""Layers that QGIS has open on files. They belong to the main thread, and so do these calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from .target import Target


@dataclass(frozen=True)
class FileLayer:
    title: str
    file: Path
    layer: str | None
    """Its name in the file, if the source gives one."""


def with_unsaved_edits(context: QgsProcessingContext) -> list[FileLayer]:
    edited = (layer for layer in _layers(context) if layer.isModified())
    return [found for found in map(_file_of, edited) if found]


def replaced_by(
    context: QgsProcessingContext, targets: Sequence[Target]
) -> Iterator[tuple[QgsMapLayer, Target]]:
    for layer in _layers(context):
        if found := _file_of(layer):
            yield from ((layer, t) for t in targets if t.takes(found.file, found.layer))


def reload(layer: QgsMapLayer) -> None:
    """Layers keep their old CRS, type, fields, counts and open handles until they are told."""
    if isinstance(layer, QgsVectorLayer):
        layer.reload()
        layer.updateExtents()
    elif found := _file_of(layer):
        _close_old_raster(layer, found.file.with_name(f"{found.file.name}.aux.xml"))
    if layer.isEditable():  # Its edit buffer points into the provider, which must stay.
        layer.setCrs(_crs_in_file(layer))
    else:
        layer.setDataSource(layer.source(), layer.name(), layer.providerType())
    layer.triggerRepaint()


def _close_old_raster(layer: QgsMapLayer, sidecar: Path) -> None:
    """As GDAL closes the old raster, it saves that one's statistics and band names in the sidecar,
    which is now the new one's."""
    own = sidecar.read_bytes() if sidecar.exists() else None
    layer.dataProvider().reloadData()
    if own is None:
        sidecar.unlink(missing_ok=True)
    elif not sidecar.exists() or sidecar.read_bytes() != own:
        sidecar.write_bytes(own)


def _crs_in_file(layer: QgsVectorLayer) -> QgsCoordinateReferenceSystem:
    return QgsVectorLayer(layer.source(), "", layer.providerType()).crs()


def _layers(context: QgsProcessingContext) -> Iterator[QgsMapLayer]:
    for store in (context.project(), context.temporaryLayerStore()):
        if store is not None:
            yield from store.mapLayers().values()


def _file_of(layer: QgsMapLayer) -> FileLayer | None:
    if layer.providerType() not in ("ogr", "gdal"):
        return None
    uri = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    if not uri.get("path") or uri.get("vsiPrefix"):
        return None
    return FileLayer(layer.name(), Path(uri["path"]).resolve(), uri.get("layerName") or None)
