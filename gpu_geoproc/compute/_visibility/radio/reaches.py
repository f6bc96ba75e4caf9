"""Where each mast alone reaches the threshold, for siting. The solvers of every back end."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..._arrays import Array
from ..core.bitmaps import WORD, Bitmaps, packed
from ..core.pieces import Tally, Views, cells_in_range
from .pieces import Reception, Scheme


class _OneByOne:
    RECEIVER: Callable[[Scheme, bool], Callable[[Views], Reception]]

    def __init__(self, scheme: Scheme) -> None:
        self._receiver, self._threshold = type(self).RECEIVER(scheme, False), scheme.threshold

    def _each(self, views: Views) -> Iterator[tuple[int, Reception]]:
        for k in np.flatnonzero(cells_in_range(views.viewpoints, views.window)).tolist():
            own = views.of(slice(k, k + 1))
            if own.inside is None or own.inside.any():
                yield k, self._receiver(own)


class Recorder(_OneByOne):
    """Gives each mast's cells, laid out as `Bitmaps.of_ranges`."""

    def __call__(self, views: Views) -> Array:
        layout = Bitmaps.of_ranges(views.viewpoints, views.window)
        words = np.zeros(layout.size, WORD)
        for k, found in self._each(views):
            layout.table(words, k)[:] = packed(found.levels >= self._threshold, found.window)
        return words


class Counter(_OneByOne):
    """Gives the number of masts that reach each cell."""

    def __call__(self, views: Views) -> Tally:
        total = Tally.empty(views.window, "count")
        for _, found in self._each(views):
            counts = 0 * found.levels + (found.levels >= self._threshold)
            total.add(Tally(found.window, counts), "count")
        return total
