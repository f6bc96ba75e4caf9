"""Seeded layers of every format, field type and geometry type read the same on both paths."""

import json
import sqlite3
import struct
from contextlib import closing, nullcontext
from itertools import product

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from qgis.core import QgsProcessingException, QgsVectorFileWriter
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, Qt
from shapely.geometry import Point, mapping

from gpu_geoproc.compute.wkb import Wkb
from gpu_geoproc.layers.vector.bulk.arrow import ArrowColumn, UnusualDataError
from gpu_geoproc.layers.vector.bulk.cells import as_column
from gpu_geoproc.layers.vector.carried import as_values
from gpu_geoproc.layers.vector.columns import DATE_TIME
from gpu_geoproc.layers.vector.source import VectorInput
from gpu_geoproc.runtime.errors import InputError
from tests.support.qgis_helpers import (
    column,
    layer_of,
    not_filtering,
    points,
    require_driver,
    rows,
    saved,
    shapes,
)

DRIVERS = {
    "gpkg": "GPKG",
    "shp": "ESRI Shapefile",
    "fgb": "FlatGeobuf",
    "csv": "CSV",
    "parquet": "Parquet",
    "gdb": "OpenFileGDB",
    "geojson": "GeoJSON",
}
OPTIONS = {
    "csv": ["GEOMETRY=AS_WKT", "CREATE_CSVT=YES"],
    "fgb": ["SPATIAL_INDEX=NO"],
    "gdb": ["TARGET_ARCGIS_VERSION=ARCGIS_PRO_3_2_OR_LATER"],
    "shp": ["ENCODING=UTF-8", "AUTO_REPACK=NO"],
}
PLAIN_FIELDS = {
    "int": (ogr.OFTInteger, ogr.OFSTNone, [0, -1, 2**31 - 1, -(2**31)]),
    "long": (ogr.OFTInteger64, ogr.OFSTNone, [0, 2**53 + 1, -(2**59)]),
    "real": (ogr.OFTReal, ogr.OFSTNone, [0.1, -0.0, 1e-9, 1e15, np.nan, np.inf]),
    "flag": (ogr.OFTInteger, ogr.OFSTBoolean, [0, 1]),
    "text": (ogr.OFTString, ogr.OFSTNone, ["", " a ", "NULL", "007", 'q"\n,', "北京 🗺", "x" * 70]),
    "day": (ogr.OFTDate, ogr.OFSTNone, ["1969/12/31", "0001/01/01", "9999/12/31", "2020/02/29"]),
}
FIELDS = PLAIN_FIELDS | {
    "marked": (ogr.OFTString, ogr.OFSTNone, ["plain"] * 40 + ["\ufeffa"]),
    "odd_day": (ogr.OFTDate, ogr.OFSTNone, ["2020/01/01"] * 9 + ["2020/02/31"]),
    "short": (ogr.OFTInteger, ogr.OFSTInt16, [-32768, 7]),
    "single": (ogr.OFTReal, ogr.OFSTFloat32, [0.5, -(2.0**100)]),
    "rounded": (ogr.OFTReal, ogr.OFSTFloat32, [0.1, 3e38]),
    "json": (ogr.OFTString, ogr.OFSTJSON, ['{"a": [1, 2]}', '{"b": null}']),
    "uuid": (ogr.OFTString, ogr.OFSTUUID, ["123e4567-e89b-12d3-a456-426614174000"]),
    "moment": (
        ogr.OFTDateTime,
        ogr.OFSTNone,
        ["2020/01/02 03:04:05.678+02", "1900/01/01 00:00:00", "2021/07/01 23:59:59.999-0930"],
    ),
    "utc": (
        ogr.OFTDateTime,
        ogr.OFSTNone,
        ["1969/12/31 23:59:59.001+00", "2020/02/29 12:00:00+00"],
    ),
    "odd_moment": (
        ogr.OFTDateTime,
        ogr.OFSTNone,
        ["2020/01/01 00:00:00"] * 9 + ["2020/02/31 00:00:00"],
    ),
    "blob": (ogr.OFTBinary, ogr.OFSTNone, [b"\0\1\xff", b"z"]),
    "list": (ogr.OFTIntegerList, ogr.OFSTNone, [[1, 2], [3]]),
    "clock": (ogr.OFTTime, ogr.OFSTNone, ["23:59:59"]),
}
GEOMETRIES = {
    ogr.wkbPoint: ["POINT (1 2)", "POINT (-0 1e7)", "POINT EMPTY"],
    ogr.wkbPoint25D: ["POINT Z (1 2 3)"],
    ogr.wkbPointM: ["POINT M (1 2 3)"],
    ogr.wkbPointZM: ["POINT ZM (1 2 3 4)"],
    ogr.wkbMultiPoint: ["MULTIPOINT (1 2)", "MULTIPOINT (1 2, 3 4)", "MULTIPOINT EMPTY"],
    ogr.wkbLineString: ["LINESTRING (0 0, 1 1)", "LINESTRING (0 0, 0 0)", "LINESTRING EMPTY"],
    ogr.wkbMultiLineStringZM: ["MULTILINESTRING ZM ((0 0 1 2, 1 1 3 4), (5 5 0 0, 6 6 0 0))"],
    ogr.wkbPolygon: ["POLYGON ((0 0, 0 9, 9 0, 0 0), (1 1, 2 1, 1 2, 1 1))", "POLYGON EMPTY"],
    ogr.wkbMultiPolygon25D: ["MULTIPOLYGON Z (((0 0 1, 0 9 1, 9 0 1, 0 0 1)))"],
    ogr.wkbCompoundCurve: [
        "COMPOUNDCURVE ((0 0, 1 1))",
        "COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0))",
    ],
    ogr.wkbMultiSurface: ["MULTISURFACE (CURVEPOLYGON ((0 0, 0 9, 9 0, 0 0)))"],
    ogr.wkbTINZ: ["TIN Z (((0 0 0, 0 9 0, 9 0 0, 0 0 0)), ((9 9 1, 9 0 0, 0 9 0, 9 9 1)))"],
    ogr.wkbGeometryCollection: ["GEOMETRYCOLLECTION (POINT (1 1), LINESTRING (0 0, 1 1))"],
    ogr.wkbUnknown: ["POINT (1 2)"] * 9 + ["MULTIPOINT (3 4)"],
}
WITHOUT_A_TYPE = {"shp": ("clock", "blob", "list"), "gdb": ("list",), "fgb": ("list",)}
HAS_ZONES_IN_BULK = int(gdal.VersionInfo()) >= 3_11_00_00
NOT_HELD = {
    "gdb": (ogr.wkbTINZ, ogr.wkbGeometryCollection, ogr.wkbUnknown),
    "geojson": (ogr.wkbCompoundCurve, ogr.wkbMultiSurface, ogr.wkbTINZ),
    "shp": (ogr.wkbCompoundCurve, ogr.wkbMultiSurface, ogr.wkbGeometryCollection, ogr.wkbUnknown),
    "parquet": (
        ogr.wkbCompoundCurve,
        ogr.wkbMultiSurface,
        ogr.wkbTINZ,
        ogr.wkbPointM,
        ogr.wkbPointZM,
        ogr.wkbMultiLineStringZM,
    ),
}


