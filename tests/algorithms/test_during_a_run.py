"""What a user does at the desktop while a task runs, and inputs that show only part of a table."""

import gc
import sqlite3
from contextlib import closing

import pytest
from qgis.core import (
    Qgis,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt

from gpu_geoproc.algorithms.base.run import Run
from gpu_geoproc.layers import main_thread
from gpu_geoproc.layers.vector import capacity
from tests.support.desktop import finished, new_context
from tests.support.qgis_helpers import algorithm, column, points, rows, saved, vector

pytestmark = pytest.mark.usefixtures("provider", "qgis_new_project")


@pytest.fixture
def sites(tmp_path):
    """The path of a GeoPackage of three points, and its loaded layer."""
    saved(points([(0, 0), (30, 0), (70, 0)], n=[1, 2, 3]), path := tmp_path / "sites.gpkg")
    return path, QgsProject.instance().addMapLayer(QgsVectorLayer(str(path), "sites"))


def test_a_cancel_that_comes_too_late_says_so_and_shows_the_result(sites):
    class Late(QgsProcessingFeedback):
        def pushInfo(self, info):
            if info.startswith("Seconds:"):
                self.cancel()

    (path, layer), feedback = sites, Late()
    given = {"INPUT": points([(0, 0)], other=[9]), "OUTPUT": str(path)}
    assert not finished(algorithm("buffer"), given, feedback)[0]
    assert "too late" in feedback.textLog() and "took the new result" in feedback.textLog()
    assert layer.featureCount() == 1 and column(layer, "other") == [9]


def test_edits_begun_during_a_run_keep_their_table(sites):
    (path, layer), feedback = sites, QgsProcessingFeedback()

    def edit():
        return layer.startEditing() and layer.changeAttributeValue(2, 1, 20)

    direct = Qt.ConnectionType.DirectConnection
    feedback.progressChanged.connect(lambda _: main_thread.ask(edit).result(), direct)
    given = {"INPUT": points([(0, 0), (1, 1)], n=[8, 9]), "OUTPUT": str(path)}
    assert not finished(algorithm("buffer"), given, feedback)[0]
    assert "has unsaved edits" in feedback.textLog() and "is kept in" in feedback.textLog()
    assert layer.commitChanges() and column(str(path), "n") == [1, 20, 3]


@pytest.mark.parametrize("ending", ["cancel", "refusal"])
def test_a_run_that_fails_is_freed(ending):
    def runs():
        gc.collect()
        return sum(isinstance(one, Run) for one in gc.get_objects())

    given = {"INPUT": points([(0, 0), (5, 5)], z=[1, 2]), "FIELD": "z"}
    before, feedback = runs(), QgsProcessingFeedback()
    if ending == "cancel":
        feedback.progressChanged.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
    else:
        given["FIELD"] = "missing"
    assert not finished(algorithm("idw"), given | {"OUTPUT": "TEMPORARY_OUTPUT"}, feedback)[0]
    assert runs() == before


def test_a_failed_run_loads_nothing(tmp_path):
    context, output = new_context(), str(tmp_path / "old.tif")
    given = {"INPUT": points([(0, 0), (5, 5)], z=["a", "b"]), "FIELD": "z"}
    given["OUTPUT"] = QgsProcessingOutputLayerDefinition(output, QgsProject.instance())
    with pytest.raises(QgsProcessingException, match="no sample"):
        algorithm("idw").run(given, context, QgsProcessingFeedback(), {}, False)
    assert not context.layersToLoadOnCompletion()


@pytest.mark.parametrize("kind", ["loaded", "embedded", "nested", "view", "query"])
def test_a_table_is_not_replaced_by_a_part_of_it(cpu, sites, kind):
    path, _ = sites
    query = "query=select * from sites where n = 1"
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            """CREATE VIEW low AS SELECT * FROM sites WHERE n < 3;
            CREATE VIEW part AS SELECT fid AS OGC_FID, geom FROM low WHERE n = 1;
            INSERT INTO gpkg_contents (table_name, data_type, srs_id)
                VALUES ('part', 'features', 32633);
            INSERT INTO gpkg_geometry_columns VALUES ('part', 'geom', 'POINT', 32633, 0, 0)"""
        )
    if kind == "nested":
        QgsProject.instance().addMapLayer(QgsVectorLayer(f"?{query}", "one", "virtual"))
    source, provider = {
        "loaded": (f"?{query}", "virtual"),
        "embedded": (f"?layer=ogr:{path}:sites&{query}", "virtual"),
        "nested": ("?query=select * from one", "virtual"),
        "view": (f"{path}|layername=part", "ogr"),
        "query": (f"{path}|layername=part|subset=SELECT * FROM sites WHERE n = 1", "ogr"),
    }[kind]
    part = QgsVectorLayer(source, "part", provider)
    with pytest.raises(QgsProcessingException, match="would replace"):
        cpu("buffer", INPUT=part, OUTPUT=f"{path}|layername=sites")
    assert len(rows(f"{path}|layername=sites")) == 3
    assert len(rows(cpu("buffer", INPUT=part, OUTPUT=f"{path}|layername=discs"))) == 1


def test_a_table_is_not_replaced_without_its_skipped_features(cpu, tmp_path):
    wkts = ["POLYGON ((0 0, 9 0, 9 9, 0 0))", "POLYGON ((0 0, 9 9, 9 0, 0 9, 0 0))"]
    saved(vector("Polygon", wkts), path := tmp_path / "plots.gpkg")
    cpu.context = new_context()
    cpu.context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.SkipInvalid)
    with pytest.raises(QgsProcessingException, match="invalid features would be lost"):
        cpu("buffer", INPUT=str(path), OUTPUT=path)
    assert len(rows(str(path))) == 2


@pytest.mark.parametrize("tool", ["joinbynearest", "buffer"])
def test_a_temporary_layer_that_would_fill_the_memory_is_refused_early(cpu, monkeypatch, tool):
    """Twenty routes share the road, so each home gets twenty rows."""
    monkeypatch.setattr(capacity, "_room_in_memory", lambda: 20_000_000)
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "16")
    ways = [f"LINESTRING (0 0, 3000 0, 3000 {-1 - n})" for n in range(20)]
    given = {"INPUT": points([(x, 9) for x in range(3000)]), "SEGMENTS": 200}
    if tool == "joinbynearest":
        given = {
            "INPUT": given["INPUT"],
            "INPUT_2": vector("LineString", ways, note=["x" * 200] * 20),
        }
    cpu.context = new_context()
    with pytest.raises(QgsProcessingException, match=r"for about (60,000|3,000) rows.*GeoPackage"):
        cpu(tool, **given)
    assert [
        layer.featureCount() for layer in cpu.context.temporaryLayerStore().mapLayers().values()
    ] == [0]
