"""The parameters that the three visibility tools share."""

from __future__ import annotations

from qgis.core import QgsProcessingParameterBand, QgsProcessingParameterRasterLayer

from ..base import parameters as p


def dem() -> list[p.Parameter]:
    return [
        p.described(QgsProcessingParameterRasterLayer("INPUT", "Elevation model"), "In any CRS."),
        p.advanced(
            p.described(
                QgsProcessingParameterBand("BAND", "Band", 1, "INPUT"),
                "The band that holds the heights.",
            )
        ),
        p.advanced(
            p.number(
                "Z_FACTOR",
                "Z factor",
                "Metres in one DEM unit. By default from its declared unit, else 1.",
            )
        ),
        p.flag(
            "CURVATURE", "Earth curvature", "Lowers far terrain as the Earth curves away.", True
        ),
    ]


def reach() -> list[p.Parameter]:
    return [
        p.number("OBSERVER_HEIGHT", "Observer height (m)", "Above the ground.", 1.6, 0),
        p.number("TARGET_HEIGHT", "Target height (m)", "Above the ground.", 0.0, 0),
        p.number("MAX_DISTANCE", "Maximum distance (m)", "Unset means no limit.", least=0),
        p.advanced(
            p.number("REFRACTION", "Refraction", "0.13 for light, 0.25 for radio (k = 4/3).", 0.13)
        ),
    ]


def observer_settings(target_layer: str = "OBSERVERS") -> list[p.Parameter]:
    rare = [
        p.number(
            "OBSERVER_ELEVATION",
            "Observer elevation (m)",
            "Of the eye, absolute. Overrides the observer height.",
        ),
        p.number(
            "MIN_DISTANCE",
            "Least distance (m)",
            "Nearer terrain is left out, but still blocks.",
            0.0,
            0,
        ),
        p.number(
            "AZIMUTH_START", "Azimuth from", "Degrees clockwise from true north.", 0.0, -360, 360
        ),
        p.number(
            "AZIMUTH_END",
            "Azimuth to",
            "The sector runs clockwise, and may pass north.",
            360.0,
            -360,
            720,
        ),
        p.number("ANGLE_MIN", "Lowest vertical angle", "Degrees; 0 is level.", -90.0, -90, 90),
        p.number("ANGLE_MAX", "Highest vertical angle", "Degrees; up is positive.", 90.0, -90, 90),
    ]
    return [
        p.data_defined(setting, target_layer if setting.name() == "TARGET_HEIGHT" else "OBSERVERS")
        for setting in (*reach(), *map(p.advanced, rare))
    ]


def observers(*, optional: bool = False) -> p.Parameter:
    help_text = "Points, or lines to place observers along."
    return p.source("OBSERVERS", "Observers", help_text, p.POINTS, p.LINES, optional=optional)


def observer_details(id_help: str) -> list[p.Parameter]:
    spacing = p.number(
        "OBSERVER_SPACING", "Spacing along lines (m)", "By default one cell.", least=0
    )
    label = p.field("OBSERVER_ID", "Observer id field", id_help, "OBSERVERS")
    return [p.advanced(spacing), p.advanced(label)]
