"""Routes along roads, against a plain Dijkstra and answers that are known by hand."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import shapely
from geographiclib.geodesic import Geodesic
from numpy.testing import assert_allclose, assert_array_equal
from shapely import LineString

from gpu_geoproc.compute import Job, network
from gpu_geoproc.compute.network import Options, Roads
from gpu_geoproc.compute.network.hierarchy import Hierarchy
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder
from tests.support.road_answers import Town, dijkstra

STRATEGIES = pytest.mark.parametrize("strategy", ["shortest", "fastest"])


@pytest.fixture(autouse=True)
def join_scraps(monkeypatch, request):
    """The seeded towns' answers snap to every street, so that some places have no way out."""
    if "seed" in request.fixturenames:
        from gpu_geoproc.compute.network.parts import NetworkParts

        build = NetworkParts.__init__

        def without_scraps(self, streets):
            build(self, streets)
            self.is_scrap[:] = False

        monkeypatch.setattr(NetworkParts, "__init__", without_scraps)


@cache
def solved(seed, strategy, inputs=90, targets=70):
    town = Town.seeded(seed)
    (starts, at_starts), (ends, at_ends) = town.places(1, inputs), town.places(2, targets)
    metres, minutes = town.routes(at_starts, at_ends, strategy == "fastest")
    return town.roads, starts, ends, metres, minutes


def grid(side=5, step=500.0, corner=(0, 0)):
    ticks = np.arange(side) * step
    lines = [np.column_stack([ticks, np.full(side, tick)]) for tick in ticks]
    return [LineString(np.add(line, corner)) for line in [*lines, *(xy[:, ::-1] for xy in lines)]]


@STRATEGIES
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "sizes", [(90, 70), (400, 60), (3, 40)], ids=["even", "few targets", "few"]
)
def test_matrices_and_summaries(job, seed, strategy, sizes):
    roads, starts, ends, *both = solved(seed, strategy, *sizes)
    expected = both[strategy == "fastest"]
    assert 0.3 < np.isnan(expected).mean() < 0.9
    found = network.matrix(roads, starts, ends, Options(strategy), job=job)
    assert_allclose(found, expected, 0, 2e-6)

    limit = np.nanmedian(expected) + 1e-4
    own = np.arange(len(starts)) % len(ends)
    found = network.summary(roads, starts, ends, Options(strategy, limit), own=own, job=job)
    kept = np.ma.masked_where(~(expected <= limit) | (own[:, None] == range(len(ends))), expected)
    columns = [kept.mean(1), kept.std(1), kept.min(1), kept.max(1), kept.count(1)]
    assert_allclose(found, np.ma.column_stack(columns).filled(np.nan), 0, 2e-6)


def test_the_hierarchy_is_used_where_it_pays_and_gives_scipys_very_numbers(job, monkeypatch):
    built, build = [], Hierarchy.of
    monkeypatch.setattr(Hierarchy, "of", lambda *given: built.append(build(*given)) or built[-1])
    roads, starts, ends, *_ = solved(0, "fastest")
    found = network.matrix(roads, starts, ends, Options("fastest"), job=job)
    assert len(built) == (job.backend != "numpy") and all(built)
    assert (job.backend_used == "cuda") == (job.backend == "gpu")
    assert_array_equal(
        found, network.matrix(roads, starts, ends, Options("fastest"), job=Job("numpy"))
    )


def test_a_network_in_which_all_meets_all_is_left_to_scipy():
    spots = np.random.default_rng(0).uniform(0, 1e4, (280, 2))
    pairs = np.column_stack(np.triu_indices(len(spots), 1))
    job = Job("cpu", monitor=Recorder())
    found = network.matrix(
        Roads(shapely.linestrings(spots[pairs])), spots[:70], spots[:70], job=job
    )
    assert_allclose(found, np.linalg.norm(spots[:70, None] - spots[:70], axis=2), 0, 1e-5)
    assert any("SciPy" in message for message in job.monitor.messages)


@STRATEGIES
@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("count", [1, 3, 20, 0])
def test_the_nearest_have_both_measures_of_their_routes(job, seed, strategy, count):
    roads, starts, ends, metres, minutes = solved(seed, strategy)
    costs = minutes if strategy == "fastest" else metres
    found = network.nearest(roads, starts, ends, Options(strategy), count=count, job=job)
    wanted = np.isfinite(costs).sum(axis=1).clip(0, count) if count else np.full(len(starts), 70)
    assert_array_equal(found.counts, wanted)
    order = np.argsort(costs, axis=1, kind="stable")
    assert_array_equal(found.targets, order[np.arange(70) < wanted[:, None]])
    assert_allclose(found.distances, metres[found.inputs, found.targets], 0, 1e-5)
    assert_allclose(found.minutes, minutes[found.inputs, found.targets], 0, 1e-7)
    lacks = np.isfinite(costs).sum(axis=1) < (count or 70)
    assert_array_equal(found.reasons.astype(bool), lacks)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("count", "targets"), [(2, 70), (0, 5), (0, 70)])
