"""A road layer, with its lanes, speed limits and one-way directions read and checked."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis

from ...compute._arguments.skipped import listed
from ...compute._arrays import Array
from ...compute.traffic import BACKWARD, BOTH, FORWARD, Roads
from ...compute.traffic.pieces import MOST_KMH, MOST_LANES
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.crs.measure import Measure
from ...layers.vector.source import DataDefinedNumber, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..base.naming import as_texts, features_named
from ._parameters import DirectionParameters

_AUTOMATIC, _METRES = 0, 1
_DIRECTIONS = FORWARD, BACKWARD, BOTH  # In the order of the tool's choices.
_VALUE_NAMES = "VALUE_FORWARD", "VALUE_BACKWARD", "VALUE_BOTH"
# These are the values of OpenStreetMap's `oneway`, GMNS's `dir_flag` and `compute.traffic.Roads`.
_USUAL_VALUES = {
    **dict.fromkeys(("yes", "true", "1"), FORWARD),
    **dict.fromkeys(("-1", "reverse"), BACKWARD),
    **dict.fromkeys(("no", "false", "0", "reversible", "alternating"), BOTH),
}


class RoadLayer:
    """A layer of roads. `settings` holds their "lanes" and "speed"."""

    def __init__(
        self,
        source: VectorInput,
        settings: dict[str, DataDefinedNumber],
        ways: DirectionParameters,
        job: Job,
    ) -> None:
        source.require_kind([Qgis.GeometryType.Line], "Roads are lines")
        self.source = source
        self._job = job
        source.space.require_crs()
        source.refuse_mislabelled_degrees()
        used = [ways.field] if ways.field else []
        self.batch = batch = source.read(used, settings, carried=source.fields)
        self._measure = Measure(source.space, _AUTOMATIC, _METRES, job.monitor, source.extents())
        self.metric = self._measure.metric
        for key, most, advice in (
            ("lanes", MOST_LANES, "Give those of one direction"),
            ("speed", MOST_KMH, "Give km/h"),
        ):
            values = batch.settings[key]
            if (is_wrong := (values < 0) | (values > most)).any():
                where = f" in {self.named(is_wrong)}" if settings[key].formula else ""
                raise InputError(
                    f"'{settings[key].title}' is {values[is_wrong][0]:g}{where}. {advice}, from 0 "
                    f"to {most}."
                )
        self.roads = Roads(batch.geometries, **batch.settings, direction=self._directions(ways))

    def located(self, points: Array, source: CoordinateSpace | None = None) -> Array:
        """Convert points, perhaps of another CRS, to the metric's coordinates."""
        if not self.metric.is_planar:
            return self._measure.located(points, source)
        # The roads have settled the method, so the map's scale at a far zone does not matter.
        points = self.source.space.reproject(points, source or self.source.space)
        self._measure.check_coordinates(points)
        return points

    def _directions(self, ways: DirectionParameters) -> Array:
        """Return each road's direction. Refuse unexplained values that may mean one-way."""
        directions = np.full(len(self.batch), _DIRECTIONS[ways.default])
        values = [value.strip().casefold() for value in ways.values]
        if not ways.field:
            if any(values):
                raise InputError("The direction values need a DIRECTION_FIELD. Choose one.")
            return directions
        texts = np.array([text.casefold() for text in as_texts(self.batch.columns[0])])
        named = {value: way for way, value in zip(_DIRECTIONS, values, strict=True) if value}
        meanings = named or _USUAL_VALUES
        for value, direction in meanings.items():
            directions[texts == value] = direction
        found = set(texts.tolist())
        if not (others := sorted(found - {"", *meanings})):
            return directions
        unused = "".join(
            f"{name} is '{given}', which no road has. "
            for name, given, value in zip(_VALUE_NAMES, ways.values, values, strict=True)
            if value and value not in found
        )
        may_be_one_way = [value for value in others if _USUAL_VALUES.get(value) != BOTH]
        if may_be_one_way and (unused or not named):
            raise InputError(
                f"{unused}The field '{ways.field}' holds {listed(may_be_one_way)}. Say what its "
                "values mean in VALUE_FORWARD, VALUE_BACKWARD and VALUE_BOTH."
            )
        self._job.monitor.info(
            f"These values of '{ways.field}' take the default direction: {listed(others)}."
        )
        return directions

    def named(self, roads: Array) -> str:
        """Name these rows of the layer, for a message."""
        return features_named(self.batch.ids[roads])
