import re

import numpy as np
import processing
import pytest
import shapely
from pyproj import Transformer
from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
)

from tests.support import answers
from tests.support.qgis_helpers import column, layer_of, points, rows, saved, shapes, vector

LAYERS = {
    "Point": ["POINT (0 0)", None, "POINT (5 1)", "POINT (90 90)"],
    "PointZM": ["POINT ZM (0 0 1 2)", "POINT ZM (3 3 4 5)"],
    "MultiPoint": ["MULTIPOINT ((0 0))", "MULTIPOINT ((20 0), (22 1), (60 60))"],
    "LineStringZ": [
        "LINESTRING Z (0 0 1, 20 5 2, 22 30 3)",
        "LINESTRING Z (50 0 0, 80 0 0, 80 30 0, 50 30 0, 50 0 0)",
    ],
    "MultiPolygonM": [
        "MULTIPOLYGON M (((0 0 1, 40 0 1, 40 40 1, 0 0 1), (20 5 1, 35 5 1, 35 20 1, 20 5 1)))",
        "MULTIPOLYGON M (((60 0 1, 62 0 1, 62 2 1, 60 0 1)), ((90 0 1, 120 0 1, 99 30 1, 90 0 1)))",
    ],
    "CompoundCurve": ["COMPOUNDCURVE (CIRCULARSTRING (0 0, 10 10, 20 0), (20 0, 40 -9))"],
    "CurvePolygon": ["CURVEPOLYGON (CIRCULARSTRING (0 0, 20 20, 40 0, 20 -20, 0 0))"],
    "GeometryCollection": [
        "GEOMETRYCOLLECTION (POINT (0 0), LINESTRING (9 9, 30 9), POLYGON ((50 0, 90 0, 90 40, 50 "
        "0)))"
    ],
}


def sample(kind):
    count = len(LAYERS[kind])
    return vector(kind, LAYERS[kind], name=list("abcd"[:count]), size=[2.5, 4.0, 1.0, 3.0][:count])


def assert_same_layer(ours, native):
    assert ours.wkbType() == native.wkbType() and ours.crs() == native.crs()
    assert ours.fields().names() == native.fields().names() and rows(ours) == rows(native)
    for found, expected in zip(shapes(ours), shapes(native), strict=True):
        assert (found is None) == (expected is None)
        assert found is None or found.symmetric_difference(expected).area <= 1e-9 * expected.area


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"DISTANCE": -3},
        {"DISTANCE": 0},
        {"DISTANCE": 3, "SEGMENTS": 12, "END_CAP_STYLE": 1, "JOIN_STYLE": 2},
        {"DISTANCE": 3, "END_CAP_STYLE": 2, "JOIN_STYLE": 1, "MITER_LIMIT": 1.5},
        {"DISTANCE": QgsProperty.fromField("size")},
        {"DISTANCE": QgsProperty.fromExpression('"size" * 2 + $id')},
        {"DISSOLVE": True},
        {"DISTANCE": 2, "SEPARATE_DISJOINT": True},
    ],
    ids=lambda given: ",".join(given),
)
def test_planar_buffers_equal_qgis_own(tools, kind, given):
    given = {"INPUT": sample(kind), **given}
    native = processing.run("native:buffer", given | {"OUTPUT": "memory:"})["OUTPUT"]
    assert_same_layer(tools("buffer", **given), native)


@pytest.mark.parametrize("side", [0, 1])
def test_one_side_equals_qgis_own_but_for_a_closed_line(cpu, side):
    given = {"INPUT": sample("LineStringZ"), "DISTANCE": 3, "SEGMENTS": 8}
    native = processing.run(
        "native:singlesidedbuffer", given | {"SIDE": side, "OUTPUT": "memory:"}
    )["OUTPUT"]
    bent, closed = shapes(cpu("buffer", **given, SIDE=side + 1))
    answers.assert_same_areas([bent], shapes(native)[:1])
    square = shapely.box(50, 0, 80, 30)
    answers.assert_same_areas([closed], [square ^ square.buffer(3 if side else -3, quad_segs=8)])


def test_outside_only_leaves_out_the_polygon(cpu):
    square = vector("Polygon", ["POLYGON ((0 0, 10 0, 10 10, 0 10, 0 0))"])
    areas = [
        shapes(cpu("buffer", INPUT=square, DISTANCE=d, JOIN_STYLE=1, SIDE=3))[0].area
        for d in (1, -1)
    ]
    assert areas == [144 - 100, 100 - 64]


