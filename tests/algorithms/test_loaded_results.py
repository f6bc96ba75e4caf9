"""How results look when the desktop loads them: their names, legends and colours."""

import gc
import re

import numpy as np
import pytest
from osgeo import gdal
from processing.gui import Postprocessing
from qgis.core import (
    QgsDateTimeRange,
    QgsLayerTreeModel,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRenderContext,
    QgsVectorLayerTemporalContext,
)
from qgis.PyQt.QtCore import QDateTime, QSize, Qt
from qgis.PyQt.QtGui import QColor

from tests.support.qgis_helpers import algorithm, points, read_raster, rows
from tests.support.tool_jobs import SITES, TOOLS


def loaded(name, given, output="OUTPUT"):
    """Run a tool, and return its output as the desktop loads it."""
    context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
    given = given | {
        output: QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance())
    }
    result = algorithm(name).run(given, context, feedback)[0][output]
    gc.collect()
    layer = QgsProcessingUtils.mapLayerFromString(result, context)
    context.layerToLoadOnCompletionDetails(result).postProcessor().postProcessLayer(
        layer, context, feedback
    )
    return context.takeResultLayer(layer.id())


@pytest.fixture(autouse=True)
def without_a_window(monkeypatch):
    """Processing then loads results without a main window, and not into pytest-qgis's stub."""
    monkeypatch.setattr(Postprocessing, "iface", None)


def legends(name, given, title=""):
    """Have Processing load every output into a project, and return each layer's legend by name."""
    project, context, tool = QgsProject(), QgsProcessingContext(), algorithm(name)
    context.setProject(project)
    for output in tool.destinationParameterDefinitions():
        if output.name() == "OUTPUT" or output.name() in given:
            wanted = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
            wanted.destinationName = title
            given = given | {output.name(): wanted}
    model = QgsLayerTreeModel(project.layerTreeRoot())
    assert tool.run(given, context, QgsProcessingFeedback())[1]
    assert Postprocessing.handleAlgorithmResults(tool, context)
    return {
        node.name(): [
            entry.data(Qt.ItemDataRole.DisplayRole) or "" for entry in model.layerLegendNodes(node)
        ]
        for node in project.layerTreeRoot().findLayers()
    }


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, {}) for name in TOOLS),
        *(("viewshed", {"OUTPUT_TYPE": kind}) for kind in (1, 2, 3, 4)),
        ("viewshed", {"OUTPUT_TYPE": 5, "DEM_ERROR": 1, "RUNS": 2}),
        ("kriging", {"OUTPUT_VARIANCE": True}),
        ("ztv", {"GROUP_FIELD": "z", "OUTPUT_GROUPS": True}),
        ("siting", {"OUTPUT_COVERAGE": True}),
        ("radiocoverage", {"OUTPUT_SERVER": True}),
    ],
)
def test_no_legend_has_a_band_number_or_an_unexplained_class(jobs, name, more):
    found = legends(name, jobs[name] | more)
    assert len(found) == 1 + sum(value is True for value in more.values())
    for labels in found.values():
        assert not any(re.match(r"Band \d|None$", label) for label in labels), found


def test_a_result_is_named_for_what_it_holds_unless_it_was_given_a_name(jobs):
    assert legends("idw", jobs["idw"])["Interpolated: z"][0] == "Estimate of z"
    for title in "Rainfall", "Interpolated":
        assert [*legends("idw", jobs["idw"], title)] == [title]


def test_the_estimate_loads_above_its_variance(jobs):
    for _ in range(4):  # Left to QGIS, the order follows the temporary files' random names.
        first, second = legends("kriging", jobs["kriging"] | {"OUTPUT_VARIANCE": ""})
        assert first.startswith("Kriged") and second.startswith("Kriging variance")


