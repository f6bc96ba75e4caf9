"""A real Dask scheduler and workers, each a process of its own on loopback, without QGIS."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import distributed

from gpu_geoproc.runtime.native import compilers, library
from tests.support import wine_clock

ROOT = Path(__file__).parents[2]
WITHOUT_QGIS = f"""
import runpy, sys
sys.modules.update(qgis=None, osgeo=None)
kept = runpy.run_path({wine_clock.__file__!r})
from dask.cli import run_cli
run_cli()
"""
ON_LOOPBACK = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"


class Cluster:
    def __init__(self, folder, workers=2):
        self._folder, self.processes = folder, []
        card = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", "--scheduler-file", card)
        wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)
        self.workers = [self._start_worker(ROOT) for _ in range(workers)]
        wait_until(lambda: len(self.client.nthreads()) == workers)

    def add_worker(self, package=ROOT):
        before = len(self.client.nthreads())
        self._start_worker(package)
        wait_until(lambda: len(self.client.nthreads()) > before)

    def _start_worker(self, package):
        options = "--no-nanny", "--nthreads=1", "--memory-limit=0"
        return self._start("worker", self.address, *options, package=package)

    def _start(self, *arguments, package=ROOT):
        own = {k: v for k, v in os.environ.items() if not k.startswith("GPU_GEOPROC_")}
        own["GPU_GEOPROC_CACHE"] = str(library.load().host.path.parent)
        own["GPU_GEOPROC_CXX"] = compilers.named_by_user()
        command = [sys.executable, "-c", WITHOUT_QGIS, *arguments, *ON_LOOPBACK]
        with (self._folder / "cluster.log").open("a") as log:
            process = subprocess.Popen(
                command, env=own | {"PYTHONPATH": str(package)}, cwd=self._folder, stderr=log
            )
        self.processes.append(process)
        return process

    def close(self):
        try:
            # A client cannot say goodbye to a scheduler that a test has killed.
            with suppress(TimeoutError, asyncio.TimeoutError):
                self.client.close(timeout=2)
        finally:
            for process in self.processes:
                process.kill()
                process.wait()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
