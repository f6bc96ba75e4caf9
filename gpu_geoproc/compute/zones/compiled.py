"""Samples a planar map with compiled kernels on a CPU, where close points share their searches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, morton_order
from .._edge_search import compiled
from .._edge_search.shapes import IndexedTargets
from .samples import ERROR_SHARE, RANKS, SampledCells
from .zone_map import NearestZones, ZoneMap

_PROGRAM = device.Program(__file__, "planar.cpp")
_RUN = 256  # This must equal SHARING_RUN in shared_edges.h.
_SCRATCH_WORDS = 6 * (8 * 4096 + 1)  # This is the room that its `for_each_item` needs.


class PlanarSites(compiled.EdgeIndex):
    """The sites on a plane, with kernels for the searches that take most of a zoning's time."""

    def sample_cells(self, cells: Array, zone_map: ZoneMap) -> SampledCells:
        """Do the work of `samples.sample_cells`. It is fastest if close cells are consecutive."""
        count = len(cells)
        found = SampledCells(np.empty(count, np.int64), np.empty(count), _unfilled(count, RANKS))
        self._launch_runs(
            "sample_planar_cells",
            count,
            zone_map,
            cells=device.upload(cells),
            verdicts=found.verdicts,
            radii=found.radii,
            centres=device.Struct(**vars(found.centres), ranks=RANKS),
        )
        return found

    def nearest_zone(self, points: Array, zone_map: ZoneMap) -> NearestZones:
        """Return the nearest zone to each point, as `ZoneMap.nearest` does."""
        found = _unfilled(len(points), 1)
        self._launch_runs(
            "nearest_planar_zones",
            len(points),
            zone_map,
            points=device.upload(points),
            order=device.upload(morton_order(points)),
            out=device.Struct(**vars(found), ranks=1),
        )
        return found

    def crossings(
        self, ends: Array, feet: Array, zones: Array, precision: float, zone_map: ZoneMap
    ) -> Array:
        """Return where each step leaves the zone in which it starts, as `borders.py` finds it."""
        found = np.empty((len(ends), 2))
        self._launch_runs(
            "locate_planar_borders",
            len(ends),
            zone_map,
            ends=device.upload(ends),
            feet=device.upload(feet),
            zones=device.upload(zones),
            order=device.upload(morton_order(ends[:, 0])),
            precision=precision,
            out=found,
        )
        return found

    def _launch_runs(self, kernel: str, count: int, zone_map: ZoneMap, **arguments: Any) -> None:
        zoning = device.Struct(
            distance=zone_map.distance,
            tolerance=zone_map.tolerance,
            tie=zone_map.metric.tie,
            allowed=ERROR_SHARE * zone_map.tolerance,
        )
        arguments |= {"index": self._index, "zoning": zoning, "scratch": np.empty(_SCRATCH_WORDS)}
        _PROGRAM.launch(kernel, -(-count // _RUN), cost=1e6, count=count, **arguments)


def _unfilled(count: int, ranks: int) -> NearestZones:
    shape = count, ranks
    return NearestZones(np.empty(shape, np.int64), np.empty(shape), np.empty((*shape, 2)))


class ZoneSolver(compiled.EdgeSolver):
    """The solver of a zoning's blocks. The first of its targets are the sites."""

    def __init__(self, shared: Sequence[IndexedTargets]) -> None:
        super().__init__(shared)
        sites = shared[0]
        if sites.metric.is_planar and sites.stacks is None and sites.by_edge is None:
            self._indexes[0] = PlanarSites(sites)
