"""Parses an output parameter's text into its destination. No other module decides that."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from qgis.core import QgsDataSourceUri, QgsProviderRegistry, QgsVectorFileWriter

from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..raster import formats
from .commit import Commit
from .place import OutputPlace
from .postgis import PostgisTable
from .provider_output import ProviderOutput
from .spatialite import SpatialiteTable, is_spatialite
from .stored import StoredData
from .target import TargetFile
from .write_errors import explained

# The answers are cached, since QGIS asks every driver at each call.
_driver_for = cache(QgsVectorFileWriter.driverForExtension)


def split_provider(text: str) -> tuple[str, str]:
    """Return the provider that a destination starts with, such as `memory`, and the rest."""
    if found := re.fullmatch(r"(\w{3,}):(?://)?(.*)", text, re.DOTALL):
        return found[1].replace("postgis", "postgres"), found[2]
    return "", text


def vector_place(text: str, job: Job, commit: Commit) -> OutputPlace | None:
    """Return the destination that a vector output's text names, or None for a temporary layer."""
    provider, path = split_provider(text)
    if provider == "memory":
        return None
    if provider == "postgres":
        return PostgisTable(path, commit)
    uri = QgsDataSourceUri(path if provider else "")
    layer = None
    if provider in ("ogr", "spatialite") and uri.database():
        path, layer = uri.database(), uri.table() or None
    if provider not in ("", "ogr", "spatialite") or path.startswith("/vsi"):
        return ProviderOutput(text, commit, StoredData(text, table=path, provider=provider))
    if "|" in path:
        parts = QgsProviderRegistry.instance().decodeUri("ogr", path)
        path, layer = parts["path"], parts.get("layerName")
        if not layer or Path(path).suffix.lower() != ".gpkg":
            raise OutputError(
                f"Only a GeoPackage's layer can follow '|', as in a.gpkg|layername=b. Give {path} "
                "alone, or another name."
            )
    suffix = Path(path).suffix.lower()
    driver = "MapInfo MIF" if suffix == ".mif" else _driver_for(suffix[1:])
    with explained(path):
        is_table = layer and driver == "SQLite" and is_spatialite(Path(path))
    if provider == "spatialite" or is_table:
        return SpatialiteTable(uri, job, commit)
    if layer and driver != "GPKG":
        return ProviderOutput(text, commit, StoredData(text, Path(path).resolve(), layer))
    file = Path(path if driver else path + ".gpkg")
    return TargetFile(file, "vector", driver or "GPKG", job, commit, layer)


def raster_target(text: str, job: Job, commit: Commit, driver: str = "") -> TargetFile:
    """Return a raster output's file. `driver` overrides the format that its extension names."""
    if "|" in text:
        raise OutputError(f"A raster cannot be a named layer, as in {text}. Give it its own file.")
    return TargetFile(Path(text), "raster", driver or formats.driver_for(Path(text)), job, commit)
