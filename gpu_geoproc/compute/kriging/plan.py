"""Chooses the solver and the back end of a kriging job."""

from __future__ import annotations

from typing import Any

from ...runtime.costs import KernelCost, blas_seconds_per_product
from ...runtime.job import Job
from ...runtime.work import Work
from .._arrays import Array
from . import compiled, cpu, global_system, launchers
from .problem import KrigingProblem

_BYTES_PER_TARGET = 140

_FOLDERS = "kriging", "_point_search", "geodesy"


def prepare(problem: KrigingProblem, targets: int, job: Job) -> tuple[Work[Any, Array], float]:
    """Choose the back end, and return the work and the bytes that each target of a piece takes."""
    slowness = 1 if problem.options.metric.is_planar else 2
    if problem.neighbourhood.is_everything:
        system = global_system.factor(problem, job)
        count = len(problem.points)
        products = count**2 if problem.has_variance else 0
        pairs = targets * slowness**3 * count
        compiled_seconds = 4e-9 * pairs + 4e-11 * targets * products
        cost = KernelCost(
            compiled_seconds, targets * (80 * slowness * count + products), 0.5, folders=_FOLDERS
        )
        seconds = 1.5e-8 * pairs + targets * products * blas_seconds_per_product()
        job.choose_backend(seconds, calls="long", may_travel=True, cost=cost)
        work: Work[Any, Array] = Work(
            (problem, system),
            numpy=cpu.GlobalKrigingSolver,
            gpu=launchers.GlobalKrigingSolver,
            compiled=compiled.GlobalKrigingSolver,
        )
        scratch = count if problem.has_variance else 0
    else:
        count = problem.neighbourhood.count or min(problem.capacity, 50)
        seconds = targets * slowness * (1e-6 + 6e-9 * count**2 + 2e-10 * count**3)
        in_float64 = slowness**2 * (700 + 12 * count**2 + count**3 / 6)
        instructions = 7e4 + 5000 * count + 3 * in_float64
        cost = KernelCost(
            seconds, targets * instructions, in_float64 / instructions, folders=_FOLDERS
        )
        job.choose_backend(3 * slowness**2 * seconds, calls="long", may_travel=True, cost=cost)
        work = Work(
            problem,
            numpy=cpu.LocalKrigingSolver,
            gpu=launchers.LocalKrigingSolver,
            compiled=launchers.LocalKrigingSolver,
            queue=job.profile.queue,
        )
        scratch = problem.workspace
    scratch_bytes = 8 * scratch if job.profile.has_thread_per_item else 0
    return work, _BYTES_PER_TARGET + scratch_bytes
