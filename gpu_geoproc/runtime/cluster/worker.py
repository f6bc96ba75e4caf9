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
from ..progress import PieceState, running_piece
from ..settings import Backend, Settings
from ..version import build
from ..work import Work

_SECONDS_BETWEEN_ASKING = 0.25
_starting = threading.Lock()


def survey(backend: Backend) -> tuple[tuple[int, ...], str]:
    """The devices that this worker will use, and the card's name or why it has none."""
    settings = Settings.load()
    if {"cpu", "numpy"} & {backend, settings.backend}:
        return (), "The CPU was asked for"
    status = probe_gpu(settings.devices)
    return settings.devices if status.usable else (), status.description


def can_have_library() -> bool:
    """It compiles nothing, since that would keep the worker from answering the scheduler."""
    if Settings.load().backend == "numpy":
        return False
    return bool(compilers.find() or library.load(may_compile=False).host)


class Station:
    """A run's shared data. Dask sends it to each worker once and drops it when the run ends,
    which frees the solvers that the worker built from it.
    """

    def __init__(self, work: Work[Any, Any], backend: Backend, signal: str) -> None:
        self._work, self._backend, self._signal = work, backend, signal
        self._machine: Machine[Any, Any] | None = None
        self._asked, self._is_over = -math.inf, False

    def __reduce__(self) -> tuple[object, ...]:
        return Station, (self._work, self._backend, self._signal)

    def machine(self) -> Machine[Any, Any]:
        with _starting:
            if self._machine is None:
                devices, description = survey(self._backend)
                if self._backend == "gpu" and not devices:
                    raise BackendError(f"A worker has no usable GPU. {description}.")
                is_held = self._backend != "gpu" and Settings.load().backend == "numpy"
                backend: Backend = "numpy" if is_held else self._backend
                self._machine = Machine(self._work, devices, 1, backend)
                weakref.finalize(self, self._machine.close)
            return self._machine

    def is_over(self) -> bool:
        """Dask cannot stop a running task, so pieces ask whether their run still goes on."""
        if not self._is_over and time.monotonic() > self._asked + _SECONDS_BETWEEN_ASKING:
            self._asked = time.monotonic()
            self._is_over = not distributed.Event(self._signal).is_set()
        return self._is_over


class Parcel:
    """Hides a value from Dask, which would search it for tasks and take its records apart."""

    def __init__(self, content: Any) -> None:
        self.content = content


def hold(parcel: Parcel) -> Parcel:
    """Data kept as a task's result, unlike scattered data, outlives the workers that hold it."""
    return parcel


def solve(expected: str, station: Parcel, piece: Parcel, **shared: Parcel) -> Outcome:
    if build() != expected:
        raise BackendError(
            f"A worker has gpu_geoproc {build()}, and this computer {expected}. Install the same "
            "wheel on it."
        )
    whole = replace(piece.content, **{name: parcel.content for name, parcel in shared.items()})
    token = running_piece.set(PieceState(station.content.is_over))
    try:
        return station.content.machine().solve(whole)
    finally:
        running_piece.reset(token)
