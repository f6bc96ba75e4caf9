"""Format x existing content x fault: nothing that the user did not name is ever removed."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from osgeo_utils.samples import validate_gpkg
from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsProperty,
    QgsRectangle,
)

from tests.support.faults import file_size_limit
from tests.support.qgis_helpers import (
    column,
    dem_file,
    layer_of,
    points,
    read_raster,
    require_driver,
    rows,
    saved,
    shapes,
)

PLACES = np.random.default_rng(0).uniform(0, 3000, (2500, 2))
SAMPLE = {"FIELD": "z", "PIXEL_SIZE": 6, "NEIGHBORS": 2}


def samples(count):
    return points(PLACES[:count], z=PLACES[:count, 0].tolist(), text=["x" * 200] * count)


def write(cpu, output, layer, **more):
    if str(output).endswith((".tif", ".img")):
        return cpu("idw", INPUT=layer, OUTPUT=output, **SAMPLE, **more)
    return cpu("buffer", INPUT=layer, OUTPUT=output, **more)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def state(folder):
    """What every visible file holds. A package is compared by content, as its bytes may move."""
    found = {}
    for file in folder.iterdir():
        if file.suffix == ".gpkg" and file.read_bytes().startswith(b"SQLite"):
            names = sql(file, "SELECT name FROM sqlite_master WHERE type = 'table'")
            found |= {(file.name, n): sql(file, f'SELECT * FROM "{n}"') for (n,) in names}
        elif file.is_file():
            found[file.name] = file.read_bytes()
    return found


def prepare(cpu, folder, name, content):
    """Return the output, and the parts of `state` that are somebody else's."""
    path = folder / name.partition("|")[0]
    (folder / "a.qml").write_text("my style")
    if content == "junk":
        path.write_text("not a dataset")
    elif content != "nothing":
        write(cpu, folder / name, samples(3))
    others = ["a.qml"]
    if content == "more layers":
        write(cpu, f"{path}|layername=roads", samples(4))
        others += [(path.name, "roads"), (path.name, "rtree_roads_geom_node")]
        if "|" not in name:
            others.append((path.name, "a"))
    elif content == "a table":
        sql(path, "CREATE TABLE notes AS SELECT 'mine' AS note")
        others.append((path.name, "notes"))
    return str(folder / name), others


FILES = ["a.shp", "a.fgb", "a.csv", "a.geojson", "a.mif", "a.tif", "a.img"]
TABLE = [
    *((name, content) for name in FILES for content in ("nothing", "one layer")),
    *((name, "junk") for name in ("a.shp", "a.tif", "a.gpkg")),
    *(
        (name, content)
        for name in ("a.gpkg", "a.gpkg|layername=zones")
        for content in ("nothing", "one layer", "more layers", "a table")
    ),
]


def is_whole(result, count):
    if str(result).endswith((".tif", ".img")):
        return np.isfinite(read_raster(result).values).all()
    return len(rows(result)) == layer_of(result).featureCount() == count


@pytest.fixture(scope="module")
def large(provider):
    return samples(len(PLACES))


@pytest.mark.parametrize(("name", "content"), TABLE)
def test_each_fault_leaves_all_as_it_was_and_then_a_run_succeeds(
    cpu, tmp_path, large, name, content
):
    output, others = prepare(cpu, tmp_path, name, content)
    before = state(tmp_path)

    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda percent: percent > 50 and feedback.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        write(cpu, output, large, feedback=feedback)
    assert state(tmp_path) == before

    with pytest.raises(QgsProcessingException, match="Cannot write"), file_size_limit(200_000):
        write(cpu, output, large)
    assert state(tmp_path) == before

    result = write(cpu, output, samples(40))
    assert is_whole(result, 40)
    assert [state(tmp_path)[key] for key in others] == [before[key] for key in others]
    assert not [file for file in tmp_path.iterdir() if file.name.startswith(".")]
    if ".gpkg" in name:
        path = str(tmp_path / "a.gpkg")
        assert not validate_gpkg.check(path, abort_at_first_error=False, extra_checks=True)


