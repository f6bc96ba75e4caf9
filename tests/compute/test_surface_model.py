"""A surface model on another grid screens by what it adds to the ground."""

import numpy as np
import pytest

from gpu_geoproc.compute._raster.resampling import MaximumResampler
from gpu_geoproc.compute.grid import Grid, Window
from gpu_geoproc.compute.viewshed import Observers, ScreenOptions, Terrain, screened, viewshed
from gpu_geoproc.runtime.errors import InputError

pytestmark = pytest.mark.numpy
DEM = Grid(80, 90, (0, 30, 0, 2400, 0, -30))
GRIDS = {
    "finer": Grid(240, 270, (0, 10, 0, 2400, 0, -10)),
    "finer and shifted": Grid(360, 400, (-33, 7, 0, 2450, 0, -7)),
    "0.5 m off": Grid(80, 90, (0.5, 30, 0, 2400.5, 0, -30)),
    "half a cell off": Grid(82, 92, (-15, 30, 0, 2415, 0, -30)),
    "south up": Grid(240, 270, (0, 10, 0, 0, 0, 10)),
    "turned": Grid(250, 250, (-1900, 16, 12, 1700, 12, -16)),
}


def slope(x, y):
    return 500 + 0.2 * x + 0.15 * y


def hills(x, y):
    """Waves from 100 m to 2 km long, with slopes of about 25%."""
    random = np.random.default_rng(0)
    lengths, (turns, phases) = np.geomspace(100, 2000, 24), random.uniform(0, 7, (2, 24))
    along = x[..., None] * np.cos(turns) + y[..., None] * np.sin(turns)
    return 500 + (lengths**1.5 / 2000 * np.sin(2 * np.pi * along / lengths + phases)).sum(axis=-1)


def sampled(land, grid):
    x, y = np.broadcast_arrays(*grid.centres(*grid.window.indexes()))
    return Terrain.from_array(land(x, y).astype("f4"), grid)


def cover_of(terrain, tile=1000):
    cover = np.empty(DEM.shape)
    for window in DEM.window.tiles(tile, tile):
        patch = terrain.patch([window])
        cover[window.within()] = patch.block(window) - patch.ground.block(window)
    return cover


@pytest.mark.parametrize("land", [slope, hills])
@pytest.mark.parametrize("grid", GRIDS)
def test_a_bare_surface_masks_and_hides_next_to_nothing(land, grid):
    bare = sampled(land, DEM)
    terrain = screened(bare, ScreenOptions(sampled(land, GRIDS[grid])))
    observers = Observers([10, 40, 70], [70, 40, 20], [1.6, 30, 150])
    found, expected = viewshed(terrain, observers), viewshed(bare, observers)
    assert np.isnan(found).mean() < 0.01
    assert np.nansum(found) == pytest.approx(expected.sum(), rel=0.03)


@pytest.mark.parametrize("land", [slope, hills])
@pytest.mark.parametrize("grid", GRIDS)
def test_a_wood_a_cell_wide_keeps_its_height_and_its_place(land, grid):
    def wooded(x, y):
        return land(x, y) + 15 * ((x >= 1207) & (x < 1237))

    terrain = screened(sampled(land, DEM), ScreenOptions(sampled(wooded, GRIDS[grid])))
    cover = cover_of(terrain)
    np.testing.assert_allclose(cover[1:-1, 40:42].max(axis=1), 15, atol=2.5)
    assert np.mean(np.delete(cover, [39, 40, 41], axis=1) > 0) < 0.01
    np.testing.assert_array_equal(cover_of(terrain, 7), cover)


def test_a_border_of_zeros_does_not_put_a_forest_in_doubt():
    def warped(x, y):
        return np.where(x < 100, 0, hills(x, y) + 20 * (y > 350))

    terrain = screened(
        sampled(hills, DEM), ScreenOptions(sampled(warped, GRIDS["half a cell off"]))
    )
    assert (cover_of(terrain)[:67, 5:] > 15).all()


