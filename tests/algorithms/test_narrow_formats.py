"""A value that a file format cannot hold is refused, and the old file stays."""

import json
import locale

import pytest
from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QTime

from tests.support.qgis_helpers import column, points


def holding(value, kind):
    layer = QgsVectorLayer(f"Point?crs=EPSG:32633&field=v:{kind}", "sites", "memory")
    feature = QgsFeature(layer.fields())
    feature.setGeometry(QgsGeometry.fromWkt("POINT (500000 5000000)"))
    feature.setAttributes([value])
    assert layer.dataProvider().addFeature(feature)
    return layer


def encoded(name):
    context = QgsProcessingContext()
    context.setDefaultEncoding(name)
    return context


@pytest.mark.parametrize("ending", ["shp", "tab"])
@pytest.mark.parametrize("fitting", ["x" * 254, "é" * 127])
def test_text_arrives_whole_or_is_refused(cpu, tmp_path, ending, fitting):
    path = tmp_path / f"a.{ending}"
    cpu("buffer", INPUT=points([(0, 0)], note=[fitting]), OUTPUT=path)
    with pytest.raises(QgsProcessingException, match=r"'note' holds text of 255 bytes.*GeoPackage"):
        cpu("buffer", INPUT=points([(0, 0)] * 2, note=["a", fitting + "x"]), OUTPUT=path)
    assert column(str(path), "note") == [fitting]


def test_a_width_in_letters_does_not_cut_a_mapinfo_table(cpu, tmp_path):
    result = cpu("buffer", INPUT=holding("ééééé", "string(5)"), OUTPUT=tmp_path / "a.tab")
    assert column(result, "v") == ["ééééé"]


@pytest.mark.parametrize(
    ("kind", "fitting", "wide"),
    [
        ("double(5,2)", 123456, 1234567),
        ("double(5,2)", -12345, -123456),
        ("double(0,0)", 1e20, 1e30),
    ],
)
def test_a_number_keeps_its_size_or_is_refused(cpu, tmp_path, kind, fitting, wide):
    path = tmp_path / "a.shp"
    cpu("buffer", INPUT=holding(float(fitting), kind), OUTPUT=path)
    with pytest.raises(QgsProcessingException, match="'v' is too narrow"):
        cpu("buffer", INPUT=holding(float(wide), kind), OUTPUT=path)
    assert column(str(path), "v") == [fitting]


@pytest.mark.parametrize("ending", ["shp", "csv", "tab", "mif"])
def test_a_letter_that_the_encoding_lacks_is_refused(cpu, tmp_path, ending):
    given = {"INPUT": points([(0, 0)], town=["Łódź"]), "OUTPUT": tmp_path / f"a.{ending}"}
    with pytest.raises(QgsProcessingException, match=r"'town' holds 'Ł'.*Choose UTF-8"):
        cpu("buffer", **given, context=encoded("windows-1252"))
    cpu("buffer", **given, context=encoded("windows-1250"))
    assert any("Łódź".encode("cp1250") in file.read_bytes() for file in tmp_path.glob("a.*"))


@pytest.mark.parametrize("ending", ["shp", "csv"])
def test_the_encoding_of_a_western_windows_loses_no_letter(cpu, tmp_path, ending, monkeypatch):
    monkeypatch.setattr(locale, "getpreferredencoding", lambda *_: "cp1252")
    layer, path = points([(0, 0)], town=["Łódź"], n=[1]), tmp_path / f"a.{ending}"
    result = cpu("buffer", INPUT=layer, OUTPUT=path, context=encoded("System"))
    assert column(result, "town") == ["Łódź"]
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") == (ending == "csv")
    cpu("buffer", INPUT=layer, OUTPUT=path, context=encoded("UTF-8"))
    assert not path.read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("ending", ["fgb", "gdb"])
def test_a_time_of_day_is_kept_where_there_is_no_such_type(cpu, tmp_path, ending):
    result = cpu("buffer", INPUT=holding(QTime(13, 4, 5), "time"), OUTPUT=tmp_path / f"a.{ending}")
    assert column(result, "v") == ["13:04:05.000"]


def geojson(folder, *rows):
    point = {"type": "Point", "coordinates": [15, 45]}
    features = [
        {"type": "Feature", "id": 7 + n, "geometry": point, "properties": row}
        for n, row in enumerate(rows)
    ]
    (path := folder / "in.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    return path


def test_a_moment_keeps_its_time_zone_in_a_shapefile(cpu, tmp_path):
    moments = ["2024-06-01T12:00:00.000+01:00", "2024-06-01T12:00:00.000Z"]
    source = geojson(tmp_path, *({"seen": moment} for moment in moments))
    assert column(cpu("buffer", INPUT=source, OUTPUT=tmp_path / "a.shp"), "seen") == moments


@pytest.mark.parametrize("ending", ["shp", "csv", "geojson", "fgb", "sqlite", "ods"])
def test_nested_values_arrive_as_json(cpu, tmp_path, ending):
    row = {"tags": {"name": "Töölö", "levels": [1, None]}, "refs": ["200", "a,b"], "n": 1}
    result = cpu("buffer", INPUT=geojson(tmp_path, row), OUTPUT=tmp_path / f"a.{ending}")
    for name in ("tags", "refs"):
        with gdal.OpenEx(result.split("|")[0]) as dataset:
            value = dataset.GetLayer(0).GetNextFeature().GetField(name)
        assert (json.loads(value) if isinstance(value, str) else value) == row[name]


@pytest.mark.parametrize("ending", ["gpkg", "csv", "shp"])
def test_names_that_differ_only_in_case_are_both_kept(cpu, tmp_path, ending):
    source = geojson(tmp_path, {"name": "a", "NAME": "b"})
    result = cpu("buffer", INPUT=source, OUTPUT=tmp_path / f"a.{ending}")
    assert (column(result, "name"), column(result, "NAME_2")) == (["a"], ["b"])


def test_a_file_that_holds_more_than_qgis_reads_is_not_its_own_output(cpu, tmp_path):
    (table := tmp_path / "stops.csv").write_text("stop;lon;lat\n007;15;45\n010;n/a;45\n")
    uri = f"{table.as_uri()}?delimiter=;&xField=lon&yField=lat&crs=EPSG:4326"
    nested = geojson(tmp_path, {"a": 1})
    for layer, path in (
        (QgsVectorLayer(uri, "stops", "delimitedtext"), table),
        (table, table),
        (nested, nested),
    ):
        before = path.read_bytes()
        with pytest.raises(QgsProcessingException, match="may hold more than QGIS reads"):
            cpu("kmeans", INPUT=layer, OUTPUT=path)
        assert path.read_bytes() == before
