"""The functions take single geometries, a CRS, NaN, names and American spellings, and name the fix
for a mistake. Nothing here needs GeoPandas or rasterio."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from gpu_geoproc.compute import (
    buffer,
    diffusion,
    distance,
    heatmap,
    idw,
    kmeans,
    kriging,
    proximity,
    radio,
    traffic,
    viewshed,
    zones,
)
from gpu_geoproc.compute.geodesy import GEODESIC, GREAT_CIRCLE, LONLAT
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import GeoprocError
from tests.support import answers

RANDOM = np.random.default_rng(0)
LONLATS, VALUES = RANDOM.uniform([10, 59], [12, 61], (12, 2)), RANDOM.uniform(1, 9, 12)
METRES = answers.distances(LONLATS[:4], LONLATS[4:], "geodesic")
# In metres. The search among edges promises a millimetre.
ACCURACY = {distance: 1e-6, proximity: 1e-3}
GRID = Grid.covering((10, 59, 12, 61), 0.5)
CENTRES = np.array([(x, y) for y in np.arange(60.75, 59, -0.5) for x in np.arange(10.25, 12, 0.5)])
ORIGIN, SQUARE = shapely.Point(0, 0), shapely.box(0, 0, 2, 2)
A_MOMENT = diffusion.Medium(1), diffusion.DiffusionOptions(1)
MODEL = kriging.Variogram("spherical", 1, 1, 1)


def moved(points, source, target):
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return np.column_stack(transformer.transform(*np.transpose(points)))


def test_one_geometry_serves_as_well_as_many():
    assert buffer.buffer(SQUARE, -0.5).equals(shapely.box(0.5, 0.5, 1.5, 1.5))
    assert buffer.buffer(None, 1) is None
    assert [ring.bounds[2] for ring in buffer.buffer(ORIGIN, [1, 2])] == [1, 2]
    assert buffer.circles(ORIGIN, 1).shape == (1, 21, 2)
    assert buffer.dissolve(SQUARE)[0].area == 4
    assert zones.zones(ORIGIN, 1)[0].area == pytest.approx(np.pi, 2e-3)
    assert distance.matrix(ORIGIN, (3, 4)).tolist() == [[5]]
    assert proximity.matrix((5, 6), SQUARE).tolist() == [[5]]
    assert idw.at_points([[-1, 0], [1, 0]], [1, 3], ORIGIN).tolist() == [2]


@pytest.mark.parametrize("family", [distance, proximity])
@pytest.mark.parametrize("crs", [4326, "OGC:CRS84", "EPSG:4326+5773", pyproj.CRS(4979)], ids=str)
def test_a_geographic_crs_gives_geodesic_distances(family, crs):
    assert_allclose(family.matrix(LONLATS[:4], LONLATS[4:], crs=crs), METRES, 0, ACCURACY[family])


def test_the_ellipsoid_and_the_unit_of_angle_are_those_of_the_crs():
    mars = "+proj=longlat +a=3396190 +b=3376200"
    assert distance.matrix((0, 0), (90, 0), crs=mars) == pytest.approx(3396190 * np.pi / 2)
    # This French CRS counts 400 grads in a turn.
    expected = pyproj.CRS(4807).get_geod().inv(0, 45, 0.9, 45)[2]
    assert distance.matrix((0, 50), (1, 50), crs=4807) == pytest.approx(expected)
    found = distance.matrix(LONLATS[:4], LONLATS[4:], GREAT_CIRCLE, crs=4326)
    assert_allclose(found, answers.distances(LONLATS[:4], LONLATS[4:], "great_circle"))


@pytest.mark.parametrize("family", [distance, proximity])
@pytest.mark.parametrize("crs", [3857, 32632])
def test_a_true_map_is_planar_unless_a_metric_is_given(family, crs):
    points = moved(LONLATS, 4326, crs)
    first, second = points[:4], points[4:]
    expected = METRES if crs == 3857 else answers.distances(first, second)
    assert_allclose(family.matrix(first, second, crs=crs), expected, 0, ACCURACY[family])
    assert_allclose(family.matrix(first, second, GEODESIC, crs=crs), METRES, 0, ACCURACY[family])


@pytest.mark.parametrize("crs", [4326, 3857, 32632, 3035])
def test_buffers_and_zones_on_the_ground(crs):
    site = shapely.Point(moved([[11, 60]], 4326, crs)[0])
    is_projected = crs != 4326
    options = buffer.Options(frame=LONLAT if is_projected else None)
    disc = buffer.buffer(site, 5000, options, crs=crs)
    (zone,) = zones.zones(site, 5000, *[GEODESIC] * is_projected, crs=crs)
    for shape, tolerance in ((disc, 1e-3), (zone, 5)):
        rim = moved(shapely.get_coordinates(shape), crs, 4326)
        assert_allclose(answers.distances(rim, [[11, 60]], "geodesic"), 5000, 0, tolerance)


def test_circles_on_the_ground():
    (ring,) = buffer.circles([11, 60], 5000, crs=4326)
    assert_allclose(answers.distances(ring, [[11, 60]], "geodesic"), 5000, 0, 1e-3)


@pytest.mark.parametrize("on_grid", [False, True])
def test_surfaces_on_the_ground(on_grid):
    grid, crs = (replace(GRID, crs=4326), None) if on_grid else (GRID, 4326)
    table = answers.distances(CENTRES, LONLATS, "geodesic")
    found = idw.on_grid(LONLATS, VALUES, grid, crs=crs).ravel()
    assert_allclose(found, answers.idw(table, VALUES)[0], 0, 1e-5 * np.ptp(VALUES))
    found, expected = heatmap.on_grid(LONLATS, grid, 9e4, crs=crs), answers.heat(table, 9e4)
    assert_allclose(found.ravel(), expected, 0, 1e-5 * np.nanmax(expected))
    found = proximity.distance_raster(LONLATS, grid, crs=crs).distances
    assert_allclose(found.ravel(), table.min(axis=1), 0, 1e-3)
    model = kriging.Variogram("exponential", 0, 1, 9e4)
    nearest = kriging.on_grid(LONLATS, VALUES, grid, model, kriging.Options(1), crs=crs)[0]
    assert_allclose(nearest.ravel(), VALUES[table.argmin(axis=1)])


def test_clusters_cross_the_antimeridian():
    points = shapely.points([[179, 0], [-179, 0], [90, 0]])
    assert kmeans.cluster(points, 2, crs=4326).labels.tolist() == [0, 0, 1]
    assert kmeans.cluster(points, 2).labels.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "gap", [None, shapely.Point(), shapely.Point(np.nan, 1), np.nan, "coordinates"]
)
def test_a_missing_point_is_left_out(gap):
    points = [[0, 0], [np.nan, 1], [4, 0]]
    if not isinstance(gap, str):
        points = [ORIGIN, gap, shapely.Point(4, 0)]
    for family in (distance, proximity):
        assert_array_equal(family.matrix(points, (0, 3)).ravel(), [3, np.nan, 5])
    assert idw.at_points(points, [1, 99, 3], (2, 0)).tolist() == [2]
    assert kmeans.cluster(points, 2).labels.tolist() == [0, -1, 1]
    assert np.isnan(buffer.circles(points, 1)).all(axis=(1, 2)).tolist() == [False, True, False]
    assert (shapely.area(buffer.buffer(points, 1)) > 0).tolist() == [True, False, True]
    assert shapely.is_empty(zones.zones(points, 1)).tolist() == [False, True, False]
    assert heatmap.on_grid(points, Grid.covering((-1, -1, 1, 1), 2), 2).tolist() == [[1]]


def test_a_nan_distance_or_weight_is_missing():
    assert buffer.buffer([SQUARE, SQUARE], [1, np.nan])[1] is None
    assert kmeans.cluster([[0], [1], [9]], 2, weights=[1, np.nan, 1]).labels.tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    "groups", [["b", "a", "b", None], ["b", "a", "b", np.nan], [1, 0, 1, None], [1, 0, 1, np.nan]]
)
def test_groups(groups):
    squares = shapely.box([0, 10, 20, 30], 0, [1, 12, 24, 38], 1)
    assert shapely.area(buffer.dissolve(squares, groups)).tolist() == [2, 5]
    found = zones.zones(squares, 1, groups=groups)
    covers = shapely.contains(found[:, None], squares).astype(int)
    assert covers.tolist() == [[0, 1, 0, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize("wall", [shapely.LineString([(1, -1), (1, 1)]), shapely.box(1, -1, 3, 1)])
def test_barriers_may_be_geometries(wall):
    options = idw.Options(barriers=wall)
    assert idw.at_points([[-2, 0], [2, 0]], [1, 9], ORIGIN, options).tolist() == [1]


def test_american_spellings():
    assert idw.Options(neighbors=3) == idw.Options(neighbours=3)
    assert replace(kriging.Options(), neighbors=4).neighbors == 4
    assert buffer.Options(join="miter", miter_limit=3) == buffer.Options(
        5, None, "round", "mitre", 3
    )
    assert distance.neighbors(ORIGIN, [[5, 0], [1, 0]]).targets.tolist() == [1, 0]
    assert distance.count_neighbors(ORIGIN, ORIGIN).tolist() == [1]
    assert idw.cross_validate(LONLATS, VALUES, [2], neighbor_counts=[3])[1].neighbors == 3
    assert kmeans.cluster([[0], [2]], 1).centers.tolist() == [[1]]


def test_a_grid_with_a_crs_can_be_sent_to_a_worker():
    grid = replace(GRID, crs=4326)
    assert pickle.loads(pickle.dumps(grid)) == grid != GRID


TERRAIN = viewshed.Terrain.from_array(np.zeros((4, 4)))


def seen_in(area):
    return viewshed.viewshed(TERRAIN, viewshed.Observers(0, 0), area=area)


def test_missing_cells_are_outside_a_study_area():
    mask = np.ma.masked_equal([[1, np.nan, 7, 0]] * 4, 7)
    for given in mask, mask > 0:
        assert_array_equal(seen_in(viewshed.StudyArea.from_array(given)), [[1, *[np.nan] * 3]] * 4)


def test_polygons_as_a_study_area():
    polygons = [shapely.Point(2, -2).buffer(1.7).difference(shapely.box(1, -2, 2, -1)), None]
    x, y = TERRAIN.grid.centres(*TERRAIN.grid.window.indexes())
    found = seen_in(viewshed.StudyArea.of_polygons(polygons, TERRAIN.grid))
    assert_array_equal(found == 1, shapely.contains_xy(polygons[0], x, y))


def test_whole_floats_serve_as_counts_and_one_number_as_a_list():
    assert kmeans.cluster(LONLATS, np.float64(3)).centres.shape == (3, 2)
    assert (
        idw.cross_validate(LONLATS, VALUES, 2, 3.0)[0]
        == (idw.cross_validate(LONLATS, VALUES, [2], [3])[0])
    )


def screen(**options):
    return viewshed.screened(
        viewshed.Terrain.from_array([[50, 50]]), viewshed.ScreenOptions(**options)
    )


def pumped(row):
    medium = diffusion.Medium(1, points=diffusion.PointSources([0, row], 0, -1))
    return diffusion.diffuse(np.zeros((2, 2)), medium, diffusion.DiffusionOptions(1))


@pytest.mark.parametrize(
    ("call", "mistake", "meant", "words"),
    [
        (lambda shape: buffer.dissolve([SQUARE, shape]), ORIGIN, None, "1 point(s) or line(s)"),
        (
            lambda row: viewshed.viewshed(TERRAIN, viewshed.Observers([0, row], 0)),
            9,
            3,
            "1 observer",
        ),
        (pumped, 9, 1, "1 point source"),
        (lambda top: screen(obstacles=SQUARE, obstacle_heights=top), 0, 9, "obstacle_heights"),
    ],
)
def test_a_likely_mistake_gets_a_warning(caplog, call, mistake, meant, words):
    call(meant)
    assert not caplog.text
    call(mistake)
    assert words in caplog.text


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: distance.neighbours(ORIGIN, ORIGIN, GEODESIC), r"distance.Options\(metric="),
        (lambda: proximity.nearest(ORIGIN, ORIGIN, GEODESIC), r"proximity.Options\(metric="),
        (lambda: idw.on_grid(ORIGIN, 1, GRID, options=GEODESIC), r"idw.Options\(metric="),
        (lambda: kriging.on_grid(ORIGIN, 1, GRID, kriging.Options()), "Variogram"),
        (lambda: heatmap.on_grid(ORIGIN, GRID, 1, 1, idw.Options()), "heatmap.Options"),
        (lambda: buffer.buffer(ORIGIN, 1, LONLAT), r"buffer.Options\(frame="),
        (lambda: kmeans.cluster(ORIGIN, 1, GEODESIC), "kmeans.Options"),
        (lambda: traffic.simulate([SQUARE.exterior], 0.1), "Roads"),
        (lambda: radio.coverage(TERRAIN, ORIGIN), "Transmitters"),
        (lambda: distance.matrix(ORIGIN, ORIGIN, distance.Options()), "its `.metric`"),
        (lambda: distance.Options("geodesic"), "geodesy.GEODESIC"),
        (lambda: distance.matrix(ORIGIN, ORIGIN, job="cpu"), r'Job\("cpu"\)'),
        (lambda: idw.on_grid(ORIGIN, 1, (0, 0, 1, 1)), "Grid.covering"),
        (lambda: viewshed.viewshed(np.zeros((4, 4)), ORIGIN), "Terrain.from_array"),
        (lambda: viewshed.viewshed(TERRAIN, ORIGIN), "position_of"),
        (lambda: viewshed.Terrain.from_array(np.zeros((1, 4, 4))), "one band"),
        (lambda: viewshed.Terrain.from_array(np.zeros((3, 3)), GRID), "part that was read"),
        (lambda: viewshed.Terrain.from_array(np.zeros((3, 3)), 30, crs=4326), "Affine"),
        (lambda: distance.matrix(SQUARE, ORIGIN), "centroids"),
        (lambda: distance.matrix([[0, 0, 0]], ORIGIN), "column_stack"),
        (lambda: distance.matrix(ORIGIN, ORIGIN, crs="EPSG:0"), "EPSG:4326"),
        (lambda: distance.matrix((5e5, 6e6), ORIGIN, crs=4326), "longitude, then latitude"),
        (lambda: buffer.buffer("POINT (0 0)", 1), "from_wkt"),
        (lambda: idw.at_points(ORIGIN, "rain", ORIGIN), "values themselves"),
        (lambda: buffer.dissolve([SQUARE], ["a", "b"]), "Give 1 numbers or names"),
        (lambda: buffer.dissolve([SQUARE], [0.5]), "to text"),
        (lambda: idw.on_grid(ORIGIN, 1, replace(GRID, crs=3857), crs=4326), "to_crs"),
        (lambda: idw.Options(power="2"), "one plain number"),
        (lambda: idw.Options(power=None), "one plain number"),
        (lambda: Grid.covering((0, 0, 1, 1), (1, 1)), "one plain number"),
        (lambda: traffic.TrafficOptions(np.timedelta64(1, "h")), "one plain number"),
        (lambda: Grid.covering((10, 59, 12, 61), 1000, crs=4326), "means degrees"),
        (lambda: Grid(2, 2, (30, 0, 5e5, 0, -30, 6e6)), "Affine itself"),
        (lambda: heatmap.on_grid(ORIGIN, Grid.covering((0, 0, 1, 1), 1e-9), 1), "larger cells"),
        (lambda: kmeans.cluster([1, 2, 3], 2), "reshape"),
        (lambda: kmeans.cluster(LONLATS, 2.5), "whole number"),
        (lambda: buffer.dissolve([SQUARE], [36061000100]), "codes to text"),
        (lambda: Grid.covering(np.array([], object), 1), "Give some"),
        (lambda: GRID.values_at(np.zeros((3, 3)), ORIGIN), "grid that it was made on"),
        (
            lambda: kriging.on_grid(
                LONLATS,
                VALUES,
                GRID,
                kriging.fit(CENTRES, CENTRES[:, 0], nugget=1, sill=1, range=1),
            ),
            "its `.variogram`",
        ),
        (lambda: zones.zones(LONLATS, 1, ["a"] * 12), "by its name"),
        (
            lambda: traffic.simulate(traffic.Roads(SQUARE.exterior), traffic.Trips(LONLATS, 0, 12)),
            "get_indexer",
        ),
        (lambda: traffic.simulate(traffic.Roads(SQUARE.exterior, 1, 50, 0.5), 0.1), "FORWARD"),
        (lambda: viewshed.StudyArea(SQUARE), "of_polygons"),
        (lambda: viewshed.StudyArea.from_array([SQUARE]), "of_polygons"),
        (lambda: viewshed.StudyArea.of_polygons(SQUARE.exterior, GRID), "Buffer"),
        (lambda: viewshed.StudyArea.of_polygons(SQUARE, GRID), "both CRSs"),
        (lambda: seen_in(viewshed.StudyArea.from_array(np.ones((3, 4)))), "DEM's grid"),
        (lambda: distance.connecting_lines(LONLATS, ORIGIN), "Give pairs"),
    ],
)
def test_a_mistake_is_told_with_its_fix(mistake, fix):
    with pytest.raises(GeoprocError, match=fix):
        mistake()


@pytest.mark.parametrize(
    ("slip", "warning"),
    [
        (lambda: buffer.buffer(shapely.Point(10, 60), 1000), "For metres, give `crs=`"),
        (lambda: viewshed.Terrain.from_array(np.int16([[-32768, 20, 300]])), "taken as voids"),
        (lambda: diffusion.diffuse(np.array([[-9999, 5.0]]), *A_MOMENT), "counts as missing"),
        (lambda: idw.on_grid(LONLATS + 4e5, VALUES, GRID), "far from all the points"),
        (lambda: kriging.on_grid(LONLATS + 4e5, VALUES, GRID, MODEL), "far from all the points"),
        (lambda: heatmap.on_grid(LONLATS + 9, GRID, 5e4, crs=4326), "No cell has a value"),
        (lambda: buffer.buffer(shapely.Point(10, 60), 1000, crs=4326), None),
        (lambda: buffer.buffer(shapely.Point(5e5, 60), 1000), None),
        (lambda: viewshed.Terrain.from_array(np.ma.masked_less([[-32768, 20, 300]], 0)), None),
        (lambda: idw.on_grid(LONLATS - [360, 0], VALUES, GRID, crs=4326), None),
    ],
)
def test_a_likely_slip_gets_a_warning(slip, warning, caplog):
    slip()
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("direction", "backward"),
    [(1, [False]), (True, [False]), (-1, [True]), (0, [False, True]), (False, [False, True])],
)
def test_a_oneway_column_means_what_it_does_in_openstreetmap(direction, backward):
    roads = traffic.Roads(shapely.LineString([(0, 0), (750, 0)]), direction=[direction])
    found = traffic.simulate(roads, 0.1, traffic.TrafficOptions(10))
    assert found.flows.is_backward.tolist() == backward


def test_values_are_read_back_at_points():
    bands = np.ma.masked_equal(np.arange(32).reshape(2, 4, 4), 5)
    points = np.vstack([CENTRES[[2, 5]] + 0.2, [(9, 60), (np.nan, 60)]])
    gone = [np.nan, np.nan]
    assert_array_equal(GRID.values_at(bands, points), [[2, np.nan, *gone], [18, 21, *gone]])


def test_geopandas_and_rasterio_are_optional():
    code = """
import sys
sys.modules.update(dict.fromkeys(["geopandas", "pandas", "rasterio", "affine"]))
from gpu_geoproc import compute
[getattr(compute, name) for name in compute.__all__]
assert round(compute.distance.matrix((0, 0), (1, 0), crs=4326).item()) == 111319
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
