"""Rings between two circles about one point, which need no overlay."""

from __future__ import annotations

import numpy as np

from .. import wkb
from .._arrays import Array, offsets_of
from ..wkb import MULTIPOLYGON, POLYGON, Wkb

_HEADS = wkb.header(MULTIPOLYGON, 1) + wkb.header(POLYGON, 2)
_RING_START = len(_HEADS)  # A ring is a count of four bytes, and then its vertices.
# The edges of a geodesic circle stray by up to a thousandth of its radius.
_CLEARANCE = 0.998
_LEAST_SHARE_OF_COORDINATE = 1e-9


def are_nested(outer: Array, inner: Array, segments: Array, farthest: Array) -> Array:
    """Return a mask of the pairs of radii whose inner circle is well inside the outer one's edges.

    `segments` is for the outer circle. Rounding grows with the `farthest` coordinate.
    """
    is_clear = inner < _CLEARANCE * np.cos(np.pi / 4 / segments) * outer
    return is_clear & (inner > _LEAST_SHARE_OF_COORDINATE * farthest)


def with_holes(circles: Wkb, holes: Wkb) -> Wkb:
    """Return each circle with the other as its hole. Both come from `wkb.from_rings`."""
    pairs, kinds = np.unique(
        circles.sizes.astype(np.int64) << 32 | holes.sizes, return_inverse=True
    )
    groups = []
    for kind in range(len(pairs)):
        rows = np.flatnonzero(kinds == kind)
        shell, hole = (
            column[rows].data.reshape(len(rows), -1)[:, _RING_START:] for column in (circles, holes)
        )
        heads = np.tile(np.frombuffer(_HEADS, np.uint8), (len(rows), 1))
        # A hole runs the other way round.
        vertices = hole[:, 4:].copy().view("V16")[:, ::-1].copy().view(np.uint8)
        table = np.hstack([heads, shell, hole[:, :4], vertices])
        boxes = None if circles.known_boxes is None else circles.known_boxes[:, rows]
        offsets = offsets_of(np.full(len(rows), table.shape[1]))
        groups.append((rows, Wkb(offsets, table.ravel(), boxes)))
    return wkb.scatter(len(circles), groups)
