import re

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import Qgis, QgsProcessingContext

from gpu_geoproc.compute.buffer.pieces import SIDES, Options
from tests.support import answers
from tests.support.qgis_helpers import column, read_raster, shapes, vector


@pytest.mark.parametrize(
    ("name", "distance", "units", "metres"),
    [
        ("ne_110m_admin_0_countries", 200, 5, 370_400),
        ("ne_110m_admin_0_countries", -50, 2, -50_000),
        ("ne_50m_rivers_lake_centerlines", 25, 2, 25_000),
        ("ne_110m_coastline", 25, 2, 25_000),
    ],
)
@pytest.mark.long
def test_natural_earth_buffers(tools, data, name, distance, units, metres):
    path, context = data / f"naturalearth/{name}.gpkg", QgsProcessingContext()
    context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
    results = shapes(
        tools("buffer", INPUT=path, DISTANCE=distance, UNITS=units, SEGMENTS=16, context=context)
    )
    for source, result in zip(shapes(path), results, strict=True):
        if source is None or source.is_empty:
            assert result is None or result.is_empty
        else:
            answers.assert_geodesic_buffer(result, source, metres, 16, samples=25)


@pytest.mark.parametrize(("layer", "metres"), [("roads", 10), ("buildings", 5), ("buildings", -1)])
def test_the_kernel_makes_a_citys_buffers_as_qgis_does(tools, data, layer, metres):
    import processing

    given = {"INPUT": f"{data}/osm/helsinki.gpkg|layername={layer}", "DISTANCE": metres}
    found = shapes(tools("buffer", **given))
    expected = shapes(processing.run("native:buffer", given | {"OUTPUT": "memory:"})["OUTPUT"])
    sources, has_area = shapes(given["INPUT"]), shapely.area(expected) > 0
    is_sound = shapely.is_valid(sources) & ~answers.have_false_holes(expected, sources, metres)
    answers.assert_same_areas(found[is_sound & has_area], expected[is_sound & has_area])
    assert not shapely.area(found[is_sound & ~has_area]).any()
    assert not answers.have_false_holes(found, sources, metres).any()
    [count] = re.findall(r"([\d,]+) outline\(s\) were made by kernel", tools.log)
    assert int(count.replace(",", "")) >= 0.95 * len(found)


@pytest.mark.parametrize("backend", [2, 3])
@pytest.mark.parametrize(("side", "metres"), [("left", 10), ("right", 3)])
def test_a_side_of_real_outlines_and_roads_is_its_strips(cpu, data, side, metres, backend):
    path = f"{data}/osm/helsinki.gpkg|layername="
    buildings, roads = (shapes(path + name) for name in ("buildings", "roads"))
    rings = shapely.get_exterior_ring(shapely.get_parts(buildings[shapely.is_valid(buildings)]))
    roads = shapely.get_parts(roads)
    paths = [shapely.get_coordinates(line) for line in [*rings[::4], *roads[::25]] if line.length]
    layer = vector("LineString", [shapely.LineString(points).wkt for points in paths])
    given = {"DISTANCE": metres, "SIDE": SIDES.index(side), "METHOD": 1, "BACKEND": backend}
    for found, line in zip(shapes(cpu("buffer", INPUT=layer, **given)), shapes(layer), strict=True):
        points = shapely.get_coordinates(line)
        expected = answers.strips_and_joins(points, metres, Options(side=side))
        assert found.is_valid and found.symmetric_difference(expected).area < 1e-5 * expected.area


@pytest.mark.parametrize(("layer", "metres"), [("roads", 40), ("buildings", 4), ("buildings", -3)])
def test_a_citys_geodesic_mitres_are_the_same_without_kernels(cpu, data, layer, metres):
    given = {"INPUT": f"{data}/osm/helsinki.gpkg|layername={layer}", "DISTANCE": metres}
    given |= {"METHOD": 2, "JOIN_STYLE": 1, "END_CAP_STYLE": 1}
    found, expected = (shapely.area(shapes(cpu("buffer", BACKEND=n, **given))) for n in (3, 2))
    np.testing.assert_allclose(found, expected, 1e-3, 0.01)


def test_the_three_nearest_airports_of_every_place(tools, data):
    places, airports = (
        data / f"naturalearth/ne_10m_{name}.gpkg"
        for name in ("populated_places_simple", "airports")
    )
    found = tools("distancematrix", INPUT=places, TARGET=airports, NEAREST_POINTS=3)
    here, there = (shapely.get_coordinates(shapes(path)) for path in (places, airports))
    # A geodesic is within 0.6% of the great circle, so the others cannot be among the nearest.
    table = np.arccos((answers.unit_vectors(here) @ answers.unit_vectors(there).T).clip(-1, 1))
    row, other = np.nonzero(table < 1.02 * np.sort(table)[:, 2:3])
    table[:] = np.inf
    table[row, other] = answers.WGS84.inv(*here[row].T, *there[other].T)[2]
    assert len(table) == 7343
    nearest = table.argsort(kind="stable")[:, :3]
    np.testing.assert_array_equal(
        column(found, "TargetID"), np.take(column(airports, "fid"), nearest).ravel()
    )
    np.testing.assert_allclose(
        column(found, "Distance"), np.take_along_axis(table, nearest, 1).ravel(), 0, 1e-6
    )


@pytest.mark.parametrize(
    ("name", "row", "column", "height"),
    [
        ("TM1_564_146.tif", 480, 510, 1.6),
        ("N44W072.hgt", 875, 836, 10),
        ("luxembourg_elev.tif", 50, 35, 30),
        ("viewscape_dtm_feet.tif", 100, 120, 1.6),
    ],
)
@pytest.mark.long
def test_no_cell_of_a_real_dem_differs_from_the_definition(tools, data, name, row, column, height):
    path = data / "dem" / name
    dem = read_raster(path)
    with gdal.Open(str(path)) as dataset:
        reference = dataset.GetSpatialRef()
        radius, unit = (
            (2 * reference.GetSemiMajor() + reference.GetSemiMinor()) / 3,
            reference.GetLinearUnits(),
        )
    centres = dem.centres()
    here = centres[row * dem.values.shape[1] + column]
    distance = (
        answers.distances([here], centres, "geodesic")
        if dem.crs == "EPSG:4326"
        else answers.distances([here], centres) * unit
    )
    relative = answers.lowered(
        dem.values,
        dem.values[row, column] + height,
        distance.reshape(dem.values.shape) ** 2,
        radius=radius,
    )
    needed = answers.needed_heights(relative, row, column, first_obstacle=True)

    given = {"INPUT": path, "OBSERVER": f"{here[0]},{here[1]}", "OBSERVER_HEIGHT": height}
    given["Z_FACTOR"] = 1  # The one on a CRS in feet declares no unit, and holds metres.
    found = tools.raster("viewshed", **given)
    assert 0.01 < np.nanmean(found.values) < 0.99
    np.testing.assert_array_equal(found.values, tools.raster("viewshed", BACKEND=3, **given).values)
    np.testing.assert_array_equal(found.values, np.where(np.isnan(needed), np.nan, needed == 0))
