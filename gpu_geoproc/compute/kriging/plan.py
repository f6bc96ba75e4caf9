"""Chooses the solver and the back end of a kriging job."""

from __future__ import annotations

from typing import Any

from ...runtime.costs import KernelCost
from ...runtime.job import Job
from ...runtime.work import Work
from .._arrays import Array
from . import cpu, launchers, whole
from .problem import Problem

_BYTES_PER_TARGET = 140


def prepare(problem: Problem, targets: int, job: Job) -> tuple[Work[Any, Array], float]:
    """The work, and the bytes that each target of a piece takes."""
    slowness = 1 if problem.options.metric.is_planar else 2
    if problem.neighbourhood.is_everything:
        solved, count = whole.factor(problem, job), len(problem.points)
        products = count**2 * problem.has_variance
        # BLAS multiplies faster than the kernel does on a CPU.
        cost = KernelCost(None, targets * (80 * slowness * count + products), 0.5)
        seconds = targets * (1.5e-8 * slowness**3 * count + 5e-11 * products)
        job.choose_backend(seconds, calls="long", may_travel=True, cost=cost)
        work: Work[Any, Array] = Work((problem, solved), numpy=cpu.All, gpu=launchers.All)
        scratch = count * problem.has_variance
    else:
        count = problem.neighbourhood.count or min(problem.room, 50)
        seconds = targets * slowness * (1e-6 + 6e-9 * count**2 + 2e-10 * count**3)
        cost = KernelCost(seconds, targets * slowness * (4e4 + 100 * count**2 + count**3), 0.3)
        job.choose_backend(3 * slowness**2 * seconds, calls="long", may_travel=True, cost=cost)
        work = Work(
            problem,
            numpy=cpu.Nearest,
            gpu=launchers.Nearest,
            compiled=launchers.Nearest,
            queue=job.profile.queue,
        )
        scratch = problem.workspace
    return work, _BYTES_PER_TARGET + 8 * scratch * job.profile.has_thread_per_item
