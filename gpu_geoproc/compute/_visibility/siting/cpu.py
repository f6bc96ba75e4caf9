"""Siting's solvers in NumPy."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....runtime.progress import checkpoint
from ....runtime.work import Piece
from ..._arrays import Array
from ...grid import Window
from ..core import cpu
from ..core.bitmaps import WORD, Bitmaps, word_slices
from ..core.pieces import ViewshedPiece, ViewshedSetup
from .demand import Demand
from .store import ViewshedStore


class ViewshedBitmapSolver:
    """Returns each viewpoint's viewshed as a bitmap, laid out as `Bitmaps.of_ranges`."""

    def __init__(self, setup: ViewshedSetup) -> None:
        self._viewshed_solver = cpu.ViewshedSolver(setup)

    def __call__(self, piece: ViewshedPiece) -> Array:
        layout = Bitmaps.of_ranges(piece.viewpoints, piece.window)
        words = np.zeros(layout.size, WORD)
        seen = [(layout.window(k), layout.table(words, k)) for k in range(len(piece.viewpoints))]
        self._viewshed_solver(piece, seen)
        return words


@dataclass(frozen=True)
class GainSetup:
    """What a gain solver is built from: the stored viewsheds, and the demand."""

    viewsheds: ViewshedStore
    demand: Demand


@dataclass(frozen=True)
class GainQuery(Piece):
    """A request for the demand that each candidate in `asked` would add to those `taken`.

    If `asked` is None, the result is instead the bitmap of the demand that is still unseen.
    """

    taken: Array
    """All the viewsheds that have been taken so far, in the order in which they were added."""
    asked: Array | None


class GainSolver:
    """Scores candidates against the unseen demand, which it keeps between queries.

    This is the twin of gains.cu.
    """

    def __init__(self, setup: GainSetup) -> None:
        self._viewsheds, self._demand = setup.viewsheds, setup.demand
        self._unseen = setup.demand.table.copy()
        self._taken = 0
        self._lock = threading.Lock()

    def __call__(self, piece: GainQuery) -> Array:
        demand = self._demand
        with self._lock:
            for window, table in self._tables(piece.taken[self._taken :]):
                self._unseen[word_slices(window, demand.window)] &= ~table
            self._taken = len(piece.taken)
        if piece.asked is None:
            return self._unseen.copy()
        gains = (
            demand.weigh(table & self._unseen[word_slices(window, demand.window)], window)
            for window, table in self._tables(piece.asked)
        )
        return np.fromiter(gains, np.int64)

    def _tables(self, numbers: Array) -> Iterator[tuple[Window, Array]]:
        layout = self._viewsheds.layout
        for run, read, starts in self._viewsheds.batches(numbers):
            words = np.asarray(self._viewsheds.words if read is None else read)
            for number, start in zip(numbers[run].tolist(), starts.tolist(), strict=True):
                checkpoint()
                window = layout.window(number)
                stride = int(layout.strides[number])
                yield window, words[start : start + window.shape[0] * stride].reshape(-1, stride)
