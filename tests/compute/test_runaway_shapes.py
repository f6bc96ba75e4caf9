"""Shapes on which buffers and zones would take far more work than their input and result.

The work is counted, and a test stops as soon as it passes its allowance.
"""

import numpy as np
import pyproj
import pytest
import shapely
from shapely import LineString, MultiPoint, Polygon

from gpu_geoproc.compute import Job
from gpu_geoproc.compute.buffer import (
    Options,
    buffer,
    dissolve,
    kernel_solver,
    meshes,
    overlays,
    planes,
)
from gpu_geoproc.compute.edges import capsules, cpu
from gpu_geoproc.compute.edges.paths import SHELL, Paths
from gpu_geoproc.compute.edges.placement import Placement
from gpu_geoproc.compute.edges.plan import as_geometries
from gpu_geoproc.compute.edges.shapes import Shapes, Targets
from gpu_geoproc.compute.geodesy import GEODESIC, LONLAT, PLANAR
from gpu_geoproc.compute.geometry import rows
from gpu_geoproc.compute.zones import blocks, faces, plan, sites, zones
from gpu_geoproc.runtime.errors import CancelledError, InputError
from gpu_geoproc.runtime.progress import Monitor
from tests import answers
from tests.answers import WGS84
from tests.zone_checks import assert_true_on_ground, assert_true_on_plane, drawn_zone, true_zone

ORIGIN = np.array([5e5, 5e6])
BOTH = pytest.mark.parametrize(
    "cpu_backend", [pytest.param("numpy", marks=pytest.mark.numpy), "cpu"]
)


def noise(count, spread=5):
    return np.random.default_rng(0).normal(0, spread, (count, 2))


def round_about(count, radii):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * np.reshape(radii, (-1, 1))


def hub(count, length=1000):
    return [LineString([(0, 0), end]) for end in round_about(count, length)]


@pytest.fixture
def allow(monkeypatch):
    """Fails once the measure of a function's arguments passes an allowance: in one call, or with
    `in_all` summed over the calls."""

    def watch(owner, name, most, measure, *, in_all=False):
        function, counts = getattr(owner, name), []

        def watched(*arguments, **named):
            counts.append(measure(*arguments))
            assert (sum(counts) if in_all else counts[-1]) <= most, f"too much for {name}"
            return function(*arguments, **named)

        monkeypatch.setattr(owner, name, watched)

    return watch


def longest(shapes, *_):
    return np.max(shapely.get_num_coordinates(shapes), initial=0)


def longest_offset(shapes, distances, *_):
    """With a distance of 0, GEOS only finds what a short outline winds round."""
    return longest(shapes) if np.any(distances) else longest(shapes) / 10


def probes_round(shape, distance, count=1500):
    west, south, east, north = shape.bounds
    low, high = np.array([west, south]) - 2 * distance, np.array([east, north]) + 2 * distance
    return shapely.points(np.random.default_rng(1).uniform(low, high, (count, 2)))


def assert_round_buffer(found, shape, distance, segments=5):
    """Against the distances from points to the shape's edges, and the even-odd rule."""
    assert found.is_valid
    probes, reach = probes_round(shape, abs(distance)), abs(distance)
    is_area = shapely.get_dimensions(shape) == 2
    gaps = shapely.distance(probes, shape.boundary if is_area else shape)
    is_inside = shapely.intersects_xy(shape, *shapely.get_coordinates(probes).T) & is_area
    expected = is_inside | (gaps < reach) if distance > 0 else is_inside & (gaps > reach)
    is_clear = (gaps < reach * np.cos(np.pi / 4 / segments)) | (gaps > reach)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(shapely.intersects(found, probes)[is_clear], expected[is_clear])


def ring_that_stops(count):
    """A track round a field, which stands still at one corner."""
    return Polygon(np.vstack([noise(count), [(600, 0), (600, 500), (0, 500)]]))


TANGLES = {
    "a track that stands still": (LineString(noise(1500)), 50),
    "a track that goes to and fro": (LineString([(0, 0), (100, 37)] * 300), 50),
    "a zigzag": (LineString(np.column_stack([np.arange(600) / 10, [0, 200] * 300])), 50),
    "a star": (Polygon(round_about(1600, [1000, 100] * 800)), 50),
    "lines from a hub": (shapely.MultiLineString(hub(500, 300)), 50),
    "a stack of points": (MultiPoint([(0, 0)] * 600), 50),
    "a twisted ring": (ring_that_stops(1200), 50),
    "a twisted ring, inward": (ring_that_stops(1200), -50),
}


