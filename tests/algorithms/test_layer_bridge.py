"""Bulk reading and writing give what QgsFeature does, and files are never left half written."""

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsField,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
    QgsVectorLayerJoinInfo,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType, Qt, QTime

from tests.qgis_helpers import UTM, column, layer_of, points, read_raster, rows, saved, shapes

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


@pytest.mark.parametrize("source", [None, "gpkg", "shp", "fgb", "geojson"])
@pytest.mark.parametrize("target", [None, "gpkg", "shp", "geojson"])
@pytest.mark.parametrize("columns", [PLAIN, PLAIN | RICH], ids=["plain", "rich"])
def test_attributes_come_through_as_in_qgis_own_buffer(cpu, tmp_path, source, target, columns):
    if {source, target} - {None, "gpkg"}:
        columns = {
            name: entry for name, entry in columns.items() if name not in ("blob", "map", "list")
        }
    layer = (
        saved(typed_layer(columns), tmp_path / f"in.{source}") if source else typed_layer(columns)
    )
    ours, theirs = (
        str(tmp_path / f"{name}.{target}") if target else "memory:" for name in ("ours", "theirs")
    )
    expected = describe(
        processing.run("native:buffer", {"INPUT": layer, "OUTPUT": theirs})["OUTPUT"]
    )
    assert describe(cpu("buffer", INPUT=layer, OUTPUT=ours)) == expected
    if "moment" not in columns and source in (None, "gpkg"):
        assert ("read from its file in bulk" in cpu.log) == (source == "gpkg")
        assert ("row(s) in bulk" in cpu.log) == (target == "gpkg")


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
    assert ("from its file in bulk" in cpu.log) == (change in ("none", "crs"))
    layer.rollBack()


@pytest.mark.parametrize("extra", [{}, {"moment": RICH["moment"]}], ids=["bulk", "features"])
@pytest.mark.parametrize("fids", [(T.Int, [5, 5]), (T.QString, ["a", "b"]), (T.Double, [1.5, 1.5])])
@pytest.mark.parametrize("named", [False, True])
def test_rows_that_share_a_fid_are_all_written(cpu, tmp_path, extra, fids, named):
    output = f"ogr:dbname='{tmp_path}/a.gpkg' table=\"x\" (geom)" if named else tmp_path / "a.gpkg"
    assert column(
        cpu("buffer", INPUT=typed_layer({"fid": fids} | extra), OUTPUT=output), "fid"
    ) == [*fids[1], None]


def test_a_geopackages_own_key_is_kept_or_renumbered(cpu, tmp_path):
    source = saved(points([(0, 0), (50, 0)], fid=[7, 40]), tmp_path / "in.gpkg")
    assert rows(cpu("buffer", INPUT=source, OUTPUT=tmp_path / "a.gpkg")) == [[7], [40]]
    assert column(
        cpu("multiringbuffer", INPUT=source, RINGS=2, OUTPUT=tmp_path / "b.gpkg"), "fid"
    ) == [1, 2, 3, 4]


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


def test_the_output_may_be_the_input(cpu, tmp_path):
    path = saved(points([(0, 0), (9, 9)], n=[1, 2]), tmp_path / "déjà vu.gpkg")
    assert [shape.geom_type for shape in shapes(cpu("buffer", INPUT=path, OUTPUT=path))] == [
        "MultiPolygon"
    ] * 2


@pytest.mark.parametrize(
    ("tool", "name"),
    [("buffer", "a.gpkg"), ("buffer", "a.shp"), ("idw", "a.tif"), ("idw", "a.asc")],
)
def test_cancelling_leaves_the_old_file_whole(tools, tmp_path, monkeypatch, tool, name):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    given = {
        "INPUT": points(np.random.default_rng(0).uniform(0, 300, (900, 2)), z=[1.0] * 900),
        "OUTPUT": tmp_path / name,
    }
    given |= {"FIELD": "z", "PIXEL_SIZE": 1} if tool == "idw" else {}
    tools(tool, **given)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}

    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda percent: percent > 40 and feedback.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        tools(tool, **given, feedback=feedback)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_stale_statistics_go_with_the_old_raster(cpu, tmp_path):
    for value in (1.0, 2.0):
        path = cpu(
            "idw",
            INPUT=points([(0, 0), (9, 9)], z=[value] * 2),
            FIELD="z",
            PIXEL_SIZE=1,
            OUTPUT=tmp_path / "a.tif",
        )
        with gdal.Open(path) as dataset:
            assert (
                dataset.GetRasterBand(1).GetStatistics(False, True)[2]
                == read_raster(path).values.mean()
                == value
            )


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", None])
def test_the_finished_output_is_loaded(provider, tmp_path, name):
    from qgis.core import QgsApplication

    context, output = QgsProcessingContext(), str(tmp_path / name) if name else "TEMPORARY_OUTPUT"
    given = {
        "INPUT": points([(0, 0)]),
        "OUTPUT": QgsProcessingOutputLayerDefinition(output, QgsProject.instance()),
    }
    results, _ = (
        QgsApplication.processingRegistry()
        .algorithmById("gpu_geoproc:buffer")
        .run(given, context, QgsProcessingFeedback())
    )
    assert list(context.layersToLoadOnCompletion()) == [results["OUTPUT"]]


def test_a_folder_that_cannot_be_made(cpu, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(QgsProcessingException, match=r"Cannot write|Could not create"):
        cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=tmp_path / "file/a.gpkg")
