import numpy as np
import pytest
import shapely
from geographiclib.geodesic import Geodesic

from gpu_geoproc.compute import Job, distance
from gpu_geoproc.compute.geodesy import GEODESIC, Ellipsoid, Metric
from tests.support import answers

KINDS = ["planar", "geodesic", "great_circle"]


def scattered(count, seed, clustered=False):
    random = np.random.default_rng(seed)
    points = random.uniform((-180, -90), (180, 90), (count, 2))
    if clustered:
        hubs = np.array([[179.99, 10], [20, 89.9], [-60, -30]])
        points[10:] = hubs[random.integers(0, 3, count - 10)] + random.normal(
            0, 0.02, (count - 10, 2)
        )
    return points


@pytest.mark.parametrize("kind", KINDS)
def test_the_matrix(job, kind):
    inputs, targets = scattered(60, 0), scattered(90, 1, clustered=True)
    found = distance.matrix(inputs, targets, Metric(kind), job=job)
    np.testing.assert_allclose(
        found, answers.distances(inputs, targets, kind), 1e-12, 1e-7 * (kind != "planar")
    )


@pytest.mark.parametrize("flattening", [1 / 298.257223563, 0, 1 / 50])
def test_geodesics_converge_in_the_hard_places(job, flattening):
    random = np.random.default_rng(0)
    nudges = random.normal(size=(40, 2)) * 10 ** random.uniform(-13, 0, (40, 2))
    nudges *= random.random((40, 2)) < 0.8
    reference = Geodesic(6378137, flattening)
    for latitude in (0, 1e-9, 30, 89.9999998, 90):
        targets = np.vstack(
            [np.add([190, -latitude], nudges), np.add([10, latitude], nudges)]
        ).clip(-90, (999, 90))
        metric = Metric("geodesic", Ellipsoid(6378137, flattening))
        found = distance.matrix([[10, latitude]], targets, metric, job=job)[0]
        expected = [reference.Inverse(latitude, 10, lat, lon)["s12"] for lon, lat in targets]
        np.testing.assert_allclose(found, expected, 0, 1e-5)


def brute_force(table, nearest, limit):
    for row in table:
        order = np.argsort(row)[: np.count_nonzero((row <= limit) & (row < np.inf))]
        tie = np.cumsum(np.diff(row[order], prepend=0) > 1e-6)
        yield order[np.lexsort((order, tie))].tolist()[: nearest or None]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("same", [False, True])
@pytest.mark.parametrize(
    ("nearest", "share"),
    [(1, None), (5, None), (50, None), (0, 0.1), (4, 0.02), (0, None), (999, None)],
)
def test_neighbours_and_their_summary(backend, kind, same, nearest, share):
    targets = scattered(300, 1, clustered=True)
    inputs = targets if same else np.vstack([scattered(60, 2), scattered(60, 3, clustered=True)])
    table = answers.distances(inputs, targets, kind)
    limit = share and np.quantile(table, share) * 1.00001
    if same:
        np.fill_diagonal(table, np.inf)
    options = distance.Options(Metric(kind), nearest, limit, np.arange(300) if same else None)
    expected = list(brute_force(table, nearest, limit or np.inf))

    job = Job(backend, memory_mb=8)
    found = distance.neighbours(inputs, targets, options, job=job)
    assert found.counts.tolist() == [len(row) for row in expected]
    assert found.targets.tolist() == [target for row in expected for target in row]
    np.testing.assert_allclose(found.distances, table[found.inputs, found.targets], 1e-12, 1e-7)
    np.testing.assert_array_equal(
        distance.count_neighbours(inputs, targets, options, job=job), found.counts
    )

    rows = [table[i, row] if row else np.array([np.nan]) for i, row in enumerate(expected)]
    summaries = [[row.mean(), row.std(), row.min(), row.max()] for row in rows]
    np.testing.assert_allclose(
        distance.summary(inputs, targets, options, job=job), summaries, 1e-9, 1e-6
    )


def test_nearest_is_in_metres_not_degrees(job):
    found = distance.neighbours(
        [[0, 60]], [[0, 61], [1.5, 60]], distance.Options(GEODESIC, 1), job=job
    )
    assert found.targets.tolist() == [1] and found.distances[0] == pytest.approx(83_698, abs=1)


def test_ties_go_to_the_lowest_index(job):
    ring = np.exp(2j * np.pi * np.random.default_rng(0).random(100))
    targets = np.column_stack([ring.real, ring.imag]) * np.linspace(1 + 5e-7, 1, 100)[:, None]
    assert distance.neighbours(
        [[0, 0]], targets, distance.Options(nearest=3), job=job
    ).targets.tolist() == [0, 1, 2]


def test_coincident_points_are_neighbours_but_a_point_is_not_its_own(job):
    points = [[5, 5]] * 2000 + [[6, 5]]
    found = distance.neighbours(
        points, points, distance.Options(nearest=2, own=np.arange(2001)), job=job
    )
    assert found.targets.reshape(-1, 2)[[0, 1, 1999, 2000]].tolist() == [
        [1, 2],
        [0, 2],
        [0, 1],
        [0, 1],
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_of_zero_finds_only_coincident_points(job, kind):
    targets = np.vstack([scattered(50, 0), [[3, 4], [3, 4.000001]]])
    found = distance.neighbours(
        [[3, 4], [9, 9]], targets, distance.Options(Metric(kind), limit=0), job=job
    )
    assert found.counts.tolist() == [1, 0] and found.targets.tolist() == [50]


def test_the_deviation_is_stable_for_large_alike_distances(job):
    offsets = np.random.default_rng(0).normal(0, 1e-3, 5000)
    targets = np.column_stack([1e7 + offsets, np.zeros(5000)])
    assert distance.summary([[0, 0]], targets, job=job)[0, 1] == pytest.approx(
        offsets.std(), rel=1e-6
    )


def test_connecting_lines_follow_the_geodesic_and_are_cut_at_the_antimeridian():
    starts = np.array([[139.7, 35.7], [0, 50], [10, 10], [0, 80], [179, 0]])
    ends = np.array([[-122.4, 37.8], [60, -20], [10, 10], [180, 80], [180, 5]])
    lines = shapely.from_wkb(distance.connecting_lines(starts, ends, GEODESIC).to_bytes())
    assert shapely.get_num_geometries(lines)[:3].tolist() == [2, 1, 1]
    for line, start, end in zip(lines, starts, ends, strict=True):
        length = answers.WGS84.inv(*start, *end)[2]
        drawn = answers.WGS84.geometry_length(shapely.segmentize(line, 0.05) if length else line)
        assert drawn == pytest.approx(length, rel=2e-3)
        np.testing.assert_array_equal(shapely.get_coordinates(line)[[0, -1]], [start, end])