@BOTH
@pytest.mark.parametrize("name", TANGLES)
def test_a_tangle_reaches_geos_only_in_short_stretches(allow, cpu_backend, name):
    shape, distance = TANGLES[name]
    shape = shapely.transform(shape, lambda xy: xy + ORIGIN)
    allow(shapely, "buffer", 200, longest_offset)
    assert_round_buffer(buffer(shape, distance, job=Job(cpu_backend)), shape, distance)


def strips_and_joins(points, distance, options):
    """The buffer of a line without round parts, from its definition."""
    points = points @ [1, 1j]
    ahead = np.diff(points) / np.abs(np.diff(points)) * distance
    left = 1j * ahead * (options.side != "right")
    right = -1j * ahead * (options.side != "left")
    starts, ends = points[:-1].copy(), points[1:].copy()
    if options.cap == "square":
        starts[0], ends[-1] = starts[0] - ahead[0], ends[-1] + ahead[-1]
    turn = np.angle(ahead[1:] / ahead[:-1])
    before, after = (np.where(turn > 0, right[at], left[at]) for at in (np.s_[:-1], np.s_[1:]))
    half, on = np.abs(turn) / 2, np.zeros(len(turn))
    if options.join == "mitre":
        on = np.minimum(np.tan(half), (options.mitre_limit - np.cos(half)) / np.sin(half))
    corners = [0 * before, before, before + on * ahead[:-1], after - on * ahead[1:], after]
    pieces = (
        np.column_stack([starts + left, ends + left, ends + right, starts + right]),
        (points[1:-1, None] + np.column_stack(corners))[before != 0],
    )
    hulls = [shapely.multipoints(np.stack([z.real, z.imag], axis=-1)) for z in pieces]
    return shapely.union_all(shapely.convex_hull(np.concatenate(hulls)))


@BOTH
@pytest.mark.parametrize(
    "options",
    [
        Options(cap="flat", join="bevel"),
        Options(cap="square", join="mitre"),
        Options(cap="flat", join="mitre", side="left"),
        Options(cap="flat", join="bevel", side="right"),
    ],
    ids=["flat", "mitre", "left", "right"],
)
def test_a_tangle_is_its_strips_and_joins_in_any_style(allow, cpu_backend, options):
    points = np.vstack([(-300, 0), noise(1000), (0, 400)])
    allow(shapely, "buffer", 200, longest_offset)
    found = buffer(LineString(points), 50, options, job=Job(cpu_backend))
    expected = strips_and_joins(points, 50, options)
    assert found.is_valid and found.symmetric_difference(expected).area < 1e-5 * expected.area


@pytest.mark.numpy
def test_a_geodesic_tangle_with_flat_ends_is_cut_short_too(allow):
    """At the equator a degree is as long as the ellipsoid's radii there make it."""
    points, metres = noise(1000), np.radians(WGS84.a) * np.array([1, 1 - WGS84.es])
    allow(shapely, "buffer", 200, longest_offset)
    options = Options(cap="flat", join="bevel", frame=LONLAT)
    found = buffer(LineString(points / metres), 50, options, job=Job("numpy"))
    expected = strips_and_joins(points, 50, options)
    found = shapely.transform(found, lambda xy: xy * metres)
    assert found.symmetric_difference(expected).area < 1e-4 * expected.area


def test_a_geodesic_scribble_is_not_mended_whole(allow):
    metres = np.radians(WGS84.a) * np.array([1, 1 - WGS84.es])
    shape = ring_that_stops(1200)
    allow(shapely, "make_valid", 200, longest)
    found = buffer(shapely.transform(shape, lambda xy: xy / metres), 50, Options(frame=LONLAT))
    assert_round_buffer(shapely.transform(found, lambda xy: xy * metres), shape, 50)


def test_a_scribble_whose_own_edge_is_wanted_is_refused(allow):
    allow(shapely, "buffer", 200, longest_offset)
    with pytest.raises(InputError, match=r"about 2\d\d,\d\d\d times.*Fix geometries.*SIDE"):
        buffer(Polygon(noise(1500)), 50, Options(side="outside"))


