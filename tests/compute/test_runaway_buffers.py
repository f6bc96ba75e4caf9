"""Shapes on which buffers would take far more work than their input and result.

The work is counted, and a test stops as soon as it passes its allowance.
"""

import re

import numpy as np
import pytest
import shapely
from shapely import LineString, MultiPoint, Polygon

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._geometry import scratch
from gpu_geoproc.compute.buffer import (
    Options,
    azimuthal_planes,
    buffer,
    dissolve,
    kernel_buffers,
    overlay_limits,
    overlays,
)
from gpu_geoproc.compute.geodesy import LONLAT
from gpu_geoproc.runtime.errors import CancelledError, InputError
from gpu_geoproc.runtime.progress import Monitor
from tests.support import answers
from tests.support.answers import WGS84
from tests.support.runaway import BOTH, ORIGIN, beside, hub, longest, map_of, noise, round_about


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
    expected = answers.strips_and_joins(points, 50, options)
    assert found.is_valid and found.symmetric_difference(expected).area < 1e-5 * expected.area


@pytest.mark.numpy
def test_a_geodesic_tangle_with_flat_ends_is_cut_short_too(allow):
    """At the equator a degree is as long as the ellipsoid's radii there make it."""
    points, metres = noise(1000), np.radians(WGS84.a) * np.array([1, 1 - WGS84.es])
    allow(shapely, "buffer", 200, longest_offset)
    options = Options(cap="flat", join="bevel", frame=LONLAT)
    found = buffer(LineString(points / metres), 50, options, job=Job("numpy"))
    expected = answers.strips_and_joins(points, 50, options)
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
def test_a_feature_on_which_geos_gives_up_is_swept(monkeypatch):
    lines, by_geos = [LineString([(0, 0), (50, 0)])] * 20, shapely.buffer
    lines.insert(7, awkward := LineString([(0, 0), (0, 30)]))

    def failing(shapes, *others, **named):
        if awkward in list(shapes):
            raise shapely.errors.GEOSException("found non-noded intersection")
        return by_geos(shapes, *others, **named)

    monkeypatch.setattr(shapely, "buffer", failing)
    found = buffer(lines, 4, Options(cap="flat"), job=Job("numpy"))
    assert shapely.equals(np.delete(found, 7), shapely.box(0, -4, 50, 4)).all()
    assert found[7].hausdorff_distance(shapely.box(-4, 0, 4, 30)) < 1e-5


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
    monkeypatch.setattr(overlay_limits, "_MOST_VERTICES", 1000)
    strips, cover = grid_of_strips(40, 0.1), shapely.box(-2, -2, 50, 50)
    assert dissolve(np.append(strips, cover))[0].equals(cover)
    with pytest.raises(InputError, match="about 6,400 vertices"):
        dissolve(strips)


def test_thin_lines_from_a_hub_are_refused_with_their_pairs(monkeypatch):
    monkeypatch.setattr(overlay_limits, "_MOST_BESIDE", 100_000)
    spokes = shapely.buffer(hub(1000), 0.05, cap_style="flat")
    with pytest.raises(InputError, match="pairs of their edges") as refusal:
        dissolve(spokes)
    corners = shapely.get_coordinates(spokes).reshape(-1, 5, 2)
    edges = shapely.linestrings(np.stack([corners[:, :-1], corners[:, 1:]], 2).reshape(-1, 2, 2))
    one, other = shapely.STRtree(edges).query(edges) // 4
    stated = int(re.search(r"about ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert stated == pytest.approx(np.count_nonzero(one < other), rel=0.6)
    assert dissolve(np.append(spokes, disc := shapely.Point(0, 0).buffer(1100)))[0].equals(disc)


@pytest.mark.parametrize("kind", ["on one spot", "along one line"])
def test_coincident_buffers_are_not_taken_for_a_mesh(monkeypatch, kind):
    monkeypatch.setattr(overlay_limits, "_MOST_BESIDE", 1000)
    monkeypatch.setattr(overlay_limits, "_MOST_VERTICES", 1000)
    along = np.random.default_rng(0).uniform(0, 900, (600, 2, 1)) * (kind == "along one line")
    shapes = shapely.buffer(shapely.linestrings(ORIGIN + along * [0.8, 0.6]), 5)
    assert dissolve(shapes)[0].area == pytest.approx(shapely.union_all(shapes).area)


@pytest.mark.numpy
@pytest.mark.parametrize("distance", [0.01, 50])
def test_a_polygon_of_too_many_spikes_is_refused(monkeypatch, allow, distance):
    monkeypatch.setattr(overlay_limits, "_MOST_BESIDE", 1_000_000)
    star = shapely.Polygon(round_about(8000, [20, 900] * 4000))
    allow(shapely, "buffer", 0, longest)
    with pytest.raises(InputError, match=r"so spiky that about [\d,]+ pairs"):
        buffer(star, distance, job=Job("numpy"))


@pytest.mark.numpy
@pytest.mark.parametrize(("side", "millions"), [("both", "[23]"), ("left", "[123]")])
def test_a_hair_thin_buffer_of_a_track_that_stands_still_is_refused(
    allow, monkeypatch, side, millions
):
    monkeypatch.setattr(overlay_limits, "_MOST_VERTICES", 1_000_000)
    allow(overlays.Overlays, "unions", 0, lambda *_: 1)
    with pytest.raises(InputError, match=rf"about {millions},\d00,000 vertices"):
        buffer(LineString(noise(2600)), 0.001, Options(side=side), job=Job("numpy"))


def test_the_kernel_is_not_given_a_long_tangle(allow):
    def vertices(features, wanted, *_):
        return features.geometries.sizes[wanted].sum() / 16

    allow(kernel_buffers, "launch_outlines", 200, vertices)
    line = LineString(noise(5000))
    assert_round_buffer(buffer(line, 50, job=Job("cpu")), line, 50)


def test_a_row_that_has_had_its_room_is_not_tried_again():
    from gpu_geoproc.runtime.kernels import device
    from gpu_geoproc.runtime.native import library

    with device.using(library.load().host):
        tries = scratch.attempts(np.full(1, scratch.NEEDS_ROOM), np.array([3000]), 2e9)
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
    allow(
        azimuthal_planes.AzimuthalPlanes,
        "project",
        20_000,
        lambda _, lonlat, __: len(lonlat),
        in_all=True,
    )
    found = buffer(line, distance, Options(frame=LONLAT, **style), crs=code, job=job)
    assert found.is_valid and shapely.get_num_coordinates(found) < 5000
    for share in (0.999, 1.001, -0.999, -1.001):
        is_inside = abs(share) < 1 and (share > 0 or "side" not in style)
        probes = beside(line, share * distance, to_map)
        assert (shapely.contains_xy(found, *probes.T) == is_inside).all()
