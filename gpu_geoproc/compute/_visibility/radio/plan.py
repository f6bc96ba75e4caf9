"""Planning of radio coverage: the choice of back end, and tiles that fit the memory budget."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....runtime.costs import KernelCost
from ....runtime.errors import InputError
from ....runtime.job import Job
from ..._arrays import Array
from ...grid import Window
from ..core.observers import range_of
from ..core.pieces import ViewshedPiece, cells_in_range
from ..core.placed import PlacedObservers

# A vector of paths counts its places in float32, in steps of one over this.
MOST_STEPS = 100_000
# Each pair is the cost of one point of a profile, and that of one path.
_SECONDS = (5e-8, 1e-6)
_COMPILED_SECONDS = (2e-10, 5e-8)
_GPU_INSTRUCTIONS = (50, 1500)
_RESULT_BYTES = 8
_LAYER_BYTES = 12


def check_range(viewpoints: Array) -> None:
    """Refuse a transmitter whose range spans more than `MOST_STEPS` cells."""
    reaches = _range_sides(viewpoints)
    if reaches.max() > MOST_STEPS:
        raise InputError(
            f"A transmitter's range spans {reaches.max():,} cells, and the limit is "
            f"{MOST_STEPS:,}. Give a maximum distance, or resample the DEM."
        )


def _range_sides(viewpoints: Array) -> Array:
    """Return the longer side of each viewpoint's range window, in cells."""
    rows = viewpoints["bottom"] - viewpoints["top"]
    return np.maximum(rows, viewpoints["right"] - viewpoints["left"])


def choose_backend(job: Job, viewpoints: Array, window: Window) -> None:
    paths = cells_in_range(viewpoints, window).astype(np.float64)
    steps = _range_sides(viewpoints) / 3
    work = float(paths @ steps), float(paths.sum())
    seconds, compiled, instructions = (
        float(np.dot(work, each)) for each in (_SECONDS, _COMPILED_SECONDS, _GPU_INSTRUCTIONS)
    )
    cost = KernelCost(
        compiled, instructions, 250 * work[1] / instructions, is_vectorised=True, folders=("radio",)
    )
    job.choose_backend(seconds, calls="short", may_travel=True, cost=cost)


def pieces(placed: PlacedObservers, viewpoints: Array, job: Job) -> Iterator[ViewshedPiece]:
    """Cut the masts' coverage into tiles.

    A path does not depend on its neighbours, so every back end takes tiles.
    """
    cells = (placed.window() & range_of(viewpoints)).cells
    side = job.profile.tile_side
    if job.profile.has_thread_per_item and job.workers == 1:
        side //= 2
    elif job.profile.has_thread_per_item:  # Several cards each need a tile.
        side = int(np.clip(job.share_of(cells) ** 0.5, 256, side // 2))
    else:
        side = int(np.clip((job.share_of(cells) / 8) ** 0.5, 64, side))
    planner = placed.planner(
        job, result_bytes=2 * _RESULT_BYTES, scratch_bytes=layer_bytes(placed, job), tile=side
    )
    return map(_nearest_first, planner.pieces(viewpoints))


def layer_bytes(placed: PlacedObservers, job: Job) -> int:
    """Return the bytes that a GPU adds to each cell of terrain that is not one float32 table."""
    return _LAYER_BYTES if job.profile.has_thread_per_item and placed.terrain.cell_bytes > 4 else 0


def _nearest_first(piece: ViewshedPiece) -> ViewshedPiece:
    """Sort a piece's masts by distance, since near ones' strong levels spare far ones' paths."""
    window = piece.window
    viewpoints = piece.viewpoints
    down = 2 * viewpoints["row"] - window.top - window.bottom
    across = 2 * viewpoints["column"] - window.left - window.right
    return replace(piece, viewpoints=viewpoints[np.argsort(np.hypot(down, across), kind="stable")])
