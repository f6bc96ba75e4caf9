"""Every geometry type that QGIS holds gives, in every input, what its plain twin gives."""

import numpy as np
import processing
import pytest
import shapely
from osgeo import gdal
from qgis.core import Qgis, QgsProcessingException, QgsProcessingFeatureSourceDefinition

from tests.support import answers
from tests.support.qgis_helpers import dem_file, not_filtering, points, rows, shapes, vector

LINE, SQUARE = "(5 5, 95 45)", "(0 0, 90 0, 90 90, 0 90, 0 0)"
FACES = "((0 0 1, 90 0 1, 90 90 1, 0 0 1)), ((0 0 1, 90 90 1, 0 90 1, 0 0 1))"
WALL = "((0 0 1, 90 0 1, 90 0 9, 0 0 1))"
LINES = {
    "CompoundCurve": f"COMPOUNDCURVE ({LINE})",
    "MultiCurve": f"MULTICURVE (COMPOUNDCURVE ({LINE}))",
    "LineStringZM": "LINESTRING ZM (5 5 1 2, 95 45 1 2)",
    "LineStringM": "LINESTRING M (5 5 2, 95 45 2)",
    "GeometryCollection": f"GEOMETRYCOLLECTION (COMPOUNDCURVE ({LINE}))",
}
POLYGONS = {
    "CurvePolygon": f"CURVEPOLYGON (COMPOUNDCURVE ({SQUARE}))",
    "MultiSurface": f"MULTISURFACE (CURVEPOLYGON ({SQUARE}))",
    "TINZ": f"TIN Z ({FACES}, {WALL})",
    "PolyhedralSurfaceZ": f"POLYHEDRALSURFACE Z ({FACES}, {WALL})",
}
GRID = {"FIELD": "z", "EXTENT": "-20,120,-20,120", "PIXEL_SIZE": 7}


@pytest.fixture(params=LINES | POLYGONS)
def twins(request, provider):
    kind = request.param
    plain = (
        ("LineString", f"LINESTRING {LINE}")
        if kind in LINES
        else ("Polygon", f"POLYGON ({SQUARE})")
    )
    return [vector(name, [wkt], z=[1.0]) for name, wkt in ((kind, (LINES | POLYGONS)[kind]), plain)]


def test_buffers(tools, twins):
    for tool, method in (("buffer", 1), ("buffer", 2), ("multiringbuffer", 1)):
        found, expected = (
            shapes(tools(tool, INPUT=layer, DISTANCE=10, METHOD=method)) for layer in twins
        )
        assert shapely.area(expected).min() > 1000
        assert shapely.hausdorff_distance(found, expected).max() < 1e-6


def test_samples_barriers_and_masks(cpu, twins):
    samples = points([(-9, 60), (40, 50), (110, 9)], z=[1.0, 5.0, 9.0])
    plain = cpu.raster("idw", INPUT=samples, **GRID).values
    is_area = twins[1].geometryType() == Qgis.GeometryType.Polygon
    for name in ["BARRIERS", *["MASK"] * is_area]:
        found, expected = (
            cpu.raster("idw", INPUT=samples, **GRID, **{name: layer}).values for layer in twins
        )
        np.testing.assert_allclose(found, expected)
        assert not np.allclose(found, plain)
    found, expected = (shapes(cpu("idwcrossvalidation", INPUT=layer, FIELD="z")) for layer in twins)
    assert {(p.x, p.y) for p in found} == {(p.x, p.y) for p in expected}


def test_clusters_keep_the_geometry_as_it_was(cpu, twins, tmp_path):
    found, expected = (
        cpu.results("kmeans", INPUT=layer, CLUSTERS=1, OUTPUT_CENTERS="memory:") for layer in twins
    )
    assert shapes(found["OUTPUT_CENTERS"])[0].distance(shapes(expected["OUTPUT_CENTERS"])[0]) < 1e-9
    before, after = (
        next(layer.getFeatures()).geometry().asWkt() for layer in (twins[0], found["OUTPUT"])
    )
    assert before == after
    stored = cpu("kmeans", INPUT=twins[0], CLUSTERS=1, OUTPUT=tmp_path / "a.gpkg")
    found, expected = (shapes(cpu("buffer", INPUT=layer)) for layer in (stored, twins[1]))
    assert shapely.hausdorff_distance(found, expected) < 1e-9


