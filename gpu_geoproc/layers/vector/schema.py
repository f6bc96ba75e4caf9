"""The fields, geometry type, CRS and key of a vector output."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFieldConstraints,
    QgsFields,
    QgsWkbTypes,
)

from ..sqlite.sql import free_name

SOURCE_FID = "source_fid"


@dataclass(frozen=True)
class Schema:
    fields: QgsFields
    wkb_type: Qgis.WkbType
    crs: QgsCoordinateReferenceSystem
    keeps_keys: bool | None = False
    """What becomes of a field `fid` in a GeoPackage: True if it can be the key, None if it only
    numbers the rows and is renumbered, False if it is data that a key would lose."""
    has_fit_keys: Callable[[], bool] | None = None
    """What must confirm `keeps_keys`. It may read the whole input, which a temporary layer does
    not need, so `with_checked_keys` calls it."""
    may_vary: bool = False
    """Whether `wkb_type` is only a guess, so that the rows must all be seen before it is fixed."""
    unique_field: str = ""
    """The name of the input's key, if no row of the output repeats it."""
    has_foreign_fid: bool = False
    """Whether a field `fid` comes from another layer than the rows."""

    @property
    def has_geometry(self) -> bool:
        return bool(self.wkb_type != Qgis.WkbType.NoGeometry)

    @property
    def type_code(self) -> int:
        """The geometry type as ISO WKB has it, with thousands for Z and M."""
        has_z, has_m = QgsWkbTypes.hasZ(self.wkb_type), QgsWkbTypes.hasM(self.wkb_type)
        flat = int(QgsWkbTypes.flatType(self.wkb_type))
        return flat + (1000 if has_z else 0) + (2000 if has_m else 0)

    @property
    def key_column(self) -> str:
        """The name of a GeoPackage's key: `fid`, unless a field of that name holds other data."""
        return free_name("fid", self.fields.names()) if self.keeps_keys is False else "fid"

    @property
    def natural_key(self) -> str:
        """The numeric, unique and non-null field that QGIS would make a table's key, or ""."""
        constraint = QgsFieldConstraints.Constraint
        for field in self.fields:
            held = field.constraints().constraints()
            is_key = held & constraint.ConstraintUnique and held & constraint.ConstraintNotNull
            if is_key and field.isNumeric():
                return field.name()
        return ""

    @property
    def geometry_column(self) -> str:
        return free_name("geom", self.fields.names())

    @property
    def layer_options(self) -> list[str]:
        """GDAL's layer creation options for a GeoPackage."""
        return [
            f"FID={self.key_column}",
            f"GEOMETRY_NAME={self.geometry_column}",
            "SPATIAL_INDEX=YES",
        ]

    def with_checked_keys(self) -> Schema:
        is_unfit = self.keeps_keys and self.has_fit_keys and not self.has_fit_keys()
        return replace(self, keeps_keys=False if is_unfit else self.keeps_keys, has_fit_keys=None)

    def without_unfit_fid(self) -> Schema:
        """Rename a field `fid` that cannot be a key, as a temporary layer does."""
        if self.keeps_keys is not False or (index := self.fields.lookupField("fid")) < 0:
            return self
        fields = QgsFields(self.fields)
        fields.rename(index, free_name(SOURCE_FID, fields.names()))
        return replace(self, fields=fields)

    def without_aliases(self) -> Schema:
        fields = QgsFields()
        for field in self.fields:
            field.setAlias("")
            fields.append(field)
        return replace(self, fields=fields)

    def without_widths(self) -> Schema:
        fields = QgsFields()
        for field in self.fields:
            field.setLength(0)
            field.setPrecision(0)
            fields.append(field)
        return replace(self, fields=fields)
