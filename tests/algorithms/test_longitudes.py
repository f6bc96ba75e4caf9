"""Every input may count its longitudes in any range, and lie across the antimeridian."""

import numpy as np
import pytest
import shapely

from tests.support import answers
from tests.support.qgis_helpers import column, dem_file, points, rows, shapes, vector

LONLAT, MERCATOR = "EPSG:4326", "EPSG:3857"
RADIUS = 6_378_137
SAMPLES = np.array([(179.5, -17), (-179.5, -16.5), (179.9, -16)])
VALUES = [1.0, 5.0, 9.0]
GRID = {"FIELD": "z", "EXTENT": "179,181,-17.5,-15.5", "PIXEL_SIZE": 0.05}


def mercator(lonlat):
    lon, lat = np.radians(lonlat).T
    return RADIUS * np.column_stack([lon, np.arcsinh(np.tan(lat))])


def from_mercator(xy):
    return np.degrees(np.column_stack([xy[:, 0] / RADIUS, np.arctan(np.sinh(xy[:, 1] / RADIUS))]))


def layer(*parts, crs=LONLAT):
    on_map = shapely.transform(parts, mercator) if crs == MERCATOR else parts
    return vector(parts[0].geom_type, [part.wkt for part in on_map], crs)


@pytest.fixture
def samples(provider):
    return points(SAMPLES, LONLAT, z=VALUES)


@pytest.mark.parametrize(
    ("ranges", "crs"),
    [
        ([(179.2, 180), (-180, -179.2)], LONLAT),
        ([(179.2, 180), (-180, -179.2)], MERCATOR),
        ([(179.2, 180.8)], LONLAT),
        ([(-180.8, -179.2)], LONLAT),
    ],
)
def test_a_mask_on_both_sides(tools, samples, ranges, crs):
    mask = layer(*(shapely.box(west, -17, east, -16) for west, east in ranges), crs=crs)
    found = tools.raster("idw", INPUT=samples, MASK=mask, **GRID)
    centres = found.centres()
    expected, allowed = answers.idw(answers.distances(centres, SAMPLES, "geodesic"), VALUES)
    expected[~shapely.contains_xy(shapely.box(179.2, -17, 180.8, -16), *centres.T)] = np.nan
    answers.assert_idw(found.values, expected, allowed + 1e-6)
    targets = points([(179.6, -16.5), (-179.6, -16.5), (180.4, -16.5), (-179, -16.5)], LONLAT)
    estimates = column(
        tools("idwpoints", INPUT=samples, FIELD="z", MASK=mask, TARGET=targets), "idw"
    )
    assert None not in estimates[:3] and estimates[1:] == [pytest.approx(estimates[2])] * 2 + [None]


@pytest.mark.parametrize("crs", [LONLAT, MERCATOR])
def test_samples_on_both_sides_give_a_local_grid(cpu, crs):
    given = points(mercator(SAMPLES) if crs == MERCATOR else SAMPLES, crs, z=VALUES)
    found = cpu.raster("idw", INPUT=given, FIELD="z")
    centres = from_mercator(found.centres()) if crs == MERCATOR else found.centres()
    assert np.ptp(centres[:, 0]) == pytest.approx(1, abs=0.01)
    expected, allowed = answers.idw(answers.distances(centres[::997], SAMPLES, "geodesic"), VALUES)
    answers.assert_idw(found.values.ravel()[::997], expected, allowed + 1e-6)


def test_an_extent_in_a_pacific_crs_stays_local(cpu, samples):
    extent = "3230000,3450000,-1960000,-1740000 [EPSG:3832]"
    found = cpu.raster("idw", INPUT=samples, FIELD="z", EXTENT=extent, PIXEL_SIZE=0.05)
    assert found.values.shape == pytest.approx((38, 40), abs=2) and np.isfinite(found.values).all()


@pytest.mark.parametrize("crs", ["", " [EPSG:4326]"])
def test_an_extent_typed_from_east_to_west_longitude(cpu, samples, crs):
    found = cpu.raster("idw", INPUT=samples, **GRID | {"EXTENT": f"179,-179,-17.5,-15.5{crs}"})
    np.testing.assert_array_equal(found.values, cpu.raster("idw", INPUT=samples, **GRID).values)


@pytest.mark.parametrize("lap", [-720, -360, 360])
def test_a_barrier_in_any_lap(tools, samples, lap):
    found, expected = (
        tools.raster(
            "idw", INPUT=samples, BARRIERS=layer(shapely.LineString([(x, -20), (x, -10)])), **GRID
        ).values
        for x in (180.2 + lap, 180.2)
    )
    np.testing.assert_allclose(found, expected)
    assert (found[:, 24:] == 5).all() and (found[:, :24] != 5).any()


@pytest.mark.parametrize("west", [179.9, -180.1])
def test_observers_on_a_dem_across_the_antimeridian(cpu, tmp_path, west):
    dem = dem_file(
        tmp_path / "dem.tif", answers.fractal(40, 40, 50), (west, 0.005, 0, -16, 0, -0.005), LONLAT
    )
    spellings = [points([(x, -16.101), (x - 0.1, -16.051)], LONLAT) for x in (180.052, -179.948)]
    views = [
        cpu.raster("viewshed", INPUT=dem, OBSERVERS=spots, OBSERVER_HEIGHT=90).values
        for spots in spellings
    ]
    np.testing.assert_array_equal(*views)
    assert views[0].max() == 2
    links = cpu("intervisibility", INPUT=dem, OBSERVERS=spellings[0], TARGETS=spellings[1])
    assert len(rows(links)) == 4 and shapely.length(shapes(links)).max() < 0.2


def test_a_country_cut_at_the_antimeridian_is_clustered_where_it_lies(cpu):
    fiji = shapely.MultiPolygon(
        [shapely.box(179, -17, 180, -16), shapely.box(-180, -17, -179.5, -16)]
    )
    found = cpu.results("kmeans", INPUT=layer(fiji), CLUSTERS=1, OUTPUT_CENTERS="memory:")
    assert shapes(found["OUTPUT_CENTERS"])[0].coords[0] == pytest.approx((179.75, -16.5))


@pytest.mark.parametrize(
    ("centre", "metres"), [((122, 50), 500e3), ((-30, 70), 900e3), ((10, -5), 2000e3)]
)
def test_every_vertex_of_a_circle_in_mercator_lies_on_it(tools, centre, metres):
    (circle,) = shapes(tools("buffer", INPUT=points(mercator([centre]), MERCATOR), DISTANCE=metres))
    radii = answers.distances([centre], from_mercator(shapely.get_coordinates(circle)), "geodesic")
    assert np.abs(radii - metres).max() < 1e-3
