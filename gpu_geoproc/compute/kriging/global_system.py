"""Kriging with all samples (a global neighbourhood), whose one system serves every back end."""

from __future__ import annotations

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, slices
from .problem import LEAST_PIVOT, GlobalSystem, KrigingProblem, singular

MOST_SAMPLES = 5000


def factor(problem: KrigingProblem, job: Job) -> GlobalSystem:
    """Factor the correlations of all the samples, by LAPACK's Cholesky routine."""
    from scipy.linalg import lapack

    points, count = problem.points, len(problem.points)
    most = min(MOST_SAMPLES, int((job.memory / 2 / 8) ** 0.5))
    if count > most:
        limit = "" if most == MOST_SAMPLES else " in this memory budget"
        raise InputError(
            f"Kriging with all samples takes up to {most:,} of them{limit}, and there are "
            f"{count:,}. Give a number of nearest samples, such as 16 or 32."
        )
    matrix = np.zeros((count, count))
    for rows in slices(count, 100_000 / count):
        job.check_cancelled()
        lags = problem.variogram.lags(
            problem.options.metric, points[rows, None], points[: rows.stop]
        )
        matrix[rows, : rows.stop] = problem.variogram.correlation(lags)
    np.fill_diagonal(matrix, 1)
    # LAPACK goes by columns, so it works in place on the transpose.
    upper, failure = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failure or np.diagonal(upper).min() ** 2 <= LEAST_PIVOT:
        raise singular()
    job.check_cancelled()
    whitening = lapack.dtrtri(upper, overwrite_c=True)[0].T
    whitened = whitening @ np.column_stack([np.ones(count), problem.values])
    ones, z1 = whitened[:, 0] @ whitened
    return GlobalSystem(whitening, whitening.T @ whitened, float(ones), float(z1))


def leave_one_out(problem: KrigingProblem, system: GlobalSystem) -> Array:
    """Return each sample's estimate and variance from all the others, without solving again.

    See Dubrule, "Cross validation of kriging in a unique neighborhood", Mathematical Geology 15,
    1983.
    """
    by_ones, by_values = system.duals.T
    precision = np.einsum("ij,ij->j", system.whitening, system.whitening) - by_ones**2 / system.ones
    errors = (by_values - by_ones * system.z1 / system.ones) / precision
    return np.stack([problem.values - errors, 1 / precision])
