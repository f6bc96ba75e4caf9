"""Reads the barriers of the IDW tools."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis

from ...compute._arrays import Array
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError


def read_barriers(source: VectorInput, space: CoordinateSpace) -> Array:
    """Read the barriers as line segments in `space`."""
    source.require_kind(
        [Qgis.GeometryType.Line, Qgis.GeometryType.Polygon], "Barriers must be lines or polygons"
    )
    parts = [geometry.segments(batch.geometries, source.space, space) for batch in source.batches()]
    segments = np.concatenate([np.zeros((0, 2, 2)), *parts])
    if not np.isfinite(segments).all():
        raise InputError(
            f"{source.title} reaches beyond the output's CRS. Clip it to the area first."
        )
    return segments
