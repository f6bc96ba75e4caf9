"""The raster source and writer, which know nothing of terrain or of any tool."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._raster.tiling import tiles
from gpu_geoproc.compute.grid import Grid, Window
from gpu_geoproc.layers.destinations.commit import Commit
from gpu_geoproc.layers.destinations.resolve import raster_target
from gpu_geoproc.layers.origin import RasterOrigin
from gpu_geoproc.layers.raster.source import RasterSource
from gpu_geoproc.layers.raster.writer import Band, CellType, RasterLayout, open_raster
from gpu_geoproc.runtime.errors import OutputError
from tests.support.qgis_helpers import UTM, crs_of

GRID = Grid.covering((0, 0, 150, 70), 1)
BANDS = Band("January", "mm"), Band("February", "mm")


def source(path, band):
    return RasterSource(RasterOrigin.of(QgsRasterLayer(str(path))), band, Job("cpu"))


@pytest.mark.parametrize("ending", ["tif", "img"])
def test_tiles_pushed_to_two_files_of_several_bands_read_back(qgis_app, tmp_path, ending):
    random, job = np.random.default_rng(0), Job("cpu")
    values = random.normal(0, 1e12, (2, *GRID.window.shape))
    values[0, :2, 0], values[1, 5] = (-9999, -32768), np.nan
    paths = tmp_path / f"a.{ending}", tmp_path / "b.tif"
    commit = Commit(lambda: False)
    targets = [raster_target(str(path), job, commit) for path in paths]
    layouts = (
        RasterLayout(GRID, crs_of(UTM), CellType.real(is_double=True), BANDS),
        RasterLayout(GRID, crs_of(UTM), CellType.whole(0, 1), [Band()] * 4),
    )
    with (
        open_raster(targets[0], layouts[0], job) as first,
        open_raster(targets[1], layouts[1], job) as second,
    ):
        for window in random.permutation(list(tiles(GRID.window, 32**2, 1))):
            first.write(window, *(band[window.within()] for band in values))
            second.write(window, *[(values[0][window.within()] > 0) * 1.0] * 4)
    assert not any(path.exists() for path in paths)
    commit.apply()
    for number, band in enumerate(values, 1):
        np.testing.assert_array_equal(source(paths[0], number).read(GRID.window), band)
    part = Window(3, 40, 60, 99)
    np.testing.assert_array_equal(source(paths[1], 1).read(part), values[0][part.within()] > 0)
    with gdal.Open(str(paths[0])) as dataset:
        assert dataset.GetRasterBand(2).GetDescription() == "February"


def test_a_format_of_one_band_is_refused_before_any_tile(qgis_app, tmp_path):
    job, layout = Job("cpu"), RasterLayout(GRID, crs_of(UTM), CellType.real(), BANDS)
    with (
        pytest.raises(OutputError),
        open_raster(raster_target(f"{tmp_path}/a.asc", job, Commit(lambda: False)), layout, job),
    ):
        pytest.fail("it was opened")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_area_once_and_fit(seed):
    random = np.random.default_rng(seed)
    area = Window(3, 7, *random.integers(9, 400, 2).tolist())
    memory, covered = random.uniform(2e4, 1e6), np.zeros(area.shape, int)
    for tile in tiles(area, memory, 8, least=1):
        covered[tile.within(area)] += 1
        assert 8 * tile.cells <= memory
    assert (covered == 1).all()


def test_bytes_are_written_as_they_come(qgis_app, tmp_path):
    job, layout = Job("cpu"), RasterLayout(GRID, crs_of(UTM), CellType.whole(0, 254))
    cells = np.full(GRID.shape, 255, np.uint8)
    cells[-1, :2] = 0, 254
    commit = Commit(lambda: False)
    with open_raster(raster_target(f"{tmp_path}/a.tif", job, commit), layout, job) as writer:
        for window, has_data in (Window(0, 0, 60, 150), False), (Window(60, 0, 70, 150), True):
            writer.write(window, cells[window.within()])
            assert writer.has_data == has_data
    commit.apply()
    found = source(tmp_path / "a.tif", 1).read(GRID.window)
    np.testing.assert_array_equal(found, np.where(cells == 255, np.nan, cells))
