"""PostGIS and SpatiaLite tables have the guards that files have."""

import json
import secrets
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsVectorLayer,
    QgsVectorLayerCache,
)
from qgis.gui import QgsAttributeTableModel
from qgis.PyQt.QtCore import QDate

from gpu_geoproc.layers.destinations import postgis as postgis_tables
from tests.support.faults import file_size_limit
from tests.support.qgis_helpers import algorithm, column, points, rows, shapes, vector

PLACES = np.add([(0, 0), (30, 0), (70, 0), (120, 0)], (500_000, 5_000_000))


class Postgis:
    provider = "postgres"

    def __init__(self, cursor, address):
        self.cursor, self.address, self.schema = cursor, address, f"S {secrets.token_hex(3)}"
        cursor.execute(f'CREATE SCHEMA "{self.schema}"; SET search_path = "{self.schema}", public')

    def source(self, table, options=""):
        quoted = table.replace("\\", "\\\\").replace('"', '\\"')
        return f'{self.address} {options} table="{self.schema}"."{quoted}" (geom)'

    def query(self, statement):
        self.cursor.execute(statement)
        return self.cursor.fetchall() if self.cursor.description else None

    def tables(self):
        found = self.query(f"SELECT tablename FROM pg_tables WHERE schemaname = '{self.schema}'")
        return sorted(name for (name,) in found)


class Spatialite:
    provider = "spatialite"

    def __init__(self, path):
        self.path = path
        gdal.GetDriverByName("SQLite").Create(str(path), 0, 0, 0, 0, ["SPATIALITE=YES"]).Close()

    def source(self, table, options=""):
        quoted = table.replace("\\", "\\\\").replace('"', '\\"')
        return f"dbname='{self.path}' {options} table=\"{quoted}\" (geom)"

    def query(self, statement):
        with closing(sqlite3.connect(self.path)) as database, database:
            return database.execute(statement).fetchall()

    def tables(self):
        with gdal.OpenEx(str(self.path)) as dataset:
            return sorted(dataset.GetLayer(n).GetName() for n in range(dataset.GetLayerCount()))


def output(database, table, options=""):
    return f"{database.provider}://{database.source(table, options)}"


def opened(database, table, options="", subset=""):
    layer = QgsVectorLayer(
        f"{database.source(table, options)} sql={subset}", table, database.provider
    )
    assert layer.isValid()
    return layer


def with_sites(cpu, database):
    """Adds the table `sites`, of four points whose key is `id`."""
    sites = points(PLACES, id=[11, 12, 13, 14], name=list("abcd"))
    cpu("kmeans", INPUT=sites, CLUSTERS=1, OUTPUT=output(database, "sites", "key=id"))
    return database


@pytest.fixture
def server(cpu, postgis):
    return with_sites(cpu, Postgis(*postgis))


@pytest.fixture
def spatialite(cpu, tmp_path):
    return with_sites(cpu, Spatialite(tmp_path / "data.sqlite"))


@pytest.fixture(params=["server", "spatialite"])
def database(request):
    return request.getfixturevalue(request.param)


def is_as_it_was(database):
    layer = opened(database, "sites")
    return (
        database.tables() == ["sites"] and (shapely.get_coordinates(shapes(layer)) == PLACES).all()
    )


def key_of(layer):
    return [layer.fields()[index].name() for index in layer.primaryKeyAttributes()]


def test_a_table_is_its_own_output(cpu, database):
    cpu("buffer", INPUT=opened(database, "sites"), OUTPUT=output(database, "sites", "key=id"))
    layer = opened(database, "sites")
    assert rows(layer, "id", "name") == [[11, "a"], [12, "b"], [13, "c"], [14, "d"]]
    np.testing.assert_allclose(shapely.area(shapes(layer)), 1000 * np.sin(np.pi / 10))
    assert database.tables() == ["sites"] and key_of(layer) == ["id"]
    assert layer.crs().authid() == "EPSG:32633"


