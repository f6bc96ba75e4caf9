"""Zones, against GEOS's distances on the plane and GeographicLib's on the ellipsoid."""

import numpy as np
import pytest
import shapely
from shapely import LineString, Point, box

from gpu_geoproc.compute import Job, proximity
from gpu_geoproc.compute.geodesy import GEODESIC
from gpu_geoproc.compute.zones import blocks, zones
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder
from tests.support.answers import WGS84
from tests.support.mixed_shapes import mixed_shapes
from tests.support.tying_shapes import KINDS, tying_shapes
from tests.support.zone_checks import (
    assert_coverage,
    assert_true_on_ground,
    assert_true_on_plane,
    true_zone,
)


def test_every_back_end_draws_true_borders(job):
    shapes = mixed_shapes(1, 8, (4e5, 6e6), (4e5 + 40, 6e6 + 40))
    assert_true_on_plane(zones(shapes, 9, tolerance=0.2, job=job), shapes, 9, 0.2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_borders_are_true_where_distances_tie(kind, seed):
    shapes, distance = tying_shapes(kind, seed), (6, 25)[seed]
    found = zones(shapes, distance, tolerance=distance / 200)
    assert_true_on_plane(found, shapes, distance, distance / 200)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [*KINDS, "mixed"])
def test_the_planar_kernels_draw_the_borders_that_numpy_does(kind, seed):
    if kind == "mixed":
        shapes = mixed_shapes(seed, 25, (4e5, 6e6), (4e5 + 60, 6e6 + 60))
    else:
        shapes = tying_shapes(kind, seed)
    found, expected = (zones(shapes, 12, tolerance=0.3, job=Job(b)) for b in ("cpu", "numpy"))
    # One cell that is judged otherwise moves a border by a fair share of the tolerance.
    differences = shapely.area(shapely.symmetric_difference(found, expected))
    assert differences.sum() < 0.001 * 0.3 * shapely.length(expected).sum()


def test_blocks_join_without_a_seam(monkeypatch):
    shapes = mixed_shapes(2, 12, high=(50, 50))
    whole = zones(shapes, 10, tolerance=0.05)
    monkeypatch.setattr(blocks, "_MOST_CELLS", 700)
    found = zones(shapes, 10, tolerance=0.05)
    assert_true_on_plane(found, shapes, 10, 0.05)
    assert shapely.get_num_geometries(found).tolist() == shapely.get_num_geometries(whole).tolist()


def test_the_default_tolerance_is_a_thousandth():
    (disc,) = zones([[3, 4]], 100)
    assert 99.9 <= Point(3, 4).distance(disc.boundary) <= 100.1
    assert np.hypot(*(shapely.get_coordinates(disc) - [3, 4]).T).max() <= 100.1


def test_lines_a_hair_apart_count_as_one():
    lines = [LineString([(0, shift), (30, 20 + shift)]) for shift in (0, 1e-5, -1e-5, 2e-5)]
    first, *others = zones(lines, 10)
    assert first.area == pytest.approx(lines[0].buffer(10, 64).area, 1e-3)
    assert shapely.is_empty(others).all()


def test_groups_and_missing_geometry():
    shapes = [Point(0, 0), None, Point(10, 0), Point(20, 0), Point()]
    outer, middle, nothing, also_nothing = zones(shapes, 8, groups=[0, 2, 1, 0, 3])
    assert len(outer.geoms) == 2 and nothing.is_empty and also_nothing.is_empty
    np.testing.assert_allclose(middle.bounds, (5, -8, 15, 8), atol=0.008)


def test_what_is_erased_is_left_out_exactly():
    islands = np.array([box(0, 0, 10, 10), Point(20, 5).buffer(4, 4)])
    whole, sea = (zones(islands, 8, erase=erase) for erase in (None, islands))
    assert_coverage(np.append(sea, islands))
    np.testing.assert_allclose(shapely.area(whole) - shapely.area(sea), shapely.area(islands))


@pytest.mark.parametrize(
    ("spots", "distance"),
    [
        ([(24.9, 60.1), (24.92, 60.11), (24.95, 60.1)], 1500),
        ([(179, -17), (-179.5, -16), (178, -19), (181, -18)], 3e5),
        ([(0, 88), (120, 87), (-100, 89.5)], 5e5),
        ([(0, -90), (30, -84)], 6e5),
        ([(0, 0), (100, 40), (-120, -50)], 8e6),
    ],
    ids=["a town", "the antimeridian", "round the pole", "on the pole", "the world"],
)
def test_zones_of_points_on_the_ellipsoid(spots, distance):
    def true_zones_at(points):
        pairs = np.broadcast_arrays(*points.T[:, :, None], *np.transpose(spots)[:, None])
        return true_zone(WGS84.inv(*pairs)[2], distance)

    found = zones(spots, distance, GEODESIC)
    west, south, east, north = shapely.total_bounds(found)
    assert west >= -180 and east <= 180 and south >= -90 and north <= 90
    assert_true_on_ground(found, true_zones_at, distance / 1000)


def test_zones_of_any_shape_on_the_ellipsoid():
    """The distances are those that the proximity tests hold against GeographicLib."""
    shapes = mixed_shapes(5, 8, (176, 60), (184, 64), 1)
    assert_true_on_ground(
        zones(shapes, 1e5, GEODESIC, tolerance=200),
        lambda points: true_zone(proximity.matrix(points, shapes, GEODESIC), 1e5),
        200,
    )


def test_progress_and_cancelling():
    monitor = Recorder(cancel_at=0.1)
    with pytest.raises(CancelledError):
        zones(mixed_shapes(0, 8), 10, tolerance=0.5, job=Job(monitor=monitor))
    assert 0.1 <= monitor.fractions[-1] < 1


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: zones([[0, 0]], 0), "above 0"),
        (lambda: zones([[0, 0]], 1e7, GEODESIC), "at most 8,800 km"),
        (lambda: zones([[0, 0]], 1, tolerance=0), "a millionth"),
        (lambda: zones([[1e12, 0]], 1), "finer than these coordinates"),
        (lambda: zones([[0, 0]], 1, groups=[0.5]), "1 whole numbers"),
        (lambda: zones([Point()], 1), "nothing to make zones of"),
        (lambda: zones([[0, 95]], 1e3, GEODESIC), "beyond 90"),
    ],
)
def test_bad_arguments_are_named(compute, message):
    with pytest.raises(InputError, match=message):
        compute()
