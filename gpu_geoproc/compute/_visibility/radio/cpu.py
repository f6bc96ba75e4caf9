"""The radio solvers in NumPy."""

from __future__ import annotations

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, paired
from ..._raster.ground import Ground, Viewpoints
from ...grid import Window
from ..core.crossings import LinesPiece
from ..core.observers import is_within_reach, range_of
from ..core.pieces import ViewshedPiece
from ..terrain.patch import Patch
from .antennas import SECTOR_SLACK, pattern
from .model import Polarization, RadioLink, free_space
from .pieces import RadioSetup, Reception, radii_of
from .profiles import diffraction_along

_SIDE = 256


class SignalSolver:
    """Finds the strongest level and its sector on each cell of a piece.

    With `needs_levels` false, a level under the threshold may be any other that is under it.
    """

    def __init__(self, setup: RadioSetup, needs_levels: bool = True) -> None:
        self._setup = setup
        self._floor = -np.inf if needs_levels else setup.threshold

    def __call__(self, piece: ViewshedPiece) -> Reception:
        total = Reception.empty(piece.window)
        for done, viewpoint in enumerate(piece.viewpoints):
            checkpoint(done / len(piece.viewpoints))
            for part in (piece.window & range_of(viewpoint)).tiles(_SIDE, _SIDE):
                best = total.levels[part.within(piece.window)]
                total.add(
                    self._from_mast(piece.patch, viewpoint, part, piece.cropped(part).inside, best)
                )
        return total

    def _from_mast(
        self, patch: Patch, viewpoint: Viewpoints, window: Window, inside: Array | None, best: Array
    ) -> Reception:
        """Return one mast's levels over a window.

        Those that lose to `best` are left unfinished.
        """
        setup = self._setup
        found = Reception.empty(window)
        mast = setup.masts[viewpoint["number"]]
        ground = setup.ground
        squared = ground.squared_distances(viewpoint, *window.indexes())
        is_wanted = is_within_reach(viewpoint, squared)
        is_wanted &= patch.has_target(window, viewpoint["target_height"])
        cells = np.nonzero(is_wanted if inside is None else is_wanted & inside)
        rows, columns = cells[0] + window.top, cells[1] + window.left
        bare = patch.ground.at(rows, columns).astype(np.float64)
        metres = np.sqrt(squared[cells])
        elevations = bare + viewpoint["target_height"]

        rises = elevations - viewpoint["elevation"]
        sectors = setup.sectors[mast["first_sector"] : mast["stop_sector"]]
        free_space_db = free_space(metres, rises, mast["f"])
        azimuths = directions_of(ground, viewpoint, rows, columns, rises)[0]
        levels, servers = _best_sectors(sectors, azimuths, None)
        levels -= free_space_db

        # Diffraction and the vertical pattern only lower a level, so one that already loses needs
        # no profile.
        paths = ~(levels.astype(np.float32) < np.fmax(best[cells], self._floor))
        count = int(paths.sum())
        start = np.array([[viewpoint["row"], viewpoint["column"]]])
        ends = np.stack(np.broadcast_arrays(start, paired(rows[paths], columns[paths])), axis=1)
        grounds = paired(patch.ground.at(*start.T.astype(np.int64)), bare[paths])
        elevation, f, a = (
            np.full(count, n) for n in (viewpoint["elevation"], mast["f"], mast["a"])
        )
        link = RadioLink(elevation, elevations[paths], f, a, setup.polarization)
        losses, horizons = diffraction_along(patch, ends, grounds, metres[paths], link)
        if mast["upright"] > 0:
            aimed = rows[paths], columns[paths], rises[paths] + horizons
            sent, servers[paths] = _best_sectors(sectors, *directions_of(ground, viewpoint, *aimed))
            levels[paths] = sent - free_space_db[paths]
        levels[paths] -= losses
        found.levels[cells], found.servers[cells] = levels, servers
        return found


def _best_sectors(sectors: Array, azimuths: Array, angles: Array | None) -> tuple[Array, Array]:
    """Return the most dBm that a sector sends in each direction, and that sector's number.

    Without `angles`, the vertical pattern is left out.
    """
    levels, servers = np.full(len(azimuths), -np.inf), np.zeros(len(azimuths), np.int32)
    for sector in sectors:
        upright = -sector["tilt"] if angles is None else angles
        sent = sector["budget"] - pattern(sector, azimuths, upright)
        wins = sent > levels + SECTOR_SLACK
        levels[wins], servers[wins] = sent[wins], sector["number"]
    return levels, servers


def directions_of(
    ground: Ground, viewpoint: Viewpoints, rows: Array, columns: Array, rises: Array
) -> tuple[Array, Array]:
    """Return the azimuths and vertical angles of receivers that are `rises` above the antenna."""
    squared = ground.squared_distances(viewpoint, rows, columns)
    azimuths = np.where(squared > 0, ground.azimuths(viewpoint, rows, columns), np.nan)
    angles = np.arctan2(rises - squared / (2000 * radii_of(viewpoint, ground)), np.sqrt(squared))
    return azimuths, np.degrees(angles)


class DiffractionSolver:
    """Finds the diffraction loss and the horizon's lift for the lines of `paths.losses_along`."""

    def __init__(self, polarization: Polarization) -> None:
        self._polarization = polarization

    def __call__(self, piece: LinesPiece) -> Array:
        lines = piece.lines
        start = lines.viewpoints["elevation"][lines.observers]
        metres, end, f, a = lines.numbers[:, 2:6].T
        link = RadioLink(start, end, f, a, self._polarization)
        return paired(
            *diffraction_along(piece.patch, lines.ends, lines.numbers[:, :2], metres, link)
        )
