"""The least distance between two edges, on the plane and on the ellipsoid, in NumPy.

On the ellipsoid, points are metres from its centre, and an edge from a to b is the parabola
a + t (b - a) + 4 t (1 - t) bulge. A geodesic bends no more than a circle of radius b^2 / a and no
less than one of a^2 / b, so by Schur's comparison theorem its chord bounds its length on both
sides: to 20 m at 1,000 km. Only the edges that those bounds leave are measured.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, crosses, dots, join_columns, norms, squares
from .._geometry.overlaps import boxes_of_edges
from ..geodesy import Ellipsoid, Metric
from ..geodesy.cpu import Geodesics

# An edge is followed to a millimetre, so what lies on it may seem to miss it by this much.
TOUCHING_METRES = 2.5e-3
# Points alone need only a margin for rounding. With the wider one, a search would have to measure
# every point within a few millimetres of the nearest.
_ROUNDING_METRES = 2.5e-7
_SAME_POINT_METRES = 1e-8
_NEAR_SHARE_OF_RADIUS = 0.08
_ANY_REACH = 1e150


@dataclass(frozen=True)
class Probes:
    """Point-to-edge distances to measure. The least of a pair of edges' probes is its distance."""

    pairs: Array
    points: Array
    edges: Array
    is_back: Array
    """Whether the point is the target's and the edge the input's, rather than the reverse."""

    @classmethod
    def of_ends(cls, e: Array, f: Array, *more: tuple[Array, Array, Array, Array]) -> Probes:
        """Probe from the ends of each pair of edges to the other edge, and add `more` probes."""
        every, no = np.arange(len(e)), np.zeros(len(e), bool)
        long = np.flatnonzero((e[:, 0] != e[:, 1]).any(axis=1))
        e_long, f_long = e[long], f[long]
        parts = [(every, e[:, 0], f, no), (long, e_long[:, 1], f_long, no[long])]
        parts += [(long, f_long[:, end], e_long, ~no[long]) for end in (0, 1)]
        return cls(*join_columns([*parts, *more]))


class PlanarSurface:
    """The plane. Its edges are (n, 2, 2) arrays of both ends."""

    axes = 2

    def embed(self, points: Array) -> Array:
        """Return the places in space of points in the metric's coordinates."""
        return points

    def located(self, places: Array) -> Array:
        """Return the metric's coordinates of places in space."""
        return places

    def point_edges(self, points: Array) -> Array:
        return np.stack([points, points], axis=1)

    def boxes(self, edges: Array) -> Array:
        return boxes_of_edges(edges)

    def reach(self, distances: Array) -> Array:
        """Return a separation in space which no pair within the distance exceeds."""
        return np.minimum(distances * (1 + 1e-12) + 1e-150, _ANY_REACH)

    def longest(self, separations: Array) -> Array:
        """Return a distance which no pair with that separation in space exceeds."""
        return separations * (1 + 1e-12)

    def probes(self, e: Array, f: Array) -> Probes:
        """Return the probes for pairs of edges: their ends, and any point where they cross."""
        u, v = e[:, 1] - e[:, 0], f[:, 1] - f[:, 0]
        first, second = crosses(v, e[:, 0] - f[:, 0]), crosses(v, e[:, 1] - f[:, 0])
        third, fourth = crosses(u, f[:, 0] - e[:, 0]), crosses(u, f[:, 1] - e[:, 0])
        at = np.flatnonzero(
            (np.sign(first) * np.sign(second) < 0) & (np.sign(third) * np.sign(fourth) < 0)
        )
        # Rounding gives any sides to edges that lie apart on one line.
        low, high = np.maximum(e[at].min(1), f[at].min(1)), np.minimum(e[at].max(1), f[at].max(1))
        at = at[(low <= high).all(axis=1)]
        crossing = e[at, 0] + (first[at] / (first[at] - second[at]))[:, None] * u[at]
        is_back = np.zeros(len(at), bool)
        return Probes.of_ends(e, f, (at, crossing, self.point_edges(crossing), is_back))

    def feet(self, points: Array, edges: Array) -> tuple[Array, Array]:
        """Return the place on each edge that is nearest in space, and how far that is."""
        a, b = edges[:, 0], edges[:, 1]
        step, away = b - a, points - a
        along, whole = dots(away, step), squares(step)
        feet = np.where((along <= 0)[:, None], a, b)
        apart = squares(points - feet)
        at = np.flatnonzero((along > 0) & (along < whole))
        across, inverse = crosses(away[at], step[at]), 1 / whole[at]
        apart[at] = across * across * inverse
        feet[at] = a[at] + (along[at] * inverse)[:, None] * step[at]
        return np.where((apart == 0)[:, None], points, feet), np.sqrt(apart)

    def measure(
        self, points: Array, edges: Array, feet: Array, chords: Array
    ) -> tuple[Array, Array]:
        """Return the nearest place over the surface and its distance, from what `feet` gave."""
        return feet, chords


