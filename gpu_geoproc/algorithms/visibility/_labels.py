"""The numbers that stand for observers or transmitters in a raster, and their names."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from ...compute._arrays import Array
from ...layers.vector.columns import objects, to_numbers
from ...runtime.errors import InputError
from ..base.naming import as_texts
from ._points import ScenePoints


@dataclass(frozen=True)
class ObserverLabels:
    """Each observer's number in a raster, and its name."""

    numbers: Array
    texts: list[str]
    """The observers' names, or an empty list if the numbers serve as names."""
    usable: Array

    @property
    def names(self) -> list[str]:
        return self.texts or list(map(str, self.numbers.tolist()))

    @cached_property
    def legend(self) -> dict[int, str]:
        """The names of the usable observers by their numbers, in ascending order."""
        pairs = zip(self.numbers.tolist(), self.names, strict=True)
        return dict(sorted(compress(pairs, self.usable)))


def label_observers(observers: ScenePoints, usable: Array, id_field: str) -> ObserverLabels:
    """Label observers by `id_field`, the last column read, or else by feature id.

    Whole numbers stand for themselves. A text gets the id of the first feature that has it.
    """
    ids = observers.features.ids
    if not (id_field and observers.source):
        return ObserverLabels(ids, [], usable)
    column = observers.features.columns[-1]
    texts = as_texts(column)
    if (is_blank := (objects(texts) == "") & usable).any():
        raise InputError(
            f"Feature {ids[is_blank][0]} has no value in '{id_field}'. Choose a field "
            "without NULLs, or none to use the feature ids."
        )
    with suppress(InputError):  # Text that could be read as two different numbers stays text.
        numbers, _ = to_numbers(column, id_field)
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        if (numbers[usable] % 1 == 0).all():
            return ObserverLabels(np.nan_to_num(numbers).astype(np.int64), [], usable)
    first_ids: dict[str, int] = {}
    pairs = zip(texts, ids.tolist(), strict=True)
    return ObserverLabels(np.array([first_ids.setdefault(*pair) for pair in pairs]), texts, usable)
