"""Reads transmitters, and checks their settings for the mistakes that radio planners make."""

from __future__ import annotations

from dataclasses import fields, replace

import numpy as np

from ...compute._arrays import Array
from ...compute._visibility.radio import antennas, model
from ...compute._visibility.radio.api import RadioNetwork
from ...compute.radio import Antennas, RadioOptions, Transmitters
from ...layers.vector.shapes import in_id_order
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..base.naming import as_texts
from ._labels import ObserverLabels, label_observers
from ._parameters import PointSettings
from ._points import ScenePoints, read_points
from ._scene import Scene
from ._warnings import report_placement, warn_if_inside_screens

_FIELDS = [field.name for field in fields(Antennas)]
# ITU-R P.1812 is written for antenna heights in this range, in metres, and up to this frequency.
_HEIGHTS = (1, 3000)
_MOST_CHECKED_MHZ = 6000
_MOST_USUAL_DBM = 60
_MOST_USUAL_DBI = 60


def read_transmitters(
    scene: Scene, source: VectorInput, id_field: str, settings: PointSettings, job: Job
) -> ScenePoints:
    """Read transmitters in the order of their ids, with `id_field` or else any field 'name'."""
    source.require_points()
    columns = []
    if id_field or source.fields.lookupField("name") >= 0:
        columns = [id_field or "name"]
    points = read_points(scene, source, columns, settings, job)
    return points[in_id_order(points.features)]


def place_transmitters(
    scene: Scene,
    points: ScenePoints,
    settings: PointSettings,
    options: RadioOptions,
    monitor: Monitor,
) -> RadioNetwork:
    """Check transmitters and place them on the DEM, and warn of those that will serve little."""
    checked = checked_antennas(points, settings, "transmitter", monitor)
    heights = points.settings["height"]
    transmitters = Transmitters(*scene.positions(points.xy), checked, heights)
    with points.naming_unplaced():
        network = RadioNetwork(scene.terrain, transmitters, options, scene.area)
    report_placement(scene, points, network, monitor)
    warn_if_inside_screens(scene, points, heights, network.NOUN, monitor)
    monitor.info(f"They have {len(network.masts):,} combination(s) of place, height and frequency.")
    points.warn(
        monitor,
        network.duplicates(),
        "transmitter(s) send exactly as an earlier one in the same cell, and serve nothing",
        "For sectors, set AZIMUTH and BEAMWIDTH.",
    )
    return network


def label_transmitters(
    points: ScenePoints, usable: Array, id_field: str, monitor: Monitor
) -> ObserverLabels:
    """Give the transmitters their numbers and names as servers, and warn if some share an id."""
    labels = label_observers(points, usable, id_field)
    if points.features.columns:
        labels = replace(labels, texts=as_texts(points.labels) if id_field else points.names)
    if (count := len(labels.legend)) < len(set(points.features.ids[usable].tolist())):
        monitor.warn(
            f"The transmitters share {count:,} value(s) of '{id_field}', and those with the "
            "same one count as one server. To tell them apart, choose a field that is unique."
        )
    return labels