@pytest.mark.numpy
def test_a_side_on_which_geos_gives_up_is_swept():
    """GEOS 3.14 finds a "non-noded intersection" here. Like GEOS, the sweep leaves out the corner
    of a strip that reaches across the line in a hairpin."""
    parts = [
        np.array([(10, 20), (0, 70), (0, 80), (20, 10)]) + ORIGIN,
        np.array([(100, 60), (0, 70), (10, 80), (20, 0), (60, 100), (100, 80)]) + ORIGIN,
    ]
    lines = [LineString([(0, 0), (50, 0)])] * 20
    lines.insert(7, shapely.MultiLineString(parts))
    found = buffer(lines, 4, Options(side="left"), job=Job("numpy"))
    assert shapely.equals(np.delete(found, 7), shapely.box(0, 0, 50, 4)).all()
    assert found[7].is_valid and lines[7].buffer(4.001, quad_segs=64).covers(found[7])
    for points in parts:
        steps = np.diff(points @ [1, 1j])
        left = points[:-1] @ [1, 1j] + steps / 2 + 3.9j * steps / np.abs(steps)
        assert shapely.contains_xy(found[7], left.real, left.imag).all()
    assert not found[7].intersects(shapely.Point(ORIGIN + np.array([42, 50])))


@pytest.mark.numpy
def test_a_failure_of_geos_that_has_no_way_round_is_explained(monkeypatch):
    def failing(*_, **__):
        raise shapely.errors.GEOSException("side location conflict at 3 4")

    monkeypatch.setattr(shapely, "buffer", failing)
    with pytest.raises(InputError, match=r"cannot be buffered \(side location conflict at 3 4"):
        buffer(LineString([(0, 0), (5, 5)]), 1, job=Job("numpy"))


def grid_of_strips(count, width):
    starts = np.arange(count, dtype=float)
    upright = shapely.box(starts, -1, starts + width, count + 1)
    return np.append(upright, shapely.box(-1, starts, count + 1, starts + width))


@BOTH
def test_a_dissolve_with_a_huge_result_is_refused_with_its_size(allow, cpu_backend):
    """Each of the 3,000 by 3,000 crossings has four corners."""
    allow(shapely, "union_all", 0, np.size)
    allow(overlays, "unite", 0, lambda *_: 1)
    with pytest.raises(InputError, match=r"about 3[2-9],000,000 vertices.*DISTANCE"):
        dissolve(grid_of_strips(3000, 0.1), job=Job(cpu_backend))


def test_crossings_that_are_covered_do_not_count_against_a_dissolve(monkeypatch):
    monkeypatch.setattr(meshes, "_MOST_VERTICES", 1000)
    strips, cover = grid_of_strips(40, 0.1), shapely.box(-2, -2, 50, 50)
    assert dissolve(np.append(strips, cover))[0].equals(cover)
    with pytest.raises(InputError, match="about 6,400 vertices"):
        dissolve(strips)


@pytest.mark.numpy
def test_a_hair_thin_buffer_of_a_track_that_stands_still_is_refused(allow, monkeypatch):
    monkeypatch.setattr(meshes, "_MOST_VERTICES", 1_000_000)
    allow(overlays.Overlays, "unions", 0, lambda *_: 1)
    with pytest.raises(InputError, match=r"about [23],\d00,000 vertices"):
        buffer(LineString(noise(2600)), 0.001, job=Job("numpy"))


def test_the_kernel_is_not_given_a_long_tangle(allow):
    def vertices(features, wanted, *_):
        return features.geometries.sizes[wanted].sum() / 16

    allow(kernel_solver, "outlines", 200, vertices)
    line = LineString(noise(5000))
    assert_round_buffer(buffer(line, 50, job=Job("cpu")), line, 50)


def test_a_row_that_has_had_its_room_is_not_tried_again():
    from gpu_geoproc.runtime.kernels import device
    from gpu_geoproc.runtime.native import library

    with device.using(library.load().host):
        tries = rows.attempts(np.full(1, rows.NEEDS_ROOM), np.array([3000]), 2e9)
        rooms = [arguments["scratch"].fields["room"] for _, arguments in tries]
    assert rooms == sorted(set(rooms))


