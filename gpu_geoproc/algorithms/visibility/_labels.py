"""The numbers that stand for observers in a raster, and their names."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from itertools import compress

import numpy as np

from ...compute._arrays import Array
from ...layers.vector.columns import objects, to_numbers
from ...runtime.errors import InputError
from ..base.naming import as_texts
from ._scene import ScenePoints


class Labels:
    """Each observer's number for a raster, and its name. Without an `id_field`, both are its
    feature id. For a text, the number is the id of the first feature that has it.
    """

    def __init__(self, observers: ScenePoints, usable: Array, id_field: str) -> None:
        self.ids = self.numbers = observers.features.ids
        self.texts: list[str] = []
        self._usable = usable
        if not (id_field and observers.source):
            return
        column = observers.features.columns[-1]
        texts = as_texts(column)
        if (is_blank := (objects(texts) == "") & usable).any():
            raise InputError(
                f"Feature {self.numbers[is_blank][0]} has no value in '{id_field}'. Choose a field "
                "without NULLs, or none to use the feature ids."
            )
        with suppress(InputError):  # Text that may be a number in two ways stays text.
            numbers, _ = to_numbers(column, id_field)
            numbers = np.where(np.isfinite(numbers), numbers, np.nan)
            if (numbers[usable] % 1 == 0).all():
                self.numbers = np.nan_to_num(numbers).astype(np.int64)
                return
        first: dict[str, int] = {}
        pairs = zip(texts, self.numbers.tolist(), strict=True)
        self.numbers, self.texts = np.array([first.setdefault(*pair) for pair in pairs]), texts

    @property
    def names(self) -> list[str]:
        return self.texts or list(map(str, self.numbers.tolist()))

    @cached_property
    def key(self) -> dict[int, str]:
        """Of the usable observers."""
        pairs = zip(self.numbers.tolist(), self.names, strict=True)
        return dict(sorted(compress(pairs, self._usable)))
