"""Bulk reading and writing give what QgsFeature does."""

import json

import numpy as np
import processing
import pytest
from osgeo import gdal
from osgeo_utils.samples import validate_gpkg
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerJoinInfo,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType, Qt, QTime

from tests.support.qgis_helpers import (
    UTM,
    column,
    layer_of,
    points,
    require_driver,
    rows,
    saved,
    shapes,
    vector,
)

T = QMetaType.Type
PLAIN = {
    "int": (T.Int, [-7, 2**31 - 1]),
    "long": (T.LongLong, [2**53 + 1, 0]),
    "real": (T.Double, [0.1, -1e15]),
    "flag": (T.Bool, [True, False]),
    "tëxt": (T.QString, ["Žluťoučký 北京 'q'", 'a"b']),
    "day": (T.QDate, [QDate(1969, 12, 31), QDate(2030, 2, 1)]),
}
RICH = {
    "moment": (T.QDateTime, [QDateTime(QDate(2020, 1, 2), QTime(3, 4, 5, 6), Qt.TimeSpec.UTC)] * 2),
    "clock": (T.QTime, [QTime(1, 2, 3), QTime(23, 59)]),
    "blob": (T.QByteArray, [QByteArray(b"\0\1"), QByteArray(b"z")]),
    "map": (T.QVariantMap, [{"a": 1}, {"b": [1, 2]}]),
    "list": (T.QStringList, [["a", "b"], ["c", "d"]]),
}


def typed_layer(columns):
    layer = QgsVectorLayer(f"Point?crs={UTM}", "typed", "memory")
    layer.dataProvider().addAttributes(
        [QgsField(name, kind) for name, (kind, _) in columns.items()]
    )
    layer.updateFields()
    for row in range(3):
        feature = QgsFeature(layer.fields())
        feature.setAttributes([[*values, None][row] for _, values in columns.values()])
        feature.setGeometry(QgsGeometry.fromWkt(f"POINT ({row} 0)"))
        assert layer.dataProvider().addFeature(feature)
    return layer


def describe(output):
    layer = layer_of(output)
    return (
        [(field.name(), field.type()) for field in layer.fields()],
        rows(layer),
        layer.crs(),
        layer.wkbType(),
    )


FORMATS = [None, "gpkg", "shp", "fgb", "csv", "parquet", "geojson"]
BULK = FORMATS[1:-1]


@pytest.fixture(params=["bulk", "features"])
def cpu(request, cpu, monkeypatch):
    """Every test here runs over both paths."""
    cpu.is_bulk = request.param == "bulk"
    if not cpu.is_bulk:
        monkeypatch.setattr("gpu_geoproc.layers.origin._COLUMNAR_FORMATS", ())
        monkeypatch.setattr("gpu_geoproc.layers.vector.bulk.writer.FORMATS", ())
    return cpu


