"""What the solvers are given, and the state that they change."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...runtime.work import Piece
from .._arrays import Array

CELL_METRES = 7.5
CELL_KMH = 3.6 * CELL_METRES
"""The speed of one cell in a step."""
WHOLE_SPEED = 1 << 16
"""Limits are held in these parts of a cell."""
TICKS = 2520
"""In a second. Every speed up to ten cells divides it, so crossing times are whole numbers."""
WAITING, ARRIVED = -1, -2
# A claim on a cell holds the step, a random draw and the vehicle in 64 bits.
MOST_STEPS, MOST_VEHICLES = 2**22 - 2, 2**28
MOST_KMH, MOST_LANES = 270, 20

# The same fields, in the same order, as `RoadLink` in rules.cuh. A link is one direction of a road
# between two junctions. Its cells are numbered lane by lane from `first`, and its lanes from
# `entry`. `previous` is the only link that leads to it, or -1.
LINK = np.dtype(
    [
        (name, "i4")
        for name in ("first", "cells", "lanes", "limit", "entry", "turn", "turns", "previous")
    ]
)


@dataclass(frozen=True)
class Scenario:
    links: Array
    ways: Array
    """With trips, their routes as links, each followed by ARRIVED. Without, the links that each
    link can turn into, from its `turn` on."""
    departures: Array | None
    """With trips, the step from which each vehicle tries to enter. They rise."""
    leaders: Array | None
    """The vehicle before each in its queue to enter, or -1."""
    slowdown: int
    """The chance, in 2^24ths."""
    key: int

    @property
    def cell_count(self) -> int:
        last = self.links[-1]
        return int(last["first"]) + int(last["cells"]) * int(last["lanes"])

    @property
    def lane_count(self) -> int:
        return int(self.links["entry"][-1] + self.links["lanes"][-1])


@dataclass(frozen=True)
class Fleet:
    """All that changes, after `second` steps."""

    second: int
    link: Array
    """Each vehicle's, or WAITING or ARRIVED."""
    left: Array
    """The cells between it and the end of its link."""
    leg: Array
    """Its link's index among the routes, or the turns that it has drawn."""
    lane: Array
    speed: Array
    entered: Array
    arrived: Array
    """With trips, the seconds by which it did so, or 0."""
    exits: Array
    """For each link, the vehicles that have left it."""
    clock: Array
    """For each link, the ticks at which they left, less those at which vehicles entered."""

    @classmethod
    def at_start(
        cls, scenario: Scenario, link: Array, left: Array, leg: Array, lane: Array
    ) -> Fleet:
        times = np.zeros((2, 0 if scenario.departures is None else len(link)), np.int32)
        sums = np.zeros((2, len(scenario.links)), np.int64)
        whole = (values.astype(np.int32) for values in (link, left, leg))
        return cls(0, *whole, lane.astype(np.uint8), np.zeros(len(link), np.uint8), *times, *sums)  # type: ignore[call-arg]

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if name != "second"}

    def copy(self) -> Fleet:
        return replace(self, **{name: a.copy() for name, a in self.arrays.items()})  # type: ignore[arg-type]

    def cells(self, links: Array) -> Array:
        """Each vehicle's cell, or WAITING or ARRIVED."""
        on_link = self.link.clip(0)
        first, cells = links["first"][on_link], links["cells"][on_link]
        return np.where(self.link < 0, self.link, first + cells * (self.lane + 1) - 1 - self.left)


@dataclass(frozen=True)
class Drive(Piece):
    """Its result is the fleet at the second `until`."""

    fleet: Fleet
    until: int
    threads: int = 1
    """That compiled kernels may use."""

    @property
    def size(self) -> float:
        return self.until - self.fleet.second
