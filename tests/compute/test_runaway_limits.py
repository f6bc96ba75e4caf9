"""Long edges, long routes and wide radii, whose cost can be told before the work."""

import numpy as np
import pyproj
import pytest
import shapely
from scipy.sparse import csgraph

from gpu_geoproc.compute import idw, traffic
from gpu_geoproc.compute._edge_search import capsules
from gpu_geoproc.compute._edge_search.paths import Paths
from gpu_geoproc.compute._edge_search.placement import Placement
from gpu_geoproc.compute._edge_search.plan import as_geometries
from gpu_geoproc.compute._edge_search.shapes import EdgeTrees
from gpu_geoproc.compute._edge_search.surfaces import EllipsoidSurface, PlanarSurface
from gpu_geoproc.compute.geodesy import Ellipsoid
from gpu_geoproc.compute.idw.cpu import NeighbourhoodIdwSolver
from gpu_geoproc.runtime.errors import InputError
from gpu_geoproc.runtime.job import Job
from tests.support.counting import counted, peak_megabytes

WGS84 = pyproj.Geod(ellps="WGS84")


def test_edges_that_pass_the_limit_of_vertices_are_refused_from_a_sample(monkeypatch):
    lines = shapely.linestrings([[(-170, -60), (170, 60)]] * 50_000)

    def few(_, points):
        assert len(points) < 100_000 or len(placed) < 2
        return len(points)

    monkeypatch.setattr("gpu_geoproc.compute._edge_search.placement._SAMPLED_EDGES", 16)
    placed = counted(monkeypatch, EllipsoidSurface, "embed", few)
    with pytest.raises(InputError, match=r"about [\d,]{11} vertices"):
        Placement().edges(
            Paths.of(as_geometries(lines, "lines")), EllipsoidSurface(Ellipsoid(WGS84.a, WGS84.f))
        )


def test_the_bounds_of_many_edges_take_less_memory_than_the_edges():
    edges = np.random.default_rng(0).random((600_000, 2, 2))
    sizes = np.array([100_001, 0, 499_999])
    rows = np.repeat([0, 1, 2], sizes)
    trees, for_boxes = peak_megabytes(lambda: EdgeTrees.of(edges, rows, 3, PlanarSurface()))
    _, for_capsules = peak_megabytes(lambda: capsules.around_rows(edges, sizes))
    leaves = edges[:100_000].reshape(-1, 8, 2)
    np.testing.assert_array_equal(trees.boxes[:50_000:2, :2], leaves.min(axis=1))
    np.testing.assert_array_equal(
        trees.box(*trees.roots(np.array([2])))[0, 2:], -edges[100_001:].max(axis=(0, 1))
    )
    assert for_boxes < 36 and for_capsules < 25


def test_routes_that_pass_the_budget_are_refused_after_a_few_searches(monkeypatch):
    monkeypatch.setattr("gpu_geoproc.compute.traffic.demand._NODES_AT_ONCE", 40 * 2001)
    places = np.column_stack([np.arange(2001) * 10.0, np.zeros(2001)])
    roads = traffic.Roads(shapely.linestrings(np.stack([places[:-1], places[1:]], axis=1)))
    origins = np.arange(2000).repeat(5)
    trips = traffic.Trips(places, origins, (origins + np.tile(np.arange(998, 1003), 2000)) % 2000)
    searches = counted(monkeypatch, csgraph, "dijkstra", lambda _: 1)
    with pytest.raises(InputError, match=r"10,000 pairs.*GPU_GEOPROC_MEMORY_MB"):
        traffic.simulate(roads, trips, job=Job("numpy", memory_mb=64))
    assert len(searches) == 1


def test_cells_that_pass_the_budget_are_refused():
    roads = traffic.Roads([shapely.LineString([(0, 0), (7.5e7, 0)])], lanes=4)
    with pytest.raises(InputError, match=r"80,000,000 cells.*GPU_GEOPROC_MEMORY_MB to 77"):
        traffic.simulate(roads, 1e-7, job=Job("numpy", memory_mb=64))


@pytest.mark.parametrize("crs", [None, 4326])
@pytest.mark.parametrize("holds_all", [True, False])
def test_a_radius_that_holds_every_sample_needs_no_search(crs, holds_all, monkeypatch):
    random = np.random.default_rng(0)
    places, values, target = random.random((200, 2)), random.random(200), np.array([[-1.0, 0.5]])
    distances = np.hypot(*(places - target).T)
    if crs:
        distances = WGS84.inv(*places.T, *target.repeat(200, axis=0).T)[2]
    radius = distances.max() * (1.2 if holds_all else 0.99)
    searches = counted(monkeypatch, NeighbourhoodIdwSolver, "__call__", lambda *_: 1)
    options = idw.Options(radius=radius)
    found = idw.at_points(places, values, target, options, crs=crs, job=Job("numpy"))
    expected = np.average(values, weights=(distances <= radius) / distances**2)
    assert found[0] == pytest.approx(expected, rel=1e-6) and bool(searches) != holds_all