def stored(layer, path):
    """Save a layer with its rows in their own order, and with geometry in a CSV file too."""
    options = {".csv": "GEOMETRY=AS_WKT;CREATE_CSVT=YES", ".fgb": "SPATIAL_INDEX=NO"}
    given = {"INPUT": layer, "OUTPUT": str(path), "LAYER_OPTIONS": options.get(path.suffix, "")}
    return processing.run("native:savefeatures", given)["OUTPUT"]


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("columns", [PLAIN, PLAIN | RICH], ids=["plain", "rich"])
def test_attributes_come_through_as_in_qgis_own_buffer(cpu, tmp_path, source, target, columns):
    if "parquet" in (source, target) and not gdal.GetDriverByName("Parquet"):
        pytest.skip("this GDAL has no Parquet")
    # Before 3.44, QGIS's own tool cannot copy these from a GeoPackage to memory.
    is_old = Qgis.versionInt() < 34400 and (source, target) == ("gpkg", None)
    if {source, target} - {None, "gpkg"} or is_old:
        columns = {n: entry for n, entry in columns.items() if n not in ("blob", "map", "list")}
    if source == "fgb" and "moment" not in columns:  # It would turn a date into a moment.
        columns = {n: entry for n, entry in columns.items() if n != "day"}
    # QGIS's own tool loses a time of day in the one, and a moment's time zone in the other.
    moments = ["moment", "day"] if source == "fgb" else ["moment"]
    lost = {"fgb": ["clock"], "shp": moments}.get(target, [])
    layer = typed_layer({n: entry for n, entry in columns.items() if n not in lost})
    layer = stored(layer, tmp_path / f"in.{source}") if source else layer
    ours, theirs = (str(tmp_path / f"{n}.{target}") if target else "memory:" for n in ("a", "b"))
    if (source, target) == ("shp", "parquet"):  # QGIS's own tool hangs on this.
        theirs = "memory:"
    expected = describe(
        processing.run("native:buffer", {"INPUT": layer, "OUTPUT": theirs})["OUTPUT"]
    )
    found = describe(cpu("buffer", INPUT=layer, OUTPUT=ours))
    assert (found[0], *found[2:]) == (expected[0], *expected[2:])
    assert sorted(found[1], key=repr) == sorted(expected[1], key=repr)
    assert found[1] == expected[1] or target == "fgb"  # There QGIS lets the index reorder rows.
    if "moment" not in columns:
        is_known = source not in (None, "csv")  # A CSV file's dates cannot be checked.
        assert ("read from its file in bulk" in cpu.log) == (cpu.is_bulk and is_known)
        assert ("row(s) in bulk" in cpu.log) == (cpu.is_bulk and target in BULK)


GEOMETRIES = {
    "Point": ["POINT (1 2)", "POINT EMPTY", "POINT (-3 4)"],
    "PointZM": ["POINT ZM (1 2 3 4)", "POINT ZM (5 6 7 8)"],
    "MultiPoint": ["MULTIPOINT ((1 2), (9 -2))", "MULTIPOINT ((0 0))", "POINT (5 5)"],
    "LineStringM": ["LINESTRING M (0 0 9, 4 5 99)", "LINESTRING M (1 1 0, 2 -2 0, 7 3 0)"],
    "Polygon25D": ["POLYGON Z ((0 0 1, 9 0 1, 0 9 1, 0 0 1), (1 1 1, 2 1 1, 1 2 1, 1 1 1))"],
    "MultiPolygon": ["POLYGON ((0 0, 3 0, 0 3, 0 0))", "MULTIPOLYGON EMPTY"],
    "CompoundCurve": ["COMPOUNDCURVE (CIRCULARSTRING (0 0, 3 1, 4 0))"],
}


@pytest.mark.parametrize("kind", GEOMETRIES)
@pytest.mark.parametrize("target", ["gpkg", "fgb"])
def test_geometry_and_order_come_through(cpu, tmp_path, kind, target):
    wkts = [*GEOMETRIES[kind], None]
    layer = vector(kind, wkts, n=list(range(len(wkts))))
    output = layer_of(cpu("kmeans", INPUT=layer, FIELDS=["n"], OUTPUT=tmp_path / f"a.{target}"))
    assert column(output, "n") == list(range(len(wkts)))
    for given, written in zip(layer.getFeatures(), output.getFeatures(), strict=True):
        if given.geometry().isEmpty():
            assert written.geometry().isEmpty()
        else:
            [expected] = given.geometry().coerceToType(output.wkbType())
            assert written.geometry().asWkt() == expected.asWkt()
    # In FlatGeobuf, GDAL takes a row without geometry to lie at 0, 0.
    assert output.extent() == layer.extent() or target == "fgb"


