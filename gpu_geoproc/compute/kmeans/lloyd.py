"""Lloyd's iteration for k-means, and its seeding, as every back end runs them.

Sums are kept as whole multiples of 1 / FIXED_POINT. Adding whole numbers is exact in any order, so
a point can leave a cluster without a trace, and threads give the same centres on every run.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from ...runtime.work import Piece
from .._arguments.public import public
from .._arrays import Array

FIXED_POINT = 2.0**51
MOST_ITERATIONS = 1000
_ITERATIONS_IN_STEP = 50
_SEEDING_SAMPLE = 20_000
_MOST_ANNEALING_STEPS = 600


@public
@dataclass(frozen=True)
class Options:
    """How clustering starts, and what the points are.

    Parameters
    ----------
    seed : int, default 0
        A seed gives the same clusters on every run.
    start : {"kmeans++", "farthest"}
        How the first centres are chosen.
    on_sphere : bool, default False
        Points and centres are longitude and latitude, and distances are chords in metres.
    standardize : bool, default False
        Divides each column by its standard deviation, as the tool does with fields. The centres
        keep the columns' units, and the inertia is of the divided values.
    missing_value : float, optional
        A value that counts as missing. Unset, a code such as -9999 does if it stands far from the
        others, and one that may be a value is refused. NaN takes every number as it is.

    Examples
    --------
    >>> from gpu_geoproc.compute.kmeans import cluster
    >>> cluster([[179, 0], [-179, 0], [90, 0]], 2, Options(on_sphere=True)).labels.tolist()
    [0, 0, 1]
    """

    seed: int = 0
    start: Literal["farthest", "kmeans++"] = "kmeans++"
    on_sphere: bool = False
    standardize: bool = False
    missing_value: float | None = None

    def __post_init__(self) -> None:
        if self.start not in ("farthest", "kmeans++"):
            raise InputError(f"The start is '{self.start}'. Choose kmeans++ or farthest.")


@public
@dataclass(frozen=True)
class Clustering:
    """The result of `cluster`.

    Attributes
    ----------
    labels : (n,) ndarray of int
        Each point's cluster.
    centres : (clusters, d) ndarray
        In the points' coordinates.
    inertia : float
        The weighted sum of squared distances to the centres.
    converged : bool
        False if points still changed cluster at the last iteration.
    """

    labels: Array
    centres: Array
    inertia: float
    converged: bool


@dataclass(frozen=True)
class KMeansProblem:
    """The points to cluster, as every solver takes them.

    Coordinates lie in -1..1 and weights sum to 1, so that fixed-point sums cannot overflow.
    """

    points: Array
    weights: Array
    clusters: int
    options: Options
    threads: int = 1


@dataclass(frozen=True)
class LloydStep(Piece):
    """The next few iterations from one random start.

    The centres are all the state that matters, so any solver can go on from them.
    """

    start: int
    iterations_done: int = 0
    centres: Array | None = None


class Assignment(ABC):
    """Which centre each of a run of points belongs to, and each cluster's sums."""

    @abstractmethod
    def update(self, centres: Array) -> int:
        """Give each point to its nearest centre, and return how many changed."""

    @abstractmethod
    def means(self) -> tuple[Array, Array]:
        """Return each cluster's weighted mean, and whether it has any weight."""

    @abstractmethod
    def labels(self) -> Array: ...


