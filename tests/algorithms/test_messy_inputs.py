"""Each way of storing the same points gives the clean file's result, or a plain message."""

import json
import os
from pathlib import Path

import numpy as np
import processing
import pytest
import shapely
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsPoint,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsProperty,
    QgsVectorLayer,
)

from tests.support import answers
from tests.support.desktop import as_a_task
from tests.support.qgis_helpers import (
    column,
    dem_file,
    points,
    require_driver,
    saved,
    shapes,
    vector,
)

PLACES = np.array([(-179.98, 45.01), (-179.91, 45.02), (-179.95, 45.08), (-179.93, 45.05)])
RAIN, NAMES = [1.5, 20.25, -3.0, 7.125], ["Plzeň", "Žďár", "a;b", "O'Neil"]


def clean(places=PLACES, crs="EPSG:4326"):
    return points(places, crs, rain=RAIN, name=NAMES)


def text_layer(folder, delimiter, decimal, options="", start="", encoding="utf-8"):
    lines = [delimiter.join(["lon", "lat", "rain", "name"])]
    for numbers, name in zip(np.column_stack([PLACES, RAIN]).tolist(), NAMES, strict=True):
        lines.append(
            delimiter.join([*(str(n).replace(".", decimal) for n in numbers), f'"{name}"'])
        )
    (path := folder / "relevé 1.csv").write_bytes((start + "\r\n".join(lines)).encode(encoding))
    query = f"delimiter={delimiter}&decimalPoint={decimal}&xField=lon&yField=lat&crs=EPSG:4326"
    return QgsVectorLayer(f"{path.as_uri()}?{query}{options}", "gauges", "delimitedtext")


def legacy_shapefile(folder):
    context = QgsProcessingContext()
    context.setDefaultEncoding("windows-1250")
    given = {"INPUT": clean(), "OUTPUT": str(folder / "old.shp")}
    processing.run("native:savefeatures", given, context=context)
    assert "Plzeň".encode("cp1250") in (folder / "old.dbf").read_bytes()
    return given["OUTPUT"]


def virtual_layer(folder):
    source = QgsProject.instance().addMapLayer(clean())
    return QgsVectorLayer(f'?query=SELECT * FROM "{source.id()}"', "gauges", "virtual")


def selection(folder):
    layer = points([(9, 9), *PLACES], "EPSG:4326", rain=[9.0, *RAIN], name=["no", *NAMES])
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(saved(layer, folder / "a.gpkg")))
    layer.selectByExpression("name <> 'no'")
    return QgsProcessingFeatureSourceDefinition(layer.id(), True)


def custom_crs(folder):
    layer = clean()
    layer.setCrs(QgsCoordinateReferenceSystem("PROJ:+proj=longlat +a=6378137 +rf=298.257223563"))
    return layer


SOURCES = {
    **{
        ending: lambda folder, ending=ending: saved(clean(), folder / f"données d'été.{ending}")
        for ending in ("gpkg", "shp", "geojson", "kml", "gml")
    },
    "legacy Shapefile": legacy_shapefile,
    "CSV": lambda folder: text_layer(folder, ",", ".", start="\ufeff"),
    "CSV with semicolons": lambda folder: text_layer(folder, ";", ","),
    "CSV of text": lambda folder: text_layer(folder, ";", ",", "&detectTypes=no"),
    "legacy CSV": lambda f: text_layer(f, ";", ",", "&encoding=windows-1250", encoding="cp1250"),
    "virtual": virtual_layer,
    "selection": selection,
    "custom CRS": custom_crs,
    "longitudes past 180": lambda folder: clean(np.add(PLACES, [360, 0])),
}