@pytest.mark.parametrize("options", ["", "key=id"])
def test_rows_that_repeat_get_a_key_of_their_own(cpu, database, options):
    given = {"INPUT": opened(database, "sites"), "RINGS": 2}
    cpu("multiringbuffer", **given, OUTPUT=output(database, "rings", options))
    layer = opened(database, "rings")
    assert sorted(column(layer, "id")) == [11, 11, 12, 12, 13, 13, 14, 14]
    assert sorted(column(layer, *key_of(layer))) == list(range(1, 9))


def test_a_cancel_leaves_the_old_table(cpu, database, monkeypatch):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "1")
    many, feedback = points(PLACES.repeat(300, axis=0)), QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda percent: percent > 40 and feedback.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        cpu("buffer", INPUT=many, OUTPUT=output(database, "sites"), feedback=feedback)
    assert is_as_it_was(database)


def test_a_file_that_cannot_be_placed_leaves_the_old_table(cpu, database, tmp_path):
    (centres := tmp_path / "centres.csv").write_text("old")
    feedback, given = QgsProcessingFeedback(), {"INPUT": points([(0, 0)]), "CLUSTERS": 1}
    feedback.progressChanged.connect(lambda _: centres.chmod(0o444))
    with pytest.raises(QgsProcessingException, match=r"No output was changed.*kept in"):
        given |= {"OUTPUT": output(database, "sites"), "OUTPUT_CENTERS": centres}
        cpu("kmeans", **given, feedback=feedback)
    if database.provider == "postgres":
        assert len(rows(opened(database, "sites_result_1"))) == 1
        database.query("DROP TABLE sites_result_1")
    assert is_as_it_was(database) and centres.read_text() == "old"


def test_two_tables_arrive_together_and_load(cpu, database):
    project, context = QgsProject(), QgsProcessingContext()
    names = {"OUTPUT": "a); DROP TABLE sites --", "OUTPUT_CENTERS": "Zóna $$ %s"}
    given = {
        name: QgsProcessingOutputLayerDefinition(output(database, table), project)
        for name, table in names.items()
    }
    given |= {"INPUT": opened(database, "sites"), "CLUSTERS": 2}
    results, _ = algorithm("kmeans").run(given, context, QgsProcessingFeedback(), {}, False)
    assert set(context.layersToLoadOnCompletion()) == {results[name] for name in names}
    layers = [QgsProcessingUtils.mapLayerFromString(results[name], context) for name in names]
    assert [len(shapes(layer)) for layer in layers] == [4, 2]
    assert [name.lower() for name in database.tables()] == [
        name.lower() for name in sorted([*names.values(), "sites"])
    ]


def test_an_output_does_not_replace_an_input_table(cpu, database):
    sites, target = opened(database, "sites"), output(database, "sites")
    with pytest.raises(QgsProcessingException, match="which is read as 'Input layer 2'"):
        cpu("joinbynearest", INPUT=points([(0, 0)]), INPUT_2=sites, OUTPUT=target)
    with pytest.raises(QgsProcessingException, match="only its selected or filtered"):
        cpu("buffer", INPUT=opened(database, "sites", subset="id = 11"), OUTPUT=target)
    with pytest.raises(QgsProcessingException, match="would both be written"):
        cpu("kmeans", INPUT=points([(0, 0)]), CLUSTERS=1, OUTPUT=target, OUTPUT_CENTERS=target)
    assert is_as_it_was(database)


def test_a_loaded_table_shows_the_result_unless_it_has_unsaved_edits(cpu, database):
    project, cpu.context = QgsProject(), QgsProcessingContext()
    cpu.context.setProject(project)
    project.addMapLayer(layer := opened(database, "sites"))
    given = {"INPUT": points([(0, 0)], id=[5]), "OUTPUT": output(database, "sites", "key=id")}
    assert layer.startEditing() and layer.deleteFeature(11)
    with pytest.raises(QgsProcessingException, match="has unsaved edits"):
        cpu("kmeans", **given)
    layer.rollBack()
    cpu("kmeans", **given)
    assert column(layer, "id") == [5] and layer.featureCount() == 1


