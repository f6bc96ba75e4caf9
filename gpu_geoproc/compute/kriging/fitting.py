"""The empirical variogram of the samples, and the fitting of a model to it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, sample_indices, slices
from ..geodesy import Metric
from .cpu import krige
from .problem import KrigingProblem, KrigingSamples, Options
from .variogram import Model, Variogram

LAGS = 15
FEWEST_SAMPLES = 10
_FEWEST_LAGS = 3
_MOST_SWING = 0.05  # A Gaussian model may overshoot by this share of the values' range.
_MOST_PAIRED = 5000  # With more samples, only some of their pairs are measured.
_SURVEY_ANCHORS, _FEWEST_IN_SURVEY = 15, 30
_ANCHORS, _PARTNERS, _SPREAD_OUT = 500, 1000, 2000
# A fitted nugget is at least this share of the sill. That keeps samples that nearly coincide from
# making the system singular, and a Gaussian model from overshooting.
_LEAST_NUGGET: dict[Model, float] = {"spherical": 1e-8, "exponential": 1e-8, "gaussian": 1e-3}


@dataclass(frozen=True)
class Lags:
    """An empirical variogram, with an entry for each class of distance that holds a pair."""

    pairs: Array
    distances: Array
    semivariances: Array
    cutoff: float

    @property
    def weights(self) -> Array:
        return self.pairs / self.distances**2

    def error(self, variogram: Variogram) -> float:
        """Return a model's squared error, weighted by pairs over distance squared."""
        return float(self.weights @ (variogram(self.distances) - self.semivariances) ** 2)


@dataclass(frozen=True)
class Fit:
    """A variogram, and what it was fitted to.

    Attributes
    ----------
    variogram : Variogram
        The one with the least error. A Gaussian model must also predict the samples best.
    errors : dict of Variogram to float
        For each model tried, its squared errors, weighted by pairs over distance squared.
    lags : Lags
        `pairs`, mean `distances` and `semivariances` in up to 15 classes, out to `cutoff`.
    averaged : int
        How many samples shared their spot with another.
    doubts : tuple of str
        The warnings that were given about the samples and the fit.
    """

    variogram: Variogram
    errors: dict[Variogram, float]
    lags: Lags
    averaged: int
    doubts: tuple[str, ...] = ()


def empirical_variogram(
    samples: KrigingSamples, shape: Variogram, metric: Metric, cutoff: float | None, job: Job
) -> Lags:
    """Compute the empirical variogram by Matheron's estimator, with the anisotropy of `shape`."""
    points, z = samples.points, samples.values
    usual = _survey_diagonal(points, metric) / 3
    blocks: Iterable[tuple[Array, Array]]
    if len(z) <= _MOST_PAIRED:
        blocks = _all_pairs(np.arange(len(z)))
    else:
        near, within = _near_pairs(points, metric, job.threads)
        usual = min(usual, within)
        blocks = [near]
        if cutoff and cutoff > within:
            some = sample_indices(len(z), _SPREAD_OUT)
            blocks = chain(blocks, _all_pairs(some))
    cutoff = cutoff or usual
    sums = np.zeros((3, LAGS))
    for i, j in blocks:
        job.check_cancelled()
        lags = shape.lags(metric, points.take(i, axis=0), points.take(j, axis=0))
        used = (lags > 0) & (lags <= cutoff)
        lags = lags[used]
        halves = (z[i[used]] - z[j[used]]) ** 2 / 2
        classes = np.minimum(np.ceil(lags * (LAGS / cutoff)), LAGS).astype(np.int64) - 1
        sums += [np.bincount(classes, terms, LAGS) for terms in (None, lags, halves)]
    pairs, distances, halves = sums[:, sums[0] > 0]
    return Lags(pairs.astype(np.int64), distances / pairs, halves / pairs, cutoff)


def _survey_diagonal(points: Array, metric: Metric) -> float:
    """Return the diagonal of the survey that a typical sample is in.

    Seen from a sample, its survey ends where the next sample is over twice as far as the last.
    Lags that spanned such a gap would put all the pairs that matter into the first class.
    """
    generator = np.random.default_rng(0)
    diagonals = []
    overall = _diagonal(points, metric)
    if len(points) > _MOST_PAIRED:
        points = points[generator.choice(len(points), _MOST_PAIRED, replace=False)]
    space = metric.embed(*points.T)
    for anchor in generator.choice(len(points), _SURVEY_ANCHORS):
        apart = np.linalg.norm(space - space[anchor], axis=1)
        ranked = np.sort(apart)[_FEWEST_IN_SURVEY - 1 :]
        gaps = np.flatnonzero(ranked[1:] > 2 * ranked[:-1])
        diagonals.append(
            _diagonal(points[apart <= ranked[gaps[0]]], metric) if len(gaps) else overall
        )
    return float(np.median(diagonals))


def _diagonal(points: Array, metric: Metric) -> float:
    """Return the diagonal of the samples' bounding box.

    On the Earth, the box's axes are east, north and up at the samples' middle.
    """
    if metric.is_planar:
        return math.hypot(*map(np.ptp, points.T))
    space = metric.embed(*points.T)
    up = np.add(space.sum(axis=0), [1e-9, 0, 0])  # Never straight up, where there is no east.
    axes = np.array([east := np.cross([0, 0, 1], up), np.cross(up, east), up])
    spans = np.ptp(axes @ space.T, axis=1) / np.linalg.norm(axes, axis=1)
    return float(np.linalg.norm(spans)) * metric.surface.a


