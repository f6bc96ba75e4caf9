"""The GPU's host code in a fresh process, over a stand-in for CuPy whose kernels do nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_geoproc.runtime.packages.install import Python

PRELUDE = """
import importlib.machinery, json, sys
from types import SimpleNamespace
from unittest.mock import MagicMock
import numpy as np

class OnDevice(np.ndarray):
    data = SimpleNamespace(ptr=8)
    def set(self, host):
        self[...] = host
    def get(self, out):
        out[...] = self

def zeros(*given):
    return np.zeros(*given).view(OnDevice)

cupy = sys.modules["cupy"] = sys.modules["cupyx"] = MagicMock(zeros=zeros, empty_pinned=np.empty)
cupy.empty.side_effect = zeros
cupy.cuda.runtime.is_hip = False
cupy.__spec__ = importlib.machinery.ModuleSpec("cupy", None)
card = cupy.cuda.Device.return_value.__enter__.return_value
card.mem_info = (4 << 30, 4 << 30)
cupy.get_default_memory_pool().free_bytes.return_value = 0

from gpu_geoproc.compute import Job, distance
from gpu_geoproc.runtime.gpu import cuda, machine_code
from gpu_geoproc.runtime.errors import BackendError
from tests.runtime.jobs import Recorder

cuda.self_test = lambda device: "A stand-in"
cuda.machine_code = lambda path, capability: b""
machine_code.compile_in_background = lambda *given: False

def attempt(backend):
    job = Job(backend, monitor=Recorder())
    try:
        job.choose_backend(1e6)
        assert distance.matrix([[0, 0]], [[3, 4]], job=job).tolist() == [[5]]
    except BackendError as error:
        return ["refused", str(error)]
    return [job.backend_used, " ".join(job.monitor.messages)]
"""


def run(code):
    command = [sys.executable, "-c", PRELUDE + code]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[2], input=""
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_after_a_fatal_error_later_runs_use_the_cpu_and_advise_a_restart():
    found = run("""
def die(*given):
    fault = RuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")
    cupy.cuda.Device.side_effect = cupy.empty.side_effect = fault
    raise fault
cupy.empty.side_effect = die
print(json.dumps([attempt("auto"), attempt("auto"), attempt("gpu")]))
""")
    assert [used for used, _ in found] == ["numpy", "numpy", "refused"]
    assert all("Restart QGIS" in message for _, message in found)


def test_a_type_error_in_a_solver_is_our_bug():
    found = run("""
cupy.empty.side_effect = TypeError("one argument too many")
print(json.dumps([attempt("auto"), attempt("gpu")]))
""")
    assert [used for used, _ in found] == ["numpy", "refused"]
    for _, message in found:
        assert "bug in GPU Geoprocessing" in message and "in upload" in message
        assert "Reinstall" not in message


def test_a_first_launch_is_sized_for_a_radius_that_holds_every_sample():
    """A small card does about 1e11 float64 operations in a second, and has two seconds."""
    sizes = run("""
from gpu_geoproc.compute import idw
sizes = []
class Stop(BackendError):
    pass
def get_function(name):
    def kernel(blocks, block, arguments):
        if name in ("estimate", "summarise_near"):
            sizes.append(int(arguments[1] - arguments[0]))
            raise Stop
    return kernel
cupy.cuda.Module.return_value.get_function = get_function
points = np.random.default_rng(0).uniform(0, 1, (200_000, 2))
for compute in (
    lambda job: idw.at_points(points, points[:, 0], points, idw.Options(radius=0.9), job=job),
    lambda job: distance.summary(points, points, distance.Options(limit=0.9), job=job),
):
    try:
        compute(Job("gpu"))
    except Stop:
        pass
print(json.dumps(sizes))
""")
    assert len(sizes) >= 2 and max(sizes) * 200_000 * 500 < 0.2 * 1e11


@pytest.mark.parametrize(
    ("float64_rate", "on_gpu"), [(1.7e13, [True, True]), (2e10, [False, True])], ids=["H100", "MX"]
)
def test_automatic_weighs_the_cards_float64_rate(float64_rate, on_gpu):
    """Geodesics are all float64, and the visibility index has none."""
    found = run(f"""
from gpu_geoproc.compute import geodesy, viewshed
from gpu_geoproc.compute.distance.plan import Plan
from gpu_geoproc.runtime.kernels.checks import Rates
from gpu_geoproc.runtime.native.host import Host
cuda.rates = lambda device: Rates(64 * {float64_rate}, {float64_rate})
Host.rates = Rates(2.4e9, 2.4e9)
jobs = [Job(threads=threads, monitor=Recorder()) for threads in (32, 1)]
points = np.random.default_rng(0).uniform(0, 80, (100_000, 2))
Plan(points, points, distance.Options(geodesy.GEODESIC), jobs[0])
viewshed.iter_visibility_index(viewshed.Terrain.from_array(np.zeros((2000, 2000)), 10), job=jobs[1])
print(json.dumps([[job.on_gpu, job.monitor.messages[-1]] for job in jobs]))
""")
    assert [chosen for chosen, _ in found] == on_gpu
    assert all(chosen or "A stand-in would take about" in reason for chosen, reason in found)


def test_a_short_job_does_not_wait_for_the_cards_kernels():
    found = run("""
def choice(backend, seconds):
    job = Job(backend, threads=1, monitor=Recorder())
    job.choose_backend(seconds)
    return job.on_gpu, job.monitor.messages[0]
machine_code.compile_in_background = lambda *given: True
found = [choice("auto", 5), choice("auto", 30), choice("gpu", 5)]
machine_code.compile_in_background = lambda *given: False
print(json.dumps([*found, choice("auto", 5)]))
""")
    assert [on_gpu for on_gpu, _ in found] == [False, True, True, True]
    assert "compiled in the background" in found[0][1]


def test_a_rocm_build_of_cupy_is_declined():
    found = run("""
cupy.cuda.runtime.is_hip = True
print(json.dumps([attempt("auto"), attempt("gpu")]))
""")
    assert [used for used, _ in found] == ["numpy", "refused"]
    assert all("ROCm" in message for _, message in found)


def test_a_mac_bundle_is_given_its_own_launcher(tmp_path, monkeypatch):
    contents = tmp_path / "QGIS.app/Contents"
    for file in ("MacOS/python", "Frameworks/bin/python3"):
        (contents / file).parent.mkdir(parents=True)
        (contents / file).touch()
    monkeypatch.setattr(sys, "prefix", str(contents / "Frameworks"))
    assert Path(Python.running().program) == contents / "MacOS/python"