@pytest.mark.parametrize("memory_mb", ["2048", "1"])
def test_dissolving_by_fields_and_keeping_parts_apart(tools, monkeypatch, memory_mb):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", memory_mb)
    spots = np.random.default_rng(0).uniform(0, 900, (1500, 2))
    kinds = ["b", None, "a"] * 500
    given = {"INPUT": points(spots, kind=kinds, n=list(range(1500))), "DISSOLVE_FIELDS": ["kind"]}
    expected = [
        shapely.union_all(shapely.buffer(shapely.points(spots[i::3]), 10, quad_segs=5))
        for i in range(3)
    ]

    dissolved = tools("buffer", **given)
    assert rows(dissolved) == [["b", 0], [None, 1], ["a", 2]]
    np.testing.assert_allclose(shapely.area(shapes(dissolved)), shapely.area(expected))
    apart = tools("buffer", **given, SEPARATE_DISJOINT=True)
    assert apart.featureCount() == shapely.get_num_geometries(expected).sum()


def test_no_features_give_an_empty_layer(tools, tmp_path):
    assert (
        layer_of(
            tools("buffer", INPUT=points([]), DISSOLVE=True, OUTPUT=tmp_path / "a.gpkg")
        ).featureCount()
        == 0
    )


def test_degrees_are_buffered_in_metres(tools):
    [circle] = shapes(tools("buffer", INPUT=points([(10, 50)], "EPSG:4326"), DISTANCE=500))
    np.testing.assert_allclose(
        answers.distances([[10, 50]], shapely.get_coordinates(circle), "geodesic"), 500, 0, 1e-3
    )
    assert (
        "geodesic. Distances are metres on the ground" in tools.log
        and "For degrees" not in tools.log
    )
    tools("buffer", INPUT=points([(10, 50)], "EPSG:4326"), DISTANCE=2)
    assert "For degrees" in tools.log


def reprojected(shape, source, target, step):
    transformer = Transformer.from_crs(source, target, always_xy=True)
    return shapely.transform(
        shapely.segmentize(shape, step), lambda xy: np.column_stack(transformer.transform(*xy.T))
    )


@pytest.mark.parametrize(
    ("crs", "lonlat", "metres", "parts"),
    [
        ("EPSG:3857", (122, 50), 500e3, 1),
        ("EPSG:3857", (10, 40), 300, 1),
        ("EPSG:3857", (179, 60), 500e3, 2),
        ("EPSG:3832", (179, -17), 500e3, 1),
        ("EPSG:3832", (-31, 0), 500e3, 2),
        ("EPSG:3031", (100, -85), 2000e3, 1),
        ("EPSG:8857", (-178, 40), 900e3, 2),
        ("EPSG:32660", (179.9, -30), 80e3, 1),
        ("EPSG:2253", (-84, 42), 5e3, 1),
    ],
)
@pytest.mark.parametrize("is_line", [False, True])
def test_geodesic_buffers_are_true_in_any_crs(tools, crs, lonlat, metres, parts, is_line):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(*lonlat)
    shape = shapely.LineString([(x, y), (x, y - metres)]) if is_line else shapely.Point(x, y)
    [result] = shapes(
        tools(
            "buffer",
            INPUT=vector(shape.geom_type, [shape.wkt], crs),
            DISTANCE=metres,
            METHOD=2,
            SEGMENTS=12,
        )
    )
    assert result.is_valid and len(result.geoms) == parts and result.contains(shape)

    edge = shapely.get_coordinates(reprojected(result.boundary, crs, 4326, metres / 50))
    seam = {"EPSG:3832": -30}.get(crs, 180)
    edge = edge[np.abs((edge[:, 0] - seam + 180) % 360 - 180) > 0.02] if parts == 2 else edge
    measured = (
        answers.ground_distance(
            edge, shapely.get_coordinates(reprojected(shape, crs, 4326, metres / 200))
        )
        / metres
    )
    assert measured.min() > np.cos(np.pi / 48) - 1e-3 and measured.max() < 1.001


def test_another_body_and_another_angular_unit(cpu):
    [circle] = shapes(
        cpu("buffer", INPUT=points([(0, 0)], "IAU_2015:49900"), DISTANCE=100, UNITS=2)
    )
    assert circle.bounds[3] == pytest.approx(np.degrees(100e3 / 3_396_190))
    [circle] = shapes(cpu("buffer", INPUT=points([(0, 0)], "EPSG:4807"), DISTANCE=1000))
    assert circle.bounds[2] == pytest.approx(1000 / 6_378_249.2 * 200 / np.pi)


