"""Writes the bands of service areas, as polygons and as lines."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import shapely
from qgis.core import Qgis, QgsField

from ...compute._arrays import Array
from ...compute._geometry.polygons import to_multipolygon_wkb
from ...compute.network.areas import AreaRows
from ...compute.network.places import NO_LOCATION, TOO_FAR, Places
from ...layers.vector.batch import Batch
from ...layers.vector.carried import Carried
from ...layers.vector.columns import TEXT, field_with_unit, nullable, unique_fields
from ...layers.vector.destination import Destination, Write
from ...layers.vector.schema import Schema
from ...layers.vector.source import VectorInput
from ._network import Network

_REASONS = {NO_LOCATION: "facility has no location", TOO_FAR: "facility is too far from a road"}


class BandWriter:
    """Writes a row for each band. Without `facilities`, the bands are merged and name none."""

    def __init__(
        self,
        facilities: tuple[VectorInput, Batch, Places] | None,
        costs: Array,
        network: Network,
    ) -> None:
        self._facilities, self._network = facilities, network
        self._limits = np.append(0, costs)
        own = list(facilities[0].fields) if facilities else []
        added = [field_with_unit(name, network.cost_unit) for name in ("from_cost", "cost")]
        if facilities:
            added += [
                field_with_unit("snap", network.measure.unit_symbol),
                QgsField("reason", TEXT),
            ]
        self._fields = unique_fields(*own, *added)
        self.cost_field = self._fields[len(own) + 1].name()
        self._polygons: Write | None = None
        self._lines: Write | None = None

    def open(
        self, files: ExitStack, polygons: Destination | None, lines: Destination | None
    ) -> None:
        schema = Schema(self._fields, Qgis.WkbType.MultiPolygon, self._network.crs)
        if self._facilities:
            own = self._facilities[0].schema_with(self._fields, schema.wkb_type, repeats_rows=True)
            schema = replace(own, crs=schema.crs)
        if polygons:
            self._polygons = files.enter_context(polygons.open(schema))
        if lines:
            schema = replace(schema, wkb_type=Qgis.WkbType.MultiLineString)
            self._lines = files.enter_context(lines.open(schema))

    def write(self, rows: AreaRows) -> None:
        columns: list[Carried] = [self._limits[rows.bands], self._limits[rows.bands + 1]]
        if self._facilities:
            _, batch, places = self._facilities
            pieces = places.pieces[rows.facilities]
            reasons = np.array([_REASONS.get(piece) for piece in pieces.tolist()], object)
            snaps = nullable(places.snaps[rows.facilities] / self._network.metres)
            own = [column[rows.facilities] for column in batch.carried]
            columns = [*own, *columns, snaps, nullable(reasons, pieces >= 0)]
        if self._polygons and (polygons := rows.polygons) is not None:
            measure = self._network.measure
            if not measure.metric.is_planar:
                polygons = shapely.transform(polygons, measure.frame.from_lonlat)
            self._polygons(to_multipolygon_wkb(polygons), columns)
        if self._lines:
            self._lines(rows.lines, columns)
