"""Compiles kernels in a process of its own, which goes on when QGIS or `qgis_process` has ended.

A note in the cache tells every process of the build. The builder touches the note as it works, and
at the end removes it, or writes there why it failed.
"""

from __future__ import annotations

import os
import site
import subprocess  # nosec B404
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ..errors import CancelledError
from ..packages.install import Python
from ..version import PACKAGE
from . import bundle
from .builds import Build
from .compilers import Command

_SILENT_SECONDS = 15  # A builder that has not touched its note for this long has been killed.
_FAILURE_SECONDS = 24 * 3600
_LOW_PRIORITY = 10
_NOT_STARTED = "The kernels could not be compiled in the background"
_FIX = "Run 'Check GPU and set-up', which compiles them"
# CuPy looks for NVIDIA's libraries under `site.PREFIXES`, to which the plugin adds its packages.
_CODE = """import importlib, site, sys
site.PREFIXES[:] = sys.argv[3:]
importlib.import_module(sys.argv[1]).build_for(sys.argv[2])"""


class BuildNote:
    """The note of one variant's build in the background."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, cache: Path, build: Build, commands: tuple[Command, ...]) -> BuildNote:
        # A failure does not hold for another compiler.
        return cls(cache / f"{build.stem}-{bundle.digest(repr(commands))}.building")

    @property
    def is_under_way(self) -> bool:
        return self._text(_SILENT_SECONDS) == ""

    @property
    def failure(self) -> str:
        """Why the last build failed, if it did so in the last day."""
        return self._text(_FAILURE_SECONDS) or ""

    def _text(self, newer_than: float) -> str | None:
        with suppress(OSError):
            if abs(time.time() - self.path.stat().st_mtime) < newer_than:
                return self.path.read_text("utf-8", "replace")
        return None

    def start(self, module: str) -> None:
        """Have a new process call this module's `build_for`, unless one has lately been started."""
        if self.is_under_way or self.failure:
            return
        try:
            self.path.write_bytes(b"")
            process = subprocess.Popen(  # nosec B603
                [Python.running().program, "-c", _CODE, module, str(self.path), *site.PREFIXES],
                # Whoever reads this program's output would otherwise wait for the builder too.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=self.path.parent,
                env=os.environ | _variables(self.path.parent),
                start_new_session=True,
                creationflags=_flags("CREATE_NO_WINDOW", "BELOW_NORMAL_PRIORITY_CLASS"),
            )
        except OSError as error:
            self.end(f"{_NOT_STARTED} ({error}). {_FIX}")
            return
        threading.Thread(target=self._watch, args=[process], daemon=True).start()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        """Note a builder that could not even begin, if this program lives to see it."""
        if process.wait() > 0 and self.is_under_way:
            self.end(f"{_NOT_STARTED} (status {process.returncode}). {_FIX}")

    def touch(self) -> None:
        """Show that the builder lives. If the cache has been deleted, this raises and stops it."""
        try:
            os.utime(self.path)
        except OSError:
            raise CancelledError from None

    def end(self, failure: str = "") -> None:
        with suppress(OSError):
            if failure:
                self.path.write_text(failure, "utf-8")
            else:
                self.path.unlink()


def yield_to_other_work() -> None:
    if sys.platform != "win32":  # There the process was started with a low priority.
        os.nice(_LOW_PRIORITY)


def _variables(cache: Path) -> dict[str, str]:
    """Return what lets the builder find this package, NumPy, a compiler from pip and the cache."""
    folders = [str(PACKAGE.parent), *(entry for entry in sys.path if Path(entry).is_absolute())]
    return {"PYTHONPATH": os.pathsep.join(folders), "GPU_GEOPROC_CACHE": str(cache)}


def _flags(*names: str) -> int:
    """Combine flags for a new process, which only Windows has."""
    return sum(getattr(subprocess, name, 0) for name in names)
