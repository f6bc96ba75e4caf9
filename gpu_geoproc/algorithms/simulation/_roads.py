"""Reads a road layer, and tells what is odd about the network that it makes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis

from ...compute.arrays import Array
from ...compute.traffic import BACKWARD, BOTH, FORWARD, Network, Roads
from ...compute.traffic.pieces import CELL_METRES, MOST_KMH, MOST_LANES
from ...layers.crs import Space
from ...layers.measure import Measure
from ...layers.vector.source import Setting, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts, features_named, listed

_NEAR_MISS_METRES = 1.0
_AUTOMATIC, _METRES = 0, 1
_DIRECTIONS = FORWARD, BACKWARD, BOTH  # In the order of the tool's choices.
_VALUE_NAMES = "VALUE_FORWARD", "VALUE_BACKWARD", "VALUE_BOTH"


@dataclass(frozen=True)
class Directions:
    field: str
    values: list[str]
    """For forward, backward and both."""
    default: int


class RoadLayer:
    def __init__(
        self, source: VectorInput, settings: dict[str, Setting], ways: Directions, job: Job
    ) -> None:
        source.require_kind([Qgis.GeometryType.Line], "Roads are lines")
        self.source, self._job = source, job
        source.space.require_crs()
        source.field(ways.field)
        self.batch = batch = source.read(source.fields.names(), settings)
        self._measure = Measure(source.space, _AUTOMATIC, _METRES, job.monitor, source.extents())
        self.metric = self._measure.metric
        for key, most, advice in (
            ("lanes", MOST_LANES, "Give those of one direction"),
            ("speed", MOST_KMH, "Give km/h"),
        ):
            values = batch.settings[key]
            if (is_wrong := (values < 0) | (values > most)).any():
                where = f" in {features_named(batch.ids[is_wrong])}" * bool(settings[key].formula)
                raise InputError(
                    f"'{settings[key].title}' is {values[is_wrong][0]:g}{where}. {advice}, from 0 "
                    f"to {most}."
                )
        self._roads = Roads(batch.geometries, **batch.settings, direction=self._directions(ways))

    def located(self, points: Array, source: Space | None = None) -> Array:
        """Map points, perhaps of another CRS, in the metric's coordinates."""
        if not self.metric.is_planar:
            return self._measure.located(points, source)
        # The roads have settled the method, so the map's stretch at a far zone is no matter.
        points = self.source.space.reproject(points, source or self.source.space)
        self._measure.check_coordinates(points)
        return points

    def _directions(self, ways: Directions) -> Array:
        directions = np.full(len(self.batch), _DIRECTIONS[ways.default])
        values = [value.strip().casefold() for value in ways.values]
        if not ways.field:
            if any(values):
                raise InputError("The direction values need a DIRECTION_FIELD. Choose one.")
            return directions
        column = self.batch.columns[self.source.fields.lookupField(ways.field)]
        texts = np.array([text.casefold() for text in as_texts(column)])
        for direction, value in zip(_DIRECTIONS, values, strict=True):
            directions[(texts == value) & bool(value)] = direction
        found, monitor = set(texts.tolist()), self._job.monitor
        if others := sorted(found - {"", *values}):
            unused = "".join(
                f"{name} is '{given}', which no road has. "
                for name, given, value in zip(_VALUE_NAMES, ways.values, values, strict=True)
                if value and value not in found
            )
            tell = monitor.warn if unused or not any(values) else monitor.info
            tell(
                f"{unused}These values of '{ways.field}' take the default direction: "
                f"{listed(others)}. Name any that should not in VALUE_FORWARD, VALUE_BACKWARD or "
                "VALUE_BOTH."
            )
        return directions

    def network(self, tolerance: float, stops: Array | None) -> Network:
        return Network(self._roads, self.metric, tolerance, stops, self.located)

    def named(self, roads: Array) -> str:
        return features_named(self.batch.ids[roads])

    def report(self, network: Network, turns_at_random: bool) -> None:
        info, warn, vertices = self._job.monitor.info, self._job.monitor.warn, network.vertices
        model = network.links["cells"].sum() * CELL_METRES / 1000
        info(
            f"The roads make {len(network.links):,} one-way links of "
            f"{network.metres.sum() / 1000:,.1f} km, which are {model:,.1f} km in whole cells. "
            f"{len(network.short_roads):,} piece(s) between junctions are shorter than a cell, and "
            "count as one."
        )
        if vertices.joined:
            info(f"The tolerance joins {vertices.joined:,} loose end(s) to a vertex.")
        loops = len(np.unique(network.roads[network.tails == network.heads]))
        info(
            f"{loops:,} road(s) are loops. {network.turns_back.sum():,} link(s) end where a "
            f"vehicle can only turn back, and {network.is_dead_end.sum():,} where it cannot go on."
            + " From those it comes in again elsewhere."
            * (turns_at_random and bool(network.is_dead_end.any()))
        )
        is_closed = (network.lanes == 0) | (network.speeds == 0)
        has_no_length = ~np.isin(np.arange(len(is_closed)), vertices.roads)
        for roads, what in (
            (np.flatnonzero(is_closed), "are closed, with no lanes or no speed"),
            (np.flatnonzero(has_no_length), "have no length"),
        ):
            if len(roads):
                warn(f"{len(roads):,} road(s) {what}, and get NULLs: {self.named(roads)}.")
        misses = vertices.near_misses(_NEAR_MISS_METRES, _NEAR_MISS_METRES / self.source.space.unit)
        if len(misses):
            warn(
                f"{len(misses):,} line end(s) lie within about a metre of a road that they do not "
                f"join: {self.named(vertices.roads[misses])}. TOLERANCE joins an end to a vertex. "
                "If the other road has none there, use Snap geometries and Split with lines first."
            )
        if (
            0
            < len(apart := np.unique(network.roads[network.is_apart()]))
            < len(np.unique(network.roads))
        ):
            warn(
                f"{len(apart):,} road(s) lie outside the main network, or only lead into or out of "
                f"it: {self.named(apart)}."
            )
