"""Committing a layer to a GeoPackage. It needs no QGIS, so it also runs on Windows's Python."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from gpu_geoproc.layers.destinations import geopackage
from gpu_geoproc.layers.destinations.commit import Commit
from gpu_geoproc.runtime.errors import CancelledError, OutputError

REGISTERS = """
CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT, srs_id INTEGER PRIMARY KEY, organization TEXT,
    organization_coordsys_id INTEGER, definition TEXT);
CREATE TABLE gpkg_contents (table_name TEXT PRIMARY KEY, data_type TEXT, srs_id INTEGER);
INSERT INTO gpkg_spatial_ref_sys VALUES ('none', 0, 'NONE', 0, 'undefined');
"""


def package(path, rows=1, **layers):
    """Each layer's rows hold its text."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(REGISTERS)
        for name, text in layers.items():
            database.execute(f"CREATE TABLE {name} (fid INTEGER PRIMARY KEY, value TEXT)")
            database.executemany(f"INSERT INTO {name} VALUES (NULL, ?)", [[text]] * rows)
            database.execute("INSERT INTO gpkg_contents VALUES (?, 'attributes', 0)", [name])
    return path


def held(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
        return {n: database.execute(f"SELECT value, count(*) FROM {n}").fetchone() for n in names}


def claimed(path, name):
    return geopackage.claim(path, geopackage.contents_of(path), name, False)


def commit(path, claim, rows=1, cancelled=lambda: False):
    finished = package(path.with_name(f"{claim.layer}.new"), rows, **{claim.layer: "new"})
    run = Commit(cancelled)
    run.add(path, geopackage.GeoPackageChange(path)).add(finished, claim)
    run.apply()


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        (None, None, {"sites": "new"}),
        ({"roads": "old"}, None, {"sites": "new"}),
        ({"roads": "old"}, "zones", {"roads": "old", "zones": "new"}),
        ({"sites": "old", "b": "old"}, None, {"sites": "old", "b": "old", "sites_2": "new"}),
        ({"sites": "old", "b": "old"}, "SITES", {"b": "old", "SITES": "new"}),
    ],
)
def test_only_what_was_named_is_replaced(tmp_path, before, name, after):
    path = tmp_path / "sites.gpkg"
    if before:
        package(path, **before)
    commit(path, claimed(path, name))
    assert held(path) == {layer: (text, 1) for layer, text in after.items()}


def test_a_package_is_replaced_while_a_reader_has_it_open(tmp_path):
    path = package(tmp_path / "a.gpkg", a="old")
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("PRAGMA journal_mode = WAL").fetchall()
        assert reader.execute("SELECT value FROM a").fetchall() == [("old",)]
        commit(path, claimed(path, None))
        assert reader.execute("SELECT value FROM a").fetchall() == [("new",)]


def test_a_layer_that_arrives_meanwhile_is_not_replaced(tmp_path):
    path = tmp_path / "a.gpkg"
    claim = claimed(path, None)
    package(path, a="theirs")
    with pytest.raises(OutputError, match="Another program has meanwhile written 'a'"):
        commit(path, claim)
    assert held(path) == {"a": ("theirs", 1)}


def test_runs_that_write_to_one_new_package_all_arrive(tmp_path):
    path, names = tmp_path / "a.gpkg", ["first", "second", "third", "fourth"]
    claims = [claimed(path, name) for name in names]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda claim: commit(path, claim, 2000), claims))
    assert held(path) == dict.fromkeys(names, ("new", 2000))


def test_cancelling_at_any_check_leaves_it_whole_or_untouched(tmp_path):
    found = []
    for moment in count():
        (folder := tmp_path / str(moment)).mkdir()
        path, checks = package(folder / "a.gpkg", a="old", b="old"), count()
        try:
            commit(path, claimed(path, "a"), 30_000, lambda: next(checks) >= moment)  # noqa: B023
        except CancelledError:
            found.append(held(path))
        else:
            break
    assert len(found) > 2 and found == [{"a": ("old", 1), "b": ("old", 1)}] * len(found)
    assert held(path) == {"a": ("new", 30_000), "b": ("old", 1)}


KILLED = """
import os, sys
from pathlib import Path
from gpu_geoproc.layers.destinations import geopackage, geopackage_tables

copy = geopackage_tables.copy_layer
geopackage_tables.copy_layer = lambda *given: (copy(*given), os._exit(9))
change = geopackage.GeoPackageChange(Path(sys.argv[2]))
change.add(Path(sys.argv[1]), geopackage.LayerClaim("a", "a"))
change.prepare(lambda: False, is_alone=True)
"""


def test_a_kill_just_after_the_copy_is_rolled_back(tmp_path):
    """The layer is larger than SQLite's cache, so the file itself has been written to."""
    path = package(tmp_path / "a.gpkg", a="old", b="old")
    size, finished = path.stat().st_size, package(tmp_path / "a.new", 50_000, a="x" * 200)
    done = subprocess.run(
        [sys.executable, "-c", KILLED, finished, path],
        cwd=Path(__file__).parents[2],
        input=b"",
        capture_output=True,
    )
    assert done.returncode == 9 and path.stat().st_size > size, done.stderr
    assert held(path) == {"a": ("old", 1), "b": ("old", 1)}
