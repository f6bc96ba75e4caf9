"""Writes a viewshed's rasters and its observers."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute.arrays import Array
from ...compute.viewshed import OUTPUTS, Coverage
from ...layers import styles
from ...layers.destinations.target import Target
from ...layers.raster.writer import Cells, write_raster
from ...layers.vector.columns import REAL, nullable, unique_fields
from ...layers.vector.destination import Schema
from ...runtime.errors import InputError
from ..base.run import Run
from ._scene import Scene, Spots, listed


class Results:
    def __init__(self, run: Run, scene: Scene, spots: Spots, coverage: Coverage) -> None:
        self._run, self._scene, self._spots, self._coverage = run, scene, spots, coverage
        self._output = OUTPUTS[run.choice("OUTPUT_TYPE")]
        self._ids = spots.features.ids
        name = run.text("OBSERVER_ID")
        if name and spots.source and (self._output == "nearest" or run.is_set("OUTPUT_FOLDER")):
            ids = spots.source.numbers(spots.features.columns[-1], name)
            if (wrong := ~(ids % 1 == 0) & coverage.usable).any():
                raise InputError(
                    f"Feature {self._ids[wrong][0]} has no whole number in '{name}'. Choose an "
                    "integer "
                    "field without NULLs, or none to use the feature ids."
                )
            self._ids = np.nan_to_num(ids).astype(np.int64)

    def write_raster(
        self, target: Target, only: int | None = None, with_areas: bool = False
    ) -> None:
        job, area = self._run.job, self._coverage.window(only)
        tiles = self._coverage.tiles(self._output, only=only, with_areas=with_areas, job=job)
        placed = (
            (window.shifted(-area.top, -area.left), self._labelled(values))
            for window, values in tiles
        )
        grid = self._scene.terrain.grid.crop(area)
        write_raster(target, grid, self._scene.space.horizontal_crs, self._cells(only), placed, job)
        if self._output == "nearest":
            self._run.style(target.result, styles.labels, np.unique(self._ids).tolist())
        else:
            self._run.style(target.result, styles.overlay, self._output in ("count", "horizon"))

    def _labelled(self, values: Array) -> Array:
        if self._output != "nearest":
            return values
        return np.append(self._ids, np.nan)[np.fmin(values, len(self._ids)).astype(np.int32)]

    def _cells(self, only: int | None) -> Cells:
        if self._output == "nearest":
            return Cells.whole(int(self._ids.min()), int(self._ids.max()))
        if self._output in ("angle", "height"):
            return Cells.real(-90, 90, unit="degree" if self._output == "angle" else "m")
        return Cells.whole(0, len(self._ids) if self._output == "count" and only is None else 1)

    def targets_in(self, name: str) -> dict[int, Target]:
        """A raster for each observer. Those that share an id are numbered after the first:
        viewshed_7, viewshed_7_2."""
        files, seen = {}, Counter[int]()
        for observer in np.flatnonzero(self._coverage.usable).tolist():
            seen[label := int(self._ids[observer])] += 1
            suffix = f"_{seen[label]}" if seen[label] > 1 else ""
            files[observer] = f"viewshed_{label}{suffix}.tif"
        folder = self._run.outputs.folder(name)
        present = {file.name for file in folder.glob("viewshed_*.tif")}
        if stale := sorted(present - set(files.values())):
            self._run.warn(
                f"{folder} also holds {len(stale):,} raster(s) that this run does not write: "
                f"{listed(stale)}. Remove them, or use an empty folder."
            )
        return dict(zip(files, self._run.outputs.rasters_in(name, [*files.values()]), strict=True))

    def write_each(self, targets: dict[int, Target]) -> None:
        for done, (observer, target) in enumerate(targets.items()):
            with self._run.job.stage(done / len(targets), (done + 1) / len(targets)):
                self.write_raster(target, observer)

    def write_observers(self, name: str) -> str:
        source, features, crs = self._spots.source, self._spots.features, self._scene.space.crs
        fields = unique_fields(*(source.fields if source else ()), QgsField("visible_m2", REAL))
        schema = Schema(fields, Qgis.WkbType.Point, crs)
        if source:
            repeats = len(np.unique(features.ids)) < len(features)
            schema = replace(
                source.schema_with(fields, Qgis.WkbType.Point, repeats_rows=repeats), crs=crs
            )
        placed, destination = np.isfinite(self._spots.points[:, 0]), self._run.outputs.vector(name)
        with destination.open(schema) as write:
            points = wkb.from_points(self._spots.points[placed]).spread(placed)
            write(points, [*features.columns[: len(fields) - 1], nullable(self._coverage.areas)])
        return destination.result
