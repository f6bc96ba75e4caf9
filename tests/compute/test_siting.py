from functools import cache

import numpy as np
import pytest

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._visibility.siting.greedy import choose
from gpu_geoproc.compute.viewshed import (
    DemandPoints,
    IndexOptions,
    Observers,
    SitingOptions,
    StudyArea,
    Terrain,
    shortlist,
    siting,
    visibility_index,
)
from gpu_geoproc.runtime.errors import InputError
from tests.support.sight_answers import Land, greedy

LAND = Land.wooded(8, (60, 90))
RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = RANDOM.integers(10, 60, 80), RANDOM.integers(0, 90, 80)
ROWS[70:], COLUMNS[70:] = ROWS[:10], COLUMNS[:10]  # Ties.
CANDIDATES = Observers(ROWS, COLUMNS, 15, 2, max_distance=300)


@cache
def sights():
    return [LAND.seen(*cell, 15, 2, 300) == 1 for cell in zip(ROWS, COLUMNS, strict=True)]


@pytest.mark.parametrize("memory_mb", [500, 0.06])
@pytest.mark.parametrize("count", [7, None])
def test_the_ground_is_covered_as_by_brute_force(backend, count, memory_mb):
    job = Job(backend, memory_mb=memory_mb)
    found = siting(LAND.terrain, CANDIDATES, SitingOptions(count), job=job)
    weights = 600.0 * ~np.isnan(LAND.bare)
    chosen, gains = greedy(sights(), weights, weights < 0, count or 99)
    assert (found.candidates.tolist(), found.added.tolist()) == (chosen, gains)
    np.testing.assert_allclose(found.shares, np.cumsum(gains) / weights.sum())
    assert found.out_of_sight == weights[~np.any(sights(), axis=0)].sum()


def test_targets_on_top_stand_on_the_screens_and_eyes_on_the_ground(job):
    canopy = Land(LAND.blocking + 0 * LAND.bare, LAND.blocking)
    eyes = 15 + LAND.ground[ROWS, COLUMNS] - LAND.blocking[ROWS, COLUMNS]
    views = [canopy.seen(*eye, 2, 300) == 1 for eye in zip(ROWS, COLUMNS, eyes, strict=True)]
    found = siting(LAND.terrain, CANDIDATES, SitingOptions(7, target_on_top=True), job=job)
    weights = 600.0 * ~np.isnan(LAND.bare)
    assert (found.candidates.tolist(), found.added.tolist()) == greedy(
        views, weights, weights < 0, 7
    )

    cells = shortlist(LAND.terrain, IndexOptions(8, 300, 5), 100, target_on_top=True, job=job)
    assert len(cells[0]) > 50 and LAND.has_target(5)[cells].all()


@pytest.mark.parametrize("memory_mb", [500, 0.06])
def test_weighted_points_with_existing_observers_and_a_study_area(backend, memory_mb):
    random = np.random.default_rng(1)
    rows, columns, people = (random.integers(0, most, 400) for most in (60, 90, 5))
    inside = np.indices((60, 90)).sum(axis=0) > 30
    np.add.at(weights := np.zeros((60, 90)), (rows, columns), people)
    weights *= inside & ~np.isnan(LAND.bare)
    covered = LAND.seen(30, 45, 40, 2, 500) == 1
    existing = Observers(30, 45, 40, 2, max_distance=500)
    options = SitingOptions(None, 0.6, DemandPoints(rows, columns, people), existing)
    job, area = Job(backend, memory_mb=memory_mb), StudyArea.from_array(inside)
    found = siting(LAND.terrain, CANDIDATES, options, area=area, job=job)

    chosen, gains = greedy(sights(), weights, covered, 99)
    count = np.argmax(weights[covered].sum() + np.cumsum(gains) >= 0.6 * weights.sum()) + 1
    assert count > 3 and (found.total, found.at_start) == (weights.sum(), weights[covered].sum())
    assert (found.candidates.tolist(), found.added.tolist()) == (chosen[:count], gains[:count])
    unseen = ~np.any([covered, *sights()], axis=0) & inside & ~np.isnan(LAND.bare)
    np.testing.assert_array_equal(found.unseen_points, unseen[rows, columns])


@pytest.mark.numpy
@pytest.mark.parametrize("seed", range(12))
def test_taking_many_at_once_gives_the_plain_greedy_order(seed):
    random = np.random.default_rng(seed)
    corners, side = random.integers(0, 50, (300, 2)), int(random.integers(2, 9))
    tables = np.zeros((300, 60, 60), bool)
    for table, (top, left) in zip(tables, corners, strict=True):
        table[top : top + side, left : left + side] = random.random((side, side)) < 0.6

    def gains_of(taken, asked):
        return (tables[asked] & ~tables[taken].any(axis=0)).sum(axis=(1, 2))

    count = int(random.integers(1, 80))
    found = choose(np.hstack([corners, corners + side]), gains_of, count, 10**9, Job())
    expected = greedy(tables, np.ones((60, 60), int), np.zeros((60, 60), bool), count)
    assert [part.tolist() for part in found] == list(expected)


@pytest.mark.numpy
def test_the_heights_of_cells_in_every_block_of_a_wide_dem():
    dem = np.random.default_rng(0).random((20, 16_000))
    rows, columns = np.arange(0, 16_000, 7) % 20, np.arange(0, 16_000, 7)
    np.testing.assert_array_equal(
        Terrain.from_array(dem).heights_at(rows, columns), dem[rows, columns]
    )


def test_the_shortlist_has_the_cell_of_each_block_that_sees_most(job):
    terrain, options = Terrain.from_array(LAND.bare, 20), IndexOptions(16, 400, 10)
    index = visibility_index(terrain, options, job=job)
    rows, columns = shortlist(terrain, options, 1, job=job)
    best = np.nanmax(index.reshape(6, 10, 9, 10), axis=(1, 3))
    np.testing.assert_array_equal(index[rows, columns], best.ravel())


def test_a_long_range_is_shortlisted_on_a_coarser_grid_and_within_the_area(job):
    rows, columns = np.indices((200, 200))
    hill = 300 * np.exp(-(np.hypot(rows - 60, columns - 140) ** 2) / 200)
    area = StudyArea.from_array(rows < columns)
    found = np.transpose(
        shortlist(Terrain.from_array(hill, 10), IndexOptions(16, height=60), 4, area=area, job=job)
    )
    assert (found[:, 0] < found[:, 1]).all() and np.hypot(*(found - [60, 140]).T).min() < 12


@pytest.mark.numpy
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"share": 90}, "0.9 for 90%"),
        ({"count": 0}, "1 or more"),
        ({"demand": DemandPoints(1, 1, -2)}, "0 or more"),
        ({"demand": DemandPoints(500, 1)}, "No demand point"),
    ],
)
def test_bad_options_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        siting(LAND.terrain, CANDIDATES, SitingOptions(**given))
