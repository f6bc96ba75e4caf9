"""An origin-destination table of trips, and the zones that give their ends a location."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

import numpy as np

from ...compute._arguments.missing_codes import NO_CODE
from ...compute._arguments.skipped import listed
from ...compute._arrays import Array
from ...compute.traffic import Trips
from ...layers.vector import geometry
from ...layers.vector.columns import objects
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts, features_named
from ..base.road_layer import RoadLayer
from ._parameters import TripParameters


class TripTable:
    """The trips of a demand table, with their zones matched by id."""

    def __init__(self, given: TripParameters, roads: RoadLayer, job: Job) -> None:
        demand, zones = given.demand, given.zones
        end_fields, trips_field = given.end_fields, given.trips_field
        self.fields = [demand.field(name) for name in end_fields]
        # A GeoPackage's own key is no number of trips.
        taken = {"fid", *(field.name().lower() for field in self.fields)}
        others = [name for name in demand.fields.names() if name.lower() not in taken]
        batch = demand.read(end_fields + ([trips_field] if trips_field else others))
        self.columns = batch.columns[:2]
        self._ids = batch.ids

        # An array of strings would give every row the room of the longest.
        named = [text for own in self.columns for text in as_texts(own)]
        numbers = {text: number for number, text in enumerate(sorted(set(named)))}
        self._names = objects(numbers)
        ends = np.array([numbers[text] for text in named], np.int64).reshape(2, -1)

        if trips_field:
            counts = demand.required_numbers(batch.columns[2], trips_field)
        else:
            counts = np.ones(len(batch))
            _check_single_trips(dict(zip(others, batch.columns[2:], strict=True)), ends, job)
        keys = [_key(text) for text in self._names.tolist()]
        points = self._zone_points(zones, given.zone_field, keys, roads)
        if np.isnan(points[:, 0]).all():
            raise InputError(
                f"No zone of the trips, such as '{self._names[0]}', is in {zones.title.lower()}. "
                "Check ZONE_FIELD."
            )
        self.trips = Trips(points, ends[0], ends[1], counts, given.period, NO_CODE)

    def name_rows(self, rows: Array) -> str:
        return features_named(self._ids[rows])

    def name_zones(self, zones: Array) -> str:
        return listed([name or "(NULL)" for name in self._names[zones].tolist()])

    def _zone_points(
        self, zones: VectorInput, field: str, wanted: list[object], roads: RoadLayer
    ) -> Array:
        """Return the centre of each wanted zone in the metric's coordinates, or NaN if missing."""
        batch = zones.read([field] if field else zones.fields.names())
        keys = _keys(batch.columns[0] if field else batch.ids)
        if not field:
            _refuse_other_ids(zones, batch.columns, keys, set(wanted) - {""})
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


def _check_single_trips(others: dict[str, Array], ends: Array, job: Job) -> None:
    """Check a table whose rows are taken as one trip each, given its other columns.

    A list of single trips repeats its pairs of zones. A table that does not is a matrix.
    """
    counted = {name: column for name, column in others.items() if _holds_numbers(column)}
    if not (names := [name for name, column in counted.items() if not _is_row_number(column)]):
        return
    advice = f"If one of these fields holds the number of trips, choose it: {listed(names)}."
    if np.unique(ends, axis=1).shape == ends.shape:
        raise InputError(
            f"TRIPS_FIELD is not set, and no pair of zones repeats. {advice} For one trip in each "
            "row, give it a field that holds 1."
        )
    job.monitor.warn(f"TRIPS_FIELD is not set, so each row is one trip. {advice}")


def _refuse_other_ids(
    zones: VectorInput, columns: list[Array], ids: list[object], wanted: set[object]
) -> None:
    """Refuse to match zones by their feature ids where a field would match them otherwise."""
    matched = len(wanted.intersection(ids))
    for name, keys in zip(zones.fields.names(), map(_keys, columns), strict=True):
        if keys != ids and len(wanted.intersection(keys)) >= max(matched, 1):
            raise InputError(
                f"{zones.title} holds the trips' zones in its field '{name}', which differs from "
                "its feature ids. Set ZONE_FIELD to the field that the trips mean."
            )


def _is_row_number(column: Array) -> bool:
    """Return whether a column counts up from 0 or 1, as an id does."""
    keys = _keys(column[:100])
    return keys in (list(range(len(keys))), list(range(1, len(keys) + 1)))


def _holds_numbers(column: Array) -> bool:
    """Return whether a column's first values read as numbers. A CSV file's fields are all text."""
    with suppress(ValueError):
        return bool([float(text.replace(",", ".")) for text in as_texts(column[:100]) if text])
    return False


def _keys(column: Array) -> list[object]:
    return [_key(text) for text in as_texts(column)]


def _key(text: str) -> object:
    """Return the key by which a zone id is matched. A table may have 007 or 7.0 for zone 7."""
    with suppress(ValueError):
        return int(text.removesuffix(".0"))
    return text
