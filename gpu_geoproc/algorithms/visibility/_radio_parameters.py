"""The antenna and receiver parameters of the tools that compute radio signals."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from ... import compute
from ..base import parameters as p
from ..base.run import Run
from ._parameters import (
    RADIO_DEFAULTS,
    PointSettings,
    read_max_distance,
    refraction,
)

if TYPE_CHECKING:
    from ...compute._visibility.radio.model import Polarization


_ANTENNA_PARAMETERS = (
    "FREQUENCY_MHZ",
    "POWER_DBM",
    "GAIN_DBI",
    "AZIMUTH",
    "BEAMWIDTH",
    "TILT",
    "VERTICAL_BEAMWIDTH",
    "LOSSES_DB",
)


def antennas(layer: str) -> list[p.Parameter]:
    """Declare the antenna's settings, in the order of `_ANTENNA_PARAMETERS`.

    The frequency and the power have no limits here. The tool's own messages refuse a wrong one,
    since they can name the unit that was meant.
    """
    settings = [
        p.number("FREQUENCY_MHZ", "Frequency (MHz)", "The model holds from 30 to 50,000 MHz."),
        p.number(
            "POWER_DBM", "Transmitter power (dBm)", "Do not give watts: 1 W is 30, and 20 W is 43."
        ),
        p.number("GAIN_DBI", "Antenna gain (dBi)", "Add 2.15 to a gain in dBd.", 0.0),
        p.number(
            "AZIMUTH",
            "Azimuth (degrees)",
            "The antenna points this way, clockwise from true north. If unset, it sends all round.",
        ),
        p.number(
            "BEAMWIDTH",
            "Beamwidth (degrees)",
            "This is the angle between the -3 dB points. 360 is all round.",
            360.0,
        ),
        p.number("TILT", "Tilt (degrees)", "Down is positive. It needs a vertical beamwidth.", 0.0),
        p.number(
            "VERTICAL_BEAMWIDTH",
            "Vertical beamwidth (degrees)",
            "If unset, the antenna has no vertical pattern.",
        ),
        p.number("LOSSES_DB", "Losses (dB)", "Add up cables, combiners and any fade margin.", 0.0),
    ]
    return [p.data_defined(setting, layer) for setting in settings]


def read_antenna_settings(run: Run) -> PointSettings:
    """Return the antenna's settings, by the fields of `compute.radio.Antennas`.

    A NULL in a setting that has no default is left for `checked_antennas` to judge.
    """
    settings = {name.lower(): run.data_defined(name) for name in _ANTENNA_PARAMETERS}
    return {
        key: replace(setting, is_named_later=math.isnan(setting.value))
        for key, setting in settings.items()
    }


def threshold(effect: str) -> p.Parameter:
    help_text = f"Service needs at least this level, such as -95. {effect}"
    return p.number("THRESHOLD_DBM", "Threshold (dBm)", help_text)


def receiver_gain() -> p.Parameter:
    return p.number(
        "RECEIVER_GAIN",
        "Receiver gain (dBi)",
        "Subtract the receiver's cable losses from its antenna's gain.",
        0.0,
        -100,
        100,
    )


def polarization() -> p.Parameter:
    help_text = "It changes the diffraction near the ground, at low frequencies."
    return p.choice("POLARIZATION", "Polarization", help_text, ["Vertical", "Horizontal"])


def read_polarization(run: Run) -> Polarization:
    return "horizontal" if run.choice("POLARIZATION") else "vertical"


def radio_details() -> list[p.Parameter]:
    """Declare the transmitters' ids, the receivers and the propagation of Radio coverage."""
    handset = RADIO_DEFAULTS["target_height"]
    return [
        p.field(
            "TRANSMITTER_ID",
            "Transmitter id field",
            "It names the transmitters in the outputs. If unset, their feature ids are used, with "
            "labels from any field called 'name'.",
            "TRANSMITTERS",
        ),
        p.source(
            "RECEIVERS",
            "Receivers",
            "Each of these points gets its signal level.",
            p.POINTS,
            optional=True,
        ),
        p.number(
            "RECEIVER_HEIGHT", "Receiver height (m)", "It is measured from the ground.", handset, 0
        ),
        receiver_gain(),
        polarization(),
        refraction(),
    ]


def read_radio_options(run: Run) -> compute.radio.RadioOptions:
    return compute.radio.RadioOptions(
        run.number("RECEIVER_HEIGHT"),
        run.number("RECEIVER_GAIN"),
        read_max_distance(run),
        run.number_or_nan("REFRACTION"),
        read_polarization(run),
        run.optional_number("THRESHOLD_DBM"),
    )