@pytest.mark.parametrize("tool", ["joinbynearest", "distancematrix"])
def test_a_filtered_table_finds_its_neighbours_in_the_whole(cpu, database, tool):
    wholes = [opened(database, "sites")]
    if database.provider == "postgres":  # With such a key, QGIS numbers rows as it meets them.
        database.query(
            "CREATE TABLE named AS SELECT * FROM sites; ALTER TABLE named ADD PRIMARY KEY (name)"
        )
        wholes.append(opened(database, "named"))
    for whole in wholes:
        part = opened(database, whole.name(), subset="id > 12")
        given = (
            {"INPUT_2": whole}
            if tool == "joinbynearest"
            else {"TARGET": whole, "NEAREST_POINTS": 1}
        )
        found = cpu(tool, INPUT=part, **given)
        assert column(found, "distance" if tool == "joinbynearest" else "Distance") == [40, 50]


def test_a_table_is_known_under_another_spelling_and_through_a_query(cpu, server):
    respelt = QgsVectorLayer(server.source("sites", "port=5432 sslmode=disable"), "a", "postgres")
    query = f'(SELECT * FROM \\"{server.schema}\\".sites)'
    queried = QgsVectorLayer(f'{server.address} key=id table="{query}" (geom)', "b", "postgres")
    for layer in (respelt, queried):
        with pytest.raises(QgsProcessingException, match="which is read as"):
            cpu("distancematrix", INPUT=layer, TARGET=layer, OUTPUT=output(server, "sites"))
    assert column(
        cpu("joinbynearest", INPUT=respelt, INPUT_2=opened(server, "sites")), "distance"
    ) == [30, 30, 40, 50]


def test_what_the_server_would_refuse_is_refused_before_any_work(cpu, server):
    server.query("CREATE VIEW named AS SELECT name FROM sites")
    with_password = "password='s3cret'"
    for target, words in (
        (output(server, "sites"), r"view .*named depends on table.*Give another name"),
        (output(server, "named"), "is not a table"),
        (output(server, "x" * 64), "Give 1 to 63"),
        (output(server, "a", with_password).replace(server.schema, "none"), "does not exist"),
        (
            output(server, "a", with_password).replace("='postgres'", "='none'"),
            "Check the connection",
        ),
    ):
        feedback, percents = QgsProcessingFeedback(), []
        feedback.progressChanged.connect(percents.append)
        with pytest.raises(QgsProcessingException, match=words) as raised:
            cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=target, feedback=feedback)
        assert not percents and "s3cret" not in str(raised.value)
    assert is_as_it_was(server)


def test_a_row_that_the_server_refuses_leaves_the_old_table(cpu, server):
    layer = points([(0, 0), (1, 1)], xmin=[1, 2])  # PostgreSQL has a column of that name itself.
    with pytest.raises(QgsProcessingException, match="Cannot write the table"):
        cpu("buffer", INPUT=layer, OUTPUT=output(server, "sites"))
    assert is_as_it_was(server)


def test_a_table_that_another_session_holds(cpu, server, monkeypatch):
    monkeypatch.setattr(postgis_tables, "SECONDS_BEFORE_REFUSING", 0)
    server.query("BEGIN; SELECT * FROM sites")
    try:
        with pytest.raises(QgsProcessingException, match=r"is locked.*another program"):
            cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=output(server, "sites"))
    finally:
        server.query("ROLLBACK")
    assert is_as_it_was(server)


def test_a_new_table_names_its_index_and_sequence_after_itself(cpu, server):
    cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=output(server, "discs"))
    found = server.query(
        f"SELECT relname FROM pg_class WHERE relnamespace = '\"{server.schema}\"'::regnamespace"
    )
    assert {name for (name,) in found} == {
        "sites",
        "sites_pkey",
        "sites_id_seq",
        "discs",
        "discs_pkey",
        "discs_id_seq",
    }


def test_a_spatialite_database_that_cannot_grow_is_as_it_was(cpu, spatialite):
    layer, before = points(PLACES.repeat(500, axis=0)), spatialite.path.read_bytes()
    with pytest.raises(QgsProcessingException, match="Cannot write"), file_size_limit(len(before)):
        cpu("buffer", INPUT=layer, OUTPUT=output(spatialite, "sites"))
    assert spatialite.path.read_bytes() == before


