"""Which files make up a dataset, judged by name. This module needs neither QGIS nor GDAL.

GDAL's own list of a dataset's files is not used: for a VRT it includes the sources, and for a
damaged file there is none.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

# Statistics, pyramids and journals. They follow the whole name, as in a.tif.ovr, and would
# misdescribe or corrupt a new file.
_AFTER_THE_NAME = (".aux.xml", ".ovr", ".msk", ".vat.dbf", ".vat.cpg", "-wal", "-shm", "-journal")
_SHAPEFILE_TABLE = (".dbf", ".cpg", ".idm", ".ind")
_AFTER_THE_STEM = {
    ".shp": (".shp", ".shx", ".prj", ".qpj", ".qix", ".sbn", ".sbx", *_SHAPEFILE_TABLE),
    ".dbf": _SHAPEFILE_TABLE,
    ".tab": (".dat", ".id", ".map", ".ind"),
    ".mif": (".mid",),
    ".csv": (".csvt", ".prj"),
    ".gml": (".xsd", ".gfs"),
    ".tif": (".tfw",),
    ".tiff": (".tfw",),
    ".asc": (".prj",),
    ".bil": (".hdr", ".prj", ".stx"),
    ".bip": (".hdr", ".prj", ".stx"),
    ".bsq": (".hdr", ".prj", ".stx"),
    ".flt": (".hdr", ".prj", ".stx"),
    ".dat": (".hdr",),
    ".ers": ("",),
    ".img": (".ige", ".rrd", ".rde"),
    ".rst": (".rdc", ".ref"),
    ".sdat": (".sgrd", ".prj", ".mgrd"),
}
# Endings that are common on files of their own.
_MAY_STAND_ALONE = ("", ".dat", ".map")


def part_names(main: Path) -> set[str]:
    """Return the names that a dataset's files may have, with their extensions in either case."""
    endings = _AFTER_THE_STEM.get(main.suffix.lower(), ())
    names = {main.name, *(main.name + ending for ending in _AFTER_THE_NAME)}
    return names | {main.stem + form for ending in endings for form in (ending, ending.upper())}


def existing_parts(main: Path) -> list[Path]:
    """Return a dataset's files that exist, the main one first.

    Each is listed once, even on a file system that ignores case.
    """
    found: list[Path] = []
    for name in sorted(part_names(main), key=lambda name: (name != main.name, name.swapcase())):
        part = main.with_name(name)
        with suppress(FileNotFoundError):  # Another run may be replacing them.
            if part.is_file() and not any(map(part.samefile, found)):
                found.append(part)
    return found


def main_as_written(path: Path) -> Path | None:
    """Return the main file that GDAL wrote when it was given this path, or None if there is none.

    GDAL writes A.SHP as A.shp, and a Shapefile without geometry as A.dbf.
    """
    names = path, path.with_suffix(path.suffix.lower()), path.with_suffix(".dbf")
    return next(filter(Path.exists, names), None)


def other_owner(part: Path, main: Path) -> Path | None:
    """Return another dataset that needs an existing file which `main` would take as its own.

    The answer is `part` itself if it seems to be a file in its own right, and None if it belongs to
    `main` alone.
    """
    own_ending = main.suffix.lower()
    ending = part.suffix.lower()
    if part != main and ending in _MAY_STAND_ALONE and not main.exists():
        return part
    for other_ending, endings in _AFTER_THE_STEM.items():
        # A Shapefile's table is not a dataset beside it.
        if other_ending not in (own_ending, ".dbf") and ending in endings:
            for other in map(main.with_suffix, (other_ending, other_ending.upper())):
                if other.is_file() and other.name not in part_names(main):
                    return other
    return None