@pytest.mark.parametrize("from_targets", [False, True])
def test_routes_run_along_the_roads_from_start_to_end(seed, count, targets, from_targets):
    town = Town.seeded(seed)
    (starts, at_starts), (ends, at_ends) = town.places(1, 30), town.places(2, targets)
    given = {"count": count, "from_targets": from_targets, "lines": True, "job": Job("cpu")}
    found = network.nearest(town.roads, starts, ends, Options("fastest"), **given)
    both = (at_ends, at_starts) if from_targets else (at_starts, at_ends)
    metres = town.routes(*both, True)[0]
    assert_allclose(
        found.distances,
        (metres.T if from_targets else metres)[found.inputs, found.targets],
        0,
        1e-5,
    )
    has_route = np.isfinite(found.distances)
    assert has_route.any()
    assert_array_equal(shapely.is_missing(found.lines), ~has_route)
    lines = shapely.get_geometry(found.lines[has_route], 0)
    assert_allclose(shapely.length(lines), found.distances[has_route], 0, 1e-5)
    assert shapely.covers(shapely.multilinestrings(town.roads.lines).buffer(1e-3), lines[:40]).all()
    first = shapely.get_coordinates(shapely.get_point(lines, -1 if from_targets else 0))
    assert_allclose(first, starts[found.inputs[has_route]], 0, 0.05)


@pytest.mark.parametrize("count", [1, 2, 17])
def test_the_first_of_equally_near_targets_wins(job, count):
    ends = np.tile([[2000, 1000], [1000, 0], [0, 1000], [1000, 2000]], (5, 1))
    found = network.nearest(Roads(grid()), np.full((80, 2), 1000), ends, count=count, job=job)
    assert found.targets.tolist() == [*range(count)] * 80 and set(found.distances) == {1000}


def test_of_equally_short_routes_the_faster_is_reported(job):
    roads = Roads(grid(), speed=np.where(np.isin(np.arange(10), [0, 9]), 100, 10))
    starts = np.vstack([[0, 0], np.random.default_rng(0).uniform(0, 2000, (80, 2))])
    found = network.nearest(roads, starts, np.full((80, 2), 2000), count=0, job=job)
    assert (found.distances[0], found.minutes[0]) == (4000, 2.4)


def test_a_street_that_is_drawn_once_each_way_is_joined_in_both(job):
    there = LineString([(0, 0), (500, 0), (1000, 0)])
    roads = Roads([there, there.reverse()], speed=[60, 30], direction=1)
    places = [[200, 3], [700, -3]]
    found = network.matrix(roads, places, places, Options("fastest"), job=job)
    assert found.tolist() == [[0, 0.5], [1, 0]]


def test_scraps_are_passed_over_and_islands_are_joined():
    stub, way_out = LineString([(700, 700), (720, 700)]), LineString([(2000, 2000), (2300, 2000)])
    lines = [*grid(), *grid(corner=(2400, 0)), stub, way_out, LineString([(0, 9000), (50, 9000)])]
    roads = Roads(lines, direction=np.arange(23) == 21)
    starts = [[710, 700], [2100, 2010], [2450, 0], [0, 9010], [np.nan, np.nan], [0, -3000]]
    found = network.nearest(roads, starts, [[0, 0]], Options(max_snap=500), job=Job("cpu"))
    assert found.distances.tolist() == [1210, 4000]
    assert_allclose(found.snaps, [200, np.hypot(100, 10), 0, 10, np.nan, 3000])
    apart, lost, far = "no road joins them", "input has no location", "input is too far from a road"
    assert found.reasons.tolist() == [None, None, apart, apart, lost, far]


def test_a_facility_far_from_the_roads_is_not_the_nearest():
    roads, homes, job = Roads(grid()), [[0, 0]], Job("cpu")
    found = network.nearest(roads, homes, [[-6e6, 0], [2000, 0]], job=job)
    assert (found.targets.tolist(), found.distances.tolist()) == ([1], [2000])
    next_town = [[-8000, 0], [2000, 0]]
    with pytest.raises(InputError, match=r"1 of the 2 .* 8,000 m .* MAX_SNAP"):
        network.nearest(roads, homes, next_town, job=job)
    with pytest.raises(InputError, match="MAX_SNAP"):
        network.service_areas(roads, next_town, [500], job=job)
    for most, nearest in ((500, 1), (9000, 0)):
        found = network.nearest(roads, homes, next_town, Options(max_snap=most), job=job)
        assert found.targets.tolist() == [nearest]


