"""The kernel for one side, and the call on one geometry, give what the general routes give."""

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import Job, buffer
from tests.runtime.jobs import Recorder
from tests.support.mixed_shapes import mixed_shapes


def random_lines(random, count):
    """Winding, closed and many-part lines far from the origin, some with right angles."""
    for number in range(count):
        steps = random.normal(0, random.choice([1, 8]), (random.integers(2, 70), 2))
        points = np.cumsum(np.round(steps / 4) if number % 5 == 0 else steps, axis=0) + 5e6
        if number % 3 == 0:
            points = np.vstack([points, points[:1]])
        yield (
            shapely.LineString(points)
            if number % 4
            else shapely.MultiLineString([points, points + 3])
        )


def assert_same(found, expected, reach):
    assert shapely.is_valid(found).all()
    apart = shapely.area(shapely.symmetric_difference(found, expected, grid_size=1e-8))
    assert (apart <= 1e-6 * (shapely.area(expected) + reach**2)).all()


@pytest.mark.parametrize("join", ["round", "mitre", "bevel"])
@pytest.mark.parametrize(("side", "tolerance"), [("left", None), ("right", 0.05)])
def test_one_side_by_kernel_equals_the_sweep(join, side, tolerance):
    random = np.random.default_rng(len(join))
    lines = np.array(list(random_lines(random, 60)))
    distances = random.choice([-6, 0.3, 2.5, 15], len(lines))
    options = buffer.Options(side=side, join=join, tolerance=tolerance)
    job = Job("cpu", monitor=Recorder())
    found = buffer.buffer(lines, distances, options, job=job)
    assert_same(found, buffer.buffer(lines, distances, options, job=Job("numpy")), distances)
    [made] = (text for text in job.monitor.messages if "by kernel" in text)
    assert int(made.split()[0]) > 40


@pytest.mark.parametrize("style", [{}, {"cap": "flat", "join": "bevel"}, {"join": "mitre"}])
def test_one_geometry_gets_the_buffer_that_it_gets_among_many(style, monkeypatch):
    random = np.random.default_rng(4)
    shapes = [*mixed_shapes(1, 60, np.zeros(2), np.full(2, 99), 9), *random_lines(random, 40)]
    shapes += [
        shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)]),
        shapely.Point(),
        shapely.Polygon(),
    ]
    distances = random.choice([-1, 0.5, 4, 30], len(shapes))
    options = buffer.Options(**style)
    expected = buffer.buffer(shapes, distances, options)
    jobs = []
    monkeypatch.setattr("gpu_geoproc.compute.buffer.api.Job", lambda: jobs.append(1) or Job())
    found = [buffer.buffer(*pair, options) for pair in zip(shapes, distances, strict=True)]
    assert {shape.geom_type for shape in found} == {"MultiPolygon"} and len(jobs) < 90
    assert_same(np.array(found), expected, distances)
