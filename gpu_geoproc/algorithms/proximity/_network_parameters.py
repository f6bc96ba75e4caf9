"""The parameters that the tools along roads share."""

from __future__ import annotations

from ..base import parameters as p
from ..base import road_parameters as roads

GROUP = "Travel"


def network() -> list[p.Parameter]:
    """Declare the roads, and how they are travelled."""
    strategy_help = "Costs are lengths for the shortest routes, and minutes for the fastest."
    return [
        p.source("NETWORK", "Roads", "Lines join where they share a vertex.", p.LINES),
        p.choice("STRATEGY", "Routes to take", strategy_help, ["Shortest", "Fastest"]),
        roads.speed("Speed (km/h)", "NETWORK"),
        roads.direction_field("NETWORK"),
    ]


def max_cost() -> p.Parameter:
    help_text = "It is in the distance units, or in minutes for the fastest routes."
    return p.advanced(p.number("MAX_COST", "Maximum distance or minutes", help_text, least=0))


def from_facility(default: bool) -> p.Parameter:
    help_text = "An ambulance leaves its station, and a patient goes to a clinic. One-ways differ."
    return p.advanced(p.flag("FROM_FACILITY", "Travel from the facilities", help_text, default))


def details() -> list[p.Parameter]:
    """Declare the units, and the advanced parameters."""
    snap_help = "A place that is farther from the roads gets no route. If unset, there is no limit."
    rare = [
        *roads.direction_values(),
        roads.tolerance(),
        p.distance("MAX_SNAP", "Maximum distance to a road", snap_help),
    ]
    return [*p.measure(great_circle=False), *map(p.advanced, rare)]


def islands() -> p.Parameter:
    help_text = "It draws the parts that no road joins, and the scraps that places do not join."
    return p.sink("OUTPUT_ISLANDS", "Parts of the network", help_text, p.LINES, optional=True)
