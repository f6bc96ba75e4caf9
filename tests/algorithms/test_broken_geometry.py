"""Empty parts, collapsed rings and mixed types crash nothing, and carried rows keep their shape."""

import json
import os
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
import shapely
from qgis.core import (
    Qgis,
    QgsFeature,
    QgsGeometry,
    QgsMemoryProviderUtils,
    QgsProcessingException,
)

from tests.support import broken_shapes as kinds
from tests.support import geometry_inputs
from tests.support.qgis_helpers import (
    UTM,
    algorithm,
    column,
    crs_of,
    layer_of,
    not_filtering,
    points,
    rows,
    saved,
    shapes,
    vector,
)

LINES = [kinds.LINE, kinds.MULTILINE, kinds.COMPOUND, kinds.MULTICURVE]
POLYGONS = [kinds.POLYGON, kinds.MULTIPOLYGON] * 2
POLYGONS += [kinds.CURVEPOLYGON, kinds.MULTISURFACE, kinds.POLYHEDRON, kinds.TIN]
KINDS = {"points": [kinds.POINT, kinds.MULTIPOINT], "lines": LINES, "polygons": POLYGONS}
KINDS["any"] = [*KINDS["points"], *LINES, *POLYGONS, kinds.COLLECTION]
COLLAPSED = "POLYGON ((5 5, 5 5, 5 5, 5 5), (1 1, 2 1, 2 2, 1 1))"
SQUARE = "POLYGON ((10 10, 30 10, 30 30, 10 30, 10 10))"
CARRYING = {
    "joinbynearest": lambda: {"INPUT_2": points([(0, 0)])},
    "nearbysummary": lambda: {"TARGET": points([(0, 0)])},
    "distancematrix": lambda: {"TARGET": points([(0, 0)]), "MATRIX_TYPE": 2},
    "kmeans": lambda: {"CLUSTERS": 1},
}


