"""Styles, progress, settings, background tasks and repeated runs."""

import gc
import itertools
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRenderContext,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor

from tests import answers
from tests.qgis_helpers import dem_file, points, read_raster, rows

SITES = np.add(np.random.default_rng(0).uniform(0, 900, (3000, 2)), [500_000, 5_000_000])


@pytest.fixture
def jobs(provider, tmp_path):
    """Parameters for each tool."""
    dem = dem_file(tmp_path / "dem.tif", answers.fractal(90, 90))
    many, few = (points(SITES[:n], z=SITES[:n, 0].tolist()) for n in (3000, 12))
    samples = {"INPUT": many, "FIELD": "z"}
    return {
        "buffer": {"INPUT": many},
        "multiringbuffer": {"INPUT": points(SITES[:200]), "RINGS": 2, "SEGMENTS": 4},
        "idw": samples | {"PIXEL_SIZE": 5},
        "idwpoints": samples | {"TARGET": many, "NEIGHBORS": 3},
        "idwcrossvalidation": samples | {"POWERS": "1 2", "NEIGHBORS": "3 4"},
        "viewshed": {"INPUT": dem, "OBSERVERS": points(SITES[:60])},
        "intervisibility": {"INPUT": dem, "OBSERVERS": few, "TARGETS": points(SITES[:200])},
        "visibilityindex": {"INPUT": dem, "DIRECTIONS": 4, "MAX_DISTANCE": 100},
        "ztv": {"INPUT": dem, "STRUCTURES": few, "TIP_HEIGHT": 30},
        "skyline": {"INPUT": dem, "OBSERVERS": few},
        "siting": {"INPUT": dem, "COUNT": 3, "MAX_DISTANCE": 100},
        "distancematrix": {"INPUT": many, "TARGET": few, "NEAREST_POINTS": 2},
        "kmeans": {"INPUT": many},
    }


TOOLS = [
    "buffer",
    "multiringbuffer",
    "idw",
    "idwpoints",
    "idwcrossvalidation",
    "viewshed",
    "intervisibility",
    "visibilityindex",
    "ztv",
    "skyline",
    "siting",
    "distancematrix",
    "kmeans",
]


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"gpu_geoproc:{name}")


def loaded(name, given):
    """The output as the desktop loads it."""
    context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
    given = given | {
        "OUTPUT": QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance())
    }
    result = algorithm(name).run(given, context, feedback)[0]["OUTPUT"]
    gc.collect()
    layer = QgsProcessingUtils.mapLayerFromString(result, context)
    context.layerToLoadOnCompletionDetails(result).postProcessor().postProcessLayer(
        layer, context, feedback
    )
    return context.takeResultLayer(layer.id())


