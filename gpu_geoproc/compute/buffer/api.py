"""The public functions for circles, buffers and dissolving."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.costs import KernelCost
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ...runtime.work import Work
from .._arguments.geoarrow import ArrowGeometries
from .._arguments.inputs import as_coordinates, as_groups, as_shapes, nan_masked
from .._arguments.public import public
from .._arguments.skipped import usable
from .._arrays import Array, as_floats, as_values, masked_rows, slices
from ..geodesy import PLANAR, Ellipsoid, Metric
from ..geodesy.crs import Crs, CrsLike
from ..wkb import Wkb
from . import compiled, cpu, launchers
from .pieces import BufferResult, BufferTask, Centres, CircleStyle, Options, Shapes
from .plan import PIECE_BYTES, outline_plan, outline_vertices, output_bytes, pieces_of
from .report import BufferReport, warn_of_mended

_ROWS_IN_BATCH = 16_384
_GEODESIC_VERTEX_SECONDS = 2e-7
_GEOS_VERTEX_SECONDS, _OUTLINE_VERTEX_SECONDS = 6e-7, 1.5e-7
_WRITTEN_VERTEX_SECONDS, _WRITTEN_ROW_SECONDS = 4e-8, 3e-6


@public
def circles(
    points: ArrayLike,
    radii: ArrayLike,
    segments: int = 5,
    *,
    ellipsoid: Ellipsoid | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Draw a circle round each point, clockwise from the east.

    Nothing is cut at the antimeridian or densified; `buffer` does that. Longitudes stay within 180
    degrees of the centre's.

    Parameters
    ----------
    points : (n, 2) array_like
        x and y, or with an ellipsoid longitude and latitude in degrees.
    radii : float or (n,) array_like
        The radii in the points' units, or with an ellipsoid in metres.
    segments : int, default 5
        Edges in a quarter circle.
    ellipsoid : Ellipsoid, optional
        Makes the circles geodesic.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (n, 4 * segments + 1, 2) ndarray
        Closed rings. One with a missing point or radius is NaN.

    Examples
    --------
    >>> circles([[10, 20]], 2, segments=1).tolist()
    [[[12.0, 20.0], [10.0, 18.0], [8.0, 20.0], [10.0, 22.0], [12.0, 20.0]]]
    """
    crs = Crs.of(crs, points).definition
    points = as_coordinates(points, "points")
    rings = np.empty((len(points), 4 * Options(segments=segments).segments + 1, 2))
    for rows, block in iter_circles(points, radii, segments, ellipsoid=ellipsoid, crs=crs, job=job):
        rings[rows] = block
    return rings


