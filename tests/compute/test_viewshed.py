import weakref
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from gpu_geoproc.compute import Job
from gpu_geoproc.compute._visibility.terrain.patch import corridor
from gpu_geoproc.compute._visibility.viewshed.api import viewshed_tiles, visible_areas
from gpu_geoproc.compute.geodesy import LONLAT
from gpu_geoproc.compute.grid import Grid, Window
from gpu_geoproc.compute.viewshed import OUTPUTS, Coverage, Observers, Terrain, viewshed
from gpu_geoproc.runtime.errors import InputError
from tests.support import answers


def by_definition(dem, row, column, cell=(10, 10), height=1.6, refraction=0.13):
    distance = answers.grid_distances(dem.shape, row, column, *cell)
    eye = float(dem[row, column]) + height
    relative, with_sea = (
        answers.lowered(table, eye, distance**2, refraction) for table in (dem, np.nan_to_num(dem))
    )
    return answers.needed_heights(with_sea, row, column, ground=relative), relative, distance


def seen(needed, target_height=0.0):
    return np.where(np.isnan(needed), np.nan, needed <= target_height)


def awkward_dem(kind, random):
    shape = tuple(random.integers(1, 150, 2))
    dem = answers.fractal(shape[0] + 1, shape[1] + 1, 30, random.integers(99))[1:, 1:]
    if kind == "terraces":
        dem = np.round(dem / 4)
    elif kind == "noise":
        dem = random.normal(size=shape)
    elif kind == "plane":
        dem = np.fromfunction(lambda r, c: 0.3 * r - 0.7 * c + 4000, shape)
    elif kind == "spikes":
        dem = (random.random(shape) < 0.01) * 5.0
    elif kind == "voids":
        dem[random.random(shape) < 0.2] = np.nan
    return dem


@pytest.mark.parametrize("kind", ["fractal", "terraces", "noise", "plane", "spikes", "voids"])
@pytest.mark.parametrize("seed", range(5))
def test_no_cell_differs_from_the_definition(job, kind, seed):
    random = np.random.default_rng([seed, len(kind)])
    dem = awkward_dem(kind, random)
    row, column = (int(random.integers(size)) for size in dem.shape)
    dem[row, column] = np.nan_to_num(dem[row, column], nan=150)
    cell, height = random.choice([1, 20, 30, 400], 2), random.choice([0, 1.6, 40])
    refraction, lift = random.choice([0.13, 1]), random.choice([0, 0, 2])
    needed, _, _ = by_definition(dem, row, column, cell, height, refraction)

    terrain = Terrain.from_array(dem, tuple(cell))
    observer = Observers(row, column, height, lift, refraction=refraction)
    np.testing.assert_array_equal(viewshed(terrain, observer, job=job), seen(needed, lift))
    np.testing.assert_allclose(viewshed(terrain, observer, "height", job=job), needed, 1e-6, 1e-8)


@pytest.mark.parametrize(("row", "column", "height"), [(3, 5, 2), (20, 700, 30), (0, 1199, 900)])
def test_long_sight_lines(job, row, column, height):
    dem = answers.fractal(40, 1200, 60)
    needed, _, _ = by_definition(dem, row, column, height=height)
    found = viewshed(Terrain.from_array(dem, 10), Observers(row, column, height), job=job)
    np.testing.assert_array_equal(found, seen(needed))


def test_a_one_cell_wall_hides_all_behind_it_but_a_diagonal_one_leaks(job):
    dem = np.zeros((41, 41))
    dem[:, 25] = 50
    found = viewshed(Terrain.from_array(dem), Observers(20, 10), job=job)
    assert found[:, :26].all() and not found[:, 26:].any()

    dem = np.zeros((9, 9))
    dem[3, 4] = dem[4, 3] = 50
    assert viewshed(Terrain.from_array(dem), Observers(0, 0), job=job)[8, 8] == 1


def test_a_lone_peak_sees_symmetrically(job):
    dem = np.zeros((61, 61))
    dem[30, 30] = 255
    for output in OUTPUTS:
        found = viewshed(Terrain.from_array(dem, 3000), Observers(30, 30), output, job=job)
        np.testing.assert_array_equal(found, np.rot90(found))
        np.testing.assert_array_equal(found, found[::-1])


