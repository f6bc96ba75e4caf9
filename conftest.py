"""Options and fixtures for the whole suite, docstring examples included."""

import os
from dataclasses import replace

import pytest

from gpu_geoproc.runtime.gpu.probe import probe_gpu
from gpu_geoproc.runtime.native import library

KEPT = ("GPU_GEOPROC_DATA", "GPU_GEOPROC_CXX", "GPU_GEOPROC_CACHE")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail where there is no GPU")
    parser.addoption("--unpooled", action="store_true", help="give each GPU array its own memory")


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith("GPU_GEOPROC_")]:
        if name not in KEPT:
            del os.environ[name]
    if config.getoption("--require-gpu") and not probe_gpu().usable:
        raise pytest.UsageError(f"A GPU is required. {probe_gpu().description}")
    if config.getoption("--unpooled"):
        import cupy

        # Within one block of the pool, memcheck cannot tell where an array ends.
        cupy.cuda.set_allocator(None)
    if not library.load().host:
        raise pytest.UsageError(f"The tests need compiled kernels. {library.load().description}")


def pytest_report_header():
    return [f"GPU: {probe_gpu().description}", f"CPU kernels: {library.load().description}"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        is_compute = item.path.parent == config.rootpath / "tests/compute"
        if is_compute and not item.get_closest_marker("numpy"):
            item.add_marker(pytest.mark.sanitized)
    if not probe_gpu().usable:
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no usable GPU"))


@pytest.fixture(
    params=[
        pytest.param("numpy", marks=pytest.mark.numpy),
        "cpu",
        "launchers",
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def backend(request, monkeypatch):
    """`launchers` is the CPU with the GPU's plans, launchers, kernels and rules for arrays."""
    if request.param != "launchers":
        return request.param
    from gpu_geoproc.runtime import job, machine
    from gpu_geoproc.runtime.kernels import device
    from tests.support.pretend_card import PretendCard

    def on_card(call):
        def wrapped(given):
            with device.using(PretendCard(device.current())):
                return call(given)

        return wrapped

    def launching(work, *others):
        solver = work.gpu and (lambda shared: on_card(on_card(work.gpu)(shared)))
        return machine.Machine(replace(work, compiled=solver or work.compiled), *others)

    monkeypatch.setattr("gpu_geoproc.runtime.executor.Machine", launching)
    monkeypatch.setattr(job, "COMPILED", job.CUDA)
    return "cpu"


@pytest.fixture
def job(backend):
    """A job that is held to its back end, so a test cannot pass on the other."""
    from gpu_geoproc.compute import Job

    return Job(backend)
