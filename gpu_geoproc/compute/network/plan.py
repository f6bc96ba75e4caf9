"""Plans a dense matrix: its method, its back end, the side to search from, and its pieces."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...runtime.costs import LONGEST_RUN_SECONDS, KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.kernels import device
from ...runtime.native import library
from ...runtime.progress import readable_time
from ...runtime.work import Work
from .._arrays import Array, slices
from . import launchers, pieces
from .graph import Arcs
from .hierarchy import Hierarchy

# These are the seconds for each arc of the graph.
_DIJKSTRA_SECONDS, _CONTRACTION_SECONDS, _SWEEP_SECONDS = 8e-8, 3e-6, 1.5e-9
_SECONDS_PER_WITNESS_STEP = 5e-9
_GPU_INSTRUCTIONS_PER_ARC = 240  # A sweep waits for memory, as long as these would take.
_BYTES_PER_PAIR = 200  # This includes a pair's share of a batch of output rows.
_MOST_PAIRS = 1 << 18
_GROUP = 32


class DenseRoutes:
    """Finds the routes from every source to every target, which are nodes of the arcs."""

    def __init__(self, arcs: Arcs, sources: Array, targets: Array, limit: float, job: Job) -> None:
        self._arcs, self._sources, self._targets = arcs, sources, targets
        self._limit = limit
        self._job = job
        self._planes = 1 if arcs.others is None else 2
        # With few targets, searches run back from them, once for each block of sources that fits.
        self._block = int(min(len(sources), job.memory / 4 / (8 * self._planes * len(targets))))
        self._is_turned = self._block > 2 * len(targets)
        searches = len(sources)
        if self._is_turned:
            searches = len(targets) * -(-len(sources) // self._block)
        self._hierarchy = self._choose_method(searches)

    def _choose_method(self, searches: int) -> Hierarchy | None:
        """Choose the back end, and return a hierarchy if building one pays."""
        job, size = self._job, len(self._arcs)
        plain = searches * size * _DIJKSTRA_SECONDS * self._planes
        building = size * _CONTRACTION_SECONDS
        sweeping = searches * size * _SWEEP_SECONDS * self._planes
        cost = KernelCost(
            building + sweeping,
            searches * size * _GPU_INSTRUCTIONS_PER_ARC,
            0,
            folders=("network",),
        )
        job.choose_backend(plain, writing_seconds=building, cost=cost)
        hierarchy = None
        is_worth_it = plain > 1.5 * building or job.backend == "gpu"
        if is_worth_it and job.has_kernels(plain - building - sweeping):
            _require_time(sweeping / job.workers, searches)
            with device.using(library.load().host):  # type: ignore[arg-type]
                steps = max(plain, 1) / _SECONDS_PER_WITNESS_STEP
                hierarchy = Hierarchy.of(self._arcs, job.memory / 2, steps)
        if hierarchy is None:
            _require_time(plain, searches)
            job.monitor.info("The routes are found by SciPy on the CPU, one search after another.")
        return hierarchy

    def tables(self) -> Iterator[tuple[slice, Array]]:
        """Yield runs of the sources, each with its tables of weights and any other measure."""
        sources, targets, job = self._sources, self._targets, self._job
        if not self._is_turned:
            yield from self._solved(
                self._arcs, self._hierarchy, pieces.SourceRows(sources), targets
            )
            return
        hierarchy = self._hierarchy and self._hierarchy.reversed()
        for block in slices(len(sources), self._block):
            size = block.stop - block.start
            whole = np.empty((self._planes, len(targets), size))
            with job.stage(block.start / len(sources), block.stop / len(sources)):
                with job.stage(0, 0.5):
                    turned = self._arcs.reversed, hierarchy, pieces.SourceRows(targets)
                    for rows, found in self._solved(*turned, sources[block]):
                        whole[:, rows] = found
                for rows in slices(size, self._most_pairs / len(targets)):
                    job.progress(0.5 + 0.5 * rows.start / size)
                    part = np.ascontiguousarray(whole[:, :, rows].swapaxes(1, 2))
                    yield slice(block.start + rows.start, block.start + rows.stop), part

    def summaries(self, own: Array) -> Array:
        """Return the rows of `pieces.summarised`, over each source's targets but its `own`."""
        if not self._is_turned:
            every = pieces.SourceRows(self._sources, own)
            found = self._solved(self._arcs, self._hierarchy, every, self._targets)
            return np.vstack([rows for _, rows in found])
        columns = np.arange(len(self._targets))
        limit = min(self._limit, np.finfo(float).max)
        return np.vstack(
            [
                pieces.summarised(tables[0], (tables[0] <= limit) & (columns != own[rows, None]))
                for rows, tables in self.tables()
            ]
        )

    @property
    def _most_pairs(self) -> float:
        return min(self._job.piece_memory / _BYTES_PER_PAIR, _MOST_PAIRS)

    def _solved(
        self, arcs: Arcs, hierarchy: Hierarchy | None, every: pieces.SourceRows, targets: Array
    ) -> Iterator[tuple[slice, Array]]:
        job, count = self._job, len(every.sources)
        schedule = (
            hierarchy.schedule(every.sources, targets, self._planes > 1) if hierarchy else None
        )
        problem = pieces.MatrixProblem(arcs, targets, self._limit, schedule)
        solver = launchers.MatrixSolver if schedule else None
        work: Work[pieces.SourceRows, Array] = Work(
            problem, numpy=pieces.MatrixSolver, gpu=solver, compiled=solver, stays_here=True
        )
        size = self._most_pairs / len(targets)
        if schedule and job.on_gpu:
            cells = schedule.table_rows + (len(targets) if every.own is None else 0)
            size = job.piece_memory / (8 * self._planes * cells)
        elif schedule and every.own is not None:
            size = 4 * _GROUP
        size = min(size, job.share_of(count) + _GROUP)
        if schedule:
            size = max(size // _GROUP, 1) * _GROUP
        start = 0
        for piece, found in job.run(work, map(every.part, slices(count, size)), count):
            stop = start + len(piece.sources)
            if every.own is not None:
                yield slice(start, stop), found
            else:
                for rows in slices(stop - start, self._most_pairs / len(targets)):
                    yield slice(start + rows.start, start + rows.stop), found[:, rows]
            start = stop


def _require_time(seconds: float, searches: int) -> None:
    if seconds > LONGEST_RUN_SECONDS:
        raise InputError(
            f"The {searches:,} searches of this network would take about {readable_time(seconds)}. "
            "Ask for the nearest few targets, or clip the layers."
        )
