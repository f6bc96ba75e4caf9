"""Real GeoDataFrames and raster files go in, and the results go back into them."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from gpu_geoproc.compute import (
    buffer,
    diffusion,
    distance,
    idw,
    kmeans,
    kriging,
    proximity,
    radio,
    traffic,
    viewshed,
    zones,
)
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import GeoprocError
from tests.support import answers

geopandas = pytest.importorskip("geopandas")
pandas = pytest.importorskip("pandas")
rasterio = pytest.importorskip("rasterio")

LONLATS = np.random.default_rng(0).uniform([10, 59], [12, 61], (6, 2))
METRES = answers.distances(LONLATS, LONLATS, "geodesic")
# In metres. The search among edges promises a millimetre.
ACCURACY = {distance: 1e-6, proximity: 1e-3}
FOOT = 1200 / 3937


@pytest.fixture
def towns():
    """With an index that is not the rows' positions, and columns with gaps."""
    columns = {
        "rain": pandas.array([1, 2, None, 4, 5, 6], "Int64"),
        "county": pandas.array(["west", "east", None, "east", "west", "west"], "string"),
    }
    index = [9, 7, 5, 3, 1, 0]
    return geopandas.GeoDataFrame(columns, index, geometry=shapely.points(LONLATS), crs=4326)


def opened(path, values, transform, crs, nodata=None):
    rows, columns = values.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, 1, crs, transform, values.dtype, nodata
    ) as dataset:
        dataset.write(values, 1)
    return rasterio.open(path)


@pytest.mark.parametrize("family", [distance, proximity])
def test_distances(towns, family):
    assert_allclose(family.matrix(towns, towns.geometry), METRES, 0, ACCURACY[family])
    assert_allclose(family.matrix(LONLATS, towns.geometry.array), METRES, 0, ACCURACY[family])
    in_feet = towns.to_crs("+proj=utm +zone=32 +units=us-ft")
    expected = [in_feet.distance(town) for town in in_feet.geometry]
    assert_allclose(family.matrix(in_feet, in_feet), expected)
    with pytest.raises(GeoprocError, match="to_crs"):
        family.matrix(towns, in_feet)


def test_buffers_go_back_into_the_frame(towns):
    discs = towns.set_geometry(buffer.buffer(towns, towns.rain * 1000), crs=towns.crs)
    assert discs.geometry.isna().tolist() == towns.rain.isna().tolist()
    rim = shapely.get_coordinates(discs.geometry.loc[3])
    assert_allclose(answers.distances(rim, LONLATS[3:4], "geodesic"), 4000, 0, 1e-3)
    assert towns.geom_type.eq("Point").all()


def test_a_result_keeps_its_crs_for_the_next_call(towns):
    discs = buffer.buffer(towns, 1000)
    for result in discs[:1], buffer.dissolve(discs[[0]]), zones.zones(towns[:1], 1000):
        gap = proximity.nearest(result, buffer.buffer(discs[1:2], 500)).distances
        assert_allclose(gap, METRES[0, 1] - 2500, atol=30)  # The circles are polygons.
        with pytest.raises(GeoprocError, match="to_crs"):
            proximity.nearest(result, towns.to_crs(3035))
    assert type(shapely.area(discs)) is type(shapely.centroid(discs)) is np.ndarray
    with_heights = towns.set_crs("EPSG:4326+5773", allow_override=True)
    series = geopandas.GeoSeries(buffer.buffer(with_heights, 1000), towns.index, with_heights.crs)
    assert type(series.to_numpy()) is np.ndarray and series.contains(with_heights).all()


@pytest.mark.parametrize("kind", ["string", "category", object])
def test_text_groups_come_in_the_order_of_geopandas(towns, kind):
    towns["county"] = towns.county.astype(kind)
    discs = towns.to_crs(32632)
    discs["geometry"] = discs.buffer(50_000)
    expected = discs.dissolve("county", observed=True).area
    assert_allclose(shapely.area(buffer.dissolve(discs, discs.county)), expected)
    east, _ = zones.zones(towns, 1000, groups=towns.county)
    assert towns.within(east).tolist() == [False, True, False, True, False, False]


