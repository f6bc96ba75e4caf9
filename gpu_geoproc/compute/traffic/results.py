"""The flows on the roads, and the detection of gridlock."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, owners_of, ranges
from .._point_search.stacks import distinct
from .._roads.graph import BACKWARD, FORWARD
from .cpu import TrafficRules, VehiclePlaces
from .network import Network
from .pieces import CELL_KMH, CELL_METRES, TICKS, WHOLE_SPEED, Fleet, Scenario

_MOST_TURNS_IN_NODE = 16


@dataclass(frozen=True)
class Flows:
    """The flow, speed and density on each road, in each open direction.

    They are means over the road's length and the duration, so flow = speed x density x lanes. A
    road that is closed or has no length has NaN.

    Attributes
    ----------
    roads : ndarray of int
        The line's index.
    is_backward : ndarray of bool
        Whether it is driven against the order of its vertices.
    flow, density : ndarray
        Vehicles an hour; and vehicles a km and lane.
    speed : ndarray
        The mean speed in km/h, or NaN without vehicles.
    delay : ndarray
        The seconds that a vehicle takes beyond those at the limit. NaN if none moved.
    lost_hours : ndarray
        That delay, of all vehicles together.
    """

    roads: Array
    is_backward: Array
    flow: Array
    speed: Array
    density: Array
    delay: Array
    lost_hours: Array


def flows_between(network: Network, start: Fleet, end: Fleet) -> Flows:
    """Measure the flows by Edie's definitions, from the cells moved and time spent on each road."""
    links = network.links
    seconds = end.second - start.second
    roads, backward = np.nonzero(network.directions[:, None] != [BACKWARD, FORWARD])
    rows = np.searchsorted(2 * roads + backward, 2 * network.roads + network.is_backward)
    moved, ticks = _totals(links, end) - _totals(links, start)
    moved, time, cells = (
        np.bincount(rows, n, len(roads)) for n in (moved, ticks / TICKS, links["cells"])
    )
    limits = np.full(len(roads), np.nan)
    limits[rows] = links["limit"] / WHOLE_SPEED
    cells = np.where(cells > 0, cells, np.nan)
    lost = time - moved / limits
    return Flows(
        roads,
        backward.astype(bool),
        flow=3600 * moved / cells / seconds,
        speed=CELL_KMH * moved / np.where(time > 0, time, np.nan),
        density=1000 * time / seconds / (cells * CELL_METRES * network.lanes[roads].clip(1)),
        delay=cells * lost / np.where(moved > 0, moved, np.nan),
        lost_hours=lost / 3600,
    )


def _totals(links: Array, fleet: Fleet) -> Array:
    """Return the cells moved and the ticks spent on each link, up to a constant."""
    link, left = fleet.link[fleet.link >= 0], fleet.left[fleet.link >= 0]
    present = np.bincount(link, minlength=len(links)).astype(np.int64)
    ahead = np.bincount(link, left + 1, len(links)).astype(np.int64)
    moved = (fleet.exits + present) * links["cells"] - ahead
    return np.array([moved, fleet.clock + present * TICKS * fleet.second])


def gridlock(scenario: Scenario, fleet: Fleet) -> tuple[int, Array]:
    """Count the vehicles that wait in a circle or behind one, and return the circles' links.

    In the graph of who waits for whom, those are the vehicles with no path to a free cell.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    rules = TrafficRules(scenario)
    everyone = VehiclePlaces.of(fleet, np.flatnonzero(fleet.link >= 0))
    occupied = rules.occupancy(everyone)
    standing = everyone[fleet.speed[everyone.vehicles] == 0]
    count = len(standing.vehicles)
    waiting, awaited = _waits(rules, standing)
    size = int(waiting.max(initial=count)) + 1

    def held(changers: Array) -> tuple[Array, csr_matrix]:
        """Return the stuck vehicles and the graph, given those that can leave by changing lane."""
        ends = np.append(awaited, np.full(len(changers), count)), np.append(waiting, changers)
        graph = csr_matrix((np.ones(len(ends[0])), ends), (size, size))
        is_held = np.ones(size, bool)
        is_held[breadth_first_order(graph, count, return_predecessors=False)] = False
        return np.flatnonzero(is_held[:count]), graph

    stuck, _ = held(np.zeros(0, np.int64))
    if not len(stuck):
        return 0, stuck
    changers = [
        rules.lane_changers(standing[stuck], np.zeros_like(stuck), side, occupied)
        for side in (1, -1)
    ]
    stuck, graph = held(stuck[np.concatenate(changers)])
    circles = connected_components(graph, connection="strong")[1]
    is_in_circle = np.bincount(circles)[circles[stuck]] > 1
    return len(stuck), np.unique(standing.link[stuck[is_in_circle]])


def _waits(rules: TrafficRules, standing: VehiclePlaces) -> tuple[Array, Array]:
    """Return the edges of the wait-for graph: a first node can move once its second has.

    The nodes are the standing vehicles, then one for any other cell, and then the choices of turns.

    A vehicle without a route takes any turn that comes free. Those with the same choice share its
    node, since every dead end may lead to every link. A wide choice, as at a hub, leads to its two
    halves, which other choices share.
    """
    scenario = rules.scenario
    links = scenario.links
    count = len(standing.vehicles)
    cells = rules.cells(standing)
    order = np.argsort(cells)

    def standing_in(wanted: Array) -> Array:
        found = np.append(order, count)[np.searchsorted(cells[order], wanted)]
        return np.where(np.append(cells, -1)[found] == wanted, found, count)

    ahead = standing_in(rules.cells(rules.one_further(standing)))
    if scenario.departures is not None:
        return np.arange(count), ahead
    choosers = np.flatnonzero(standing.left == 0)
    own, lanes = links[standing.link[choosers]], standing.lane[choosers]
    first = own["turn"].astype(np.int64)
    choices = np.column_stack([first, first + own["turns"], lanes])
    tails, heads = [np.arange(count)], [ahead]
    choosing = None
    known = count + 1
    while len(choices):
        firsts, numbers = distinct(choices)
        if choosing is None:
            ahead[choosers] = known + numbers
        else:
            tails.append(choosing)
            heads.append(known + numbers)
        choices, nodes = choices[firsts], known + np.arange(len(firsts))
        known += len(firsts)
        is_few = choices[:, 1] - choices[:, 0] <= _MOST_TURNS_IN_NODE
        first, stop, lanes = choices[is_few].T
        owners = owners_of(stop - first)
        onto = links[scenario.ways[ranges(first, stop - first)]]
        entries = onto["first"] + onto["cells"] * np.minimum(lanes[owners], onto["lanes"] - 1)
        tails.append(nodes[is_few][owners])
        heads.append(standing_in(entries))
        choices, choosing = _halved(choices[~is_few]), np.tile(nodes[~is_few], 2)
    return np.concatenate(tails), np.concatenate(heads)


def _halved(choices: Array) -> Array:
    """Cut each run of turns at its roundest index, so that runs which overlap share their parts."""
    first, stop, lanes = choices.T
    bits = np.frexp(first ^ (stop - 1))[1] - 1
    middle = (stop - 1) >> bits << bits
    return np.vstack(
        [np.column_stack([first, middle, lanes]), np.column_stack([middle, stop, lanes])]
    )
