"""Solves pieces on this computer, be it the user's or a cluster's, and recovers from GPU faults."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic

from .errors import BackendError, GeoprocError
from .gpu.devices import STREAMS_IN_SLOT, StreamPool
from .gpu.probe import explain_solver_failure
from .kernels.device import using
from .native import library
from .progress import checkpoint
from .settings import Backend
from .work import PieceT, ResultT, Solver, Work

_CPU = -1


@dataclass
class Outcome:
    """The results of one piece, and the back ends that gave them.

    It does not hold the piece, which would have to travel back from a cluster.
    """

    results: list[tuple[tuple[int, ...], Any]] = field(default_factory=list)
    """Pairs of a path and a result. The path is the indexes that lead to the result's part through
    `Piece.split`, and is empty if the piece was solved whole."""
    backends: set[str] = field(default_factory=set)
    fault: str | None = None
    """The reason why the GPU was given up, if it was."""
    compiled: bool = False
    why_numpy: str | None = None
    """The reason why NumPy ran where compiled kernels were wanted."""


class Machine(Generic[PieceT, ResultT]):
    """The solvers of one run on one computer, each built when it is first needed.

    With no devices it uses the CPU. `solve` is called from many threads.
    """

    def __init__(
        self, work: Work[PieceT, ResultT], devices: tuple[int, ...], threads: int, backend: Backend
    ) -> None:
        self._work = work
        self._must_use_gpu = backend == "gpu"
        self._compiled = None if backend == "numpy" else work.compiled
        self._devices = devices if work.gpu else ()
        self._gpu = work.gpu if devices else None
        self._streams = StreamPool(devices, threads if work.host_bound else STREAMS_IN_SLOT)
        self._solvers: dict[tuple[int, Solver[PieceT, ResultT]], Callable[[PieceT], ResultT]] = {}
        self._building = {device: threading.Lock() for device in (_CPU, *devices)}

    def solve(self, piece: PieceT) -> Outcome:
        outcome = Outcome()
        self._solve(piece, (), outcome)
        return outcome

    def close(self) -> None:
        self._solvers.clear()
        self._release_devices()

    def _solve(self, piece: PieceT, path: tuple[int, ...], outcome: Outcome) -> None:
        checkpoint()
        if (gpu := self._gpu) and self._solve_on_gpu(gpu, piece, path, outcome):
            return
        outcome.results.append((path, self._solve_on_cpu(piece, outcome)))
        if self._work.gpu:
            outcome.backends.add("numpy")

    def _solve_on_cpu(self, piece: PieceT, outcome: Outcome) -> ResultT:
        if compiled := self._compiled:
            if (status := library.load()).host:
                outcome.compiled = True
                with using(status.host):
                    return self._solver(_CPU, compiled)(piece)
            self._compiled = None
            outcome.why_numpy = status.description
        return self._solver(_CPU, self._work.numpy)(piece)

    def _solve_on_gpu(
        self, gpu: Solver[PieceT, ResultT], piece: PieceT, path: tuple[int, ...], outcome: Outcome
    ) -> bool:
        """Try a piece on the GPU, and return False if the CPU must take it.

        When device memory runs out, the piece's parts are tried. After any other fault, or if the
        piece cannot be split, the rest of the run goes to the CPU, unless the GPU was asked for.
        """
        from .gpu import cuda

        with self._streams.acquire() as (device, stream):
            try:
                with cuda.using(device, stream):
                    result = self._solver(device, gpu)(piece)
            except GeoprocError:
                raise
            except Exception as error:
                # Only text is kept: the error's frames hold the device memory that is needed back.
                fault = explain_solver_failure(error)
                is_built = (device, gpu) in self._solvers
                may_fit_smaller = cuda.is_out_of_memory(error) and is_built
            else:
                outcome.results.append((path, result))
                outcome.backends.add("cuda")
                return True
        self._release_devices()
        parts = piece.split() if may_fit_smaller else ()
        for number, part in enumerate(parts):
            self._solve(part, (*path, number), outcome)
        if not parts:
            if self._must_use_gpu:
                raise BackendError(f"{fault}. Or set the back end to Automatic or CPU.")
            self._gpu = None
            outcome.fault = fault
        return bool(parts)

    def _solver(self, device: int, solver: Solver[PieceT, ResultT]) -> Callable[[PieceT], ResultT]:
        """Return the solver for a device, or for `_CPU`, and build it on first use."""
        with self._building[device]:
            if (device, solver) not in self._solvers:
                self._solvers[device, solver] = solver(self._work.shared)
            return self._solvers[device, solver]

    def _release_devices(self) -> None:
        for device in set(self._devices):
            from .gpu import cuda

            # After a fault the context may be dead, and the fault is what the user needs to hear.
            with suppress(Exception):
                cuda.release_memory(device)
