"""Advises on the next step towards a working GPU, from what this computer has installed."""

from __future__ import annotations

import importlib.metadata
import sys
from contextlib import suppress

from ..packages.install import Python
from .driver import NvidiaDriver
from .probe import GpuStatus

_OLDEST_CARD, _OLDEST_CUDA = (6, 0), (12, 0)
_OLDEST_CARD_FOR_CUDA_13 = (7, 5)
_CUPY_BUILDS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")


def cupy_builds() -> dict[str, str]:
    """Return the version of each installed CuPy package, by its name."""
    versions = {}
    for name in _CUPY_BUILDS:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def why_cupy_cannot_work(driver: NvidiaDriver, install: str = "install CuPy") -> str:
    """Return why no CuPy would work with this driver and its cards, or "" if one would."""
    if not driver.cards:
        return "The driver finds no card. Check CUDA_VISIBLE_DEVICES, or restart the computer."
    if max(card.capability for card in driver.cards) < _OLDEST_CARD:
        return "The card is older than compute capability 6.0 (GeForce 10), so the CPU is used."
    if driver.cuda < _OLDEST_CUDA:
        return f"Update the NVIDIA driver to version 525 or later, then {install}."
    return ""


def next_step(
    status: GpuStatus, driver: NvidiaDriver | None, python: Python, builds: dict[str, str]
) -> str:
    """Return what the user should do to get the GPU working, or "" if it works."""
    if status.usable:
        return ""
    if sys.platform == "darwin":
        return "No Mac has CUDA. The tools use the CPU here, or the GPUs of a Dask cluster."
    install = f"{python.cupy_advice()}\nThen restart QGIS"
    if driver is None:
        return (
            "There is no NVIDIA driver, so the tools use the CPU. If this computer has an NVIDIA "
            f"card, install its driver, then {install}."
        )
    if problem := why_cupy_cannot_work(driver, install):
        return problem
    suits_13 = driver.cuda >= (13, 0) and driver.cards[0].capability >= _OLDEST_CARD_FOR_CUDA_13
    unsuited = (
        len(builds) > 1
        or "cupy-cuda11x" in builds
        or ("cupy-cuda13x" in builds and not suits_13)
        or (python.needs_cuda_toolkit and any(int(v.split(".")[0]) >= 14 for v in builds.values()))
    )
    if unsuited:
        return f"Remove {' and '.join(builds)} with the same pip's uninstall, then {install}."
    return f"{status.description}." if builds else f"To use the GPU, {install}."