def test_a_spatialite_table_has_a_working_index(cpu, spatialite):
    cpu("buffer", INPUT=opened(spatialite, "sites"), OUTPUT=output(spatialite, "sites"))
    assert spatialite.query("SELECT count(*) FROM idx_sites_geom WHERE xmin > 500050") == [(2,)]
    assert spatialite.query("PRAGMA integrity_check") == [("ok",)]
    with pytest.raises(QgsProcessingException, match="reserved"):
        cpu("buffer", INPUT=points([(0, 0)]), OUTPUT=output(spatialite, "spatial_ref_sys"))


@pytest.mark.parametrize("crs", ["EPSG:4326", "PROJ:+proj=tmerc +lon_0=7.25 +ellps=bessel"])
def test_spatialite_keeps_the_crs_the_fields_and_the_shapes(cpu, spatialite, crs):
    values = {
        "fid": [3, 3],
        "text": ["Žďár", None],
        "real": [0.1, 1e300],
        "day": [QDate(2020, 2, 29)] * 2,
    }
    wkts = ["COMPOUNDCURVE Z ((0 0 1, 5 5 2))", None]
    layer = vector("CompoundCurveZ", wkts, crs, **values)
    cpu("kmeans", INPUT=layer, CLUSTERS=1, OUTPUT=output(spatialite, "lines"))
    found = opened(spatialite, "lines")
    assert rows(found, *values) == rows(layer) and found.crs() == layer.crs()
    assert shapely.to_wkt(shapes(found)).tolist() == ["LINESTRING Z (0 0 1, 5 5 2)", None]


def test_a_plain_sqlite_file_gets_tables_by_name(cpu, tmp_path):
    path = tmp_path / "plain.sqlite"
    for table, count in (("a", 1), ("b", 2), ("a", 3)):
        target = f"ogr:dbname='{path}' table=\"{table}\" (geom)"
        assert len(shapes(cpu("buffer", INPUT=points(PLACES[:count]), OUTPUT=target))) == count
    assert len(rows(f"{path}|layername=b")) == 2
    with pytest.raises(QgsProcessingException, match="which is read as"):
        cpu("joinbynearest", INPUT=points(PLACES), INPUT_2=f"{path}|layername=a", OUTPUT=target)


SPOT = "'SRID=32633;POINT(500000 5000000)'"


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (
            "ALTER TABLE sites ALTER geom TYPE geometry(Geometry, 32633);"
            "UPDATE sites SET geom = ST_Buffer(geom, 1) WHERE id = 12",
            "type=Point srid=32633 estimatedmetadata=true",
            "rows of other geometry types",
        ),
        ("ALTER TABLE sites ADD span interval", "", "the column 'span'"),
        ("ALTER TABLE sites ADD sum numeric DEFAULT 12345678901234.123456", "", "digits in 'sum'"),
    ],
)
def test_a_table_is_not_replaced_by_the_part_that_qgis_reads(cpu, server, change, options, words):
    server.query(change)
    before = server.query("SELECT sites::text FROM sites")
    with pytest.raises(QgsProcessingException, match=words):
        cpu("buffer", INPUT=opened(server, "sites", options), OUTPUT=output(server, "sites"))
    assert server.query("SELECT sites::text FROM sites") == before


def test_a_table_is_not_replaced_by_a_query_or_view_of_it(cpu, database):
    if database.provider == "postgres":
        table = f'(SELECT * FROM "{database.schema}".sites WHERE id = 11)'.replace('"', '\\"')
        part = QgsVectorLayer(f'{database.address} key=id table="{table}" (geom)', "b", "postgres")
    else:
        database.query("CREATE VIEW part AS SELECT id, geom FROM sites WHERE id = 11")
        database.query(
            "INSERT INTO views_geometry_columns VALUES ('part', 'geom', 'id', 'sites', 'geom', 1)"
        )
        part = opened(database, "part")
    with pytest.raises(QgsProcessingException, match="would replace"):
        cpu("buffer", INPUT=part, OUTPUT=output(database, "sites"))
    assert len(rows(opened(database, "sites"))) == 4


