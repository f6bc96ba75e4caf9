"""Options and fixtures for the whole suite, docstring examples included."""

import os

import pytest

from gpu_geoproc.runtime.gpu.probe import probe_gpu


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail where there is no GPU")


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith("GPU_GEOPROC_")]:
        if name != "GPU_GEOPROC_DATA":
            del os.environ[name]
    if config.getoption("--require-gpu") and not probe_gpu().usable:
        raise pytest.UsageError(f"A GPU is required. {probe_gpu().description}")


def pytest_report_header():
    return f"GPU: {probe_gpu().description}"


def pytest_collection_modifyitems(items):
    if not probe_gpu().usable:
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no usable GPU"))


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def job(backend):
    """A job that is held to its back end, so a test cannot pass on the other."""
    from gpu_geoproc.compute import Job

    return Job(backend)
