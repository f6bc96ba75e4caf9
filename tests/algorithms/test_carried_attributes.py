"""Every tool that writes its input's rows carries any field whole, however the rows were chosen."""

import shutil

import numpy as np
import processing
import pytest
from osgeo import gdal, ogr
from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsProperty,
    QgsVectorLayer,
)

from gpu_geoproc.layers.vector.encoded import EncodedColumn
from gpu_geoproc.layers.vector.feature_rows import FeatureRows
from tests.algorithms.test_bulk_reading import HAS_ZONES_IN_BULK, altered, random_layer, spelt
from tests.support.qgis_helpers import column, layer_of, points, rows, saved, shapes

NAMES = ["long", "text", "day", "moment", "utc", "short", "flag", "blob"]


@pytest.fixture
def package(provider, tmp_path):
    path = random_layer(tmp_path / "a.gpkg", ogr.wkbPoint, NAMES, np.random.default_rng(1), True)
    return altered(path, "UPDATE a SET geom = AsGPB(MakePoint(n * 50, n % 7, 32633))")


def in_memory(path):
    return QgsVectorLayer(path).materialize(QgsFeatureRequest())


def by_number(output, prefix=""):
    """Return the distinct values of all the carried fields, with the row's number first."""
    found = rows(output, *(prefix + name for name in ("n", *NAMES)))
    return {tuple(map(spelt, row)) for row in found}


def tool_parameters(layer, folder):
    others = saved(points([(0, 0), (900, 5), (4000, -9)], v=[1.0, 2.0, 4.0]), folder / "v.gpkg")
    return {
        "buffer": {"INPUT": layer},
        "multiringbuffer": {"INPUT": layer, "RINGS": 2},
        "zones": {"INPUT": layer, "DISTANCE": 10},
        "kmeans": {"INPUT": layer},
        "joinbynearest": {"INPUT": layer, "INPUT_2": others, "NEIGHBORS": 2},
        "nearbysummary": {"INPUT": layer, "TARGET": others, "DISTANCE": 99},
        "idwpoints": {"INPUT": others, "FIELD": "v", "TARGET": layer},
        "idwcrossvalidation": {"INPUT": layer, "FIELD": "n"},
    }


@pytest.mark.parametrize("source", ["file", "temporary"])
@pytest.mark.parametrize("target", ["file", "temporary"])
@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_each_tool_carries_every_type(cpu, package, tmp_path, monkeypatch, source, target, backend):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "2")
    cpu.backend = backend
    layer = package if source == "file" else in_memory(package)
    for name, given in tool_parameters(layer, tmp_path).items():
        output = tmp_path / f"{name}.gpkg" if target == "file" else "memory:"
        assert by_number(cpu(name, OUTPUT=output, **given)) == by_number(package), name
    assert by_number(layer) == by_number(package)
    assert len(next(layer_of(layer).getFeatures()).attributes()) == len(NAMES) + 2


@pytest.mark.parametrize("source", ["file", "temporary"])
def test_carried_values_are_never_made(cpu, package, tmp_path, monkeypatch, source):
    if source == "file" and not HAS_ZONES_IN_BULK:
        pytest.skip("this GDAL's stream drops time zones")
    layer = package if source == "file" else in_memory(package)
    monkeypatch.delattr(EncodedColumn, "values")
    monkeypatch.delattr(FeatureRows, "columns")
    for name, given in tool_parameters(layer, tmp_path).items():
        if source == "file" or name != "idwcrossvalidation":  # Its own fields come first.
            output = tmp_path / f"{name}.gpkg" if source == "file" else "memory:"
            assert by_number(cpu(name, OUTPUT=output, **given)) == by_number(package), name


@pytest.mark.parametrize("source", ["file", "temporary"])
@pytest.mark.parametrize("target", ["a.gpkg", "memory:"])
def test_a_join_copies_every_type_and_leaves_the_rest_null(cpu, package, tmp_path, source, target):
    count = len(rows(package))
    places = [*((shape.x, shape.y) for shape in shapes(package)), (0, 999)]
    found = cpu.results(
        "joinbynearest",
        INPUT=points(places, own=list(range(count + 1))),
        INPUT_2=package if source == "file" else in_memory(package),
        PREFIX="x_",
        MAX_DISTANCE=1,
        OUTPUT=target if target == "memory:" else tmp_path / f"out_{target}",
        NON_MATCHING="memory:",
    )
    nulls = (spelt(None),) * (len(NAMES) + 1)
    assert by_number(found["OUTPUT"], "x_") == by_number(package) | {nulls}
    assert rows(found["NON_MATCHING"]) == [[count]]


