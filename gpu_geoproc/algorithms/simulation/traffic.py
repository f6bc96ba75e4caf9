"""The traffic tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_WAYS = "Forward", "Backward", "Both"
_DEMAND_FIELDS = "ORIGIN_FIELD", "DESTINATION_FIELD", "TRIPS_FIELD", "ZONE_FIELD"


class TrafficTool(Tool):
    NAME, TITLE, GROUP = "traffic", "Traffic", "Simulation"
    PAGE = "traffic"
    TAGS = "traffic simulation road network vehicle queue congestion lane od trips cellular"
    HELP = """Moves vehicles over a road layer, and gives each road's flow, speed, density and
    delay. Roads join where they share a vertex.

    Vehicles come from a table of trips between zones, each on its fastest free route. Or give a
    density, and that share of the road space holds vehicles that turn at random.

    It is a cellular model, with cells of 7.5 m and steps of a second. It has no signals and no
    rerouting, and has not been calibrated to counts. Use it to compare scenarios."""
    VALUES: ClassVar = {
        "VEHICLE_COUNT": "Vehicles",
        "ARRIVED_COUNT": "Trips that arrived",
        "UNROUTED_COUNT": "Trips without a route",
        "GRIDLOCKED_COUNT": "Vehicles in a gridlock at the end",
        "LOST_HOURS": "Hours lost on the roads",
    }
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}
    NAMED_BY: ClassVar = {"DENSITY": "density {}", "DEMAND": "trips of {}"}

    def declare(self) -> list[p.Parameter]:
        way_help = (
            "It applies to roads with no listed value. Forward is the way the line was drawn."
        )
        lanes = p.number("LANES", "Lanes", "Count those of one direction. 0 closes a road.", 1.0, 0)
        speed = p.number("SPEED", "Speed limit (km/h)", "Multiply mph by 1.609.", 50.0, 0)
        rare = [
            p.field(
                "DIRECTION_FIELD",
                "Direction field",
                "It marks one-way roads, as OpenStreetMap's oneway does.",
            ),
            *(
                p.text(
                    f"VALUE_{way.upper()}",
                    f"Value for {way.lower()}",
                    "The direction field marks such roads with this value.",
                )
                for way in _WAYS
            ),
            p.choice("DEFAULT_DIRECTION", "Default direction", way_help, _WAYS, 2),
            p.number(
                "WARM_UP",
                "Warm-up (s)",
                "The roads fill for this long before measuring starts.",
                0,
                0,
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
            p.number(
                "TOLERANCE",
                "Snapping tolerance (m)",
                "A road's end joins another's vertex within this distance.",
                0.0,
                0,
                100,
            ),
            p.number(
                "INTERVAL",
                "Time between vehicle positions (s)",
                "The output Vehicles records each vehicle this often.",
                10,
                1,
            ),
            p.missing_value(),
            shared.start(),
        ]
        return [
            p.source("INPUT", "Roads", "Lines join where they share a vertex.", p.LINES),
            p.data_defined(lanes, "INPUT"),
            p.data_defined(speed, "INPUT"),
            p.number("DURATION", "Duration (s)", "Traffic is measured for this long.", 3600, 1),
            p.number(
                "DENSITY",
                "Density of random traffic (0 to 1)",
                "It replaces a table of trips. 1 is bumper to bumper, so try 0.1.",
            ),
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
            *map(p.advanced, rare),
            p.sink("OUTPUT", "Traffic", "Each road gets a row for each open direction.", p.LINES),
            p.sink(
                "OUTPUT_TRIPS",
                "Trips",
                "Each trip gets its route and times.",
                p.LINES,
                optional=True,
            ),
            p.sink(
                "OUTPUT_POSITIONS",
                "Vehicles",
                "These points play in the temporal controller.",
                p.POINTS,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ...compute.traffic.api import prepare_simulation
        from ...compute.traffic.report import TrafficReport
        from . import _traffic_outputs as outputs
        from ._roads import DirectionParameters, RoadLayer
        from ._trips import TripTable

        _require_one_demand(run)
        job = run.job
        wants_positions = run.is_set("OUTPUT_POSITIONS")
        values = [run.text(f"VALUE_{way.upper()}") for way in _WAYS]
        ways = DirectionParameters(
            run.text("DIRECTION_FIELD"), values, run.choice("DEFAULT_DIRECTION")
        )
        settings = {"lanes": run.data_defined("LANES"), "speed": run.data_defined("SPEED")}
        with job.stage(0, 0.02):
            roads = RoadLayer(run.source("INPUT"), settings, ways, job)
        options = compute.traffic.TrafficOptions(
            run.integer("DURATION"),
            run.integer("WARM_UP"),
            run.number("SLOWDOWN"),
            run.integer("SEED"),
            run.integer("INTERVAL") if wants_positions else None,
            run.number("TOLERANCE"),
            roads.metric,
        )
        report = TrafficReport(job.monitor, roads.named)
        table = None
        if run.is_set("DEMAND"):
            rows, zones = run.table("DEMAND"), run.source("ZONES")
            fields = {name.lower(): run.text(name) for name in _DEMAND_FIELDS}
            period = run.optional_number("DEPARTURE_PERIOD")
            with job.stage(0.02, 0.03):
                table = TripTable(rows, zones, roads, period, job, **fields)
            report = TrafficReport(job.monitor, roads.named, table.name_rows, table.name_zones)
        with job.stage(0.03, 0.9):
            demand = table.trips if table else run.number("DENSITY")
            unit = roads.source.space.unit
            simulation = prepare_simulation(
                roads.roads, demand, options, report, job, unit, roads.located
            )
            if wants_positions:
                positions = run.vector_output("OUTPUT_POSITIONS")
                outputs.write_positions(positions, simulation, roads, shared.start_of(run))
            else:
                next(simulation.run(), None)

        flows, journeys = simulation.flows(), simulation.journeys()
        with job.stage(0.9, 1):
            outputs.write_flows(run.vector_output("OUTPUT"), flows, simulation.network, roads, job)
            if table and journeys and run.is_set("OUTPUT_TRIPS"):
                trips = run.vector_output("OUTPUT_TRIPS")
                outputs.write_trips(trips, journeys, simulation, table, roads)
        styles = layers.styles
        subject = run.layer_name("INPUT")
        run.present("OUTPUT", styles.legends.congestion, subject=subject)
        legend = "delay", "Not arrived", "s of delay"
        run.present("OUTPUT_TRIPS", styles.renderers.graduated, *legend, subject=subject)
        run.present("OUTPUT_POSITIONS", styles.animations.vehicles, options.interval)
        totals = outputs.summarise(simulation, flows, journeys, report)
        return dict(zip(self.VALUES, totals, strict=True))


def _require_one_demand(run: Run) -> None:
    """Require either a density, or a table of trips with all that it needs."""
    if not (run.is_set("DEMAND") or run.is_set("DENSITY")):
        raise InputError("There are no vehicles. Give a table of trips in DEMAND, or a DENSITY.")
    if run.is_set("DEMAND") and run.is_set("DENSITY"):
        raise InputError("Give either a table of trips in DEMAND or a DENSITY, and not both.")
    if not run.is_set("DEMAND"):
        if run.is_set("OUTPUT_TRIPS"):
            raise InputError("With a density there are no trips. Skip that output, or give DEMAND.")
    elif missing := [n for n in ("ZONES", *_DEMAND_FIELDS[:2]) if not run.is_set(n)]:
        raise InputError(f"The table of trips also needs {' and '.join(missing)}.")
