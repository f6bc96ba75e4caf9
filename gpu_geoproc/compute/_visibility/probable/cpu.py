"""The runs of a probable viewshed in NumPy."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._arrays import Array
from ..core import cpu
from ..core.bitmaps import WORD, Bitmaps
from .field import strips
from .pieces import Runs, Trials


class Simulator:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._viewer = trials, cpu.Viewer(trials.question)

    def __call__(self, piece: Runs) -> tuple[Array, Array]:
        patch, window = piece.patch, piece.window
        words = np.zeros(Bitmaps.alike(window, len(piece.runs)).size, WORD)
        tables: Array = words.reshape(len(piece.runs), window.shape[0], -1)
        for run, table in zip(piece.runs, tables, strict=True):
            heights = patch.heights.astype(np.float64)
            bare = None if patch.bare is None else patch.bare.astype(np.float64)
            for strip, cells in strips(patch):
                errors = self._trials.field.over(strip, run).ravel()
                heights[cells] += errors
                if bare is not None:
                    bare[cells] += errors
            viewpoints = self._trials.eyes_in(run, piece.viewpoints)
            moved = replace(
                piece, patch=replace(patch, heights=heights, bare=bare), viewpoints=viewpoints
            )
            tally, _ = self._viewer(moved, [(window, table)] * len(viewpoints))
        return ~np.isnan(tally.values), tables