# One QGIS is started, and forks a victim for each destination and moment.
KILLER = """
import os, sys
from qgis.core import QgsApplication
application = QgsApplication([], False)
application.initQgis()
import gpu_geoproc
from gpu_geoproc.layers.destinations import commit, geopackage_tables
from tests.algorithms.test_destinations import samples, write
from tests.support.qgis_helpers import Tools

plugin = gpu_geoproc.classFactory(None)
plugin.initProcessing()
layer, copy = samples(2500), geopackage_tables.copy_layer
for moment, output in zip(sys.argv[1::2], sys.argv[2::2]):
    if not (child := os.fork()):
        if moment == "staged":
            commit.Commit.apply = lambda *_: os._exit(9)
        else:
            geopackage_tables.copy_layer = lambda *given: (copy(*given), os._exit(9))
        write(Tools("cpu", None), output, layer)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
os._exit(0)
"""


@pytest.mark.long
def test_a_kill_leaves_all_as_it_was(cpu, tmp_path):
    cases = [("staged", *row) for row in TABLE]
    cases += [("copied", n, c) for n, c in TABLE if "gpkg" in n and c not in ("nothing", "junk")]
    arguments, states = [], {}
    for number, (moment, name, content) in enumerate(cases):
        (folder := tmp_path / str(number)).mkdir()
        arguments += [moment, prepare(cpu, folder, name, content)[0]]
        states[folder] = state(folder)
    done = subprocess.run(
        [sys.executable, "-c", KILLER, *arguments],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        timeout=300,
    )
    assert done.stdout.split() == ["9"] * len(cases), done.stderr
    for (folder, before), output in zip(states.items(), arguments[1::2], strict=True):
        found = state(folder)
        # A journal that SQLite had not yet begun to rely on stays until the next write.
        assert {k: v for k, v in found.items() if not str(k).endswith("-journal")} == before, output
        assert is_whole(write(cpu, output, samples(5)), 5)


def meanwhile(action):
    """A feedback that acts once, while the run is under way."""
    feedback, done = QgsProcessingFeedback(), []
    feedback.progressChanged.connect(lambda _: done or done.append(action()))
    return feedback


@pytest.mark.parametrize(("name", "content"), TABLE)
def test_a_second_writer_gets_there_first(cpu, tmp_path, name, content):
    output, others = prepare(cpu, tmp_path, name, content)
    before, is_package = state(tmp_path), ".gpkg" in name and content != "junk"
    theirs = f"{tmp_path}/a.gpkg|layername=theirs" if is_package else output
    feedback = meanwhile(lambda: write(cpu, theirs, samples(7)))
    assert is_whole(write(cpu, output, samples(40), feedback=feedback), 40)
    assert not is_package or is_whole(theirs, 7)
    assert [state(tmp_path)[key] for key in others] == [before[key] for key in others]


def test_a_layer_of_the_same_name_that_arrives_meanwhile_is_kept_and_so_is_the_result(
    cpu, tmp_path
):
    path = tmp_path / "a.gpkg"
    with pytest.raises(
        QgsProcessingException, match=r"meanwhile written 'a'.*kept in .*a-result-1"
    ):
        write(cpu, path, samples(40), feedback=meanwhile(lambda: saved(samples(7), path)))
    assert is_whole(path, 7) and is_whole(tmp_path / "a-result-1/a.gpkg", 40)


def test_a_full_disk_during_the_copy_keeps_the_old_layer_and_the_result(cpu, tmp_path, large):
    write(cpu, f"{tmp_path}/a.gpkg|layername=roads", large)
    output = write(cpu, f"{tmp_path}/a.gpkg|layername=zones", samples(3))
    before, size = state(tmp_path), (tmp_path / "a.gpkg").stat().st_size
    with (
        pytest.raises(QgsProcessingException, match="result is kept"),
        file_size_limit(size + 9000),
    ):
        write(cpu, output, samples(2000))
    assert state(tmp_path) == before and is_whole(tmp_path / "a-result-1/a.gpkg", 2000)


