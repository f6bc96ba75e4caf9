"""A file as a destination: what its path may replace, and the scratch path that writers fill.

A `TargetFile` checks the destination before any work, and again when the result takes its place.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from osgeo import gdal, osr

from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..gdal_errors import writing
from . import disk, geopackage, sidecars, swap
from .commit import Commit
from .place import OutputPlace
from .stored import StoredData
from .write_errors import UnplacedError

Kind = Literal["vector", "raster", "report"]

# Formats whose files hold any number of layers, and can only be replaced whole.
_CONTAINERS = ("SQLite", "XLSX", "ODS", "LIBKML", "KML", "GML", "GPX")


class TargetFile(OutputPlace):
    """A file with its sidecars, or one layer of a GeoPackage."""

    def __init__(
        self,
        path: Path,
        kind: Kind,
        driver: str,
        job: Job,
        commit: Commit,
        layer: str | None = None,
    ) -> None:
        if path.as_posix().startswith("/vsi"):
            raise OutputError(f"{path} is not on a disk. Give an ordinary path.")
        self.path = path
        self.driver = driver
        self.result = f"{path}|layername={layer}" if layer else str(path)
        self._kind = kind
        self._job = job
        self._commit = commit
        self._named_layer = layer
        self._claim: geopackage.LayerClaim | None = None
        self._package: geopackage.GeoPackageChange | None = None
        with writing(self.result):
            self.file = path.resolve()
            """The path with its links followed."""
            self._main_name = self.file.name
            disk.require_writable_folder(self.file)
            self._check_destination()
        self.stored = StoredData(self.result, self.file, self.layer)

    def _check_destination(self) -> None:
        if self.driver == "GPKG":
            self._claim = self._claim_layer()
        else:
            swap.require_no_swap(self.file)
            self._parts_to_replace([])

    @property
    def layer(self) -> str:
        """The name to give the layer inside the file."""
        return self._claim.layer if self._claim else self.path.stem

    def would_replace(self, other: StoredData) -> bool:
        """Return whether this output would replace that data.

        Names that differ only in case count as one, as they do on Windows and macOS, and in a
        GeoPackage.
        """
        if not self._has_file_of(other):
            return False
        if self._claim is None:
            return True
        if other.layer is None:
            return self._kind == "raster"
        names = filter(None, (self._claim.layer, self._claim.replaces))
        return str(other.layer_name()).casefold() in map(str.casefold, names)

    def _has_file_of(self, other: StoredData) -> bool:
        """Return whether the other's file is this file, one of its sidecars, or a link to it."""
        if other.file is None:
            return False
        parts = (self.file.with_name(name) for name in sidecars.part_names(self.file))
        if str(other.file).casefold() in (str(part).casefold() for part in parts):
            return True
        with suppress(OSError):
            return self.file.samefile(other.file)
        return False

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield a path in a scratch folder, for a writer to fill.

        All that is written in the folder takes the output's place at the run's commit. On an error
        the folder is removed, unless that is an `UnplacedError`.
        """
        folder = disk.new_scratch_folder(self.file)
        try:
            yield (path := folder / self._scratch_name)
            with self._job.timing("writing"), writing(self.result):
                disk.require_not_truncated(folder)
                self._add_to_commit(path)
        except UnplacedError:
            self._commit.hold(folder, self.file)
            raise
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._commit.hold(folder, self.file)

    @property
    def _scratch_name(self) -> str:
        # A link may lead to a file whose own name tells GDAL nothing of the format.
        has_ending = self.file.suffix.lower() == self.path.suffix.lower()
        return self.file.name if has_ending else self.path.name

    def _add_to_commit(self, path: Path) -> None:
        if path.name != self.file.name and path.exists():
            path = path.rename(path.with_name(self.file.name))
        if self._claim:
            self._package = self._commit.add(self.file, geopackage.GeoPackageChange(self.file))
            self._package.add(path, self._claim)
            return
        folder = path.parent
        main = sidecars.main_as_written(folder / self.file.name)
        if main is None:
            raise OutputError(f"The format did not write {self.path}. Choose another.")
        self._main_name = main.name
        written = sorted(folder.iterdir(), key=lambda file: file != main)

        def check_old_files() -> list[Path]:
            with writing(self.result):
                old = self._parts_to_replace(written)
            self.has_replaced = bool(old)
            return old

        self._commit.add(self.file, swap.FileSwap(written, self.file, check_old_files))

    def settle(self) -> None:
        if self._package:
            contents = self._package.contents
            self.has_replaced = self._package.has_existed
            # GDAL lists an unregistered table as a layer too, but after the registered ones.
            if self._kind == "vector" and contents.layers != [self.layer]:
                self.result = f"{self.path}|layername={self.layer}"
            elif self._kind == "raster":
                with suppress(OSError):
                    Path(f"{self.file}.aux.xml").unlink()
                if contents.rasters != [self.layer]:
                    self.result = f"GPKG:{self.path}:{self.layer}"
        elif self._main_name != self.file.name:
            named = self.file if self.path.is_symlink() else self.path
            self.result = str(named.with_name(self._main_name))

    def _claim_layer(self) -> geopackage.LayerClaim | None:
        """Decide which layer of the GeoPackage to write, and warn if that may be a surprise.

        Return None if the file is not a database, and so is replaced like any other.
        """
        disk.require_writable_file(self.file)
        contents = geopackage.contents_of(self.file)
        if contents is None:
            if self._named_layer:
                raise OutputError(f"{self.path} is not a GeoPackage. Give another name.")
            self._parts_to_replace([])
            return None
        claim = geopackage.claim(self.path, contents, self._named_layer, self._kind == "raster")
        if contents.layers and not claim.replaces:
            held = "several layers, which are" if len(contents.layers) > 1 else "a raster, which is"
            self._job.monitor.warn(
                f"{self.path} holds {held} kept. The result is added as '{claim.layer}'. To "
                f"replace it next time, name it: {self.path.name}|layername={claim.layer}"
            )
        elif claim.replaces and not self._named_layer and claim.replaces != self.path.stem:
            self._job.monitor.warn(
                f"The result replaces '{claim.replaces}', the only layer of {self.path}. To add a "
                f"layer instead, give it a name, as in {self.path.name}|layername=result."
            )
        return claim

    def _parts_to_replace(self, written: list[Path]) -> list[Path]:
        """Return the old dataset's files, the main one first, or refuse if any must not be lost.

        A .prj that another dataset shares is left in place. The `written` one is then deleted if it
        holds the same CRS, and refused if it does not.
        """
        disk.require_writable_file(self.file)
        if self._kind == "vector" and self.driver in _CONTAINERS and self.file.exists():
            self._require_one_layer()
        new = {file.name: file for file in written}
        parts = sidecars.existing_parts(self.file)
        places = map(self.file.with_name, new)
        parts += [p for p in places if p.exists() and not any(map(p.samefile, parts))]
        own = []
        for part in parts:
            owner = sidecars.other_owner(part, self.file)
            if owner is None:
                disk.require_replaceable(part)
                own.append(part)
            elif part.suffix.lower() != ".prj":
                whose = "is a file of its own" if owner == part else f"is part of {owner.name}"
                raise OutputError(f"{part} {whose}, and would be lost. Give another name.")
            elif twin := new.get(part.stem + ".prj"):
                if not _have_one_crs(part, twin):
                    raise OutputError(
                        f"{part} holds the CRS of {owner.name}. Give the output another name."
                    )
                twin.unlink()
        return own

    def _require_one_layer(self) -> None:
        try:
            names = _layer_names(self.file, self.driver)
        except RuntimeError as error:
            if "locked" in str(error):
                raise
            return  # It is not of this format, and is replaced like any other file.
        if len(names) > 1:
            raise OutputError(
                f"{self.path} holds several layers ({', '.join(names[:5])}), which would be lost. "
                "Give another name, or use a GeoPackage."
            )


def _layer_names(file: Path, driver: str) -> list[str]:
    options = {"GML": ["WRITE_GFS=NO"], "SQLite": ["LIST_ALL_TABLES=YES"]}.get(driver, [])
    with gdal.OpenEx(str(file), gdal.OF_VECTOR, open_options=options) as dataset:
        numbers = [n for n in range(dataset.GetLayerCount()) if not dataset.IsLayerPrivate(n)]
        if driver == "GPX":  # It always lists five layers, of which the last two repeat points.
            numbers = [n for n in numbers[:3] if dataset.GetLayer(n).GetFeatureCount()]
        return [dataset.GetLayer(n).GetName() for n in numbers]


def _have_one_crs(*files: Path) -> bool:
    first, second = osr.SpatialReference(), osr.SpatialReference()
    for reference, file in zip((first, second), files, strict=True):
        reference.ImportFromESRI(file.read_text(errors="replace").splitlines())
    return bool(first.IsSame(second))
