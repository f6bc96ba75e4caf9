"""Caches compiled code on disk.

A file's name ends in a digest of its bytes, because loading a damaged library would crash the
process.
"""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

PREBUILT = Path(__file__).with_name("prebuilt")
_MOST_KEPT = 12


class Variant(Protocol):
    """One build of some compiled code, for the CPU or for a card."""

    @property
    def platform(self) -> str:
        """What the names of all its versions start with. Only the newest few are kept."""

    @property
    def stem(self) -> str: ...

    @property
    def suffix(self) -> str: ...


def name_of(build: Variant, content: bytes) -> str:
    return f"{build.stem}-{hashlib.sha256(content).hexdigest()[:16]}{build.suffix}"


def find(folder: Path, build: Variant) -> Iterator[Path]:
    """Yield the undamaged libraries of this build in a folder."""
    for path in sorted(folder.glob(f"{build.stem}-*{build.suffix}")):
        if _is_intact(path, build):
            yield path


def _is_intact(path: Path, build: Variant) -> bool:
    try:
        return path.name == name_of(build, path.read_bytes())
    except OSError:
        return False


def keep(folder: Path, build: Variant, content: bytes) -> Path:
    """Save a library in a cache, delete the oldest ones there, and return its path.

    The file appears whole or not at all, so other processes may do the same at once.
    """
    path = folder / name_of(build, content)
    handle, draft = tempfile.mkstemp(".part", dir=folder)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        Path(draft).replace(path)
    except OSError:
        Path(draft).unlink()
        # Windows does not replace a library that another process has loaded.
        if not _is_intact(path, build):
            raise
    with suppress(OSError):
        kept = folder.glob(f"{build.platform}-*{build.suffix}")
        for old in sorted(kept, key=os.path.getmtime)[:-_MOST_KEPT]:
            old.unlink()
    return path


def caches() -> Iterator[Path]:
    """Yield the cache folders that this user, and nobody else, can write to.

    The second is in the temporary folder, for users whose home is read-only.
    """
    user = "" if sys.platform == "win32" else f"-{os.getuid()}"
    for place in (_user_cache, lambda: Path(tempfile.gettempdir(), f"gpu_geoproc{user}")):
        try:
            (folder := place()).mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except (OSError, RuntimeError):  # RuntimeError: there is no home.
            continue
        if _is_private(folder):
            yield folder


def named_cache() -> Path | None:
    named = os.environ.get("GPU_GEOPROC_CACHE")
    return Path(named).absolute() if named else None


def _user_cache() -> Path:
    if named := named_cache():
        return named
    variable, in_home = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", ".cache"))
    return Path(os.environ.get(variable) or Path.home() / in_home, "gpu_geoproc")


def _is_private(folder: Path) -> bool:
    """Return whether only this user can write here. Anyone who can may run code as this user."""
    if sys.platform == "win32":
        return True
    owners = {folder.lstat().st_uid, folder.stat().st_uid}
    return owners == {os.getuid()} and not folder.stat().st_mode & 0o022
