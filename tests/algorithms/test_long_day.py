"""One QGIS runs every tool in every way, and each result is that of a fresh process.

DAY_SEEDS=20 makes it a long week."""

import os
import threading
from contextlib import closing

import numpy as np
import pytest
import shapely
from processing.gui import AlgorithmExecutor
from pyproj import CRS, Transformer
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeatureRequest,
    QgsGenericNumericTransformer,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsProperty,
    QgsVectorLayer,
)

from gpu_geoproc.provider import TOOLS
from tests.support import desktop, long_day
from tests.support.qgis_helpers import algorithm, column, points, read_raster, shapes, vector

WAYS = ["main", "task", "batch", "iterating", "model", "selection", "assistant", "in place"]


@pytest.fixture(autouse=True)
def in_a_desktop(provider, qgis_new_project, monkeypatch):
    # Iterating would load its results into pytest-qgis's stub of a window.
    monkeypatch.setattr(AlgorithmExecutor, "handleAlgorithmResults", lambda *_: True)
    with desktop.short_lived_workers():
        yield


@pytest.fixture(scope="module")
def fresh():
    with closing(long_day.FreshProcesses()) as processes:
        yield processes


def assistant(field, *scale):
    formula = QgsProperty.fromField(field)
    formula.setTransformer(QgsGenericNumericTransformer(*scale))
    return formula


def ways_for(tool, layer, setting):
    lacking = set() if tool in ("buffer", "multiringbuffer") else {"in place"}
    lacking |= set() if layer else {"iterating", "selection"}
    lacking |= set() if setting else {"assistant"}
    return [way for way in WAYS if way not in lacking]


def done(way, tool, job, folder, fresh, backend, random):
    """Return what this way of running gives here, and what a plain call gives in a new process."""
    name, setting, given = job
    plain = given
    given = plain | {"BACKEND": 1 if backend == "gpu" else 2}
    only = from_field = None
    definition = (held := algorithm(tool)).parameterDefinition("OUTPUT")
    output = folder / ("result.gpkg" if definition.type() == "sink" else "result.tif")
    del held
    call = desktop.on_the_main_thread if random.random() < 0.4 else desktop.as_a_task
    if way == "main":
        found = desktop.on_the_main_thread(tool, given)
    elif way == "task":
        found = desktop.as_a_task(tool, given)
    elif way == "batch":
        found = desktop.as_a_task(tool, desktop.batch_row(tool, given, output))
    elif way == "iterating":
        log = desktop.iterating(tool, given | {name: f"{given[name]}|subset=fid < 3"}, name, output)
        found, only = str(output.with_stem("result_1")), (name, 2)
        assert output.with_stem("result_0").exists(), log
    elif way == "model":
        found = desktop.in_a_model(tool, given, name)
    elif way == "selection":
        layer = QgsProject.instance().addMapLayer(QgsVectorLayer(given[name]))
        layer.selectByIds([2, 3, 7, 11])
        found = call(tool, given | {name: QgsProcessingFeatureSourceDefinition(layer.id(), True)})
        plain = plain | {name: f"{given[name]}|subset=fid IN (2, 3, 7, 11)"}
    elif way == "assistant":
        found, from_field = call(tool, given | {setting: assistant("z", 1, 4, 10, 40)}), setting
    else:
        copy = QgsVectorLayer(given["INPUT"]).materialize(QgsFeatureRequest())
        found = shapely.get_coordinates(shapes(desktop.in_place(tool, given, copy)))
        return ([found], []), ([fresh.do(tool, plain, backend)[0][1]], [])
    return long_day.values_of(found), fresh.do(tool, plain, backend, only, from_field)


def assert_transforms_work(crs, origin):
    """Check that QGIS itself still transforms to the geographic CRS that the tools have made."""
    reference = CRS.from_user_input(crs.removeprefix("PROJ:"))
    geographic = reference.geodetic_crs
    expected = Transformer.from_crs(reference, geographic, always_xy=True).transform(*origin)
    ends = map(QgsCoordinateReferenceSystem, (crs, f"WKT:{geographic.to_wkt()}"))
    found = QgsCoordinateTransform(*ends, QgsProject.instance()).transform(QgsPointXY(*origin))
    assert (found.x(), found.y()) == pytest.approx(expected, abs=1e-8)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(int(os.environ.get("DAY_SEEDS", 1))))
def test_a_long_day(tools, tmp_path, fresh, seed):
    random, places = np.random.default_rng(seed), list(long_day.ORIGINS)
    jobs = [
        long_day.jobs_on(long_day.make_data(tmp_path / str(n), crs)) for n, crs in enumerate(places)
    ]
    assert {*jobs[0], "diagnostics", "install"} == {tool.NAME for tool in TOOLS}
    day = [("buffer", way) for way in WAYS]
    for tool, job in jobs[0].items():
        day += [(tool, way) for way in random.choice(ways_for(tool, *job[:2]), 2, replace=False)]
    for step in random.permutation(len(day)):
        (tool, way), place = day[step], random.integers(len(places))
        if random.random() < 0.15:
            desktop.cancelled(tool, jobs[place][tool][2])
        (folder := tmp_path / f"step {step}").mkdir()
        found, expected = done(way, tool, jobs[place][tool], folder, fresh, tools.backend, random)
        what = f"{tool}, {way}, {places[place]}"
        assert found[1] == expected[1], what
        for ours, theirs in zip(found[0], expected[0], strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-12, err_msg=what)
        if random.random() < 0.3:
            desktop.pause()
    desktop.pause()
    for crs, origin in long_day.ORIGINS.items():
        assert_transforms_work(crs, origin)