def random_layer(path, kind, names, random, is_tidy):
    """Write a layer with NULLs, and with gaps in its ids where the format can have them. Unless it
    is tidy, some geometries are missing or empty."""
    wkts = [wkt for wkt in [*GEOMETRIES[kind] * 3, ""] if not is_tidy or wkt.endswith(")")]
    ending, reference = path.suffix[1:], osr.SpatialReference()
    reference.ImportFromEPSG(32633)
    driver = gdal.GetDriverByName(DRIVERS[ending])
    with gdal.quiet_errors(), driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset:
        layer = dataset.CreateLayer("a", reference, kind, OPTIONS.get(ending, []))
        for name in ("n", *names):
            field_type, subtype, _ = FIELDS.get(name, FIELDS["int"])
            field = ogr.FieldDefn(name, field_type)
            field.SetSubType(subtype)
            layer.CreateField(field)
        layer.StartTransaction()
        for number in range(count := int(random.integers(130, 260))):
            feature = ogr.Feature(layer.GetLayerDefn())
            feature["n"] = number
            for name in names:
                values = [*FIELDS[name][2], None]
                feature[name] = values[random.integers(len(values))]
            if wkt := random.choice(wkts):
                feature.SetGeometry(ogr.CreateGeometryFromWkt(str(wkt)))
            layer.CreateFeature(feature)
        for key in random.choice(count - 1, 3, replace=False) if ending in ("gpkg", "shp") else ():
            layer.DeleteFeature(int(key) + 1)
        layer.CommitTransaction()
    return str(path)


