"""The steps in NumPy, one at a time. The kernels do the same sums in the same order, and so give
the very same numbers.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array
from ..grid import Window
from .pieces import ALIGNMENT, FIXED, FREE, VOID, Advance, Plate

_BLOCK = 128, 256  # Its tables stay in the cache.


class Stepper:
    def __init__(self, _: None) -> None:
        pass

    def __call__(self, piece: Advance) -> Array:
        sums, state, whole = np.zeros(2), piece.state, piece.plate.window
        at_once = piece.steps if whole.cells <= 2 * np.prod(_BLOCK) else ALIGNMENT
        for done in range(0, piece.steps, at_once):
            steps = min(at_once, piece.steps - done)
            left = piece.steps - done - steps
            result = np.empty_like(state) if left else piece.result
            needed = piece.region.grown(left, left) & whole
            for block in [needed] if at_once > ALIGNMENT else needed.tiles(*_BLOCK):
                held = block.grown(steps, steps) & whole
                u = state[held.within()].copy()
                counted = (block & piece.region).within(held)
                for number, own in enumerate(
                    _steps(piece.plate, held, u, counted, piece.step, steps)
                ):
                    checkpoint((done + number) / piece.steps)
                    sums += own
                result[block.within()] = u[block.within(held)]
            state = result
        return sums


def _steps(
    plate: Plate, held: Window, u: Array, counted: tuple[slice, slice], step: float, count: int
) -> Iterator[tuple[float, float]]:
    """Changes `u` in place, and yields each step's two sums."""
    kinds = np.zeros(u.shape, np.uint8) if plate.kinds is None else plate.kinds[held.within()]
    response, east, south, gain, leak = (
        np.broadcast_to(table, plate.shape)[held.within()] for table in plate.tables.values()
    )
    is_free, is_there = kinds == FREE, kinds != VOID
    response, gain, leak = response * step * is_free, gain * is_free, leak * is_free
    east = east[:, :-1] * (is_there[:, :-1] & is_there[:, 1:])
    south = south[:-1] * (is_there[:-1] & is_there[1:])
    fixed = np.nonzero(kinds[counted] == FIXED)
    across, down = np.zeros(np.add(u.shape, (0, 1))), np.zeros(np.add(u.shape, (1, 0)))
    for _ in range(count):
        np.multiply(east, u[:, 1:] - u[:, :-1], out=across[:, 1:-1])
        np.multiply(south, u[1:] - u[:-1], out=down[1:-1])
        leaked, net = leak * u, across[:, 1:] - across[:, :-1]
        net += down[1:] - down[:-1]
        net += gain - leaked
        yield leaked[counted].sum(), net[counted][fixed].sum()
        net *= response
        u += net
