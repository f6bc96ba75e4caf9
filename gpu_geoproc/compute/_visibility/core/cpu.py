"""The viewshed, sight-line and horizon solvers in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, weighted_slices
from ..._raster.ground import Ground, Viewpoints, lowered
from ...grid import Window
from ..terrain.patch import TOLERANCE, Patch
from .bitmaps import pack_bits, word_slices
from .crossings import LinesPiece, crossings
from .observers import is_in_range, is_in_sector, is_within_angles, range_of
from .pieces import SWEPT_CELLS, Tally, ViewshedPiece, ViewshedSetup, cells_in_range
from .sweep import sweep

_BLOCK = 60_000

Bitmap = tuple[Window, Array]
"""A window, and the table of words that has a bit for each of its cells."""


class ViewshedSolver:
    """Sweeps each viewpoint's viewshed, applies its limits, and tallies the results."""

    def __init__(self, setup: ViewshedSetup) -> None:
        self._ground = setup.ground
        self._output = setup.output
        self._wants_areas = setup.wants_areas

    def __call__(self, piece: ViewshedPiece, seen: Sequence[Bitmap] = ()) -> tuple[Tally, Array]:
        """Return the piece's tally, and the square metres that each viewpoint sees.

        If `seen` has a bitmap for each viewpoint, the cells that it sees are set there too.
        """
        total = Tally.empty(piece.window, self._output)
        areas = np.zeros(len(piece.viewpoints))
        cells = cells_in_range(piece.viewpoints, piece.window)
        present = np.flatnonzero(cells)
        margin = 1 if self._output == "horizon" else 0  # The horizon looks one cell further.
        for batch in weighted_slices(cells[present] + 10_000, SWEPT_CELLS):
            viewpoints = piece.viewpoints[present[batch]]
            swept = [
                piece.window.grown(margin, margin) & range_of(viewpoint) for viewpoint in viewpoints
            ]
            results = sweep(piece.patch, self._ground, viewpoints, swept, self._output == "height")
            for number, *view in zip(present[batch], viewpoints, swept, results, strict=True):
                areas[number] = self._add(total, piece, seen[number] if seen else None, *view)
        return total, areas

    def _add(
        self,
        total: Tally,
        piece: ViewshedPiece,
        seen: Bitmap | None,
        viewpoint: Viewpoints,
        swept: Window,
        result: Array,
    ) -> float:
        """Add one viewpoint's sweep to the total, and return its visible area if that is wanted."""
        output = self._output
        area = 0.0
        window = swept & total.window
        patch = piece.patch
        for strip in window.strips(max(_BLOCK, 8 * window.shape[1])):
            checkpoint()
            around = strip.grown(1, 1) & swept if output == "horizon" else strip
            found = result[around.within(swept)]
            covered, visible, angles = self._apply_limits(patch, viewpoint, around, found)
            is_hidden = covered
            if output == "horizon":
                is_hidden = covered & ~found & ~patch.is_void(*around.indexes())
            if patch.masks:
                covered = covered & patch.has_target(around, viewpoint["target_height"])
                visible &= covered
            values = {"angle": angles, "height": found, "nearest": viewpoint["number"]}.get(
                output, visible
            )
            if output == "horizon":
                values = visible & _outward(is_hidden, viewpoint, around)
                values, covered, visible = (
                    a[strip.within(around)] for a in (values, covered, visible)
                )
            if piece.inside is not None:
                inside = piece.inside[strip.within(piece.window)]
                covered = covered & inside
                visible = visible & inside
            if seen:
                seen[1][word_slices(strip, seen[0])] |= pack_bits(visible, strip)

            cells = np.full(strip.shape, np.nan, np.float32)
            np.copyto(
                cells,
                values,
                where=visible if output in ("angle", "nearest") else covered,
                casting="unsafe",
            )
            squared = None
            if output == "nearest":
                squared = np.where(
                    visible, self._ground.squared_distances(viewpoint, *strip.indexes()), np.inf
                )
            total.add(Tally(strip, cells, squared), output)
            if self._wants_areas:
                area += float(visible.sum(axis=1) @ self._ground.cell_areas(strip))
        return area

    def _apply_limits(
        self, patch: Patch, viewpoint: Viewpoints, window: Window, found: Array
    ) -> tuple[Array, Array, Array | None]:
        """Apply a viewpoint's limits of distance, azimuth and vertical angle to a sweep's result.

        Return masks of the cells in range and of those visible, and their vertical angles if these
        had to be computed.
        """
        ground = self._ground
        cells = window.indexes()
        heights = patch.ground.block(window)
        covered = np.ones(window.shape, bool)
        if viewpoint["min_distance"] > 0 or viewpoint["max_distance"] < np.inf:
            covered = is_in_range(viewpoint, ground.squared_distances(viewpoint, *cells))
        own_row = cells[0] == viewpoint["row"]
        own_column = cells[1] == viewpoint["column"]
        if viewpoint["azimuth_span"] < 360:
            covered &= is_in_sector(ground, viewpoint, *cells) | (own_row & own_column)

        is_clear = found if found.dtype == bool else found <= viewpoint["target_height"]
        visible = covered & is_clear
        angles = None
        if self._output == "angle" or viewpoint["angle_min"] > -90 or viewpoint["angle_max"] < 90:
            rise = lowered(heights, ground, viewpoint, *cells) + viewpoint["target_height"]
            distances = np.sqrt(ground.squared_distances(viewpoint, *cells))
            angles = np.degrees(np.arctan2(rise, distances))
            visible &= is_within_angles(viewpoint, angles) | (own_row & own_column)
        return covered, visible, angles