@pytest.mark.parametrize(
    ("crs", "point", "metres"),
    [
        ("EPSG:3857", (0, 1.5e7), 3e6),
        ("EPSG:3413", (0, -3e7), 9e6),
        ("EPSG:32633", (5e5, 0), 1.2e7),
    ],
)
def test_a_buffer_the_crs_cannot_hold_suggests_wgs84(cpu, crs, point, metres):
    with pytest.raises(QgsProcessingException, match="EPSG:4326"):
        cpu("buffer", INPUT=points([point], crs), DISTANCE=metres, METHOD=2)


def test_mercator_is_geodesic_unless_planar_is_asked_for_and_then_warns(cpu):
    layer = points([(13_580_978, 6_446_276)], "EPSG:3857")
    assert shapes(cpu("buffer", INPUT=layer, DISTANCE=500e3))[0].bounds[2] - 13_580_978 > 770e3
    cpu("buffer", INPUT=layer, DISTANCE=500e3, METHOD=1)
    assert "stretches or shrinks distances here by up to 55" in cpu.log


@pytest.mark.parametrize("dissolve", [False, True])
def test_the_antimeridian_cuts_a_buffer_in_two(tools, dissolve):
    [result] = shapes(
        tools("buffer", INPUT=points([(179.95, 45)], "EPSG:4326"), DISTANCE=10e3, DISSOLVE=dissolve)
    )
    assert result.is_valid and len(result.geoms) == 2 and result.bounds[::2] == (-180, 180)


@pytest.mark.parametrize(
    ("units", "feet"), [(0, 3), (1, 3 / 0.3048), (3, 3), (4, 3 * 5280), (5, 3 * 1852 / 0.3048)]
)
def test_units(cpu, units, feet):
    [circle] = shapes(
        cpu("buffer", INPUT=points([(13e6, 3e5)], "EPSG:2253"), DISTANCE=3, UNITS=units)
    )
    assert circle.bounds[2] - 13e6 == pytest.approx(feet)


def test_a_null_distance_takes_the_default_with_a_warning(cpu):
    layer = points([(0, 0), (0, 0), (0, 0)], d=["2", None, "wide"])
    assert shapely.bounds(shapes(cpu("buffer", INPUT=layer, DISTANCE=QgsProperty.fromField("d"))))[
        :, 2
    ].tolist() == [2, 10, 10]
    assert "2 feature(s) have NULL" in cpu.log and "'wide'" in cpu.log
    assert """coalesce(nullif(trim("d"), ''), 20)""" in cpu.log


@pytest.mark.parametrize("widths", [[1.125, None, None], ["1.125", None, " "]])
def test_the_advice_for_blank_distances_can_be_pasted(cpu, widths):
    layer = points([(0, 0)] * 3, width=widths)
    cpu("buffer", INPUT=layer, DISTANCE=QgsProperty.fromField("width"))
    advised = QgsProperty.fromExpression(re.search(r"coalesce\(.*\)", cpu.log)[0])
    found = shapes(cpu("buffer", INPUT=layer, DISTANCE=advised))
    assert shapely.bounds(found)[:, 2].tolist() == [1.125, 20, 20]


def test_text_from_an_expression_is_reported_as_the_expressions(cpu):
    layer = points([(0, 0)] * 4, d=["2", None, " ", "wide"])
    given = QgsProperty.fromExpression("coalesce(nullif(trim(d), ''), 7)")
    found = shapes(cpu("buffer", INPUT=layer, DISTANCE=given))
    assert shapely.bounds(found)[:, 2].tolist() == [2, 7, 7, 10]
    assert "The expression for 'Distance" in cpu.log and "'wide'" in cpu.log


