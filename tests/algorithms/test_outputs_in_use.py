"""An output is edited, searched, reopened, fed to the next tool and written over, as users do."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    edit,
)

from tests.support.qgis_helpers import column, dem_file, layer_of, points, rows, saved, shapes

# An index node holds 51 boxes, and SQLite merges one that has fewer than 17.
COUNTS = [0, 1, 2, 16, 17, 18, 51, 52, 53, 68, 103, 2601, 2602, 3500]


class Model:
    """A layer, and what it should hold: a square's centre for each name."""

    def __init__(self, output, centres, seed):
        self.output, self.layer = output, layer_of(output)
        self.centres, self.random = dict(enumerate(centres)), np.random.default_rng(seed)
        self.next_name = len(centres)

    def some(self):
        ids = {feature["n"]: feature.id() for feature in self.layer.getFeatures()}
        count = self.random.choice([1, 1, len(ids) // 2, len(ids)])
        return [(n, ids[n]) for n in self.random.permutation(list(ids))[: min(count, 300)].tolist()]

    def square(self, name):
        x, y = self.centres[name] = self.random.uniform(0, 999, 2)
        return QgsGeometry.fromWkt(
            shapely.MultiPolygon([shapely.box(x - 1, y - 1, x + 1, y + 1)]).wkt
        )

    def move(self):
        with edit(self.layer):
            for name, key in self.some():
                assert self.layer.changeGeometry(key, self.square(name))

    def delete(self):
        with edit(self.layer):
            for name, key in self.some():
                assert self.layer.deleteFeature(key)
                del self.centres[name]

    def insert(self):
        with edit(self.layer):
            for _ in range(self.random.choice([1, 60])):
                feature = QgsFeature(self.layer.fields())
                feature["n"], self.next_name = self.next_name, self.next_name + 1
                feature.setGeometry(self.square(feature["n"]))
                assert self.layer.addFeature(feature)

    def reopen(self):
        self.layer = None
        self.layer = layer_of(self.output)

    def check(self):
        assert self.layer.featureCount() == len(self.centres)
        for low, high in ((-9, 1009), np.sort(self.random.uniform(0, 999, 2))):
            request = QgsFeatureRequest(QgsRectangle(low, low, high, high))
            found = sorted(feature["n"] for feature in self.layer.getFeatures(request))
            near = [n for n, xy in self.centres.items() if low - 1 < min(xy) and max(xy) < high + 1]
            assert found == sorted(near)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *(("a.gpkg", count) for count in COUNTS),
        *(("old.gpkg|layername=zones", count) for count in (0, 3, 52, 700)),
        *((name, count) for name in ("a.shp", "a.sqlite") for count in (0, 3, 700)),
    ],
)
def test_seeded_edits_agree_with_a_model(cpu, tmp_path, monkeypatch, name, count):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1" if count % 2 else "2048")
    saved(points([(0, 0)]), tmp_path / "old.gpkg")
    centres = np.random.default_rng(count).uniform(0, 999, (count, 2))
    source = points([*centres, (0, 0)], n=list(range(count + 1)))
    source.setSubsetString(f"n < {count}")
    output = cpu("buffer", INPUT=source, DISTANCE=1, END_CAP_STYLE=2, OUTPUT=tmp_path / name)
    model = Model(output, centres, count)
    model.check()
    steps = [model.move, model.delete, model.insert, model.reopen]
    for step in [*model.random.permutation(steps), *model.random.choice(steps, 3), model.insert]:
        step()
        model.check()

    grown = cpu("buffer", INPUT=output, DISTANCE=1, JOIN_STYLE=1, OUTPUT=tmp_path / "next.gpkg")
    names = column(grown, "n")
    assert sorted(names) == sorted(model.centres)
    expected = [[*(model.centres[n] - 2), *(model.centres[n] + 2)] for n in names]
    np.testing.assert_allclose(shapely.bounds(shapes(grown)), expected, atol=1e-6)


SITES = np.add(np.random.default_rng(0).uniform(0, 200, (6, 2)), [500_000, 5_000_000])
VECTOR_OUTPUTS = [
    ("buffer", "OUTPUT", {}),
    ("multiringbuffer", "OUTPUT", {"RINGS": 2}),
    ("idwpoints", "OUTPUT", {"FIELD": "z", "TARGET": "sites"}),
    ("idwcrossvalidation", "OUTPUT", {"FIELD": "z"}),
    ("distancematrix", "OUTPUT", {"TARGET": "sites", "NEAREST_POINTS": 2}),
    ("distancematrix", "OUTPUT", {"TARGET": "sites", "NEAREST_POINTS": 1, "OUTPUT_GEOMETRY": 1}),
    ("distancematrix", "OUTPUT", {"TARGET": "sites", "MATRIX_TYPE": 1}),
    ("kmeans", "OUTPUT", {"CLUSTERS": 2}),
    ("kmeans", "OUTPUT_CENTERS", {"CLUSTERS": 2}),
    ("viewshed", "OUTPUT_OBSERVERS", {"INPUT": "dem", "OBSERVERS": "sites"}),
    ("intervisibility", "OUTPUT", {"INPUT": "dem", "OBSERVERS": "sites", "TARGETS": "sites"}),
]


