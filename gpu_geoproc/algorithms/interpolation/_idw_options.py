"""The options for `compute.idw`, made from a tool's parameters and barriers."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis

from ...compute import idw
from ...compute._arguments.missing_codes import NO_CODE
from ...compute._arrays import Array
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.vector import geometry
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ._parameters import IdwParameters
from ._samples import SampleLayer


def idw_options(
    samples: SampleLayer, given: IdwParameters, power: float = 2, neighbours: int = 0
) -> idw.Options:
    measure = samples.measure
    measure.check_units("Smoothing distance", given.smoothing)
    return idw.Options(
        power=power,
        neighbours=neighbours,
        radius=samples.radius,
        min_points=given.min_points,
        smoothing=given.smoothing * measure.factor,
        metric=measure.metric,
        frame=measure.frame,
        barriers=_segments(given.barriers, samples.space) if given.barriers else None,
        logarithm=samples.given.logarithm,
        missing_value=NO_CODE,
    )


def _segments(source: VectorInput, space: CoordinateSpace) -> Array:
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