def _all_pairs(members: Array) -> Iterator[tuple[Array, Array]]:
    for rows in slices(len(members), 200_000 / len(members)):
        i, j = np.nonzero(np.arange(rows.start, rows.stop)[:, None] > np.arange(rows.stop))
        yield members[rows.start + i], members[j]


def _near_pairs(points: Array, metric: Metric, threads: int) -> tuple[tuple[Array, Array], float]:
    """Pair some samples with their nearest, and return the distance that typically holds those.

    Among so many samples, lags of a third of the map would say nothing of the distances that
    kriging uses.
    """
    from scipy.spatial import cKDTree

    space = metric.embed(*points.T)
    anchors = sample_indices(len(points), _ANCHORS)
    tree = cKDTree(space, leafsize=64, balanced_tree=False, compact_nodes=False)
    separations, partners = tree.query(space[anchors], _PARTNERS, workers=threads)
    within = np.median(separations[:, -1]) * (1 if metric.is_planar else metric.surface.a)
    return (anchors.repeat(_PARTNERS), partners.ravel()), float(within)


def require_enough(samples: KrigingSamples, lags: Lags) -> None:
    advice = "Give the nugget, the sill and the range, or use IDW."
    if len(samples.values) < FEWEST_SAMPLES:
        raise InputError(
            f"A variogram cannot be fitted to {len(samples.values)} samples: it takes "
            f"{FEWEST_SAMPLES} at the very least, and 50 or more to be sound. {advice}"
        )
    if len(lags.pairs) < _FEWEST_LAGS or not lags.semivariances.any():
        raise InputError(
            f"A variogram cannot be fitted: within {lags.cutoff:g} of each other, too few samples "
            f"differ in distance and value. Raise the cutoff. Or: {advice}"
        )


def fit_model(
    lags: Lags, shape: Variogram, nugget: float | None, sill: float | None, length: float | None
) -> Variogram:
    """Fit the model of `shape`, finding whichever of nugget, sill and range `length` is None.

    For a given range, the nugget and the sill are a non-negative least-squares problem. So only the
    range is searched for: on a logarithmic grid, and then by Brent's method.
    """
    from scipy.optimize import minimize_scalar, nnls

    given = np.array([nugget or 0.0, sill or 0.0])
    is_free = np.array([nugget is None, sill is None])
    root = np.sqrt(lags.weights / lags.weights.sum())
    unit = lags.semivariances.max()

    def best_at(length: float) -> tuple[float, Array]:
        rise = replace(shape, nugget=0, sill=1, range=length)(lags.distances)
        design = root[:, None] * np.column_stack([np.ones(len(rise)), rise])
        rest = (root * lags.semivariances - design @ given) / unit
        found = given.copy()
        if not is_free.any():
            return float(np.linalg.norm(rest)), found
        solution, error = nnls(design[:, is_free], rest, maxiter=100)
        found[is_free] = solution * unit
        return error, found

    if length is None:
        logs = np.linspace(math.log(lags.distances[0] / 3), math.log(10 * lags.cutoff), 40)
        at = int(np.argmin([best_at(math.exp(log))[0] for log in logs]))
        bounds = logs[max(at - 1, 0)], logs[min(at + 1, len(logs) - 1)]
        search = minimize_scalar(
            lambda log: best_at(math.exp(log))[0],
            bounds=bounds,
            method="bounded",
            options={"xatol": 1e-8},
        )
        length = math.exp(search.x)
    best_nugget, best_sill = best_at(length)[1].tolist()
    if nugget is None:
        best_nugget = max(best_nugget, _LEAST_NUGGET[shape.model] * best_sill)
    return replace(shape, nugget=best_nugget, sill=best_sill, range=length)


def best_model(
    errors: dict[Variogram, float], samples: KrigingSamples, options: Options
) -> Variogram:
    """Choose the model with the least error, unless it is a Gaussian one that behaves badly.

    A Gaussian model may follow the lags and still be far too smooth below the first of them, where
    it then overshoots. So it must also estimate samples from their neighbours best, and stay near
    the values in the gaps between them.
    """
    from scipy.spatial import cKDTree

    ranked = sorted(errors, key=errors.__getitem__)
    if ranked[0].model != "gaussian" or len(ranked) == 1:
        return ranked[0]
    count = len(samples.values)
    space = options.metric.embed(*samples.points.T)
    some = sample_indices(count, _ANCHORS)
    tree = cKDTree(space, leafsize=64, balanced_tree=False, compact_nodes=False)
    others = tree.query(space[some], min(count, 17))[1][:, 1:]

    def error_of(variogram: Variogram) -> float:
        problem = KrigingProblem.of(samples, variogram, Options(metric=options.metric))
        misses = krige(problem, samples.points[some], others)[0] - problem.values[some]
        return float(np.nan_to_num(np.mean(misses**2), nan=np.inf))

    probes = (samples.points[some] + samples.points[np.roll(some, 1)]) / 2
    around = tree.query(options.metric.embed(*probes.T), min(count, 16))[1]
    smooth = KrigingProblem.of(samples, ranked[0], Options(metric=options.metric))
    is_steady = np.abs(krige(smooth, probes, around)[0]).max() < (0.5 + _MOST_SWING) * smooth.span
    return ranked[0] if is_steady and error_of(ranked[0]) < error_of(ranked[1]) else ranked[1]
