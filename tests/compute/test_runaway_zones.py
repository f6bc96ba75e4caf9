"""Shapes on which zones would take far more work than their input and result.

The work is counted, and a test stops as soon as it passes its allowance.
"""

import numpy as np
import pytest
import shapely
from shapely import LineString, Polygon

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._edge_search import capsules, cpu
from gpu_geoproc.compute._edge_search.paths import SHELL, Paths
from gpu_geoproc.compute._edge_search.placement import Placement
from gpu_geoproc.compute._edge_search.plan import as_geometries
from gpu_geoproc.compute._edge_search.shapes import IndexedShapes, IndexedTargets
from gpu_geoproc.compute.geodesy import GEODESIC, PLANAR
from gpu_geoproc.compute.zones import blocks, faces, plan, sites, zones
from gpu_geoproc.runtime.errors import InputError
from tests.support.answers import WGS84
from tests.support.runaway import ORIGIN, beside, hub, longest, map_of, noise
from tests.support.zone_checks import (
    assert_true_on_ground,
    assert_true_on_plane,
    drawn_zone,
    true_zone,
)


def cells(some, *_):
    return len(some)


@pytest.mark.parametrize(
    "shapes",
    [
        [LineString([(0, 0), (7200, 5400)]), LineString([(0, 500), (7200, 6300)])],
        [LineString([(0, 0), (7200, 5400)]), LineString([(0, 1), (7200, 5402.9)])],
        [shapely.box(0, 0, 9000, 700), LineString([(0, -2), (9000, -2)])],
    ],
    ids=["apart", "parting", "just touching"],
)
def test_thin_zones_of_long_edges_take_few_cells(allow, job, shapes):
    allow(blocks, "classify_cells", 20_000, cells, in_all=True)
    shapes = shapely.transform(shapes, lambda xy: xy + ORIGIN)
    found = zones(shapes, 1, job=job)
    assert_true_on_plane(found, shapes, 1, 1e-3, count=500)
    assert shapely.get_num_geometries(found).tolist() == [1, 1]


def test_banded_cells_join_across_blocks(allow, monkeypatch):
    allow(blocks, "classify_cells", 20_000, cells, in_all=True)
    monkeypatch.setattr(blocks, "_MOST_CELLS", 2000)
    shapes = [LineString([(0, y), (4096, y)]) for y in (0, 1, 4)]
    found = zones(shapes, 1)
    assert_true_on_plane(found, shapes, 1, 1e-3, count=500)
    assert shapely.get_num_geometries(found).tolist() == [1, 1, 1]


def test_thin_zones_on_the_ellipsoid_take_few_cells(allow):
    """The lines are 0.8 m apart, and cross the antimeridian."""
    allow(blocks, "classify_cells", 20_000, cells, in_all=True)
    south, north = (LineString([(179.5, 45 + up), (180.5, 45.5 + up)]) for up in (0, 9e-6))
    found = zones([south, north], 1, GEODESIC)
    assert shapely.is_valid(found).all() and shapely.get_num_coordinates(found).sum() < 1000
    for line, metres, zone in [(south, -1.01, -1), (south, -0.99, 0), (south, 0.39, 0),
                               (north, -0.39, 1), (north, 0.99, 1), (north, 1.01, -1)]:  # fmt: skip
        assert (drawn_zone(found, beside(line, metres, map_of(4326))) == zone).all()


def test_cells_on_the_ellipsoid_stop_at_the_tolerance(allow):
    allow(blocks, "classify_cells", 5000, cells, in_all=True)
    found = zones([(15, 45), (15, 45 + 9e-6)], 1, GEODESIC)
    half = WGS84.inv(15, 45, 15, 45 + 9e-6)[2] / 2
    expected = np.pi - np.arccos(half) + half * np.sqrt(1 - half**2)
    areas = [abs(WGS84.geometry_area_perimeter(zone)[0]) for zone in found]
    np.testing.assert_allclose(areas, expected, atol=0.01 * 2 * np.pi)


@pytest.mark.parametrize(
    ("shapes", "distance"),
    [(hub(200), 50), (shapely.points(np.arange(200)[:, None] * [3, 1]), 1000)],
    ids=["lines from a hub", "points in a row"],
)
def test_borders_side_by_side_take_a_few_hundred_cells_each(allow, shapes, distance):
    allow(blocks, "classify_cells", 500 * len(shapes), cells, in_all=True)
    allow(sites, "_overlaps", len(shapes), lambda _, later, *__: len(later), in_all=True)
    assert_true_on_plane(zones(shapes, distance), shapes, distance, distance / 1000, count=500)


def flows(count):
    """Lines from a hub, of any length and in any direction."""
    random = np.random.default_rng(0)
    ends = random.uniform(2000, 9000, count) * np.exp(1j * random.uniform(0, 2 * np.pi, count))
    return np.array([LineString(ORIGIN + np.array([(0, 0), (z.real, z.imag)])) for z in ends])


def test_unequal_lines_from_a_hub_take_a_few_hundred_cells_each(allow):
    shapes = flows(300)
    allow(blocks, "classify_cells", 350 * len(shapes), cells, in_all=True)
    assert_true_on_plane(zones(shapes, 1000), shapes, 1000, 1, count=500)


def assert_three_nearest(shapes, points):
    zone_map = plan.zone_map_for(PLANAR, None, 1e5, 100, None)
    paths = plan.paths_of(as_geometries(shapes, "lines"))
    index = cpu.EdgeIndex(
        IndexedTargets.of(IndexedShapes.of_paths(paths, PLANAR, Placement()), PLANAR)
    )
    expected = np.sort(shapely.distance(shapely.points(points)[:, None], shapes))[:, :3]
    np.testing.assert_allclose(
        zone_map.nearest(index, points, 3, 1e5).distances, expected, atol=1e-6
    )


