"""The zone of theoretical visibility in NumPy.

The twin of structures.cu.

A structure's lowest visible point is found by pivoting the sight line at the viewer. A crossing at
the share t of the way from the structure, with height h, hides all below v + (h - v) / (1 - t),
where v is the viewer's height.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, paired, run_starts, slices
from ..._raster.ground import Ground, Viewpoints, lowered
from ...grid import Window
from ..core import cpu
from ..core.bitmaps import WORD, bits_at, unpack_bits, words_per_row
from ..core.crossings import LineBatch, crossings
from ..core.observers import is_within_reach, range_of
from ..core.pieces import ViewshedPiece, ViewshedSetup
from ..terrain.patch import TOLERANCE, VOID, Patch

_AZIMUTHS_AT_ONCE = 200_000
_STRETCH = 16  # This many rings are bounded at once, by blocks of cells with this side.
_LINES_AT_ONCE = 30_000


@dataclass(frozen=True)
class ZtvSetup:
    """What a ZTV solver is built from.

    A sight line is the same from either end, so each tip is a viewpoint and each viewer a target.
    """

    ground: Ground
    reaches: Array
    """A viewpoint for every structure, whose range is its part of the study area."""
    hubs: Array
    """Each hub's height above its tip, by viewpoint number. It is negative, or NaN for none."""
    bases: Array
    """The ground's height above each tip, by viewpoint number. It is negative too."""
    wants_bitmaps: bool

    def is_whole(self, piece: ViewshedPiece) -> bool:
        """Return whether a piece holds all the structures, so that its result needs no merging."""
        return len(piece.viewpoints) == len(self.reaches)

    def from_hubs(self, piece: ViewshedPiece) -> tuple[ViewshedPiece, Array]:
        """Return the piece with its viewpoints at the hubs, and the indexes of those with a hub."""
        chosen = np.flatnonzero(~np.isnan(self.hubs[piece.viewpoints["number"]]))
        viewpoints = piece.viewpoints[chosen]
        viewpoints["elevation"] += self.hubs[viewpoints["number"]]
        return replace(piece, viewpoints=viewpoints), chosen


@dataclass(frozen=True)
class ZtvResult:
    """What a window sees of the structures with these `numbers`.

    The four tables are the bands of `ztv`, and are NaN where a cell is not analysed.
    """

    window: Window
    numbers: Array
    tips: Array
    hubs: Array
    angles: Array
    arcs: Array
    bitmaps: Array | None
    """Each structure's bitmap of the cells that see its tip. It may be None unless it is wanted, or
    other structures are yet to be merged in."""


class ZtvSolver:
    """Solves viewsheds from the tips and the hubs, and then the angles that structures subtend."""

    def __init__(self, setup: ZtvSetup) -> None:
        self._setup = setup
        self._viewshed_solver = cpu.ViewshedSolver(ViewshedSetup(setup.ground))

    def __call__(self, piece: ViewshedPiece) -> ZtvResult:
        setup = self._setup
        window = piece.window
        piece = replace(piece, inside=self._in_study_area(piece))
        shape = 2, len(piece.viewpoints), window.shape[0], words_per_row(window)
        tip_bits, hub_bits = np.zeros(shape, WORD)
        tips = self._viewshed_solver(piece, [(window, table) for table in tip_bits])[0].values
        from_hubs, chosen = setup.from_hubs(piece)
        hubs = self._viewshed_solver(from_hubs, [(window, hub_bits[k]) for k in chosen])[0].values
        angles = self._angles(piece, tip_bits, hub_bits) + tips * 0  # NaN where `tips` is.
        arcs = least_arcs(setup.ground, piece.viewpoints, tip_bits, window, tips)
        return ZtvResult(window, piece.viewpoints["number"], tips, hubs, angles, arcs, tip_bits)

    def _in_study_area(self, piece: ViewshedPiece) -> Array:
        inside = np.zeros(piece.window.shape, bool)
        for viewpoint in self._setup.reaches:
            checkpoint()
            part = piece.window & range_of(viewpoint)
            squared = self._setup.ground.squared_distances(viewpoint, *part.indexes())
            inside[part.within(piece.window)] |= is_within_reach(viewpoint, squared)
        return inside if piece.inside is None else inside & piece.inside

    def _angles(self, piece: ViewshedPiece, tip_bits: Array, hub_bits: Array) -> Array:
        """Return the greatest vertical angle that a structure subtends at each cell, in degrees.

        Each cell first measures the structure that could subtend the most. Of the others, only
        those that might still subtend more are measured.
        """
        window = piece.window
        setup = self._setup
        maxima = _BlockMaxima(piece.patch)
        angles, most = np.zeros((2, window.cells))
        first = np.full(window.cells, -1)
        for turn in ("choose", "first", "others"):
            for k, viewpoint in enumerate(piece.viewpoints):
                checkpoint()
                cells = np.flatnonzero(unpack_bits(tip_bits[k], window))
                if turn == "first":
                    cells = cells[first[cells] == k]
                elif turn == "others":
                    cells = cells[first[cells] != k]
                hub, base = setup.hubs[viewpoint["number"]], setup.bases[viewpoint["number"]]
                sees_hub = unpack_bits(hub_bits[k], window).ravel()[cells] | np.isnan(hub)
                sight = _StructureLines(
                    setup, piece.patch, viewpoint, window, cells, np.where(sees_hub, base, hub)
                )
                if turn == "choose":
                    wins = (possible := sight.subtended()) > most[cells]
                    most[cells[wins]], first[cells[wins]] = possible[wins], k
                else:
                    sight.raise_over_terrain(maxima, angles[cells])
                    angles[cells] = np.maximum(angles[cells], sight.subtended())
        return np.degrees(angles).astype(np.float32).reshape(window.shape)