def geojson(path, *geometries):
    features = [
        {"type": "Feature", "properties": {"n": number}, "geometry": geometry}
        for number, geometry in enumerate(geometries)
    ]
    crs = {"type": "name", "properties": {"name": UTM}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return path


def from_wkt(path, *wkts):
    return geojson(path, *(shapely.from_wkt(wkt).__geo_interface__ for wkt in wkts))


def wkts_of(output):
    return [feature.geometry().asWkt() for feature in layer_of(output).getFeatures()]


def broken_layer(random, kind):
    dimensions = int(random.choice([0, 0, 0, 1, 2, 3]))
    fields, wkb_type = points([], z=[1.0], id=[1]).fields(), Qgis.WkbType(kind + 1000 * dimensions)
    layer = QgsMemoryProviderUtils.createMemoryLayer("broken", fields, wkb_type, crs_of(UTM))
    for row in range(random.integers(1, 7)):
        feature, shape = QgsFeature(fields), QgsGeometry()
        shape.fromWkb(kinds.broken(random, kind, dimensions, geometry_inputs.ORIGIN))
        feature.setGeometry(shape)
        feature.setAttributes([float(row), row])
        layer.dataProvider().addFeature(feature)
    return layer


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_SEEDS", 8))))
def test_every_input_gives_a_result_or_a_plain_message(tools, tmp_path, seed):
    random, results = np.random.default_rng(seed), 0
    slots = geometry_inputs.slots(tmp_path)
    for tool, name, taken, given in slots:
        given = given | {name: broken_layer(random, int(random.choice(KINDS[taken])))}
        if tool != "kmeans" and algorithm(tool).parameterDefinition("METHOD"):
            given["METHOD"] = int(random.choice([1, 2]))
        if tools.backend == "cpu":
            given["BACKEND"] = int(random.choice([2, 3]))
        try:
            output = tools(tool, context=not_filtering(), **given)
        except QgsProcessingException as error:
            assert "Traceback" not in str(error), (tool, name)
            continue
        results += 1
        if name == "INPUT" and tool in CARRYING and not wkts_of(given[name])[0].startswith("TIN"):
            kept = dict.fromkeys(wkts_of(output))  # A join repeats a row whose neighbours tie.
            assert list(kept) == list(dict.fromkeys(wkts_of(given[name]))), tool
    assert results > len(slots) / 2


@pytest.mark.parametrize("tool", CARRYING)
def test_a_point_and_then_a_multipolygon_with_an_empty_part(cpu, tmp_path, tool):
    triangle = [[[3, 3], [4, 3], [4, 4], [3, 3]]]
    path = geojson(
        tmp_path / "a.geojson",
        {"type": "Point", "coordinates": [1, 0]},
        {"type": "MultiPolygon", "coordinates": [[], triangle]},
    )
    found = cpu(tool, INPUT=path, **CARRYING[tool]())
    assert wkts_of(found) == wkts_of(path)
    if tool == "joinbynearest":
        assert column(found, "distance") == pytest.approx([1, np.hypot(3, 3)])


@pytest.mark.parametrize("backend", [2, 3])
def test_a_polygon_with_an_empty_ring_shrinks(cpu, backend):
    ring = np.array([(3, 3), (40, 3), (40, 40), (3, 3)], "<f8").tobytes()
    layer, feature, shape = vector("Polygon", []), QgsFeature(), QgsGeometry()
    shape.fromWkb(struct.pack("<BIII", 1, 3, 2, 4) + ring + struct.pack("<I", 0))
    feature.setGeometry(shape)
    layer.dataProvider().addFeature(feature)
    (found,) = shapes(cpu("buffer", INPUT=layer, DISTANCE=-1, BACKEND=backend))
    assert round(found.area) == 564


@pytest.mark.parametrize("output", ["memory:", "a.gpkg", "a.geojson", "a.sqlite"])
@pytest.mark.parametrize("tool", CARRYING)
def test_rows_of_mixed_kinds_keep_their_geometry(cpu, tmp_path, tool, output):
    wkts = SQUARE, "LINESTRING (0 0, 2 0, 2 2)", "POINT Z (1 2 3)", "MULTIPOINT (1 2, 3 4)"
    path = from_wkt(tmp_path / "mixed.geojson", *wkts)
    output = output if output == "memory:" else tmp_path / output
    assert wkts_of(cpu(tool, INPUT=path, OUTPUT=output, **CARRYING[tool]())) == wkts_of(path)


@pytest.mark.parametrize("output", ["memory:", "a.gpkg", "a.fgb", "a.shp"])
def test_a_later_row_keeps_its_parts_and_heights(cpu, tmp_path, output):
    wkts = "LINESTRING (0 0, 2 0)", "MULTILINESTRING Z ((0 0 5, 1 0 6), (4 4 7, 5 5 8))"
    path, given = from_wkt(tmp_path / "mixed.geojson", *wkts), CARRYING["kmeans"]()
    output = output if output == "memory:" else tmp_path / output
    first, second = shapes(cpu("kmeans", INPUT=path, OUTPUT=output, **given))
    assert first.equals(shapely.from_wkt(wkts[0])) and second.wkt == wkts[1]


def test_mixed_rows_keep_fields_of_every_type(cpu, tmp_path):
    path = from_wkt(tmp_path / "mixed.geojson", SQUARE, "LINESTRING (0 0, 2 0, 2 2)")
    values = {"fid": 7, "real": 0.1, "flag": True, "text": "Žďár", "day": "2020-02-29"}
    values |= {"moment": "2020-02-29T03:04:05.678Z", "map": {"a": [1, 2]}}
    collection = json.loads(path.read_text())
    for feature, own in zip(collection["features"], (values, {"fid": 9}), strict=True):
        feature["properties"] = own
    path.write_text(json.dumps(collection))
    assert rows(cpu("kmeans", INPUT=path, CLUSTERS=1), *values) == rows(path, *values)


def test_a_format_of_one_kind_refuses_mixed_rows(cpu, tmp_path):
    path = from_wkt(tmp_path / "mixed.geojson", SQUARE, "LINESTRING (0 0, 2 0, 2 2)")
    with pytest.raises(QgsProcessingException, match=r"mix LineString and Polygon.*GeoPackage"):
        cpu("kmeans", INPUT=path, CLUSTERS=1, OUTPUT=tmp_path / "a.shp")
    assert list(tmp_path.iterdir()) == [path]
    path = from_wkt(path, SQUARE, "POINT Z (1 2 3)")
    with pytest.raises(QgsProcessingException, match="mix PointZ and Polygon"):
        cpu("kmeans", INPUT=path, CLUSTERS=1, OUTPUT=tmp_path / "a.fgb")


def test_a_collapsed_shell_with_a_hole_is_counted(cpu):
    both, sound = vector("Polygon", [COLLAPSED, SQUARE]), vector("Polygon", [SQUARE])
    grid = {"INPUT": points([(0, 0)]), "EXTENT": "0,40,0,40", "PIXEL_SIZE": 2}
    expected = cpu.raster("distanceraster", MASK=sound, **grid).values
    np.testing.assert_array_equal(cpu.raster("distanceraster", MASK=both, **grid).values, expected)
    assert "1 feature(s) have invalid geometry" in cpu.log

    dot, _ = shapes(cpu("buffer", INPUT=both, DISTANCE=2, METHOD=2))
    assert "1 feature(s) have invalid geometry" in cpu.log
    assert dot.centroid.distance(shapely.Point(5, 5)) < 1e-3 and 12 < dot.area < 13


def test_parts_of_a_mask_that_overlap_do_not_cancel(cpu):
    parts = "((0 0, 20 0, 20 20, 0 20, 0 0)), ((10 -5, 40 -5, 40 25, 10 25, 10 -5))"
    grid = {"INPUT": points([(0, 0)]), "EXTENT": "0,40,0,20", "PIXEL_SIZE": 2}
    mask = vector("MultiPolygon", [f"MULTIPOLYGON ({parts})"])
    assert not np.isnan(cpu.raster("distanceraster", MASK=mask, **grid).values).any()


def test_a_road_with_collapsed_parts_is_driven(cpu):
    roads = vector("MultiLineString", ["MULTILINESTRING ((5 1), (2 1, 2 1), (0 0, 300 0))"])
    found = cpu("traffic", INPUT=roads, DENSITY=0.2, DURATION=30, context=not_filtering())
    assert min(column(found, "flow")) > 0
    assert shapely.length(shapes(found)).tolist() == [300, 300]


@pytest.mark.parametrize("backend", [2, 3])
def test_damaged_bytes_in_a_package_are_named(cpu, tmp_path, backend):
    path = saved(vector("Polygon", [SQUARE] * 3), tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            database.execute(f'DROP TRIGGER "{name}"')
        database.execute("UPDATE a SET geom = substr(geom, 1, length(geom) - 20) WHERE fid = 2")
    with pytest.raises(QgsProcessingException, match=r"feature 2 is damaged|Cannot read"):
        cpu("buffer", INPUT=path, BACKEND=backend)
