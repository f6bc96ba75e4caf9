"""A run's outputs take their places together or not at all, and never that of an input."""

import itertools
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsProperty,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
)

from gpu_geoproc.algorithms.base.run import FeedbackMonitor
from tests.support.faults import file_size_limit
from tests.support.qgis_helpers import algorithm, column, points, read_raster, rows, saved
from tests.support.tool_jobs import SITES

ENDINGS = {"sink": "gpkg", "rasterDestination": "tif", "fileDestination": "html"}
VECTORS = "gpkg shp fgb csv geojson geojsonl kml gml sqlite mif tab xlsx ods parquet"


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.name != "each")
    return {str(file): file.is_file() and file.read_bytes() for file in files}


def table_in(package, name):
    return f"ogr:dbname='{package}' table=\"{name}\" (geom)"


def few(count=6, **columns):
    return points(SITES[:count], z=SITES[:count, 0].tolist(), **columns)


@pytest.fixture
def out(tmp_path):
    (folder := tmp_path / "out").mkdir()
    return folder


@pytest.fixture
def several(jobs):
    """A small job for each tool that has several outputs."""
    samples = {"INPUT": few(30), "TARGET": few(), "PIXEL_SIZE": 90}
    changes = {
        "joinbynearest": {"INPUT": few(), "INPUT_2": few(2), "MAX_DISTANCE": 300},
        "distanceraster": {"INPUT": few(), "PIXEL_SIZE": 90},
        "kriging": samples,
        "krigingpoints": samples,
        "idwcrossvalidation": samples,
        "kmeans": samples,
        "viewshed": {"OBSERVERS": few(2)},
        "intervisibility": {"OBSERVERS": few(2), "TARGETS": few(3)},
        "ztv": {"STRUCTURES": few(2), "GROUP_FIELD": "z"},
        "skyline": {"OBSERVERS": few(2), "STEP": 45},
        "siting": {"CANDIDATES": few()},
        "radiocoverage": {"TRANSMITTERS": few(2), "RECEIVERS": few()},
        "traffic": {"DURATION": 10},
    }
    return {tool: jobs.get(tool, {}) | given for tool, given in changes.items()}


def every_output(tool, folder):
    tool, outputs = algorithm(tool), {}
    for output in tool.destinationParameterDefinitions():
        name, ending = output.name(), ENDINGS.get(output.type())
        if name != "OUTPUT_TRIPS":
            outputs[name] = folder / (f"{name}.{ending}" if ending else "each")
    return outputs


