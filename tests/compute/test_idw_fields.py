"""Several fields in one pass, gaps, and logarithms."""

import numpy as np
import pytest

from gpu_geoproc.compute import idw
from gpu_geoproc.compute._arrays import paired
from gpu_geoproc.compute.geodesy import Metric
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers

CASES = {
    "all": ("planar", 1, {}),
    "steep": ("planar", 1, {"power": 4.5}),
    "nearest": ("planar", 1, {"neighbours": 7}),
    "radius": ("planar", 1, {"radius": 9, "min_points": 2}),
    "short arcs": ("geodesic", 0.01, {}),
    "long arcs": ("geodesic", 1, {}),
}


def monthly(fields, scale):
    """Fields of very different sizes, two with a gap each, a stack, and a sample on a centre."""
    random = np.random.default_rng(fields)
    points = random.uniform(0, 80, (500, 2))
    points[:120], points[120] = points[0], (0.5, 79.5)
    values = random.normal(5, 1, (500, fields)) * 10.0 ** (np.arange(fields) % 7)
    if fields > 3:
        values[200:230, [1, 3]], values[300, 2] = np.nan, np.nan
    return points * scale, values


@pytest.mark.parametrize("fields", [2, 3, 21])
@pytest.mark.parametrize("case", CASES)
def test_each_band_is_its_fields_own_surface(job, case, fields):
    kind, scale, given = CASES[case]
    points, values = monthly(fields, scale)
    grid = Grid.covering((0, 0, 80 * scale, 80 * scale), scale)
    bands = idw.on_grid(points, values, grid, idw.Options(metric=Metric(kind), **given), job=job)
    table = answers.distances(paired(*grid.centres(*grid.window.indexes()))[::61], points, kind)
    assert len(bands) == fields
    for band, column in zip(bands, values.T, strict=True):
        known = ~np.isnan(column)
        answers.assert_idw(
            band.ravel()[::61], *answers.idw(table[:, known], column[known], **given)
        )


@pytest.mark.parametrize("given", [{}, {"neighbours": 5}])
def test_leaving_one_out_of_several_fields(job, given):
    points, values = monthly(5, 1)
    found = idw.at_points(points, values, None, idw.Options(**given), job=job)
    table = answers.distances(points, points) + np.diag(np.full(len(points), np.inf))
    for estimates, column in zip(found.T, values.T, strict=True):
        known = ~np.isnan(column)
        assert np.isnan(estimates[~known]).all()
        expected = answers.idw(table[known][:, known], column[known], **given)
        answers.assert_idw(estimates[known], *expected)


def test_fields_with_the_same_gaps_share_a_pass():
    bands = idw.iter_bands(*monthly(21, 1), Grid.covering((0, 0, 80, 80), 40))
    assert [fields for fields, _, _ in bands] == [[0, *range(4, 19)], [19, 20], [1, 3], [2]]


def test_the_logarithm_gives_a_geometric_mean(job):
    points, options = [[0.5, 0.5], [2.5, 0.5]], idw.Options(logarithm=True)
    surface = idw.on_grid(points, [1, 100], Grid.covering((0, 0, 3, 1), 1), options, job=job)
    np.testing.assert_allclose(surface, [[1, 10, 100]], 1e-6)
    assert idw.at_points(points, [1, 100], [[1.5, 9]], options, job=job) == pytest.approx(10, 1e-6)
    with pytest.raises(InputError, match=r"1 value\(s\) are 0 or less"):
        idw.at_points(points, [0, 100], [[1, 0]], options, job=job)
