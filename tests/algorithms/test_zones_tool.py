"""The zones tool, on real layers."""

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from qgis.core import QgsProcessingException
from shapely import Point, box

from tests.support import answers
from tests.support.mixed_layers import ORIGIN, POLYGONS, WGS84, layer, moved, named
from tests.support.qgis_helpers import UTM, column, points, rows, shapes
from tests.support.zone_checks import (
    assert_coverage,
    assert_true_on_ground,
    assert_true_on_plane,
    true_zone,
)

MERCATOR, ARCTIC = "EPSG:3857", "EPSG:3995"


def test_each_feature_has_its_zone_and_its_fields(tools, tmp_path):
    given = {"INPUT": named(POLYGONS[:8]), "DISTANCE": 15, "TOLERANCE": 0.1}
    output = tools("zones", **given, OUTPUT=tmp_path / "zones.gpkg")
    assert column(output, "name") == [f"n{row}" for row in range(8)]
    assert_true_on_plane(shapes(output), POLYGONS[:8], 15, 0.1)


def test_features_that_share_a_value_make_one_zone(cpu):
    spots = ORIGIN + np.array([[0, 0], [10, 0], [20, 0], [30, 0]])
    source = points(spots, owner=["b", None, "b", None], number=[1, 2, 3, 4])
    output = cpu("zones", INPUT=source, DISTANCE=8, FIELD="owner")
    assert rows(output) == [["b", 1], [None, 2]]
    assert shapely.get_num_geometries(shapes(output)).tolist() == [2, 2]


def test_rows_without_an_area_are_kept_and_counted(cpu):
    output = cpu("zones", INPUT=points([ORIGIN, None, ORIGIN], number=[1, 2, 3]), DISTANCE=8)
    assert column(output, "number") == [1, 2, 3]
    assert [bool(zone) for zone in shapes(output)] == [True, False, False]
    assert "1 feature(s) have no location" in cpu.log
    assert "1 zone(s) are empty, such as that of feature 3" in cpu.log


def test_the_distance_and_the_tolerance_share_their_units(cpu):
    output = cpu("zones", INPUT=points([ORIGIN]), DISTANCE=2, TOLERANCE=0.02, UNITS=2)
    (zone,) = shapes(output)
    assert 1980 <= zone.boundary.distance(Point(ORIGIN)) < 1999


@pytest.mark.parametrize(
    ("crs", "spots"),
    [
        (WGS84, [(179, 65), (-179, 66), (178, 67)]),
        (MERCATOR, [(179, 65), (-179, 66), (178, 67)]),
        (ARCTIC, [(0, 89), (120, 88.5), (-100, 89)]),
    ],
)
def test_zones_are_in_true_metres(cpu, crs, spots):
    def true_zones_at(places):
        pairs = np.broadcast_arrays(*places.T[:, :, None], *np.transpose(spots)[:, None])
        return true_zone(answers.WGS84.inv(*pairs)[2], 2e5)

    source = layer([moved(Point(spot), WGS84, crs) for spot in spots], crs)
    found = shapes(cpu("zones", INPUT=source, DISTANCE=2e5, METHOD=2))
    to_map = Transformer.from_crs(WGS84, crs, always_xy=True).transform
    assert_true_on_ground(found, true_zones_at, 200, to_map)


def test_what_is_erased_may_have_another_crs(cpu):
    land = box(*ORIGIN, *(ORIGIN + 9000))
    erase = layer([moved(land, UTM, WGS84, 100)], WGS84)
    found = shapes(cpu("zones", INPUT=points([ORIGIN]), DISTANCE=5000, ERASE=erase))
    assert_coverage(found)
    assert found[0].area == pytest.approx(0.75 * np.pi * 5000**2, 2e-3)
    assert found[0].intersection(land).area < 10


def test_an_invalid_polygon_has_a_valid_zone(cpu):
    bow = shapely.Polygon(ORIGIN + np.array([[0, 0], [10, 10], [10, 0], [0, 10]]))
    (zone,) = shapes(cpu("zones", INPUT=layer([bow]), DISTANCE=2))
    assert zone.is_valid
    assert zone.area == pytest.approx(shapely.make_valid(bow).buffer(2, 64).area, 1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: {"INPUT": points([None])}, "has no geometry"),
        (lambda: {"INPUT": points([ORIGIN]), "DISTANCE": 0}, "above 0"),
        (lambda: {"INPUT": points([ORIGIN]), "FIELD": "owner"}, "owner"),
        (lambda: {"INPUT": points([ORIGIN]), "ERASE": points([ORIGIN])}, "must be polygons"),
        (lambda: {"INPUT": points([(0, 2e7)], MERCATOR), "DISTANCE": 9e5}, "this CRS can show"),
    ],
)
def test_mistakes_are_named(cpu, given, message):
    with pytest.raises(QgsProcessingException, match=message):
        cpu("zones", **given())


def test_an_empty_layer_erases_nothing(cpu):
    nothing = layer([shapely.box(0, 0, 1, 1)])
    nothing.dataProvider().truncate()
    found = cpu("zones", INPUT=points([(0, 0)]), DISTANCE=10, ERASE=nothing)
    assert "nothing is erased" in cpu.log
    assert shapes(found)[0].area == pytest.approx(np.pi * 100, rel=0.01)
