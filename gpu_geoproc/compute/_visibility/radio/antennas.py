"""Antennas: their power, their radiation pattern, and the limits on their settings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ..._arguments.records import filled
from ..._arrays import Array
from .model import check_frequencies

MOST_PATTERN_DB = 30
MOST_DBM = 95
"""The greatest power that is accepted. It is three megawatts, which no transmitter passes."""
SECTOR_SLACK = 1e-9
"""A sector must be this many dB stronger to beat an earlier one, so that rounding breaks no tie."""

# These fields must match `Sector` in reception.cuh, in name and order. `budget` is the power plus
# gains less losses, in dBm. `across` and `upright` are 12 / beamwidth² for the horizontal and the
# vertical pattern, or 0 without a pattern in that plane.
SECTOR = np.dtype(
    [(name, "f8") for name in ("budget", "azimuth", "tilt", "across", "upright")]
    + [("number", "i8")]
)
LIMITS = {
    "power_dbm": (-100, MOST_DBM),
    "gain_dbi": (-100, 100),
    "losses_db": (0, 300),
    "azimuth": (-360, 720),
    "beamwidth": (0.01, 360),
    "tilt": (-90, 90),
    "vertical_beamwidth": (0.01, 360),
}
_MAY_BE_UNSET = "azimuth", "vertical_beamwidth"


@dataclass(frozen=True)
class Antennas:
    """The frequencies, powers and patterns of transmitters.

    Each field is one value, or one for each transmitter. Angles are degrees.

    The pattern takes off 12 (angle / beamwidth)² dB in each plane, and at most 30 dB in all.
    Behind a hill or a screen, the vertical angle is that of the horizon.

    Parameters
    ----------
    frequency_mhz : array_like
        The frequency, from 30 to 50,000.
    power_dbm : array_like
        What the transmitter puts out: 30 for 1 W, and 43 for 20 W.
    gain_dbi, losses_db : array_like, default 0
        The antenna's greatest gain, and what cables and combiners lose.
    azimuth, beamwidth : array_like, default NaN and 360
        The beam's direction clockwise from true north, and its width between the half-power points.
        Without an azimuth, or with a beamwidth of 360, the antenna sends equally all round.
    tilt, vertical_beamwidth : array_like, default 0 and NaN
        The beam's tilt, with down positive, and its vertical width. Without a vertical beamwidth
        there is no vertical pattern.

    Examples
    --------
    >>> Antennas(1800, 43, gain_dbi=17, azimuth=[0, 120, 240], beamwidth=65).beamwidth
    65
    """

    frequency_mhz: ArrayLike
    power_dbm: ArrayLike
    gain_dbi: ArrayLike = 0.0
    losses_db: ArrayLike = 0.0
    azimuth: ArrayLike = np.nan
    beamwidth: ArrayLike = 360.0
    tilt: ArrayLike = 0.0
    vertical_beamwidth: ArrayLike = np.nan

    def settings(self) -> dict[str, Array]:
        """Return each field by name, as numbers, with its default where a value is missing."""
        return filled(self)


def make_sectors(antennas: Antennas, count: int, receiver_gain: float) -> tuple[Array, Array]:
    """Return a `SECTOR` record for each of `count` transmitters, and their frequencies in GHz."""
    try:
        given = {name: np.broadcast_to(v, count) for name, v in antennas.settings().items()}
    except ValueError as error:
        raise InputError(
            "Each antenna setting must be one value, or one for each transmitter."
        ) from error
    check_frequencies(given["frequency_mhz"])
    _check(given, receiver_gain)
    sectors = np.zeros(count, SECTOR)
    sectors["budget"] = given["power_dbm"] + given["gain_dbi"] - given["losses_db"] + receiver_gain
    sectors["azimuth"], sectors["tilt"] = np.nan_to_num(given["azimuth"]), given["tilt"]
    is_aimed = ~np.isnan(given["azimuth"]) & (given["beamwidth"] < 360)
    sectors["across"] = np.where(is_aimed, 12, 0) / given["beamwidth"] ** 2
    sectors["upright"] = np.nan_to_num(12 / given["vertical_beamwidth"] ** 2)
    sectors["number"] = np.arange(count)
    return sectors, given["frequency_mhz"] / 1000


def _check(given: dict[str, Array], receiver_gain: float) -> None:
    if not abs(receiver_gain) <= 100:
        raise InputError(f"The receiver's gain is {receiver_gain:g}. Give from -100 to 100 dBi.")
    for name in LIMITS:
        if (is_wrong := out_of_limits(name, given[name])).any():
            value = given[name][is_wrong][0]
            raise InputError(f"An antenna's {name} is {value:g}. {limit_advice(name, value)}")


def out_of_limits(name: str, values: Array) -> Array:
    """Return a mask of the values that the setting `name` does not allow."""
    low, high = LIMITS[name]
    is_wrong = ~((low <= values) & (values <= high))
    return is_wrong & ~np.isnan(values) if name in _MAY_BE_UNSET else is_wrong


def limit_advice(name: str, value: float) -> str:
    """Return the advice that ends a refusal of this value for the setting `name`."""
    if name == "power_dbm" and MOST_DBM < value < np.inf:
        return f"That is over 3 MW. If it is watts, give {30 + 10 * np.log10(value):.3g} dBm."
    return "Give from {:g} to {:g}.".format(*LIMITS[name])


def pattern(sectors: Array, azimuths: Array, angles: Array) -> Array:
    """Return the dB that the antenna pattern loses towards these azimuths and vertical angles.

    A NaN azimuth stands for straight down.
    """
    turn = np.nan_to_num((azimuths - sectors["azimuth"] + 180) % 360 - 180)
    loss = sectors["across"] * turn**2 + sectors["upright"] * (angles + sectors["tilt"]) ** 2
    return np.minimum(loss, MOST_PATTERN_DB)
