"""With its defaults a tool is right, or it refuses and names the parameter to set."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from qgis.core import QgsProcessingException

from gpu_geoproc.compute import heatmap, idw, kmeans, kriging, viewshed
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.zones import zones
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.desktop import as_a_task
from tests.support.qgis_helpers import column, dem_file, points, shapes, vector

CORNER = np.array([500_000, 5_000_000])
MOON = "IAU_2015:30100"


def scattered(count, side, seed=0):
    return CORNER + np.random.default_rng(seed).uniform(0, side, (count, 2))


def test_a_dem_on_a_crs_in_feet_must_say_what_its_heights_are(cpu, tmp_path):
    dem = dem_file(
        tmp_path / "a.tif", np.full((9, 9), 100.0), (6.5e6, 30, 0, 1.9e6, 0, -30), "EPSG:2229"
    )
    ends = {
        name: points([(6.5e6 + x, 1.9e6 - 45)], "EPSG:2229")
        for name, x in (("OBSERVERS", 15), ("TARGETS", 195))
    }
    with pytest.raises(QgsProcessingException, match=r"Set Z_FACTOR \('Z factor .*'\) to 0\.3048"):
        cpu("intervisibility", INPUT=dem, **ends)
    found = cpu("intervisibility", INPUT=dem, **ends, Z_FACTOR=0.3048)
    assert column(found, "end_elev") == pytest.approx([30.48])


@pytest.mark.parametrize("height", [14_400, -20_000])
def test_heights_that_the_earth_lacks_need_a_unit(cpu, tmp_path, height):
    given = {"INPUT": dem_file(tmp_path / "a.tif", np.full((9, 9), height, "f4"))}
    given["OBSERVERS"] = points([CORNER + 45])
    with pytest.raises(QgsProcessingException, match=rf"holds {height}.*Z_FACTOR"):
        cpu("viewshed", **given)
    assert cpu.raster("viewshed", **given, Z_FACTOR=1).values.all()


@pytest.mark.parametrize(
    ("crs", "metres"), [("EPSG:2229+6360", 30.48006), ("EPSG:2229+6358", -30.48006)]
)
def test_python_converts_the_heights_of_a_vertical_crs(crs, metres):
    grid = Grid(1, 2, (6.5e6, 30, 0, 1.9e6, 0, -30))
    terrain = viewshed.Terrain.from_array([[100, 100]], grid, crs=crs)
    assert_allclose(terrain.read(terrain.grid.window), metres, atol=1e-5)


@pytest.mark.parametrize(("frequency", "refraction"), [(None, 0.13), (900, 0.25)])
def test_a_link_with_a_frequency_bends_as_radio_does(cpu, tmp_path, frequency, refraction):
    """Over a smooth Earth the horizon is sqrt(2 R h) away, from either end."""
    dem = dem_file(tmp_path / "a.tif", np.zeros((1, 401), "f4"), (5e5, 100, 0, 5e6, 0, -100))
    ends = {
        name: points([(5e5 + x, 5e6 - 50)]) for name, x in (("OBSERVERS", 50), ("TARGETS", 40_050))
    }
    found = cpu(
        "intervisibility",
        INPUT=dem,
        **ends,
        OBSERVER_HEIGHT=10,
        FREQUENCY_MHZ=frequency,
        FRESNEL_SHARE=0,
    )
    diameter = 2 * 6_371_009 / (1 - refraction)
    expected = (40_000 - np.sqrt(diameter * 10)) ** 2 / diameter
    assert column(found, "height_needed") == pytest.approx([expected], abs=0.01)


def test_the_moon_has_no_air(cpu, tmp_path):
    dem = dem_file(
        tmp_path / "a.tif", np.zeros((241, 241), "f4"), (-0.6025, 0.005, 0, 0.6025, 0, -0.005), MOON
    )
    found = cpu("skyline", INPUT=dem, OBSERVERS=points([(0, 0)], MOON), OBSERVER_HEIGHT=50, STEP=90)
    assert_allclose(column(found, "altitude"), -np.degrees(np.sqrt(2 * 50 / 1_737_400)), atol=0.001)


@pytest.mark.parametrize(
    "tool", ["joinbynearest", "nearbysummary", "distancematrix", "distanceraster", "kmeans"]
)
def test_invalid_geometry_stops_no_tool(cpu, tool):
    bow_tie = vector(
        "Polygon", ["POLYGON ((0 0, 10 10, 10 0, 0 12, 0 0))", "POLYGON ((20 0, 30 0, 30 9, 20 0))"]
    )
    other = {"joinbynearest": "INPUT_2", "nearbysummary": "TARGET", "distancematrix": "TARGET"}
    found = cpu(tool, INPUT=bow_tie, **({other[tool]: points([(-3, 5)])} if tool in other else {}))
    assert "1 feature(s) have invalid geometry" in cpu.log
    if tool == "joinbynearest":
        assert column(found, "distance")[0] == 3


def test_zones_of_a_huge_distance_are_the_voronoi_cells(cpu):
    sites, places = scattered(100, 2000), scattered(3000, 2000, 1)
    table = answers.distances(places, sites)
    is_clear = np.diff(np.sort(table)[:, :2])[:, 0] > 5
    for found in (
        zones(sites, 1e6),
        np.array(shapes(cpu("zones", INPUT=points(sites), DISTANCE=1e6))),
    ):
        assert shapely.contains_xy(found[table.argmin(axis=1)], *places.T)[is_clear].all()
    with pytest.raises(InputError, match="times the spacing"):
        zones(scattered(100, 20), 1e6)


def test_every_point_of_a_heat_map_leaves_a_trace(cpu):
    sites = scattered(60, 60_000)
    found = cpu.raster("heatmap", INPUT=points(sites), OUTPUT_VALUE=1)
    assert np.nansum(found.values) * found.transform[1] ** 2 == pytest.approx(60, rel=0.01)


def test_a_radius_that_no_raster_could_show_is_refused_with_one_that_suits(cpu):
    """For an even square of side s, the points' root mean square distance is s / sqrt(6)."""
    sites = scattered(500, 400_000)
    assert pytest.approx(50_000, rel=0.2) == 0.9 * 400_000 / 6**0.5 * 500**-0.2
    with pytest.raises(QgsProcessingException, match="A RADIUS of 50,000 suits"):
        cpu("heatmap", INPUT=points(sites))
    found, given = (cpu.raster("heatmap", INPUT=points(sites), RADIUS=r) for r in (0, 50_000))
    assert_allclose(found.values, given.values)
    grid = Grid(*found.values.shape, found.transform)
    assert_allclose(heatmap.on_grid(sites, grid, 0), given.values, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_survey_far_away_does_not_spoil_the_variogram(seed):
    def survey(seed):
        places = scattered(450, 2000, seed)
        t = (answers.distances(places, places) / 400).clip(max=1)
        covariance = 1 - 1.5 * t + 0.5 * t**3 + 0.02 * np.eye(450)
        return places, np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=450)

    (places, values), (far, others) = survey(seed), survey(seed + 10)
    both = np.vstack([places[:250], far[:250] + 50_000]), np.append(values[:250], others[:250])
    alone, together = (
        np.std(kriging.at_points(*samples, places[250:])[0] - values[250:])
        for samples in ((places[:250], values[:250]), both)
    )
    assert together < 1.1 * alone
    assert kriging.fit(*both).lags.cutoff == pytest.approx(2000 * 2**0.5 / 3, rel=0.03)


