"""Writes signal levels, best servers and receivers."""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from qgis.core import QgsField

from ...compute._arrays import Array
from ...compute._visibility.radio.api import RadioNetwork, Receivers
from ...compute._visibility.radio.pieces import NO_SERVER, Reception
from ...layers.destinations.target import TargetFile
from ...layers.raster.writer import Band, CellType, open_raster
from ...layers.vector import columns, geometry
from ...layers.vector.destination import Destination
from ...layers.vector.extended import write_extended
from ...layers.vector.source import VectorInput
from ...runtime.job import Job
from ..base.naming import features_named
from ._labels import Labels
from ._scene import Scene, ScenePoints

_TERMS = {"distance": "m", "azimuth": "°"}
_TERMS |= dict.fromkeys(("pattern", "free_space", "diffraction", "path_loss"), "dB")


class ReceiverLayer:
    """Every feature keeps its row, its geometry and its CRS."""

    def __init__(self, source: VectorInput, scene: Scene, job: Job) -> None:
        source.require_points()
        self._source, self._scene, self._job = source, scene, job
        with job.stage(0, 0.05):
            self._batch = batch = source.read(source.fields.names())
        xyz = geometry.single_points(batch.geometries, batch.ids, source.title)
        self._has_place, points = ~np.isnan(xyz[:, 0]), source.points_on(scene.space, xyz)
        self.points = Receivers(scene.terrain, *scene.cells(ScenePoints(points, batch, source)))

    def write(
        self,
        destination: Destination,
        network: RadioNetwork,
        labels: Labels,
        threshold: float | None,
    ) -> str:
        """Gives the name of the field with the levels."""
        points = self.points
        if network.terrain.masks:
            is_left_out = points.on_dem & (points.servers == NO_SERVER)
            with self._job.stage(0, 0):
                network.serve(points, is_left_out & network.area.contains(*points.cells), self._job)
        found = network.signals(points, self._job)
        self._report(found.servers == NO_SERVER, network)
        margins = found.levels - (np.nan if threshold is None else threshold)
        if threshold is not None:
            self._job.monitor.info(
                f"{(margins >= 0).sum():,} of {len(margins):,} receiver(s) reach the threshold."
            )
        terms = found.distances, found.azimuths, found.pattern, found.free_space, found.diffraction
        totals = found.free_space + found.diffraction
        added = [
            (columns.measured("level", "dBm"), columns.nullable(found.levels)),
            (columns.measured("margin", "dB"), columns.nullable(margins)),
            (QgsField("server", columns.LONG), columns.picked(labels.numbers, found.servers)),
            (
                QgsField("server_name", columns.TEXT),
                columns.picked(columns.objects(labels.names), found.servers),
            ),
            *(
                (columns.measured(name, _TERMS[name]), columns.nullable(values))
                for name, values in zip(_TERMS, (*terms, totals), strict=True)
            ),
            (
                QgsField("over_void", columns.BOOLEAN),
                columns.nullable(found.over_void, found.servers == NO_SERVER),
            ),
        ]
        return write_extended(destination, self._source, self._batch, added)[0]

    def _report(self, has_none: Array, network: RadioNetwork) -> None:
        terrain, cells = self._scene.terrain, self.points.cells
        left = has_none & self._has_place
        has_ground = left & self.points.on_dem
        has_ground[has_ground] = ~np.isnan(terrain.heights_at(*cells[:, has_ground]))
        is_inside = has_ground & network.area.contains(*cells)
        for chosen, why in (
            (left & ~has_ground, "are outside the DEM or on cells without data"),
            (has_ground & ~is_inside, "are outside the study area"),
            (is_inside, "are beyond the maximum distance"),
        ):
            if chosen.any():
                named = features_named(self._batch.ids[chosen])
                self._job.monitor.warn(
                    f"{chosen.sum():,} receiver(s) have no level, since they {why}: {named}."
                )


class RadioWriter:
    def __init__(self, scene: Scene, network: RadioNetwork, labels: Labels, job: Job) -> None:
        self._scene, self._network, self._labels, self._job = scene, network, labels, job
        self.analysed_km2 = self.served_km2 = 0.0

    def write(
        self, target: TargetFile, of_servers: TargetFile | None, receivers: Receivers | None
    ) -> None:
        network, labels, job = self._network, self._labels, self._job
        layout = self._scene.layout(network.window(), CellType.real(), Band("Signal level", "dBm"))
        with ExitStack() as files:
            levels, servers = files.enter_context(open_raster(target, layout, job)), None
            if of_servers:
                key = json.dumps(labels.key, ensure_ascii=False)
                layout = replace(
                    layout,
                    cell_type=CellType.whole(int(labels.numbers.min()), int(labels.numbers.max())),
                    bands=[Band("Best server")],
                    metadata={**layout.metadata, "SERVERS": key},
                )
                servers = files.enter_context(open_raster(of_servers, layout, job))
            numbers = np.append(labels.numbers, np.nan)  # The last is for NO_SERVER.
            numbers = numbers.astype(np.result_type(layout.cell_type.dtype, np.float32))
            for tile in network.tiles(job=job):
                levels.write(tile.window, tile.levels)
                served = network.served(tile)
                if servers:
                    servers.write(tile.window, numbers[served])
                if receivers:
                    receivers.note(tile)
                self._add_areas(tile, served)
        if not levels.has_data:
            self._scene.report_empty()

    def _add_areas(self, tile: Reception, served: Array) -> None:
        km2 = self._scene.terrain.ground.cell_areas(tile.window) / 1e6
        self.analysed_km2 += float(km2 @ (tile.servers != NO_SERVER).sum(axis=1))
        self.served_km2 += float(km2 @ (served != NO_SERVER).sum(axis=1))
