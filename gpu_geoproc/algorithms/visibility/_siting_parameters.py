"""The parameters of the tool that chooses observer sites."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ._parameters import (
    RADIO_DEFAULTS,
    SIGHT_DEFAULTS,
    PointSettings,
    heights_and_range,
    read_observer_settings,
)
from ._radio_parameters import (
    antennas,
    polarization,
    read_antenna_settings,
    read_polarization,
    receiver_gain,
    threshold,
)

if TYPE_CHECKING:
    from ...compute._visibility.radio.model import Polarization
    from ...layers.vector.source import DataDefinedNumber, VectorInput


@dataclass(frozen=True)
class SitingParameters:
    """The candidates and existing observers of a siting, and how they cover the demand."""

    settings: PointSettings
    """The settings of both, which are radio's if there is a threshold."""
    candidates: VectorInput | None
    existing: VectorInput | None
    existing_height: DataDefinedNumber
    spacing: float | None
    threshold: float | None
    """The least level in dBm that gives service, or None to cover by sight."""
    receiver_gain: float
    polarization: Polarization

    @classmethod
    def of(cls, run: Run) -> SitingParameters:
        settings = read_observer_settings(run)
        if (threshold := run.optional_number("THRESHOLD_DBM")) is not None:
            settings = _signal_settings(run, settings)
        elif run.is_set("FREQUENCY_MHZ") or run.is_set("POWER_DBM"):
            raise InputError("To cover by signal level, set THRESHOLD_DBM too, such as to -95.")
        run.number("TARGET_HEIGHT")  # This refuses a target height that varies by feature.
        existing_height = settings["height"]
        if run.is_set("EXISTING_HEIGHT"):
            existing_height = run.data_defined("EXISTING_HEIGHT", existing_height.value)
        return cls(
            settings=settings,
            candidates=run.optional_source("CANDIDATES"),
            existing=run.optional_source("EXISTING"),
            existing_height=existing_height,
            spacing=run.optional_number("OBSERVER_SPACING"),
            threshold=threshold,
            receiver_gain=run.number("RECEIVER_GAIN"),
            polarization=read_polarization(run),
        )


def _signal_settings(run: Run, settings: PointSettings) -> PointSettings:
    """Return the settings with the antennas', and radio's defaults in place of those for sight."""
    if not (run.is_set("FREQUENCY_MHZ") and run.is_set("POWER_DBM")):
        raise InputError("To cover by signal level, set FREQUENCY_MHZ and POWER_DBM too.")
    settings = settings | read_antenna_settings(run)
    for key, default in SIGHT_DEFAULTS.items():
        if settings[key].value == default:
            settings[key] = replace(settings[key], value=RADIO_DEFAULTS[key])
    if run.is_set("ANTENNA_HEIGHT"):
        settings["height"] = run.data_defined("ANTENNA_HEIGHT", RADIO_DEFAULTS["height"])
    if run.is_set("RECEIVER_HEIGHT"):
        height = run.number("RECEIVER_HEIGHT")
        settings["target_height"] = replace(settings["target_height"], value=height)
    antenna, receiver = (
        "data-defined" if settings[key].formula else f"{settings[key].value:g}"
        for key in ("height", "target_height")
    )
    run.info(
        f"Covering by signal level. The antenna height is {antenna}, and the receiver height "
        f"{receiver}."
    )
    return settings


def siting_goals() -> list[p.Parameter]:
    """Declare a siting's demand, what already covers it, and when to stop adding sites."""
    return [
        p.source(
            "DEMAND",
            "Places to be seen (demand)",
            "Give points or polygons. If unset, all the ground is to be seen.",
            p.POINTS,
            p.POLYGONS,
            optional=True,
        ),
        p.field(
            "WEIGHT_FIELD", "Weight field", "If unset, each point to be seen counts as 1.", "DEMAND"
        ),
        p.advanced(
            p.source(
                "EXISTING",
                "Existing observers",
                "What they see needs no new site.",
                p.POINTS,
                p.LINES,
                optional=True,
            )
        ),
        p.number(
            "COUNT",
            "Number of sites",
            "If unset, sites are added while they see more.",
            least=1,
            whole=True,
        ),
        p.advanced(
            p.number(
                "SHARE",
                "Stop at this share of the demand (0 to 1)",
                "With 0.9, no site is added once 90% is in sight.",
                None,
                0,
                1,
            )
        ),
    ]


def siting_heights() -> list[p.Parameter]:
    """Declare the heights and range of a siting's candidates and existing observers."""
    height, target_height, *others = heights_and_range()
    existing = p.number(
        "EXISTING_HEIGHT",
        "Height of existing observers (m)",
        "If unset, the observer height is used.",
        least=0,
    )
    return [
        p.data_defined(height, "CANDIDATES"),
        target_height,
        *(p.data_defined(setting, "CANDIDATES") for setting in others),
        p.advanced(p.data_defined(existing, "EXISTING")),
    ]


def siting_by_signal() -> list[p.Parameter]:
    """Declare the parameters that make a siting cover by signal level."""
    antenna = p.number(
        "ANTENNA_HEIGHT",
        "Antenna height (m)",
        "It is used with a threshold. If unset, it is the observer height if you have changed "
        "that, or else 30.",
        least=0,
    )
    return [
        threshold("If set, sites are chosen by signal level in place of sight."),
        p.data_defined(antenna, "CANDIDATES"),
        *antennas("CANDIDATES"),
        p.number(
            "RECEIVER_HEIGHT",
            "Receiver height (m)",
            "It is used with a threshold. If unset, it is the target height if you have changed "
            "that, or else 1.5.",
            least=0,
        ),
        receiver_gain(),
        polarization(),
    ]