@pytest.mark.parametrize("kind", LINES)
def test_observers_along_a_line(cpu, tmp_path, kind):
    dem = dem_file(tmp_path / "dem.tif", answers.fractal(20, 20, 9), (-50, 10, 0, 150, 0, -10))
    twins = vector(kind, [LINES[kind]]), vector("LineString", [f"LINESTRING {LINE}"])
    found, expected = (cpu.raster("viewshed", INPUT=dem, OBSERVERS=layer).values for layer in twins)
    np.testing.assert_array_equal(found, expected)
    assert expected.max() > 5


def test_a_multipatch_shapefile(cpu, tmp_path):
    (source := tmp_path / "a.csv").write_text(f'WKT,n\n"{POLYGONS["TINZ"]}",1')
    options = ["-lco", "SHPT=MULTIPATCH", "-a_srs", "EPSG:32633"]
    gdal.VectorTranslate(str(tmp_path / "b.shp"), str(source), options=options).Close()
    (found,) = shapes(cpu("buffer", INPUT=tmp_path / "b.shp", DISTANCE=10))
    chord_error = 10 * (1 - np.cos(np.pi / 20))
    assert (
        found.hausdorff_distance(shapely.box(0, 0, 90, 90).buffer(10, quad_segs=99))
        < chord_error * 1.01
    )
    for ending in ("gpkg", "shp", "fgb"):
        kept = cpu("kmeans", INPUT=tmp_path / "b.shp", CLUSTERS=1, OUTPUT=tmp_path / f"c.{ending}")
        assert shapes(cpu("buffer", INPUT=kept, DISTANCE=10))[0].hausdorff_distance(found) < 1e-9


def test_arcs_are_buffered_as_qgis_buffers_them(cpu):
    arcs = vector(
        "CompoundCurve", ["COMPOUNDCURVE (CIRCULARSTRING (0 0, 50 50, 100 0), (100 0, 150 9))"]
    )
    given = {"INPUT": arcs, "DISTANCE": 10, "OUTPUT": "memory:"}
    (found,), (expected,) = (
        shapes(cpu("buffer", **given)),
        shapes(processing.run("native:buffer", given)["OUTPUT"]),
    )
    assert found.symmetric_difference(expected).area < 1e-9 * expected.area


@pytest.mark.parametrize(
    ("collapsed", "twin"),
    [
        ("POLYGON ((24.9 60.1, 24.901 60.1, 24.9 60.1))", "LINESTRING (24.9 60.1, 24.901 60.1)"),
        (
            "POLYGON ((24.9 60.1, 24.901 60.1, 24.902 60.1, 24.9 60.1))",
            "LINESTRING (24.9 60.1, 24.902 60.1)",
        ),
        ("POLYGON ((24.9 60.1, 24.9 60.1, 24.9 60.1, 24.9 60.1))", "POINT (24.9 60.1)"),
    ],
)
def test_a_collapsed_polygon_gets_the_buffer_of_what_is_left(tools, collapsed, twin):
    (found,) = shapes(
        tools("buffer", INPUT=vector("Polygon", [collapsed], "EPSG:4326"), DISTANCE=5)
    )
    assert not found.is_empty
    answers.assert_geodesic_buffer(found, shapely.from_wkt(twin), 5)


@pytest.mark.parametrize("tool", ["buffer", "multiringbuffer"])
def test_invalid_geometry_stops_a_buffer_only_if_the_input_itself_says_so(cpu, tmp_path, tool):
    wkts = ["POLYGON ((0 0, 9 9, 9 0, 0 9, 0 0))", f"POLYGON ({SQUARE})"]
    layer = vector("Polygon", wkts, n=[1, 2])
    assert [row[0] for row in rows(cpu(tool, INPUT=layer))] == [1, 2]
    assert "1 feature(s) have invalid geometry and were mended first" in cpu.log

    path = cpu(
        "kmeans", INPUT=layer, CLUSTERS=1, OUTPUT=tmp_path / "a.gpkg", context=not_filtering()
    )
    source = QgsProcessingFeatureSourceDefinition(path)
    source.flags = Qgis.ProcessingFeatureSourceDefinitionFlag.OverrideDefaultGeometryCheck
    source.geometryCheck = Qgis.InvalidGeometryCheck.SkipInvalid
    assert rows(cpu(tool, INPUT=source), "n") == [[2]]
    source.geometryCheck = Qgis.InvalidGeometryCheck.AbortOnInvalid
    with pytest.raises(QgsProcessingException, match="feature 1 has invalid geometry"):
        cpu(tool, INPUT=source)
