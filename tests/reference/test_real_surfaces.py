"""A bare surface of the same real terrain screens next to nothing, and woods on it still do."""

import numpy as np
import pytest
from osgeo import gdal

from tests.support.qgis_helpers import points

BOUNDS = np.array([309_000, 4_904_000, 318_000, 4_913_000])
SITES = [(311_000, 4_906_000), (313_500, 4_908_500), (316_000, 4_911_500)]


def warped(source, path, method, cell, shift=0, crs="EPSG:32619"):
    place = {"outputBounds": BOUNDS + shift, "outputBoundsSRS": "EPSG:32619", "dstSRS": crs}
    cells = {"xRes": cell, "yRes": cell, "outputType": gdal.GDT_Float32, "resampleAlg": method}
    gdal.Warp(str(path), str(source), dstNodata=-9999, **place, **cells).Close()
    return str(path)


@pytest.mark.parametrize("method", ["near", "bilinear", "cubic"])
@pytest.mark.parametrize(
    ("cell", "shift", "crs"),
    [(10, 0, "EPSG:32619"), (30, 0.5, "EPSG:32619"), (30, 14, "EPSG:32619"), (20, 0, "EPSG:32618")],
    ids=["finer", "0.5 m off", "shifted", "turned"],
)
def test_the_white_mountains(cpu, data, tmp_path, method, cell, shift, crs):
    dem = warped(data / "dem/N44W072.hgt", tmp_path / "dem.tif", "cubic", 30)
    surface = warped(dem, tmp_path / "surface.tif", method, cell, shift, crs)
    given = {"INPUT": dem, "STRUCTURES": points(SITES, "EPSG:32619"), "TIP_HEIGHT": 150}
    bare, found = (cpu.raster("ztv", **given, SURFACE=own).values for own in (None, surface))
    assert np.isnan(found).mean() < 0.01
    assert np.nansum(found) == pytest.approx(bare.sum(), rel=0.03)

    with gdal.Open(surface, gdal.GA_Update) as dataset:
        heights = dataset.ReadAsArray()
        heights[100:160] += 20 * (heights[100:160] > 0)
        dataset.WriteArray(heights)
    masked = np.isnan(cpu.raster("ztv", **given, SURFACE=surface).values)
    assert masked.mean() == pytest.approx(60 / len(heights), rel=0.15)
