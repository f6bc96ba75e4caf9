"""Writes a GeoPackage layer straight into SQLite.

GDAL lays out the empty file, and the rows and their index then bypass it. That is faster than
GDAL's Arrow writer, as `benchmarks/writers.py` shows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal
from qgis.PyQt.QtCore import QDateTime, QMetaType, Qt

from ....compute._arrays import Array
from ....compute.wkb import POINT, Wkb
from ....runtime.job import Job
from ...gdal_errors import close_written
from ...sqlite import rtree, sql
from ...sqlite.compiled_loader import CompiledLoader, find_sqlite
from ...sqlite.loader import (
    BlobColumn,
    BytesColumn,
    Column,
    Loader,
    PythonLoader,
    TextColumn,
    connect,
)
from .. import geometry
from ..carried import Carried, by_field, row_count
from ..columns import BINARY, DATE, DATE_TIME, MAP, TEXT, objects
from ..encoded import EncodedColumn
from ..format_guards import as_json, as_text
from ..schema import Schema
from .writer import create_layer

# The header of a geometry, from clause 2.1.3 of the GeoPackage standard.
_HEADER = np.dtype([("magic", "S3"), ("flags", "u1"), ("srs", "<i4"), ("box", "<f8", 4)])
_LITTLE_ENDIAN, _HAS_BOX, _EMPTY = 1, 2, 16
_SHORT_HEADER = 8
_BYTES_PER_BOX = 200  # The memory that a box takes while the index is packed.
# The file is in a scratch folder until it is whole, so a journal would protect nothing.
_LAYING_OUT = {"OGR_SQLITE_SYNCHRONOUS": "OFF", "OGR_SQLITE_JOURNAL": "MEMORY"}
# Pages four times the usual size take a quarter off the time of writing polygons.
_LAYING_OUT["OGR_SQLITE_PRAGMA"] = "page_size=16384"


class GeoPackageWriter:
    values_between_checks = 400_000

    def __init__(self, path: Path, name: str, schema: Schema, job: Job) -> None:
        self._name = name
        self._schema = schema
        self._count = 0
        self._extent = np.full(4, np.nan)
        self._is_numbered_in_order = True
        with gdal.config_options(_LAYING_OUT):
            close_written(create_layer(path, "GPKG", name, schema, schema.layer_options)[0])
        self._path = path
        with closing(connect(path)) as database:
            # GDAL's triggers keep the index and the count row by row. `finish` puts them back.
            self._triggers = database.execute(
                "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?",
                [name],
            ).fetchall()
            for trigger, _ in self._triggers:
                database.execute(f"DROP TRIGGER {sql.quoted(trigger)}")
            (self._srs,) = database.execute("SELECT srs_id FROM gpkg_contents").fetchone()
            database.execute("COMMIT")
        self._loader = _loader_for(path, job)
        index = f"rtree_{name}_{schema.geometry_column}"
        most_held = job.memory // 4 // _BYTES_PER_BOX
        self._index = rtree.PackedRTree(self._loader, index, most_held, job.check_cancelled)

    def write(self, geometries: Wkb | None, columns: Sequence[Carried]) -> None:
        schema = self._schema
        count = row_count(geometries, columns)
        keys = numbers = np.arange(self._count + 1, self._count + count + 1)
        rows: dict[str, Column] = {}
        for field, column in zip(schema.fields, by_field(columns), strict=True):
            if field.name().lower() != schema.key_column.lower():
                rows[field.name()] = _as_stored(column, field.type())
            elif schema.keeps_keys:
                keys = np.asarray(column, np.int64)
        if geometries is not None:
            rows[schema.geometry_column] = self._blobs(geometries, keys)
        # SQLite appends a row that it numbers itself, and searches for the place of any other.
        if not rows or not np.array_equal(keys, numbers):
            self._is_numbered_in_order = False
        if not self._is_numbered_in_order:
            rows[schema.key_column] = keys
        self._loader.insert(self._name, rows)
        self._count += count

    def _blobs(self, geometries: Wkb, keys: Array) -> BlobColumn:
        """Return the geometries with their headers, and add them to the index and the extent."""
        boxes = geometry.boxes(geometries)
        is_empty = np.isnan(boxes).any(axis=0)
        self._index.add(keys[~is_empty], boxes[:, ~is_empty] if is_empty.any() else boxes)
        self._extent[::2] = np.fmin(self._extent[::2], np.fmin.reduce(boxes[::2], axis=1))
        self._extent[1::2] = np.fmax(self._extent[1::2], np.fmax.reduce(boxes[1::2], axis=1))
        has_box = self._schema.type_code % 1000 != POINT
        headers = np.empty(len(keys), _HEADER)
        headers["magic"] = b"GP"
        headers["srs"] = self._srs
        headers["box"] = boxes.T
        headers["flags"] = _LITTLE_ENDIAN + np.where(is_empty, _EMPTY, _HAS_BOX if has_box else 0)
        sizes = np.where(is_empty, _SHORT_HEADER, _HEADER.itemsize if has_box else _SHORT_HEADER)
        return BlobColumn(geometries, headers.view(np.uint8).reshape(len(keys), -1), sizes)

    def finish(self) -> None:
        self._index.finish()
        self._loader.commit()
        self._loader.close()
        with closing(connect(self._path)) as database:
            database.execute(
                "UPDATE gpkg_contents SET min_x = ?, max_x = ?, min_y = ?, max_y = ?",
                self._extent.tolist(),
            )
            database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [self._count])
            for _, statement in self._triggers:
                database.execute(statement)
            database.execute("COMMIT")

    def close(self) -> None:
        self._loader.close()


def _loader_for(path: Path, job: Job) -> Loader:
    if (host := job.kernels_if_built()) and (sqlite := find_sqlite()):
        return CompiledLoader(path, sqlite, host)
    return PythonLoader(path)


def _as_stored(column: Array | EncodedColumn, kind: QMetaType.Type) -> Column:
    if isinstance(column, EncodedColumn):
        return column.for_sqlite()
    if kind == BINARY:
        blobs = Wkb.from_bytes(None if blob is None else bytes(blob) for blob in column)
        is_null = np.array([blob is None for blob in column], bool)
        return BytesColumn(blobs.data, blobs.offsets[:-1], blobs.sizes, is_null, is_text=False)
    if kind in (DATE, DATE_TIME, MAP):
        # Many rows may share one object.
        distinct = {id(value): value for value in column.tolist() if value is not None}
        texts = dict(zip(distinct, _spelt(list(distinct.values()), kind), strict=True))
        return TextColumn(objects(map(texts.get, map(id, column.tolist()))))
    return TextColumn(column) if kind == TEXT else column


def _spelt(values: list[Any], kind: QMetaType.Type) -> Iterable[object]:
    """Return maps as JSON, and dates and date-times in ISO 8601."""
    are_moments = kind == DATE_TIME and set(map(type, values)) == {QDateTime}
    # NumPy is many times as fast as Qt, but knows no time zones.
    if are_moments and set(map(QDateTime.timeSpec, values)) == {Qt.TimeSpec.UTC}:
        moments = np.array(list(map(QDateTime.toMSecsSinceEpoch, values)), "M8[ms]")
        return list(np.datetime_as_string(moments, timezone="UTC").tolist())
    return map(as_json if kind == MAP else as_text, values)
