"""The public functions of k-means."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.costs import KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Work
from .._arguments.inputs import as_plain_array, holds_geometries, nan_masked
from .._arguments.missing_codes import table_without_codes, without_codes
from .._arguments.public import public
from .._arrays import Array, as_floats, as_values, masked_rows, require_finite, spread
from ..geodesy import GREAT_CIRCLE, PLANAR
from ..geodesy.crs import Crs, CrsLike
from . import cpu, launchers
from .lloyd import Clustering, KMeansProblem, LloydStep, Options

# The kernel tries every centre. With more centres times dimensions, SciPy's tree is faster.
_MOST_COMPILED_TERMS = 128
_MOST_STARTS = 10
_DISTANCES_FOR_STARTS = 1e6  # Small jobs try several starts, up to this many distances a step.


@public
def cluster(
    points: ArrayLike,
    clusters: int,
    options: Options = Options(),
    *,
    weights: ArrayLike | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Clustering:
    """Divide points into compact groups by k-means (Lloyd's iteration).

    Parameters
    ----------
    points : (n, d) array_like
        A row for each point, in any one unit, or Shapely points. On the sphere, longitude and
        latitude in degrees.
    clusters : int
        The number of groups. There are fewer only if there are fewer distinct points.
    options : Options, optional
        The seed and the way to start.
    weights : (n,) array_like, optional
        Each point's weight, which is 0 or more.
    crs : str, int or CRS, optional
        By default the inputs' own. Degrees, and a map that is stretched there, are clustered on the
        sphere.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Clustering
        The labels, centres and inertia. Clusters are numbered by their first row, and a row with a
        NaN or masked entry has the label -1.

    Examples
    --------
    >>> found = cluster([[0, 0], [9, 9], [0, 2], [9, 7]], 2)
    >>> found.labels.tolist(), found.centres.round(6).tolist()
    ([0, 1, 0, 1], [[0.0, 1.0], [9.0, 8.0]])
    """
    job = job or Job()
    system = Crs.of(crs, points)
    points = as_plain_array(points, "points")
    asked = GREAT_CIRCLE if options.on_sphere else PLANAR
    if system.is_geographic or system.is_stretched:
        options = replace(options, on_sphere=True)
    if holds_geometries(points) or options.on_sphere:
        points = system.points(points, GREAT_CIRCLE if options.on_sphere else PLANAR, "points")
    elif points.ndim == 2 and system.definition is None:
        points = table_without_codes(
            as_floats(points), "`points`", options.missing_value, job.monitor
        )
    if weights is not None:
        weights = without_codes(as_floats(weights), "`weights`", options.missing_value, job.monitor)
    points = nan_masked(points)
    weights = None if weights is None else nan_masked(weights)
    values = require_finite(as_floats(points, 0), "points")
    if values.ndim == 1 and values.size:
        raise InputError("The points must be a table. For one column, give values.reshape(-1, 1).")
    if values.ndim != 2 or not values.size or masked_rows(len(values), points, weights).all():
        raise InputError("There is nothing to cluster. Give a table with a row for each point.")
    if not clusters >= 1 or clusters % 1 > 0:
        raise InputError(
            f"The number of clusters is {clusters}. Give 1 or more, as a whole number."
        )
    mass = as_values(1.0 if weights is None else as_floats(weights, 0), len(values), "weights")
    if not (is_whole := ~masked_rows(len(values), points, weights)).all():
        job.monitor.warn(
            f"{np.count_nonzero(~is_whole):,} row(s) lack a location, a value or a weight, and are "
            "in no cluster."
        )
        values, mass = values[is_whole], mass[is_whole]
    if mass.min() < 0 or mass.max() == 0:
        raise InputError("Weights must not be negative, and at least one must be above 0.")

    spreads = np.ones(1)
    if options.on_sphere:
        values = GREAT_CIRCLE.embed(*GREAT_CIRCLE.points(values, "points").T)
        origin, scale = np.zeros(3), 1.0
    else:
        if options.standardize:
            spreads = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
            values = values / spreads
        origin = values.mean(axis=0)
        scale = float(np.abs(values - origin).max()) or 1.0
    # The rows are shuffled once, so that any run of them is a random sample.
    order = np.random.default_rng(options.seed).permutation(len(values))
    wanted = clusters
    clusters = min(clusters, len(values))
    problem = KMeansProblem(
        (values[order] - origin) / scale, mass[order] / mass.sum(), clusters, options
    )

    starts = int(np.clip(_DISTANCES_FOR_STARTS / (len(values) * (clusters + 20)), 1, _MOST_STARTS))
    problem = replace(problem, threads=max(1, job.threads // starts))
    best = _best_of(problem, starts, job)

    labels = np.empty_like(best.labels)
    labels[order] = best.labels
    # Clusters are numbered by their first row, and empty ones are dropped.
    first_rows = np.full(clusters, len(labels))
    first_rows[labels[::-1]] = np.arange(len(labels))[::-1]
    by_first_row = np.argsort(first_rows, kind="stable")
    centres = best.centres[by_first_row[: np.count_nonzero(first_rows < len(labels))]]
    centres = (centres * scale + origin) * spreads
    if options.on_sphere:
        centres = system.back_on_map(lonlat_of(centres), asked)
        scale = GREAT_CIRCLE.surface.a
    inertia = best.inertia * scale**2 * float(mass.sum())
    labels = spread(np.argsort(by_first_row)[labels], is_whole, -1)
    if len(centres) < wanted:
        job.monitor.warn(f"There are only {len(centres):,} distinct points, so as many clusters.")
    if not best.converged:
        job.monitor.warn("Some points were still changing cluster at the last iteration.")
    return Clustering(labels, centres, inertia, best.converged)


def _best_of(problem: KMeansProblem, starts: int, job: Job) -> Clustering:
    """Iterate from all random starts side by side, and return the least inertia's result.

    Among equal results, the first start's wins.
    """
    terms = problem.clusters * problem.points.shape[1]
    kernels_are_faster = terms <= _MOST_COMPILED_TERMS
    points = starts * len(problem.points)
    compiled = points * terms * 4e-8 if kernels_are_faster else None
    cost = KernelCost(compiled, 750 * points * terms, float64_share=0.16, folders=("kmeans",))
    job.choose_backend(points * 1e-5, calls="short", cost=cost)
    work: Work[LloydStep, LloydStep | Clustering] = Work(
        problem,
        numpy=cpu.KMeansSolver,
        gpu=launchers.KMeansSolver,
        compiled=launchers.KMeansSolver if kernels_are_faster else None,
    )
    steps = [LloydStep(start) for start in range(starts)]
    finished: dict[int, Clustering] = {}
    progress = 0.0
    with job.resident(work) as solver:
        while steps:
            # The number of steps is unknown, so each takes a share of what is left of the bar.
            before, progress = progress, progress + 0.4 * (1 - progress)
            with job.stage(before, progress):
                results = solver.run(steps, len(steps))
            steps = [found for _, found in results if isinstance(found, LloydStep)]
            finished |= {s.start: found for s, found in results if isinstance(found, Clustering)}
    job.progress(1)
    return min((finished[start] for start in range(starts)), key=lambda found: found.inertia)


def lonlat_of(directions: Array) -> Array:
    """Convert vectors from a sphere's centre to longitude and latitude.

    Parameters
    ----------
    directions : (n, 3) ndarray
        Vectors of any length. z points north, and x to longitude 0.

    Returns
    -------
    (n, 2) ndarray
        Longitude and latitude in degrees.

    Examples
    --------
    >>> lonlat_of(np.array([[0, 2, 0]])).tolist()
    [[90.0, 0.0]]
    """
    x, y, z = directions.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))