def scattered(count):
    return np.random.default_rng(0).permutation(np.argwhere(np.ones((count, count))) * 3.0)


def riddled(count):
    holes = shapely.get_exterior_ring(shapely.box(*scattered(count).T, *(scattered(count).T + 1)))
    return Polygon(shapely.box(-2, -2, 3 * count, 3 * count).exterior, holes)


@pytest.mark.numpy
@pytest.mark.parametrize(
    ("shape", "distance"),
    [(MultiPoint(scattered(46) + noise(46**2, 0.3)), 1.2), (riddled(46), -0.4), (riddled(46), 0.2)],
    ids=["parts", "holes that grow", "holes that shrink"],
)
def test_thousands_of_parts_reach_geos_in_groups_and_give_its_result(allow, shape, distance):
    expected = shapely.buffer([shape], distance, quad_segs=2)
    allow(shapely, "buffer", 1000, longest)
    answers.assert_same_areas(buffer([shape], distance, Options(2), job=Job("numpy")), expected)


def test_scattered_parts_do_not_exhaust_the_kernel(allow):
    """In their given order, they take more steps than this budget's room allows."""
    shape = MultiPoint(scattered(70))
    buffer(LineString([(0, 0), (1, 1)]), 1, job=Job("cpu"))  # The dialect is found by GEOS.
    allow(shapely, "buffer", 0, longest)
    found = buffer(shape, 1, job=Job("cpu", memory_mb=40, threads=1))
    assert found.area == pytest.approx(70**2 * 10 * np.sin(np.pi / 10))


@pytest.mark.numpy
@pytest.mark.parametrize("step", ["buffer", "union_all"])
def test_geos_is_not_called_again_after_a_cancel(monkeypatch, step):
    calls, function = [], getattr(shapely, step)

    class Cancelling(Monitor):
        def cancelled(self):
            return bool(calls)

    def watched(shapes, *others, **named):
        calls.append(shapely.get_num_coordinates(shapes).sum())
        return function(shapes, *others, **named)

    monkeypatch.setattr(shapely, step, watched)
    line = LineString(np.column_stack([np.arange(15_000) / 1e4, noise(15_000, 1e-5)[:, 0]]))
    with pytest.raises(CancelledError):
        buffer(line, 5, Options(frame=LONLAT), job=Job("numpy", monitor=Cancelling()))
    assert len(calls) == 1 and calls[0] <= 20_000


def beside(line, metres, to_map, count=300):
    """Points on the map, so far on the ground to the left of places along a line's edges."""
    random, points = np.random.default_rng(0), shapely.get_coordinates(line)
    edge = random.integers(len(points) - 1, size=count)
    shares = random.uniform(0.001, 0.999, (count, 1))
    behind, here, ahead = (
        to_map(*(points[edge] + s * (points[edge + 1] - points[edge])).T, direction="INVERSE")
        for s in (shares - 1e-6, shares, shares + 1e-6)
    )
    azimuths = WGS84.inv(*behind, *ahead)[0]
    return np.column_stack(to_map(*WGS84.fwd(*here, azimuths - 90, np.full(count, metres))[:2]))


def map_of(code):
    return pyproj.Transformer.from_crs(4326, code, always_xy=True).transform


@pytest.mark.parametrize(
    ("code", "points", "distance", "style"),
    [
        (4326, [(0, 0), (30, 20), (60, 10)], 0.01, {}),
        (4326, [(150, -70), (200, 10), (260, 80)], 0.01, {"cap": "flat", "join": "mitre"}),
        (4326, [(-180, 60), (180, 65)], 100, {"side": "left"}),
        (3857, [(0, 0), (3e6, 9e6), (6e6, 1e6)], 0.5, {}),
        (3035, [(2e6, 2e6), (4e6, 5e6), (6e6, 2e6)], 0.5, {}),
    ],
)
def test_a_thin_geodesic_buffer_of_long_edges_has_few_vertices(
    allow, job, code, points, distance, style
):
    line, to_map = LineString(points), map_of(code)
    allow(planes.Planes, "project", 20_000, lambda _, lonlat, __: len(lonlat), in_all=True)
    found = buffer(line, distance, Options(frame=LONLAT, **style), crs=code, job=job)
    assert found.is_valid and shapely.get_num_coordinates(found) < 5000
    for share in (0.999, 1.001, -0.999, -1.001):
        is_inside = abs(share) < 1 and (share > 0 or "side" not in style)
        probes = beside(line, share * distance, to_map)
        assert (shapely.contains_xy(found, *probes.T) == is_inside).all()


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
    allow(blocks, "judged", 20_000, cells, in_all=True)
    shapes = shapely.transform(shapes, lambda xy: xy + ORIGIN)
    found = zones(shapes, 1, job=job)
    assert_true_on_plane(found, shapes, 1, 1e-3, count=500)
    assert shapely.get_num_geometries(found).tolist() == [1, 1]