def test_a_surface_is_written_where_it_was_computed(towns, tmp_path):
    grid = Grid.covering(towns, 0.1)
    surface = idw.on_grid(towns, towns.rain, grid)
    with opened(tmp_path / "rain.tif", surface, grid.affine, grid.crs) as dataset:
        table = answers.distances([dataset.xy(3, 5)], np.delete(LONLATS, 2, 0), "geodesic")
        expected = answers.idw(table, np.array([1.0, 2, 4, 5, 6]))[0]
        assert_allclose(dataset.read(1)[3, 5], expected, 0, 5e-5)
        assert_array_equal(idw.on_grid(towns, towns.rain, Grid.of_raster(dataset)), surface)
        with pytest.raises(GeoprocError, match="to_crs"):
            idw.on_grid(towns.to_crs(3857), towns.rain, Grid.of_raster(dataset))


def test_estimates_at_points(towns):
    model, nearest = kriging.Variogram("exponential", 0, 1, 9e4), kriging.Options(neighbors=1)
    found = kriging.at_points(towns, towns.rain, towns.iloc[[2]], model, nearest)[0]
    assert_allclose(found, [1, 2, 4, 5, 6][np.delete(METRES[2], 2).argmin()])
    both = idw.at_points(towns, towns[["rain", "rain"]], towns.iloc[:2])
    assert_allclose(both, [[1, 1], [2, 2]])


def test_clusters_of_places_and_of_columns(towns):
    islands = geopandas.GeoSeries.from_xy([179, -179, 90], [0, 0, 0], crs=4326)
    assert kmeans.cluster(islands, 2).labels.tolist() == [0, 0, 1]
    assert kmeans.cluster(towns[["rain"]], 2).labels.tolist() == [0, 0, -1, 1, 1, 1]


# Each has cells of about 100 m along its one row, with the true length last.
ROWS = [
    (
        4326,
        (0.002, 0, 10, 0, -0.002, 60.001),
        answers.distances([[0, 60]], [[0.002, 60]], "geodesic"),
    ),
    (3857, (100, 0, 0, 0, -100, 50), 100),
    (2263, (300, 0, 1e6, 0, -300, 2e5), 300 * FOOT),
]


@pytest.mark.parametrize(("crs", "terms", "metres"), ROWS)
def test_a_dem_is_measured_in_metres(tmp_path, crs, terms, metres):
    heights, metres = np.zeros((1, 40), np.int16), float(np.squeeze(metres))
    heights[0, 3] = -9999
    with opened(tmp_path / "dem.tif", heights, rasterio.Affine(*terms), crs, -9999) as dem:
        given = dem.read(1, masked=True), dem.transform
        terrain = viewshed.Terrain.from_array(*given, crs=dem.crs, z_factor=1)
        masts = geopandas.GeoSeries([shapely.Point(dem.xy(0, 0)), None], crs=crs)
    places = terrain.grid.position_of(masts)
    seen = viewshed.viewshed(terrain, viewshed.Observers(*places, 30, max_distance=20.01 * metres))
    assert np.flatnonzero(seen == 1).tolist() == [0, 1, 2, *range(4, 21)]
    senders = radio.Transmitters(*terrain.grid.position_of(masts[:1]), radio.Antennas(900, 40))
    assert_allclose(radio.at_points(terrain, senders, [0], [2]).distances, 2 * metres, 1e-6)
    with pytest.raises(GeoprocError, match="to_crs"):
        terrain.grid.position_of(masts.to_crs(3035))


def test_a_source_fills_cells_of_their_true_area():
    transform, medium = rasterio.Affine(10, 0, 1e6, 0, -10, 2e5), diffusion.Medium(1, source=1)
    options = diffusion.DiffusionOptions(1)
    _, budget = diffusion.diffuse(np.zeros((2, 3)), medium, options, transform, crs=2263)
    assert budget.added == pytest.approx(600 * FOOT**2)


@pytest.mark.parametrize("crs", [4326, 3857, "+proj=tmerc +lon_0=11 +units=us-ft"])
def test_traffic_is_measured_in_metres(crs):
    ends = [(11, 60), (11, 60.01)]
    lines = geopandas.GeoSeries([shapely.LineString(ends)], crs=4326).to_crs(crs)
    places = geopandas.GeoSeries(shapely.points(ends), crs=4326).to_crs(crs)
    roads, trips = traffic.Roads(lines, lanes=[np.nan]), traffic.Trips(places, [0], [1])
    found = traffic.simulate(roads, trips, traffic.TrafficOptions(300))
    assert_allclose(
        found.journeys.meters, answers.distances(ends[:1], ends[1:], "geodesic")[0], 1e-6
    )


