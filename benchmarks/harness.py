"""Measuring time and memory, and the rows of the table."""

import ctypes
import os
import re
import statistics
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import processing
from qgis.core import QgsProcessingFeedback

from gpu_geoproc.compute import Job
from gpu_geoproc.runtime.settings import BACKENDS

from .inputs import Inputs
from .records import Record

LONG_RUN = 20  # Seconds from which a run is timed once.


@dataclass
class Timing:
    seconds: float
    megabytes: float
    result: object
    split: str = ""
    log: str = ""


@dataclass
class Row:
    work: str
    ours: Timing
    peer: str = ""
    peer_seconds: float | None = None
    clustered_seconds: float | None = None

    def record(self, case, commit, machine):
        def rounded(seconds):
            return seconds and float(f"{seconds:.4g}")

        return Record(
            case,
            self.work,
            rounded(self.ours.seconds),
            commit,
            machine,
            rounded(self.clustered_seconds),
            self.ours.split,
            round(self.ours.megabytes, 0),
            self.peer if self.peer_seconds else "",
            rounded(self.peer_seconds),
        )


def resident_megabytes():
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) / 256 if statm.exists() else 0


def once(action, output=None):
    """Time one run. Peak memory is the growth of the resident size, sampled every 10 ms."""
    if output and not output.startswith("postgres:"):
        Path(output).unlink(missing_ok=True)
    with suppress(OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    sizes, done = [resident_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.01):
            sizes.append(resident_megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        result = action()
    finally:
        seconds = time.perf_counter() - started
        done.set()
        watcher.join()
    return Timing(seconds, max(sizes) - sizes[0], result)


def median(action, warm_up=False, output=None):
    runs = [once(action, output)]
    if warm_up and runs[0].seconds < LONG_RUN:
        runs = [once(action, output)]
    if runs[0].seconds < LONG_RUN:
        runs += [once(action, output) for _ in range(2)]
    middle = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == middle)


class Bench:
    def __init__(self, folder, backend):
        self.inputs, self.backend, self.with_peers = Inputs(folder), backend, False
        self.folder, self._peers = folder, {}

    def tool(self, name, output, **parameters):
        """Time one of our tools. On a GPU, an untimed run first compiles the kernels."""
        parameters = {"BACKEND": BACKENDS.index(self.backend)} | parameters
        parameters["OUTPUT"] = self.path(output)

        def action():
            feedback = QgsProcessingFeedback()
            return processing.run(
                f"gpu_geoproc:{name}", parameters, feedback=feedback
            ), feedback.textLog()

        timing = median(action, self.backend == "gpu", self.path(output))
        timing.result, timing.log = _, log = timing.result
        phases = re.search(
            r"reading ([\d.]+), computing ([\d.]+), writing ([\d.]+)\.", log
        ).groups()
        timing.split = " / ".join(f"{float(seconds):.2f}" for seconds in phases)
        return timing

    def arrays(self, action):
        return median(lambda: action(Job(self.backend)), self.backend == "gpu")

    def peer(self, key, action, share=1, output=None):
        """Return a peer's seconds, scaled up if it does a share of the work; None without peers."""
        if self.with_peers and key not in self._peers:
            self._peers[key] = median(action, output=output).seconds / share
        return self._peers.get(key)

    def qgis(self, name, output, share=1, **parameters):
        parameters["OUTPUT"] = self.path(output)
        run = partial(processing.run, name, parameters, feedback=QgsProcessingFeedback())
        # Two layers may look alike as text, so only what was asked by paths is timed just once.
        is_plain = all(isinstance(v, str | int | float | list) for v in parameters.values())
        key = (name, str(parameters)) if is_plain else object()
        return self.peer(key, run, share, self.path(output))

    def path(self, name):
        return name if name.startswith(("memory:", "postgres:")) else str(self.folder / name)


@contextmanager
def memory_budget(megabytes):
    with mock.patch.dict(os.environ, GPU_GEOPROC_MEMORY_MB=str(megabytes)):
        yield


def with_clusters(work, peer, peer_seconds, timed):
    uniform, slowest = timed(0), max(timed(clusters).seconds for clusters in (1, 2, 6))
    yield Row(work, uniform, peer, peer_seconds, slowest)
