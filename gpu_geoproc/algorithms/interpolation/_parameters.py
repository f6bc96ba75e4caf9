"""Declares and reads the interpolation tools' shared and advanced parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ... import compute
from ...runtime.errors import InputError
from ..base import grid as grids
from ..base import parameters as p
from ..base.run import Run

if TYPE_CHECKING:
    from ...compute._arrays import Array
    from ...compute.kriging import Fit
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.crs.measure import Measure
    from ...layers.vector.source import VectorInput

_RAW, _SCALED = 0, 1
ERRORS = {"RMSE": "Root mean square error", "MAE": "Mean absolute error", "BIAS": "Mean error"}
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
    """The parameters that say which samples IDW and kriging read, and how."""

    source: VectorInput
    field: str
    """The value field. It is empty if the Z coordinate is used, or if `fields` names them all."""
    fields: list[str]
    logarithm: bool
    measure: Callable[[CoordinateSpace], Measure]
    mask: VectorInput | None

    @classmethod
    def of(cls, run: Run) -> SampleParameters:
        return cls(
            run.source("INPUT"),
            run.text("FIELD"),
            run.field_names("FIELDS") if run.declares("FIELDS") else [],
            _takes_logarithms(run),
            run.measure,
            run.optional_source("MASK"),
        )


def read_idw_options(
    run: Run, measure: Measure, power: float = 2, neighbours: int = 0
) -> compute.idw.Options:
    from ...compute._arguments.missing_codes import NO_CODE
    from ._barriers import read_barriers

    measure.check_units(run.title("SMOOTHING"), smoothing := run.number("SMOOTHING"))
    barriers = run.optional_source("BARRIERS")
    return compute.idw.Options(
        power=power,
        neighbours=neighbours,
        radius=run.distance("RADIUS", measure),
        min_points=run.integer("MIN_POINTS"),
        smoothing=smoothing * measure.factor,
        metric=measure.metric,
        frame=measure.frame,
        barriers=read_barriers(barriers, measure.space) if barriers else None,
        logarithm=_takes_logarithms(run),
        missing_value=NO_CODE,
    )


def fit_variogram(
    run: Run, points: Array, values: Array, measure: Measure
) -> tuple[compute.kriging.Options, Fit]:
    """Return kriging's options, and the variogram. Whatever is unset is fitted to the samples."""
    from ...compute._arguments.missing_codes import NO_CODE
    from ...compute.kriging.variogram import MODELS

    options = compute.kriging.Options(
        run.integer("NEIGHBORS"),
        run.distance("RADIUS", measure),
        measure.metric,
        measure.frame,
        _takes_logarithms(run),
        NO_CODE,
    )
    model = run.choice("MODEL")
    return options, compute.kriging.fit(
        points,
        values,
        options,
        model=MODELS[model - 1] if model else None,
        nugget=run.optional_number("NUGGET"),
        sill=run.optional_number("SILL"),
        range=run.distance("RANGE", measure),
        angle=run.number("ANGLE"),
        ratio=run.number("RATIO"),
        cutoff=measure.scaled(run.optional_number("CUTOFF")),
        job=run.job,
    )


def _takes_logarithms(run: Run) -> bool:
    return run.choice("TRANSFORM") == 1


def samples() -> list[p.Parameter]:
    return [
        p.source(
            "INPUT",
            "Samples",
            "Each point is a sample, and so is each vertex of a line or polygon.",
            p.ANY,
        ),
        p.field("FIELD", "Value field (empty uses Z)", "It may hold numbers, or numbers as text."),
    ]


def more_fields() -> p.Parameter:
    help_text = "Each further field, such as one for each month, gets its own band or column."
    return p.advanced(p.field("FIELDS", "More value fields", help_text, many=True))


def values() -> list[p.Parameter]:
    """Declare how sample values are read: missing value, detection limits and transform."""
    transform_help = (
        "The logarithm suits skewed values above 0, such as concentrations. The result is "
        "transformed back into the values' units. It is a typical value, and is below the mean."
    )
    rare = [
        p.missing_value(),
        p.below_limit(),
        p.choice("TRANSFORM", "Transform of the values", transform_help, ["None", "Logarithm"]),
    ]
    return list(map(p.advanced, rare))


def targets() -> p.Parameter:
    return p.source("TARGET", "Points to estimate at", "The layer may have any CRS.", p.POINTS)


def observed() -> p.Parameter:
    help_text = "If the points have measured values, the estimates' errors are reported."
    return p.advanced(p.field("OBSERVED_FIELD", "Field of observed values", help_text, "TARGET"))


def crs() -> p.Parameter:
    help_text = "Planar distances are measured in this CRS, which by default is the samples'."
    return grids.target_crs("CRS to measure in", help_text)


def radius() -> p.Parameter:
    return p.distance(
        "RADIUS", "Search radius", "Farther samples are not used. If unset, there is no limit."
    )


