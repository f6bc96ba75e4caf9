"""What the install tool would fetch, found without using the network."""

from __future__ import annotations

from collections.abc import Iterator

from ...runtime.gpu import advice
from ...runtime.gpu.driver import read_driver
from ...runtime.job import Job
from ...runtime.native import compilers, library
from ...runtime.packages.install import LIBRARIES, Python, is_lacking, library_versions


def missing_packages(job: Job) -> Iterator[tuple[str, str]]:
    """Yield each requirement to ask pip for, with the reason."""
    for module, version in library_versions(with_dask=bool(job.scheduler)).items():
        if is_lacking(module, version):
            title, requirement = LIBRARIES[module]
            state = version if version.startswith("missing") else f"only {version}"
            yield requirement, f"{title} is {state}"
    kernels = library.load(job.check_cancelled, job.monitor.info)
    has_own_compiler = compilers.zig() or compilers.named_by_user()
    if not kernels.host and kernels.compiler_would_help and not has_own_compiler:
        yield compilers.ZIG, "a compiler for the CPU's kernels, about 400 MB on disk"
    driver = read_driver()
    python = Python.running()
    if driver and not advice.why_cupy_cannot_work(driver) and not advice.cupy_builds():
        cupy, *libraries = python.cupy
        rest = (
            "You must also install NVIDIA's CUDA Toolkit 12.8 or 12.9"
            if python.needs_cuda_toolkit
            else "With NVIDIA's libraries it takes about 0.6 GB on disk"
        )
        yield cupy, f"CuPy for the {driver.cards[0].name}. {rest}"
        for requirement in libraries:
            yield requirement, "NVIDIA's runtime and compiler"
