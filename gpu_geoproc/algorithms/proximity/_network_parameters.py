"""The parameters that the tools along roads share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ... import layers
from ..base import parameters as p
from ..base import road_parameters as roads
from ..base.run import Run

if TYPE_CHECKING:
    from ._network import Network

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


def read_network(run: Run) -> Network:
    """Read the roads, and write their parts if those are asked for."""
    from ._network import Network, NetworkOptions

    source = run.source("NETWORK")
    source.space.require_crs()
    measure = run.measure(source.space)
    options = NetworkOptions(
        run.data_defined("SPEED"),
        roads.DirectionParameters.of(run),
        run.choice("STRATEGY") == 1,
        run.number("TOLERANCE"),
        run.optional_number("MAX_SNAP"),
    )
    found = Network(source, measure, options, run.job)
    run.unit = found.cost_unit
    if run.is_set("OUTPUT_ISLANDS"):
        found.write_parts(run.vector_output("OUTPUT_ISLANDS"))
        subject = run.layer_name("NETWORK")
        run.present("OUTPUT_ISLANDS", layers.styles.legends.network_parts, subject=subject)
    return found


def read_max_cost(run: Run, along: Network) -> float | None:
    """Return the limit in metres, or in minutes for the fastest routes."""
    if (limit := run.optional_number("MAX_COST")) is None:
        return None
    if not along.is_fastest:
        along.measure.check_units(run.title("MAX_COST"), limit)
    return limit * along.cost_factor
