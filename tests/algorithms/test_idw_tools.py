import numpy as np
import processing
import pytest
import shapely
from pyproj import Transformer
from qgis.core import QgsProcessingException

from tests.support import answers
from tests.support.qgis_helpers import (
    UTM,
    column,
    dem_file,
    points,
    read_raster,
    rows,
    saved,
    vector,
)

RANDOM = np.random.default_rng(0)
SPOTS, VALUES = (
    RANDOM.uniform(0, 1000, (60, 2)) + np.array([500_000, 5_000_000]),
    RANDOM.normal(20, 5, 60),
)


def samples():
    return points(SPOTS, z=VALUES.tolist())


def test_the_surface_equals_qgis_own(tools, tmp_path):
    path, grid = (
        saved(samples(), tmp_path / "a.shp"),
        {"EXTENT": f"500000,501000,5000000,5001000 [{UTM}]", "PIXEL_SIZE": 20},
    )
    given = grid | {
        "INTERPOLATION_DATA": f"{path}::~::0::~::0::~::0",
        "OUTPUT": str(tmp_path / "qgis.tif"),
    }
    expected = read_raster(processing.run("qgis:idwinterpolation", given)["OUTPUT"])
    found = tools.raster("idw", INPUT=path, FIELD="z", **grid)
    assert (found.transform, found.crs, found.type) == (expected.transform, UTM, "Float32")
    np.testing.assert_allclose(found.values, expected.values, atol=1e-5 * np.ptp(VALUES))


def test_a_null_value_is_skipped_and_reported(tools):
    layer = points([(0, 0), (105, 0), (0, 95), (105, 95), (50, 50)], z=[10.0] * 4 + [None])
    found = tools.raster("idw", INPUT=layer, FIELD="z", PIXEL_SIZE=10)
    assert found.values.shape == (10, 11) and (found.values == 10).all()
    assert found.transform == (0, 10, 0, 95, 0, -10) and "Skipped 1 sample(s)" in tools.log


def test_the_default_grid_has_a_round_cell(cpu):
    assert (
        cpu.raster("idw", INPUT=points([(0, 0), (4300, 30)], z=[1, 2]), FIELD="z").transform[1] == 5
    )


@pytest.mark.parametrize(
    ("suffix", "driver"), [("tif", "GTiff"), ("asc", "AAIGrid"), ("gpkg", "GPKG"), ("img", "HFA")]
)
def test_the_name_chooses_the_format(cpu, tmp_path, suffix, driver):
    given = {"INPUT": samples(), "FIELD": "z", "PIXEL_SIZE": 50, "RADIUS": 80}
    found, expected = (
        cpu.raster("idw", **given, OUTPUT=tmp_path / f"a.{suffix}"),
        cpu.raster("idw", **given),
    )
    assert (found.format, found.crs) == (driver, UTM) and np.isnan(found.values).any()
    np.testing.assert_array_equal(found.values, expected.values)
    assert all(file.name.startswith("a.") for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "wkt"),
    [
        ("PolygonZ", "POLYGON Z ((0 0 40, 10 0 0, 10 10 0, 0 10 0, 0 0 40))"),
        ("LineStringZ", "LINESTRING Z (0 0 40, 10 0 0, 10 10 0, 0 10 0)"),
        ("MultiPointZ", "MULTIPOINT Z ((0 0 40), (10 0 0), (10 10 0), (0 10 0))"),
        ("CircularStringZ", "CIRCULARSTRING Z (0 0 40, 10 0 0, 10 10 0, 0 10 0, 0 0 40)"),
    ],
)
def test_each_vertex_with_z_counts_once(cpu, kind, wkt):
    assert cpu.raster("idw", INPUT=vector(kind, [wkt]), PIXEL_SIZE=10).values.tolist() == [[10]]


@pytest.mark.parametrize("texts", [["1.5", " 3.5 ", "n/a", ""], ["1,5", "3,5", "n/a", None]])
def test_numbers_stored_as_text(cpu, texts):
    layer = points([(0, 0), (10, 10), (1, 1), (2, 2)], z=texts)
    assert cpu.raster("idw", INPUT=layer, FIELD="z", PIXEL_SIZE=10).values.tolist() == [[2.5]]
    assert "such as 'n/a'" in cpu.log and "Skipped 2 sample(s)" in cpu.log


@pytest.mark.parametrize(
    "texts", [["1,500", "20"], ["1,5", "2.5"], ["1.234,5", "7"], ["1 234", "7"]]
)
def test_ambiguous_separators_are_refused(cpu, texts):
    with pytest.raises(QgsProcessingException, match="thousands or decimals"):
        cpu("idw", INPUT=points([(0, 0), (9, 9)], z=texts), FIELD="z")


def test_float64_keeps_small_differences_of_large_values(tools):
    spots = np.round((SPOTS - SPOTS.min(axis=0)) / 50) / 5 + [500_000, 5_600_000]
    values = 1e7 + VALUES / 100
    found = tools.raster(
        "idw", INPUT=points(spots, z=values.tolist()), FIELD="z", PIXEL_SIZE=0.05, DATA_TYPE=1
    )
    answers.assert_idw(
        found.values, *answers.idw(answers.distances(found.centres(), spots), values)
    )


