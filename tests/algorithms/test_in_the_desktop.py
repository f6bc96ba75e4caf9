"""Dialogs, progress, settings, background tasks and repeated runs."""

import gc
import itertools
import threading
import tracemalloc
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterLayer,
)

from tests.support.qgis_helpers import algorithm, read_raster, rows
from tests.support.tool_jobs import TOOLS


def test_every_tool_has_an_icon_and_few_basic_parameters(provider):
    for tool in QgsApplication.processingRegistry().providerById("gpu_geoproc").algorithms():
        assert Path(tool.svgIconPath()).is_file() and tool.tags() and tool.shortDescription()
        basic = [
            p
            for p in tool.parameterDefinitions()
            if not (p.flags() & (p.Flag.FlagAdvanced | p.Flag.FlagHidden) or p.isDestination())
        ]
        # A table of trips takes four fields and a layer of zones. Roads take four as well.
        assert len(basic) <= (11 if tool.name() in ("traffic", "networkmatrix") else 8), tool.name()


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
            tool = algorithm(name)  # Its parameters live only as long as it does.
            ending = tool.parameterDefinition("OUTPUT").defaultFileExtension()
            tools(name, **jobs[name], OUTPUT=tmp_path / f"{name}.{ending}")
        gc.collect()
        files = len(list(Path("/proc/self/fd").iterdir()))
        # Python's table of interned strings is one large block, which may move during any run.
        blocks = tracemalloc.take_snapshot().traces if tracemalloc.is_tracing() else ()
        memory = sum(sorted(block.size for block in blocks)[:-1])
        return np.array([memory, threading.active_count(), files])

    holdings(len(TOOLS))  # A tool's first run imports its modules.
    tracemalloc.start()
    try:
        memory, threads, files = -holdings(10) + holdings(100)
    finally:
        tracemalloc.stop()
    assert memory < 500_000 and threads <= 0 and files <= 0


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize(
    "name", ["viewshed", "intervisibility", "skyline", "siting", "radiocoverage", "diffusion"]
)
def test_a_raster_is_closed_when_the_run_ends(cpu, jobs, name, is_cancelled):
    """Windows locks an open file, and closing one after QGIS has exited crashes a script."""

    def handles():
        return sum(link.resolve() == dem for link in Path("/proc/self/fd").iterdir())

    dem, feedback = Path(jobs[name]["INPUT"]).resolve(), QgsProcessingFeedback()
    given = jobs[name] | {"INPUT": QgsRasterLayer(str(dem))}
    before, during = handles(), []
    feedback.progressChanged.connect(lambda _: during.append(handles()))
    feedback.progressChanged.connect(lambda _: is_cancelled and feedback.cancel())
    gc.disable()
    try:
        with pytest.raises(QgsProcessingException) if is_cancelled else nullcontext():
            cpu(name, feedback=feedback, **given)
        assert handles() == before < max(during)
    finally:
        gc.enable()
