"""How messages, legends and files name features."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime

from ...compute._arguments.skipped import listed
from ...compute._arrays import Array

_LONGEST_IN_FILE_NAME = 50


def features_named(ids: Array) -> str:
    """Name features by their ids, for a message."""
    return f"feature {listed(np.unique(ids).tolist())}"


def as_texts(column: Array) -> list[str]:
    """Return a column's values as text without spaces at the ends. NULL becomes empty text."""
    values = column.tolist()
    # The points of a line share one value, which stripping would copy for each.
    texts = {key: _as_text(value) for key, value in {id(v): v for v in values}.items()}
    return [texts[id(value)] for value in values]


def _as_text(value: object) -> str:
    if isinstance(value, QDate | QDateTime | QTime):
        return str(value.toString(Qt.DateFormat.ISODate))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def file_stems(labels: Sequence[str]) -> list[str]:
    """Turn labels into file names that are safe on any file system, and differ in more than case.

    Repeats are numbered: 7, 7_2.
    """
    stems = [re.sub(r"[^\w-]+", "_", label)[:_LONGEST_IN_FILE_NAME] for label in labels]
    reserved = {stem.casefold() for stem in stems}
    last: dict[str, int] = {}
    found = []
    for stem in stems:
        key = stem.casefold()
        number = last.get(key, 0) + 1
        while number > 1 and f"{key}_{number}" in reserved:
            number += 1
        last[key] = number
        found.append(f"{stem}_{number}" if number > 1 else stem)
    return found
