"""Writes a viewshed's rasters and its observers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute.arrays import Array
from ...compute.viewshed import Coverage, Output
from ...layers import styles
from ...layers.destinations.target import Target
from ...layers.raster.writer import Band, CellType, RasterLayout, open_raster
from ...layers.vector.columns import REAL, nullable, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._scene import Scene, ScenePoints, listed


class Results:
    """The observers are labelled by their `id_field`, or by their feature ids if it is empty."""

    def __init__(
        self,
        scene: Scene,
        observers: ScenePoints,
        coverage: Coverage,
        output: Output,
        id_field: str,
        job: Job,
    ) -> None:
        self._scene = scene
        self._observers = observers
        self._coverage = coverage
        self._output = output
        self._job = job
        self._ids = observers.features.ids
        if id_field and observers.source:
            ids = observers.source.numbers(observers.features.columns[-1], id_field)
            if (wrong := ~(ids % 1 == 0) & coverage.usable).any():
                raise InputError(
                    f"Feature {self._ids[wrong][0]} has no whole number in '{id_field}'. Choose an "
                    "integer field without NULLs, or none to use the feature ids."
                )
            self._ids = np.nan_to_num(ids).astype(np.int64)

    @property
    def style(self) -> Callable[..., None]:
        """For the rasters."""
        if self._output == "nearest":
            return partial(styles.labels, values=np.unique(self._ids).tolist())
        return partial(styles.overlay, is_count=self._output in ("count", "horizon"))

    def write_raster(
        self, target: Target, only: int | None = None, with_areas: bool = False
    ) -> None:
        """Of all observers, or of only one."""
        area = self._coverage.window(only)
        unit = {"angle": "degree", "height": "m"}.get(self._output, "")
        layout = RasterLayout(
            self._scene.terrain.grid.crop(area),
            self._scene.space.horizontal_crs,
            self._cell_type(only),
            [Band(unit=unit)],
        )
        tiles = self._coverage.tiles(self._output, only=only, with_areas=with_areas, job=self._job)
        with open_raster(target, layout, self._job) as raster:
            for window, values in tiles:
                raster.write(window.shifted(-area.top, -area.left), self._labelled(values))

    def _labelled(self, values: Array) -> Array:
        if self._output != "nearest":
            return values
        return np.append(self._ids, np.nan)[np.fmin(values, len(self._ids)).astype(np.int32)]

    def _cell_type(self, only: int | None) -> CellType:
        if self._output == "nearest":
            return CellType.whole(int(self._ids.min()), int(self._ids.max()))
        if self._output in ("angle", "height"):
            return CellType.real(limits=(-90, 90))
        return CellType.whole(0, len(self._ids) if self._output == "count" and only is None else 1)

    def file_names(self, folder: Path) -> dict[int, str]:
        """A raster for each observer. Those that share an id are numbered after the first:
        viewshed_7, viewshed_7_2."""
        files, seen = {}, Counter[int]()
        for observer in np.flatnonzero(self._coverage.usable).tolist():
            seen[label := int(self._ids[observer])] += 1
            suffix = f"_{seen[label]}" if seen[label] > 1 else ""
            files[observer] = f"viewshed_{label}{suffix}.tif"
        present = {file.name for file in folder.glob("viewshed_*.tif")}
        if stale := sorted(present - set(files.values())):
            self._job.monitor.warn(
                f"{folder} also holds {len(stale):,} raster(s) that this run does not write: "
                f"{listed(stale)}. Remove them, or use an empty folder."
            )
        return files

    def write_each(self, targets: dict[int, Target]) -> None:
        for done, (observer, target) in enumerate(targets.items()):
            with self._job.stage(done / len(targets), (done + 1) / len(targets)):
                self.write_raster(target, observer)

    def write_observers(self, destination: Destination) -> str:
        source, features, crs = (
            self._observers.source,
            self._observers.features,
            self._scene.space.crs,
        )
        fields = unique_fields(*(source.fields if source else ()), QgsField("visible_m2", REAL))
        schema = Schema(fields, Qgis.WkbType.Point, crs)
        if source:
            repeats = len(np.unique(features.ids)) < len(features)
            schema = replace(
                source.schema_with(fields, Qgis.WkbType.Point, repeats_rows=repeats), crs=crs
            )
        has_place = np.isfinite(self._observers.points[:, 0])
        with destination.open(schema) as write:
            points = wkb.from_points(self._observers.points[has_place]).spread(has_place)
            write(points, [*features.columns[: len(fields) - 1], nullable(self._coverage.areas)])
        return destination.result
