"""Cost distance, against straight lines, a wall's corner, Snell's law and geodesics."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Geod
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize_scalar
from shapely import LineString, Point

from gpu_geoproc.compute import Job
from gpu_geoproc.compute.cost import cost_distance
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder

GRID = Grid.covering((0, 0, 2300, 1900), 10)
EVEN = np.ones(GRID.shape)


def centres(grid):
    return np.broadcast_arrays(*grid.centres(*grid.window.indexes()))


@pytest.mark.parametrize(
    "source",
    [
        Point(205, 305),
        Point(333.3, 1717.7),
        LineString([(90, 80), (400, 230)]),
        shapely.box(100, 100, 333, 277),
    ],
    ids=["on a centre", "point", "line", "polygon"],
)
def test_even_cost_gives_the_straight_distance(job, source):
    found = cost_distance([source], 3 * EVEN, GRID, job=job).costs
    straight = 3 * shapely.distance(source, shapely.points(*centres(GRID)))
    assert_allclose(found, straight, 0.015, 1e-4)
    assert_allclose(found[straight >= 3000], straight[straight >= 3000], 0.002)


def test_a_source_may_have_many_more_edges_than_the_grid_has_cells(job):
    grid, lake = Grid.covering((0, 0, 100, 100), 10), Point(50, 50).buffer(20, quad_segs=500)
    found = cost_distance([lake], np.ones(grid.shape), grid, job=job).costs
    assert_allclose(found, shapely.distance(lake, shapely.points(*centres(grid))), 1e-5)


def test_a_path_bends_round_the_end_of_a_wall(job):
    wall, source, target = LineString([(1005, -50), (1005, 1195)]), (305, 305), (1805, 205)
    found = cost_distance([source], EVEN, GRID, barriers=[wall], targets=[target], job=job)
    x, y = centres(GRID)
    behind = (x > 1100) & (y < 1100)
    # The wall's last cell has its corners at x = 1000 and 1010, and y = 1200.
    expected = np.hypot(695, 895) + 10 + np.hypot(x - 1010, y - 1200)
    assert_allclose(found.costs[behind], expected[behind], 0.01)
    [path] = found.paths
    assert not path.intersects(wall) and path.distance(Point(1005, 1200)) < 15
    assert_allclose(path.length, np.hypot(695, 895) + 10 + np.hypot(795, 995), 0.008)
    assert_allclose(shapely.get_coordinates(path)[[0, -1]], [source, target])


def test_a_path_refracts_by_snells_law(job):
    cost = np.where(centres(GRID)[0] < 1000, 1, 2.5)
    source, target = (205, 105), (2105, 1705)
    found = cost_distance([source], cost, GRID, targets=[target], job=job)
    best = minimize_scalar(
        lambda y: np.hypot(795, y - 105) + 2.5 * np.hypot(1105, 1705 - y), bounds=(0, 1900)
    )
    assert_allclose(GRID.values_at(found.costs, [target]), best.fun, 0.002)
    assert found.paths[0].hausdorff_distance(LineString([source, (1000, best.x), target])) < 12


def test_no_path_slips_through_a_diagonal(job):
    cost, grid = np.ones((70, 70)), Grid.covering((0, 0, 70, 70), 1)
    is_beyond = np.tri(70, k=-1, dtype=bool)
    thin = LineString([(-1, 71), (71, -1)])
    for values, barriers in (
        (np.where(np.eye(70), np.nan, cost), None),
        (cost, [thin]),
        (cost, [thin.buffer(0.01)]),
    ):
        found = cost_distance([[37.5, 36.5]], values, grid, barriers=barriers, job=job).costs
        assert (
            np.isnan(found[is_beyond]).all()
            and np.isfinite(found[~np.tri(70, k=1, dtype=bool)]).all()
        )


def test_a_winding_maze_is_followed_to_its_end(job):
    cost = np.ones((41, 45))
    cost[1::4, :-1] = cost[3::4, 1:] = np.nan
    found = cost_distance(
        [[0.5, 40.5]], cost, Grid.covering((0, 0, 45, 41), 1), targets=[[44.5, 0.5]], job=job
    )
    expected = 21 * 44 + 40 - 40 * (2 - 2**0.5)
    assert_allclose([found.costs[-1, -1], found.paths[0].length], expected, 0.02)


def test_borders_of_the_allocation_lie_midway(job):
    sources = np.array([[105.0, 105], [325, 195], [2000, 300]])
    found = cost_distance(sources, EVEN, GRID, allocation=True, job=job)
    apart = np.linalg.norm(np.stack(centres(GRID), -1)[:, :, None] - sources, axis=-1)
    chosen = np.take_along_axis(apart, found.allocation[..., None], 2)[..., 0]
    assert (chosen - apart.min(axis=2)).max() < 3
    assert (found.allocation == apart.argmin(axis=2)).mean() > 0.995


@pytest.mark.parametrize("seed", range(2))
def test_rough_ground_gives_the_same_on_every_back_end_and_true_paths(job, seed):
    random = np.random.default_rng(seed)
    cost = np.exp(12 * gaussian_filter(random.normal(size=(100, 130)), 3))
    cost[random.random(cost.shape) < 0.03] = np.nan
    cost[40:50, 20:60] = 0
    grid, (sources, targets) = Grid.covering((0, 0, 130, 100), 1), random.uniform(0, 100, (2, 6, 2))
    found, expected = (
        cost_distance(sources, cost, grid, allocation=True, targets=targets, job=each)
        for each in (job, Job("numpy"))
    )
    assert_allclose(found.costs, expected.costs, 1e-4)
    assert_array_equal(found.allocation < 0, np.isnan(found.costs))
    for path, target in zip(found.paths, targets, strict=True):
        [total] = grid.values_at(found.costs, [target])
        assert path.is_empty == np.isnan(total)
        if not path.is_empty:
            along = shapely.line_interpolate_point(
                path, np.linspace(0, 1, 2001)[1::2], normalized=True
            )
            sampled = grid.values_at(cost, along)
            assert np.isnan(sampled).mean() < 0.03
            assert_allclose(np.nanmean(sampled) * path.length, total, 0.1, 1)


@pytest.mark.parametrize(
    ("bounds", "cell", "source"),
    [((10, 59, 13, 61), 0.01, (10.4, 59.3)), ((-180, -60, 180, 60), 1.0, (170.2, 10.3))],
    ids=["a region", "the world"],
)
def test_degrees_give_geodesics(job, bounds, cell, source):
    grid = Grid.covering(bounds, cell, crs=4326)
    found = cost_distance([source], np.ones(grid.shape), grid, job=job).costs
    x, y = centres(grid)
    true = Geod(ellps="WGS84").inv(*np.broadcast_arrays(*source, x, y))[2]
    is_near = (true < 7e6) & (np.abs(y) < 50) if cell == 1 else true > 0
    assert_allclose(found[is_near], true[is_near], 0.015 if cell == 1 else 0.005)
    assert cell == 1 or np.abs(found / true - 1)[true > 111e3].max() < 0.002


def test_a_limit_and_a_source_on_a_closed_cell(job):
    cost = EVEN.copy()
    cost[100, 100] = np.nan
    found = cost_distance([[1005, 895]], cost, GRID, limit=500, job=job).costs
    apart = np.hypot(centres(GRID)[0] - 1005, centres(GRID)[1] - 895)
    assert np.isnan(found[apart > 500.1]).all() and np.isnan(found[100, 100])
    is_near = (apart < 495) & (apart > 0)
    assert_allclose(found[is_near], apart[is_near], 0.015)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cost": -EVEN}, "holds -1, and a cost cannot be negative"),
        ({"cost": EVEN * np.nan}, "No source lies on a cell that can be crossed"),
        ({"sources": [[1e6, 0]]}, "No source lies"),
        ({"limit": -1}, "below 0"),
        ({"job": Job(memory_mb=1)}, "43,700 cells.*PIXEL_SIZE such as 20"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        cost_distance(**{"sources": [[5, 5]], "cost": EVEN, "cell": GRID} | given)


def test_it_can_be_cancelled(backend):
    class Impatient(Recorder):
        def cancelled(self):
            return any("Back end" in message for message in self.messages)

    with pytest.raises(CancelledError):
        cost_distance([[5, 5]], EVEN, GRID, job=Job(backend, monitor=Impatient()))