@pytest.mark.parametrize("refraction", [0, 0.13, 0.25])
def test_the_sea_horizon_lies_where_the_formula_puts_it(job, refraction):
    observer = Observers(1, 0, height=20, refraction=refraction)
    found = viewshed(Terrain.from_array(np.zeros((3, 2500)), 10), observer, job=job)
    horizon = np.sqrt(2 * answers.MEAN_RADIUS * 20 / (1 - refraction))
    assert np.flatnonzero(found[1]).max() * 10 == pytest.approx(horizon, abs=15)


def test_raising_the_observer_never_hides_a_cell(job):
    terrain = Terrain.from_array(answers.fractal(90, 70, 40), 25)
    views = [viewshed(terrain, Observers(30, 40, height), job=job) for height in (0, 1, 10, 100)]
    assert (np.diff(views, axis=0) >= 0).all() and views[0].sum() < views[-1].sum()
    assert viewshed(terrain, Observers(30, 40), "height", job=job).min() == 0


def many_observers():
    random, count = np.random.default_rng(3), 40
    return {
        "row": random.integers(0, 70, count),
        "column": random.integers(0, 90, count),
        "height": random.uniform(1, 30, count),
        "target_height": random.choice([0, 3], count),
        "min_distance": random.choice([0, 0, 60], count),
        "max_distance": random.choice([100, 300, 450], count),
        "azimuth_start": random.choice([0, 45, 300], count),
        "azimuth_end": random.choice([360, 90, 200], count),
        "angle_min": random.choice([-90, -8], count),
        "angle_max": random.choice([90, 3], count),
    }


def expected_outputs(dem, settings):
    layers = {output: [] for output in OUTPUTS}
    rows, columns = np.indices(dem.shape)
    for values in zip(*settings.values(), strict=True):
        row, column, height, lift, near, far, start, end, low, high = values
        needed, relative, distance = by_definition(dem, row, column, (10, 15), height)
        azimuth = np.degrees(np.arctan2((columns - column) * 10, (row - rows) * 15))
        sector = (azimuth - start + 1e-9) % 360 <= ((end - start) % 360 or 360) + 2e-9
        covered = (
            (near <= distance) & (distance <= far) & (sector | (distance == 0)) & ~np.isnan(dem)
        )
        angle = np.degrees(np.arctan2(relative + lift, distance))
        visible = covered & (needed <= lift) & ((low <= angle) & (angle <= high) | (distance == 0))
        ring = np.maximum(np.maximum(abs(rows - row), abs(columns - column)), 1)
        outward = [
            axis + 1 + (np.sign(axis - at) * np.floor(abs(axis - at) / ring + 0.5)).astype(int)
            for axis, at in ((rows, row), (columns, column))
        ]
        edge = visible & np.pad(covered & (needed > lift), 1)[tuple(outward)]
        layers["count"].append(np.where(covered, visible, np.nan))
        layers["angle"].append(np.where(visible, angle, np.nan))
        layers["height"].append(np.where(covered, needed, np.nan))
        layers["horizon"].append(np.where(covered, edge, np.nan))
        layers["nearest"].append(np.where(visible, distance, np.inf))
    nobody = np.isnan(layers["count"]).all(axis=0)
    return np.nansum(layers["count"], axis=(1, 2)) * 150, {
        "count": np.where(nobody, np.nan, np.nansum(layers["count"], axis=0)),
        "angle": np.fmax.reduce(layers["angle"]),
        "height": np.fmin.reduce(layers["height"]),
        "horizon": np.fmax.reduce(layers["horizon"]),
        "nearest": np.where(
            np.isinf(layers["nearest"]).all(axis=0), np.nan, np.argmin(layers["nearest"], axis=0)
        ),
    }


@pytest.fixture(scope="module")
def crowd():
    dem, settings = answers.fractal(70, 90, 15), many_observers()
    dem[10:14, 20:60] = np.nan
    dem[settings["row"], settings["column"]] = 75
    return (
        Terrain.from_array(dem, (10, 15)),
        Observers(**settings),
        *expected_outputs(dem, settings),
    )


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("memory_mb", [500, 0.04])
def test_every_output_of_many_observers_with_their_own_limits(backend, crowd, output, memory_mb):
    terrain, observers, areas, expected = crowd
    found = viewshed(terrain, observers, output, job=Job(backend, memory_mb=memory_mb))
    np.testing.assert_allclose(found, expected[output], 1e-6, 1e-8)

    coverage = Coverage(terrain, observers)
    list(coverage.tiles(output, with_areas=True, job=Job(backend, memory_mb=memory_mb)))
    np.testing.assert_allclose(coverage.areas, areas)
    np.testing.assert_allclose(visible_areas(coverage, Job(backend, memory_mb=memory_mb)), areas)


