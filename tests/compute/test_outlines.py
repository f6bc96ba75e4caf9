"""The kernels for outlines, unions and validity, against GEOS."""

import re
from dataclasses import replace

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._geometry import polygons
from gpu_geoproc.compute._geometry.survey import survey
from gpu_geoproc.compute._geometry.unions import unite
from gpu_geoproc.compute.buffer import (
    Options,
    Shapes,
    buffer,
    dialects,
    dissolve,
    geos_faults,
    iter_buffers,
)
from gpu_geoproc.compute.buffer.outlines import Dialect
from gpu_geoproc.compute.geodesy import LONLAT
from gpu_geoproc.compute.wkb import Wkb
from gpu_geoproc.runtime.kernels import device
from gpu_geoproc.runtime.native import library
from tests.runtime.jobs import Recorder
from tests.support import answers, awkward_shapes

STYLES = [
    Options(),
    Options(8, cap="flat", join="mitre"),
    Options(2, cap="square", join="bevel"),
    Options(16, cap="flat"),
    Options(join="mitre", mitre_limit=5),
]


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def by_kernel(request):
    """Gives the buffers, and how many of them the kernel made."""

    def run(shapes, distances, options=Options(), **settings):
        job = Job(request.param, monitor=Recorder(), **settings)
        found = buffer(shapes, distances, options, job=job)
        [count] = re.findall(
            r"([\d,]+) outline\(s\) were made by kernel", " ".join(job.monitor.messages)
        )
        return found, int(count.replace(",", ""))

    return run


@pytest.fixture
def host():
    with device.using(library.load().host):
        yield


def by_geos(shapes, distances, options=Options()):
    style = {
        "cap_style": options.cap,
        "join_style": options.join,
        "mitre_limit": options.mitre_limit,
    }
    return shapely.buffer(shapes, distances, quad_segs=options.segments, **style)


@pytest.mark.parametrize("kind", awkward_shapes.KINDS)
def test_awkward_shapes_get_the_buffers_of_geos(by_kernel, kind, monkeypatch):
    """With its faults, whose correction has tests of its own."""
    monkeypatch.setattr(
        geos_faults, "corrected_buffers", lambda shapes, distances, invalid, found, _: found
    )
    made = 0
    for seed, options in enumerate(STYLES):
        shapes, distances = awkward_shapes.cases(kind, 40, seed)
        found, count = by_kernel(shapes, distances, options)
        answers.assert_same_areas(found, by_geos(shapes, distances, options))
        made += count
    # Most of these touch themselves exactly, which is left to GEOS.
    assert made >= (5 if kind in ("spikes", "lattice walks", "cells") else 100)


@pytest.mark.parametrize("distance", [0.4, -5])
def test_a_ring_of_200_000_vertices(by_kernel, distance):
    angles = np.linspace(0, 2 * np.pi, 200_000, endpoint=False)
    radii = 40_000 + np.random.default_rng(0).normal(0, 0.1, len(angles))
    shapes = [shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None])]
    found, count = by_kernel(shapes, distance, threads=2)
    assert count == 1
    answers.assert_same_areas(found, by_geos(shapes, distance))


def test_what_outgrows_the_memory_goes_to_geos(by_kernel):
    walk = np.random.default_rng(0).normal(0, 1, (3000, 2)).cumsum(axis=0)
    shapes = [shapely.LineString(walk[:count]) for count in (5, 3000, 9)]
    found, count = by_kernel(shapes, 2, memory_mb=1, threads=1)
    assert count == 2
    answers.assert_same_areas(found, by_geos(shapes, 2))


def test_results_far_larger_than_their_input_are_whole(by_kernel):
    shapes = [shapely.MultiPoint([(3 * i, 0) for i in range(count)]) for count in (2, 90, 3, 70)]
    found, count = by_kernel(shapes, 1, Options(12))
    assert count == 4
    answers.assert_same_areas(found, by_geos(shapes, 1, Options(12)))


def test_heights_and_measures_are_passed_over(by_kernel):
    shapes = shapely.from_wkt(
        ["LINESTRING Z (0 0 7, 5 1 8)", "POLYGON Z ((0 0 1, 9 0 1, 0 7 1, 0 0 1))"]
    )
    for flavor in ("iso", "extended"):
        batch = Shapes(Wkb.from_bytes(shapely.to_wkb(shapes, flavor=flavor)), np.ones(2))
        found = Wkb.join([made for _, made in iter_buffers([batch], 2, job=Job("cpu"))])
        answers.assert_same_areas(polygons.from_wkb(found), by_geos(shapes, 1))


