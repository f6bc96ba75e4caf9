"""IDW of many fields, kriging and the heat map, as tools."""

import numpy as np
import processing
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsProcessingException

from gpu_geoproc.compute.kriging import Variogram
from gpu_geoproc.compute.kriging.variogram import MODELS
from tests.support import answers
from tests.support.kriging_answers import kriged
from tests.support.qgis_helpers import column, points, read_raster, saved, vector

RANDOM = np.random.default_rng(0)
SITES = np.add(RANDOM.uniform(0, 1000, (80, 2)), [500_000, 5_000_000])
RAIN = 50 + 20 * np.sin(SITES[:, 0] / 150) + RANDOM.normal(0, 2, 80)
GIVEN = {"MODEL": 1, "NUGGET": 1, "SILL": 200, "RANGE": 400}
MODEL = Variogram("spherical", 1, 200, 400)


def gauges(**more):
    february = [-9999.0, None, *(2 * RAIN[2:]).tolist()]
    return points(SITES, jan=RAIN.tolist(), feb=february, mar=(3 * RAIN).tolist(), **more)


def test_fields_become_named_bands_in_their_order(tools):
    given = {"FIELDS": ["jan", "feb", "mar"], "MISSING_VALUE": -9999, "PIXEL_SIZE": 50}
    half = vector("Polygon", [shapely.box(5e5, 5e6, 500_500, 5_001_000).wkt])
    path = tools("idw", INPUT=gauges(), MASK=half, **given)
    assert "'feb' has no value at 2 of the samples" in tools.log and "-9999" not in tools.log
    for band, name in enumerate(given["FIELDS"], 1):
        found, used = read_raster(path, band), slice(2 * (name == "feb"), None)
        table = answers.distances(found.centres(), SITES[used])
        expected = np.where(
            found.centres()[:, 0] < 500_500, answers.idw(table, band * RAIN[used])[0], np.nan
        )
        np.testing.assert_allclose(found.values.ravel(), expected, 1e-5)
        with gdal.Open(path) as raster:
            assert raster.GetRasterBand(band).GetDescription() == name


def test_estimates_at_points_with_their_errors(tools):
    places, seen = SITES[:4] + 9, [40.0, None, 60.0, -9999.0]
    given = {"FIELD": "jan", "FIELDS": ["mar", "jan"], "MISSING_VALUE": -9999, "TRANSFORM": 1}
    found = tools.results(
        "idwpoints",
        INPUT=gauges(),
        TARGET=points(places, seen=seen),
        OBSERVED_FIELD="seen",
        **given,
    )
    expected = np.exp(answers.idw(answers.distances(places, SITES), np.log(RAIN))[0])
    assert found["OUTPUT"].fields().names() == ["seen", "idw", "mar_idw"]
    assert column(found["OUTPUT"], "mar_idw") == pytest.approx(3 * expected, 1e-5)
    errors = expected[[0, 2]] - [40, 60]
    scores = np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), errors.mean()
    assert [found[name] for name in ("RMSE", "MAE", "BIAS")] == pytest.approx(scores, 1e-4)


def test_points_are_measured_in_the_target_crs(tools):
    lonlat = [(14, 60), (16, 60), (15, 61.5)]
    samples, target = points(lonlat, "EPSG:4326", z=[1, 2, 9]), points([(15, 60.5)], "EPSG:4326")
    given = {"INPUT": samples, "FIELD": "z", "TARGET": target, "METHOD": 1}
    # This map is a multiple of longitude and latitude, which EPSG:4087 is not in every PROJ.
    found = tools("idwpoints", **given, TARGET_CRS="PROJ4:+proj=eqc +R=6378137")
    expected, _ = answers.idw(answers.distances([(15, 60.5)], lonlat), [1, 2, 9])
    assert (
        column(found, "idw") == pytest.approx(expected, 1e-5)
        and found.crs().authid() == "EPSG:4326"
    )


