"""The parameters that say how roads may be driven, for every tool that takes a road layer."""

from __future__ import annotations

from dataclasses import dataclass

from . import parameters as p
from .run import Run

_WAYS = "Forward", "Backward", "Both"


@dataclass(frozen=True)
class DirectionParameters:
    """The parameters that say which way each road may be driven."""

    field: str
    values: list[str]
    """The field's values that mean forward, backward and both. All empty takes the usual ones."""
    default: int
    """The direction of a road with another value, as a position in the same order."""

    @classmethod
    def of(cls, run: Run) -> DirectionParameters:
        values = [run.text(f"VALUE_{way.upper()}") for way in _WAYS]
        return cls(run.text("DIRECTION_FIELD"), values, run.choice("DEFAULT_DIRECTION"))


def speed(title: str, layer: str) -> p.Parameter:
    help_text = "A field may hold text such as 30 mph. NULL takes this number, and 0 closes a road."
    return p.data_defined(p.number("SPEED", title, help_text, 50.0, 0), layer)


def direction_field(layer: str) -> p.Parameter:
    help_text = "It marks one-way roads, as OpenStreetMap's oneway does."
    return p.field("DIRECTION_FIELD", "Direction field", help_text, layer)


def direction_values() -> list[p.Parameter]:
    way_help = "It applies to roads with no listed value. Forward is the way the line was drawn."
    return [
        *(
            p.text(
                f"VALUE_{way.upper()}",
                f"Value for {way.lower()}",
                "The direction field marks such roads with this value.",
            )
            for way in _WAYS
        ),
        p.choice("DEFAULT_DIRECTION", "Default direction", way_help, _WAYS, 2),
    ]


def tolerance() -> p.Parameter:
    help_text = "A road's end joins another's vertex within this distance."
    return p.number("TOLERANCE", "Snapping tolerance (m)", help_text, 0.0, 0, 100)
