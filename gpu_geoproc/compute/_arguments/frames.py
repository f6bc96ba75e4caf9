"""Turns the pairs that a search has found into a pandas DataFrame."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array, owners_of, ranks_in_runs


def pairs_frame(
    counts: Array, found: Array, columns: dict[str, Array], inputs: Any, targets: Any
) -> Any:
    """Return a row for each pair, with the labels of `inputs` and `targets` if those are given."""
    import pandas as pd

    inputs, targets = (given if _has_labels(given) else None for given in (inputs, targets))
    if inputs is not None and len(inputs) != len(counts):
        raise InputError(f"`inputs` has {len(inputs):,} rows, and the search had {len(counts):,}.")
    if targets is not None and len(targets) <= found.max(initial=-1):
        raise InputError("`targets` has fewer rows than those that were searched. Give the same.")
    return pd.DataFrame(
        {
            "input": _labels(inputs, owners_of(counts)),
            "target": _labels(targets, found),
            "rank": ranks_in_runs(counts) + 1,
            **columns,
        }
    )


def _has_labels(given: Any) -> bool:
    """Return whether the rows have an index or are names. An Arrow table's have only positions."""
    kind = type(given)
    return hasattr(kind, "reset_index") or (
        hasattr(kind, "__len__") and not hasattr(kind, "columns")
    )


def _labels(given: Any, rows: Array) -> Any:
    if given is None:
        return rows
    return given.index[rows] if hasattr(type(given), "reset_index") else np.asarray(given)[rows]
