"""Files are written beside their destination and moved into place only when whole."""

from __future__ import annotations

import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from osgeo import gdal, osr

from ..runtime.errors import OutputError
from .gdal_errors import SCRATCH_PREFIX, writing

# What describes an old file, and would misdescribe or corrupt the new one.
_LEFTOVERS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm", "-journal")
_COMPANIONS = {
    ".shp": (".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx"),
    ".asc": (".prj",),
    ".bil": (".prj", ".stx"),
    ".csv": (".csvt",),
    ".gml": (".gfs",),
}


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path of the same name in a fresh folder, whose files then replace the destination's."""
    if destination.as_posix().startswith("/vsi"):
        raise OutputError(f"{destination} is not on a disk. Give an ordinary path.")
    destination = destination.resolve() if destination.is_symlink() else destination
    with scratch_folder(destination) as folder:
        yield folder / destination.name
        with writing(destination):
            written = sorted(folder.iterdir(), key=lambda file: file.name != destination.name)
            stale = [destination.name + ending for ending in _LEFTOVERS]
            stale += [
                destination.stem + ending
                for ending in _COMPANIONS.get(destination.suffix.lower(), ())
            ]
            if _shares_projection(destination, folder):
                stale = [name for name in stale if not name.endswith(".prj")]
            # The main file goes first: if it is locked, nothing has been touched.
            for file in written:
                file.replace(destination.with_name(file.name))
            for name in set(stale) - {file.name for file in written}:
                destination.with_name(name).unlink(missing_ok=True)


def _shares_projection(destination: Path, folder: Path) -> bool:
    """A Shapefile and an ASCII grid of one name have one .prj file, so must have one CRS."""
    others = (
        destination.with_suffix(e)
        for e in (".shp", ".asc", ".bil")
        if e != destination.suffix.lower()
    )
    other, old = next(filter(Path.exists, others), None), destination.with_suffix(".prj")
    if other and old.exists() and (new := folder / old.name).exists():
        first, second = osr.SpatialReference(), osr.SpatialReference()
        for reference, file in ((first, old), (second, new)):
            reference.ImportFromESRI(file.read_text(errors="replace").splitlines())
        if not first.IsSame(second):
            raise OutputError(f"{old} holds the CRS of {other.name}. Give the output another name.")
    return other is not None


@contextmanager
def scratch_folder(destination: Path) -> Iterator[Path]:
    with writing(destination):
        if destination.is_dir():
            raise OutputError(f"{destination} is a folder, and is not replaced. Give another name.")
        if destination.exists() and not destination.stat().st_mode & stat.S_IWUSR:
            raise OutputError(f"{destination} is read-only. Allow writing, or give another name.")
        if destination.suffix.lower() == ".gpkg" and destination.exists():
            _require_unlocked(destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=destination.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _require_unlocked(database: Path) -> None:
    """Replacing a database that another program is writing to would lose that program's work."""
    try:
        with (
            gdal.config_option("SQLITE_BUSY_TIMEOUT", "1000"),
            gdal.OpenEx(str(database), gdal.OF_UPDATE) as dataset,
        ):
            dataset.ExecuteSQL("DELETE FROM gpkg_contents WHERE 0")
    except RuntimeError as error:
        if "locked" in str(error):
            raise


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
