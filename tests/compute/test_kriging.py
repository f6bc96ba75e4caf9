"""Kriging, against the textbook's bordered system solved for each target."""

import tracemalloc

import numpy as np
import pytest

from gpu_geoproc.compute import Job, kriging
from gpu_geoproc.compute._arrays import paired
from gpu_geoproc.compute.geodesy import GEODESIC, Metric
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.kriging import Options, Variogram
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.kriging_answers import assert_kriged, gamma, kriged

GRID = Grid.covering((0, 0, 100, 70), 2)
CELLS = paired(*GRID.centres(*GRID.window.indexes()))
SPHERICAL = Variogram("spherical", 0.1, 2, 40)


def samples(seed=0, count=120, is_clustered=False):
    random = np.random.default_rng(seed)
    points = random.uniform(0, 100, (count, 2))
    if is_clustered:
        points = points[:3][random.integers(0, 3, count)] + random.normal(0, 2, (count, 2))
    return points, 1e4 + np.sin(points[:, 0] / 9) + random.normal(0, 0.2, count)


@pytest.mark.parametrize("seed", range(18))
def test_random_models_and_neighbourhoods(job, seed):
    random = np.random.default_rng(seed)
    points, values = samples(seed, is_clustered=seed % 4 == 3)
    points[0] = CELLS[0]
    model = ("spherical", "exponential", "gaussian")[seed % 3]
    nugget = random.uniform(0.05, 0.5) * (model == "gaussian" or seed % 2)
    shape = random.uniform(-180, 180), random.choice([1, 0.3])
    variogram = Variogram(model, nugget, 2, random.uniform(5, 60), *shape)
    given = [(16, None), (1, None), (40, None), (0, None), (0, 14), (8, 9)][seed // 3]
    found = kriging.on_grid(points, values, GRID, variogram, Options(*given), job=job)
    expected = kriged(points, values, CELLS[::13], variogram, *given)
    assert_kriged([part.ravel()[::13] for part in found], expected, values, variogram)
    assert found[0][0, 0] == pytest.approx(values[0], abs=1e-7) and found[1][0, 0] < 1e-9


@pytest.mark.parametrize("kind", ["geodesic", "great_circle"])
@pytest.mark.parametrize("neighbours", [12, 0])
@pytest.mark.parametrize(
    ("low", "high", "length"),
    [((179.5, 60), (180.5, 61), 4e4), ((-180, 85), (180, 90), 4e5), ((-180, -80), (180, 80), 6e6)],
)
def test_on_the_earth(job, kind, neighbours, low, high, length):
    random = np.random.default_rng(1)
    points, values, targets = (
        random.uniform(low, high, (80, 2)),
        random.normal(size=80),
        random.uniform(low, high, (25, 2)),
    )
    variogram = Variogram("exponential", 0.02, 1, length)
    options = Options(neighbours, metric=Metric(kind))
    found = kriging.at_points(points, values, targets, variogram, options, job=job)
    assert_kriged(
        found, kriged(points, values, targets, variogram, neighbours, kind=kind), values, variogram
    )


def test_anisotropy_on_the_earth_is_from_true_north(job):
    metres, values = samples()
    azimuths, lengths = np.degrees(np.arctan2(*metres.T)), np.hypot(*metres.T)
    lonlat = np.column_stack(
        answers.WGS84.fwd(*np.full((2, 120), [[25], [60]]), azimuths, lengths)[:2]
    )
    variogram = Variogram("spherical", 0.1, 2, 60, 30, 0.25)
    found, _ = kriging.at_points(
        lonlat[9:], values[9:], lonlat[:9], variogram, Options(metric=GEODESIC), job=job
    )
    expected, _ = kriged(metres[9:], values[9:], metres[:9], variogram, 16)
    np.testing.assert_allclose(found, expected, 0, 1e-4)


@pytest.mark.parametrize("neighbours", [10, 0])
def test_leaving_one_out(job, neighbours):
    points, values = samples(count=60)
    found = kriging.at_points(points, values, None, SPHERICAL, Options(neighbours), job=job)
    expected = np.hstack(
        [
            kriged(
                np.delete(points, i, 0), np.delete(values, i), points[[i]], SPHERICAL, neighbours
            )
            for i in range(60)
        ]
    )
    assert_kriged(found, expected, values, SPHERICAL)


@pytest.mark.parametrize("metric", [Metric("planar"), GEODESIC])
def test_ties_on_a_lattice_depend_on_neither_row_order_nor_back_end(job, metric):
    points = paired(np.arange(12.0)[:, None], np.arange(12.0)[None]) / 128
    values, order = samples(count=144)[1], np.random.default_rng(0).permutation(144)
    variogram = Variogram("spherical", 0.1, 2, 0.05 if metric.is_planar else 5000)
    rest = points + 1 / 256, variogram, Options(7, metric=metric)
    found = kriging.at_points(points[order], values[order], *rest, job=job)
    assert_kriged(
        found, kriging.at_points(points, values, *rest, job=Job("numpy")), values, variogram
    )


def test_samples_at_one_spot_are_averaged_and_gaps_left_out(job):
    points, values = samples()
    more = np.vstack([points, points[:5], [[1, 1]]])
    given = np.concatenate([values[:5] - 1, values[5:], values[:5] + 1, [np.nan]])
    found = kriging.at_points(more, given, CELLS[::50], SPHERICAL, job=job)
    assert_kriged(found, kriged(points, values, CELLS[::50], SPHERICAL, 16), values, SPHERICAL)
    assert kriging.fit(more, given).averaged == 10
    assert np.isnan(kriging.at_points(more, given, None, SPHERICAL, job=job)[0]).nonzero()[0] == [
        125
    ]


def test_the_logarithm_gives_the_median_and_the_variance_of_the_logarithm(job):
    points, logs = samples()[0], samples()[1] - 1e4
    estimates, variances = kriging.at_points(
        points, np.exp(logs), CELLS[::50], SPHERICAL, Options(logarithm=True), job=job
    )
    expected = kriged(points, logs, CELLS[::50], SPHERICAL, 16)
    assert_kriged((np.log(estimates), variances), expected, logs, SPHERICAL)


@pytest.mark.parametrize("neighbours", [16, 0])
def test_a_singular_system_and_a_swinging_surface_are_refused(job, neighbours):
    points, values = samples()
    points[1], values[1] = points[0] + 0.01, values[0] + 1
    for length, message in ((500, "singular.*larger nugget"), (10, "swing far beyond")):
        with pytest.raises(InputError, match=message):
            variogram = Variogram("gaussian", 0, 1, length)
            kriging.on_grid(points[:60], values[:60], GRID, variogram, Options(neighbours), job=job)


def test_a_radius_that_holds_too_many_is_refused(job):
    with pytest.raises(InputError, match="More than 256 samples lie within"):
        kriging.at_points(*samples(count=400), [[50, 50]], SPHERICAL, Options(0, 90), job=job)


@pytest.mark.parametrize(
    ("count", "values", "options", "message"),
    [
        (50, 7, Options(), "Every sample's value is 7"),
        (1, None, Options(), "one spot"),
        (9, None, Options(), "cannot be fitted to 9 samples"),
        (5001, None, Options(0), "up to 5,000 of them, and there are 5,001"),
        (400, None, Options(257), "Give up to 256"),
        (50, np.arange(50), Options(logarithm=True), "no logarithm"),
    ],
)
def test_refusals(count, values, options, message):
    points, usual = samples(count=count)
    with pytest.raises(InputError, match=message):
        kriging.on_grid(points, usual if values is None else values, GRID, options=options)


@pytest.mark.parametrize("model", ["spherical", "exponential", "gaussian"])
def test_the_fit_finds_the_model_of_a_simulated_field(model):
    random, true = np.random.default_rng(3), Variogram(model, 0.2, 1, 4)
    points = random.uniform(0, 100, (1500, 2))
    covariances = 1.2 - gamma(true, answers.distances(points, points))
    values = np.linalg.cholesky(covariances) @ random.normal(size=1500)
    found = kriging.fit(points, values, model=model, cutoff=15)
    np.testing.assert_allclose(found.variogram([1, 3, 12]), gamma(true, np.array([1, 3, 12])), 0.2)
    for name in ("nugget", "sill", "range"):
        held = kriging.fit(points, values, model=model, cutoff=15, **{name: getattr(true, name)})
        assert getattr(held.variogram, name) == getattr(true, name)
        assert min(found.errors.values()) <= min(held.errors.values()) <= held.lags.error(true)


def test_many_samples_are_fitted_at_the_distances_that_kriging_uses():
    points, values = samples(count=60_000)
    found = kriging.fit(points, values)
    assert found.lags.cutoff == pytest.approx(100 * (1000 / 60_000 / np.pi) ** 0.5, 0.05)
    assert found.variogram.nugget == pytest.approx(0.04, 0.1)
    assert kriging.fit(points, values, cutoff=30).lags.distances[-1] == pytest.approx(29, 0.01)


def test_samples_that_nearly_coincide_do_not_break_a_fitted_model(job):
    points = samples()[0]
    values = np.sin(points[:, 0] / 9)
    points[1], values[1] = points[0] + 1e-10, values[0]
    variogram = kriging.fit(points, values, model="spherical").variogram
    assert np.abs(kriging.on_grid(points, values, GRID, variogram, job=job)[0]).max() < 1.3


def test_tiles_of_clustered_samples_keep_to_the_budget(backend):
    points, values = samples(count=20_000, is_clustered=True)
    job, cells = Job(backend, memory_mb=48), 0
    grid = Grid.covering((0, 0, 100, 100), 0.25)
    tracemalloc.start()
    for window, estimates, _ in kriging.iter_tiles(points, values, grid, SPHERICAL, job=job):
        cells += np.isfinite(estimates).sum()
        assert window.cells < grid.window.cells or backend == "gpu"
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cells == grid.window.cells and peak < 48 << 20
