"""Dialogs, fields, legends and names say what is measured, and in which unit."""

import gc
import re
import weakref

import numpy as np
import processing
import pytest
from processing.gui import AlgorithmExecutor, Postprocessing
from processing.gui.AlgorithmDialog import AlgorithmDialog
from qgis.core import (
    QgsApplication,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsProperty,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from gpu_geoproc.layers.styles import breaks
from tests.support import answers, desktop
from tests.support.qgis_helpers import algorithm, column, points, vector
from tests.support.tool_jobs import SITES

HOME = 500_000, 5_000_000
NEAR, FAR = "#440154", "#fde725"
US_FOOT = 1200 / 3937


@pytest.fixture
def project(provider, monkeypatch):
    monkeypatch.setattr(Postprocessing, "iface", None)
    yield QgsProject.instance()
    QgsProject.instance().clear()


def load(tool, output="OUTPUT", **given):
    """Run a tool as its dialog does, and return the layer that the project gains."""
    project, context = QgsProject.instance(), desktop.new_context()
    before = set(project.mapLayers())
    given[output] = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    algorithm(tool).run(given, context, QgsProcessingFeedback(), {}, False)
    assert Postprocessing.handleAlgorithmResults(algorithm(tool), context)
    (key,) = set(project.mapLayers()) - before
    return project.mapLayer(key)


def named(layer, name):
    layer.setName(name)
    return layer


@pytest.fixture
def open_dialog(project, monkeypatch):
    monkeypatch.setattr("processing.gui.ParametersPanel.iface", None)
    dialogs = []

    def opened(name):
        tool = algorithm(name).create()
        dialogs.append(tool.createCustomParametersWidget(parent=None) or AlgorithmDialog(tool))
        QgsApplication.processEvents()
        return dialogs[-1]

    yield opened
    for dialog in dialogs:
        sip.delete(dialog)


def label(dialog, name):
    return dialog.mainWidget().wrappers[name].wrappedLabel().text().removesuffix(" [optional]")


def test_the_dialog_names_the_unit_that_the_run_measures_in(project, open_dialog):
    metres = {"metres": 1, "feet": US_FOOT, "kilometres": 1000}
    cases = [
        ("EPSG:4326", (10, 60), {}, "metres"),
        ("EPSG:3857", (1e6, 8.4e6), {}, "metres"),
        ("EPSG:32633", HOME, {}, "metres"),
        ("EPSG:2229", (6.5e6, 1.85e6), {}, "feet"),
        ("EPSG:2229", (6.5e6, 1.85e6), {"METHOD": 2}, "metres"),
        ("EPSG:2229", (6.5e6, 1.85e6), {"UNITS": 2}, "kilometres"),
    ]
    layers = [project.addMapLayer(points([place], crs)) for crs, place, *_ in cases]
    dialog = open_dialog("buffer")
    for layer, (_, _, given, unit) in zip(layers, cases, strict=True):
        dialog.setParameters({"INPUT": layer.id(), "DISTANCE": 50, "METHOD": 0, "UNITS": 0} | given)
        assert label(dialog, "DISTANCE") == f"Distance ({unit})"
        circle = processing.run("gpu_geoproc:buffer", values(dialog))["OUTPUT"]
        ends = [lonlat(each, layer.crs()) for each in (layer, circle)]
        radii = answers.distances(*ends, "geodesic")
        assert radii.max() == pytest.approx(50 * metres[unit], 0.01)


def values(dialog):
    return dialog.createProcessingParameters() | {"OUTPUT": "memory:"}


def lonlat(layer, crs):
    from pyproj import Transformer

    vertices = [(v.x(), v.y()) for v in next(layer.getFeatures()).geometry().vertices()]
    transformer = Transformer.from_crs(crs.authid(), "EPSG:4326", always_xy=True)
    return np.transpose(transformer.transform(*np.transpose(vertices).tolist()))


def test_a_grids_dialog_follows_the_output_crs(project, open_dialog):
    samples = project.addMapLayer(points([(10, 60)], "EPSG:4326", z=[1.0]))
    project.addMapLayer(bare := points([(1, 1)], "", z=[1.0]))
    dialog = open_dialog("idw")
    for given, radius, pixel in (
        ({"INPUT": samples.id()}, "metres", "degrees on the map"),
        ({"METHOD": 1}, "degrees", "degrees on the map"),
        ({"INPUT": bare.id()}, "in the distance units", "in the CRS's units"),
        ({"TARGET_CRS": "EPSG:2229"}, "feet", "feet on the map"),
    ):
        dialog.setParameters(given)
        assert label(dialog, "RADIUS") == f"Search radius ({radius})"
        assert label(dialog, "PIXEL_SIZE") == f"Pixel size ({pixel})"
    choice = dialog.mainWidget().wrappers["UNITS"].wrappedWidget()
    assert choice.currentText() == "Automatic: feet (US survey)"


def test_every_length_has_its_unit_in_its_title(provider):
    """The modeler, the batch dialog and qgis_process show the title as it is."""
    length = re.compile("DISTANCES?$|RADIUS|RANGE|TOLERANCE|PIXEL|CUTOFF|SMOOTHING|HEIGHT|SPACING")
    for tool in QgsApplication.processingRegistry().providerById("gpu_geoproc").algorithms():
        units = tool.parameterDefinition("UNITS")
        for one in filter(lambda one: length.search(one.name()), tool.parameterDefinitions()):
            unit = "(m)" if units is None else "(in the distance units)"
            unit = "(in the CRS's units)" if one.name() == "PIXEL_SIZE" else unit
            if one.name() == "TOLERANCE" and tool.parameterDefinition("NETWORK"):
                unit = "(m)"  # The roads' settings mean the same as in traffic.
            assert one.description().endswith(unit), (tool.name(), one.name())
            if "distance units" in unit and not one.flags() & one.Flag.FlagAdvanced:
                assert not units.flags() & units.Flag.FlagAdvanced, tool.name()


def aliases(result):
    layer = QgsVectorLayer(result) if isinstance(result, str) else result
    return {field.name(): field.alias() for field in layer.fields() if field.alias()}


@pytest.mark.parametrize("output", ["memory:", "a.gpkg"])
@pytest.mark.parametrize(
    ("tool", "given", "units"),
    [
        ("multiringbuffer", {"UNITS": 3}, {"distance": "ft"}),
        ("distancematrix", {"UNITS": 2, "BEARING": True}, {"Distance": "km", "Bearing": "°"}),
        ("distancematrix", {"MATRIX_TYPE": 1}, {"1": "m"}),
        ("distancematrix", {"MATRIX_TYPE": 2, "UNITS": 5}, {"MEAN": "NM", "MAX": "NM"}),
        ("intervisibility", {"FREQUENCY_MHZ": 900}, {"clearance": "m", "path_loss": "dB"}),
        ("skyline", {"STEP": 90}, {"altitude": "°", "distance": "m"}),
        ("siting", {}, {"added": "m²", "elevation": "m"}),
        ("traffic", {}, {"speed": "km/h", "delay": "s"}),
    ],
)
def test_a_field_has_its_unit(jobs, tmp_path, output, tool, given, units):
    path = output if output == "memory:" else str(tmp_path / output)
    result = processing.run(f"gpu_geoproc:{tool}", jobs[tool] | given | {"OUTPUT": path})["OUTPUT"]
    assert aliases(result).items() >= {(name, f"{name} ({unit})") for name, unit in units.items()}


@pytest.mark.parametrize("ending", ["", ".gpkg"])
def test_each_field_keeps_its_own_unit_along_a_chain(provider, tmp_path, ending):
    def run(tool, step, **given):
        output = str(tmp_path / f"{step}{ending}") if ending else "memory:"
        return processing.run(tool, given | {"OUTPUT": output})["OUTPUT"]

    town, well = points([(HOME[0] + 1500, HOME[1])]), points([HOME])
    first = run("gpu_geoproc:joinbynearest", 1, INPUT=town, INPUT_2=well, UNITS=2)
    given = {"INPUT_2": first, "FIELDS_TO_COPY": ["distance"], "PREFIX": "its_"}
    second = run("gpu_geoproc:joinbynearest", 2, INPUT=first, UNITS=3, **given)
    assert aliases(second) == {
        "distance": "distance (km)",
        "its_distance": "its_distance (km)",
        "distance_2": "distance_2 (ft)",
    }
    third = run("native:extractbyexpression", 3, INPUT=second, EXPRESSION='"distance" = 1.5')
    assert column(QgsVectorLayer(third) if ending else third, "distance") == [1.5]


def is_round(number, digits=3):
    return float(f"{number:.{digits}g}") == number


def test_breaks_are_round_and_span_the_values():
    random = np.random.default_rng(0)
    for scale in 10.0 ** random.uniform(-8, 12, 300):
        values = scale * (random.lognormal(0, random.uniform(0.3, 3), 200) - random.integers(2))
        limits = breaks.rounded(np.quantile(values, np.linspace(0, 1, 6)).tolist())
        counts, _ = np.histogram(values, limits)
        assert len(counts) == 5 and counts.sum() == 200 and counts.min() >= 5
        assert all(is_round(limit, 5 if values.min() < 0 else 2) for limit in limits)
        stops = breaks.even(values.min(), values.max())
        assert all(map(is_round, stops)) and np.ptp(values) > 0.55 * np.ptp(stops)
        assert stops[0] <= np.sort(values)[1] and stops[-1] >= np.sort(values)[-2]


@pytest.mark.parametrize(
    ("limits", "are_whole", "expected"),
    [
        ([0, 0, 0, 1, 3.4, 41], True, [0, 0, 1, 3, 50]),
        ([1234.5678] * 6, False, [1200, 1250]),
        ([0.1 + 0.2, 0.3000000001, 0.3000000001], False, [0.3, 0.31]),
        ([0, 0.5, np.nextafter(0.9, 1)], False, [0, 0.5, 1]),
        ([0] * 6, False, [0, 0]),
    ],
)
def test_breaks_among_equal_values(limits, are_whole, expected):
    assert breaks.rounded(limits, are_whole) == expected


def colours_by_distance(layer, field):
    renderer, context, found = layer.renderer().clone(), QgsRenderContext(), []
    context.expressionContext().setFields(layer.fields())
    renderer.startRender(context, layer.fields())
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        symbol = renderer.symbolsForFeature(feature, context)[0]
        if feature[field]:
            found.append((abs(feature[field]), symbol.color().name()))
    renderer.stopRender(context)
    return [colour for _, colour in sorted(found)]


def test_near_is_one_colour_and_classes_are_round_in_every_distance_result(project):
    towns, well = points(SITES[:300], reach=(SITES[:300, 0] % 97).tolist()), points([HOME])
    field = vector("Polygon", ["POLYGON ((5e5 0, 501000 0, 501000 1000, 5e5 1000, 5e5 0))"])
    pairs = {"INPUT": towns, "TARGET": well}
    for tool, name, given in (
        ("joinbynearest", "distance", {"INPUT": towns, "INPUT_2": well, "MAX_DISTANCE": 900}),
        ("distancematrix", "Distance", pairs | {"MAX_DISTANCE": 900}),
        ("distancematrix", "MEAN", pairs | {"MATRIX_TYPE": 2}),
        ("multiringbuffer", "distance", {"INPUT": well, "RINGS": 3, "DISTANCE": 50}),
        ("multiringbuffer", "distance", {"INPUT": field, "RINGS": 20, "DISTANCE": -7}),
        ("multiringbuffer", "distance", {"INPUT": towns, "DISTANCE": by_field("reach")}),
    ):
        layer = load(tool, **given)
        colours = colours_by_distance(layer, name)
        assert (colours[0], colours[-1]) == (NEAR, FAR), tool
        for text in (item.label() for item in layer.renderer().legendSymbolItems()):
            numbers = [float(n.replace(",", "")) for n in re.findall(r"[\d,.]+", text)]
            assert all(is_round(number, 2) for number in numbers), text
            assert text.endswith(" m") == bool(numbers)

    inward = load("multiringbuffer", INPUT=field, RINGS=2, DISTANCE=-50).renderer().categories()
    assert [kind.label() for kind in inward] == ["To -50 m", "To -100 m", "Farther inside"]
    assert inward[0].symbol().color().name() == NEAR
    raster = load("distanceraster", INPUT=well, EXTENT="5e5,500777,5e6,5000777", PIXEL_SIZE=37)
    stops = raster.renderer().shader().rasterShaderFunction().colorRampItemList()
    assert [stop.value for stop in stops] == [*range(0, 1201, 200)]
    assert (stops[0].color.name(), stops[-1].color.name()) == (NEAR, FAR)


def by_field(name):
    return QgsProperty.fromField(name)


def test_counts_and_signal_levels_break_at_round_numbers(project, jobs):
    def labels(layer: QgsRasterLayer):
        return [text for text, _ in layer.renderer().legendSymbologyItems()][2:4]

    row = points([(HOME[0] + east, HOME[1]) for east in range(50)])
    crowds = load("nearbysummary", INPUT=row, TARGET=row, DISTANCE=20).renderer().ranges()
    spans = [[*map(int, re.findall(r"\d+", span.label()))] for span in crowds]
    assert [span[0] for span in spans[1:]] == [span[-1] + 1 for span in spans[:-1]] != []
    turbines = {"STRUCTURES": points(SITES[:47]), "MAX_DISTANCE": 50}
    assert labels(load("ztv", **jobs["ztv"] | turbines)) == ["1 to 10 tips", "11 to 20 tips"]
    radio = jobs["radiocoverage"] | {"THRESHOLD_DBM": -97.3, "MAX_DISTANCE": 50}
    assert labels(load("radiocoverage", **radio)) == ["-97.3 to -85 dBm", "-85 to -75 dBm"]


def test_buffers_of_one_layer_are_named_apart(project):
    road = vector("LineString", ["LINESTRING (500000 0, 500100 0)"], width=[7.0])
    for given, name in (
        ({}, "10 m round roads"),
        ({"DISTANCE": 1500}, "1,500 m round roads"),
        ({"UNITS": 3}, "10 ft round roads"),
        ({"SIDE": 1}, "10 m left of roads"),
        ({"DISSOLVE": True, "END_CAP_STYLE": 1}, "10 m round roads, flat ends, dissolved"),
        ({"DISSOLVE_FIELDS": ["width"]}, "10 m round roads, merged by width"),
        ({"DISTANCE": by_field("width")}, "[width] m round roads"),
        ({"DISTANCE": QgsProperty.fromExpression("width / 2")}, "[width / 2] m round roads"),
        ({"SEGMENTS": 9, "DISSOLVE": False, "DISSOLVE_FIELDS": []}, "10 m round roads (2)"),
    ):
        assert load("buffer", INPUT=named(road, "roads"), **given).name() == f"Buffered: {name}"


def test_a_named_run_lets_go_of_its_input_at_once(project):
    """A layer that waits for the garbage collector can outlive QGIS, and crash a script's exit."""
    gc.disable()
    try:
        held = weakref.ref(well := points([HOME]))
        load("buffer", INPUT=well)
        del well
        assert held() is None
    finally:
        gc.enable()


def test_other_tools_name_the_settings_that_were_changed(project, jobs):
    wells = named(points(SITES[:9], z=SITES[:9, 0].tolist()), "wells")
    sight = {"INPUT": jobs["viewshed"]["INPUT"], "OBSERVERS": wells, "TARGET_HEIGHT": 0}
    for tool, given, name in (
        ("multiringbuffer", {"DISTANCES": "250 1000"}, "250 / 1,000 m round wells"),
        ("heatmap", {"RADIUS": 0.2, "UNITS": 2, "PIXEL_SIZE": 50}, "wells, radius 0.2 km"),
        ("idw", {"FIELD": "z", "DISTANCE_COEFFICIENT": 3, "PIXEL_SIZE": 50}, "z, power 3"),
        ("nearbysummary", {"TARGET": wells}, "count of wells within 1,000 m of wells"),
        ("viewshed", sight | {"OBSERVER_HEIGHT": 30}, "wells, from 30 m up"),
    ):
        assert load(tool, **{"INPUT": wells} | given).name().partition(": ")[2] == name


@pytest.mark.parametrize(
    ("tool", "parameter", "given", "names"),
    [
        ("buffer", "INPUT", "", [f"Buffered: 10 m round {n}" for n in ("Ely", "Ely (2)", "Rye")]),
        ("buffer", "INPUT", "Near", ["Near", "Near (2)", "Near (3)"]),
        ("idwpoints", "TARGET", "", [f"Estimated: z, {n}" for n in ("Ely", "Ely (2)", "Rye")]),
    ],
)
def test_each_step_of_an_iteration_has_its_own_name(project, tool, parameter, given, names):
    towns = points(SITES[:3], z=[1.0, 2.0, 3.0], name=["Ely", "Rye", "Ely"])
    output = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    output.destinationName = given
    values = {"INPUT": towns, parameter: towns, "OUTPUT": output}
    values |= {"FIELD": "z"} if tool == "idwpoints" else {}
    arguments = values, parameter, desktop.new_context(), QgsProcessingFeedback()
    assert AlgorithmExecutor.executeIterating(algorithm(tool), *arguments)
    assert sorted(layer.name() for layer in project.mapLayers().values()) == names
