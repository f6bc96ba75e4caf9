"""Says which parts of a medium have no effect, and refuses an input that has none at all."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.skipped import Naming
from .medium import Assembler, Coefficient, Medium
from .pieces import FIXED, VOID


def report(
    medium: Medium,
    assembler: Assembler,
    counts: Mapping[str, int],
    name_points: Naming,
    monitor: Monitor,
) -> None:
    """Call this once the whole grid has been assembled."""
    kinds, has_rate = assembler.point_kinds, assembler.has_rate
    if len(kinds) and (kinds == VOID).all():
        raise InputError(
            "No point source lies on the raster's data. Check both CRSs. In Python their places "
            "are rows and columns, as `grid.position_of` gives them."
        )
    if medium.fixed is not None and not counts["fixed"]:
        raise InputError(
            "The raster of fixed values fixes no cell. Check that it overlaps the starting values, "
            "and its CRS, or leave it out."
        )
    for is_idle, problem in (
        (~has_rate, "have no rate"),
        (has_rate & (kinds == VOID), "lie off the raster's data"),
        (has_rate & (kinds == FIXED), "lie in fixed cells"),
    ):
        if len(rows := np.flatnonzero(is_idle)):
            monitor.warn(
                f"{len(rows):,} point source(s) {problem}, and add nothing: {name_points(rows)}."
            )
    if counts["lost"]:
        monitor.warn(
            f"{counts['lost']:,} cell(s) have no conductivity or lack another coefficient, and "
            "become insulated no data. Give a number for them."
        )
    if _is_zero(medium.loss) and not _is_zero(medium.ambient):
        monitor.warn("The ambient value has no effect, since the loss is 0.")
    monitor.info(f"{counts['free']:,} cell(s) are free, and {counts['fixed']:,} fixed.")


def _is_zero(coefficient: Coefficient) -> bool:
    return not callable(coefficient) and not np.any(coefficient)
