import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import numpy as np
import pytest

from gpu_geoproc.compute import Job, distance, idw, kriging
from gpu_geoproc.runtime.errors import BackendError, CancelledError, InputError
from gpu_geoproc.runtime.gpu import probe
from gpu_geoproc.runtime.gpu.devices import StreamPool
from gpu_geoproc.runtime.settings import Settings
from tests.runtime.jobs import JOBS, POINTS, Recorder, assert_same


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
    "name",
    ["GPU_GEOPROC_BACKEND", "GPU_GEOPROC_THREADS", "GPU_GEOPROC_MEMORY_MB", "GPU_GEOPROC_DEVICES"],
)
def test_a_mistyped_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "lots")
    with pytest.raises(InputError, match=f"{name} is 'lots'"):
        Job()


@pytest.mark.parametrize("family", ["idw", "kriging"])
def test_estimates_follow_the_measured_speed_of_numpys_products(family, monkeypatch):
    """Without BLAS, a job is sooner worth a compiler or a card."""
    estimates, values = [], POINTS[:300, 0]
    for seconds in (5e-11, 1e-9):
        measured = f"gpu_geoproc.compute.{family}.plan.blas_seconds_per_product"
        monkeypatch.setattr(measured, lambda seconds=seconds: seconds)
        job = Job("numpy")
        job.choose_backend = lambda seconds, job=job, **rest: (
            estimates.append(seconds) or Job.choose_backend(job, seconds, **rest)
        )
        if family == "idw":
            idw.at_points(POINTS[:300], values, POINTS[300:400], job=job)
        else:
            model, options = kriging.Variogram("spherical", 0.1, 1, 9), kriging.Options(0)
            kriging.at_points(POINTS[:300], values, POINTS[300:400], model, options, job=job)
    assert estimates[-1] > 2 * estimates[0]


def test_automatic_says_why_it_took_the_cpu(without_cupy):
    for seconds, reason in ((0, "too short"), (1e6, "CuPy is not installed")):
        job = Job(monitor=Recorder())
        job.choose_backend(seconds)
        assert not job.on_gpu and reason in job.monitor.messages[0]


def test_a_job_chooses_again_for_a_larger_call_and_probes_once(without_cupy):
    job = Job(monitor=Recorder())
    for seconds in (0, 0, 1e6, 1e6, 0):
        job.choose_backend(seconds)
    small, large = job.monitor.messages
    assert "too short" in small and "CuPy is not installed" in large


def test_a_job_does_not_choose_again_in_the_middle_of_a_call(without_cupy):
    job = Job(monitor=Recorder())
    blocks = distance.iter_matrix(POINTS[:9], POINTS[:9], job=job)
    next(blocks)
    job.choose_backend(1e6)
    assert len(job.monitor.messages) == 1
    list(blocks)
    job.choose_backend(1e6)
    assert len(job.monitor.messages) == 2


def test_each_call_on_one_job_reports_its_own_progress():
    job = Job("cpu", memory_mb=4, monitor=Recorder())
    for _ in range(2):
        job.monitor.fractions[:] = [0.0]
        distance.matrix(POINTS[:500], POINTS, job=job)
        assert job.monitor.fractions[1] < 0.5 and job.monitor.fractions[-1] == 1


def test_asking_for_a_missing_gpu_fails_with_the_fix(without_cupy):
    with pytest.raises(BackendError, match=r"pip install .*cupy"):
        distance.matrix(POINTS, POINTS, job=Job("gpu"))


