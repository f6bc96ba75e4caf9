"""One run of a tool: its back end, memory budget, progress and timings."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from . import probe
from .errors import BackendError, CancelledError, InputError
from .progress import Monitor
from .runner import Runner
from .settings import BACKENDS, Backend, Settings
from .work import PieceT, ResultT, Work


class Job:
    """Every compute function takes one as `job=`. Without arguments it follows the environment.

    >>> Job("cpu", threads=2, memory_mb=256).backend_used
    'numpy'
    """

    def __init__(
        self,
        backend: Backend = "auto",
        *,
        threads: int | None = None,
        memory_mb: float | None = None,
        monitor: Monitor | None = None,
        settings: Settings | None = None,
    ) -> None:
        if backend not in BACKENDS:
            raise InputError(f"The back end is '{backend}'. Choose auto, gpu or cpu.")
        settings = settings or Settings.load()
        self.backend = settings.backend if backend == "auto" else backend
        self.threads = threads or settings.threads
        self.memory = int((memory_mb or settings.memory_mb) * 2**20)
        self.monitor = monitor or Monitor()
        self.on_gpu = False
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._chosen = False
        self._runs: WeakSet[Generator[Any, None, None]] = WeakSet()
        self._used: set[str] = set()
        self._span = (0.0, 1.0)
        self._reported = 0.0

    @property
    def backend_used(self) -> str:
        """`cuda`, `numpy`, or `mixed` after a fallback in mid-job."""
        return "mixed" if len(self._used) > 1 else next(iter(self._used), "numpy")

    @property
    def piece_memory(self) -> int:
        """The bytes that one piece may use while all workers are busy and one result is written."""
        return self.memory // (3 if self.on_gpu else self.threads + 2)

    def choose_backend(self, cpu_seconds: float) -> None:
        """Decides once, from the time that one CPU core would need for what kernels can do."""
        if self._chosen:
            return
        self.on_gpu, reason = self._choose(cpu_seconds / self.threads)
        self._chosen = True
        if self.on_gpu:
            from . import cuda

            # With little left, the host still needs room to plan; the runner then falls back.
            self.memory = min(self.memory, max(int(0.8 * cuda.free_bytes()), 64 << 20))
        where = "cuda" if self.on_gpu else f"numpy on {self.threads} thread(s)"
        self.monitor.info(f"Back end: {where}. {reason}.")

    def _choose(self, cpu_seconds: float) -> tuple[bool, str]:
        if self.backend == "cpu":
            return False, "The CPU was asked for"
        if self.backend == "auto" and cpu_seconds < probe.start_up_seconds():
            return False, "A GPU would save less time on this job than it takes to start"
        status = probe.probe_gpu()
        if status.usable:
            return True, f"Running on {status.description}"
        if self.backend == "gpu":
            raise BackendError(
                f"The GPU was asked for, but there is no usable one. {status.description}. "
                "Or set the back end to Automatic or CPU."
            )
        return False, f"No usable GPU: {status.description}"

    def run(
        self, work: Work[PieceT, ResultT], pieces: Iterable[PieceT], total: float | None = None
    ) -> Iterator[tuple[PieceT, ResultT]]:
        """Yields each piece with its result, in order. `pieces` is read lazily on this thread, so
        reading, computing and writing overlap. `total` is the sum of their sizes."""
        results = Runner(self, work, total).results(pieces)
        self._runs.add(results)
        return results

    def close(self) -> None:
        """Ends runs that were not read to their end, and frees their threads and device memory."""
        for results in list(self._runs):
            results.close()

    def note_used(self, on_gpu: bool) -> None:
        self._used.add("cuda" if on_gpu else "numpy")

    def check_cancelled(self) -> None:
        if self.monitor.cancelled():
            raise CancelledError

    def progress(self, fraction: float) -> None:
        """Reports the share done of the current stage."""
        self.check_cancelled()
        start, stop = self._span
        overall = start + min(fraction, 1.0) * (stop - start)
        if overall > self._reported:
            self._reported = overall
            self.monitor.progress(overall)

    @contextmanager
    def stage(self, start: float, stop: float) -> Iterator[None]:
        """Maps progress inside the block to a part of the enclosing stage."""
        outer = low, high = self._span
        self._span = (low + start * (high - low), low + stop * (high - low))
        try:
            yield
        finally:
            self._span = outer

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[phase] += time.perf_counter() - started
