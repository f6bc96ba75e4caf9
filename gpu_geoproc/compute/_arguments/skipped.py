"""How warnings count and name the rows that a computation leaves out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...runtime.progress import Monitor
from .._arrays import Array

Naming = Callable[[Array], str]
"""Names the rows at some positions. A tool gives its features' ids."""

_MOST_NAMED = 20


def listed(items: Sequence[object]) -> str:
    more = " and more" if len(items) > _MOST_NAMED else ""
    return ", ".join(map(str, items[:_MOST_NAMED])) + more


def by_position(rows: Array) -> str:
    return f"row {listed(np.unique(rows).tolist())}"


def usable(noun: str, monitor: Monitor, **has: Array) -> Array:
    """Return which rows have all that is named, and count the others by the first that they lack.

    So `usable("sample", monitor, place=is_placed)` may warn of "3 sample(s) that have no place".
    """
    is_usable = np.ones(len(next(iter(has.values()))), bool)
    for name, has_it in has.items():
        if skipped := np.count_nonzero(is_usable & ~has_it):
            monitor.warn(f"Skipped {skipped:,} {noun}(s) that have no {name}.")
        is_usable &= has_it
    return is_usable
