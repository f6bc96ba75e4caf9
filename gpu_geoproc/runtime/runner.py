"""Executes pieces for every tool, in order and with few in flight, wherever a `Crew` runs them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, Protocol

from .devices import STREAMS_IN_SLOT
from .machine import Machine, Outcome
from .progress import PieceState, running_piece
from .work import Piece, PieceT, ResultT, Work

if TYPE_CHECKING:
    from .job import Job

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 0.6


class Crew(Protocol):
    """The seam between planning and running: local threads, or a cluster."""

    in_flight: int

    def submit(self, piece: Piece, state: PieceState) -> Future[Outcome]: ...

    def outcome(self, future: Future[Outcome], seconds: float) -> Outcome | None:
        """None if it has not come within that time."""

    def close(self) -> None:
        """Stops what still runs, and frees what the run holds."""


class LocalCrew:
    def __init__(self, job: Job, work: Work[Any, Any]) -> None:
        devices = job.devices if job.on_gpu else ()
        self._machine = Machine(work, devices, job.threads, strict=job.backend == "gpu")
        is_device_bound = job.on_gpu and work.has_kernel and not work.host_bound
        threads = len(devices) * STREAMS_IN_SLOT if is_device_bound else job.useful_threads
        threads = min(threads, work.most_threads or threads)
        self.in_flight = threads * work.queue + (not is_device_bound)
        self._pool = ThreadPoolExecutor(threads, "gpu_geoproc")

    def submit(self, piece: Piece, state: PieceState) -> Future[Outcome]:
        def solve() -> Outcome:
            running_piece.set(state)
            return self._machine.solve(piece)

        return self._pool.submit(solve)

    def outcome(self, future: Future[Outcome], seconds: float) -> Outcome | None:
        return future.result() if wait([future], seconds).done else None

    def close(self) -> None:
        def wind_up() -> None:
            self._pool.shutdown(cancel_futures=True)
            self._machine.close()

        # A library call that cannot be interrupted, such as building a tree, may end unwatched.
        closer = threading.Thread(target=wind_up, name="gpu_geoproc-closing")
        with suppress(RuntimeError):  # No thread starts while Python exits.
            closer.start()
            closer.join(_CLOSING_SECONDS)


class Runner(Generic[PieceT, ResultT]):
    def __init__(self, job: Job, work: Work[PieceT, ResultT], total: float | None) -> None:
        self._job, self._work, self._total = job, work, total
        self._pending: deque[tuple[PieceT, Future[Outcome], PieceState]] = deque()
        self._done = 0.0
        self._abandoned = False

    def results(self, pieces: Iterable[PieceT]) -> Generator[tuple[PieceT, ResultT], None, None]:
        job, pending = self._job, self._pending
        crew: Crew = job.crew(self._work)
        try:
            for piece in pieces:
                state = PieceState(lambda: self._abandoned or job.monitor.cancelled())
                pending.append((piece, crew.submit(piece, state), state))
                while pending and (len(pending) >= crew.in_flight or pending[0][1].done()):
                    yield from self._collect(crew)
            while pending:
                yield from self._collect(crew)
        finally:
            self._abandoned = True
            pending.clear()
            crew.close()

    def _collect(self, crew: Crew) -> Iterator[tuple[PieceT, ResultT]]:
        piece, future, _ = self._pending[0]
        while (outcome := crew.outcome(future, _POLL_SECONDS)) is None:
            self._report(sum(state.done * begun.size for begun, _, state in self._pending))
        self._pending.popleft()
        self._done += piece.size
        self._report(0)
        self._job.note(outcome)
        for path, result in outcome.results:
            part = piece
            for number in path:
                part = part.split()[number]
            yield part, result

    def _report(self, under_way: float) -> None:
        self._job.progress((self._done + under_way) / self._total if self._total else 0.0)
