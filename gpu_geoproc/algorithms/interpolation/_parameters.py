"""The parameters that the three IDW tools share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..base import parameters as p
from ..base.run import Run

if TYPE_CHECKING:
    from ...layers.vector.source import VectorInput


@dataclass(frozen=True)
class Sampling:
    """The values of the shared parameters. Distances are in the user's units."""

    source: VectorInput
    field: str
    """Empty for the Z coordinate."""
    method: int
    units: int
    radius: float | None
    radius_title: str
    min_points: int
    smoothing: float
    barriers: VectorInput | None
    mask: VectorInput | None

    @classmethod
    def of(cls, run: Run) -> Sampling:
        return cls(
            run.source("INPUT"),
            run.text("FIELD"),
            run.choice("METHOD"),
            run.choice("UNITS"),
            run.optional("RADIUS"),
            run.title("RADIUS"),
            run.integer("MIN_POINTS"),
            run.number("SMOOTHING"),
            run.optional_source("BARRIERS"),
            run.optional_source("MASK"),
        )


def samples() -> list[p.Parameter]:
    return [
        p.source(
            "INPUT", "Samples", "Points, or lines and polygons, whose vertices are used.", p.ANY
        ),
        p.field("FIELD", "Value field (empty uses Z)", "Numbers, or text that holds numbers."),
    ]


def weights() -> list[p.Parameter]:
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
    rare = [
        *p.measure(),
        p.number(
            "MIN_POINTS",
            "Minimum number of samples",
            "With fewer in reach there is no estimate.",
            1,
            1,
        ),
        p.number("SMOOTHING", "Smoothing", "Added to every distance as a third dimension.", 0.0, 0),
        p.source(
            "BARRIERS",
            "Barriers",
            "A sample is unused where a line crosses the way to it.",
            p.LINES,
            p.POLYGONS,
            optional=True,
        ),
    ]
    return [
        p.number("RADIUS", "Search radius", "In the distance units.", least=0),
        *map(p.advanced, rare),
    ]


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
