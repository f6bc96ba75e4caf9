"""The public functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.job import Job
from ...runtime.work import Work
from ..arrays import Array, as_floats, as_values, masked_rows, slices
from ..geodesy import PLANAR, Ellipsoid, Metric
from ..wkb import Wkb
from .pieces import Centres, Options, Ring, Shapes
from .plan import PIECE_BYTES, output_bytes, pieces_of

_GEODESIC_VERTEX_SECONDS = 2e-7
_WRITTEN_VERTEX_SECONDS = 4e-8


def circles(
    points: ArrayLike,
    radii: ArrayLike,
    segments: int = 5,
    *,
    ellipsoid: Ellipsoid | None = None,
    job: Job | None = None,
) -> Array:
    """Closed rings of 4 x `segments` edges, clockwise from the east, as (n, vertices, 2). On an
    ellipsoid, points are longitude and latitude and radii metres; longitudes then stay within 180
    of the centre's, and nothing is cut or densified (`buffer` does that). A masked point or radius
    gives NaN.

    >>> circles([[10, 20]], 2, segments=1).tolist()
    [[[12.0, 20.0], [10.0, 18.0], [8.0, 20.0], [10.0, 22.0], [12.0, 20.0]]]
    """
    rings = np.empty((len(np.asarray(points)), 4 * segments + 1, 2))
    for rows, block in iter_circles(points, radii, segments, ellipsoid=ellipsoid, job=job):
        rings[rows] = block
    return rings


def iter_circles(
    points: ArrayLike,
    radii: ArrayLike,
    segments: int = 5,
    *,
    ellipsoid: Ellipsoid | None = None,
    job: Job | None = None,
) -> Iterator[tuple[slice, Array]]:
    """`circles` in blocks that fit the memory budget."""
    job = job or Job()
    centres = (Metric("geodesic", ellipsoid) if ellipsoid else PLANAR).points(
        as_floats(points, 0), "points"
    )
    everything = Centres(0, centres, as_values(as_floats(radii, 0), len(centres), "radii"))
    is_masked = masked_rows(len(centres), points, radii)
    vertices = 4 * Options(segments=segments).segments + 1
    job.choose_backend(len(centres) * vertices * _GEODESIC_VERTEX_SECONDS if ellipsoid else 0)
    piece_bytes = min(job.piece_memory // 2, job.profile.result_bytes)
    pieces = map(everything.part, slices(len(centres), piece_bytes / (16 * vertices)))
    work: Work[Centres, Array] = Work(__package__, "Circles", Ring(segments, ellipsoid))
    for piece, rings in job.run(work, pieces, len(centres)):
        rows = slice(piece.start, piece.start + len(rings))
        rings[is_masked[rows]] = np.nan
        yield rows, rings


def buffer(
    geometries: ArrayLike,
    distances: ArrayLike,
    options: Options = Options(),
    *,
    job: Job | None = None,
) -> Array:
    """The buffers of Shapely geometries, as multipolygons. None stays None, and so does a row
    whose geometry or distance is masked.

    >>> import shapely
    >>> square = shapely.box(0, 0, 4, 4)
    >>> shrunk, gone, missing = buffer([square, square, None], [-1, -3, 1])
    >>> shrunk.bounds, gone.wkt, missing
    ((1.0, 1.0, 3.0, 3.0), 'MULTIPOLYGON EMPTY', None)
    """
    from . import polygons

    given = polygons.to_wkb(_unmasked(geometries, distances))
    shapes = Shapes(given, as_values(as_floats(distances, 0), len(given), "distances"))
    buffers = [result for _, result in iter_buffers([shapes], len(given), options, job=job)]
    return polygons.from_wkb(Wkb.join(buffers))


def _unmasked(geometries: ArrayLike, numbers: ArrayLike | None) -> Array:
    shapes = np.array(geometries, object)
    shapes[masked_rows(len(shapes), geometries, numbers)] = None
    return shapes


def iter_buffers(
    batches: Iterable[Shapes], count: int, options: Options = Options(), *, job: Job | None = None
) -> Iterator[tuple[Shapes, Wkb]]:
    """Buffers a stream of about `count` rows. Each batch comes back in parts that fit the memory
    budget, in order."""
    job = job or Job()
    stream = (batch for batch in batches if len(batch.geometries))
    first = next(stream, None)
    if first is None:
        job.choose_backend(0)
        return
    geodesic, is_circle = options.frame is not None, options.makes_circles(first)
    # The CPU makes planar circles, and geodesic ones of one radius, faster than they are written.
    is_slow = geodesic and not (is_circle.all() and np.ptp(first.distances) == 0)
    vertices = count * output_bytes(first, options).mean() / 16 if is_slow else 0
    job.choose_backend(
        vertices * _GEODESIC_VERTEX_SECONDS,
        writing_seconds=vertices * _WRITTEN_VERTEX_SECONDS,
        calls="long" if geodesic else None,
    )
    are_quick = is_circle.all() and first.inner is None and not geodesic
    work: Work[Shapes, Wkb] = Work(
        __package__,
        "Buffers",
        options,
        has_kernel=geodesic or bool(is_circle.any()),
        host_bound=True,
        queue=4,
        most_threads=job.profile.useful_threads(job.threads, "tiny" if are_quick else None),
    )
    limit = min(PIECE_BYTES, job.memory // job.threads // 24)
    threads = 1 if is_circle.all() else job.useful_threads
    pieces = pieces_of(chain([first], stream), count, options, limit, threads)
    yield from job.run(work, pieces, count)


def dissolve(
    geometries: ArrayLike, groups: ArrayLike | None = None, *, job: Job | None = None
) -> Array:
    """The union of polygons as one multipolygon, or one for each group number from 0 up.

    >>> import shapely
    >>> boxes = shapely.box([0, 1, 9], 0, [2, 3, 10], 1)
    >>> shapely.area(dissolve(boxes, [0, 0, 1])).tolist()
    [3.0, 1.0]
    """
    from .union import union_by_group

    shapes = _unmasked(geometries, groups)
    numbers = np.zeros(len(shapes)) if groups is None else as_floats(groups, 0)
    numbers = numbers.astype(np.int64)
    return union_by_group(shapes, numbers, int(numbers.max(initial=0)) + 1, job or Job())
