import shlex
import sys

import numpy as np
import pytest

from gpu_geoproc.compute import Job
from gpu_geoproc.compute import _self_test as self_test
from gpu_geoproc.runtime.gpu.advice import next_step
from gpu_geoproc.runtime.gpu.driver import Card, NvidiaDriver, read_driver
from gpu_geoproc.runtime.gpu.probe import GpuStatus, probe_gpu
from gpu_geoproc.runtime.native import library
from gpu_geoproc.runtime.packages.install import Python

BROKEN = GpuStatus(False, "It broke")
NEW, OLD = (Python("managed", "/usr/bin/python3.12", numpy) for numpy in ("2.2.4", "1.26.4"))


def driver(cuda=(13, 0), capability=(8, 6)):
    return NvidiaDriver(cuda, [Card("A card", capability, 8192)])


def test_the_report_tells_of_this_computer(cpu, tmp_path):
    results = cpu.results("diagnostics", OUTPUT=tmp_path / "a.html")
    assert results["SELF_TEST_PASSED"] and results["GPU_USABLE"] == probe_gpu().usable
    for text in (cpu.log, (tmp_path / "a.html").read_text()):
        assert np.__version__ in text and text.count("passed on the CPU") == 5
    if not results["GPU_USABLE"] and read_driver() is None:
        program, *_, pinned = shlex.split(results["ADVICE"].split("terminal: ")[1].splitlines()[0])
        assert program.startswith(sys.prefix) and pinned == f"numpy=={np.__version__}"


@pytest.mark.gpu
def test_the_driver_is_read_as_cupy_reads_it(cpu, tmp_path):
    import cupy

    card, known = read_driver().cards[0], cupy.cuda.runtime.getDeviceProperties(0)
    assert card == Card(
        known["name"].decode(), (known["major"], known["minor"]), known["totalGlobalMem"] >> 20
    )
    results = cpu.results("diagnostics", OUTPUT=tmp_path / "a.html")
    assert (results["SELF_TEST_PASSED"], results["ADVICE"], results["BACKEND_USED"]) == (
        True,
        "",
        "cuda",
    )
    assert cpu.log.count("passed on the CPU and the GPU") == 5


def test_a_self_test_can_fail():
    cpu, other = Job("cpu"), Job("cpu", threads=7)
    check = self_test.Check(lambda job: np.array([1, job is other]), 1, 0.5)
    assert check.problem(cpu, {}) is None and "GPU differ" in check.problem(cpu, {"GPU": other})
    assert "gives 1 for 2" in self_test.Check(check.run, 2, 0.5).problem(cpu, {})


def test_missing_compiled_kernels_are_reported(cpu, tmp_path, monkeypatch):
    assert cpu.results("diagnostics", OUTPUT=tmp_path / "a.html")["COMPILED"]
    monkeypatch.setattr(library, "_loaded", library.LibraryStatus(None, "No compiler"))
    results = cpu.results("diagnostics", OUTPUT=tmp_path / "a.html")
    assert results["SELF_TEST_PASSED"] and not results["COMPILED"]
    assert "No compiler" in results["ADVICE"]


def test_a_missing_library_gets_its_command(cpu, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    assert '"shapely>=2"' in cpu.results("diagnostics", OUTPUT=tmp_path / "a.html")["ADVICE"]


def test_a_cluster_is_reported(cpu, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("GPU_GEOPROC_SCHEDULER", cluster.address)
    cpu("diagnostics", OUTPUT=tmp_path / "a.html")
    assert "Cluster: 2 Dask worker(s)" in cpu.log


@pytest.mark.parametrize(
    ("found", "python", "builds", "expected"),
    [
        (None, NEW, {}, "no NVIDIA driver"),
        (NvidiaDriver((13, 0), []), NEW, {}, "finds no card"),
        (driver(capability=(5, 2)), NEW, {}, "older than compute capability 6.0"),
        (driver((11, 8)), NEW, {}, "Update the NVIDIA driver"),
        (
            driver(),
            NEW,
            {},
            '--break-system-packages "cupy-cuda12x==14.2.*" '
            '"cuda-toolkit[cudart,nvrtc]==12.9.*" "numpy==2.2.4"',
        ),
        (driver(), OLD, {}, '"cupy-cuda12x==13.6.*" "numpy==1.26.4"'),
        (driver(), OLD, {"cupy-cuda12x": "14.1.0"}, "Remove cupy-cuda12x"),
        (driver((12, 6)), NEW, {"cupy-cuda13x": "14.1.0"}, "Remove cupy-cuda13x"),
        (driver(capability=(6, 1)), NEW, {"cupy-cuda13x": "14.1.0"}, "Remove cupy-cuda13x"),
        (driver(), NEW, {"cupy-cuda13x": "14.1.0"}, "It broke"),
    ],
)
def test_the_next_step(found, python, builds, expected):
    assert expected in next_step(BROKEN, found, python, builds)


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("osgeo4w", "OSGeo4W Shell: python -m pip install"),
        ("flatpak", "--command=pip3 org.qgis.qgis"),
        ("system", '"/a b/python" -m pip install --user'),
    ],
)
def test_every_platforms_command_keeps_numpy(kind, start):
    command = Python(kind, "/a b/python", "1.24.2").command("scipy")
    assert start in command and command.endswith('"scipy" "numpy==1.24.2"')
