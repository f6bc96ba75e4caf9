"""The public functions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from numpy.typing import ArrayLike

from ...runtime.job import Job
from ..arrays import Array, weighted_slices
from ..geodesy import PLANAR, Metric
from .pairs import Options, Pairs
from .plan import Plan

_BYTES_PER_PAIR = 400  # A pair's share of a batch of output rows, with its geometry.


def matrix(
    inputs: ArrayLike, targets: ArrayLike, metric: Metric = PLANAR, *, job: Job | None = None
) -> Array:
    """Every distance, with a row for each input.

    >>> matrix([[0, 0]], [[3, 4], [0, 1]]).tolist()
    [[5.0, 1.0]]
    """
    plan = Plan(inputs, targets, Options(metric), job)
    return plan.gather(plan.matrix_blocks(16), len(plan.has_target))


def iter_matrix(
    inputs: ArrayLike, targets: ArrayLike, metric: Metric = PLANAR, *, job: Job | None = None
) -> Iterator[tuple[slice, Array]]:
    """The matrix in blocks of rows that fit the memory budget."""
    plan = Plan(inputs, targets, Options(metric), job)
    return plan.matrix_blocks(_BYTES_PER_PAIR // 4)


def summary(
    inputs: ArrayLike, targets: ArrayLike, options: Options = Options(), *, job: Job | None = None
) -> Array:
    """For each input the mean, population standard deviation, least and maximum distance to its
    neighbours; NaN if it has none.

    >>> summary([[0, 0], [50, 50]], [[1, 0], [3, 0]], Options(limit=10)).tolist()
    [[2.0, 1.0, 1.0, 3.0], [nan, nan, nan, nan]]
    """
    plan = Plan(inputs, targets, options, job)
    if plan.targets.neighbourhood.is_everything:
        return plan.gather(plan.run("SummaryOfAll", plan.dense_blocks(0)), 4)
    return plan.gather(plan.run("SummaryOfNear", plan.search_blocks(8)), 4)


def count_neighbours(
    inputs: ArrayLike, targets: ArrayLike, options: Options = Options(), *, job: Job | None = None
) -> Array:
    """How many neighbours each input has."""
    return Plan(inputs, targets, options, job).counts()


def neighbours(
    inputs: ArrayLike, targets: ArrayLike, options: Options = Options(), *, job: Job | None = None
) -> Pairs:
    """Each input's neighbours, nearest first. Among tied distances the lowest index comes first.

    >>> found = neighbours([[0, 0]], [[0, 2], [1, 0], [-1, 0]], Options(nearest=2))
    >>> found.targets.tolist(), found.distances.tolist()
    ([1, 2], [1.0, 1.0])
    """
    return Pairs.join([pairs for _, pairs in iter_neighbours(inputs, targets, options, job=job)])


def iter_neighbours(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    counts: Array | None = None,
    job: Job | None = None,
) -> Iterator[tuple[slice, Pairs]]:
    """`neighbours` in blocks of inputs that fit the memory budget. With only a limit the blocks
    are planned from `count_neighbours`; pass its result if you have it."""
    plan = Plan(inputs, targets, options, job)
    neighbourhood = plan.targets.neighbourhood
    if neighbourhood.is_everything:
        blocks = plan.dense_blocks(_BYTES_PER_PAIR)
    elif neighbourhood.count:
        blocks = plan.search_blocks(_BYTES_PER_PAIR)
    else:
        counts = plan.counts() if counts is None else counts
        blocks = weighted_slices(counts + 1, min(plan.job.piece_memory / _BYTES_PER_PAIR, 2**17))
    for rows, pairs in plan.run("AllPairs" if neighbourhood.is_everything else "NearPairs", blocks):
        if not plan.has_input[rows].all():
            wanted = plan.has_input[rows][pairs.inputs]
            counts = pairs.counts * plan.has_input[rows]
            pairs = Pairs(counts, pairs.targets[wanted], pairs.distances[wanted])
        yield rows, pairs if plan.kept is None else replace(pairs, targets=plan.kept[pairs.targets])
