"""Every way in and out: other formats and fields, filters, temporary layers, and the first run."""

import os
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import shapely
from osgeo import gdal
from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsProperty,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerExporter,
)

from gpu_geoproc.compute import wkb
from scripts.package import build_zip
from tests.project.conftest import QgisProcess
from tests.support import answers
from tests.support.postgis_server import postgis_server
from tests.support.qgis_helpers import layer_of

from .harness import Row, median, once
from .inputs import table
from .real_shapes import repeated, with_helsinki

SIDE = 6  # This gives 90,144 roads.
DATE_TIME = "DATETIME", "strftime('%Y-%m-%dT%H:%M:%fZ', 1.7e9 + 61 * fid, 'unixepoch')"
DATE = "DATE", "date(1.7e9 + 3600 * fid, 'unixepoch')"
SHORT = "SMALLINT", "fid % 130"
# With the roads' own four, these make thirty fields.
WIDE = [
    *[("TEXT", "'Säie ' || (fid % 977)")] * 6,
    *[("TEXT", "iif(fid % 5 = 0, 'yes', NULL)")] * 5,
    *[("MEDIUMINT", "fid % 1000"), ("REAL", "fid * 0.37")] * 6,
    DATE_TIME,
    DATE_TIME,
    DATE,
]
DRIVERS = {".gdb": "OpenFileGDB", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON"}
CHECKED_ROWS = 300


def roads_with(bench, name, *columns, encoding="UTF-8"):
    """Return a file of the roads with more fields, each given as its SQL type and value."""
    path = Path(bench.path(name))
    if not path.exists():
        draft = shutil.copy(repeated(bench, "roads", SIDE), bench.path("draft.gpkg"))
        with gdal.OpenEx(draft, gdal.OF_UPDATE) as dataset:
            for number, (kind, value) in enumerate(columns):
                dataset.ExecuteSQL(f"ALTER TABLE roads ADD COLUMN more{number} {kind}")
                dataset.ExecuteSQL(f"UPDATE roads SET more{number} = {value}")
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.fileEncoding = DRIVERS.get(path.suffix, "GPKG"), encoding
        layer = QgsVectorLayer(draft)
        options.attributes = layer.attributeList()[1:]  # Each format has a key of its own.
        QgsVectorFileWriter.writeAsVectorFormatV3(
            layer, str(path), layer.transformContext(), options
        )
        del layer
        Path(draft).unlink()
    return str(path)


def temporary(path):
    return QgsVectorLayer(path).materialize(QgsFeatureRequest())


def first_rows(layer):
    """Return the first rows' shapes and attributes, without a key that the format may add."""
    request = QgsFeatureRequest().setLimit(CHECKED_ROWS)
    if layer.providerType() == "postgres":  # A database's rows have no order of their own.
        request.addOrderBy("fid")
    features = list(layer.getFeatures(request))
    names = [name for name in layer.fields().names() if name not in ("fid", "id", "OBJECTID")]
    shapes = shapely.from_wkb([feature.geometry().asWkb().data() for feature in features])
    return shapes, [[feature[name] for name in names] for feature in features]


def beside_qgis(bench, work, source, output="buffers.gpkg", distance=10, layer=None):
    """Time a buffer. `layer` has the rows that `source` stands for, if that is not a layer."""
    ours = bench.tool("buffer", output, INPUT=source, DISTANCE=distance)
    result = ours.result["OUTPUT"]
    is_table = output.startswith("postgres://")
    found = QgsVectorLayer(result.split("://")[1], "", "postgres") if is_table else layer_of(result)
    given = layer or layer_of(source)
    (buffers, carried), (lines, attributes) = first_rows(found), first_rows(given)
    assert found.featureCount() == given.featureCount() and carried == attributes
    reach = 10 if distance == 10 else np.array([7 + len(row[2]) % 7 for row in attributes])
    expected = shapely.buffer(lines, reach, quad_segs=5)
    is_sound = shapely.get_num_interior_rings(expected) == 0
    answers.assert_same_areas(buffers[is_sound], expected[is_sound])
    peer = bench.qgis(
        "native:buffer", output.replace("buffers", "peer"), INPUT=source, DISTANCE=distance
    )
    return Row(f"{given.featureCount():,} roads, {work}", ours, "native:buffer", peer)


@with_helsinki
def field_types(bench):
    for work, name, columns in (
        ("plain GeoPackage", "plain", []),
        ("with a date-time", "timed", [DATE_TIME]),
        ("with a short integer", "short", [SHORT]),
        ("with 30 fields", "wide", WIDE),
    ):
        yield beside_qgis(bench, work, roads_with(bench, f"{name}_roads.gpkg", *columns))


@with_helsinki
def chosen_rows(bench):
    path = roads_with(bench, "plain_roads.gpkg")
    filtered = QgsVectorLayer(f"{path}|subset=fid % 10 > 0")
    yield beside_qgis(bench, "filtered", filtered)
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(path))
    layer.selectByExpression("fid % 10 > 0")
    selected = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    yield beside_qgis(bench, "selected", selected, layer=filtered)
    QgsProject.instance().removeMapLayer(layer)
    formula = QgsProperty.fromExpression("7 + length(highway) % 7")
    yield beside_qgis(bench, "distance by an expression", path, distance=formula)