@pytest.mark.numpy
def test_numpy_measures_few_of_the_lines_from_a_hub(allow):
    allow(cpu, "_PairDistances", 25 * 300, lambda _, asked, *__: len(asked), in_all=True)
    assert_three_nearest(flows(3000), ORIGIN + noise(300, 3000))


@pytest.mark.numpy
def test_scattered_lines_are_still_searched_by_place(allow):
    """Their boxes overlap, but those with one bearing lie far apart."""
    random = np.random.default_rng(0)
    ends = random.uniform(0, 5000, (5000, 1, 2)) + random.normal(0, 250, (5000, 2, 2))
    shapes, points = shapely.linestrings(ends), random.uniform(0, 5000, (200, 2))
    allow(capsules, "gaps", 0, cells)
    assert_three_nearest(shapes, points)


def test_long_routes_on_the_ellipsoid_are_not_traced_in_small_cells(allow):
    """The truth comes from a search along each route, with pyproj's distances."""
    random, hub_at = np.random.default_rng(0), np.array([8, 50])
    steps = np.column_stack([random.uniform(8, 25, 16), random.uniform(-4, 4, 16)])

    def true_zones_at(points):
        places = np.broadcast_to(points[:, None], (len(points), len(steps), 2))

        def lengths(shares):
            return WGS84.inv(*places.T, *(hub_at + shares[..., None] * steps).T)[2].T

        shares = np.full(places.shape[:2], 0.5)
        for step in 0.5 ** np.arange(2, 20):
            shares += np.where(lengths(shares + 1e-7) < lengths(shares - 1e-7), step, -step)
        return true_zone(np.minimum(lengths(shares), lengths(0 * shares)), 1e5)

    allow(blocks, "classify_cells", 60_000, cells, in_all=True)
    found = zones([LineString([hub_at, hub_at + step]) for step in steps], 1e5, GEODESIC)
    assert_true_on_ground(found, true_zones_at, 100, count=300)


def test_lines_along_one_street_are_compared_in_batches(allow):
    allow(sites, "_overlaps", 250_000, lambda _, later, *__: len(later))
    lines = [LineString([(0, 0), (length, 0)]) for length in np.linspace(900, 100, 800)]
    first, *others = zones(lines, 50, tolerance=1)
    assert first.area == pytest.approx(900 * 100 + np.pi * 50**2, 0.01)
    assert shapely.is_empty(others).all()


@pytest.mark.parametrize("spread", [0, 2])
def test_a_stack_of_polygons_is_not_noded_whole(allow, spread):
    corners = np.array([(0, 0), (100, 30), (150, 200)]) + noise(900, spread).reshape(-1, 3, 2)
    shapes = shapely.polygons(corners)
    allow(shapely, "polygonize", 100_000, longest)
    if not spread:
        allow(shapely, "union_all", 100, np.size)
    found = zones(shapes, 50, tolerance=0.5)
    assert_true_on_plane(found, shapes, 50, 0.5, count=500)
    assert found[0].covers(shapes[0].buffer(-1e-6))


def test_zones_of_a_scribble_are_refused(allow):
    allow(shapely, "union_all", 1000, longest)
    with pytest.raises(InputError, match=r"about \d+,\d\d\d,\d\d\d times.*Fix geometries"):
        zones([Polygon(noise(6000))], 50)


def test_zones_refuse_thousands_of_polygons_inside_each_other_before_noding(monkeypatch):
    monkeypatch.setattr(plan, "polygons_of", lambda *_: pytest.fail("They were noded."))
    nested = shapely.buffer(shapely.Point(0, 0), np.linspace(100, 9000, 8000), quad_segs=2)
    with pytest.raises(InputError, match="About 32,000,000 pairs of polygons"):
        zones(nested, 100, job=Job("cpu"))


def test_islands_within_a_mainlands_box_count_as_few_pairs(monkeypatch):
    x, y = np.mgrid[:100, :100].reshape(2, -1) * 3.0
    shapes = np.append(shapely.box(x, y, x + 1, y + 1), [shapely.box(-9, -9, 400, 400)] * 20)
    rings = shapely.get_coordinates(shapes), np.full(len(shapes), 5), np.arange(len(shapes))
    monkeypatch.setattr(faces, "_MOST_PAIRS", 0)
    monkeypatch.setattr(faces, "_NEIGHBOURS", 0)
    rings = Paths(*rings, np.full(len(shapes), SHELL), len(shapes))
    assert faces.require_nodable(rings) is None


def test_a_heap_of_points_is_not_listed_for_every_cell(allow):
    allow(cpu.EdgeIndex, "within", 20_000, lambda _, __, counts, *___: counts.sum(), in_all=True)
    heap = shapely.points(ORIGIN + noise(3000, 1e-3))
    found = zones(heap, 200, job=Job("numpy"))
    assert shapely.area(found).sum() == pytest.approx(np.pi * 200**2, rel=2e-3)


def test_too_many_lines_along_each_other_are_refused(allow):
    allow(shapely, "STRtree", 0, np.size)
    along = np.random.default_rng(0).uniform(0, 9000, (100_000, 2, 1))
    with pytest.raises(InputError, match=r"About [678],\d00,000,000 pairs of edges run along"):
        zones(shapely.linestrings(ORIGIN + along * [0.8, 0.6]), 100)
