import hashlib
import pickle
from functools import cache

import numpy as np
import pytest
import shapely
from numpy.polynomial import chebyshev

from gpu_geoproc.compute import Job, idw
from gpu_geoproc.compute._arrays import paired
from gpu_geoproc.compute.geodesy import GEODESIC, Metric
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.idw.far_field import SCHEMES, chebyshev_nodes
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers

GRID = Grid.covering((0, 0, 1500, 1100), 10)
ANSWERS = {}


def centres(grid):
    return paired(*grid.centres(*grid.window.indexes()))


def samples(kind, count=400, seed=0):
    random = np.random.default_rng(seed)
    points, values = random.uniform(0, 1500, (count, 2)), random.normal(50, 10, count)
    if kind == "clustered":
        points = points[:3][random.integers(0, 3, count)] + random.normal(0, 8, (count, 2))
        points[:40] = points[40:80]
    elif kind == "outlier":
        values[:] = 0
        values[0] = 1e9
    elif kind == "on cells":
        points = np.floor(points / 50) * 50 + 5
        points[:50] += random.normal(size=(50, 2)) * 10.0 ** random.uniform(-9, 0, (50, 1))
    elif kind == "far away":
        points = points / 100 + 1e5
    return points, values


def direct(cells, points, values, kind="planar", **options):
    """With no cells, each sample is estimated from the others. Back ends share the answer."""
    key = hashlib.sha256(pickle.dumps((cells, points, values, kind, options))).digest()
    if key not in ANSWERS:
        table = answers.distances(points if cells is None else cells, points, kind)
        if cells is None:
            np.fill_diagonal(table, np.inf)
        ANSWERS[key] = answers.idw(table, values, **options)
    return ANSWERS[key]


def check_grid(points, values, grid, job, kind="planar", every=7, **options):
    found = idw.on_grid(points, values, grid, idw.Options(metric=Metric(kind), **options), job=job)
    expected = direct(centres(grid)[::every], points, values, kind, **options)
    answers.assert_idw(found.ravel()[::every], *expected)
    assert not (found < min(values)).any() and not (found > max(values)).any()


@pytest.mark.parametrize("kind", ["uniform", "clustered", "outlier", "on cells", "far away"])
@pytest.mark.parametrize(
    "power",
    [0, 2, 2.7, 60, *(pytest.param(p, marks=pytest.mark.long) for p in (0.5, 1, 3, 6, 13, 30))],
)
def test_all_samples_within_tolerance(job, kind, power):
    check_grid(*samples(kind), GRID, job, every=2, power=power)


@pytest.mark.parametrize("power", SCHEMES)
def test_each_scheme_keeps_every_weight_accurate(power):
    separation, order = SCHEMES[power]
    nodes, probes = chebyshev_nodes(order), np.cos(np.linspace(0, np.pi, 61))
    fit = chebyshev.chebvander(probes, order - 1) @ np.linalg.inv(
        chebyshev.chebvander(nodes, order - 1)
    )
    for aspect in (1, 0.6, 0.3, 0):
        for sample in separation * np.hypot(1, aspect) * np.exp(1j * np.linspace(0, np.pi / 2, 12)):
            known, true = (
                np.abs(t + 1j * aspect * t[:, None] - sample) ** -power for t in (nodes, probes)
            )
            assert np.abs(fit @ known @ fit.T / true - 1).max() < 8e-6


@pytest.mark.parametrize("neighbours", [0, 8])
def test_close_samples_at_large_coordinates(job, neighbours):
    points, values = samples("uniform")
    grid = Grid.covering((500_000, 5_600_000, 500_004, 5_600_004), 0.04)
    check_grid(
        np.round(points / 75) / 5 + [500_000, 5_600_000],
        values / 100 + 1e7,
        grid,
        job,
        neighbours=neighbours,
    )


@pytest.mark.parametrize("kind", ["uniform", "clustered", "on cells"])
@pytest.mark.parametrize(
    "options",
    [
        {"neighbours": 1},
        {"neighbours": 12},
        {"neighbours": 90, "power": 1.5},
        {"neighbours": 5, "power": 0},
        {"radius": 100},
        {"radius": 0},
        {"radius": 150, "neighbours": 6, "min_points": 3},
        {"smoothing": 40},
        {"smoothing": 40, "neighbours": 4},
        {"min_points": 401},
    ],
    ids=str,
)
def test_neighbourhoods_and_smoothing(job, kind, options):
    check_grid(*samples(kind), GRID, job, every=3, **options)


