"""The demand: vehicles on their trips' fastest free routes, or scattered over the cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arguments.public import public
from .._arrays import (
    Array,
    as_columns,
    as_floats,
    as_values,
    offsets_of,
    owners_of,
    ranks_in_runs,
    ranks_in_sorted,
    slices,
)
from .network import Network
from .pieces import ARRIVED, MOST_VEHICLES, WAITING, Fleet, Scenario

STATUSES = "arrived", "driving", "waiting", "not due", "no route", "same place"
_BYTES_PER_VEHICLE = 200
_NODES_AT_ONCE = 1 << 21  # Cancelling waits for SciPy's search of this many nodes.
_BYTES_PER_LEG = 20
_SOURCES_FOR_ESTIMATE = 32
_GOLDEN = 0.6180339887498949


@public
@dataclass(frozen=True)
class Trips:
    """Vehicles that drive between places. Each starts and ends at the nearest vertex of a road.

    Parameters
    ----------
    places : (n, 2) array_like
        The trips' ends, in the roads' coordinates. A trip from or to a missing one has no route.
    origins, destinations : array_like of int
        Indexes of places. A trip from or to -1 has no route. For zones with ids, give
        `zones.index.get_indexer(ids)`.
    counts : array_like, default 1
        The trips between each pair. Fractions are carried over to the next pair.
    period : float, optional
        The seconds over which they leave, evenly. By default the whole run.
    missing_value : float, optional
        A count that counts as missing. Unset, a code such as -9999 does if it stands far from the
        others, and one that may be a value is refused. NaN takes every number as it is.

    Examples
    --------
    >>> Trips([[0, 0], [750, 0]], origins=[0, 1], destinations=[1, 0], counts=[600, 200]).period
    """

    places: ArrayLike
    origins: ArrayLike
    destinations: ArrayLike
    counts: ArrayLike = 1.0
    period: float | None = None
    missing_value: float | None = None

    def ends(self, places: int) -> Array:
        """Return the origins and the destinations as two rows, given the number of places."""
        ends = np.array(as_columns("origins and destinations", self.origins, self.destinations))
        if not np.isin(ends, np.arange(-1, places)).all():
            raise InputError(
                "The trips' origins and destinations must be indexes of their places, from 0 to "
                f"{places - 1}. For ids, give places.index.get_indexer(ids)."
            )
        return ends.astype(np.int64)


@public
@dataclass(frozen=True)
class Journeys:
    """What became of each trip, in the order of departure. Times are seconds, NaN for none.

    Attributes
    ----------
    pairs : ndarray of int
        The index of its origin and destination among the trips'.
    statuses : ndarray of int
        An index into "arrived", "driving", "waiting" to enter, "not due" yet, "no route", and
        "same place" for both ends.
    departed, entered, arrived : ndarray
        When it wanted to leave, got on the road, and got there.
    metres, free_seconds : ndarray
        The length of its route, and the time that takes at the speed limits.
    """

    pairs: Array
    statuses: Array
    departed: Array
    entered: Array
    arrived: Array
    metres: Array
    free_seconds: Array

    def by_status(self) -> dict[str, int]:
        """Return how many trips have each status."""
        counts = np.bincount(self.statuses, minlength=len(STATUSES))
        return dict(zip(STATUSES, counts.tolist(), strict=True))


def require_room(vehicles: float, job: Job) -> None:
    if vehicles > min(MOST_VEHICLES, job.memory / _BYTES_PER_VEHICLE):
        advice = "Give fewer"
        if vehicles <= MOST_VEHICLES:
            needed = vehicles * _BYTES_PER_VEHICLE / 2**20 + 1
            advice += f", or raise GPU_GEOPROC_MEMORY_MB to {needed:.0f}"
        raise InputError(
            f"There would be {vehicles:,.0f} vehicles, which pass the memory budget. {advice}."
        )


def require_cells(network: Network, job: Job) -> None:
    """Refuse a network whose cells pass the memory budget. A solver keeps a byte for each."""
    cells = int(network.links["cells"].astype(np.int64) @ network.links["lanes"])
    if cells > job.memory:
        raise InputError(
            f"The lanes have {cells:,} cells, which pass the memory budget. Check the layer's CRS, "
            f"or raise GPU_GEOPROC_MEMORY_MB to {cells / 2**20 + 1:.0f}."
        )


def scattered(scenario: Scenario, density: float, seed: int, job: Job) -> Fleet:
    """Place vehicles at rest on a random share `density` of the cells."""
    links, total = scenario.links, scenario.cell_count
    require_room(count := round(density * total), job)
    if not count:
        raise InputError(f"A density of {density:g} puts no vehicle on {total:,} cells. Give more.")
    cells = np.sort(np.random.default_rng(seed).choice(total, count, replace=False, shuffle=False))
    link = np.searchsorted(links["first"], cells, "right") - 1
    lane, place = np.divmod(cells - links["first"][link], links["cells"][link])
    return Fleet.at_start(
        scenario, link, links["cells"][link] - 1 - place, np.zeros_like(link), lane
    )


class RoutedTrips:
    """The trips with their routes, on a network whose stops are their places.

    `driven` indexes the trips that have a route to drive, and so become vehicles.
    """

    def __init__(self, trips: Trips, network: Network, seconds: int, job: Job) -> None:
        self._network = network
        ends = trips.ends(len(network.stops))
        self.pairs, self.departures = _departures(trips, ends.shape[1], seconds, job)
        used, self.routes = np.unique(self.pairs, return_inverse=True)
        """Each trip's route number. Route r is ways[offsets[r]:offsets[r + 1]]."""
        is_placed = (ends[:, used] >= 0).all(axis=0)
        nodes = network.stops[np.where(is_placed, ends[:, used], 0)]
        self.ways, self.offsets = _fastest_routes(network, nodes, job)
        self.is_local = (is_placed & (nodes[0] == nodes[1]))[self.routes]
        self.driven = np.flatnonzero(np.diff(self.offsets)[self.routes] > 1)
        if not len(self.driven):
            raise InputError(
                f"No trip can be driven: {self.is_local.sum():,} start where they end, and "
                f"{(~self.is_local).sum():,} have no route. Check that the zones lie by the roads, "
                "that the roads join at shared vertices, and their directions."
            )

    def queues(self) -> tuple[Array, Array]:
        """Return the lane by which each vehicle enters, and the vehicle before it there, or -1.

        The vehicles that enter by one link take its lanes in turn.
        """
        links = self._network.links
        first = self.ways[self.offsets[self.routes[self.driven]]]
        order = np.argsort(first, kind="stable")
        turn = ranks_in_sorted(first[order])
        width = links["lanes"][first[order]]
        lanes, leaders = np.zeros_like(order), np.zeros_like(order)
        lanes[order] = turn % width
        leaders[order] = np.where(turn < width, -1, order[(np.arange(len(order)) - width).clip(0)])
        return lanes, leaders

    def fleet(self, scenario: Scenario, lanes: Array) -> Fleet:
        legs = self.offsets[self.routes[self.driven]] - 1
        links = np.full(len(legs), WAITING)
        return Fleet.at_start(scenario, links, np.zeros_like(legs), legs, lanes)

    def journeys(self, fleet: Fleet) -> Journeys:
        arrived, driving, waiting, not_due, no_route, same_place = range(len(STATUSES))
        statuses = np.where(self.is_local, same_place, no_route).astype(np.int64)
        times = np.full((2, len(self.pairs)), np.nan)
        is_due = self.departures[self.driven] < fleet.second
        statuses[self.driven] = np.select(
            [fleet.link == ARRIVED, fleet.link >= 0, is_due], [arrived, driving, waiting], not_due
        )
        times[:, self.driven] = [
            np.where(own > 0, own, np.nan) for own in (fleet.entered, fleet.arrived)
        ]
        metres, seconds = map(
            self._along_routes, (self._network.metres, self._network.free_seconds)
        )
        metres[statuses >= no_route] = seconds[statuses >= no_route] = np.nan
        departed = self.departures.astype(np.float64)
        return Journeys(self.pairs, statuses, departed, times[0], times[1], metres, seconds)

    def vertex_counts(self) -> Array:
        """Return the number of vertices on each trip's route."""
        return 1 + self._along_routes(np.abs(self._network.ends - self._network.starts))

    def _along_routes(self, values: Array) -> Array:
        """Sum the links' values over each trip's route."""
        on_ways = np.where(self.ways < 0, 0, values[self.ways.clip(0)])
        return np.add.reduceat(on_ways, self.offsets[:-1])[self.routes]


