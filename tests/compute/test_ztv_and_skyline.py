import numpy as np
import pytest
from pyproj import Geod

from gpu_geoproc.compute import Job
from gpu_geoproc.compute.geodesy import LONLAT
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.viewshed import (
    Observers,
    Structures,
    Terrain,
    VisibleZone,
    ZtvOptions,
    skyline,
    ztv,
)
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.sight_answers import Land, least_arc

# Row, column, tip and hub.
TURBINES = [(20, 30, 40, 25), (22, 36, 30, 18), (15, 33, 45, np.nan), (40, 62, 35, 20)]
FARM = Structures(*np.transpose(TURBINES))


@pytest.mark.parametrize(("seed", "memory_mb"), [(0, 500), (1, 500), (2, 0.06)])
def test_all_four_bands_match_a_march_from_each_viewer(backend, seed, memory_mb):
    land, job = Land.wooded(seed), Job(backend, memory_mb=memory_mb)
    found = ztv(land.terrain, FARM, ZtvOptions(2, 550), job=job)
    in_area = np.min([land.distances(r, c) for r, c, *_ in TURBINES], axis=0) <= 550
    tips = np.array([land.seen(r, c, tip, 2) for r, c, tip, _ in TURBINES])
    hubs = [land.seen(r, c, hub, 2) for r, c, _, hub in TURBINES if hub > 0]
    np.testing.assert_array_equal(found[:2], np.where(in_area, [sum(tips), sum(hubs)], np.nan))
    assert (np.isnan(found) == np.isnan(found[0])).all() and {0, 4} <= set(found[0].flat)

    for cell in map(tuple, np.argwhere(found[0] >= 0)[::7]):
        seen = [turbine for turbine, view in zip(TURBINES, tips, strict=True) if view[cell]]
        if any(turbine[:2] == cell for turbine in seen):
            continue
        angles = [land.filled_angle(cell, 2, (r, c), tip) for r, c, tip, _ in seen]
        azimuths = [
            np.degrees(np.arctan2(20 * (c - cell[1]), 30 * (cell[0] - r))) for r, c, *_ in seen
        ]
        expected = max(angles, default=0), least_arc(azimuths)
        np.testing.assert_allclose(found[2:, cell[0], cell[1]], expected, 1e-5, 2e-4)


def test_a_ridge_hides_the_lower_part_of_a_turbine(job):
    dem = np.zeros((3, 101))
    dem[:, 50] = 35
    options = ZtvOptions(0, curvature=False)
    found = ztv(Terrain.from_array(dem, 10), Structures(1, 0, 100, 60), options, job=job)[:, 1]
    hidden_below = np.degrees(np.arctan([0.1, 0.07]))
    np.testing.assert_allclose(found[:, 100], [1, 0, hidden_below[0] - hidden_below[1], 0], 1e-5)
    np.testing.assert_allclose(found[:, 10], [1, 1, 45, 0], 1e-6)
    assert found[:, 60].tolist() == [0, 0, 0, 0] and found[2, 0] == 180


@pytest.mark.parametrize("count", [2, 3, 8, 90])
def test_the_horizontal_arc_inside_and_outside_a_ring_of_masts(job, count):
    turns = np.arange(count) * 2 * np.pi / count
    rows, columns = (np.rint(30 + 20 * wave(turns)) for wave in (np.cos, np.sin))
    plain, options = Terrain.from_array(np.zeros((61, 80))), ZtvOptions(curvature=False)
    arcs = ztv(plain, Structures(rows, columns, 9), options, job=job)[3]
    for row, column in ((30, 30), (29, 31), (50, 30), (30, 79), (0, 30), (14, 33)):
        others = (rows != row) | (columns != column)
        azimuths = np.degrees(np.arctan2(columns - column, row - rows))[others]
        assert arcs[row, column] == pytest.approx(least_arc(azimuths), abs=1e-3)


def test_in_degrees_the_angles_are_those_on_the_ground(job):
    grid = Grid(60, 80, (10, 0.002, 0, 60, 0, -0.001))
    terrain = Terrain.from_array(np.zeros((60, 80)), grid, frame=LONLAT)
    rows, columns = np.array([5, 40]), np.array([10, 70])
    found = ztv(terrain, Structures(rows, columns, 200), ZtvOptions(0, curvature=False), job=job)
    viewer = grid.centres(np.array([55, 55]), np.array([20, 20]))
    azimuths, _, metres = Geod(ellps="WGS84").inv(*viewer, *grid.centres(rows, columns))
    expected = 2, np.nan, np.degrees(np.arctan(200 / metres.min())), least_arc(azimuths)
    np.testing.assert_allclose(found[:, 55, 20], expected, 1e-5)


