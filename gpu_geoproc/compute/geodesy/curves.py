"""Densifying curves until straight edges on a map follow them on the ground."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from .._arrays import Array, offsets_of, slices
from .ellipsoid import Ellipsoid, wrap_longitude
from .frame import Frame

Locate = Callable[[Array, Array], Array]
"""A function from (n, d) curve parameters, and the number of each one's curve, to points."""

MOST_VERTICES = 30_000_000
_MOST_HALVINGS = 40
_BLOCK = 100_000

# An S-shaped edge has no error at its middle, so it is probed on either side. There, one bent
# like a C shows three quarters of its greatest error.
PROBES = (0.25, 0.75)
PROBED_SHARE = 0.7


@dataclass(frozen=True)
class Curves:
    """Polylines laid end to end. `owners` numbers each point's curve, ascending from 0."""

    points: Array
    owners: Array

    @property
    def offsets(self) -> Array:
        return offsets_of(np.bincount(self.owners))

    @property
    def edges(self) -> Array:
        """The indexes of the points at which an edge starts."""
        return np.flatnonzero(self.owners[1:] == self.owners[:-1])

    def edge_ends(self, edges: Array) -> Array:
        """Return both ends of some of the `edges`, with the shape (n, 2, axes)."""
        return self.points.take(np.column_stack([edges, edges + 1]), 0)


@dataclass(frozen=True)
class TracedCurves(Curves):
    """Curves in their parameters, after `subdivide`."""

    images: Array
    """The point that each parameter maps to."""
    unsettled: Array
    """The curve number of each edge that was still wrong after the last halving."""


@dataclass(frozen=True)
class CurveEdges:
    """A batch of edges, with both ends as parameters and as the points that those map to."""

    start: Array
    end: Array
    start_image: Array
    end_image: Array
    owners: Array

    def at(self, share: float) -> Array:
        return self.start + share * (self.end - self.start)


EdgeTest = Callable[[CurveEdges], Array]


def subdivide(
    curves: Curves, image: Locate, is_wrong: EdgeTest, snap: Locate | None = None
) -> TracedCurves:
    """Halve edges, in their parameters, until `is_wrong` accepts them all.

    `image` maps parameters to points, and `snap` may move each new parameter.
    """
    given, owners = curves.points, curves.owners
    images = image(given, owners)
    edge = curves.edges
    for _ in range(_MOST_HALVINGS):
        wrong = [np.zeros(0, bool)]
        for part in slices(len(edge), _BLOCK):
            checkpoint()
            at = edge[part]
            wrong.append(
                is_wrong(
                    CurveEdges(given[at], given[at + 1], images[at], images[at + 1], owners[at])
                )
            )
        edge = edge[np.concatenate(wrong)]
        if not len(edge):
            break
        require_vertices(len(given) + len(edge))
        middle = (given[edge] + given[edge + 1]) / 2
        owner = owners[edge]
        middle = snap(middle, owner) if snap else middle
        given, owners = np.insert(given, edge + 1, middle, 0), np.insert(owners, edge + 1, owner)
        images = np.insert(images, edge + 1, image(middle, owner), 0)
        # Only the two halves of each wrong edge are tested again.
        edge = ((edge + np.arange(len(edge)))[:, None] + [0, 1]).ravel()
    return TracedCurves(given, owners, images, owners[edge])


def refine(
    curves: Curves,
    locate: Locate,
    frame: Frame,
    tolerance: Array,
    *,
    through_seam: bool = False,
    snap: Locate | None = None,
    shown_on: Frame | None = None,
) -> tuple[Curves, Array]:
    """Subdivide until the frame draws each edge within its curve's `tolerance` in metres.

    The result is the curves in longitude and latitude, and a mask of those that the frame cannot
    draw. With `through_seam` an edge may cross the seam, to be cut there later. Curves that will be
    refined again for the frame `shown_on` get the vertices that it needs already.
    """
    failed = np.zeros(len(tolerance), bool)

    def image(given: Array, owners: Array) -> Array:
        lonlat = locate(given, owners)
        on_map = frame.from_lonlat(lonlat)
        if not frame.is_lonlat:
            # A point that the inverse transform does not give back is off the map.
            gap = ground_gap(frame.ellipsoid, lonlat, frame.to_lonlat(on_map))
            on_map[~(gap <= tolerance[owners] / 2)] = np.nan
        return np.hstack([lonlat, on_map])

    def is_wrong(edges: CurveEdges) -> Array:
        step = edges.end_image - edges.start_image
        lost = np.isnan(step[:, 2])
        failed[edges.owners[lost]] = True
        crosses = (np.abs(step[:, :1]) > 180) & (through_seam and frame.has_seam)
        step[:, 0] = wrap_longitude(step[:, 0])
        error = np.zeros(len(step))
        for share in PROBES:
            between = edges.start_image + share * step
            drawn = np.where(crosses, between[:, :2], frame.to_lonlat(between[:, 2:]))
            true = locate(edges.at(share), edges.owners)
            error = np.maximum(error, ground_gap(frame.ellipsoid, true, drawn))
            if shown_on:
                start, end = (
                    shown_on.from_lonlat(e[:, :2]) for e in (edges.start_image, edges.end_image)
                )
                shown = shown_on.to_lonlat(start + share * (end - start))
                if snap:  # The halves of a cut edge bend less than its chord falls short.
                    snapped = locate(snap(edges.at(share), edges.owners), edges.owners)
                    shown = np.where(crosses, snapped, shown)
                error = np.fmax(error, ground_gap(frame.ellipsoid, between[:, :2], shown))
        return ~lost & ~(error <= PROBED_SHARE * tolerance[edges.owners])

    traced = subdivide(curves, image, is_wrong, snap)
    failed[traced.unsettled] = True
    return Curves(traced.images[:, :2], traced.owners), failed


def ground_gap(ellipsoid: Ellipsoid, first: Array, second: Array) -> Array:
    """Estimate the metres between close (n, 2) longitudes and latitudes, never much too low."""
    lat1, lat2 = np.radians(first[:, 1]), np.radians(second[:, 1])
    east = 2 * np.sin(np.radians(first[:, 0] - second[:, 0]) / 2)
    return ellipsoid.a * np.sqrt((lat1 - lat2) ** 2 + np.abs(np.cos(lat1) * np.cos(lat2)) * east**2)


def require_vertices(count: float) -> None:
    if count > MOST_VERTICES:
        raise InputError(
            f"Drawing this true to the ground takes over {MOST_VERTICES:,} vertices at once. "
            "Use a larger distance or fewer segments, or split the longest features first."
        )
