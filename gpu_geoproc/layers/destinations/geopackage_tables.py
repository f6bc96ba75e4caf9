"""The SQL that drops a GeoPackage's layer, and copies one in from an attached database.

GDAL would do this in several transactions, and leaves the index and the count until it closes the
file. The tables are those of the OGC GeoPackage standard, version 1.4, and its extensions.
`new` is the name under which that database is attached.
"""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Mapping
from typing import Any

from ..sqlite import rtree, sql
from ..sqlite.sql import statement

# The tables that describe layers, each with the column that names the layer. A table comes after
# those that it refers to.
_METADATA_TABLES = {
    "gpkg_contents": "table_name",
    "gpkg_ogr_contents": "table_name",
    "gpkg_geometry_columns": "table_name",
    "gpkg_tile_matrix_set": "table_name",
    "gpkg_tile_matrix": "table_name",
    "gpkg_2d_gridded_coverage_ancillary": "tile_matrix_set_name",
    "gpkg_2d_gridded_tile_ancillary": "tpudt_name",
    "gpkg_data_columns": "table_name",
    "gpkg_metadata_reference": "table_name",
    "gpkg_extensions": "table_name",
}
_SRS_TABLE = "gpkg_spatial_ref_sys"
_WHERE_LAYER = "WHERE lower(table_name) = lower(?)"
_RTREE_SHADOW_TABLES = ("_node", "_parent", "_rowid")
_FIRST_CUSTOM_SRS = 100_000

Row = dict[str, Any]


def replace_layer(database: sqlite3.Connection, new: str, old: str, name: str) -> None:
    """Drop the layer `old`, and copy the layer `name` into its position among the layers.

    A path without a layer's name opens the first layer, and must not come to mean another.
    """
    rowids = {}
    for table in {"gpkg_contents", "gpkg_geometry_columns"} & _table_types(database, "main").keys():
        query = statement("SELECT rowid FROM", _table("main", table), _WHERE_LAYER)
        if found := database.execute(query, [old]).fetchone():
            rowids[table] = found[0]
    _drop_layer(database, old)
    copy_layer(database, new, name)
    for table, rowid in rowids.items():
        update = statement("UPDATE", _table("main", table), "SET rowid = ?", _WHERE_LAYER)
        database.execute(update, [rowid, name])


def _drop_layer(database: sqlite3.Connection, name: str) -> None:
    """Drop a layer's table or view, its spatial index, and the metadata that only it uses."""
    kinds = _table_types(database, "main")
    if "gpkg_geometry_columns" in kinds:
        query = statement("SELECT column_name FROM main.gpkg_geometry_columns", _WHERE_LAYER)
        for (column,) in database.execute(query, [name]).fetchall():
            database.execute(
                statement("DROP TABLE IF EXISTS", _table("main", f"rtree_{name}_{column}"))
            )
    if "gpkg_metadata_reference" in kinds:
        documents = "SELECT md_file_id FROM main.gpkg_metadata_reference"
        of_others = "WHERE lower(table_name) IS NOT lower(?)"
        only_its_own = statement(documents, _WHERE_LAYER, "EXCEPT", documents, of_others)
        database.execute(
            statement("DELETE FROM main.gpkg_metadata WHERE id IN (", only_its_own, ")"),
            [name, name],
        )
    for metadata, column in reversed(_METADATA_TABLES.items()):
        if metadata in kinds:
            database.execute(
                statement(
                    "DELETE FROM", _table("main", metadata), f"WHERE lower({column}) = lower(?)"
                ),
                [name],
            )
    kind = "VIEW" if kinds.get(name) == "view" else "TABLE"
    database.execute(statement("DROP", kind, "IF EXISTS", _table("main", name)))


def copy_layer(database: sqlite3.Connection, new: str, name: str) -> None:
    """Copy the layer `name` from the attached package, with its index, CRS and metadata."""
    present = _table_types(database, "main")
    if not present:
        for pragma in ("application_id", "user_version"):
            (value,) = database.execute(f"PRAGMA {new}.{pragma}").fetchone()
            database.execute(f"PRAGMA main.{pragma} = {int(value)}")
    # SQLite creates an R*Tree's shadow tables itself, along with the virtual table.
    shadows = {
        table + part
        for table in _table_types(database, new)
        if table.startswith("rtree_")
        for part in _RTREE_SHADOW_TABLES
    }
    missing = [
        entry
        for entry in _rows(database, new, "sqlite_master")
        if entry["sql"]
        and entry["tbl_name"] not in present.keys() | shadows
        and not entry["name"].startswith("sqlite_")
    ]
    for entry in missing:
        if entry["type"] == "table":
            database.execute(entry["sql"])
    _keep_feature_counts(database, present)
    srs_ids = _merge_srs_tables(database, new)
    _copy_metadata(database, new, srs_ids)
    _copy_rows(database, new, name, srs_ids)
    # The triggers call GDAL's functions, so they are made after the rows are in.
    for entry in missing:
        if entry["type"] != "table":
            database.execute(entry["sql"])


def _keep_feature_counts(database: sqlite3.Connection, present: Mapping[str, str]) -> None:
    """List the older layers in GDAL's table of counts, if that has only just been created.

    A package from another program lacks the table. Their counts stay NULL, which means unknown.
    """
    if (
        "gpkg_contents" in present
        and "gpkg_ogr_contents" in _table_types(database, "main") - present.keys()
    ):
        database.execute(
            "INSERT INTO main.gpkg_ogr_contents (table_name) SELECT table_name "
            "FROM main.gpkg_contents WHERE data_type IN ('features', 'attributes')"
        )


