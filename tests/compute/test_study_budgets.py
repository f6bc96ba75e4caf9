"""Each visibility study on a screened DEM that is several times its memory budget."""

import tracemalloc

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import Job
from gpu_geoproc.compute import viewshed as sight
from gpu_geoproc.compute._visibility.probable.api import probable_tiles
from gpu_geoproc.compute.grid import Window
from tests.support import answers

SIDE, BUDGET_MB = 2000, 16
PLACES = [900, 1000, 1100], [1000, 950, 1010]
SPREAD = np.random.default_rng(0).integers(0, SIDE, (2, 60))


def summed(tiles):
    return sum(np.nansum(values, dtype=np.float64) for values in tiles)


def ztv(terrain, job):
    structures, area = sight.Structures(*PLACES, 300, 200), sight.StudyArea(Window(0, 0, 30, SIDE))
    zone = sight.VisibleZone(terrain, structures, sight.ZtvOptions(), area)
    return summed(band for tile in zone.tiles(job=job) for band in tile.bands)


def probability(terrain, job):
    placed = sight.Coverage(terrain, sight.Observers(*SPREAD[:, :12], 60, max_distance=1200))
    return summed(tile for _, tile in probable_tiles(placed, sight.ErrorOptions(2, 80, 2), job))


def skyline(terrain, job):
    return summed(sight.skyline(terrain, sight.Observers(*PLACES, 60), job=job).altitudes)


def siting(terrain, job):
    candidates = sight.Observers(*SPREAD, 60, max_distance=600)
    return sight.siting(terrain, candidates, sight.SitingOptions(20), job=job).added.sum()


@pytest.fixture(scope="module")
def terrain():
    dem = np.kron(answers.fractal(SIDE // 4, SIDE // 4), np.ones((4, 4)))
    woods = shapely.box(2000, -9000, 8000, -7000)
    options = sight.ScreenOptions(dem + 1, [woods], 15, mask_obstacles=False)
    return sight.screened(sight.Terrain.from_array(dem, 10), options)


@pytest.mark.long
@pytest.mark.parametrize("study", [ztv, probability, skyline, siting])
def test_the_result_is_the_same_within_the_budget(terrain, study):
    assert terrain.cell_bytes * SIDE**2 > 3 * (BUDGET_MB << 20)
    expected = study(terrain, Job("cpu"))
    tracemalloc.start()
    try:
        found = study(terrain, Job("cpu", threads=2, memory_mb=BUDGET_MB))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert expected and found == pytest.approx(expected, 1e-9)
    assert peak < BUDGET_MB << 20
