"""Reads the vertices of the usual rows of WKB, which have one plain path, without Shapely."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, end_to_end, offsets_of
from ..wkb import LINESTRING, POINT, POLYGON, Wkb


def single_paths(geometries: Wkb) -> tuple[Array, Array, Array, Array]:
    """Find the rows that are one two-dimensional point, line or ring, alone or as the only part.

    Return all their vertices, and for each its count of vertices, its row and if it is a ring.
    """
    rows = np.flatnonzero(geometries.sizes >= 21)
    data, starts, ends = geometries.data, geometries.offsets[rows], geometries.offsets[rows + 1]
    words = np.ndarray(max(len(data) - 3, 0), "<u4", np.ascontiguousarray(data), 0, 1)
    is_wrapped = (words[starts + 1] > POLYGON) & (words[starts + 1] <= 2 * POLYGON)
    is_plain = (data[starts] == 1) & (~is_wrapped | (words[starts + 5] == 1))
    starts = starts + np.where(is_wrapped, 9, 0)  # Pass over the header of a multipart geometry.
    kinds = words[starts + 1]
    is_plain &= (data[starts] == 1) & (kinds >= POINT) & (kinds <= POLYGON)
    is_plain &= (kinds != POLYGON) | (words[starts + 5] == 1)
    starts = starts + 5 + np.where(kinds >= LINESTRING, 4, 0) + np.where(kinds == POLYGON, 4, 0)
    counts = np.where(kinds == POINT, 1, words[np.minimum(starts, ends) - 4].astype(np.int64))
    is_plain &= (counts > 0) & (ends - starts == 16 * counts)
    starts, ends = starts[is_plain], ends[is_plain]
    points = end_to_end(data, starts, offsets_of(ends - starts)).view("<f8").reshape(-1, 2)
    return points, (ends - starts) // 16, rows[is_plain], kinds[is_plain] == POLYGON
