"""A card rejects and sums in float32. These inputs sit on its margins, and must come out as in
float64."""

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import Job, distance, heatmap, idw, kriging, proximity, viewshed
from gpu_geoproc.compute.geodesy import GEODESIC, PLANAR
from gpu_geoproc.compute.grid import Grid
from tests.support import answers

pytestmark = pytest.mark.parametrize(
    "backend", ["cpu", "launchers", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


def near_ties(random):
    """Rings of targets round each input, whose radii differ by less than float32 can tell."""
    inputs = random.uniform(0, 1e6, (12, 2)) + np.array([5e5, 6e6])
    radii = 5000 * (1 + random.permutation(12 * 30).reshape(12, 30, 1) * 1e-9)
    angles = random.uniform(0, 2 * np.pi, (12, 30, 1))
    rings = inputs[:, None] + radii * np.concatenate([np.cos(angles), np.sin(angles)], axis=2)
    return inputs, rings.reshape(-1, 2), 5000 * (1 + 180.5e-9)


def more_ties_than_a_shortlist_holds(random):
    angles = random.uniform(0, 2 * np.pi, 100)
    radii = 1e5 + random.permutation(100) * 1e-4
    return np.zeros((1, 2)), (radii * [np.cos(angles), np.sin(angles)]).T, 1e5 + 45.5e-4


def a_tight_cluster_and_a_stray_point(random):
    points = random.uniform(0, 0.05, (400, 2)) + np.array([3e7, 6e7])
    return points[:100], np.vstack([points[100:], [0, 0]]), 0.006


def a_cluster_finer_than_two_floats(random):
    points = random.uniform(0, 0.01, (400, 2))
    return points[:100], np.vstack([points[100:], [1e11, 3e11]]), 0.001


def huge_coordinates(random):
    return *np.split(random.uniform(1e40, 1.0001e40, (400, 2)), [100]), 1e35


def inputs_far_from_tiny_targets(random):
    inputs = random.normal(0, 1, (40, 2)) * 10.0 ** random.integers(-1, 7, (40, 1))
    return inputs, random.uniform(0, 1, (300, 2)), 30


SCENES = (
    near_ties,
    more_ties_than_a_shortlist_holds,
    a_tight_cluster_and_a_stray_point,
    a_cluster_finer_than_two_floats,
    huge_coordinates,
    inputs_far_from_tiny_targets,
)


def assert_as_in_float64(inputs, targets, options, job):
    found, expected = (
        distance.neighbours(inputs, targets, options, job=each) for each in (job, Job("numpy"))
    )
    assert found.counts.tolist() == expected.counts.tolist() and expected.counts.any()
    assert found.targets.tolist() == expected.targets.tolist()
    np.testing.assert_allclose(found.distances, expected.distances, 1e-12, 1e-7)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("nearest", "is_limited"), [(1, 0), (12, 0), (32, 1), (40, 0), (0, 1)])
def test_neighbours_on_the_plane(job, scene, nearest, is_limited):
    inputs, targets, limit = scene(np.random.default_rng(nearest))
    options = distance.Options(PLANAR, nearest, limit if is_limited else None)
    assert_as_in_float64(inputs, targets, options, job)


@pytest.mark.parametrize("limit", [None, 23.0])
@pytest.mark.parametrize("away", [0, 3e3, 1e7], ids=["among", "near", "far"])
@pytest.mark.parametrize("count", [30, 400], ids=["listed", "too many to list"])
def test_a_distance_raster_of_lines_a_hair_apart(job, count, away, limit):
    random = np.random.default_rng(count)
    corner = np.array([4e5, 6.6e6])
    ends = random.uniform(-20, 80, (count // 10, 2, 2)).repeat(10, axis=0)
    ends[::3, 1] += 1e5 * (ends[::3, 1] - ends[::3, 0])
    lines = shapely.linestrings(corner + away + ends + random.normal(0, 2e-5, ends.shape))
    shapes = np.append(lines, shapely.Point(corner + away + 30).buffer(17))
    grid = Grid.covering((*corner, *corner + 61), 1)
    found, expected = (
        proximity.distance_raster(shapes, grid, limit=limit, job=each)
        for each in (job, Job("numpy"))
    )
    np.testing.assert_allclose(found.distances, expected.distances, 1e-12, 1.1e-6)
    np.testing.assert_array_equal(found.nearest, expected.nearest)


@pytest.mark.parametrize("length", [1, 1e5, 1e9, 1e20, 1e45])
def test_a_wide_distance_raster_of_lines_of_any_length(job, length):
    """Far from the grid's middle, or from a line's ends, float32 misplaces the line."""
    random = np.random.default_rng(0)
    starts = np.column_stack([random.uniform(0, 3e4, 300), random.uniform(-9, 12, 300)])
    steps = random.normal(0, length, starts.shape)
    shapes = shapely.linestrings(np.stack([starts, starts + steps], axis=1))
    grid = Grid.covering((0, 0, 3e4, 3), 1)
    for targets in (shapes[:40], np.append(shapely.points(starts), shapes[:5]), starts):
        found, expected = (
            proximity.distance_raster(targets, grid, job=each) for each in (job, Job("cpu"))
        )
        np.testing.assert_allclose(found.distances, expected.distances, 1e-12, 1.1e-6)
        cells = shapely.points(np.arange(0.5, 3e4, 97), 2.5)[:, None]
        others = shapely.points(targets) if targets is starts else targets
        np.testing.assert_allclose(
            found.distances[0, ::97], shapely.distance(cells, others).min(axis=1), 1e-9, 1e-6
        )


@pytest.mark.parametrize("cell", [1, 90, 5000])
@pytest.mark.parametrize("elevation", [0, 8000])
def test_sight_lines_that_graze_the_ground(job, cell, elevation):
    """The ground rises as fast as the Earth curves away, and is rough by a few float32 steps."""
    rows, columns = np.mgrid[-60:61, -60:61] * float(cell)
    bowl = elevation + 0.87 * (rows**2 + columns**2) / (2 * 6_371_000)
    roughness = np.random.default_rng(0).normal(
        0, 3e-7 * bowl.max() + 1e-8 * cell**2 + 1e-6, bowl.shape
    )
    terrain = viewshed.Terrain.from_array(bowl + roughness, cell)
    height = 20 * roughness.std()
    found, expected = (
        viewshed.viewshed(terrain, viewshed.Observers(60, 60, height, 0), job=each)
        for each in (job, Job("numpy"))
    )
    assert 0.02 < expected.mean() < 0.98
    np.testing.assert_array_equal(found, expected)


def scattered(random):
    return *np.split(random.uniform(4e5, 4.3e5, (3000, 2)), [60]), None


@pytest.mark.parametrize("scene", [*SCENES, scattered])
def test_a_planar_summary_of_all_pairs(job, scene):
    inputs, targets, _ = scene(np.random.default_rng(0))
    inputs = np.vstack([inputs, targets[:3]])
    table = np.hypot(*(inputs[:, None] - targets).T).T
    expected = [each(table, axis=1) for each in (np.mean, np.std, np.min, np.max)]
    found = distance.summary(inputs, targets, job=job)
    np.testing.assert_allclose(found, np.transpose(expected), 1e-9, 1e-10)


def test_points_on_the_centres_of_cells_are_at_the_distance_zero(job):
    """A card would fuse the products that give a centre, and round it otherwise."""
    grid, numbers = Grid(40, 40, (0, 0.1, 0, 4, 0, -0.1)), np.arange(40)
    points = np.column_stack(grid.centres(numbers, numbers))
    found = proximity.distance_raster(points, grid, limit=0, job=job)
    assert found.nearest.diagonal().tolist() == numbers.tolist()


def test_an_input_beyond_the_range_of_float32(job):
    targets = np.random.default_rng(0).uniform(0, 1e-3, (50, 2))
    found = distance.neighbours([[1e40, 0]], targets, distance.Options(PLANAR, 2), job=job)
    assert found.targets.tolist() == [0, 1] and found.distances.tolist() == [1e40, 1e40]


@pytest.mark.parametrize("metres", [0.5, 2e3, 3e6, 1.9e7])
@pytest.mark.parametrize(("nearest", "is_limited"), [(1, 0), (12, 0), (12, 1), (0, 1)])
def test_neighbours_that_a_sphere_would_rank_otherwise(job, metres, nearest, is_limited):
    random = np.random.default_rng(nearest)
    inputs = np.array([[179.9, 0], [-30, 45], [100, 89.99]])
    lengths = metres + random.permutation(75) * max(1e-5, 1e-10 * metres)
    lon, lat, _ = answers.WGS84.fwd(*inputs.repeat(25, 0).T, random.uniform(0, 360, 75), lengths)
    limit = np.median(lengths) + 5e-6 if is_limited else None
    options = distance.Options(GEODESIC, nearest, limit)
    assert_as_in_float64(inputs, np.column_stack([lon, lat]), options, job)


@pytest.mark.parametrize("scene", SCENES[:3])
def test_idw_and_kriging_take_the_same_samples(job, scene):
    random = np.random.default_rng(0)
    places, samples, limit = scene(random)
    values, model = random.random(len(samples)), kriging.Variogram("spherical", 0.3, 1, 3 * limit)
    for compute in (
        lambda job: idw.at_points(samples, values, places, idw.Options(neighbours=12), job=job),
        lambda job: idw.at_points(samples, values, places, idw.Options(radius=limit), job=job),
        lambda job: kriging.at_points(samples, values, places, model, job=job),
    ):
        np.testing.assert_allclose(compute(job), compute(Job("numpy")), 0, 1e-9)


@pytest.mark.parametrize(
    "kernel", ["quartic", "triangular", "uniform", "triweight", "epanechnikov"]
)
def test_a_heat_maps_rims_and_fringes(job, kernel):
    """Many centres lie a hair inside or outside a rim, and some are reached only by a fringe."""
    random, radius = np.random.default_rng(0), 700
    grid = Grid.covering((6e5, 7e6, 6e5 + 4000, 7e6 + 4000), 100)
    centres = (
        np.stack(np.meshgrid(np.arange(40), np.arange(39, -1, -1)), -1) * 100 + 50 + [6e5, 7e6]
    )
    angles, hairs = random.uniform(0, 2 * np.pi, 300), random.normal(0, 2e-7, 300)
    anchors = centres[10:20, 10:20].reshape(-1, 2)[random.integers(100, size=300)]
    points = anchors + (radius * (1 + hairs) * [np.cos(angles), np.sin(angles)]).T
    weights = 10.0 ** random.uniform(-3, 3, 300)

    lengths = np.linalg.norm(centres[:, :, None] - points, axis=-1)
    t = np.minimum(lengths / (radius + 1e-6), 1)
    values = {"quartic": (1 - t**2) ** 2, "triangular": 1 - t, "uniform": 1.0 * (t < 1)}
    values |= {"triweight": (1 - t**2) ** 3, "epanechnikov": 1 - t**2}
    expected = np.where((t < 1).any(axis=-1), values[kernel] @ weights, np.nan)
    options = heatmap.Options(kernel)
    found = heatmap.on_grid(points, grid, radius, weights, options, job=job)
    np.testing.assert_allclose(found, expected, 1e-5, 1e-9)