def test_postgis_keeps_every_value(cpu, server):
    server.query(
        rf"""CREATE EXTENSION IF NOT EXISTS hstore SCHEMA public;
        CREATE TABLE kinds (
            id serial PRIMARY KEY, tags jsonb, photo bytea, zoned timestamptz, plain timestamp,
            day date, hour time, sum numeric(9, 3), flag bool, code uuid, counts int[],
            names text[], pairs hstore, "it's" varchar(9), real float8,
            geom geometry(Point, 32633));
        INSERT INTO kinds VALUES
            (1, '{{"a": [1, null, "\"x"]}}', '\x41004243', '2020-01-01 12:00:00.123+02',
             '2020-06-01 12:00', '2020-02-29', '12:01:02.5', 1.125, true, gen_random_uuid(),
             '{{1,2}}', '{{"a, b",c}}', 'a=>"1 2"', '''\ %s é', 0.1::float8 + 0.2, {SPOT}),
            (2, '[1, "x"]', '\x4142', NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL,
             'b=>2', '', 'NaN', {SPOT}),
            (3, '"text"', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'c=>3',
             NULL, NULL, NULL)"""
    )
    values = "SELECT to_jsonb(kinds) - 'geom' FROM kinds ORDER BY id"
    before = server.query(values)
    cpu("buffer", INPUT=opened(server, "kinds"), OUTPUT=output(server, "kinds"))
    assert server.query(values) == before
    assert server.query("INSERT INTO kinds DEFAULT VALUES RETURNING id") == [(4,)]


def test_postgis_takes_rows_of_mixed_geometry(cpu, server, tmp_path):
    wkts = ["POINT (1 2)", "LINESTRING (0 0, 1 1)"]
    features = [
        {"type": "Feature", "properties": {}, "geometry": shapely.from_wkt(wkt).__geo_interface__}
        for wkt in wkts
    ]
    path = tmp_path / "mixed.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    cpu("kmeans", INPUT=str(path), CLUSTERS=1, OUTPUT=output(server, "mixed"))
    found = server.query("SELECT ST_AsEWKT(geom) FROM mixed ORDER BY id")
    assert found == [("SRID=4326;POINT(1 2)",), ("SRID=4326;LINESTRING(0 0,1 1)",)]


def test_spatialite_waits_for_a_lock(cpu, spatialite):
    other = sqlite3.connect(spatialite.path, isolation_level=None, check_same_thread=False)
    feedback, release = QgsProcessingFeedback(), threading.Timer(0.5, other.close)

    def lock_once(_):
        if release.ident is None:
            other.execute("BEGIN EXCLUSIVE")
            release.start()

    feedback.progressChanged.connect(lock_once)
    cpu("buffer", INPUT=points(PLACES), OUTPUT=output(spatialite, "discs"), feedback=feedback)
    assert release.ident and len(rows(opened(spatialite, "discs"))) == 4


def test_an_open_attribute_table_shows_the_new_fields(cpu, database):
    project, cpu.context = QgsProject(), QgsProcessingContext()
    cpu.context.setProject(project)
    project.addMapLayer(layer := opened(database, "sites"))
    cache = QgsVectorLayerCache(layer, 100)
    (table := QgsAttributeTableModel(cache)).loadLayer()
    given = {"INPUT": points([(0, 0), (1, 1)], id=[5, 6], other=[7, 8])}
    cpu("buffer", **given, OUTPUT=output(database, "sites", "key=id"))
    QgsApplication.processEvents()
    assert [table.feature(table.index(row, 0))["other"] for row in range(table.rowCount())] == [
        7,
        8,
    ]


def test_a_moment_keeps_its_time_zone_on_a_server(cpu, server, tmp_path):
    (path := tmp_path / "a.geojson").write_text(
        '{"type": "Feature", "geometry": {"type": "Point", "coordinates": [15, 45]}, '
        '"properties": {"seen": "2024-06-01T12:00:00-05:00"}}'
    )
    cpu("buffer", INPUT=path, OUTPUT=output(server, "visits"))
    assert server.query("SELECT seen = '2024-06-01T17:00:00Z'::timestamptz FROM visits") == [
        (True,)
    ]
