"""Buffers in the everyday ways that are slower than one plain GeoPackage to another."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import shapely
from osgeo import gdal
from qgis.core import QgsFeatureRequest, QgsVectorLayer

from scripts.package import build_zip
from tests.project.conftest import QgisProcess
from tests.support import answers
from tests.support.qgis_helpers import shapes

from .harness import Row, median, once
from .inputs import table
from .real_shapes import against_qgis, repeated, with_helsinki


@with_helsinki
def with_a_date_time(bench):
    path = bench.path("dated_roads.gpkg")
    gdal.VectorTranslate(path, repeated(bench, "roads", 7), layerName="roads").Close()
    with gdal.OpenEx(path, gdal.OF_UPDATE) as dataset:
        dataset.ExecuteSQL("ALTER TABLE roads ADD COLUMN surveyed DATETIME")
        dataset.ExecuteSQL("UPDATE roads SET surveyed = '2024-05-17T09:30:00.000Z'")
    yield against_qgis(bench, "roads with a date-time field, 10 m", INPUT=path, DISTANCE=10)


@with_helsinki
def between_temporary_layers(bench):
    layer = QgsVectorLayer(repeated(bench, "roads", 7)).materialize(QgsFeatureRequest())
    given = {"INPUT": layer, "DISTANCE": 10}
    ours = bench.tool("buffer", "memory:", **given)
    found, lines = shapes(ours.result["OUTPUT"]), shapes(layer)
    assert len(found) == len(lines)
    answers.assert_same_areas(found[:100], shapely.buffer(lines[:100], 10, quad_segs=5))
    peer = bench.qgis("native:buffer", "memory:", **given)
    yield Row(f"{len(lines):,} roads, 10 m, memory to memory", ours, "native:buffer", peer)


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
        first = once(buffer("gpu_geoproc"), given["OUTPUT"])
        later = median(buffer("gpu_geoproc"), output=given["OUTPUT"])
    count = table(given["INPUT"], "geom", most=1)[0]
    assert table(given["OUTPUT"], "geom", most=1)[0] == count
    yield Row(f"{count:,} roads through `qgis_process`, first run", first, "native:buffer", peer)
    yield Row("the same, later runs", later, "native:buffer", peer)
