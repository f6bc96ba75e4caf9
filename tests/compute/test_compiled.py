"""What is particular to the CPU's compiled kernels. The other tests run on them as well."""

import tracemalloc

import numpy as np
import pytest
import shapely
from geographiclib.geodesic import Geodesic

from gpu_geoproc.compute import (
    Job,
    buffer,
    cost,
    diffusion,
    distance,
    geodesy,
    idw,
    kmeans,
    kriging,
    network,
    proximity,
    radio,
    traffic,
    viewshed,
)
from gpu_geoproc.compute._visibility.core.pieces import OUTPUTS
from gpu_geoproc.compute._visibility.viewshed.api import viewshed_tiles
from gpu_geoproc.compute.geodesy.arcs import short_below
from gpu_geoproc.compute.geodesy.launchers import Geodesics
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.idw.weights import tolerance
from gpu_geoproc.runtime.errors import CancelledError
from gpu_geoproc.runtime.kernels import checks, device
from gpu_geoproc.runtime.kernels.declarations import Declarations
from gpu_geoproc.runtime.kernels.source import kernel_source
from gpu_geoproc.runtime.native import bundle, library
from gpu_geoproc.runtime.native.host import Host
from tests.runtime.jobs import GRID, JOBS, MASTS, OBSERVERS, POINTS, TERRAIN
from tests.support import answers


def random_scene(seed):
    """Rough, terraced or flat terrain, in metres or degrees, with voids and every kind of limit."""
    random = np.random.default_rng(seed)
    shape = random.integers(1, 260, 2)
    heights = [
        answers.fractal(260, 260)[: shape[0], : shape[1]],
        random.integers(0, 3, shape).astype(float),
        np.zeros(shape),
        random.normal(0, 20, shape),
    ][seed % 4].astype(random.choice(["f4", "f8"]))
    heights[random.random(shape) < random.choice([0, 0.02, 0.4])] = np.nan
    rows, columns = random.integers(0, shape[:, None], (2, 4))
    heights[rows, columns] = 1
    if seed % 3:
        terrain = viewshed.Terrain.from_array(heights, 30)
    else:
        grid = Grid(*shape.tolist(), (10, 4e-4, 0, random.uniform(-70, 70), 0, -3e-4))
        terrain = viewshed.Terrain.from_array(heights, grid, frame=geodesy.LONLAT)
    settings = {
        "height": random.choice([0, 2, 40, 3000], 4),
        "target_height": random.choice([0, 1, 15], 4),
        "max_distance": random.choice([np.inf, 900, 3000], 4),
        "min_distance": random.choice([0, 0, 300], 4),
        "azimuth_start": random.choice([0, 45, 100.3], 4),
        "azimuth_end": random.choice([360, 360, 90, 271.7], 4),
        "angle_min": random.choice([-90, -90, -5], 4),
        "curvature": bool(seed % 5),
    }
    return terrain, viewshed.Observers(rows, columns, **settings)


@pytest.mark.parametrize("seed", range(24))
def test_viewsheds_agree_with_numpy_cell_for_cell(seed):
    for output in OUTPUTS:
        found, expected = (
            viewshed.viewshed(*random_scene(seed), output, job=Job(name, threads=1 + seed % 3))
            for name in ("cpu", "numpy")
        )
        tolerance = 1e-4 if output in ("angle", "height") else 0
        np.testing.assert_allclose(found, expected, tolerance / 100, tolerance, err_msg=output)


def test_a_horizon_that_outgrows_its_lists_gives_the_same_result(monkeypatch):
    terrain = viewshed.Terrain.from_array(answers.fractal(150, 150), 30)
    observer = viewshed.Observers(70, 60, 200)
    expected = viewshed.viewshed(terrain, observer, job=Job("numpy"))
    for room in (0.02, 0.2, 0.5):
        monkeypatch.setattr(
            "gpu_geoproc.compute._visibility.core.compiled._STRETCHES_FOR_EACH_CELL", room
        )
        np.testing.assert_array_equal(
            viewshed.viewshed(terrain, observer, job=Job("cpu")), expected
        )