def spelt(value):
    """Two date-times are equal if they are the same moment, so their zones need spelling out."""
    if isinstance(value, QByteArray) and value.isNull():
        return repr(None)
    if isinstance(value, QDateTime):
        return value.toString(Qt.DateFormat.ISODateWithMs), value.timeSpec()
    return repr(value)


@pytest.fixture
def both_ways(cpu, monkeypatch):
    """Checks that both paths hand a tool the same batches, and says whether the bulk one served."""
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    read, seen = VectorInput.read, []

    def read_and_stop(*given, **named):
        seen.append(read(*given, **named))
        raise InputError("That is all")

    def contents(path):
        with (
            monkeypatch.context() as patch,
            pytest.raises(QgsProcessingException, match="That is all"),
        ):
            patch.setattr(VectorInput, "read", read_and_stop)
            cpu("kmeans", INPUT=path, FIELDS=["n"], context=not_filtering())
        batch = seen.pop()
        cells = [map(spelt, values.tolist()) for values in batch.columns + as_values(batch.carried)]
        return list(zip(batch.ids.tolist(), batch.as_stored.to_bytes(), *cells, strict=True))

    def compare(path):
        found, is_bulk = contents(path), "from its file in bulk" in cpu.log
        with monkeypatch.context() as without_bulk:
            without_bulk.setattr("gpu_geoproc.layers.origin._COLUMNAR_FORMATS", ())
            assert found == contents(path)
        assert "was read feature by feature" in cpu.log
        assert [row[0] for row in found] == [
            feature.id() for feature in layer_of(path).getFeatures()
        ]
        return is_bulk

    return compare


@pytest.fixture(params=DRIVERS)
def path(request, tmp_path):
    require_driver(DRIVERS[request.param])
    return tmp_path / f"a.{request.param}"


def test_every_geometry_type(both_ways, path):
    in_bulk = set()
    for seed, (kind, is_tidy) in enumerate(product(GEOMETRIES, (False, True))):
        if kind not in NOT_HELD.get(path.suffix[1:], ()):
            random = np.random.default_rng(seed)
            names = random.permutation(["int", "long", "real", "text"])[:2].tolist()
            if both_ways(random_layer(path.with_stem(f"a{seed}"), kind, names, random, is_tidy)):
                in_bulk.add(kind)
    assert {ogr.wkbPoint, ogr.wkbLineString, ogr.wkbPolygon} <= in_bulk


def test_every_field_type(both_ways, path):
    in_bulk = set()
    for seed, name in enumerate(FIELDS):
        if name in WITHOUT_A_TYPE.get(path.suffix[1:], ()):
            continue
        random = np.random.default_rng(seed)
        if both_ways(random_layer(path.with_stem(name), ogr.wkbPoint, [name], random, True)):
            in_bulk.add(name)
    expected = {"int", "long", "real", "text", "short", "uuid"}
    if path.suffix != ".csv":
        expected.add("single")
    if path.suffix in (".gpkg", ".gdb", ".geojson", ".fgb") and HAS_ZONES_IN_BULK:
        expected |= {"moment", "utc"}
    expected |= {".gpkg": {"day", "blob", "json"}, ".shp": {"day"}}.get(path.suffix, set())
    assert expected <= in_bulk and "marked" not in in_bulk


def altered(path, *statements):
    """Run SQL through GDAL's connection, whose functions the package's triggers call."""
    with gdal.OpenEx(path, gdal.OF_UPDATE) as dataset:
        for statement in statements:
            dataset.ExecuteSQL(statement)
    return path


