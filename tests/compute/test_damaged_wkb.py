"""Fuzzes our readers of well-known binary against GEOS's. FUZZ_SEEDS=2000 makes it a long run."""

import os

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import buffer, proximity
from gpu_geoproc.compute._edge_search.paths import Paths
from gpu_geoproc.compute._geometry.survey import survey
from gpu_geoproc.compute._geometry.tidy import DamagedWkbError, tidied, untidy_rows
from gpu_geoproc.compute._geometry.unions import unite
from gpu_geoproc.compute.wkb import Wkb
from gpu_geoproc.runtime.errors import InputError
from gpu_geoproc.runtime.kernels import device
from gpu_geoproc.runtime.native import library
from tests.support.broken_shapes import PLAIN, broken, damaged

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", 6)))


def blobs_of(seed, count=150):
    random = np.random.default_rng(seed)
    kinds, dimensions = random.choice(PLAIN, count), random.choice([0, 0, 0, 1, 2, 3], count)
    blobs = map(broken, [random] * count, kinds.tolist(), dimensions.tolist())
    return [damaged(random, blob) if random.random() < 0.6 else blob for blob in blobs]


def alone(blob):
    """The row ends where its block of memory does, so a sanitizer sees any read beyond it."""
    return Wkb(np.array([0, len(blob)]), np.frombuffer(blob, np.uint8).copy())


def by_geos(blob):
    try:
        with np.errstate(invalid="ignore"):
            return shapely.from_wkb(blob, on_invalid="ignore")
    except NotImplementedError:  # The damage has made a curve of it.
        return None


def corners(points):
    return {tuple(point) for point in points.tolist() if np.isfinite(point).all()}


@pytest.mark.numpy
@pytest.mark.parametrize("seed", SEEDS)
def test_a_tidied_geometry_is_readable_has_nothing_empty_and_keeps_a_valid_shape(seed):
    outcomes = set()
    hidden = shapely.from_wkt("MULTILINESTRING (EMPTY, (0 0, 1 1))")
    for blob in [*blobs_of(seed), hidden.wkb]:
        given = by_geos(blob)
        try:
            tidy = shapely.from_wkb(tidied(blob))
        except DamagedWkbError:
            outcomes.add("damaged")
            continue
        parts = shapely.get_parts(tidy) if not tidy.is_empty else np.zeros(0, object)
        assert not shapely.is_empty([*parts, *shapely.get_rings(parts)]).any()
        assert np.isfinite(shapely.get_coordinates(tidy)).all()
        if given is not None and given.is_valid:
            outcomes.add("valid")
            assert corners(shapely.get_coordinates(tidy)) == corners(shapely.get_coordinates(given))
            if tidy.wkt.count("EMPTY") < given.wkt.count("EMPTY"):
                outcomes.add("untidy")
                assert untidy_rows(np.array([given])).tolist() == [0]
    assert outcomes == {"damaged", "valid", "untidy"}


@pytest.mark.numpy
@pytest.mark.parametrize("seed", SEEDS)
def test_the_readers_in_numpy_agree_with_geos_or_refuse(seed):
    compared = 0
    for blob in filter(None, blobs_of(seed)):
        row, shape = alone(blob), by_geos(blob)
        (xyz,), (is_other,) = row.points()
        boxes = row.boxes()
        try:
            found = Paths.of(row).points
        except InputError:
            assert shape is None
            continue
        if shape is not None and shape.is_valid and not shape.is_empty and blob[0] == 1:
            compared += 1
            expected = shapely.get_coordinates(shape)
            assert corners(found) == corners(expected)
            assert is_other or corners(xyz[None, :2]) == corners(expected)
            if boxes is not None and not np.isnan(boxes).any():
                assert boxes[[0, 2, 1, 3], 0].tolist() == list(shape.bounds)
    assert compared > 10


@pytest.mark.parametrize("seed", SEEDS)
def test_the_kernels_prove_only_what_geos_finds_valid(seed):
    proved, one = 0, np.ones(1, np.int64)
    with device.using(library.load().host):
        for blob in filter(None, blobs_of(seed)):
            row, shape = alone(blob), by_geos(blob)
            found = survey(row, np.ones(1, bool), 1e6)
            united = unite(row, one - 1, np.arange(2), one, 1e6)
            assert all(shapely.from_wkb(made).is_valid for made in united.polygons.to_bytes())
            if found.kinds[0]:
                proved += 1
                assert shape.is_valid and not len(untidy_rows(np.array([shape])))
                assert found.boxes[0, [0, 2, 1, 3]].tolist() == list(shape.bounds)
    assert proved > 10


@pytest.mark.parametrize("distance", [3, -1])
@pytest.mark.parametrize("seed", SEEDS[::3])
def test_any_bytes_are_buffered_or_refused(job, seed, distance):
    outcomes = set()
    for blob in filter(None, blobs_of(seed, 100)):
        shapes = buffer.Shapes(alone(blob), np.full(1, float(distance)))
        try:
            ((_, made),) = buffer.iter_buffers([shapes], 1, job=job)
        except InputError:
            outcomes.add("refused")
            continue
        given, (found,) = by_geos(blob), shapely.from_wkb(made.to_bytes())
        is_plain = given is not None and given.is_valid and not given.is_empty
        if is_plain and np.abs(given.bounds).max() < 1e3:
            outcomes.add("compared")
            expected = shapely.from_wkb(tidied(given.wkb)).buffer(distance, quad_segs=5)
            assert found.area == pytest.approx(expected.area, 1e-6)
    assert outcomes == {"refused", "compared"}


@pytest.mark.parametrize(
    "member",
    [
        "MULTIPOINT (0 0, 0 20)",
        "MULTILINESTRING ((0 0, 9 0), (0 20, 5 20))",
        "GEOMETRYCOLLECTION (MULTIPOLYGON (((0 0, 9 0, 0 5, 0 0)), ((0 20, 5 20, 0 25, 0 20))))",
    ],
)
def test_a_collection_of_one_member_keeps_all_that_members_parts(job, member):
    shape = shapely.from_wkt(f"GEOMETRYCOLLECTION ({member})")
    for (found,) in (buffer.buffer([shape], 3, job=job), buffer.buffer([shape], 3)):
        assert len(found.geoms) == 2 and found.contains(shapely.MultiPoint([(0, 0), (0, 20)]))


def test_python_takes_empty_rings_and_parts(job):
    holed, with_empty_part = shapely.from_wkt(
        ["POLYGON ((3 3, 40 3, 40 40, 3 3), EMPTY)", "MULTIPOLYGON (EMPTY, ((3 3, 4 3, 4 4, 3 3)))"]
    )
    # A right triangle shrinks with the radius of its inscribed circle.
    inradius = 37 * (1 - np.sqrt(0.5))
    area = 37**2 / 2 * (1 - 1 / inradius) ** 2
    assert buffer.buffer(holed, -1, job=job).area == pytest.approx(area)
    assert buffer.dissolve([holed, with_empty_part], job=job)[0].area == 37**2 / 2
    assert proximity.nearest([[3, 1]], [with_empty_part], job=job).distances.tolist() == [2]


@pytest.mark.parametrize("step", [1e-320, 1e-170])
def test_an_edge_too_short_to_have_a_direction(job, step):
    line = shapely.LineString([(0, 0), (step, step), (10, -5), (20, 0)])
    (found,) = buffer.buffer([line], 3, job=job)
    plain = shapely.LineString([(0, 0), (10, -5), (20, 0)])
    assert found.area == pytest.approx(plain.buffer(3, quad_segs=5).area, 0.01)
