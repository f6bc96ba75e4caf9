"""Launches the kernel in sides.cpp, which makes planar one-sided buffers on the CPU."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from .._geometry.scratch import PartialResults, launch_for_polygons, wkb_rows
from ..wkb import Wkb, scatter
from .pieces import Options

_PROGRAM = device.Program(__file__, "sides.cpp")


def launch_sides(
    lines: Wkb, distances: Array, wanted: Array, options: Options, memory: float
) -> PartialResults:
    """Buffer one side of the wanted rows, and return those that the kernel could prove valid."""
    has_holes = np.zeros(len(wanted), np.int64)
    segments = options.segments_for(distances)
    style = device.Struct(
        is_left=options.side == "left",
        is_round=options.join == "round",
        is_mitred=options.join == "mitre",
        rounds_steps=options.tolerance is None,
        mitre_limit=options.mitre_limit,
    )
    launch = partial(
        _PROGRAM.launch,
        "buffer_sides",
        rows=wkb_rows(lines),
        distances=device.upload(distances, np.float64),
        segments=device.upload(segments),
        style=style,
        has_holes=has_holes,
    )
    made = launch_for_polygons(launch, wanted, lines.sizes // 8 + segments, memory)
    if not len(holed := np.flatnonzero(has_holes[made.rows])):
        return made
    from .._geometry import polygons

    filled = polygons.without_cracks(polygons.from_wkb(made.polygons[holed]))
    others = np.delete(np.arange(len(made.rows)), holed)
    groups = [(others, made.polygons[others]), (holed, polygons.to_multipolygon_wkb(filled))]
    return PartialResults(made.rows, scatter(len(made.rows), groups))