def test_banded_cells_join_across_blocks(allow, monkeypatch):
    allow(blocks, "judged", 20_000, cells, in_all=True)
    monkeypatch.setattr(blocks, "_MOST_CELLS", 2000)
    shapes = [LineString([(0, y), (4096, y)]) for y in (0, 1, 4)]
    found = zones(shapes, 1)
    assert_true_on_plane(found, shapes, 1, 1e-3, count=500)
    assert shapely.get_num_geometries(found).tolist() == [1, 1, 1]


def test_thin_zones_on_the_ellipsoid_take_few_cells(allow):
    """The lines are 0.8 m apart, and cross the antimeridian."""
    allow(blocks, "judged", 20_000, cells, in_all=True)
    south, north = (LineString([(179.5, 45 + up), (180.5, 45.5 + up)]) for up in (0, 9e-6))
    found = zones([south, north], 1, GEODESIC)
    assert shapely.is_valid(found).all() and shapely.get_num_coordinates(found).sum() < 1000
    for line, metres, zone in [(south, -1.01, -1), (south, -0.99, 0), (south, 0.39, 0),
                               (north, -0.39, 1), (north, 0.99, 1), (north, 1.01, -1)]:  # fmt: skip
        assert (drawn_zone(found, beside(line, metres, map_of(4326))) == zone).all()


def test_cells_on_the_ellipsoid_stop_at_the_tolerance(allow):
    allow(blocks, "judged", 5000, cells, in_all=True)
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
    allow(blocks, "judged", 500 * len(shapes), cells, in_all=True)
    allow(sites, "_overlaps", len(shapes), lambda _, later, *__: len(later), in_all=True)
    assert_true_on_plane(zones(shapes, distance), shapes, distance, distance / 1000, count=500)


def flows(count):
    """Lines from a hub, of any length and in any direction."""
    random = np.random.default_rng(0)
    ends = random.uniform(2000, 9000, count) * np.exp(1j * random.uniform(0, 2 * np.pi, count))
    return np.array([LineString(ORIGIN + np.array([(0, 0), (z.real, z.imag)])) for z in ends])


def test_unequal_lines_from_a_hub_take_a_few_hundred_cells_each(allow):
    shapes = flows(300)
    allow(blocks, "judged", 350 * len(shapes), cells, in_all=True)
    assert_true_on_plane(zones(shapes, 1000), shapes, 1000, 1, count=500)


def assert_three_nearest(shapes, points):
    ground = plan.ground_of(PLANAR, None, 1e5, None)
    paths = plan.paths_of(as_geometries(shapes, "lines"))
    index = cpu.Index(Targets.of(Shapes.of_paths(paths, PLANAR, Placement()), PLANAR))
    expected = np.sort(shapely.distance(shapely.points(points)[:, None], shapes))[:, :3]
    np.testing.assert_allclose(ground.nearest(index, points, 3, 1e5).distances, expected, atol=1e-6)


@pytest.mark.numpy
def test_numpy_measures_few_of_the_lines_from_a_hub(allow):
    allow(cpu, "_Pairs", 25 * 300, lambda _, asked, *__: len(asked), in_all=True)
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

    allow(blocks, "judged", 60_000, cells, in_all=True)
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


def test_islands_within_a_mainlands_box_count_as_few_pairs():
    x, y = np.mgrid[:100, :100].reshape(2, -1) * 3.0
    shapes = np.append(shapely.box(x, y, x + 1, y + 1), [shapely.box(-9, -9, 400, 400)] * 20)
    rings = shapely.get_coordinates(shapes), np.full(len(shapes), 5), np.arange(len(shapes))
    assert faces._pairs_of_boxes(Paths(*rings, np.full(len(shapes), SHELL), len(shapes))) == 0
