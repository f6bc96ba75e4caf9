"""The masts that the signal solvers are built from, and the levels that they return."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array, offsets_of
from ..._raster.ground import Ground, Viewpoints
from ...grid import Window
from .model import Polarization, admittance, effective_radius

# These fields must match `Mast` in reception.cuh, in order. `f`, `a` and `admittance` are as in
# model.py. `best_budget`, `upright` and `is_aimed` are the greatest among its sectors.
MAST = np.dtype(
    [(name, "f8") for name in ("f", "a", "admittance", "best_budget", "upright")]
    + [(name, "i8") for name in ("first_sector", "stop_sector", "is_aimed")]
)
NO_SERVER = -1


@dataclass(frozen=True)
class RadioSetup:
    """What a signal solver is built from: the masts and their sectors.

    A mast is a viewpoint, and has the sectors that share its place, height and frequency.
    """

    ground: Ground
    masts: Array
    """The `MAST` records, indexed by a viewpoint's number."""
    sectors: Array
    """The `SECTOR` records, grouped by mast."""
    polarization: Polarization
    threshold: float = -np.inf
    """The least dBm that give service. Every back end puts a level on the same side of it."""

    @classmethod
    def of(
        cls,
        ground: Ground,
        viewpoints: Array,
        sectors: Array,
        owners: Array,
        gigahertz: Array,
        polarization: Polarization,
        threshold: float | None,
    ) -> RadioSetup:
        """Group sectors into masts.

        Each sector has a frequency, and its viewpoint's number in `owners`. Every viewpoint must
        have a sector.
        """
        order = np.argsort(owners, kind="stable")
        masts = np.zeros(len(viewpoints), MAST)
        sectors = sectors[order]
        offsets = offsets_of(np.bincount(owners))
        masts["first_sector"] = starts = offsets[:-1]
        masts["stop_sector"] = offsets[1:]
        masts["f"], masts["a"] = gigahertz[order][starts], radii_of(viewpoints, ground)
        masts["admittance"] = admittance(masts["f"], polarization)
        masts["best_budget"] = np.maximum.reduceat(sectors["budget"], starts)
        masts["is_aimed"] = np.maximum.reduceat(sectors["across"], starts) > 0
        masts["upright"] = np.maximum.reduceat(sectors["upright"], starts)
        if threshold is None:
            return cls(ground, masts, sectors, polarization)
        # Levels are stored in float32.
        return cls(ground, masts, sectors, polarization, float(np.float32(threshold)))


def radii_of(viewpoints: Viewpoints, ground: Ground) -> Array:
    """Return each viewpoint's effective Earth radius in km.

    The model has its own Earth, whatever the ellipsoid.
    """
    return effective_radius(1 - 2 * viewpoints["curvature"] * ground.ellipsoid.mean_radius)


@dataclass(frozen=True)
class Reception:
    """The strongest level over a window, NaN where there is none, and the number of its sector."""

    window: Window
    levels: Array
    servers: Array

    @classmethod
    def empty(cls, window: Window) -> Reception:
        levels = np.full(window.shape, np.nan, np.float32)
        servers = np.full(window.shape, NO_SERVER, np.int32)
        return cls(window, levels, servers)

    def add(self, part: Reception) -> None:
        """Keep, in place, the stronger of this and a part's levels.

        The lowest server wins a tie.
        """
        where = part.window.within(self.window)
        levels, servers = self.levels[where], self.servers[where]
        wins = (part.levels > levels) | ((part.levels == levels) & (part.servers < servers))
        wins |= servers == NO_SERVER
        np.copyto(levels, part.levels, where=wins)
        np.copyto(servers, part.servers, where=wins)