@pytest.mark.parametrize("count", [0, 1, 51, 52, 2700, 9000])
def test_a_geopackage_is_valid_and_its_index_finds_and_follows_rows(
    cpu, tmp_path, monkeypatch, count
):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    centres = np.random.default_rng(count).uniform(5e6, 5e6 + 999, (count, 2))
    path = cpu("buffer", INPUT=points(centres), DISTANCE=3, OUTPUT=tmp_path / "a.gpkg")
    assert not validate_gpkg.check(path, abort_at_first_error=False, extra_checks=True)

    def near(low, high):
        request = QgsFeatureRequest(QgsRectangle(low, low, high, high))
        return sorted(feature.id() for feature in layer.getFeatures(request))

    layer = layer_of(path)
    found, away = set(near(5e6 + 200, 5e6 + 400)), np.abs(centres - 5e6 - 300).max(axis=1)
    assert set(np.flatnonzero(away <= 100) + 1) <= found <= set(np.flatnonzero(away <= 104) + 1)
    assert layer.featureCount() == count

    added = QgsFeature(layer.fields())
    added.setGeometry(QgsGeometry.fromWkt("MULTIPOLYGON (((0 0, 1 0, 0 1, 0 0)))"))
    assert layer.dataProvider().deleteFeatures(list(found))
    assert layer.dataProvider().addFeature(added)
    assert near(5e6 + 200, 5e6 + 400) == [] and near(0, 1) == [count + 1]
    with (
        gdal.OpenEx(path) as dataset,
        dataset.ExecuteSQL("SELECT rtreecheck('rtree_a_geom')") as row,
    ):
        assert row.GetNextFeature()[0] == "ok"


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_legacy_encoding(cpu, tmp_path, is_declared):
    path = saved(points([(0, 0)], name=["Plze#"]), tmp_path / "old.shp")
    table, declaration = tmp_path / "old.dbf", tmp_path / "old.cpg"
    table.write_bytes(table.read_bytes().replace(b"Plze#", "Plzeň".encode("cp1250")))
    declaration.write_text("1250") if is_declared else declaration.unlink()
    layer = QgsVectorLayer(path)
    if not is_declared:
        layer.setProviderEncoding("windows-1250")
    assert column(cpu("buffer", INPUT=layer), "name") == ["Plzeň"]


@pytest.mark.parametrize(
    "change", ["none", "selection", "limit", "filter", "subset", "edit", "virtual", "join", "crs"]
)
def test_what_the_file_does_not_hold_is_honoured(cpu, tmp_path, qgis_new_project, change):
    project = QgsProject.instance()
    given = layer = project.addMapLayer(
        QgsVectorLayer(saved(points([(0, 0), (5, 5), (9, 9)], n=[1, 2, 3]), tmp_path / "a.gpkg"))
    )
    if change in ("selection", "limit", "filter"):
        layer.selectByIds([2])
        given = QgsProcessingFeatureSourceDefinition(
            layer.id(), change == "selection", 2 if change == "limit" else -1
        )
        given.filterExpression = "n > 1" if change == "filter" else ""
    elif change == "subset":
        layer.setSubsetString("n < 3")
    elif change == "edit":
        assert (
            layer.startEditing() and layer.changeAttributeValue(1, 1, 99) and layer.deleteFeature(2)
        )
    elif change == "virtual":
        layer.addExpressionField("n * 2", QgsField("twice", T.Int))
    elif change == "join":
        join = QgsVectorLayerJoinInfo()
        join.setJoinLayer(project.addMapLayer(points([None], n=[2], label=["two"])))
        join.setJoinFieldName("n")
        join.setTargetFieldName("n")
        assert layer.addJoin(join)
    elif change == "crs":
        layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32610"))
    expected = describe(
        processing.run("native:buffer", {"INPUT": given, "OUTPUT": "memory:"})["OUTPUT"]
    )
    assert describe(cpu("buffer", INPUT=given)) == expected
    assert ("from its file in bulk" in cpu.log) == (
        cpu.is_bulk and change not in ("edit", "virtual", "join")
    )
    layer.rollBack()


@pytest.mark.parametrize("fids", [(T.Int, [5, 5]), (T.QString, ["a", "b"]), (T.Double, [1.5, 1.5])])
@pytest.mark.parametrize("named", [False, True])
def test_rows_that_share_a_fid_are_all_written(cpu, tmp_path, fids, named):
    output = f"ogr:dbname='{tmp_path}/a.gpkg' table=\"x\" (geom)" if named else tmp_path / "a.gpkg"
    assert column(cpu("buffer", INPUT=typed_layer({"fid": fids}), OUTPUT=output), "fid") == [
        *fids[1],
        None,
    ]


