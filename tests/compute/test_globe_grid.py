"""A geodesic distance raster, whose cells share their searches, equals a search from each cell."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from gpu_geoproc.compute import Job, proximity
from gpu_geoproc.compute.geodesy import GEODESIC
from gpu_geoproc.compute.grid import Grid
from tests.support import answers
from tests.support.mixed_shapes import mixed_shapes

# Each has its south-west corner and its side, in degrees.
PLACES = {
    "a street": ((24.9, 60.1), 0.002),
    "a region": ((-9, 41), 1.5),
    "a continent": ((-20, -30), 60),
    "the antimeridian": ((179.5, -17), 1),
    "the pole": ((-30, 87), 2.5),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kinds", ["mixed", "roads", "points"])
def test_cells_get_what_points_get(place, kinds):
    corner, side = PLACES[place]
    random = np.random.default_rng(len(place))
    shapes = mixed_shapes(
        len(place), 24, np.add(corner, side / 4), np.add(corner, side / 2), side / 25
    )
    if kinds != "mixed":  # Roads share their ends, and so tie.
        ends = corner + side * random.uniform(0.1, 0.6, (12, 2))
        pairs = np.column_stack([np.arange(30) % 12, (np.arange(30) * 5 + 1) % 12])
        shapes = (
            shapely.linestrings(ends[pairs])
            if kinds == "roads"
            else shapely.points(ends[pairs[:, 0]])
        )
    grid = Grid(83, 71, (corner[0], side / 71, 0, corner[1] + side * 1.25, 0, -side / 70))
    centres = np.column_stack(grid.centres(*np.indices(grid.shape).reshape(2, -1)))
    is_placed = centres[:, 1] <= 90
    job = Job("cpu")
    for limit in (None, side * 9000):
        found = proximity.distance_raster(
            shapes, grid, GEODESIC, limit=limit, directions=True, job=job
        )
        options = proximity.Options(GEODESIC, limit=limit)
        expected = proximity.nearest(centres[is_placed], shapes, options, job=job)
        cells = np.flatnonzero(is_placed)[expected.inputs]
        assert_array_equal(np.flatnonzero(found.nearest >= 0), cells)
        assert_array_equal(found.nearest.flat[cells], expected.targets)
        assert_allclose(found.distances.flat[cells], expected.distances, 1e-12, 1e-8)
        is_apart = (expected.distances > 1) & (centres[cells, 1] < 89.999)  # A pole has no north.
        bearings = GEODESIC.bearing(*expected.starts[is_apart].T, *expected.ends[is_apart].T)
        turns = found.directions.flat[cells[is_apart]] - bearings
        assert_allclose((turns + 180) % 360, 180, 0, 1e-4)
    some = random.choice(cells, 12)
    independent = answers.distances_to_shapes(centres[some], shapes)
    assert_allclose(found.distances.flat[some], independent, 1e-6, 0.01)
