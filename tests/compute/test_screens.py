"""Surface models, obstacles, voids as sea and study areas, in each kind of viewshed."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from gpu_geoproc.compute import Job
from gpu_geoproc.compute import viewshed as sight
from gpu_geoproc.compute.grid import Grid, Window
from gpu_geoproc.compute.viewshed import Observers, ScreenOptions, StudyArea, Terrain, screened
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers
from tests.support.sight_answers import BEND, Land


@pytest.mark.parametrize("memory_mb", [500, 0.05])
@pytest.mark.parametrize(("seed", "masks", "lift"), [(0, True, 2), (1, False, 0), (2, True, 0)])
def test_eyes_and_targets_stand_on_the_ground_and_lines_clear_the_tops(
    backend, seed, masks, lift, memory_mb
):
    land, job = Land.wooded(seed, masks=masks), Job(backend, memory_mb=memory_mb)
    places = [(20, 30, 25), (40, 3, 1.6), (0, 69, 60)]
    observers = Observers(*np.transpose(places), lift)
    counts = sum(land.seen(*place, lift) for place in places)
    assert {0, 1, 2} <= set(counts.flat)
    np.testing.assert_array_equal(sight.viewshed(land.terrain, observers, job=job), counts)
    needed = np.min([land.needed(*place) for place in places], axis=0)
    found = sight.viewshed(land.terrain, observers, "height", job=job)
    np.testing.assert_allclose(found, np.where(land.has_target(lift), needed, np.nan), 1e-6, 1e-6)


@pytest.mark.parametrize("output", sight.OUTPUTS)
def test_a_surface_that_is_the_ground_changes_nothing(job, output):
    dem = answers.fractal(40, 50, 20)
    plain, observers = Terrain.from_array(dem, 10), Observers([5, 30], [40, 9], 8)
    found = sight.viewshed(screened(plain, ScreenOptions(dem)), observers, output, job=job)
    np.testing.assert_array_equal(found, sight.viewshed(plain, observers, output, job=job))


@pytest.mark.parametrize("cover", [0.05, 1.9])
def test_low_cover_is_ground(job, cover):
    plain, observer = Terrain.from_array(np.zeros((9, 30), "f4"), 10), Observers(4, 2)
    field = ScreenOptions(obstacles=[shapely.box(0, -90, 300, 0)], obstacle_heights=cover)
    for options in ScreenOptions(np.full((9, 30), cover)), field:
        terrain = screened(plain, options)
        assert (sight.viewshed(terrain, observer, job=job) == 1).all()
        link = sight.links(terrain, observer, sight.Targets(4, 20), job=job)
        np.testing.assert_allclose(link.elevations, [[cover + 1.6, cover]], 1e-6)


def test_a_wall_casts_the_shadow_that_similar_triangles_give(job):
    wall = shapely.LineString([(105, 10), (105, -60)])
    plain = Terrain.from_array(np.zeros((5, 40)), 10)
    terrain = screened(plain, ScreenOptions(obstacles=[wall], obstacle_heights=6))
    found = sight.viewshed(terrain, Observers(2, 0, 10, curvature=False), job=job)[2]
    np.testing.assert_array_equal(found, [1] * 10 + [np.nan] + [0] * 14 + [1] * 15)


def covered(shapes, grid, heights=1.0, tile=1000):
    bare = Terrain.from_array(np.zeros(grid.window.shape), grid)
    terrain = screened(bare, ScreenOptions(obstacles=shapes, obstacle_heights=heights))
    found = np.zeros(grid.window.shape)
    for window in grid.window.tiles(tile, tile):
        found[window.within()] = terrain.patch([window]).block(window)
    return found


GRIDS = [Grid(40, 50, (0, 2, 0, 100, 0, -2.5)), Grid(40, 50, (10, 1.6, -1.2, 0, 1.2, 1.6))]


@pytest.mark.numpy
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("seed", range(4))
def test_polygons_cover_the_centres_that_they_hold_and_the_tallest_wins(grid, seed):
    random = np.random.default_rng(seed)
    discs = shapely.buffer(
        shapely.points(random.uniform(-20, 120, (30, 2))), random.uniform(1, 25, 30), quad_segs=2
    )
    shapes = shapely.symmetric_difference(discs[:15], discs[15:])
    heights, centres = random.uniform(1, 9, 15), grid.centres(*grid.window.indexes())
    holds = [shapely.contains_xy(shape, *centres) for shape in shapes]
    expected = np.max(holds * heights[:, None, None], axis=0)
    for tile in (1000, 7):
        np.testing.assert_array_equal(covered(shapes, grid, heights, tile), expected)


@pytest.mark.numpy
@pytest.mark.parametrize("seed", range(4))
def test_a_line_covers_the_cells_that_it_passes(seed):
    line = shapely.LineString(np.random.default_rng(seed).uniform(-20, 120, (8, 2)))
    x, y = GRIDS[0].centres(*GRIDS[0].window.indexes())
    expected = shapely.intersects(line, shapely.box(x - 1, y - 1.25, x + 1, y + 1.25))
    np.testing.assert_array_equal(covered([line], GRIDS[0], tile=9), expected)


@pytest.mark.parametrize(
    "ends", [[(0, -30), (30, 0)], [(0, -29), (29, 0)], [(29.5, -0.5), (0.5, -29.5)]]
)
def test_nothing_is_seen_through_a_diagonal_wall(job, ends):
    options = ScreenOptions(obstacles=[shapely.LineString(ends)], obstacle_heights=50)
    terrain = screened(Terrain.from_array(np.zeros((30, 30))), options)
    found = sight.viewshed(terrain, Observers([3, 0], [3, 9]), job=job)
    assert found[0, 0] == 2 and not np.nan_to_num(found)[np.indices((30, 30)).sum(0) > 31].any()


@pytest.mark.parametrize("output", sight.OUTPUTS)
def test_a_study_area_cuts_the_result_and_terrain_outside_it_still_blocks(job, output):
    terrain, observers = Land.wooded(3).terrain, Observers([2, 40], [2, 10], 30, 2)
    inside = np.hypot(*(np.indices((45, 70)) - np.array([20, 50])[:, None, None])) < 15
    whole = sight.viewshed(terrain, observers, output, job=job)
    found = sight.viewshed(terrain, observers, output, area=StudyArea.from_array(inside), job=job)
    np.testing.assert_array_equal(found, np.where(inside, whole, np.nan))


def test_the_index_is_screened_has_a_direction_and_gives_shares(job):
    land, cells = Land.wooded(4, (90, 90), cell=(20, 20)), (slice(30, 60, 6), slice(30, 60, 6))
    options = sight.IndexOptions(256, 500, height=25, target_height=14)
    area = StudyArea(Window(30, 30, 60, 60))

    def index(**changes):
        return sight.visibility_index(land.terrain, replace(options, **changes), area=area, job=job)

    views = np.array(
        [land.seen(r, c, 25, 14, 500) for r in range(30, 60, 6) for c in range(30, 60, 6)]
    )
    found = index()
    assert np.isnan(found[:30]).all()
    np.testing.assert_allclose(found[cells].ravel(), 400 * np.nansum(views, (1, 2)), 0.06)
    np.testing.assert_allclose(index(as_share=True)[cells].ravel(), np.nanmean(views, (1, 2)), 0.06)
    np.testing.assert_array_equal(index(sees_cell=True), index(height=14, target_height=25))


def test_the_share_is_1_on_a_plain_up_to_its_edges(job):
    options = sight.IndexOptions(16, 200, curvature=False, as_share=True)
    found = sight.visibility_index(Terrain.from_array(np.zeros((20, 30)), 10), options, job=job)
    np.testing.assert_allclose(found, 1, 1e-6)


@pytest.mark.parametrize("megahertz", [None, 900])
def test_links_give_the_height_needed_and_the_place_of_least_clearance(job, megahertz):
    land, random = Land.wooded(5, masks=False), np.random.default_rng(0)
    rows, columns = random.integers(12, 45, 30), random.integers(0, 70, 30)
    options, observer = sight.LinkOptions(megahertz), Observers(9, 20, 15, refraction=0.13)
    found = sight.links(land.terrain, observer, sight.Targets(rows, columns, 3), options, job=job)
    np.testing.assert_array_equal(found.visible, land.seen(9, 20, 15, 3)[rows, columns])
    azimuths = np.degrees(np.arctan2(20 * (columns - 20), 30 * (9 - rows))) % 360
    np.testing.assert_allclose(found.azimuths, azimuths)
    eye = land.ground[9, 20] + 15
    np.testing.assert_allclose(found.elevations.T, [[eye] * 30, land.ground[rows, columns] + 3])
    for k, end in enumerate(zip(rows, columns, strict=True)):
        (t, heights), metres = land.along((9, 20), end, eye), found.distances[k]
        base = land.ground[end] - BEND * metres**2 - eye
        zone = 0.6 * np.sqrt(299.792458 / (megahertz or np.inf) * metres * t * (1 - t))
        needed = max(np.nanmax((heights + zone) / t) - base, 0)
        assert found.heights_needed[k] == pytest.approx(needed, abs=1e-3)
        assert found.least_places[k] == pytest.approx(t[np.nanargmin(t * (base + 3) - heights)])


def test_a_link_is_mutual_if_each_end_sees_the_other_with_its_own_settings(job):
    terrain = Terrain.from_array([[0, 0, 0, 0, 0, 0, 5, 0, 0]], 10)
    columns = [0, 2, 8]
    observers = Observers(0, columns, [30, 2, 2], max_distance=[90, 90, 90], curvature=False)
    options = sight.LinkOptions(own=[0, 1, 2])
    found = sight.links(terrain, observers, sight.Targets(0, columns, 0), options, job=job)
    # The tower sees the foot of both others, and only the near one sees the tower's foot.
    assert found.visible.tolist() == [True, True, True, False, False, False]
    assert found.mutual.tolist() == [True, False, True, False, False, False]


@pytest.mark.numpy
def test_an_observer_moves_to_the_highest_cell_in_reach():
    land, random = Land.wooded(6), np.random.default_rng(1)
    rows, columns = random.integers(0, 45, 20), random.integers(0, 70, 20)
    moved = sight.relocated(land.terrain, Observers(rows, columns), 130)
    for start, end in zip(
        zip(rows, columns, strict=True), zip(moved.row, moved.column, strict=True), strict=True
    ):
        near = np.where(land.distances(*start) <= 130, land.bare, np.nan)
        assert end == np.unravel_index(np.nanargmax(near), near.shape)


@pytest.mark.numpy
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ScreenOptions(np.zeros((2, 2))), "Resample it"),
        (ScreenOptions(np.full((3, 3), -30)), "below the DEM, by about 30 m.*add"),
        (ScreenOptions(Terrain.from_array([[9]], Grid(1, 1, (50, 1, 0, 0, 0, -1)))), "outside"),
        (ScreenOptions(obstacles=[shapely.box(0, 0, 1, 1)], obstacle_heights=-1), "0 or more"),
    ],
)
def test_bad_screens_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        screened(Terrain.from_array(np.zeros((3, 3))), options)