def test_a_geopackages_own_key_is_kept_or_renumbered(cpu, tmp_path):
    source = saved(points([(0, 0), (50, 0)], fid=[7, 40]), tmp_path / "in.gpkg")
    assert rows(cpu("buffer", INPUT=source, OUTPUT=tmp_path / "a.gpkg")) == [[7], [40]]
    assert column(
        cpu("multiringbuffer", INPUT=source, RINGS=2, OUTPUT=tmp_path / "b.gpkg"), "fid"
    ) == [1, 2, 3, 4]


def test_keys_that_count_up_for_some_batches_and_then_jump(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    keys = [*range(1, 301), 9000, *range(302, 700)]
    source = points([(key, 0) for key in keys], fid=keys)
    output = cpu("buffer", INPUT=source, OUTPUT=tmp_path / "a.gpkg")
    assert column(output, "fid") == sorted(keys)
    assert [round(shape.centroid.x) for shape in shapes(output)] == sorted(keys)


def test_a_named_layer_leaves_the_packages_others_alone(cpu, tmp_path):
    package = saved(points([(0, 0)], n=[1]), tmp_path / "all.gpkg")
    for distance in (3, 4):
        output = cpu(
            "buffer",
            INPUT=f"{package}|layername=all",
            DISTANCE=distance,
            OUTPUT=f"ogr:dbname='{package}' table=\"zóna 1\" (geom)",
        )
        assert [shape.bounds[2] for shape in shapes(output)] == [distance]
    assert column(f"{package}|layername=all", "n") == [1]


@pytest.mark.parametrize("name", ["OGC_FID", "wkb_geometry", "geometry", "geom", "Z", ""])
@pytest.mark.parametrize("ending", ["fgb", "parquet"])
def test_awkward_field_names_keep_their_values(cpu, tmp_path, name, ending):
    if ending == "parquet":
        require_driver("Parquet")
    feature = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}}
    feature["properties"] = {name: 7, "z": 0.5, "w": "x"}
    (source := tmp_path / "in.geojson").write_text(json.dumps(feature))
    for step in ("a", "b"):
        source = cpu("buffer", INPUT=source, OUTPUT=tmp_path / f"{step}.{ending}")
        assert rows(source) == [[7, 0.5, "x"]]


def altered_package(tmp_path, *statements):
    path = saved(points([(0, 0), (10, 0), (40, 0)], day=["a"] * 3), tmp_path / "a.gpkg")
    with gdal.OpenEx(path, gdal.OF_UPDATE) as dataset:
        for statement in statements:
            dataset.ExecuteSQL(statement)
    return path


def test_malformed_dates_are_null(cpu, tmp_path):
    update = "UPDATE a SET d = CASE fid WHEN 1 THEN '' WHEN 2 THEN 'soon' ELSE '2020-01-02' END"
    path = altered_package(tmp_path, "ALTER TABLE a ADD d DATE", update)
    assert column(cpu("buffer", INPUT=path), "d") == [None, None, QDate(2020, 1, 2)]


def test_a_view_without_a_key(cpu, tmp_path):
    path = altered_package(
        tmp_path,
        "CREATE VIEW v AS SELECT geom, day FROM a",
        "INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('v', 'features', 32633)",
        "INSERT INTO gpkg_geometry_columns VALUES ('v', 'geom', 'POINT', 32633, 0, 0)",
    )
    view = f"{path}|layername=v"
    found = cpu("distancematrix", INPUT=view, TARGET=view, NEAREST_POINTS=1)
    assert column(found, "Distance") == [10, 10, 30] and len(set(column(found, "InputID"))) == 3


@pytest.mark.parametrize("name", ["a.json", "A.SHP", "a.csv", "a"])
def test_the_path_returned_is_the_one_written(cpu, tmp_path, name):
    layer = points([(0, 0)], **({"n": [1]} if name == "a.csv" else {}))
    assert layer_of(cpu("buffer", INPUT=layer, OUTPUT=tmp_path / name)).featureCount() == 1
