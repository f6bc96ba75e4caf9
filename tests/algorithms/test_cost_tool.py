"""The cost distance tool, in QGIS."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from pyproj import Geod, Transformer
from qgis.core import QgsProcessingException

from tests.support.qgis_helpers import dem_file, points, read_raster, rows, shapes, vector

X, Y = 500_000, 5_000_000


def test_costs_allocation_and_paths_from_layers_in_other_crss(tools, tmp_path):
    cost = np.full((60, 100), 2, np.float32)
    cost[:, 90] = -9999
    lonlat = Transformer.from_crs(32633, 4326, always_xy=True).transform
    sources = points([lonlat(X + 105, Y + 105), lonlat(X + 805, Y + 105)], "EPSG:4326", code=[7, 9])
    wall = shapely.LineString([lonlat(X + 205, Y - 50), lonlat(X + 205, Y + 595)])
    found = tools.results(
        "costdistance",
        INPUT=sources,
        FIELD="code",
        COST=dem_file(tmp_path / "cost.tif", cost, nodata=-9999),
        BARRIERS=vector("LineString", [wall.wkt], "EPSG:4326"),
        TARGET=points([*((X + x, Y + 105) for x in (305, 955, 205, -50)), None], name=[*"abcde"]),
        OUTPUT_ALLOCATION="TEMPORARY_OUTPUT",
        OUTPUT_LINES="memory:",
    )
    costs, allocation = (
        read_raster(found[name]).values for name in ("OUTPUT", "OUTPUT_ALLOCATION")
    )
    assert costs.shape == cost.shape and np.isnan(costs[:, [20, 90, 99]]).all()
    assert_allclose(costs[49, [15, 30]], [100, 1000], 1e-3)
    assert (allocation[:, :20] == 7).all() and (allocation[:, 21:90] == 9).all()
    assert rows(found["OUTPUT_LINES"]) == [
        ["a", 9, pytest.approx(1000, 1e-3), pytest.approx(500, 1e-3), None],
        ["b", None, None, None, "no path reaches its cell"],
        ["c", None, None, None, "target is on a barrier or a cell without data"],
        ["d", None, None, None, "target is off the grid"],
        ["e", None, None, None, "target has no location"],
    ]
    assert_allclose(
        shapes(found["OUTPUT_LINES"])[0].bounds, (X + 305, Y + 105, X + 805, Y + 105), 0, 0.5
    )


@pytest.mark.parametrize("crs", [4326, 3857, 32633])
def test_without_a_cost_it_is_metres_on_the_ground_out_to_the_limit(tools, crs):
    to_map = Transformer.from_crs(4326, crs, always_xy=True)
    raster = tools.raster(
        "costdistance", INPUT=points([to_map.transform(15, 60)], f"EPSG:{crs}"), MAX_COST=9000
    )
    some = slice(None, None, 97)
    lon, lat = to_map.transform(*raster.centres()[some].T, direction="INVERSE")
    true = Geod(ellps="WGS84").inv(*np.broadcast_arrays(15.0, 60.0, lon, lat))[2]
    found = raster.values.ravel()[some]
    assert_allclose(found[true < 8950], true[true < 8950], 0.005)
    assert np.isnan(found[true > 9010]).all()
    assert np.isnan(raster.values[[0, -1]]).all() and np.isnan(raster.values[:, [0, -1]]).all()


def test_a_coarser_grid_resamples_the_costs_and_a_mask_only_hides(cpu, tmp_path):
    halves = [shapely.box(X + west, Y, X + west + 200, Y + 600).wkt for west in (0, 800)]
    raster = cpu.raster(
        "costdistance",
        INPUT=points([(X + 10, Y + 10)]),
        COST=dem_file(tmp_path / "cost.tif", np.full((60, 100), 3.0)),
        PIXEL_SIZE=20,
        MASK=vector("Polygon", halves),
    )
    assert raster.values.shape == (30, 50) and np.isnan(raster.values[:, 10:40]).all()
    assert_allclose(raster.values[-1, -1], 3 * 980, 1e-3)


def test_absurd_sizes_and_negative_costs_are_refused(cpu, tmp_path):
    source = points([(X + 5, Y + 5)])
    with pytest.raises(QgsProcessingException, match="working memory holds"):
        cpu("costdistance", INPUT=source, MAX_COST=5000, PIXEL_SIZE=0.1)
    with pytest.raises(QgsProcessingException, match="cannot be negative"):
        cpu(
            "costdistance",
            INPUT=source,
            COST=dem_file(tmp_path / "cost.tif", np.full((5, 5), -2.0)),
        )
