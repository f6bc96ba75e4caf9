"""Declares and reads the visibility tools' shared and advanced parameters."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ... import compute
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run

if TYPE_CHECKING:
    from ...compute._arrays import Bounds
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.origin import RasterOrigin
    from ...layers.vector.source import DataDefinedNumber, VectorInput

PointSettings = dict[str, "DataDefinedNumber"]
"""The numbers that each point takes, such as its height, by the name of the field they fill."""
OBSERVER_FIELDS = {
    "height": "OBSERVER_HEIGHT",
    "target_height": "TARGET_HEIGHT",
    "elevation": "OBSERVER_ELEVATION",
    "min_distance": "MIN_DISTANCE",
    "max_distance": "MAX_DISTANCE",
    "azimuth_start": "AZIMUTH_START",
    "azimuth_end": "AZIMUTH_END",
    "angle_min": "ANGLE_MIN",
    "angle_max": "ANGLE_MAX",
    "refraction": "REFRACTION",
}
"""The parameter behind each field of `compute.viewshed.Observers`."""
SIGHT_DEFAULTS = {"height": 1.6, "target_height": 0.0, "refraction": 0.13}
RADIO_DEFAULTS = {"height": 30.0, "target_height": 1.5, "refraction": 0.25}
NAMED_BY = {
    "OBSERVER_HEIGHT": "from {} m up",
    "TARGET_HEIGHT": "to {} m up",
    "MAX_DISTANCE": "within {} m",
    "FREQUENCY_MHZ": "{} MHz",
    "SURFACE": "screened by {}",
    "OBSTACLES": "screened by {}",
}
"""The words with which each parameter tells results apart in their names. See `Tool.NAMED_BY`."""
_POINT_LAYERS = ("OBSERVERS", "TARGETS", "STRUCTURES", "TRANSMITTERS", "CANDIDATES", "EXISTING")
_FARTHEST_SIGHT_METRES = 300_000
_OUTPUT_TYPES = [
    "Number of observers who see the cell",
    "Vertical angle",
    "Least height at which the cell is seen",
    "Horizon",
    "Nearest observer who sees the cell",
    "Probability that the cell is seen, given the DEM's error",
]


@dataclass(frozen=True)
class SceneParameters:
    """The values of the parameters of `dem`, `curvature`, `screens` and `study_area`."""

    origin: RasterOrigin
    space: CoordinateSpace
    band: int
    z_factor: float | None
    curvature: bool
    void_height: float | None
    surface: tuple[RasterOrigin, CoordinateSpace] | None
    obstacles: VectorInput | None
    obstacle_height: DataDefinedNumber
    masks_screened: bool
    """Whether cells are left out where a screen rises above the target."""
    extent: Bounds | None
    mask: VectorInput | None
    focus: Callable[[], Bounds | None]
    """A function that returns the bounds of what may be looked at, for `open_terrain`."""

    @classmethod
    def of(cls, run: Run) -> SceneParameters:
        origin, space = run.raster("INPUT")
        if run.is_set("OBSTACLE_HEIGHT") and not run.is_set("OBSTACLES"):
            run.warn("The obstacle height is not used, since there is no layer of obstacles.")
        return cls(
            origin=origin,
            space=space,
            band=run.integer("BAND"),
            z_factor=run.optional_number("Z_FACTOR"),
            curvature=not run.declares("CURVATURE") or run.flag("CURVATURE"),
            void_height=run.optional_number("VOID_HEIGHT"),
            surface=run.raster("SURFACE") if run.is_set("SURFACE") else None,
            obstacles=run.optional_source("OBSTACLES"),
            obstacle_height=run.data_defined("OBSTACLE_HEIGHT"),
            masks_screened=run.declares("MASK_OBSTACLES") and run.flag("MASK_OBSTACLES"),
            extent=run.extent("EXTENT", space),
            mask=run.optional_source("MASK"),
            focus=partial(_studied_bounds, run, space),
        )


def _studied_bounds(run: Run, space: CoordinateSpace) -> Bounds | None:
    """Return the bounds of all that may be looked at, or None for the whole DEM."""
    places = [
        place
        for bounds, own in run.extents(space, _POINT_LAYERS)
        for place in space.places_over(bounds, own).tolist()
    ]
    if run.is_set("OBSERVER"):
        places.append(run.point("OBSERVER", space.crs))
    if not places or not all(math.isfinite(x + y) for x, y in places):
        return None
    reach = run.data_defined("MAX_DISTANCE", _FARTHEST_SIGHT_METRES)
    margin = (_FARTHEST_SIGHT_METRES if reach.formula else reach.value) / space.unit
    x, y = zip(*places, strict=True)
    return min(x) - margin, min(y) - margin, max(x) + margin, max(y) + margin


def read_max_distance(run: Run) -> float:
    """Return the maximum distance in metres, which is infinite if it is unset."""
    distance = run.optional_number("MAX_DISTANCE")
    return math.inf if distance is None else distance


def read_observer_settings(run: Run) -> PointSettings:
    """Return the values of those parameters of `observer_settings` that the tool declares."""
    return {
        field: run.data_defined(name, math.inf if field == "max_distance" else math.nan)
        for field, name in OBSERVER_FIELDS.items()
        if run.declares(name)
    }


def dem() -> list[p.Parameter]:
    factor_help = (
        "Give 0.3048 for heights in feet. If unset, the unit that the DEM declares is used, or "
        "else metres. A DEM on a CRS in feet must declare its unit or have a factor."
    )
    band = p.band("Band of the elevation model", "The heights are read from this band.", "INPUT")
    return [
        p.raster(
            "INPUT", "Elevation model", "This raster of ground heights (DEM) may have any CRS."
        ),
        p.advanced(p.required(band)),
        p.advanced(p.number("Z_FACTOR", "Z factor (metres in a unit of height)", factor_help)),
    ]


def curvature() -> p.Parameter:
    help_text = "Far terrain is lowered as the Earth curves away."
    return p.advanced(p.flag("CURVATURE", "Earth curvature", help_text, True))


def screens(*, masks: bool = True) -> list[p.Parameter]:
    """Declare the surface model, the obstacles and the height of voids."""
    height = p.number(
        "OBSTACLE_HEIGHT", "Obstacle height (m)", "It is measured from the ground.", least=0
    )
    masking = p.flag(
        "MASK_OBSTACLES",
        "Leave out ground under obstacles or the surface model",
        "A place gets no result where one of them rises above the target, as in a wood.",
        True,
    )
    void = p.number(
        "VOID_HEIGHT",
        "Elevation of cells without data (m)",
        "Cells without data are analysed as ground at this elevation, such as 0 for a sea. If "
        "unset, they get no result, and block the view as the sea would.",
    )
    parameters = [
        p.raster(
            "SURFACE",
            "Surface model",
            "This raster of elevations with trees and buildings blocks the view, while observers "
            "and targets stay on the ground. It may have any grid.",
            optional=True,
        ),
        p.source(
            "OBSTACLES",
            "Obstacles",
            "These woods, buildings or walls block the view.",
            p.POLYGONS,
            p.LINES,
            optional=True,
        ),
        p.data_defined(height, "OBSTACLES"),
        *([masking] if masks else []),
        void,
    ]
    return list(map(p.advanced, parameters))


def study_area(effect: str = "Results with the same study area share a grid.") -> list[p.Parameter]:
    """Declare the extent and the mask. `effect` opens their help."""
    help_text = f"{effect} Terrain outside it still blocks."
    return [
        p.advanced(p.extent("Extent of the study area", help_text)),
        p.advanced(p.source("MASK", "Study area", help_text, p.POLYGONS, optional=True)),
    ]


def refraction() -> p.Parameter:
    help_text = (
        "Air bends rays over the horizon. If unset, this is 0.13 for light, 0.25 for radio (k = "
        "4/3), and 0 on other planets."
    )
    return p.advanced(p.number("REFRACTION", "Refraction coefficient", help_text))


def max_distance() -> p.Parameter:
    return p.number("MAX_DISTANCE", "Maximum distance (m)", "If unset, there is no limit.", least=0)


def heights_and_range() -> list[p.Parameter]:
    eye, target = SIGHT_DEFAULTS["height"], SIGHT_DEFAULTS["target_height"]
    return [
        p.number(
            "OBSERVER_HEIGHT", "Observer height (m)", "It is measured from the ground.", eye, 0
        ),
        p.number(
            "TARGET_HEIGHT", "Target height (m)", "It is measured from the ground.", target, 0
        ),
        max_distance(),
        refraction(),
    ]


def observer_settings(target_layer: str = "OBSERVERS") -> list[p.Parameter]:
    """Declare the settings that each observer may take from its fields.

    The target height alone takes its fields from `target_layer`.
    """
    rare = [
        p.number(
            "OBSERVER_ELEVATION",
            "Observer elevation (m)",
            "This is the eye's absolute elevation. It overrides the observer height.",
        ),
        p.number(
            "MIN_DISTANCE",
            "Minimum distance (m)",
            "Nearer terrain is left out, but still blocks.",
            0.0,
            0,
        ),
        p.number(
            "AZIMUTH_START",
            "Azimuth from (degrees)",
            "The view starts at this bearing, clockwise from true north.",
            0.0,
            -360,
            360,
        ),
        p.number(
            "AZIMUTH_END",
            "Azimuth to (degrees)",
            "The view runs clockwise to this bearing, and may pass north.",
            360.0,
            -360,
            720,
        ),
        p.number(
            "ANGLE_MIN",
            "Minimum vertical angle (degrees)",
            "Nothing below this angle is seen. 0 is level.",
            -90.0,
            -90,
            90,
        ),
        p.number(
            "ANGLE_MAX",
            "Maximum vertical angle (degrees)",
            "Nothing above this angle is seen. Up is positive.",
            90.0,
            -90,
            90,
        ),
    ]
    return [
        p.data_defined(setting, target_layer if setting.name() == "TARGET_HEIGHT" else "OBSERVERS")
        for setting in (*heights_and_range(), *map(p.advanced, rare))
    ]


def observers(*, optional: bool = False) -> p.Parameter:
    help_text = "Give points, or lines to place observers along."
    return p.source("OBSERVERS", "Observers", help_text, p.POINTS, p.LINES, optional=optional)


def spacing() -> p.Parameter:
    title = "Spacing along lines (m)"
    return p.advanced(
        p.number(
            "OBSERVER_SPACING",
            title,
            "Points on a line are this far apart, or if unset one cell.",
            least=0,
        )
    )


def observer_details(id_help: str) -> list[p.Parameter]:
    return [
        spacing(),
        p.advanced(p.field("OBSERVER_ID", "Observer id field", id_help, "OBSERVERS")),
    ]


def relocation() -> p.Parameter:
    distance = p.number(
        "RELOCATE_DISTANCE",
        "Move observers to the highest cell within (m)",
        "Use this for observers who are meant to stand on a summit.",
        least=0,
    )
    return p.advanced(p.data_defined(distance, "OBSERVERS"))


def output_type() -> list[p.Parameter]:
    """Declare what a viewshed's cells hold, and the DEM's error for the probability."""
    type_help = (
        "The number is 0 where a cell is hidden. The vertical angle is in degrees above "
        "level. The least height is in metres above the ground. The horizon is 1 on visible "
        "crests that hide the ground behind. The nearest observer is given by its id. The "
        "probability runs from 0 to 1, and needs the DEM error, an advanced parameter."
    )
    error = [
        p.number(
            "DEM_ERROR",
            "DEM error (m)",
            "The probability needs the standard deviation (RMSE) of the DEM's heights.",
            least=0,
        ),
        p.number(
            "ERROR_RANGE",
            "Correlation range of the DEM error (m)",
            "Errors this far apart have a correlation of 0.37. If unset, they are independent.",
            least=0,
        ),
        p.number(
            "RUNS",
            "Number of simulated terrains",
            "More make the probability more exact, and take longer.",
            100,
            1,
            10_000,
        ),
        p.number("SEED", "Random seed", "The same seed gives the same terrains.", 0, 0),
    ]
    return [
        p.choice("OUTPUT_TYPE", "Output type", type_help, _OUTPUT_TYPES),
        *map(p.advanced, error),
    ]


def read_output_type(run: Run) -> compute.viewshed.Output | compute.viewshed.ErrorOptions:
    """Return the kind of output, which for the probability is the DEM's error."""
    deviation = run.optional_number("DEM_ERROR")
    if (choice := run.choice("OUTPUT_TYPE")) < len(compute.viewshed.OUTPUTS):
        if deviation:
            run.warn("The DEM error is not used. Choose the probability as the output type (5).")
        return compute.viewshed.OUTPUTS[choice]
    if deviation is None:
        raise InputError("The probability needs the DEM's error. Set DEM_ERROR to its RMSE.")
    if deviation and not run.is_set("ERROR_RANGE"):
        run.warn(
            "Without a range of the error, each cell errs on its own, and such rough terrain hides "
            "more than real error does. Set ERROR_RANGE, usually to several cells."
        )
    error_range = run.optional_number("ERROR_RANGE") or 0
    return compute.viewshed.ErrorOptions(
        deviation, error_range, run.integer("RUNS"), run.integer("SEED")
    )
