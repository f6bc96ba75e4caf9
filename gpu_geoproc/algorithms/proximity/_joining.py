"""Writes the rows of a join by nearest, however that is measured."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute._arrays import Array, owners_of, ranks_in_runs, spread
from ...compute.wkb import Wkb
from ...layers.vector.batch import Batch
from ...layers.vector.carried import Carried, by_field, picked
from ...layers.vector.columns import (
    INTEGER,
    nullable,
    renamed,
    unique_fields,
)
from ...layers.vector.destination import Destination, Write
from ...layers.vector.row_sizes import batches
from ...layers.vector.source import VectorInput
from ._layouts import PairsT

_LEAST_ROW_BYTES = 80


@dataclass(frozen=True)
class JoinOptions:
    copied: list[QgsField]
    prefix: str
    nearest: int
    keeps_ties: bool = False
    keeps_unjoined: bool = True


class JoinWriter(Generic[PairsT]):
    """Writes the inputs with their targets' fields. A subclass gives the `added` ones of a pair."""

    def __init__(
        self, join: JoinOptions, inputs: VectorInput, targets: Batch, added: list[QgsField]
    ) -> None:
        self._join = join
        self._inputs, self._targets = inputs, targets
        self._lines_crs = inputs.space.crs
        # A few inputs need the values of only a few targets, and those are taken as they are found.
        self._copied = by_field(targets.carried) if inputs.count >= len(targets) else None
        self._fields = unique_fields(
            *inputs.fields,
            *(renamed(field, join.prefix + field.name()) for field in join.copied),
            QgsField("n", INTEGER),
            *added,
        )
        self.joined = self.unjoined = self.tied = self._links = 0
        self._outputs: list[Destination] = []
        self._pairs: Write | None = None
        self._rest: Write | None = None
        self._lines: Write | None = None

    def added_field(self, number: int) -> str:
        """Return the name that one of the `added` fields has in the output."""
        return self._fields[len(self._inputs.fields) + len(self._join.copied) + 1 + number].name()

    def _values(self, batch: Batch, matches: PairsT, is_pair: Array) -> list[Array]:
        """Return the `added` fields of output rows. An input without a target is no pair."""
        raise NotImplementedError

    def _drawn(self, batch: Batch, matches: PairsT) -> Wkb:
        """Return a multilinestring for each pair."""
        raise NotImplementedError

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
            schema = replace(
                schema, wkb_type=Qgis.WkbType.MultiLineString, crs=self._lines_crs, may_vary=False
            )
            self._lines = files.enter_context(lines.open(schema))

    def _least_rows(self, limit: float | None) -> tuple[int, str]:
        """Return how many rows are certain, and how to have fewer."""
        each = min(self._join.nearest, len(self._targets)) if limit is None else 0
        return self._inputs.count * each, "Ask for fewer neighbours, or set a maximum distance"

    def write(self, batch: Batch, matches: PairsT) -> None:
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
        if self._pairs:
            rows = owners_of(counts.clip(1) if self._join.keeps_unjoined else counts)
            added = self._added_columns(batch, matches, counts[rows] > 0)
            if (counts == 1).all():
                self._pairs(batch.as_stored, batch.carried + added)
            else:
                for part in batches(batch.as_stored.sizes[rows]):
                    own = [column[rows[part]] for column in batch.carried]
                    self._pairs(batch.as_stored[rows[part]], own + [c[part] for c in added])
        if self._lines:
            rows = owners_of(counts)
            added = self._added_columns(batch, matches, np.ones(len(rows), bool))
            lines = self._drawn(batch, matches)
            self._lines(lines, [column[rows] for column in batch.carried] + added)

    def _added_columns(self, batch: Batch, matches: PairsT, is_pair: Array) -> list[Carried]:
        """Return the copied fields and the link's numbers, with NULL in rows that are no pair."""
        columns, rows = self._copied, matches.targets
        if columns is None:
            # The first target gives the columns a row, even if no input has a match.
            found, rows = np.unique(np.append(rows, 0), return_inverse=True)
            columns = by_field([part[found] for part in self._targets.carried])
            rows = rows[:-1]
        targets = spread(rows, is_pair, -1)
        copied = [picked(column, targets) for column in columns]
        ranks = ranks_in_runs(matches.counts) + 1
        numbers = nullable(spread(ranks.astype(np.int32), is_pair, 0), ~is_pair)
        return [*copied, numbers, *self._values(batch, matches, is_pair)]
