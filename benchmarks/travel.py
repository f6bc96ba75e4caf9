"""Routes along Porto's roads, and cost distance over real slopes."""

from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import shapely
from osgeo import gdal
from pyproj import Geod
from qgis.core import Qgis, QgsFeatureRequest
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components, dijkstra

from gpu_geoproc.compute import wkb
from tests.support.qgis_helpers import dem_file, read_raster

from .harness import Row
from .inputs import SOUTH, WEST, table
from .real_data import PORTO, SRTM, porto, slopes
from .real_shapes import with_data

with_porto = with_data(PORTO)


@cache
def plain_graph():
    """Return SciPy's graph of the junctions, their places, and those that all reach each other."""
    lines, ways, _ = porto()
    points, owners = shapely.get_coordinates(lines, return_index=True)
    steps = Geod(ellps="WGS84").inv(*points[:-1].T, *points[1:].T)[2] * (np.diff(owners) == 0)
    metres = np.bincount(owners[1:], steps)
    ends = [shapely.get_coordinates(shapely.get_point(lines, at)) for at in (0, -1)]
    places, nodes = np.unique(np.vstack(ends), axis=0, return_inverse=True)
    arcs = np.column_stack([*nodes.reshape(2, -1), metres])
    arcs = np.vstack([arcs[ways >= 0], arcs[ways <= 0][:, [1, 0, 2]]])
    arcs = arcs[np.lexsort(arcs.T[::-1])]
    arcs = arcs[np.unique(arcs[:, :2], axis=0, return_index=True)[1]]
    graph = csr_matrix((arcs[:, 2].clip(1e-9), arcs[:, :2].T.astype(np.int32)), (len(places),) * 2)
    parts = connected_components(graph, connection="strong")[1]
    return graph, places, np.flatnonzero(parts == np.bincount(parts).argmax())


def network(bench):
    lines, ways, _ = porto()
    column, kind = wkb.Wkb.from_bytes(shapely.to_wkb(lines)), Qgis.WkbType.LineString
    roads = bench.inputs.layer("porto_ways", column, ways.astype(float), "EPSG:4326", kind)
    return {"NETWORK": roads, "DIRECTION_FIELD": "value"}


def junctions(bench, count, seed, jitter=0):
    """Return a layer of points about `jitter` degrees off random junctions, and their nodes."""
    _, places, main = plain_graph()
    random = np.random.default_rng([count, seed])
    nodes = random.choice(main, count)
    spots = wkb.from_points(places[nodes] + random.normal(0, jitter, (count, 2)))
    return bench.inputs.layer(
        f"junctions_{count}_{seed}", spots, np.zeros(count), "EPSG:4326"
    ), nodes


def summarised(bench, count):
    (inputs, starts), (targets, ends) = (junctions(bench, count, seed) for seed in (0, 1))
    given = network(bench) | {"INPUT": inputs, "TARGET": targets}
    ours = bench.tool("networkmatrix", "summary.gpkg", MATRIX_TYPE=2, **given)
    graph = plain_graph()[0]
    expected = dijkstra(graph, indices=starts[:40])[:, ends]
    np.testing.assert_allclose(
        table(ours.result["OUTPUT"], "MEAN", most=40)[1], expected.mean(1), 1e-6
    )
    peer = bench.peer(
        ("dijkstra", count), partial(dijkstra, graph, indices=starts[:200]), 200 / count
    )
    row = Row(f"Porto, {count:,} x {count:,}, summary", ours, "SciPy in memory (scaled)", peer)
    return row, given, expected


@with_porto
def matrices(bench):
    row, given, expected = summarised(bench, 2000)
    yield row
    ours = bench.tool("networkmatrix", "matrix.gpkg", **given)
    rows, targets, found = table(ours.result["OUTPUT"], "TargetID", "Distance", most=2000)
    assert rows == 2000**2
    np.testing.assert_allclose(found, expected[0, targets - 1], 1e-6, 1e-3)
    yield Row("The same, as 4 million rows", ours, row.peer, row.peer_seconds)


@with_porto
def large_matrix(bench):
    yield summarised(bench, 20_000)[0]


@with_porto
def nearest_facilities(bench):
    (homes, _), (clinics, nodes) = junctions(bench, 100_000, 2, 3e-4), junctions(bench, 200, 3)
    ours = bench.tool(
        "networknearest", "nearest.gpkg", INPUT=homes, INPUT_2=clinics, **network(bench)
    )
    graph, _, main = plain_graph()
    rows, found = table(ours.result["OUTPUT"], "distance")
    usual = np.median(dijkstra(graph.T, indices=nodes, min_only=True)[main])
    assert rows == 100_000 and abs(np.nanmedian(found.astype(float)) / usual - 1) < 0.05
    yield Row("Porto, the nearest of 200 for 100,000 points", ours)


@with_porto
def service_areas(bench):
    (clinics, _), roads = junctions(bench, 20, 4), network(bench)
    lines = bench.path("reached.gpkg")
    ours = bench.tool(
        "serviceareas", "areas.gpkg", INPUT=clinics, COSTS="3000", OUTPUT_LINES=lines, **roads
    )
    areas, reached = table(ours.result["OUTPUT"], "geom")[1], table(lines, "geom")[1]
    assert shapely.is_valid(areas).all()
    assert shapely.intersection(areas[0], reached[0]).length > 0.98 * reached[0].length
    peer = bench.peer("service areas", partial(_qgis_service_areas, bench, roads, clinics))
    yield Row(
        "Porto, 20 service areas of 3 km, as lines and polygons", ours, "QGIS, lines only", peer
    )


def _qgis_service_areas(bench, roads, clinics):
    import processing
    from processing.tools.dataobjects import createContext

    given = {"INPUT": roads["NETWORK"], "START_POINTS": clinics, "TRAVEL_COST2": 3000}
    ways = {"DIRECTION_FIELD": "value", "VALUE_FORWARD": "1", "VALUE_BACKWARD": "-1"}
    given |= ways | {"OUTPUT_LINES": bench.path("theirs.gpkg")}
    # QGIS would stop at the first road that has no length.
    context = createContext()
    context.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
    processing.run("native:serviceareafromlayer", given, context=context)


@with_data(SRTM)
def cost_distance(bench, side=2400):
    costs, path = slopes(side), bench.folder / f"slopes_{side}.tif"
    if not path.exists():
        dem_file(path, costs, (WEST, 90, 0, SOUTH, 0, -90))
    cells = np.random.default_rng(0).integers(side, size=(50, 2))
    spots = wkb.from_points([WEST, SOUTH] + (cells[:, ::-1] + 0.5) * [90, -90])
    sources = bench.inputs.layer(f"sources_{side}", spots, np.zeros(50))
    ours = bench.tool("costdistance", "costs.tif", INPUT=sources, COST=str(path))
    found = read_raster(ours.result["OUTPUT"]).values
    # The eikonal equation says that the surface rises as steeply as the ground is costly.
    assert abs(np.median(np.hypot(*np.gradient(found, 90)) / costs) - 1) < 0.05
    peer = None
    if bench.with_peers and find_spec("skfmm"):
        from skfmm import travel_time

        outside = np.ones(costs.shape)
        outside[tuple(cells.T)] = 0
        march = partial(travel_time, outside, 1 / gdal.Open(str(path)).ReadAsArray(), 90, order=2)
        assert abs(np.median(found / march().clip(1)) - 1) < 0.02
        peer = bench.peer("skfmm", march)
    yield Row(f"cost distance, {side:,}², 50 sources", ours, "scikit-fmm in memory", peer)
