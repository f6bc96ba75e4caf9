"""The plugin's own folder of Python packages, in the QGIS profile.

Each installation is a batch in a new subfolder, so no file that is in use is ever replaced. A batch
counts only once it is marked as complete.
"""

from __future__ import annotations

import importlib
import shutil
import site
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from .wheels import bind_to_own_libraries

_COMPLETE, _REMOVED = "whole", "removed"


class OwnPackages:
    def __init__(self, profile: str | Path) -> None:
        self.folder = Path(profile, "gpu_geoproc_packages").absolute()

    def activate(self) -> None:
        """Put the packages on `sys.path`, ahead of older copies that QGIS has.

        NumPy is never among them. Batches that an earlier removal left behind are deleted first.
        """
        for marker in list(self.folder.glob(f"*/{_REMOVED}")):
            _delete(marker.parent)
        for batch in self.batches():
            if (path := str(site_packages(batch))) not in sys.path:
                sites = (n for n, entry in enumerate(sys.path) if str(entry).endswith("-packages"))
                sys.path.insert(next(sites, len(sys.path)), path)
                # CuPy looks for NVIDIA's libraries under these prefixes, and not along sys.path.
                site.PREFIXES.append(str(batch))
                importlib.invalidate_caches()
        bind_to_own_libraries()

    def batches(self) -> list[Path]:
        """Return the folders of the complete batches that suit this Python, oldest first."""
        if not self.folder.is_dir():
            return []
        return sorted(
            marker.parent for marker in self.folder.glob(f"{_python_tag()}-*/{_COMPLETE}")
        )

    def new_batch(self) -> Path:
        names = (self.folder / f"{_python_tag()}-{number:03}" for number in count(1))
        batch = next(name for name in names if not name.exists())
        batch.mkdir(parents=True)
        return batch

    def accept(self, batch: Path) -> None:
        """Mark a batch as complete, and make it importable."""
        (batch / _COMPLETE).touch()
        self.activate()

    def remove(self) -> bool:
        """Delete all batches, and return whether all are gone.

        Windows locks loaded libraries, so those stay until the next `activate`.
        """
        for batch in list(self.folder.glob("*")):
            sys.path[:] = [entry for entry in sys.path if entry != str(site_packages(batch))]
            site.PREFIXES[:] = [prefix for prefix in site.PREFIXES if prefix != str(batch)]
            _delete(batch)
        if not any(self.folder.glob("*")):
            shutil.rmtree(self.folder, ignore_errors=True)
        return not self.folder.exists()


def site_packages(batch: Path) -> Path:
    return Path(site.getsitepackages([str(batch)])[-1])


def _python_tag() -> str:
    """Return the versions of Python and NumPy, with which a batch's name starts.

    One profile may serve several QGIS versions, whose compiled packages do not mix.
    """
    import numpy as np

    return "py{}{}-numpy{}".format(*sys.version_info[:2], np.__version__.partition(".")[0])


def _delete(batch: Path) -> None:
    with suppress(OSError):
        (batch / _COMPLETE).unlink(missing_ok=True)
        shutil.rmtree(batch, ignore_errors=True)
        if batch.is_dir():
            (batch / _REMOVED).touch()