def test_a_multipoint_must_be_in_one_place_and_a_collapsed_polygon_is():
    places = [shapely.MultiPoint([(500, 0)] * 2), shapely.Polygon([(700, 0)] * 4)]
    found = network.nearest(Roads(grid()), places, [[0, 0]], job=Job("cpu"))
    assert found.distances.tolist() == [500, 700]
    with pytest.raises(InputError, match="Multipart to singleparts"):
        network.nearest(Roads(grid()), places, [shapely.MultiPoint([(0, 0), (500, 0)])])


def test_a_river_has_no_scraps_and_no_route_upstream():
    river = Roads([LineString([(0, 0), (900, 0)]), LineString([(900, 0), (900, 50)])], direction=1)
    found = network.nearest(river, [[100, 1], [901, 40]], [[900, 10]], job=Job("cpu"))
    assert found.distances.tolist() == [810]
    assert found.reasons.tolist() == [None, "one-way roads allow no route"]


def test_a_network_in_pieces_is_refused_with_the_tolerance_that_joins_it():
    roads = Roads([LineString([(100 * n + 0.3, 0), (100 * n + 100, 0)]) for n in range(9)])
    with pytest.raises(InputError, match=r"9 parts .* TOLERANCE of 0\.5 m would make that 100%"):
        network.matrix(roads, [[50, 0]], [[850, 0]])
    found = network.nearest(roads, [[50, 0]], [[850, 0]], Options(tolerance=0.5), lines=True)
    assert_allclose([found.distances[0], found.lines[0].length], 800 - 8 * 0.3)


@pytest.mark.parametrize("step", [0.003, 0.5], ids=["a town", "a country"])
@pytest.mark.parametrize("west", [10, 180], ids=["east", "antimeridian"])
def test_degrees_are_measured_on_the_ground(step, west):
    lon = (west + step * np.arange(-2, 3) + 180) % 360 - 180
    lines = [
        [(lon[0], 60), (lon[1], 60), (west, 60)],
        [(lon[2], 60), (lon[3], 60), (lon[3], 60 + step)],
    ]
    end = [lon[3] + step / 50, 60 + step / 2]
    found = network.nearest(Roads(shapely.linestrings(lines)), [lines[0][0]], [end], crs=4326)
    inverse = Geodesic.WGS84.Inverse
    latitudes = 60 + step * np.linspace(0.49, 0.51, 2001)
    snaps = [inverse(end[1], end[0], each, lon[3])["s12"] for each in latitudes]
    foot = latitudes[np.argmin(snaps)]
    expected = 3 * inverse(60, 0, 60, step)["s12"] + inverse(60, 0, foot, 0)["s12"]
    assert_allclose(found.distances, expected, 5e-6)
    assert_allclose(found.target_snaps, min(snaps), 1e-6)


@pytest.mark.parametrize(
    ("crs", "metres"), [(2263, 1200 / 3937), (3857, 1)], ids=["feet", "Mercator"]
)
def test_lengths_are_true_and_in_the_maps_unit(crs, metres):
    x, y = (1e6, 2e5) if crs == 2263 else (0, 8_399_738)  # The Mercator line lies at 60 degrees.
    road = Roads([LineString([(x, y), (x + 1000, y)])], speed=60)
    found = network.nearest(road, [[x, y]], [[x + 1000, y]], crs=crs)
    assert_allclose(found.distances, 1000 if crs == 2263 else 501.26, 1e-5)
    assert_allclose(found.minutes, found.distances * metres / 1000, 1e-6)


@pytest.mark.parametrize(
    ("roads", "options", "message"),
    [
        (Roads(grid(), speed=-5), Options(), "speed is -5"),
        (Roads(grid(11), speed=np.arange(22) % 2), Options(), "50% of the roads have the speed 0"),
        (Roads(grid()), Options(limit=-1), "below 0"),
        (Roads(grid()), Options(max_snap=-1), "below 0"),
        (Roads(grid(corner=(1e6, 0))), Options(), "1,000 km or more from the roads"),
        (Roads([shapely.box(0, 0, 9, 9)]), Options(), "must be lines"),
    ],
)
def test_bad_input_is_refused(roads, options, message):
    with pytest.raises(InputError, match=message):
        network.matrix(roads, [[0, 0]], [[9, 0]], options)


def test_a_small_budget_changes_nothing(backend):
    roads, starts, ends, *_ = solved(0, "fastest", 400, 60)
    found, expected = (
        network.nearest(roads, starts, ends, count=16, job=job)
        for job in (Job(backend, memory_mb=0.5), Job("numpy"))
    )
    assert_array_equal(found.targets, expected.targets)
    assert_allclose(found.minutes, expected.minutes, 0, 1e-7)


def test_a_matrix_can_be_cancelled(backend):
    class Impatient(Recorder):
        def cancelled(self):
            return sum("from a road" in message for message in self.messages) == 2

    roads, starts, ends, *_ = solved(0, "fastest")
    with pytest.raises(CancelledError):
        network.matrix(roads, starts, ends, job=Job(backend, monitor=Impatient()))


