import numpy as np
import pytest
from osgeo import gdal
from pyproj import Transformer
from qgis.core import (
    QgsProcessingException,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from tests.support import answers
from tests.support.qgis_helpers import (
    UTM,
    column,
    dem_file,
    points,
    read_raster,
    rows,
    shapes,
    vector,
)

HEIGHTS = answers.fractal(50, 60, 12).round()


def expected_view(heights, distance, height=5, row=20, column=25):
    relative = answers.lowered(heights, float(heights[row, column]) + height, distance**2)
    needed = answers.needed_heights(relative, row, column)
    return np.where(np.isnan(needed), np.nan, needed == 0)


def view_from(tools, dem, row=20, column=25, **given):
    with gdal.Open(dem if isinstance(dem, str) else dem.source()) as dataset:
        x, y = gdal.ApplyGeoTransform(dataset.GetGeoTransform(), column + 0.3, row + 0.6)
    return tools.raster(
        "viewshed", INPUT=dem, OBSERVER=f"{x},{y}", **{"OBSERVER_HEIGHT": 5} | given
    )


def centre(row, column):
    return 500_005 + 10 * column, 5_000_495 - 10 * row


@pytest.fixture
def dem(tmp_path):
    return dem_file(tmp_path / "dem.tif", HEIGHTS)


@pytest.mark.parametrize(
    ("crs", "transform", "cell"),
    [
        (UTM, (5e5, 200, 0, 5e6, 0, -300), (200, 300)),
        (UTM, (5e5, 200, 0, 5e6, 0, 300), (200, 300)),
        (UTM, (5e5, 160, 180, 5e6, 120, -240), (200, 300)),
        ("EPSG:2253", (13e6, 1000, 0, 3e5, 0, -1000), (304.8, 304.8)),
    ],
    ids=["non-square", "south-up", "rotated", "feet"],
)
def test_any_projected_grid(tools, tmp_path, crs, transform, cell):
    found = view_from(tools, dem_file(tmp_path / "dem.tif", HEIGHTS, transform, crs, unit="m"))
    assert (found.transform, found.crs) == (transform, crs)
    np.testing.assert_array_equal(
        found.values, expected_view(HEIGHTS, answers.grid_distances(HEIGHTS.shape, 20, 25, *cell))
    )


@pytest.mark.parametrize(
    ("crs", "transform"),
    [("EPSG:4326", (179.9, 0.004, 0, 60, 0, -0.002)), ("EPSG:3857", (1e6, 400, 0, 8e6, 0, -400))],
)
def test_degrees_and_mercator_use_ground_distances(tools, tmp_path, crs, transform):
    dem = dem_file(tmp_path / "dem.tif", HEIGHTS, transform, crs)
    lonlat = np.column_stack(
        Transformer.from_crs(crs, 4326, always_xy=True).transform(*read_raster(dem).centres().T)
    )
    here = (lonlat[20 * 60 + 25] + [180, 0]) % 360 - [180, 0]
    distance = answers.distances([here], lonlat, "geodesic").reshape(50, 60)
    expected = np.where(distance <= 4000, expected_view(HEIGHTS, distance), np.nan)
    expected = expected[~np.isnan(expected).all(axis=1)][:, ~np.isnan(expected).all(axis=0)]
    found = tools.raster(
        "viewshed",
        INPUT=dem,
        OBSERVERS=points([here], "EPSG:4326"),
        OBSERVER_HEIGHT=5,
        MAX_DISTANCE=4000,
    )
    np.testing.assert_array_equal(found.values, expected)
    assert "may stray" not in tools.log


def test_long_lines_on_a_grid_in_degrees_are_reported(cpu, tmp_path):
    view_from(
        cpu,
        dem_file(
            tmp_path / "dem.tif", np.zeros((30, 3000)), (0, 0.001, 0, 70, 0, -0.001), "EPSG:4326"
        ),
    )
    assert "Beyond 25.3 km they may stray" in cpu.log


@pytest.mark.parametrize(
    "storage", ["nan", "nodata", "scaled", "feet", "z factor", "undeclared", "user", "mosaic"]
)
def test_however_heights_and_voids_are_stored(tools, tmp_path, storage):
    heights, path, given = HEIGHTS.astype(float), tmp_path / "dem.tif", {}
    heights[24:27, 10:40] = np.nan

    def filled(values, void, kind):
        return np.nan_to_num(values, nan=void).astype(kind)

    if storage == "nan":
        dem = dem_file(path, heights)
    elif storage == "nodata":
        dem = dem_file(path, filled(heights, 3.4e38, "f4"), nodata=3.4e38)
    elif storage == "scaled":
        dem = dem_file(
            path, filled(heights * 4 + 400, 65535, "u2"), nodata=65535, scale=0.25, offset=-100
        )
    elif storage == "feet":
        dem = dem_file(path, heights / 0.3048, unit="ft")
    elif storage == "z factor":
        dem, given = dem_file(path, heights * 10, unit="ft"), {"Z_FACTOR": 0.1}
    elif storage == "undeclared":
        dem = dem_file(path, filled(heights, -9999, "i2"))
    elif storage == "user":
        dem = QgsRasterLayer(dem_file(path, filled(heights, 7777, "i4")))
        dem.dataProvider().setUserNoDataValue(1, [QgsRasterRange(7777, 7777)])
    else:
        north = dem_file(path, heights[:30], (500_000, 10, 0, 5_000_500, 0, -10))
        dem = str(tmp_path / "mosaic.vrt")
        gdal.BuildVRT(dem, [north, dem_file(tmp_path / "south.tif", heights[30:])]).Close()
    expected = expected_view(heights, answers.grid_distances(heights.shape, 20, 25, 10, 10))
    np.testing.assert_array_equal(view_from(tools, dem, **given).values, expected)
    assert ("without declaring it" in tools.log) == (storage == "undeclared")


def test_sheared_cells_are_refused(cpu, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"not rectangles.*Warp"):
        view_from(cpu, dem_file(tmp_path / "dem.tif", HEIGHTS, (5e5, 10, 4, 5e6, 0, -10)))


def test_azimuths_are_from_true_north(tools, tmp_path):
    dem = dem_file(
        tmp_path / "dem.tif", np.zeros((50, 60)), (1.5e6, 10, 0, -1e6, 0, -10), "EPSG:3413"
    )
    found = view_from(tools, dem, AZIMUTH_START=350, AZIMUTH_END=40, MAX_DISTANCE=195)
    to_degrees = Transformer.from_crs(3413, 4326, always_xy=True).transform
    every = read_raster(dem).centres()
    lon, lat = to_degrees(*every.T)
    azimuth = answers.WGS84.inv(np.full(3000, lon[1225]), np.full(3000, lat[1225]), lon, lat)[0]
    steps = np.hypot(*(every - every[1225]).T)
    expected = every[(steps <= 195) & ((azimuth >= -10) & (azimuth <= 40) | (steps == 0))]
    np.testing.assert_allclose(found.centres()[found.values.ravel() == 1], expected)


def test_observers_in_another_crs_outside_or_on_a_void(tools, tmp_path):
    heights = HEIGHTS.copy()
    heights[3, 3] = np.nan
    dem = dem_file(tmp_path / "dem.tif", heights)
    lonlat = [
        Transformer.from_crs(UTM, 4326, always_xy=True).transform(*centre(*cell))
        for cell in ((20, 25), (-9, 0), (3, 3))
    ]
    found = tools.raster(
        "viewshed", INPUT=dem, OBSERVERS=points(lonlat, "EPSG:4326"), OBSERVER_HEIGHT=5
    )
    assert "outside the DEM: feature 2." in tools.log and "without data: feature 3." in tools.log
    np.testing.assert_array_equal(found.values, view_from(tools, dem).values)
    with pytest.raises(QgsProcessingException, match="No observer stands on the DEM"):
        tools("viewshed", INPUT=dem, OBSERVERS=points(lonlat[1:], "EPSG:4326"))


def test_data_defined_settings_a_raster_each_and_areas(tools, dem, tmp_path):
    masts = points(
        [centre(20, 25), centre(40, 50), centre(99, 0)],
        h=[5.0, 30.0, 1.0],
        reach=[None, 150, 9],
        code=[70_000, -4, 5],
    )
    results = tools.results(
        "viewshed",
        INPUT=dem,
        OBSERVERS=masts,
        OBSERVER_HEIGHT=QgsProperty.fromField("h"),
        MAX_DISTANCE=QgsProperty.fromExpression("reach"),
        OBSERVER_ID="code",
        OUTPUT_TYPE=4,
        OUTPUT_FOLDER=tmp_path / "each",
        OUTPUT_OBSERVERS="memory:",
    )
    near, far = (
        answers.grid_distances(HEIGHTS.shape, *cell, 10, 10) for cell in ((20, 25), (40, 50))
    )
    first, second = (
        expected_view(HEIGHTS, near) == 1,
        (expected_view(HEIGHTS, far, 30, 40, 50) == 1) & (far <= 150),
    )
    expected = np.select([first & ~(second & (far < near)), second], [70_000, -4], np.nan)
    np.testing.assert_array_equal(read_raster(results["OUTPUT"]).values, expected)
    assert rows(results["OUTPUT_OBSERVERS"], "code", "visible_m2") == [
        [70_000, first.sum() * 100],
        [-4, second.sum() * 100],
        [5, None],
    ]
    assert sorted(file.name for file in (tmp_path / "each").iterdir()) == [
        "viewshed_-4.tif",
        "viewshed_70000.tif",
    ]
    np.testing.assert_array_equal(
        read_raster(tmp_path / "each/viewshed_-4.tif").values == -4, second[25:, 35:]
    )


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (0, [1, 1, 0, 0]),
        (1, [-90, 45, None, None]),
        (2, [0, 0, 21, 31]),
        (3, [0, 1, 0, 0]),
        (4, [1, 1, None, None]),
    ],
)
@pytest.mark.parametrize("suffix", ["tif", "gpkg"])
def test_output_types(tools, tmp_path, kind, expected, suffix):
    dem = dem_file(tmp_path / "dem.tif", [[0.0, 11, 0, 0]])
    found = view_from(
        tools,
        dem,
        0,
        0,
        OBSERVER_HEIGHT=1,
        CURVATURE=False,
        OUTPUT_TYPE=kind,
        OUTPUT=tmp_path / f"a.{suffix}",
    )
    np.testing.assert_allclose(found.values[0], np.array(expected, float), atol=1e-5)


