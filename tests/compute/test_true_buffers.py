"""Buffers that GEOS gets wrong, against their definitions."""

import numpy as np
import pytest
import shapely
from shapely import LineString, Polygon

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._geometry import polygons
from gpu_geoproc.compute.buffer import Options, Shapes, buffer, dissolve, iter_buffers
from gpu_geoproc.compute.geodesy import LONLAT
from gpu_geoproc.compute.wkb import Wkb
from tests.support import answers, awkward_shapes

ORIGIN = np.array([500_000, 5_000_000])
# Metres in a degree at the equator.
METRES = np.radians(answers.WGS84.a) * np.array([1, 1 - answers.WGS84.es])
SQUARE = LineString([(0, 0), (0, 100), (100, 100), (100, 0), (0, 0)])
STUTTER = shapely.transform(
    shapely.from_wkt(
        "LINESTRING (0.2 0, 1.1 0.3, -0.1 0.1, 145.1 151.7, 145.2 151.9, 145.2 152, 145.4 151.7)"
    ),
    lambda xy: xy + ORIGIN,
)


def test_a_side_of_a_closed_line_is_a_strip(job):
    outer, inner = (buffer(SQUARE, 10, Options(side=side), job=job) for side in ("left", "right"))
    assert outer.area == pytest.approx(4000 + 1000 * np.sin(np.pi / 10), rel=1e-12)
    assert inner.area == pytest.approx(100**2 - 80**2, rel=1e-12)


@pytest.mark.parametrize(
    "kind", ["walks", "lattice walks", "nearly straight", "spikes", "closed lines", "multilines"]
)
@pytest.mark.parametrize(
    "style", [("left", "round"), ("right", "mitre"), ("left", "bevel")], ids=str
)
def test_a_side_is_its_strips_and_joins(job, kind, style):
    """With 6 segments, no turn on the lattice lies half way between two counts of steps."""
    options = Options(6, side=style[0], join=style[1])
    shapes, distances = awkward_shapes.cases(kind, 15, 0)
    for found, shape, distance in zip(
        buffer(shapes, distances, options, job=job), shapes, distances, strict=True
    ):
        lines = [shapely.get_coordinates(line) for line in shapely.get_parts(shape) if line.length]
        expected = shapely.union_all(
            [answers.strips_and_joins(line, distance, options) for line in lines]
        )
        assert found.is_valid
        assert found.symmetric_difference(expected).area <= 1e-5 * expected.area


@pytest.mark.parametrize(
    ("seed", "row", "options"),
    [(0, 290, Options(side="left")), (1, 730, Options(side="right", join="mitre"))],
)
def test_a_side_whose_edges_only_rounding_parts_keeps_its_faces(job, seed, row, options):
    """GEOS 3.14 fills a hole of the first, and its floating union loses a face of the second."""
    shapes, distances = awkward_shapes.cases("lattice walks", row + 1, seed)
    expected = answers.strips_and_joins(
        shapely.get_coordinates(shapes[row]), distances[row], options
    )
    assert buffer(shapes[row], distances[row], options, job=job).area == pytest.approx(
        expected.area
    )


@pytest.mark.parametrize("frame", [None, LONLAT])
@pytest.mark.parametrize("count", [12, 300])
def test_a_side_with_round_joins_is_the_same_on_the_ground(job, frame, count):
    points = np.random.default_rng(0).normal(0, 8, (count, 2)).cumsum(axis=0)
    scale = METRES if frame else 1
    found = buffer(LineString(points / scale), 10, Options(60, side="left", frame=frame), job=job)
    expected = answers.strips_and_joins(points, 10, Options(60, side="left"))
    found = shapely.transform(found, lambda xy: xy * scale)
    assert found.symmetric_difference(expected).area < 2e-4 * expected.area


def stuttering_path(random):
    """Its steps are from a five-hundredth of the distance, which is 1, to far more."""
    count = random.integers(3, 14)
    sizes = 10 ** random.uniform(-2.7, random.choice([-1.5, -0.5, 1]), (count, 1))
    steps = random.normal(0, 1, (count, 2)) * sizes
    steps[random.integers(count)] *= random.choice([1, 100])
    return steps.cumsum(axis=0)


def rough_plot(random):
    ring = awkward_shapes.star(random) * random.uniform(0.3, 1.5)
    ring = ring.repeat(random.integers(1, 5, len(ring)), axis=0)
    return Polygon(ring + random.normal(0, 0.007, ring.shape))


MAKERS = {
    "lines": (lambda random: LineString(stuttering_path(random)), 1),
    "closed lines": (lambda random: awkward_shapes.closed(stuttering_path(random)), 1),
    "rough plots, inward": (rough_plot, -1),
    "twisted rings": (awkward_shapes.KINDS["tangled rings"], 1),
    "twisted rings, inward": (awkward_shapes.KINDS["tangled rings"], -0.2),
}


