"""The vertices that lines share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, as_sort_keys, is_run_start, norms, owners_of, slices
from .._edge_search.paths import Paths
from .._point_search import kd_trees
from .._point_search.stacks import distinct
from ..geodesy import Metric

_PAIRS_AT_ONCE = 200_000
_ENDS_AT_ONCE = 256
_CHORD_METRES = 300  # Up to this length, a chord is within 1e-10 of its geodesic.


class RoadVertices:
    """The points of the road lines, and the shared vertices at which lines join.

    `points` has no repeats in a row. For each point, `numbers` has its vertex, `paths` and `roads`
    its path and road, `along` the metres along its path, and `run` those along all paths laid end
    to end. `neighbours` and `is_junction` have an entry for each vertex.
    """

    def __init__(self, paths: Paths, located: Array, metric: Metric, tolerance: float) -> None:
        self._metric = metric
        owners = owners_of(paths.sizes)
        places = paths.points + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        if not metric.is_planar:  # A road that is cut at the antimeridian goes on beyond it.
            places[np.abs(located[:, 0]) == 180, 0] = np.inf
        _, firsts, numbers = np.unique(as_sort_keys(places), return_index=True, return_inverse=True)
        self._in_metres = self.embedded(located[firsts])
        self._unjoined = numbers, owners
        if tolerance:
            numbers = self._with_ends_joined(numbers, owners, tolerance)
        self.joined = len(firsts) - np.count_nonzero(np.bincount(numbers))
        """The number of ends that the tolerance has joined to a vertex."""

        is_new = is_run_start(numbers) | is_run_start(owners)
        is_new &= np.bincount(owners[is_new], minlength=len(paths.sizes))[owners] > 1
        self.numbers, self.paths = numbers[is_new], owners[is_new]
        self.points, self.located = paths.points[is_new], located[is_new]
        self.roads = paths.rows[self.paths]

        is_first = is_run_start(self.paths)
        steps = np.zeros(len(is_first))
        self.in_metres = self._in_metres.take(self._unjoined[0][is_new], 0)
        """The points in Cartesian coordinates, in which short distances are metres."""
        steps[1:] = np.where(is_first[1:], 0, norms(np.diff(self.in_metres, axis=0)))
        if not metric.is_planar:
            long = np.flatnonzero(steps > _CHORD_METRES)
            steps[long] = metric.distance(*self.located[long - 1].T, *self.located[long].T)
        self.run = np.cumsum(steps)
        self.along = self.run - self.run[is_first][np.cumsum(is_first) - 1]
        self.neighbours = _neighbours(self.numbers, self.paths, len(firsts))
        # Two lines that run together, as the halves of a street may, do not meet at every bend.
        self.is_junction = self.neighbours > 2
        self.is_junction[self.numbers[is_first | np.roll(is_first, -1)]] = True

    def embedded(self, located: Array) -> Array:
        """Return Cartesian coordinates in which short distances are metres."""
        metric = self._metric
        if metric.is_planar:
            return located * metric.unit
        return metric.surface.geocentric(*located.T)

    def _with_ends_joined(self, numbers: Array, owners: Array, tolerance: float) -> Array:
        """Renumber the vertices so that each end joins the nearest vertex within the tolerance.

        An end does not join its own line, unless that closes a ring.
        """
        from scipy.sparse import coo_matrix
        from scipy.sparse.csgraph import connected_components

        count = len(self._in_metres)
        is_first = is_run_start(owners)
        is_end = is_first | np.roll(is_first, -1)
        ends, paths = numbers[is_end], owners[is_end]
        own = np.sort(owners * count + numbers)
        sizes = np.bincount(owners)

        def may_join(rows: Array, others: Array) -> Array:
            is_own = _is_among(paths[rows] * count + others, own)
            # A ring's two ends may join, if there is more of it than the gap.
            return ~is_own | ((others == ends[rows ^ 1]) & (sizes[paths[rows]] > 3))

        nearest = _nearest_allowed(self._in_metres, ends, tolerance, may_join)
        joins = ends[nearest < count], nearest[nearest < count]
        graph = coo_matrix((np.ones(len(joins[0])), joins), (count, count))
        groups = connected_components(graph, directed=False)[1]
        leaders = np.unique(groups, return_index=True)[1]
        return leaders[groups][numbers]

    def numbers_with(self, tolerance: float) -> Array:
        """Return what each vertex's number would become with a greater tolerance."""
        numbers, owners = self._unjoined
        table = np.arange(len(self._in_metres))
        table[numbers] = self._with_ends_joined(numbers, owners, tolerance)
        return table

    def nearest(self, located: Array, among: Array) -> tuple[Array, Array]:
        """Return the vertex nearest to each place, and the metres to it.

        Only the points in the mask `among` count.
        """
        if not len(located):
            return np.zeros(0, np.int64), np.zeros(0)
        from scipy.spatial import KDTree

        numbers = np.unique(self.numbers[among])
        metres, rows = kd_trees.query(KDTree(self._in_metres[numbers]), self.embedded(located), 1)
        return numbers[rows], metres

    def near_misses(self, metres: float, map_units: float) -> Array:
        """Return the points at which a line ends, joining nothing, close to another line.

        `metres` and `map_units` are the same distance, on the ground and on the map.
        """
        import shapely

        lengths = np.zeros(self.paths[-1] + 1)
        lengths[self.paths] = self.along
        is_loose = (self.neighbours[self.numbers] == 1) & (lengths[self.paths] > metres)
        if not len(loose := np.flatnonzero(is_loose)):
            return loose
        indices = np.unique(self.paths, return_inverse=True)[1]
        # Lines that are drawn over each other share their ends, which are then searched once.
        firsts, spots = distinct(np.column_stack([self.points[loose], self.numbers[loose]]))
        ends, numbers = self.points[loose[firsts]], self.numbers[loose[firsts]]
        lines = shapely.linestrings(self.points, indices=indices)
        boxes = np.asarray(shapely.box(*(ends - map_units).T, *(ends + map_units).T))
        count = len(self.neighbours)
        tree = shapely.STRtree(lines)
        own = np.sort(indices.astype(np.int64) * count + self.numbers)

        def is_apart(rows: Array, others: Array) -> Array:
            return ~_is_among(others.astype(np.int64) * count + numbers[rows], own)

        def is_apart_from_end(rows: Array, others: Array) -> Array:
            return is_apart(rows, indices[loose[firsts.take(others, mode="clip")]])

        # Where ends crowd, each box meets many lines, and a neighbouring end settles it sooner.
        every = np.arange(len(ends))
        is_near = _nearest_allowed(ends, every, map_units, is_apart_from_end) < len(ends)
        unsettled = every[~is_near]
        for part in slices(len(unsettled), _ENDS_AT_ONCE):
            checkpoint()
            rows, others = tree.query(boxes[unsettled[part]], "intersects")
            rows = unsettled[part][rows]
            is_near[rows[is_apart(rows, others)]] = True
        # A stub that ends just past its own junction is no miss.
        is_stub = self._to_junction(loose) <= 1.5 * metres
        return loose[is_near[spots] & ~is_stub]

    def _to_junction(self, points: Array) -> Array:
        """Return the metres from lines' ends to the next junction on them."""
        nodes = np.flatnonzero(self.is_junction[self.numbers])
        at = np.searchsorted(nodes, points).clip(0, len(nodes) - 1)
        others = nodes[np.where(self.along[points] == 0, at + 1, at - 1).clip(0, len(nodes) - 1)]
        return np.abs(self.run[others] - self.run[points])


