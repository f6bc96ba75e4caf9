"""Laboratory results such as <0.5. Leaving them out would map clean ground as polluted."""

from __future__ import annotations

import re

import numpy as np

from ...compute.arrays import Array
from ...runtime.errors import InputError
from .columns import objects, to_numbers

_BELOW = re.compile(r"\s*(?:<=?|≤)\s*([\d.,].*)")
_WITHOUT_A_VALUE = re.compile(r"[<>≤≥].*\w|n\.?d\.?|bdl|bql|lo[dq]|not? detect(ed)?", re.IGNORECASE)


def with_limits(column: Array, what: str, share: float | None) -> tuple[Array, list[str]]:
    """Return what `to_numbers` does, with a value below a limit as this share of the limit."""
    numbers, rejected = to_numbers(column, what)
    if below := next(filter(_BELOW.fullmatch, rejected), None):
        if share is None:
            raise InputError(
                f"{what} holds values below a detection limit, such as '{below}'. Set BELOW_LIMIT "
                "to the share of the limit to use, such as 0.5, or replace them with numbers."
            )
        found = [_BELOW.fullmatch(str(value)) for value in column]
        bare = objects(m[1] if m else value for m, value in zip(found, column, strict=True))
        numbers, rejected = to_numbers(bare, what)
        numbers = numbers * np.where(list(map(bool, found)), share, 1)
    if beyond := next(filter(_WITHOUT_A_VALUE.fullmatch, rejected), None):
        raise InputError(
            f"{what} holds '{beyond}', which may stand for a value beyond a laboratory's limit. "
            "Replace it with a number, or with NULL if nothing was measured."
        )
    return numbers, rejected
