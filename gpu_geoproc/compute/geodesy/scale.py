"""The one rule for when a map's lengths may stand in for those on the ground."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from .frame import Frame

MOST_STRETCH = 0.01
"""The share by which map and ground lengths may differ, anywhere and in any direction."""

_STEP_METRES = 10
_PLACES_ON_A_SIDE = 7


def places_over(bounds: Sequence[float]) -> Array:
    """Return a lattice of points over xmin, ymin, xmax and ymax, corners and middle included."""
    shares = np.linspace(0, 1, _PLACES_ON_A_SIDE)
    with np.errstate(invalid="ignore"):
        x, y = (low + shares * (high - low) for low, high in (bounds[::2], bounds[1::2]))
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def stretch_at(points: Array, frame: Frame, unit: float) -> float:
    """Return the greatest share by which the map stretches or shrinks lengths at these points.

    `unit` is the metres in a map unit. Points that lie off the globe are left out.
    """
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return 0.0
    matrices = frame.metres_per_unit(points, _STEP_METRES / unit) / unit
    scales = np.linalg.svd(matrices[np.isfinite(matrices).all(axis=(1, 2))], compute_uv=False)
    return float(np.abs(1 / np.maximum(scales, 1e-9) - 1).max(initial=0))
