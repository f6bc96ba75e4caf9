import numpy as np
import pytest
import shapely
from pyproj import Transformer

from gpu_geoproc.compute import Job
from gpu_geoproc.compute.buffer import Options, buffer, circles, dissolve, iter_circles
from gpu_geoproc.compute.geodesy import LONLAT, WGS84
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers, awkward_shapes


def geodesic(wkt, distance, job, **options):
    return buffer([shapely.from_wkt(wkt)], distance, Options(frame=LONLAT, **options), job=job)[0]


@pytest.mark.parametrize("segments", [1, 5, 8])
def test_planar_circles_are_those_of_geos(job, segments):
    random = np.random.default_rng(0)
    points, radii = random.uniform(-1e6, 1e6, (50, 2)), random.uniform(0.01, 1e4, 50)
    expected = shapely.get_coordinates(
        shapely.buffer(shapely.points(points), radii, quad_segs=segments)
    )
    np.testing.assert_allclose(
        circles(points, radii, segments, job=job).reshape(-1, 2), expected, 0, 1e-9
    )


def test_geodesic_vertices_lie_at_the_distance(job):
    random = np.random.default_rng(0)
    points, radii = (
        random.uniform((-180, -90), (180, 90), (300, 2)),
        10 ** random.uniform(-2, 7.29, 300),
    )
    points[:3, 1] = 90, -90, 0
    rings = circles(points, radii, 7, ellipsoid=WGS84, job=job)
    lon, lat = np.repeat(points, 29, axis=0).T
    measured = answers.WGS84.inv(lon, lat, *rings.reshape(-1, 2).T)[2]
    np.testing.assert_allclose(measured, np.repeat(radii, 29), 0, 1e-6)
    np.testing.assert_array_equal(rings[:, 0], rings[:, -1])


@pytest.mark.parametrize("segments", [1, 6])
@pytest.mark.parametrize("radius", [0.01, 100e3, 2223.4e3, 9000e3, 19_000e3])
def test_many_circles_of_one_radius_are_as_exact(job, radius, segments):
    """The CPU interpolates these. At 2,223 km the pole is crossed just inside a band's edge."""
    latitudes = np.linspace(-90, 90, 3601)
    points = np.column_stack([np.random.default_rng(0).uniform(-180, 180, 3601), latitudes])
    rings = circles(points, radius, segments, ellipsoid=WGS84, job=job)
    azimuths = 90 + np.arange(4 * segments + 1) * 90 / segments
    given = np.broadcast_arrays(points[:, :1], points[:, 1:], azimuths, radius)
    lon, lat, _ = answers.WGS84.fwd(*map(np.ravel, given))
    assert answers.WGS84.inv(lon, lat, *rings.reshape(-1, 2).T)[2].max() < 3e-7


def test_circles_stream_within_the_budget(backend):
    blocks = list(iter_circles(np.zeros((5000, 2)), 1, 90, job=Job(backend, memory_mb=4)))
    assert sum(len(rings) for _, rings in blocks) == 5000
    assert max(rings.nbytes for _, rings in blocks) < 2**20


@pytest.mark.parametrize(
    ("wkt", "distance"),
    [
        ("POINT (10 50)", 0.02),
        ("POINT (10 80)", 300e3),
        ("POINT (179.95 45)", 10e3),
        ("POINT (200 -10)", 50e3),
        ("POINT (155.6 -74)", 2500e3),
        ("POINT (0 90)", 11_000e3),
        ("POINT (30 -90)", 5),
        ("POINT (40 89.99)", 1116.94),
        ("POINT (20 5)", 15_000e3),
        ("POINT (-100 -20)", 19_900e3),
        ("MULTIPOINT (0 0, 0.5 0, 179.9 0)", 40e3),
        ("LINESTRING (10 50, 10.000001 50.000001, 10.000003 50)", 0.05),
        ("LINESTRING (-60 70, 80 70)", 20e3),
        ("LINESTRING (-40 -40, 40 40)", 30e3),
        ("LINESTRING (-180 10, 180 10)", 200e3),
        ("LINESTRING (170 0, 190 20, 190 20, 175 25)", 100e3),
        ("LINESTRING (0 85, 0 90, 120 90, 120 85)", 100e3),
        ("LINESTRING (0 0, 1 0, 0 0)", 9e3),
        ("LINESTRING (5 5, 5 5)", 9e3),
        ("LINESTRING (0 0, 20 30)", 12_000e3),
        ("POLYGON ((0 0, 0.005 0, 0 0.004, 0 0))", 5e3),
        ("POLYGON ((0 0, 30 0, 30 50, 0 50, 0 0), (10 10, 20 10, 20 30, 10 10))", 150e3),
        ("POLYGON ((0 0, 30 0, 30 50, 0 50, 0 0), (10 10, 20 10, 20 30, 10 10))", -150e3),
        ("POLYGON ((170 0, 190 0, 190 10, 170 10, 170 0))", -100e3),
        ("POLYGON ((-180 -90, 180 -90, 180 -70, 0 -60, -180 -70, -180 -90))", -300e3),
        ("POLYGON ((-180 -90, 180 -90, 180 -70, 0 -60, -180 -70, -180 -90))", 300e3),
        (
            "MULTIPOLYGON (((170 0, 180 0, 180 9, 170 0)), ((-180 0, -170 0, -180 9, -180 0)))",
            -90e3,
        ),
    ],
)
@pytest.mark.parametrize("segments", [5, 30])
def test_geodesic_buffers_are_true_as_drawn(job, wkt, distance, segments):
    result = geodesic(wkt, distance, job, segments=segments)
    answers.assert_geodesic_buffer(result, shapely.from_wkt(wkt), distance, segments)


