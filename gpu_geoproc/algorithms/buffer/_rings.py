"""A row for each ring of a multi-ring buffer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...compute._arrays import Array, offsets_of, owners_of, weighted_slices
from ...layers.vector.batch import Batch
from ...runtime.errors import InputError

_MOST_RINGS = 100_000
_RINGS_IN_BATCH = 4096


@dataclass(frozen=True)
class RingLayout:
    """Which rings a multi-ring buffer draws round each feature."""

    listed: list[float]
    """The distances of the rings. If there are none, each feature gives its count and step."""
    is_outside_only: bool
    will_dissolve: bool

    def rows(self, batch: Batch) -> Iterator[tuple[Batch, Array, Array | None]]:
        """Yield a row for each ring, with the distances of its far and near edges.

        The ring's number and distance are added as columns. As in QGIS, inward rings end with a
        ring 0 for the core that is left. A near edge of NaN means that there is none.

        Rings that will be dissolved have only their outer edge, and a further column that says
        whether they are inward. Ring 0 is then also the polygon inside outward rings, if that is to
        be left out.
        """
        counts, steps = self._counts_and_steps(batch)
        is_inward = steps < 0
        if self.will_dissolve:
            has_core = is_inward | self.is_outside_only
        else:
            has_core = is_inward & (not self.is_outside_only)
        for part in weighted_slices(counts + 1, _RINGS_IN_BATCH):
            rows_each = counts[part] + has_core[part]
            row = owners_of(rows_each)
            number = np.arange(len(row)) - offsets_of(rows_each)[row] + 1
            row += part.start
            is_core = number > counts[row]
            edges = np.array([0, *self.listed, 0])
            far, near = (edges[n] if self.listed else n * steps[row] for n in (number, number - 1))
            added = [np.where(is_core, 0, values) for values in (number, far)]
            if self.will_dissolve:
                added.append(is_inward[row])
                outer, inner = np.where(is_inward[row], near, far * ~is_core), None
            else:
                is_first = (number == 1) & ~is_inward[row] & (not self.is_outside_only)
                outer = np.where(is_core, near, far)
                inner = np.where(is_core | is_first, np.nan, near)
            rings = batch[row]
            yield replace(rings, columns=[*rings.columns, *added]), outer, inner

    def _counts_and_steps(self, batch: Batch) -> tuple[Array, Array]:
        if self.listed:
            return np.full(len(batch), len(self.listed)), np.full(len(batch), self.listed[0])
        counts = np.floor(batch.settings["rings"] + 0.5).clip(0)
        if counts.max(initial=0) > _MOST_RINGS:
            raise InputError(
                f"A feature asks for {counts.max():,.0f} rings. The limit is {_MOST_RINGS:,}."
            )
        return counts.astype(np.int64), batch.settings["step"]
