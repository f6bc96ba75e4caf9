"""The planning that all users of the edge search share: inputs, back end and work."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.costs import KernelCost
from ...runtime.job import Job
from ...runtime.work import Work
from .. import wkb
from .._arguments.geoarrow import ArrowGeometries
from .._arguments.inputs import as_coordinates, as_plain_array, as_shapes, holds_geometries
from .._arrays import Array, as_floats, as_points, masked_rows
from .._geometry.single_paths import single_paths
from ..geodesy import Frame, Metric
from . import compiled, cpu, launchers
from .paths import Paths
from .placement import Placement
from .shapes import IndexedShapes, IndexedTargets

_COMPILED_GAIN = 12


def search_seconds(metric: Metric) -> float:
    """Estimate how long one point's search takes on one core in NumPy."""
    return 2e-5 if metric.is_planar else 6e-5


def choose_backend(
    job: Job,
    metric: Metric,
    searches: float,
    writing_seconds: float = 0,
    most_threads: int | None = None,
    compiled_share: float = 1,
    float64_share: float | None = None,
) -> None:
    """Choose the job's back end for work that equals so many searches from a point.

    With compiled kernels on a CPU, it equals only the `compiled_share` of them. `float64_share` is
    for a GPU's kernel that needs less of it than a search from a point does.
    """
    seconds = searches * search_seconds(metric)
    instructions, share = (7e4, 0.2) if metric.is_planar else (4e5, 0.45)
    compiled_seconds = seconds * compiled_share / _COMPILED_GAIN
    job.choose_backend(
        seconds,
        writing_seconds=writing_seconds,
        most_threads=most_threads,
        calls="short",
        may_travel=True,
        cost=KernelCost(
            compiled_seconds,
            instructions * searches,
            float64_share or share,
            folders=("_edge_search",),
        ),
    )


def work_on(job: Job, *targets: IndexedTargets) -> Work[Any, Any]:
    """Return the work that runs `QueryBatch` pieces against these sets of targets."""
    # NumPy steps lie on both sides of each search, so a card's threads need pieces in waiting too.
    queue = 2 if job.on_gpu else job.profile.queue
    return Work(
        targets,
        numpy=cpu.EdgeSolver,
        gpu=launchers.EdgeSolver,
        compiled=compiled.EdgeSolver,
        queue=queue,
    )


def as_geometries(given: ArrayLike | wkb.Wkb, what: str) -> wkb.Wkb:
    """Convert Shapely geometries or (n, 2) coordinates. A masked or NaN row has no geometry."""
    if isinstance(given, wkb.Wkb):
        return given
    if isinstance(given, ArrowGeometries):
        # Rows of one plain path with sound coordinates need neither tidying nor Shapely.
        points, _, rows, _ = single_paths(given.wkb)
        if np.abs(points).max(initial=0) < 1e100:
            others = np.delete(np.arange(len(given)), rows)
            if not len(others):
                return given.wkb
            checked = as_geometries(np.asarray(ArrowGeometries(given.wkb[others])), what)
            return wkb.scatter(len(given), [(rows, given.wkb[rows]), (others, checked)])
    array = as_plain_array(given, what)
    if not holds_geometries(array):
        points = as_coordinates(array, what)
        is_present = ~masked_rows(len(points), points)
        return wkb.from_points(as_points(as_floats(points, 0), what)[is_present]).spread(is_present)
    from .._geometry.polygons import to_wkb

    return to_wkb(_shapes_and_coordinates(array, what)[0])


def as_indexed(given: ArrayLike, what: str, metric: Metric, placement: Placement) -> IndexedShapes:
    """Index what `as_geometries` takes. Shapely's lines and polygons skip the slow way by WKB."""
    if isinstance(given, wkb.Wkb | ArrowGeometries):
        return IndexedShapes.of(as_geometries(given, what), metric, placement)
    if not holds_geometries(array := as_plain_array(given, what)):
        return IndexedShapes.of(as_geometries(array, what), metric, placement)
    import shapely

    from .._geometry.polygons import to_wkb

    shapes, coordinates = _shapes_and_coordinates(array, what)
    if (shapely.get_dimensions(shapes) > 0).any():
        return IndexedShapes.of_paths(Paths.of_shapes(shapes, coordinates), metric, placement)
    return IndexedShapes.of(to_wkb(shapes), metric, placement)


def _shapes_and_coordinates(array: Array, what: str) -> tuple[Array, Array]:
    """Check and tidy Shapely geometries, and return them with all their coordinates."""
    import shapely

    shapes = as_shapes(array, what)
    return shapes, as_points(shapely.get_coordinates(shapes), what)


def placement_for(metric: Metric, frame: Frame | None = None) -> Placement:
    """Return the placement for the frame's map, or without one for the metric's own coordinates."""
    if metric.is_planar:
        return Placement(unit=metric.unit)
    if frame and not frame.is_lonlat:
        return Placement.of_frame(frame)
    return Placement(lambda points: _checked(points, metric), lap=360)


def _checked(points: Array, metric: Metric) -> Array:
    metric.points(points[~np.isnan(points[:, 0])], "geometries")
    return points
