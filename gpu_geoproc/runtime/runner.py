"""Hands a run's pieces to an executor, a few at a time, and yields their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, Protocol

from .executor import Executor
from .machine import Outcome
from .progress import Monitor, PieceState
from .work import PieceT, ResultT

_POLL_SECONDS = 0.05


class RunListener(Protocol):
    """The part of a `Job` that a run reports to."""

    monitor: Monitor

    def progress(self, fraction: float) -> None: ...

    def record_outcome(self, outcome: Outcome) -> None: ...


class Runner(Generic[PieceT, ResultT]):
    """One run of pieces. `start` opens the executor, and `total` is the sum of their sizes."""

    def __init__(
        self,
        listener: RunListener,
        start: Callable[[], AbstractContextManager[Executor]],
        total: float | None,
    ) -> None:
        self._listener = listener
        self._start = start
        self._total = total
        self._pending: deque[tuple[PieceT, Future[Outcome], PieceState]] = deque()
        self._done = 0.0
        self._abandoned = False

    def results(self, pieces: Iterable[PieceT]) -> Generator[tuple[PieceT, ResultT], None, None]:
        """Yield each piece with its result. A piece that had to be split is yielded in parts."""
        monitor = self._listener.monitor
        pending = self._pending
        with self._start() as executor:
            try:
                for piece in pieces:
                    state = PieceState(lambda: self._abandoned or monitor.cancelled())
                    pending.append((piece, executor.submit(piece, state), state))
                    while pending and (len(pending) >= executor.in_flight or pending[0][1].done()):
                        yield from self._collect(executor)
                while pending:
                    yield from self._collect(executor)
            finally:
                self._abandoned = True
                pending.clear()

    def _collect(self, executor: Executor) -> Iterator[tuple[PieceT, ResultT]]:
        """Wait for the oldest piece while reporting progress, and yield its results."""
        piece, future, _ = self._pending[0]
        while (outcome := executor.outcome(future, _POLL_SECONDS)) is None:
            self._report(sum(state.done * begun.size for begun, _, state in self._pending))
        self._pending.popleft()
        self._done += piece.size
        self._report(0)
        self._listener.record_outcome(outcome)
        for path, result in outcome.results:
            part = piece
            for number in path:
                part = part.split()[number]
            yield part, result

    def _report(self, under_way: float) -> None:
        self._listener.progress((self._done + under_way) / self._total if self._total else 0.0)


class Resident(Generic[PieceT, ResultT]):
    """A solver that outlives its runs, with whatever it holds on the device. See `Job.resident`."""

    def __init__(self, listener: RunListener, executor: Executor) -> None:
        self._listener = listener
        self._executor = executor

    def run(
        self, pieces: Iterable[PieceT], total: float | None = None
    ) -> list[tuple[PieceT, ResultT]]:
        """Solve one step, and return each piece with its result, in order."""
        return list(self.results(pieces, total))

    def results(
        self, pieces: Iterable[PieceT], total: float | None = None
    ) -> Iterator[tuple[PieceT, ResultT]]:
        """Yield a step's pieces and results in order, for when they do not all fit in memory."""
        runner: Runner[PieceT, ResultT] = Runner(
            self._listener, lambda: nullcontext(self._executor), total
        )
        return runner.results(pieces)
