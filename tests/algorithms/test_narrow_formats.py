"""A value that a file format cannot hold is refused, and the old file stays."""

import locale

import pytest
from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QTime

from tests.qgis_helpers import column, points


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


@pytest.mark.parametrize("ending", ["fgb", "gdb"])
def test_a_time_of_day_is_kept_where_there_is_no_such_type(cpu, tmp_path, ending):
    result = cpu("buffer", INPUT=holding(QTime(13, 4, 5), "time"), OUTPUT=tmp_path / f"a.{ending}")
    assert column(result, "v") == ["13:04:05.000"]
