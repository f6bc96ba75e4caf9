"""The traffic tool's outputs: flows on each road, trips, and vehicles' positions over time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from qgis.core import Qgis, QgsField, QgsWkbTypes
from qgis.PyQt.QtCore import QDateTime

from ...compute import wkb
from ...compute._arrays import Array, owners_of, ranges
from ...compute.traffic import Flows, Journeys, Network, Simulation
from ...compute.traffic.demand import STATUSES
from ...compute.traffic.report import TrafficReport
from ...layers.vector import geometry
from ...layers.vector.carried import by_field
from ...layers.vector.columns import (
    DATE_TIME,
    INTEGER,
    LONG,
    TEXT,
    field_with_unit,
    nullable,
    objects,
    renamed,
    unique_fields,
)
from ...layers.vector.destination import Destination, Schema
from ...layers.vector.row_sizes import batches
from ...runtime.job import Job
from ..base.road_layer import RoadLayer
from ._trips import TripTable

_MEASURES = {
    "flow": "vehicles/h",
    "speed": "km/h",
    "density": "vehicles/km/lane",
    "delay": "s",
    "lost_hours": "",
    "speed_share": "",
}
_WAYS = objects(["forward", "backward"])
_BYTES_PER_POSITION = 150
_TRIPS_AT_ONCE = 4096
_BYTES_PER_VERTEX = 16


def write_flows(
    destination: Destination, flows: Flows, network: Network, roads: RoadLayer, job: Job
) -> None:
    """Write a row for each road and direction. Each line runs the way that it is driven."""
    source = roads.source
    batch = roads.batch[flows.roads]
    added = [QgsField("road_id", LONG), QgsField("direction", TEXT)]
    added += [field_with_unit(name, unit) for name, unit in _MEASURES.items()]
    # A road layer often has a field `speed`. Styles and models need the results under their names.
    clashes = {field.name() for field in added} & {name.lower() for name in source.fields.names()}
    kept = [
        renamed(f, f"{f.name()}_input") if f.name().lower() in clashes else f for f in source.fields
    ]
    if clashes:
        job.monitor.info(f"The roads' own {', '.join(sorted(clashes))} get the ending _input.")
    shapes = batch.geometries.to_bytes()
    backward = np.flatnonzero(flows.is_backward)
    for row, shape in zip(
        backward, geometry.reversed_lines(batch.geometries[backward]), strict=True
    ):
        shapes[row] = shape
    limits = np.where(network.speeds > 0, network.speeds, np.nan)[flows.roads]
    measures = flows.flow, flows.speed, flows.density, flows.delay, flows.lost_hours
    columns = [batch.ids, _WAYS[flows.is_backward.astype(int)]]
    columns += map(nullable, (*measures, flows.speed / limits))
    kind = QgsWkbTypes.linearType(source.wkb_type)
    schema = source.schema_with(unique_fields(*kept, *added), kind, repeats_rows=True)
    schema = replace(schema, may_vary=source.may_vary)
    own = list(batch.carried)
    if schema.keeps_keys is None:  # A temporary layer with repeated keys could not be saved.
        own = [*by_field(own)]
        own[schema.fields.lookupField("fid")] = np.arange(1, len(batch) + 1)
    with destination.open(schema, len(batch)) as write:
        write(wkb.Wkb.from_bytes(shapes), own + columns)


def write_trips(
    destination: Destination,
    journeys: Journeys,
    simulation: Simulation,
    table: TripTable,
    roads: RoadLayer,
) -> None:
    """Write a row for each trip, with its route as the geometry."""
    took = journeys.arrived - journeys.departed
    measures = {
        "departed": journeys.departed,
        "entered": journeys.entered,
        "arrived": journeys.arrived,
        "duration": took,
        "delay": took - journeys.free_seconds,
        "length": journeys.metres,
    }
    fields = unique_fields(
        QgsField("vehicle", LONG),
        renamed(table.fields[0], "origin"),
        renamed(table.fields[1], "destination"),
        QgsField("status", TEXT),
        *(field_with_unit(name, "m" if name == "length" else "s") for name in measures),
    )
    columns = [np.arange(len(took)) + 1, *(column[journeys.pairs] for column in table.columns)]
    columns += [objects(STATUSES)[journeys.statuses], *map(nullable, measures.values())]
    schema = Schema(fields, Qgis.WkbType.LineString, roads.source.space.crs)
    vertices = simulation.routed.vertex_counts() if simulation.routed else np.zeros(len(took))
    with destination.open(schema, len(took)) as write:
        for part in batches(_BYTES_PER_VERTEX * vertices, (), _TRIPS_AT_ONCE):
            write(_routes(simulation, part), [column[part] for column in columns])


def _routes(simulation: Simulation, trips: slice) -> wkb.Wkb:
    """Return the line along which each of these trips is routed."""
    import shapely

    network, routed = simulation.network, simulation.routed
    if routed is None:
        return wkb.Wkb.from_bytes([])
    routes = routed.routes[trips]
    sizes = routed.offsets[routes + 1] - routed.offsets[routes] - 1
    links, owners = routed.ways[ranges(routed.offsets[routes], sizes)], owners_of(sizes)
    starts, ends = network.starts[links], network.ends[links]
    # Each link but a route's first starts where the one before ends, so that point is skipped.
    skips = (np.diff(owners, prepend=-1) == 0).astype(np.int64)
    counts = np.abs(ends - starts) + 1 - skips
    points = starts.repeat(counts) + np.sign(ends - starts).repeat(counts) * ranges(skips, counts)
    lines = np.full(len(routes), None, object)
    if len(points):
        shapely.linestrings(
            network.vertices.points[points], indices=owners.repeat(counts), out=lines
        )
    return wkb.Wkb.from_bytes(shapely.to_wkb(lines, byte_order=1).tolist())


def write_positions(
    destination: Destination, simulation: Simulation, roads: RoadLayer, start: QDateTime
) -> None:
    """Run the simulation, and write a point for each vehicle at each interval."""
    destination.require_room(
        _BYTES_PER_POSITION * simulation.likely_positions, "Give a longer interval"
    )
    fields = unique_fields(
        QgsField("vehicle", LONG),
        QgsField("time", DATE_TIME),
        QgsField("second", INTEGER),
        QgsField("road_id", LONG),
        QgsField("direction", TEXT),
        QgsField("lane", INTEGER),
        field_with_unit("speed", "km/h"),
        field_with_unit("azimuth", "°"),
    )
    schema = Schema(fields, Qgis.WkbType.Point, roads.source.space.crs)
    with destination.open(schema) as write:
        for frame in map(simulation.positions, simulation.run()):
            if count := len(frame.vehicles):
                columns: list[Array] = [
                    frame.vehicles + 1,
                    objects([start.addSecs(frame.second)]).repeat(count),
                    np.full(count, frame.second),
                    roads.batch.ids[frame.roads],
                    _WAYS[frame.is_backward.astype(int)],
                    frame.lanes,
                    frame.speeds,
                    nullable(frame.azimuths),
                ]
                write(wkb.from_points(frame.points), columns)


def summarise(
    simulation: Simulation, flows: Flows, journeys: Journeys | None, report: TrafficReport
) -> list[float]:
    """Log how the run ended, and return the tool's `VALUES` in their order."""
    counts = journeys.by_status() if journeys else dict.fromkeys(STATUSES, 0)
    locked, where = simulation.gridlock()
    report.ending(flows, journeys, locked, where)
    lost = float(np.nansum(flows.lost_hours))
    report.monitor.info(f"Against the speed limits, vehicles lost {lost:,.1f} hours on the roads.")
    return [len(simulation.fleet.link), counts["arrived"], counts["no route"], locked, lost]
