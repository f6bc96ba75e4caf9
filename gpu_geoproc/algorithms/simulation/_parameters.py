"""Declares and reads the simulations' parameters, apart from the main ones in each tool's file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from qgis.core import QgsProcessingParameterDateTime
from qgis.PyQt.QtCore import QDateTime, Qt

from ...runtime.errors import InputError
from ..base import parameters as p
from ..base import road_parameters as roads
from ..base.run import Run

if TYPE_CHECKING:
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.origin import RasterOrigin
    from ...layers.vector.source import VectorInput

# Each coefficient has its title, its help and its default.
_COEFFICIENTS = {
    "CONDUCTIVITY": (
        "Conductivity or transmissivity k",
        "Give W/m/K for heat. For groundwater give the transmissivity, such as in m²/day, and not "
        "the hydraulic conductivity.",
        None,
    ),
    "CAPACITY": (
        "Heat capacity or storativity c",
        "Give J/m³/K for heat, or the storativity for groundwater.",
        1.0,
    ),
    "SOURCE": (
        "Source or recharge q (for each m²)",
        "Each m² gains this much in a unit of time.",
        0.0,
    ),
    "LOSS": (
        "Loss or leakance h (for each m²)",
        "It draws cells towards the ambient value, as leakage does.",
        0.0,
    ),
    "AMBIENT": ("Ambient value", "The loss draws cells towards this temperature or head.", 0.0),
}


@dataclass(frozen=True)
class CoefficientParameters:
    """A coefficient of diffusion, as a number and perhaps as a raster too."""

    name: str
    number: float | None
    is_default: bool
    """Whether the number is only the default, which the user may not have meant."""
    raster: tuple[RasterOrigin, CoordinateSpace] | None

    @classmethod
    def of(cls, run: Run, name: str) -> CoefficientParameters:
        raster = run.raster(f"{name}_RASTER") if run.is_set(f"{name}_RASTER") else None
        default = _COEFFICIENTS[name][2]
        number = run.optional_number(name) if default is None else run.number(name)
        return cls(name.lower(), number, number == default, raster)


@dataclass(frozen=True)
class TripParameters:
    """The values of the parameters of `trips`, and the period of departures."""

    demand: VectorInput
    zones: VectorInput
    end_fields: list[str]
    """The fields that hold each row's origin and destination."""
    trips_field: str
    """The field that holds the number of trips. Without it, each row is one trip."""
    zone_field: str
    """The field that holds the zones' ids. Without it, they go by their feature ids."""
    period: float | None

    @classmethod
    def of(cls, run: Run) -> TripParameters:
        return cls(
            run.table("DEMAND"),
            run.source("ZONES"),
            [run.text("ORIGIN_FIELD"), run.text("DESTINATION_FIELD")],
            run.text("TRIPS_FIELD"),
            run.text("ZONE_FIELD"),
            run.optional_number("DEPARTURE_PERIOD"),
        )


def _start() -> p.Parameter:
    parameter = QgsProcessingParameterDateTime("START", "Date and time of the start", optional=True)
    help_text = "It only dates the animation, which by default starts on 1 January 2000."
    return p.described(parameter, help_text)


def start_of(run: Run) -> QDateTime:
    """Return the start time, as UTC.

    The temporal controller shows UTC, so the clock's reading is kept and its time zone is not.
    """
    given = run.moment("START") if run.is_set("START") else None
    text = given.toString("yyyy-MM-ddTHH:mm:ss") if given else "2000-01-01T00:00:00"
    return QDateTime.fromString(f"{text}Z", Qt.DateFormat.ISODate)


def coefficients() -> list[p.Parameter]:
    """Declare diffusion's coefficients as numbers. Those after the first two are advanced."""
    numbers = [p.number(name, *details) for name, details in _COEFFICIENTS.items()]
    return [*numbers[:2], *map(p.advanced, numbers[2:])]


