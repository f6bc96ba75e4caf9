"""Runs a tool as the desktop does, and lays maps side by side with their legends."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsColorRampLegendNode,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsDateTimeRange,
    QgsFillSymbol,
    QgsHillshadeRenderer,
    QgsLayoutExporter,
    QgsLayoutItemLabel,
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutPoint,
    QgsLayoutSize,
    QgsLegendStyle,
    QgsLineSymbol,
    QgsMapLayer,
    QgsMapLayerLegendUtils,
    QgsMarkerSymbol,
    QgsPrintLayout,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsTextFormat,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDateTime, QRectF, QSizeF, Qt

# In millimetres.
_MAP, _LEGEND, _TITLE = 110, 62, 8
_LETTERS_IN_LEGEND = 36


@dataclass(frozen=True)
class Panel:
    """The layers are from the top down. `subject` gives the legend, and by default the extent."""

    title: str
    subject: QgsMapLayer
    layers: list[QgsMapLayer]
    crs: str = ""
    extent: QgsRectangle | None = None
    moment: str = ""
    """The second that the temporal controller shows."""


def run(tool: str, *outputs: str, **given: Any) -> list[Any]:
    """Run a tool, and return its vector and raster layers, named and styled as they load."""
    context, feedback, project = (
        QgsProcessingContext(),
        QgsProcessingFeedback(),
        QgsProject.instance(),
    )
    context.setProject(project)
    given = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
    for name in outputs:
        given[name] = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"gpu_geoproc:{tool}")
    assert algorithm is not None
    results, is_done = algorithm.run(given, context, feedback)
    print(feedback.textLog())
    if not is_done:
        raise SystemExit(1)
    layers = []
    for name in outputs:
        layer = QgsProcessingUtils.mapLayerFromString(results[name], context)
        assert layer is not None
        details = context.layerToLoadOnCompletionDetails(results[name])
        layer.setName(details.name or algorithm.parameterDefinition(name).description())
        layers.append(project.addMapLayer(context.takeResultLayer(layer.id())))
        if styler := details.postProcessor():
            styler.postProcessLayer(layer, context, feedback)
    return layers


def _added(layer: QgsMapLayer) -> QgsMapLayer:
    QgsProject.instance().addMapLayer(layer)
    return layer


def hillshade(path: Path) -> QgsMapLayer:
    layer = QgsRasterLayer(str(path))
    renderer = QgsHillshadeRenderer(layer.dataProvider(), 1, 315, 50)
    renderer.setZFactor(1.2e-5 if layer.crs().isGeographic() else 1)
    layer.setRenderer(renderer)
    return _added(layer)


def markers(layer: QgsVectorLayer, shape: str = "triangle", size: float = 3) -> QgsMapLayer:
    symbol = QgsMarkerSymbol.createSimple({"name": shape, "color": "white", "size": str(size)})
    layer.renderer().setSymbol(symbol)
    return _added(layer)


def plain_lines(source: str, colour: str = "#bbbbbb") -> QgsMapLayer:
    layer = QgsVectorLayer(source)
    layer.renderer().setSymbol(QgsLineSymbol.createSimple({"color": colour, "width": "0.2"}))
    return _added(layer)


def plain_areas(source: str) -> QgsMapLayer:
    layer = QgsVectorLayer(source)
    look = {"color": "#e8e6e0", "outline_color": "#999999", "outline_width": "0.15"}
    layer.renderer().setSymbol(QgsFillSymbol.createSimple(look))
    return _added(layer)


def save(path: Path, panels: list[Panel]) -> None:
    layout = QgsPrintLayout(QgsProject.instance())
    layout.initializeDefaults()
    size = QgsLayoutSize(len(panels) * (_MAP + _LEGEND), _MAP + _TITLE)
    layout.pageCollection().page(0).setPageSize(size)
    for number, panel in enumerate(panels):
        _add(layout, panel, number * (_MAP + _LEGEND))
    image = QgsLayoutExporter(layout).renderPageToImage(0, dpi=100)
    image.save(str(path))
    # A palette keeps the file small.
    with Image.open(path) as full:
        small = full.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    small.save(path, optimize=True)


def _add(layout: QgsPrintLayout, panel: Panel, left: float) -> None:
    subject = panel.subject
    subject.setName(textwrap.fill(subject.name(), _LETTERS_IN_LEGEND))
    crs = QgsCoordinateReferenceSystem(panel.crs) if panel.crs else subject.crs()
    to_map = QgsCoordinateTransform(subject.crs(), crs, QgsProject.instance())
    view = QgsLayoutItemMap(layout)
    view.attemptSetSceneRect(QRectF(left, _TITLE, _MAP, _MAP))
    view.setCrs(crs)
    view.setLayers(panel.layers)
    if panel.moment:
        moment = QDateTime.fromString(panel.moment, Qt.DateFormat.ISODate)
        view.setIsTemporal(True)
        view.setTemporalRange(QgsDateTimeRange(moment, moment.addSecs(1), True, False))
    view.zoomToExtent(panel.extent or to_map.transformBoundingBox(subject.extent()))

    title = QgsLayoutItemLabel(layout)
    title.setText(panel.title)
    title.setTextFormat(_text(11))
    title.attemptSetSceneRect(QRectF(left + 1, 1.5, _MAP + _LEGEND, _TITLE))

    legend = QgsLayoutItemLegend(layout)
    legend.setAutoUpdateModel(False)
    legend.model().rootGroup().clear()
    node = QgsProject.instance().layerTreeRoot().findLayer(subject)
    assert node is not None
    legend.model().rootGroup().addChildNode(node := node.clone())
    for number, entry in enumerate(legend.model().layerLegendNodes(node)):
        if isinstance(entry, QgsColorRampLegendNode):
            QgsMapLayerLegendUtils.setLegendNodeSymbolSize(node, number, QSizeF(5, 30))
    legend.model().refreshLayerLegend(node)
    legend.setSymbolHeight(3)
    legend.setSymbolWidth(5)
    for part in (Qgis.LegendComponent.Subgroup, Qgis.LegendComponent.SymbolLabel):
        legend.rstyle(part).setTextFormat(_text(8))
    legend.rstyle(Qgis.LegendComponent.Symbol).setMargin(QgsLegendStyle.Side.Top, 0.7)
    legend.rstyle(Qgis.LegendComponent.Subgroup).setMargin(QgsLegendStyle.Side.Bottom, 1.5)
    legend.attemptMove(QgsLayoutPoint(left + _MAP, _TITLE))
    for item in (view, title, legend):
        layout.addLayoutItem(item)


def _text(points: float) -> QgsTextFormat:
    text = QgsTextFormat()
    text.setSize(points)
    return text
