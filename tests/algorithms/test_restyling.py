"""A loaded result that is written over gets a fitting legend, unless the user has styled it."""

import json

import numpy as np
import pytest
from osgeo import gdal
from processing.gui import Postprocessing
from qgis.core import (
    QgsGraduatedSymbolRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
    QgsRendererRange,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas, QgsMessageBar, QgsRasterLayerProperties, QgsVectorLayerProperties

from tests.support.qgis_helpers import algorithm, dem_file, points

PLACES = [(500_000 + 30 * n, 5_000_015) for n in range(1, 5)]


@pytest.fixture
def project(provider, monkeypatch):
    monkeypatch.setattr(Postprocessing, "iface", None)
    project = QgsProject()
    yield project
    project.clear()


def run(project, name, given, path, opens=True):
    """Run a tool as its dialog does. Return the one layer that is not a copy, and the log."""
    context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
    context.setProject(project)
    tool = algorithm(name)
    output = QgsProcessingOutputLayerDefinition(str(path), project if opens else None)
    assert tool.run(given | {"OUTPUT": output}, context, feedback)[1], feedback.textLog()
    assert Postprocessing.handleAlgorithmResults(tool, context)
    [layer] = (
        layer for layer in project.mapLayers().values() if "copy" not in layer.name().lower()
    )
    return layer, feedback.textLog()


def surface(top):
    return {"INPUT": points(PLACES[:2], z=[0.0, top]), "FIELD": "z", "PIXEL_SIZE": 1}


def relabel(layer):
    function = layer.renderer().shader().rasterShaderFunction()
    items = function.colorRampItemList()
    items[-1].label = "Most"
    function.setColorRampItemList(items)


def is_relabelled(layer):
    return layer.renderer().legendSymbologyItems()[-1][0] == "Most"


def reopen(project, tmp_path):
    assert project.write(str(tmp_path / "saved.qgz")) and project.read()


@pytest.mark.parametrize("opens", [True, False])
@pytest.mark.parametrize("is_reopened", [False, True])
def test_the_tools_own_style_is_renewed(project, tmp_path, opens, is_reopened):
    for name, path, runs, count in (
        ("idw", "a.tif", [surface(1.0), surface(5.0)], lambda r: round(r.classificationMax())),
        (
            "kmeans",
            "a.gpkg",
            [{"INPUT": points([*PLACES, (0, 0)]), "CLUSTERS": n} for n in (2, 5)],
            lambda r: len(r.categories()),
        ),
    ):
        project.removeAllMapLayers()
        run(project, name, runs[0], tmp_path / path)
        if is_reopened:
            reopen(project, tmp_path)
        layer, log = run(project, name, runs[1], tmp_path / path, opens)
        assert count(layer.renderer()) == 5 and "keeps the style" not in log


@pytest.mark.parametrize("opens", [True, False])
def test_the_users_style_stays_with_a_warning(project, tmp_path, opens):
    layer, _ = run(project, "idw", surface(1.0), tmp_path / "a.tif")
    relabel(layer)
    layer, log = run(project, "idw", surface(5.0), tmp_path / "a.tif", opens)
    assert is_relabelled(layer) and "keeps the style" in log

    project.removeAllMapLayers()
    given = {"INPUT": points(PLACES), "CLUSTERS": 2}
    layer, _ = run(project, "kmeans", given, tmp_path / "a.gpkg")
    layer.renderer().updateCategoryLabel(0, "North")
    layer, log = run(project, "kmeans", given, tmp_path / "a.gpkg", opens)
    assert layer.renderer().categories()[0].label() == "North" and "keeps the style" in log


def wind_farm(project, tmp_path, count):
    given = {
        "INPUT": dem_file(tmp_path / f"dem{count}.tif", np.zeros((3, 20))),
        "STRUCTURES": points(PLACES[:count]),
        "TIP_HEIGHT": 9,
        "HUB_HEIGHT": 5,
    }
    return run(project, "ztv", given, tmp_path / "a.tif")


@pytest.mark.parametrize("chosen", ["Tips", "Hubs", "Vertical angle"])
@pytest.mark.parametrize("is_reopened", [False, True])
def test_every_named_style_is_renewed(project, tmp_path, chosen, is_reopened):
    layer, _ = wind_farm(project, tmp_path, 1)
    assert layer.styleManager().setCurrentStyle(chosen)
    if is_reopened:
        reopen(project, tmp_path)
    layer, log = wind_farm(project, tmp_path, 3)
    manager = layer.styleManager()
    assert manager.currentStyle() == chosen and "keeps the style" not in log
    assert sorted(manager.styles()) == ["Horizontal angle", "Hubs", "Tips", "Vertical angle"]
    for style in "Hubs", "Tips":
        assert manager.setCurrentStyle(style)
        assert layer.renderer().legendSymbologyItems()[-1][0] == f"3 {style.lower()}"


def test_a_changed_style_stays_while_another_is_in_use(project, tmp_path):
    layer, _ = wind_farm(project, tmp_path, 1)
    manager = layer.styleManager()
    manager.setCurrentStyle("Hubs")
    relabel(layer)
    manager.setCurrentStyle("Tips")
    _, log = wind_farm(project, tmp_path, 1)
    assert manager.currentStyle() == "Tips" and "keeps the style" in log
    assert manager.setCurrentStyle("Hubs") and is_relabelled(layer)


def test_a_changed_style_whose_classes_no_longer_fit_is_set_aside(project, tmp_path):
    """Its last class ends at one hub, so cells that see more would be drawn as hidden."""
    layer, _ = wind_farm(project, tmp_path, 1)
    manager = layer.styleManager()
    manager.setCurrentStyle("Hubs")
    relabel(layer)
    for count in 3, 2:
        _, log = wind_farm(project, tmp_path, count)
        assert ("does not suit" in log) == (count == 3) and manager.currentStyle() == "Hubs"
        assert layer.renderer().legendSymbologyItems()[-1][0] == f"{count} hubs"
    assert len(manager.styles()) == 5
    assert manager.setCurrentStyle("Hubs (old result)") and is_relabelled(layer)


def test_a_changed_ramp_is_set_aside_when_the_unit_changes(project, tmp_path):
    given = {"INPUT": points(PLACES), "PIXEL_SIZE": 10}
    for units, suffix in (1, " m"), (2, " km"), (3, " ft"):
        layer, _ = run(project, "distanceraster", given | {"UNITS": units}, tmp_path / "a.tif")
        assert layer.renderer().shader().rasterShaderFunction().legendSettings().suffix() == suffix
        relabel(layer)
    assert layer.styleManager().styles() == [
        "default",
        "default (old result)",
        "default 2 (old result)",
    ]


@pytest.mark.parametrize("is_reopened", [False, True])
@pytest.mark.parametrize("field", [None, "distance", "n"])
def test_no_old_unit_outlasts_its_result(project, tmp_path, field, is_reopened):
    given = {"INPUT": points(PLACES[1:]), "INPUT_2": points(PLACES[:1])}
    layer, _ = run(project, "joinbynearest", given, tmp_path / "a.gpkg")
    if field:
        span = QgsRendererRange(0, 99, QgsSymbol.defaultSymbol(layer.geometryType()), "Mine")
        layer.setRenderer(QgsGraduatedSymbolRenderer(field, [span]))
    if is_reopened:
        reopen(project, tmp_path)
    layer, _ = run(project, "joinbynearest", given | {"UNITS": 2}, tmp_path / "a.gpkg")
    assert layer.fields().field("distance").alias() == "distance (km)"
    assert layer.renderer().ranges()[0].label().endswith("Mine" if field == "n" else " km")


def test_more_clusters_are_all_drawn_after_a_class_was_renamed(project, tmp_path):
    given, path = {"INPUT": points(PLACES)}, tmp_path / "a.gpkg"
    layer, _ = run(project, "kmeans", given | {"CLUSTERS": 2}, path)
    layer.renderer().updateCategoryLabel(0, "North")
    assert (
        len(run(project, "kmeans", given | {"CLUSTERS": 4}, path)[0].renderer().categories()) == 4
    )


def test_a_style_that_the_user_added_stays(project, tmp_path):
    layer, _ = run(project, "idw", surface(1.0), tmp_path / "a.tif")
    assert layer.styleManager().addStyleFromLayer("For print")
    _, log = run(project, "idw", surface(5.0), tmp_path / "a.tif")
    assert "For print" in layer.styleManager().styles() and "keeps the style" in log


def test_the_styles_of_bands_that_are_gone_go_with_them(project, tmp_path):
    gauges = points(PLACES[:2], jan=[0.0, 1.0], feb=[0.0, 2.0], mar=[0.0, 3.0])
    given = {"INPUT": gauges, "PIXEL_SIZE": 1}
    layer, _ = run(project, "idw", given | {"FIELDS": ["jan", "feb"]}, tmp_path / "a.tif")
    run(project, "idw", given | {"FIELDS": ["feb", "mar"]}, tmp_path / "a.tif")
    settings = gdal.Open(tmp_path / "a.tif").GetMetadataItem("TOOL_SETTINGS")
    assert json.loads(settings)["FIELDS"] == ["feb", "mar"]
    manager = layer.styleManager()
    assert (manager.styles(), manager.currentStyle()) == (["feb", "mar"], "feb")
    assert (layer.renderer().usesBands(), round(layer.renderer().classificationMax())) == ([1], 2)


def metals(project, tmp_path, *fields):
    gauges = points(PLACES[:2], zinc=[0.0, 1.0], lead=[0.0, 2.0], tin=[0.0, 3.0])
    given = {"INPUT": gauges, "PIXEL_SIZE": 1, "FIELDS": list(fields)}
    return run(project, "idw", given, tmp_path / "a.tif")


def test_an_untouched_duplicate_is_renewed_and_keeps_its_field(project, tmp_path):
    layer, _ = metals(project, tmp_path, "zinc", "lead")
    layer.styleManager().setCurrentStyle("lead")
    layer.setOpacity(0.4)
    (copy := layer.clone()).setName("Copy")
    copy.setOpacity(1)
    project.addMapLayer(copy)
    _, log = metals(project, tmp_path, "lead", "tin")
    assert "keeps the style" not in log and copy.styleManager().styles() == ["lead", "tin"]
    assert (copy.renderer().usesBands(), round(copy.renderer().classificationMax())) == ([1], 2)
    assert (layer.opacity(), copy.opacity()) == (0.4, 1)


@pytest.mark.parametrize(
    ("first", "second"), [("zinc lead", "tin lead"), ("zinc", "zinc lead"), ("zinc lead", "zinc")]
)
def test_the_users_opacity_outlasts_the_style_that_it_was_set_on(project, tmp_path, first, second):
    metals(project, tmp_path, *first.split())[0].setOpacity(0.4)
    assert metals(project, tmp_path, *second.split())[0].opacity() == 0.4


def test_a_style_that_outlasts_the_chosen_one_keeps_its_own_opacity(project, tmp_path):
    layer, _ = metals(project, tmp_path, "zinc", "lead")
    for name, opacity in ("lead", 0.8), ("zinc", 0.3):
        layer.styleManager().setCurrentStyle(name)
        layer.setOpacity(opacity)
    assert metals(project, tmp_path, "lead", "tin")[0].opacity() == 0.8


def test_a_changed_style_whose_band_has_moved_gives_way_to_its_namesake(project, tmp_path):
    layer, _ = metals(project, tmp_path, "zinc", "lead", "tin")
    layer.styleManager().setCurrentStyle("tin")
    relabel(layer)
    metals(project, tmp_path, "lead", "tin")
    assert (layer.styleManager().currentStyle(), layer.renderer().usesBands()) == ("tin", [2])


@pytest.mark.parametrize("ending", ["tif", "img", "asc"])
def test_the_old_layer_leaves_no_names_or_statistics_on_the_new_file(project, tmp_path, ending):
    gauges, path = points(PLACES[:2], zinc=[100.0, 900.0], tin=[1.0, 2.0]), tmp_path / f"a.{ending}"
    given = {"INPUT": gauges, "PIXEL_SIZE": 1}
    layer, _ = run(project, "idw", given | {"FIELD": "zinc"}, path)
    assert layer.dataProvider().bandStatistics(1).maximumValue > 800
    layer, _ = run(project, "idw", given | {"FIELD": "tin"}, path)
    assert "zinc" not in layer.bandName(1)
    project.clear()
    with gdal.Open(path) as dataset:
        band = dataset.GetRasterBand(1)
        assert band.GetDescription() == "tin" and band.GetStatistics(False, True)[1] <= 2


def test_a_saved_style_beside_the_old_result_gets_a_warning(project, tmp_path):
    layer, _ = run(project, "idw", surface(1.0), tmp_path / "a.tif")
    assert "a.qml" not in run(project, "idw", surface(2.0), tmp_path / "a.tif")[1]
    layer.saveNamedStyle(str(tmp_path / "a.qml"))
    assert "a.qml" in run(project, "idw", surface(5.0), tmp_path / "a.tif")[1]
    assert (tmp_path / "a.qml").exists()


@pytest.mark.parametrize("is_reopened", [False, True])
def test_the_users_opacity_stays_on_a_renewed_legend(project, tmp_path, is_reopened):
    layer, _ = run(project, "idw", surface(1.0), tmp_path / "a.tif")
    layer.setOpacity(0.4)
    for top in 5.0, 9.0:
        if is_reopened:
            reopen(project, tmp_path)
        layer, log = run(project, "idw", surface(top), tmp_path / "a.tif")
        assert (layer.opacity(), round(layer.renderer().classificationMax())) == (0.4, top)
        assert "keeps the style" not in log


@pytest.mark.parametrize("name", ["heatmap", "viewshed", "ztv", "kmeans", "idwpoints", "traffic"])
def test_ok_in_the_properties_is_no_change_of_style(project, jobs, tmp_path, name):
    tool = algorithm(name)
    is_raster = tool.parameterDefinition("OUTPUT").type() == "rasterDestination"
    given, path = jobs[name], tmp_path / ("a.tif" if is_raster else "a.gpkg")
    layer, canvas, bar = run(project, name, given, path)[0], QgsMapCanvas(), QgsMessageBar()
    if isinstance(layer, QgsVectorLayer):
        QgsVectorLayerProperties(canvas, bar, layer).apply()
    else:
        QgsRasterLayerProperties(layer, canvas).apply()
    assert "keeps the style" not in run(project, name, given, path)[1]


@pytest.mark.parametrize("has_typed_limits", [False, True])
def test_a_result_that_was_added_by_hand_gets_the_tools_style(project, tmp_path, has_typed_limits):
    run(project, "idw", surface(1.0), tmp_path / "a.tif")
    project.removeAllMapLayers()
    layer = project.addMapLayer(QgsRasterLayer(str(tmp_path / "a.tif"), "Rain in May"))
    if has_typed_limits:
        layer.renderer().setMinMaxOrigin(QgsRasterMinMaxOrigin())
    layer, log = run(project, "idw", surface(5.0), tmp_path / "a.tif")
    assert (layer.renderer().type() == "singlebandgray") == has_typed_limits
    assert ("keeps the style" in log) == has_typed_limits and layer.name() == "Rain in May"


@pytest.mark.parametrize("is_restyled", [False, True])
def test_fewer_snapshots_leave_no_old_band_or_time(project, jobs, tmp_path, is_restyled):
    layer, _ = run(project, "diffusion", jobs["diffusion"] | {"SNAPSHOTS": 3}, tmp_path / "a.tif")
    assert layer.temporalProperties().isActive() and layer.renderer().usesBands() == [3]
    if is_restyled:
        relabel(layer)
    _, log = run(project, "diffusion", jobs["diffusion"] | {"SNAPSHOTS": 1}, tmp_path / "a.tif")
    assert not layer.temporalProperties().isActive() and layer.renderer().usesBands() == [1]
    assert ("showed band 3" in log) == is_restyled


def test_only_a_name_that_the_user_typed_stays(project, tmp_path):
    given = {"INPUT": points(PLACES[:2], zinc=[0.0, 1.0], tin=[0.0, 2.0]), "PIXEL_SIZE": 1}
    run(project, "idw", given | {"FIELD": "zinc"}, tmp_path / "a.tif")
    layer, _ = run(project, "idw", given | {"FIELD": "tin"}, tmp_path / "a.tif")
    assert "zinc" not in layer.name()
    layer.setName("Metals")
    for field in "zinc", "tin":
        assert (
            run(project, "idw", given | {"FIELD": field}, tmp_path / "a.tif")[0].name() == "Metals"
        )


def test_a_duplicate_and_its_original_are_both_named_for_the_new_result(project, tmp_path):
    gauges = points(PLACES[:2], zinc=[0.0, 1.0], tin=[0.0, 2.0], lead=[0.0, 3.0])
    given = {"INPUT": gauges, "PIXEL_SIZE": 1}
    layer, _ = run(project, "idw", given | {"FIELD": "zinc"}, tmp_path / "a.tif")
    copies = project.addMapLayers([layer.clone(), layer.clone()])
    copies[0].setName(f"{layer.name()} copy")
    copies[1].setName(typed := f"{layer.name()} (my copy)")
    for field in "tin", "lead":
        run(project, "idw", given | {"FIELD": field}, tmp_path / "a.tif")
        names = [f"Interpolated: {field}", f"Interpolated: {field} copy", typed]
        assert [each.name() for each in (layer, *copies)] == names


def test_another_tools_result_takes_the_layers_place(project, tmp_path):
    run(project, "multiringbuffer", {"INPUT": points(PLACES), "RINGS": 2}, tmp_path / "a.gpkg")
    layer, _ = run(project, "buffer", {"INPUT": points(PLACES)}, tmp_path / "a.gpkg")
    assert layer.renderer().type() == "singleSymbol" and layer.opacity() == 1
