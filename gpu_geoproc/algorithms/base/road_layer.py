"""A road layer, with its lanes, speed limits and one-way directions read and checked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from qgis.core import Qgis

from ...compute._arguments.skipped import listed
from ...compute._arrays import Array
from ...compute._roads.graph import BACKWARD, BOTH, FORWARD, RoadGraph, Roads
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.crs.measure import Measure
from ...layers.crs.units import AUTOMATIC, METRES
from ...layers.vector.source import DataDefinedNumber, VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from .naming import as_texts, features_named
from .road_parameters import DirectionParameters

_DIRECTIONS = FORWARD, BACKWARD, BOTH  # In the order of the tool's choices.
_VALUE_NAMES = "VALUE_FORWARD", "VALUE_BACKWARD", "VALUE_BOTH"
_KMH_IN = {"km/h": 1, "kmh": 1, "kph": 1, "mph": 1.609344, "knots": 1.852}
_WALKING_KMH = "5"
_SPEED = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_KMH_IN)})?")
_ADVICE = {"lanes": "Give those of one direction", "speed": "Give km/h"}
# These are the values of OpenStreetMap's `oneway`, GMNS's `dir_flag` and `Roads`.
_USUAL_VALUES = {
    **dict.fromkeys(("yes", "true", "1"), FORWARD),
    **dict.fromkeys(("-1", "reverse"), BACKWARD),
    **dict.fromkeys(("no", "false", "0", "reversible", "alternating"), BOTH),
}


def _in_kmh(text: str) -> str:
    """Read a speed as OpenStreetMap's `maxspeed` has it. Of several, the lowest counts."""
    parts = re.split("[;|]", text.casefold().replace("walk", _WALKING_KMH))
    found = [_SPEED.fullmatch(part.strip()) for part in parts]
    speeds = [float(each[1]) * _KMH_IN[each[2] or "km/h"] for each in found if each]
    return repr(min(speeds)) if len(speeds) == len(found) else text


class RoadLayer:
    """A layer of roads. `settings` holds their "speed", and perhaps their "lanes".

    Without a `measure`, the method is automatic. `most` has the greatest settings, and `carries`
    says that the tool passes the roads' fields on.
    """

    def __init__(
        self,
        source: VectorInput,
        settings: dict[str, DataDefinedNumber],
        ways: DirectionParameters,
        job: Job,
        measure: Measure | None = None,
        *,
        most: Mapping[str, int] = RoadGraph.MOST,
        carries: bool = False,
    ) -> None:
        source.require_kind([Qgis.GeometryType.Line], "Roads are lines")
        self.source = source
        self._job = job
        source.space.require_crs()
        if measure is None:
            source.refuse_mislabelled_degrees()
        used = [ways.field] if ways.field else []
        settings = settings | {"speed": replace(settings["speed"], rewrite=_in_kmh)}
        self.batch = batch = source.read(used, settings, carried=source.fields if carries else ())
        self._measure = measure or Measure(
            source.space, AUTOMATIC, METRES, job.monitor, source.extents()
        )
        self.metric = self._measure.metric
        for key, values in batch.settings.items():
            if (is_wrong := (values < 0) | (values > most[key])).any():
                where = f" in {self.named(is_wrong)}" if settings[key].formula else ""
                raise InputError(
                    f"'{settings[key].title}' is {values[is_wrong][0]:g}{where}. {_ADVICE[key]}, "
                    f"from 0 to {most[key]:,}."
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
