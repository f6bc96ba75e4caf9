"""Writes a GeoPackage layer. GDAL lays out the empty file, and the rows and their index go
straight into SQLite, which is faster than GDAL's Arrow writer: see the benchmark S5."""

from __future__ import annotations

import math
import operator
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal
from qgis.PyQt.QtCore import Qt

from ....compute.arrays import Array
from ....compute.wkb import POINT, Wkb, rows_as_bytes
from ....runtime.job import Job
from ...sqlite import rtree, sql
from .. import geometry
from ..columns import DATE, TEXT
from ..schema import Schema
from .writer import create_layer

# The header of a geometry, from clause 2.1.3 of the GeoPackage standard.
_HEADER = np.dtype([("magic", "S3"), ("flags", "u1"), ("srs", "<i4"), ("box", "<f8", 4)])
_LITTLE_ENDIAN, _HAS_BOX, _EMPTY = 1, 2, 16
_SHORT_HEADER = 8
_BYTES_PER_BOX = 200  # While it is packed.
# The file is in a scratch folder until it is whole, so a journal would protect nothing.
_LAYING_OUT = {"OGR_SQLITE_SYNCHRONOUS": "OFF", "OGR_SQLITE_JOURNAL": "MEMORY"}
# Pages four times the usual size take a quarter off the time of writing polygons.
_LAYING_OUT["OGR_SQLITE_PRAGMA"] = "page_size=16384"


class GeoPackageWriter:
    def __init__(self, path: Path, name: str, schema: Schema, job: Job) -> None:
        self._name, self._schema, self._count = name, schema, 0
        self._extent, self._is_numbered_in_order = np.full(4, np.nan), True
        with gdal.config_options(_LAYING_OUT):
            create_layer(path, "GPKG", name, schema, schema.layer_options)[0].Close()
        self._database = database = sqlite3.connect(path, isolation_level=None)
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        self._triggers = database.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?", [name]
        ).fetchall()
        for trigger, _ in self._triggers:
            database.execute(f"DROP TRIGGER {sql.quoted(trigger)}")
        (self._srs,) = database.execute("SELECT srs_id FROM gpkg_contents").fetchone()
        index = f"rtree_{name}_{schema.geometry_column}"
        most_held = job.memory // 4 // _BYTES_PER_BOX
        self._index = rtree.PackedTree(database, index, most_held, job.check_cancelled)

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        schema, count = self._schema, len(columns[0] if geometries is None else geometries)
        keys = numbers = np.arange(self._count + 1, self._count + count + 1)
        rows = {}
        for field, column in zip(schema.fields, columns, strict=True):
            if field.name().lower() != schema.key_column.lower():
                rows[field.name()] = _values(column, field.type())
            elif schema.keeps_keys:
                keys = np.asarray(column, np.int64)
        if geometries is not None:
            rows[schema.geometry_column] = self._blobs(geometries, keys)
        # SQLite appends a row that it numbers itself, and searches for the place of any other.
        self._is_numbered_in_order &= bool(rows) and np.array_equal(keys, numbers)
        if not self._is_numbered_in_order:
            rows[schema.key_column] = keys.tolist()
        sql.insert(self._database, self._name, rows)
        self._count += count

    def _blobs(self, geometries: Wkb, keys: Array) -> list[bytes | None]:
        boxes = geometry.boxes(geometries)
        is_empty = np.isnan(boxes).any(axis=0)
        self._index.add(keys[~is_empty], boxes[:, ~is_empty] if is_empty.any() else boxes)
        self._extent[::2] = np.fmin(self._extent[::2], np.fmin.reduce(boxes[::2], axis=1))
        self._extent[1::2] = np.fmax(self._extent[1::2], np.fmax.reduce(boxes[1::2], axis=1))
        has_box = self._schema.type_code % 1000 != POINT
        headers = np.empty(len(keys), _HEADER)
        headers["magic"], headers["srs"], headers["box"] = b"GP", self._srs, boxes.T
        headers["flags"] = _LITTLE_ENDIAN + np.where(is_empty, _EMPTY, _HAS_BOX * has_box)
        size = _HEADER.itemsize if has_box else _SHORT_HEADER
        heads = headers.view(np.uint8).reshape(len(keys), -1)[:, :size]
        if not is_empty.any() and (table := geometries.as_table()) is not None:
            return rows_as_bytes(np.hstack([heads, table]))
        if not is_empty.any():
            return list(map(operator.add, rows_as_bytes(heads), geometries.to_bytes()))
        rows = zip(rows_as_bytes(heads), geometries.to_bytes(), is_empty.tolist(), strict=True)
        return [
            body and (head[:_SHORT_HEADER] if empty else head) + body for head, body, empty in rows
        ]

    def finish(self) -> None:
        self._index.finish()
        self._database.execute(
            "UPDATE gpkg_contents SET min_x = ?, max_x = ?, min_y = ?, max_y = ?",
            self._extent.tolist(),
        )
        self._database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [self._count])
        for _, statement in self._triggers:
            self._database.execute(statement)
        self._database.execute("COMMIT")

    def close(self) -> None:
        self._database.close()


def _values(column: Array, kind: object) -> list[Any]:
    values: list[Any] = column.tolist()
    if kind == DATE:
        return [day.toString(Qt.DateFormat.ISODate) if day else None for day in values]
    if kind == TEXT:
        # SQLite stores NaN as NULL, and Python binds it without first looking for an adapter.
        return [t if type(t) is str else math.nan if t is None else str(t) for t in values]
    return values
