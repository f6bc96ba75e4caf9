"""Finds missing libraries, and words the command that would add them. It installs nothing."""

from __future__ import annotations

import importlib
import re
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

LIBRARIES = {
    "scipy": ("SciPy", "scipy>=1.9"),
    "shapely": ("Shapely 2", "shapely>=2"),
    "pyproj": ("pyproj", "pyproj>=3.4"),
    "distributed": ("Dask", "distributed>=2024.1"),
}
"""The modules that some QGIS installs lack, each with its title and its pip requirement."""

INSTALL_TOOL = "the tool 'Install what is missing' (gpu_geoproc:install)"
_FLATPAK_PIP = "flatpak run --command=pip3 org.qgis.qgis"
Kind = Literal["environment", "osgeo4w", "flatpak", "managed", "system"]


@dataclass(frozen=True)
class Python:
    """A Python installation: how it takes packages, its interpreter, and its NumPy's version."""

    kind: Kind
    program: str
    numpy: str | None

    @classmethod
    def running(cls) -> Python:
        """Describe the installation that runs this code."""
        # sys.executable may be QGIS itself.
        prefix = Path(sys.prefix)
        name = "python{}.{}".format(*sys.version_info)
        places = (f"bin/{name}", "python.exe", "Scripts/python.exe", "bin/python3")
        candidates = [prefix / place for place in places]
        # In a macOS bundle, only the launcher beside QGIS sets up the interpreter's paths.
        for bundle in (folder for folder in prefix.parents if folder.suffix == ".app"):
            candidates.insert(0, bundle / "Contents/MacOS/python")
        program = next((str(path) for path in candidates if path.exists()), "python3")
        kind: Kind = "system"
        if Path("/.flatpak-info").exists():
            kind = "flatpak"
        elif (prefix / "conda-meta").is_dir() or sys.prefix != sys.base_prefix:
            kind = "environment"
        elif sys.platform == "win32":
            kind = "osgeo4w"
        elif Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
            kind = "managed"
        try:
            import numpy as np
        except ImportError:
            return cls(kind, program, None)
        return cls(kind, program, np.__version__)

    def command(self, *packages: str) -> str:
        """Return where and what to type to install packages, as in "in a terminal: ...".

        The command pins the installed NumPy, since replacing that would break GDAL's bindings.
        """
        pinned = [*packages, *([f"numpy=={self.numpy}"] if self.numpy else [])]
        wanted = " ".join(f'"{name}"' for name in pinned)
        pip = f'"{self.program}" -m pip install'
        return {
            "environment": f"in a terminal: {pip} {wanted}",
            "osgeo4w": f"in the OSGeo4W Shell: python -m pip install {wanted}",
            "flatpak": f"in a terminal: {_FLATPAK_PIP} install --user {wanted}",
            "managed": f"in a terminal: {pip} --user --break-system-packages {wanted}",
            "system": f"in a terminal: {pip} --user {wanted}",
        }[self.kind]

    @property
    def needs_cuda_toolkit(self) -> bool:
        """Whether NumPy 1 rules out CuPy 14, the first to bring its own CUDA compiler."""
        return (self.numpy or "").startswith("1.")

    @property
    def cupy(self) -> tuple[str, ...]:
        """The pip requirements for the CuPy that suits this NumPy.

        The build for CUDA 12 reaches more cards than that for 13, and also runs on newer drivers.
        Of NVIDIA's libraries, the kernels need only the runtime and the compiler.
        """
        if self.needs_cuda_toolkit:
            return ("cupy-cuda12x==13.6.*",)
        return "cupy-cuda12x==14.2.*", "cuda-toolkit[cudart,nvrtc]==12.9.*"

    def cupy_advice(self) -> str:
        advice = f"run {INSTALL_TOOL}, or {self.command(*self.cupy)}"
        if self.needs_cuda_toolkit:
            return f"install NVIDIA's CUDA Toolkit 12.8 or 12.9, and {advice}"
        return advice


def library_versions(with_dask: bool) -> dict[str, str]:
    """Return each library's version by module, or "missing" with the import's error."""
    versions = {}
    for module in (name for name in LIBRARIES if with_dask or name != "distributed"):
        try:
            versions[module] = importlib.import_module(module).__version__
        except ImportError as error:
            versions[module] = f"missing ({error})"
    return versions


def is_lacking(module: str, version: str) -> bool:
    """Return whether a version from `library_versions` is missing or too old."""
    return version.startswith("missing") or is_too_old(module, version)


def missing_library_message(module: str) -> str:
    title, requirement = LIBRARIES[module]
    return (
        f"This needs {title}, which QGIS's Python does not have. Run {INSTALL_TOOL}, or "
        f"{Python.running().command(requirement)}\nThen restart QGIS."
    )


def is_too_old(module: str, version: str) -> bool:
    least, found = (
        [int(number) for number in re.findall(r"\d+", text)]
        for text in (LIBRARIES[module][1], version)
    )
    return found < least


def old_library_message() -> str | None:
    """Return advice on the first loaded library that is too old, or None if none is."""
    for module, (_, requirement) in LIBRARIES.items():
        version = getattr(sys.modules.get(module), "__version__", None)
        if version and is_too_old(module, version):
            return (
                f"This needs {requirement}, and QGIS's Python has version {version}. Run "
                f"{INSTALL_TOOL}, or {Python.running().command(requirement)}\nThen restart QGIS."
            )
    return None
