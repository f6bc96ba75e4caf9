"""Hands a run's pieces to an executor, a few at a time, and yields their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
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


class Resident(Generic[PieceT, ResultT]):
    """Runs pieces on one executor, whose solvers keep their data from one run to the next."""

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
        """Yield each piece with its result, in order. A piece that was split is yielded in parts.

        `total` is the sum of the pieces' sizes, for the progress bar.
        """
        listener, executor = self._listener, self._executor
        pending: deque[tuple[PieceT, Future[Outcome], PieceState]] = deque()
        done = 0.0
        is_abandoned = False

        def should_stop() -> bool:
            return is_abandoned or listener.monitor.cancelled()

        def report(under_way: float) -> None:
            listener.progress((done + under_way) / total if total else 0.0)

        def collect_oldest() -> Iterator[tuple[PieceT, ResultT]]:
            nonlocal done
            piece, future, _ = pending[0]
            while (outcome := executor.outcome(future, _POLL_SECONDS)) is None:
                report(sum(state.done * begun.size for begun, _, state in pending))
            pending.popleft()
            done += piece.size
            report(0)
            listener.record_outcome(outcome)
            for path, result in outcome.results:
                part = piece
                for number in path:
                    part = part.split()[number]
                yield part, result

        try:
            for piece in pieces:
                state = PieceState(should_stop)
                pending.append((piece, executor.submit(piece, state), state))
                while pending and (len(pending) >= executor.in_flight or pending[0][1].done()):
                    yield from collect_oldest()
            while pending:
                yield from collect_oldest()
        finally:
            is_abandoned = True
            pending.clear()
