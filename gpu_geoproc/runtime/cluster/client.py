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
_SECONDS_BETWEEN_WORKER_CHECKS = 2
_INSTALL = "Install the same wheel and Dask version on the scheduler and every worker"


class Cluster:
    """A connection to a Dask cluster whose members all run this computer's versions."""

    def __init__(self, address: str, backend: Backend) -> None:
        self.address = address
        self.backend = backend
        # Dask deadlocks if an earlier client is collected while a new one starts its loop.
        gc.collect()
        with self.explaining_errors(), warnings.catch_warnings():
            # Versions that matter are checked below, and the others may differ.
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            self.client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False, name="gpu_geoproc"
            )
        self.close = weakref.finalize(self, _disconnect, self.client)
        try:
            with self.explaining_errors():
                self._check_versions()
                threads = self.client.nthreads()
                devices_by_worker = self.client.run(worker.usable_devices, backend)
                self.has_library = all(self.client.run(worker.can_have_library).values())
            self._count_workers(threads, devices_by_worker)
        except BaseException:
            self.close()
            raise

    def _check_versions(self) -> None:
        versions = self.client.get_versions()
        for name, found in {"the scheduler": versions["scheduler"], **versions["workers"]}.items():
            self._require_version(
                name, "Dask", found["packages"]["distributed"], distributed.__version__
            )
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
            self._require_version(name, "gpu_geoproc", found, build())

    @staticmethod
    def _require_version(member: str, package: str, found: str, own: str) -> None:
        if found != own:
            raise BackendError(
                f"In the cluster, {member} has {package} {found}, and this computer has {own}. "
                f"{_INSTALL}."
            )

    def _count_workers(self, threads: dict[str, int], devices_by_worker: dict[str, Any]) -> None:
        """Count the GPUs, and as workers each GPU and each thread of a Dask worker without one."""
        if not devices_by_worker:
            raise BackendError(
                f"The cluster at {self.address} has no workers. Start one with: dask worker "
                f"{self.address}"
            )
        self.workers = self.gpus = 0
        for name, (devices, description) in devices_by_worker.items():
            if self.backend == "gpu" and not devices:
                raise BackendError(
                    f"The GPU was asked for, but the worker {name} has no usable one. "
                    f"{description}. Or set the back end to Automatic or CPU."
                )
            self.workers += len(devices) or threads.get(name, 1)
            self.gpus += len(devices)
        count = len(devices_by_worker)
        self.description = f"{count} Dask worker(s) at {self.address}, {self.gpus} GPU(s)"

    def executor(self, work: Work[Any, Any]) -> ClusterExecutor:
        return ClusterExecutor(self, work)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn Dask's errors inside the block into a `BackendError` that names the fix."""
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
    """An executor that submits each piece as a Dask task, and fetches results on threads."""

    def __init__(self, cluster: Cluster, work: Work[Any, Any]) -> None:
        self._cluster = cluster
        self._client = cluster.client
        # Each worker has a piece waiting, so that it does not idle while a result travels.
        self.in_flight = 2 * cluster.workers
        self._tasks: dict[Future[Outcome], distributed.Future] = {}
        self._fetchers = ThreadPoolExecutor(_FETCHES_AT_ONCE, "gpu_geoproc")
        self._sent: dict[str, tuple[object, distributed.Future]] = {}
        self._workers_seen = self._workers_checked = time.monotonic()
        with cluster.explaining_errors():
            self._is_running = distributed.Event(f"gpu_geoproc-{uuid.uuid4().hex}", self._client)
            self._is_running.set()
            self._shared_run = self._send(
                worker.SharedRun(work, cluster.backend, self._is_running.name)
            )

    def _task(self, function: object, *arguments: object, **named: object) -> distributed.Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False, **named)

    def _send(self, content: object) -> distributed.Future:
        """Store data on the cluster, as the result of a task."""
        return self._task(worker.hold, worker.Opaque(content))

    def submit(self, piece: Any, state: PieceState) -> Future[Outcome]:
        with self._cluster.explaining_errors():
            for name in piece.SHARED:
                value = getattr(piece, name)
                last_sent, _ = self._sent.get(name, (None, None))
                if last_sent is not value:
                    self._sent[name] = value, self._send(value)
            bare = worker.Opaque(replace(piece, **dict.fromkeys(piece.SHARED)))
            shared = {name: self._sent[name][1] for name in piece.SHARED}
            task = self._task(worker.solve, build(), self._shared_run, bare, **shared)
        future = self._fetchers.submit(task.result)
        self._tasks[future] = task
        return future

    def outcome(self, future: Future[Outcome], seconds: float) -> Outcome | None:
        with self._cluster.explaining_errors():
            if not wait([future], seconds).done:
                self._require_workers()
                return None
            self._tasks.pop(future).release()
            return future.result()

    def _require_workers(self) -> None:
        """Give up on a cluster that stays without workers, for which Dask would wait for ever."""
        if (now := time.monotonic()) > self._workers_checked + _SECONDS_BETWEEN_WORKER_CHECKS:
            self._workers_checked = now
            if self._client.nthreads():
                self._workers_seen = now
            elif now > self._workers_seen + _SECONDS_WITHOUT_WORKERS:
                raise BackendError("All the cluster's workers have left. Start some and run again.")

    def close(self) -> None:
        # If the scheduler is gone nothing can be cancelled, and its error is already raised.
        if self._client.status == "running":
            with suppress(Exception):
                self._is_running.clear()
                held = [self._shared_run, *(future for _, future in self._sent.values())]
                self._client.cancel([*self._tasks.values(), *held])
        self._fetchers.shutdown(wait=False, cancel_futures=True)