def test_rings_and_residuals_have_classes_that_mean_something(jobs):
    [labels] = legends(
        "multiringbuffer", jobs["multiringbuffer"] | {"DISTANCES": "50 2000"}
    ).values()
    assert labels == ["To 50 m", "To 2,000 m"]
    layer = loaded("idwcrossvalidation", jobs["idwcrossvalidation"])
    spans = layer.renderer().ranges()
    assert [span.lowerValue() for span in spans] == [-span.upperValue() for span in spans[::-1]]
    assert len(spans) == 5 and spans[2].upperValue() > 0


def test_each_field_of_a_surface_has_its_style(provider):
    samples = points([(0, 0), (9, 9)], rain=[1.0, 2.0], snow=[100.0, 200.0])
    layer = loaded("idw", {"INPUT": samples, "FIELD": "rain", "FIELDS": ["snow"], "PIXEL_SIZE": 3})
    assert layer.renderer().usesBands() == [1] and layer.styleManager().setCurrentStyle("snow")
    assert layer.renderer().usesBands() == [2] and layer.renderer().classificationMin() == 100


def test_steep_angles_at_the_observers_feet_do_not_take_the_ramp(jobs):
    given = jobs["viewshed"] | {
        "OBSERVERS": points(SITES[:1]),
        "OBSERVER_HEIGHT": 99,
        "OUTPUT_TYPE": 1,
    }
    layer = loaded("viewshed", given)
    angles = read_raster(layer.source()).values
    assert layer.renderer().classificationMin() == np.nanpercentile(angles, 2) // 10 * 10
    assert layer.renderer().classificationMin() > np.nanmin(angles)


def test_distances_load_with_their_unit(provider):
    towns = points([(500_000 + east, 5_000_000) for east in (1500, 1500, 1500, 2500, 9000)])
    well = points([(500_000, 5_000_000)])
    towns.setName("towns")
    well.setName("wells")
    given = {"INPUT": towns, "INPUT_2": well, "UNITS": 2, "MAX_DISTANCE": 5}
    labels = legends("joinbynearest", given)["Joined layer: towns to wells, within 5 km"]
    assert labels == ["1.5 km", "1.5 to 2 km", "2 to 2.5 km", "Not joined"]

    given = {"INPUT": towns, "PIXEL_SIZE": 100, "UNITS": 2}
    layer = loaded("distanceraster", given)
    assert layer.renderer().shader().rasterShaderFunction().legendSettings().suffix() == " km"
    found = legends("distanceraster", given | {"OUTPUT_ALLOCATION": True, "OUTPUT_DIRECTION": True})
    assert {name: labels[0] for name, labels in found.items()} == {
        "Distance: towns": "To the nearest source",
        "Allocation: towns": "Nearest source's feature id",
        "Direction: towns": "Clockwise from north",
    }


def test_only_features_without_a_cluster_add_a_class(provider):
    labels = ["Cluster 0", "Cluster 1"]
    for places, more in (SITES[:9], []), ([*SITES[:9], None], ["Not clustered"]):
        [found] = legends("kmeans", {"INPUT": points(places), "CLUSTERS": 2}).values()
        assert found == labels + more


