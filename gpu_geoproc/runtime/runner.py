"""Executes pieces for every tool: threads, the device, cancelling and recovery from GPU faults."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Generic

from .errors import BackendError, GeoprocError
from .probe import explain_failure
from .progress import PieceState, checkpoint, running_piece
from .work import PieceT, ResultT, Work

if TYPE_CHECKING:
    from .job import Job

# Jobs take turns on the device piece by piece, so a paused generator cannot block another job.
_device_turn = threading.RLock()
_POLL_SECONDS = 0.05


class Runner(Generic[PieceT, ResultT]):
    def __init__(self, job: Job, work: Work[PieceT, ResultT], total: float | None) -> None:
        self._job = job
        self._total = total
        self._done = 0.0
        self._work = work
        self._started_on_gpu = job.on_gpu and work.has_kernel
        self._solvers: dict[bool, Callable[[PieceT], ResultT]] = {}
        self._building = threading.Lock()
        self._abandoned = False
        self._fault: str | None = None

    def results(self, pieces: Iterable[PieceT]) -> Generator[tuple[PieceT, ResultT], None, None]:
        pending: deque[tuple[Future[list[tuple[PieceT, ResultT]]], PieceState, float]] = deque()
        pool = ThreadPoolExecutor(self._job.threads, "gpu_geoproc")
        try:
            for piece in pieces:
                state = PieceState(lambda: self._abandoned or self._job.monitor.cancelled())
                pending.append((pool.submit(self._start, piece, state), state, piece.size))
                while pending and (len(pending) > self._workers() or pending[0][0].done()):
                    yield from self._collect(*pending.popleft())
            while pending:
                yield from self._collect(*pending.popleft())
        finally:
            self._abandoned = True
            pool.shutdown(cancel_futures=True)
            self._solvers.clear()
            if self._started_on_gpu:
                _release_device()

    def _on_gpu(self) -> bool:
        return self._started_on_gpu and self._job.on_gpu

    def _workers(self) -> int:
        return 1 if self._on_gpu() and not self._work.host_bound else self._job.threads

    def _collect(
        self, future: Future[list[tuple[PieceT, ResultT]]], state: PieceState, size: float
    ) -> list[tuple[PieceT, ResultT]]:
        while not wait([future], _POLL_SECONDS).done:
            self._report(self._done + state.done * size)
        self._done += size
        self._report(self._done)
        if self._fault:
            self._job.monitor.warn(f"Continuing on the CPU. {self._fault}.")
            self._fault = None
        return future.result()

    def _report(self, done: float) -> None:
        self._job.progress(done / self._total if self._total else 0.0)

    def _solver(self, on_gpu: bool) -> Callable[[PieceT], ResultT]:
        with self._building:
            if on_gpu not in self._solvers:
                self._solvers[on_gpu] = self._work.build(on_gpu)
            return self._solvers[on_gpu]

    def _start(self, piece: PieceT, state: PieceState) -> list[tuple[PieceT, ResultT]]:
        running_piece.set(state)
        return self._solve(piece)

    def _solve(self, piece: PieceT) -> list[tuple[PieceT, ResultT]]:
        checkpoint()
        if self._on_gpu():
            return self._solve_on_gpu(piece)
        result = self._solver(on_gpu=False)(piece)
        if self._work.has_kernel:
            self._job.note_used(on_gpu=False)
        return [(piece, result)]

    def _solve_on_gpu(self, piece: PieceT) -> list[tuple[PieceT, ResultT]]:
        from . import cuda

        try:
            with nullcontext() if self._work.host_bound else _device_turn:
                cuda.use_device()
                result = self._solver(on_gpu=True)(piece)
        except GeoprocError:
            raise
        except Exception as error:
            # Only text is kept: the exception's frames hold the device memory that is needed back.
            fault = explain_failure(error)
            may_fit_smaller = cuda.is_out_of_memory(error) and True in self._solvers
        else:
            self._job.note_used(on_gpu=True)
            return [(piece, result)]

        _release_device()
        parts = piece.split() if may_fit_smaller else ()
        if not parts:
            if self._job.backend == "gpu":
                raise BackendError(f"{fault}. Or set the back end to Automatic or CPU.")
            self._job.on_gpu, self._fault, parts = False, fault, (piece,)
        return [solved for part in parts for solved in self._solve(part)]


def _release_device() -> None:
    from . import cuda

    # After a fault the context may be dead, and the fault is what the user needs to hear of.
    with suppress(Exception):
        cuda.release_memory()
