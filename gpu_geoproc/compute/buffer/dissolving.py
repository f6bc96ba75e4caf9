"""Dissolves polygons with the union kernel, as a tree of merges along a Z-order curve.

There are two such trees, since the kernel and GEOS pay for different things. Here the shapes stay
in WKB from round to round, and a merge takes all of its run at once, whether they touch or not.
GEOS takes four times as long that way on buildings, so it has the tree of `geos_dissolving.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.job import Job
from ...runtime.kernels import device
from ...runtime.work import Piece, Work
from .._arrays import Array, morton_order, weighted_slices
from .._geometry import polygons
from .._geometry.survey import survey
from ..wkb import MULTIPOLYGON, POLYGON, Wkb, header
from .overlay_limits import refuse_costly_union
from .overlays import KernelOverlays, merged_by_group

_MOST_PIECE_BYTES = 2 << 20
_SECONDS_SAVED_PER_BYTE = 1.5e-7
_EMPTY = header(MULTIPOLYGON, 0)


@dataclass(frozen=True)
class MergeRuns(Piece):
    """Runs of consecutive multipolygons, each of which is to become one union."""

    polygons: Wkb
    offsets: Array
    """Run i holds the polygons from offsets[i] up to offsets[i + 1]."""
    memory: float
    """The bytes of scratch memory that the kernel may use."""

    @property
    def size(self) -> float:
        return len(self.polygons.data)


class KernelMergeSolver:
    def __init__(self, _: None) -> None:
        self._host = device.current()

    def __call__(self, runs: MergeRuns) -> Wkb:
        return KernelOverlays(self._host, runs.memory).merged(runs.polygons, runs.offsets)


def has_kernels_for(size: int, job: Job) -> bool:
    """Return whether the union kernel is there to dissolve polygons of so many bytes."""
    return job.has_kernels(size * _SECONDS_SAVED_PER_BYTE / job.threads)


def as_proved_multipolygons(shapes: Wkb, job: Job) -> Wkb | None:
    """Return flat polygons as multipolygons with their boxes, if a kernel proves them all valid."""
    codes, host = shapes.codes(), job.kernels_if_built()
    if not (host and len(shapes) and np.isin(codes, (POLYGON, MULTIPOLYGON)).all()):
        return None
    with device.using(host):
        found = survey(shapes, np.ones(len(shapes), bool), job.piece_memory)
    if not found.kinds.all():
        return None
    return replace(shapes.as_multi(np.flatnonzero(codes == POLYGON)), known_boxes=found.boxes.T)


def dissolved(shapes: Wkb, groups: Array, count: int, job: Job) -> Wkb:
    """Return the union of the valid multipolygons of each of `count` groups."""
    if not has_kernels_for(len(shapes.data), job):
        from .geos_dissolving import union_by_group

        unions = union_by_group(polygons.from_wkb(shapes), groups, count, job)
        return polygons.to_multipolygon_wkb(unions)

    refuse_costly_union(groups, lambda rows: polygons.from_wkb(shapes[rows]))
    if (boxes := shapes.known_boxes) is None:
        boxes = polygons.boxes_of(polygons.from_wkb(shapes))
    rows = np.flatnonzero(~np.isnan(boxes[0]))
    rows = rows[morton_order((boxes[::2] + boxes[1::2]).T[rows])]
    rows = rows[np.argsort(groups[rows], kind="stable")]
    done = 0.0
    work: Work[MergeRuns, Wkb] = Work(None, KernelMergeSolver, compiled=KernelMergeSolver, queue=4)

    def merge(shapes: Wkb, runs: Array) -> Wkb:
        nonlocal done
        pieces = _pieces(shapes, runs, job)
        start = done
        done += 0.4 * (1 - done)  # The first round does the most work.
        with job.stage(start, done):
            return Wkb.join([merged for _, merged in solver.run(pieces, len(shapes.data))])

    with job.resident(work) as solver:
        shapes, groups = merged_by_group(shapes[rows], groups[rows], merge)
    places = np.full(count, len(groups))
    places[groups] = np.arange(len(groups))
    empty = Wkb(
        np.array([0, len(_EMPTY)]), np.frombuffer(_EMPTY, np.uint8), np.full((4, 1), np.nan)
    )
    return Wkb.join([shapes, empty])[places]


def _pieces(shapes: Wkb, runs: Array, job: Job) -> Iterator[MergeRuns]:
    threads = min(job.threads, len(runs) - 1)
    # Eight pieces even out a few threads. With many threads, more pieces only queue for the GIL.
    limit = min(_MOST_PIECE_BYTES, len(shapes.data) / max(threads, 8))
    for part in weighted_slices(np.diff(shapes.offsets[runs]), limit):
        offsets = runs[part.start : part.stop + 1]
        yield MergeRuns(
            shapes[offsets[0] : offsets[-1]], offsets - offsets[0], job.memory / 2 / threads
        )
