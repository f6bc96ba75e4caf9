"""Searches among features that lie on top of each other, against every pair's distance."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from gpu_geoproc.compute import Job, proximity
from gpu_geoproc.compute._edge_search import bundles, cpu
from gpu_geoproc.compute._edge_search.queries import first_of_each_pair
from gpu_geoproc.compute.geodesy import GEODESIC
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.zones import zones
from gpu_geoproc.runtime.errors import InputError
from gpu_geoproc.runtime.machine import Machine
from tests.support.runaway import ORIGIN
from tests.support.zone_checks import assert_true_on_plane

ROAD = np.column_stack([np.linspace(0, 900, 8), 300 * np.sin(np.arange(8))])
GRID = Grid.covering((*(ORIGIN - 400), *(ORIGIN + 1000)), 20)


def tracks(count, seed=0):
    """Noisy tracks along one road."""
    return shapely.linestrings(
        ORIGIN + ROAD + np.random.default_rng(seed).normal(0, 3, (count, 8, 2))
    )


def routes(count, seed=0):
    """Bus routes that share the road's vertices. Each goes up and down its stretch three times."""
    stretches = np.sort(np.random.default_rng(seed).integers(0, 8, (count, 2))) + np.array([0, 2])
    ways = (ROAD[min(low, 6) : high] for low, high in stretches)
    return np.array([shapely.LineString(ORIGIN + np.vstack([way, way[::-1]] * 3)) for way in ways])


def places(count, seed=1):
    return ORIGIN + np.random.default_rng(seed).uniform(-400, 1000, (count, 2))


def ranked(table, count):
    """Of distances that tie, the lowest target comes first."""
    return np.argsort(table.round(7), axis=1, kind="stable")[:, :count]


@pytest.fixture
def edge_trees(monkeypatch):
    """Gives even a few lines the tree of single edges, and checks that it was built."""
    built, build = [], bundles.with_edge_tree
    monkeypatch.setattr(bundles, "_LEAST_DEPTH", 2)
    monkeypatch.setattr(bundles, "_VISITS_FOR_AN_EDGE", 0)
    monkeypatch.setattr(
        bundles, "with_edge_tree", lambda *given: built.append(build(*given)) or built[-1]
    )
    yield
    assert built and all(targets.by_edge for targets in built)


@pytest.mark.usefixtures("edge_trees")
@pytest.mark.parametrize("bundle", [tracks, routes])
@pytest.mark.parametrize(("seed", "count", "limit"), [(0, 1, None), (1, 3, None), (2, 7, 150)])
def test_the_nearest_lines_of_a_bundle(job, bundle, seed, count, limit):
    lines, points = bundle(120, seed), places(300, seed)
    table = shapely.distance(shapely.points(points)[:, None], lines)
    own = np.where(np.arange(300) % 2, table.argmin(axis=1), -1)
    table[own >= 0, own[own >= 0]] = np.inf
    found = proximity.nearest(
        points, lines, proximity.Options(nearest=count, limit=limit, own=own), job=job
    )
    expected = ranked(table, count)
    distances = np.take_along_axis(table, expected, axis=1)
    is_near = distances <= (limit or np.inf)
    assert_array_equal(found.targets, expected[is_near])
    assert_allclose(found.distances, distances[is_near], atol=1e-7)


@pytest.mark.usefixtures("edge_trees")
def test_routes_that_tie_are_all_kept(job):
    lines, points = routes(60), places(100)
    table = shapely.distance(shapely.points(points)[:, None], lines)
    found = proximity.nearest(points, lines, proximity.Options(keeps_ties=True), job=job)
    assert_array_equal(found.targets, np.nonzero(table <= table.min(axis=1)[:, None] + 1e-7)[1])


@pytest.mark.usefixtures("edge_trees")
def test_a_bundle_on_the_ellipsoid(job):
    def degrees(points):
        return (points - ORIGIN) / 1e4 + [15, 60]

    lines, points = shapely.transform(tracks(40), degrees), degrees(places(60))
    table = proximity.matrix(points, lines, GEODESIC, job=Job("numpy"))
    found = proximity.nearest(points, lines, proximity.Options(GEODESIC, nearest=2), job=job)
    assert_allclose(found.distances, np.sort(table)[:, :2].ravel(), atol=1e-3)


