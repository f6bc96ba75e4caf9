import shutil
import socket
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from gpu_geoproc.compute import Job, distance, kmeans, viewshed
from gpu_geoproc.compute.geodesy import GEODESIC
from gpu_geoproc.runtime.errors import BackendError, CancelledError
from gpu_geoproc.runtime.gpu.probe import probe_gpu
from tests.runtime.jobs import JOBS, OBSERVERS, POINTS, TERRAIN, Recorder, assert_same
from tests.support.clusters import ROOT, Cluster, wait_until

starts_a_cluster = pytest.mark.skipif(sys.platform == "win32", reason="that takes minutes in Wine")


@pytest.fixture
def own_cluster(tmp_path):
    with closing(Cluster(tmp_path)) as running:
        yield running


def tasks_of(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


def workers_count(cluster, name):
    return sum(cluster.client.run(lambda dask_worker: getattr(dask_worker.state, name)).values())


def is_idle(cluster):
    return not tasks_of(cluster) and not workers_count(cluster, "executing_count")


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("numpy", marks=pytest.mark.long),
        "cpu",
        pytest.param("gpu", marks=pytest.mark.gpu),
    ],
)
def test_results_equal_the_local_ones(cluster, backend, name):
    before = workers_count(cluster, "executed_count")
    with closing(Job(backend, scheduler=cluster.address)) as job:
        found = JOBS[name](job)
    assert_same(name, found, JOBS[name](local := Job(backend)))
    assert job.compiled == local.compiled
    assert job.backend_used == ("cuda" if backend == "gpu" else "numpy")
    assert workers_count(cluster, "executed_count") > before + 2
    wait_until(lambda: is_idle(cluster))


def test_shared_data_is_sent_once_and_few_pieces_are_in_flight(cluster):
    seen, most = set(), [0]

    def look(_):
        tasks = tasks_of(cluster)
        seen.update(tasks)
        most.append(sum(key.startswith("solve") for key in tasks))

    many = viewshed.Observers(*(POINTS[:200].T * 5 - 0.5), 20, max_distance=3000)
    large = np.random.default_rng(0).uniform(0, 9, (40_000, 2))
    # The targets; or the question and the terrain.
    for compute, sent in (
        (lambda job: distance.matrix(POINTS[:100], large, job=job), 1),
        (lambda job: viewshed.viewshed(TERRAIN, many, job=job), 2),
    ):
        seen.clear()
        monitor = Recorder(on_progress=look)
        with closing(Job("cpu", scheduler=cluster.address, memory_mb=32, monitor=monitor)) as job:
            compute(job)
        assert sum(key.startswith("hold") for key in seen) == sent
        assert len(seen) > sent + 2 and max(most) <= 5 and monitor.fractions[-1] == 1
        wait_until(lambda: is_idle(cluster))


def test_cancelling_stops_the_workers_in_mid_piece(cluster):
    class WhenBusy(Recorder):
        def cancelled(self):
            return workers_count(cluster, "executing_count") == 2

    options = viewshed.IndexOptions(directions=10_000)  # One piece of this would take minutes.
    job = Job("cpu", scheduler=cluster.address, monitor=WhenBusy())
    with closing(job), pytest.raises(CancelledError):
        viewshed.visibility_index(TERRAIN, options, job=job)
    wait_until(lambda: is_idle(cluster), 20)


@starts_a_cluster
@pytest.mark.parametrize("killed", [1, 2])
@pytest.mark.long
def test_killed_workers_lose_nothing_and_count_nothing_twice(own_cluster, killed):
    def kill(fraction):
        if own_cluster.workers:
            for worker in own_cluster.workers[:killed]:
                worker.kill()
            own_cluster.workers = []
            wait_until(lambda: len(own_cluster.client.nthreads()) == 2 - killed)
            if killed == 2:
                own_cluster.add_worker()

    monitor = Recorder(on_progress=kill)
    with closing(Job("cpu", scheduler=own_cluster.address, memory_mb=1, monitor=monitor)) as job:
        counts = viewshed.viewshed(TERRAIN, OBSERVERS, job=job)
    assert monitor.fractions[1] < 0.5 and not own_cluster.workers
    np.testing.assert_array_equal(counts, JOBS["counts"](Job("cpu")))


@starts_a_cluster
def test_a_scheduler_that_dies_is_an_error(own_cluster):
    monitor = Recorder(on_progress=lambda _: own_cluster.scheduler.kill())
    job = Job("cpu", scheduler=own_cluster.address, memory_mb=1, monitor=monitor)
    with closing(job), pytest.raises(BackendError, match="cannot be used"):
        distance.matrix(POINTS, POINTS, GEODESIC, job=job)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}"])
def test_an_unreachable_scheduler_is_named(form):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = form.format(unused.getsockname()[1])
        with pytest.raises(BackendError, match=f"{address} cannot be used.*GPU_GEOPROC_SCHEDULER"):
            JOBS["summary"](Job(scheduler=address))


@starts_a_cluster
def test_no_workers_and_workers_without_the_same_build(tmp_path):
    other = tmp_path / "other"
    shutil.copytree(ROOT / "gpu_geoproc", other / "gpu_geoproc")
    (other / "metadata.txt").write_text("[general]\nversion=0.0.1\n")
    with closing(Cluster(tmp_path, workers=0)) as cluster:
        with pytest.raises(BackendError, match=r"no workers.*dask worker"):
            JOBS["summary"](Job(scheduler=cluster.address))
        for package, message in ((other, r"has gpu_geoproc 0\.0\.1"), (tmp_path, "lacks gpu_")):
            cluster.add_worker(package)
            with pytest.raises(BackendError, match=f"{message}.*Install the same wheel"):
                JOBS["summary"](Job(scheduler=cluster.address))


@pytest.mark.skipif(probe_gpu().usable, reason="the workers have a GPU")
def test_asking_for_gpus_that_the_workers_lack(cluster):
    with pytest.raises(BackendError, match=r"worker .* has no usable one"):
        JOBS["summary"](Job("gpu", scheduler=cluster.address))


def test_other_work_stays_here(cluster):
    before, job = (
        workers_count(cluster, "executed_count"),
        Job(scheduler=cluster.address, monitor=Recorder()),
    )
    kmeans.cluster(POINTS, 2, job=job)
    assert "does not use the cluster" in job.monitor.messages[0]
    assert workers_count(cluster, "executed_count") == before


def test_dask_is_not_imported_unasked():
    code = "import sys; from tests.runtime.jobs import *; JOBS['index'](None); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "numpy" in loaded and not {"dask", "distributed"} & set(loaded)
