"""Runs pieces on a Dask cluster. Imported only when a scheduler is set."""

from __future__ import annotations

import gc
import time
import uuid
import warnings
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError as TaskLostError
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import distributed

from ..errors import BackendError, GeoprocError
from ..machine import Outcome
from ..progress import PieceState
from ..settings import Backend
from ..version import build
from ..work import Work
from . import worker

_CONNECT_SECONDS = 3
_FETCHES_AT_ONCE = 4
_SECONDS_WITHOUT_WORKERS = 60  # Long enough for a killed worker to be restarted.
_SECONDS_BETWEEN_ROLL_CALLS = 2
_INSTALL = "Install the same wheel and Dask version on the scheduler and every worker"


class Cluster:
    def __init__(self, address: str, backend: Backend) -> None:
        self.address, self.backend = address, backend
        # Dask deadlocks if an earlier client is collected while a new one starts its loop.
        gc.collect()
        with self.talking(), warnings.catch_warnings():
            # Versions that matter are checked below, and the others may differ.
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            self.client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False, name="gpu_geoproc"
            )
        self.close = weakref.finalize(self, _disconnect, self.client)
        try:
            with self.talking():
                self._check_versions()
                threads, surveys = self.client.nthreads(), self.client.run(worker.survey, backend)
                self.has_library = all(self.client.run(worker.can_have_library).values())
            self._count(threads, surveys)
        except BaseException:
            self.close()
            raise

    def _check_versions(self) -> None:
        versions = self.client.get_versions()
        for name, found in {"the scheduler": versions["scheduler"], **versions["workers"]}.items():
            self._require(name, "Dask", found["packages"]["distributed"], distributed.__version__)
        try:
            builds = {
                "the scheduler": self.client.run_on_scheduler(build),
                **self.client.run(build),
            }
        except OSError:
            raise
        except Exception as error:  # Dask passes on a failure to unpickle without its type.
            raise BackendError(
                f"Part of the cluster lacks gpu_geoproc {build()} ({error}). {_INSTALL}."
            ) from None
        for name, found in builds.items():
            self._require(name, "gpu_geoproc", found, build())

    @staticmethod
    def _require(member: str, package: str, found: str, own: str) -> None:
        if found != own:
            raise BackendError(
                f"In the cluster, {member} has {package} {found}, and this computer has {own}. "
                f"{_INSTALL}."
            )

    def _count(self, threads: dict[str, int], surveys: dict[str, Any]) -> None:
        if not surveys:
            raise BackendError(
                f"The cluster at {self.address} has no workers. Start one with: dask worker "
                f"{self.address}"
            )
        self.workers = self.gpus = 0
        for name, (devices, description) in surveys.items():
            if self.backend == "gpu" and not devices:
                raise BackendError(
                    f"The GPU was asked for, but the worker {name} has no usable one. "
                    f"{description}. Or set the back end to Automatic or CPU."
                )
            self.workers += len(devices) or threads.get(name, 1)
            self.gpus += len(devices)
        self.description = f"{len(surveys)} Dask worker(s) at {self.address}, {self.gpus} GPU(s)"

    def executor(self, work: Work[Any, Any]) -> ClusterExecutor:
        return ClusterExecutor(self, work)

    @contextmanager
    def talking(self) -> Iterator[None]:
        try:
            yield
        except GeoprocError:
            raise
        except distributed.KilledWorker:
            raise BackendError(
                "Several workers died on one piece, probably for lack of memory. Lower the working "
                "memory, or raise the workers' --memory-limit."
            ) from None
        except (OSError, ValueError, RuntimeError, TaskLostError) as error:
            raise BackendError(
                f"The Dask cluster at {self.address} cannot be used ({error}). Check that its "
                "scheduler runs, or clear GPU_GEOPROC_SCHEDULER to compute here."
            ) from error


def _disconnect(client: distributed.Client) -> None:
    with suppress(Exception):
        client.close(timeout=_CONNECT_SECONDS)


class ClusterExecutor:
    def __init__(self, cluster: Cluster, work: Work[Any, Any]) -> None:
        self._cluster, self._client = cluster, cluster.client
        # Each worker has a piece waiting, so that it does not idle while a result travels.
        self.in_flight = 2 * cluster.workers
        self._tasks: dict[Future[Outcome], distributed.Future] = {}
        self._fetchers = ThreadPoolExecutor(_FETCHES_AT_ONCE, "gpu_geoproc")
        self._sent: dict[str, tuple[object, distributed.Future]] = {}
        self._workers_seen = self._roll_called = time.monotonic()
        with cluster.talking():
            self._signal = distributed.Event(f"gpu_geoproc-{uuid.uuid4().hex}", self._client)
            self._signal.set()
            self._station = self._send(worker.Station(work, cluster.backend, self._signal.name))

    def _task(self, function: object, *arguments: object, **named: object) -> distributed.Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False, **named)

    def _send(self, content: object) -> distributed.Future:
        return self._task(worker.hold, worker.Parcel(content))

    def submit(self, piece: Any, state: PieceState) -> Future[Outcome]:
        with self._cluster.talking():
            for name in piece.SHARED:
                if self._sent.get(name, [None])[0] is not (value := getattr(piece, name)):
                    self._sent[name] = value, self._send(value)
            bare = worker.Parcel(replace(piece, **dict.fromkeys(piece.SHARED)))
            shared = {name: self._sent[name][1] for name in piece.SHARED}
            task = self._task(worker.solve, build(), self._station, bare, **shared)
        self._tasks[future := self._fetchers.submit(task.result)] = task
        return future

    def outcome(self, future: Future[Outcome], seconds: float) -> Outcome | None:
        with self._cluster.talking():
            if not wait([future], seconds).done:
                self._call_roll()
                return None
            self._tasks.pop(future).release()
            return future.result()

    def _call_roll(self) -> None:
        """Dask waits for ever for workers to come back."""
        if (now := time.monotonic()) > self._roll_called + _SECONDS_BETWEEN_ROLL_CALLS:
            self._roll_called = now
            if self._client.nthreads():
                self._workers_seen = now
            elif now > self._workers_seen + _SECONDS_WITHOUT_WORKERS:
                raise BackendError("All the cluster's workers have left. Start some and run again.")

    def close(self) -> None:
        # If the scheduler is gone nothing can be cancelled, and its error is already raised.
        if self._client.status == "running":
            with suppress(Exception):
                self._signal.clear()
                held = [self._station, *(future for _, future in self._sent.values())]
                self._client.cancel([*self._tasks.values(), *held])
        self._fetchers.shutdown(wait=False, cancel_futures=True)
