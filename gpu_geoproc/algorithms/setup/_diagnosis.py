"""The checks and self-tests behind the diagnostics tool."""

from __future__ import annotations

import platform
from contextlib import closing
from html import escape

from osgeo import gdal
from qgis.core import Qgis

from ...compute._self_test import CHECKS
from ...runtime.errors import BackendError
from ...runtime.gpu import advice
from ...runtime.gpu.driver import read_driver
from ...runtime.gpu.probe import probe_gpu
from ...runtime.job import Job
from ...runtime.machine import Outcome
from ...runtime.native import library
from ...runtime.packages.install import (
    INSTALL_TOOL,
    LIBRARIES,
    Python,
    is_lacking,
    library_versions,
)
from ...runtime.version import build


class Diagnosis:
    """The findings about this computer, and the advice that follows. Making it runs the checks."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._python = Python.running()
        self.status = probe_gpu(job.devices)
        driver = read_driver()
        builds = advice.cupy_builds()
        self.findings = {
            "GPU Geoprocessing": build(),
            "System": platform.platform(),
            "Settings": f"{job.backend}, {job.threads} thread(s), {job.memory >> 20} MB",
            "QGIS": f"{Qgis.version()}, with GDAL {gdal.__version__} and GEOS {Qgis.geosVersion()}",
            "Python": f"{platform.python_version()} at {self._python.program}",
            "NumPy": str(self._python.numpy),
        }
        self.advice: list[str] = []
        self._check_libraries()
        self._kernels = kernels = library.load(job.check_cancelled, job.monitor.info)
        self.findings["Compiled kernels"] = kernels.description if kernels.host else "not usable"
        if not kernels.host:
            self.advice.append(f"The CPU uses NumPy, which is slower. {kernels.description}.")
        self.findings["Driver"] = "for CUDA {}.{}".format(*driver.cuda) if driver else "not found"
        for number, card in enumerate(driver.cards if driver else ()):
            self.findings[f"Card {number}"] = "{}, {:,} MB, compute capability {}.{}".format(
                card.name, card.megabytes, *card.capability
            )
        self.findings["CuPy"] = ", ".join(map(" ".join, builds.items())) or "not installed"
        self.findings["GPU"] = (
            f"{self.status.description} works" if self.status.usable else "not usable"
        )
        if step := advice.next_step(self.status, driver, self._python, builds):
            self.advice.append(step)
        self.passed = self._test_back_ends()

    def _check_libraries(self) -> None:
        versions = library_versions(with_dask=bool(self._job.scheduler))
        self.findings |= {LIBRARIES[module][0]: version for module, version in versions.items()}
        if missing := [
            LIBRARIES[m][1] for m, version in versions.items() if is_lacking(m, version)
        ]:
            command = self._python.command(*missing)
            self.advice.append(
                f"For the missing or outdated libraries, run {INSTALL_TOOL}, or {command}"
            )
        elif self._job.scheduler:
            self._check_cluster()

    def _check_cluster(self) -> None:
        from ...runtime.cluster.client import Cluster

        try:
            with closing(Cluster(self._job.scheduler, "auto")) as cluster:
                self.findings["Cluster"] = cluster.description
        except BackendError as error:
            self.findings["Cluster"] = "not usable"
            self.advice.append(str(error))

    def _test_back_ends(self) -> bool:
        """Compare each usable back end with NumPy, and return whether all the checks passed."""
        passed = True
        usable = self.status.usable
        for number, (name, check) in enumerate(CHECKS.items()):
            self._job.progress(number / len(CHECKS))
            others = {}
            if self._kernels.host:
                others["the compiled kernels"] = Job("cpu", scheduler="")
            if usable:
                others["the GPU"] = Job("gpu", devices=self._job.devices, scheduler="")
            try:
                problem = check.problem(Job("numpy", scheduler=""), others)
            except (ImportError, BackendError) as error:
                problem = str(error)
            where = "on the CPU and the GPU" if usable else "on the CPU"
            self.findings[f"Self-test, {name}"] = (
                f"FAILED: {problem}" if problem else f"passed {where}"
            )
            self._job.record_outcome(
                Outcome(
                    backends={"cuda" if usable else "numpy"},
                    compiled=any(job.compiled for job in others.values()),
                )
            )
            passed = passed and not problem
        return passed

    def html(self) -> str:
        steps = "".join(f"<p>{escape(step)}</p>" for step in self.advice or ["Nothing is missing."])
        rows = "".join(
            f"<tr><th>{escape(topic)}<td>{escape(finding)}"
            for topic, finding in self.findings.items()
        )
        return (
            "<!doctype html><meta charset=utf-8><title>GPU Geoprocessing set-up</title><style>"
            "body{font:14px sans-serif;margin:2em}th{text-align:left;padding-right:2em}</style>"
            f"<h1>GPU Geoprocessing set-up</h1>{steps}<table>{rows}</table>"
        )