@pytest.mark.parametrize("memory_mb", [500, 0.06])
def test_groups_are_the_bits_of_a_code(backend, memory_mb):
    land, groups = Land.wooded(1), np.array([0, 0, 1, 40])
    zone = VisibleZone(land.terrain, FARM, ZtvOptions())
    found = np.full(land.bare.shape, np.nan)
    for tile in zone.tiles(groups, job=Job(backend, memory_mb=memory_mb)):
        found[tile.window.within()] = tile.groups
    a, b, c, d = (land.seen(row, column, tip, 2) for row, column, tip, _ in TURBINES)
    np.testing.assert_array_equal(found, np.maximum(a, b) + 2 * c + 2**40 * d)


@pytest.mark.numpy
@pytest.mark.parametrize(
    ("structures", "message"),
    [
        (Structures(1, 1, 0), "tip height is 0"),
        (Structures(1, 1, 50, 60), "hub between"),
        (Structures(1e5, 1, 50), "No structure stands"),
        (Structures([1, 99], 1, 50), "outside the DEM, and in range of it.* index 1"),
        (Structures(np.ones(10_001), 1, 50), "limit is 10,000"),
    ],
)
def test_bad_structures_are_refused(structures, message):
    with pytest.raises(InputError, match=message):
        ztv(Terrain.from_array(np.zeros((3, 3))), structures)


@pytest.mark.parametrize(("reach", "memory_mb"), [(np.inf, 500), (410, 500), (np.inf, 0.05)])
def test_the_skyline_matches_a_march_along_each_azimuth(backend, reach, memory_mb):
    land, places = Land.wooded(7), [(20, 30), (0, 5), (44, 69)]
    observers = Observers(*np.transpose(places), 14, max_distance=reach)
    found = skyline(land.terrain, observers, 7.5, job=Job(backend, memory_mb=memory_mb))
    expected = [[land.horizon(p, 14, a, reach) for a in np.arange(0, 360, 7.5)] for p in places]
    np.testing.assert_allclose(found.altitudes, np.array(expected)[..., 0], 1e-7, 1e-7)
    np.testing.assert_allclose(found.distances, np.array(expected)[..., 1], 1e-7)
    east, north = 20 * (found.columns[0] - 30), 30 * (20 - found.rows[0])
    turn = np.radians(found.azimuths[0])
    np.testing.assert_allclose(
        [east, north], found.distances[0] * [np.sin(turn), np.cos(turn)], atol=1e-6
    )


def test_the_sea_horizon_dips_as_the_formula_says(job):
    found = skyline(Terrain.from_array(np.zeros((3, 1500)), 30), Observers(1, 0, 50), 90, job=job)
    radius = answers.MEAN_RADIUS / 0.87
    assert found.altitudes[0, 1] == pytest.approx(-np.degrees(np.sqrt(100 / radius)), 1e-4)
    assert found.distances[0, 1] == pytest.approx(np.sqrt(100 * radius), abs=30)
    assert found.at_limit[0].tolist() == [True, False, True, False]


def test_a_horizon_below_the_plain_that_may_lie_beyond_is_at_the_limit(job):
    dem = np.zeros((3, 201))
    dem[:, 50], dem[:, 100], dem[:, 150] = 400, 300, 200
    found = skyline(Terrain.from_array(dem, 10), Observers(1, 100), 90, job=job)
    assert found.distances[0, 1::2].tolist() == [500, 500]
    assert found.at_limit[0, 1::2].tolist() == [True, False]


def test_in_degrees_a_ray_follows_its_geodesic(job):
    grid, dem = Grid(300, 400, (10, 0.01, 0, 61, 0, -0.005)), np.zeros((300, 400))
    dem[:, 380] = 4000
    found = skyline(Terrain.from_array(dem, grid, frame=LONLAT), Observers(150, 10), 10, job=job)
    ends = grid.centres(found.rows[0, 8:11], found.columns[0, 8:11])
    azimuths, _, metres = Geod(ellps="WGS84").inv(
        *grid.centres(np.full(3, 150), np.full(3, 10)), *ends
    )
    np.testing.assert_allclose(found.columns[0, 8:11], 380, atol=0.5)
    np.testing.assert_allclose(azimuths, [80, 90, 100], atol=0.003)
    np.testing.assert_allclose(found.distances[0, 8:11], metres, atol=1)
    np.testing.assert_allclose(found.elevations[0, 8:11], 4000, atol=0.1)