def test_residuals_keep_the_samples_fields(tools, tmp_path):
    names = [f"Gauge {n}" for n in range(80)]
    layer = saved(gauges(name=names, residual=[7] * 80), tmp_path / "gauges.gpkg")
    given = {
        "FIELD": "jan",
        "FIELDS": ["feb"],
        "MISSING_VALUE": -9999,
        "POWERS": "2",
        "NEIGHBORS": "0",
    }
    found = tools("idwcrossvalidation", INPUT=layer, OUTPUT=tmp_path / "residuals.gpkg", **given)
    table = answers.distances(SITES, SITES) + np.diag(np.full(80, np.inf))
    assert column(found, "name") == names and column(found, "residual_2") == [7] * 80
    assert column(found, "residual") == pytest.approx(answers.idw(table, RAIN)[0] - RAIN, abs=1e-3)
    assert column(found, "feb_predicted")[:2] == [None, None]


def test_a_value_without_a_logarithm_is_named(tools):
    with pytest.raises(QgsProcessingException, match=r"1 value\(s\) of 'feb' are 0 or less"):
        tools("idw", INPUT=gauges(), FIELDS=["jan", "feb"], TRANSFORM=1, MISSING_VALUE=-1)


def test_a_layer_and_a_field_are_enough_to_krige(tools, tmp_path):
    layer = gauges()
    layer.setName("<b>Gauges</b>")
    outputs = {"OUTPUT_VARIANCE": tmp_path / "variance.tif", "OUTPUT_HTML": tmp_path / "fit.html"}
    found = tools.results("kriging", INPUT=layer, FIELD="jan", PIXEL_SIZE=40, **outputs)
    used = [found[f"{name}_USED"] for name in ("NUGGET", "SILL", "RANGE")]
    surface, variogram = (
        read_raster(found["OUTPUT"]),
        Variogram(MODELS[found["MODEL_USED"] - 1], *used),
    )
    estimates, variances = kriged(SITES, RAIN, surface.centres(), variogram, 16)
    np.testing.assert_allclose(surface.values.ravel(), estimates, 1e-6)
    np.testing.assert_allclose(
        read_raster(found["OUTPUT_VARIANCE"]).values.ravel(), variances, 1e-6
    )
    truth = 50 + 20 * np.sin(surface.centres()[:, 0] / 150)
    assert np.std(estimates - truth) < 2.5
    page = (tmp_path / "fit.html").read_text()
    others = [
        kriged(np.delete(SITES, i, 0), np.delete(RAIN, i), SITES[[i]], variogram, 16)[0, 0]
        for i in range(80)
    ]
    assert f"<td>{np.sqrt(np.mean((others - RAIN) ** 2)):.6g}" in page
    assert page.count("<svg") == 2 and "&lt;b&gt;Gauges" in page and "<b>" not in page


def test_kriging_in_kilometres_on_longitude_and_latitude(tools):
    lonlat = (SITES - [5e5, 5e6]) / 1000 + [179.5, 64]
    lonlat[:, 0] = (lonlat[:, 0] + 180) % 360 - 180
    given = GIVEN | {"RANGE": 40, "UNITS": 2, "PIXEL_SIZE": 0.1}
    found = tools.results(
        "kriging", INPUT=points(lonlat, "EPSG:4326", z=RAIN.tolist()), FIELD="z", **given
    )
    surface = read_raster(found["OUTPUT"])
    expected = kriged(
        lonlat, RAIN, surface.centres(), Variogram("spherical", 1, 200, 4e4), 16, kind="geodesic"
    )
    np.testing.assert_allclose(surface.values.ravel(), expected[0], 1e-6)
    assert surface.values.shape == (10, 10) and found["RANGE_USED"] == 40


