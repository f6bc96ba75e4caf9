"""Shapes on which a tool could take far more work than its input and result."""

import numpy as np
import pyproj
import pytest
import shapely
from shapely import LineString

from tests.support.answers import WGS84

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


def longest(shapes, *_):
    return np.max(shapely.get_num_coordinates(shapes), initial=0)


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
