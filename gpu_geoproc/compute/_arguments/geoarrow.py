"""Geometries in Arrow's memory format, as GeoParquet, DuckDB, Polars and GeoPandas hand them over.

pyarrow is imported only once a caller gives such a column.
"""

from __future__ import annotations

import ctypes
import json
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array
from .._geometry.single_paths import single_paths
from ..wkb import COLLECTION, POINT, Wkb

_NAME, _METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"
_WKB_NAMES = ("geoarrow.wkb", "ogc.wkb")
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class ArrowGeometries:
    """A column of well-known binary with its CRS, which is GeoArrow's `geoarrow.wkb`.

    Any library that speaks Arrow's PyCapsule interface takes it, as in `pyarrow.array(column)` or
    `GeoSeries.from_arrow(column)`. `numpy.asarray` makes Shapely geometries of it.
    """

    wkb: Wkb
    crs: Any = None

    def __len__(self) -> int:
        return len(self.wkb)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        from .._geometry.tidy import readable

        return readable(self.wkb)

    def __arrow_c_schema__(self) -> object:
        import pyarrow as pa

        # Not every library takes 64-bit offsets.
        kind = pa.large_binary() if len(self.wkb.data) >= 2**31 else pa.binary()
        described = {"crs": self.crs.to_json_dict()} if self.crs else {}
        metadata = {_NAME: _WKB_NAMES[0], _METADATA: json.dumps(described)}
        return pa.field("geometry", kind, metadata=metadata).__arrow_c_schema__()

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        import pyarrow as pa

        is_large = len(self.wkb.data) >= 2**31
        buffers = (
            np.packbits(self.wkb.sizes > 0, bitorder="little"),
            self.wkb.offsets.astype(np.int64 if is_large else np.int32),
            np.ascontiguousarray(self.wkb.data),
        )
        kind = pa.large_binary() if is_large else pa.binary()
        array = pa.Array.from_buffers(kind, len(self), list(map(pa.py_buffer, buffers)))
        return self.__arrow_c_schema__(), array.__arrow_c_array__()[1]

    @cached_property
    def total_bounds(self) -> tuple[float, ...]:
        """The xmin, ymin, xmax and ymax of all the geometries, or NaN if they are empty."""
        points, _, rows, _ = single_paths(self.wkb)
        if len(others := np.delete(np.arange(len(self)), rows)):
            import shapely

            corners = shapely.bounds(np.asarray(ArrowGeometries(self.wkb[others])))
            points = np.vstack([points, corners.reshape(-1, 2)])
        x, y = points.T
        return tuple(f.reduce(axis, initial=np.nan) for f in (np.fmin, np.fmax) for axis in (x, y))


def as_arrow_geometries(given: Any, name: str) -> Any:
    """Return an Arrow column or table of geometries as `ArrowGeometries`, or else the argument."""
    kind = type(given)
    is_arrow = hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")
    # The objects of pandas speak Arrow too, but have ways of their own.
    if not is_arrow or hasattr(kind, "reindex") or kind is ArrowGeometries:
        return given
    try:
        import pyarrow as pa
    except ImportError:
        if hasattr(kind, "__array__"):
            return given
        raise InputError(f"`{name}` is Arrow data, which needs pyarrow. Install that.") from None

    field, column = _imported(given)
    described = _extension_of(field)
    if pa.types.is_struct(column.type) and described is None:
        table = pa.Table.from_struct_array(column if len(column) else pa.array([], column.type))
        # GeoParquet describes its columns beside the fields, and leaves out the usual CRS.
        beside = getattr(getattr(given, "schema", None), "metadata", None) or field.metadata or {}
        geo = json.loads(beside.get(b"geo", "{}"))
        found = [own for own in table.schema if _extension_of(own) is not None]
        if len(found) != 1 and geo:
            found = [table.schema.field(geo["primary_column"])]
        if not found and hasattr(kind, "__array__"):  # It may be a table of numbers.
            return given
        if len(found) != 1:
            raise InputError(
                f"`{name}` is a table with {len(found)} geometry columns. Give the one column."
            )
        column, described = table[found[0].name], _extension_of(found[0])
        if own := geo.get("columns", {}).get(found[0].name):
            described = described or {"crs": "OGC:CRS84", "name": own["encoding"]} | own
    if isinstance(column.type, pa.BaseExtensionType) and described is not None:
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    if column.type not in (pa.binary(), pa.large_binary(), pa.binary_view()):
        if described is None:
            return column
        raise InputError(
            f"`{name}` is encoded as {described['name']}. Give well-known binary, as "
            "`to_arrow(geometry_encoding='WKB')` of GeoPandas does."
        )
    described = described or {}
    # The stream of one of GDAL's layers leaves its CRS behind.
    if hasattr(kind, "GetSpatialRef") and (reference := given.GetSpatialRef()):
        described["crs"] = reference.ExportToPROJJSON()
    if described.get("edges", "planar") != "planar":
        raise InputError(
            f"`{name}` has {described['edges']} edges, and here an edge is straight on the map. "
            "Add vertices along long edges, and give it as a geometry."
        )
    return ArrowGeometries(_in_plain_dialect(_as_wkb(column)), described.get("crs"))