def test_a_variogram_remembers_that_it_is_of_logarithms():
    places = scattered(80, 1000)
    values, logs = np.exp(3 + np.sin(places[:, 0] / 200)), kriging.Options(logarithm=True)
    fitted, targets = kriging.fit(places, values, logs).variogram, scattered(5, 1000, 1)
    expected = np.exp(3 + np.sin(targets[:, 0] / 200))
    found = kriging.at_points(places, values, targets, fitted)
    assert_allclose(found, kriging.at_points(places, values, targets, fitted, logs))
    assert_allclose(found[0], expected, rtol=0.05)
    grid = Grid.covering((*CORNER + 100, *CORNER + 900), 200)
    truth = np.exp(3 + np.sin(grid.centres(*grid.window.indexes())[0] / 200)) * np.ones(grid.shape)
    assert_allclose(kriging.on_grid(places, values, grid, fitted)[0], truth, rtol=0.05)
    assert_allclose(next(kriging.iter_tiles(places, values, grid, fitted))[1], truth, rtol=0.05)
    with pytest.raises(InputError, match="fitted to the values themselves"):
        kriging.at_points(places, values, targets, kriging.fit(places, values).variogram, logs)


@pytest.mark.parametrize("texts", [["<0.5", "< 2", "7.5"], ["<0,5", "≤2", "7,5"]])
def test_values_below_a_detection_limit_need_a_share(cpu, texts):
    sites = [(0, 0), (50, 0), (0, 50)]
    given = {"INPUT": points(sites, lead=texts), "FIELD": "lead", "TARGET": points(sites)}
    with pytest.raises(QgsProcessingException, match=rf"such as '{texts[0]}'. Set BELOW_LIMIT"):
        cpu("idwpoints", **given)
    assert column(cpu("idwpoints", **given, BELOW_LIMIT=0.5), "idw") == [0.25, 1, 7.5]
    totals = {"INPUT": points([(0, 0)]), "TARGET": given["INPUT"], "FIELDS": ["lead"]}
    assert column(cpu("nearbysummary", **totals, BELOW_LIMIT=1), "lead_sum") == [10]


