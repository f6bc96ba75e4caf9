"""Inputs on which the obvious method takes far too much time or memory."""

import tracemalloc

import numpy as np
import pytest

from gpu_geoproc.compute import Job, distance, idw
from gpu_geoproc.compute.geodesy import GEODESIC, PLANAR
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.idw.problem import Problem
from tests import answers


def test_fifty_thousand_neighbours_stay_within_the_budget(backend):
    points = np.random.default_rng(0).uniform(0, 100, (100_000, 2))
    grid, options = Grid.covering((0, 0, 100, 100), 6.25), idw.Options(neighbours=50_000)
    tracemalloc.start()
    found = idw.on_grid(points, points[:, 0], grid, options, job=Job(backend, memory_mb=256))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 256 << 20
    table = answers.distances([(3.125, 96.875)], points)
    answers.assert_idw(found[0, :1], *answers.idw(table, points[:, 0], neighbours=50_000))


@pytest.mark.parametrize("seed", range(12))
def test_stacks_of_coincident_samples_give_the_direct_sum(job, seed):
    random = np.random.default_rng(seed)
    spots = random.uniform(0, 10, (40, 2))
    if seed % 3 == 0:  # A sample that ties with a stack, but is not part of it.
        spots[1] = spots[0] + [1e-12, 0]
    points = random.permutation(np.repeat(spots, [150, 1, 200, 90, 5, *[1] * 35], axis=0))
    values, targets = (
        random.normal(50, 9, len(points)),
        np.vstack([spots, random.uniform(0, 10, (60, 2))]),
    )
    metric, kind, scale = (GEODESIC, "geodesic", 1e5) if seed % 2 else (PLANAR, "planar", 1)
    settings = {
        "neighbours": [0, 1, 12][seed // 2 % 3],
        "radius": 3 * scale if seed // 2 % 3 == 0 or seed > 8 else None,
        "min_points": int(random.choice([1, 4])) if seed // 2 % 3 != 1 else 1,
        "smoothing": float(random.choice([0, 0.5 * scale])),
    }
    options = idw.Options(metric=metric, **settings)
    table = answers.distances(targets, points, kind)
    answers.assert_idw(
        idw.at_points(points, values, targets, options, job=job),
        *answers.idw(table, values, **settings),
    )
    table = answers.distances(points, points, kind)
    np.fill_diagonal(table, np.inf)
    answers.assert_idw(
        idw.at_points(points, values, None, options, job=job),
        *answers.idw(table, values, **settings),
    )


def test_a_search_meets_only_a_few_samples_of_a_stack():
    points = np.vstack([np.zeros((20_000, 2)), [(1, 1), (2, 5)]])
    problem = Problem.of(points, points[:, :1], idw.Options(neighbours=12), points)
    merged, _ = problem.with_stacks_merged()
    assert len(merged.points) < 20 and merged.masses.sum() == len(points)


def test_the_pairs_of_a_large_matrix_are_counted_in_64_bits():
    """NumPy 1 on Windows sums in 32 bits, unless the array has more."""
    points = np.zeros((50_000, 2))
    assert distance.count_neighbours(points, points, job=Job("cpu")).sum() == 50_000**2
