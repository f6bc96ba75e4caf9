"""Inputs on which the obvious method takes far too much time or memory."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import Job, distance, heatmap, idw, kriging, proximity, traffic, viewshed
from gpu_geoproc.compute._edge_search import cpu as edge_search
from gpu_geoproc.compute._edge_search.placement import Placement
from gpu_geoproc.compute._edge_search.shapes import IndexedTargets
from gpu_geoproc.compute._point_search.cpu import PointIndex
from gpu_geoproc.compute._raster.ground import Ground
from gpu_geoproc.compute.geodesy import GEODESIC, PLANAR
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.heatmap.cpu import HeatmapSolver
from gpu_geoproc.compute.idw import barriers
from gpu_geoproc.compute.idw.problem import IdwProblem
from gpu_geoproc.compute.traffic.results import gridlock
from gpu_geoproc.runtime.errors import CancelledError
from gpu_geoproc.runtime.progress import Monitor
from tests.support import answers
from tests.support.counting import counted, peak_megabytes


def test_fifty_thousand_neighbours_stay_within_the_budget(backend):
    points = np.random.default_rng(0).uniform(0, 100, (100_000, 2))
    grid, options = Grid.covering((0, 0, 100, 100), 6.25), idw.Options(neighbours=50_000)
    job = Job(backend, memory_mb=256)
    found, peak = peak_megabytes(lambda: idw.on_grid(points, points[:, 0], grid, options, job=job))
    assert peak < 256
    table = answers.distances([(3.125, 96.875)], points)
    answers.assert_idw(found[0, :1], *answers.idw(table, points[:, 0], neighbours=50_000))


@pytest.mark.parametrize("seed", range(12))
def test_stacks_of_coincident_samples_give_the_direct_sum(job, seed):
    random = np.random.default_rng(seed)
    spots = random.uniform(0, 10, (40, 2))
    if seed % 3 == 0:  # A sample that ties with a stack, but is not part of it.
        spots[1] = spots[0] + [1e-12, 0]
    points = random.permutation(np.repeat(spots, [150, 1, 200, 90, 5, *[1] * 35], axis=0))
    values, targets = (
        random.normal(50, 9, len(points)),
        np.vstack([spots, random.uniform(0, 10, (60, 2))]),
    )
    metric, kind, scale = (GEODESIC, "geodesic", 1e5) if seed % 2 else (PLANAR, "planar", 1)
    settings = {
        "neighbours": [0, 1, 12][seed // 2 % 3],
        "radius": 3 * scale if seed // 2 % 3 == 0 or seed > 8 else None,
        "min_points": int(random.choice([1, 4])) if seed // 2 % 3 != 1 else 1,
        "smoothing": float(random.choice([0, 0.5 * scale])),
    }
    options = idw.Options(metric=metric, **settings)
    table = answers.distances(targets, points, kind)
    answers.assert_idw(
        idw.at_points(points, values, targets, options, job=job),
        *answers.idw(table, values, **settings),
    )
    table = answers.distances(points, points, kind)
    np.fill_diagonal(table, np.inf)
    answers.assert_idw(
        idw.at_points(points, values, None, options, job=job),
        *answers.idw(table, values, **settings),
    )


def test_a_search_meets_only_a_few_samples_of_a_stack():
    points = np.vstack([np.zeros((20_000, 2)), [(1, 1), (2, 5)]])
    problem = IdwProblem.of(points, points[:, :1], idw.Options(neighbours=12), points)
    merged, _ = problem.with_stacks_merged()
    assert len(merged.points) < 20 and merged.masses.sum() == len(points)


def test_the_pairs_of_a_large_matrix_are_counted_in_64_bits():
    """NumPy 1 on Windows sums in 32 bits, unless the array has more."""
    points = np.zeros((50_000, 2))
    assert distance.count_neighbours(points, points, job=Job("cpu")).sum() == 50_000**2


def scattered(count, seed=0):
    return np.random.default_rng(seed).uniform(-100, 100, (count, 2))


def circle(count, radius=100):
    turns = np.arange(count) * 2 * np.pi / count
    return radius * np.column_stack([np.cos(turns), np.sin(turns)])


def star(count, radius=100):
    return shapely.linestrings(np.stack([np.zeros((count, 2)), circle(count, radius)], axis=1))


def stacks(depth):
    """Stacks of each kind, which all have one centre, shuffled among some points."""
    square = shapely.box(-30, -30, 30, 30)
    kinds = [shapely.Point(0, 0), square, square.exterior, shapely.LineString([(-50, 0), (50, 0)])]
    shapes = np.append(np.repeat(kinds, depth), shapely.points(scattered(20, 1)))
    return np.random.default_rng(2).permutation(shapes)


def first_few(table, count):
    """Each row's nearest columns. The lowest wins a tie."""
    return np.argsort(table.round(7), axis=1, kind="stable")[:, :count]