@pytest.mark.parametrize(
    ("crs", "transform", "method"),
    [
        ("EPSG:4326", (170, 0.2, 0, 70, 0, -0.2), 0),
        ("EPSG:3857", (1.9e7, 2e4, 0, 1.1e7, 0, -2e4), 0),
        ("EPSG:3413", (-3e6, 4e4, 0, 3e6, 0, -4e4), 2),
        ("ESRI:54009", (6e6, 7e4, 0, 8.5e6, 0, -5e4), 2),
        ("EPSG:4326", (170, 0.2, 0, 55, 0, 0.2), 3),
    ],
)
@pytest.mark.parametrize("neighbours", [0, 5])
def test_stations_across_the_antimeridian_on_a_reference_grid(
    tools, tmp_path, crs, transform, method, neighbours
):
    stations = (SPOTS - SPOTS.min(axis=0)) / [50, 70] + [170, 55]
    stations[:, 0] = (stations[:, 0] + 180) % 360 - 180
    reference = dem_file(tmp_path / "grid.tif", np.zeros((80, 110)), transform, crs)
    layer = points(stations, "EPSG:4326", z=VALUES.tolist())
    found = tools.raster(
        "idw",
        INPUT=layer,
        FIELD="z",
        REFERENCE=reference,
        METHOD=method,
        NEIGHBORS=neighbours,
        DATA_TYPE=1,
    )
    assert (found.transform, found.values.shape) == (transform, (80, 110))

    lonlat = np.column_stack(
        Transformer.from_crs(crs, 4326, always_xy=True).transform(*found.centres().T)
    )
    on_earth = np.isfinite(lonlat[:, 0])
    table = answers.distances(
        lonlat[on_earth], stations, "great_circle" if method == 3 else "geodesic"
    )
    answers.assert_idw(
        found.values.ravel()[on_earth], *answers.idw(table, VALUES, neighbours=neighbours)
    )
    assert np.isnan(found.values.ravel()[~on_earth]).all()


def test_mask_barriers_and_units(tools):
    wall, area = (
        shapely.LineString([(500_500, 4_999_000), (500_400, 5_000_700)]),
        shapely.Point(SPOTS.mean(axis=0)).buffer(420),
    )
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True).transform
    in_degrees = shapely.transform(area, lambda xy: np.column_stack(to_degrees(*xy.T)))
    given = {
        "BARRIERS": vector("LineString", [wall.wkt]),
        "MASK": vector("Polygon", [in_degrees.wkt], "EPSG:4326"),
    }
    given |= {
        "INPUT": samples(),
        "FIELD": "z",
        "UNITS": 2,
        "RADIUS": 0.3,
        "SMOOTHING": 0.02,
        "MIN_POINTS": 4,
    }
    found = tools.raster("idw", **given, PIXEL_SIZE=25, DATA_TYPE=1)

    centres = found.centres()
    sight = shapely.linestrings(np.stack(np.broadcast_arrays(centres[:, None], SPOTS), axis=2))
    hidden = shapely.intersects(sight, wall) | ~shapely.contains_xy(area, *centres.T)[:, None]
    expected = answers.idw(
        np.where(hidden, np.inf, shapely.length(sight)),
        VALUES,
        radius=300,
        min_points=4,
        smoothing=20,
    )
    answers.assert_idw(found.values, *expected)
    answers.assert_idw(
        np.array(column(tools("idwpoints", **given, TARGET=points(centres)), "idw"), float),
        *expected,
    )


def test_a_grid_too_large_for_the_disk_is_refused_at_once(cpu):
    with pytest.raises(QgsProcessingException, match=r"cells and take up to [\d,.]+ TB.*try 0.2\."):
        cpu("idw", INPUT=samples(), FIELD="z", PIXEL_SIZE=1e-5)


def test_points_keep_their_rows_and_crs(tools):
    lonlat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(*SPOTS[0])
    found = tools(
        "idwpoints",
        INPUT=samples(),
        FIELD="z",
        TARGET=points([lonlat, None], "EPSG:4326", idw=["a", "b"]),
    )
    assert found.fields().names() == ["idw", "idw_2"] and found.crs().authid() == "EPSG:4326"
    assert rows(found) == [["a", pytest.approx(VALUES[0])], ["b", None]]


def test_cross_validation_outputs(tools, tmp_path):
    layer = points(SPOTS, **{"<z>": VALUES.tolist()})
    outputs = {"OUTPUT_TABLE": tmp_path / "errors.csv", "OUTPUT_HTML": tmp_path / "report.html"}
    results = tools.results(
        "idwcrossvalidation", INPUT=layer, FIELD="<z>", POWERS="1; 2,5", NEIGHBORS="0 4", **outputs
    )

    table = answers.distances(SPOTS, SPOTS) + np.diag(np.full(60, np.inf))
    errors = {
        (p, k): answers.idw(table, VALUES, p, k)[0] - VALUES for k in (0, 4) for p in (1, 2.5)
    }
    scores = {pair: np.sqrt(np.mean(error**2)) for pair, error in errors.items()}
    best = min(scores, key=scores.get)
    assert (results["BEST_POWER"], results["BEST_NEIGHBORS"], results["RMSE"]) == (
        *best,
        pytest.approx(scores[best]),
    )
    np.testing.assert_allclose(column(results["OUTPUT"], "residual"), errors[best], atol=1e-4)
    found = np.array(rows(results["OUTPUT_TABLE"], "power", "neighbors", "rmse"), float)
    np.testing.assert_allclose(found, [(*pair, score) for pair, score in scores.items()], 1e-6)
    html = outputs["OUTPUT_HTML"].read_text()
    assert html.count("<svg") == 2 and "&lt;z&gt;" in html and "<z>" not in html