def test_an_unknown_geos_makes_every_buffer_itself(by_kernel, monkeypatch):
    monkeypatch.setattr(
        dialects, "_KNOWN", [replace(known, slight_turn=0.05) for known in dialects._KNOWN]
    )
    monkeypatch.setattr(dialects, "installed_dialect", dialects.installed_dialect.__wrapped__)
    assert by_kernel([shapely.LineString([(0, 0), (1, 1)])], 1)[1] == 0


def test_a_geos_newer_than_any_compared_makes_every_buffer_itself(by_kernel, monkeypatch):
    monkeypatch.setattr(dialects, "_NEWEST_COMPARED", (3, shapely.geos_version[1] - 1))
    monkeypatch.setattr(dialects, "installed_dialect", dialects.installed_dialect.__wrapped__)
    assert by_kernel([shapely.LineString([(0, 0), (1, 1)])], 1)[1] == 0


def test_the_probes_tell_the_known_dialects_apart(host, monkeypatch):
    found = dialects.installed_dialect()
    monkeypatch.setattr(dialects, "_KNOWN", [other for other in dialects._KNOWN if other != found])
    assert found and dialects.installed_dialect.__wrapped__() is None


@pytest.mark.parametrize("kind", ["walks", "stars", "holes"])
def test_outside_only(by_kernel, kind):
    shapes, distances = awkward_shapes.cases(kind, 40, 0)
    found, count = by_kernel(shapes, distances, Options(side="outside"))
    assert count >= 30
    expected = buffer(shapes, distances, Options(side="outside"), job=Job("numpy"))
    answers.assert_same_areas(found, expected)


@pytest.mark.parametrize("latitude", [0, -45, 60, 85])
@pytest.mark.parametrize("kind", ["walks", "lattice walks", "closed lines", "holes", "spikes"])
def test_small_geodesic_buffers_are_true(by_kernel, kind, latitude):
    random = np.random.default_rng(0)
    shapes = [awkward_shapes.KINDS[kind](random) for _ in range(4)]
    shapes = shapely.transform(shapes, lambda xy: xy * 1e-4 + [25, latitude])
    distances = [3, 12, 25, -4 if kind == "holes" else 7]
    found, count = by_kernel(shapes, distances, Options(30, frame=LONLAT))
    assert count >= 3
    for result, shape, distance in zip(found, shapes, distances, strict=True):
        answers.assert_geodesic_buffer(result, shape, distance, 30, samples=100)


@pytest.mark.parametrize(
    "wkt",
    [
        "LINESTRING (10 60, 10 60.2)",
        "LINESTRING (179.9999 0, 179.99995 0)",
        "LINESTRING (200 0, 200.001 0)",
        "LINESTRING (0 89.9999, 1 89.9999)",
        "MULTIPOINT (0 0, 0.0001 0)",
        "POLYGON ((0 0, 0.001 0.001, 0.001 0, 0 0.001, 0 0))",
    ],
)
def test_a_local_plane_steps_aside_where_it_is_not_true(by_kernel, wkt):
    assert by_kernel([shapely.from_wkt(wkt)], 20, Options(frame=LONLAT))[1] == 0


@pytest.mark.parametrize("kind", ["cells", "holes", "lattice walks", "walks"])
def test_unions_of_shapes_that_touch_and_repeat(kind):
    """Lattice buffers share edges and corners exactly, or but for rounding."""
    random = np.random.default_rng(0)
    shapes = [awkward_shapes.KINDS[kind](random) for _ in range(150)]
    shifts = random.integers(0, 25, (150, 2))
    shapes = [
        shapely.transform(s, lambda xy, by=by: xy + by)
        for s, by in zip(shapes, shifts, strict=True)
    ]
    shapes = np.array(shapes + shapes[:20])
    shapes = shapes if kind in ("cells", "holes") else by_geos(shapes, 0.5)
    groups, job = random.integers(0, 3, len(shapes)), Job("cpu")
    found = dissolve(shapes, groups, job=job)
    assert job.compiled
    answers.assert_same_areas(found, [shapely.union_all(shapes[groups == n]) for n in range(3)])


def test_a_union_does_not_depend_on_the_threads_and_outlasts_a_small_budget():
    centres = shapely.points(np.random.default_rng(0).uniform(0, 60, (2000, 2)))
    discs = shapely.buffer(centres, 1, quad_segs=3)
    one, five = (dissolve(discs, job=Job("cpu", threads=n)) for n in (1, 5))
    assert one[0].wkb == five[0].wkb
    answers.assert_same_areas(dissolve(discs, job=Job("cpu", memory_mb=0.3)), one)


