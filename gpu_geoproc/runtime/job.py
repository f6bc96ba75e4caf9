"""`Job` holds the back end, memory budget, progress and timings of one run of a tool."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from .backend import COMPILED, CUDA, NUMPY, BackendProfile, CallLength
from .choice import choose_gpu_or_cpu
from .costs import KernelCost, numpy_seconds
from .errors import CancelledError, InputError
from .executor import Executor, LocalExecutor
from .gpu.devices import STREAMS_IN_SLOT
from .machine import Outcome
from .native import library
from .progress import Monitor
from .runner import Resident
from .settings import BACKENDS, Backend, Settings
from .work import PieceT, ResultT, Work

if TYPE_CHECKING:
    from .cluster.client import Cluster
    from .native.host import Host


class Job:
    """The back end, threads, memory budget and monitor with which compute functions run.

    Each function takes a job as `job=`, and one job can serve many calls. Arguments that are not
    given follow the `GPU_GEOPROC_*` environment variables.

    Parameters
    ----------
    backend : {"auto", "gpu", "cpu", "numpy"}
        Automatic takes a GPU where that saves time, and goes on with the CPU after a fault. The CPU
        runs compiled kernels where it can have them, except with "numpy".
    threads : int, optional
        The number of CPU threads. By default there is one for each core.
    memory_mb : float, optional
        The working memory in megabytes, on the host and on the device. By default 2,048.
    devices : sequence of int, optional
        The GPUs to use. By default the first.
    scheduler : str, optional
        A Dask scheduler's address. With an empty one, the job runs on this computer.
    monitor : Monitor, optional
        Receives progress and messages, and can cancel. By default messages are logged.
    settings : Settings, optional
        The defaults for the above, in place of the environment's.

    Examples
    --------
    >>> Job("cpu", threads=2, memory_mb=256).backend_used
    'numpy'
    """

    def __init__(
        self,
        backend: Backend = "auto",
        *,
        threads: int | None = None,
        memory_mb: float | None = None,
        devices: Sequence[int] | None = None,
        scheduler: str | None = None,
        monitor: Monitor | None = None,
        settings: Settings | None = None,
    ) -> None:
        if backend not in BACKENDS:
            raise InputError(f"The back end is '{backend}'. Choose auto, gpu, cpu or numpy.")
        settings = settings or Settings.load()
        self.backend = settings.backend if backend == "auto" else backend
        self.threads = threads or settings.threads
        self.memory = int((memory_mb or settings.memory_mb) * 2**20)
        self.devices = tuple(devices or settings.devices)
        self.scheduler = settings.scheduler if scheduler is None else scheduler
        self.monitor = monitor or Monitor()
        self.on_gpu = False
        self.useful_threads = self.threads
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.compiled = False
        """Whether compiled kernels have run on the CPU."""
        self.share_kernels_would_save = 0.0
        """The estimated share of the computing that compiled kernels would have spared."""
        self._plans_compiled = False
        self._logged_fallbacks: set[str] = set()
        self._chosen = False
        self._may_choose_again = False
        self._cluster: Cluster | None = None
        self._fell_back = False
        self._runs: WeakSet[Any] = WeakSet()
        self._files: WeakSet[Any] = WeakSet()
        self._used: set[str] = set()
        self._span = (0.0, 1.0)
        self._reported = 0.0

    @property
    def backend_used(self) -> str:
        """The back end that has computed: `cuda`, `numpy` for the CPU, or `mixed` for both.

        A job is `mixed` after a fallback from the GPU, for example.
        """
        return "mixed" if len(self._used) > 1 else next(iter(self._used), "numpy")

    @property
    def profile(self) -> BackendProfile:
        """The traits of the back end that the next pieces will run on."""
        if self.on_gpu:
            return CUDA
        return COMPILED if self._plans_compiled else NUMPY

    @property
    def workers(self) -> int:
        """The number of cores or device slots that take pieces. A plan needs at least as many."""
        if self._cluster:
            return self._cluster.workers
        return len(self.devices) if self.on_gpu else self.useful_threads

    @property
    def is_remote(self) -> bool:
        """Whether the job has joined a Dask cluster."""
        return self._cluster is not None

    @property
    def piece_memory(self) -> int:
        """The bytes that one piece may use while all workers are busy and one result is written."""
        if self.on_gpu or self._cluster:
            return self.memory // (STREAMS_IN_SLOT * self.workers + 1)
        return self.memory // (self.workers + 2)

    def share_of(self, total: float) -> float:
        """Return the most of `total` that one piece should hold, so that no worker is left idle."""
        return total / (1 if self.workers == 1 else 2 * self.workers)

    def choose_backend(
        self,
        cpu_seconds: float,
        *,
        writing_seconds: float = 0,
        most_threads: int | None = None,
        may_travel: bool = False,
        calls: CallLength | None = None,
        cost: KernelCost | None = None,
    ) -> None:
        """Choose where a call runs. Every compute function calls this before it plans.

        A job that has taken the GPU or a cluster keeps it. One that took the CPU because its work
        was small chooses again for each call, unless an earlier call is still under way.

        Parameters
        ----------
        cpu_seconds
            The time that one CPU core would need in NumPy for what kernels can do.
        writing_seconds
            The time that writing takes meanwhile, which a GPU cannot save.
        most_threads
            A limit on the CPU threads.
        may_travel
            Whether the pieces can run on a Dask worker, if a scheduler is set.
        calls
            The length of the solver's library calls, from which the back end limits the threads.
        cost
            The kernels' cost. Without it, the CPU uses NumPy and any GPU is taken to be faster.
        """
        threads = min(self.threads, most_threads or self.threads)
        is_busy = any(run.gi_frame for run in self._runs)
        if self._reported >= 1 and self._span == (0, 1) and not is_busy:
            self._reported = 0.0  # The last call is over, and this one reports from the start.

        in_numpy = numpy_seconds(cpu_seconds, NUMPY.useful_threads(threads, calls))
        reason = None
        if not self._chosen or (self._may_choose_again and not is_busy):
            if self.scheduler and may_travel:
                reason = self._join_cluster()
            else:
                seconds = in_numpy
                if cost and self.backend == "auto":
                    seconds = cost.on_cpu(threads, in_numpy)
                reason = self._choose_locally(seconds, writing_seconds, cost)
        has_cpu_kernels = cost is not None and cost.compiled_seconds is not None
        share = cost.compiled_share(threads, in_numpy) if cost else 1
        # A job on a GPU has the CPU's kernels built too, since its reading and writing use them.
        saved = 0 if self.on_gpu else in_numpy * (1 - share)
        self._plans_compiled = has_cpu_kernels and self.has_kernels(saved) and not self.on_gpu
        if has_cpu_kernels and not (self._plans_compiled or self.on_gpu):
            self.share_kernels_would_save = 1 - share
        self.useful_threads = self.profile.useful_threads(threads, calls)
        if reason:
            if not (has_cpu_kernels or self.on_gpu or self._cluster or self.backend == "numpy"):
                reason += ". The CPU has no faster kernels for this work"
            self.monitor.info(f"Back end: {self._describe_backend()}. {reason}.")

    def _describe_backend(self) -> str:
        if self._cluster:
            return self._cluster.description
        if self.on_gpu:
            return "cuda"
        method = "compiled kernels" if self._plans_compiled else "numpy"
        return f"{method} on {self.useful_threads} thread(s)"

    def _join_cluster(self) -> str:
        """Connect to the Dask scheduler, and return the reason for the log."""
        from .cluster.client import Cluster

        self._cluster = Cluster(self.scheduler, self.backend)
        self.on_gpu = self._cluster.gpus > 0
        self._chosen = True
        self._may_choose_again = False
        return "A scheduler is set"

    def _choose_locally(
        self, seconds: float, writing: float, cost: KernelCost | None
    ) -> str | None:
        """Choose this computer's GPU or CPU. Return the reason, unless the log already has it."""
        choice = choose_gpu_or_cpu(self.backend, self.devices, seconds, writing, cost)
        repeats = self._chosen and choice.depends_on_work
        self.on_gpu = choice.on_gpu
        self._chosen = True
        self._may_choose_again = choice.depends_on_work
        if self.on_gpu:
            self._limit_memory_to_devices()
        if repeats:
            return None
        if self.scheduler:
            return f"{choice.reason}. This tool does not use the cluster"
        return choice.reason

    def has_kernels(self, saved_seconds: float = 0) -> bool:
        """Return whether the CPU can use compiled kernels for work on which they save this long.

        If they are not built yet, the job waits only where that is the quicker way to its result.
        Otherwise they are built in the background.
        """
        if self.backend == "numpy":
            return False
        if self._cluster:
            return self._cluster.has_library
        if library.if_built():
            return True
        if saved_seconds > library.compiling_seconds():
            status = library.load(self.check_cancelled, self.monitor.info)
        else:
            status = library.build_in_background()
        if not (status.host or self.on_gpu):
            self._log_numpy_fallback(status.description)
        return status.host is not None

    def kernels_if_built(self) -> Host | None:
        """Return the CPU's kernels if they are already built, for work too small to compile for."""
        return None if self.backend == "numpy" else library.if_built()

    def _log_numpy_fallback(self, why: str) -> None:
        if why not in self._logged_fallbacks:
            self._logged_fallbacks.add(why)
            self.monitor.info(f"Using NumPy, which is slower than compiled kernels. {why}.")

    def _limit_memory_to_devices(self) -> None:
        from .gpu import cuda

        room = min(map(cuda.free_bytes, self.devices)) * len(set(self.devices))
        # With little left, the host still needs room to plan; the pieces then fall back.
        self.memory = min(self.memory, max(int(0.8 * room), 64 << 20))

    def run(
        self, work: Work[PieceT, ResultT], pieces: Iterable[PieceT], total: float | None = None
    ) -> Iterator[tuple[PieceT, ResultT]]:
        """Solve the pieces, and yield each with its result, in order.

        `pieces` is read lazily on this thread, so reading, computing and writing overlap. `total`
        is the sum of their sizes, for the progress bar.
        """

        def solve() -> Iterator[tuple[PieceT, ResultT]]:
            with self.resident(work) as solver:
                yield from solver.results(pieces, total)

        results = solve()
        self._runs.add(results)
        return results

    @contextmanager
    def resident(self, work: Work[PieceT, ResultT]) -> Iterator[Resident[PieceT, ResultT]]:
        """Keep one solver for work in steps, so that its data and state stay on the device.

        After a GPU fault, or with several devices, a piece may reach a solver that has not seen the
        steps before. So a piece must hold enough to rebuild the state from.
        """
        with closing(self.executor(work)) as executor:
            yield Resident(self, executor)

    def executor(self, work: Work[Any, Any]) -> Executor:
        """Start the executor for one run: on the cluster if possible, or else on local threads."""
        if self._cluster and not work.stays_here:
            return self._cluster.executor(work)
        if work.compiled and not (self.on_gpu or self.has_kernels()):
            work = replace(work, compiled=None)  # The machine would wait for a compiler.
        return LocalExecutor(
            work,
            self.devices if self.on_gpu and not self._cluster else (),
            threads=self.threads,
            useful_threads=self.useful_threads,
            backend=self.backend,
        )

    def close_at_end(self, file: Any) -> None:
        """Close a file with the job, in case a traceback or a reference cycle keeps it alive."""
        self._files.add(file)

    def close(self) -> None:
        """Free all that the job holds, and leave the cluster.

        Runs that were not read to their end are stopped. Their threads and device memory are freed,
        and the files that they read are closed.
        """
        for held in [*self._runs, *self._files]:
            held.close()
        self._files.clear()
        if self._cluster:
            self._cluster.close()
            self._cluster = None
            self._chosen = False

    def record_outcome(self, outcome: Outcome) -> None:
        """Record where a piece was solved, and warn of the first GPU fault."""
        self._used |= outcome.backends
        self.compiled |= outcome.compiled
        if outcome.why_numpy:
            self._log_numpy_fallback(outcome.why_numpy)
        if outcome.fault and not self._fell_back:
            self._fell_back = True
            self.on_gpu = self.on_gpu and self.is_remote
            self.monitor.warn(f"Continuing on the CPU. {outcome.fault}.")

    def check_cancelled(self) -> None:
        if self.monitor.cancelled():
            raise CancelledError

    def progress(self, fraction: float) -> None:
        """Report the share of the current stage that is done, and raise if cancelled."""
        self.check_cancelled()
        start, stop = self._span
        overall = start + min(fraction, 1.0) * (stop - start)
        if overall > self._reported:
            self._reported = overall
            self.monitor.progress(overall)

    @contextmanager
    def stage(self, start: float, stop: float) -> Iterator[None]:
        """Map progress inside the block to the part `start` to `stop` of the enclosing stage."""
        outer = low, high = self._span
        self._span = (low + start * (high - low), low + stop * (high - low))
        try:
            yield
        finally:
            self._span = outer

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Add the time that the block takes to `seconds[phase]`."""
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[phase] += time.perf_counter() - started
