"""The launchers of the geodesic kernels, and the structs that describe a metric to kernels."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from . import arcs
from .cpu import flattened
from .ellipsoid import Ellipsoid
from .metric import KINDS, Metric

_PROGRAM = device.Program(__file__)
GEODESIC_COST = 3000


class Geodesics:
    """The `GeodesicSolver` that runs on kernels. It is the twin of `cpu.Geodesics`."""

    def __init__(self, ellipsoid: Ellipsoid) -> None:
        self._ellipsoid = ellipsoid_struct(ellipsoid)

    def direct(self, lon: Array, lat: Array, azimuth: Array, metres: Array) -> tuple[Array, Array]:
        return self._solve("solve_direct", lon, lat, azimuth, metres)

    def inverse(self, lon1: Array, lat1: Array, lon2: Array, lat2: Array) -> tuple[Array, Array]:
        return self._solve("solve_inverse", lon1, lat1, lon2, lat2)

    def _solve(self, kernel: str, *arguments: Array) -> tuple[Array, Array]:
        shape, flat = flattened(*arguments)
        count = len(flat[0])
        given, found = device.upload(np.stack(flat)), device.empty((2, count))
        _PROGRAM.launch(
            kernel,
            count,
            ellipsoid=self._ellipsoid,
            count=count,
            given=given,
            found=found,
            cost=GEODESIC_COST,
        )
        first, second = device.download(found)
        return first.reshape(shape), second.reshape(shape)


def ellipsoid_struct(ellipsoid: Ellipsoid) -> device.Struct:
    return device.Struct(a=ellipsoid.a, f=ellipsoid.f)


def metric_struct(metric: Metric) -> device.Struct:
    return device.Struct(
        surface=ellipsoid_struct(metric.surface), kind=KINDS.index(metric.kind), tie=metric.tie
    )


def arcs_struct(metric: Metric, tolerance: float) -> device.Struct:
    return device.Struct(
        short_below=arcs.short_below(metric, tolerance),
        exact_below=arcs.exact_below(metric, tolerance),
    )


def pair_cost(metric: Metric) -> int:
    """Return the launch cost of measuring one distance."""
    return {"planar": 30, "great_circle": 200, "geodesic": GEODESIC_COST}[metric.kind]


def upload_places(metric: Metric, points: Array) -> device.Array:
    """Upload points as `Place` structs, which hold what a distance needs from either end."""
    places = device.empty((len(points), 6))
    _PROGRAM.launch(
        "make_places",
        len(points),
        metric=metric_struct(metric),
        points=device.upload(points),
        places=places,
    )
    return places