def test_kriging_at_points_keeps_every_row(tools):
    targets = vector(
        "Point", ["POINT (500500 5000500)", None, "POINT (400000 5000000)"], n=[1, 2, 3]
    )
    found = tools("krigingpoints", INPUT=gauges(), FIELD="jan", TARGET=targets, RADIUS=300, **GIVEN)
    [estimate], [variance] = kriged(SITES, RAIN, [(500_500, 5_000_500)], MODEL, 16, 300)
    assert column(found, "kriging") == [pytest.approx(estimate), None, None]
    assert column(found, "variance") == [pytest.approx(variance), None, None]
    assert "1 point(s) have no estimate" in tools.log and "Skipped 1 target(s)" in tools.log


def test_a_kriging_that_fails_leaves_the_old_files(tools, tmp_path):
    outputs = {name: tmp_path / f"{name}.tif" for name in ("OUTPUT", "OUTPUT_VARIANCE")}
    tools("kriging", INPUT=gauges(), FIELD="jan", PIXEL_SIZE=50, **outputs)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(QgsProcessingException, match="singular"):
        tools("kriging", INPUT=gauges(), FIELD="jan", MODEL=3, NUGGET=0, RANGE=1e5, **outputs)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_noise_and_shared_spots_are_told_of(tools):
    random = np.random.default_rng(1)
    places = np.add(random.uniform(0, 1000, (900, 2)), [5e5, 5e6])
    layer = points(np.vstack([places, places[:3]]), z=random.normal(size=903).tolist())
    tools("kriging", INPUT=layer, FIELD="z", PIXEL_SIZE=200)
    assert "hardly more alike" in tools.log and "6 samples share their spot" in tools.log


@pytest.mark.parametrize("kernel", range(5))
def test_raw_heat_is_qgiss_where_the_points_are_on_its_grid(tools, tmp_path, kernel):
    """QGIS misplaces its kernels unless the radius and the extent are whole numbers of cells."""
    places = np.floor(SITES[:20] / 10) * 10 + 5
    layer = saved(points(places, w=RAIN[:20].tolist()), tmp_path / "points.gpkg")
    given = {
        "INPUT": layer,
        "RADIUS": 100,
        "PIXEL_SIZE": 10,
        "WEIGHT_FIELD": "w",
        "KERNEL": kernel,
        "DECAY": 0.3,
    }
    peer = tmp_path / "peer.tif"
    processing.run("qgis:heatmapkerneldensityestimation", given | {"OUTPUT": str(peer)})
    found = tools.raster("heatmap", **given, REFERENCE=peer)
    np.testing.assert_allclose(
        np.nan_to_num(found.values), np.nan_to_num(read_raster(peer).values), 1e-5, 1e-4
    )


@pytest.mark.parametrize(
    ("crs", "corner", "spread", "cell"),
    [
        ("EPSG:32633", (5e5, 5e6), 1, 20),
        ("EPSG:2263", (1e6, 2e5), 1, 50),
        ("EPSG:3857", (2e6, 1e7), 1, 50),
        ("EPSG:4326", (179.995, 70), 1e-5, 3e-4),
    ],
)
def test_a_density_holds_every_point_on_any_crs(tools, crs, corner, spread, cell):
    from pyproj import Transformer

    places = (SITES - [5e5, 5e6]) * spread + corner
    given = {"RADIUS": 0.6, "UNITS": 2, "OUTPUT_VALUE": 2, "PIXEL_SIZE": cell}
    found = tools.raster("heatmap", INPUT=points(places, crs), **given)
    to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    x, y = found.centres().mean(axis=0)[:, None] + cell * np.array([[0, 1, 1, 0], [0, 0, 1, 1]])
    km2 = abs(answers.WGS84.polygon_area_perimeter(*to_degrees(x, y))[0]) / 1e6
    assert np.nansum(found.values) * km2 == pytest.approx(80, 1.5e-3) and found.crs == crs


def test_heat_round_a_pole_covers_every_longitude(tools):
    found = tools.raster(
        "heatmap", INPUT=points([(10, 89.5)], "EPSG:4326"), RADIUS=2e5, PIXEL_SIZE=0.5
    )
    assert found.values.shape[1] == 720 and found.transform[3] == 90 and (found.values[0] > 0).all()


