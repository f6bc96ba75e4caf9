import pickle
import sys
import threading
import time

import numpy as np
import pytest

from gpu_geoproc.compute import Job, Monitor, distance, idw
from gpu_geoproc.compute.grid import Grid
from gpu_geoproc.compute.viewshed import Observers, Terrain, viewshed
from gpu_geoproc.runtime import probe
from gpu_geoproc.runtime.errors import BackendError, CancelledError, InputError
from gpu_geoproc.runtime.settings import Settings
from tests import answers

POINTS = np.random.default_rng(0).uniform(0, 100, (3000, 2))


class Recorder(Monitor):
    def __init__(self, cancel_at=2.0):
        self.messages, self.fractions, self._cancel_at = [], [0.0], cancel_at
        self.info = self.warn = self.messages.append
        self.progress = self.fractions.append

    def cancelled(self):
        return self.fractions[-1] >= self._cancel_at


@pytest.fixture
def without_cupy(monkeypatch):
    monkeypatch.setattr(probe, "_working", {})
    monkeypatch.setitem(sys.modules, "cupy", None)


def test_a_choice_wins_over_the_environment_and_that_over_the_setting(monkeypatch):
    stored = {"GPU_GEOPROC_BACKEND": 1, "GPU_GEOPROC_THREADS": 3, "GPU_GEOPROC_MEMORY_MB": 64}
    assert Settings.load(stored) == Settings("gpu", 3, 64)
    monkeypatch.setenv("GPU_GEOPROC_BACKEND", "CPU")
    monkeypatch.setenv("GPU_GEOPROC_THREADS", "5")
    assert Settings.load(stored) == Settings("cpu", 5, 64)
    assert (Job().backend, Job("gpu").backend) == ("cpu", "gpu")


@pytest.mark.parametrize(
    "name", ["GPU_GEOPROC_BACKEND", "GPU_GEOPROC_THREADS", "GPU_GEOPROC_MEMORY_MB"]
)
def test_a_mistyped_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "lots")
    with pytest.raises(InputError, match=f"{name} is 'lots'"):
        Job()


def test_automatic_says_why_it_took_the_cpu(without_cupy):
    for seconds, reason in ((0, "less time"), (1e6, "CuPy is not installed")):
        job = Job(monitor=Recorder())
        job.choose_backend(seconds)
        assert not job.on_gpu and reason in job.monitor.messages[0]


def test_asking_for_a_missing_gpu_fails_with_the_fix(without_cupy):
    with pytest.raises(BackendError, match=r"pip install .*cupy"):
        distance.matrix(POINTS, POINTS, job=Job("gpu"))


def test_a_broken_cupy_is_explained_and_tried_again(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text(
        "raise ImportError('libnvrtc.so.12: cannot open shared object file')"
    )
    monkeypatch.setattr(probe, "_working", {})
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("cupy", "gpu_geoproc.runtime.cuda"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.delattr("gpu_geoproc.runtime.cuda", raising=False)
    status = probe.probe_gpu()
    assert not status.usable and "Install the CUDA compiler" in status.description
    assert not probe._working


def test_progress_rises_to_the_end(backend):
    job = Job(backend, memory_mb=4, monitor=Recorder())
    distance.matrix(POINTS[:500], POINTS, job=job)
    assert len(job.monitor.fractions) > 5 and job.monitor.fractions[-1] == 1
    assert (np.diff(job.monitor.fractions) > 0).all()
    assert job.backend_used == ("cuda" if backend == "gpu" else "numpy")


def test_cancelling_stops_the_job_and_its_threads(backend):
    job = Job(backend, memory_mb=1, monitor=Recorder(cancel_at=0.1))
    with pytest.raises(CancelledError):
        distance.matrix(POINTS, POINTS, job=job)
    assert job.monitor.fractions[-1] < 0.5
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpu_geoproc")]


def test_few_pieces_are_in_flight_and_they_come_back_in_order():
    from gpu_geoproc.compute.buffer.pieces import Centres, Ring
    from gpu_geoproc.runtime.work import Work

    made = []
    pieces = (
        made.append(n) or Centres(n, POINTS[: 3000 - 70 * n], np.ones(3000 - 70 * n))
        for n in range(40)
    )
    results = Job("cpu", threads=3).run(
        Work("gpu_geoproc.compute.buffer", "Circles", Ring(8, None)), pieces
    )
    for number, (piece, _) in enumerate(results):
        time.sleep(0.001)
        assert piece.start == number and len(made) <= number + 4


def test_work_and_pieces_survive_pickling(backend):
    class Remote(Job):
        def run(self, work, pieces, total=None):
            return super().run(
                pickle.loads(pickle.dumps(work)),
                map(pickle.loads, map(pickle.dumps, pieces)),
                total,
            )

    grid, terrain = (
        Grid.covering((0, 0, 100, 100), 2),
        Terrain.from_array(answers.fractal(40, 40), 30),
    )
    for compute in (
        lambda job: distance.summary(POINTS, POINTS, job=job),
        lambda job: idw.on_grid(POINTS, POINTS[:, 0], grid, job=job),
        lambda job: viewshed(terrain, Observers(9, 9), job=job),
    ):
        np.testing.assert_allclose(compute(Remote(backend)), compute(Job(backend)), 1e-12)


def test_two_jobs_at_once(backend):
    from concurrent.futures import ThreadPoolExecutor

    def nearest(count):
        return distance.neighbours(
            POINTS, POINTS + 1, distance.Options(nearest=count), job=Job(backend, memory_mb=2)
        ).targets

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(nearest, (3, 4)))
    for count, found in zip((3, 4), together, strict=True):
        np.testing.assert_array_equal(found, nearest(count))


@pytest.mark.gpu
class TestDeviceMemory:
    """CuPy's pool is capped, so allocations really fail."""

    @pytest.fixture
    def pool(self):
        import cupy

        pool = cupy.get_default_memory_pool()
        yield pool
        pool.set_limit(size=0)

    def run_short_of_memory(self, pool, backend, limit):
        job = Job(backend, monitor=Recorder())
        job.choose_backend(1e6)
        pool.set_limit(size=limit)
        np.testing.assert_allclose(
            distance.matrix(POINTS, POINTS, job=job), answers.distances(POINTS, POINTS), 1e-12
        )
        return job

    def test_pieces_shrink_to_fit(self, pool):
        assert self.run_short_of_memory(pool, "auto", 8 << 20).backend_used == "cuda"
        assert pool.total_bytes() == 0

    def test_automatic_falls_back_when_nothing_fits(self, pool):
        job = self.run_short_of_memory(pool, "auto", 4096)
        assert job.backend_used == "numpy" and "Continuing on the CPU" in job.monitor.messages[-1]

    def test_an_explicit_gpu_does_not_fall_back(self, pool):
        with pytest.raises(BackendError, match="OutOfMemory"):
            self.run_short_of_memory(pool, "gpu", 4096)

    def test_a_fault_in_mid_job_gives_a_mixed_result(self, pool):
        job, blocks = Job(memory_mb=32, monitor=Recorder()), []
        job.choose_backend(1e6)
        for _, block in distance.iter_matrix(POINTS, POINTS, job=job):
            blocks.append(block)
            pool.set_limit(size=512)
            pool.free_all_blocks()
        np.testing.assert_allclose(np.vstack(blocks), answers.distances(POINTS, POINTS), 1e-12)
        assert job.backend_used == "mixed" and pool.total_bytes() == 0
