"""Writes routes along roads in the layouts of the distance matrix and of the join."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute._arrays import Array, owners_of, spread
from ...compute.network.table import Routes, RouteTable
from ...layers.vector.batch import Batch
from ...layers.vector.columns import TEXT, field_with_unit, nullable
from ...layers.vector.destination import Destination
from ...layers.vector.source import VectorInput
from ...runtime.job import Job
from ._joining import JoinOptions, JoinWriter
from ._layouts import MatrixWriter
from ._matrix import MatrixLayer
from ._network import Network


def _measure_fields(network: Network, names: tuple[str, ...]) -> list[QgsField]:
    """Return fields for a route's length, minutes, both snaps and reason, with these names."""
    unit = network.measure.unit_symbol
    return [*map(field_with_unit, names, (unit, "", unit, unit)), QgsField(names[-1], TEXT)]


def _measures(network: Network, routes: Routes, rows: Array, is_pair: Array) -> list[Array]:
    """Return the numbers of `_measure_fields` for output rows, given each one's input."""
    columns = [
        spread(routes.distances / network.metres, is_pair),
        spread(routes.minutes, is_pair),
        routes.snaps[rows] / network.metres,
        spread(routes.target_snaps / network.metres, is_pair),
    ]
    return list(map(nullable, columns))


def _texts(reasons: Array) -> Array:
    return nullable(reasons, ~reasons.astype(bool))


class RouteMatrixWriter(MatrixWriter[Routes]):
    """Writes a matrix of routes. `target_rows` has each target's row of its layer."""

    def __init__(
        self,
        destination: Destination,
        layers: tuple[MatrixLayer, MatrixLayer],
        target_rows: Array,
        network: Network,
        table: RouteTable,
        job: Job,
    ) -> None:
        rows = np.arange(len(table.inputs)), target_rows
        has_lines = table.query.has_lines
        super().__init__(
            destination, layers, rows, has_lines, network.cost_unit, network.cost_factor, job
        )
        self._network, self._table = network, table
        self._pair_fields = _measure_fields(
            network, ("Distance", "Minutes", "InputSnap", "TargetSnap", "Reason")
        )
        self._pair_crs = network.crs
        self._pair_type = Qgis.WkbType.MultiLineString if has_lines else Qgis.WkbType.NoGeometry
        self._legend_column = int(network.is_fastest)
        self._note_fields = [QgsField("Reason", TEXT)]
        self.unrouted = 0
        """How many of the rows written so far have a reason."""

    def write_nearest(self) -> None:
        """Write a standard matrix of each input's nearest targets."""
        parts = [routes for _, routes in self._table.iter_pairs()]
        costs = [part.minutes if self._network.is_fastest else part.distances for part in parts]
        counts, targets = (
            [getattr(part, name) for part in parts] for name in ("counts", "targets")
        )
        self.write_nearest_columns(*map(np.concatenate, (counts, targets, costs)))

    def _notes(self, rows: slice, counts: Array, has_self: bool) -> list[Array]:
        if has_self and (own := self._table.query.own) is not None:
            counts = counts - (own[rows] >= 0)
        return [self._counted(self._table.reasons.of_inputs(rows, counts))]

    def _counted(self, reasons: Array) -> Array:
        self.unrouted += int(np.count_nonzero(reasons))
        return _texts(reasons)

    def _pair_columns(
        self, pairs: Routes, rows: Array, is_pair: Array, target_rows: Array
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        own = rows - rows[0]
        reasons = np.empty(len(rows), object)
        reasons[~is_pair] = pairs.reasons[own[~is_pair]]
        lost = np.flatnonzero(np.isnan(pairs.distances))
        at = np.flatnonzero(is_pair)[lost]
        reasons[at] = self._table.reasons.of_pairs(rows[at], pairs.targets[lost])
        lines = None if pairs.lines is None else pairs.lines.spread(is_pair)
        return lines, [*_measures(self._network, pairs, own, is_pair), self._counted(reasons)]


class RouteJoinWriter(JoinWriter[Routes]):
    def __init__(
        self, join: JoinOptions, inputs: VectorInput, targets: Batch, network: Network
    ) -> None:
        names = "distance", "minutes", "snap", "facility_snap", "reason"
        super().__init__(join, inputs, targets, _measure_fields(network, names))
        self._network = network
        self._lines_crs = network.crs

    def _values(self, batch: Batch, matches: Routes, is_pair: Array) -> list[Array]:
        rows = owners_of(matches.counts.clip(1)) if not is_pair.all() else matches.inputs
        reasons = _texts(np.where(is_pair, np.array(None), matches.reasons[rows]))
        return [*_measures(self._network, matches, rows, is_pair), reasons]

    def _drawn(self, batch: Batch, matches: Routes) -> wkb.Wkb:
        return matches.lines