def drawn(layer, during=None):
    """Return the red, green, blue and alpha that each cell is drawn in."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    if during:
        settings.setIsTemporal(True)
        settings.setTemporalRange(during)
    settings.setOutputSize(QSize(layer.width(), layer.height()))
    settings.setExtent(layer.extent())
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    (job := QgsMapRendererSequentialJob(settings)).start()
    job.waitForFinished()
    image, cells = job.renderedImage(), np.ndindex(layer.height(), layer.width())
    return np.reshape([image.pixelColor(x, y).getRgb() for y, x in cells], (layer.height(), -1, 4))


@pytest.mark.parametrize(("kind", "observers"), [(0, 3), (0, 90), (1, 3), (3, 3), (4, 3)])
def test_hidden_cells_are_transparent(jobs, kind, observers):
    layer = loaded(
        "viewshed", jobs["viewshed"] | {"OUTPUT_TYPE": kind, "OBSERVERS": points(SITES[:observers])}
    )
    values = read_raster(layer.source()).values
    shown = values > 0 if kind in (0, 3) else ~np.isnan(values)
    assert 0 < shown.mean() < 1
    np.testing.assert_array_equal(drawn(layer)[..., 3] > 0, shown)


@pytest.mark.parametrize(
    ("name", "given", "labels"),
    [
        ("ztv", {}, ["Hidden", "1 to 2 tips", "3 to 4 tips"]),
        (
            "viewshed",
            {"OUTPUT_TYPE": 5, "DEM_ERROR": 2, "RUNS": 20},
            ["Hidden in every run", "0 to 5% of runs"],
        ),
        ("viewshed", {"OUTPUT_TYPE": 2}, ["Seen on the ground", "0 to 2 m up"]),
    ],
)
def test_a_legend_has_bands_and_tells_hidden_from_not_analysed(jobs, name, given, labels):
    near = {"MAX_DISTANCE": 200, "OBSERVERS": points(SITES[:3])}
    layer = loaded(name, jobs[name] | given | near)
    legend = layer.renderer().legendSymbologyItems()
    assert [label for label, _ in legend][: len(labels) + 1] == ["Not analysed", *labels]
    values, colours = read_raster(layer.source()).values, drawn(layer)
    kinds = [{*map(tuple, colours[cells])} for cells in (np.isnan(values), values == 0, values > 0)]
    assert len(kinds[0]) == len(kinds[1]) == 1 < len(kinds[2]) < len(legend)
    assert len(set().union(*kinds)) == sum(map(len, kinds))


def test_signal_levels_load_in_bands_of_dbm_and_clear_under_the_threshold(jobs):
    given = {"THRESHOLD_DBM": -95, "MAX_DISTANCE": 200}
    layer = loaded("radiocoverage", jobs["radiocoverage"] | given)
    legend = layer.renderer().legendSymbologyItems()
    assert [text for text, _ in legend][:3] == ["Not analysed", "Under -95 dBm", "-95 to -85 dBm"]
    values, colours = read_raster(layer.source()).values, drawn(layer)
    np.testing.assert_array_equal(colours[..., 3] == 0, values < -95)
    bands = np.nan_to_num((values + 95) // 10, nan=-2).clip(-2, 5)[~(values < -95)]
    pairs = {(band, *colour) for band, colour in zip(bands, colours[~(values < -95)], strict=True)}
    assert len(pairs) == len({pair[1:] for pair in pairs}) == len(set(bands)) > 3


def test_servers_load_by_name_and_receivers_by_level(jobs):
    masts = points(SITES[:3], Name=["Hill", "Moor", "Hill"])
    given = jobs["radiocoverage"] | {"TRANSMITTERS": masts, "OUTPUT": "TEMPORARY_OUTPUT"}
    layer = loaded("radiocoverage", given, "OUTPUT_SERVER")
    names = {kind.value: kind.label for kind in layer.renderer().classes()}
    assert names == {1: "Hill (feature 1)", 2: "Moor", 3: "Hill (feature 3)"}

    given |= {"RECEIVERS": points([*SITES[:90], (0, 0)]), "THRESHOLD_DBM": -100}
    layer, context = loaded("radiocoverage", given, "OUTPUT_RECEIVERS"), QgsRenderContext()
    labels = {kind.symbol().color().name(): kind.label() for kind in layer.renderer().categories()}
    layer.renderer().startRender(context, layer.fields())
    for feature, (level,) in zip(layer.getFeatures(), rows(layer, "level"), strict=True):
        context.expressionContext().setFeature(feature)
        label = labels[layer.renderer().symbolForFeature(feature, context).color().name()]
        low = level and min(level // 10 * 10, -50)
        assert label.startswith("No level" if not low else "Under" if low < -100 else f"{low:g}")
    layer.renderer().stopRender(context)


def frame(start, seconds):
    """Return a frame's time range as the temporal controller makes it."""
    moment = QDateTime.fromString(start, Qt.DateFormat.ISODate)
    return QgsDateTimeRange(moment, moment.addSecs(seconds), True, False)


