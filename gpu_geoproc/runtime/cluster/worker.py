"""The side of a job that runs in a Dask worker. Only this and `client` know of Dask."""

from __future__ import annotations

import math
import threading
import time
import weakref
from dataclasses import replace
from typing import Any

import distributed

from ..errors import BackendError
from ..gpu.probe import probe_gpu
from ..machine import Machine, Outcome
from ..native import compilers, library
from ..progress import cancellable
from ..settings import Backend, Settings
from ..version import build
from ..work import Work

_SECONDS_BETWEEN_ASKING = 0.25
_starting = threading.Lock()


def usable_devices(backend: Backend) -> tuple[tuple[int, ...], str]:
    """Return the GPUs that this worker will use, with their names or the reason why it has none."""
    settings = Settings.load()
    if {"cpu", "numpy"} & {backend, settings.backend}:
        return (), "The CPU was asked for"
    status = probe_gpu(settings.devices)
    return settings.devices if status.usable else (), status.description


def can_have_library() -> bool:
    """Return whether this worker has the compiled kernels, or a compiler for them.

    Nothing is compiled here, since that would keep the worker from answering the scheduler.
    """
    if Settings.load().backend == "numpy":
        return False
    return bool(compilers.find() or library.if_built())


class SharedRun:
    """The work that all pieces of a run share, with the solvers that a worker builds from it.

    Dask sends it to each worker once and drops it when the run ends, which frees the solvers. The
    Dask event of the name `event_name` is set for as long as the run goes on.
    """

    def __init__(self, work: Work[Any, Any], backend: Backend, event_name: str) -> None:
        self._work = work
        self._backend = backend
        self._event_name = event_name
        self._machine: Machine[Any, Any] | None = None
        self._asked = -math.inf
        self._is_over = False

    def __reduce__(self) -> tuple[object, ...]:
        return SharedRun, (self._work, self._backend, self._event_name)

    def machine(self) -> Machine[Any, Any]:
        with _starting:
            if self._machine is None:
                devices, description = usable_devices(self._backend)
                if self._backend == "gpu" and not devices:
                    raise BackendError(f"A worker has no usable GPU. {description}.")
                is_held_to_numpy = self._backend != "gpu" and Settings.load().backend == "numpy"
                backend: Backend = "numpy" if is_held_to_numpy else self._backend
                self._machine = Machine(self._work, devices, 1, backend)
                weakref.finalize(self, self._machine.close)
            return self._machine

    def is_over(self) -> bool:
        """Return whether the run has ended. Pieces poll this, as Dask cannot stop a task."""
        if not self._is_over and time.monotonic() > self._asked + _SECONDS_BETWEEN_ASKING:
            self._asked = time.monotonic()
            self._is_over = not distributed.Event(self._event_name).is_set()
        return self._is_over


class Opaque:
    """A wrapper that keeps Dask from searching a value for tasks and taking its records apart."""

    def __init__(self, content: Any) -> None:
        self.content = content


def hold(wrapped: Opaque) -> Opaque:
    """Return the data as it is. Unlike scattered data, a task's result survives a lost worker."""
    return wrapped


def solve(expected: str, shared_run: Opaque, piece: Opaque, **shared: Opaque) -> Outcome:
    """Put a piece's shared fields back, and solve it. `expected` is the client's build."""
    if build() != expected:
        raise BackendError(
            f"A worker has gpu_geoproc {build()}, and this computer {expected}. Install the same "
            "wheel on it."
        )
    whole = replace(piece.content, **{name: wrapped.content for name, wrapped in shared.items()})
    with cancellable(shared_run.content.is_over):
        return shared_run.content.machine().solve(whole)
