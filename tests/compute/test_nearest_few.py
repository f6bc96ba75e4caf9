"""The nearest few and counts within a limit, on awkward points, against measuring every pair."""

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic

from gpu_geoproc.compute import distance, idw
from gpu_geoproc.compute.geodesy import GEODESIC, PLANAR


def lattice(random, count):
    return random.integers(0, 12, (count, 2)).astype(float)


def ring(random, count):
    angles = random.uniform(0, 2 * np.pi, count)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * (random.random((count, 1)) < 0.9)


LAYOUTS = {
    "even": lambda random, count: random.uniform(0, 12, (count, 2)),
    "lattice": lattice,
    "ring round its centre": ring,
    "on a line": lambda random, count: random.uniform(0, 12, (count, 1)) * [0, 1],
    # Each cut across the middle takes off a point or two, so the tree reaches its greatest depth.
    "doubling": lambda random, count: 0.5 ** np.arange(count)[:, None] * [1e99, 1],
    "far and tight": lambda random, count: random.normal(5e6, 1e-3, (count, 2)),
}


def ranked(distances, count, limit):
    """Return the indexes of one input's neighbours. Ties within a micrometre go to the lowest."""
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] <= limit]
    if len(order) >= count:
        order = order[distances[order] <= distances[order[count - 1]] + 1e-6]
    runs = np.cumsum(np.diff(distances[order], prepend=0) > 1e-6)
    return order[np.lexsort((order, runs))]


def check(inputs, targets, table, metric, own, count, limit, job):
    if own is not None:
        table = np.where(np.arange(len(targets)) == own[:, None], np.inf, table)
    reach = np.finfo(float).max if limit is None else limit
    expected = [ranked(row, count, reach)[:count] for row in table]
    found = distance.neighbours(
        inputs, targets, distance.Options(metric, count, limit, own), job=job
    )
    assert found.counts.tolist() == list(map(len, expected))
    assert found.targets.tolist() == np.concatenate(expected).tolist()
    np.testing.assert_allclose(found.distances, table[found.inputs, found.targets], 1e-12, 1e-7)
    if limit is not None:
        within = distance.Options(metric, 0, limit, own)
        counts = distance.count_neighbours(inputs, targets, within, job=job)
        assert counts.tolist() == (table <= limit).sum(axis=1).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_on_the_plane(job, layout):
    random = np.random.default_rng(len(layout))
    for size, count, is_own in ((3, 2, True), (17, 1, False), (700, 5, True), (300, 64, False)):
        targets = LAYOUTS[layout](random, size)
        inputs = targets if is_own else LAYOUTS[layout](random, 43)
        table = np.sqrt(((inputs[:, None] - targets) ** 2).sum(axis=2))
        own = np.arange(size) if is_own else None
        for limit in (None, 0, np.sort(table[0])[size // 3]):
            check(inputs, targets, table, PLANAR, own, count, limit, job)


def test_on_the_ellipsoid_where_chords_rank_differently(job):
    random = np.random.default_rng(5)
    # These lie equally far from the first input, but for a few metres.
    around = (
        Geodesic.WGS84.Direct(45, 179, azimuth, 4e5 + random.uniform(0, 3))
        for azimuth in range(0, 360, 9)
    )
    targets = np.array([[point["lon2"], point["lat2"]] for point in around])
    targets = np.vstack([targets, random.uniform([-180, -90], [180, 90], (40, 2))])
    inputs = np.vstack([[179, 45], [0, 90], random.uniform([-180, -90], [180, 90], (9, 2))])
    table = np.array(
        [[Geodesic.WGS84.Inverse(*p[::-1], *q[::-1])["s12"] for q in targets] for p in inputs]
    )
    for limit in (None, 4e5 + 1.5, 9e6, 3e7):
        check(inputs, targets, table, GEODESIC, None, 6, limit, job)


@pytest.mark.parametrize("radius", [None, 2.0])
def test_idw_takes_all_the_samples_that_tie(job, radius):
    random = np.random.default_rng(8)
    samples = np.unique(lattice(random, 90), axis=0)
    values, places = random.normal(size=(len(samples), 3)), lattice(random, 61) + 0.5
    expected = np.full((len(places), 3), np.nan)
    for row, place in enumerate(places):
        lengths = np.hypot(*(samples - place).T)
        if len(near := ranked(lengths, 5, radius or np.inf)):
            expected[row] = np.average(values[near], 0, lengths[near] ** -2.0)
    options = idw.Options(neighbours=5, radius=radius)
    np.testing.assert_allclose(idw.at_points(samples, values, places, options, job=job), expected)