def test_a_cancel_at_any_check_leaves_all_outputs_old(cpu, several, out, monkeypatch):
    for tool, given in several.items():
        outputs, checks = every_output(tool, out / tool), itertools.count()
        monkeypatch.setattr(FeedbackMonitor, "cancelled", lambda _: next(checks) < 0)  # noqa: B023
        cpu(tool, **given, **outputs)
        assert len(outputs) > 1, tool
        # Marks at their ends show whether files were replaced, and do no harm to their formats.
        for file in filter(Path.is_file, (out / tool).rglob("*.[th]*")):
            file.write_bytes(file.read_bytes() + b"old")
        total, before, cancelled = next(checks), contents(out), 0
        for moment in sorted({*range(0, total, 1 + total // 4), *range(max(total - 4, 0), total)}):
            checks = itertools.count()
            monkeypatch.setattr(FeedbackMonitor, "cancelled", lambda _: next(checks) >= moment)  # noqa: B023
            try:
                cpu(tool, **given, **outputs)
            except QgsProcessingException as error:
                assert "Cancelled" in str(error) and contents(out) == before, (tool, moment)
                cancelled += 1
            else:  # Threads make the number of checks vary a little.
                before = contents(out / tool) | contents(out)
                assert not any(
                    data and data.endswith(b"old") for data in contents(out / tool).values()
                )
        assert cancelled > 2, tool


def test_an_output_that_fails_leaves_the_one_before_it_old(cpu, several, out):
    (level := out / "level.tif").write_bytes(b"old")
    with pytest.raises(QgsProcessingException, match=r"Cannot write .*receivers\.gpx"):
        given = several["radiocoverage"]
        cpu("radiocoverage", **given, OUTPUT=level, OUTPUT_RECEIVERS=out / "receivers.gpx")
    assert contents(out) == {str(level): b"old"}


@pytest.mark.parametrize("blocked", ["a.shp", "b.gpkg", "c.csv"])
def test_an_output_that_cannot_be_placed_has_the_others_put_back(cpu, several, out, blocked):
    names = {"OUTPUT": "a.shp", "NON_MATCHING": "b.gpkg", "OUTPUT_LINES": "c.csv"}
    given = several["joinbynearest"] | {key: out / name for key, name in names.items()}
    cpu("joinbynearest", **given)
    before, feedback = contents(out), QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda _: (out / blocked).chmod(0o444))
    with pytest.raises(QgsProcessingException, match=r"read-only.*No output was changed.*kept in"):
        cpu("joinbynearest", feedback=feedback, **given | {"INPUT": few(9)})
    (kept,) = out.glob("*-result-1")
    assert {name: data for name, data in contents(out).items() if "-result-1" not in name} == before
    assert len(rows(kept / "a.shp")) == 9 and all((kept / name).exists() for name in names.values())


@pytest.mark.parametrize("is_new", [False, True])
def test_several_layers_go_into_one_package(cpu, out, is_new):
    package = out / "all.gpkg"
    if not is_new:
        saved(few(1), package)
    given = {"OUTPUT": table_in(package, "rows"), "OUTPUT_CENTERS": table_in(package, "centres")}
    for clusters in (2, 3):
        results = cpu.results("kmeans", INPUT=few(), CLUSTERS=clusters, **given)
        assert [len(rows(results[name])) for name in given] == [6, clusters]
    assert gdal.OpenEx(str(package)).GetLayerCount() == (2 if is_new else 3)


def test_two_packages_change_together_however_large_they_may_grow(cpu, out):
    """Each result fits under the limit, and the package that already holds much does not."""
    small, large = out / "a.gpkg", out / "b.gpkg"
    given = {"OUTPUT": table_in(small, "rows"), "OUTPUT_CENTERS": table_in(large, "centres")}
    saved(few(3000), large)
    cpu("kmeans", INPUT=few(), CLUSTERS=2, **given)
    limit, before = large.stat().st_size, contents(out)
    with pytest.raises(QgsProcessingException, match="No output was changed"):
        inputs = few(600)
        with file_size_limit(limit):
            cpu("kmeans", INPUT=inputs, CLUSTERS=600, **given)
    assert {name: contents(out)[name] for name in before} == before


@pytest.mark.parametrize("ending", [*VECTORS.split(), "tif", "asc", "img", "html"])
def test_a_disk_that_fills_at_any_byte(cpu, out, ending):
    """Long texts make the attributes the largest file, as they often are."""
    path, layer = out / f"a.{ending}", few(40, text=["x" * 250] * 40, more=["y" * 250] * 40)
    tool, given = "buffer", {"INPUT": layer, "SEGMENTS": 1, "OUTPUT": path}
    if ending in ("tif", "asc", "img"):
        tool, given = "idw", {"INPUT": layer, "FIELD": "z", "PIXEL_SIZE": 9, "OUTPUT": path}
    elif ending == "html":
        tool, given = "idwcrossvalidation", {"INPUT": layer, "FIELD": "z", "OUTPUT_HTML": path}
    elif ending == "parquet" and not gdal.GetDriverByName("Parquet"):
        pytest.skip("this GDAL has no Parquet driver")
    cpu(tool, **given)
    before = contents(out)
    size = max(map(len, before.values()))
    # A zipped format's size varies by a few bytes with the time of day.
    last = size - 40 if ending in ("xlsx", "ods") else size - 1
    anywhere = np.random.default_rng(0).integers(1, last, 4).tolist()
    for limit in {last, last - 1, last - 30, last - 300, *anywhere}:
        with pytest.raises(QgsProcessingException, match="Cannot write"), file_size_limit(limit):
            cpu(tool, **given)
        assert contents(out) == before, limit


def test_appended_rows_arrive_with_the_other_outputs_or_not_at_all(cpu, out):
    path, mapping = saved(few(2), out / "all.gpkg"), QgsRemappingSinkDefinition()
    mapping.setFieldMap({"z": QgsProperty.fromField("CLUSTER_SIZE")})
    appending = QgsProcessingOutputLayerDefinition(path)
    appending.setRemappingDefinition(mapping)
    given = {"INPUT": path, "CLUSTERS": 1, "OUTPUT": appending, "OUTPUT_CENTERS": out / "c.csv"}
    cpu("kmeans", **given)
    assert column(path, "z") == [*SITES[:2, 0], 2, 2]

    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda _: (out / "c.csv").chmod(0o444))
    with pytest.raises(QgsProcessingException, match="No output was changed"):
        cpu("kmeans", feedback=feedback, **given)
    assert column(path, "z") == [*SITES[:2, 0], 2, 2]


def test_a_virtual_file_is_written_only_when_all_is_done(cpu, out):
    given = {"INPUT": few(), "CLUSTERS": 1, "OUTPUT": "/vsimem/rows.gpkg"}
    with pytest.raises(QgsProcessingException, match="Cannot write"):
        cpu("kmeans", **given, OUTPUT_CENTERS=out / "c.gpx")
    assert gdal.VSIStatL("/vsimem/rows.gpkg") is None
    assert len(rows(cpu("kmeans", **given))) == 6


@pytest.mark.parametrize(
    ("tool", "output", "name"),
    [
        ("ztv", "OUTPUT", "INPUT"),
        ("ztv", "OUTPUT_TABLE", "STRUCTURES"),
        ("viewshed", "OUTPUT", "INPUT"),
        ("joinbynearest", "OUTPUT", "INPUT_2"),
        ("joinbynearest", "NON_MATCHING", "INPUT"),
        ("joinbynearest", "OUTPUT_LINES", "INPUT"),
        ("kmeans", "OUTPUT_CENTERS", "INPUT"),
        ("krigingpoints", "OUTPUT", "INPUT"),
        ("idwcrossvalidation", "OUTPUT_TABLE", "INPUT"),
        ("siting", "OUTPUT", "CANDIDATES"),
    ],
)
@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_an_output_does_not_replace_an_input(cpu, several, tmp_path, tool, output, name, ending):
    given = several[tool]
    if not isinstance(given[name], str):
        given[name] = saved(given[name], tmp_path / f"input.{ending}")
    before, feedback, percents = contents(tmp_path), QgsProcessingFeedback(), []
    feedback.progressChanged.connect(percents.append)
    with pytest.raises(QgsProcessingException, match=r"would replace '\w+', which is read as"):
        cpu(tool, feedback=feedback, **given | {output: given[name]})
    assert contents(tmp_path) == before and not percents


def test_an_input_is_known_under_another_name(cpu, several, tmp_path):
    dem = Path(several["ztv"]["INPUT"])
    (link := tmp_path / "link.tif").symlink_to(dem)
    gdal.BuildVRT(str(tmp_path / "inner.vrt"), [str(dem)]).Close()
    gdal.BuildVRT(str(tmp_path / "outer.vrt"), [str(tmp_path / "inner.vrt")]).Close()
    (table := tmp_path / "sites.csv").write_text("x,y\n500100,5000100\n")
    sites = f"delimitedtext://{table.as_uri()}?xField=x&yField=y&crs=EPSG:32633"
    each = tmp_path / "viewshed_1.tif"
    each.write_bytes(dem.read_bytes())
    before = contents(tmp_path)
    for tool, given in (
        ("ztv", {"INPUT": link, "OUTPUT": dem}),
        ("ztv", {"OUTPUT": link}),
        ("ztv", {"INPUT": tmp_path / "outer.vrt", "OUTPUT": dem}),
        ("ztv", {"STRUCTURES": sites, "OUTPUT_TABLE": table}),
        ("kriging", {"EXTENT": dem, "OUTPUT": dem}),
        ("kriging", {"REFERENCE": dem, "OUTPUT_VARIANCE": dem}),
        ("viewshed", {"INPUT": each, "OUTPUT_FOLDER": tmp_path}),
    ):
        with pytest.raises(QgsProcessingException, match="which is read as"):
            cpu(tool, **several[tool] | given)
    assert contents(tmp_path) == before


def test_a_package_takes_a_result_beside_its_inputs(cpu, out):
    package = saved(few(), out / "a.gpkg")
    cpu("buffer", INPUT=package, OUTPUT=table_in(package, "discs"))
    given = {"INPUT": f"{package}|layername=discs", "INPUT_2": package, "TIES": 1}
    assert len(rows(cpu("joinbynearest", **given, OUTPUT=table_in(package, "joined")))) == 6
    with pytest.raises(QgsProcessingException, match="which is read as 'Input layer 2'"):
        cpu("joinbynearest", **given, OUTPUT=table_in(package, "A"))


def test_an_output_may_replace_the_input_that_it_carries_on(cpu, jobs, out):
    path = saved(few(), out / "a.gpkg")
    assert len(column(cpu("joinbynearest", INPUT=path, INPUT_2=path, OUTPUT=path), "n")) == 6
    state = jobs["diffusion"]["INPUT"]
    spread = np.ptp(read_raster(state).values)
    assert np.ptp(cpu.raster("diffusion", **jobs["diffusion"], OUTPUT=state).values) < spread


def test_a_part_of_a_layer_does_not_replace_the_whole(cpu, out):
    path, project, context = saved(few(), out / "a.gpkg"), QgsProject(), QgsProcessingContext()
    context.setProject(project)
    project.addMapLayer(layer := QgsVectorLayer(path, "sites"))
    layer.selectByIds([1])
    for source in (
        QgsProcessingFeatureSourceDefinition(layer.id(), True),
        QgsProcessingFeatureSourceDefinition(path, featureLimit=2),
        f"{path}|subset=fid < 3",
    ):
        with pytest.raises(QgsProcessingException, match="only its selected or filtered features"):
            cpu("buffer", INPUT=source, OUTPUT=path, context=context)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM a").fetchone() == (6,)
