"""The traits of each back end. Planners read these, and never test which back end is in use."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

CallLength = Literal["tiny", "short", "long"]
"""The time that a solver spends in one library call before it needs the GIL again."""


@dataclass(frozen=True)
class BackendProfile:
    """The traits of a back end that decide how a job is best cut into pieces."""

    name: str
    has_thread_per_item: bool
    """Whether all the cells or points of a piece are solved side by side. Each then needs its own
    scratch memory, and the time does not depend on where a job is cut."""
    scratch_grows_with_work: bool
    """Whether a piece's scratch memory grows with its work, so that pieces must stay small."""
    tile_side: int
    """The side of the largest useful raster tile, in cells."""
    result_bytes: int
    """The largest useful result of one piece."""
    piece_seconds: float
    """The most work in one piece, in seconds of one CPU core, so that progress and cancelling stay
    prompt."""
    thread_limits: Mapping[CallLength, int]
    """The most host threads worth using for each length of call. More only queue for the GIL."""
    queue: int = 1
    """The number of pieces in flight for each thread, where memory allows. Results are taken in
    order, so with only one, a slow piece leaves the other threads idle."""

    def useful_threads(self, threads: int, calls: CallLength | None) -> int:
        """Return how many of `threads` can work at once, given the length of the solver's calls."""
        return min(threads, self.thread_limits.get(calls, threads) if calls else threads)


# These limits were measured on 16 cores.
_GIL_LIMITS: dict[CallLength, int] = {"tiny": 3, "short": 4, "long": 8}

NUMPY = BackendProfile(
    "numpy",
    has_thread_per_item=False,
    scratch_grows_with_work=True,
    tile_side=256,
    result_bytes=4 << 20,
    piece_seconds=0.1,
    thread_limits=_GIL_LIMITS,
)
COMPILED = BackendProfile(
    "compiled",
    has_thread_per_item=False,
    scratch_grows_with_work=False,
    tile_side=256,
    result_bytes=4 << 20,
    # A launch returns to Python every 50 ms, so this only evens out the threads' shares.
    piece_seconds=0.5,
    thread_limits={"tiny": _GIL_LIMITS["tiny"]},
    queue=2,
)
CUDA = BackendProfile(
    "cuda",
    has_thread_per_item=True,
    scratch_grows_with_work=False,
    tile_side=2048,
    # Larger results take longer to pin than their fewer launches save.
    result_bytes=32 << 20,
    # A launch is cut into timed slices, with checks between them.
    piece_seconds=math.inf,
    thread_limits=_GIL_LIMITS,
)