@pytest.mark.parametrize("seed", range(8))
def test_random_walks(job, seed):
    random = np.random.default_rng(seed)
    step = 10 ** random.uniform(-4, 0)
    walk = random.uniform((-180, -70), (180, 70)) + random.normal(0, step, (150, 2)).cumsum(axis=0)
    distance, segments = (
        step * 111e3 * 10 ** random.uniform(-0.5, 1.3),
        int(random.choice([2, 8, 40])),
    )
    line = shapely.LineString(walk)
    answers.assert_geodesic_buffer(
        geodesic(line.wkt, distance, job, segments=segments), line, distance, segments
    )


def test_a_small_circle_keeps_its_vertex_count_and_a_large_one_its_radius(job):
    assert shapely.get_num_coordinates(geodesic("POINT (10 50)", 500, job)) == 21
    vertices = shapely.get_coordinates(geodesic("POINT (10 60)", 2500e3, job))
    assert len(vertices) > 21
    np.testing.assert_allclose(answers.distances([[10, 60]], vertices, "geodesic"), 2500e3, 0, 1e-3)


def test_cuts_poles_and_the_whole_world(job):
    assert len(geodesic("POINT (179.95 45)", 10e3, job).geoms) == 2
    assert geodesic("POINT (20 5)", 15_000e3, job).covers(shapely.MultiPoint([(0, 90), (0, -90)]))
    assert geodesic("POINT (20 5)", 21_000e3, job).equals(shapely.box(-180, -90, 180, 90))
    triangle = shapely.from_wkt("POLYGON ((0 0, 0.0045 0, 0 0.0045, 0 0))")
    assert geodesic(triangle.wkt, 5e3, job).contains(geodesic(triangle.centroid.wkt, 5e3, job))


def test_a_seam_covered_on_one_side_only_is_a_true_boundary(job):
    step = (
        "MULTIPOLYGON (((170 0, 180 0, 180 20, 170 20, 170 0)), ((-180 0, -170 0, -170 9, -180 9, "
        "-180 0)))"
    )
    shrunk = geodesic(step, -100e3, job)
    assert shapely.contains_xy(shrunk, [179.9, 179.9], [4, 15]).tolist() == [True, False]


@pytest.mark.parametrize("join", ["round", "mitre"])
@pytest.mark.parametrize("crs", ["EPSG:8857", "EPSG:6933"])
def test_the_seam_of_any_world_map_is_no_boundary(crs, join):
    to_map = Transformer.from_crs(4326, crs, always_xy=True).transform
    step = shapely.MultiPolygon([shapely.box(170, 0, 180, 20), shapely.box(-180, 0, -170, 9)])
    shapes = shapely.segmentize(
        [step, shapely.box(-180, -90, 180, -70), shapely.box(0, 80, 170, 90)], 0.5
    )
    shapes = shapely.transform(shapes, lambda xy: np.column_stack(to_map(*xy.T)))
    shrunk = buffer(shapes, -100e3, Options(join=join), crs=crs)
    probes = [(0, 179.9, 4), (0, -179.9, 4), (1, 179.9, -75), (1, 0, -89.9), (2, 90, 85)]
    probes += [(0, 179.9, 15), (0, 175, 0.5), (1, 179.9, -70.5), (2, 1, 85)]
    held = [shapely.contains_xy(shrunk[row], *to_map(lon, lat)) for row, lon, lat in probes]
    assert held == [True] * 5 + [False] * 4


@pytest.mark.parametrize(
    "wkt",
    [
        "LINESTRING (0 0, 3000 500, 3500 4000, 6000 100)",
        "LINESTRING (0 0, 4000 0, 4000 4000, 0 4000, 0 0)",
        "POLYGON ((0 0, 6000 0, 6000 5000, 3000 2000, 0 5000, 0 0))",
        "POINT (100 100)",
    ],
)
@pytest.mark.parametrize(
    "style",
    [
        {"cap": "flat"},
        {"cap": "square", "join": "mitre"},
        {"join": "mitre", "mitre_limit": 1.2},
        {"join": "bevel"},
        {"side": "outside"},
    ],
    ids=str,
)
@pytest.mark.parametrize("distance", [400, -400])
def test_small_geodesic_styles_match_geos_on_a_local_plane(job, wkt, style, distance):
    check_against_plane(shapely.from_wkt(wkt), distance, job, style)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("distance", [300, -300])