def edges_measured(monkeypatch):
    return counted(
        monkeypatch, edge_search._PairDistances, "_measure", lambda _, pairs: pairs.shape[1]
    )


SHAPES = {
    "stacks": lambda: (shapely.points(scattered(150)), stacks(150)),
    "stacked inputs": lambda: (stacks(150), shapely.points(scattered(300))),
    "to a star": lambda: (shapely.points(scattered(150)), star(2000)),
    "from a star": lambda: (
        star(600),
        shapely.points(scattered(500))[np.hypot(*scattered(500).T) > 50],
    ),
    "a still track": lambda: (
        shapely.points(scattered(150)),
        np.array(
            [
                shapely.LineString([(1, 1)] * 2000 + [(9, 3)]),
                shapely.Point(50, 50),
                shapely.Point(0, 70),
            ]
        ),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_stacks_and_stars_measure_few_pairs(job, name, monkeypatch):
    inputs, targets = SHAPES[name]()
    table, measured = shapely.distance(inputs[:, None], targets), edges_measured(monkeypatch)
    found = proximity.nearest(inputs, targets, proximity.Options(nearest=2), job=job)
    np.testing.assert_array_equal(found.targets, first_few(table, 2).ravel())
    assert sum(measured) < (5 if name == "stacked inputs" else 60) * len(inputs)

    values, is_near = np.arange(len(targets)), table <= 20
    summary = proximity.totals(inputs, targets, 20, values, job=job)
    np.testing.assert_array_equal(summary.counts, is_near.sum(axis=1))
    np.testing.assert_array_equal(summary.sums[:, 0], is_near @ values)

    grid = Grid.covering((-100, -100, 100, 100), 13)
    centres = shapely.points(*np.broadcast_arrays(*grid.centres(*grid.window.indexes())))
    table = shapely.distance(centres.reshape(-1, 1), targets)
    cells = proximity.distance_raster(targets, grid, job=job)
    np.testing.assert_array_equal(cells.nearest.ravel(), first_few(table, 1).ravel())


def test_a_stack_joined_to_itself_keeps_every_tie_and_leaves_each_own_out(job):
    shapes = stacks(40)
    table, own = shapely.distance(shapes[:, None].copy(), shapes), np.arange(len(shapes))
    np.fill_diagonal(table, np.inf)
    options = proximity.Options(nearest=3, own=own)
    found = proximity.nearest(shapes, shapes, options, job=job)
    np.testing.assert_array_equal(found.targets, first_few(table, 3).ravel())
    found = proximity.nearest(shapes, shapes, replace(options, keeps_ties=True), job=job)
    tied = table <= np.sort(table)[:, 2:3] + 1e-6
    np.testing.assert_array_equal(found.counts, tied.sum(axis=1))
    summary = proximity.totals(shapes, shapes, 25, own, own=own, job=job)
    np.testing.assert_array_equal(summary.sums[:, 0], (table <= 25) @ own)


def test_kernels_never_look_under_the_top_of_a_stack(job, monkeypatch):
    """Once the tree is built, the lower members move onto the input. Measured, they would win."""
    build = IndexedTargets.of

    def tampered(shapes, *others):
        targets = build(shapes, *others)
        shapes.trees.edges[8:] = 0.5
        return targets

    monkeypatch.setattr(IndexedTargets, "of", tampered)
    monkeypatch.setattr(
        edge_search.EdgeIndex, "_search_radii", lambda _, queries, __: queries.limits
    )
    found = proximity.nearest([(0.5, 0.5)], np.full((500, 2), 9.0), job=job)
    assert found.targets.tolist() == [0]
    cells = proximity.distance_raster(
        np.full((500, 2), 9.0), Grid.covering((0, 0, 1, 1), 1), job=job
    )
    assert cells.nearest.tolist() == [[0]]


@pytest.mark.parametrize("kind", ["planar", "geodesic"])
def test_points_within_a_millimetre_and_a_far_outlier_are_told_apart(job, kind, monkeypatch):
    metric, size = (PLANAR, 5e-6) if kind == "planar" else (GEODESIC, 5e-11)
    inputs, targets = (45 + size * scattered(count, count) for count in (100, 1000))
    targets[0] = (5e6, 5e6) if kind == "planar" else (0, 0)
    measured = edges_measured(monkeypatch)
    opened = counted(monkeypatch, edge_search, "squared_gaps", lambda boxes, _: len(boxes))
    found = proximity.nearest(inputs, targets, proximity.Options(metric), job=job)
    least = answers.distances(inputs, targets, kind).min(axis=1)
    # Here several distances may follow each other within the tie of a micrometre.
    np.testing.assert_allclose(found.distances, least, atol=4e-6, rtol=0)
    assert sum(measured) < 10 * len(inputs) and sum(opened) < 100 * len(inputs)


def test_a_star_in_degrees_gives_the_least_of_all_distances(job):
    inputs, lines = 10 + scattered(20) / 100, shapely.transform(star(400), lambda xy: 10 + xy / 100)
    found = proximity.nearest(inputs, lines, crs=4326, job=job)
    table = proximity.matrix(inputs, lines, crs=4326, job=job)
    np.testing.assert_array_equal(found.targets, table.argmin(axis=1))


@pytest.mark.numpy
def test_a_stack_at_the_centre_of_a_circle_is_searched_from_once(monkeypatch):
    ring, hub, job = circle(300), np.zeros((300, 2)), Job("numpy", threads=1)
    values, variogram = 5 + ring[:, 0] / 100, kriging.Variogram("spherical", 1, 1, 50)
    asked = counted(monkeypatch, PointIndex, "search", lambda _, queries, *__: len(queries))
    pairs = distance.neighbours(hub, ring, distance.Options(nearest=2), job=job)
    assert pairs.targets.tolist() == [0, 1] * 300
    np.testing.assert_allclose(
        idw.at_points(ring, values, hub, idw.Options(neighbours=4), job=job), 5
    )
    alone = kriging.at_points(ring, values, hub[:1], variogram, job=job)[0]
    assert (kriging.at_points(ring, values, hub, variogram, job=job)[0] == alone).all()
    assert sum(asked) == 4


def test_a_stack_is_one_disc_of_a_heat_map(job, monkeypatch):
    points = np.vstack([np.zeros((2000, 2)), scattered(5)])
    radii, weights = 40 + np.arange(len(points)) % 2, np.arange(len(points)) % 7
    discs = counted(monkeypatch, HeatmapSolver, "_add", lambda _, __, near, *___: len(near))
    found = heatmap.on_grid(points, Grid.covering((-20, 0, 20, 10), 10), radii, weights, job=job)
    shares = answers.distances([(x, 5) for x in (-15, -5, 5, 15)], points) / radii
    np.testing.assert_allclose(found[0], (1 - shares**2).clip(0) ** 2 @ weights, rtol=1e-6)
    assert sum(discs) < 10


@pytest.mark.numpy
@pytest.mark.parametrize("name", ["long", "star", "stack"])
def test_a_line_to_a_sample_is_tested_against_few_barriers(name, monkeypatch):
    x = np.linspace(-70, 70, 5000)
    lines = {
        "long": [shapely.LineString(np.column_stack([x, 20 * np.sin(x / 9)]))],
        "star": star(3000, 40),
        "stack": np.repeat(star(3), 1000),
    }[name]
    points, targets = scattered(40), scattered(25, 1)
    sides = counted(monkeypatch, barriers, "_side", lambda *given: np.broadcast(*given).size)
    strips = counted(
        monkeypatch, barriers, "_may_block", lambda _, some, ends: len(some) * len(ends)
    )
    found = idw.at_points(
        points, points[:, 0], targets, idw.Options(barriers=lines), job=Job("numpy")
    )
    assert sum(sides) + sum(strips) < 500 * len(points) * len(targets)
    rays = shapely.linestrings(np.stack(np.broadcast_arrays(targets[:, None], points), axis=2))
    shapely.prepare(walls := shapely.MultiLineString(list(lines)))
    table = np.where(shapely.intersects(walls, rays), np.inf, answers.distances(targets, points))
    answers.assert_idw(found, *answers.idw(table, points[:, 0]))


@pytest.mark.parametrize("snap", [True, False])
def test_sight_lines_are_sought_only_among_the_targets_near(snap, monkeypatch):
    eyes, ends = (100 + 0.99 * scattered(600, seed) for seed in (0, 1))
    reaches = np.where(np.arange(600) % 2, 45, 25)
    tested = counted(
        monkeypatch,
        Ground,
        "squared_distances",
        lambda _, eye, rows, __: np.broadcast(eye["row"], rows).size,
    )
    found = viewshed.links(
        viewshed.Terrain.from_array(np.zeros((200, 200)), 10),
        viewshed.Observers(*eyes.T, max_distance=reaches),
        viewshed.Targets(*ends.T),
        viewshed.LinkOptions(snap=snap),
        job=Job("cpu"),
    )
    table = 10 * answers.distances(*((eyes.round(), ends.round()) if snap else (eyes, ends)))
    np.testing.assert_array_equal(
        [found.observers, found.targets], np.nonzero(table <= reaches[:, None])
    )
    assert sum(tested) < 60 * len(eyes)


@pytest.mark.parametrize("name", ["star", "stack"])
def test_a_hub_takes_memory_for_its_roads_and_not_for_their_pairs(name):
    lines = star(1500, 15) if name == "star" else np.repeat(star(2, 15), 750)

    def jammed():
        network = traffic.Network(traffic.Roads(lines), PLANAR)
        run = traffic.Simulation(network, 1.0, traffic.TrafficOptions(1), Job("numpy"))
        return network, gridlock(run.scenario, run.fleet)[0]

    jammed()  # It imports SciPy.
    (network, locked), peak = peak_megabytes(jammed)
    assert peak < 20 and locked == network.links["cells"].sum()
    for link in range(0, len(network.links), 99):
        exits = network.tails == network.heads[link]
        onward = exits & (network.heads != network.tails[link])
        turn, turns = network.links[["turn", "turns"]][link]
        expected = np.flatnonzero(onward if onward.any() else exits)
        np.testing.assert_array_equal(np.sort(network.turns[turn : turn + turns]), expected)


def test_near_misses_among_crowded_ends_list_no_pairs(monkeypatch):
    lines = np.append(
        star(2000), shapely.linestrings([[(0, 0), (0, -900)], [(5, -300), (1, -500)]])
    )
    vertices = traffic.Network(traffic.Roads(lines), PLANAR).vertices
    boxes = counted(monkeypatch, shapely.STRtree, "query", lambda _, some, *__: len(some))
    missed = vertices.points[vertices.near_misses(2, 2)]
    np.testing.assert_array_equal(missed, [*circle(2000), (1, -500)])
    assert sum(boxes) == 3


def test_one_free_exit_unlocks_a_hub():
    network = traffic.Network(traffic.Roads(star(100, 15)), PLANAR)
    run = traffic.Simulation(network, 399 / 400, traffic.TrafficOptions(1), Job("numpy"))
    assert gridlock(run.scenario, run.fleet)[0] == 0


def test_crowded_road_ends_each_join_their_nearest():
    near, far = scattered(1500) / 100, circle(1500, 1e4)
    roads = traffic.Roads(shapely.linestrings(np.stack([near, far], axis=1)))
    traffic.Network(traffic.Roads(star(3)), PLANAR, 5)  # It imports SciPy.
    network, peak = peak_megabytes(lambda: traffic.Network(roads, PLANAR, 5))
    nearest, numbers = (
        first_few(answers.distances(near, near), 2)[:, 1],
        network.vertices.numbers[::2],
    )
    mutual = np.count_nonzero(nearest[nearest] == np.arange(1500)) // 2
    assert peak < 20 and (numbers == numbers[nearest]).all() and len(set(numbers)) == mutual


def test_a_cancel_stops_the_tracing_of_long_edges(monkeypatch):
    traced = counted(monkeypatch, Placement, "_strays", lambda *_: 1)
    monitor = Monitor()
    monitor.cancelled = lambda: len(traced) >= 2
    lines = [shapely.LineString([(-170, -60), (170, 50)])]
    with pytest.raises(CancelledError):
        proximity.nearest([(0, 0)], lines, crs=4326, job=Job("cpu", monitor=monitor))
    assert len(traced) == 2


@pytest.mark.numpy
def test_a_cancel_waits_for_few_queries_of_a_tree(monkeypatch):
    """From near the centre of a circle, SciPy measures all of it for each query."""
    import scipy.spatial

    class Tree(scipy.spatial.cKDTree):
        pass

    monkeypatch.setattr(scipy.spatial, "cKDTree", Tree)
    asked = counted(monkeypatch, Tree, "query", lambda _, points, *__: len(points))
    monitor = Monitor()
    monitor.cancelled = lambda: bool(asked)
    job = Job("numpy", threads=1, monitor=monitor)
    with pytest.raises(CancelledError):
        distance.neighbours(
            scattered(5000), circle(200_000, 300), distance.Options(nearest=1), job=job
        )
    assert sum(asked) < 1000


def test_leaving_one_out_of_all_samples_sums_nothing_for_a_stack(job, monkeypatch):
    points = np.vstack([np.zeros((300, 2)), scattered(30)])
    values, table = scattered(330)[:, 0], answers.distances(points, points)
    np.fill_diagonal(table, np.inf)
    summed = counted(monkeypatch, idw.api, "point_blocks", lambda _, order, *__: len(order))
    answers.assert_idw(idw.at_points(points, values, None, job=job), *answers.idw(table, values))
    assert sum(summed) == 30
