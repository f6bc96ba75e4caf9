"""Writes a zone of theoretical visibility (ZTV), and adds up its areas."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute._arrays import Array
from ...compute._visibility.ztv.api import MOST_GROUPS
from ...compute.viewshed import VisibleZone
from ...layers.raster.writer import Band, CellType
from ...layers.vector.columns import LONG, REAL, TEXT, nullable, objects, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts
from ..base.outputs import RasterOutput
from ._scene import Scene
from ._warnings import warn_of_empty_result

_BANDS = (
    Band("Tips in sight"),
    Band("Hubs in sight"),
    Band("Vertical angle", "degree"),
    Band("Horizontal angle", "degree"),
)
_MOST_BINS = 1 << 16

ZtvAreas = Mapping[str, Mapping[int, float]]
"""The square kilometres that have each value of "tips", "hubs" and "groups" in sight."""


@dataclass(frozen=True)
class StructureGroups:
    """The groups that structures belong to, such as wind farms, in the order of their values.

    `numbers` gives each structure's group. A cell's code is the sum of 2^number over the groups
    that it sees.
    """

    names: list[str]
    numbers: Array

    @classmethod
    def of(cls, column: Array, field: str) -> StructureGroups:
        texts = as_texts(column)
        order = sorted(set(texts) - {""}, key=None if column.dtype == object else _as_number)
        if "" in texts:
            order.append("")
        if len(order) > MOST_GROUPS:
            raise InputError(
                f"The field '{field}' has {len(order):,} values, and the limit is {MOST_GROUPS} "
                "groups. Choose one that names the wind farm or its status."
            )
        return cls([name or "(none)" for name in order], np.array([*map(order.index, texts)]))

    @property
    def legend(self) -> dict[int, str]:
        """Each group's name, by the code of a cell that sees only that group."""
        return {2**number: name for number, name in enumerate(self.names)}

    @property
    def differing_in_case(self) -> list[str]:
        """The names that equal another one but for their case."""
        folded = [name.casefold() for name in self.names]
        return [name for name in self.names if folded.count(name.casefold()) > 1]

    def named(self, code: int) -> str:
        """Return the names of the groups in a cell's code, as in "A + B"."""
        return " + ".join(name for number, name in enumerate(self.names) if code >> number & 1)


def _as_number(text: str) -> float:
    return float({"False": 0, "True": 1}.get(text, text))


def write_rasters(
    zone_output: RasterOutput,
    group_output: RasterOutput | None,
    scene: Scene,
    zone: VisibleZone,
    groups: StructureGroups | None,
    job: Job,
    *,
    with_table: bool,
) -> ZtvAreas:
    """Compute and write the ZTV, and optionally the groups in sight, and return their areas.

    The areas by tips and by hubs are added up only `with_table`.
    """
    areas = {measure: defaultdict[int, float](float) for measure in ("tips", "hubs", "groups")}
    window = zone.window()
    with ExitStack() as files:
        layout = scene.layout(window, CellType.real(limits=(0, 360)), *_BANDS)
        raster = files.enter_context(zone_output.open(layout))
        group_raster = None
        if groups and group_output:
            layout = scene.layout(
                window, CellType.whole(0, sum(groups.legend)), Band("Groups in sight")
            )
            legend = json.dumps(groups.legend, ensure_ascii=False)
            group_raster = files.enter_context(group_output.open(layout, GROUPS=legend))
        for tile in zone.tiles(groups.numbers if groups else None, job=job):
            raster.write(tile.window, *tile.bands)
            measured = {"tips": tile.bands[0], "hubs": tile.bands[1]} if with_table else {}
            if tile.groups is not None:
                measured["groups"] = tile.groups
                if group_raster:
                    group_raster.write(tile.window, tile.groups)
            cell_km2 = scene.terrain.ground.cell_areas(tile.window) / 1e6
            for measure, values in measured.items():
                for value, km2 in _area_by_value(values, cell_km2):
                    areas[measure][value] += km2
    if not raster.has_data:
        warn_of_empty_result(scene, job.monitor)
    return areas


def _area_by_value(values: Array, cell_areas: Array) -> Iterator[tuple[int, float]]:
    """Return each whole number in a tile with its area. `cell_areas` has an entry for each row."""
    is_known = ~np.isnan(values)
    bins = values[is_known].astype(np.int64)
    codes = np.arange(min(int(bins.max(initial=0)) + 1, _MOST_BINS))
    if len(codes) == _MOST_BINS:  # The codes of many groups are too sparse for a bin each.
        codes, bins = np.unique(bins, return_inverse=True)
    sums = np.bincount(bins, cell_areas.repeat(is_known.sum(axis=1)), len(codes))
    return zip(codes[sums > 0].tolist(), sums[sums > 0].tolist(), strict=True)


def write_table(
    destination: Destination, areas: ZtvAreas, zone: VisibleZone, groups: StructureGroups | None
) -> None:
    """Write the area that sees each number of tips and hubs, each group and each combination."""
    rows: list[tuple[str, float, str | None, float, float]] = []
    for measure in ("tips", "hubs") if zone.has_hubs else ("tips",):
        km2 = np.array([areas[measure].get(n, 0.0) for n in range(zone.usable.sum() + 1)])
        or_more = np.cumsum(km2[::-1])[::-1]
        rows += [(measure, n, None, km2[n], or_more[n]) for n in range(len(km2))]
    if groups:
        by_code = areas["groups"]
        for bit, name in groups.legend.items():
            in_sight = sum(area for code, area in by_code.items() if code & bit)
            rows.append(("group", np.nan, name, in_sight, np.nan))
        for code in sorted(by_code):
            rows.append(("combination", code, groups.named(code) or None, by_code[code], np.nan))
    measures, values, names, *sizes = zip(*rows, strict=True)
    km2, or_more = np.array(sizes)
    total = or_more[0] or np.nan
    fields = unique_fields(
        QgsField("measure", TEXT),
        QgsField("value", LONG),
        QgsField("groups", TEXT),
        *(QgsField(name, REAL) for name in ("km2", "share", "km2_min", "share_min")),
    )
    columns = [
        objects(measures),
        nullable(np.nan_to_num(values).astype(np.int64), np.isnan(values)),
        objects(names),
        *map(_rounded, (km2, km2 / total, or_more, or_more / total)),
    ]
    schema = Schema(fields, Qgis.WkbType.NoGeometry, QgsCoordinateReferenceSystem())
    with destination.open(schema) as write:
        write(None, columns)


def _rounded(sums: Array) -> Array:
    """Round to ten significant digits, since adding millions of cells blurs the rest."""
    return nullable(np.array([float(f"{value:.10g}") for value in sums]))