def test_obstacles_must_be_on_the_map_of_the_dem():
    grid = Grid.covering((0, 0, 40, 10), 10, crs=32632)
    terrain = viewshed.Terrain.from_array(np.zeros((1, 4)), grid)
    woods = geopandas.GeoDataFrame(geometry=[shapely.box(20, 0, 30, 10)], crs=32632)
    wooded = viewshed.screened(terrain, viewshed.ScreenOptions(None, woods, 20))
    assert_array_equal(viewshed.viewshed(wooded, viewshed.Observers(0, 0)), [[1, 1, np.nan, 0]])
    with pytest.raises(GeoprocError, match="to_crs"):
        viewshed.screened(terrain, viewshed.ScreenOptions(None, woods.to_crs(4326), 20))


def test_categories_keep_their_order():
    sizes = pandas.Categorical(["high", "low", None], ["low", "middle", "high"], ordered=True)
    squares = shapely.box([0, 10, 20], 0, [1, 12, 24], 1)
    for groups in sizes, pandas.Series(sizes):
        assert shapely.area(buffer.dissolve(squares, groups)).tolist() == [2, 1]


def test_na_is_missing_in_lists_and_in_tables():
    table = pandas.DataFrame({"x": [0, None, 4], "y": [0, 1, 0]}, dtype="Float64")
    assert_array_equal(distance.matrix(table, (0, 3)).ravel(), [3, np.nan, 5])
    assert idw.at_points([[0, 0], [1, 0], [4, 0]], [1, pandas.NA, 3], (2, 0)).tolist() == [2]


@pytest.mark.parametrize("kind", ["float64", "Int64", object])
@pytest.mark.parametrize(
    "result",
    [
        lambda dem, heights: viewshed.viewshed(dem, viewshed.Observers([5, 20], 9, heights)),
        lambda dem, heights: (
            viewshed.skyline(dem, viewshed.Observers([5, 20], 9, heights)).altitudes
        ),
        lambda dem, heights: viewshed.siting(dem, viewshed.Observers([5, 20], 9, heights)).added,
        lambda dem, heights: (
            viewshed.links(
                dem, viewshed.Observers([5, 20], 9, heights), viewshed.Targets(25, 25)
            ).clearances
        ),
    ],
)
def test_a_gap_in_the_heights_takes_the_default(result, kind, caplog):
    dem = viewshed.Terrain.from_array(answers.fractal(30, 30, 20), 10)
    expected = result(dem, [40, 1.6])
    assert "missing" not in caplog.text
    assert_array_equal(result(dem, pandas.Series([40, None], dtype=kind)), expected)
    assert "Observers.height has 1 missing value(s), which take the default, 1.6." in caplog.text
    with pytest.raises(GeoprocError, match="height is nan"):
        result(dem, np.nan)


def test_gaps_in_a_table_of_masts_take_the_defaults(caplog):
    dem = viewshed.Terrain.from_array(answers.fractal(30, 30, 20), 10)

    def levels(heights, gains, powers=43):
        antennas = radio.Antennas(900, powers, gains)
        return radio.coverage(dem, radio.Transmitters([5, 20], 9, antennas, heights))[0]

    found = levels(pandas.Series([None, 12.0]), pandas.Series([3.0, None]))
    assert_array_equal(found, levels([30, 12], [3, 0]))
    assert "Transmitters.height has 1" in caplog.text and "Antennas.gain_dbi has 1" in caplog.text
    with pytest.raises(GeoprocError, match="power_dbm is nan"):
        levels(30, 0, [43, np.nan])


def test_a_transform_in_degrees_needs_its_crs():
    with pytest.raises(GeoprocError, match="crs="):
        viewshed.Terrain.from_array(np.zeros((2, 2)), rasterio.Affine(0.001, 0, 10, 0, -0.001, 60))
    scan = viewshed.Terrain.from_array(np.zeros((2, 2)), rasterio.Affine(0.05, 0, 5e5, 0, -0.05, 0))
    assert scan.ground.width == 0.05


def test_lines_between_places_follow_the_geodesic():
    oslo, seattle = (
        geopandas.GeoSeries.from_xy([x], [y], crs=4326) for x, y in ((11, 60), (-122, 48))
    )
    [line] = shapely.from_wkb(distance.connecting_lines(oslo, seattle).to_bytes())
    assert line.bounds[3] > 70
