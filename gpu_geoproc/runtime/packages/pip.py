"""Fetches packages into the plugin's own folder, with the pip of QGIS's Python."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from .. import processes
from ..errors import InputError, OutputError
from ..job import Job
from .install import Python
from .own_packages import OwnPackages, site_packages

# Only wheels are taken, so nothing is built and no set-up script runs.
_OPTIONS = """--only-binary=:all: --no-user --no-input --disable-pip-version-check
    --progress-bar=off --no-warn-script-location"""
_FIXES = {
    "no module named pip": "Add pip to QGIS's Python: it is python3-pip in OSGeo4W and on Linux",
    "no such option": "Update pip to version 22.2 or later",
    "no space left": "Free some room on the disks of the QGIS profile and of temporary files",
    **dict.fromkeys(
        ("long path support", "winerror 206"),
        "A path is too long for Windows. Turn on its long paths, or use a QGIS profile with a "
        "shorter name",
    ),
}


def fetch(wanted: Sequence[str], own: OwnPackages, wheels: Path | None, job: Job) -> list[str]:
    """Install what `wanted` needs and QGIS lacks, and return each package as name==version.

    Either all are installed or none. `wheels` is a folder to take them from in place of PyPI.
    """
    if wheels and not any(wheels.glob("*.whl")):
        raise InputError(f"There is no .whl file in {wheels}. Name the folder that holds them.")
    try:
        batch = own.new_batch()
    except OSError as error:
        raise OutputError(f"{own.folder} cannot be written to ({error}).") from None
    try:
        # Under the profile, the paths that pip unpacks CuPy to would pass Windows's 259 characters.
        with TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as scratch:
            pip = _Pip(Path(scratch), own, wheels, job)
            if pins := pip.resolve(wanted):
                job.monitor.info(f"Fetching {', '.join(pins)}.")
                pip.install(pins, site_packages(batch))
                job.check_cancelled()
                own.accept(batch)
        return pins
    finally:
        if batch not in own.batches():
            shutil.rmtree(batch, ignore_errors=True)
        with suppress(OSError):  # It stays if it holds anything.
            own.folder.rmdir()


class _Pip:
    def __init__(self, scratch: Path, own: OwnPackages, wheels: Path | None, job: Job) -> None:
        self._scratch = scratch
        self._wheels = wheels
        self._job = job
        self._python = Python.running()
        earlier = [str(site_packages(batch)) for batch in reversed(own.batches())]
        self._path = os.pathsep.join(filter(None, [*earlier, os.environ.get("PYTHONPATH")]))

    def resolve(self, wanted: Sequence[str]) -> list[str]:
        """Return the packages that pip would install, each as name==version.

        Pinning QGIS's NumPy makes pip choose versions that suit it.
        """
        report = self._scratch / "report.json"
        with self._job.stage(0, 0.3):
            numpy = f"numpy=={self._python.numpy}"
            self._run(["--dry-run", f"--report={report}", *wanted, numpy], 4 * len(wanted))
        found = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
        return [f"{m['name']}=={m['version']}" for m in found if m["name"].lower() != "numpy"]

    def install(self, pins: Sequence[str], target: Path) -> None:
        with self._job.stage(0.3, 0.9):
            self._run(["--no-deps", "--no-compile", f"--target={target}", *pins], len(pins))
        if (target / "numpy").exists():
            raise InputError(
                "One of the packages brings its own NumPy, which would break GDAL. Nothing was "
                "installed. Use the packages' own wheels from PyPI."
            )

    def _run(self, arguments: Sequence[str], packages: int) -> None:
        """Run `pip install`, and report progress against the expected number of `packages`.

        Downloads and temporary files stay in the scratch folder, so cancelling leaves none.
        """
        begun = 0

        def on_line(line: str) -> None:
            nonlocal begun
            if line.startswith(("Collecting", "Processing")):
                begun += 1
            if not line.startswith("Requirement already"):
                self._job.monitor.info(line)
            self._job.progress(begun / (packages + 1))

        source = ["--no-index", f"--find-links={self._wheels.as_uri()}"] if self._wheels else []
        command = [self._python.program, "-m", "pip", "install", *_OPTIONS.split(), *source]
        variables = os.environ | dict.fromkeys(("TMPDIR", "PIP_CACHE_DIR"), str(self._scratch))
        variables |= {
            "PYTHONPATH": self._path,
            "PYTHONIOENCODING": "utf-8",
            "PYTHONUNBUFFERED": "1",
        }
        try:
            check = self._job.check_cancelled
            processes.run([*command, *arguments], check, on_line, cwd=self._scratch, env=variables)
        except OSError as error:
            usual = (
                f"Put the wheels for this Python, and all that they need, in {self._wheels}"
                if self._wheels
                else "Check the connection and HTTPS_PROXY, or name a folder of wheels"
            )
            fix = next((fix for sign, fix in _FIXES.items() if sign in str(error).lower()), usual)
            raise InputError(f"pip failed, and nothing was installed. {fix}.\n{error}") from None
