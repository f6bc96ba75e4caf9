"""Large DEMs are read on several threads, which must give what one plain read does."""

import numpy as np
import psutil
import pytest
from osgeo import gdal
from qgis.core import QgsCoordinateTransformContext, QgsRasterLayer

from gpu_geoproc.compute import Job
from gpu_geoproc.compute.grid import Window
from gpu_geoproc.layers.crs.coordinates import CoordinateSpace
from gpu_geoproc.layers.origin import RasterOrigin
from gpu_geoproc.layers.raster.dem import open_terrain
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder
from tests.support.qgis_helpers import dem_file

STORED = np.random.default_rng(0).integers(0, 3000, (700, 9000)).astype("i2")
STORED[250:260, 8100:8300], STORED[600, 17] = -1, -9999
WHOLE = Window(0, 0, *STORED.shape)
BANDS = [Window(3, 5, 64, 7000), Window(64, 900, 300, 8200), Window(300, 4000, 699, 9000)]
TILED = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1"]


def dem(tmp_path, layout, name="dem.tif"):
    plain = dem_file(tmp_path / "plain.tif", STORED, nodata=-1, scale=0.5, offset=0)
    gdal.Translate(str(tmp_path / name), plain, creationOptions=layout).Close()
    return tmp_path / name


def terrain_of(path, monitor):
    origin = RasterOrigin.of(QgsRasterLayer(str(path)))
    space = CoordinateSpace(origin.crs, QgsCoordinateTransformContext(), "The DEM")
    return open_terrain(origin, space, 1, 3.0, Job("cpu", threads=4, monitor=monitor))


@pytest.mark.parametrize("bands", [[WHOLE], BANDS], ids=["whole", "bands"])
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("strips.tif", []),
        ("tiles.tif", TILED),
        ("odd.tif", [*TILED, "BLOCKXSIZE=720", "BLOCKYSIZE=48"]),
        ("other.img", []),
    ],
)
def test_a_patch_holds_the_files_heights(qgis_app, tmp_path, name, layout, bands):
    patch = terrain_of(dem(tmp_path, layout, name), Recorder()).patch(bands)
    expected = np.where(STORED == -1, 0, STORED * 1.5)
    for band in bands:
        np.testing.assert_array_equal(patch.block(band), expected[band.within()])
        np.testing.assert_array_equal(patch.is_void(*band.indexes()), STORED[band.within()] == -1)


def test_an_undeclared_void_is_reported_once(qgis_app, tmp_path):
    terrain = terrain_of(dem_file(tmp_path / "dem.tif", STORED), monitor := Recorder())
    for _ in range(2):
        assert np.argwhere(np.isnan(terrain.read(WHOLE))).tolist() == [[600, 17]]
    assert sum("-9999 without declaring" in message for message in monitor.messages) == 1


def test_a_file_cut_short_is_an_error(qgis_app, tmp_path):
    path = dem(tmp_path, TILED)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    terrain = terrain_of(path, Recorder())
    before = len(psutil.Process().open_files())
    with pytest.raises(InputError, match=r"Cannot read .*dem\.tif") as held:
        terrain.patch([WHOLE])
    assert held.value and len(psutil.Process().open_files()) <= before


def test_reading_can_be_cancelled(qgis_app, tmp_path):
    with pytest.raises(CancelledError):
        terrain_of(dem(tmp_path, TILED), Recorder(cancel_at=0)).patch([WHOLE])