def weights() -> list[p.Parameter]:
    """Declare IDW's power and number of nearest samples."""
    return [
        p.number("DISTANCE_COEFFICIENT", "Power", "Higher powers favour nearer samples.", 2.0, 0),
        p.number(
            "NEIGHBORS",
            "Nearest samples (0 uses all)",
            "Each estimate uses this many samples, and any that tie with the last.",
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
            "A place with fewer samples in reach gets no estimate.",
            1,
            1,
        ),
        p.distance(
            "SMOOTHING",
            "Smoothing distance",
            "The samples act as if they were this far above the map, which rounds off their peaks.",
            0.0,
        ),
        p.source(
            "BARRIERS",
            "Barriers",
            "A sample is not used for places behind one of these lines or outlines.",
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
    models = ["Best fit", "Spherical", "Exponential", "Gaussian"]
    model_help = (
        "The model says how differences grow with distance. Spherical levels off at its range, "
        "exponential suits rough surfaces, and Gaussian very smooth ones. Best fit tries all "
        "three."
    )
    return [
        p.choice("MODEL", "Variogram model", model_help, models),
        p.number(
            "NEIGHBORS",
            "Nearest samples (0 uses all)",
            "Each estimate uses this many, up to 256. All can be used if there are up to 5,000.",
            16,
            0,
        ),
    ]


def variogram_details() -> list[p.Parameter]:
    """Declare the search radius, the units, and kriging's advanced parameters."""
    range_help = (
        "A spherical model levels off at this distance. As in gstat, an exponential one reaches "
        "95% of its sill at 3 times this, and a Gaussian at 1.73 times. If unset, it is fitted."
    )
    rare = [
        p.number(
            "NUGGET",
            "Nugget",
            "This is the variance at no distance. If unset, it is fitted.",
            least=0,
        ),
        p.number(
            "SILL",
            "Partial sill",
            "Distance adds up to this much variance to the nugget. If unset, it is fitted.",
            least=0,
        ),
        p.distance("RANGE", "Variogram range", range_help),
        p.number(
            "ANGLE",
            "Direction of the longest range (degrees)",
            "Values change most slowly in this direction, clockwise from north.",
            0.0,
        ),
        p.number(
            "RATIO",
            "Anisotropy ratio (0 to 1)",
            "This is the shortest range over the longest. At 1, all directions are alike.",
            1.0,
            0,
            1,
        ),
        p.distance(
            "CUTOFF",
            "Longest lag to fit",
            "Samples farther apart are left out of the fit. If unset, it is a third of the "
            "survey's diagonal, or less among thousands of samples.",
        ),
    ]
    return [*map(p.advanced, rare), radius(), *p.measure(), *values()]


def variogram_report() -> p.Parameter:
    return p.report(
        "OUTPUT_HTML",
        "Kriging report",
        "It shows the variogram, its fit, and the leave-one-out errors.",
    )


def kernel_details() -> list[p.Parameter]:
    """Declare the heat map's radius field and the shape of its kernels."""
    kernel_help = (
        "A point's weight falls towards its disc's rim in this shape. Quartic and triweight are "
        "smooth, Epanechnikov is flatter, triangular is pointed, and uniform counts the points "
        "within the radius."
    )
    kernels = ["Quartic", "Triangular", "Uniform", "Triweight", "Epanechnikov"]
    rare = [
        p.in_units(
            p.field(
                "RADIUS_FIELD",
                "Radius from field",
                "Each point takes its own radius from this field.",
            )
        ),
        p.choice("KERNEL", "Kernel shape", kernel_help, kernels),
        p.number(
            "DECAY",
            "Decay ratio (triangular kernels only)",
            "The rim of a disc gets this share of its middle's value.",
            0.0,
            -100,
            100,
        ),
    ]
    return list(map(p.advanced, rare))


def read_kernel_options(run: Run, measure: Measure) -> tuple[compute.heatmap.Options, str]:
    """Return the heat map's options, and the unit of its values, which is empty if they are raw."""
    from ...compute._arguments.missing_codes import NO_CODE
    from ...compute.heatmap.problem import KERNELS

    kernel, decay = KERNELS[run.choice("KERNEL")], run.number("DECAY")
    scaling = run.choice("OUTPUT_VALUE")
    if scaling == _SCALED and kernel == "triangular" and decay < 0:
        run.warn("A kernel with a negative decay is no density. As in QGIS, it is left raw.")
        scaling = _RAW
    area, unit = _density(scaling, measure)
    options = compute.heatmap.Options(kernel, decay, area, measure.metric, measure.frame, NO_CODE)
    return options, unit


def _density(scaling: int, measure: Measure) -> tuple[float | None, str]:
    """Return the area that a density is per, in the metric's units squared, and the unit's name."""
    if scaling == _RAW:
        return None, ""
    if scaling == _SCALED:
        singular = measure.unit_name.replace("feet", "foot").removesuffix("s")
        return measure.factor**2, f"per square {singular}"
    measure.space.require_crs(", or choose raw or scaled values")
    if not measure.metric.is_planar:
        return 1e6, "per km²"
    if measure.space.is_geographic:
        raise InputError("Planar degrees have no area in km². Choose the geodesic method.")
    return (1000 / measure.space.unit) ** 2, "per km²"