def _departures(trips: Trips, pairs: int, seconds: int, job: Job) -> tuple[Array, Array]:
    """Return each trip's origin-destination pair and second of departure, in order of time."""
    counts = as_values(as_floats(trips.counts, 0), pairs, "numbers of trips")
    period = seconds if trips.period is None else trips.period
    if (counts < 0).any():
        raise InputError(f"A number of trips is {counts.min():g}. Give 0 or more.")
    if not 0 <= period < 2**31:
        raise InputError(f"The period of departures is {period:g}. Give seconds, 0 or more.")
    require_room(float(counts.sum()), job)
    whole = np.diff(np.floor(np.cumsum(counts) + 0.5), prepend=0).astype(np.int64)
    if not whole.any():
        raise InputError(f"The trips add up to {counts.sum():g}. Give at least one.")
    owners = owners_of(whole)
    # Each pair starts at a phase of its own, so that single trips are spread evenly too.
    phases = (np.cumsum(whole > 0) - 1) * _GOLDEN % 1
    times = ((ranks_in_runs(whole) + phases[owners]) * period / whole[owners]).astype(np.int64)
    order = np.argsort(times, kind="stable")
    return owners[order], times[order]


def _fastest_routes(network: Network, ends: Array, job: Job) -> tuple[Array, Array]:
    """Find the fastest route between each pair of vertices, by Dijkstra's algorithm.

    The result is the routes' links end to end, each route followed by ARRIVED, and their offsets.
    """
    from scipy.sparse.csgraph import dijkstra

    matrix, links, nodes = network.graph()
    keys = owners_of(np.diff(matrix.indptr)) * len(nodes) + matrix.indices
    origins, destinations = np.searchsorted(nodes, ends)
    sources, rows = np.unique(origins, return_inverse=True)
    # In a random order the first sources tell how long all the routes will be.
    order = np.random.default_rng(0).permutation(len(sources))
    sources, rows = sources[order], np.argsort(order)[rows]
    sizes = np.ones(len(rows), np.int64)
    found = []
    total = 0
    for batch in slices(len(sources), min(_NODES_AT_ONCE, job.memory / 50) / len(nodes)):
        job.progress(batch.start / len(sources))
        before = dijkstra(matrix, indices=sources[batch], return_predecessors=True)[1]
        pairs = np.flatnonzero((batch.start <= rows) & (rows < batch.stop))
        at = destinations[pairs]
        done = 1.0
        if batch.stop >= _SOURCES_FOR_ESTIMATE:
            # The margin keeps a run that would just fit from being refused by chance.
            done = min(1, 1.5 * max(batch.stop / len(sources), np.mean(rows < batch.stop)))
        # All routes are walked back from their destinations together.
        while len(pairs):
            previous = before[rows[pairs] - batch.start, at].astype(np.int64)
            pairs, at, previous = (values[previous >= 0] for values in (pairs, at, previous))
            sizes[pairs] += 1
            own = links[np.searchsorted(keys, previous * len(nodes) + at)]
            found.append(np.array([pairs, sizes[pairs], own], np.int32))
            at = previous
            total += len(pairs)
            if total / done > (most := min(job.memory // _BYTES_PER_LEG, 2**30)):
                raise InputError(
                    f"The routes between {len(rows):,} pairs of places pass the memory budget, "
                    f"with over {most:,} links. Merge some zones, or raise GPU_GEOPROC_MEMORY_MB."
                )
    offsets = offsets_of(sizes)
    ways = np.full(offsets[-1], ARRIVED, np.int32)
    for pairs, from_end, own in found:
        ways[offsets[pairs + 1] - from_end] = own
    return ways, offsets
