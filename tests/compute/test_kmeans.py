import numpy as np
import pytest

from gpu_geoproc.compute import Job, kmeans
from gpu_geoproc.compute.kmeans.lloyd import KMeansProblem, LloydStep
from gpu_geoproc.runtime.errors import InputError
from gpu_geoproc.runtime.work import Work


@pytest.mark.parametrize("dimensions", [1, 2, 7])
@pytest.mark.parametrize("start", ["kmeans++", "farthest"])
def test_the_result_is_a_fixed_point_of_lloyds_step(job, dimensions, start):
    random = np.random.default_rng(dimensions)
    points, weights = random.normal(5e6, 100, (3000, dimensions)), random.uniform(0, 3, 3000)
    found = kmeans.cluster(points, 9, kmeans.Options(start=start), weights=weights, job=job)
    squared = ((points[:, None] - found.centres) ** 2).sum(axis=2)
    means = [np.average(points[found.labels == c], 0, weights[found.labels == c]) for c in range(9)]
    assert found.converged
    np.testing.assert_array_equal(found.labels, squared.argmin(axis=1))
    np.testing.assert_allclose(found.centres, means, 0, 1e-6)
    assert found.inertia == pytest.approx(weights @ squared.min(axis=1))


def test_separate_groups_are_found_however_small(job):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(4), [110_000, 5000, 40, 3])
    points = np.array([[0, 0], [50, 0], [0, 900], [9000, 9000]])[groups] + random.normal(
        size=(len(groups), 2)
    )
    np.testing.assert_array_equal(kmeans.cluster(points, 4, job=job).labels, groups)


def test_a_seed_repeats_on_any_back_end_and_another_differs(backend):
    points = np.random.default_rng(0).random((4000, 2))
    expected = kmeans.cluster(points, 30, kmeans.Options(7), job=Job("cpu", threads=1))
    again, other = (
        kmeans.cluster(points, 30, kmeans.Options(seed), job=Job(backend)) for seed in (7, 8)
    )
    np.testing.assert_array_equal(again.labels, expected.labels)
    np.testing.assert_array_equal(again.centres, expected.centres)
    assert (other.labels != expected.labels).any()


def test_a_group_across_the_antimeridian_stays_whole(job):
    found = kmeans.cluster(
        [[179, 10], [-179, 10], [100, 10], [102, 10]], 2, kmeans.Options(on_sphere=True), job=job
    )
    assert found.labels.tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(np.abs(found.centres), [[180, 10], [101, 10]], atol=0.01)


def test_empty_clusters_are_reseeded(job, monkeypatch):
    monkeypatch.setattr(kmeans.lloyd, "_seed", lambda data, _: np.zeros((data.clusters, 2)))
    points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    assert len(np.unique(kmeans.cluster(points, 6, job=job).labels)) == 6


def test_a_resident_solver_is_built_once_and_another_can_take_over(job, monkeypatch):
    monkeypatch.setattr(kmeans.lloyd, "_ITERATIONS_IN_STEP", 2)
    built = []

    def counted(solver):
        return lambda data: built.append(solver) or solver(data)

    points = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    data = KMeansProblem(points, np.full(2000, 1 / 2000), 9, kmeans.Options())
    work = Work(data, counted(kmeans.cpu.KMeansSolver), counted(kmeans.launchers.KMeansSolver))
    job.choose_backend(1)
    steps = [LloydStep(0)]
    with job.resident(work) as solver:
        while isinstance(steps[-1], LloydStep):
            steps.append(solver.run(steps[-1:])[0][1])
    assert len(built) == 1 and len(steps) > 4 and steps[-1].converged

    step = steps[2]
    while isinstance(step, LloydStep):
        step = kmeans.cpu.KMeansSolver(data)(step)
    np.testing.assert_array_equal(step.labels, steps[-1].labels)


def test_fewer_distinct_points_than_clusters(job):
    found = kmeans.cluster([[1, 1]] * 5 + [[2.7, 2]] * 4, 4, job=job)
    assert (
        found.labels.tolist() == [0] * 5 + [1] * 4 and len(found.centres) == 2 and found.converged
    )


def test_bad_weights_are_refused():
    with pytest.raises(InputError, match="negative"):
        kmeans.cluster([[0, 0], [1, 1]], 1, weights=[1, -1])


def test_an_unknown_start_is_refused():
    with pytest.raises(InputError, match="Choose kmeans"):
        kmeans.Options(start="furthest")