def _is_among(keys: Array, ordered: Array) -> Array:
    """Test keys for membership of a sorted array. `np.isin` would sort it again at every call."""
    return ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys


def _nearest_allowed(
    points: Array, asked: Array, limit: float, is_allowed: Callable[[Array, Array], Array]
) -> Array:
    """Find the nearest allowed point within the limit, for each of the `asked` points.

    The result is len(points) where there is none. The lowest index wins a tie.

    A few neighbours are fetched, and more only where those do not settle it. Listing all within the
    limit would take the square of their number where they crowd.
    """
    from scipy.spatial import KDTree

    tree = KDTree(points)
    none = len(points)
    nearest = np.full(len(asked), none)
    todo = np.arange(len(asked))
    width = 3
    while len(todo):
        unsettled = []
        for block in slices(len(todo), _PAIRS_AT_ONCE / width):
            rows = todo[block]
            apart, others = kd_trees.query(tree, points[asked[rows]], width, 1.01 * limit + 1e-100)
            allowed = np.where((apart <= limit) & is_allowed(rows[:, None], others), apart, np.inf)
            least = allowed.min(axis=1)
            wins = np.isfinite(allowed) & (allowed == least[:, None])
            nearest[rows] = np.where(wins, others, none).min(axis=1)
            unsettled.append(rows[apart[:, -1] <= np.minimum(least, limit)])
        todo = np.concatenate(unsettled)
        width *= 4
    return nearest


def _neighbours(numbers: Array, paths: Array, count: int) -> Array:
    """Count, for each vertex, the others that an edge joins it to."""
    pairs = np.sort([numbers[:-1], numbers[1:]], axis=0)[:, np.diff(paths) == 0].astype(np.int64)
    edges = np.sort(pairs[0] * count + pairs[1])
    edges = edges[is_run_start(edges)]
    return np.bincount(np.concatenate(np.divmod(edges, max(count, 1))), minlength=count)
