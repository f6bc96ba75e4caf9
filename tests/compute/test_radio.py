"""Path loss, coverage and siting by signal, against the published equations."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic

from gpu_geoproc.compute import Job, geodesy, radio, viewshed
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.radio import Antennas, PathOptions, RadioOptions, Transmitters
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers, radio_answers, sight_answers
from tests.support.sight_answers import Land

DB = 0.01
LAND = Land.wooded(1, (30, 60), cell=(60, 90))
PLAIN = viewshed.Terrain.from_array(np.zeros((41, 41)), 100)


def test_free_space_and_a_knife_edge_have_their_textbook_values():
    high = radio.path_loss([0, 500, 1000], 0, PathOptions(1000, 500, 500))
    assert (high.total, high.diffraction) == (pytest.approx(92.45), 0)
    # An edge that just touches the line loses 6 dB, to which (21) adds its share of 10.
    edge = radio.path_loss([0, 500, 1000], [0, 500, 0], PathOptions(1000, 500, 500, refraction=1))
    assert edge.bullington == pytest.approx(6.03 + (1 - np.exp(-6.03 / 6)) * 10.02, abs=0.01)


@pytest.mark.parametrize("seed", range(40))
def test_a_profile_follows_the_equations_and_is_the_same_from_either_end(seed):
    random = np.random.default_rng(seed)
    count, polarization = random.integers(2, 60), ("vertical", "horizontal")[seed % 2]
    x = np.cumsum(random.uniform(0.2, 1, count)) * 10 ** random.uniform(1, 3.5)
    h = np.cumsum(random.normal(0, 10 ** random.uniform(-1, 1.5), count))
    clutter = random.choice([0, 0, 15], count)
    mhz, *heights = 10 ** random.uniform([1.5, 0, 0], [4.6, 3, 2])
    there = radio.path_loss(x, h, PathOptions(mhz, *heights, 0.3, polarization), clutter)
    expected = radio_answers.diffraction(
        (x - x[0]) / 1000, h, h + clutter, *heights, mhz, 0.3, polarization == "vertical"
    )
    assert there.diffraction == pytest.approx(expected, abs=1e-6)
    options = PathOptions(mhz, *heights[::-1], 0.3, polarization)
    back = radio.path_loss(-x[::-1], h[::-1], options, clutter[::-1])
    assert back.total == pytest.approx(there.total, abs=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("has_screens", [False, True])
def test_every_cell_has_the_level_of_its_own_profile(job, dtype, has_screens):
    bare = (LAND.bare + 3000.123).astype(dtype)
    land = replace(LAND, bare=bare, tops=bare + has_screens * (LAND.tops - LAND.bare))
    terrain = land.terrain if has_screens else viewshed.Terrain.from_array(bare, land.cell)
    antennas = Antennas(800, 40, 15, 3, azimuth=100, beamwidth=65, tilt=4, vertical_beamwidth=12)
    options = RadioOptions(receiver_gain=2, max_distance=2500)
    found, servers = radio.coverage(terrain, Transmitters(12, 33, antennas), options, job=job)
    expected = radio_answers.levels(land, (12, 33), 800, 54, 2500, aim=(100, 65), tilt=(4, 12))
    np.testing.assert_allclose(found, expected, atol=DB / 5, rtol=0)
    np.testing.assert_array_equal(servers, np.where(np.isnan(expected), -1, 0))


def harsh_scene(seed):
    """Long paths, cliffs, plains and plateaus, with every end of the model's range."""
    random = np.random.default_rng(seed)
    shape = [(50, 70), (3, 700), (700, 3), (1, 300)][seed % 4]
    heights = [
        answers.fractal(max(shape[0], 8), shape[1], random.choice([1, 20, 300]), seed)[: shape[0]],
        np.zeros(shape),
        random.normal(0, random.choice([0.1, 5]), shape),
        random.integers(0, 3, shape),
    ][random.integers(4)]
    heights = (heights + random.choice([0, 400, 5000])).astype(random.choice(["f4", "f8"]))
    heights[random.random(shape) < random.choice([0, 0, 0.003, 0.3])] = np.nan
    row, column = random.integers(0, shape)
    heights[row, column] = np.nanmean(heights)
    terrain = viewshed.Terrain.from_array(heights, random.choice([0.5, 10, 90, 900]))
    if random.random() < 0.3:
        tops = np.nan_to_num(heights) + 15.3 * (random.random(shape) < 0.05)
        terrain = viewshed.screened(terrain, viewshed.ScreenOptions(tops, mask_obstacles=False))
    antennas = Antennas(random.choice([30, 100, 450, 2000, 6000, 50_000]), 40)
    if seed % 3:
        beams = random.choice([0.05, 1, 8], 2)
        antennas = replace(antennas, tilt=random.uniform(-2, 4, 2), vertical_beamwidth=beams)
    options = RadioOptions(
        random.choice([0, 0.2, 1.5, 10, 1000]),
        refraction=random.choice([0.25, 0, 1, -2]),
        polarization=random.choice(["vertical", "horizontal"]),
    )
    return terrain, Transmitters(row, column, antennas, random.choice([0, 1, 30, 3000])), options


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.long) for n in range(12, 32))]
)
@pytest.mark.parametrize(
    "backend", ["cpu", "launchers", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_the_kernels_agree_with_the_model_in_harsh_scenes(job, seed):
    found, expected = (radio.coverage(*harsh_scene(seed), job=j)[0] for j in (job, Job("numpy")))
    np.testing.assert_allclose(found, expected, atol=DB, rtol=0)


def test_the_kernels_agree_with_the_public_function(job):
    heights = answers.fractal(8, 900, 40)[:1].astype("f4")
    terrain = viewshed.Terrain.from_array(heights, 75)
    found = radio.coverage(terrain, Transmitters(0, 0, Antennas(160, 0)), job=job)[0]
    for n in range(2, 900, 13):
        loss = radio.path_loss(75 * np.arange(n), heights[0, :n], PathOptions(160))
        assert -found[0, n - 1] == pytest.approx(loss.total, abs=DB / 5)


def test_a_level_beside_a_jump_in_the_formulas_is_on_its_right_side(job):
    """The height gain of (34) jumps by 0.017 dB."""
    terrain, x = viewshed.Terrain.from_array(np.zeros((1, 60), "f4"), 1000), 1000 * np.arange(60)
    a = 6371 / 0.75
    jump = 2 / 0.9575 / np.cbrt(4 / a) * (1 + 5.8 * 0.036**2 / 21 / np.cbrt(2 * a) ** 2)
    heights = jump - 1e-7, jump + 1e-7

    def loss(height):
        return radio.path_loss(x, 0, PathOptions(2000, 30, height, polarization="horizontal")).total

    assert abs(loss(heights[0]) - loss(heights[1])) > DB
    for height in heights:
        options = RadioOptions(height, polarization="horizontal")
        found = radio.coverage(terrain, Transmitters(0, 0, Antennas(2000, 0)), options, job=job)[0]
        assert -found[0, -1] == pytest.approx(loss(height), abs=DB / 10)


def test_three_sectors_share_the_ground_by_their_azimuths(job):
    antennas = Antennas(900, 43, azimuth=[240, 0, 120], beamwidth=65)
    levels, servers = radio.coverage(PLAIN, Transmitters(20, 20, antennas), job=job)
    rows, columns = np.indices(levels.shape) - 20
    azimuths = np.degrees(np.arctan2(columns, -rows))
    expected = ((azimuths + 60) // 120 + 1) % 3
    expected[20:, 20] = 0  # Due south two tie, and under the mast all three.
    np.testing.assert_array_equal(servers, expected)
    assert levels[0, 20] - levels[40, 20] == pytest.approx(12 * (60 / 65) ** 2, abs=1e-3)


def test_a_pattern_loses_3_db_at_half_its_beamwidth_and_30_at_most(job):
    def levels(**aim):
        return radio.coverage(PLAIN, Transmitters(20, 20, Antennas(900, 43, **aim)), job=job)[0]

    lost = levels() - levels(azimuth=0, beamwidth=90)
    assert lost[[0, 0, 40], [20, 40, 20]] == pytest.approx([0, 3, 30], abs=1e-3)
    np.testing.assert_array_equal(levels(azimuth=70), levels())
    np.testing.assert_array_equal(levels(beamwidth=70, tilt=5), levels())


def test_behind_a_ridge_the_vertical_pattern_is_read_towards_its_crest(job):
    heights = np.zeros((1, 101))
    heights[0, 30] = 250
    terrain, tilted = viewshed.Terrain.from_array(heights, 30), {"tilt": 3, "vertical_beamwidth": 8}
    plain, aimed = (Transmitters(0, 0, Antennas(900, 43, **aim)) for aim in ({}, tilted))
    lost = radio.coverage(terrain, plain, job=job)[0] - radio.coverage(terrain, aimed, job=job)[0]
    before = 12 * ((np.degrees(np.arctan(28.5 / 300)) - 3) / 8) ** 2
    assert lost[0, [10, 100]] == pytest.approx([before, 30], abs=DB)
    found = radio.at_points(terrain, aimed, 0, [10, 100], job=job)
    assert found.pattern == pytest.approx([before, 30], abs=DB)


def test_behind_a_ridge_the_sector_that_aims_at_its_crest_serves(job):
    heights = np.zeros((1, 101))
    heights[0, 30] = 250
    given = Transmitters(0, 0, Antennas(900, 43, tilt=[3, -13], vertical_beamwidth=8))
    servers = radio.coverage(viewshed.Terrain.from_array(heights, 30), given, job=job)[1]
    assert servers[0, [10, 100]].tolist() == [0, 1]


def network(seed, count=7):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(10, [[30], [48]], (2, count)).repeat(2, axis=1)
    mhz, dbm, azimuths = random.uniform([[400], [30], [0]], [[900], [45], [360]], (3, 2 * count))
    mhz[1::4] = mhz[::4]
    return rows, columns, mhz, dbm, azimuths


@pytest.mark.parametrize("memory_mb", [0.02, 100])
def test_the_best_server_is_the_strongest_alone_however_the_job_is_cut(backend, memory_mb):
    rows, columns, mhz, dbm, azimuths = network(0)
    options = RadioOptions(max_distance=1500, threshold_dbm=-70)

    def cover(k, job):
        antennas = Antennas(mhz[k], dbm[k], azimuth=azimuths[k], beamwidth=90)
        return radio.coverage(
            LAND.terrain, Transmitters(rows[k], columns[k], antennas), options, job=job
        )

    levels, servers = cover(slice(None), Job(backend, memory_mb=memory_mb))
    alone = np.array([cover(k, Job(backend))[0] for k in range(len(rows))])
    np.testing.assert_allclose(levels, np.fmax.reduce(alone), atol=1e-4, rtol=0)
    best = np.nan_to_num(alone, nan=-np.inf).argmax(axis=0)
    np.testing.assert_array_equal(servers, np.where(levels >= -70, best, -1))
    assert len(np.unique(servers)) > 8 and (levels < -70).any()


def test_sectors_of_one_mast_height_and_frequency_share_their_paths():
    from gpu_geoproc.compute._visibility.radio.api import RadioNetwork

    antennas = Antennas([900, 900, 900, 1800, 900, 900], 43, azimuth=np.arange(6), beamwidth=60)
    given = Transmitters([5, 5.2, 5, 5, 5, 6], 5, antennas, [30, 30, 30, 30, 40, 30])
    assert len(RadioNetwork(PLAIN, given, RadioOptions()).masts) == 4


def test_the_first_of_equal_masts_wins_and_one_off_the_dem_keeps_its_number(job):
    given = Transmitters([-900, 20, 20], [0, 30, 10], Antennas(900, 43))
    servers = radio.coverage(PLAIN, given, job=job)[1]
    assert (servers[:, 20:] == 1).all() and (servers[:, :20] == 2).all()


def test_on_a_dem_in_degrees_distances_and_azimuths_are_the_geodesics(job):
    grid = Grid(*LAND.bare.shape, (10, 0.002, 0, 61, 0, -0.001))
    land = replace(LAND, tops=LAND.bare)
    terrain = viewshed.Terrain.from_array(land.bare, grid, frame=geodesy.LONLAT)
    given = Transmitters(20, 8, Antennas(450, 40, azimuth=60, beamwidth=40))
    found = radio.coverage(terrain, given, job=job)[0]
    for cell in (0, 0), (0, 59), (29, 59), (3, 30), (21, 9):
        places = [grid.centres(*np.array(end))[::-1] for end in ((20, 8), cell)]
        line = Geodesic.WGS84.Inverse(*places[0], *places[1])
        true = {"metres": line["s12"], "bearing": line["azi1"], "aim": (60, 40)}
        expected = radio_answers.level(land, (20, 8), cell, 450, 40, **true)
        assert found[cell] == pytest.approx(expected, abs=DB / 5)


def test_receivers_have_their_cells_levels_and_the_terms_add_up(job):
    rows, columns, mhz, dbm, azimuths = network(1)
    given = Transmitters(rows, columns, Antennas(mhz, dbm, azimuth=azimuths, beamwidth=90))
    options = RadioOptions(max_distance=1400)
    # A receiver gets its level under a screen too.
    levels, servers = radio.coverage(replace(LAND, masks=False).terrain, given, options, job=job)
    cells = np.random.default_rng(0).integers(0, [[30], [60]], (2, 120))
    found = radio.at_points(LAND.terrain, given, *np.c_[cells + 0.3, [-5, 3]], options, job=job)
    np.testing.assert_allclose(found.levels, [*levels[tuple(cells)], np.nan], atol=DB / 5, rtol=0)
    np.testing.assert_array_equal(found.servers, [*servers[tuple(cells)], -1])
    for k in np.flatnonzero(found.servers >= 0):
        own = found.servers[k]
        ends = (rows[own], columns[own]), cells[:, k]
        terms = found.free_space[k], found.diffraction[k], found.over_void[k]
        assert terms == pytest.approx(radio_answers.losses(LAND, *ends, 30, 1.5, mhz[own]))
        assert found.levels[k] == pytest.approx(dbm[own] - found.pattern[k] - sum(terms[:2]))
    assert (~LAND.has_target(1.5)[tuple(cells)] & (found.servers[:-1] >= 0)).any()
    nobody = radio.at_points(LAND.terrain, given, [], [], options, job=job)
    assert nobody.levels.shape == (0,)


@pytest.mark.parametrize("snap", [True, False])
def test_links_have_their_paths_losses(job, snap):
    random = np.random.default_rng(0)
    starts, ends = random.uniform([10, 0], [29, 59], (4, 2)), random.uniform(0, [29, 49], (25, 2))
    ends[0], ends[1] = starts[0], starts[0] + 0.3
    mhz = [150, 5800, np.nan, 60_000]
    found = viewshed.links(
        LAND.terrain,
        viewshed.Observers(*starts.T, 20, refraction=0.3),
        viewshed.Targets(*ends.T, 4),
        viewshed.LinkOptions(mhz, snap, polarization="horizontal"),
        job=job,
    )
    assert len(found.diffraction) == 100 and np.isnan(found.free_space[50:]).all()
    for k in range(50):
        expected = radio_answers.losses(
            LAND, *found.ends[k], 20, 4, mhz[k // 25], refraction=0.3, is_vertical=False
        )
        assert (found.free_space[k], found.diffraction[k]) == pytest.approx(expected[:2], abs=1e-5)


def test_a_link_to_the_ground_has_a_loss_even_from_over_a_void(job):
    observers = viewshed.Observers([6, 15], [51, 40], elevation=2000, curvature=False)
    options = viewshed.LinkOptions(900)
    found = viewshed.links(LAND.terrain, observers, viewshed.Targets(20, 3), options, job=job)
    assert np.isfinite(found.free_space).all()
    assert (found.diffraction >= 0).all()


@pytest.mark.parametrize("memory_mb", [0.05, 100])
def test_siting_by_signal_is_the_greedy_choice_over_levels(backend, memory_mb):
    rows, columns, mhz, dbm, azimuths = network(2, 5)
    antennas = Antennas(mhz, dbm, azimuth=azimuths, beamwidth=120)
    observers = viewshed.Observers(rows, columns, 30, 1.5, max_distance=1500, refraction=0.25)
    options = viewshed.SitingOptions(
        4,
        existing=replace(observers, row=rows[9], column=columns[9]),
        signal=radio.SignalOptions(-75, antennas),
    )
    candidates = replace(observers, row=rows[:9], column=columns[:9])
    job = Job(backend, memory_mb=memory_mb)
    found = viewshed.siting(LAND.terrain, candidates, options, job=job)

    def served(k):
        own = Antennas(mhz[k], dbm[k], azimuth=azimuths[k], beamwidth=120)
        given, reach = Transmitters(rows[k], columns[k], own), RadioOptions(max_distance=1500)
        return radio.coverage(LAND.terrain, given, reach, job=Job("numpy"))[0] >= -75

    *each, existing = map(served, range(10))
    chosen, gains = sight_answers.greedy(each, np.full(existing.shape, 5400), existing, 4)
    assert found.candidates.tolist() == chosen and found.added == pytest.approx(gains)


@pytest.mark.parametrize(
    ("antennas", "message"),
    [
        (Antennas(2.4, 20), "2.4 MHz.*5800 for 5.8 GHz"),
        (Antennas(np.nan, 20), "frequency is nan"),
        (Antennas(900, 100), "If it is watts, give 50 dBm"),
        (Antennas(900, np.ma.masked), "power_dbm is nan"),
        (Antennas(900, 40, losses_db=-3), "losses_db is -3. Give from 0"),
        (Antennas(900, 40, beamwidth=0), "beamwidth is 0"),
        (Antennas(900, [40, 41, 42]), "one for each transmitter"),
    ],
)
def test_a_wrong_antenna_is_refused(antennas, message):
    with pytest.raises(InputError, match=message):
        radio.coverage(PLAIN, Transmitters([1, 2], 3, antennas))


def test_a_wrong_profile_is_refused():
    for given, message in (
        (([0, 5, 5], 0), "each greater than the last"),
        (([0], 0), "two or more"),
        (([0, 5], [1, np.nan]), "must be finite"),
        (([0, 5], [1, 2, 3]), "one number or 2"),
    ):
        with pytest.raises(InputError, match=message):
            radio.path_loss(*given, PathOptions(900))
    with pytest.raises(InputError, match=r"refraction is 1\.33"):
        PathOptions(900, refraction=1.33)


@pytest.mark.long
def test_the_memory_budget_holds():
    from gpu_geoproc.compute._visibility.radio.api import RadioNetwork

    terrain = viewshed.Terrain.from_array(answers.fractal(1500, 1500).astype("f4"), 10)
    given, job = Transmitters([700, 20], 700, Antennas(900, 43)), Job("cpu", memory_mb=12)
    tracemalloc.start()
    try:
        tiles = RadioNetwork(terrain, given, RadioOptions()).tiles(job=job)
        cells = sum(np.count_nonzero(tile.levels < 0) for tile in tiles)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cells == 1500**2 and peak <= job.memory
