"""Turns every geometry type that QGIS holds into one that GEOS and the kernels can take."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np
from qgis.core import Qgis, QgsAbstractGeometry, QgsGeometryCollection, QgsWkbTypes

from ...compute._arrays import Array
from ...compute._geometry.survey import survey
from ...compute.wkb import LINESTRING, MULTIPOLYGON, Wkb
from ...runtime.job import Job
from ...runtime.kernels import device
from . import surfaces
from .batch import Batch
from .geometry import tidied_wkb, to_qgis, to_shapely, with_edited_rows

_MOST_SCRATCH = 64 << 20
_LONGEST_POINT = 37  # Bytes, with Z and M.


class DamagedRowError(Exception):
    """A row's WKB cannot be parsed. The argument is the row's number in its batch."""


@dataclass(frozen=True)
class NormalisedGeometries:
    geometries: Wkb
    """Points, lines, polygons and collections of them, without empty parts or rings. This is the
    same object that was given, if no row had to change."""
    is_empty: Array
    """A mask of the rows that have no geometry, or an empty one."""
    faults: dict[int, str]
    """The reason why each invalid row is invalid, by its number."""
    collapsed: int = 0
    """The number of invalid rows that have nothing left that can be used."""


def with_validity_masks(batches: Iterator[Batch], job: Job) -> Iterator[tuple[Batch, Array]]:
    """Yield each batch with a mask of the rows that a kernel proves valid.

    Another thread checks the next batch meanwhile.
    """
    ahead: tuple[Batch, Future[Array]] | None = None
    for batch in chain(batches, [None]):
        with job.timing("reading"):
            proved = (ahead[0], ahead[1].result()) if ahead else None
        if batch is not None:
            # The thread ends by itself, since a caller who fails leaves this generator suspended.
            thread = ThreadPoolExecutor(1, "gpu_geoproc-checking")
            ahead = batch, thread.submit(_is_plainly_valid, batch.geometries, job)
            thread.shutdown(wait=False)
        if proved:
            yield proved


def normalised(geometries: Wkb, is_proved: Array) -> NormalisedGeometries:
    """Straighten curves, drop empty parts, and find the rows that are empty or invalid.

    Plain points, and rows that are already proved valid, never need Shapely.
    """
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
    from ...compute._geometry.validity import validity_faults

    shapes = np.full(len(geometries), None)
    shapes[is_other] = to_shapely(geometries[np.flatnonzero(is_other)])
    is_empty |= shapely.is_empty(shapes)
    others = np.flatnonzero(is_other)
    reasons = {int(others[at]): reason for at, reason in validity_faults(shapes[others]).items()}
    is_doubtful = is_other & is_empty
    is_doubtful[list(reasons)] = True
    doubtful = np.union1d(untidy_rows(shapes), np.flatnonzero(is_doubtful))
    if not len(doubtful):
        return NormalisedGeometries(geometries, is_empty, faults)
    blobs = geometries.to_bytes()
    collapsed = 0
    for row in doubtful.tolist():
        try:
            blobs[row] = blob = tidied(blobs[row] or b"")
        except DamagedWkbError:
            raise DamagedRowError(row) from None
        if surfaces.is_made_of_faces(tidy := shapely.from_wkb(blob)):
            blobs[row] = surfaces.footprint(blob)
        elif row in reasons:
            faults[row] = reasons[row]
            if tidy.is_empty:
                collapsed += 1
    return NormalisedGeometries(
        Wkb.from_bytes(blobs), is_empty, dict(sorted(faults.items())), collapsed
    )


def without_empty_parts(geometries: Wkb) -> Wkb:
    """Return stored geometries without the empty parts on which QGIS's conversions crash."""
    has_parts = np.isin(geometries.types(), range(LINESTRING, MULTIPOLYGON + 1))
    return with_edited_rows(geometries, has_parts, tidied_wkb)


def _is_plainly_valid(geometries: Wkb, job: Job) -> Array:
    """Return a mask of the lines and polygons that the compiled kernel, if any, proves valid."""
    wanted = geometries.sizes > _LONGEST_POINT
    host = job.kernels_if_built() if wanted.any() else None
    if not host:
        return np.zeros(len(wanted), bool)
    with device.using(host):
        return survey(geometries, wanted, min(job.memory / 8, _MOST_SCRATCH)).kinds > 0


def straightened(geometries: Wkb) -> Wkb:
    """Return the geometries with arcs as segments, and 3-D surfaces as their footprints."""

    def straighten(blob: bytes) -> bytes | None:
        shape = to_qgis(blob)  # It must outlive the pointer that constGet gives.
        return None if shape.isNull() else _linear(shape.constGet())

    return with_edited_rows(geometries, geometries.types() > MULTIPOLYGON, straighten)


def _linear(shape: QgsAbstractGeometry) -> bytes:
    """Return WKB in which arcs are segments, as in QGIS's own GEOS calls.

    A surface becomes the ground that it covers.
    """
    kind = QgsWkbTypes.flatType(shape.wkbType())
    # Multipolygons and the like are subclasses, and need no recursion.
    if isinstance(shape, QgsGeometryCollection) and kind == Qgis.WkbType.GeometryCollection:
        parts = [_linear(shape.geometryN(n)) for n in range(shape.numGeometries())]
        return b"".join([shape.asWkb().data()[:9], *parts])
    if int(kind) in surfaces.TYPES:
        return surfaces.footprint(shape.asWkb().data())
    return bytes(shape.segmentize().asWkb().data())