def _imported(given: Any) -> tuple[Any, Any]:
    """Return the field and the chunked array of anything that speaks Arrow. A table is a struct."""
    import pyarrow as pa

    if hasattr(given, "__arrow_c_stream__"):
        column = pa.chunked_array(given)
        has_schema = hasattr(given, "__arrow_c_schema__")
        return pa.field(given) if has_schema else pa.field("", column.type), column
    # An array loses the description of an extension type that pyarrow does not know.
    schema = given.__arrow_c_array__()[0]
    field = pa.field(SimpleNamespace(__arrow_c_schema__=lambda: schema))
    return field, pa.chunked_array([pa.array(given)])


def _extension_of(field: Any) -> dict[str, Any] | None:
    """Return GeoArrow's description of a field with the type's `name`, or None if it has none."""
    metadata = _exported_metadata(field)
    name, described = metadata.get(_NAME, b"").decode(), metadata.get(_METADATA)
    if not name.startswith(("geoarrow.", *_WKB_NAMES)):
        return None
    return {**json.loads(described or "{}"), "name": name}


def _exported_metadata(field: Any) -> dict[bytes, bytes]:
    """Return a field's metadata as Arrow's C interface lays it out.

    Only there is an extension type described alike, whoever has registered it. pyarrow hides the
    description of one that GDAL's Parquet driver has.
    """
    capsule = field.__arrow_c_schema__()
    # The schema starts with the addresses of its format, its name and its metadata.
    address = (ctypes.c_void_p * 3).from_address(_capsule_address(capsule, b"arrow_schema"))[2]
    if not address:
        return {}
    texts, at = [], address + 4
    for _ in range(2 * ctypes.c_int32.from_address(address).value):
        texts.append(ctypes.string_at(at + 4, ctypes.c_int32.from_address(at).value))
        at += 4 + len(texts[-1])
    return dict(zip(texts[::2], texts[1::2], strict=True))


def _as_wkb(column: Any) -> Wkb:
    import pyarrow as pa

    parts = []
    for chunk in column.cast(pa.large_binary()).chunks:
        if not len(chunk):
            continue
        _, starts, content = chunk.buffers()
        offsets = np.frombuffer(starts, np.int64, len(chunk) + 1, 8 * chunk.offset)
        data = np.frombuffer(content or b"", np.uint8)
        # A NULL may have bytes, which mean nothing.
        is_valid = chunk.is_valid().to_numpy(zero_copy_only=False)
        parts.append(Wkb.gathered(data, offsets[:-1][is_valid], np.diff(offsets)[is_valid]))
        parts[-1] = parts[-1].spread(is_valid)
    return Wkb.join(parts)


def _in_plain_dialect(geometries: Wkb) -> Wkb:
    """Rewrite the rows that are big-endian, have an SRID, or mark Z and M in the old way."""
    if geometries.plain_points is not None:
        return geometries
    dimensions, types = np.divmod(geometries.codes(), 1000)
    is_odd = (geometries.sizes > 0) & ((dimensions > 3) | (types < POINT) | (types > COLLECTION))
    if not is_odd.any():
        return geometries
    from .._geometry.tidy import tidied

    blobs = geometries.to_bytes()
    for row in np.flatnonzero(is_odd).tolist():
        blobs[row] = tidied(blobs[row] or b"")
    return Wkb.from_bytes(blobs)
