"""Buffers whole features by kernel, on a GPU or on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...runtime.kernels import device
from ...runtime.native import library
from .._arrays import Array
from .._geometry.scratch import PartialResults
from .._geometry.survey import survey
from ..wkb import LINESTRING, MULTIPOINT, MULTIPOLYGON, POINT, POLYGON, Wkb, scatter
from .local_planes import farthest_reach, local_planes
from .outlines import TRUE_CURVES, OutlineInputs, OutlineResults, launch_outlines
from .pieces import BufferTask, Shapes
from .sides import launch_sides

if TYPE_CHECKING:
    from .overlays import Overlays

# The kernel is quick on a feature of fewer bytes of WKB than this, whatever its shape.
_LONG_BYTES = 64_000


class KernelBuffers:
    """The part of a `BufferSolver` that uses the outline, validity and overlay kernels."""

    def __init__(self, task: BufferTask) -> None:
        self._options = task.options
        self._memory = task.memory

    def overlays(self) -> Overlays:
        """Return the kernel's overlays if the CPU has the compiled library, or else GEOS's."""
        from .overlays import KernelOverlays, Overlays

        host = library.if_built()
        return KernelOverlays(host, self._memory) if host else Overlays()

    def prove_valid(self, geometries: Wkb, wanted: Array) -> Array:
        """Return a mask of the wanted rows that are certainly valid."""
        return survey(geometries, wanted, self._memory).kinds != 0

    def buffers(
        self, shapes: Shapes, remaining: Array, is_invalid: Array
    ) -> Iterator[tuple[Array, Wkb]]:
        """Yield the rows that the kernel could buffer, with their buffers, target by target.

        `remaining` masks the rows to try. The caller clears the yielded rows in it before it asks
        for more.
        """
        options = self._options
        if options.mitre_limit < 1 or not remaining.any():
            return
        if options.is_one_sided:
            if options.frame is None and (host := library.if_built()):
                with device.using(host):
                    made = self._sides(shapes, remaining & ~is_invalid)
                yield made
            return
        frame = options.frame
        if frame and np.abs(shapes.distances[remaining]).min() > farthest_reach(frame):
            return
        shapes = replace(shapes, geometries=_in_z_order(shapes.geometries))
        yield self._on_this_target(shapes, remaining, is_invalid)
        # What is too long for one thread of a GPU is quick for a core.
        if device.warp() > 1 and remaining.any() and (host := library.if_built()):
            with device.using(host):
                made = self._on_this_target(shapes, remaining, is_invalid)
            yield made

    def _sides(self, shapes: Shapes, remaining: Array) -> tuple[Array, Wkb]:
        """Run the CPU's kernel for one side of lines, and return its rows and their buffers."""
        lines, distances = shapes.geometries, shapes.distances
        wanted = remaining & (distances != 0)
        wanted &= ~self._are_tangled(lines, np.abs(distances), None, wanted)
        made = launch_sides(lines, distances, wanted, self._options, self._memory)
        return made.rows, made.polygons

    def _on_this_target(
        self, shapes: Shapes, remaining: Array, is_invalid: Array
    ) -> tuple[Array, Wkb]:
        """Run the outline kernel on the current target, and return its rows and their buffers."""
        from . import dialects

        options, geometries, distances = self._options, shapes.geometries, shapes.distances
        wanted = remaining & (distances != 0)
        planes = None
        if options.frame or options.side == "outside":
            # The kernel takes only lines and polygons that are proved valid. Other shapes may need
            # mending, and a point's circle must be more exact than a local plane allows.
            found = survey(geometries, wanted, self._memory)
            wanted = found.kinds >= LINESTRING
        if options.frame:
            rows = np.flatnonzero(wanted)
            planes = np.zeros((len(wanted), 10))
            reach = options.farthest_corner * np.abs(distances[rows])
            planes[rows], wanted[rows] = local_planes(found.boxes[rows], reach, options.frame)
        dialect = TRUE_CURVES if options.frame else dialects.installed_dialect()
        if dialect is None:
            return np.zeros(0, np.int64), Wkb.join([])
        segments = options.segments_for(distances)
        if options.tolerance and not options.frame:
            kinds = geometries.types()
            segments = options.geos_segments(distances, ~np.isin(kinds, (POINT, MULTIPOINT)))
            wanted = wanted & (kinds <= MULTIPOLYGON)  # A collection may have corners or not.
        features = OutlineInputs(geometries, distances, segments, planes)
        wanted = wanted & ~self._are_tangled(geometries, distances, planes, wanted)
        made = launch_outlines(features, wanted, options, dialect, self._memory)
        buffers = made.polygons if options.frame else self._corrected(made, shapes, is_invalid)
        if options.side == "outside":
            has_area = found.kinds[made.rows] == POLYGON
            return made.rows, self._outside(PartialResults(made.rows, buffers), shapes, has_area)
        return made.rows, buffers

    def _corrected(self, made: OutlineResults, shapes: Shapes, is_invalid: Array) -> Wkb:
        """Return the kernel's planar buffers, with the faults of GEOS's rules corrected.

        Only the buffers that the kernel marks as risky, and those of invalid features, need
        Shapely.
        """
        from .._geometry import polygons, tidy
        from . import geos_faults

        asked = np.flatnonzero(made.is_risky | is_invalid[made.rows])
        if not len(asked):
            return made.polygons
        rows = made.rows[asked]
        before = polygons.from_wkb(made.polygons[asked])
        features, distances = tidy.readable(shapes.geometries[rows]), shapes.distances[rows]
        with polygons.geos_failure_explained("The geometries cannot be buffered"):
            after = geos_faults.corrected_buffers(
                features, distances, is_invalid[rows], before, self._options
            )
        is_new = np.array([new is not old for new, old in zip(after, before, strict=True)])
        if not is_new.any():
            return made.polygons
        kept = np.delete(np.arange(len(made.rows)), asked[is_new])
        changed = asked[is_new], polygons.to_multipolygon_wkb(after[is_new])
        return scatter(len(made.rows), [(kept, made.polygons[kept]), changed])

    def _are_tangled(
        self, geometries: Wkb, distances: Array, planes: Array | None, wanted: Array
    ) -> Array:
        """Return a mask of the long features whose offset curves cross too often for the kernel.

        The kernel gives up on such a tangle by itself, but on a long one only after seconds that
        cannot be cancelled.
        """
        import shapely

        from .._geometry.polygons import from_wkb
        from . import tangles

        is_tangled = np.zeros(len(wanted), bool)
        for row in np.flatnonzero(wanted & (geometries.sizes > _LONG_BYTES)):
            this = slice(row, row + 1)
            shape = from_wkb(geometries[this])
            if planes is not None:
                to_metres = planes[row, 2:6].reshape(2, 2)
                shape = shapely.set_coordinates(shape, shapely.get_coordinates(shape) @ to_metres.T)
            is_tangled[this] = tangles.are_tangled(
                shape, distances[this], self._options, tangles.MOST_FOR_KERNEL
            )
        return is_tangled

    def _outside(self, made: PartialResults, shapes: Shapes, has_area: Array) -> Wkb:
        """Return the bands between polygons and their buffers. Other buffers stay whole."""
        areas, lines = np.flatnonzero(has_area), np.flatnonzero(~has_area)
        both = Wkb.join([made.polygons[areas], shapes.geometries[made.rows[areas]]])
        grows = shapes.distances[made.rows[areas]] > 0
        buffer_rows, input_rows = np.arange(2 * len(areas)).reshape(2, len(areas))
        larger = both[np.where(grows, buffer_rows, input_rows)]
        smaller = both[np.where(grows, input_rows, buffer_rows)]
        bands = self.overlays().differences(larger, smaller)
        return scatter(len(has_area), [(areas, bands), (lines, made.polygons[lines])])


def _in_z_order(geometries: Wkb) -> Wkb:
    """Sort the parts and holes of each long geometry along a Z-order curve.

    The kernel indexes edges in their given order. With thousands of parts or holes that lie
    scattered, it would compare nearly all pairs.
    """
    is_long = geometries.sizes > _LONG_BYTES
    if not is_long.any():
        return geometries
    from .._geometry import polygons

    long, short = np.flatnonzero(is_long), np.flatnonzero(~is_long)
    shapes = [polygons.with_parts_in_z_order(s) for s in polygons.from_wkb(geometries[long])]
    ordered = polygons.to_wkb(np.array(shapes))
    return scatter(len(geometries), [(long, ordered), (short, geometries[short])])
