"""Notices sight lines that pass over cells without data. A void does not block, so a sea that is
stored as no data hides nothing behind the Earth's curve."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..grid import Window
from ..raster.ground import Ground
from ..raster.patch import ANY_HEIGHT, Patch
from .observers import range_of
from .pieces import cells_in_range

WARNING = (
    "Sight lines cross cells without data, which hide nothing, even where the Earth's curve would. "
    "If they are sea, set the void height. Close a gap first with Fill NoData cells."
)
_CELLS_IN_STRIP = 1 << 21


class Watch:
    def __init__(self, ground: Ground) -> None:
        self._ground = ground
        self.are_crossed = False

    def look_at(self, patch: Patch, eyes: Array, region: Window) -> None:
        self.are_crossed = self.are_crossed or _are_crossed(patch, self._ground, eyes, region)


def _are_crossed(patch: Patch, ground: Ground, eyes: Array, region: Window) -> bool:
    """Whether a cell of the region lies just behind a void, in range of one of the eyes."""
    if not patch.has_voids:
        return False
    reach = range_of(eyes)
    region &= reach
    for strip in region.tiles(_CELLS_IN_STRIP // region.shape[1] + 1, region.shape[1]):
        held = strip.grown(1, 1) & reach
        is_void = np.pad(patch.block(held) < ANY_HEIGHT, 1)
        rows, columns = np.nonzero(_shore(is_void)[strip.within(held)])
        if not len(rows):
            continue
        rows, columns = rows + strip.top, columns + strip.left
        for eye in eyes[cells_in_range(eyes, Window.around(rows, columns)) > 0]:
            near = slice(*np.searchsorted(rows, [eye["top"], eye["bottom"]]))
            inside = (eye["left"] <= columns[near]) & (columns[near] < eye["right"])
            row, column = rows[near][inside], columns[near][inside]
            down, across = row - int(eye["row"]), column - int(eye["column"])
            ring = np.maximum(np.abs(down), np.abs(across))
            before = (
                row - held.top + 1 - np.sign(down) * (2 * np.abs(down) >= ring),
                column - held.left + 1 - np.sign(across) * (2 * np.abs(across) >= ring),
            )
            behind = is_void[before] & (ring > 1)
            if behind.any() and _is_in_range(ground, eye, row[behind], column[behind]).any():
                return True
    return False


def _shore(is_void: Array) -> Array:
    """From a mask with a margin of one cell, the cells with data that touch a void."""
    wide = is_void[:, :-2] | is_void[:, 1:-1] | is_void[:, 2:]
    return (wide[:-2] | wide[1:-1] | wide[2:]) & ~is_void[1:-1, 1:-1]


def _is_in_range(ground: Ground, eye: Array, rows: Array, columns: Array) -> Array:
    is_near = ground.squared_distances(eye, rows, columns) <= eye["max_distance"] ** 2
    turn = (ground.azimuths(eye, rows, columns) - eye["azimuth_start"]) % 360
    return is_near & (turn <= eye["azimuth_span"])


def has_gap(heights: Array, most_rows: int, most_columns: int) -> bool:
    """Whether two cells with data, at most this far apart in a column or row, have only voids
    between them."""
    is_void = heights < ANY_HEIGHT
    for mask, most in ((is_void.T, most_rows), (is_void, most_columns)):
        line, place = np.nonzero(mask[:, 1:] != mask[:, :-1])
        enters_void = mask[line[:-1], place[:-1] + 1]
        if (enters_void & (np.diff(line) == 0) & (np.diff(place) < most)).any():
            return True
    return False