@pytest.mark.parametrize(
    ("crs", "origin"), [("EPSG:2154", (7e5, 66e5)), ("EPSG:28992", (155e3, 463e3))]
)
def test_a_task_then_the_main_thread_then_a_pause(crs, origin):
    given = {"INPUT": points([origin], crs), "DISTANCE": 100, "METHOD": 2, "TOLERANCE": 0.1}
    areas = [
        shapes(call("zones", given))[0].area
        for call in (desktop.as_a_task, desktop.on_the_main_thread)
    ]
    desktop.pause()
    assert_transforms_work(crs, origin)
    areas.append(shapes(desktop.as_a_task("zones", given))[0].area)
    assert areas == pytest.approx([np.pi * 100**2] * 3, 5e-3)


def expire(*codes):
    """Make CRSs expire, as another tool's task and a redrawn map do together. Return the first."""
    QgsCoordinateReferenceSystem.invalidateCache()
    made, used, crss = threading.Event(), threading.Event(), []

    def other_tool():
        crss.extend(map(QgsCoordinateReferenceSystem, codes))
        made.set()
        used.wait()

    (thread := threading.Thread(target=other_tool)).start()
    made.wait()
    assert QgsCoordinateTransform(*crss, QgsProject.instance()).isValid()
    used.set()
    thread.join()
    for _ in range(500):  # Qt cleans up after a thread a moment after Python sees it end.
        if not crss[0].toWkt():
            return crss[0]
        threading.Event().wait(0.01)
    return pytest.skip("this QGIS keeps a CRS when its thread ends")


def test_a_layer_whose_crs_has_expired_gets_it_back():
    (layer := points([(26e5, 12e5)])).setCrs(expire("EPSG:2056", "EPSG:4150"))
    found = desktop.as_a_task("buffer", {"INPUT": layer, "DISTANCE": 100, "METHOD": 2})
    assert shapes(found)[0].bounds == pytest.approx((2599900, 1199900, 2600100, 1200100), abs=0.01)
    assert_transforms_work("EPSG:2056", (26e5, 12e5))


def test_an_extent_whose_crs_has_expired_is_still_transformed():
    expire("EPSG:3006", "EPSG:25832")
    given = {"INPUT": points([(9e5, 65e5)], "EPSG:25832"), "PIXEL_SIZE": 100}
    given["EXTENT"] = "500000,501000,6500000,6501000 [EPSG:3006]"
    west = read_raster(desktop.as_a_task("distanceraster", given)).transform[0]
    expected = Transformer.from_crs(3006, 25832, always_xy=True).transform(500_000, 6_501_000)
    assert west == pytest.approx(expected[0], abs=0.01)


@pytest.mark.parametrize("values", [[10, 40, 25, None], ["10", "40", "25,0", ""]])
def test_the_assistant_scales_a_field(cpu, values):
    layer = points([(0, 0)] * 4, size=values)
    found = cpu("buffer", INPUT=layer, DISTANCE=assistant("size", 10, 40, 100, 400, 7))
    assert shapely.bounds(shapes(found))[:, 2].tolist() == [100, 400, 250, 7]


def test_a_batch_row_skips_the_outputs_that_are_left_blank(tmp_path):
    data = long_day.make_data(tmp_path / "data", "EPSG:27700")
    for tool, (_, _, given) in long_day.jobs_on(data).items():
        held = algorithm(tool)
        if len(held.destinationParameterDefinitions()) > 1:
            (folder := tmp_path / tool).mkdir()
            output = folder / (
                "a.gpkg" if held.parameterDefinition("OUTPUT").type() == "sink" else "a.tif"
            )
            assert desktop.as_a_task(tool, desktop.batch_row(tool, given, output)) == str(output)
            assert list(folder.iterdir()) == [output]


def test_a_refusal_in_place_keeps_the_unsaved_edits():
    layer = vector("Polygon", ["POLYGON ((0 0, 9 0, 9 9, 0 0))"], n=[1])
    feedback = QgsProcessingFeedback()
    with pytest.raises(QgsProcessingException):
        desktop.in_place("buffer", {"SIDE": 1}, layer)
    assert layer.startEditing() and layer.changeAttributeValue(1, 0, 5)
    desktop.in_place("buffer", {"SIDE": 1}, layer, feedback)
    assert (
        "Only lines have a left" in feedback.textLog()
        and "No feature was changed" in feedback.textLog()
    )
    assert column(layer, "n") == [5] and shapes(layer)[0].area == 40.5
    layer.rollBack()
