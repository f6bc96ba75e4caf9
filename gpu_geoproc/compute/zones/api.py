"""The public function for zones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.job import Job
from .._arguments.inputs import as_groups
from .._arguments.public import public
from .._arguments.skipped import by_position, usable
from .._arrays import Array
from .._edge_search.plan import as_geometries
from ..geodesy import PLANAR, Frame, Metric
from ..geodesy.crs import Crs, CrsLike


@public
def zones(
    geometries: ArrayLike,
    distance: float,
    metric: Metric = PLANAR,
    *,
    groups: ArrayLike | None = None,
    tolerance: float | None = None,
    erase: ArrayLike | None = None,
    frame: Frame | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Return the area within a distance of each geometry that is nearer to it than to any other.

    Parameters
    ----------
    geometries : array_like
        Shapely geometries of any kind, or (n, 2) coordinates of points.
    distance : float
        How far a zone reaches at most, in the metric's units.
    metric : Metric, default PLANAR
        Planar distances are in the geometries' units. Any other takes longitude and latitude in
        degrees, and gives metres.
    groups : (n,) array_like of int or str, optional
        The number of each geometry's zone, from 0, or its name. Names are numbered in sorted order,
        and a geometry with neither is left out. By default each has its own zone. A place that is
        equally near to several zones goes to the lowest.
    tolerance : float, optional
        How far a border may lie from the true one. By default 0.1% of the distance, or 2% of the
        geometries' spacing if that is less.
    erase : array_like, optional
        Shapely polygons that no zone may cover.
    frame : Frame, optional
        The map, if the metric is not planar and the map is not longitude and latitude.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    ndarray
        A valid multipolygon for each zone, which may be empty. Neighbours share their vertices.

    Examples
    --------
    >>> west, east = zones([[0, 0], [10, 0]], 8)
    >>> [round(x, 1) for x in west.bounds]
    [-8.0, -8.0, 5.0, 8.0]
    """
    from .._geometry.polygons import from_wkb, to_multipolygon_wkb
    from .plan import ZoneBuilder, paths_of

    given = as_geometries(geometries, "geometries")
    job = job or Job()
    numbers = np.arange(len(given)) if groups is None else as_groups(groups, len(given))
    if not usable("feature", job.monitor, group=numbers >= 0).all():
        shapes = np.where(numbers < 0, np.array(None), from_wkb(given))
        given = as_geometries(shapes, "geometries")
    system = replace(Crs.of(crs, geometries, erase), inputs=(geometries,))
    system.check_distances(metric, job.monitor, distance=distance)
    metric, frame = system.metric_and_frame(metric, frame)
    builder = ZoneBuilder(paths_of(given), metric, frame, distance, tolerance, job)
    if erase is not None:
        builder.erase(as_geometries(erase, "polygons to erase"))
    polygons, _ = builder.build(numbers, by_position)
    return system.attached_to(to_multipolygon_wkb(polygons))
