"""The parameters that the interpolation tools share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run

if TYPE_CHECKING:
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.crs.measure import Measure
    from ...layers.vector.source import VectorInput

ERRORS = {"RMSE": "Root mean square error", "MAE": "Mean absolute error", "BIAS": "Mean error"}
MODEL_TITLES = ["Best fit", "Spherical", "Exponential", "Gaussian"]
VARIOGRAM_VALUES = {
    "MODEL_USED": "Variogram model: 1 spherical, 2 exponential, 3 Gaussian",
    "NUGGET_USED": "Nugget",
    "SILL_USED": "Partial sill",
    "RANGE_USED": f"Range {p.IN_UNITS}",
}
NAMED_BY = {
    "TRANSFORM": "by logarithms",
    "MODEL": "{}",
    "DISTANCE_COEFFICIENT": "power {}",
    "NEIGHBORS": "nearest {}",
    "RADIUS": "within {} {unit}",
}
"""The `Tool.NAMED_BY` of all the IDW and kriging tools."""


@dataclass(frozen=True)
class SampleParameters:
    """The parameters that IDW and kriging share. Distances are in the user's units."""

    source: VectorInput
    field: str
    """The value field. It is empty if the Z coordinate is used, or if `fields` names them all."""
    fields: list[str]
    logarithm: bool
    measure: Callable[[CoordinateSpace], Measure]
    radius: float | None
    radius_title: str
    mask: VectorInput | None

    @classmethod
    def of(cls, run: Run) -> SampleParameters:
        return cls(
            run.source("INPUT"),
            run.text("FIELD"),
            run.field_names("FIELDS") if run.declares("FIELDS") else [],
            run.choice("TRANSFORM") == 1,
            run.measure,
            run.optional_number("RADIUS"),
            run.title("RADIUS"),
            run.optional_source("MASK"),
        )


@dataclass(frozen=True)
class IdwParameters:
    """The parameters that only IDW has."""

    min_points: int
    smoothing: float
    barriers: VectorInput | None

    @classmethod
    def of(cls, run: Run) -> IdwParameters:
        return cls(
            run.integer("MIN_POINTS"), run.number("SMOOTHING"), run.optional_source("BARRIERS")
        )


@dataclass(frozen=True)
class KrigingParameters:
    """The parameters that only kriging has.

    A value of None is fitted, and distances are in the user's units.
    """

    model: int
    """The position in `MODEL_TITLES`, where 0 is the best fit."""
    nugget: float | None
    sill: float | None
    range: float | None
    angle: float
    ratio: float
    cutoff: float | None
    neighbours: int

    @classmethod
    def of(cls, run: Run) -> KrigingParameters:
        return cls(
            run.choice("MODEL"),
            run.optional_number("NUGGET"),
            run.optional_number("SILL"),
            run.optional_number("RANGE"),
            run.number("ANGLE"),
            run.number("RATIO"),
            run.optional_number("CUTOFF"),
            run.integer("NEIGHBORS"),
        )


def samples() -> list[p.Parameter]:
    return [
        p.source(
            "INPUT", "Samples", "Points, or lines and polygons, whose vertices are used.", p.ANY
        ),
        p.field("FIELD", "Value field (empty uses Z)", "Numbers, or text that holds numbers."),
    ]


def more_fields() -> p.Parameter:
    help_text = "Such as one for each month. Each gets a band or a column, after the value field's."
    return p.advanced(p.field("FIELDS", "More value fields", help_text, many=True))


def values() -> list[p.Parameter]:
    """Declare how sample values are read: missing value, detection limits and transform."""
    transform_help = (
        "The logarithm suits skewed values above 0, such as concentrations. The result is raised "
        "again, and so is in the values' units: a typical value, which is below the mean."
    )
    rare = [
        p.missing_value(),
        p.below_limit(),
        p.choice("TRANSFORM", "Transform", transform_help, ["None", "Logarithm"]),
    ]
    return list(map(p.advanced, rare))


def targets() -> p.Parameter:
    return p.source("TARGET", "Points to estimate at", "In any CRS.", p.POINTS)


def observed() -> p.Parameter:
    help_text = "Values measured at those points. The errors of the estimates are then reported."
    return p.advanced(p.field("OBSERVED_FIELD", "Observed values", help_text, "TARGET"))


def crs() -> p.Parameter:
    help_text = "By default the samples'. Planar distances are measured in it."
    return grids.target_crs("CRS to measure in", help_text)


def radius() -> p.Parameter:
    return p.distance("RADIUS", "Search radius", "Unset means no limit.")


def weights() -> list[p.Parameter]:
    """Declare IDW's power and number of nearest samples."""
    return [
        p.number("DISTANCE_COEFFICIENT", "Power", "Higher powers favour nearer samples.", 2.0, 0),
        p.number(
            "NEIGHBORS",
            "Nearest samples (0 uses all)",
            "Any tied with the last are used too.",
            0,
            0,
        ),
    ]


def neighbourhood() -> list[p.Parameter]:
    """Declare the search radius, the units, and the advanced parameters of all IDW tools."""
    units, method = p.measure()
    rare = [
        method,
        p.number(
            "MIN_POINTS",
            "Minimum number of samples",
            "With fewer in reach there is no estimate.",
            1,
            1,
        ),
        p.distance("SMOOTHING", "Smoothing", "Added to every distance as a third dimension.", 0.0),
        p.source(
            "BARRIERS",
            "Barriers",
            "A sample is unused where a line crosses the way to it.",
            p.LINES,
            p.POLYGONS,
            optional=True,
        ),
    ]
    return [radius(), units, *map(p.advanced, rare), *values()]


def mask() -> p.Parameter:
    return p.advanced(
        p.source(
            "MASK",
            "Mask",
            "There is no estimate outside these polygons.",
            p.POLYGONS,
            optional=True,
        )
    )


def variogram() -> list[p.Parameter]:
    """Declare kriging's common parameters."""
    model_help = (
        "How differences grow with distance. Spherical levels off at its range, exponential suits "
        "rough surfaces, and Gaussian very smooth ones. Best fit tries all three."
    )
    return [
        p.choice("MODEL", "Variogram model", model_help, MODEL_TITLES),
        p.number(
            "NEIGHBORS", "Nearest samples (0 uses all)", "Up to 256; or all, of up to 5,000.", 16, 0
        ),
    ]


def variogram_details() -> list[p.Parameter]:
    """Declare kriging's advanced parameters."""
    range_help = (
        "As gstat has it: an exponential model reaches 95% of its sill at 3 "
        "times this, and a Gaussian at 1.73 times. Unset, it is fitted."
    )
    rare = [
        p.number("NUGGET", "Nugget", "The variance at no distance. Unset, it is fitted.", least=0),
        p.number(
            "SILL",
            "Partial sill",
            "What distance adds to the nugget. Unset, it is fitted.",
            least=0,
        ),
        p.distance("RANGE", "Range", range_help),
        p.number("ANGLE", "Direction of the longest range (degrees)", "Clockwise from north.", 0.0),
        p.number(
            "RATIO", "Shortest range over longest", "1 is the same in all directions.", 1.0, 0, 1
        ),
        p.distance(
            "CUTOFF",
            "Longest lag to fit",
            "By default a third of the survey's diagonal, or less among thousands of samples.",
        ),
        radius(),
        *p.measure(),
    ]
    return [*map(p.advanced, rare), *values()]


def variogram_report() -> p.Parameter:
    return p.report(
        "OUTPUT_HTML", "The variogram, its fit, and the leave-one-out errors.", "Kriging report"
    )