@pytest.mark.parametrize("text", [">1000", "ND", "n.d.", "<LOD"])
def test_a_laboratory_result_without_a_value_is_refused(cpu, text):
    samples = points([(0, 0), (50, 0), (0, 50)], lead=["3", text, "7"])
    with pytest.raises(QgsProcessingException, match=f"holds '{text}'"):
        cpu("idw", INPUT=samples, FIELD="lead", BELOW_LIMIT=0.5)


@pytest.mark.parametrize(
    "text",
    [
        "name,lon,lat\nA,10.5,60\nB,10.5,61\n",
        "\ufeffLatitude;name;Longitude\r\n60;A;10,5\r\n61;B;10,5\r\n",
        "name\tLAT\tLNG\nA\t60\t10.5\nB\t61\t10.5\n",
    ],
    ids=["plain", "from a spreadsheet", "tabs"],
)
def test_a_csv_of_longitudes_and_latitudes_is_read_by_its_path(cpu, tmp_path, text):
    (path := tmp_path / "my sites.csv").write_bytes(text.encode())
    given = {"INPUT": str(path), "INPUT_2": str(path)}
    expected = answers.distances([(10.5, 60)], [(10.5, 61)], "geodesic")[0, 0]
    for found in (cpu("joinbynearest", **given), as_a_task("joinbynearest", given)):
        assert found.crs().authid() == "EPSG:4326" and column(found, "name_2") == ["B", "A"]
        assert column(found, "distance") == pytest.approx([expected] * 2)


def test_a_csv_of_other_coordinates_needs_its_crs(cpu, tmp_path):
    (path := tmp_path / "sites.csv").write_text("name,x,y\nA,10.5,60\n")
    with pytest.raises(QgsProcessingException, match="need their CRS"):
        cpu("buffer", INPUT=path)


def test_a_column_in_another_order_than_its_frame_is_refused():
    geopandas = pytest.importorskip("geopandas")
    gauges = geopandas.GeoDataFrame(
        {"rain": [9.0, 1, 5]}, geometry=shapely.points(scattered(3, 99))
    )
    with pytest.raises(InputError, match=r"`values` has the geometries' index in another order"):
        idw.at_points(gauges, gauges.rain.sort_values(), gauges)
    by_rain = gauges.sort_values("rain")
    assert idw.at_points(by_rain, by_rain.rain, gauges).tolist() == [9, 1, 5]


def test_python_standardises_as_the_tool_does(cpu):
    random = np.random.default_rng(0)
    table = np.column_stack(
        [random.uniform(0, 1e6, 60), np.arange(60) % 2 + random.normal(0, 0.01, 60)]
    )
    layer = points(scattered(60, 99), income=table[:, 0].tolist(), share=table[:, 1].tolist())
    found = kmeans.cluster(table, 2, kmeans.Options(standardize=True))
    assert found.labels.tolist() == [0, 1] * 30
    assert_allclose(found.centres, [table[::2].mean(axis=0), table[1::2].mean(axis=0)], atol=1e-6)
    assert (
        column(cpu("kmeans", INPUT=layer, FIELDS=["income", "share"], CLUSTERS=2), "CLUSTER_ID")
        == [0, 1] * 30
    )
