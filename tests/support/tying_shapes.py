"""Seeded layers whose distances tie exactly, over lines and over whole areas."""

import numpy as np
import shapely
import shapely.ops

from tests.support.mixed_shapes import mixed_shapes


def _lattice(random, count):
    return 10.0 * random.integers(0, 9, (count, 2))


def _points(random):
    return shapely.points(_lattice(random, 25))


def _boxes(random):
    corners = np.unique(_lattice(random, 25), axis=0)
    return shapely.box(*corners.T, *(corners + 10).T)


def _network(random):
    nodes = random.uniform(0, 90, (9, 2))
    pairs = np.array([random.choice(9, 2, replace=False) for _ in range(16)])
    return shapely.linestrings(nodes[pairs])


def _parcels(random):
    seeds = shapely.multipoints(random.uniform(0, 90, (25, 2)))
    parcels = shapely.get_parts(shapely.voronoi_polygons(seeds))
    return parcels[shapely.contains(shapely.box(-20, -20, 110, 110), parcels)]


def _overlapping_lines(random):
    starts = 10.0 * random.integers(0, 4, (20, 2))
    ways = np.array([[1, 0], [0, 1], [1, 1], [2, -1]])[random.integers(4, size=20)]
    ends = starts + 10 * random.integers(1, 4, (20, 1)) * ways
    return shapely.linestrings(np.stack([starts, ends], axis=1))


def _routes(random):
    """Stretches of one crooked road, which start and end between its vertices."""
    road = shapely.LineString(random.uniform(0, 25, (6, 2)).cumsum(axis=0))
    stretches = np.sort(random.uniform(0, road.length, (8, 2)))
    return np.array([shapely.ops.substring(road, *stretch) for stretch in stretches])


KINDS = {
    "mixed": lambda random: mixed_shapes(random.integers(1e6), 24, size=12),
    "points": _points,
    "boxes": _boxes,
    "network": _network,
    "parcels": _parcels,
    "overlapping lines": _overlapping_lines,
    "routes": _routes,
}


def tying_shapes(kind, seed):
    return KINDS[kind](np.random.default_rng(seed))