def costs_along(town, stops, strategy, is_inbound):
    """Return points along all the streets, and their costs from or to each facility."""
    samples = [
        (a + share * (b - a), number, at)
        for number, line in enumerate(town.lines)
        for at, (a, b) in enumerate(pairwise(line))
        for share in np.linspace(0.04, 0.96, 9)
        if (a != b).any()
    ]
    if is_inbound:
        town = Town(town.lines, town.speeds, -town.directions)
    arcs, is_fastest = town.graph([*samples, *stops]), strategy == "fastest"
    found = [dijkstra(arcs, tuple(stop[0]), is_fastest) for stop in stops]
    costs = [[each.get(tuple(p), (np.inf,) * 2)[is_fastest] for p, *_ in samples] for each in found]
    return shapely.points([each[0] for each in samples]), np.array(costs)


@pytest.mark.parametrize(
    ("seed", "strategy", "merge", "is_inbound"),
    [
        (0, "shortest", "each", False),
        (1, "fastest", "each", True),
        (2, "fastest", "merged", False),
        (3, "shortest", "nearest", True),
        (4, "fastest", "nearest", False),
    ],
)
def test_service_areas_hold_the_roads_in_reach_and_no_others(
    job, seed, strategy, merge, is_inbound
):
    town = Town.seeded(seed, 5)
    facilities, stops = town.places(3, 4)
    limits = [0.5, 1.5, 3] if strategy == "fastest" else [300, 800, 1500]
    given = {"merge": merge, "from_facilities": not is_inbound, "job": job}
    found = network.service_areas(town.roads, facilities, limits, Options(strategy), **given)
    points, costs = costs_along(town, stops, strategy, is_inbound)
    assert shapely.is_valid(found.polygons).all()
    covered = reached = 0
    for facility, high, polygon, lines in zip(*vars(found).values(), strict=True):
        own = costs[facility] if merge == "each" else costs.min(axis=0)
        is_in_band = (own <= high) & (own > [0, *limits][limits.index(high)])
        if merge == "nearest":
            is_in_band &= costs.argmin(axis=0) == facility
        assert_array_equal(shapely.distance(lines, points) < 1e-6, is_in_band)
        is_covered = shapely.intersects(polygon, points)
        assert not is_covered[own > high].any()
        covered, reached = covered + is_covered[is_in_band].sum(), reached + is_in_band.sum()
        assert polygon.is_empty or lines.buffer(125).covers(polygon)
    assert reached > 200 and covered > 0.95 * reached
    for group in np.reshape(found.polygons, (4, 3)) if merge == "each" else [found.polygons]:
        assert_allclose(shapely.union_all(group).area, shapely.area(group).sum(), 1e-9)


def test_a_road_that_passes_over_is_cut_out_of_an_area():
    bridge, closed = LineString([(1100, -9), (1103, 2100)]), LineString([(0, 1003), (2000, 1003)])
    roads = Roads([*grid(), bridge, closed], speed=[50] * 11 + [0])
    [area] = network.service_areas(roads, [[1000, 990]], [900], job=Job("cpu")).polygons
    assert not area.intersects(bridge) and not area.intersects(closed)
    assert area.contains(shapely.MultiPoint([(1400, 960), (1030, 1300)]))


def test_a_home_beside_a_scrap_is_in_the_area_of_the_road_that_it_joins():
    yard = LineString([(200, 60), (260, 60)])
    [area] = network.service_areas(Roads([*grid(), yard]), [[0, 0]], [400], job=Job("cpu")).polygons
    assert area.contains(shapely.Point(230, 55)) and not area.intersects(yard)


@pytest.mark.parametrize("lon", [20, 179.998], ids=["east", "antimeridian"])
def test_service_areas_in_degrees_are_true(lon):
    from pyproj import Geod

    road = Roads([LineString([(lon, 59.99), (lon, 60), (lon, 60.01)])])
    found = network.service_areas(road, [[lon, 60]], [500, 5000], width=300, crs=4326)
    areas = [abs(Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) for shape in found.polygons]
    assert_allclose(areas, [600e3, 600 * 1228.2 + np.pi * 300**2], 0.01)
    assert shapely.is_valid(found.polygons).all() and shapely.total_bounds(found.polygons)[2] <= 180


def test_a_facility_without_a_road_keeps_empty_rows():
    found = network.service_areas(Roads(grid()), [[np.nan, 0], [0, 0]], [100], job=Job("cpu"))
    assert shapely.is_empty(found.polygons).tolist() == [True, False]
    for costs in ([], [0], [-5, 5], range(1, 200)):
        with pytest.raises(InputError, match="COSTS"):
            network.service_areas(Roads(grid()), [[0, 0]], list(costs))
