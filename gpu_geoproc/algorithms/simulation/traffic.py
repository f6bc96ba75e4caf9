"""The traffic tool."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base import road_parameters
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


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
        lanes = p.number("LANES", "Lanes", "Count those of one direction. 0 closes a road.", 1.0, 0)
        return [
            p.source("INPUT", "Roads", "Lines join where they share a vertex.", p.LINES),
            p.data_defined(lanes, "INPUT"),
            road_parameters.speed("Speed limit (km/h)", "INPUT"),
            p.number("DURATION", "Duration (s)", "Traffic is measured for this long.", 3600, 1),
            p.number(
                "DENSITY",
                "Density of random traffic (0 to 1)",
                "It replaces a table of trips. 1 is bumper to bumper, so try 0.1.",
            ),
            *shared.trips(),
            *shared.traffic_details(),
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
        from ...compute.traffic import Network
        from ...compute.traffic.api import prepare_simulation
        from ...compute.traffic.report import TrafficReport
        from ..base.road_layer import RoadLayer
        from . import _traffic_outputs as outputs
        from ._trips import TripTable

        shared.require_one_demand(run)
        job = run.job
        wants_positions = run.is_set("OUTPUT_POSITIONS")
        ways = road_parameters.DirectionParameters.of(run)
        settings = {"lanes": run.data_defined("LANES"), "speed": run.data_defined("SPEED")}
        with job.stage(0, 0.02):
            roads = RoadLayer(
                run.source("INPUT"), settings, ways, job, most=Network.MOST, carries=True
            )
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
            given = shared.TripParameters.of(run)
            with job.stage(0.02, 0.03):
                table = TripTable(given, roads, job)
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
