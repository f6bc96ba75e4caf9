"""Warnings that count and name the rows that a computation leaves out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...runtime.progress import Monitor
from .._arrays import Array

Naming = Callable[[Array], str]
"""A function that names the rows at some positions, for a message. Tools give feature ids."""

_MOST_NAMED = 20


def listed(items: Sequence[object]) -> str:
    """Join the first few items with commas, for a message."""
    more = " and more" if len(items) > _MOST_NAMED else ""
    return ", ".join(map(str, items[:_MOST_NAMED])) + more


def by_position(rows: Array) -> str:
    """Name rows by their positions. This is the `Naming` of the Python functions."""
    return f"row {listed(np.unique(rows).tolist())}"


def usable(noun: str, monitor: Monitor, **has: Array) -> Array:
    """Return a mask of the rows that have everything named in `has`, and warn of the others.

    A skipped row is counted under the first thing that it lacks. For example,
    `usable("sample", monitor, place=is_placed)` may warn of "3 sample(s) that have no place".
    """
    is_usable = np.ones(len(next(iter(has.values()))), bool)
    for name, has_it in has.items():
        if skipped := np.count_nonzero(is_usable & ~has_it):
            monitor.warn(f"Skipped {skipped:,} {noun}(s) that have no {name}.")
        is_usable &= has_it
    return is_usable
