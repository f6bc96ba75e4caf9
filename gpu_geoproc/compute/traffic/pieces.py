"""The scenario that the traffic solvers are given, and the fleet that they change."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.work import Piece
from .._arrays import Array

CELL_METRES = 7.5
CELL_KMH = 3.6 * CELL_METRES
"""The speed of a vehicle that moves one cell in a step."""
WHOLE_SPEED = 1 << 16
"""A speed of one cell a step, in the fixed point in which limits are held."""
TICKS = 2520
"""The ticks in a second. Every speed up to ten cells divides it, so crossing times are whole."""
WAITING, ARRIVED = -1, -2
# A claim on a cell holds the step, a random draw and the vehicle in 64 bits.
MOST_STEPS, MOST_VEHICLES = 2**22 - 2, 2**28
MOST_KMH, MOST_LANES = 270, 20

# A link is one direction of a road between two junctions. Its cells are numbered lane by lane from
# `first`, and its lanes from `entry`. It leads to the `turns` entries of `Scenario.ways` from
# `turn` on. `previous` is the only link that leads to it, or -1. `RoadLink` in rules.cuh has the
# same fields in the same order.
LINK = np.dtype(
    [
        (name, "i4")
        for name in ("first", "cells", "lanes", "limit", "entry", "turn", "turns", "previous")
    ]
)


@dataclass(frozen=True)
class Scenario:
    """All that stays the same during a run."""

    links: Array
    ways: Array
    """The links that vehicles go on to. With trips, these are the routes, each followed by ARRIVED.
    Without, they are the links that each link can turn into, from its `turn` on."""
    departures: Array | None
    """With trips, the step from which each vehicle tries to enter, in ascending order."""
    leaders: Array | None
    """The vehicle before each in its queue to enter, or -1."""
    slowdown: int
    """The chance of slowing at random, in units of 2^-24."""
    key: int
    """The key of the random numbers, which follows from the seed."""

    @property
    def cell_count(self) -> int:
        last = self.links[-1]
        return int(last["first"]) + int(last["cells"]) * int(last["lanes"])

    @property
    def lane_count(self) -> int:
        return int(self.links["entry"][-1] + self.links["lanes"][-1])


@dataclass(frozen=True)
class Fleet:
    """The vehicles and the links' counters, after `second` steps."""

    second: int
    link: Array
    """Each vehicle's link, or WAITING or ARRIVED."""
    left: Array
    """The cells between each vehicle and the end of its link."""
    leg: Array
    """Each vehicle's index in `Scenario.ways`, or without trips the turns that it has drawn."""
    lane: Array
    speed: Array
    entered: Array
    arrived: Array
    """With trips, the seconds by which each vehicle had entered and arrived, or 0 if it has not."""
    exits: Array
    """The number of vehicles that have left each link."""
    clock: Array
    """Each link's sum of the ticks at which vehicles left, less those at which they entered."""

    @classmethod
    def at_start(
        cls, scenario: Scenario, link: Array, left: Array, leg: Array, lane: Array
    ) -> Fleet:
        """Create a fleet at rest. Only one with trips records when vehicles enter and arrive."""
        trips = 0 if scenario.departures is None else len(link)
        return cls(
            second=0,
            link=link.astype(np.int32),
            left=left.astype(np.int32),
            leg=leg.astype(np.int32),
            lane=lane.astype(np.uint8),
            speed=np.zeros(len(link), np.uint8),
            entered=np.zeros(trips, np.int32),
            arrived=np.zeros(trips, np.int32),
            exits=np.zeros(len(scenario.links), np.int64),
            clock=np.zeros(len(scenario.links), np.int64),
        )

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if name != "second"}

    def copy(self) -> Fleet:
        return Fleet(self.second, **{name: array.copy() for name, array in self.arrays.items()})

    def cells(self, links: Array) -> Array:
        """Return each vehicle's cell, or WAITING or ARRIVED."""
        on_link = self.link.clip(0)
        first, cells = links["first"][on_link], links["cells"][on_link]
        return np.where(self.link < 0, self.link, first + cells * (self.lane + 1) - 1 - self.left)


@dataclass(frozen=True)
class TrafficSteps(Piece):
    """The steps that take a fleet on to the second `until`. The solver returns the new fleet."""

    fleet: Fleet
    until: int
    threads: int = 1
    """The threads that compiled kernels may use."""

    @property
    def size(self) -> float:
        return self.until - self.fleet.second
