"""A masked entry is a missing value in every function, whatever lies under the mask."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from gpu_geoproc.compute import buffer, distance, idw, kmeans, viewshed
from gpu_geoproc.compute.grid import Grid
from tests.support import answers

RANDOM = np.random.default_rng(0)
POINTS, VALUES = RANDOM.uniform(0, 100, (60, 2)), RANDOM.uniform(0, 9, 60)
GONE = RANDOM.random(60) < 0.3


def masked(array, hidden=1e30, where=GONE):
    array = np.array(array, float)
    array[where] = hidden
    return np.ma.masked_array(array, np.isnan(array) | (array == hidden))


@pytest.mark.parametrize("options", [idw.Options(), idw.Options(neighbours=4)])
@pytest.mark.parametrize(
    "samples", [(POINTS, masked(VALUES, -9999)), (masked(POINTS, np.nan), VALUES)]
)
def test_idw_leaves_samples_out(job, samples, options):
    grid, whole = Grid.covering((0, 0, 100, 100), 10), (POINTS[~GONE], VALUES[~GONE])
    assert_array_equal(*(idw.on_grid(*given, grid, options, job=job) for given in (samples, whole)))
    left_out = idw.at_points(*samples, None, options, job=job)
    assert_array_equal(np.isnan(left_out), GONE)
    assert_allclose(left_out[~GONE], idw.at_points(*whole, None, options, job=job))
    assert_array_equal(np.isnan(idw.at_points(*whole, masked(POINTS), options, job=job)), GONE)
    _, best, estimates = idw.cross_validate(*samples, [2], [options.neighbours], job=job)
    assert_allclose(estimates, left_out)
    assert best.count == (~GONE).sum()


def test_distances(job):
    targets, lost = POINTS[::-1] + 1, GONE[::-1]
    expected = answers.distances(POINTS, targets)
    expected[GONE] = expected[:, lost] = np.nan
    given, nearest = (masked(POINTS), masked(targets, where=lost)), distance.Options(nearest=1)
    assert_allclose(distance.matrix(*given, job=job), expected)
    summary = distance.summary(*given, job=job)
    assert np.isnan(summary[GONE]).all()
    assert_allclose(summary[~GONE, 0], np.nanmean(expected[~GONE], axis=1))
    pairs = distance.neighbours(*given, nearest, job=job)
    assert_array_equal(pairs.counts, ~GONE)
    assert_array_equal(pairs.targets, np.nanargmin(expected[~GONE], axis=1))
    assert_array_equal(distance.count_neighbours(*given, job=job), ~GONE * (~lost).sum())


def test_clusters(job):
    found, expected = (kmeans.cluster(p, 3, job=job) for p in (masked(POINTS), POINTS[~GONE]))
    assert (found.labels[GONE] == -1).all()
    assert_array_equal(found.labels[~GONE], expected.labels)


def test_buffers(job):
    assert_array_equal(
        np.isnan(buffer.circles(POINTS, masked(VALUES), job=job)).all(axis=(1, 2)), GONE
    )
    assert_array_equal(
        shapely.is_missing(buffer.buffer(shapely.points(POINTS), masked(VALUES), job=job)), GONE
    )
    squares = np.ma.masked_array([shapely.box(0, 0, 1, 1), shapely.box(5, 5, 9, 9)], [False, True])
    assert buffer.dissolve(squares, job=job)[0].area == 1


@pytest.mark.parametrize("kind", [np.int16, np.float32])
def test_masked_cells_are_voids(job, kind):
    heights = answers.fractal(40, 40, 20).astype(kind)
    heights[10:14] = 9000
    dems = np.ma.masked_equal(heights, 9000), np.where(heights == 9000, np.nan, heights)
    terrains = [viewshed.Terrain.from_array(dem, 10) for dem in dems]
    observers = (
        viewshed.Observers(np.ma.masked_array([20, 30], [False, True]), 20, 30),
        viewshed.Observers(20, 20, 30),
    )
    found, expected = (
        viewshed.viewshed(*both, job=job) for both in zip(terrains, observers, strict=True)
    )
    assert_array_equal(found, expected)
    assert np.isnan(found[10:14]).all() and np.nansum(found[:10])