@pytest.mark.parametrize("id_field", ["", "name"])
def test_a_csvs_observers_can_be_joined_to_the_nearest_ones_raster(cpu, dem, tmp_path, id_field):
    cells, table = [(20, 25), (40, 50), (10, 50)], tmp_path / "masts.csv"
    table.write_text(
        "name,x,y\nA,{},{}\nB,{},{}\nA,{},{}\n".format(*np.ravel([centre(*c) for c in cells]))
    )
    masts = QgsVectorLayer(f"{table.as_uri()}?xField=x&yField=y&crs={UTM}", "", "delimitedtext")
    given = {"INPUT": dem, "OBSERVERS": masts, "OBSERVER_ID": id_field, "OUTPUT_TYPE": 4}
    results = cpu.results("viewshed", OUTPUT_OBSERVERS=tmp_path / "a.gpkg", **given)
    nearest = read_raster(results["OUTPUT"]).values
    assert rows(results["OUTPUT_OBSERVERS"], "observer") == [[nearest[cell]] for cell in cells]
    assert gdal.Open(results["OUTPUT"]).GetMetadataItem("TOOL") == "gpu_geoproc:viewshed"


def test_lines_and_multipoints_give_many_observers(tools, tmp_path):
    dem = dem_file(tmp_path / "flat.tif", np.zeros((50, 60)))
    road = vector("LineString", ["LINESTRING (500005 5000005, 500505 5000005, 500505 5000105)"])
    results = tools.results(
        "viewshed", INPUT=dem, OBSERVERS=road, OBSERVER_SPACING=2, OUTPUT_OBSERVERS="memory:"
    )
    assert (read_raster(results["OUTPUT"]).values == 301).all()
    assert shapes(results["OUTPUT_OBSERVERS"])[255].coords[0] == (500_505, 5_000_015)
    pair = vector("MultiPoint", ["MULTIPOINT ((500005 5000005), (500105 5000005))"])
    assert (tools.raster("viewshed", INPUT=dem, OBSERVERS=pair).values == 2).all()


