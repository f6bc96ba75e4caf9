"""The rules of the Nagel-Schreckenberg model in NumPy. This is the twin of rules.cuh.

In each step, all vehicles do each of these at once:

1. Change lane if the own lane is blocked, and the other is free ahead, beside and behind: to the
   left in even steps, and to the right in odd ones.
2. Speed up by one, brake to the gap, and slow by one by chance. A vehicle without a route that
   stands at a junction, and finds its next link blocked, draws its turn again for the next step.
3. Claim the first cell of every lane that the move enters. Each goes to one claimant, by lot.
4. Move, but stop short of a cell that another has won.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, Columns
from .._random_bits import split_mix
from .pieces import ARRIVED, TICKS, WAITING, WHOLE_SPEED, Fleet, Scenario, TrafficSteps


def _random_bits(key: int, vehicles: Array, counts: Array | int) -> Array:
    """Hash each vehicle and its count, such as the step, as `traffic_draw` in rules.cuh does."""
    high = np.asarray(counts).astype(np.uint64) << np.uint64(32)
    return split_mix(key, high + vehicles.astype(np.uint64))


def _bit_field(bits: Array, start: int, count: int) -> Array:
    return (bits >> np.uint64(start) & np.uint64(2**count - 1)).astype(np.int64)


@dataclass
class VehiclePlaces(Columns):
    """Where some vehicles are, or would be further on. The fields are those of `Fleet`."""

    vehicles: Array
    link: Array
    left: Array
    leg: Array
    lane: Array

    @classmethod
    def of(cls, fleet: Fleet, vehicles: Array) -> VehiclePlaces:
        own = (fleet.link, fleet.left, fleet.leg, fleet.lane)
        return cls(vehicles, *(values[vehicles].astype(np.int64) for values in own))


class TrafficRules:
    """The rules that move vehicles, on one scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._links = {
            n: scenario.links[n].astype(np.int64) for n in scenario.links.dtype.names or ()
        }

    def cells(self, places: VehiclePlaces) -> Array:
        """Return each vehicle's cell. Those off the roads get an extra one, which stays empty."""
        links, link = self._links, places.link.clip(0)
        cells = links["first"][link] + links["cells"][link] * (places.lane + 1) - 1 - places.left
        return np.where(places.link < 0, self.scenario.cell_count, cells)

    def occupancy(self, places: VehiclePlaces) -> Array:
        occupied = np.zeros(self.scenario.cell_count + 1, bool)
        occupied[self.cells(places)] = True
        occupied[-1] = False
        return occupied

    def one_further(self, places: VehiclePlaces) -> VehiclePlaces:
        """Return where the vehicles would be one cell on, along their routes or random turns."""
        links, scenario = self._links, self.scenario
        link, leg, lane = places.link.copy(), places.leg.copy(), places.lane.copy()
        left = places.left - 1
        ends = np.flatnonzero((left < 0) & (link != ARRIVED))
        leg[ends] += 1
        choices = leg[ends]
        if scenario.departures is None:
            lots = _bit_field(
                _random_bits(scenario.key + 1, places.vehicles[ends], choices), 32, 32
            )
            choices = links["turn"][link[ends]] + (lots * links["turns"][link[ends]] >> 32)
        link[ends] = scenario.ways[choices]
        ends = ends[link[ends] >= 0]
        left[ends] = links["cells"][link[ends]] - 1
        lane[ends] = np.minimum(lane[ends], links["lanes"][link[ends]] - 1)
        return VehiclePlaces(places.vehicles, link, left, leg, lane)

    def gaps(self, places: VehiclePlaces, most: Array, occupied: Array) -> Array:
        """Count the free cells ahead of each vehicle, up to `most`."""
        gaps = np.zeros(len(most), np.int64)
        rows = np.flatnonzero(most > 0)
        places = places[rows]
        while len(rows):
            places = self.one_further(places)
            is_free = ~occupied[self.cells(places)]
            gaps[rows] += is_free
            goes_on = is_free & (gaps[rows] < most[rows])
            rows, places = rows[goes_on], places[goes_on]
        return gaps

    def lane_changers(
        self, places: VehiclePlaces, speeds: Array, side: int, occupied: Array
    ) -> Array:
        """Return the indexes of the vehicles that change lane, by `side`, which is 1 or -1."""
        links = self._links
        other = places.lane + side
        rows = np.flatnonzero(
            (places.link >= 0) & (other >= 0) & (other < links["lanes"][places.link.clip(0)])
        )
        tops = -(-links["limit"][places.link[rows]] // WHOLE_SPEED)
        wishes = np.minimum(speeds[rows] + 1, tops)
        is_blocked = self.gaps(places[rows], wishes, occupied) < wishes
        rows, tops, wishes = rows[is_blocked], tops[is_blocked], wishes[is_blocked]
        beside = replace(places[rows], lane=other[rows])
        is_free = ~occupied[self.cells(beside)] & (self.gaps(beside, wishes, occupied) == wishes)
        return rows[is_free & self._is_free_behind(beside, tops, occupied)]

    def _is_free_behind(self, places: VehiclePlaces, reaches: Array, occupied: Array) -> Array:
        """Return whether the `reaches` cells behind each place are free.

        Nobody looks back past a junction where several roads come in.
        """
        links = self._links
        is_free = np.ones(len(reaches), bool)
        link, left = places.link.copy(), places.left.copy()
        for distance in range(int(reaches.max(initial=0))):
            left += 1
            starts = (link >= 0) & (left == links["cells"][link])
            link[starts], left[starts] = links["previous"][link[starts]], 0
            link[places.lane >= links["lanes"][link]] = -1
            is_taken = occupied[self.cells(replace(places, link=link, left=left))]
            is_free &= ~is_taken | (distance >= reaches)
        return is_free

    def step(self, fleet: Fleet, second: int) -> None:
        """Advance the fleet by one second, in place."""
        places = VehiclePlaces.of(fleet, self._active(fleet, second))
        vehicles = places.vehicles
        speeds = fleet.speed[vehicles].astype(np.int64)
        side = -1 if second % 2 else 1
        places.lane[self.lane_changers(places, speeds, side, self.occupancy(places))] += side
        fleet.lane[vehicles] = places.lane

        bits = _random_bits(self.scenario.key, vehicles, second)
        limits = np.where(places.link < 0, WHOLE_SPEED, self._links["limit"][places.link.clip(0)])
        # A limit between two whole speeds is rounded up or down at random.
        wishes = np.minimum(speeds + 1, (limits + _bit_field(bits, 0, 16)) // WHOLE_SPEED)
        speeds = self.gaps(places, wishes, self.occupancy(places))
        if self.scenario.departures is None:
            fleet.leg[vehicles[(wishes > 0) & (speeds == 0) & (places.left == 0)]] += 1
        speeds -= (speeds > 0) & (_bit_field(bits, 16, 24) < self.scenario.slowdown)

        # The highest ticket wins a lane's first cell. The vehicle's number breaks ties.
        tickets = _bit_field(bits, 50, 14) << 28 | vehicles
        claims = np.zeros(self.scenario.lane_count, np.int64)
        for rows, _, _, lanes in self._paths(places, speeds):
            np.maximum.at(claims, lanes[lanes >= 0], tickets[rows[lanes >= 0]])
        fleet.speed[vehicles] = 0
        is_stopped = np.zeros(len(vehicles), bool)
        for moved, (rows, here, there, lanes) in enumerate(self._paths(places, speeds), 1):
            is_stopped[rows] |= (lanes >= 0) & (claims[lanes] != tickets[rows])
            goes = ~is_stopped[rows]
            ticks = TICKS * second + TICKS * moved // speeds[rows[goes]]
            self._move(fleet, here[goes], there[goes], ticks, second)

    def _active(self, fleet: Fleet, second: int) -> Array:
        """Return the vehicles that are on the roads, or are next to enter them."""
        departures, leaders = self.scenario.departures, self.scenario.leaders
        if departures is None or leaders is None:
            return np.arange(len(fleet.link))
        due = np.flatnonzero(fleet.link[: np.searchsorted(departures, second, "right")] != ARRIVED)
        is_queued = (leaders[due] >= 0) & (fleet.link[leaders[due]] == WAITING)
        return due[~is_queued]

    def _paths(
        self, places: VehiclePlaces, speeds: Array
    ) -> Iterator[tuple[Array, VehiclePlaces, VehiclePlaces, Array]]:
        """Follow the vehicles' moves, one cell at a time.

        Each item has the indexes of those that go on, their places before and after, and the lane
        that each enters at a junction, or -1.
        """
        rows = np.arange(len(speeds))
        for moved in range(int(speeds.max(initial=0))):
            goes_on = (speeds[rows] > moved) & (places.link != ARRIVED)
            rows, here = rows[goes_on], places[goes_on]
            places = self.one_further(here)
            lanes = self._links["entry"][places.link.clip(0)] + places.lane
            yield rows, here, places, np.where((here.left == 0) & (places.link >= 0), lanes, -1)

    def _move(
        self, fleet: Fleet, here: VehiclePlaces, there: VehiclePlaces, ticks: Array, second: int
    ) -> None:
        """Move vehicles by one cell, and record the times at which they cross between links."""
        vehicles = here.vehicles
        crosses = here.left == 0
        leaves, enters = crosses & (here.link >= 0), crosses & (there.link >= 0)
        np.add.at(fleet.exits, here.link[leaves], 1)
        np.add.at(fleet.clock, here.link[leaves], ticks[leaves])
        np.add.at(fleet.clock, there.link[enters], -ticks[enters])
        fleet.entered[vehicles[here.link == WAITING]] = second + 1
        fleet.arrived[vehicles[there.link == ARRIVED]] = second + 1
        fleet.link[vehicles], fleet.left[vehicles] = there.link, there.left.clip(0)
        fleet.leg[vehicles], fleet.lane[vehicles] = there.leg, there.lane
        fleet.speed[vehicles] += 1


class TrafficSolver(TrafficRules):
    def __call__(self, piece: TrafficSteps) -> Fleet:
        fleet = piece.fleet.copy()
        for second in range(fleet.second, piece.until):
            checkpoint((second - fleet.second) / piece.size)
            self.step(fleet, second)
        return replace(fleet, second=piece.until)