def outcomes(cpu, tmp_path, source):
    heights = answers.fractal(60, 60).astype(np.float32)
    dem = dem_file(tmp_path / "dem é.tif", heights, (-180, 0.002, 0, 45.1, 0, -0.002), "EPSG:4326")
    zones = cpu("buffer", INPUT=source, DISTANCE=500)
    names = next(name for name in zones.fields().names() if name.lower() == "name")
    assert column(zones, names) == NAMES
    return [
        shapely.bounds(shapes(zones)),
        cpu.raster("idw", INPUT=source, FIELD="rain", REFERENCE=dem).values,
        cpu.raster("viewshed", INPUT=dem, OBSERVERS=source).values,
        column(cpu("distancematrix", INPUT=source, TARGET=source), "Distance"),
        column(cpu("kmeans", INPUT=source, FIELDS=["rain"], CLUSTERS=2), "CLUSTER_ID"),
        column(cpu("idwpoints", INPUT=source, FIELD="rain", TARGET=source), "idw"),
    ]


def assert_as_clean(cpu, tmp_path, source):
    both = (outcomes(cpu, tmp_path, layer) for layer in (source, clean()))
    for found, expected in zip(*both, strict=True):
        np.testing.assert_allclose(found, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_clean_result(cpu, tmp_path, qgis_new_project, kind):
    if kind == "kml":
        require_driver("LIBKML")  # The other driver reads no fields.
    cpu.context = QgsProcessingContext()
    cpu.context.setProject(QgsProject.instance())
    assert_as_clean(cpu, tmp_path, SOURCES[kind](tmp_path))


@pytest.mark.parametrize("kind", ["geometry", "geography"])
def test_a_postgis_table_in_and_out(cpu, tmp_path, postgis, kind):
    cursor, address = postgis
    cursor.execute("SET search_path = public")  # Other tests leave their own schema first.
    cursor.execute(
        f'CREATE TABLE "Gauges {kind}" (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), '
        f"rain numeric(8, 3), name text, seen timestamp DEFAULT now(), geom {kind}(Point, 4326))"
    )
    cursor.executemany(
        f'INSERT INTO "Gauges {kind}" (rain, name, geom) VALUES (%s, %s, ST_Point(%s, %s, 4326))',
        [*zip(RAIN, NAMES, *PLACES.T.tolist(), strict=True), (9, "no", 9, 9)],
    )
    uri = f"""{address} key=id table="public"."Gauges {kind}" (geom) sql=name <> 'no'"""
    assert_as_clean(cpu, tmp_path, layer := QgsVectorLayer(uri, "gauges", "postgres"))

    cpu(
        "buffer",
        INPUT=layer,
        DISTANCE=900,
        OUTPUT=f'postgres:{address} table="public"."z_{kind}" (geom)',
    )
    cursor.execute(
        f"SELECT name, ST_Area(geom::geography) / (10 * sin(pi() / 10) * 900 ^ 2) FROM z_{kind}"
    )
    assert dict(cursor.fetchall()) == pytest.approx(dict.fromkeys(NAMES, 1), 1e-5)


def test_values_that_are_not_finite_are_skipped_and_counted(cpu):
    layer = points([(0, 0), (9, 9), (5, 5), (2, 7)], z=[4.0, np.nan, np.inf, -np.inf])
    assert (cpu.raster("idw", INPUT=layer, FIELD="z", PIXEL_SIZE=3).values == 4).all()
    assert "Skipped 3 sample(s)" in cpu.log
    assert column(cpu("kmeans", INPUT=layer, FIELDS=["z"]), "CLUSTER_ID") == [0, None, None, None]


@pytest.mark.parametrize("tool", ["buffer", "idw", "distancematrix", "kmeans"])
@pytest.mark.parametrize("x", [np.nan, np.inf])
def test_coordinates_that_are_not_finite(cpu, tool, x):
    layer = points([(0, 0), (1, 1), (9, 9)], z=[1.0, 2.0, 3.0])
    if Qgis.versionInt() < 34400 and x == np.inf:
        pytest.skip("this QGIS cannot open such a layer as a source")
    assert layer.dataProvider().changeGeometryValues({2: QgsGeometry(QgsPoint(x, 5))})
    given = {"INPUT": layer, "TARGET": layer, "FIELD": "z", "PIXEL_SIZE": 3}
    context = QgsProcessingContext()
    for policy in (Qgis.InvalidGeometryCheck.SkipInvalid, Qgis.InvalidGeometryCheck.NoCheck):
        context.setInvalidGeometryCheck(policy)
        cpu(tool, context=context, **given)
        assert "1 feature(s) have" in cpu.log


def test_degrees_labelled_as_metres_are_refused(cpu, tmp_path):
    prague, dem = points([(14.42, 50.08)]), tmp_path / "a.tif"
    dem_file(dem, np.zeros((3, 3)), (14, 0.001, 0, 50, 0, -0.001))
    for tool, given in (
        ("buffer", {"INPUT": prague}),
        ("joinbynearest", {"INPUT": clean(), "INPUT_2": prague}),
        ("viewshed", {"INPUT": dem, "OBSERVER": "14.001,49.999"}),
        ("distanceraster", {"INPUT_RASTER": dem}),
    ):
        with pytest.raises(QgsProcessingException, match="look like degrees"):
            cpu(tool, **given)
    cpu("buffer", INPUT=prague, METHOD=1)
    assert "look like degrees" in cpu.log
    cpu("buffer", INPUT=points([(500_000.5, 5e6)]))
    assert "look like degrees" not in cpu.log


@pytest.mark.parametrize("name", ["a.shp", "a.dbf", "a.fgb", "a.gpkg"])
@pytest.mark.parametrize("by_feature", [False, True])
def test_a_truncated_file_is_refused(cpu, tmp_path, name, by_feature):
    layer = points(np.random.default_rng(0).uniform(0, 9, (3000, 2)), z=[1.0] * 3000)
    path = saved(layer, tmp_path / name.replace("dbf", "shp"))
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size * 3 // 4)
    distance = QgsProperty.fromExpression("z + 1") if by_feature else 1
    with pytest.raises(QgsProcessingException, match=r"Cannot read|could be read|Could not load"):
        cpu("buffer", INPUT=path, DISTANCE=distance)


def test_a_truncated_dem_is_refused(cpu, tmp_path):
    path = dem_file(tmp_path / "a.tif", answers.fractal(300, 300))
    os.truncate(path, Path(path).stat().st_size // 2)
    with pytest.raises(QgsProcessingException, match=r"Cannot read|Could not load"):
        cpu("viewshed", INPUT=path, OBSERVER="500005,5002995")


def test_rows_that_a_text_layer_could_not_place_are_reported(cpu, tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y,z\n1,2,3\nabc,2,3\n,,3\n4,5,6\n")
    layer = QgsVectorLayer(
        f"{path.as_uri()}?xField=x&yField=y&crs=EPSG:32633", "a", "delimitedtext"
    )
    assert cpu("buffer", INPUT=layer).featureCount() == 3
    assert "discarded 1 of the file's 4 rows" in cpu.log and "1 feature(s) have no geo" in cpu.log


def test_a_text_layer_that_lost_most_of_its_rows_is_refused(cpu, tmp_path):
    (path := tmp_path / "a.csv").write_text("x;y\n500001;2\n500001,5;2\n500004,25;5,5\n")
    uri = f"{path.as_uri()}?delimiter=;&xField=x&yField=y&crs=EPSG:32633"
    with pytest.raises(QgsProcessingException, match=r"only 1 of the file's 3 rows.*decimal mark"):
        cpu("buffer", INPUT=QgsVectorLayer(uri, "a", "delimitedtext"))


@pytest.mark.parametrize("text", ["\u22121.15", "1.15 W", "1°09'W", "(1.15)"])
def test_a_longitude_that_cannot_be_read_is_not_dropped(cpu, tmp_path, text):
    path = tmp_path / "a.csv"
    path.write_text("lon,lat\n5.3,60.4\nn/a,61\n,\n", "utf-8")
    assert [shape is None for shape in shapes(cpu("buffer", INPUT=path))] == [False, True, True]
    (path := tmp_path / "b.csv").write_text(f"lon,lat\n5.3,60.4\n{text},60.15\n", "utf-8")
    with pytest.raises(
        QgsProcessingException, match=r"feature 2, '.*' and '60.15', cannot be read"
    ):
        cpu("buffer", INPUT=path)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "ABC"),
        ({"selectedFeaturesOnly": True}, "AC"),
        ({"featureLimit": 2}, "AB"),
        ({"filterExpression": "name <> 'A'"}, "BC"),
    ],
)
def test_a_csv_is_points_with_an_inputs_options_too(
    cpu, tmp_path, qgis_new_project, options, names
):
    (path := tmp_path / "a.csv").write_text("name,lon,lat\nA,10,60\nB,11,60\nC,12,60\n")
    table = QgsProject.instance().addMapLayer(QgsVectorLayer(str(path)))
    table.selectByExpression("name <> 'B'")
    given = {"INPUT": QgsProcessingFeatureSourceDefinition(table.id(), **options), "CLUSTERS": 1}
    cpu.context = QgsProcessingContext()
    cpu.context.setProject(QgsProject.instance())
    for found in cpu("kmeans", **given), as_a_task("kmeans", given):
        assert column(found, "name") == list(names) and found.crs().authid() == "EPSG:4326"
        assert shapely.get_x(shapes(found)).tolist() == [10 + "ABC".index(n) for n in names]


