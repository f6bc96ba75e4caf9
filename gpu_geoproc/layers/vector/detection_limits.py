"""Laboratory results such as <0.5. Leaving them out would map clean ground as polluted."""

from __future__ import annotations

import re

import numpy as np

from ...compute._arrays import Array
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
        # A laboratory may write its limits with another decimal mark than its values.
        limits, unread = to_numbers(objects(match and match[1] for match in found), what)
        numbers = np.where(np.isnan(limits), numbers, limits * share)
        rejected = [text for text in rejected if not _BELOW.fullmatch(text)] + unread
    if beyond := next(filter(_WITHOUT_A_VALUE.fullmatch, rejected), None):
        raise InputError(
            f"{what} holds '{beyond}', which may stand for a value beyond a laboratory's limit. "
            "Replace it with a number, or with NULL if nothing was measured."
        )
    return numbers, rejected
