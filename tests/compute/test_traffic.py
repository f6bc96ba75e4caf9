"""Traffic against its exact laws, and with a count of every vehicle."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import shapely
from geographiclib.geodesic import Geodesic

from gpu_geoproc.compute import Job, geodesy, traffic
from gpu_geoproc.compute.traffic import BACKWARD, BOTH, FORWARD, Roads, TrafficOptions, Trips
from gpu_geoproc.compute.traffic.demand import STATUSES
from gpu_geoproc.compute.traffic.pieces import TrafficSteps
from gpu_geoproc.compute.traffic.results import gridlock
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder

CELL, KMH = 7.5, 27


def line(*points):
    return shapely.LineString(np.multiply(points, CELL))


def ring(cells, pieces=1, **settings):
    """A square of that many cells, as one closed line or as several."""
    stops = np.union1d(np.linspace(0, cells, 5), np.linspace(0, cells, pieces + 1).round())
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * cells / 4
    points = np.column_stack([np.interp(stops, np.linspace(0, cells, 5), xy) for xy in corners.T])
    lines = (
        [line(*points)]
        if pieces == 1
        else [line(*points[k : k + 2]) for k in range(len(stops) - 1)]
    )
    return Roads(lines, direction=FORWARD, **settings)


def town(seed, side=5):
    """A grid with gaps, stubs, loops, one-way streets, pieces under a cell, and all lane counts."""
    random = np.random.default_rng(seed)
    xs, ys = np.cumsum(random.choice([0.4, 1, 2, 9], (2, side)), axis=1)
    lines = [
        line((xs[i], ys[j]), (xs[i + di], ys[j + dj]))
        for i, j in np.ndindex(side, side)
        for di, dj in ((0, 1), (1, 0))
        if max(i + di, j + dj) < side and random.random() < 0.85
    ]
    lines.append(line((xs[0], ys[0]), (0, -1), (-1, 0), (xs[0], ys[0])))
    lanes, speeds = (
        random.choice([1, 1, 2, 4], len(lines)),
        random.choice([15, 50, 270], len(lines)),
    )
    roads = Roads(
        lines, lanes, speeds, random.choice([FORWARD, BACKWARD, BOTH, BOTH, BOTH], len(lines))
    )
    places = np.column_stack([random.choice(xs, 9), random.choice(ys, 9)]) * CELL
    return roads, Trips(places, *random.integers(0, 9, (2, 30)), random.uniform(0, 12, 30), 60)


def watch(roads, demand, options, job):
    """The simulation, and its fleet after every step."""
    stops = demand.places if isinstance(demand, Trips) else None
    network = traffic.Network(roads, options.metric, stops=stops)
    simulation = traffic.Simulation(network, demand, replace(options, interval=1), job)
    return simulation, list(simulation.run())


@pytest.mark.parametrize("pieces", [1, 50])
@pytest.mark.parametrize(("top", "density"), [(1, 0.3), (1, 0.7), (5, 0.1), (5, 0.25), (3, 0.6)])
def test_without_slowing_a_ring_has_the_exact_flow(job, top, density, pieces):
    options = TrafficOptions(100, 300, slowdown=0)
    flows = traffic.simulate(ring(100, pieces, speed=top * KMH), density, options, job=job).flows
    law = min(density * top, 1 - density)
    assert flows.flow == pytest.approx(3600 * law, rel=1e-12 if pieces == 1 else 0.03)
    if pieces == 1:
        assert flows.density == pytest.approx(1000 * density / CELL)
        assert flows.speed == pytest.approx(KMH * law / density)
        assert flows.delay == pytest.approx(100 * (density / law - 1 / top), abs=1e-9)


@pytest.mark.parametrize(("chance", "density"), [(0.2, 0.2), (0.5, 0.5), (0.25, 0.8)])
def test_at_one_cell_a_second_a_ring_has_the_exact_flow_with_slowing(job, chance, density):
    options = TrafficOptions(400, 400, chance)
    flows = traffic.simulate(ring(4000, speed=KMH), density, options, job=job).flows
    law = (1 - np.sqrt(1 - 4 * (1 - chance) * density * (1 - density))) / 2
    assert flows.flow == pytest.approx(3600 * law, rel=0.01)


@pytest.mark.parametrize("limit", [10, 50, 120])
def test_a_limit_between_whole_speeds_is_met_on_average(job, limit):
    options = TrafficOptions(300, 100, slowdown=0)
    flows = traffic.simulate(ring(400_000, speed=limit), 0.001, options, job=job).flows
    assert flows.speed == pytest.approx(limit, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("has_trips", [False, True])
def test_every_vehicle_is_accounted_for_in_every_step(job, seed, has_trips):
    roads, trips = town(seed)
    simulation, fleets = watch(
        roads, trips if has_trips else 0.1 + seed / 8, TrafficOptions(90), job
    )
    links = simulation.scenario.links
    for before, after in pairwise(fleets):
        cells, on_road = after.cells(links), after.link >= 0
        assert len(np.unique(cells[on_road])) == on_road.sum()
        assert has_trips or on_road.all()
        assert not ((before.link != -1) & (after.link == -1)).any()
        assert not ((before.link == -2) & (after.link != -2)).any()
        own = links[after.link[on_road]]
        assert (after.lane[on_road] < own["lanes"]).all()
        assert ((after.left[on_road] >= 0) & (after.left[on_road] < own["cells"])).all()
        stays = on_road & (after.leg == before.leg)
        np.testing.assert_array_equal((before.left - after.left)[stays], after.speed[stays])
        assert (after.speed[on_road] <= before.speed[on_road] + 1).all()
    # The roads' totals are the vehicles' own.
    flows, network = (
        simulation.flows(),
        traffic.Network(roads, geodesy.PLANAR, stops=trips.places if has_trips else None),
    )
    lengths = np.bincount(2 * network.roads + network.is_backward, links["cells"], 999)
    lengths = lengths[2 * flows.roads + flows.is_backward]
    moved = sum(int(a.speed[(b.link != -2)].sum()) for b, a in pairwise(fleets))
    entries = np.count_nonzero(fleets[-1].entered)
    assert flows.flow @ lengths * 90 / 3600 == pytest.approx(moved - entries)
    if not has_trips:
        held = flows.density @ (lengths * roads.lanes[flows.roads]) * CELL / 1000
        assert held == pytest.approx(len(fleets[0].link))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "backend", ["cpu", "launchers", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_a_seed_gives_the_very_same_run_on_every_back_end(job, seed):
    roads, trips = town(seed)
    demand, options = trips if seed % 2 else 0.3, TrafficOptions(80, seed=seed)
    (_, found), (_, expected) = (watch(roads, demand, options, j) for j in (job, Job("numpy")))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_equal(ours.arrays, theirs.arrays)
    whole, other = (
        traffic.simulate(roads, demand, replace(options, seed=n), job=job).flows for n in (seed, 99)
    )
    np.testing.assert_equal(vars(whole), vars(watch(roads, demand, options, job)[0].flows()))
    assert not np.array_equal(whole.flow, other.flow)


@pytest.mark.parametrize("seed", range(4))
def test_threads_that_share_a_fleet_give_the_run_of_one(monkeypatch, seed):
    monkeypatch.setattr("gpu_geoproc.compute.traffic.compiled._VEHICLES_WORTH_A_THREAD", 5)
    monkeypatch.setattr(
        "gpu_geoproc.compute.traffic.api.TrafficSteps", lambda *given: TrafficSteps(*given[:2], 3)
    )
    roads, trips = town(seed)
    given = roads, trips if seed % 2 else 0.3, TrafficOptions(80)
    found, expected = (traffic.simulate(*given, job=Job(name)).flows for name in ("cpu", "numpy"))
    np.testing.assert_equal(vars(found), vars(expected))


def test_vehicles_overtake_on_four_lanes_and_never_on_one(job):
    for lanes in 1, 4:
        _, fleets = watch(ring(200, lanes=lanes, speed=5 * KMH), 0.12, TrafficOptions(200), job)
        driven = -fleets[0].left + np.sum([fleet.speed for fleet in fleets], axis=0, dtype=int)
        order = np.argsort(-fleets[0].left, kind="stable")
        assert (np.diff(driven[order]) < 0).any() == (lanes == 4)
    sides = np.diff([fleet.lane.astype(int) for fleet in fleets], axis=0)
    assert set(sides[::2].ravel()) == {0, 1} and set(sides[1::2].ravel()) == {0, -1}


def test_a_lane_drop_makes_a_queue_upstream(job):
    lines = [line((x, 0), (x + 60, 0)) for x in range(0, 240, 60)]
    trips, options = Trips([[0, 0], [1800, 0]], 0, 1, 700), TrafficOptions(450, 450)
    wide, narrowed = (
        traffic.simulate(Roads(lines, lanes, 81, FORWARD), trips, options, job=job).flows
        for lanes in (3, [3, 3, 1, 3])
    )
    assert wide.flow == pytest.approx(2800, rel=0.03) and (wide.speed > 65).all()
    assert narrowed.speed[1] < 15 and narrowed.speed[3] > 65 and narrowed.flow[2] < 2000
    assert narrowed.density[1] > 5 * wide.density[1] and narrowed.delay[1] > 100


def test_a_junction_is_fair_to_two_full_roads(job):
    roads = Roads([line((-9, y), (0, 0)) for y in (5, -5)] + [line((0, 0), (9, 0))], 1, 54, FORWARD)
    trips = Trips(np.multiply([[-9, 5], [-9, -5], [9, 0]], CELL), [0, 1], 2, 2000)
    flows = traffic.simulate(roads, trips, TrafficOptions(2000), job=job).flows
    assert flows.flow[0] == pytest.approx(flows.flow[1], rel=0.15)
    assert flows.flow[2] == pytest.approx(flows.flow[:2].sum(), rel=0.03)


def test_trips_take_the_fastest_open_route_and_leave_evenly(job):
    lines = [
        line((0, 0), (20, 0)),
        line((0, 0), (10, 10), (20, 0)),
        line((0, 0), (10, -1), (20, 0)),
    ]
    roads = Roads(
        [*lines, line((50, 0), (60, 0))],
        [1, 1, 0, 1],
        [27, 81, 270, 50],
        [BOTH, FORWARD, BOTH, BOTH],
    )
    trips = Trips([[0, 1], [150, 0], [400, 0]], [0, 1, 0, 1], [1, 0, 2, 1], [10, 4.6, 2.4, 1], 100)
    found = traffic.simulate(roads, trips, TrafficOptions(200, slowdown=0), job=job)
    np.testing.assert_allclose(found.flows.flow * 200 / 3600, [0, 5, 10, np.nan, np.nan, 0, 0])
    journeys = found.journeys
    statuses = [[STATUSES[n] for n in journeys.statuses[journeys.pairs == k]] for k in range(4)]
    assert statuses == [["arrived"] * 10, ["arrived"] * 5, ["no route"] * 2, ["same place"]]
    assert journeys.departed[journeys.pairs == 0].tolist() == list(range(0, 100, 10))
    back = journeys.pairs == 1
    assert (journeys.arrived - journeys.departed)[back].tolist() == [21] * 5
    assert (journeys.metres[back] == 150).all() and (journeys.free_seconds[back] == 20).all()


def test_routes_among_so_many_junctions_that_their_pairs_pass_32_bits():
    corners = np.stack(np.meshgrid(*[np.arange(220) * 75.0] * 2), axis=-1)
    streets = shapely.linestrings(np.concatenate([corners, corners[..., ::-1]]))
    trips = Trips([corners[219, 219], corners[215, 210]], [0, 1], [1, 0])
    found = traffic.simulate(Roads(streets), trips, TrafficOptions(400, slowdown=0))
    assert found.journeys.metres.tolist() == [13 * 75] * 2
    assert np.isfinite(found.journeys.arrived).all()


def test_trips_that_do_not_finish_say_where_they_are(job):
    trips = Trips([[0, 0], [750, 0]], 0, 1, 300, period=150)
    found = traffic.simulate(
        Roads([line((0, 0), (100, 0))]), trips, TrafficOptions(100, interval=100), job=job
    )
    counts = np.bincount(found.journeys.statuses)
    assert (counts > 0).all() and counts.sum() == 300 and counts[3] == 100
    np.testing.assert_array_equal(
        found.positions[-1].vehicles, np.flatnonzero(found.journeys.statuses == 1)
    )
    assert (np.diff(found.journeys.entered[: counts[:2].sum()]) >= 2).all()


def test_a_gridlock_is_reported_and_a_moving_jam_is_not(backend):
    job = Job(backend, monitor=Recorder())
    assert traffic.simulate(ring(40, lanes=2), 1, TrafficOptions(5), job=job).gridlocked == 80
    assert "gridlock" in job.monitor.messages[-1]
    assert traffic.simulate(ring(40), 0.97, TrafficOptions(50), job=job).gridlocked == 0


def test_wanderers_take_any_free_way_out_of_a_full_block(job):
    lines = [
        line((i, j), (i + di, j + dj))
        for i, j in np.ndindex(5, 5)
        for di, dj in ((0, 1), (1, 0))
        if max(i + di, j + dj) < 5
    ]
    simulation, fleets = watch(Roads(lines), 0.7, TrafficOptions(300), job)
    assert np.any([fleet.speed for fleet in fleets[200:]], axis=0).all()
    assert not any(gridlock(simulation.scenario, fleet)[0] for fleet in fleets[::10])


@pytest.mark.parametrize("seed", range(6))
def test_vehicles_in_a_reported_gridlock_never_move_again(seed):
    roads = replace(town(seed)[0], lanes=1)
    simulation, fleets = watch(roads, 0.9, TrafficOptions(600), Job("cpu"))
    still = ~np.any([fleet.speed for fleet in fleets[100:]], axis=0)
    assert gridlock(simulation.scenario, fleets[100])[0] <= still.sum()
    assert simulation.gridlock()[0] >= 0.9 * still.sum()


def test_at_a_dead_end_vehicles_turn_back_or_come_in_again(job):
    options = TrafficOptions(200, 100, slowdown=0)
    for direction, count in (BOTH, 2), (FORWARD, 1):
        roads = Roads([line((0, 0), (50, 0))], 1, KMH, direction)
        flows = traffic.simulate(roads, 0.1, options, job=job).flows
        assert flows.flow == pytest.approx([360] * count)


def test_lines_join_at_shared_vertices_and_within_the_tolerance():
    main, side = line((0, 0), (10, 0), (20, 0)), line((10, 0), (10, 9))
    bridge, short = line((15, -5), (15, 5)), line((20.05, 0), (30, 0))
    network = traffic.Network(
        Roads([main, side, bridge, short, None], direction=FORWARD), geodesy.PLANAR
    )
    assert network.roads.tolist() == [0, 0, 1, 2, 3]
    assert network.links["turns"][0] == 2 and network.is_dead_end[1]
    assert network.vertices.roads[network.vertices.near_misses(1, 1)].tolist() == [0, 3]
    joined = traffic.Network(
        Roads([main, side, bridge, short], direction=FORWARD), geodesy.PLANAR, 0.5
    )
    assert joined.vertices.joined == 1 and not joined.is_dead_end[1]


def test_roads_in_degrees_have_their_true_lengths_and_positions_lie_on_them(job):
    road = shapely.LineString([(10, 60), (10.02, 60), (10.02, 60.01)])
    options = TrafficOptions(30, interval=10, metric=geodesy.GEODESIC)
    found = traffic.simulate(Roads([road]), 0.25, options, job=job)
    metres = sum(
        Geodesic.WGS84.Inverse(*ends)["s12"] for ends in ((60, 10, 60, 10.02), (60, 10, 60.01, 10))
    )
    assert [frame.second for frame in found.positions] == [0, 10, 20, 30]
    frame = found.positions[-1]
    assert len(frame.points) == pytest.approx(2 * metres / CELL / 4, abs=1)
    assert shapely.distance(shapely.points(frame.points), road).max() < 1e-12
    expected = 90 * (frame.points[:, 1] == 60) + 180 * frame.is_backward
    np.testing.assert_allclose(frame.azimuths, expected, atol=0.01)


@pytest.mark.parametrize(
    ("roads", "demand", "message"),
    [
        (ring(40), 15, "density is 15. Give a share"),
        (ring(40), 0.001, "puts no vehicle"),
        (ring(40, speed=999), 0.1, "speed is 999"),
        (ring(40, lanes=0), 0.1, "No road has"),
        (Roads([]), 0.1, "No road has"),
        (Roads([shapely.box(0, 0, 9, 9)]), 0.1, "must be lines"),
        (ring(40), Trips([[0, 0]], 0, 1), "indexes of their places"),
        (ring(40), Trips([[0, 0]], 0, 0, 5), "5 start where they end"),
        (ring(40), Trips([[0, 0], [75, 0]], 0, 1, 1e12), "pass the memory budget"),
    ],
)
def test_bad_input_is_refused(roads, demand, message):
    with pytest.raises(InputError, match=message):
        traffic.simulate(roads, demand)


def test_a_long_run_reports_progress_and_can_be_cancelled(backend):
    job = Job(backend, monitor=Recorder(cancel_at=0.1001))
    with pytest.raises(CancelledError):
        traffic.simulate(ring(4000), 0.2, TrafficOptions(1_000_000), job=job)
    assert job.monitor.fractions[-1] < 0.5