@public
def iter_circles(
    points: ArrayLike,
    radii: ArrayLike,
    segments: int = 5,
    *,
    ellipsoid: Ellipsoid | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[slice, Array]]:
    """Yield the result of `circles` in blocks that fit the memory budget.

    Parameters
    ----------
    points, radii, segments, ellipsoid, crs, job
        As in `circles`.

    Yields
    ------
    rows : slice
        The rows of `points` that the block holds.
    rings : ndarray
        Their rings.

    Examples
    --------
    >>> [(rows, rings.shape) for rows, rings in iter_circles([[0, 0], [9, 9]], 1)]
    [(slice(0, 2, None), (2, 21, 2))]
    """
    job = job or Job()
    system = Crs.of(crs, points)
    asked = Metric("geodesic", ellipsoid) if ellipsoid else PLANAR
    system.check_distances(asked, job.monitor, radii=radii)
    metric = system.metric(asked)
    ellipsoid = None if metric.is_planar else metric.ellipsoid
    points = system.points(points, metric, "points")
    radii = nan_masked(radii)
    centres = metric.points(as_floats(points, 0), "points")
    everything = Centres(0, centres, as_values(as_floats(radii, 0), len(centres), "radii"))
    is_masked = masked_rows(len(centres), points, radii)
    vertices = 4 * Options(segments=segments).segments + 1
    solved = len(centres) * vertices if ellipsoid else 0
    job.choose_backend(solved * _GEODESIC_VERTEX_SECONDS, cost=_geodesics_cost(solved))
    piece_bytes = min(job.piece_memory // 2, job.profile.result_bytes)
    pieces = map(everything.part, slices(len(centres), piece_bytes / (16 * vertices)))
    work: Work[Centres, Array] = Work(
        CircleStyle(segments, ellipsoid), numpy=cpu.Circles, gpu=launchers.Circles
    )
    for piece, rings in job.run(work, pieces, len(centres)):
        rows = slice(piece.start, piece.start + len(rings))
        rings[is_masked[rows]] = np.nan
        yield rows, system.back_on_map(rings, asked)


@public
def buffer(
    geometries: ArrayLike,
    distances: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Any:
    """Return the area within a distance of each geometry.

    Parameters
    ----------
    geometries : geometry or (n,) array_like
        Shapely geometries or None, as in a GeoSeries; or an Arrow column or table of WKB.
    distances : float or (n,) array_like
        The distances in the geometries' units, or in metres with a geographic CRS or a frame. A
        negative one shrinks a polygon.
    options : Options, optional
        Segments, caps, joins and sides, and the frame of a geodesic buffer.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    MultiPolygon or (n,) ndarray
        Multipolygons, or just one for a single geometry and distance. None where either is missing.
        For an Arrow input they are an Arrow column, and no Shapely geometry is made.

    Examples
    --------
    >>> import shapely
    >>> square = shapely.box(0, 0, 4, 4)
    >>> shrunk, gone, missing = buffer([square, square, None], [-1, -3, 1])
    >>> shrunk.bounds, gone.wkt, missing
    ((1.0, 1.0, 3.0, 3.0), 'MULTIPOLYGON EMPTY', None)
    """
    import shapely

    from .._geometry import polygons
    from .single import quick_buffer

    system = Crs.of(crs, geometries)
    monitor = job.monitor if job else Monitor()
    unit = 1.0
    if options.frame:
        options = replace(options, frame=system.frame(options.frame))
    else:
        system.check_distances(PLANAR, monitor, distances=distances)
        if not system.metric(PLANAR).is_planar:
            # The solvers take metres on the ground, and the caller's are in the CRS's unit.
            unit = system.unit if system.is_projected else 1.0
            tolerance = None if options.tolerance is None else options.tolerance * unit
            options = replace(options, frame=system.frame(), tolerance=tolerance)
    is_single = geometries is None or isinstance(geometries, shapely.Geometry)
    may_be_degrees = system.definition is None and not options.frame
    # A job that the caller gives has a back end to honour.
    if job is None and (made := quick_buffer(geometries, distances, options)) is not None:
        if may_be_degrees:
            _warn_if_degrees(geometries, float(as_floats(distances)), monitor)
        return made
    job = job or Job()
    distances = nan_masked(distances)
    given: Array | ArrowGeometries
    if isinstance(geometries, ArrowGeometries):
        given = geometries
    else:
        shapes = as_shapes(geometries, "geometries")
        given = shapes.repeat(distances.size) if is_single else shapes
    has_distance = ~masked_rows(len(given), distances)
    is_usable = usable("feature", monitor, place=_has_place(given), distance=has_distance)
    lengths = unit * as_values(as_floats(distances, 0), len(given), "distances")
    if may_be_degrees:
        _warn_if_degrees(given, lengths.max(initial=0), monitor)
    # Each batch is converted, and each result too, while other threads buffer the ones between.
    batches = (
        Shapes(_usable_rows(given, rows, is_usable[rows]), lengths[rows])
        for rows in slices(len(given), _ROWS_IN_BATCH)
    )
    results = (made for _, made in iter_buffers(batches, len(given), options, job=job))
    if isinstance(given, ArrowGeometries):
        return system.attached_to(Wkb.collected(results))
    buffers = np.concatenate([np.full(0, None), *map(polygons.from_wkb, results)])
    return buffers[0] if is_single and not distances.ndim else system.attached_to(buffers)


def _has_place(given: Array | ArrowGeometries) -> Array:
    import shapely

    return given.wkb.sizes > 0 if isinstance(given, ArrowGeometries) else shapely.is_geometry(given)


def _usable_rows(given: Array | ArrowGeometries, rows: slice, is_usable: Array) -> Wkb:
    """Return these rows as WKB, without a geometry where they are not usable."""
    from .._geometry.polygons import to_wkb

    column = given.wkb[rows] if isinstance(given, ArrowGeometries) else to_wkb(given[rows])
    return column if is_usable.all() else column[np.flatnonzero(is_usable)].spread(is_usable)


def _warn_if_degrees(shapes: Any, longest: float, monitor: Monitor) -> None:
    """Warn if the coordinates look like degrees and the distance looks like metres.

    This happens easily, since a geometry that is taken out of a GeoSeries leaves its CRS behind.
    """
    import shapely

    if longest > 180:
        is_arrow = isinstance(shapes, ArrowGeometries)
        reach = np.abs(shapes.total_bounds if is_arrow else shapely.total_bounds(shapes))
        if reach.any() and (reach <= [180, 90, 180, 90]).all():
            monitor.warn(
                f"The geometries have no CRS, so {longest:g} is in their own units, which look "
                "like degrees. For metres, give `crs=`."
            )


@public
def iter_buffers(
    batches: Iterable[Shapes], count: int, options: Options = Options(), *, job: Job | None = None
) -> Iterator[tuple[Shapes, Wkb]]:
    """Buffer a stream of well-known binary, in parts that fit the memory budget.

    Parameters
    ----------
    batches : iterable of Shapes
        The geometries with their distances. It is read as the work goes on.
    count : int
        About how many rows there are in all, for planning and progress.
    options, job
        As in `buffer`.

    Yields
    ------
    part : Shapes
        Consecutive rows of one batch, in order.
    buffers : Wkb
        Their multipolygons.

    Examples
    --------
    >>> from gpu_geoproc.compute import wkb
    >>> batch = Shapes(wkb.from_points(np.zeros((3, 2))), np.ones(3))
    >>> [(part.rows, len(buffers)) for part, buffers in iter_buffers([batch], 3)]
    [(slice(0, 3, None), 3)]
    """
    job = job or Job()
    stream = (batch for batch in batches if len(batch.geometries))
    first = next(stream, None)
    if first is None:
        job.choose_backend(0)
        return
    are_circles = bool((options.makes_circles(first) | (first.geometries.sizes == 0)).all())
    if are_circles:
        _choose_for_circles(first, count, options, job)
    else:
        _choose_for_outlines(first, count, options, job)
    are_quick = are_circles and first.inner is None and options.frame is None
    threads = job.profile.useful_threads(job.threads, "tiny" if are_quick else None)
    piece_bytes = PIECE_BYTES
    if not are_circles and not job.profile.scratch_grows_with_work:
        threads, piece_bytes = outline_plan(first, options, threads, job.profile)
    limit = min(piece_bytes, job.memory // threads // 24)
    work: Work[Shapes, BufferResult] = Work(
        BufferTask(options, job.memory / 2 / threads),
        numpy=cpu.buffer_solver,
        gpu=launchers.buffer_solver,
        compiled=None if are_circles and first.inner is None else compiled.buffer_solver,
        host_bound=True,
        queue=4,
        most_threads=threads,
    )
    busy_threads = 1 if are_circles else min(threads, job.useful_threads)
    pieces = pieces_of(chain([first], stream), count, options, limit, busy_threads, job.profile)
    report = BufferReport(options)
    for part, made in job.run(work, pieces, count):
        report.add(part, made)
        yield part, made.polygons
    report.tell(job.monitor)


def _choose_for_circles(first: Shapes, count: int, options: Options, job: Job) -> None:
    # The CPU makes planar circles, and geodesic ones of one radius, faster than they are written.
    is_slow = options.frame is not None and np.ptp(first.distances) > 0
    vertices = count * output_bytes(first, options).mean() / 16 if is_slow else 0
    job.choose_backend(
        vertices * _GEODESIC_VERTEX_SECONDS,
        writing_seconds=vertices * _WRITTEN_VERTEX_SECONDS,
        calls="long" if options.frame else None,
        cost=_geodesics_cost(vertices),
    )


def _choose_for_outlines(first: Shapes, count: int, options: Options, job: Job) -> None:
    vertices = count * outline_vertices(first, options).mean()
    job.choose_backend(
        vertices * _GEOS_VERTEX_SECONDS * (4 if options.frame else 1),
        writing_seconds=vertices * _WRITTEN_VERTEX_SECONDS + count * _WRITTEN_ROW_SECONDS,
        calls="long" if options.frame else None,
        cost=KernelCost(
            vertices * _OUTLINE_VERTEX_SECONDS,
            5000 * vertices,
            float64_share=0.11,
            folders=("buffer", "geodesy"),
        ),
    )


def _geodesics_cost(vertices: float) -> KernelCost:
    """Return the GPU's cost of solving this many vertices of geodesic circles.

    It has no compiled time: the CPU keeps to NumPy, whose circles are mirrored and shared between
    latitudes.
    """
    return KernelCost(None, 570 * vertices, float64_share=0.4, folders=("buffer", "geodesy"))


@public
def dissolve(
    geometries: ArrayLike, groups: ArrayLike | None = None, *, job: Job | None = None
) -> Array:
    """Return the union of polygons, as a whole or by group.

    Parameters
    ----------
    geometries : (n,) array_like
        Shapely polygons or multipolygons. None and masked ones are left out, and invalid
        ones are mended.
    groups : (n,) array_like of int or str, optional
        A group number for each, from 0, or a name. A polygon with neither is left out. By default
        there is one group.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    ndarray
        A multipolygon for each group number, or for each name in sorted order. A pandas
        category keeps its own order, without the names that no row has.

    Examples
    --------
    >>> import shapely
    >>> boxes = shapely.box([0, 1, 9], 0, [2, 3, 10], 1)
    >>> shapely.area(dissolve(boxes, [0, 0, 1])).tolist()
    [3.0, 1.0]
    """
    import shapely

    from .._geometry import polygons, tidy, validity
    from .dissolving import as_proved_multipolygons, dissolved, has_kernels_for
    from .geos_dissolving import union_by_group

    given = (
        geometries
        if isinstance(geometries, ArrowGeometries)
        else as_shapes(geometries, "geometries")
    )
    system = Crs.of(None, geometries)
    numbers = np.zeros(len(given), np.int64) if groups is None else as_groups(groups, len(given))
    job = job or Job()
    count = int(numbers.max(initial=0)) + 1
    if isinstance(given, ArrowGeometries):
        rows = np.flatnonzero((numbers >= 0) & (given.wkb.sizes > 0))
        if (proved := as_proved_multipolygons(given.wkb[rows], job)) is not None:
            return system.attached_to(dissolved(proved, numbers[rows], count, job))
    shapes = as_shapes(given, "geometries") if isinstance(given, ArrowGeometries) else given
    shapes[numbers < 0] = None
    if others := np.count_nonzero(
        np.isin(shapely.get_dimensions(shapes), (0, 1)) & ~shapely.is_empty(shapes)
    ):
        job.monitor.warn(f"{others:,} point(s) or line(s) are left out. Buffer them first.")
    parts, rows = polygons.polygon_parts(shapes)
    if invalid := list(validity.validity_faults(parts)):
        warn_of_mended(len(np.unique(rows[invalid])), job.monitor)
        for part in invalid:
            parts[part] = validity.mended(
                shapely.from_wkb(tidy.tidied(parts[part].wkb)), "The input"
            )
        parts, within = polygons.polygon_parts(parts)
        rows = rows[within]
    size = 16 * int(shapely.get_num_coordinates(parts).sum())
    if shapely.has_z(parts).any() or not has_kernels_for(size, job):  # The kernel drops heights.
        return system.attached_to(union_by_group(parts, numbers[rows], count, job))
    valid = polygons.to_multipolygon_wkb(parts)
    return system.attached_to(dissolved(valid, numbers[rows], count, job))
