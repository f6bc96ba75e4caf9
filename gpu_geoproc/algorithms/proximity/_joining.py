"""Writes the rows of a join by nearest, in the columns of QGIS's own."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute._arrays import Array, offsets_of, owners_of, spread
from ...compute.proximity import Matches
from ...layers.crs.measure import Measure
from ...layers.vector.batch import Batch
from ...layers.vector.carried import Carried, by_field, picked
from ...layers.vector.columns import (
    INTEGER,
    REAL,
    field_with_unit,
    nullable,
    renamed,
    unique_fields,
)
from ...layers.vector.destination import Destination, Write
from ...layers.vector.row_sizes import batches
from ...layers.vector.source import VectorInput
from ._layer_search import LayerSearch, LinkEnds, link_lines

_ENDS = ("feature_x", "feature_y", "nearest_x", "nearest_y")
_LEAST_ROW_BYTES = 80
_ROWS_WORTH_COUNTING = 1e8


@dataclass(frozen=True)
class JoinOptions:
    copied: list[QgsField]
    prefix: str
    nearest: int
    keeps_ties: bool
    keeps_unjoined: bool
    has_bearing: bool


class JoinWriter:
    def __init__(
        self, join: JoinOptions, inputs: VectorInput, layer_search: LayerSearch, measure: Measure
    ) -> None:
        self._join = join
        self._inputs = inputs
        self._layer_search = layer_search
        self._measure = measure
        targets = layer_search.targets.batch
        # A few inputs need the values of only a few targets, and those are taken as they are found.
        self._copied = by_field(targets.carried) if inputs.count >= len(targets) else None
        self._fields = unique_fields(
            *inputs.fields,
            *(renamed(field, join.prefix + field.name()) for field in join.copied),
            QgsField("n", INTEGER),
            field_with_unit("distance", measure.unit_symbol),
            *(QgsField(name, REAL) for name in _ENDS),
            *([field_with_unit("bearing", "°")] if join.has_bearing else []),
        )
        self.distance_field = self._fields[len(inputs.fields) + len(join.copied) + 1].name()
        self.joined = self.unjoined = self.tied = self._links = 0
        self._outputs: list[Destination] = []
        self._pairs: Write | None = None
        self._rest: Write | None = None
        self._lines: Write | None = None

    def open(
        self,
        files: ExitStack,
        pairs: Destination | None,
        rest: Destination | None,
        lines: Destination | None,
        *,
        limit: float | None,
    ) -> None:
        """Check that the outputs have room, and open those that are given until `files` closes."""
        inputs, join = self._inputs, self._join
        rows, advice = self._least_rows(limit) if pairs or lines else (0, "")
        self._outputs = list(filter(None, (pairs, lines)))
        for output in self._outputs:
            output.require_columns(len(self._fields), "Choose fewer fields to copy")
            output.require_room(rows * _LEAST_ROW_BYTES, f"It has {rows:,} rows. {advice}")
        schema = inputs.schema_with(self._fields, repeats_rows=join.keeps_ties or join.nearest > 1)
        if pairs:
            self._pairs = files.enter_context(pairs.open(schema))
        if rest:
            self._rest = files.enter_context(rest.open(inputs.schema_with(inputs.fields)))
        if lines:
            schema = replace(schema, wkb_type=Qgis.WkbType.MultiLineString, may_vary=False)
            self._lines = files.enter_context(lines.open(schema))

    def _least_rows(self, limit: float | None) -> tuple[int, str]:
        """Return how many rows are certain, and how to have fewer."""
        inputs, join, search = self._inputs, self._join, self._layer_search.search
        if join.keeps_ties and inputs.count * search.targets.deepest_stack > _ROWS_WORTH_COUNTING:
            input_batches = self._layer_search.input_batches(inputs.batches(), limit)
            return search.count_with_ties(input_batches, inputs.count, join.nearest), (
                f"Up to {search.targets.deepest_stack:,} features of layer 2 have the same "
                "geometry, and all tie. Set TIES to keep exactly as many as asked for"
            )
        each = min(join.nearest, len(self._layer_search.targets.batch)) if limit is None else 0
        return inputs.count * each, "Ask for fewer neighbours, or set a maximum distance"

    def write(self, batch: Batch, matches: Matches) -> None:
        counts = matches.counts
        unmatched = np.flatnonzero(counts == 0)
        self.unjoined += len(unmatched)
        self.joined += len(counts) - len(unmatched)
        self.tied += int(np.count_nonzero(counts > self._join.nearest))
        self._links += len(matches.targets)
        for output in self._outputs:
            output.likely_rows = self._links * self._inputs.count // (self.joined + self.unjoined)
        if self._rest and len(unmatched):
            rest = batch[unmatched]
            self._rest(rest.as_stored, rest.carried)
        if not (self._pairs or self._lines):
            return
        ends = self._layer_search.link_ends(batch.geometries, matches)
        if self._pairs:
            rows = owners_of(counts.clip(1) if self._join.keeps_unjoined else counts)
            added = self._added_columns(matches, ends, counts[rows] > 0)
            if (counts == 1).all():
                self._pairs(batch.as_stored, batch.carried + added)
            else:
                for part in batches(batch.as_stored.sizes[rows]):
                    own = [column[rows[part]] for column in batch.carried]
                    self._pairs(batch.as_stored[rows[part]], own + [c[part] for c in added])
        if self._lines:
            rows = matches.inputs
            added = self._added_columns(matches, ends, np.ones(len(rows), bool))
            lines = link_lines(ends, matches.distances, self._measure)
            self._lines(lines, [column[rows] for column in batch.carried] + added)

    def _added_columns(self, matches: Matches, ends: LinkEnds, is_pair: Array) -> list[Carried]:
        """Return the copied fields and the link's numbers, with NULL in rows that are no pair."""
        columns, rows = self._copied, matches.targets
        if columns is None:
            # The first target gives the columns a row, even if no input has a match.
            found, rows = np.unique(np.append(rows, 0), return_inverse=True)
            columns = by_field([part[found] for part in self._layer_search.targets.batch.carried])
            rows = rows[:-1]
        targets = spread(rows, is_pair, -1)
        copied = [picked(column, targets) for column in columns]
        ranks = np.arange(1, len(matches.targets) + 1) - offsets_of(matches.counts)[matches.inputs]
        values = [matches.distances / self._measure.factor, *ends.starts.T, *ends.ends.T]
        if self._join.has_bearing:
            values.append(self._measure.bearings(matches.starts, matches.ends))
        numbers = nullable(spread(ranks.astype(np.int32), is_pair, 0), ~is_pair)
        return [*copied, numbers, *(nullable(spread(v.copy(), is_pair)) for v in values)]
