"""Writes the rasters of signal levels and best servers, and the levels at receivers."""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from qgis.core import QgsField

from ...compute._arrays import Array
from ...compute._visibility.radio.api import RadioNetwork, Receivers, Signals
from ...compute._visibility.radio.pieces import NO_SERVER
from ...layers.raster.writer import Band, CellType
from ...layers.vector import columns, geometry
from ...layers.vector.batch import Batch
from ...layers.vector.carried import picked
from ...layers.vector.destination import Destination
from ...layers.vector.extended import write_extended
from ...layers.vector.source import VectorInput
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..base.naming import features_named
from ..base.outputs import RasterOutput
from ._labels import ObserverLabels
from ._scene import Scene
from ._warnings import OFF_TERRAIN, warn_of_empty_result


@dataclass(frozen=True)
class ReceiverLayer:
    """A layer of receivers, whose features all keep their rows, geometries and CRS."""

    source: VectorInput
    features: Batch
    has_place: Array
    """Which features have a geometry."""
    points: Receivers


@dataclass(frozen=True)
class RadioSummary:
    """What was found while the rasters were written."""

    analysed_km2: float
    served_km2: float
    servers: Array
    """The index of the best server in each receiver's cell, or `NO_SERVER`."""


def read_receivers(source: VectorInput, scene: Scene, job: Job) -> ReceiverLayer:
    source.require_points()
    with job.stage(0, 0.05):
        features = source.read(carried=source.fields)
    xyz = geometry.single_points(features.geometries, features.ids, source.title)
    points = Receivers(scene.terrain, *scene.positions(source.points_on(scene.space, xyz)))
    return ReceiverLayer(source, features, ~np.isnan(xyz[:, 0]), points)


def write_rasters(
    level_output: RasterOutput,
    server_output: RasterOutput | None,
    scene: Scene,
    network: RadioNetwork,
    labels: ObserverLabels,
    receivers: ReceiverLayer | None,
    job: Job,
) -> RadioSummary:
    """Compute and write the strongest level in each cell, and optionally its best server."""
    analysed_km2 = served_km2 = 0.0
    servers = receivers.points.no_servers() if receivers else np.zeros(0, np.int64)
    window = network.window()
    with ExitStack() as files:
        layout = scene.layout(window, CellType.real(), Band("Signal level", "dBm"))
        level_raster = files.enter_context(level_output.open(layout))
        server_raster = None
        if server_output:
            cell_type = CellType.whole(int(labels.numbers.min()), int(labels.numbers.max()))
            layout = scene.layout(window, cell_type, Band("Best server"))
            legend = json.dumps(labels.legend, ensure_ascii=False)
            server_raster = files.enter_context(server_output.open(layout, SERVERS=legend))
            numbers = np.append(labels.numbers, np.nan)  # NO_SERVER indexes the NaN at the end.
            numbers = numbers.astype(np.result_type(cell_type.dtype, np.float32))
        for tile in network.tiles(job=job):
            level_raster.write(tile.window, tile.levels)
            served = network.served(tile)
            if server_raster:
                server_raster.write(tile.window, numbers[served])
            if receivers:
                indexes, found = receivers.points.servers_in(tile)
                servers[indexes] = found
            cell_km2 = scene.terrain.ground.cell_areas(tile.window) / 1e6
            analysed_km2 += float(cell_km2 @ (tile.servers != NO_SERVER).sum(axis=1))
            served_km2 += float(cell_km2 @ (served != NO_SERVER).sum(axis=1))
    if not level_raster.has_data:
        warn_of_empty_result(scene, job.monitor)
    return RadioSummary(analysed_km2, served_km2, servers)


def receiver_signals(
    receivers: ReceiverLayer, servers: Array, network: RadioNetwork, job: Job
) -> Signals:
    """Return the signal at each receiver, given the `servers` that the raster has in their cells.

    The raster leaves out the cells under screens, so receivers there are computed apart.
    """
    points = receivers.points
    if network.terrain.masks:
        is_left_out = points.on_dem & (servers == NO_SERVER) & network.area.contains(*points.cells)
        with job.stage(0, 0):
            servers = np.where(is_left_out, network.servers_at(points, is_left_out, job), servers)
    signals = network.signals_at(points, servers, job)
    _warn_of_unserved(receivers, signals.servers == NO_SERVER, network, job.monitor)
    return signals


def _warn_of_unserved(
    receivers: ReceiverLayer, has_no_server: Array, network: RadioNetwork, monitor: Monitor
) -> None:
    cells = receivers.points.cells
    unserved = has_no_server & receivers.has_place
    has_ground = unserved & receivers.points.on_dem
    has_ground[has_ground] = ~np.isnan(network.terrain.heights_at(*cells[:, has_ground]))
    is_inside = has_ground & network.area.contains(*cells)
    for chosen, why in (
        (unserved & ~has_ground, OFF_TERRAIN),
        (has_ground & ~is_inside, "outside the study area"),
        (is_inside, "beyond the maximum distance"),
    ):
        if chosen.any():
            named = features_named(receivers.features.ids[chosen])
            monitor.warn(
                f"{chosen.sum():,} receiver(s) have no level, since they are {why}: {named}."
            )


def write_receivers(
    destination: Destination,
    receivers: ReceiverLayer,
    signals: Signals,
    labels: ObserverLabels,
    threshold: float | None,
    monitor: Monitor,
) -> str:
    """Write the receivers with their levels, servers and losses. Return the level field's name."""
    margins = signals.levels - (np.nan if threshold is None else threshold)
    if threshold is not None:
        monitor.info(
            f"{(margins >= 0).sum():,} of {len(margins):,} receiver(s) reach the threshold."
        )

    def measure(name: str, unit: str, values: Array) -> tuple[QgsField, Array]:
        return columns.field_with_unit(name, unit), columns.nullable(values)

    server_names = picked(columns.objects(labels.names), signals.servers)
    over_void = columns.nullable(signals.over_void, signals.servers == NO_SERVER)
    added = [
        measure("level", "dBm", signals.levels),
        measure("margin", "dB", margins),
        (QgsField("server", columns.LONG), picked(labels.numbers, signals.servers)),
        (QgsField("server_name", columns.TEXT), server_names),
        measure("distance", "m", signals.distances),
        measure("azimuth", "°", signals.azimuths),
        measure("pattern", "dB", signals.pattern),
        measure("free_space", "dB", signals.free_space),
        measure("diffraction", "dB", signals.diffraction),
        measure("path_loss", "dB", signals.free_space + signals.diffraction),
        (QgsField("over_void", columns.BOOLEAN), over_void),
    ]
    return write_extended(destination, receivers.source, receivers.features, added)[0]
