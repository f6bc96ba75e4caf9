"""Checks transmitters' settings for the mistakes that planners make, and names the features."""

from __future__ import annotations

from dataclasses import fields

import numpy as np

from ...compute._arrays import Array
from ...compute._visibility.radio import antennas, model
from ...compute.radio import Antennas
from ...layers.vector.source import DataDefinedNumber
from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ._scene import ScenePoints

FIELDS = [field.name for field in fields(Antennas)]
# The range that ITU-R P.1812 is written for.
_HEIGHTS, _MOST_CHECKED_MHZ = (1, 3000), 6000
_USUAL_DBM, _USUAL_DBI = 60, 60


def antennas_of(
    placed: ScenePoints, settings: dict[str, DataDefinedNumber], noun: str, monitor: Monitor
) -> Antennas:
    """`placed` has been read with the `settings`, which hold a height too."""
    given = placed.features.settings

    def refuse(chosen: Array, key: str, advice: str) -> None:
        if chosen.any():
            value, where = given[key][chosen][0], _where(placed, chosen, settings[key])
            found = "has no number" if np.isnan(value) else f"is {value:g}"
            formula = settings[key].formula
            if np.isnan(value) and formula:
                advice = (
                    f"That is what {formula.asExpression()} gives there. Fill in the field. In an "
                    "expression, text with a decimal comma needs replace(field, ',', '.')."
                )
            raise InputError(f"'{settings[key].title}' {found}{where}. {advice}")

    def warn(chosen: Array, problem: str, advice: str) -> None:
        if chosen.any():
            named = f": {placed.named(chosen)}" if placed.source and not chosen.all() else ""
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
            refuse(is_wrong, key, antennas.what_fits(key, given[key][is_wrong][0]))

    monitor.info(f"The {noun}s put out {_span(dbm)} dBm, which is {_span(_watts(dbm))} W.")
    warn(
        dbm > _USUAL_DBM,
        "put out over 1 kW",
        "The power is in dBm. For watts, give the expression 30 + 10 * log10(watts).",
    )
    if not dbm.any():  # The dialog starts at 0.
        warn(dbm == 0, "put out 1 mW", "If the power was not filled in, give it: 20 W is 43 dBm.")
    warn(given["gain_dbi"] > _USUAL_DBI, "have a gain of over 60 dBi", "Give dBi, not a factor.")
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
    has_azimuth, is_narrow = ~np.isnan(given["azimuth"]), given["beamwidth"] < 360
    warn(is_narrow & ~has_azimuth, "have a beamwidth and no azimuth", "They send all round.")
    # Beside sectors, an azimuth of 0 is how tables mark an antenna that has none.
    is_aimless = has_azimuth & ~is_narrow & ((given["azimuth"] % 360 > 0) | ~is_narrow.any())
    warn(is_aimless, "have an azimuth and no beamwidth", "They send all round. Set BEAMWIDTH.")
    warn(
        (given["tilt"] != 0) & np.isnan(given["vertical_beamwidth"]),
        "have a tilt and no vertical beamwidth",
        "The tilt has no effect without VERTICAL_BEAMWIDTH.",
    )
    return Antennas(**{key: given[key] for key in FIELDS})


def joined(parts: list[Antennas]) -> Antennas:
    return Antennas(**{key: np.hstack([getattr(part, key) for part in parts]) for key in FIELDS})


def check_receiver(height: float, threshold: float | None, monitor: Monitor) -> None:
    if not _HEIGHTS[0] <= height <= _HEIGHTS[1]:
        monitor.warn(
            f"The receiver's height, {height:g} m, is outside the model's range of 1 to 3,000 m."
        )
    if threshold is not None and threshold > 0:
        monitor.warn(
            f"The threshold is {threshold:g} dBm, far above any received level. Did you mean "
            f"{-threshold:g}? A field strength in dBµV/m must be converted first."
        )


def _where(placed: ScenePoints, chosen: Array, setting: DataDefinedNumber) -> str:
    return f" in {placed.named(chosen)}" if setting.formula else ""


def _watts(dbm: Array) -> Array:
    return 10 ** (dbm / 10 - 3)


def _span(values: Array) -> str:
    ends = (
        np.format_float_positional(v, 3, fractional=False, trim="-")
        for v in np.sort(values)[[0, -1]]
    )
    return " to ".join(dict.fromkeys(ends))
