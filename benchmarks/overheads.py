"""What is paid whatever the job: loading the plugin, starting a GPU, and reaching a cluster."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from gpu_geoproc.compute import Job, distance
from gpu_geoproc.runtime.version import PACKAGE

from .harness import Row, Timing, median
from .inputs import SIDE, SOUTH, WEST

LOADING = """
import os, time
from qgis.core import QgsApplication
application = QgsApplication([], False)
import processing
started = time.perf_counter()
import gpu_geoproc
gpu_geoproc.classFactory(None).initGui()
print(time.perf_counter() - started, flush=True)
os._exit(0)
"""
STARTING = """
import time
from gpu_geoproc.compute import Job, distance
started = time.perf_counter()
distance.matrix([[0, 0]], [[3, 4]], job=Job("gpu"))
print(time.perf_counter() - started)
"""
FIRST_JOB = """
import json, os, sys, time
from qgis.core import QgsApplication
application = QgsApplication([], False)
application.initQgis()
import gpu_geoproc, processing
(plugin := gpu_geoproc.classFactory(None)).initProcessing()
started = time.perf_counter()
result = processing.run(f"gpu_geoproc:{sys.argv[1]}", json.loads(sys.argv[2]))
print(json.dumps([time.perf_counter() - started, result]), flush=True)
os._exit(0)
"""
# On both sides of where Automatic turns to a GPU that is not yet started. Circles of one
# radius stay on the CPU.
_COLD_SIZES = {
    "geodesic circles": (300_000,),
    "geodesic lines": (2000, 20_000),
    "idw": (20_000, 100_000),
    "viewshed": (100_000, 400_000),
    "nearest": (300_000, 2_000_000),
    "kmeans": (100_000, 300_000),
}


def in_a_fresh_process(code, folder=None, runs=3):
    command, environment = (
        [sys.executable, "-c", code],
        os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
    )
    options = {"stderr": subprocess.DEVNULL, "cwd": folder, "env": environment if folder else None}
    times = [float(subprocess.check_output(command, **options)) for _ in range(runs)]
    return Timing(statistics.median(times), 0, None)


def loading(bench):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(PACKAGE, Path(folder, PACKAGE.name), ignore=shutil.ignore_patterns("*.pyc"))
        first = in_a_fresh_process(LOADING, folder, 1)
        yield Row("loading the plugin", in_a_fresh_process(LOADING, folder))
        yield Row("the first time, when Python compiles it", first)
    if bench.backend == "gpu":
        yield Row("a first job on the GPU, kernels cached", in_a_fresh_process(STARTING))


def _sized(inputs, case, size):
    """Return a tool, its output's name and its parameters. Rasters have 100 x `size` cells."""
    side = int((100 * size) ** 0.5)
    if case == "viewshed":
        centre = f"{WEST + 5 * side},{SOUTH + 5 * side}"
        return case, "small.tif", {"INPUT": inputs.dem(side, side), "OBSERVER": centre}
    if case == "idw":
        given = {"INPUT": inputs.points(size), "FIELD": "value", "PIXEL_SIZE": SIDE / side}
        return case, "small.tif", given
    if case == "geodesic circles":
        return "buffer", "small.gpkg", {"INPUT": inputs.lonlat_points(size), "DISTANCE": 1000}
    if case == "geodesic lines":
        return "buffer", "small.gpkg", {"INPUT": inputs.lines(size, 30, True), "DISTANCE": 30}
    given = {"INPUT": inputs.points(size)}
    if case == "nearest":
        given |= {"TARGET": inputs.points(size, seed=1), "NEAREST_POINTS": 1}
        return "distancematrix", "small.gpkg", given
    return "kmeans", "small.gpkg", given


def _against_the_better(case, size, automatic, cpu, gpu):
    work = f"{case}, size {size:,}: Automatic took {automatic.result['BACKEND_USED']}"
    return Row(work, automatic, f"the better of CPU, {cpu:.3g}, and GPU, {gpu:.3g}", min(cpu, gpu))


def small_jobs(bench):
    """Compare Automatic with the better back end, with the GPU already started."""
    for case in _COLD_SIZES if bench.backend == "gpu" else ():
        for size in (10, 100) if case == "geodesic lines" else (10, 100, 1000, 10_000):
            tool, output, given = _sized(bench.inputs, case, size)
            automatic, gpu, cpu = (bench.tool(tool, output, BACKEND=n, **given) for n in range(3))
            yield _against_the_better(case, size, automatic, cpu.seconds, gpu.seconds)


def cold_jobs(bench):
    """Compare Automatic with the better back end on a process's first job, run once."""

    def first_job(tool, output, given, backend):
        Path(bench.path(output)).unlink(missing_ok=True)
        parameters = json.dumps(given | {"OUTPUT": bench.path(output), "BACKEND": backend})
        command = [sys.executable, "-c", FIRST_JOB, tool, parameters]
        seconds, result = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        return Timing(seconds, 0, result)

    for case, sizes in _COLD_SIZES.items() if bench.backend == "gpu" else ():
        for size in sizes:
            job = _sized(bench.inputs, case, size)
            automatic = first_job(*job, 0)
            if automatic.result["BACKEND_USED"] == "cuda":
                cpu, gpu = first_job(*job, 2), automatic
            else:
                cpu, gpu = automatic, first_job(*job, 1)
            yield _against_the_better(case, size, automatic, cpu.seconds, gpu.seconds)


def cluster(bench):
    """Time two Dask workers on this computer that have next to nothing to compute."""
    from tests.support.clusters import Cluster

    def rows_of(count, columns, address):
        # With a tiny budget, each row is a piece.
        with closing(Job(bench.backend, scheduler=address, memory_mb=1e-6)) as job:
            return distance.matrix(np.zeros((count, 2)), np.ones((columns, 2)), job=job).sum()

    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as running:
        for work, count, columns in (
            ("connecting, and one piece", 1, 1),
            ("200 empty pieces", 200, 1),
            ("50 pieces that each return 8 MB", 50, 1_000_000),
        ):
            there, here = (
                median(lambda a=address, n=count, m=columns: rows_of(n, m, a), warm_up=True)
                for address in (running.address, "")
            )
            assert there.result == here.result
            yield Row(f"Dask: {work}", there, "without a cluster", here.seconds)