def drawn(layer):
    """Red, green, blue and alpha for each cell."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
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
    assert colours[[values.argmin(), values.argmax()], :3].tolist() == [[68, 1, 84], [253, 231, 37]]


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


def test_every_tool_has_an_icon_and_few_basic_parameters(provider):
    for tool in QgsApplication.processingRegistry().providerById("gpu_geoproc").algorithms():
        assert Path(tool.svgIconPath()).is_file() and tool.tags() and tool.shortDescription()
        basic = [
            p
            for p in tool.parameterDefinitions()
            if not (p.flags() & p.Flag.FlagAdvanced or p.isDestination())
        ]
        assert len(basic) <= 8, tool.name()


@pytest.mark.parametrize("name", TOOLS)
def test_progress_rises_in_steps_and_cancelling_ends_the_run(cpu, jobs, monkeypatch, name):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    feedback, percents = QgsProcessingFeedback(), [0.0]
    feedback.progressChanged.connect(percents.append)
    cpu(name, feedback=feedback, **jobs[name])
    assert percents == sorted(percents) and percents[-1] == 100 and len(percents) > 3

    for moment in {percents[1], percents[len(percents) // 2]}:
        feedback = QgsProcessingFeedback()
        feedback.progressChanged.connect(
            lambda now, f=feedback, at=moment: now >= at and f.cancel()
        )
        with pytest.raises(QgsProcessingException, match="Cancelled"):
            cpu(name, feedback=feedback, **jobs[name])


def test_settings_in_the_options_are_used(cpu, jobs):
    names = "BACKEND", "DEVICES", "THREADS", "MEMORY_MB", "SCHEDULER"
    assert {f"GPU_GEOPROC_{name}" for name in names} <= ProcessingConfig.settings.keys()
    threads = ProcessingConfig.settings["GPU_GEOPROC_THREADS"]
    threads.setValue(3)
    try:
        cpu("buffer", **jobs["buffer"])
    finally:
        threads.setValue(0)
    assert "on 3 thread(s)" in cpu.log


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:3857"])
def test_tools_give_the_same_on_a_cluster(tools, jobs, cluster, monkeypatch, crs):
    """The workers have no QGIS to transform coordinates with."""
    jobs["idw"]["INPUT"].setCrs(QgsCoordinateReferenceSystem(crs))
    jobs["idw"] |= {"METHOD": 2, "NEIGHBORS": 4, "PIXEL_SIZE": 10}
    results = []
    for address in ("", cluster.address):
        monkeypatch.setenv("GPU_GEOPROC_SCHEDULER", address)
        results.append(
            [
                tools.raster(name, **jobs[name]).values
                for name in ("idw", "viewshed", "visibilityindex")
            ]
        )
        results[-1].append(rows(tools("distancematrix", **jobs["distancematrix"])))
        assert ("2 Dask worker(s)" in tools.log) == bool(address)
    for here, there in zip(*results, strict=True):
        np.testing.assert_allclose(there, here, 1e-7)


def test_tools_running_at_once_as_background_tasks(tools, jobs, tmp_path):
    endings = {"idw": "tif", "viewshed": "tif", "buffer": "gpkg", "distancematrix": "gpkg"}
    tasks, done = [], []
    for name, ending in endings.items():
        given = jobs[name] | {
            "OUTPUT": str(tmp_path / f"{name}.{ending}"),
            "BACKEND": 1 if tools.backend == "gpu" else 2,
        }
        held = algorithm(name), given, QgsProcessingContext(), QgsProcessingFeedback()
        tasks.append((QgsProcessingAlgRunnerTask(*held), held))
        tasks[-1][0].executed.connect(lambda succeeded, _: done.append(succeeded))
    for task, _ in tasks:
        QgsApplication.taskManager().addTask(task)
    while len(done) < len(tasks):
        QgsApplication.processEvents()
        threading.Event().wait(0.01)
    assert all(done), [held[3].textLog() for _, held in tasks]
    for name, ending in endings.items():
        read = rows if ending == "gpkg" else lambda path: read_raster(path).values
        alone = tools(name, **jobs[name], OUTPUT=tmp_path / f"alone.{ending}")
        np.testing.assert_allclose(read(tmp_path / f"{name}.{ending}"), read(alone), 1e-7)


@pytest.mark.long
def test_a_hundred_runs_leave_no_memory_threads_or_open_files(tools, jobs, tmp_path):
    def holdings(runs):
        for name in itertools.islice(itertools.cycle(TOOLS), runs):
            ending = "tif" if name in ("idw", "viewshed", "visibilityindex", "ztv") else "gpkg"
            tools(name, **jobs[name], OUTPUT=tmp_path / f"{name}.{ending}")
        gc.collect()
        files = len(list(Path("/proc/self/fd").iterdir()))
        # Python's table of interned strings is one large block, which may move during any run.
        blocks = tracemalloc.take_snapshot().traces if tracemalloc.is_tracing() else ()
        memory = sum(sorted(block.size for block in blocks)[:-1])
        return np.array([memory, threading.active_count(), files])

    holdings(10)
    tracemalloc.start()
    try:
        memory, threads, files = -holdings(10) + holdings(100)
    finally:
        tracemalloc.stop()
    assert memory < 500_000 and threads <= 0 and files <= 0
