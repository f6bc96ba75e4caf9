"""Reads a table of trips and the zones that place them."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from itertools import compress

import numpy as np

from ...compute.arrays import Array
from ...compute.traffic import Network, Simulation, Trips
from ...layers.vector import geometry
from ...layers.vector.columns import objects
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts, features_named, listed
from ._roads import RoadLayer

_FAR_METRES = 1000
_MOST_BLAMED = 5


class TripTable:
    """`fields` name the origin, the destination, the number of trips and the zones' id."""

    def __init__(
        self,
        demand: VectorInput,
        zones: VectorInput,
        fields: list[str],
        roads: RoadLayer,
        period: float | None,
        job: Job,
    ) -> None:
        self._job, (*of_demand, id_field) = job, fields
        self.fields = [demand.field(name) for name in fields[:2]]
        # A GeoPackage's own key is no number of trips.
        taken = {"fid", *(field.name().lower() for field in self.fields)}
        others = [name for name in demand.fields.names() if name.lower() not in taken]
        batch = demand.read(of_demand if fields[2] else [*fields[:2], *others])
        self.columns, counts = batch.columns[:2], np.ones(len(batch))
        if fields[2]:
            counts = demand.required_numbers(batch.columns[2], fields[2])
        elif numeric := list(compress(others, map(_holds_numbers, batch.columns[2:]))):
            job.monitor.warn(
                "TRIPS_FIELD is not set, so each row is one trip. If one of these fields holds the "
                f"number of trips, choose it: {listed(numeric)}."
            )
        if (is_negative := counts < 0).any():
            where = features_named(batch.ids[is_negative])
            raise InputError(f"The number of trips is below 0 in {where}. Give 0 or more.")
        if (is_unknown := np.isnan(counts)).any():
            where = features_named(batch.ids[is_unknown])
            job.monitor.warn(f"{is_unknown.sum():,} row(s) have no number of trips: {where}.")
        counts = np.nan_to_num(counts)

        # An array of strings would give every row the room of the longest.
        named = [text for own in self.columns for text in as_texts(own)]
        numbers = {text: number for number, text in enumerate(sorted(set(named)))}
        texts, ends = objects(numbers), np.array([numbers[text] for text in named], np.int64)
        self._ends, keys = ends.reshape(2, -1), [_key(text) for text in texts.tolist()]
        points = self._zone_points(zones, id_field, keys, roads)
        is_known = ~np.isnan(points[:, 0])
        self._names, self.places = texts[is_known], points[is_known]
        if not is_known.any():
            raise InputError(
                f"No zone of the trips, such as '{texts[0]}', is in {zones.title.lower()}. Check "
                "ZONE_FIELD."
            )
        if lost := counts[~is_known[self._ends].all(axis=0)].sum():
            job.monitor.warn(
                f"{lost:,.10g} trip(s) have no route, since these zones are missing or have no "
                f"place: {listed([name or '(NULL)' for name in texts[~is_known].tolist()])}."
            )
        self._ends = np.where(is_known, np.cumsum(is_known) - 1, -1)[self._ends]
        self.trips = Trips(self.places, self._ends[0], self._ends[1], counts, period)

    def _zone_points(
        self, zones: VectorInput, field: str, wanted: list[object], roads: RoadLayer
    ) -> Array:
        """In the metric's coordinates, and NaN for none."""
        batch = zones.read([field] * bool(field))
        keys = [_key(text) for text in as_texts((batch.columns or [batch.ids])[0])]
        uses = Counter(keys)
        if repeated := [key for key in wanted if key != "" and uses[key] > 1]:
            raise InputError(
                f"{zones.title} has several features with the id {listed(repeated)}. Choose a "
                "field that is unique, or dissolve the zones by it."
            )
        rows = dict(zip(keys, range(len(keys)), strict=True)) | {"": -1}
        centres = geometry.centroids(batch.geometries, zones.space.world_width)
        points = np.vstack([centres, [np.nan] * 2])[[rows.get(key, -1) for key in wanted]]
        has_place = ~np.isnan(points[:, 0])
        points[has_place] = roads.located(points[has_place], zones.space)
        return points

    def report_places(self, network: Network) -> None:
        """Before routing, which refuses zones that are far away without knowing why."""
        metres, monitor = network.stop_distances, self._job.monitor
        monitor.info(
            f"{len(metres):,} zone(s) lie up to {metres.max():,.0f} m from a road's vertex."
        )
        if not (is_far := metres > _FAR_METRES).any():
            return
        nearest, farthest = (f"{edge(metres[is_far]) / 1000:,.0f}" for edge in (np.min, np.max))
        span = nearest if nearest == farthest else f"{nearest} to {farthest}"
        problem = (
            f"{is_far.sum():,} zone(s) lie about {span} km from the nearest vertex of a road: "
            f"{listed(self._names[is_far].tolist())}. Check their places and CRS."
        )
        origins, destinations = network.stops[self._ends[:, (self._ends >= 0).all(axis=0)]]
        if is_far.all() and (origins == destinations).all():
            raise InputError(f"No trip can be driven. {problem}")
        monitor.warn(problem)

    def report_routes(self, simulation: Simulation) -> None:
        routed, monitor = simulation.routed, self._job.monitor
        if routed is None:
            return
        if local := int(routed.is_local.sum()):
            monitor.warn(f"{local:,} trip(s) start and end at the same vertex, and are not driven.")
        ends = self._ends[
            :, np.delete(routed.pairs, np.r_[routed.driven, np.flatnonzero(routed.is_local)])
        ]
        if (ends := ends[:, (ends >= 0).all(axis=0)]).size:
            zones, others = _zones_to_blame(ends, self._ends[:, routed.pairs[routed.driven]])
            share = f"{ends.shape[1] - others:,}" if others else "all"
            monitor.warn(
                f"{ends.shape[1]:,} trip(s) have no route, {share} of them from or to zone "
                f"{listed(self._names[zones].tolist())}. Check the roads there, and their "
                "directions."
            )


def _zones_to_blame(unrouted: Array, driven: Array) -> tuple[list[int], int]:
    """From the trips' two ends: a few zones, each of which explains the most trips that those
    before it do not, and how many trips are left. A tie goes to the zone with fewer driven."""
    zones: list[int] = []
    count = unrouted.max() + 1
    successes = np.bincount(driven.ravel(), minlength=count)[:count]
    while unrouted.size and len(zones) < _MOST_BLAMED:
        failures = np.bincount(unrouted.ravel(), minlength=count)
        zones.append(int(np.lexsort((successes, -failures))[0]))
        unrouted = unrouted[:, (unrouted != zones[-1]).all(axis=0)]
    return zones, unrouted.shape[1]


def _holds_numbers(column: Array) -> bool:
    """Its first values decide, since a CSV file's fields are all text."""
    with suppress(ValueError):
        return bool([float(text.replace(",", ".")) for text in as_texts(column[:100]) if text])
    return False


def _key(text: str) -> object:
    """A table may hold as 007 or 7.0 what the zones hold as 7."""
    with suppress(ValueError):
        return int(text.removesuffix(".0"))
    return text