@pytest.mark.usefixtures("edge_trees")
@pytest.mark.parametrize("bundle", [tracks, routes])
def test_the_distance_raster_of_a_bundle(job, bundle):
    lines = bundle(120)
    centres = shapely.points(*np.broadcast_arrays(*GRID.centres(*GRID.window.indexes())))
    table = shapely.distance(centres.reshape(-1, 1), lines)
    found = proximity.distance_raster(lines, GRID, directions=True, job=job)
    assert_allclose(found.distances.ravel(), table.min(axis=1), atol=1e-7)
    assert_array_equal(found.nearest.ravel(), ranked(table, 1)[:, 0])


@pytest.mark.usefixtures("edge_trees")
def test_the_zones_of_a_bundle(job):
    lines = tracks(8)
    assert_true_on_plane(zones(lines, 60, tolerance=1, job=job), lines, 60, 1, count=300)


@pytest.mark.numpy
def test_pairs_stay_apart_with_the_32_bit_integers_of_windows():
    queries, targets = np.array([[0, 1, 1, 2], [5, 5, 5, 5]], np.int32)
    assert first_of_each_pair(queries, targets).tolist() == [0, 1, 3]


@pytest.mark.numpy
def test_a_place_is_measured_to_few_tracks_of_thousands(allow):
    allow(cpu, "_PairDistances", 100 * 2000, lambda _, asked, *__: len(asked), in_all=True)
    assert len(proximity.nearest(places(2000), tracks(3000), job=Job("numpy")).targets) == 2000


@pytest.mark.parametrize("search", ["nearest", "totals", "raster"])
def test_too_many_overlapping_pairs_are_refused_with_their_number(search, monkeypatch, allow):
    allow(Machine, "solve", 0, lambda *_: 1)
    monkeypatch.setattr(bundles, "_MOST_PAIRS", 5_000_000)
    monkeypatch.setattr(bundles, "_MOST_PAIRS_IN_NUMPY", 5_000_000)
    discs = shapely.buffer(shapely.points(places(2000)), 5000, quad_segs=2)
    with pytest.raises(InputError, match=r"About 2,000 features overlap.* 9,800,000 pairs"):
        if search == "raster":
            proximity.distance_raster(discs, GRID)
        elif search == "totals":
            proximity.totals(places(4900), discs, 10)
        else:
            proximity.nearest(places(4900), discs)


def test_targets_that_lie_wholly_in_range_do_not_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(bundles, "_MOST_PAIRS", 1000)
    monkeypatch.setattr(bundles, "_MOST_PAIRS_IN_NUMPY", 1000)
    assert set(proximity.totals(places(500), tracks(2000), 5000).counts) == {2000}


@pytest.mark.parametrize("count", [1, 3])
def test_of_lines_that_all_touch_an_input_the_first_are_kept(job, count):
    inputs, lines = tracks(30, 5), np.append(routes(20), tracks(60))[::-1]
    table = shapely.distance(inputs[:, None], lines)
    found = proximity.nearest(inputs, lines, proximity.Options(nearest=count), job=job)
    assert_array_equal(found.targets, ranked(table, count).ravel())
    found = proximity.nearest(
        inputs, lines, proximity.Options(nearest=count, keeps_ties=True), job=job
    )
    assert_array_equal(found.targets, np.nonzero(table == 0)[1])


def test_zones_of_tracks_that_cross_too_often_are_refused(allow):
    """Each pair of tracks crosses on about every second one of its seven edges."""
    lines = tracks(400)
    assert len(zones(lines, 200, groups=np.zeros(400, int))) == 1
    allow(Machine, "solve", 0, lambda *_: 1)
    with pytest.raises(InputError, match=r"cross each other about [1-5]\d0,000 times.*TOLERANCE"):
        zones(lines, 200)
