"""Distances between geometries, against GEOS on the plane and GeographicLib on the ellipsoid."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import shapely
from shapely import LineString, Point, box

from gpu_geoproc.compute import Job, proximity
from gpu_geoproc.compute._edge_search.matches import InputBatch
from gpu_geoproc.compute._geometry.polygons import to_wkb
from gpu_geoproc.compute.geodesy import GEODESIC, GREAT_CIRCLE
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.proximity import Options
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder
from tests.support import answers
from tests.support.mixed_shapes import mixed_shapes

PLACES = {
    "a town": ((24.9, 60.1), (25, 60.2), 0.02),
    "a continent": ((-10, 35), (30, 65), 4),
    "the antimeridian": ((176, -20), (184, -14), 1),
    "the pole": ((-170, 86), (170, 88.5), 1),
    "the world": ((-170, -70), (170, 70), 9),
}


def assert_geodesic(found, expected):
    excess = np.abs(found - expected) / np.maximum(0.01, 1e-6 * np.asarray(expected))
    assert excess.max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_planar_distances_are_those_of_geos(job, seed):
    origin = np.array([4e5, 6e6]) * seed
    inputs, targets = (mixed_shapes(2 * seed + n, 60, origin, origin + 100, 20) for n in (0, 1))
    expected = shapely.distance(inputs[:, None], targets)
    assert (expected == 0).any()
    np.testing.assert_allclose(proximity.matrix(inputs, targets, job=job), expected, 1e-9, 2e-9)

    found = proximity.nearest(inputs, targets, Options(nearest=3), job=job)
    assert found.targets.tolist() == expected.argsort(kind="stable")[:, :3].ravel().tolist()
    for shapes, ends in (
        (inputs[found.inputs], found.starts),
        (targets[found.targets], found.ends),
    ):
        assert shapely.distance(shapes, shapely.points(ends)).max() < 1e-8
    np.testing.assert_allclose(np.hypot(*(found.ends - found.starts).T), found.distances, 0, 1e-8)


@cache
def on_the_ground(place):
    inputs, targets = (mixed_shapes(seed, 8, *PLACES[place]) for seed in (len(place), 99))
    table = [[answers.least_geodesic(one, other) for other in targets] for one in inputs]
    return inputs, targets, np.array(table)


@pytest.mark.parametrize("place", PLACES)
def test_geodesic_distances_are_those_of_geographiclib(job, place):
    inputs, targets, expected = on_the_ground(place)
    assert_geodesic(proximity.matrix(inputs, targets, GEODESIC, job=job), expected)
    found = proximity.nearest(inputs, targets, Options(GEODESIC, 2), job=job)
    assert found.targets.tolist() == expected.argsort(kind="stable")[:, :2].ravel().tolist()
    assert_geodesic(answers.WGS84.inv(*found.starts.T, *found.ends.T)[2], found.distances)


def test_the_nearest_is_the_nearest_on_the_ground(job):
    north, east = LineString([(-5, 71), (5, 71)]), LineString([(2, 65), (2, 75)])
    found = proximity.nearest([[0, 70]], [north, east], Options(GEODESIC, 2), job=job)
    assert found.targets.tolist() == [1, 0]
    assert (found.distances / 1000).round().tolist() == [76, 112]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Point(-179.5, -17), LineString([(179.5, -18), (179.5, -16)])),
        (Point(-175, 5), box(170, 0, 190, 10)),
        (Point(0, 90), LineString([(-180, 80), (180, 80)])),
        (Point(33, -90), box(-180, -90, 180, -70)),
        (Point(180, 0), LineString([(-1, -1), (1, 1)])),
        (Point(0, 0), box(-60, -60, 60, 60)),
        (Point(0, 59.9), LineString([(-60, 60), (60, 60)])),
        (LineString([(-60, 60), (60, 60)]), LineString([(0, 59), (0.1, 61)])),
        (LineString([(-30, 50), (30, 50)]), LineString([(-20, 50.001), (25, 50.001)])),
        (LineString([(0, 89), (90, 89)]), LineString([(180, 89), (270, 88)])),
        (box(1, 1, 2, 2), box(-100, -50, 100, 50)),
    ],
    ids=lambda shape: shape.wkt[:30],
)
def test_seams_poles_and_long_edges(job, one, other):
    for metric, geod in ((GEODESIC, answers.WGS84), (GREAT_CIRCLE, answers.SPHERE)):
        expected = answers.least_geodesic(one, other, geod)
        for pair in (([one], [other]), ([other], [one])):
            found = proximity.matrix(*pair, metric, job=job)
            assert_geodesic(found, expected)
            assert (found == 0) == (expected == 0)


def test_ties_limits_and_a_feature_itself(job):
    spokes = [LineString([end, np.multiply(end, 2)]) for end in ((5, 0), (0, 1), (1, 0), (0, -1))]

    def targets(**options):
        return proximity.nearest([[0, 0]], spokes, Options(**options), job=job).targets.tolist()

    assert targets() == [1]
    assert targets(nearest=2) == [1, 2]
    assert targets(keeps_ties=True) == targets(nearest=0, limit=1) == [1, 2, 3]
    assert targets(own=[1]) == [2]
    assert targets(nearest=9, own=[2]) == [1, 3, 0]
    assert targets(limit=0.999) == []


def test_missing_and_empty_geometries_keep_their_places(job):
    shapes = np.ma.array([None, Point(), Point(0, 0), LineString([(3, 4), (9, 9)]), Point(1, 1)])
    shapes[4] = np.ma.masked
    found = proximity.nearest(shapes, shapes, Options(own=range(5)), job=job)
    assert (found.counts.tolist(), found.targets.tolist()) == ([0, 0, 1, 1, 0], [3, 2])
    assert proximity.nearest([], shapes, job=job).counts.tolist() == []
    with pytest.raises(InputError, match="no targets"):
        proximity.nearest(shapes, shapes[:2], job=job)


@pytest.mark.parametrize("on_ground", [False, True])
def test_totals_are_those_of_the_pairs(job, on_ground):
    random = np.random.default_rng(0)
    shapes = np.append(
        mixed_shapes(5, 48, high=(40, 40), size=3), shapely.points(random.uniform(0, 40, (300, 2)))
    )
    values = random.normal(size=(len(shapes), 2))
    values[::3, 0] = np.nan
    limits = random.uniform(0, 25, 60) * (1e5 if on_ground else 1)
    if on_ground:
        metric, table = GEODESIC, proximity.matrix(shapes[:60], shapes, GEODESIC, job=Job("cpu"))
    else:
        metric, table = Options().metric, shapely.distance(shapes[:60, None], list(shapes))
    np.fill_diagonal(table, np.inf)
    is_near = table <= limits[:, None]
    near = np.ma.masked_invalid(np.where(is_near[..., None], values, np.nan))

    found = proximity.totals(shapes[:60], shapes, limits, values, metric, own=range(60), job=job)
    assert found.counts.tolist() == is_near.sum(axis=1).tolist() and 0 in found.counts
    np.testing.assert_allclose(found.sums, near.sum(axis=1).filled(0), 1e-12, 1e-12)
    for ours, expected in (
        (found.means, near.mean),
        (found.minima, near.min),
        (found.maxima, near.max),
    ):
        np.testing.assert_allclose(ours, expected(axis=1).filled(np.nan), 1e-12, 1e-12)


@pytest.mark.parametrize("limit", [None, 6])
@pytest.mark.parametrize("transform", [(-20, 1, 0, 110, 0, -1.3), (-9, 0.8, 0.3, -30, 0.2, 1.1)])
def test_a_planar_raster_is_exact(job, transform, limit):
    shapes, grid = mixed_shapes(7, 24, size=15), Grid(90, 140, transform)
    x, y = np.broadcast_arrays(*grid.centres(*grid.window.indexes()))
    centres = shapely.points(x, y)
    table = shapely.distance(centres[..., None], shapes)
    least = table.min(axis=2)
    is_near = least <= (limit or np.inf)

    found = proximity.distance_raster(shapes, grid, limit=limit, directions=True, job=job)
    np.testing.assert_allclose(found.distances, np.where(is_near, least, np.nan), 1e-9, 1e-12)
    np.testing.assert_array_equal(found.nearest, np.where(is_near, table.argmin(axis=2), -1))
    np.testing.assert_array_equal(np.isnan(found.directions), ~is_near | (least == 0))
    at = ~np.isnan(found.directions)
    angles = np.radians(found.directions[at])
    feet = shapely.points(x[at] + least[at] * np.sin(angles), y[at] + least[at] * np.cos(angles))
    assert shapely.distance(feet, shapes[found.nearest[at]]).max() < 1e-9


def test_a_raster_of_many_ties_takes_the_lowest(job):
    points = np.random.default_rng(0).permutation(np.indices((90, 90)).reshape(2, -1).T + 0.0)
    grid = Grid.covering((0, 0, 70, 70), 1)
    nearest = proximity.distance_raster(points, grid, job=job).nearest
    number = np.empty((90, 90), int)
    number[tuple(points.T.astype(int))[::-1]] = np.arange(len(points))
    corners = np.lib.stride_tricks.sliding_window_view(number[:71, :71], (2, 2))
    np.testing.assert_array_equal(nearest, corners.min(axis=(2, 3))[::-1])


def test_a_worldwide_raster_is_in_true_metres(job):
    shapes = [Point(179, -17), LineString([(-60, 75), (20, 60)]), box(10, -30, 60, 5)]
    grid = Grid.covering((-180, -90, 180, 90), 30)
    centres = shapely.points(*np.broadcast_arrays(*grid.centres(*grid.window.indexes())))
    table = np.array([[answers.least_geodesic(c, s) for s in shapes] for c in centres.ravel()])
    found = proximity.distance_raster(shapes, grid, GEODESIC, directions=True, job=job)
    assert_geodesic(found.distances.ravel(), table.min(axis=1))
    assert found.nearest.ravel().tolist() == table.argmin(axis=1).tolist()
    lon, lat = shapely.get_coordinates(centres[found.nearest == 0]).T
    azimuths = answers.WGS84.inv(lon, lat, 0 * lon + 179, 0 * lat - 17)[0] % 360
    np.testing.assert_allclose(found.directions[found.nearest == 0], azimuths, 0, 1e-7)


def test_many_pairs_are_found_in_pieces_within_the_budget(backend):
    """The inputs that have many pairs come after many that have none."""
    targets = np.random.default_rng(0).uniform(0, 1, (1500, 2))
    inputs = np.vstack([targets + 9, targets[:200]])
    job = Job(backend, memory_mb=48, threads=2)
    given, search = proximity.api._inputs_and_search(inputs, targets, Options().metric, None, job)
    batch = InputBatch(given, 2)
    tracemalloc.start()
    counts = [found.counts for _, found in search.matches([batch], len(inputs), 0)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.concatenate(counts).tolist() == [0] * 1500 + [1500] * 200
    assert peak < 48 << 20


@pytest.mark.parametrize(
    "compute",
    [
        lambda shapes, job: proximity.nearest(shapes, shapes, job=job),
        lambda shapes, job: proximity.totals(shapes, shapes, 3, job=job),
        lambda shapes, job: proximity.distance_raster(
            shapes, Grid.covering((0, 0, 99, 99), 0.4), job=job
        ),
    ],
)
def test_progress_and_cancelling(backend, compute):
    monitor = Recorder(cancel_at=0.1)
    with pytest.raises(CancelledError):
        compute(mixed_shapes(0, 400), Job(backend, memory_mb=1, monitor=monitor))
    assert 0.1 <= monitor.fractions[-1] < 1


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: proximity.nearest([[0, 95]], [[0, 0]], Options(GEODESIC)), "beyond 90"),
        (lambda: proximity.nearest([[0, np.inf]], [[0, 0]]), "must be finite"),
        (lambda: proximity.nearest(np.array(["POINT (0 0)"], object), [[0, 0]]), "Shapely"),
        (lambda: proximity.nearest([[0, 0]], [[0, 0]], Options(limit=-1)), "Give 0 or more"),
        (lambda: proximity.nearest([[0, 0]], [[0, 0]], Options(own=[1])), "one target index"),
        (lambda: proximity.totals([[0, 0]], [[0, 0]], -1), "0 or more"),
        (lambda: proximity.totals([[0, 0]], [[0, 0]], 1, [1, 2]), "a row for each"),
    ],
)
def test_bad_arguments_are_named(compute, message):
    with pytest.raises(InputError, match=message):
        compute()


@pytest.mark.parametrize("seed", range(8))
def test_the_tile_searches_give_what_a_search_from_each_cell_gives(job, seed):
    random = np.random.default_rng(seed)
    shapes = mixed_shapes(seed, random.integers(1, 30), size=random.choice([3, 30, 300]))
    if seed % 3 == 0:  # Cell centres then lie on edges and vertices.
        shapes = shapely.transform(shapes, lambda xy: np.round(xy / 4) * 4)
    grid = Grid(*random.integers(1, 70, 2), (19, 2, 0, 81, 0, -2))
    limit = random.choice([None, 0, 4, 50])
    found = proximity.distance_raster(shapes, grid, limit=limit, job=job)
    centres = np.stack(np.broadcast_arrays(*grid.centres(*grid.window.indexes())), axis=-1)
    each = proximity.nearest(centres.reshape(-1, 2), shapes, Options(limit=limit), job=job)
    assert np.flatnonzero(found.nearest >= 0).tolist() == each.inputs.tolist()
    assert found.nearest.flat[each.inputs].tolist() == each.targets.tolist()
    np.testing.assert_allclose(found.distances.flat[each.inputs], each.distances, 1e-12, 1e-12)


@cache
def round_the_antipodes():
    inputs = mixed_shapes(1, 8, (20, 30), (22, 32), 1)
    targets = mixed_shapes(2, 8, (-164, -36), (-155, -27), 3)
    table = [[answers.least_geodesic(one, other) for other in targets] for one in inputs]
    return inputs, targets, np.array(table)


@pytest.mark.long
def test_shapes_on_the_far_side_of_the_world(job):
    inputs, targets, expected = round_the_antipodes()
    assert_geodesic(proximity.matrix(inputs, targets, GEODESIC, job=job), expected)
    limit = np.median(expected)
    found = proximity.totals(inputs, targets, limit, metric=GEODESIC, job=job)
    assert found.counts.tolist() == (expected <= limit).sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: proximity.nearest([[0, 0]], [[1, 1]], GEODESIC), r"Options\(metric="),
        (lambda: proximity.matrix([[0, 0]], [[1, 1]], "geodesic"), "geodesy.GEODESIC"),
        (lambda: proximity.matrix(["POINT (0 0)"], [[1, 1]]), "Shapely geometries"),
    ],
)
def test_arguments_of_the_wrong_kind_are_named(compute, message):
    with pytest.raises(InputError, match=message):
        compute()


def test_shapely_targets_give_what_their_wkb_gives():
    ring = shapely.LinearRing([(0, 0), (0, 9), (9, 9)])
    odd = [None, Point(), shapely.Polygon(), shapely.MultiLineString(), ring, Point(50, 50, 7)]
    targets = np.insert(mixed_shapes(3, 80), 5, np.array(odd, object))
    inputs = np.random.default_rng(3).uniform(0, 100, (2000, 2))
    found, expected = (
        proximity.nearest(inputs, each, Options(nearest=3), job=Job("cpu"))
        for each in (targets, to_wkb(targets))
    )
    assert {9, 10} <= set(found.targets) and not set(found.targets) & {5, 6, 7, 8}
    for name in ("targets", "distances", "ends"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