@pytest.mark.parametrize("source", ["file", "temporary"])
@pytest.mark.parametrize("target", ["a.gpkg", "memory:"])
@pytest.mark.parametrize("repeats", [[0, 1, 0], [0] * 50, [9] * 50], ids=["few", "none", "many"])
def test_a_join_copies_targets_however_often_they_are_found(
    cpu, package, tmp_path, source, target, repeats
):
    repeats = np.resize(np.pad(repeats, (0, 50)), len(rows(package)))
    places = np.repeat([(shape.x, shape.y) for shape in shapes(package)], repeats, axis=0)
    found = cpu(
        "joinbynearest",
        INPUT=points([*map(tuple, places), (0, 999)]),
        INPUT_2=package if source == "file" else in_memory(package),
        PREFIX="x_",
        MAX_DISTANCE=1,
        OUTPUT=target if target == "memory:" else tmp_path / f"out_{target}",
    )
    numbers = np.repeat(rows(package, "n"), repeats).tolist()
    assert [n for [n] in rows(found, "x_n")] == [*numbers, None]
    expected = {row for row in by_number(package) if row[0] in map(spelt, numbers)}
    assert by_number(found, "x_") == expected | {(spelt(None),) * (len(NAMES) + 1)}


def test_a_field_that_a_shapefile_cannot_hold_is_refused_with_the_fix(cpu, package, tmp_path):
    with pytest.raises(QgsProcessingException, match="Write to a GeoPackage"):
        cpu("buffer", INPUT=package, OUTPUT=tmp_path / "a.shp")


@pytest.fixture(params=["gpkg", "shp"])
def many(request, provider, tmp_path, qgis_new_project):
    """More rows than the least selection that we read ourselves, with an index that lists
    the even rows first."""
    numbers = list(range(3000))
    layer = points([(n, n % 9) for n in numbers], n=numbers, late=[n % 2 for n in numbers])
    path = saved(layer, tmp_path / f"many.{request.param}")
    if request.param == "gpkg":
        altered(path, "CREATE INDEX by_parity ON many (late)", "DELETE FROM many WHERE n = 77")
    return QgsProject.instance().addMapLayer(QgsVectorLayer(path))


NARROWINGS = {
    "subset": {"subset": "n % 3 > 0"},
    "subset by the index": {"subset": "late >= 0"},
    "a few": {"subset": "n > 2990"},
    "nothing": {"subset": "n < 0"},
    "selection": {"select": "n % 3 > 0"},
    "small selection": {"select": "n % 4 = 1"},
    "selection in a subset": {"select": "n % 3 > 0", "subset": "n > 800"},
    "filter": {"filter": "$x > 700 AND n % 2 = 0"},
    "limit": {"limit": 1500},
    "all three": {"select": "n % 5 > 0", "filter": "n > 100", "limit": 900},
}


@pytest.mark.parametrize("way", NARROWINGS)
@pytest.mark.parametrize("distance", [None, "1 + late", "1 + ($id + $y + @n_rows) % 4"])
def test_chosen_rows_come_as_in_qgis_own_buffer(cpu, many, monkeypatch, way, distance):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "2")
    chosen = NARROWINGS[way]
    many.setSubsetString(chosen.get("subset", ""))
    many.selectByExpression(chosen.get("select", "false"))
    QgsProject.instance().setCustomVariables({"n_rows": 3})
    given = QgsProcessingFeatureSourceDefinition(
        many.id(), "select" in chosen, chosen.get("limit", -1)
    )
    given.filterExpression = chosen.get("filter", "")
    parameters = {"INPUT": given, "DISTANCE": QgsProperty.fromExpression(distance or "2")}
    if not distance:
        parameters["DISTANCE"] = 2
    expected = processing.run("native:buffer", parameters | {"OUTPUT": "memory:"})["OUTPUT"]
    found = cpu("buffer", **parameters)
    assert rows(found) == rows(expected) and (len(rows(found)) > 0) == (way != "nothing")
    np.testing.assert_allclose(*([s.bounds for s in shapes(layer)] for layer in (found, expected)))
    if way in ("subset", "selection", "small selection", "filter", "limit"):
        assert "from its file in bulk" in cpu.log
    elif way == "a few":
        assert "was read feature by feature" in cpu.log


def test_a_large_selection_has_its_own_extent(cpu, tmp_path, qgis_new_project):
    """The whole layer would be measured on the ellipsoid, and the selection is not."""
    near = [(500_000 + n, 5_000_000) for n in range(1200)]
    path = saved(points([*near, (3_000_000, 5_000_000)]), tmp_path / "a.gpkg")
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(path))
    for expression, method in (("true", "geodesic"), ("$x < 1e6", "planar")):
        layer.selectByExpression(expression)
        cpu("buffer", INPUT=QgsProcessingFeatureSourceDefinition(layer.id(), True))
        assert f"Method: {method}" in cpu.log


def test_a_change_of_reader_halfway_loses_no_row(cpu, many, tmp_path, monkeypatch):
    if many.storageType() != "GPKG":
        pytest.skip("only SQLite stores such text")
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "2")
    odd = "UPDATE many SET t = iif(n = 2000, CAST(x'61ff62' AS TEXT), 'row ' || n)"
    with gdal.quiet_errors():
        path = altered(
            shutil.copy(many.source(), tmp_path / "b.gpkg").as_posix(),
            "ALTER TABLE many ADD t TEXT",
            odd,
        )
    for source in (path, f"{path}|subset=n % 3 = 2"):
        for output in ("memory:", tmp_path / "out.gpkg"):
            assert column(cpu("kmeans", INPUT=source, OUTPUT=output), "t") == column(source, "t")