def read_coefficients(run: Run) -> dict[str, CoefficientParameters]:
    """Return diffusion's coefficients, by the fields of `compute.diffusion.Medium`."""
    return {name.lower(): CoefficientParameters.of(run, name) for name in _COEFFICIENTS}


def diffusion_details() -> list[p.Parameter]:
    """Declare diffusion's advanced parameters, apart from the coefficients' numbers."""
    rare = [
        p.raster(
            "FIXED_RASTER",
            "Fixed values",
            "Cells where this raster has data, such as a river's, are held at its values.",
            optional=True,
        ),
        *(
            p.raster(
                f"{name}_RASTER", f"{title}, as a raster", "It overrides the number.", optional=True
            )
            for name, (title, *_) in _COEFFICIENTS.items()
        ),
        p.number(
            "TIME_STEP", "Time step (in the unit of time)", "If unset, a stable step is chosen."
        ),
        p.band(
            "Band of the starting values",
            "It must be chosen if the raster has several bands.",
            "INPUT",
            None,
        ),
        p.missing_value(),
        _start(),
        p.data_type(1),
    ]
    return list(map(p.advanced, rare))


def trips() -> list[p.Parameter]:
    """Declare the table of trips and the zones between which they run."""
    return [
        p.source(
            "DEMAND",
            "Table of trips",
            "It has a row for each pair of zones. Without it, set a density.",
            p.TABLE,
            optional=True,
        ),
        p.field(
            "ORIGIN_FIELD",
            "Origin field",
            "It holds the id of the zone where the trips start.",
            "DEMAND",
        ),
        p.field(
            "DESTINATION_FIELD",
            "Destination field",
            "It holds the id of the zone where they end.",
            "DEMAND",
        ),
        p.field(
            "TRIPS_FIELD",
            "Trips field",
            "It holds the number of trips. If unset, each row is one trip.",
            "DEMAND",
        ),
        p.source(
            "ZONES",
            "Zones",
            "Trips start and end at the road vertex nearest to each one's centre.",
            p.POINTS,
            p.POLYGONS,
            optional=True,
        ),
        p.field("ZONE_FIELD", "Zone id field", "If unset, the feature id is used.", "ZONES"),
    ]


def traffic_details() -> list[p.Parameter]:
    """Declare traffic's advanced parameters."""
    rare = [
        roads.direction_field("INPUT"),
        *roads.direction_values(),
        p.number(
            "WARM_UP", "Warm-up (s)", "The roads fill for this long before measuring starts.", 0, 0
        ),
        p.number(
            "DEPARTURE_PERIOD",
            "Period of departures (s)",
            "Trips leave over this time from the warm-up's start, or else all through the run.",
            least=0,
        ),
        p.number(
            "SLOWDOWN",
            "Chance of slowing",
            "Each second, a driver slows by 27 km/h with this chance.",
            0.2,
            0,
            1,
        ),
        p.number("SEED", "Random seed", "The same seed gives the same run.", 0, 0),
        roads.tolerance(),
        p.number(
            "INTERVAL",
            "Time between vehicle positions (s)",
            "The output Vehicles records each vehicle this often.",
            10,
            1,
        ),
        p.missing_value(),
        _start(),
    ]
    return list(map(p.advanced, rare))


def require_one_demand(run: Run) -> None:
    """Require either a density, or a table of trips with all that it needs."""
    if not (run.is_set("DEMAND") or run.is_set("DENSITY")):
        raise InputError("There are no vehicles. Give a table of trips in DEMAND, or a DENSITY.")
    if run.is_set("DEMAND") and run.is_set("DENSITY"):
        raise InputError("Give either a table of trips in DEMAND or a DENSITY, and not both.")
    if not run.is_set("DEMAND"):
        if run.is_set("OUTPUT_TRIPS"):
            raise InputError("With a density there are no trips. Skip that output, or give DEMAND.")
    elif missing := [
        n for n in ("ZONES", "ORIGIN_FIELD", "DESTINATION_FIELD") if not run.is_set(n)
    ]:
        raise InputError(f"The table of trips also needs {' and '.join(missing)}.")
