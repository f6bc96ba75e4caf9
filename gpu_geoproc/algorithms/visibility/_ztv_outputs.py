"""Writes a zone of theoretical visibility, and adds up its areas."""

from __future__ import annotations

import json
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute._arrays import Array
from ...compute._visibility.ztv.api import MOST_GROUPS, ZtvTile
from ...compute.viewshed import VisibleZone
from ...layers.destinations.target import TargetFile
from ...layers.raster.writer import Band, CellType, open_raster
from ...layers.vector.columns import LONG, REAL, TEXT, nullable, objects, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts
from ._scene import Scene

_BANDS = (
    Band("Tips in sight"),
    Band("Hubs in sight"),
    Band("Vertical angle", "degree"),
    Band("Horizontal angle", "degree"),
)
_MOST_BINS = 1 << 16


@dataclass(frozen=True)
class Groups:
    """In the order of their values. Each structure has a number, and a cell's code is the sum of
    2^number over the groups that it sees.
    """

    names: list[str]
    numbers: Array

    @classmethod
    def of(cls, column: Array, field: str) -> Groups:
        texts = as_texts(column)
        order = sorted(set(texts) - {""}, key=None if column.dtype == object else _as_number)
        order += [""] * ("" in texts)
        if len(order) > MOST_GROUPS:
            raise InputError(
                f"The field '{field}' has {len(order):,} values, and the limit is {MOST_GROUPS} "
                "groups. Choose one that names the wind farm or its status."
            )
        return cls([name or "(none)" for name in order], np.array([*map(order.index, texts)]))

    @property
    def alike(self) -> list[str]:
        folded = [name.casefold() for name in self.names]
        return [name for name in self.names if folded.count(name.casefold()) > 1]

    def named(self, code: int) -> str:
        return " + ".join(name for number, name in enumerate(self.names) if code >> number & 1)


def _as_number(text: str) -> float:
    return float({"False": 0, "True": 1}.get(text, text))


def _tidied(sums: Array) -> Array:
    """Without the digits that adding millions of cells has blurred."""
    return nullable(np.array([float(f"{value:.10g}") for value in sums]))


class ZtvWriter:
    def __init__(
        self, scene: Scene, zone: VisibleZone, groups: Groups | None, has_table: bool, job: Job
    ) -> None:
        self._scene, self._zone, self._groups, self._job = scene, zone, groups, job
        self._has_table = has_table
        self._km2: dict[str, defaultdict[int, float]] = {
            measure: defaultdict(float) for measure in ("tips", "hubs", "groups")
        }

    def write_rasters(self, target: TargetFile, of_groups: TargetFile | None) -> None:
        groups, job, cell_type = self._groups, self._job, CellType.real(limits=(0, 360))
        layout = self._scene.layout(self._zone.window(), cell_type, *_BANDS)
        with ExitStack() as files:
            raster, coded = files.enter_context(open_raster(target, layout, job)), None
            if groups and of_groups:
                key = {2**number: name for number, name in enumerate(groups.names)}
                layout = replace(
                    layout,
                    cell_type=CellType.whole(0, sum(key)),
                    bands=[Band("Groups in sight")],
                    metadata={**layout.metadata, "GROUPS": json.dumps(key, ensure_ascii=False)},
                )
                coded = files.enter_context(open_raster(of_groups, layout, job))
            for tile in self._zone.tiles(groups.numbers if groups else None, job=job):
                raster.write(tile.window, *tile.bands)
                if coded and tile.groups is not None:
                    coded.write(tile.window, tile.groups)
                self._add_areas(tile)
        if not raster.has_data:
            self._scene.report_empty()

    def _add_areas(self, tile: ZtvTile) -> None:
        measured = {"groups": tile.groups}
        if self._has_table:
            measured |= {"tips": tile.bands[0], "hubs": tile.bands[1]}
        km2 = self._scene.terrain.ground.cell_areas(tile.window) / 1e6
        for measure, values in measured.items():
            if values is None:
                continue
            is_known = ~np.isnan(values)
            bins, weights = values[is_known].astype(np.int64), km2.repeat(is_known.sum(axis=1))
            codes = np.arange(min(int(bins.max(initial=0)) + 1, _MOST_BINS))
            if len(codes) == _MOST_BINS:
                codes, bins = np.unique(bins, return_inverse=True)
            sums = np.bincount(bins, weights, len(codes))
            for code, area in zip(codes[sums > 0].tolist(), sums[sums > 0].tolist(), strict=True):
                self._km2[measure][code] += area

    @property
    def combinations(self) -> dict[int, str]:
        """The names of those that some cell sees, by code."""
        groups, codes = self._groups, sorted(self._km2["groups"].keys() - {0})
        return {code: groups.named(code) for code in codes} if groups else {}

    def write_table(self, destination: Destination) -> None:
        zone, rows = self._zone, list[tuple[str, float, str | None, float, float]]()
        for measure in ("tips", "hubs")[: 1 + zone.has_hubs]:
            areas = np.array([self._km2[measure][n] for n in range(zone.usable.sum() + 1)])
            or_more = np.cumsum(areas[::-1])[::-1]
            rows += [(measure, n, None, areas[n], or_more[n]) for n in range(len(areas))]
        if groups := self._groups:
            seen = self._km2["groups"]
            for number, name in enumerate(groups.names):
                area = sum(km2 for code, km2 in seen.items() if code >> number & 1)
                rows.append(("group", np.nan, name, area, np.nan))
            for code in sorted(seen):
                rows.append(("combination", code, groups.named(code) or None, seen[code], np.nan))
        measures, values, names, *sizes = zip(*rows, strict=True)
        km2, or_more = np.array(sizes)
        fields = unique_fields(
            QgsField("measure", TEXT),
            QgsField("value", LONG),
            QgsField("groups", TEXT),
            *(QgsField(name, REAL) for name in ("km2", "share", "km2_min", "share_min")),
        )
        schema = Schema(fields, Qgis.WkbType.NoGeometry, QgsCoordinateReferenceSystem())
        whole, total = np.nan_to_num(values).astype(np.int64), or_more[0] or np.nan
        numbers = map(_tidied, (km2, km2 / total, or_more, or_more / total))
        with destination.open(schema) as write:
            write(
                None,
                [objects(measures), nullable(whole, np.isnan(values)), objects(names), *numbers],
            )
