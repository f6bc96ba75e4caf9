"""No output has a key that repeats, a count is not trusted, and text stays text."""

import csv
import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
from osgeo import gdal

from tests.support.qgis_helpers import column, layer_of, points, rows, saved

PLACES = [(0, 0), (30, 0), (70, 0), (120, 0)]
FORMULAS = ["=1+1", "+44 20 7946", "-cmd", "@SUM(A1)", " =1+1", "\t=1+1", "-1+2"]
HARMLESS = ["-5", "+1.5", "-1,5", "-2e-3", "-", "a=b", "'=1", "5 - 3"]


def cells(path):
    with open(path, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        return list(csv.reader(file))


@pytest.fixture
def package(provider, tmp_path):
    return saved(points(PLACES, name=list("abcd")), tmp_path / "sites.gpkg")


@pytest.mark.parametrize("is_chained", [False, True])
@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("joinbynearest", {"NEIGHBORS": 2, "FIELDS_TO_COPY": ["name"]}),
        ("multiringbuffer", {"RINGS": 2}),
    ],
)
def test_a_temporary_layer_whose_rows_repeat_is_saved_whole(
    cpu, package, tmp_path, tool, given, is_chained
):
    source = cpu("kmeans", INPUT=package, CLUSTERS=1) if is_chained else package
    others = {"INPUT_2": package} if tool == "joinbynearest" else {}
    exported = saved(cpu(tool, INPUT=source, **given, **others), tmp_path / "exported.gpkg")
    assert column(exported, "source_fid") == [1, 1, 2, 2, 3, 3, 4, 4]


def test_a_key_that_is_joined_to_many_rows_is_saved_whole(cpu, package, tmp_path):
    joined = cpu("joinbynearest", INPUT=points([(1, 0), (2, 0), (31, 0)]), INPUT_2=package)
    assert column(saved(joined, tmp_path / "exported.gpkg"), "source_fid") == [1, 1, 2]


@pytest.mark.parametrize("last", ["POINT (500031 5000000)", "LINESTRING (0 0, 500031 5000000)"])
def test_another_layers_key_does_not_shift_the_saved_columns(cpu, package, tmp_path, last):
    path = tmp_path / "places.csv"
    path.write_text(f'n,WKT\n7,"POINT (500001 5000000)"\n8,"{last}"\n')
    options = {"dstSRS": "EPSG:32633", "reproject": False, "selectFields": ["n"]}
    gdal.VectorTranslate(str(given := tmp_path / "places.geojson"), str(path), **options).Close()
    joined = cpu("joinbynearest", INPUT=str(given), INPUT_2=package)
    joined = layer_of(joined)
    exported = saved(joined, tmp_path / "exported.gpkg")
    assert rows(exported, "n", "source_fid") == rows(joined, "n", "source_fid")
    assert column(exported, "n") == ["7", "8"]


def test_a_key_that_does_not_repeat_keeps_its_name(cpu, package):
    assert column(cpu("joinbynearest", INPUT=package, INPUT_2=package), "fid") == [1, 2, 3, 4]


@pytest.mark.parametrize("key", ["fid", "id", "ogc_fid", "OBJECTID"])
@pytest.mark.parametrize("ending", ["gpkg", "sqlite", "geojson", "gml", "fgb", "shp", "gdb"])
def test_each_repeated_row_of_a_file_has_its_own_id(cpu, tmp_path, ending, key):
    source = points(PLACES, **{key: [5, 6, 7, 8]})
    layer = layer_of(cpu("multiringbuffer", INPUT=source, RINGS=2, OUTPUT=tmp_path / f"a.{ending}"))
    features = list(layer.getFeatures())
    assert len({feature.id() for feature in features}) == 8
    assert [layer.getFeature(f.id())["ringId"] for f in features] == [1, 2] * 4
    assert [5, 5, 6, 6, 7, 7, 8, 8] in map(list, zip(*rows(layer), strict=True))


@pytest.mark.parametrize("deleted", ["fid > 40", "fid % 5 = 3", "fid BETWEEN 2 AND 11"])
@pytest.mark.parametrize("memory", ["1", "2048"])
def test_rows_that_were_deleted_behind_the_count_stay_deleted(
    cpu, tmp_path, monkeypatch, deleted, memory
):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", memory)
    path = saved(points([(n, 0) for n in range(50)], n=list(range(50))), tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DROP TRIGGER trigger_delete_feature_count_a")
        database.execute(f"DELETE FROM a WHERE {deleted}")
        expected = [n for (n,) in database.execute("SELECT n FROM a")]
    assert column(cpu("buffer", INPUT=path), "n") == expected and len(expected) == 40


@pytest.mark.parametrize("ending", ["csv", "tsv"])
@pytest.mark.parametrize("encoding", ["UTF-8", "latin1"])
def test_text_that_a_spreadsheet_would_run_stays_text(cpu, tmp_path, ending, encoding):
    from qgis.core import QgsProcessingContext

    texts, context = [*FORMULAS, *HARMLESS], QgsProcessingContext()
    context.setDefaultEncoding(encoding)
    layer = points([(0, 0)] * len(texts), text=texts, number=[-1.5] * len(texts))
    path = cpu("buffer", INPUT=layer, OUTPUT=tmp_path / f"a.{ending}", context=context)
    with open(path, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        _, *found = csv.reader(file, delimiter="," if ending == "csv" else "\t")
    assert [text for text, _ in found] == [*(f"'{text}" for text in FORMULAS), *HARMLESS]
    assert {number for _, number in found} == {"-1.5"}
    assert f"{len(FORMULAS)} text(s) in a.{ending} start with an added apostrophe" in cpu.log


def test_ids_in_the_header_of_a_matrix_stay_text(cpu, tmp_path):
    layer = points(PLACES[:2], id=["=1+1", "-7"])
    given = {"INPUT": layer, "TARGET": layer, "INPUT_FIELD": "id", "TARGET_FIELD": "id"}
    header, *lines = cells(cpu("distancematrix", **given, MATRIX_TYPE=1, OUTPUT=tmp_path / "a.csv"))
    assert header[1:] == [line[0] for line in lines] == ["'=1+1", "-7"]


@pytest.mark.parametrize("ending", ["xlsx", "ods"])
def test_a_workbook_holds_no_formula(cpu, tmp_path, ending):
    layer = points(PLACES[:2], text=["=1+1", "of:=1+1"])
    path = cpu("buffer", INPUT=layer, OUTPUT=tmp_path / f"a.{ending}")
    with zipfile.ZipFile(path) as workbook:
        text = b"".join(map(workbook.read, workbook.namelist()))
    assert b"table:formula" not in text and b"<f>" not in text and b">=1+1<" in text


def test_a_property_of_mixed_types_is_carried_as_its_text(cpu, tmp_path):
    point = {"type": "Point", "coordinates": [25, 60]}
    features = [
        {"type": "Feature", "properties": {"tags": tags}, "geometry": point}
        for tags in ([1, "é", None], {"k": 1})
    ]
    path = tmp_path / "mixed.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    found = column(cpu("buffer", INPUT=str(path), OUTPUT=tmp_path / "discs.gpkg"), "tags")
    assert [json.loads(v) if isinstance(v, str) else v for v in found] == [[1, "é", None], {"k": 1}]