@pytest.mark.parametrize("flattening", [0, 1 / 298.257223563, 1 / 170, 1 / 100])
@pytest.mark.parametrize("power", [0.7, 2, 4, 25])
def test_weights_at_the_limit_of_the_short_arc_formula(job, flattening, power):
    """The estimate between two samples shows the ratio of their weights."""
    options = idw.Options(
        power, metric=geodesy.Metric("geodesic", geodesy.Ellipsoid(6.4e6, flattening))
    )
    exact, random = Geodesic(6.4e6, flattening), np.random.default_rng(0)
    longest = (
        0.999 * np.sqrt(short_below(options.metric, tolerance(options))) * 6.4e6 * (1 - flattening)
    )
    for latitude, *azimuths in random.uniform([-90, 0, 0], [90, 360, 360], (8, 3)):
        ends = [
            exact.Direct(latitude, 0, a, s * longest)
            for a, s in zip(azimuths, (1, 0.9), strict=True)
        ]
        points = [[end["lon2"], end["lat2"]] for end in ends]
        [share] = idw.at_points(points, [1, 0], [[0, latitude]], options, job=job)
        assert share / (1 - share) == pytest.approx(0.9**power, rel=5e-7)


BOXES = shapely.box([0, 0.001], 0, [0.002, 0.003], 0.001)


def warm_a_plate(job):
    diffusion.diffuse([[0, 1]], diffusion.Medium(1), diffusion.DiffusionOptions(1), job=job)


def drive_a_street(job):
    street = traffic.Roads([shapely.LineString([(0, 0), (90, 0)])], lanes=2)
    traffic.simulate(street, 0.5, traffic.TrafficOptions(2), job=job)


def launched_by(*computations):
    names, run = set(), Host.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Host, "run", lambda *given: names.add(given[2].name) or run(*given))
        for compute in computations:
            compute(Job("cpu"))
    return names


def kernels_in(suffix):
    """The GeoPackage loader computes nothing, and tests/files runs it."""
    files = [f for f in bundle.kernel_files() if f.suffix == suffix and f.parent.name != "sqlite"]
    return set(Declarations(kernel_source(*files)).kernels)


def route_along_a_street(job):
    """The places are so many that a hierarchy pays."""
    roads = network.Roads([shapely.LineString([(0, 0), (500, 0)])])
    places = np.column_stack([np.arange(200), np.zeros(200)])
    network.matrix(roads, places, places, job=job)
    network.summary(roads, places, places, job=job)


def test_the_cpu_uses_its_own_kernels():
    others = (
        route_along_a_street,
        warm_a_plate,
        drive_a_street,
        lambda job: buffer.dissolve(BOXES, job=job),
        lambda job: proximity.distance_raster(BOXES, Grid.covering(BOXES, 1, crs=4326), job=job),
        lambda job: buffer.buffer(BOXES[0].exterior, 1, buffer.Options(side="left"), job=job),
        lambda job: distance.count_neighbours([0, 0], [1, 1], distance.Options(limit=2), job=job),
        lambda job: kriging.on_grid(
            POINTS[:50], POINTS[:50, 0], GRID, None, kriging.Options(0), job=job
        ),
    )
    assert launched_by(*JOBS.values(), *others) >= kernels_in(".cpp")


