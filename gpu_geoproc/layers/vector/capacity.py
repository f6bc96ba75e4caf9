"""What an output can hold: how many columns and bytes, and which geometries together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis, QgsApplication, QgsWkbTypes

from ...compute.wkb import MULTIPOLYGON, Wkb
from ...runtime.errors import OutputError
from ..destinations.disk import free_bytes, readable_size
from ..destinations.place import OutputPlace
from ..destinations.postgis import PostgisTable
from ..destinations.spatialite import SpatialiteTable
from ..destinations.target import TargetFile
from . import geometry, row_types
from .schema import Schema

_MOST_COLUMNS = {
    "ESRI Shapefile": 255,
    "MapInfo File": 250,
    "MapInfo MIF": 250,
    "GPKG": 1998,
    "SQLite": 1998,
    "XLSX": 2000,
    "ODS": 2000,
    "CSV": 2000,
    "postgres": 1598,
}
_MOST_COLUMNS_ELSEWHERE = 20_000
_MOST_SHAPEFILE_BYTES = 2**31
# A layer of these formats holds only points, only lines or only polygons.
_SINGLE_KIND_FORMATS = ("memory", "ESRI Shapefile", "OpenFileGDB")


def _room_in_memory() -> int:
    """Return the bytes that a temporary layer may take: half the computer's memory.

    The rest is left for QGIS, its other layers and other programs.
    """
    return int(QgsApplication.systemMemorySizeMb()) * 2**20 // 2


@dataclass(frozen=True)
class Capacity:
    """The limits of one output, with checks that refuse a result which would pass them."""

    place: OutputPlace | None
    """The destination, or None for a temporary layer."""
    format: str
    """The name of GDAL's driver, or of QGIS's provider."""

    @property
    def title(self) -> str:
        """The output's name for messages, which holds no password."""
        return self.place.stored.title if self.place else "the temporary layer"

    def require_columns(self, count: int, advice: str) -> None:
        most = _MOST_COLUMNS.get(self.format, _MOST_COLUMNS_ELSEWHERE)
        if count > most:
            raise OutputError(
                f"The result has {count:,} columns, and this format holds {most:,}. {advice}."
            )

    def require_room(self, size: float, advice: str) -> None:
        """Refuse a result of `size` bytes that would not fit on the disk or in memory."""
        if isinstance(self.place, PostgisTable):
            return
        if isinstance(self.place, TargetFile):
            room, where = free_bytes(self.place.file), "the disk has"
            if self.format == "ESRI Shapefile" and room > 2 * _MOST_SHAPEFILE_BYTES:
                room, where = 2 * _MOST_SHAPEFILE_BYTES, "a Shapefile holds"
        else:
            size *= 4  # A feature in memory takes several times its size on disk.
            room, where = _room_in_memory(), "a temporary layer may take"
        if 0 < room < size:
            raise OutputError(
                f"The result needs about {readable_size(size)}, and {where} {readable_size(room)}. "
                f"{advice}."
            )

    def require_memory(self, size: float, rows: int, total: int) -> None:
        """Refuse a temporary layer that is set to outgrow the memory.

        Its first `rows`, of about `total`, take `size` bytes.
        """
        room = _room_in_memory()
        # The first few rows may be far larger than the rest.
        likely = size * max(total / max(rows, 1), 1) if size > room / 20 else size
        if 0 < room < likely:
            raise OutputError(
                f"The result needs {readable_size(likely)} or more, for about {max(rows, total):,} "
                f"rows, and a temporary layer may take {readable_size(room)}. Save it to a "
                "GeoPackage, or ask for fewer rows."
            )

    def type_for(self, types: set[Qgis.WkbType]) -> Qgis.WkbType | None:
        """Return a layer type that holds rows of all these types, or None if there is none."""
        if len(types) == 1:
            return next(iter(types))
        # These formats hold any kinds together, but then only without Z and M.
        is_flat = self.format == "FlatGeobuf" or isinstance(
            self.place, PostgisTable | SpatialiteTable
        )
        has_z_or_m = any(QgsWkbTypes.coordDimensions(kind) > 2 for kind in types)
        needs_type = self.format in _SINGLE_KIND_FORMATS or (is_flat and has_z_or_m)
        is_one_kind = len(row_types.kinds_of(types)) == 1
        if is_one_kind and (needs_type or row_types.have_same_dimensions(types)):
            return row_types.widest_type(types)
        return None if needs_type else Qgis.WkbType.Unknown

    def refusal_of(self, types: set[Qgis.WkbType]) -> OutputError:
        names = sorted(map(QgsWkbTypes.displayString, types))
        return OutputError(
            f"The rows mix {' and '.join(names)} geometries, which {self.title} cannot hold "
            "together. Write to a GeoPackage, or first split the input with Filter by geometry "
            "type."
        )

    def require_storable(self, shapes: Wkb, schema: Schema) -> None:
        """Refuse geometries that the format cannot store.

        An input file may hold rows of other kinds than the one that it declares.
        """
        if self.format in _SINGLE_KIND_FORMATS:
            types = {schema.wkb_type, *row_types.types_in([shapes])}
            if len(row_types.kinds_of(types)) > 1:
                raise self.refusal_of(types)
        is_strict = self.format == "MapInfo File" and schema.type_code % 1000 == MULTIPOLYGON
        if is_strict and np.isnan(geometry.boxes(shapes)).any():
            raise OutputError(
                f"Some polygons are empty, and QGIS cannot write those to {self.title}. Use .mif "
                "or a GeoPackage."
            )
