"""Launches the kernel in outlines.cu, which buffers whole features."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from .._geometry.scratch import PartialResults, launch_for_polygons, wkb_rows
from .._work import upload_optional
from ..wkb import Wkb
from .pieces import CAPS, JOINS, Options

_PROGRAM = device.Program(__file__, "outlines.cu")


@dataclass(frozen=True)
class Dialect:
    """The rules for offset curves that differ between versions of GEOS, and from the true curve."""

    slight_turn: float
    """An outer corner whose offset edges end closer than this many distances is one vertex."""
    least_step: float = 1e-6
    """A vertex closer than this many distances to the one before is left out."""
    skips_narrow_loops: bool = False
    """Whether a closed line too narrow for a hole has no inner curve."""
    caps_join_both_sides: bool = False
    """Whether a cap ends on the returning side's own first edge, which thinning may have turned."""


# A corner this slight is mitred, which is 1e-5 of the distance too far at most.
TRUE_CURVES = Dialect(0.008)


@dataclass(frozen=True)
class OutlineInputs:
    """The kernel's input: each geometry with its distance and its segments in a quarter circle."""

    geometries: Wkb
    distances: Array
    segments: Array
    planes: Array | None = None
    """Each row's `LocalPlane` for geodesic buffers, or None for planar ones."""


@dataclass(frozen=True)
class OutlineResults(PartialResults):
    is_risky: Array
    """A mask of the planar buffers that may have a fault of GEOS's, even if the input is valid."""


def launch_outlines(
    features: OutlineInputs, wanted: Array, options: Options, dialect: Dialect, memory: float
) -> OutlineResults:
    """Buffer the wanted rows, and return those whose result the kernel could prove valid."""
    is_risky = device.zeros(len(wanted), np.int64)
    style = device.Struct(
        cap=CAPS.index(options.cap),
        join=JOINS.index(options.join),
        mitre_limit=options.mitre_limit,
        follows_geos=dialect is not TRUE_CURVES,
        **asdict(dialect),
    )
    given = device.Struct(
        rows=wkb_rows(features.geometries),
        distances=device.upload(features.distances, np.float64),
        segments=device.upload(features.segments),
        planes=upload_optional(features.planes),
        is_risky=is_risky,
    )
    launch = partial(_PROGRAM.launch, "buffer_features", features=given, style=style, block=32)
    edges = features.geometries.sizes // 8 + 4 * features.segments
    made = launch_for_polygons(launch, wanted, edges, memory)
    return OutlineResults(made.rows, made.polygons, device.download(is_risky)[made.rows] > 0)
