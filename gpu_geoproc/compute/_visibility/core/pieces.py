"""A viewshed's pieces of work, and how their results combine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from ....runtime.work import Piece
from ..._arrays import Array, halves
from ..._raster.ground import Ground
from ...grid import Window
from ..terrain.patch import Patch
from .observers import range_of

Output = Literal["count", "angle", "height", "horizon", "nearest"]
OUTPUTS: tuple[Output, ...] = ("count", "angle", "height", "horizon", "nearest")

DIRECTION_BITS = 22
"""The NumPy sweep resolves directions to this many bits, which limits the cells along a line."""
SWEPT_CELLS = 4e6
"""NumPy sweeps viewpoints together until their ranges add up to this many cells."""
NO_BYTE = 255
"""The value that stands for NaN in a tally of bytes."""


@dataclass(frozen=True)
class ViewshedSetup:
    """What a viewshed solver is built from: the grid's geometry, and the output to compute."""

    ground: Ground
    output: Output = "count"
    wants_areas: bool = False
    allows_bytes: bool = False
    """Whether all values are whole and under `NO_BYTE`, so that a tally may come as bytes."""


def cells_in_range(viewpoints: Array, window: Window) -> Array:
    """Count the cells of the window that lie in each viewpoint's range window."""
    rows = np.minimum(viewpoints["bottom"], window.bottom) - np.maximum(
        viewpoints["top"], window.top
    )
    columns = np.minimum(viewpoints["right"], window.right) - np.maximum(
        viewpoints["left"], window.left
    )
    return rows.clip(0) * columns.clip(0)


def farthest_ring(viewpoints: Array, window: Window) -> int:
    """Return a bound on the rows or columns from any viewpoint to a window cell in its range."""
    return int(
        max(
            (np.minimum(viewpoints["bottom"], window.bottom) - viewpoints["row"]).max(),
            (np.minimum(viewpoints["right"], window.right) - viewpoints["column"]).max(),
            (viewpoints["row"] - np.maximum(viewpoints["top"], window.top)).max(),
            (viewpoints["column"] - np.maximum(viewpoints["left"], window.left)).max(),
        )
    )


@dataclass(frozen=True)
class ViewshedPiece(Piece):
    """Some viewpoints to be solved over `window`, which is a part of the output tile `region`."""

    SHARED = ("patch",)

    patch: Patch
    viewpoints: Array
    window: Window
    region: Window
    inside: Array | None = None
    """A mask of the window's cells that have data and are in the study area, or None for all."""

    @property
    def size(self) -> float:
        return float(cells_in_range(self.viewpoints, self.window).sum())

    def with_viewpoints(self: _PieceT, rows: slice) -> _PieceT:
        """Return the piece for some of its viewpoints, cropped to their range."""
        viewpoints = self.viewpoints[rows]
        return replace(self, viewpoints=viewpoints).cropped(self.window & range_of(viewpoints))

    def cropped(self: _PieceT, part: Window) -> _PieceT:
        inside = None if self.inside is None else self.inside[part.within(self.window)]
        return replace(self, window=part, inside=inside)

    def split(self: _PieceT) -> list[_PieceT]:
        if self.window.cells > 256**2:
            return list(map(self.cropped, self.window.quarters()))
        return [
            part
            for part in map(self.with_viewpoints, halves(len(self.viewpoints)))
            if part.window.cells
        ]


_PieceT = TypeVar("_PieceT", bound=ViewshedPiece)


@dataclass(frozen=True)
class Tally:
    """The combined output of some viewpoints over a window, with NaN where there is none yet.

    For `nearest` the values are observers' numbers, and `squared` holds their squared distances.
    """

    window: Window
    values: Array
    squared: Array | None = None

    @classmethod
    def empty(cls, window: Window, output: Output) -> Tally:
        squared = np.full(window.shape, np.inf) if output == "nearest" else None
        return cls(window, np.full(window.shape, np.nan, np.float32), squared)

    def as_floats(self) -> Tally:
        if self.values.dtype != np.uint8:
            return self
        floats = np.append(np.arange(NO_BYTE), np.nan).astype(np.float32)
        return replace(self, values=floats[self.values])

    def add(self, part: Tally, output: Output) -> None:
        """Merge in, in place, a tally of other viewpoints over a part of this window."""
        where = part.window.within(self.window)
        values = self.values[where]
        if self.squared is not None and part.squared is not None:
            squared = self.squared[where]
            nearer = (part.squared < squared) | ((part.squared == squared) & (part.values < values))
            np.copyto(values, part.values, where=nearer)
            np.copyto(squared, part.squared, where=nearer)
        elif output == "count":
            np.fmax(values + part.values, np.fmax(values, part.values, out=values), out=values)
        else:
            (np.fmin if output == "height" else np.fmax)(values, part.values, out=values)
