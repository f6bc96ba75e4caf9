"""The rules of the road in NumPy. In each step, all vehicles do each of these at once:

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
from .._arrays import Array
from .draws import draw, part
from .pieces import ARRIVED, TICKS, WAITING, WHOLE_SPEED, Drive, Fleet, Scenario


@dataclass
class Places:
    """Of some vehicles, or of where they would be further along their ways."""

    vehicles: Array
    link: Array
    left: Array
    leg: Array
    lane: Array

    @classmethod
    def of(cls, fleet: Fleet, vehicles: Array) -> Places:
        own = (fleet.link, fleet.left, fleet.leg, fleet.lane)
        return cls(vehicles, *(values[vehicles].astype(np.int64) for values in own))

    def __getitem__(self, chosen: Array) -> Places:
        return Places(*(values[chosen] for values in vars(self).values()))


class Rules:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._links = {
            n: scenario.links[n].astype(np.int64) for n in scenario.links.dtype.names or ()
        }

    def cells(self, places: Places) -> Array:
        """One that is not on the roads is in a last cell, which stays empty."""
        links, link = self._links, places.link.clip(0)
        cells = links["first"][link] + links["cells"][link] * (places.lane + 1) - 1 - places.left
        return np.where(places.link < 0, self.scenario.cell_count, cells)

    def occupancy(self, places: Places) -> Array:
        occupied = np.zeros(self.scenario.cell_count + 1, bool)
        occupied[self.cells(places)] = True
        occupied[-1] = False
        return occupied

    def one_further(self, places: Places) -> Places:
        links, scenario = self._links, self.scenario
        link, left, leg, lane = (
            places.link.copy(),
            places.left - 1,
            places.leg.copy(),
            places.lane.copy(),
        )
        ends = np.flatnonzero((left < 0) & (link != ARRIVED))
        leg[ends] += 1
        choices = leg[ends]
        if scenario.departures is None:
            lots = part(draw(scenario.key + 1, places.vehicles[ends], choices), 32, 32)
            choices = links["turn"][link[ends]] + (lots * links["turns"][link[ends]] >> 32)
        link[ends] = scenario.ways[choices]
        ends = ends[link[ends] >= 0]
        left[ends] = links["cells"][link[ends]] - 1
        lane[ends] = np.minimum(lane[ends], links["lanes"][link[ends]] - 1)
        return Places(places.vehicles, link, left, leg, lane)

    def gaps(self, places: Places, most: Array, occupied: Array) -> Array:
        """The free cells ahead, up to `most`."""
        gaps, rows = np.zeros(len(most), np.int64), np.flatnonzero(most > 0)
        places = places[rows]
        while len(rows):
            places = self.one_further(places)
            is_free = ~occupied[self.cells(places)]
            gaps[rows] += is_free
            goes_on = is_free & (gaps[rows] < most[rows])
            rows, places = rows[goes_on], places[goes_on]
        return gaps

    def lane_changers(self, places: Places, speeds: Array, side: int, occupied: Array) -> Array:
        """The indexes of those who move to the lane that is `side` higher."""
        links, other = self._links, places.lane + side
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

    def _is_free_behind(self, places: Places, reaches: Array, occupied: Array) -> Array:
        """Nobody looks back past a junction where several roads come in."""
        links, is_free = self._links, np.ones(len(reaches), bool)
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
        """In place."""
        places = Places.of(fleet, self._active(fleet, second))
        vehicles, speeds = places.vehicles, fleet.speed[places.vehicles].astype(np.int64)
        side = -1 if second % 2 else 1
        places.lane[self.lane_changers(places, speeds, side, self.occupancy(places))] += side
        fleet.lane[vehicles] = places.lane

        bits = draw(self.scenario.key, vehicles, second)
        limits = np.where(places.link < 0, WHOLE_SPEED, self._links["limit"][places.link.clip(0)])
        wishes = np.minimum(speeds + 1, (limits + part(bits, 0, 16)) // WHOLE_SPEED)
        speeds = self.gaps(places, wishes, self.occupancy(places))
        if self.scenario.departures is None:
            fleet.leg[vehicles[(wishes > 0) & (speeds == 0) & (places.left == 0)]] += 1
        speeds -= (speeds > 0) & (part(bits, 16, 24) < self.scenario.slowdown)

        tickets, claims = (
            part(bits, 50, 14) << 28 | vehicles,
            np.zeros(self.scenario.lane_count, np.int64),
        )
        for rows, _, _, lanes in self._paths(places, speeds):
            np.maximum.at(claims, lanes[lanes >= 0], tickets[rows[lanes >= 0]])
        fleet.speed[vehicles], is_stopped = 0, np.zeros(len(vehicles), bool)
        for moved, (rows, here, there, lanes) in enumerate(self._paths(places, speeds), 1):
            is_stopped[rows] |= (lanes >= 0) & (claims[lanes] != tickets[rows])
            goes = ~is_stopped[rows]
            ticks = TICKS * second + TICKS * moved // speeds[rows[goes]]
            self._move(fleet, here[goes], there[goes], ticks, second)

    def _active(self, fleet: Fleet, second: int) -> Array:
        """Those on the roads, and those who are next to enter."""
        departures, leaders = self.scenario.departures, self.scenario.leaders
        if departures is None or leaders is None:
            return np.arange(len(fleet.link))
        due = np.flatnonzero(fleet.link[: np.searchsorted(departures, second, "right")] != ARRIVED)
        is_queued = (leaders[due] >= 0) & (fleet.link[leaders[due]] == WAITING)
        return due[~is_queued]

    def _paths(
        self, places: Places, speeds: Array
    ) -> Iterator[tuple[Array, Places, Places, Array]]:
        """Cell by cell: who goes on, from where, to where, and the lane that it enters or -1."""
        rows = np.arange(len(speeds))
        for moved in range(int(speeds.max(initial=0))):
            goes_on = (speeds[rows] > moved) & (places.link != ARRIVED)
            rows, here = rows[goes_on], places[goes_on]
            places = self.one_further(here)
            lanes = self._links["entry"][places.link.clip(0)] + places.lane
            yield rows, here, places, np.where((here.left == 0) & (places.link >= 0), lanes, -1)

    def _move(self, fleet: Fleet, here: Places, there: Places, ticks: Array, second: int) -> None:
        """By one cell."""
        vehicles, crosses = here.vehicles, here.left == 0
        leaves, enters = crosses & (here.link >= 0), crosses & (there.link >= 0)
        np.add.at(fleet.exits, here.link[leaves], 1)
        np.add.at(fleet.clock, here.link[leaves], ticks[leaves])
        np.add.at(fleet.clock, there.link[enters], -ticks[enters])
        fleet.entered[vehicles[here.link == WAITING]] = second + 1
        fleet.arrived[vehicles[there.link == ARRIVED]] = second + 1
        fleet.link[vehicles], fleet.left[vehicles] = there.link, there.left.clip(0)
        fleet.leg[vehicles], fleet.lane[vehicles] = there.leg, there.lane
        fleet.speed[vehicles] += 1


class Driver(Rules):
    def __call__(self, drive: Drive) -> Fleet:
        fleet = drive.fleet.copy()
        for second in range(fleet.second, drive.until):
            checkpoint((second - fleet.second) / drive.size)
            self.step(fleet, second)
        return replace(fleet, second=drive.until)