@pytest.fixture
def package(provider, tmp_path):
    return saved(points([(n, 0) for n in range(200)], n=list(range(200))), tmp_path / "a.gpkg")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("SMALLINT", "70000"),
        ("TINYINT", "300"),
        ("MEDIUMINT", "5000000000"),
        ("MEDIUMINT", "'seven'"),
        ("INTEGER", "1.5"),
        ("REAL", "'1,5'"),
        ("FLOAT", "0.1"),
        ("BOOLEAN", "2"),
        ("BOOLEAN", "'true'"),
        ("TEXT", "7"),
        ("TEXT(3)", "'longer than that'"),
        ("TEXT", "CAST(x'61ff62' AS TEXT)"),
        ("TEXT", "CAST(x'610062' AS TEXT)"),
        ("TEXT", "x'6162'"),
        ("DATE", "'2020-02-31'"),
        ("DATE", "'2020/01/02'"),
        ("DATE", "'2020-01-02T03:04:05Z'"),
        ("DATE", "2458850.5"),
        ("BLOB", "x'0001'"),
        ("BLOB", "x''"),
        ("BLOB", "'text'"),
        ("FLOAT", "1e300"),
        ("FLOAT", "'one'"),
        *(
            ("DATETIME", value)
            for value in (
                "''",
                "'soon'",
                "2458850.5",
                "'2020-01-02'",
                "'2020-01-02 03:04:05'",
                "'2020-01-02T03:04Z'",
                "'2020-01-02T03:04:05+00:00'",
                "'2020-01-02T03:04:05-00:00'",
                "'2020-01-02T03:04:05.5Z'",
                "'2020-01-02T03:04:05.123456Z'",
                "'2020-01-02T24:00:00Z'",
                "'2020-02-31T03:04:05Z'",
                "'2016-12-31T23:59:60Z'",
                "'0000-01-01T00:00:00Z'",
                "'2020/01/02 03:04:05'",
            )
        ),
    ],
)
def test_a_value_that_does_not_fit_its_column(both_ways, package, kind, value):
    """It comes late, so the bulk reader has begun when it meets it."""
    both_ways(
        altered(package, f"ALTER TABLE a ADD v {kind}", f"UPDATE a SET v = {value} WHERE fid = 150")
    )


@pytest.mark.parametrize(
    ("moment", "exists"),
    [
        ("2000-02-29T23:59:59Z", True),
        ("9999-12-31T00:00:00Z", True),
        ("1900-02-29T00:00:00Z", False),
        ("2021-04-31T00:00:00Z", False),
        ("2021-13-01T00:00:00Z", False),
        ("2021-00-01T00:00:00Z", False),
        ("2021-01-00T00:00:00Z", False),
        ("0000-01-01T00:00:00Z", False),
        ("2021-01-01T24:00:00Z", False),
        ("2021-01-01T00:60:00Z", False),
        ("2021-01-01T00:00:60Z", False),
    ],
)
def test_one_moment_among_thousands_is_checked_against_the_calendar(moment, exists):
    """NumPy's parser crashes on a bad date in a long array, and raises only in a short one."""
    texts = Wkb.from_bytes([b"2020-01-02T03:04:05Z"] * 3000 + [moment.encode()])
    read = ArrowColumn("u", texts, np.zeros(len(texts), bool))
    with nullcontext() if exists else pytest.raises(UnusualDataError):
        assert len(as_column(read, DATE_TIME, "utf-8")) == 3001


def test_text_too_long_for_a_temporary_layer_is_named(cpu, package, tmp_path):
    altered(package, "ALTER TABLE a ADD v TEXT(3)", "UPDATE a SET v = 'longer than that'")
    with pytest.raises(QgsProcessingException, match="write to a GeoPackage"):
        cpu("buffer", INPUT=package)
    assert column(cpu("buffer", INPUT=package, OUTPUT=tmp_path / "b.gpkg"), "v") == column(
        package, "v"
    )


def test_a_small_integer_column_keeps_a_large_value(cpu, package):
    altered(package, "ALTER TABLE a ADD v SMALLINT", "UPDATE a SET v = 70000")
    assert column(cpu("buffer", INPUT=package), "v") == column(package, "v") == [70000] * 200


@pytest.mark.parametrize(
    "blob",
    [struct.pack(">BIdd", 0, 1, 7, 8), struct.pack("<BIddd", 1, 0x80000001, 7, 8, 9)],
    ids=["big-endian", "old Z flag"],
)
def test_other_dialects_of_wkb(both_ways, cpu, package, blob):
    header = b"GP\0\1" + struct.pack("<i", 32633)
    both_ways(altered(package, f"UPDATE a SET geom = x'{(header + blob).hex()}' WHERE fid = 150"))
    assert shapes(cpu("buffer", INPUT=package, DISTANCE=1))[149].bounds == (6, 7, 8, 9)


