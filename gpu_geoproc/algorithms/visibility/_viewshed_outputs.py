"""Writes a viewshed's rasters."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...compute._arrays import Array
from ...compute._visibility.core.pieces import NO_BYTE
from ...compute._visibility.probable.api import probable_tiles
from ...compute._visibility.viewshed.api import solved_tiles
from ...compute.grid import Window
from ...compute.viewshed import Coverage, ErrorOptions, Output
from ...layers.destinations.target import TargetFile
from ...layers.raster.writer import Band, CellType, open_raster
from ...layers.styles import legends, renderers
from ...runtime.job import Job
from ..base.naming import file_stems, listed
from ._labels import Labels
from ._scene import Scene

_CAPTIONS = {
    "count": "Seen by",
    "angle": "Vertical angle",
    "height": "Height needed to be seen",
    "horizon": "Horizon",
    "nearest": "Nearest observer in sight",
}


class Results:
    """For a probable viewshed, `output` is the DEM's error."""

    def __init__(
        self,
        scene: Scene,
        coverage: Coverage,
        output: Output | ErrorOptions,
        labels: Labels,
        job: Job,
    ) -> None:
        self._scene = scene
        self._coverage = coverage
        self._output = output
        self._labels = labels
        self._job = job

    @property
    def style(self) -> Callable[..., None]:
        """For the rasters."""
        if isinstance(self._output, ErrorOptions):
            return legends.probabilities
        if self._output == "nearest":
            key = self._labels.key
            return partial(renderers.labels, values=[*key], names=[*key.values()])
        if self._output == "count":
            return partial(legends.counts, noun="observer")
        return {"angle": legends.angles, "height": legends.heights}.get(
            self._output, legends.horizon
        )

    @property
    def caption(self) -> str:
        is_probable = isinstance(self._output, ErrorOptions)
        return "Chance of being seen" if is_probable else _CAPTIONS[str(self._output)]

    def write_raster(
        self, target: TargetFile, only: int | None = None, with_areas: bool = False
    ) -> None:
        """Of all observers, or of only one."""
        band = Band(unit={"angle": "degree", "height": "m"}.get(str(self._output), ""))
        layout = self._scene.layout(self._coverage.window(only), self._cell_type(only), band)
        if self._output == "nearest" and self._labels.texts:
            key = json.dumps(self._labels.key, ensure_ascii=False)
            layout = replace(layout, metadata={**layout.metadata, "OBSERVER_IDS": key})
        with open_raster(target, layout, self._job) as raster:
            for window, values in self._tiles(only, with_areas):
                raster.write(window, self._labelled(values))
        if only is None and not raster.has_data:
            self._scene.report_empty()

    def _tiles(self, only: int | None, with_areas: bool) -> Iterator[tuple[Window, Array]]:
        coverage, job = self._coverage, self._job
        if not isinstance(self._output, ErrorOptions):
            takes_bytes = self._cell_type(only) == CellType(np.uint8, NO_BYTE)
            return solved_tiles(
                coverage, self._output, job, only, with_areas=with_areas, takes_bytes=takes_bytes
            )
        if with_areas:
            with job.stage(0, 0):
                coverage.measure_areas(job)
        return probable_tiles(coverage, self._output, job, only)

    def _labelled(self, values: Array) -> Array:
        if self._output != "nearest":
            return values
        ids = self._labels.numbers
        return np.append(ids, np.nan)[np.fmin(values, len(ids)).astype(np.int32)]

    def _cell_type(self, only: int | None) -> CellType:
        ids = self._labels.numbers
        if self._output == "nearest":
            return CellType.whole(int(ids.min()), int(ids.max()))
        if self._output not in ("count", "horizon"):
            return CellType.real(limits=(-90, 90))
        return CellType.whole(0, len(ids) if self._output == "count" and only is None else 1)

    def file_names(self, folder: Path) -> dict[int, str]:
        """A raster for each observer."""
        observers, names = np.flatnonzero(self._coverage.usable).tolist(), self._labels.names
        stems = file_stems([names[observer] for observer in observers])
        files = {n: f"viewshed_{stem}.tif" for n, stem in zip(observers, stems, strict=True)}
        pairs = zip(observers, stems, strict=True)
        if changed := [n for n, stem in pairs if self._labels.texts and stem != names[n]]:
            key = listed([f"{files[n]} is feature {self._labels.ids[n]}" for n in changed])
            self._job.monitor.info(f"Some ids repeat, or do not suit a file name: {key}.")
        present = {file.name for file in folder.glob("viewshed_*.tif")}
        if stale := sorted(present - set(files.values())):
            self._job.monitor.warn(
                f"{folder} also holds {len(stale):,} raster(s) that this run does not write: "
                f"{listed(stale)}. Remove them, or use an empty folder."
            )
        return files

    def write_each(self, targets: dict[int, TargetFile]) -> None:
        for done, (observer, target) in enumerate(targets.items()):
            with self._job.stage(done / len(targets), (done + 1) / len(targets)):
                self.write_raster(target, observer)
