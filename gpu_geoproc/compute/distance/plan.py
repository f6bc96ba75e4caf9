"""Checks the points of a distance job, chooses its back end and cuts it into blocks of inputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.backend import CallLength
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Solver, Work
from .._arguments.skipped import usable
from .._arrays import Array, as_floats, masked_rows, slices, spread
from .._point_search import Neighbourhood, kernel_cost, own_targets
from .._point_search.compiled import takes
from .._point_search.stacks import without_surplus
from ..geodesy.crs import Crs, CrsLike
from . import compiled, cpu, launchers
from .pairs import InputRows, Options, PointTargets

_SECONDS_PER_SEARCH = 2e-6
_SECONDS_PER_INDEXED_TARGET = 5e-7
_SECONDS_WORTH_A_THREAD = 0.005


class Plan:
    """The checked points of a distance job, and the ways to run solvers over them."""

    def __init__(
        self,
        inputs: ArrayLike,
        targets: ArrayLike,
        options: Options,
        job: Job | None,
        crs: CrsLike = None,
    ) -> None:
        system = Crs.of(crs, inputs, targets)
        metric = system.metric(options.metric)
        inputs = system.points(inputs, metric, "inputs")
        targets = system.points(targets, metric, "targets")
        self.job = job or Job()
        system.check_distances(options.metric, self.job.monitor, limit=options.limit)
        # A masked input is measured from 0, 0, and its results are then blanked.
        self.inputs = metric.points(as_floats(inputs, 0), "inputs")
        points = metric.points(as_floats(targets, 0), "targets")
        monitor = self.job.monitor
        self.has_input = usable("input", monitor, place=~masked_rows(len(self.inputs), inputs))
        self.has_target = usable("target", monitor, place=~masked_rows(len(points), targets))
        if not self.has_target.any():
            raise InputError("There are no targets. Give at least one target point.")
        own = options.own
        self.own = None if own is None else own_targets(own, len(self.inputs), len(points))

        neighbourhood = Neighbourhood.of(options.nearest, options.limit, int(self.has_target.sum()))
        self.kept = self._targets_needed(points, neighbourhood)
        if self.kept is not None:
            renumbered = np.full(len(points) + 1, -1)
            renumbered[self.kept] = np.arange(len(self.kept))
            points = points[self.kept]
            self.own = None if self.own is None else renumbered[self.own]
        self.targets = PointTargets(metric, points, neighbourhood)

        self._choose_backend()

    def _choose_backend(self) -> None:
        metric, neighbourhood = self.targets.metric, self.targets.neighbourhood
        inputs, targets = len(self.inputs), len(self.targets.points)
        calls: CallLength | None
        if neighbourhood.is_everything:
            searches, pairs = 0, inputs * targets
            self._row_seconds = targets * metric.seconds_per_pair
            seconds = inputs * self._row_seconds
            calls = None if metric.kind == "geodesic" else "short"
        else:
            neighbours = neighbourhood.count or 16
            searches, pairs = inputs, inputs * neighbours
            each = metric.seconds_per_pair + _SECONDS_PER_SEARCH / 8
            self._row_seconds = _SECONDS_PER_SEARCH + neighbours * each
            seconds = inputs * self._row_seconds + targets * _SECONDS_PER_INDEXED_TARGET
            calls = "long"
        # SciPy finds very many nearest targets faster than the kernels do on a CPU.
        gain = 4 if takes(neighbourhood) or not metric.is_planar else 1.5
        has_kernels = takes(neighbourhood) or not neighbourhood.count
        cost = kernel_cost(
            "distance", metric, searches, pairs, seconds / gain if has_kernels else None
        )
        self.job.choose_backend(seconds, calls=calls, may_travel=True, cost=cost)
        if not self.job.on_gpu and not self.job.profile.scratch_grows_with_work:
            self._row_seconds /= gain

    def _targets_needed(self, points: Array, neighbourhood: Neighbourhood) -> Array | None:
        """Return the indexes of the targets that can be neighbours, or None if all can."""
        present = None if self.has_target.all() else np.flatnonzero(self.has_target)
        points = points if present is None else points[present]
        needed = without_surplus(points, neighbourhood.count + 1) if neighbourhood.count else None
        if needed is None:
            return present
        return needed if present is None else present[needed]

    def matrix_blocks(self, bytes_per_pair: int) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows of the whole matrix, with NaN for missing points."""
        blocks = self.dense_blocks(bytes_per_pair)
        for rows, block in self.run(cpu.MatrixSolver, launchers.MatrixSolver, blocks):
            block[~self.has_input[rows]] = np.nan
            yield rows, spread(block.T, self.has_target).T

    def dense_blocks(self, bytes_per_pair: int) -> Iterator[slice]:
        """Cut the inputs into blocks, for a solver that measures every pair."""
        return self._blocks(bytes_per_pair * len(self.targets.points))

    def search_blocks(self, bytes_per_pair: int) -> Iterator[slice]:
        """Cut the inputs into blocks, for a solver that searches a tree."""
        return self._blocks(bytes_per_pair * self.targets.neighbourhood.count)

    def _blocks(self, bytes_per_row: int) -> Iterator[slice]:
        count = len(self.inputs)
        least = 0 if self.job.is_remote else _SECONDS_WORTH_A_THREAD / self._row_seconds
        share = 1 + max(least, self.job.share_of(count))
        rows = min(self.job.piece_memory / (bytes_per_row + 200), share)
        # Pieces for a Dask worker are larger, since each costs a round trip.
        seconds = self.job.profile.piece_seconds * (10 if self.job.is_remote else 1)
        return slices(count, min(rows, seconds / self._row_seconds))

    def run(
        self,
        numpy: Solver[InputRows, Any],
        kernel: Solver[InputRows, Any],
        blocks: Iterable[slice],
        in_packets: Solver[InputRows, Any] | None = None,
    ) -> Iterator[tuple[slice, Any]]:
        """Solve the blocks. `in_packets` is the CPU's own solver, if it can take this search."""
        on_cpu = in_packets or (None if self.targets.neighbourhood.count else kernel)
        work = Work(self.targets, numpy, gpu=kernel, compiled=on_cpu)
        everything = InputRows(0, self.inputs, self.own)
        for piece, result in self.job.run(work, map(everything.part, blocks), len(self.inputs)):
            yield slice(piece.start, piece.start + len(piece.points)), result

    def gather(self, results: Iterable[tuple[slice, Array]], columns: int) -> Array:
        """Join blocks of rows into one table, with NaN for missing inputs."""
        table = np.empty((len(self.inputs), columns))
        for rows, block in results:
            table[rows] = block
        table[~self.has_input] = np.nan
        return table

    def counts(self) -> Array:
        """Count each input's neighbours. Only a distance limit makes a search necessary."""
        neighbourhood = self.targets.neighbourhood
        counts = np.full(len(self.inputs), len(self.targets.points), np.int64)
        if neighbourhood.limit < np.inf:
            for rows, block in self.run(
                cpu.CountSolver, launchers.CountSolver, self.search_blocks(8), compiled.CountSolver
            ):
                counts[rows] = block
        elif self.own is not None:
            counts -= self.own >= 0
        counts[~self.has_input] = 0
        return np.minimum(counts, neighbourhood.count) if neighbourhood.count else counts
