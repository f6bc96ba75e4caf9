"""Heat maps, against the direct sum over every point."""

import tracemalloc

import numpy as np
import pytest

from gpu_geoproc.compute import Job, heatmap
from gpu_geoproc.compute._arrays import paired
from gpu_geoproc.compute.geodesy import GEODESIC, Metric
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.heatmap import Options
from gpu_geoproc.compute.heatmap.problem import KERNELS
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers


def check(points, grid, radii, weights, options, job):
    found = heatmap.on_grid(points, grid, radii, weights, options, job=job).ravel()
    cells = paired(*grid.centres(*grid.window.indexes()))
    table = answers.distances(cells, points, options.metric.kind)
    expected = answers.heat(table, radii, weights, options.kernel, options.decay)
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(found, expected, 0, 1e-5 * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize("seed", range(15))
def test_random_points_radii_and_weights(job, seed):
    random = np.random.default_rng(seed)
    corner, count = np.array([5e5, 7e6]), 200
    points = corner + random.normal(40, random.choice([2, 30]), (count, 2))
    radii = 10 ** random.uniform(-1, 1.6, count) if seed % 3 else 11.0
    weights = random.normal(1, 2, count) if seed % 2 else 1.0
    grid = Grid(random.integers(30, 70), random.integers(30, 70), (5e5, 1.7, 0, 7e6 + 90, 0, -1.3))
    check(points, grid, radii, weights, Options(KERNELS[seed % 5], random.uniform(-1, 2)), job)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_clearing_among_dense_points_stays_unreached(job, kernel):
    random = np.random.default_rng(0)
    points = random.uniform(0, 48, (2000, 2))
    points = points[np.hypot(*(points - 20).T) > 9]
    grid, weights = Grid.covering((0, 0, 48, 48), 1), random.normal(0, 1, len(points))
    check(points, grid, 7.0, weights, Options(kernel, 0.3), job)


@pytest.mark.parametrize("kind", ["geodesic", "great_circle"])
@pytest.mark.parametrize("kernel", ["quartic", "uniform", "triangular"])
@pytest.mark.parametrize(
    ("bounds", "cell", "radius"),
    [
        ((179.9, 60, 180.1, 60.1), 0.005, 900),
        ((-180, 88, 180, 90), 1, 5e4),
        ((-180, -90, 180, 90), 10, 2e6),
        ((-180, -90, 180, 90), 10, 1.99e7),
    ],
)
def test_on_the_earth(job, kind, kernel, bounds, cell, radius):
    points = np.random.default_rng(0).uniform(bounds[:2], bounds[2:], (25, 2))
    points[:, 0] = (points[:, 0] + 180) % 360 - 180
    check(points, Grid.covering(bounds, cell), radius, 1, Options(kernel, metric=Metric(kind)), job)


def test_a_centre_on_the_rim_is_reached_and_one_a_hair_beyond_is_not(job):
    grid = Grid.covering((5e5, 7e6, 5e5 + 1.1, 7e6 + 1.1), 0.1)
    heat = heatmap.on_grid(
        [[5e5 + 0.55, 7e6 + 0.55]], grid, 0.5, options=Options("uniform"), job=job
    )
    assert np.nansum(heat) == 81
    [[metres]] = answers.distances([[0.5, 50.5]], [[3.5, 51.5]], "geodesic")
    grid, options = Grid.covering((0, 50, 1, 51), 1), Options("uniform", metric=GEODESIC)
    heat = heatmap.on_grid(
        [[3.5, 51.5]] * 2, grid, [metres, metres - 1e-5], [1, 2], options, job=job
    )
    assert heat == 1


@pytest.mark.parametrize("kernel", KERNELS)
def test_scaled_kernels_hold_the_total_weight(job, kernel):
    random = np.random.default_rng(0)
    points, radii, weights = (
        random.uniform(60, 140, (30, 2)),
        random.uniform(20, 55, 30),
        random.uniform(1, 9, 30),
    )
    options = Options(kernel, 0.4, density_area=100)
    heat = heatmap.on_grid(
        points, Grid.covering((0, 0, 200, 200), 0.5), radii, weights, options, job=job
    )
    assert np.nansum(heat) * 0.25 / 100 == pytest.approx(weights.sum(), 3e-4)


def test_a_weight_of_nought_reaches_and_a_missing_one_does_not(job):
    points, grid = [[0.5, 0.5], [2.5, 0.5], [4.5, 0.5]], Grid.covering((0, 0, 5, 1), 1)
    heat = heatmap.on_grid(points, grid, 0.6, [0, np.nan, -2], job=job)
    np.testing.assert_array_equal(heat, [[0, np.nan, np.nan, np.nan, -2]])


def test_a_weight_of_zero_reaches_its_cells_under_a_negative_decay(job):
    grid, options = Grid.covering((0, 0, 10, 10), 1), heatmap.Options("triangular", -1)
    zero, one = (
        heatmap.on_grid([[2, 2], [7, 7]], grid, 3, [w, 1], options, job=job) for w in (0, 1)
    )
    np.testing.assert_array_equal(np.isnan(zero), np.isnan(one))


def test_more_points_than_one_launch_takes(job):
    points = np.random.default_rng(0).normal(3, 1, (270_000, 2))
    check(points, Grid.covering((0, 2, 18, 4), 2), 2.5, 1, Options(), job)


def test_refusals():
    grid = Grid.covering((0, 0, 1, 1), 1)
    with pytest.raises(InputError, match="radius is -1"):
        heatmap.on_grid([[0, 0]], grid, -1)
    with pytest.raises(InputError, match="at one spot"):
        heatmap.on_grid([[0, 0]], grid, 0)
    with pytest.raises(InputError, match="no points"):
        heatmap.on_grid([], grid, 1)
    with pytest.raises(InputError, match="no density"):
        Options("triangular", -1, density_area=1)


def test_a_stack_of_points_keeps_to_the_budget(backend):
    points, grid = np.full((60_000, 2), 500.5), Grid.covering((0, 0, 1000, 1000), 1)
    tracemalloc.start()
    tiles = heatmap.iter_tiles(points, grid, 5, job=Job(backend, memory_mb=32))
    highest = max(np.fmax.reduce(tile, None, initial=0) for _, tile in tiles)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert highest == 60_000 and peak < 32 << 20
