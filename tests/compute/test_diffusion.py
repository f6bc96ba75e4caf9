"""Diffusion against exact solutions and a plain loop over the cells, with its budget."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic
from scipy.special import exp1

from gpu_geoproc.compute import Job, geodesy
from gpu_geoproc.compute._raster.placing import planar_ground
from gpu_geoproc.compute.diffusion import (
    DiffusionOptions,
    Medium,
    PointSources,
    Simulation,
    diffuse,
)
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.runtime.errors import CancelledError, InputError
from tests.runtime.jobs import Recorder


def layered(seed, shape):
    """Layers whose conductivities differ a thousandfold, with a barrier, voids and fixed cells."""
    random = np.random.default_rng(seed)
    start = random.normal(290, 5, shape)
    start[random.random(shape) < 0.05] = np.nan
    start[0, 0] = 290
    fixed = np.where(random.random(shape) < 0.03, 280.0, np.nan)
    fixed[0, 0] = np.nan
    medium = Medium(
        random.choice([0, 0.002, 0.3, 2], (shape[0], 1)) * np.ones(shape),
        random.uniform(1, 3, shape),
        random.uniform(0, 0.01, shape),
        random.normal(285, 1, shape),
        random.normal(0, 0.1, shape),
        None if np.isnan(fixed).all() else fixed,
        PointSources([0, 0.2, -9], [0, 0.4, 0], [5, -2, 100]),
    )
    return start, medium


def cell_by_cell(start, medium, width, height, step, steps):
    fixed = start * np.nan if medium.fixed is None else medium.fixed
    u = np.where(np.isnan(fixed), start, fixed)
    k = medium.conductivity
    for _ in range(steps):
        old = u.copy()
        for cell in map(tuple, np.argwhere(np.isnan(fixed) & ~np.isnan(u))):
            rate = medium.source[cell] - medium.loss[cell] * (old[cell] - medium.ambient[cell])
            rate += 3 / (width * height) * (cell == (0, 0))
            for move, apart in (
                ((0, 1), width),
                ((0, -1), width),
                ((1, 0), height),
                ((-1, 0), height),
            ):
                other = tuple(np.add(cell, move))
                if min(other) >= 0 and np.less(other, u.shape).all() and k[cell] * k[other]:
                    mean = 2 / (1 / k[cell] + 1 / k[other])
                    rate += np.nan_to_num(mean * (old[other] - old[cell]) / apart**2)
            u[cell] += step * rate / medium.capacity[cell]
    return u


def assert_closes(budget):
    terms = budget.stored, budget.added, budget.to_ambient, budget.to_fixed
    assert abs(budget.stored - budget.added + budget.lost) <= 1e-9 * max(map(abs, terms))


@pytest.mark.parametrize("shape", [(9, 11), (1, 12), (12, 1), (1, 1)])
def test_each_cell_follows_the_scheme(job, shape):
    start, medium = layered(1, shape)
    states, budget = diffuse(start, medium, DiffusionOptions(10, 0.5, 2), (2, 3), job=job)
    for state, steps in zip(states, (10, 20), strict=True):
        np.testing.assert_allclose(state, cell_by_cell(start, medium, 2, 3, 0.5, steps), rtol=1e-13)
    assert_closes(budget)


@pytest.mark.parametrize(
    ("shape", "memory_mb"), [((61, 530), 100), ((130, 101), 0.3), ((330, 310), 100)]
)
@pytest.mark.parametrize("is_uniform", [False, True])
def test_pyramids_tiles_and_threads_give_the_numbers_of_single_steps(
    backend, shape, memory_mb, is_uniform
):
    start, medium = layered(2, shape)
    if is_uniform:
        start, medium = np.nan_to_num(start), Medium(2, 1.5, 0.01, 285, medium.source)
    options = DiffusionOptions(37 / 8, 1 / 8)
    found, budget = diffuse(
        start, medium, options, job=Job(backend, threads=3, memory_mb=memory_mb)
    )
    single, expected = diffuse(
        start, medium, replace(options, snapshots=37), job=Job("numpy", threads=1)
    )
    np.testing.assert_array_equal(found[-1], single[-1])
    assert vars(budget) == pytest.approx(vars(expected), rel=1e-10)
    assert_closes(budget)
    assert is_uniform or abs(budget.to_fixed) > 1e-3 * abs(budget.stored)


@pytest.mark.parametrize("columns", [1, 7, 224, 225, 250, 470])
def test_rows_of_like_cells_give_the_numbers_of_numpy_among_voids_and_fixed_cells(backend, columns):
    """In degrees, each row has coefficients of its own."""
    random, shape = np.random.default_rng(columns), (70, columns)
    start, fixed = random.normal(290, 5, shape), np.full(shape, np.nan)
    start[random.integers(70, size=4), random.integers(columns, size=4)] = np.nan
    fixed[random.integers(70, size=4), random.integers(columns, size=4)] = 280
    medium = Medium(1e4, 2, 0.01, 285, random.normal(0, 1, shape), fixed)
    grid = Grid(*shape, (10, 0.003, 0, 60, 0, -0.002))
    (found, budget), (expected, whole) = (
        diffuse(start, medium, DiffusionOptions(18.5, 0.5), grid, frame=geodesy.LONLAT, job=job)
        for job in (Job(backend), Job("numpy"))
    )
    np.testing.assert_array_equal(found, expected)
    assert vars(budget) == pytest.approx(vars(whole), rel=1e-10)
    assert_closes(budget)


def test_snapshots_are_the_states_on_the_way(job):
    start, medium = layered(3, (70, 60))
    states, _ = diffuse(start, medium, DiffusionOptions(6, 1 / 8, 4), job=job)
    halfway, _ = diffuse(start, medium, DiffusionOptions(3, 1 / 8), job=job)
    rest, _ = diffuse(halfway[0], medium, DiffusionOptions(3, 1 / 8), job=job)
    np.testing.assert_array_equal(states[[1, 3]], [halfway[0], rest[0]])


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


def test_a_gaussian_spreads_at_second_order(job):
    errors = []
    for cells in 32, 64, 128:
        x = (np.arange(cells) + 0.5) * 100 / cells - 50
        squared = x**2 + x[:, None] ** 2
        options = DiffusionOptions(10, 0.2 * (100 / cells) ** 2 / 5)
        [found], _ = diffuse(np.exp(-squared / 100), Medium(3, 2), options, 100 / cells, job=job)
        errors.append(np.abs(found - np.exp(-squared / 160) / 1.6).max())
    assert orders(errors) == pytest.approx(2, abs=0.1) and errors[-1] < 3e-4


@pytest.mark.long
def test_a_well_follows_theis_at_second_order(job):
    errors = []
    for half in 40, 80, 160:
        side, well = 2 * half + 1, PointSources(half, half, -1000)
        options = DiffusionOptions(0.04, 0.1 * (1000 / half) ** 2 * 1e-3 / 500)
        medium = Medium(500, 1e-3, points=well)
        [heads], budget = diffuse(np.full((side, side), 50), medium, options, 1000 / half, job=job)
        metres = np.array([200, 300, 400])
        theis = 1000 / (4 * np.pi * 500) * exp1(metres**2 * 1e-3 / (4 * 500 * 0.04))
        errors.append(np.abs(50 - heads[half, half + metres * half // 1000] - theis).max())
        assert budget.stored == pytest.approx(-40, rel=1e-9)
    assert orders(errors) == pytest.approx(2, abs=0.15) and errors[-1] < 1e-4


def test_layers_in_series_pass_the_flux_of_their_harmonic_mean(job):
    k = np.repeat([[1, 0.1, 0.5]], 4, axis=1)
    fixed = np.array([[10, *[np.nan] * 10, 0]])
    [u], budget = diffuse(
        np.zeros((1, 12)), Medium(k, fixed=fixed), DiffusionOptions(1500), job=job
    )
    resistances = np.append(0, np.cumsum((1 / k[0, 1:] + 1 / k[0, :-1]) / 2))
    np.testing.assert_allclose(u[0], 10 - 10 * resistances / resistances[-1], atol=1e-6)
    assert budget.to_fixed == pytest.approx(-u[0, 1:].sum())


def test_on_a_grid_in_degrees_a_spot_spreads_in_true_metres(job):
    grid = Grid(81, 121, (10 - 60.5 * 0.003, 0.003, 0, 60 + 40.5 * 0.002, 0, -0.002))
    x, y = np.broadcast_arrays(*grid.centres(*grid.window.indexes()))
    squared = np.vectorize(lambda x, y: Geodesic.WGS84.Inverse(60, 10, y, x)["s12"] ** 2)(x, y)
    start, medium = np.exp(-squared / 4e6), Medium(1e5, source=1e-3)
    [u], budget = diffuse(start, medium, DiffusionOptions(10), grid, frame=geodesy.LONLAT, job=job)
    np.testing.assert_allclose(u, 0.01 + np.exp(-squared / 8e6) / 2, atol=1e-3)
    outline = Geodesic.WGS84.Polygon()
    for corner in np.reshape(grid.bounds, (2, 2))[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]:
        outline.AddPoint(*corner[::-1])
    assert budget.added == pytest.approx(0.01 * outline.Compute()[2], rel=1e-5)
    assert_closes(budget)


def test_loss_alone_decays_exponentially_at_the_default_step(job):
    [u], budget = diffuse([[30.0]], Medium(0, 4, 2, 10), DiffusionOptions(2), job=job)
    assert u[0, 0] == pytest.approx(10 + 20 / np.e, rel=2e-3)
    assert budget.to_ambient == pytest.approx(4 * (30 - u[0, 0]))


def test_the_limit_that_a_refusal_names_is_accepted_and_stays_within_the_values(job):
    start = np.indices((9, 9)).sum(axis=0) % 2
    with pytest.raises(InputError, match=r"0\.1 is unstable\. The limit is 0\.0833333, set by"):
        diffuse(start, Medium(3), DiffusionOptions(50, 0.1), job=job)
    states, _ = diffuse(start, Medium(3), DiffusionOptions(50, 0.0833333), job=job)
    assert states.min() >= 0 and states.max() <= 1


@pytest.mark.parametrize(
    ("medium", "duration", "message"),
    [
        (Medium(-1), 1, "conductivity is -1. Give 0 for a barrier"),
        (Medium(1, 0), 1, "capacity is 0"),
        (Medium(1, loss=[[0, 0, -7]]), 1, "loss is -7 at 2.5, -0.5.*no data"),
        (Medium(1, source=np.inf), 1, "source is inf"),
        (Medium([[1, 2]]), 1, "shape"),
        (Medium(1, fixed=[[0, 0, 0]]), 1, "Every cell is fixed"),
        (Medium([[np.nan] * 3]), 1, "No cell has both"),
        (Medium(1e9), 1e9, r"3e\+18 steps.*years.*share a unit of time"),
    ],
)
def test_bad_input_is_refused(medium, duration, message):
    with pytest.raises(InputError, match=message):
        diffuse([[1, 2, 3]], medium, DiffusionOptions(duration))


def test_a_wrong_coefficient_in_a_void_does_no_harm(job):
    medium = Medium([[1, 1, -9999]], [[1, 1, 0]], source=[[0, 0, np.inf]])
    states, _ = diffuse(np.ma.masked_equal([[0, 2, 7]], 7), medium, DiffusionOptions(50), job=job)
    np.testing.assert_allclose(states, [[[1, 1, np.nan]]])


def test_the_steps_are_logged_first_and_a_long_run_can_be_cancelled(backend):
    job = Job(backend, monitor=Recorder(cancel_at=0.0501))
    with pytest.raises(CancelledError):
        diffuse(np.zeros((200, 200)), Medium(1), DiffusionOptions(1e6, 0.25), job=job)
    assert "4,000,000 steps of 0.25 will take about" in " ".join(job.monitor.messages)
    assert job.monitor.fractions[-1] < 0.5


@pytest.mark.long
def test_the_memory_budget_holds():
    grid, job = Grid(1500, 1500, (0, 1, 0, 0, 0, -1)), Job("cpu", memory_mb=16)

    def rows(window):
        return 1.0 + sum(window.indexes()) % 2

    place, medium = (grid, planar_ground(grid, 1, geodesy.WGS84)), Medium(rows, rows, rows)
    tracemalloc.start()
    try:
        with Simulation(rows, medium, DiffusionOptions(2, 0.1), place, job) as simulation:
            cells = sum(values.size for _, _, values in simulation.run())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cells == 1500**2 and peak <= job.memory
    assert_closes(simulation.budget)