def checked_antennas(
    points: ScenePoints, settings: PointSettings, noun: str, monitor: Monitor
) -> Antennas:
    """Return the points' antennas, after refusing impossible settings and warning of odd ones.

    The points must have been read with `settings`, which include a height. `noun` is what messages
    call one of them.
    """
    given = points.settings

    def refuse(chosen: Array, key: str, advice: str) -> None:
        if chosen.any():
            value = given[key][chosen][0]
            formula = settings[key].formula
            found = "has no number" if np.isnan(value) else f"is {value:g}"
            where = f" in {points.named(chosen)}" if formula else ""
            if np.isnan(value) and formula:
                advice = (
                    f"That is what {formula.asExpression()} gives there. Fill in the field. In an "
                    "expression, text with a decimal comma needs replace(field, ',', '.')."
                )
            raise InputError(f"'{settings[key].title}' {found}{where}. {advice}")

    def warn(chosen: Array, problem: str, advice: str) -> None:
        if chosen.any():
            named = f": {points.named(chosen)}" if points.source and not chosen.all() else ""
            monitor.warn(f"{chosen.sum():,} {noun}(s) {problem}{named}. {advice}")

    mhz, dbm, heights = given["frequency_mhz"], given["power_dbm"], given["height"]
    refuse(
        ~model.is_modelled(mhz),
        "frequency_mhz",
        f"The model holds from {model.LEAST_MHZ} to {model.MOST_MHZ:,} MHz. For 5.8 GHz give 5800.",
    )
    refuse(heights < 0, "height", "Give metres above the ground.")
    for key in antennas.LIMITS:
        if (is_wrong := antennas.out_of_limits(key, given[key])).any():
            refuse(is_wrong, key, antennas.limit_advice(key, given[key][is_wrong][0]))

    watts = 10 ** (dbm / 10 - 3)
    monitor.info(f"The {noun}s put out {_range_text(dbm)} dBm, which is {_range_text(watts)} W.")
    warn(
        dbm > _MOST_USUAL_DBM,
        "put out over 1 kW",
        "The power is in dBm. For watts, give the expression 30 + 10 * log10(watts).",
    )
    if not dbm.any():  # The dialog starts at 0.
        warn(dbm == 0, "put out 1 mW", "If the power was not filled in, give it: 20 W is 43 dBm.")
    warn(
        given["gain_dbi"] > _MOST_USUAL_DBI, "have a gain of over 60 dBi", "Give dBi, not a factor."
    )
    warn(
        mhz > _MOST_CHECKED_MHZ,
        "are above 6 GHz",
        "Gases and rain, which the model leaves out, weaken such signals too.",
    )
    warn(
        (heights < _HEIGHTS[0]) | (heights > _HEIGHTS[1]),
        "have a height outside the model's range of 1 to 3,000 m",
        "It is above the ground, not the sea.",
    )
    has_azimuth = ~np.isnan(given["azimuth"])
    is_narrow = given["beamwidth"] < 360
    warn(is_narrow & ~has_azimuth, "have a beamwidth and no azimuth", "They send all round.")
    # In a table that also holds sectors, an azimuth of 0 marks an omnidirectional antenna.
    is_aimless = has_azimuth & ~is_narrow & ((given["azimuth"] % 360 > 0) | ~is_narrow.any())
    warn(is_aimless, "have an azimuth and no beamwidth", "They send all round. Set BEAMWIDTH.")
    warn(
        (given["tilt"] != 0) & np.isnan(given["vertical_beamwidth"]),
        "have a tilt and no vertical beamwidth",
        "The tilt has no effect without VERTICAL_BEAMWIDTH.",
    )
    return Antennas(**{key: given[key] for key in _FIELDS})


def join_antennas(parts: list[Antennas]) -> Antennas:
    return Antennas(**{key: np.hstack([getattr(part, key) for part in parts]) for key in _FIELDS})


def warn_of_receiver_settings(height: float, threshold: float | None, monitor: Monitor) -> None:
    """Warn of a receiver height outside the model's range, and of a threshold above 0 dBm."""
    if not _HEIGHTS[0] <= height <= _HEIGHTS[1]:
        monitor.warn(
            f"The receiver's height, {height:g} m, is outside the model's range of 1 to 3,000 m."
        )
    if threshold is not None and threshold > 0:
        monitor.warn(
            f"The threshold is {threshold:g} dBm, far above any received level. Did you mean "
            f"{-threshold:g}? A field strength in dBµV/m must be converted first."
        )


def _range_text(values: Array) -> str:
    """Format the least and the greatest value as "20 to 43", or as one number if they agree."""
    ends = (
        np.format_float_positional(v, 3, fractional=False, trim="-")
        for v in np.sort(values)[[0, -1]]
    )
    return " to ".join(dict.fromkeys(ends))
