"""The public traffic simulation: its options, its run and its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.costs import LONGEST_RUN_SECONDS, KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import readable_time
from ...runtime.work import Work
from .._arguments.missing_codes import without_codes
from .._arguments.public import public
from .._arrays import Array, as_floats, as_values
from .._roads.graph import Roads, without_missing_codes
from ..geodesy import GEODESIC, PLANAR, Metric
from ..geodesy.crs import Crs, CrsLike
from . import compiled, cpu, launchers
from .demand import Journeys, RoutedTrips, Trips, require_cells, scattered
from .network import Network
from .pieces import CELL_KMH, MOST_STEPS, Fleet, Scenario, TrafficSteps
from .report import TrafficReport
from .results import Flows, flows_between, gridlock

# Each back end's seconds for one vehicle and step, and for a step however few they are.
_SECONDS = {"numpy": (1e-6, 1e-3), "compiled": (3.3e-8, 5e-5), "cuda": (5e-10, 2e-4)}
_MOST_THREADS = 8  # More would spend their time merging their tables.
_STEPS_IN_PIECE = 900  # Between pieces, trips that have arrived are left out.


@public
@dataclass(frozen=True)
class TrafficOptions:
    """How long the traffic runs, and how it behaves. Times are whole seconds.

    Parameters
    ----------
    duration : int, default 3600
        The time that is measured.
    warm_up : int, default 0
        The time before that.
    slowdown : float, default 0.2
        The chance, from 0 to 1, that a vehicle slows by one cell in a step.
    seed : int, default 0
        The same seed gives the very same run on every back end.
    interval : int, optional
        The time between the moments at which `Positions` are kept, from the warm-up's end on.
    tolerance : float, default 0
        A line's end joins another line's vertex within this many metres.
    metric : Metric, default PLANAR
        Of the roads' coordinates. Planar ones are metres, or its `unit`.

    Examples
    --------
    >>> TrafficOptions(warm_up=600).seconds
    4200
    """

    duration: int = 3600
    warm_up: int = 0
    slowdown: float = 0.2
    seed: int = 0
    interval: int | None = None
    tolerance: float = 0.0
    metric: Metric = PLANAR

    def __post_init__(self) -> None:
        for what, value, low, high in (
            ("duration", self.duration, 1, MOST_STEPS),
            ("warm-up", self.warm_up, 0, MOST_STEPS - self.duration),
            ("interval", 1 if self.interval is None else self.interval, 1, MOST_STEPS),
            ("seed", self.seed, 0, 2**63),
        ):
            if not low <= value <= high or not isinstance(value, int | np.integer):
                raise InputError(
                    f"The {what} is {value}. Give a whole number from {low} to {high:,}."
                )
        if not 0 <= self.slowdown < 1:
            raise InputError(f"The slowdown is {self.slowdown:g}. Give a chance from 0 to under 1.")
        if not 0 <= self.tolerance <= 100:
            raise InputError(f"The tolerance is {self.tolerance:g}. Give from 0 to 100 metres.")

    @property
    def seconds(self) -> int:
        """The length of the whole run, with the warm-up."""
        return self.warm_up + self.duration


@dataclass(frozen=True)
class Positions:
    """The vehicles on the roads at one moment.

    Attributes
    ----------
    second : int
        The time since the start of the warm-up.
    vehicles : ndarray of int
        The vehicles' numbers. With trips, those are indexes into `Journeys`.
    points : (n, 2) ndarray
        The middles of their cells, on the roads' lines.
    roads, is_backward : ndarray
        Each vehicle's road and direction, as in `Flows`.
    lanes : ndarray of int
        Each vehicle's lane, from 1 at the kerb.
    speeds, azimuths : ndarray
        In km/h over the last second, and in degrees clockwise from north.
    """

    second: int
    vehicles: Array
    points: Array
    roads: Array
    is_backward: Array
    lanes: Array
    speeds: Array
    azimuths: Array


@dataclass(frozen=True)
class Traffic:
    """The result of `simulate`.

    Attributes
    ----------
    flows : Flows
        The flow on each road and direction.
    journeys : Journeys or None
        What became of each trip, or None if the demand was a density.
    positions : list of Positions
        The vehicles at each moment, if the options have an `interval`.
    gridlocked : int
        The vehicles that, in the end, wait for each other in a circle or behind one.
    """

    flows: Flows
    journeys: Journeys | None
    positions: list[Positions]
    gridlocked: int


@public
def simulate(
    roads: Roads,
    demand: Trips | float,
    options: TrafficOptions = TrafficOptions(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Traffic:
    """Simulate vehicles on roads, by the Nagel-Schreckenberg cellular automaton.

    Parameters
    ----------
    roads : Roads
        The lines, with their lanes, speed limits and directions.
    demand : Trips or float
        Trips on their fastest free routes. Or a density: the share of the cells, up to 1, that
        hold a vehicle which turns at random.
    options : TrafficOptions, optional
        The duration, the chance of slowing and the seed.
    crs : str, int or CRS, optional
        By default the inputs' own. Degrees, and a map that is stretched there, are measured on the
        ellipsoid.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Traffic
        The flows on the roads, and what became of the trips.

    Examples
    --------
    >>> import shapely
    >>> ring = Roads([shapely.box(0, 0, 750, 750).exterior], speed=54, direction=1)
    >>> found = simulate(ring, 0.1, TrafficOptions(600, warm_up=600, slowdown=0))
    >>> found.flows.flow.tolist(), found.flows.speed.tolist()
    ([720.0], [54.0])
    """
    job = job or Job()
    system = Crs.of(crs, roads.lines, demand.places if isinstance(demand, Trips) else None)
    system = replace(system, inputs=(roads.lines,))
    asked = options.metric
    if system.is_stretched and asked.is_planar:
        options = replace(options, metric=GEODESIC)
    options = system.options(options)
    report = TrafficReport(job.monitor)
    lines = system.geometries(roads.lines, options.metric, "roads")
    roads = without_missing_codes(replace(roads, lines=lines), job)
    if isinstance(demand, Trips):
        places = as_floats(system.points(demand.places, options.metric, "places"))
        demand = replace(demand, places=places)
    metric = options.metric
    unit = metric.unit if metric.is_planar else math.radians(metric.surface.a)
    simulation = prepare_simulation(roads, demand, options, report, job, unit)
    positions = [simulation.positions(fleet) for fleet in simulation.run()]
    positions = [replace(each, points=system.back_on_map(each.points, asked)) for each in positions]
    flows, journeys, gridlock = simulation.flows(), simulation.journeys(), simulation.gridlock()
    report.ending(flows, journeys, *gridlock)
    return Traffic(flows, journeys, positions, gridlock[0])


def prepare_simulation(
    roads: Roads,
    demand: Trips | float,
    options: TrafficOptions,
    report: TrafficReport,
    job: Job,
    unit: float,
    locate: Callable[[Array], Array] | None = None,
) -> Simulation:
    """Build the network and route the trips, and report what is odd about them.

    The trips' places are in the metric's coordinates, and NaN where they are missing. `unit` is
    about the metres in a unit of the lines' coordinates, and `locate` is as in `Network`.
    """
    if not isinstance(demand, Trips):
        network = Network(roads, options.metric, options.tolerance, None, locate)
        simulation = Simulation(network, demand, options, job)
        report.network(network, unit, turns_at_random=True)
        return simulation

    places, counts = as_floats(demand.places), as_floats(demand.counts)
    ends = demand.ends(len(places))
    is_placed = ~np.isnan(places).any(axis=1)
    if counts.ndim:
        counts = report.counts(without_codes(counts, "`counts`", demand.missing_value, job.monitor))
    report.unplaced(is_placed, ends, as_values(counts, ends.shape[1], "numbers of trips"))
    zones = np.flatnonzero(is_placed)
    # The ends are renumbered among the zones that have a place. -1 stays -1.
    ends = np.append(np.where(is_placed, np.cumsum(is_placed) - 1, -1), -1)[ends]
    stops = options.metric.points(places[zones], "places")
    if not len(stops):
        raise InputError("No zone of the trips has a place. Give some that lie by the roads.")
    network = Network(roads, options.metric, options.tolerance, stops, locate)
    report.zones(network, zones, ends)
    trips = Trips(stops, ends[0], ends[1], counts, demand.period)
    simulation = Simulation(network, trips, options, job)
    report.network(network, unit, turns_at_random=False)
    if simulation.routed:
        report.routes(simulation.routed, zones, ends)
    return simulation


class Simulation:
    """A traffic run on a built network, which can be looked at as it goes.

    With trips, the network's stops must be the trips' places.
    """

    def __init__(
        self, network: Network, demand: Trips | float, options: TrafficOptions, job: Job
    ) -> None:
        self.network = network
        self._options = options
        self._job = job
        key = int(np.random.SeedSequence(options.seed).generate_state(1, np.uint64)[0]) >> 2
        require_cells(network, job)
        chance = round(options.slowdown * 2**24)
        self.routed: RoutedTrips | None = None
        if isinstance(demand, Trips):
            with job.stage(0, 0.1):
                self.routed = routed = RoutedTrips(demand, network, options.seconds, job)
            lanes, leaders = routed.queues()
            departures = routed.departures[routed.driven]
            self.scenario = Scenario(network.links, routed.ways, departures, leaders, chance, key)
            self.fleet = routed.fleet(self.scenario, lanes)
        else:
            if not 0 < demand <= 1:
                raise InputError(
                    f"The density is {demand:g}. Give a share of the cells, above 0 and up to 1: "
                    "0.15 is 20 vehicles a km and lane."
                )
            self.scenario = Scenario(network.links, network.turns, None, None, chance, key)
            self.fleet = scattered(self.scenario, demand, options.seed, job)
        self._at_start = self.fleet
        self._choose_backend()

    @property
    def frames(self) -> range:
        """The seconds at which positions are kept."""
        options = self._options
        if not options.interval:
            return range(0)
        return range(options.warm_up, options.seconds + 1, options.interval)

    @property
    def likely_positions(self) -> float:
        """The expected number of positions in all frames, supposing that no trip is held up."""
        if journeys := self.journeys():
            seconds = np.nansum(journeys.free_seconds.clip(0, self._options.duration))
            return float(seconds) * len(self.frames) / self._options.seconds
        return len(self.fleet.link) * len(self.frames)

    def _choose_backend(self) -> None:
        job, steps = self._job, self._options.seconds
        # Most trips are on the road for a small part of a run.
        updates = len(self.fleet.link) * (min(steps, 900) if self.routed else steps)
        seconds = {name: updates * each + steps * step for name, (each, step) in _SECONDS.items()}
        # A card's launches take their time whatever its speed.
        cost = KernelCost(
            seconds["compiled"], 2000 * updates + 2e9 * steps, 0, folders=("traffic",)
        )
        threads = min(len(self.fleet.link) // 50_000, _MOST_THREADS)
        job.choose_backend(seconds["numpy"], most_threads=max(threads, 1), cost=cost)
        seconds["compiled"] /= job.useful_threads**0.7
        if (estimate := seconds[job.profile.name]) > LONGEST_RUN_SECONDS:
            raise InputError(
                f"The run would take about {readable_time(estimate)}, and the limit is a day. Give "
                "a shorter duration, in seconds, or fewer vehicles."
            )
        job.monitor.info(
            f"{steps:,} steps of {len(self.fleet.link):,} vehicle(s) on "
            f"{self.scenario.cell_count:,} cells will take about {readable_time(estimate)}."
        )

    def run(self) -> Iterator[Fleet]:
        """Run the traffic, and yield the fleet at each of the `frames`."""
        job, options, frames = self._job, self._options, self.frames
        breaks = range(0, options.seconds, _STEPS_IN_PIECE) if self.routed else ()
        work: Work[TrafficSteps, Fleet] = Work(
            self.scenario,
            numpy=cpu.TrafficSolver,
            gpu=launchers.TrafficSolver,
            compiled=compiled.TrafficSolver,
            most_threads=1,
        )
        with job.stage(0.1, 1), job.resident(work) as solver:
            for second in sorted({options.warm_up, options.seconds, *frames, *breaks}):
                if second:
                    piece = TrafficSteps(self.fleet, second, job.useful_threads)
                    span = self.fleet.second / options.seconds, second / options.seconds
                    with job.stage(*span), job.timing("stepping"):
                        [(_, self.fleet)] = solver.run([piece], piece.size)
                if second == options.warm_up:
                    self._at_start = self.fleet
                if second in frames:
                    yield self.fleet

    def positions(self, fleet: Fleet) -> Positions:
        """Return where the vehicles of a fleet from `run` are."""
        network = self.network
        vehicles = np.flatnonzero(fleet.link >= 0)
        links = fleet.link[vehicles]
        points, edges = network.places(
            links, network.links["cells"][links] - 1 - fleet.left[vehicles]
        )
        is_backward = network.is_backward[links]
        located = network.vertices.located
        tails = located[np.where(is_backward, edges + 1, edges)]
        heads = located[np.where(is_backward, edges, edges + 1)]
        return Positions(
            fleet.second,
            self.routed.driven[vehicles] if self.routed else vehicles,
            points,
            network.roads[links],
            is_backward,
            fleet.lane[vehicles] + np.int64(1),
            fleet.speed[vehicles].astype(np.float64) * CELL_KMH,
            self._options.metric.bearing(*tails.T, *heads.T),
        )

    def flows(self) -> Flows:
        """Return the flows on the roads since the end of the warm-up."""
        return flows_between(self.network, self._at_start, self.fleet)

    def journeys(self) -> Journeys | None:
        """Return what has become of each trip, or None if the demand was a density."""
        return self.routed.journeys(self.fleet) if self.routed else None

    def gridlock(self) -> tuple[int, Array]:
        """Return how many vehicles are in a gridlock, and the roads that form it."""
        count, links = gridlock(self.scenario, self.fleet)
        return count, np.unique(self.network.roads[links])
