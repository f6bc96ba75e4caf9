"""Keeps those rows of a file that QGIS has chosen by a filter, a selection or a limit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ....compute._arrays import Array
from ..batch import Batch
from .arrow import UnusualDataError


def narrowed(
    batches: Iterator[Batch], ids: Array, settings: Mapping[str, Array]
) -> Iterator[Batch]:
    """Yield the rows with these ids, and give them their `settings`.

    Raise `UnusualDataError` where the file does not have them in this order, as when QGIS has found
    them through an index. The rows that were yielded until then are the first of `ids`.
    """
    done = 0
    while done < len(ids):
        if (batch := next(batches, None)) is None:
            raise UnusualDataError
        coming = ids[done : done + len(batch)]
        if not np.array_equal(coming, batch.ids):
            rows = np.flatnonzero(np.isin(batch.ids, coming))
            if not np.array_equal(batch.ids[rows], coming[: len(rows)]):
                raise UnusualDataError
            batch = batch[rows]
        own = slice(done, done + len(batch))
        done = own.stop
        if len(batch):
            yield replace(batch, settings={key: values[own] for key, values in settings.items()})
