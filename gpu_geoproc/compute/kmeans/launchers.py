"""The k-means solver that launches kernels.cu. The points stay on the device."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from .lloyd import FIXED_POINT, Assignment, KMeansProblem, LloydSolver

_PROGRAM = device.Program(__file__)


class KMeansSolver(LloydSolver):
    def __init__(self, problem: KMeansProblem) -> None:
        super().__init__(problem)
        self._points = device.upload(problem.points)
        self._weights = device.upload(problem.weights * FIXED_POINT)

    def assignment(self, rows: slice) -> Assignment:
        return _Assignment(self._points[rows], self._weights[rows], self.problem.clusters)


class _Assignment(Assignment):
    def __init__(self, points: device.Array, weights: device.Array, clusters: int) -> None:
        self._count, self._dimensions = points.shape
        self._clusters = clusters
        self._labels_plus_one = device.zeros(self._count, "i4")
        self._state = device.Struct(
            points=points,
            weights=weights,
            labels_plus_one=self._labels_plus_one,
            safe_until=device.zeros(self._count),
            sums=device.zeros((clusters, self._dimensions + 1), "u8"),
            dimensions=self._dimensions,
            clusters=clusters,
        )
        self._drift = 0.0
        self._centres: Array | None = None

    def update(self, centres: Array) -> int:
        if self._centres is not None:
            self._drift += 2 * float(np.linalg.norm(centres - self._centres, axis=1).max()) + 1e-14
        self._centres = centres.copy()
        changed = device.zeros(1, "u8")
        _PROGRAM.launch(
            "assign",
            self._count,
            state=self._state,
            centres=device.upload(centres),
            drift=self._drift,
            changed=changed,
            cost=3 * centres.size,
        )
        return int(device.download(changed)[0])

    def means(self) -> tuple[Array, Array]:
        means = device.empty((self._clusters, self._dimensions + 1))
        _PROGRAM.launch("average", self._clusters, state=self._state, means=means)
        table = device.download(means)
        return table[:, :-1], table[:, -1] > 0

    def labels(self) -> Array:
        return device.download(self._labels_plus_one).astype(np.int64) - 1