def test_one_side(job, side, distance):
    line = shapely.from_wkt("LINESTRING (0 0, 3000 500, 3500 4000, 7000 4500)")
    check_against_plane(line, distance, job, {"side": side, "join": "mitre"})


def check_against_plane(shape, distance, job, style):
    unproject = Transformer.from_crs(
        "+proj=aeqd +lat_0=1 +lon_0=30 +ellps=WGS84", 4326, always_xy=True
    )

    def lonlat(geometry):
        return shapely.transform(geometry, lambda xy: np.column_stack(unproject.transform(*xy.T)))

    expected = lonlat(buffer([shape], distance, Options(40, **style), job=job)[0])
    found = geodesic(lonlat(shape).wkt, distance, job, segments=40, **style)
    assert found.is_valid and found.symmetric_difference(expected).area <= 1e-3 * expected.area


@pytest.mark.parametrize("style", [{"cap": "flat"}, {"join": "mitre"}, {"side": "left"}], ids=str)
def test_stretches_of_a_long_line_join_without_gaps(job, style):
    result = geodesic("LINESTRING (0 0, 30 10, 40 50, 60 50)", 50e3, job, **style)
    assert len(result.geoms) == 1 and not result.geoms[0].interiors


@pytest.mark.parametrize("frame", [None, LONLAT])
@pytest.mark.parametrize("wkt", ["POINT (0 0)", "LINESTRING (0 0, 0.01 0, 0.02 0.0043)"])
def test_a_tolerance_bounds_the_chord_error(job, frame, wkt):
    shape, scale = shapely.from_wkt(wkt), 1 if frame else 1 / 111e3
    small, large = buffer(
        [shape] * 2,
        np.array([100, 5000]) * scale,
        Options(tolerance=8 * scale, frame=frame),
        job=job,
    )
    assert shapely.get_num_coordinates(large) > 3 * shapely.get_num_coordinates(small)
    if frame:
        nearest = answers.ground_distance(
            answers.outline(large, 1e-4), answers.outline(shape, 1e-4)
        ).min()
        assert nearest >= 5000 * 0.999 - 8
    else:
        assert large.boundary.distance(shape) >= (5000 - 8) * scale


def test_rows_keep_their_order_whichever_way_they_go(job):
    shapes = shapely.from_wkt(
        [
            "POINT (0 0)",
            None,
            "LINESTRING (0 0, 5 0)",
            "POINT EMPTY",
            "POINT Z (1 1 9)",
            "POINT (2 2)",
        ]
    )
    found = buffer(shapes, [1, 1, 2, 1, 3, -1], job=job)
    expected = shapely.buffer(shapes, [1, 1, 2, 1, 3, -1], quad_segs=5)
    np.testing.assert_allclose(shapely.area(found), shapely.area(expected))


def test_only_lines_have_sides():
    with pytest.raises(InputError, match="Only lines"):
        buffer([shapely.box(0, 0, 1, 1)], 1, Options(side="left"))


@pytest.mark.parametrize("radius", [0.3, 1.2, 20])
@pytest.mark.parametrize("group_count", [1, 3, 700])
def test_dissolving_equals_a_plain_union(radius, group_count):
    random = np.random.default_rng(0)
    discs = shapely.buffer(shapely.points(random.uniform(0, 80, (2000, 2))), radius, quad_segs=2)
    groups = random.integers(0, group_count, 2000)
    for group, found in enumerate(dissolve(discs, groups)):
        expected = shapely.union_all(discs[groups == group])
        assert found.is_valid and len(found.geoms) == len(shapely.get_parts(expected))
        assert found.area == pytest.approx(expected.area, rel=1e-12)


def test_dissolving_mends_an_invalid_polygon(job):
    bow_tie = shapely.Polygon([(0, 0), (4, 4), (4, 0), (0, 4)])
    alone, joined = dissolve([bow_tie, bow_tie, shapely.box(2, 0, 5, 4)], [0, 1, 1], job=job)
    assert alone.is_valid and joined.is_valid and (alone.area, joined.area) == (8, 16)


@pytest.mark.parametrize("join", ["mitre", "bevel"])
@pytest.mark.parametrize("distance", [0.3, 4, -0.2])
def test_geodesic_corners_are_the_same_in_stretches_and_on_a_plane(join, distance):
    """NumPy draws all in stretches. No area is lost, and no far side shows through a small ring."""
    random, options = np.random.default_rng(0), Options(join=join, cap="flat", frame=LONLAT)
    kinds = ["stars", "holes", "walks"] * 100
    shapes = np.array([awkward_shapes.KINDS[kind](random) for kind in kinds])
    shapes = shapely.transform(shapes[shapely.is_valid(shapes)], lambda xy: xy * 1e-5 + [25, 60])
    found, expected = (buffer(shapes, distance, options, job=Job(b)) for b in ("numpy", "cpu"))
    allowed = 2e-3 * abs(distance) / 55e3 * shapely.length(shapes)
    assert (shapely.area(shapely.symmetric_difference(found, expected)) <= allowed).all()
