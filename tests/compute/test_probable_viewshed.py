import numpy as np
import pytest

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._visibility.probable.field import ErrorField
from gpu_geoproc.compute.grid import Window
from gpu_geoproc.compute.viewshed import (
    ErrorOptions,
    Observers,
    Terrain,
    probable_viewshed,
    viewshed,
)
from gpu_geoproc.runtime.errors import InputError
from tests.support.sight_answers import Land


@pytest.mark.numpy
@pytest.mark.parametrize("ranges", [(0, 0), (0.8, 1.5), (1.99, 2), (3.3, 8), (20, 5)])
def test_the_field_has_the_stated_deviation_and_correlation(ranges):
    field, window = ErrorField(3, ranges, 7), Window(1000, 50, 1400, 450)
    errors = np.array([field.over(window, run) for run in range(8)]) / 3
    assert abs(errors.mean()) < 0.05 and errors.std() == pytest.approx(1, abs=0.02)
    assert np.mean(errors**4) == pytest.approx(3, abs=0.2)
    assert abs(np.mean(errors[1:] * errors[:-1])) < 0.04
    for down, across in ((1, 0), (0, 1), (2, 2), (0, 5), (4, 3), (15, 0), (40, 40)):
        found = np.mean(errors[:, down:, across:] * errors[:, : 400 - down, : 400 - across])
        lags = np.divide((down, across), np.maximum(ranges, 1e-9))
        assert found == pytest.approx(np.exp(-(lags**2).sum()), abs=0.04)


@pytest.mark.parametrize(("error_range", "memory_mb"), [(0, 500), (45, 500), (200, 0.15)])
def test_each_run_is_a_plain_viewshed_of_its_terrain(backend, error_range, memory_mb):
    land, field = Land.wooded(2), ErrorField(1.5, (error_range / 30, error_range / 20), 11)
    fixed = land.bare[40, 60] + 20
    observers = Observers([20, 40], [30, 60], 16, 2, [np.nan, fixed], max_distance=[600, 500])
    views = []
    for run in range(6):
        errors = field.over(Window(0, 0, 45, 70), run)
        moved = Land(land.bare + errors, land.tops + errors, sea=errors)
        height = fixed - moved.ground[40, 60]
        views.append(np.fmax(moved.seen(20, 30, 16, 2, 600), moved.seen(40, 60, height, 2, 500)))
    options, job = ErrorOptions(1.5, error_range, 6, 11), Job(backend, memory_mb=memory_mb)
    found = probable_viewshed(land.terrain, observers, options, job=job)
    np.testing.assert_allclose(found, np.mean(views, axis=0), 1e-6)
    assert len(np.unique(found[found >= 0])) == 7


def test_without_error_it_is_the_viewshed_and_another_seed_differs(job):
    terrain, observer = Terrain.from_array(Land.wooded(3).bare, 20), Observers(20, 30, 10)
    found = probable_viewshed(terrain, observer, ErrorOptions(0, 50, 3), job=job)
    np.testing.assert_array_equal(found, viewshed(terrain, observer, job=job))
    first, second = (
        probable_viewshed(terrain, observer, ErrorOptions(2, 50, 3, seed), job=job)
        for seed in (0, 1)
    )
    assert np.nanmean(np.abs(first - second)) > 0.05


def test_one_crest_gives_the_normal_distributions_share(job):
    # The line clears the crest by 1 m, with a deviation of sqrt(1 + 1/4 + 1/4).
    terrain, observer = Terrain.from_array([[0, 1, 0]], 10), Observers(0, 0, 4, curvature=False)
    found = probable_viewshed(terrain, observer, ErrorOptions(1, runs=600), job=job)
    assert found[0].tolist() == pytest.approx([1, 1, 0.793], abs=0.05)


@pytest.mark.numpy
@pytest.mark.parametrize("given", [(-1,), (1, np.nan), (1, 0, 0), (1, 0, 10_001), (1, 0, 5, -1)])
def test_bad_options_are_refused(given):
    with pytest.raises(InputError, match="Give"):
        ErrorOptions(*given)
