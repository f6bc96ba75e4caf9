"""What is paid whatever the job: loading the plugin, starting a GPU, and reaching a cluster."""

import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from gpu_geoproc.compute import Job, distance

from .harness import Row, Timing, median
from .inputs import SOUTH, WEST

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


def in_a_fresh_process(code):
    command = [sys.executable, "-c", code]
    times = [float(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for _ in range(3)]
    return Timing(statistics.median(times), 0, None)


def loading(bench):
    yield Row("loading the plugin", in_a_fresh_process(LOADING))
    if bench.backend == "gpu":
        yield Row("a first job on the GPU, kernels cached", in_a_fresh_process(STARTING))


def small_jobs(bench):
    """Automatic against the better back end, with the GPU already started."""
    inputs = bench.inputs

    def given(tool, count):
        if tool == "viewshed":
            side = int((100 * count) ** 0.5)
            return {
                "INPUT": inputs.dem(side, side),
                "OBSERVER": f"{WEST + 5 * side},{SOUTH + 5 * side}",
            }
        return {
            "buffer": {"INPUT": inputs.lonlat_points(count), "DISTANCE": 1000},
            "idw": {
                "INPUT": inputs.points(count),
                "FIELD": "value",
                "PIXEL_SIZE": 3e3 / count**0.5,
            },
            "distancematrix": {
                "INPUT": inputs.points(count),
                "TARGET": inputs.points(count, seed=1),
                "NEAREST_POINTS": 1,
            },
            "kmeans": {"INPUT": inputs.points(count)},
        }[tool]

    for tool in ("buffer", "idw", "viewshed", "distancematrix", "kmeans"):
        output, rows = "small.tif" if tool in ("idw", "viewshed") else "small.gpkg", []
        for count in (10, 100, 1000, 10_000, 100_000):
            choices = (0, 2, 1) if bench.backend == "gpu" else (0, 2)
            automatic, *fixed = (
                bench.tool(tool, output, BACKEND=n, **given(tool, count)) for n in choices
            )
            seconds = " and ".join(f"{timing.seconds:.3g}" for timing in fixed)
            work = f"{tool}, size {count:,}: Automatic took {automatic.result['BACKEND_USED']}"
            better = min(timing.seconds for timing in fixed)
            rows.append(Row(work, automatic, f"the better of CPU and GPU ({seconds})", better))
        yield from rows


def cluster(bench):
    """Two workers on this computer, given next to nothing to compute."""
    from tests.clusters import Cluster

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