def _merge_srs_tables(database: sqlite3.Connection, new: str) -> dict[int, int]:
    """Add the CRSs that the destination lacks, and map each `srs_id` to its id there.

    Two packages may use one id for different custom CRSs.
    """
    columns = _columns(database, "main", _SRS_TABLE)
    for column, kind in (
        ("definition_12_063", "TEXT NOT NULL DEFAULT 'undefined'"),
        ("epoch", "DOUBLE"),
    ):
        if column in _columns(database, new, _SRS_TABLE) and column not in columns:
            database.execute(
                statement("ALTER TABLE", _table("main", _SRS_TABLE), "ADD", column, kind)
            )
            columns.append(column)
    known = {_srs_identity(row): row["srs_id"] for row in _rows(database, "main", _SRS_TABLE)}
    taken = {row["srs_id"] for row in _rows(database, "main", _SRS_TABLE)}
    ids = {}
    for row in _rows(database, new, _SRS_TABLE):
        own = row["srs_id"]
        if (found := known.get(_srs_identity(row))) is None:
            found = max(*taken, _FIRST_CUSTOM_SRS) + 1 if own in taken else own
            taken.add(found)
            row["srs_id"] = found
            if row["organization"].upper() == "NONE":
                row["organization_coordsys_id"] = found
            if "definition_12_063" in columns:
                row.setdefault("definition_12_063", "undefined")
            _insert(database, _SRS_TABLE, [row])
        ids[own] = found
    return ids


def _srs_identity(system: Row) -> tuple[object, ...]:
    """Return what identifies a CRS in any package: its code or its definition, and its epoch."""
    authority = system["organization"].upper()
    if authority != "NONE" or system["srs_id"] <= 0:
        return authority, system["organization_coordsys_id"], system.get("epoch")
    definition = system["definition"]
    if definition == "undefined":
        definition = system.get("definition_12_063")
    return definition, system.get("epoch")


def _copy_metadata(database: sqlite3.Connection, new: str, srs_ids: Mapping[int, int]) -> None:
    tables = _table_types(database, new)
    documents = {}
    for row in _rows(database, new, "gpkg_metadata") if "gpkg_metadata" in tables else ():
        own = row.pop("id")
        _insert(database, "gpkg_metadata", [row])
        (documents[own],) = database.execute("SELECT last_insert_rowid()").fetchone()
    for metadata in filter(tables.__contains__, _METADATA_TABLES):
        rows = _rows(database, new, metadata)
        for row in rows:
            row.pop("id", None)
            for column, ids in (("srs_id", srs_ids), ("md_file_id", documents)):
                if row.get(column) is not None:
                    row[column] = ids[row[column]]
        if metadata == "gpkg_extensions":
            declared = set(map(_extension_key, _rows(database, "main", metadata)))
            rows = [row for row in rows if _extension_key(row) not in declared]
        # Before version 1.3.1, two layers could not have a field alias in common.
        verb = "INSERT OR IGNORE" if metadata == "gpkg_data_columns" else "INSERT"
        _insert(database, metadata, rows, verb)


def _extension_key(row: Row) -> tuple[object, ...]:
    return row["table_name"], row["column_name"], row["extension_name"]


def _copy_rows(
    database: sqlite3.Connection, new: str, name: str, srs_ids: Mapping[int, int]
) -> None:
    tables = _table_types(database, new)
    values = "*"
    bound = []
    has_geometry = "gpkg_geometry_columns" in tables
    for geometry in _rows(database, new, "gpkg_geometry_columns") if has_geometry else ():
        column = geometry["column_name"]
        srs = srs_ids[geometry["srs_id"]]
        if srs != geometry["srs_id"]:
            # Bytes 5 to 8 of each geometry repeat the CRS's id.
            blob = sql.quoted(column)
            patched = f"CAST(substr({blob}, 1, 4) || ? || substr({blob}, 9) AS BLOB)"
            names = _columns(database, new, name)
            values = ",".join(patched if own == column else sql.quoted(own) for own in names)
            bound = [struct.pack("<i", srs)]
        if (index := f"rtree_{name}_{column}") in tables:
            # Copying the shadow tables keeps the tree as it is. Otherwise SQLite rebuilds it.
            for part in _RTREE_SHADOW_TABLES if rtree.is_available() else ("",):
                database.execute(statement("DELETE FROM", _table("main", index + part)))
                database.execute(_copy_statement(new, index + part, "*"))
    database.execute(_copy_statement(new, name, values), bound)


def _copy_statement(new: str, table: str, values: str) -> str:
    return statement(
        "INSERT INTO", _table("main", table), "SELECT", values, "FROM", _table(new, table)
    )


def _insert(
    database: sqlite3.Connection, table: str, rows: list[Row], verb: str = "INSERT"
) -> None:
    if rows:
        shared = [column for column in _columns(database, "main", table) if column in rows[0]]
        sql.insert(database, table, {name: [row[name] for row in rows] for name in shared}, verb)


def _table_types(database: sqlite3.Connection, schema: str) -> dict[str, str]:
    """Return "table" or "view" for the name of each one in a database."""
    entries = _rows(database, schema, "sqlite_master")
    return {row["name"]: row["type"] for row in entries if row["type"] in ("table", "view")}


def _columns(database: sqlite3.Connection, schema: str, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_info(?, ?)"
    return [name for (name,) in database.execute(query, [table, schema])]


def _rows(database: sqlite3.Connection, schema: str, table: str) -> list[Row]:
    cursor = database.execute(statement("SELECT * FROM", _table(schema, table)))
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _table(schema: str, name: str) -> str:
    return f"{schema}.{sql.quoted(name)}"