def test_a_wood_keeps_its_steep_parts_on_a_surface_that_was_warped_by_nearest_neighbour():
    def warped(x, y):
        return hills(x // 30 * 30 + 15, y // 30 * 30 + 15) + 8 * (y > 1200)

    turned = Grid(134, 134, (-1900, 24, 18, 1700, 18, -24))
    cover = cover_of(screened(sampled(hills, DEM), ScreenOptions(sampled(warped, turned))))
    assert np.mean(cover[:38] > 0) > 0.9 and np.mean(cover[48:] > 0) < 0.01


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda ground, trees: trees, "add the DEM"),
        (lambda ground, trees: (ground + trees) / 0.3048, "seems to be in feet"),
    ],
)
def test_a_canopy_model_or_one_in_feet_is_refused_on_low_land_too(mistake, words):
    rows, columns = np.indices((60, 80))
    ground, trees = columns / 2, 18.0 * (rows % 3 == 0)
    with pytest.raises(InputError, match=words):
        screened(Terrain.from_array(ground, 30), ScreenOptions(mistake(ground, trees)))


def test_a_flat_roof_on_a_slope_keeps_its_elevation():
    def built(x, y):
        return np.where((abs(x - 1215) < 15) & (abs(y - 1215) < 15), 940, slope(x, y))

    terrain = screened(sampled(slope, DEM), ScreenOptions(sampled(built, GRIDS["finer"])))
    assert terrain.patch([DEM.window]).block(DEM.window)[39, 40] == 940


def test_low_cover_on_another_grid_is_ground():
    crops = sampled(lambda x, y: slope(x, y) + 1, GRIDS["finer"])
    terrain = screened(sampled(slope, DEM), ScreenOptions(crops))
    found = terrain.heights_at(np.array([39]), np.array([40]))
    assert found == pytest.approx(slope(1215, 1215) + 1, abs=1e-3) and not cover_of(terrain).any()


def test_a_building_over_a_gap_in_the_ground_model_blocks():
    ground, surface = np.full((5, 9), 100.0), np.full((15, 27), 100.0)
    ground[:, 4], surface[:, 12:15] = np.nan, 112
    model = ScreenOptions(Terrain.from_array(surface, 10))
    found = viewshed(screened(Terrain.from_array(ground, 30), model), Observers(2, 0))
    np.testing.assert_array_equal(found[2], [1, 1, 1, 1, np.nan, 0, 0, 0, 0])


@pytest.mark.parametrize("most_cells", [10**6, 60])
@pytest.mark.parametrize("is_reprojected", [False, True])
@pytest.mark.parametrize(
    "transform", [(0, 1, 0, 50, 0, -1), (7.3, 0.7, 0, 3.1, 0, 0.9), (-10.5, 6, 0, 90.2, 0, -7)]
)
def test_a_cell_takes_the_greatest_that_it_holds_or_lies_in(transform, is_reprojected, most_cells):
    grid, source = Grid(11, 13, (0, 4, 0, 50, 0, -5)), Grid(40, 45, transform)
    values = np.random.default_rng(0).random((1, 40, 45))
    values[values < 0.2] = np.nan

    def taken(axis):
        own = grid.centres(*grid.window.indexes())[axis].reshape(-1, 1)
        gaps = np.abs(own - source.centres(*source.window.indexes())[axis].ravel())
        return gaps < max(abs(g.transform[1 + 4 * axis]) for g in (grid, source)) / 2

    pairs = taken(1)[:, None, :, None] & taken(0)[None, :, None, :]
    expected = np.fmax.reduce(np.where(pairs, values[0], np.nan), axis=(2, 3))
    to_source = (lambda points: points) if is_reprojected else None
    read = MaximumResampler(
        grid,
        source,
        lambda w: values[(..., *w.within())].copy(),
        1,
        values.dtype,
        most_cells,
        to_source,
    )
    for window in (grid.window, Window(3, 9, 4, 13), Window(10, 12, 11, 13)):
        np.testing.assert_array_equal(read(window)[0], expected[window.within()])
