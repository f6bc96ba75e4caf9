"""Brings a layer's points and edges from its own map onto the surface that is searched."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from .._arrays import Array, crosses, norms, slices, squares
from ..geodesy.curves import MOST_VERTICES, PROBES, CurveEdges, Curves, TracedCurves, subdivide
from ..geodesy.frame import Frame, Transform, unchanged
from .paths import Paths
from .surfaces import PlanarSurface, Surface

_FOLLOWED_METRES = 1e-3
# On another map an edge is followed to these metres, or this share of its distance from the inputs.
_REPROJECTED_METRES, _REPROJECTED_SHARE = 5e-3, 5e-7
_ROUND_TRIP_METRES = 100
_BLOCK = 1 << 16
_SAMPLED_EDGES = 64


@dataclass(frozen=True)
class Placement:
    """The transforms between a layer's map and a metric's coordinates.

    They take and give (n, 2) arrays, with NaN where a point has no image.
    """

    forward: Transform = unchanged
    """The transform from the layer's map to the plane, or to longitude and latitude."""
    backward: Transform = unchanged
    lap: float = 0.0
    """The width of the world on the layer's map, if that repeats sideways."""
    unit: float = 1.0
    """The metres in one unit of the plane."""
    inputs_bounds: tuple[float, float, float, float] | None = None
    """The inputs' bounds on the plane, if known. Edges far from them need fewer vertices."""

    @classmethod
    def of_frame(cls, frame: Frame) -> Placement:
        return cls(frame.to_lonlat, frame.from_lonlat, frame.world_width)

    def places(self, points: Array, surface: Surface) -> Array:
        """Return the places on the surface of points on the layer's map."""
        with np.errstate(invalid="ignore"):
            return surface.embed(self.forward(points))

    def on_map(self, places: Array, surface: Surface) -> Array:
        """Return places on the layer's map, with NaN for those that it cannot show.

        Far from its area a projection may give a point that stands for some other place, so each is
        checked by a round trip.
        """
        points = self.backward(surface.located(places))
        if self.backward is not unchanged:
            miss = norms(self.places(points, surface) - places) * self.unit
            points[~(miss < _ROUND_TRIP_METRES)] = np.nan
        return points

    def edges(self, paths: Paths, surface: Surface) -> tuple[Array, Array]:
        """Return the edges on the surface, with NaN for those with no place, and their paths.

        They are densified until they follow the straight edges of the layer's map.
        """
        if isinstance(surface, PlanarSurface) and self.forward is unchanged:
            return paths.straight_edges()
        curves = paths.curves
        self._require_room(curves, surface)
        traced = self._traced(curves, surface)
        starts = traced.edges
        edges = np.empty((len(starts), surface.axes, surface.axes))
        for block in slices(len(starts), _BLOCK):
            checkpoint()
            at = starts[block]
            a, b = traced.images[at], traced.images[at + 1]
            bulge = (
                self.places((traced.points[at] + traced.points[at + 1]) / 2, surface) - (a + b) / 2
            )
            edges[block] = np.stack([a, b, bulge][: surface.axes], axis=1)
            # An edge that still jumps has crossed a cut in the other map.
            is_whole = norms(bulge) <= 0.3 * norms(b - a) + 0.02 / self.unit
            edges[block][~is_whole] = np.nan
        return edges, traced.owners[starts]

    def _traced(self, curves: Curves, surface: Surface) -> TracedCurves:
        return subdivide(
            curves,
            lambda points, _: self.places(points, surface),
            lambda edges: self._strays(edges, surface),
        )

    def _require_room(self, curves: Curves, surface: Surface) -> None:
        """Refuse at once, from a sample, edges that tracing would refuse after gigabytes."""
        starts = curves.edges
        if len(starts) < 16 * _SAMPLED_EDGES:
            return
        some = np.random.default_rng(0).choice(starts, _SAMPLED_EDGES)
        ends = curves.edge_ends(some).reshape(-1, 2)
        traced = self._traced(Curves(ends, np.arange(len(ends)) // 2), surface)
        # The longest few may be flukes, and would count many times over.
        added = np.sort(np.bincount(traced.owners) - 2)[:-8].sum() * len(starts) / len(some)
        if added > MOST_VERTICES:
            raise InputError(
                f"Following these long edges on the ground takes about {added:,.0f} vertices, and "
                f"the limit is {MOST_VERTICES:,}. Clip the layer, or use it in parts."
            )

    def _strays(self, edges: CurveEdges, surface: Surface) -> Array:
        """Return which edges must be halved, since they stray or have partly no place."""
        a, b = edges.start_image, edges.end_image
        middle = self.places(edges.at(0.5), surface)
        probes = [self.places(edges.at(share), surface) for share in PROBES]
        is_lost = np.isnan([places[:, 0] for places in (a, b, middle, *probes)])
        is_wrong: Array = is_lost.any(axis=0) & ~is_lost.all(axis=0)
        if isinstance(surface, PlanarSurface):
            step = b - a
            allowed = self._allowed(a, b) * norms(step)
            for away in (places - a for places in (middle, *probes)):
                is_wrong |= np.abs(crosses(away, step)) > allowed
                is_wrong |= norms(away) > 0.9 * norms(step) + 1e-3 / self.unit
            return is_wrong
        bulge = middle - (a + b) / 2
        for t, places in zip(PROBES, probes, strict=True):
            miss = a + t * (b - a) + 4 * t * (1 - t) * bulge - places
            is_wrong |= squares(miss) > _FOLLOWED_METRES**2
        return is_wrong

    def _allowed(self, a: Array, b: Array) -> Array | float:
        """Return how far each reprojected edge from a to b may stray, in the plane's units."""
        least = _REPROJECTED_METRES / self.unit
        if self.inputs_bounds is None:
            return least
        low, high = np.reshape(self.inputs_bounds, (2, 2))
        gaps = np.maximum(np.maximum(low - np.maximum(a, b), np.minimum(a, b) - high), 0)
        return np.maximum(least, _REPROJECTED_SHARE * norms(gaps))
