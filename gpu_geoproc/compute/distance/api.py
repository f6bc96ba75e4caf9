"""The public functions for distances between points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from numpy.typing import ArrayLike

from ...runtime.job import Job
from .._arguments.public import public
from .._arrays import Array, weighted_slices
from .._point_search.compiled import takes
from ..geodesy import PLANAR, Metric
from ..geodesy.crs import CrsLike
from . import compiled, cpu, launchers
from .pairs import Options, Pairs
from .plan import Plan

_BYTES_PER_PAIR = 400  # A pair's share of a batch of output rows, with its geometry.


@public
def matrix(
    inputs: ArrayLike,
    targets: ArrayLike,
    metric: Metric = PLANAR,
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Return every distance from the inputs to the targets.

    Parameters
    ----------
    inputs : (n, 2) array_like
        x and y, or longitude and latitude in degrees unless the metric is planar.
    targets : (m, 2) array_like
        In the same coordinates.
    metric : Metric, default PLANAR
        Planar distances are in the points' units, and others in metres.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (n, m) ndarray
        NaN where either point is missing.

    Examples
    --------
    >>> matrix([[0, 0]], [[3, 4], [0, 1]]).tolist()
    [[5.0, 1.0]]
    """
    plan = Plan(inputs, targets, Options(metric), job, crs)
    return plan.gather(plan.matrix_blocks(16), len(plan.has_target))


@public
def iter_matrix(
    inputs: ArrayLike,
    targets: ArrayLike,
    metric: Metric = PLANAR,
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[slice, Array]]:
    """Yield the result of `matrix` in blocks of rows that fit the memory budget.

    Parameters
    ----------
    inputs, targets, metric, crs, job
        As in `matrix`.

    Yields
    ------
    rows : slice
        The inputs that the block covers.
    block : ndarray
        Their distances to all targets.

    Examples
    --------
    >>> [block.tolist() for _, block in iter_matrix([[0, 0]], [[3, 4]])]
    [[[5.0]]]
    """
    plan = Plan(inputs, targets, Options(metric), job, crs)
    return plan.matrix_blocks(_BYTES_PER_PAIR // 4)


@public
def summary(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Return statistics of each input's distances to its neighbours.

    Parameters
    ----------
    inputs : (n, 2) array_like
        x and y, or longitude and latitude in degrees unless the metric is planar.
    targets : (m, 2) array_like
        In the same coordinates.
    options : Options, optional
        The metric, and which targets are an input's neighbours. By default all, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (n, 4) ndarray
        The mean, population standard deviation, minimum and maximum, in the metric's units. NaN for
        an input without neighbours.

    Examples
    --------
    >>> summary([[0, 0], [50, 50]], [[1, 0], [3, 0]], Options(limit=10)).tolist()
    [[2.0, 1.0, 1.0, 3.0], [nan, nan, nan, nan]]
    """
    plan = Plan(inputs, targets, options, job, crs)
    if plan.targets.neighbourhood.is_everything:
        results = plan.run(cpu.AllSummarySolver, launchers.AllSummarySolver, plan.dense_blocks(0))
    else:
        in_packets = compiled.NearSummarySolver if takes(plan.targets.neighbourhood) else None
        results = plan.run(
            cpu.NearSummarySolver, launchers.NearSummarySolver, plan.search_blocks(8), in_packets
        )
    return plan.gather(results, 4)


@public
def count_neighbours(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Count each input's neighbours.

    Parameters
    ----------
    inputs, targets, options, crs, job
        As in `neighbours`.

    Returns
    -------
    (n,) ndarray of int
        0 for a missing input.

    Examples
    --------
    >>> count_neighbours([[0, 0], [9, 9]], [[1, 0], [2, 0]], Options(limit=2)).tolist()
    [2, 0]
    """
    return Plan(inputs, targets, options, job, crs).counts()


@public
def neighbours(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Pairs:
    """Find each input's neighbours, nearest first. Of tied ones the lowest index comes first.

    Parameters
    ----------
    inputs : (n, 2) array_like
        x and y, or longitude and latitude in degrees unless the metric is planar.
    targets : (m, 2) array_like
        In the same coordinates.
    options : Options, optional
        The metric, and which targets are an input's neighbours. By default all, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Pairs
        For each input a count, and for each pair the target's index and the distance in the
        metric's units.

    Examples
    --------
    >>> found = neighbours([[0, 0]], [[0, 2], [1, 0], [-1, 0]], Options(nearest=2))
    >>> found.targets.tolist(), found.distances.tolist()
    ([1, 2], [1.0, 1.0])
    """
    return Pairs.join(
        [pairs for _, pairs in iter_neighbours(inputs, targets, options, crs=crs, job=job)]
    )


@public
def iter_neighbours(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    counts: Array | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[slice, Pairs]]:
    """Yield the result of `neighbours` in blocks of inputs that fit the memory budget.

    Parameters
    ----------
    inputs, targets, options, crs, job
        As in `neighbours`.
    counts : (n,) ndarray, optional
        The result of `count_neighbours`, if you have it. With only a limit, the blocks are planned
        from it.

    Yields
    ------
    rows : slice
        The inputs that the block covers.
    pairs : Pairs
        Their neighbours.

    Examples
    --------
    >>> [pairs.targets.tolist() for _, pairs in iter_neighbours([[0, 0]], [[5, 0], [1, 0]])]
    [[1, 0]]
    """
    plan = Plan(inputs, targets, options, job, crs)
    neighbourhood = plan.targets.neighbourhood
    if neighbourhood.is_everything:
        found = plan.run(
            cpu.AllPairsSolver, launchers.AllPairsSolver, plan.dense_blocks(_BYTES_PER_PAIR)
        )
    elif neighbourhood.count:
        in_packets = compiled.NearPairsSolver if takes(neighbourhood) else None
        blocks = plan.search_blocks(_BYTES_PER_PAIR)
        found = plan.run(cpu.NearPairsSolver, launchers.NearPairsSolver, blocks, in_packets)
    else:
        counts = plan.counts() if counts is None else counts
        blocks = weighted_slices(counts + 1, min(plan.job.piece_memory / _BYTES_PER_PAIR, 2**17))
        found = plan.run(cpu.NearPairsSolver, launchers.NearPairsSolver, blocks)
    for rows, pairs in found:
        if not plan.has_input[rows].all():
            wanted = plan.has_input[rows][pairs.inputs]
            counts = pairs.counts * plan.has_input[rows]
            pairs = Pairs(counts, pairs.targets[wanted], pairs.distances[wanted])
        yield rows, pairs if plan.kept is None else replace(pairs, targets=plan.kept[pairs.targets])