def test_each_snapshot_shows_at_its_own_time_on_one_ramp(jobs):
    layer = loaded(
        "diffusion", jobs["diffusion"] | {"TIME_UNIT": 1, "START": "2030-06-01T00:00:00"}
    )
    pictures = [
        drawn(layer, frame(f"2030-06-01T{hour:02}:00:00Z", 5 * 3600)) for hour in (5, 10, 15)
    ]
    np.testing.assert_array_equal(pictures[-1], drawn(layer))
    shader = layer.renderer().shader().rasterShaderFunction()
    for band, picture in enumerate(pictures, 1):
        values = read_raster(layer.source(), band).values[40]
        np.testing.assert_allclose(picture[40], [shader.shade(v)[1:] for v in values], atol=1)
    assert (pictures[0] != pictures[1]).any()


def test_a_frame_of_the_controller_shows_each_vehicle_once(jobs):
    given = jobs["traffic"] | {"OUTPUT": "memory:", "START": "2030-06-01T08:00:00"}
    layer = loaded("traffic", given, "OUTPUT_POSITIONS")
    (context := QgsVectorLayerTemporalContext()).setLayer(layer)
    text = layer.temporalProperties().createFilterString(context, frame("2030-06-01T08:00:20Z", 10))
    shown = [(one["second"], one["vehicle"]) for one in layer.getFeatures(text)]
    assert shown == [(20, number + 1) for number in range(96)]


def test_each_band_of_a_ztv_has_a_style(jobs):
    layer, found = loaded("ztv", jobs["ztv"] | {"HUB_HEIGHT": 20}), {}
    assert layer.styleManager().currentStyle() == "Tips"
    for name in layer.styleManager().styles():
        layer.styleManager().setCurrentStyle(name)
        found[name] = *layer.renderer().usesBands(), layer.renderer().legendSymbologyItems()[-1][0]
    assert found == {
        "Tips": (1, "11 to 12 tips"),
        "Hubs": (2, "11 to 12 hubs"),
        "Vertical angle": (3, "Over 10°"),
        "Horizontal angle": (4, "Over 180°"),
    }


def test_a_surface_has_a_ramp_over_its_range(jobs):
    layer = loaded("idw", jobs["idw"])
    values, colours = read_raster(layer.source()).values.ravel(), drawn(layer).reshape(-1, 4)
    renderer = layer.renderer()
    assert (renderer.classificationMin(), renderer.classificationMax()) == (500_000, 500_900)
    ends = [renderer.shader().shade(value)[1:4] for value in (500_000, 500_900)]
    assert ends == [(68, 1, 84), (253, 231, 37)]
    for cell in values.argmin(), values.argmax():
        assert colours[cell] == pytest.approx(renderer.shader().shade(values[cell])[1:], abs=1)


@pytest.mark.parametrize(
    ("name", "field", "count"), [("kmeans", "CLUSTER_ID", 5), ("intervisibility", "visible", 2)]
)
def test_each_class_has_its_own_colour(jobs, name, field, count):
    layer, context = loaded(name, jobs[name]), QgsRenderContext()
    layer.renderer().startRender(context, layer.fields())
    pairs = set()
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        pairs.add(
            (feature[field], layer.renderer().symbolForFeature(feature, context).color().name())
        )
    layer.renderer().stopRender(context)
    assert len(pairs) == len({colour for _, colour in pairs}) == count


@pytest.mark.parametrize("name", ["idwpoints", "krigingpoints"])
def test_estimates_at_points_load_in_classes(jobs, name):
    layer = loaded(name, jobs[name])
    assert len(layer.renderer().legendSymbolItems()) > 3


@pytest.mark.parametrize("name", ["viewshed", "visibilityindex", "ztv"])
def test_a_visibility_raster_names_its_tool(jobs, name):
    assert name in gdal.Open(loaded(name, jobs[name]).source()).GetMetadataItem("TOOL")
