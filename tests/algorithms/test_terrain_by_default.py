"""The terrain tools are right, or refuse, on seas, screens and mosaics. Python gives the same."""

import numpy as np
import processing
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from qgis.core import QgsProcessingException

from gpu_geoproc.compute import radio
from gpu_geoproc.compute import viewshed as sight
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.qgis_helpers import UTM, column, dem_file, points, read_raster, vector
from tests.support.sight_answers import BEND, Land

STRAIT = (500_000, 1000, 0, 5_009_000, 0, -1000)
WEST, SEA, EAST = ((500_500 + 1000 * km, 5_004_500) for km in (4, 20, 44))
RADIO = {"FREQUENCY_MHZ": 900, "POWER_DBM": 43}


def strait(folder, code=-1, nodata=-1):
    heights = np.zeros((9, 50), "f4")
    heights[:, 5:44] = code
    return dem_file(folder / "strait.tif", heights, STRAIT, nodata=nodata)


@pytest.mark.parametrize(("code", "nodata"), [(-1, -1), (-9999, None), (-999, None), (65535, None)])
def test_a_sea_of_nodata_blocks_and_stays_nodata(tools, tmp_path, code, nodata):
    given = {"INPUT": strait(tmp_path, code, nodata), "OBSERVERS": points([WEST])}
    given |= {"OBSERVER_HEIGHT": 10, "TARGET_HEIGHT": 10}
    link = tools("intervisibility", **given, TARGETS=points([EAST]))
    assert (column(link, "visible"), column(link, "over_void")) == ([False], [True])
    assert column(link, "clearance") == [pytest.approx(10 - BEND * 20_000**2)]
    seen = tools.raster("viewshed", **given).values
    assert (seen[:, :5] == 1).all() and np.isnan(seen[:, 5:44]).all() and not seen[:, 44:].any()


def test_a_real_depth_that_looks_like_a_code_is_ground(cpu, tmp_path):
    dem = dem_file(tmp_path / "dem.tif", np.tile(np.arange(-999.0, -949), (9, 1)), STRAIT)
    assert cpu.raster("viewshed", INPUT=dem, OBSERVER="500500,5004500").values[4, 0] == 1


def test_a_turbine_or_a_mast_in_the_sea_is_refused_by_its_feature(cpu, tmp_path):
    dem, sites = strait(tmp_path), points([WEST, SEA, (525_500, 5_002_500)])
    for name, given in (
        ("ztv", {"STRUCTURES": sites, "TIP_HEIGHT": 150}),
        ("radiocoverage", {"TRANSMITTERS": sites, **RADIO}),
        ("siting", {"EXISTING": sites, "CANDIDATES": points([EAST])}),
    ):
        with pytest.raises(QgsProcessingException, match=r"without data: feature 2, 3\..*VOID_HEI"):
            cpu(name, INPUT=dem, **given)
    found = cpu.raster("ztv", INPUT=dem, STRUCTURES=sites, TIP_HEIGHT=150, VOID_HEIGHT=0)
    assert found.values[4, 30] == 3


def test_tiles_in_separate_bands_are_refused_and_joined_ones_are_read(cpu, tmp_path):
    tiles = [
        dem_file(tmp_path / f"{x}_{y}.tif", np.zeros((11, 11)), (5e5 + x, 10, 0, 5e6 + y, 0, -10))
        for x in (0, 100)
        for y in (0, 100)
    ]

    def seen(name, layers, **given):
        built = {"INPUT": layers, "OUTPUT": str(tmp_path / name), **given}
        dem = processing.run("gdal:buildvirtualraster", built)["OUTPUT"]
        return cpu.raster("viewshed", INPUT=dem, OBSERVER="500050,4999950").values

    with pytest.raises(QgsProcessingException, match=r"bands 1 to 4 .* tiles.*SEPARATE"):
        seen("separate.vrt", tiles, SEPARATE=True)
    assert seen("joined.vrt", tiles, SEPARATE=False).sum() == 21**2
    assert seen("stacked.vrt", tiles[:1] * 2, SEPARATE=True).sum() == 11**2


def test_sitings_share_is_of_all_the_ground_or_of_the_canopy(cpu, tmp_path):
    woods = vector("Polygon", [shapely.box(500_100, 5e6, 500_500, 5_000_500).wkt])
    given = {"INPUT": dem_file(tmp_path / "dem.tif", np.zeros((50, 50))), "OBSERVER_HEIGHT": 40}
    given |= {"OBSTACLES": woods, "OBSTACLE_HEIGHT": 20, "COUNT": 1}
    given |= {"CANDIDATES": points([(500_055, 5_000_255)]), "OUTPUT_COVERAGE": "TEMPORARY_OUTPUT"}
    assert cpu.results("siting", **given)["SHARE_SEEN"] == pytest.approx(0.2)
    on_top = cpu.results("siting", **given, TARGET_ON_TOP=True)
    with pytest.raises(QgsProcessingException, match="TARGET_ON_TOP"):
        cpu("siting", **given, DEMAND=woods)
    assert on_top["SHARE_SEEN"] == 1 and (read_raster(on_top["OUTPUT_COVERAGE"]).values == 1).all()