@pytest.mark.parametrize("output", ["count", "horizon"])
@pytest.mark.long
def test_a_dem_over_the_budget_is_held_in_parts_with_the_same_result(backend, output):
    whole, held, peaks = Terrain.from_array(answers.fractal(700, 900, 80), 10), [], []

    def fill(parts):
        for window, heights in parts:
            heights[:] = whole.read(window)
        heights = parts[0][1]
        held.append(weakref.ref(heights if heights.base is None else heights.base))
        peaks.append(sum(patch.nbytes for kept in held if (patch := kept()) is not None))

    observer, job = Observers(40, 870, 300), Job(backend, threads=2, memory_mb=2)
    expected = viewshed(whole, observer, output, job=Job(backend))
    found = viewshed(replace(whole, fill=fill), observer, output, job=job)
    np.testing.assert_array_equal(found, expected)
    assert 0.1 * job.memory < max(peaks) < 0.65 * job.memory < 700 * 900 * whole.dtype.itemsize


class PlannedForGpu(Job):
    """What the CPU is left with when a GPU fails in mid-job."""

    def choose_backend(self, *_, **__):
        self.on_gpu = True

    def executor(self, work):
        return Job("cpu").executor(work)


@pytest.mark.parametrize("memory_mb", [0.1, 0.04])
@pytest.mark.parametrize("output", OUTPUTS)
def test_the_cpu_can_finish_a_gpus_plan(crowd, output, memory_mb):
    terrain, observers, *_ = crowd
    found = viewshed(terrain, observers, output, job=PlannedForGpu(memory_mb=memory_mb))
    np.testing.assert_allclose(found, viewshed(terrain, observers, output, job=Job("cpu")), 1e-6)


