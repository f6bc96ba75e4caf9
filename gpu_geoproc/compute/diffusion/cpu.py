"""The time steps of diffusion in NumPy, one at a time.

The kernels do the same sums in the same order, and so give the very same numbers.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array
from ..grid import Window
from .pieces import ALIGNMENT, FIXED, FREE, VOID, Domain, TimeSteps

_BLOCK = 128, 256  # The tables of a block of this shape stay in the cache.


class DiffusionSolver:
    def __init__(self, _: None) -> None:
        pass

    def __call__(self, piece: TimeSteps) -> Array:
        sums = np.zeros(2)
        state = piece.state
        whole = piece.domain.window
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
                    _steps(piece.domain, held, u, counted, piece.step, steps)
                ):
                    checkpoint((done + number) / piece.steps)
                    sums += own
                result[block.within()] = u[block.within(held)]
            state = result
        return sums


def _steps(
    domain: Domain, held: Window, u: Array, counted: tuple[slice, slice], step: float, count: int
) -> Iterator[tuple[float, float]]:
    """Step `u` in place, and yield the two sums that `TimeSteps` describes for each step."""
    kinds = np.zeros(u.shape, np.uint8) if domain.kinds is None else domain.kinds[held.within()]
    response, east, south, gain, leak = (
        np.broadcast_to(table, domain.shape)[held.within()] for table in domain.tables.values()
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
