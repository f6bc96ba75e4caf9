"""The interface for solving pieces, and its form for local threads. `cluster` has the other."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Protocol

from .gpu.devices import STREAMS_IN_SLOT
from .machine import Machine, Outcome
from .progress import PieceState, running_piece
from .settings import Backend
from .work import Piece, Work

_CLOSING_SECONDS = 0.6


class Executor(Protocol):
    """Solves the pieces of one run in the background."""

    in_flight: int
    """The number of submitted pieces that keeps all its workers busy."""

    def submit(self, piece: Piece, state: PieceState) -> Future[Outcome]:
        """Start solving a piece. `state` carries its progress, and the request to stop."""

    def outcome(self, future: Future[Outcome], seconds: float) -> Outcome | None:
        """Wait up to `seconds` for a submitted piece, and return None if it is not done."""

    def close(self) -> None:
        """Stop the pieces that still run, and free what the run holds."""


class LocalExecutor:
    """An executor with a thread pool on this computer.

    With no `devices` it uses the CPU, on `useful_threads` of the user's `threads`.
    """

    def __init__(
        self,
        work: Work[Any, Any],
        devices: tuple[int, ...],
        *,
        threads: int,
        useful_threads: int,
        backend: Backend,
    ) -> None:
        self._machine = Machine(work, devices, threads, backend)
        is_device_bound = bool(devices) and work.gpu is not None and not work.host_bound
        count = len(devices) * STREAMS_IN_SLOT if is_device_bound else useful_threads
        count = min(count, work.most_threads or count)
        self.in_flight = count * work.queue + (0 if is_device_bound else 1)
        self._pool = ThreadPoolExecutor(count, "gpu_geoproc")

    def submit(self, piece: Piece, state: PieceState) -> Future[Outcome]:
        def solve() -> Outcome:
            running_piece.set(state)
            return self._machine.solve(piece)

        return self._pool.submit(solve)

    def outcome(self, future: Future[Outcome], seconds: float) -> Outcome | None:
        return future.result() if wait([future], seconds).done else None

    def close(self) -> None:
        def shut_down() -> None:
            self._pool.shutdown(cancel_futures=True)
            self._machine.close()

        # A library call that cannot be interrupted, such as building a tree, is not waited for.
        closer = threading.Thread(target=shut_down, name="gpu_geoproc-closing")
        with suppress(RuntimeError):  # No thread starts while Python exits.
            closer.start()
            closer.join(_CLOSING_SECONDS)