class _BlockMaxima:
    """The greatest height in each block of a patch and in the eight blocks round it."""

    def __init__(self, patch: Patch) -> None:
        self._top, self._left = patch.window.top // _STRETCH, patch.window.left // _STRETCH
        table = np.full(np.add(patch.window.shape, 4 * _STRETCH) // _STRETCH + 1, VOID)
        for band, run in patch.bands():
            rows, columns = (np.ravel(numbers) // _STRETCH for numbers in band.indexes())
            down, across = (run_starts(n) for n in (rows, columns))
            heights = np.maximum.reduceat(patch.heights[run].reshape(band.shape), down)
            where = np.ix_(rows[down] - self._top + 1, columns[across] - self._left + 1)
            table[where] = np.maximum(table[where], np.maximum.reduceat(heights, across, axis=1))
        self._table = np.lib.stride_tricks.sliding_window_view(table, (3, 3)).max(axis=(2, 3))

    def near(self, places: Array) -> Array:
        rows, columns = places.T.astype(np.int64) // _STRETCH
        return self._table[rows - self._top, columns - self._left]


class _StructureLines:
    """Sight lines from one structure to some cells of a window.

    Heights are above its tip, and `lowest` has the height under which each cell is known not to see
    it.
    """

    def __init__(
        self,
        setup: ZtvSetup,
        patch: Patch,
        viewpoint: Viewpoints,
        window: Window,
        cells: Array,
        lowest: Array,
    ) -> None:
        self._ground = setup.ground
        self._patch = patch
        self._viewpoint = viewpoint
        self._lowest = lowest
        self._cells = window.unravel(cells)
        squared = setup.ground.squared_distances(viewpoint, *self._cells)
        self._rises = lowered(patch.ground.at(*self._cells), setup.ground, viewpoint, *self._cells)
        self._rises += viewpoint["target_height"]
        self._distances = np.sqrt(squared)
        # This is the tip's height above the viewer's eye, once curvature lowers the structure and
        # not the viewer.
        self._tips = -self._rises - 2 * viewpoint["curvature"] * squared

    def subtended(self, lines: Array | slice = slice(None)) -> Array:
        """Return the vertical angle between the tip and `lowest`, in radians."""
        tips, distances = self._tips[lines], self._distances[lines]
        angles = np.arctan2(tips, distances) - np.arctan2(tips + self._lowest[lines], distances)
        return np.where(distances > 0, angles, np.pi)

    def raise_over_terrain(self, maxima: _BlockMaxima, to_beat: Array) -> None:
        """Make `lowest` exact, except where the structure subtends no more than `to_beat`."""
        wanted = np.flatnonzero((self.subtended() > to_beat) & (self._distances > 0))
        for batch in slices(len(wanted), _LINES_AT_ONCE):
            lines = wanted[batch]
            viewpoint = self._viewpoint
            start = np.array([viewpoint["row"], viewpoint["column"]])
            moves = paired(*(axis[lines] for axis in self._cells)) - start
            rings = np.abs(moves).max(axis=1)
            # Lowering is convex, so a crossing is lowered by at least its own point's drop.
            sizes = np.array([viewpoint["least_height"], viewpoint["least_width"]])
            bulges = viewpoint["curvature"] * ((moves * sizes) ** 2).sum(axis=1)
            active = np.arange(len(lines))
            for passed in range(0, int(rings.max()), _STRETCH):
                checkpoint()
                active = active[rings[active] > passed + 1]
                if not len(active):
                    break
                spans = (1 - np.add([_STRETCH + 1, 1], passed) / rings[active, None]).clip(0)
                highest = maxima.near(start + moves[active] * spans.mean(axis=1, keepdims=True))
                highest -= viewpoint["elevation"] + bulges[active] * spans[:, 0] ** 2
                rises = self._rises[lines[active]]
                most = rises + ((highest - rises)[:, None] / (1 - spans)).max(axis=1)
                may_hide = most > self._lowest[lines[active]]
                these = active[may_hide]
                self._cross(lines[these], start, moves[these], spans[may_hide])
                may_hide[may_hide] = self.subtended(lines[these]) <= to_beat[lines[these]]
                active = active[~may_hide]

    def _cross(self, lines: Array, start: Array, moves: Array, spans: Array) -> None:
        """Raise `lowest` over the crossings within a span of each of these lines."""
        ends = np.stack(np.broadcast_arrays(start, start + moves), axis=1)
        drawn = LineBatch(self._viewpoint[None], np.zeros(len(lines), np.int64), ends, spans)
        depths = -self._lowest[lines]
        for found in crossings(self._patch, self._ground, drawn, spans=spans):
            rises = self._rises[lines[found.lines]]
            found.keep_least(depths, (rises + TOLERANCE - found.heights) / (1 - found.t) - rises)
        self._lowest[lines] = -depths


def axis_ratio_squared(ground: Ground) -> float:
    """Return a^2 / b^2, which turns a place on the meridian into the direction of its vertical."""
    return (ground.ellipsoid.a / ground.ellipsoid.b) ** 2


def least_arcs(
    ground: Ground, viewpoints: Array, bitmaps: Array, window: Window, tips: Array
) -> Array:
    """Return the least horizontal arc that holds the tips in sight of each cell, in degrees.

    That is 360 less the widest gap between their azimuths. A structure on the viewer's own cell has
    no azimuth. `bitmaps` has a table of words for each viewpoint, and `tips` the count in sight.
    """
    arcs = tips * np.float32(0)  # NaN stays NaN.
    cells = np.flatnonzero(tips > 1)
    for part in slices(len(cells), _AZIMUTHS_AT_ONCE / len(viewpoints)):
        checkpoint()
        rows, columns = window.unravel(cells[part])
        is_seen = bits_at(bitmaps, window, rows, columns)
        is_seen &= (viewpoints["row"][:, None] != rows) | (viewpoints["column"][:, None] != columns)
        azimuths = np.where(
            is_seen, _azimuths_to(ground, viewpoints[:, None], rows, columns), np.nan
        )
        azimuths.sort(axis=0)
        spread = np.fmax.reduce(azimuths) - azimuths[0]
        widest = np.fmax.reduce(np.diff(azimuths, axis=0), initial=0)
        arcs.flat[cells[part]] = np.nan_to_num(np.minimum(spread, 360 - widest))
    return arcs


def _azimuths_to(ground: Ground, viewpoint: Array, rows: Array, columns: Array) -> Array:
    """Return the azimuths from the cells to a viewpoint.

    On a plane they are from grid north.
    """
    across = (viewpoint["column"] - columns) * ground.width
    if ground.latitudes is None:
        return np.degrees(np.arctan2(across, (rows - viewpoint["row"]) * ground.height))
    axis, z = ground.on_meridian(rows)
    turn = np.radians(across)
    up = z * axis_ratio_squared(ground)
    north = axis * (viewpoint["z"] - z) - up * (viewpoint["axis"] * np.cos(turn) - axis)
    return np.degrees(np.arctan2(viewpoint["axis"] * np.sin(turn) * np.hypot(axis, up), north))