class LloydSolver(ABC):
    """The resident solver of k-means. Each back end supplies its `Assignment`.

    Between steps it keeps each start's assignment, whose bounds spare most points from being
    measured again.
    """

    def __init__(self, problem: KMeansProblem) -> None:
        self.problem = problem
        self._kept: dict[tuple[int, int], Assignment] = {}

    @abstractmethod
    def assignment(self, rows: slice) -> Assignment: ...

    def __call__(self, step: LloydStep) -> LloydStep | Clustering:
        """Run a step, and return the next one, or the clustering once it has ended."""
        problem, centres = self.problem, step.centres
        if centres is None:
            generator = np.random.default_rng([problem.options.seed, step.start])
            centres = self._anneal(_seed(problem, generator), generator)
        assignment = self._kept.pop((step.start, step.iterations_done), None)
        assignment = assignment or self.assignment(slice(0, len(problem.points)))
        converged = False
        for iteration in range(_ITERATIONS_IN_STEP):
            checkpoint(iteration / _ITERATIONS_IN_STEP)
            changed = assignment.update(centres)
            centres, filled = self._move(assignment, centres)
            if not filled.all() and self._reseed(centres, filled, assignment.labels()):
                continue
            if converged := not changed:
                break
        done = step.iterations_done + _ITERATIONS_IN_STEP
        if not converged and done < MOST_ITERATIONS:
            self._kept[step.start, done] = assignment
            return LloydStep(step.start, done, centres)
        labels = assignment.labels()
        return Clustering(labels, centres, float(self._costs(centres, labels).sum()), converged)

    def _anneal(self, centres: Array, generator: np.random.Generator) -> Array:
        """Improve the centres by iterating on fresh samples of growing size (mini-batches).

        They are cheap, and their noise shakes the centres out of poor arrangements that plain
        iteration would settle in.
        """
        count, clusters = len(self.problem.points), self.problem.clusters
        if count < 400 * clusters or count < 5 * _SEEDING_SAMPLE:
            return centres
        steps = min(6 * clusters, _MOST_ANNEALING_STEPS)
        for size in np.geomspace(30 * clusters, 200 * clusters, steps).astype(int):
            checkpoint()
            first = int(generator.integers(count - size))
            sample = self.assignment(slice(first, first + int(size)))
            sample.update(centres)
            centres, _ = self._move(sample, centres)
        return centres

    def _move(self, assignment: Assignment, centres: Array) -> tuple[Array, Array]:
        """Return the centres moved to their clusters' means, and a mask of the non-empty ones."""
        means, filled = assignment.means()
        if self.problem.options.on_sphere:
            lengths = np.linalg.norm(means, axis=1, keepdims=True)
            means = np.divide(means, lengths, out=centres.copy(), where=lengths > 0)
        return np.where(filled[:, None], means, centres), filled

    def _costs(self, centres: Array, labels: Array) -> Array:
        return self.problem.weights * _squared_distances(self.problem.points, centres[labels])

    def _reseed(self, centres: Array, filled: Array, labels: Array) -> bool:
        """Move empty clusters' centres to the worst-served points, and return whether any moved."""
        costs = self._costs(centres, labels)
        points = self.problem.points
        # A mean of equal points is off by the fixed point's rounding, which is no reason to move.
        costs[costs * self.problem.weights < (4 * points.shape[1] / FIXED_POINT) ** 2] = 0
        moved = False
        for empty in np.flatnonzero(~filled):
            checkpoint()
            worst = int(costs.argmax())
            if costs[worst] == 0:
                break
            centres[empty] = points[worst]
            moved = True
            costs = np.minimum(
                costs, self.problem.weights * _squared_distances(points, points[worst])
            )
        return moved


def _seed(problem: KMeansProblem, generator: np.random.Generator) -> Array:
    """Seed the centres by greedy k-means++ (Arthur and Vassilvitskii, 2007) or farthest first."""
    points, weights = problem.points, problem.weights
    size = max(_SEEDING_SAMPLE, 10 * problem.clusters)
    if len(points) > size:
        # Remote points are drawn more often and weigh less, so small far groups are not missed.
        remoteness = weights * _squared_distances(points, weights @ points)
        chance = weights + remoteness / (remoteness.sum() or 1)
        drawn = _draw(chance, size, generator)
        points, weights = points[drawn], weights[drawn] / chance[drawn]

    columns = np.ascontiguousarray(points.T)
    chosen = []
    nearest = np.full(len(points), np.inf)
    trials = _draw(weights, 1, generator)
    for _ in range(problem.clusters):
        checkpoint()
        outcomes = np.minimum(nearest, sum((axis - axis[trials, None]) ** 2 for axis in columns))
        best = int((outcomes * weights).sum(axis=1).argmin())
        chosen.append(trials[best])
        nearest = outcomes[best]
        if problem.options.start == "farthest":
            trials = np.array([np.where(weights > 0, nearest, 0).argmax()])
        else:
            trials = _draw(weights * nearest, 2 + int(math.log(problem.clusters)), generator)
    return points[chosen]


def _draw(chance: Array, count: int, generator: np.random.Generator) -> Array:
    """Draw indexes with replacement, in proportion to `chance`."""
    totals = np.cumsum(chance)
    return np.searchsorted(totals[:-1], generator.random(count) * totals[-1], "right")


def _squared_distances(points: Array, others: Array) -> Array:
    away = points - others
    return np.einsum("ij,ij->i", away, away)