@with_helsinki
def other_formats(bench):
    geodatabase = roads_with(bench, "timed_roads.gdb", DATE_TIME)
    yield beside_qgis(bench, "file geodatabase with a date-time", geodatabase)
    latin = roads_with(bench, "latin_roads.shp", DATE, encoding="ISO-8859-1")
    yield beside_qgis(bench, "Latin-1 Shapefile with a date", latin)
    shapefile = roads_with(bench, "plain_roads.shp")
    yield beside_qgis(bench, "Shapefile to Shapefile", shapefile, "buffers.shp")
    yield beside_qgis(bench, "GeoJSON", roads_with(bench, "plain_roads.geojson"))


@with_helsinki
def one_side(bench):
    given = {"INPUT": roads_with(bench, "plain_roads.gpkg"), "DISTANCE": 10, "SEGMENTS": 5}
    ours = bench.tool("buffer", "buffers.gpkg", SIDE=1, **given)
    count, lines = table(given["INPUT"], "geom", most=3000)
    rows, found = table(ours.result["OUTPUT"], "geom", most=3000)
    is_straight = shapely.get_num_coordinates(lines) == 2
    expected = shapely.buffer(lines[is_straight], 10, single_sided=True)
    answers.assert_same_areas(found[is_straight], expected)
    assert rows == count and shapely.is_valid(found).all()
    peer = bench.qgis("native:singlesidedbuffer", "peer.gpkg", SIDE=0, **given)
    yield Row(f"{count:,} roads, one side", ours, "native:singlesidedbuffer", peer)


@with_helsinki
def temporary_layers(bench):
    for fields, name, columns in (("", "plain", []), ("30 fields, ", "wide", WIDE)):
        path = roads_with(bench, f"{name}_roads.gpkg", *columns)
        layer = temporary(path)
        yield beside_qgis(bench, f"{fields}to a temporary layer", path, "memory:")
        yield beside_qgis(bench, f"{fields}from and to a temporary layer", layer, "memory:")
        yield beside_qgis(bench, f"{fields}from a temporary layer", layer)


@with_helsinki
def temporary_join(bench, count=200_000):
    path = roads_with(bench, "plain_roads.gpkg")
    lines = table(path, "geom")[1]
    spots = np.random.default_rng(0).uniform(*shapely.total_bounds(lines).reshape(2, 2), (count, 2))
    homes = bench.inputs.layer(
        "homes_by_roads", wkb.from_points(spots), np.zeros(count), "EPSG:3067"
    )
    given = {"INPUT": temporary(homes), "INPUT_2": temporary(path)}
    ours = bench.tool("joinbynearest", "memory:", **given)
    joined = list(ours.result["OUTPUT"].getFeatures(QgsFeatureRequest().setLimit(CHECKED_ROWS)))
    places = shapely.points(spots[[feature["id"] for feature in joined]])
    expected = shapely.distance(places, lines[shapely.STRtree(lines).nearest(places)])
    np.testing.assert_allclose([feature["distance"] for feature in joined], expected, 0, 1e-8)
    peer = bench.qgis("native:joinbynearest", "memory:", **given)
    work = f"{count:,} points to the nearest of {len(lines):,} roads, from and to temporary layers"
    yield Row(work, ours, "native:joinbynearest", peer)


@with_helsinki
def postgis(bench):
    roads = QgsVectorLayer(roads_with(bench, "plain_roads.gpkg"))
    with postgis_server() as (_, address):
        source = f'{address} key=fid table="public"."roads" (geom)'
        QgsVectorLayerExporter.exportLayer(roads, source, "postgres", roads.crs())
        output = f'postgres://{address} table="public"."buffers" (geom)'
        yield beside_qgis(
            bench, "PostGIS, in and out", QgsVectorLayer(source, "", "postgres"), output
        )


@with_helsinki
def first_run(bench):
    """Time a whole `qgis_process`, with an empty cache of kernels and then with a full one."""
    given = {"INPUT": repeated(bench, "roads", 1), "DISTANCE": 10, "OUTPUT": bench.path("a.gpkg")}
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.dict(os.environ, GPU_GEOPROC_CACHE=str(Path(name, "cache"))),
    ):
        folder = Path(name)
        shutil.unpack_archive(build_zip(folder, None), folder / "plugins")
        qgis = QgisProcess(folder, folder / "plugins")

        def buffer(provider):
            return lambda: qgis.run(f"{provider}:buffer", **given)

        peer = median(buffer("native"), output=given["OUTPUT"]).seconds
        deadline = time.monotonic() + 300
        first = once(buffer("gpu_geoproc"), given["OUTPUT"])
        while any(Path(name, "cache").glob("*.building")):
            assert time.monotonic() < deadline, "The kernels were not built in the background."
            time.sleep(0.2)
        later = median(buffer("gpu_geoproc"), output=given["OUTPUT"])
    count = table(given["INPUT"], "geom", most=1)[0]
    assert table(given["OUTPUT"], "geom", most=1)[0] == count
    yield Row(f"{count:,} roads through `qgis_process`, first run", first, "native:buffer", peer)
    yield Row("the same, later runs", later, "native:buffer", peer)
    yield Row("the first run again", first, "our later runs", later.seconds)