def test_a_hole_goes_to_the_innermost_shell(host):
    frames = [
        shapely.box(-r, -r, r, r) - shapely.box(1 - r, 1 - r, r - 1, r - 1) for r in (5, 9, 2, 7)
    ]
    made = unite(
        polygons.to_wkb(np.array(frames)), np.arange(4), np.array([0, 4]), np.ones(4, int), 1e6
    )
    assert (
        polygons.from_wkb(made.polygons)[0].normalize() == shapely.MultiPolygon(frames).normalize()
    )


@pytest.mark.parametrize("kind", awkward_shapes.KINDS)
def test_nothing_invalid_is_proved_valid(host, kind):
    shapes, _ = awkward_shapes.cases(kind, 150, 0)
    found = survey(polygons.to_wkb(shapes), np.ones(len(shapes), bool), 1e7)
    proved = found.kinds > 0
    assert shapely.is_valid(shapes[proved]).all() and (proved.any() or kind == "collections")
    np.testing.assert_array_equal(found.boxes[proved], polygons.boxes_of(shapes[proved]).T)


@pytest.mark.parametrize(
    "wkt",
    [
        "LINESTRING (1 1, 1 1)",
        "LINESTRING EMPTY",
        "LINESTRING (0 0, inf 1)",
        "POLYGON ((0 0, 4 0, 8 0, 0 0))",
        "POLYGON ((0 0, 4 0, 9 0, 4 0, 0 4, 0 0))",
        "POLYGON ((0 0, 4 0, 0 4, 0 0), (5 5, 6 5, 5 6, 5 5))",
        "POLYGON ((1 1, 2 1, 1 2, 1 1), (0 0, 9 0, 0 9, 0 0))",
        "POLYGON ((0 0, 20 0, 0 20, 0 0), (1 1, 9 1, 1 9, 1 1), (2 2, 3 2, 2 3, 2 2))",
        "MULTIPOLYGON (((0 0, 9 0, 0 9, 0 0)), ((1 1, 2 1, 1 2, 1 1)))",
        "MULTIPOLYGON (((0 0, 9 0, 0 9, 0 0)), ((20 0, 29 0, 20 9, 20 0), (1 1, 2 1, 1 2, 1 1)))",
        "MULTIPOLYGON (((0 0, 9 0, 0 9, 0 0)), ((0 0, 9 0, 0 9, 0 0)))",
    ],
)
def test_these_are_not_proved_valid(host, wkt):
    assert survey(polygons.to_wkb(shapely.from_wkt([wkt])), np.ones(1, bool), 1e6).kinds[0] == 0


def test_damaged_bytes_are_not_read_past_their_end(host):
    """Under the sanitizers, each row here is an allocation of its own."""
    from gpu_geoproc.compute.buffer.outlines import OutlineInputs, launch_outlines

    random = np.random.default_rng(0)
    for shape in awkward_shapes.cases("collections", 150, 0)[0]:
        data = np.frombuffer(shape.wkb, np.uint8)[: random.choice([9, 40, 300, 9999])].copy()
        data[random.integers(0, len(data), 3)] = random.integers(0, 256, 3)
        row, wanted = Wkb(np.array([0, len(data)]), data), np.ones(1, bool)
        survey(row, wanted, 1e6)
        made = launch_outlines(
            OutlineInputs(row, np.ones(1), np.full(1, 3)), wanted, Options(), Dialect(1e-3), 1e6
        )
        assert shapely.is_valid(polygons.from_wkb(made.polygons)).all()


@pytest.mark.parametrize("kind", ["walks", "holes", "multipoints", "collections"])
def test_a_tolerance_gives_the_same_vertices_as_without_kernels(by_kernel, kind):
    shapes, distances = awkward_shapes.cases(kind, 20, 0)
    expected = buffer(shapes, distances, Options(tolerance=0.01), job=Job("numpy"))
    answers.assert_same_areas(by_kernel(shapes, distances, Options(tolerance=0.01))[0], expected)


@pytest.mark.parametrize("angle", [0, 0.3])
def test_holes_and_islands_in_their_thousands_find_their_shells(angle):
    """Unturned, every ray runs through vertices."""
    x, y = np.nonzero(np.random.default_rng(0).random((90, 90)) < 0.6)
    boxes = shapely.box(x, y, x + 1.125, y + 1.125 - 0.125 * (x % 3 == 0))
    turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    [found] = dissolve(shapely.transform(boxes, lambda xy: xy @ turn), job=Job("cpu"))
    expected = shapely.union_all(boxes)
    assert found.is_valid and found.area == pytest.approx(expected.area, rel=1e-12)
    assert sorted(len(p.interiors) for p in found.geoms) == sorted(
        len(p.interiors) for p in expected.geoms
    )