def test_a_model_of_canopy_heights_is_refused_as_a_surface(cpu, tmp_path):
    dem, canopy = (dem_file(tmp_path / f"{h}.tif", np.full((9, 9), h)) for h in (300.0, 20.0))
    with pytest.raises(QgsProcessingException, match=r"by about 280 m.*Raster calculator"):
        cpu("viewshed", INPUT=dem, SURFACE=canopy, OBSERVER="500045,5000045")


@pytest.mark.parametrize(
    ("crs", "transform"),
    [(UTM, (5e5, 60, 0, 5e6, 0, -60)), ("EPSG:4326", (10, 0.001, 0, 60, 0, -0.0005))],
)
def test_python_gives_what_each_tool_gives(cpu, tmp_path, crs, transform):
    land, grid = Land.wooded(3), Grid(45, 70, transform, crs)
    heights = np.nan_to_num(land.bare, nan=-32768)
    fine = Grid(90, 140, tuple(np.divide(transform, (1, 2, 1, 1, 1, 2))), crs)
    tops = np.kron(land.tops, np.ones((2, 2))) + answers.fractal(90, 140, 0.1)
    options = sight.ScreenOptions(sight.Terrain.from_array(tops, fine))
    terrain = sight.screened(sight.Terrain.from_array(heights, grid), options)
    cells = np.array([20, 40, 12]), np.array([30, 3, 60])
    sites = points(np.transpose(grid.centres(*cells)), crs)
    given = {
        "INPUT": dem_file(tmp_path / "dem.tif", heights, transform, crs),
        "SURFACE": dem_file(tmp_path / "tops.tif", tops, fine.transform, crs),
        **dict.fromkeys(
            ("OBSERVERS", "TARGETS", "STRUCTURES", "TRANSMITTERS", "CANDIDATES"), sites
        ),
        **RADIO,
        "TIP_HEIGHT": 50,
    }
    observers, antennas = sight.Observers(*cells), radio.Antennas(900, 43)
    for name, expected in {
        "viewshed": sight.viewshed(terrain, observers),
        "visibilityindex": sight.visibility_index(terrain),
        "ztv": sight.ztv(terrain, sight.Structures(*cells, 50))[0],
        "radiocoverage": radio.coverage(terrain, radio.Transmitters(*cells, antennas))[0],
    }.items():
        assert_allclose(cpu.raster(name, **given).values, expected, 1e-6, err_msg=name)

    pairs = sight.LinkOptions(900, own=[0, 1, 2])
    links = sight.links(terrain, observers, sight.Targets(*cells), pairs)
    assert_allclose(column(cpu("intervisibility", **given), "diffraction"), links.diffraction)
    altitudes = sight.skyline(terrain, observers).altitudes.ravel()
    assert_allclose(column(cpu("skyline", **given), "altitude"), altitudes, atol=1e-6)
    by_sight = {key: value for key, value in given.items() if key not in RADIO}
    added = sight.siting(terrain, observers).added
    assert_array_equal(column(cpu("siting", **by_sight), "added"), added)


@pytest.mark.parametrize(
    ("crs", "top", "words"), [("EPSG:2229", 100, "not in metres"), (UTM, 14_000, "no height on")]
)
def test_python_needs_a_z_factor_where_the_tool_does(cpu, tmp_path, crs, top, words):
    heights, grid = np.full((3, 3), top, "f4"), Grid(3, 3, (5e5, 10, 0, 2e6, 0, -10), crs)
    dem = dem_file(tmp_path / "dem.tif", heights, grid.transform, crs)
    with pytest.raises(QgsProcessingException, match=f"{words}.*Z_FACTOR"):
        cpu("viewshed", INPUT=dem, OBSERVER="500005,1999995")
    with pytest.raises(InputError, match=f"{words}.*z_factor"):
        sight.viewshed(sight.Terrain.from_array(heights, grid), sight.Observers(0, 0))
    in_feet = sight.Terrain.from_array(heights, grid, z_factor=0.3048)
    assert_allclose(in_feet.read(grid.window), 0.3048 * top)


def test_a_grid_remembers_a_vertical_crs_in_feet():
    grid = Grid(1, 1, (5e5, 10, 0, 4e6, 0, -10), "EPSG:26911+6360")
    assert_allclose(sight.Terrain.from_array([[3937]], grid).read(grid.window), 1200)