class EllipsoidSurface:
    """The ellipsoid, with the methods of `PlanarSurface`. Edges are (n, 3, 3): ends and bulge."""

    axes = 3

    def __init__(self, ellipsoid: Ellipsoid, has_edges: bool = True) -> None:
        self.ellipsoid = ellipsoid
        self._margin = TOUCHING_METRES if has_edges else _ROUNDING_METRES
        # These are the greatest and the least diameter of curvature, and (a / b)^2.
        self._flattest = 2 * ellipsoid.a / (1 - ellipsoid.f)
        self._roundest = 2 * ellipsoid.a * (1 - ellipsoid.f) ** 2
        self._stretch = 1 / (1 - ellipsoid.f) ** 2

    def embed(self, points: Array) -> Array:
        return self.ellipsoid.geocentric(*points.T)

    def located(self, places: Array) -> Array:
        x, y, z = places.T
        latitude = np.arctan2(z * self._stretch, np.hypot(x, y))
        return np.degrees(np.column_stack([np.arctan2(y, x), latitude]))

    def point_edges(self, points: Array) -> Array:
        return np.stack([points, points, np.zeros_like(points)], axis=1)

    def boxes(self, edges: Array) -> Array:
        """Bound each parabola by the triangle of its ends and its Bezier control point."""
        a, b = edges[:, 0], edges[:, 1]
        control = (a + b) / 2 + 2 * edges[:, 2]
        low, high = np.minimum(np.minimum(a, b), control), np.maximum(np.maximum(a, b), control)
        return np.hstack([low, -high])

    def reach(self, distances: Array) -> Array:
        angle = np.minimum(distances / self._flattest, 1.5)
        chord = self._flattest * np.sin(angle) * (1 + 1e-12) + 2 * self._margin
        return np.where(angle < 1.5, chord, _ANY_REACH)

    def longest(self, separations: Array) -> Array:
        sine = np.minimum(separations / self._roundest, 0.99)
        arc = self._roundest * np.arcsin(sine) * (1 + 1e-9) + 4 * self._margin
        return np.where(sine < 0.99, arc, 4 * self.ellipsoid.a)

    def probes(self, e: Array, f: Array) -> Probes:
        """Probe the ends, and where curved edges may be nearest, or cross, between their ends.

        The shorter one's offset from the longer is close to c0 + c1 t + c2 t^2, whose turn and
        roots are probed.
        """
        lengths = [squares(edges[:, 1] - edges[:, 0]) for edges in (e, f)]
        pairs = np.flatnonzero(np.minimum(*lengths) > 0)
        is_back = (lengths[0] > lengths[1])[pairs]
        shorter, longer = np.where(
            is_back[:, None, None], [f[pairs], e[pairs]], [e[pairs], f[pairs]]
        )
        c0, middle, end = (
            _offsets(_points_along(shorter, np.full(len(pairs), t)), longer) for t in (0, 0.5, 1)
        )
        c2 = 2 * (c0 + end) - 4 * middle
        c1 = end - c0 - c2
        with np.errstate(all="ignore"):
            turn = -c1 / (2 * c2)
            at = np.flatnonzero((turn > 0) & (turn < 1))
            inner = [(at, turn[at])]
            discriminant = c1 * c1 - 4 * c2 * c0
            q = -(c1 + np.where(c1 < 0, -1, 1) * np.sqrt(discriminant)) / 2
            for root in (c0 / q, q / c2):
                at = np.flatnonzero((discriminant > 0) & (root > -0.1) & (root < 1.1))
                t = root[at]
                slope = c1[at] + 2 * c2[at] * t
                for _ in range(3):
                    step = _offsets(_points_along(shorter[at], t), longer[at]) / slope
                    t = np.fmin(np.fmax(t - step, 0), 1)
                inner.append((at, t))
        more = (
            (pairs[at], _points_along(shorter[at], t), longer[at], is_back[at]) for at, t in inner
        )
        return Probes.of_ends(e, f, *more)

    def feet(self, points: Array, edges: Array) -> tuple[Array, Array]:
        feet = edges[:, 0].copy()
        apart = squares(feet - points)
        for other in (edges[:, 1], _points_along(edges, _foot_parameters(points, edges, 0))):
            is_nearer = (others := squares(other - points)) < apart
            feet[is_nearer], apart = other[is_nearer], np.minimum(apart, others)
        return feet, np.sqrt(apart)

    def measure(
        self, points: Array, edges: Array, feet: Array, chords: Array
    ) -> tuple[Array, Array]:
        is_point = (edges[:, 0] == edges[:, 1]).all(axis=1)
        touches = chords <= np.where(is_point, _SAME_POINT_METRES, TOUCHING_METRES)
        is_far = chords >= _NEAR_SHARE_OF_RADIUS * self.ellipsoid.a
        feet, lengths = np.where(touches[:, None], points, feet), np.zeros(len(points))
        at = ~touches & (is_point | ~is_far)
        lengths[at] = self.lengths(points[at], feet[at], chords[at])
        at = is_far & ~is_point
        feet[at], lengths[at] = self._far_feet(points[at], edges[at])
        return feet, lengths

    def lengths(self, p: Array, q: Array, chords: Array) -> Array:
        """Return the geodesic distances between different places that are these chords apart."""
        with np.errstate(invalid="ignore"):  # Antipodes have no middle, and are far.
            lengths = self._short_arcs(p, q, chords)
        is_far = chords >= _NEAR_SHARE_OF_RADIUS * self.ellipsoid.a
        lengths[is_far] = self._geodesics(p[is_far], q[is_far])
        return lengths

    def _short_arcs(self, p: Array, q: Array, chords: Array) -> Array:
        """Return the arcs over these chords, which are geodesics to a millimetre up to 500 km.

        An arc is 2 r asin(x) with x = chord / 2 r, where r is the radius of the normal section at
        the middle.
        """
        middle, stretch = p + q, self._stretch
        around, up = squares(middle[:, :2]), stretch * middle[:, 2] ** 2
        bend = chords**2 + (stretch - 1) * (q[:, 2] - p[:, 2]) ** 2
        x2 = (bend / (2 * self.ellipsoid.a * chords)) ** 2 * (around + up) / (around + stretch * up)
        return chords * (1 + x2 * (1 / 6 + x2 * (3 / 40 + x2 * (5 / 112))))

    def _geodesics(self, p: Array, q: Array) -> Array:
        if not len(p):
            return np.zeros(0)
        return Geodesics(self.ellipsoid).inverse(*self.located(p).T, *self.located(q).T)[1]

    def _far_feet(self, points: Array, edges: Array) -> tuple[Array, Array]:
        """Return the nearest place on each far edge, and its geodesic distance.

        From afar the distance along a short edge is a parabola, which three geodesics give.
        """
        start, end = (self._geodesics(points, edges[:, end]) for end in (0, 1))
        c2 = 2 * (start + end) - 4 * self._geodesics(
            points, _points_along(edges, np.full(len(points), 0.5))
        )
        feet = np.where((end < start)[:, None], edges[:, 1], edges[:, 0])
        least = np.minimum(start, end)
        at = np.flatnonzero(np.abs(start - end) < c2)
        inner = _points_along(edges[at], (start - end + c2)[at] / (2 * c2[at]))
        lengths = self._geodesics(points[at], inner)
        is_nearer = lengths < least[at]
        feet[at[is_nearer]], least[at[is_nearer]] = inner[is_nearer], lengths[is_nearer]
        return feet, least