def test_a_broken_cupy_is_explained_and_tried_again(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text(
        "raise ImportError('libnvrtc.so.12: cannot open shared object file')"
    )
    monkeypatch.setattr(probe, "_working", {})
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("cupy", "gpu_geoproc.runtime.gpu.cuda"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.delattr("gpu_geoproc.runtime.gpu.cuda", raising=False)
    status = probe.probe_gpu()
    assert not status.usable and "Install the CUDA compiler" in status.description
    assert not probe._working


@pytest.mark.parametrize(
    "folder",
    [
        r"C:\Users\Ann Timeout\AppData\QGIS\gpu_geoproc_packages\py312-numpy2-001\Lib" + "\\",
        "/home/memory/QGIS 3/gpu_geoproc_packages/py312-numpy2-001/lib/",
    ],
    ids=["Windows", "Linux"],
)
@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ("Could not find module '{}nvrtc64_120_0.dll'", "Install the CUDA compiler"),
        ("{}libcudart.so.12: cannot open shared object file", "Reinstall the CuPy package"),
        ("numpy.core.multiarray failed to import ({}cupy)", "suits this NumPy"),
        ("Out of memory in {}cupy.so", "Close other programs"),
    ],
)
def test_the_words_in_a_folders_name_are_not_taken_for_the_cause(folder, message, fix):
    assert fix in probe.explain_failure(ImportError(message.format(folder)))


def test_progress_rises_to_the_end(backend):
    job = Job(backend, memory_mb=4, monitor=Recorder())
    distance.matrix(POINTS[:500], POINTS, job=job)
    assert len(job.monitor.fractions) > 5 and job.monitor.fractions[-1] == 1
    assert (np.diff(job.monitor.fractions) > 0).all()
    assert job.backend_used == ("cuda" if backend == "gpu" else "numpy")


def test_cancelling_stops_the_job_and_its_threads(backend):
    job = Job(backend, memory_mb=1, monitor=Recorder(cancel_at=0.1))
    # A tool that ran earlier in this process leaves the thread that keeps QGIS's CRSs alive.
    earlier = set(threading.enumerate())
    with pytest.raises(CancelledError):
        distance.matrix(POINTS, POINTS, job=job)
    assert job.monitor.fractions[-1] < 0.5
    started = set(threading.enumerate()) - earlier
    assert not [thread for thread in started if thread.name.startswith("gpu_geoproc")]


def test_few_pieces_are_in_flight_and_they_come_back_in_order():
    from gpu_geoproc.compute.buffer import cpu, launchers
    from gpu_geoproc.compute.buffer.pieces import Centres, CircleStyle
    from gpu_geoproc.runtime.work import Work

    made = []
    pieces = (
        made.append(n) or Centres(n, POINTS[: 3000 - 70 * n], np.ones(3000 - 70 * n))
        for n in range(40)
    )
    results = Job("cpu", threads=3).run(
        Work(CircleStyle(8, None), cpu.Circles, launchers.Circles), pieces
    )
    for number, (piece, _) in enumerate(results):
        time.sleep(0.001)
        assert piece.start == number and len(made) <= number + 4


def test_two_jobs_at_once(backend):
    def nearest(count):
        return distance.neighbours(
            POINTS, POINTS + 1, distance.Options(nearest=count), job=Job(backend, memory_mb=2)
        ).targets

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(nearest, (3, 4)))
    for count, found in zip((3, 4), together, strict=True):
        np.testing.assert_array_equal(found, nearest(count))


def test_slots_share_out_devices_and_keep_other_runs_waiting():
    slots, other = StreamPool((7, 8, 8), 1), StreamPool((8,), 1)

    def take():
        with other.acquire() as lane:
            return lane

    with ThreadPoolExecutor(1) as pool, ExitStack() as held:
        assert [held.enter_context(slots.acquire()) for _ in range(3)] == [(7, 0), (8, 0), (8, 1)]
        waiting = pool.submit(take)
        assert not wait([waiting], 0.2).done
        held.close()
        assert waiting.result() == (8, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in JOBS if name != "ztv"])  # That is one tile.
def test_two_slots_on_one_card(monkeypatch, name):
    from gpu_geoproc.runtime.gpu import cuda

    expected, using, lanes = JOBS[name](Job("gpu")), cuda.using, []
    monkeypatch.setattr(cuda, "using", lambda *lane: lanes.append(lane) or using(*lane))
    monkeypatch.setenv("GPU_GEOPROC_DEVICES", "0,0")
    assert_same(name, JOBS[name](job := Job("gpu")), expected)
    assert job.backend_used == "cuda" and len(lanes) > 1