def test_a_named_layer_has_its_count_and_a_working_index(cpu, tmp_path):
    package = saved(samples(3), tmp_path / "a.gpkg")
    layer = layer_of(write(cpu, f"{package}|layername=zones", samples(900)))
    assert sql(package, "SELECT feature_count FROM gpkg_ogr_contents") == [(3,), (900,)]
    assert sql(
        package, "SELECT count(*), rtreecheck('rtree_zones_geom') FROM rtree_zones_geom"
    ) == [(900, "ok")]
    found = layer.getFeatures(QgsFeatureRequest(QgsRectangle(-99, -99, 1000, 9999)))
    assert {f.id() for f in found} == set(np.flatnonzero(PLACES[:900, 0] <= 1010) + 1)


def test_the_layer_that_a_package_is_named_after_is_kept(cpu, tmp_path):
    package = saved(points([(0, 0)], n=[1]), tmp_path / "sites.gpkg")
    write(cpu, f"{package}|layername=roads", samples(2))
    assert write(cpu, package, samples(3)) == f"{package}|layername=sites_2"
    assert "The result is added as 'sites_2'" in cpu.log
    assert column(f"{package}|layername=sites", "n") == [1]


def test_a_saved_project_and_style_stay_and_still_find_their_layer(cpu, tmp_path):
    package = write(cpu, f"{tmp_path}/a.gpkg|layername=zones", samples(3)).partition("|")[0]
    project, uri = QgsProject(), f"geopackage:{package}?projectName=mine"
    layer = project.addMapLayer(layer_of(f"{package}|layername=zones"))
    layer.saveStyleToDatabase("mine", "", True, "")
    assert project.write(uri)
    project.clear()
    assert is_whole(write(cpu, package, samples(40)), 40)
    assert project.read(uri)
    [layer] = project.mapLayers().values()
    assert layer.featureCount() == 40 and layer.listStylesInDatabase()[2] == ["mine"]


def test_layers_in_two_custom_crss_each_keep_their_own(cpu, tmp_path):
    crss = {f"l{n}": f"PROJ:+proj=laea +lat_0={n} +lon_0=9 +datum=WGS84" for n in (10, 50)}
    for name, crs in crss.items():
        write(cpu, f"{tmp_path}/a.gpkg|layername={name}", points([(0, 0)], crs))
    for name in crss:
        layer = layer_of(f"{tmp_path}/a.gpkg|layername={name}")
        assert f"+lat_0={name[1:]} " in layer.crs().toProj() and shapes(layer)[0].area > 300
    assert not validate_gpkg.check(str(tmp_path / "a.gpkg"), False, extra_checks=True)


@pytest.mark.parametrize("ending", ["sqlite", "xlsx", "ods"])
def test_other_files_of_several_layers_are_refused(cpu, tmp_path, ending):
    source, path = (
        saved(samples(2), tmp_path / "in.gpkg"),
        saved(samples(2), tmp_path / f"a.{ending}"),
    )
    gdal.VectorTranslate(path, source, layerName="second", accessMode="update").Close()
    before = state(tmp_path)
    with pytest.raises(QgsProcessingException, match=r"several layers.*would be lost"):
        write(cpu, path, samples(3))
    assert state(tmp_path) == before


@pytest.mark.parametrize("has_old", [False, True])
def test_a_table_without_geometry_as_a_shapefile(cpu, tmp_path, has_old):
    if has_old:
        saved(samples(9), tmp_path / "a.shp")
    given = {"INPUT": samples(3), "TARGET": samples(2), "OUTPUT_GEOMETRY": 2}
    result = cpu("distancematrix", **given, OUTPUT=tmp_path / "a.shp")
    assert is_whole(result, 6) and not layer_of(result).isSpatial()
    assert {file.suffix for file in tmp_path.iterdir()} <= {".dbf", ".cpg"}


def test_a_table_does_not_take_the_place_of_a_shapefiles(cpu, tmp_path):
    saved(samples(9), tmp_path / "a.shp")
    with pytest.raises(QgsProcessingException, match=r"is part of a\.shp"):
        write(cpu, tmp_path / "a.dbf", samples(2))


def test_stale_rasters_in_a_folder_are_named(cpu, tmp_path):
    dem = dem_file(tmp_path / "dem.tif", np.zeros((5, 15)))
    for count in (12, 6):
        observers = points([(500_005 + 10 * n, 5_000_025) for n in range(count)])
        cpu("viewshed", INPUT=dem, OBSERVERS=observers, OUTPUT_FOLDER=tmp_path / "each")
        assert ("does not write" in cpu.log) == (count == 6)
    assert all(f"viewshed_{n}.tif" in cpu.log for n in range(7, 13))
    assert "viewshed_6.tif" not in cpu.log and len(list((tmp_path / "each").iterdir())) == 12