Surface = PlanarSurface | EllipsoidSurface


def surface_of(metric: Metric, has_edges: bool = True) -> Surface:
    """Return the metric's surface. Without `has_edges`, the ellipsoid's margins are narrower."""
    return PlanarSurface() if metric.is_planar else EllipsoidSurface(metric.surface, has_edges)


def _points_along(edges: Array, shares: Array) -> Array:
    t = shares[:, None]
    a, b, bulge = edges.swapaxes(0, 1)
    return np.where(t == 1, b, a + t * (b - a) + (4 * t * (1 - t)) * bulge)


def _tangents(edges: Array, shares: Array) -> Array:
    return (edges[:, 1] - edges[:, 0]) + (4 - 8 * shares)[:, None] * edges[:, 2]


def _foot_parameters(points: Array, edges: Array, beyond: float) -> Array:
    """Return the t at which each edge is nearest in space, up to `beyond` past its ends.

    This takes three steps of Newton's method. Where the distance has no minimum, they run to an
    end.
    """
    t = np.full(len(points), 0.5)
    for _ in range(3):
        away, tangent = _points_along(edges, t) - points, _tangents(edges, t)
        speed = squares(tangent)
        curve = np.maximum(speed - 8 * dots(away, edges[:, 2]), 1e-3 * speed + 1e-200)
        t = (t - dots(away, tangent) / curve).clip(-beyond, 1 + beyond)
    return t


def _offsets(points: Array, edges: Array) -> Array:
    """Return how far each point lies to the right of its edge."""
    t = _foot_parameters(points, edges, 1)
    feet = _points_along(edges, t)
    side = np.cross(_tangents(edges, t), feet)
    with np.errstate(invalid="ignore"):
        return dots(points - feet, side) / norms(side)