@pytest.mark.parametrize("suffix", [None, ".gpkg"])
def test_invalid_geometry_follows_the_policy(cpu, tmp_path, suffix):
    layer = vector(
        "Polygon",
        ["POLYGON ((0 0, 9 0, 9 9, 0 0))", "POLYGON ((0 0, 9 9, 9 0, 0 9, 0 0))", None],
        n=[1, 2, 3],
    )
    layer, context = (
        saved(layer, tmp_path / f"a{suffix}") if suffix else layer,
        QgsProcessingContext(),
    )

    def under(policy, given=layer):
        context.setInvalidGeometryCheck(policy)
        return column(cpu("buffer", INPUT=given, context=context), "n")

    assert under(Qgis.InvalidGeometryCheck.NoCheck) == [1, 2, 3]
    assert (
        "1 feature(s) have no geometry" in cpu.log
        and "1 feature(s) have invalid geometry" in cpu.log
    )
    assert under(Qgis.InvalidGeometryCheck.SkipInvalid) == [1, 3]
    assert "1 feature(s) have invalid geometry and were skipped" in cpu.log
    assert under(Qgis.InvalidGeometryCheck.AbortOnInvalid) == [1, 2, 3]
    assert "1 feature(s) have invalid geometry and were mended" in cpu.log

    stopping = QgsProcessingFeatureSourceDefinition(
        layer if suffix else context.temporaryLayerStore().addMapLayer(layer).id(),
        flags=Qgis.ProcessingFeatureSourceDefinitionFlag.OverrideDefaultGeometryCheck,
        geometryCheck=Qgis.InvalidGeometryCheck.AbortOnInvalid,
    )
    with pytest.raises(
        QgsProcessingException, match=r"feature 2 has invalid geometry .*Fix geometries"
    ):
        under(Qgis.InvalidGeometryCheck.NoCheck, stopping)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("PointZM", {"RINGS": 3, "DISTANCE": 2}),
        (
            "LineStringZ",
            {"RINGS": QgsProperty.fromField("size"), "DISTANCE": QgsProperty.fromField("size")},
        ),
        ("MultiPolygonM", {"RINGS": 2, "DISTANCE": 1.5}),
        ("MultiPolygonM", {"RINGS": 3, "DISTANCE": -1}),
    ],
)
def test_rings_equal_qgis_own(tools, kind, given):
    given = {"INPUT": sample(kind), **given}
    native = processing.run("native:multiringconstantbuffer", given | {"OUTPUT": "memory:"})[
        "OUTPUT"
    ]
    assert_same_layer(tools("multiringbuffer", **given), native)


def test_listed_geodesic_rings_keep_every_row(tools):
    rings = tools(
        "multiringbuffer",
        INPUT=points([(179.99, 0), None], "EPSG:4326", n=[1, 2]),
        DISTANCES="5, 1, 2.5",
        UNITS=2,
    )
    assert rows(rings) == [
        [n, ring, far] for n in (1, 2) for ring, far in ((1, 1), (2, 2.5), (3, 5))
    ]
    areas = [
        abs(answers.WGS84.geometry_area_perimeter(shapely.normalize(shape))[0])
        for shape in shapes(rings)[:3]
    ]
    np.testing.assert_allclose(areas, np.pi * 1e6 * np.diff(np.square([0, 1, 2.5, 5])), 1e-3)


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326"])
@pytest.mark.parametrize("fineness", [{"SEGMENTS": 2}, {"TOLERANCE": 0.5}], ids=str)
def test_rings_round_points_are_what_their_circles_leave(tools, crs, fineness):
    """Some of the circles nearly touch, and one in degrees crosses the antimeridian."""
    places = [(179.995, 10), (12, 60)] if crs == "EPSG:4326" else [(5e5, 5e6), (6e5, 4e6)]
    radii = [3, 100, 100.01, 101, 400, 900]
    given = {"INPUT": points(places, crs), **fineness}
    rings = shapes(tools("multiringbuffer", DISTANCES="; ".join(map(str, radii)), **given))
    discs = np.array([shapes(tools("buffer", DISTANCE=radius, **given)) for radius in radii]).T
    rings = np.reshape(rings, discs.shape)
    expected = np.column_stack([discs[:, 0], shapely.difference(discs[:, 1:], discs[:, :-1])])
    assert shapely.is_valid(rings).all()
    differences = shapely.area(shapely.symmetric_difference(rings, expected))
    assert (differences < 1e-6 * shapely.area(discs)).all()
    for part in shapely.get_parts(rings.ravel()):
        assert all(hole.is_ccw != part.exterior.is_ccw for hole in part.interiors)


def test_a_field_that_had_to_be_renamed_is_warned_of(cpu):
    output = cpu("multiringbuffer", INPUT=points([(0, 0)], distance=[7.0]))
    assert rows(output, "distance", "distance_2") == [[7, 1]]
    assert "The new values are in distance_2" in cpu.log and "ringId" not in cpu.log