def _outward(mask: Array, viewpoint: Viewpoints, window: Window) -> Array:
    """Return the mask's value at each cell's next cell outward.

    That is the cell of the next ring that lies nearest to its sight line.
    """
    rows, columns = window.indexes()
    down, across = rows - int(viewpoint["row"]), columns - int(viewpoint["column"])
    ring = np.maximum(np.abs(down), np.abs(across))
    rows = rows - window.top + 1 + np.sign(down) * (2 * np.abs(down) >= ring)
    columns = columns - window.left + 1 + np.sign(across) * (2 * np.abs(across) >= ring)
    return np.pad(mask, 1)[rows, columns]


class SightLineSolver:
    """Measures how far lines clear the terrain. The twin of `trace_sight_lines` in crossings.cu."""

    def __init__(self, ground: Ground) -> None:
        self._ground = ground

    def __call__(self, piece: LinesPiece) -> Array:
        """Return six measures of each line, where t is the share of the way along it.

        A line's `numbers` are its end's height above the eye, and the clearance that it should have
        as a multiple of sqrt(t (1 - t)).

        The measures are the least clearance and its t; the least clearance over sqrt(t (1 - t));
        the first t at which the line is blocked, and at which it crosses a void; and how far its
        end could be lowered. Each is infinite where there is none.
        """
        results = np.full((6, len(piece.lines)), np.inf)
        for found in crossings(piece.patch, self._ground, piece.lines):
            rises, margins = piece.lines.numbers[found.lines].T
            t = found.t
            clearances = t * rises - found.heights
            widths = np.sqrt(t * (1 - t))
            found.keep_least(results[0], clearances, results[1])
            found.keep_least(results[2], clearances / widths)
            found.keep_least(results[3], np.where(clearances < -TOLERANCE, t, np.inf))
            found.keep_least(results[4], np.where(found.over_void, t, np.inf))
            found.keep_least(results[5], (clearances + TOLERANCE - margins * widths) / t)
        return results.T


class HorizonSolver:
    """Finds the horizon along lines. The twin of `find_horizons` in crossings.cu."""

    def __init__(self, ground: Ground) -> None:
        self._ground = ground

    def __call__(self, piece: LinesPiece) -> Array:
        """Return each line's least downward slope to a crossing, its t, and 1 if it has voids.

        A line's `numbers` are its ends' distances from the eye, and t is the share of the way. The
        slope and t are infinite for a line without crossings.
        """
        results = np.full((3, len(piece.lines)), [[np.inf], [np.inf], [0]])
        for found in crossings(piece.patch, self._ground, piece.lines, with_end=True):
            near, far = piece.lines.numbers[found.lines].T
            found.keep_least(
                results[0], -found.heights / (near + found.t * (far - near)), results[1]
            )
            results[2, found.lines[found.over_void]] = 1
        return results.T