@pytest.mark.parametrize("most_cells", [2**24, 2**26], ids=["short bands", "tall bands"])
@pytest.mark.parametrize("seed", range(10))
def test_a_corridor_holds_every_sight_line(seed, most_cells):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 3000, (2, 2))
    corners[seed % 2, 0] += 9000
    corners[seed // 2 % 2, 1] += 9000
    first, second = (Window(*c, *c + random.integers(1, 300, 2)) for c in corners.tolist())
    bands = corridor(first, second, most_cells)
    assert len(bands) > 1 and sum(band.cells for band in bands) <= most_cells
    spans = np.repeat([(b.left, b.right) for b in bands], [b.shape[0] for b in bands], axis=0)
    starts, ends = (
        np.array(list(product((w.top, w.bottom - 1), (w.left, w.right - 1))))
        for w in (first, second)
    )
    along = np.linspace(0, 1, 40_000)[:, None, None, None]
    rows, columns = (starts[:, None] + along * (ends - starts[:, None])).reshape(-1, 2).T
    for row in (np.floor(rows), np.ceil(rows)):
        left, right = spans[row.astype(int) - bands[0].top].T
        assert (left <= np.floor(columns)).all() and (np.ceil(columns) < right).all()


def test_only_the_window_in_range_is_read_and_returned(job):
    whole, windows = Terrain.from_array(np.zeros((500, 500)), 10), []
    terrain = Terrain(
        whole.grid, whole.ground, lambda w: windows.append(w) or whole.read(w), whole.dtype
    )
    [(window, tile)] = Coverage(terrain, Observers(100, 200, max_distance=300)).tiles(job=job)
    assert (window.top, window.left, tile.shape) == (70, 170, (61, 61))
    assert max(window.cells for window in windows) == 61 * 61


def test_the_terrain_between_distant_observers_is_not_read(job):
    whole, windows = Terrain.from_array(np.broadcast_to(np.float32(0), (3000, 4000)), 10), []
    terrain = replace(whole, read=lambda window: windows.append(window) or whole.read(window))
    observers = Observers([50, 2900], [60, 3900], max_distance=300)
    seen = sum(np.nansum(tile) for _, tile in Coverage(terrain, observers).tiles(job=job))
    assert seen == 2 * (answers.grid_distances((61, 61), 30, 30, 10, 10) <= 300).sum()
    assert sum(window.cells for window in windows) < 3 * 61 * 61


def test_counts_do_not_overflow(job):
    observers = Observers(np.zeros(300, int), 0)
    assert viewshed(Terrain.from_array(np.zeros((2, 3))), observers, job=job).min() == 300


@pytest.mark.parametrize(("top", "step"), [(60.1, -0.002), (-45.1, 0.002)])
@pytest.mark.parametrize(("start", "end"), [(0, 360), (80, 200), (270, 90)])
def test_a_dem_in_degrees_is_measured_on_the_ground(job, top, step, start, end):
    dem, grid = answers.fractal(100, 140, 25), Grid(100, 140, (10, 0.003, 0, top, 0, step))
    lon, lat = np.broadcast_arrays(*grid.centres(*grid.window.indexes()))
    here = np.full_like(lon, lon[50, 60]), np.full_like(lat, lat[50, 60])
    azimuth, _, distance = answers.WGS84.inv(*here, lon, lat)
    relative = answers.lowered(dem, float(dem[50, 60]) + 40, distance**2)
    expected = seen(answers.needed_heights(relative, 50, 60))
    outside = ((azimuth - start + 1e-9) % 360 > ((end - start) % 360 or 360)) & (distance > 0)
    expected[(distance > 9000) | outside] = np.nan

    observer = Observers(50, 60, 40, max_distance=9000, azimuth_start=start, azimuth_end=end)
    found = viewshed(Terrain.from_array(dem, grid, frame=LONLAT), observer, job=job)
    np.testing.assert_array_equal(found, expected)


def test_ground_distances_match_the_geodesic_far_out():
    from gpu_geoproc.compute._visibility.core.observers import make_viewpoints

    grid = Grid(61, 81, (0, 0.1, 0, 48, 0, -0.1))
    terrain = Terrain.from_array(np.zeros((61, 81)), grid, frame=LONLAT)
    eye = make_viewpoints(Observers(30, 40), terrain)[0][0]
    found = np.sqrt(terrain.ground.squared_distances(eye, *grid.window.indexes()))
    lonlat = np.stack(np.broadcast_arrays(*grid.centres(*grid.window.indexes())), axis=-1)
    expected = answers.distances(lonlat[30, 40:41], lonlat.reshape(-1, 2), "geodesic")[0]
    assert np.abs(found.ravel() - expected)[expected < 300e3].max() < 0.02


def test_observers_outside_or_on_a_void_are_flagged():
    terrain = Terrain.from_array([[0, np.nan, 0]])
    coverage = Coverage(terrain, Observers(0, [0, 1, 7]))
    assert coverage.on_void.tolist() == [False, True, False]
    assert coverage.outside.tolist() == [False, False, True]
    with pytest.raises(InputError, match="1 outside it, 1 on cells without data"):
        Coverage(terrain, Observers(0, [1, 7]))


def test_an_absolute_elevation_replaces_ground_and_height(job):
    terrain = Terrain.from_array([[0, 10, 0, 0]])
    assert viewshed(terrain, Observers(0, 0, elevation=15.1), job=job).tolist() == [[1, 1, 0, 1]]


@pytest.mark.parametrize(
    "wrong",
    [{"height": -1}, {"refraction": 2}, {"min_distance": 5, "max_distance": 1}, {"angle_max": 91}],
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(InputError, match="An observer's"):
        Coverage(Terrain.from_array([[0]]), Observers(0, 0, **wrong))


@pytest.mark.parametrize(
    "backend", ["launchers", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize(
    ("output", "count", "devices", "dtype"),
    [
        ("count", 254, [0], "u1"),
        ("count", 255, [0], "f4"),
        ("count", 254, [0, 0], "f4"),  # The slots' bytes are added up.
        ("horizon", 300, [0], "u1"),
        ("angle", 2, [0], "f4"),
    ],
)
def test_tiles_of_bytes_hold_what_those_of_floats_do(backend, output, count, devices, dtype):
    random = np.random.default_rng(0)
    dem = random.normal(0, 5, (40, 50))
    dem[:5, :5] = np.nan
    terrain, observers = (
        Terrain.from_array(dem, 10),
        Observers(*random.integers(5, 40, (2, count)), 200),
    )
    expected = viewshed(terrain, observers, output, job=Job("numpy"))
    assert output != "count" or np.nanmax(expected) == count
    job = Job(backend, devices=devices, threads=len(devices))
    [tile] = viewshed_tiles(Coverage(terrain, observers), output, job, takes_bytes=True)
    found = tile.values
    assert found.dtype == dtype
    np.testing.assert_allclose(
        found, np.nan_to_num(expected, nan=255) if dtype == "u1" else expected, 1e-6
    )
