"""Whatever goes wrong, no file is damaged and none is passed off as whole."""

import subprocess
import sys

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
)

from tests.support.faults import file_size_limit
from tests.support.qgis_helpers import column, layer_of, points, read_raster, rows, saved, shapes

SPREAD = np.random.default_rng(0).uniform(0, 3000, (6000, 2))
VECTORS = ["gpkg", "shp", "fgb", "csv", "geojson", "kml", "gml", "sqlite"]


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def writing(cpu, path, count):
    samples = points(SPREAD[:count], z=SPREAD[:count, 0].tolist(), text=["x" * 200] * count)
    if str(path).endswith((".tif", ".asc", ".img")):
        size = 4 if count > 100 else 400
        return lambda: cpu("idw", INPUT=samples, FIELD="z", PIXEL_SIZE=size, OUTPUT=path)
    return lambda: cpu("buffer", INPUT=samples, OUTPUT=path)


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 600 kB."""
    (disk := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=600k", "none", disk]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a file system is not allowed here")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("ending", [*VECTORS, "mif", "tif", "asc", "img"])
def test_a_full_disk(cpu, small_disk, ending):
    writing(cpu, small_disk / f"a.{ending}", 3)()
    before = contents(small_disk)
    with pytest.raises(QgsProcessingException, match=r"Cannot write|the disk has"):
        writing(cpu, small_disk / f"a.{ending}", 6000)()
    assert contents(small_disk) == before


@pytest.mark.parametrize("ending", [*VECTORS, "tif", "asc"])
def test_a_write_that_fails_although_there_seemed_to_be_room(cpu, tmp_path, ending):
    writing(cpu, tmp_path / f"a.{ending}", 3)()
    before, write = contents(tmp_path), writing(cpu, tmp_path / f"a.{ending}", 6000)
    with pytest.raises(QgsProcessingException, match="Cannot write"), file_size_limit(400_000):
        write()
    assert contents(tmp_path) == before


def test_a_package_keeps_all_its_layers_when_replacing_one_fails(cpu, tmp_path):
    package = saved(points([(0, 0)], n=[1]), tmp_path / "all.gpkg")
    target = f"ogr:dbname='{package}' table=\"zones\" (geom)"
    writing(cpu, target, 3)()
    writing(cpu, target.replace("zones", "large"), 1000)()
    write = writing(cpu, target, 1000)
    limit = (tmp_path / "all.gpkg").stat().st_size + 50_000
    with pytest.raises(QgsProcessingException, match="Cannot write"), file_size_limit(limit):
        write()
    counts = [len(rows(f"{package}|layername={name}")) for name in ("all", "zones", "large")]
    assert counts == [1, 3, 1000]


def test_a_plain_path_keeps_the_other_layers_of_a_package(cpu, tmp_path):
    package = saved(points([(0, 0)], n=[1]), tmp_path / "sites.gpkg")
    cpu("buffer", INPUT=package, OUTPUT=f"ogr:dbname='{package}' table=\"zones\" (geom)")
    (package := tmp_path / "project.gpkg").write_bytes((tmp_path / "sites.gpkg").read_bytes())
    assert cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=package).endswith("|layername=project")
    assert "holds several layers" in cpu.log
    with pytest.raises(QgsProcessingException, match="several layers, which would be lost"):
        cpu("idw", INPUT=points([(0, 0), (5, 5)], z=[1.0, 2.0]), FIELD="z", OUTPUT=package)
    assert gdal.OpenEx(str(package)).GetLayerCount() == 3


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.tif"])
def test_a_read_only_folder(cpu, small_disk, name):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    with pytest.raises(QgsProcessingException, match=r"Cannot write.*Read-only"):
        writing(cpu, small_disk / name, 3)()


def test_a_read_only_file_is_not_replaced(cpu, tmp_path):
    (path := tmp_path / "a.tif").write_text("mine")
    path.chmod(0o444)
    with pytest.raises(QgsProcessingException, match="is read-only"):
        writing(cpu, path, 3)()
    assert contents(tmp_path) == {"a.tif": b"mine"}


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
@pytest.mark.parametrize("named", [False, True])
def test_a_package_that_another_program_is_writing_to(cpu, tmp_path, lock, named):
    package = saved(points([(0, 0)], n=[1]), tmp_path / "a.gpkg")
    code = (
        f"import sqlite3,sys; d=sqlite3.connect(sys.argv[1]); d.execute('BEGIN {lock}'); input(1)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, package], **pipes) as other:
        other.stdout.read(1)
        with pytest.raises(QgsProcessingException, match=r"locked.*another program"):
            writing(cpu, f"ogr:dbname='{package}' table=\"b\" (geom)" if named else package, 3)()
        other.communicate(b"\n")
    assert column(package, "n") == [1]


def test_two_outputs_of_one_name_are_refused(cpu, tmp_path):
    with pytest.raises(QgsProcessingException, match="would both be written"):
        cpu(
            "kmeans",
            INPUT=points(SPREAD[:9]),
            OUTPUT=tmp_path / "a.gpkg",
            OUTPUT_CENTERS=tmp_path / "a.gpkg",
        )


def test_a_shortened_name_is_reported(cpu, tmp_path):
    cpu("buffer", INPUT=points([(0, 0)], a_rather_long_name=["é"]), OUTPUT=tmp_path / "a.shp")
    assert "a_rather_l" in cpu.log


@pytest.mark.parametrize("named", [False, True])
def test_names_that_look_like_code_stay_text(cpu, tmp_path, named):
    name, table = 'a") DROP TABLE x -- <b>{cause}%s', "it's; a <zone>"
    path = tmp_path / "a $(b) {cause} ü.gpkg"
    output = f"ogr:dbname='{path}' table=\"{table}\" (geom)" if named else path
    result = cpu("buffer", INPUT=points([(0, 0)], **{name: [name]}), OUTPUT=output)
    assert column(result, name) == [name] and layer_of(result).featureCount() == 1

    samples = points(SPREAD[:5], **{name: ["1", "2", "3", "4", "<script>"]})
    feedback = QgsProcessingFeedback()
    samples.setName("<script>")
    cpu(
        "idwcrossvalidation",
        INPUT=samples,
        FIELD=name,
        OUTPUT_HTML=tmp_path / "a.html",
        feedback=feedback,
    )
    for page in ((tmp_path / "a.html").read_text(), feedback.htmlLog()):
        assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page


def test_the_output_may_be_the_input(cpu, tmp_path):
    path = saved(points([(0, 0), (9, 9)], n=[1, 2]), tmp_path / "déjà vu.gpkg")
    assert [shape.geom_type for shape in shapes(cpu("buffer", INPUT=path, OUTPUT=path))] == [
        "MultiPolygon"
    ] * 2


@pytest.mark.parametrize(
    ("tool", "name"),
    [("buffer", "a.gpkg"), ("buffer", "a.shp"), ("idw", "a.tif"), ("idw", "a.asc")],
)
def test_cancelling_leaves_the_old_file_whole(tools, tmp_path, monkeypatch, tool, name):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    given = {
        "INPUT": points(np.random.default_rng(0).uniform(0, 300, (900, 2)), z=[1.0] * 900),
        "OUTPUT": tmp_path / name,
    }
    given |= {"FIELD": "z", "PIXEL_SIZE": 1} if tool == "idw" else {}
    tools(tool, **given)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}

    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda percent: percent > 40 and feedback.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        tools(tool, **given, feedback=feedback)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_stale_statistics_go_with_the_old_raster(cpu, tmp_path):
    for value in (1.0, 2.0):
        path = cpu(
            "idw",
            INPUT=points([(0, 0), (9, 9)], z=[value] * 2),
            FIELD="z",
            PIXEL_SIZE=1,
            OUTPUT=tmp_path / "a.tif",
        )
        with gdal.Open(path) as dataset:
            assert (
                dataset.GetRasterBand(1).GetStatistics(False, True)[2]
                == read_raster(path).values.mean()
                == value
            )


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", None])
def test_the_finished_output_is_loaded(provider, tmp_path, name):
    from qgis.core import QgsApplication

    context, output = QgsProcessingContext(), str(tmp_path / name) if name else "TEMPORARY_OUTPUT"
    given = {
        "INPUT": points([(0, 0)]),
        "OUTPUT": QgsProcessingOutputLayerDefinition(output, QgsProject.instance()),
    }
    results, _ = (
        QgsApplication.processingRegistry()
        .algorithmById("gpu_geoproc:buffer")
        .run(given, context, QgsProcessingFeedback())
    )
    assert list(context.layersToLoadOnCompletion()) == [results["OUTPUT"]]


def test_a_folder_that_cannot_be_made(cpu, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(QgsProcessingException, match=r"Cannot write|Could not create"):
        cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=tmp_path / "file/a.gpkg")


def test_a_projection_file_is_neither_left_stale_nor_taken_from_a_shapefile(cpu, tmp_path):
    def surface(crs):
        samples = points([(0, 0), (9, 9)], crs, z=[1.0, 2.0])
        given = {"FIELD": "z", "METHOD": 1, "PIXEL_SIZE": 3, "OUTPUT": tmp_path / "a.asc"}
        return cpu.raster("idw", INPUT=samples, **given).crs

    assert (surface("EPSG:32633"), surface("")) == ("EPSG:32633", "")
    shapefile = saved(points([(0, 0)], n=[1]), tmp_path / "a.shp")
    assert surface("EPSG:32633") == "EPSG:32633"
    with pytest.raises(QgsProcessingException, match=r"holds the CRS of a\.shp"):
        surface("EPSG:32610")
    assert layer_of(shapefile).crs().authid() == "EPSG:32633"


def test_a_refusal_by_the_format_does_not_blame_the_disk(cpu, tmp_path):
    with pytest.raises(QgsProcessingException, match="plainer name"):
        cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=tmp_path / "gpkg_a.gpkg")
