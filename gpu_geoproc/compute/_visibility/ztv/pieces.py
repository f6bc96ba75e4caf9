"""What the solvers are given, and what they find."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays import Array
from ..._raster.ground import Ground
from ...grid import Window
from ..core.pieces import Question, Views


@dataclass(frozen=True)
class Study:
    """A sight line is the same from either end, so each tip is an eye and each viewer a target."""

    ground: Ground
    reaches: Array
    """An eye for every structure, whose range is its part of the study area."""
    hubs: Array
    """By an eye's number, its hub's height above it: negative, or NaN for none."""
    bases: Array
    """Likewise for the ground under it."""
    wants_bitmaps: bool

    @property
    def question(self) -> Question:
        return Question(self.ground, "count", False)

    def is_whole(self, views: Views) -> bool:
        return len(views.viewpoints) == len(self.reaches)

    def from_hubs(self, views: Views) -> tuple[Views, Array]:
        """The same views from the hubs, and the indexes of the eyes that have one."""
        chosen = np.flatnonzero(~np.isnan(self.hubs[views.viewpoints["number"]]))
        viewpoints = views.viewpoints[chosen]
        viewpoints["elevation"] += self.hubs[viewpoints["number"]]
        return replace(views, viewpoints=viewpoints), chosen


@dataclass(frozen=True)
class Sightings:
    """Of some structures over a window. The four tables are NaN where a cell is not analysed."""

    window: Window
    numbers: Array
    tips: Array
    hubs: Array
    angles: Array
    arcs: Array
    bitmaps: Array | None
    """For each structure, the table of words that says where its tip is seen. It is there if it is
    wanted, or if other structures are yet to be added."""
