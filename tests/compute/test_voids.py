"""Cells without data block as sea, for sight and radio alike, and get no result."""

import numpy as np
import pytest

from gpu_geoproc.compute import Job, radio
from gpu_geoproc.compute import viewshed as sight
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.viewshed import Observers, Targets, Terrain
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.sight_answers import BEND

ANTENNA = radio.Antennas(900, 43)


def strait(cells, shore):
    heights = np.full((3, cells + 1), np.nan, "f4")
    heights[:, [0, -1]] = shore
    return heights


def islands(seed, sea=0):
    heights = answers.fractal(40, 90, 6, seed) - 30
    heights[[20, 5], [10, 80]] = 3
    return np.where(heights > 0, heights + sea, np.nan)


def test_the_sea_blocks_a_link_of_40_km(job):
    terrain = Terrain.from_array(strait(400, 0), 100)
    link = sight.links(terrain, Observers(1, 0, 10), Targets(1, 400, 10), job=job)
    assert (link.visible.tolist(), link.over_void.tolist()) == ([False], [True])
    assert link.clearances == pytest.approx(10 - BEND * 20_000**2)


def test_cliffs_over_the_sea_lose_nothing_to_diffraction(job):
    terrain, mast = Terrain.from_array(strait(100, 60), 100), radio.Transmitters(1, 0, ANTENNA)
    found = radio.at_points(terrain, mast, [1, 0, 1], [100, 0, 50], job=job)
    assert found.diffraction[:2].tolist() == [0, 0] and np.isnan(found.levels[2])
    assert found.over_void.tolist() == [True, False, False]


def test_the_horizon_over_the_sea_dips_as_the_formula_says(job):
    found = sight.skyline(Terrain.from_array(strait(1500, 0), 30), Observers(1, 0, 50), 90, job=job)
    assert found.altitudes[0, 1] == pytest.approx(-np.degrees(np.sqrt(200 * BEND)), 1e-4)
    assert found.over_void[0].tolist() == [False, True, False, False]


@pytest.mark.parametrize("memory_mb", [500, 0.05])
@pytest.mark.parametrize("lowest", [0, -400])
def test_every_map_is_that_of_a_flooded_dem_without_its_voids(backend, lowest, memory_mb):
    heights, job = islands(1, lowest), Job(backend, memory_mb=memory_mb)
    level = np.nanmin(heights) if lowest else 0
    holed, flooded = (
        Terrain.from_array(h, 400) for h in (heights, np.nan_to_num(heights, nan=level))
    )
    places = [20, 5], [10, 80]
    for result in (
        lambda dem: sight.viewshed(dem, Observers(*places, 10), job=job),
        lambda dem: sight.viewshed(dem, Observers(*places), "height", job=job),
        lambda dem: sight.ztv(dem, sight.Structures(*places, 20, 10), job=job),
        lambda dem: radio.coverage(dem, radio.Transmitters(*places, ANTENNA), job=job)[0],
    ):
        np.testing.assert_allclose(result(holed), result(flooded) + 0 * heights, 0, 1e-3)
    deep = Terrain.from_array(np.nan_to_num(heights, nan=level - 900), 400)
    seen = [sight.viewshed(dem, Observers(*places, 10), job=job) for dem in (holed, deep)]
    assert (seen[0] < seen[1]).any()


@pytest.mark.parametrize(("shore", "target"), [(0, 5), (500, 50)])
def test_the_index_counts_no_sea_and_nothing_behind_its_curve(job, shore, target):
    heights = np.full((301, 301), np.nan, "f4")
    metres = answers.grid_distances(heights.shape, 150, 150, 200, 200)
    heights[(metres < 1000) | (metres > 25_000)] = shore
    terrain, options = Terrain.from_array(heights, 200), sight.IndexOptions(64, 29_000, 10, target)
    area = sight.StudyArea.from_array(metres == 0)
    found = sight.visibility_index(terrain, options, area=area, job=job)[150, 150]
    km2 = np.pi * (1 + (29**2 - 25**2 if shore else 0))
    assert found / 1e6 == pytest.approx(km2, rel=0.03 if shore else 0.3)


@pytest.mark.numpy
@pytest.mark.parametrize(
    ("ground", "has_ditch", "level"),
    [(1, True, 0), (-4, False, 0), (-4, True, -4), (-30, False, -40)],
    ids=["coast", "polder by the sea", "polder with a ditch", "rift"],
)
def test_voids_are_at_sea_level_unless_they_would_be_walls(ground, has_ditch, level):
    heights = np.full((150, 160), float(ground))
    heights[7, 7], heights[:, 100:] = -40, np.nan
    if has_ditch:
        heights[:, 50] = np.nan
    assert Terrain.from_array(heights).height_in_voids == level


@pytest.mark.numpy
def test_the_moon_has_no_sea():
    grid = Grid(1, 3, (0, 0.01, 0, 0, 0, -0.01))
    assert Terrain.from_array([[70, np.nan, 90]], grid, crs="ESRI:104903").height_in_voids == 70


@pytest.mark.numpy
@pytest.mark.parametrize("code", [-32768, -9999, -999, 65535])
def test_an_undeclared_code_is_a_void(code):
    heights, observer = islands(2), Observers(20, 10, 10)
    found, expected = (
        sight.viewshed(Terrain.from_array(h, 400), observer)
        for h in (np.nan_to_num(heights, nan=code), heights)
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.numpy
def test_a_code_that_resampling_has_blended_along_the_coast_is_a_void():
    heights = np.tile([*[20] * 9, -400, -800, *[-999.0] * 20], (3, 1))
    terrain = Terrain.from_array(heights)
    assert terrain.height_in_voids == 0
    assert np.isnan(terrain.read(terrain.grid.window)).sum() == 60


def test_a_void_height_makes_them_ground_that_is_analysed(job):
    heights, observer = strait(400, 1), Observers(1, 0)
    found = sight.viewshed(
        Terrain.from_array(heights, 100).with_void_height(0.1), observer, job=job
    )
    sea = Terrain.from_array(np.nan_to_num(heights.astype(float), nan=0.1), 100)
    np.testing.assert_array_equal(found, sight.viewshed(sea, observer, job=job))
    assert found[1, -1] == 0 and found[1, 30] == 1


@pytest.mark.numpy
def test_a_structure_a_transmitter_or_an_existing_observer_on_a_void_is_refused():
    terrain, columns = Terrain.from_array(strait(9, 0), 100), [0, 4, 5]
    existing = sight.SitingOptions(existing=Observers(1, columns))
    for run in (
        lambda: sight.ztv(terrain, sight.Structures(1, columns, 150)),
        lambda: radio.coverage(terrain, radio.Transmitters(1, columns, ANTENNA)),
        lambda: sight.siting(terrain, Observers(1, 9), existing),
    ):
        with pytest.raises(InputError, match=r"^2 .* on cells without data.*VOID_HEIGHT"):
            run()


@pytest.mark.numpy
def test_nobody_is_relocated_onto_the_sea():
    terrain = Terrain.from_array([[-0.2, -0.1, np.nan]], 10)
    assert sight.relocated(terrain, Observers(0, 0), 50).column.tolist() == [1]
