"""Chooses the time step and the back end, and refuses a run that would never end."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ...runtime.costs import LONGEST_RUN_SECONDS, KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import readable_time

# At two thirds of the limit the errors in time and in space partly cancel, and ripples die quickly.
_SHARE_OF_LIMIT = 2 / 3
_LEAST_STEPS = 200
LONG_SECONDS = 600
_TYPING = 1e-6  # A step that is typed to seven digits still divides the duration.
# Each back end's seconds for one cell and step, and for one step however small the grid.
_SECONDS = {"numpy": (8e-9, 2e-5), "compiled": (6e-10, 2e-6), "cuda": (1e-10, 8e-6)}
_GPU_INSTRUCTIONS = 40


@dataclass(frozen=True)
class Schedule:
    step: float
    steps: int
    """The number of steps between two snapshots."""


def schedule(
    duration: float, snapshots: int, wanted: float | None, limit: float, where: str
) -> Schedule:
    """Divide the time between snapshots into equal steps, and refuse an unstable `wanted` one.

    `limit` is the stable step, and `where` names the cell that sets it, for the message.
    """
    if wanted is not None and wanted > limit * (1 + 1e-9):
        raise InputError(
            f"The time step {wanted:g} is unstable. The limit is {_rounded_down(limit):.6g}, "
            f"{where}. Give at most that, or leave it unset."
        )
    step = min(_SHARE_OF_LIMIT * limit, duration / _LEAST_STEPS) if wanted is None else wanted
    exact = min(duration / snapshots / step, 1e30)
    steps = max(math.ceil(exact - min(exact * _TYPING, 0.5)), 1)
    return Schedule(duration / snapshots / steps, steps)


def _rounded_down(value: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(value)) - 5)
    return math.floor(value / unit * (1 + 1e-10)) * unit


def choose_backend(job: Job, cells: int, steps: int, advice: str) -> float:
    """Choose the back end, and return the seconds that the steps may take."""
    work = float(cells) * steps
    numpy, compiled = (work * _SECONDS[name][0] for name in ("numpy", "compiled"))
    cost = KernelCost(
        compiled,
        work * _GPU_INSTRUCTIONS + steps * 1e8,
        0.6,
        is_vectorised=True,
        folders=("diffusion",),
    )
    job.choose_backend(numpy, calls="short", cost=cost)
    for_cell, for_step = _SECONDS[job.profile.name]
    threads = 1 if job.on_gpu or not is_worth_threads(cells) else job.workers**0.7
    if (seconds := work * for_cell / threads + steps * for_step) > LONGEST_RUN_SECONDS:
        raise InputError(
            f"The run would take {steps:.3g} steps of {cells:,} cells, and about "
            f"{readable_time(seconds)}; the limit is a day. {advice}"
        )
    return seconds


def is_worth_threads(cells: int) -> bool:
    """Return whether threads should share the grid. On a small one they would mostly wait."""
    return cells >= 100_000
