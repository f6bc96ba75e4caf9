"""The Python functions on data in memory, beside the fastest other library that is installed."""

import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import shapely
from scipy.spatial import cKDTree

from gpu_geoproc.compute import buffer, distance, idw, proximity
from gpu_geoproc.compute.grid import Grid
from tests.support import answers

from .harness import Row, median
from .inputs import SIDE, SOUTH, WEST, samples, table
from .real_shapes import repeated, with_helsinki

CORES = os.cpu_count()
ROWS_IN_BATCH = 4096  # The databases give each thread whole batches.


def on_threads(function, rows):
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(function, np.array_split(rows, 8 * CORES))))


def buffering_peers(shapes, arrow, metres):
    """Yield each library's name, and a function that buffers in its own form of the data."""
    yield (
        "Shapely on threads",
        lambda: on_threads(lambda some: shapely.buffer(some, metres, quad_segs=5), shapes),
    )
    batches = pa.Table.from_batches(arrow.to_batches(ROWS_IN_BATCH))
    if importlib.util.find_spec("sedonadb"):
        import sedonadb

        sedona = sedonadb.connect()
        sedona.create_data_frame(batches).to_view("shapes")
        query = f"SELECT ST_Buffer(geometry, {metres}, 'quad_segs=5') FROM shapes"
        yield "SedonaDB", lambda: sedona.sql(query).to_arrow_table()
    if extension := importlib.util.find_spec("duckdb_extension_spatial"):
        import duckdb

        duck = duckdb.connect()
        duck.load_extension(str(next(Path(extension.origin).parent.rglob("*.duckdb_extension"))))
        duck.register("shapes", batches)
        statement = f"SELECT ST_Buffer(geometry, {metres}, 5) FROM shapes"
        yield "DuckDB", lambda: duck.sql(statement).to_arrow_table()


def buffers_of(bench, name, shapes, metres):
    frame = geopandas.GeoDataFrame(geometry=shapes, crs="EPSG:3067")
    arrow = pa.table(frame.to_arrow())
    peers = {
        peer: bench.peer((peer, name), action)
        for peer, action in buffering_peers(shapes, arrow, metres)
    }
    fastest = min(peers, key=lambda peer: peers[peer] or 0)
    expected = shapely.buffer(shapes[:3000], metres, quad_segs=5)
    is_sound = ~answers.have_false_holes(expected, shapes[:3000], metres)
    for form, given in (("Shapely objects", shapes), ("Arrow", arrow)):
        ours = bench.arrays(lambda job, given=given: buffer.buffer(given, metres, job=job))
        answers.assert_same_areas(np.asarray(ours.result)[:3000][is_sound], expected[is_sound])
        yield Row(f"buffer {len(shapes):,} {name} as {form}", ours, fastest, peers[fastest])


@with_helsinki
def buffers(bench):
    yield from buffers_of(bench, "roads", table(repeated(bench, "roads", 6), "geom")[1], 10)
    yield from buffers_of(bench, "buildings", table(repeated(bench, "buildings", 14), "geom")[1], 5)
    yield from buffers_of(bench, "points", shapely.points(samples(200_000)[0]), 10)


@with_helsinki
def nearest_road(bench, count=200_000):
    roads = table(repeated(bench, "roads", 6), "geom")[1]
    corners = shapely.total_bounds(roads).reshape(2, 2)
    spots = shapely.points(np.random.default_rng(0).uniform(*corners, (count, 2)))
    ours = bench.arrays(lambda job: proximity.nearest(spots, roads, job=job))

    def by_shapely(some=spots):
        tree = shapely.STRtree(roads)
        return on_threads(lambda part: shapely.distance(part, roads[tree.nearest(part)]), some)

    np.testing.assert_allclose(ours.result.distances[:5000], by_shapely(spots[:5000]), 0, 1e-8)
    work = f"{count:,} points to the nearest of {len(roads):,} roads"
    yield Row(work, ours, "Shapely's STRtree on threads", bench.peer("STRtree", by_shapely))


def kd_tree(points):
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def point_searches(bench, count=1_000_000):
    inputs, targets = samples(count)[0], samples(count, seed=1)[0]
    few, within = distance.Options(nearest=5), distance.Options(limit=500)
    tree = kd_tree(targets)
    ours = bench.arrays(lambda job: distance.neighbours(inputs, targets, few, job=job))
    assert (ours.result.targets[:25_000] == tree.query(inputs[:5000], 5)[1].ravel()).all()
    peer = bench.peer("5 nearest", lambda: kd_tree(targets).query(inputs, 5, workers=CORES))
    yield Row(f"5 nearest, {count:,} x {count:,}", ours, "SciPy's k-d tree", peer)

    ours = bench.arrays(lambda job: distance.count_neighbours(inputs, targets, within, job=job))
    counting = {"r": 500, "return_length": True, "workers": CORES}
    assert (ours.result[:5000] == tree.query_ball_point(inputs[:5000], **counting)).all()
    peer = bench.peer("counts", lambda: kd_tree(targets).query_ball_point(inputs, **counting))
    yield Row(f"counts within 500 m, {count:,} x {count:,}", ours, "SciPy's k-d tree", peer)


def idw_by_neighbours(bench, count=200_000):
    points, values = samples(count)
    grid = Grid.covering((WEST, SOUTH, WEST + SIDE, SOUTH + SIDE), SIDE / 1000)
    options = idw.Options(neighbours=12)
    ours = bench.arrays(lambda job: idw.on_grid(points, values, grid, options, job=job))
    cells = np.column_stack(grid.centres(*np.indices(grid.shape).reshape(2, -1)))

    def by_scipy(places=cells):
        distances, near = kd_tree(points).query(places, 12, workers=CORES)
        weights = 1 / (distances * distances)
        return np.einsum("ij,ij->i", weights, values[near]) / weights.sum(axis=1)

    np.testing.assert_allclose(ours.result.ravel()[::97], by_scipy(cells[::97]), 1e-9)
    work = f"IDW of the 12 nearest, {count:,} samples, 1000 x 1000"
    yield Row(work, ours, "SciPy's k-d tree", bench.peer("IDW", by_scipy))


@with_helsinki
def one_geometry(bench, calls=1000):
    roads = table(repeated(bench, "roads", 1), "geom", most=calls)[1]
    ours = median(lambda: [buffer.buffer(road, 10) for road in roads])
    expected = shapely.buffer(roads, 10, quad_segs=5)
    is_sound = ~answers.have_false_holes(expected, roads, 10)
    answers.assert_same_areas(np.array(ours.result)[is_sound], expected[is_sound])
    peer = bench.peer("one road", lambda: [road.buffer(10, quad_segs=5) for road in roads])
    yield Row(f"{calls:,} calls, each to buffer one road", ours, "Shapely", peer)
