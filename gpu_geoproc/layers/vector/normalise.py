"""The door for geometry: every type that QGIS holds becomes one that GEOS and the kernels take."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np
from qgis.core import Qgis, QgsAbstractGeometry, QgsWkbTypes

from ...compute._arrays import Array
from ...compute._geometry.survey import survey
from ...compute.wkb import LINESTRING, MULTIPOLYGON, Wkb
from ...runtime.job import Job
from ...runtime.kernels import device
from . import surfaces
from .columns import Batch
from .geometry import to_qgis, to_shapely

_MOST_SCRATCH = 64 << 20
_LONGEST_POINT = 37  # Bytes, with Z and M.


class DamagedRowError(Exception):
    """The row of this number holds bytes that are no geometry."""


@dataclass(frozen=True)
class NormalisedGeometries:
    geometries: Wkb
    """Points, lines, polygons and collections of them, without empty parts or rings. It is the
    very column that was given, if no row had to change."""
    is_empty: Array
    """The rows that have no geometry, or an empty one."""
    faults: dict[int, str]
    """What is wrong with each invalid row."""
    collapsed: int = 0
    """How many of the invalid rows have nothing left that can be used."""


def with_proofs(batches: Iterator[Batch], job: Job) -> Iterator[tuple[Batch, Array]]:
    """Each batch with the rows that a kernel proves valid. Another thread proves the next one's
    meanwhile.
    """
    ahead: tuple[Batch, Future[Array]] | None = None
    for batch in chain(batches, [None]):
        with job.timing("reading"):
            proved = ahead and (ahead[0], ahead[1].result())
        if batch is not None:
            # The thread ends by itself, since a caller who fails leaves this generator suspended.
            thread = ThreadPoolExecutor(1, "gpu_geoproc-checking")
            ahead = batch, thread.submit(_is_plainly_valid, batch.geometries, job)
            thread.shutdown(wait=False)
        if proved:
            yield proved


def normalised(geometries: Wkb, is_proved: Array) -> NormalisedGeometries:
    """Plain points, and rows that are proved valid, never need Shapely."""
    if is_proved.all():
        return NormalisedGeometries(geometries, ~is_proved, {})
    records = geometries.plain_points
    if records is not None and np.isfinite(records["x"]).all() and np.isfinite(records["y"]).all():
        return NormalisedGeometries(geometries, np.zeros(len(records), bool), {})
    geometries = straightened(geometries)
    xyz, is_other = geometries.points()
    is_empty = np.isnan(xyz[:, 0]) & np.isnan(xyz[:, 1]) & ~is_other
    is_lost = ~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1])) & ~is_empty & ~is_other
    faults = dict.fromkeys(np.flatnonzero(is_lost).tolist(), "a coordinate is not a finite number")
    if is_lost.any():
        geometries = geometries[np.flatnonzero(~is_lost)].spread(~is_lost)
    is_other = is_other & ~is_proved
    if not is_other.any():
        return NormalisedGeometries(geometries, is_empty, faults)
    import shapely

    from ...compute._geometry.tidy import DamagedWkbError, tidied, untidy_rows
    from ...compute._geometry.validity import faults_of

    shapes = np.full(len(geometries), None)
    shapes[is_other] = to_shapely(geometries[np.flatnonzero(is_other)])
    is_empty |= shapely.is_empty(shapes)
    others = np.flatnonzero(is_other)
    reasons = {int(others[at]): reason for at, reason in faults_of(shapes[others]).items()}
    is_doubtful = is_other & is_empty
    is_doubtful[list(reasons)] = True
    doubtful = np.union1d(untidy_rows(shapes), np.flatnonzero(is_doubtful))
    if not len(doubtful):
        return NormalisedGeometries(geometries, is_empty, faults)
    blobs, collapsed = geometries.to_bytes(), 0
    for row in doubtful.tolist():
        try:
            blobs[row] = blob = tidied(blobs[row] or b"")
        except DamagedWkbError:
            raise DamagedRowError(row) from None
        if surfaces.is_made_of_faces(tidy := shapely.from_wkb(blob)):
            blobs[row] = surfaces.footprint(blob)
        elif row in reasons:
            faults[row] = reasons[row]
            collapsed += tidy.is_empty
    return NormalisedGeometries(
        Wkb.from_bytes(blobs), is_empty, dict(sorted(faults.items())), collapsed
    )


def without_empty_parts(geometries: Wkb) -> Wkb:
    """Return stored geometries without the empty parts on which QGIS's conversions crash."""
    from ...compute._geometry.tidy import tidied

    blobs = geometries.to_bytes()
    for row in np.flatnonzero(np.isin(geometries.types(), range(LINESTRING, MULTIPOLYGON + 1))):
        blobs[row] = tidied(blobs[row] or b"")
    return Wkb.from_bytes(blobs)


def _is_plainly_valid(geometries: Wkb, job: Job) -> Array:
    wanted = geometries.sizes > _LONGEST_POINT
    if not (host := wanted.any() and job.kernels_at_hand()):
        return np.zeros(len(wanted), bool)
    with device.using(host):
        return survey(geometries, wanted, min(job.memory / 8, _MOST_SCRATCH)).kinds > 0


def straightened(geometries: Wkb) -> Wkb:
    rows = np.flatnonzero(geometries.types() > MULTIPOLYGON)
    if not len(rows):
        return geometries
    blobs = geometries.to_bytes()
    for row in rows:
        shape = to_qgis(blobs[row])  # It owns what constGet gives.
        blobs[row] = None if shape.isNull() else _linear(shape.constGet())
    return Wkb.from_bytes(blobs)


def _linear(shape: QgsAbstractGeometry) -> bytes:
    """Arcs become segments as in QGIS's own GEOS calls, and a surface the ground that it covers."""
    kind = QgsWkbTypes.flatType(shape.wkbType())
    if kind == Qgis.WkbType.GeometryCollection:
        parts = [_linear(shape.geometryN(n)) for n in range(shape.numGeometries())]
        return b"".join([shape.asWkb().data()[:9], *parts])
    if int(kind) in surfaces.TYPES:
        return surfaces.footprint(shape.asWkb().data())
    return bytes(shape.segmentize().asWkb().data())