@pytest.mark.parametrize(("tool", "output", "given"), VECTOR_OUTPUTS)
@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_every_output_is_edited_chained_and_written_over_while_loaded(
    cpu, tmp_path, qgis_new_project, tool, output, given, ending
):
    inputs = {
        "sites": saved(points(SITES, z=SITES[:, 0].tolist()), tmp_path / "sites.gpkg"),
        "dem": dem_file(tmp_path / "dem.tif", np.zeros((20, 20))),
    }
    given = {key: inputs.get(value, value) for key, value in ({"INPUT": "sites"} | given).items()}
    given[output] = tmp_path / f"a.{ending}"
    layer = QgsProject.instance().addMapLayer(layer_of(cpu.results(tool, **given)[output]))
    before, (first, second, *_) = rows(layer), layer.getFeatures()
    with edit(layer):
        assert layer.deleteFeature(first.id()) and layer.translateFeature(second.id(), 5, 5) == 0
    assert len(rows(cpu("buffer", INPUT=layer))) == len(before) - 1

    assert cpu.results(tool, **given)[output] == str(given[output])
    assert rows(layer) == before and layer.featureCount() == len(before)
    with edit(layer):
        assert layer.deleteFeature(first.id())
    assert len(rows(given[output])) == len(before) - 1


def test_a_plain_path_still_opens_its_layer_after_that_is_replaced(cpu, tmp_path):
    path = cpu("buffer", INPUT=points(SITES), OUTPUT=tmp_path / "z.gpkg")
    cpu("buffer", INPUT=points(SITES[:2]), OUTPUT=f"{path}|layername=other")
    cpu("buffer", INPUT=points(SITES[:4]), OUTPUT=f"{path}|layername=z")
    assert len(rows(path)) == 4


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.fgb"])
def test_a_loaded_layer_takes_the_new_crs_type_and_fields(cpu, tmp_path, qgis_new_project, name):
    path = cpu("buffer", INPUT=points(SITES), OUTPUT=tmp_path / name)
    layer = QgsProject.instance().addMapLayer(layer_of(path))
    layer.setOpacity(0.3)
    cpu("buffer", INPUT=points(SITES, "EPSG:3067"), OUTPUT=path)
    assert (layer.crs().authid(), layer.opacity()) == ("EPSG:3067", 0.3)
    cpu("kmeans", INPUT=points(SITES, "EPSG:25833"), CLUSTERS=1, OUTPUT=path)
    assert layer.geometryType().name == "Point" and column(layer, "CLUSTER_ID") == [0] * 6
    assert layer.startEditing()
    cpu("kmeans", INPUT=points(SITES, "EPSG:3067"), CLUSTERS=1, OUTPUT=path)
    assert layer.crs().authid() == "EPSG:3067" and layer.rollBack()


def test_a_loaded_raster_shows_the_new_cells(cpu, tmp_path, qgis_new_project):
    def surface(value, size):
        samples = points([(0, 0), (12, 12)], z=[value] * 2)
        return cpu("idw", INPUT=samples, FIELD="z", PIXEL_SIZE=size, OUTPUT=tmp_path / "a.tif")

    layer = QgsProject.instance().addMapLayer(QgsRasterLayer(surface(1.0, 4)))
    assert layer.dataProvider().sample(layer.extent().center(), 1) == (1, True)
    surface(2.0, 2)
    assert layer.dataProvider().sample(layer.extent().center(), 1) == (2, True)
    assert layer.width() == 6


def test_a_layer_with_unsaved_edits_is_not_replaced(cpu, tmp_path, qgis_new_project):
    path = cpu("buffer", INPUT=points(SITES), OUTPUT=tmp_path / "a.gpkg")
    layer = QgsProject.instance().addMapLayer(layer_of(path))
    assert layer.startEditing() and layer.deleteFeature(1)
    with pytest.raises(QgsProcessingException, match="has unsaved edits"):
        cpu("buffer", INPUT=points(SITES[:2]), OUTPUT=path)
    assert layer.commitChanges() and len(rows(path)) == 5


def test_the_upgrade_step_mends_the_index_that_version_0_1_wrote(cpu, tmp_path):
    path = cpu("buffer", INPUT=points(SITES), OUTPUT=tmp_path / "zones.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        (leaf,) = database.execute("SELECT data FROM rtree_zones_geom_node").fetchone()
        box = np.array([0, 1e7, 0, 1e7], ">f4").tobytes()
        root = (b"\0\1\0\1" + (2).to_bytes(8, "big") + box).ljust(len(leaf), b"\0")
        database.executemany(
            "REPLACE INTO rtree_zones_geom_node VALUES (?, ?)", [(1, root), (2, leaf)]
        )
        database.execute("INSERT INTO rtree_zones_geom_parent VALUES (2, 1)")
        database.execute("UPDATE rtree_zones_geom_rowid SET nodeno = 2")
    assert not layer_of(path).dataProvider().deleteFeatures([1])

    manual = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    statements = re.findall(r'^ogrinfo zones\.gpkg -sql "(.+)"$', manual, re.MULTILINE)
    assert len(statements) == 2
    for statement in statements:
        with gdal.OpenEx(path, gdal.OF_UPDATE) as dataset:
            dataset.ReleaseResultSet(dataset.ExecuteSQL(statement))
    layer = layer_of(path)
    assert layer.dataProvider().deleteFeatures([1])
    assert len(list(layer.getFeatures(QgsRectangle(0, 0, 1e7, 1e7)))) == 5
