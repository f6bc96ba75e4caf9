"""What zones promise, checked against distances that are found some other way."""

import numpy as np
import shapely

from tests.support.answers import WGS84


def edges_of(shapes):
    rings = shapely.get_rings(shapely.get_parts(shapes))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[np.diff(ring) == 0]


def assert_coverage(zones):
    """Valid, without overlap, and with no edge that ends on another's middle."""
    assert shapely.is_valid(zones).all()
    # Shapely 2.0.0 makes a tree's array read-only.
    first, second = shapely.STRtree(zones.copy()).query(zones, "intersects")
    first, second = first[first < second], second[first < second]
    assert shapely.touches(zones[first], zones[second]).all()
    edges = edges_of(zones)
    lines = shapely.linestrings(edges)
    vertex, edge = shapely.STRtree(lines).query(shapely.points(edges[:, 0]), "intersects")
    assert (edges[vertex, :1] == edges[edge]).all(axis=2).any(axis=1).all()


def drawn_zone(zones, points):
    numbers = np.full(len(points), -1)
    zone, point = shapely.STRtree(shapely.points(points)).query(zones, "intersects")
    numbers[point] = zone
    return numbers


def true_zone(distances, distance, tie=1e-12):
    """From a row for each point and a column for each zone."""
    least = np.nanmin(distances, axis=1, keepdims=True)
    return np.where(least[:, 0] <= distance, (distances <= least + tie).argmax(axis=1), -1)


def planar_probes(zones, tolerance, count, seed=0):
    """Points farther than the tolerance from every border. Most are only just so, where a border
    that is out of place shows."""
    random, edges = np.random.default_rng(seed), edges_of(zones)
    a, b = edges[random.integers(len(edges), size=count)].swapaxes(0, 1)
    angles = random.uniform(0, 2 * np.pi, count)
    aside = (b - a)[:, ::-1] * [1, -1] / np.hypot(*(b - a).T)[:, None]
    low, high = np.reshape(shapely.total_bounds(zones), (2, 2))
    points = np.vstack(
        [
            a + random.random((count, 1)) * (b - a) + 1.01 * tolerance * aside,
            a + 2 * tolerance * np.column_stack([np.cos(angles), np.sin(angles)]),
            random.uniform(low - (high - low) / 9, high + (high - low) / 9, (count, 2)),
        ]
    )
    tree = shapely.STRtree(shapely.linestrings(edges))
    near = tree.query(shapely.points(points), "dwithin", distance=tolerance)[0]
    return np.delete(points, near, axis=0)


def assert_true_on_plane(zones, shapes, distance, tolerance, count=1500):
    assert_coverage(zones)
    points = planar_probes(zones, tolerance, count)
    assert len(points) > count
    expected = true_zone(shapely.distance(shapely.points(points)[:, None], shapes), distance)
    np.testing.assert_array_equal(drawn_zone(zones, points), expected)


def assert_true_on_ground(zones, true_zones_at, tolerance, to_map=None, count=600):
    """Where a point is in the wrong zone, the true zone changes on the circle of the tolerance
    round it. `to_map` is a pyproj transform from degrees, if the zones are not in degrees."""
    to_map = to_map or (lambda x, y, direction=None: (x, y))
    assert_coverage(zones)
    random, edges = np.random.default_rng(0), edges_of(zones)
    a, b = edges[random.integers(len(edges), size=count)].swapaxes(0, 1)
    on_border = to_map(*(a + random.random((count, 1)) * (b - a)).T, direction="INVERSE")
    away = tolerance * np.where(random.random(count) < 0.7, 1.2, 10 ** random.uniform(0, 3, count))
    points = np.column_stack(WGS84.fwd(*on_border, random.uniform(0, 360, count), away)[:2])
    expected = true_zones_at(points)
    is_wrong = drawn_zone(zones, np.column_stack(to_map(*points.T))) != expected
    assert is_wrong.mean() < 0.2 and len(set(expected)) > 1
    azimuths = np.arange(0.0, 360, 5)
    for (lon, lat), zone in zip(points[is_wrong], expected[is_wrong], strict=True):
        same = np.ones(len(azimuths))
        circle = np.column_stack(WGS84.fwd(lon * same, lat * same, azimuths, tolerance * same)[:2])
        assert (true_zones_at(circle) != zone).any(), (lon, lat)