def test_heat_counts_parts_and_tells_of_gaps(tools):
    wkts = ["MULTIPOINT (500005 5000005, 500005 5000005)"] + ["MULTIPOINT (500005 5000005)"] * 3
    layer = vector("MultiPoint", wkts, r=[20, 20, None, 0], w=["3", None, "1", "1"])
    found = tools.raster("heatmap", INPUT=layer, RADIUS_FIELD="r", WEIGHT_FIELD="w", PIXEL_SIZE=8)
    assert np.nanmax(found.values) == 6
    assert (
        "2 point(s) that have no radius" in tools.log
        and "1 point(s) that have no weight" in tools.log
    )


def test_cells_wider_than_the_radius_are_told_of(tools):
    tools("heatmap", INPUT=points(SITES), RADIUS=10, PIXEL_SIZE=20)
    assert "larger than the radius" in tools.log


def test_bunched_samples_get_a_steady_model_and_a_warning(tools):
    random, terrain = np.random.default_rng(2), answers.fractal(512, 512)
    for _ in range(6):
        cells = (random.uniform(30, 480, (20, 1, 2)) + random.normal(0, 4, (20, 40, 2))).reshape(
            -1, 2
        )
        heights = terrain[tuple(cells.astype(int).T)]
        layer = points(cells * 30 + [5e5, 5e6], z=heights.tolist())
        found = tools.raster("kriging", INPUT=layer, FIELD="z", PIXEL_SIZE=300)
        assert np.ptp(found.values) < 1.2 * np.ptp(heights) and "are bunched" in tools.log
    tools("kriging", INPUT=gauges(), FIELD="jan", PIXEL_SIZE=300)
    assert "bunched" not in tools.log and "well beyond" not in tools.log


def test_a_variogram_that_does_not_suit_is_told_of(tools, tmp_path):
    given = {
        "INPUT": gauges(),
        "FIELD": "jan",
        "PIXEL_SIZE": 20,
        "OUTPUT_HTML": tmp_path / "a.html",
    }
    found = tools("kriging", **given, MODEL=3, NUGGET=1e-4, SILL=1, RANGE=200)
    assert "times the variance" in tools.log and "well beyond the samples" in tools.log
    assert gdal.Info(found, format="json")["metadata"][""]["VARIOGRAM"].startswith("Gaussian")


def test_errors_that_flatter_are_told_of(tools):
    tools("idwpoints", INPUT=gauges(), FIELD="jan", TARGET=gauges(), OBSERVED_FIELD="jan")
    assert "80 observed point(s) lie on a sample" in tools.log


@pytest.mark.parametrize("transform", [0, 1])
def test_a_repeated_sample_is_not_estimated_from_itself(tools, transform):
    """Each gauge is read twice, and the two readings have the one as their mean."""
    there, back = (np.log, np.exp) if transform else (np.asarray, np.asarray)
    readings = back(np.append(there(RAIN) - 0.1, there(RAIN) + 0.1))
    twice = points(np.vstack([SITES, SITES]), z=readings.tolist())
    given = {"FIELD": "z", "POWERS": "2", "NEIGHBORS": "0", "TRANSFORM": transform}
    found = tools("idwcrossvalidation", INPUT=twice, **given)
    table = answers.distances(SITES, SITES) + np.diag(np.full(80, np.inf))
    expected = np.tile(back(answers.idw(table, there(RAIN))[0]), 2)
    assert column(found, "predicted") == pytest.approx(expected, abs=1e-3)


def test_a_station_at_the_pole_does_not_stretch_a_mercator_map(tools):
    layer = points([(0, -89.9999), (20, 50)], "EPSG:4326")
    found = tools.raster("heatmap", INPUT=layer, RADIUS=5e5, TARGET_CRS="EPSG:3857", PIXEL_SIZE=1e5)
    assert found.centres()[:, 1].min() > -20_100_000 and "ends at 85°" in tools.log
