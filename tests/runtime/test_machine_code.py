"""Keeping a card's compiled kernels, over a stand-in for CuPy's compiler."""

import sys
import time

import pytest

from gpu_geoproc.runtime.gpu import machine_code
from gpu_geoproc.runtime.native.background import BuildNote

CUDA = """
import pathlib, time
from types import SimpleNamespace

here = pathlib.Path(__file__).parent

def compile_using_nvrtc(source, options, arch, cache_in_memory):
    assert cache_in_memory, "NVRTC would be given a path."
    while (here / "held").exists():
        time.sleep(0.02)
    if (here / "broken").exists():
        raise RuntimeError("no NVRTC")
    with (here / "runs").open("a") as file:
        file.write(".")
    return f"{arch} {source}".encode(), None

compiler = SimpleNamespace(compile_using_nvrtc=compile_using_nvrtc)
nvrtc = SimpleNamespace(getVersion=lambda: (12, 9))
"""
FILES = machine_code._cuda_files()


@pytest.fixture
def cupy(tmp_path, monkeypatch):
    """The folder of the stand-in, which counts its compilations in the file `runs`."""
    (package := tmp_path / "José" / "cupy").mkdir(parents=True)
    (package / "cuda.py").write_text(CUDA)
    for name in ("__init__.py", "runs"):
        (package / name).touch()
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("GPU_GEOPROC_CACHE", str(tmp_path / "cache é"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(machine_code, "_complete", set())
    for name in ("cupy", "cupy.cuda"):
        monkeypatch.setitem(sys.modules, name, None)  # The test's end then restores the real one.
        del sys.modules[name]
    yield package
    machine_code._build_of.cache_clear()


def compilations(cupy):
    return len((cupy / "runs").read_text())


def wait_for_the_builder(tmp_path):
    deadline = time.monotonic() + 120
    while any(BuildNote(path).is_under_way for path in tmp_path.rglob("*.building")):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_code_is_kept_for_each_card_and_damaged_code_is_not_used(cupy, tmp_path):
    first = machine_code.machine_code(FILES[0], "89")
    assert machine_code.machine_code(FILES[0], "89") == first and compilations(cupy) == 1
    [kept] = tmp_path.rglob("*.cubin")
    kept.write_bytes(first[:100])
    assert machine_code.machine_code(FILES[0], "89") == first and compilations(cupy) == 2
    assert machine_code.machine_code(FILES[0], "61").startswith(b"61 ")


def test_all_kernels_are_compiled_once_in_the_background(cupy, tmp_path):
    (cupy / "held").touch()
    assert machine_code.compile_in_background("120") and machine_code.compile_in_background("120")
    (cupy / "held").unlink()
    wait_for_the_builder(tmp_path)
    assert not machine_code.compile_in_background("120")
    assert all(machine_code.machine_code(file, "120").startswith(b"120 ") for file in FILES)
    assert compilations(cupy) == len(FILES) > 10


def test_a_job_waits_only_for_its_own_kernels_and_those_come_first(cupy, tmp_path):
    for file in machine_code._cuda_files(["kmeans"]):
        machine_code.machine_code(file, "89")
    (cupy / "held").touch()
    assert not machine_code.is_awaited(["traffic"])
    assert machine_code.compile_in_background("89", ["traffic"])
    assert not machine_code.compile_in_background("89", ["kmeans"])
    assert machine_code.is_awaited(["traffic"]) and not machine_code.is_awaited(["kmeans"])
    order = machine_code._in_order_of_need(tmp_path / "cache é")
    assert {next(order).parent.name, next(order).parent.name} == {"kmeans", "traffic"}
    (cupy / "held").unlink()
    wait_for_the_builder(tmp_path)
    assert not machine_code.is_awaited(["traffic"]) and not list(tmp_path.rglob("*.wanted"))


def test_after_a_failure_in_the_background_jobs_compile_for_themselves(cupy, tmp_path):
    (cupy / "broken").touch()
    machine_code.compile_in_background("89")
    wait_for_the_builder(tmp_path)
    assert not machine_code.compile_in_background("89") and compilations(cupy) == 0