def faulty(buffers, shapes, distance, segments):
    """Mark the buffers with a ring nearer to the feature's edges than chords explain, and those
    that are wrong at a random point. GEOS's thinning may dent the outer edge by 1%."""
    sure = abs(distance) * (np.cos(1.5 * np.pi / 4 / segments) - 3e-4)
    is_faulty, random = np.zeros(len(shapes), bool), np.random.default_rng(0)
    for row, (found, shape) in enumerate(zip(buffers, shapes, strict=True)):
        is_area = shape.geom_type == "Polygon"
        edges = shape.boundary if is_area else shape
        for part in shapely.get_parts(found):
            gaps = shapely.distance(shapely.get_rings(part), edges)
            gaps[:1] += 0.01 * max(distance, 0)
            is_faulty[row] |= (gaps < sure).any()
        probes = random.permutation(shapely.get_coordinates(shape).repeat(6, axis=0))
        probes += random.normal(0, 1, probes.shape)
        gaps = shapely.distance(shapely.points(probes), edges)
        is_inside = shapely.intersects_xy(shapely.make_valid(shape), *probes.T) & is_area
        is_held = shapely.intersects_xy(found, *probes.T)
        if distance > 0:
            is_faulty[row] |= (~is_held & (is_inside | (gaps < sure - 0.01))).any()
        else:
            is_faulty[row] |= (~is_held & is_inside & (gaps > -1.03 * distance)).any()
            is_faulty[row] |= (is_held & ~is_inside).any()
    return is_faulty


@pytest.mark.parametrize("segments", [5, 40])
@pytest.mark.parametrize("kind", MAKERS)
def test_only_the_faults_of_geos_are_corrected(job, kind, segments):
    make, distance = MAKERS[kind]
    random = np.random.default_rng(0)
    shapes = np.array([make(random) for _ in range(100)])
    found = buffer(shapes, distance, Options(segments), job=job)
    assert shapely.is_valid(found).all()
    assert not faulty(found, shapes, distance, segments).any()

    theirs = shapely.buffer(shapes, distance, quad_segs=segments)
    was_faulty = faulty(theirs, shapes, distance, segments)
    is_sound = ~was_faulty & shapely.is_valid(shapes)
    answers.assert_same_areas(found[is_sound], theirs[is_sound])
    answers.assert_same_areas(found, buffer(shapes, distance, Options(segments), job=Job("numpy")))
    assert was_faulty.any() or "twisted" not in kind  # Which others are depends on the version.


def test_a_false_hole_is_filled_and_the_rest_is_as_geos_has_it(job):
    theirs = STUTTER.buffer(10, quad_segs=5)
    answers.assert_same_areas([buffer(STUTTER, 10, job=job)], [Polygon(theirs.exterior)])
    (whole,) = dissolve(buffer([STUTTER, STUTTER], [10, 3], job=job), job=job)
    assert not whole.geoms[0].interiors


def test_a_false_hole_is_in_no_ring(job):
    rings = Shapes(
        polygons.to_wkb(np.array([STUTTER] * 2)), np.array([10, 20.0]), np.array([np.nan, 10])
    )
    first, second = polygons.from_wkb(
        Wkb.join([made for _, made in iter_buffers([rings], 2, job=job)])
    )
    assert not first.geoms[0].interiors
    assert len(second.geoms) == 1 and second.distance(STUTTER) > 9.7


def test_a_polygon_that_is_nowhere_so_deep_shrinks_to_nothing(job):
    """GEOS 3.14 keeps a speck 1.7 from the edge."""
    plot = shapely.from_wkt(
        "POLYGON ((-10.61 4.54, -9.1 6.88, -9.1 6.97, -3.84 9.27, -3.82 9.35, -3.78 9.32, "
        "10.98 3.55, -1.87 -11.48, -10.61 4.54))"
    )
    assert buffer(plot, -10, job=job).is_empty
    assert buffer(plot, -10, Options(side="outside"), job=job).equals(plot)


@pytest.mark.parametrize("join", ["round", "bevel"])
def test_flat_caps_leave_no_hole_in_a_strip(job, join):
    random, options = np.random.default_rng(0), Options(8, cap="flat", join=join)
    paths = [stuttering_path(random) for _ in range(60)]
    lines, false = np.array([LineString(path) for path in paths]), []
    strips = [answers.strips_and_joins(path, 0.98, options) for path in paths]
    for buffers in (
        buffer(lines, 1, options, job=job),
        shapely.buffer(lines, 1, quad_segs=8, cap_style="flat", join_style=join),
    ):
        parts, rows = shapely.get_parts(buffers, return_index=True)
        holes = shapely.polygons(shapely.get_exterior_ring(parts))
        holes = shapely.difference(holes, buffers[rows])
        false.append(shapely.area(shapely.intersection(holes, np.array(strips)[rows])).max())
    assert false[0] < 1e-5 < false[1]


@pytest.mark.parametrize(("distance", "side"), [(0, "both"), (-1, "both"), (1, "outside")])
def test_a_twisted_polygon_keeps_both_lobes(job, distance, side):
    twisted = Polygon([(0, 0), (20, 20), (20, 0), (0, 20)])
    lobes = shapely.MultiPolygon(
        [Polygon([(0, 0), (10, 10), (0, 20)]), Polygon([(20, 0), (10, 10), (20, 20)])]
    )
    expected = lobes.buffer(distance, quad_segs=40)
    expected = expected - lobes if side == "outside" else expected
    found = buffer(twisted, distance, Options(40, side=side), job=job)
    assert found.symmetric_difference(expected).area <= 1e-4 * expected.area
