"""Writes a viewshed's rasters, and its observers with their visible areas."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from qgis.core import QgsField

from ...compute._arguments.skipped import listed
from ...compute._arrays import Array
from ...compute._visibility.core.pieces import NO_BYTE
from ...compute._visibility.probable.api import probable_tiles
from ...compute._visibility.viewshed.api import viewshed_tiles, visible_areas, zero_areas
from ...compute.viewshed import Coverage, ErrorOptions, Output
from ...layers.raster.writer import Band, CellType
from ...layers.styles import legends, renderers
from ...layers.vector.columns import LONG, REAL, nullable
from ...layers.vector.destination import Destination
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..base.naming import file_stems
from ..base.outputs import RasterOutput
from ._labels import ObserverLabels
from ._points import ScenePoints, write_points
from ._scene import Scene
from ._warnings import warn_of_empty_result

_CAPTIONS = {
    "count": "Seen by",
    "angle": "Vertical angle",
    "height": "Height needed to be seen",
    "horizon": "Horizon",
    "nearest": "Nearest observer in sight",
}
_UNITS = {"angle": "degree", "height": "m"}


@dataclass(frozen=True)
class ViewshedMap:
    """What a viewshed's rasters show, and how their cells are stored and styled."""

    scene: Scene
    observers: ScenePoints
    coverage: Coverage
    output: Output | ErrorOptions
    """The kind of value in a cell. For the probability of being seen, it is the DEM's error."""
    labels: ObserverLabels

    @property
    def style(self) -> Callable[..., None]:
        if isinstance(self.output, ErrorOptions):
            return legends.probabilities
        if self.output == "nearest":
            legend = self.labels.legend
            return partial(renderers.labels, values=[*legend], names=[*legend.values()])
        if self.output == "count":
            return partial(legends.counts, noun="observer")
        styles = {"angle": legends.angles, "height": legends.heights, "horizon": legends.horizon}
        return styles[self.output]

    @property
    def caption(self) -> str:
        if isinstance(self.output, ErrorOptions):
            return "Chance of being seen"
        return _CAPTIONS[self.output]

    def subject(self, layer_name: str | None) -> str | None:
        """Return the words that tell this viewshed from others in its layer's name, if any."""
        words = [] if layer_name is None else [layer_name]
        if not (usable := self.coverage.usable).all():
            words.append(f"{usable.sum():,} of {len(usable):,} observers")
        if self.output != "count":
            words.append(self.caption.lower())
        return ", ".join(words) if words else None

    def cell_type(self, only: int | None) -> CellType:
        """Return the cell type for the raster of all observers, or of the `only` one."""
        numbers = self.labels.numbers
        if self.output == "nearest":
            return CellType.whole(int(numbers.min()), int(numbers.max()))
        if self.output not in ("count", "horizon"):
            return CellType.real(limits=(-90, 90))
        return CellType.whole(0, len(numbers) if self.output == "count" and only is None else 1)

    def labelled(self, values: Array) -> Array:
        """Return a tile with the nearest observers' numbers in place of their indexes."""
        if self.output != "nearest":
            return values
        numbers = self.labels.numbers
        # fmin turns NaN into the index of the NaN that is appended.
        return np.append(numbers, np.nan)[np.fmin(values, len(numbers)).astype(np.int32)]


def write_viewshed(
    target: RasterOutput,
    shown: ViewshedMap,
    job: Job,
    *,
    only: int | None = None,
    with_areas: bool = False,
) -> Array:
    """Compute and write the viewshed of all observers, or of the one with the index `only`.

    Return the square metres that each observer sees. They are measured only `with_areas`.
    """
    coverage = shown.coverage
    cell_type = shown.cell_type(only)
    band = Band(unit=_UNITS.get(str(shown.output), ""))
    layout = shown.scene.layout(coverage.window(only), cell_type, band)
    metadata = {}
    if shown.output == "nearest" and shown.labels.texts:
        metadata["OBSERVER_IDS"] = json.dumps(shown.labels.legend, ensure_ascii=False)
    areas = zero_areas(coverage)
    with target.open(layout, **metadata) as raster:
        if isinstance(shown.output, ErrorOptions):
            if with_areas:
                with job.stage(0, 0):
                    areas = visible_areas(coverage, job)
            for window, values in probable_tiles(coverage, shown.output, job, only):
                raster.write(window, values)
        else:
            takes_bytes = cell_type == CellType(np.uint8, NO_BYTE)
            for tile in viewshed_tiles(
                coverage, shown.output, job, only, with_areas=with_areas, takes_bytes=takes_bytes
            ):
                raster.write(tile.window, shown.labelled(tile.values))
                np.add.at(areas, tile.observers, tile.areas)
    if only is None and not raster.has_data:
        warn_of_empty_result(shown.scene, job.monitor)
    return areas


def write_each_viewshed(targets: dict[int, RasterOutput], shown: ViewshedMap, job: Job) -> None:
    """Write a raster for each observer. `targets` are keyed by the observers' indexes."""
    for done, (observer, target) in enumerate(targets.items()):
        with job.stage(done / len(targets), (done + 1) / len(targets)):
            write_viewshed(target, shown, job, only=observer)


def file_names(shown: ViewshedMap, folder: Path, monitor: Monitor) -> dict[int, str]:
    """Return a file name for each usable observer, by index. Warn of other viewsheds there."""
    usable = np.flatnonzero(shown.coverage.usable).tolist()
    names = shown.labels.names
    stems = dict(zip(usable, file_stems([names[n] for n in usable]), strict=True))
    files = {n: f"viewshed_{stem}.tif" for n, stem in stems.items()}
    if shown.labels.texts and (changed := [n for n in usable if stems[n] != names[n]]):
        key = listed([f"{files[n]} is feature {shown.observers.features.ids[n]}" for n in changed])
        monitor.info(f"Some ids repeat, or do not suit a file name: {key}.")
    present = {file.name for file in folder.glob("viewshed_*.tif")}
    if stale := sorted(present - set(files.values())):
        monitor.warn(
            f"{folder} also holds {len(stale):,} raster(s) that this run does not write: "
            f"{listed(stale)}. Remove them, or use an empty folder."
        )
    return files


def write_observers(
    destination: Destination, shown: ViewshedMap, areas: Array, *, by_feature_id: bool
) -> None:
    """Write the observers with their visible areas.

    The output numbers its features anew. So where a raster goes by feature ids, a field holds those
    for a join. `by_feature_id` says that one does for lack of an id field.
    """
    added = [(QgsField("visible_m2", REAL), nullable(areas))]
    if by_feature_id or (shown.output == "nearest" and shown.labels.texts):
        added.append((QgsField("observer", LONG), shown.labels.numbers))
    write_points(destination, shown.observers, shown.scene.space.crs, added)
