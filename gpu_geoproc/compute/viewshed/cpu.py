"""The visibility solvers in NumPy."""

from __future__ import annotations

import numpy as np

from ...runtime.progress import checkpoint
from ..arrays import Array, owners_of, ranges, weighted_slices
from ..grid import Window
from ..raster.ground import Eyes, Gathered, Ground, lowered
from ..raster.terrain import ANY_HEIGHT, Patch
from .index import Rays
from .links import Lines
from .observers import range_of
from .pieces import (
    ANGLE_SLACK,
    LIMIT_SLACK,
    SWEPT_CELLS,
    TOLERANCE,
    Question,
    Tally,
    Views,
    cells_in_range,
)
from .sweep import sweep

_BLOCK = 60_000


class Viewer:
    def __init__(self, question: Question) -> None:
        self._ground, self._output, self._wants_areas = (
            question.ground,
            question.output,
            question.wants_areas,
        )

    def __call__(self, views: Views) -> tuple[Tally, Array]:
        total, areas = Tally.empty(views.window, self._output), np.zeros(len(views.eyes))
        cells = cells_in_range(views.eyes, views.window)
        present, margin = np.flatnonzero(cells), int(self._output == "horizon")
        for batch in weighted_slices(cells[present] + 10_000, SWEPT_CELLS):
            eyes = views.eyes[present[batch]]
            swept = [views.window.grown(margin, margin) & range_of(eye) for eye in eyes]
            results = sweep(views.patch, self._ground, eyes, swept, self._output == "height")
            areas[present[batch]] = [
                self._add(total, views.patch, *view)
                for view in zip(eyes, swept, results, strict=True)
            ]
        return total, areas

    def _add(self, total: Tally, patch: Patch, eye: Eyes, swept: Window, result: Array) -> float:
        """Adds one observer's view to the total, and returns its area."""
        output, area, window = self._output, 0.0, swept & total.window
        for strip in window.tiles(max(8, _BLOCK // window.shape[1]), window.shape[1]):
            checkpoint()
            around = strip.grown(1, 1) & swept if output == "horizon" else strip
            found = result[around.within(swept)]
            covered, visible, angles = self._judge(patch, eye, around, found)
            values = {"angle": angles, "height": found, "nearest": eye["number"]}.get(
                output, visible
            )
            if output == "horizon":
                values = visible & _outward(covered & ~found, eye, around)
                values, covered, visible = (
                    a[strip.within(around)] for a in (values, covered, visible)
                )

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
                    visible, self._ground.squared_distances(eye, *strip.indexes()), np.inf
                )
            total.add(Tally(strip, cells, squared), output)
            if self._wants_areas:
                widths, heights = self._ground.cell_sizes(np.arange(strip.top, strip.bottom))
                area += float(visible.sum(axis=1) @ (widths * heights))
        return area

    def _judge(
        self, patch: Patch, eye: Eyes, window: Window, found: Array
    ) -> tuple[Array, Array, Array | None]:
        """Which cells are in range, which are visible within the limits, and at what angle."""
        ground, cells, heights = self._ground, window.indexes(), patch.block(window)
        covered = heights > ANY_HEIGHT
        if eye["min_distance"] > 0 or eye["max_distance"] < np.inf:
            squared = ground.squared_distances(eye, *cells)
            covered &= squared <= eye["max_distance"] ** 2 * (1 + LIMIT_SLACK)
            covered &= squared >= eye["min_distance"] ** 2 * (1 - LIMIT_SLACK)
        is_own = (cells[0] == eye["row"], cells[1] == eye["column"])
        if eye["azimuth_span"] < 360:
            turn = (ground.azimuths(eye, *cells) - eye["azimuth_start"] + ANGLE_SLACK) % 360
            covered &= (turn <= eye["azimuth_span"] + 2 * ANGLE_SLACK) | (is_own[0] & is_own[1])

        visible, angles = (
            covered & (found if found.dtype == bool else found <= eye["target_height"]),
            None,
        )
        if self._output == "angle" or eye["angle_min"] > -90 or eye["angle_max"] < 90:
            rise = lowered(heights, ground, eye, *cells) + eye["target_height"]
            angles = np.degrees(np.arctan2(rise, np.sqrt(ground.squared_distances(eye, *cells))))
            within = (angles >= eye["angle_min"] - ANGLE_SLACK) & (
                angles <= eye["angle_max"] + ANGLE_SLACK
            )
            visible &= within | (is_own[0] & is_own[1])
        return covered, visible, angles


def _outward(mask: Array, eye: Eyes, window: Window) -> Array:
    """The mask at each cell's next cell outward: in the next ring, the one nearest its sight
    line."""
    rows, columns = window.indexes()
    down, across = rows - int(eye["row"]), columns - int(eye["column"])
    ring = np.maximum(np.abs(down), np.abs(across))
    rows = rows - window.top + 1 + np.sign(down) * (2 * np.abs(down) >= ring)
    columns = columns - window.left + 1 + np.sign(across) * (2 * np.abs(across) >= ring)
    return np.pad(mask, 1)[rows, columns]


class Tracer:
    def __init__(self, ground: Ground) -> None:
        self._ground = ground

    def __call__(self, lines: Lines) -> Array:
        """For each line the least clearance, the least of it over sqrt(t (1 - t)), and the first t
        at which it is blocked and at which it crosses a void; t is the share of the way. Each is
        infinite where there is none."""
        results = np.full((len(lines.rises), 4), np.inf)
        eyes = lines.eyes[lines.observers]
        starts = np.stack([eyes["row"], eyes["column"]])
        for axis in (0, 1):
            start, end = starts[axis], lines.ends[:, axis]
            first = np.floor(np.minimum(start, end)).astype(np.int64) + 1
            counts = (np.ceil(np.maximum(start, end)).astype(np.int64) - first).clip(0)
            for block in weighted_slices(counts, _BLOCK):
                checkpoint()
                line = owners_of(counts[block]) + block.start
                if len(line):
                    crossed = ranges(first[block], counts[block])
                    found = self._cross(lines, Gathered(eyes, line), line, axis, crossed)
                    heads = np.flatnonzero(np.diff(line, prepend=-1))
                    results[line[heads]] = np.minimum(
                        results[line[heads]], np.minimum.reduceat(found, heads, 1).T
                    )
        return results

    def _cross(self, lines: Lines, eye: Eyes, line: Array, axis: int, crossed: Array) -> Array:
        origin = eye["row"], eye["column"]
        span = lines.ends[line, axis] - origin[axis]
        gone, sideways = crossed - origin[axis], lines.ends[line, 1 - axis] - origin[1 - axis]
        along = origin[1 - axis] + gone * sideways / span
        before = np.floor(along).astype(np.int64)
        share, t = along - before, gone / span

        def height(other: Array) -> Array:
            cell = (crossed, other) if axis == 0 else (other, crossed)
            return lowered(lines.patch.at(*cell), self._ground, eye, *cell)

        near, far = height(before), height(before + (share > 0))
        clearance = t * lines.rises[line] - (near + share * (far - near))
        is_void = np.minimum(near, far) < ANY_HEIGHT
        clearance[is_void] = np.inf
        return np.stack(
            [
                clearance,
                clearance / np.sqrt(t * (1 - t)),
                np.where(clearance < -TOLERANCE, t, np.inf),
                np.where(is_void, t, np.inf),
            ]
        )


class Indexer:
    """All cells of a tile take the same step at once, so a step is arithmetic on shifted slices."""

    def __init__(self, eye_height: float) -> None:
        self._eye_height = np.float32(eye_height)

    def __call__(self, rays: Rays) -> Array:
        window, heights, held = rays.window, rays.heights, rays.held
        own = heights[window.within(held)]
        eyes, areas = own + self._eye_height, np.full(window.shape, rays.own_area)
        for number, steps in enumerate(np.split(rays.steps, rays.offsets[1:-1])):
            checkpoint(number / len(rays.offsets))
            horizon, seen = (
                np.full(window.shape, ANY_HEIGHT, np.float32),
                np.zeros(window.shape, np.float32),
            )
            for (
                row,
                column,
                next_row,
                next_column,
                share,
                drop,
                nearness,
                lift,
                area,
            ) in steps.tolist():
                part = window & held.shifted(-row, -column) & held.shifted(-next_row, -next_column)
                if not part.cells:
                    break
                where, near = part.within(window), heights[part.shifted(row, column).within(held)]
                slope = heights[part.shifted(next_row, next_column).within(held)] - near
                slope *= share
                slope += near
                slope -= eyes[where]
                slope -= drop
                slope *= nearness
                seen[where] += (slope + lift >= horizon[where]) * np.float32(area)
                np.maximum(horizon[where], slope, out=horizon[where])
            areas += seen
        return np.where(own > ANY_HEIGHT, areas, np.nan).astype(np.float32)