def test_a_radio_link(tools, tmp_path):
    dem = dem_file(tmp_path / "dem.tif", [[0.0, 0, 0, 12, 0, 0, 0]], (5e5, 1000, 0, 5e6, 0, -1000))
    masts = points(
        [(500_500, 4_999_500), (506_500, 4_999_500), (502_500, 4_999_500)],
        name=["a", "b", "c"],
        h=[20.0, 20.0, 1.0],
    )
    height = QgsProperty.fromField("h")
    given = {
        "OBSERVER_HEIGHT": height,
        "TARGET_HEIGHT": height,
        "OBSERVER_ID": "name",
        "TARGET_ID": "name",
    }
    links = tools(
        "intervisibility",
        INPUT=dem,
        OBSERVERS=masts,
        TARGETS=masts,
        FREQUENCY_MHZ=5800,
        REFRACTION=0.25,
        **given,
    )

    assert ["".join(pair) for pair in rows(links, "observer", "target")] == [
        "ab",
        "ac",
        "ba",
        "bc",
        "ca",
        "cb",
    ]
    assert column(links, "visible") == [True, True, True, False, True, False]
    clearance = 8 - 0.75 * 3000**2 / (2 * answers.MEAN_RADIUS)
    found = rows(links, "distance", "clearance", "fresnel", "block_dist", "block_x")
    assert found[0] == [
        6000,
        pytest.approx(clearance),
        pytest.approx(clearance / np.sqrt(1500 * 0.0516884)),
        None,
        None,
    ]
    assert found[5][3:] == [1000, 503_500] and shapes(links)[0].length == 6000


def test_the_index_states_its_error(tools, dem):
    found = tools.raster("visibilityindex", INPUT=dem, MAX_DISTANCE=200, OBSERVER_HEIGHT=5)
    distance = answers.grid_distances(HEIGHTS.shape, 20, 25, 10, 10)
    assert found.values[20, 25] == pytest.approx(
        expected_view(HEIGHTS, distance)[distance <= 200].sum() * 100, rel=0.15
    )
    assert 0 < float(tools.log.split("Sampling error: ")[1].split("%")[0]) < 15


def test_numpy_only_is_chosen_by_parameter_or_variable(cpu, tmp_path, monkeypatch):
    dem = dem_file(tmp_path / "hills.tif", answers.fractal(60, 60))

    def run(backend):
        results = cpu.results("viewshed", INPUT=dem, OBSERVER="500305,5000305", BACKEND=backend)
        assert results["BACKEND_USED"] == "numpy"
        return results["COMPILED"], read_raster(results["OUTPUT"]).values.tolist()

    compiled, view = run(2)
    assert compiled and run(3) == (False, view)
    monkeypatch.setenv("GPU_GEOPROC_BACKEND", "numpy")
    assert run(0) == (False, view) and run(2) == (True, view)