@pytest.mark.parametrize("backend", ["launchers"], indirect=True)
def test_the_launchers_back_end_runs_every_gpu_kernel(backend):
    def directly(job):
        with device.using(library.load().host):
            checks.self_test(), checks.measure_rates()
            for solve in (Geodesics(geodesy.WGS84).direct, Geodesics(geodesy.WGS84).inverse):
                solve(*POINTS.T, *POINTS.T)

    wooded = viewshed.screened(TERRAIN, viewshed.ScreenOptions(TERRAIN.read(TERRAIN.grid.window)))
    # The host builds a hierarchy and starts a cost distance, whichever back end goes on.
    assert kernels_in(".cu") | {"contract_nodes", "nearest_on_grid"} == launched_by(
        directly,
        *JOBS.values(),
        lambda job: buffer.buffer(BOXES, 1, buffer.Options(frame=geodesy.LONLAT), job=job),
        lambda job: distance.matrix(POINTS[:9], POINTS, job=job),
        lambda job: distance.summary(POINTS, POINTS, distance.Options(nearest=40), job=job),
        lambda job: idw.on_grid(POINTS[:99], POINTS[:99, 0], GRID, idw.Options(power=5), job=job),
        lambda job: kriging.at_points(
            POINTS[:50], POINTS[:50, 0], POINTS[:9], None, kriging.Options(0), job=job
        ),
        lambda job: buffer.circles(POINTS, 1, job=job),
        lambda job: buffer.circles(POINTS, 1, ellipsoid=geodesy.WGS84, job=job),
        lambda job: list(
            viewshed_tiles(viewshed.Coverage(TERRAIN, OBSERVERS), "count", job, 0, takes_bytes=True)
        ),
        lambda job: viewshed.links(TERRAIN, OBSERVERS, viewshed.Targets(9, 9), job=job),
        lambda job: viewshed.skyline(TERRAIN, OBSERVERS, 90, job=job),
        lambda job: viewshed.siting(TERRAIN, viewshed.Observers(9, 9, max_distance=300), job=job),
        lambda job: radio.at_points(wooded, MASTS, 70, 70, job=job),
        warm_a_plate,
        drive_a_street,
        route_along_a_street,
        lambda job: cost.cost_distance(POINTS[:1], np.ones(GRID.shape), GRID, job=job),
        lambda job: kmeans.cluster(POINTS, 3, job=job),
        lambda job: proximity.matrix(POINTS[:9], BOXES, job=job),
    )


MANY = np.random.default_rng(0).uniform(0, 399, (2, 200_000))
LONG_JOBS = {
    "sweep_observers": lambda job: viewshed.viewshed(
        TERRAIN, viewshed.Observers(*MANY[:, :20_000], 500), job=job
    ),
    "add_visible_area": lambda job: viewshed.visibility_index(
        TERRAIN, viewshed.IndexOptions(4000), job=job
    ),
    "find_signal_levels_in_blocks": lambda job: radio.coverage(
        TERRAIN, radio.Transmitters(*MANY[:, :3000], radio.Antennas(900, 43)), job=job
    ),
    "accumulate_in_vectors": lambda job: idw.at_points(
        MANY.T / 5, MANY[0], POINTS[:280], idw.Options(metric=geodesy.GEODESIC), job=job
    ),
}


@pytest.mark.parametrize("kernel", LONG_JOBS)
def test_a_long_launch_comes_back_to_see_if_it_is_cancelled(monkeypatch, kernel):
    run, calls = Host.run, []

    def checkpoint(done):
        calls.append("check")
        if calls[-3:] == [kernel, "check", "check"]:
            raise CancelledError

    monkeypatch.setattr(Host, "run", lambda *given: calls.append(given[2].name) or run(*given))
    monkeypatch.setattr("gpu_geoproc.runtime.native.host.checkpoint", checkpoint)
    with pytest.raises(CancelledError):
        LONG_JOBS[kernel](Job("cpu", threads=1))


@pytest.mark.parametrize("threads", [1, 16])
@pytest.mark.parametrize("tool", ["count", "nearest", "height", "index", "idw"])
@pytest.mark.long
def test_the_memory_budget_holds(tool, threads):
    """Kernels allocate nothing, so NumPy's arrays are all there is."""
    terrain = viewshed.Terrain.from_array(answers.fractal(1500, 1500).astype("f4"), 10)
    job = Job("cpu", threads=threads, memory_mb=12)
    if tool == "idw":
        tiles = idw.iter_tiles(POINTS, POINTS[:, 0], Grid.covering((0, 0, 80, 80), 0.05), job=job)
    elif tool == "index":
        tiles = viewshed.iter_visibility_index(terrain, viewshed.IndexOptions(4, 2000), job=job)
    else:
        tiles = viewshed.Coverage(terrain, viewshed.Observers([700, 20], 700, 30)).tiles(
            tool, job=job
        )
    tracemalloc.start()
    try:
        cells = sum(window.cells for window, _ in tiles)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert job.compiled and cells >= 1500**2 and peak <= job.memory
