"""Files are written beside their destination and moved into place only when whole."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..runtime.errors import OutputError
from .gdal_errors import writing

# What describes an old file, and would misdescribe or corrupt the new one.
_LEFTOVERS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm", "-journal")
_COMPANIONS = {
    ".shp": (".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx"),
    ".csv": (".csvt",),
    ".gml": (".gfs",),
}


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path of the same name in a fresh folder, whose files then replace the destination's."""
    with scratch_folder(destination) as folder:
        yield folder / destination.name
        with writing(destination):
            written = sorted(folder.iterdir(), key=lambda file: file.name != destination.name)
            stale = [destination.name + ending for ending in _LEFTOVERS]
            stale += [
                destination.stem + ending
                for ending in _COMPANIONS.get(destination.suffix.lower(), ())
            ]
            # The main file goes first: if it is locked, nothing has been touched.
            for file in written:
                file.replace(destination.with_name(file.name))
            for name in set(stale) - {file.name for file in written}:
                destination.with_name(name).unlink(missing_ok=True)


@contextmanager
def scratch_folder(destination: Path) -> Iterator[Path]:
    with writing(destination):
        if destination.is_dir():
            raise OutputError(f"{destination} is a folder. Give a file name.")
        destination.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".writing-", dir=destination.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def free_bytes(destination: Path) -> int:
    return shutil.disk_usage(
        next(folder for folder in destination.absolute().parents if folder.exists())
    ).free


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
