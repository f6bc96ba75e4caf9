"""Scratch folders, and checks that a file can be written. This needs neither QGIS nor GDAL."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...runtime.errors import OutputError
from .write_errors import SCRATCH_PREFIX, explained


def new_scratch_folder(destination: Path) -> Path:
    """Make a hidden folder beside the destination."""
    # Not mkdtemp: on Windows its folder is private, and files keep those rights when they move.
    folder = destination.with_name(SCRATCH_PREFIX + secrets.token_hex(4))
    with explained(destination):
        folder.mkdir(parents=True)
    return folder


@contextmanager
def scratch_folder(destination: Path) -> Iterator[Path]:
    folder = new_scratch_folder(destination)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def require_writable_folder(destination: Path) -> None:
    """Refuse a folder in which nothing can be created.

    Only trying tells, on a network share or under Windows's access lists.
    """
    with scratch_folder(_nearest_folder(destination) / destination.name):
        pass


def require_writable_file(file: Path) -> None:
    """Refuse a folder, a special file or a read-only file. A missing file is accepted."""
    if file.is_dir():
        raise OutputError(f"{file} is a folder, and is not replaced. Give another name.")
    if file.exists() and not file.is_file():
        raise OutputError(f"{file} is not an ordinary file. Give another name.")
    if file.exists() and not file.stat().st_mode & stat.S_IWUSR:
        raise OutputError(f"{file} is read-only. Allow writing, or give another name.")


def require_replaceable(file: Path) -> None:
    """Refuse what `require_writable_file` does, and a file that another program has locked.

    On Windows, a program such as Excel lets nobody else write to a file that it has open.
    """
    require_writable_file(file)
    if os.name == "nt" and file.exists():
        with explained(file):
            file.open("r+b").close()


def require_not_truncated(folder: Path) -> None:
    """Raise OSError if a file in the folder may have been cut short.

    Many drivers ignore a failure of their last write. A file that ended because the disk was full,
    or because it reached a limit on its size, cannot take one more byte, whatever its format.
    """
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("ab", buffering=0) as opened:
            size = opened.tell()
            opened.write(b"\0")
            opened.truncate(size)


def _nearest_folder(destination: Path) -> Path:
    """Return the closest folder above the destination that already exists."""
    folders = destination.absolute().parents
    return next((folder for folder in folders if folder.exists()), folders[-1])


def free_bytes(destination: Path) -> int:
    with explained(destination):
        return shutil.disk_usage(_nearest_folder(destination)).free


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
