"""A small job of each kind, and a monitor that keeps what it hears."""

import numpy as np
import shapely

from gpu_geoproc.compute import (
    Monitor,
    distance,
    heatmap,
    idw,
    kriging,
    proximity,
    radio,
    viewshed,
    zones,
)
from gpu_geoproc.compute.geodesy import GEODESIC
from gpu_geoproc.compute.grid import Grid
from tests.support import answers
from tests.support.mixed_shapes import mixed_shapes

POINTS = np.random.default_rng(0).uniform(0, 80, (3000, 2))
GRID = Grid.covering((0, 0, 80, 80), 0.2)
TERRAIN = viewshed.Terrain.from_array(answers.fractal(400, 400), 30)
OBSERVERS = viewshed.Observers(*(POINTS[:60].T * 5 - 0.5), 20, max_distance=4000)
TURBINES = viewshed.Structures([190, 205], [200, 220], 60, 40)
MASTS = radio.Transmitters([60, 300], [90, 310], radio.Antennas(900, 43))
NEAREST = distance.Options(GEODESIC, 4)
SHAPES = mixed_shapes(0, 400, high=(80, 80), size=2)
JOBS = {
    "counts": lambda job: viewshed.viewshed(TERRAIN, OBSERVERS, job=job),
    "nearest observer": lambda job: viewshed.viewshed(TERRAIN, OBSERVERS, "nearest", job=job),
    "index": lambda job: viewshed.visibility_index(TERRAIN, viewshed.IndexOptions(8, 600), job=job),
    "ztv": lambda job: viewshed.ztv(TERRAIN, TURBINES, job=job),
    "probability": lambda job: viewshed.probable_viewshed(
        TERRAIN, viewshed.Observers(200, 200, 20), viewshed.ErrorOptions(2, 100, 4), job=job
    ),
    "servers": lambda job: radio.coverage(
        TERRAIN, MASTS, radio.RadioOptions(max_distance=2500), job=job
    )[1],
    "surface": lambda job: idw.on_grid(POINTS, POINTS[:, 0], GRID, job=job),
    "local surface": lambda job: idw.on_grid(
        POINTS, POINTS[:, 0], GRID, idw.Options(2, 5), job=job
    ),
    "kriged": lambda job: kriging.on_grid(
        POINTS,
        POINTS[:, 0],
        GRID,
        kriging.Variogram("spherical", 1, 9, 20),
        kriging.Options(4),
        job=job,
    )[0],
    "heat": lambda job: heatmap.on_grid(POINTS, GRID, 3, job=job),
    "summary": lambda job: distance.summary(POINTS, POINTS[::-1], job=job),
    "neighbours": lambda job: distance.neighbours(POINTS, POINTS + 1, NEAREST, job=job).targets,
    "nearest shapes": lambda job: proximity.nearest(POINTS, SHAPES, job=job).distances,
    "totals": lambda job: proximity.totals(POINTS, SHAPES, 3e5, metric=GEODESIC, job=job).counts,
    "distances": lambda job: proximity.distance_raster(SHAPES[:9], GRID, job=job).distances,
    "zones": lambda job: shapely.area(zones.zones(POINTS[:150], 4, job=job)),
}


def assert_same(name, found, expected):
    """All-points IDW depends on its tiling within its tolerance, and the rest not at all."""
    np.testing.assert_allclose(found, expected, 1e-12, 80e-5 * (name == "surface"))


class Recorder(Monitor):
    def __init__(self, cancel_at=2.0, on_progress=lambda fraction: None):
        self.messages, self.fractions, self._cancel_at = [], [0.0], cancel_at
        self.info = self.warn = self.messages.append
        self._on_progress = on_progress

    def progress(self, fraction):
        self.fractions.append(fraction)
        self._on_progress(fraction)

    def cancelled(self):
        return self.fractions[-1] >= self._cancel_at