def test_geojson_with_numbers_as_text_and_mixed_geometries(cpu, tmp_path):
    geometries = [{"type": "Point", "coordinates": [1, 2]}, None]
    geometries.append({"type": "LineString", "coordinates": [[3, 4], [3.1, 4]]})
    features = [
        {"type": "Feature", "properties": {"z": z}, "geometry": geometry}
        for z, geometry in zip(["5", None, "5.0"], geometries, strict=True)
    ]
    (path := tmp_path / "a.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    assert [shape is None for shape in shapes(cpu("buffer", INPUT=path))] == [False, True, False]
    assert (cpu.raster("idw", INPUT=path, FIELD="z", PIXEL_SIZE=1).values == 5).all()


@pytest.mark.parametrize(
    ("tool", "given", "message"),
    [
        ("buffer", {"SEGMENTS": 10**6}, "1 to 100,000"),
        ("buffer", {"TOLERANCE": 1e-13}, r"needs [\d,]+ segments.*larger tolerance"),
        ("multiringbuffer", {"RINGS": 10**6}, "1,000,000 rings. The limit is 100,000"),
        ("idw", {"FIELD": "z", "PIXEL_SIZE": 1e-9}, r"cells.*try"),
    ],
)
def test_limits_are_refused_with_the_number(cpu, tool, given, message):
    with pytest.raises(QgsProcessingException, match=message):
        cpu(tool, INPUT=vector("LineString", ["LINESTRING (0 0, 900 900)"], z=[1.0]), **given)


def test_absurd_magnitudes(cpu, tmp_path):
    dem = dem_file(tmp_path / "a.tif", np.array([[0, 3.4e38, 0]], np.float32))
    view = {"INPUT": dem, "OBSERVER": "500005,5000005"}
    np.testing.assert_array_equal(cpu.raster("viewshed", **view).values, [[1, np.nan, 1]])
    assert "without declaring it as no data" in cpu.log
    with pytest.raises(QgsProcessingException, match="target height is"):
        cpu("viewshed", **view, TARGET_HEIGHT=3.4e38)
    far = points([(1e300, 0), (-1e300, 0)])
    for tool in ("kmeans", "distancematrix"):
        with pytest.raises(QgsProcessingException, match="under 1e100"):
            cpu(tool, INPUT=far, TARGET=far)
