"""The proximity tools on Helsinki and on Natural Earth."""

import numpy as np
import processing
import pytest
import shapely
from qgis.core import Qgis, QgsProcessingContext

from tests.support import answers
from tests.support.qgis_helpers import column, rows, shapes
from tests.support.zone_checks import assert_true_on_plane


def unchecked():
    context = QgsProcessingContext()
    context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
    return context


@pytest.fixture(scope="module")
def city(provider, data):
    """Its roads, and its valid buildings."""
    roads, buildings = (f"{data}/osm/helsinki.gpkg|layername={n}" for n in ("roads", "buildings"))
    given = {"INPUT": buildings, "EXPRESSION": "is_valid($geometry)", "OUTPUT": "memory:"}
    return roads, processing.run("native:extractbyexpression", given, context=unchecked())["OUTPUT"]


def test_each_buildings_nearest_road(tools, city):
    roads, buildings = city
    given = {"INPUT": buildings, "INPUT_2": roads, "FIELDS_TO_COPY": ["fid"], "PREFIX": "road_"}
    table = shapely.distance(shapes(buildings)[:, None], shapes(roads))
    found = tools("joinbynearest", **given, TIES=1)
    np.testing.assert_allclose(column(found, "distance"), table.min(axis=1), 1e-9, 2e-9)
    first = (table <= table.min(axis=1, keepdims=True) + 1e-6).argmax(axis=1)
    assert column(found, "road_fid") == np.take(column(roads, "fid"), first).tolist()


def test_the_roads_that_tie_are_those_of_qgis(tools, city, native_join):
    given = {"INPUT": city[1], "INPUT_2": city[0], "FIELDS_TO_COPY": ["fid"], "PREFIX": "road_"}
    ours = tools("joinbynearest", **given)
    theirs = native_join(given | {"OUTPUT": "memory:"})["OUTPUT"]
    assert sorted(rows(ours, "source_fid", "road_fid")) == sorted(rows(theirs, "fid", "road_fid"))


def test_the_roads_near_each_building(tools, city):
    roads, buildings = city
    found = tools("nearbysummary", INPUT=buildings, TARGET=roads, DISTANCE=40, FIELDS=["fid"])
    is_near = shapely.dwithin(shapes(buildings)[:, None], shapes(roads), 40)
    assert column(found, "count") == is_near.sum(axis=1).tolist()
    assert column(found, "fid_sum") == (is_near @ column(roads, "fid")).tolist()


def test_the_distance_raster_of_the_roads(tools, city):
    found, lines = tools.raster("distanceraster", INPUT=city[0], PIXEL_SIZE=10), shapes(city[0])
    centres = shapely.points(found.centres())
    expected = shapely.distance(centres, lines[shapely.STRtree(lines).nearest(centres)])
    np.testing.assert_allclose(found.values.ravel(), expected, 1e-6, 1e-6)


def test_the_zones_of_the_buildings(tools, city):
    found = tools("zones", INPUT=city[1], DISTANCE=30, TOLERANCE=0.5)
    assert_true_on_plane(shapes(found), shapes(city[1]), 30, 0.5, 600)


def test_how_far_each_place_is_from_a_river(tools, data):
    places, rivers = (
        data / f"naturalearth/ne_{name}.gpkg"
        for name in ("10m_populated_places_simple", "50m_rivers_lake_centerlines")
    )
    found = np.array(
        column(tools("joinbynearest", INPUT=places, INPUT_2=rivers, TIES=1), "distance")
    )
    some = np.append(np.arange(0, len(found), 40), found.argsort()[[0, 1, -2, -1]])
    lines = np.array([line for line in shapes(rivers) if line])
    expected = answers.distances_to_shapes(shapely.get_coordinates(shapes(places))[some], lines)
    assert (np.abs(found[some] - expected) <= np.maximum(0.01, 1e-6 * expected)).all()