@pytest.mark.parametrize("kind", ["geodesic", "great_circle"])
@pytest.mark.parametrize(
    ("bounds", "cell"),
    [
        ((-180, -90, 180, 90), 1.5),
        ((170, 50, 190, 62), 0.1),
        ((-60, 80, 60, 90), 0.25),
        ((5, 45, 5.01, 45.01), 1e-4),
    ],
)
@pytest.mark.parametrize("options", [{}, {"power": 8}, {"neighbours": 6, "radius": 3e6}], ids=str)
def test_weights_on_the_ground(job, kind, bounds, cell, options):
    random, grid = np.random.default_rng(1), Grid.covering(bounds, cell)
    points = random.uniform(bounds[:2], bounds[2:], (60, 2))
    points[:10] = centres(grid)[:: 11 * 31][:10]
    points[10:20] = points[20:30] * [1, -1] + [180, 0]
    points[:, 0] = (points[:, 0] + 180) % 360 - 180
    check_grid(points, random.lognormal(0, 2, 60), grid, job, kind, every=11, **options)


def test_an_antipodal_outlier_is_weighed_truly(job):
    points = np.random.default_rng(0).uniform((-178, -44), (-172, -38), (30, 2))
    check_grid(points, [1e6] + [0] * 29, Grid.covering((0, 35, 10, 45), 0.1), job, "geodesic")


@pytest.mark.parametrize(
    "options", [{}, {"neighbours": 4}, {"neighbours": 12, "radius": 200}], ids=str
)
def test_row_order_and_tiling_do_not_matter(backend, options):
    points, values = samples("on cells")
    order, options = np.random.default_rng(0).permutation(len(values)), idw.Options(**options)
    first = idw.on_grid(points, values, GRID, options, job=Job(backend))
    second = idw.on_grid(
        points[order], values[order], GRID, options, job=Job(backend, memory_mb=0.5)
    )
    np.testing.assert_allclose(first, second, atol=1e-5 * np.ptp(values))


@pytest.mark.parametrize("kind", ["uniform", "clustered"])
@pytest.mark.parametrize(
    "options", [{}, {"power": 4.5}, {"neighbours": 7}, {"radius": 30}], ids=str
)
def test_at_points_and_leaving_one_out(job, kind, options):
    points, values = samples(kind, 2500)
    for cells in (points + 3, None):
        found = idw.at_points(points, values, cells, idw.Options(**options), job=job)
        answers.assert_idw(found, *direct(cells, points, values, **options))


def test_cross_validation_finds_the_least_error(job):
    points, _ = samples("uniform", 150)
    values = np.sin(points[:, 0] / 200) + points[:, 1] / 700
    trials, best, estimates = idw.cross_validate(points, values, [1, 2, 4], [0, 6], job=job)
    table = answers.distances(points, points) + np.diag(np.full(150, np.inf))
    for trial in trials:
        errors = answers.idw(table, values, trial.power, trial.neighbours)[0] - values
        expected = np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), errors.mean()
        np.testing.assert_allclose((trial.rmse, trial.mae, trial.bias), expected, atol=1e-6)
    assert len(trials) == 6 and best.rmse == min(trial.rmse for trial in trials)
    assert np.sqrt(np.mean((estimates - values) ** 2)) == pytest.approx(best.rmse)


@cache
def behind_a_winding_barrier():
    points, values = samples("uniform", 60)
    grid = Grid.covering((0, 0, 1500, 1100), 30)
    walk = 700 + np.random.default_rng(2).normal(0, 130, (30, 2)).cumsum(axis=0)
    sight = shapely.linestrings(
        np.stack(np.broadcast_arrays(centres(grid)[:, None], points), axis=2)
    )
    shapely.prepare(barrier := shapely.LineString(walk))
    table = np.where(shapely.intersects(barrier, sight), np.inf, shapely.length(sight))
    return points, values, grid, np.stack([walk[:-1], walk[1:]], axis=1), table


@pytest.mark.parametrize("options", [{}, {"neighbours": 5}, {"radius": 400}], ids=str)
def test_barriers_hide_samples(job, options):
    points, values, grid, barriers, table = behind_a_winding_barrier()
    expected = answers.idw(table, values, **options)
    options = idw.Options(barriers=barriers, **options)
    answers.assert_idw(idw.on_grid(points, values, grid, options, job=job), *expected)
    answers.assert_idw(idw.at_points(points, values, centres(grid), options, job=job), *expected)


def test_nothing_leaks_through_a_barriers_vertex_or_round_the_world(job):
    corner = idw.Options(barriers=[[[1, -1], [1, 0]], [[1, 0], [1, 1]]])
    assert idw.at_points([[2, 0], [-5, 0]], [1, 2], [[0, 0]], corner, job=job) == [2]
    wall = idw.Options(metric=GEODESIC, barriers=[[[-179.5, -5], [-179.5, 5]]])
    assert idw.at_points([[-179, 0], [170, 0]], [1, 2], [[179, 0]], wall, job=job) == [2]


@pytest.mark.parametrize(
    ("points", "values", "message"),
    [([], [], "no samples"), ([[0, 0]], [1e200], "finite"), ([[0, 0]], [1, 2], "one number or 1")],
)
def test_bad_samples_are_refused(points, values, message):
    with pytest.raises(InputError, match=message):
        idw.on_grid(points, values, GRID)
