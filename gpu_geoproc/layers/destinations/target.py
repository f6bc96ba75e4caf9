"""The one place that decides what an output's path means, and what it may replace.

A `Target` is made before any work, and refuses then what it can foresee. It judges the destination
again when the result is finished.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

from osgeo import gdal, osr
from qgis.core import QgsDataSourceUri, QgsProviderRegistry, QgsVectorFileWriter

from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..gdal_errors import writing
from ..raster import formats
from . import packages, sidecars, staging
from .write_errors import UnplacedError

Kind = Literal["vector", "raster", "report"]

# Formats whose files hold any number of layers, and can only be replaced whole.
_CONTAINERS = ("SQLite", "XLSX", "ODS", "LIBKML", "KML", "GML", "GPX")

_driver_for = cache(QgsVectorFileWriter.driverForExtension)  # It asks every driver.


def provider_of(text: str) -> str:
    """The provider that a destination starts with, such as `memory` or `postgres`, if any."""
    found = re.match(r"(\w{3,}):", text)
    return found[1] if found else ""


def vector_target(text: str, job: Job) -> Target | None:
    """None for what QGIS writes to itself: memory, a database, or one of GDAL's virtual files."""
    layer = None
    if provider_of(text) == "ogr":
        uri = QgsDataSourceUri(text[4:])
        layer = uri.table() if uri.database() else None
        text = uri.database() or text[4:].removeprefix("//")
    elif provider_of(text):
        return None
    if text.startswith("/vsi"):
        return None
    if "|" in text:
        parts = QgsProviderRegistry.instance().decodeUri("ogr", text)
        text, layer = parts["path"], parts.get("layerName")
        if not layer or Path(text).suffix.lower() != ".gpkg":
            raise OutputError(
                f"Only a GeoPackage's layer can follow '|', as in a.gpkg|layername=b. Give {text} "
                "alone, or another name."
            )
    suffix = Path(text).suffix.lower()
    driver = "MapInfo MIF" if suffix == ".mif" else _driver_for(suffix[1:])
    if layer and driver != "GPKG":
        return None
    path = Path(text if driver else text + ".gpkg")
    return Target(path, "vector", driver or "GPKG", job, layer or None)


def raster_target(text: str, job: Job, driver: str = "") -> Target:
    """`driver` overrides the format that the extension names."""
    if "|" in text:
        raise OutputError(f"A raster cannot be a named layer, as in {text}. Give it its own file.")
    return Target(Path(text), "raster", driver or formats.driver_for(Path(text)), job)


class Target:
    """A file with its sidecars, or one layer of a GeoPackage."""

    def __init__(
        self, path: Path, kind: Kind, driver: str, job: Job, layer: str | None = None
    ) -> None:
        if path.as_posix().startswith("/vsi"):
            raise OutputError(f"{path} is not on a disk. Give an ordinary path.")
        self.path, self.driver = path, driver
        self.result = f"{path}|layername={layer}" if layer else str(path)
        """What opens the output. It is final once the output is in place."""
        self.has_replaced = False
        self._kind, self._job, self._named_layer = kind, job, layer
        self._claim: packages.Claim | None = None
        with writing(self.result):
            self.file = path.resolve()
            """The path with its links followed."""
            staging.require_writable_folder(self.file)
            if driver == "GPKG":
                self._claim = self._claim_layer()
            else:
                staging.require_no_swap(self.file)
                self._parts_to_replace([])

    @property
    def layer(self) -> str:
        """The name to give the layer inside the file."""
        return self._claim.layer if self._claim else self.path.stem

    def takes(self, file: Path, layer: str | None) -> bool:
        """Whether this output replaces that file, or that layer of it. None is any layer."""
        if str(file).casefold() != str(self.file).casefold():
            return False
        if self._claim is None or layer is None:
            return True
        names = self._claim.layer, self._claim.replaces
        return layer.casefold() in (name.casefold() for name in names if name)

    def collides_with(self, other: Target) -> bool:
        """Names that differ only in case collide: they do on Windows and macOS, and in a
        GeoPackage."""
        if self._claim and other._claim:
            layers = filter(None, (other._claim.layer, other._claim.replaces))
            return any(self.takes(other.file, layer) for layer in layers)
        return any(
            str(second.file).casefold() == str(first.file.with_name(name)).casefold()
            for first, second in ((self, other), (other, self))
            for name in sidecars.part_names(first.file)
        )

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A path in a scratch folder. All that is written there then takes the output's place."""
        with staging.scratch_folder(self.file) as folder:
            # A link may lead to a file whose own name tells GDAL nothing of the format.
            has_ending = self.file.suffix.lower() == self.path.suffix.lower()
            path = folder / (self.file.name if has_ending else self.path.name)
            yield path
            self._job.check_cancelled()
            try:
                with self._job.timing("writing"), writing(self.result):
                    if not has_ending and path.exists():
                        path = path.rename(folder / self.file.name)
                    if self._claim:
                        self._commit_layer(path, self._claim)
                    else:
                        self._commit_files(folder)
            except OutputError as error:
                raise UnplacedError(str(error)) from error

    def _claim_layer(self) -> packages.Claim | None:
        """None if the file is no database, and so is replaced like any other."""
        staging.require_ordinary(self.file)
        contents = packages.contents_of(self.file)
        if contents is None:
            if self._named_layer:
                raise OutputError(f"{self.path} is not a GeoPackage. Give another name.")
            self._parts_to_replace([])
            return None
        claim = packages.claim(self.path, contents, self._named_layer, self._kind == "raster")
        if contents.layers and not claim.replaces:
            held = "several layers, which are" if contents.layers[1:] else "a raster, which is"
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

    def _commit_layer(self, finished: Path, claim: packages.Claim) -> None:
        staging.require_ordinary(self.file)
        self.has_replaced = self.file.exists()
        contents = packages.commit(finished, self.file, claim, self._job.monitor.cancelled)
        # GDAL lists an unregistered table as a layer too, but after the registered ones.
        if self._kind == "vector" and contents.layers != [claim.layer]:
            self.result = f"{self.path}|layername={claim.layer}"
        elif self._kind == "raster":
            Path(f"{self.file}.aux.xml").unlink(missing_ok=True)
            if contents.rasters != [claim.layer]:
                self.result = f"GPKG:{self.path}:{claim.layer}"

    def _commit_files(self, folder: Path) -> None:
        written = list(folder.iterdir())
        # GDAL writes A.SHP as A.shp, and a Shapefile without geometry as A.dbf.
        names = [self.file.name, self.file.stem + self.file.suffix.lower(), self.file.stem + ".dbf"]
        main = next((folder / name for name in names if (folder / name).exists()), None)
        if main is None:
            raise OutputError(f"The format did not write {self.path}. Choose another.")
        written.sort(key=lambda file: file != main)
        self.has_replaced = staging.move_into_place(
            written, self.file, lambda: self._parts_to_replace(written)
        )
        if main.name != self.file.name:
            self.result = str(
                (self.file if self.path.is_symlink() else self.path).with_name(main.name)
            )

    def _parts_to_replace(self, written: list[Path]) -> list[Path]:
        """The old dataset's files, the main one first. It fails if any is not ours to replace."""
        staging.require_ordinary(self.file)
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
                staging.require_replaceable(part)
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
