import numpy as np
import pytest

from gpu_geoproc.compute import Job
from gpu_geoproc.compute.geodesy import LONLAT
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.viewshed import (
    Coverage,
    IndexOptions,
    LinkOptions,
    Observers,
    Targets,
    Terrain,
    links,
    viewshed,
    visibility_index,
)
from tests.support import answers

IN_DEGREES = Grid(60, 80, (10, 0.003, 0, 50, 0, -0.002))


@pytest.mark.parametrize("in_degrees", [False, True])
@pytest.mark.parametrize("memory_mb", [500, 0.05])
def test_links_agree_with_the_viewshed(backend, in_degrees, memory_mb):
    dem = answers.fractal(60, 80, 20)
    dem[30:33, 10:50] = np.nan
    terrain = (
        Terrain.from_array(dem, IN_DEGREES, frame=LONLAT)
        if in_degrees
        else Terrain.from_array(dem, 200)
    )
    limits = {
        "height": 12,
        "max_distance": 9000,
        "azimuth_start": 300,
        "azimuth_end": 200,
        "angle_min": -2,
    }
    spots, cells = ([5, 50.3], [70, 8.6]), np.indices(dem.shape).reshape(2, -1)
    found = links(
        terrain,
        Observers(*spots, **limits),
        Targets(*cells, 2),
        job=Job(backend, memory_mb=memory_mb),
    )
    for number, spot in enumerate(zip(*spots, strict=True)):
        mine, visible = found.observers == number, np.full(dem.size, np.nan)
        visible[found.targets[mine]] = found.visible[mine]
        expected = viewshed(terrain, Observers(*spot, target_height=2, **limits), job=Job(backend))
        np.testing.assert_array_equal(visible, expected.ravel())


def test_clearance_first_obstruction_and_fresnel_share(job):
    dem = np.full((1, 101), -500.0)
    dem[0, [0, 25, 60, 100]] = 0, 14, 26, 0
    observers = Observers(0, 0, height=[10, 40], curvature=False)
    found = links(
        Terrain.from_array(dem, 100), observers, Targets(0, 100, 10), LinkOptions(2400), job=job
    )
    assert found.visible.tolist() == [False, False]
    np.testing.assert_allclose(found.clearances, [-16, -4])
    np.testing.assert_allclose(found.obstructions, [0.25, 0.6])
    # The textbook radius: 17.31 sqrt(d1 d2 / (f d)), in kilometres and gigahertz.
    np.testing.assert_allclose(
        found.fresnel_shares, found.clearances / (17.314 * np.sqrt(6 * 4 / 24)), 1e-4
    )


def test_unsnapped_ends_keep_their_positions(job):
    ramp = np.tile(np.arange(10.0), (5, 1))
    found = links(
        Terrain.from_array(ramp, 10),
        Observers(0.25, 1.5, height=2, curvature=False),
        Targets(3.25, 5.5, 2),
        LinkOptions(snap=False),
        job=job,
    )
    np.testing.assert_allclose([found.distances[0], found.clearances[0]], [50, 2])
    assert found.angles[0] == pytest.approx(np.degrees(np.arctan2(4, 50)))


def test_the_index_of_a_plain_is_the_circle_and_of_the_sea_the_horizon(job):
    flat = Terrain.from_array(np.zeros((61, 61)), (10, 15))
    areas = visibility_index(flat, IndexOptions(max_distance=200), job=job)
    assert areas[30, 30] == pytest.approx(np.pi * 200**2, rel=1e-5)
    assert areas[0, 0] == pytest.approx(np.pi * 200**2 / 4, rel=0.01)

    sea = Terrain.from_array(np.zeros((121, 121)), 100)
    area = visibility_index(sea, IndexOptions(16, 6000, refraction=0), job=job)[60, 60]
    assert area == pytest.approx(np.pi * 2 * answers.MEAN_RADIUS * 1.6, rel=0.1)


@pytest.mark.parametrize("in_degrees", [False, True])
def test_the_index_follows_exact_viewsheds(job, in_degrees):
    dem = answers.fractal(140, 150, 60)
    dem[0, 0] = np.nan
    grid = Grid(140, 150, (10, 0.0004, 0, 50, 0, -0.0003))
    terrain = (
        Terrain.from_array(dem, grid, frame=LONLAT) if in_degrees else Terrain.from_array(dem, 30)
    )
    index = visibility_index(terrain, IndexOptions(max_distance=1200, height=10), job=job)
    rows, columns = np.random.default_rng(0).integers(40, 100, (2, 60))
    coverage = Coverage(terrain, Observers(rows, columns, 10, max_distance=1200))
    list(coverage.tiles(with_areas=True, job=job))
    assert np.isnan(index[0, 0])
    assert np.abs(index[rows, columns] / coverage.areas - 1).mean() < 0.07


def test_the_index_does_not_depend_on_tiling_or_back_end(backend):
    terrain, options = Terrain.from_array(answers.fractal(90, 100, 30), 20), IndexOptions(12, 500)
    expected = visibility_index(terrain, options, job=Job("cpu"))
    np.testing.assert_array_equal(
        visibility_index(terrain, options, job=Job(backend, memory_mb=0.2)), expected
    )