@pytest.mark.parametrize("ending", ["jp2", "jpg", "png", "img", "asc", "gpkg", "nc", "sdat", "bil"])
def test_a_count_is_stored_without_loss_or_refused(cpu, tmp_path, ending):
    heights = np.random.default_rng(0).uniform(0, 9, (60, 60))
    given = {
        "INPUT": dem_file(tmp_path / "dem.tif", heights),
        "OBSERVERS": points(PLACES[:9] / 5 + [500_000, 5_000_000]),
        "OBSERVER_HEIGHT": 20,
        "MAX_DISTANCE": 200,
    }
    expected = cpu.raster("viewshed", **given).values
    if ending == "jpg":
        with pytest.raises(QgsProcessingException, match="would change the cells' values"):
            cpu("viewshed", **given, OUTPUT=tmp_path / "a.jpg")
        assert all(file.name.startswith("dem.tif") for file in tmp_path.iterdir())
        return
    require_driver({"jp2": "JP2OpenJPEG", "nc": "netCDF"}.get(ending, "GTiff"))
    for _ in range(2):
        found = cpu.raster("viewshed", **given, OUTPUT=tmp_path / f"a.{ending}")
        np.testing.assert_array_equal(found.values, expected)


@pytest.mark.parametrize(
    ("first", "second"),
    [("a.gpkg", "A.GPKG"), ("a.shp", "a.dbf"), ("a.gpkg|layername=x", "a.gpkg|layername=X")],
)
def test_outputs_that_differ_only_in_case_or_share_a_file_are_refused(cpu, tmp_path, first, second):
    with pytest.raises(QgsProcessingException, match="would both be written"):
        cpu("kmeans", INPUT=samples(9), OUTPUT=tmp_path / first, OUTPUT_CENTERS=tmp_path / second)


def test_two_outputs_may_be_two_layers_of_one_package(cpu, tmp_path):
    given = {name: f"{tmp_path}/a.gpkg|layername={name}" for name in ("OUTPUT", "OUTPUT_CENTERS")}
    results = cpu.results("kmeans", INPUT=samples(9), CLUSTERS=2, **given)
    assert is_whole(results["OUTPUT"], 9) and is_whole(results["OUTPUT_CENTERS"], 2)


def test_a_link_is_followed_and_kept(cpu, tmp_path):
    (link := tmp_path / "link.gpkg").symlink_to(saved(samples(2), tmp_path / "real.gpkg"))
    write(cpu, link, samples(5))
    assert link.is_symlink() and is_whole(tmp_path / "real.gpkg", 5)


def test_replacing_a_layer_that_the_path_does_not_name_is_said(cpu, tmp_path):
    cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=f"{tmp_path}/a.gpkg|layername=airports")
    for is_said in (True, False):
        cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=tmp_path / "a.gpkg")
        assert ("replaces 'airports'" in cpu.log) == is_said


def test_empty_buffers_in_mapinfo_are_kept_or_named(cpu, tmp_path):
    given = {"INPUT": points([(0, 0)] * 3, n=[1, 0, 2]), "DISTANCE": QgsProperty.fromField("n")}
    assert column(cpu("buffer", **given, OUTPUT=tmp_path / "a.mif"), "n") == [1, 0, 2]
    with pytest.raises(QgsProcessingException, match="Some polygons are empty"):
        cpu("buffer", **given, OUTPUT=tmp_path / "b.tab")


def test_a_raster_format_without_a_crs_or_nodata_gets_a_warning(cpu, tmp_path):
    given = {
        "INPUT": points([(0, 0), (9, 9)], z=[1, 2]),
        "FIELD": "z",
        "PIXEL_SIZE": 1,
        "RADIUS": 3,
    }
    for ending in ("xyz", "asc"):
        cpu("idw", **given, OUTPUT=tmp_path / f"a.{ending}")
        assert ("does not hold its CRS, or that -9999" in cpu.log) == (ending == "xyz")