@pytest.mark.parametrize("ending", ["shp", "csv"])
def test_dates_that_do_not_exist(cpu, tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    if ending == "csv":
        path.write_text(
            "WKT,day\nPOINT (0 0),2020/02/31\nPOINT (0 0),2020/13/01\nPOINT (0 0),2020/01/03\n"
        )
        path.with_suffix(".csvt").write_text("WKT,Date")
    else:
        saved(points([(0, 0)] * 3, day=[QDate(2020, 1, day) for day in (1, 2, 3)]), path)
        table = path.with_suffix(".dbf")
        table.write_bytes(
            table.read_bytes().replace(b"20200101", b"20200231").replace(b"20200102", b"20201301")
        )
    found = column(cpu("buffer", INPUT=path, METHOD=1), "day")
    assert found == [day or None for day in column(path, "day")] == [None, None, QDate(2020, 1, 3)]


@pytest.mark.parametrize("count", [None, 150, 9000])
def test_a_stored_count_that_is_wrong(both_ways, package, count):
    with closing(sqlite3.connect(package)) as database, database:
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [count])
    both_ways(package)


def test_a_package_with_a_deleted_feature_gives_each_row_once(cpu, tmp_path, monkeypatch):
    """An older GDAL's threads, which read ahead, may then crash or repeat rows, though only on a
    busy machine. So it is checked that they are off."""
    path = saved(points([(n, 0) for n in range(3000)], n=list(range(3000))), tmp_path / "a.gpkg")
    altered(path, "DELETE FROM a WHERE fid = 2")
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    read, options = ogr.ArrowArrayStream.GetNextRecordBatch, set()

    def watched(stream):
        options.add(gdal.GetConfigOption("OGR_GPKG_STREAM_BASE_IMPL"))
        return read(stream)

    monkeypatch.setattr(ogr.ArrowArrayStream, "GetNextRecordBatch", watched)
    assert column(cpu("buffer", INPUT=path), "n") == [0, *range(2, 3000)]
    assert options == {"YES" if int(gdal.VersionInfo()) < 3_11_04_00 else None}


def test_our_own_empty_buffers_are_read_back_from_flatgeobuf(cpu, tmp_path):
    circles = cpu("buffer", INPUT=points([(0, 0), None, (9, 9)], n=[1, 2, 3]), DISTANCE=2)
    gone = cpu("buffer", INPUT=circles, DISTANCE=-5, OUTPUT=tmp_path / "a.fgb")
    assert rows(cpu("buffer", INPUT=gone)) == [[1], [2], [3]]
    assert "3 feature(s) have no geometry" in cpu.log
    with pytest.raises(QgsProcessingException, match="no feature with a location"):
        cpu("kmeans", INPUT=gone)


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252", "windows-1251", "Shift_JIS"])
def test_text_and_names_in_another_encoding(both_ways, cpu, tmp_path, encoding):
    word = {"windows-1251": "Улица", "Shift_JIS": "通り", "windows-1252": "€œß"}.get(
        encoding, "Åñé"
    )
    texts = [[f"{word} {row}", "plain", None, word * 9][row % 4] for row in range(200)]
    layer = points([(n, 0) for n in range(200)], n=list(range(200)), **{word: texts})
    path = str(tmp_path / "a.shp")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = "ESRI Shapefile", encoding
    QgsVectorFileWriter.writeAsVectorFormatV3(layer, path, layer.transformContext(), options)
    assert word.encode(encoding) in (tmp_path / "a.dbf").read_bytes()
    assert [row[-1] for row in rows(path)] == texts and layer_of(path).fields().names()[-1] == word
    # Python and Qt disagree on a few letters of the encodings with several bytes.
    assert both_ways(path) == (encoding != "Shift_JIS")
    # A tool that has no use for the field must be able to pass it over.
    joined = cpu("joinbynearest", INPUT=points([(7, 1)]), INPUT_2=path, FIELDS_TO_COPY=["n"])
    assert rows(joined, "n", "distance") == [[7, 1]]


@pytest.mark.parametrize("ids", [[7, 3, 900], [1, 1, 2], ["a", "b", "c"], [5, None, "x"]])
def test_geojson_with_ids_of_its_own(both_ways, provider, tmp_path, ids):
    features = [
        {"type": "Feature", "properties": {"n": row}, "geometry": mapping(Point(row, 0))}
        | ({} if own is None else {"id": own})
        for row, own in enumerate(ids)
    ]
    (path := tmp_path / "a.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    both_ways(str(path))
