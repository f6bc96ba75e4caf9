"""The messages and warnings about a network, its trips and the end of their run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.skipped import Naming, by_position, listed
from .._arrays import Array
from .demand import STATUSES, Journeys, RoutedTrips
from .network import Network
from .pieces import CELL_METRES
from .results import Flows

_NEAR_MISS_METRES = 1.0
_FAR_METRES = 1000
_MOST_BLAMED = 5


def _numbered(zones: Array) -> str:
    return listed(zones.tolist())


@dataclass(frozen=True)
class TrafficReport:
    """Reports on a run to a monitor. Tools pass functions that name things by their ids."""

    monitor: Monitor
    name_roads: Naming = by_position
    name_rows: Naming = by_position
    name_zones: Naming = _numbered

    def counts(self, counts: Array) -> Array:
        """Return the numbers of trips, with 0 for those that are missing."""
        if len(negative := np.flatnonzero(counts < 0)):
            raise InputError(
                f"The number of trips is below 0 in {self.name_rows(negative)}. Give 0 or more."
            )
        if len(unknown := np.flatnonzero(np.isnan(counts))):
            self.monitor.warn(
                f"{len(unknown):,} row(s) have no number of trips: {self.name_rows(unknown)}."
            )
        return np.nan_to_num(counts)

    def unplaced(self, is_placed: Array, ends: Array, counts: Array) -> None:
        """Count the trips whose `ends`, two rows of zones, have no place. An end of -1 has none."""
        is_lost = ~np.append(is_placed, False)[ends]
        if lost := counts[is_lost.any(axis=0)].sum():
            self.monitor.warn(
                f"{lost:,.10g} trip(s) have no route, since these zones are missing or have no "
                f"place: {self.name_zones(np.unique(ends[is_lost]))}."
            )

    def zones(self, network: Network, zones: Array, ends: Array) -> None:
        """Report how far the zones lie from the roads.

        Call this before routing, which would refuse far zones without knowing why.

        `zones` are those that the network's stops stand for, and `ends` index the stops.
        """
        metres = network.stop_distances
        self.monitor.info(
            f"{len(metres):,} zone(s) lie up to {metres.max():,.0f} m from a road's vertex."
        )
        if not (is_far := metres > _FAR_METRES).any():
            return
        nearest, farthest = (f"{edge(metres[is_far]) / 1000:,.0f}" for edge in (np.min, np.max))
        span = nearest if nearest == farthest else f"{nearest} to {farthest}"
        problem = (
            f"{is_far.sum():,} zone(s) lie about {span} km from the nearest vertex of a road: "
            f"{self.name_zones(zones[is_far])}. Check their places and CRS."
        )
        origins, destinations = network.stops[ends[:, (ends >= 0).all(axis=0)]]
        if is_far.all() and (origins == destinations).all():
            raise InputError(f"No trip can be driven. {problem}")
        self.monitor.warn(problem)

    def network(self, network: Network, unit: float, turns_at_random: bool) -> None:
        """Report the network's size and flaws. `unit` is about the metres in a unit of its map."""
        info, warn, vertices = self.monitor.info, self.monitor.warn, network.vertices
        model = network.links["cells"].sum() * CELL_METRES / 1000
        info(
            f"The roads make {len(network.links):,} one-way links of "
            f"{network.metres.sum() / 1000:,.1f} km, which are {model:,.1f} km in whole cells. "
            f"{len(network.short_roads):,} piece(s) between junctions are shorter than a cell, and "
            "count as one."
        )
        if vertices.joined:
            info(f"The tolerance joins {vertices.joined:,} loose end(s) to a vertex.")
        loops = len(np.unique(network.roads[network.tails == network.heads]))
        info(
            f"{loops:,} road(s) are loops. {network.turns_back.sum():,} link(s) end where a "
            f"vehicle can only turn back, and {network.is_dead_end.sum():,} where it cannot go on."
        )
        if turns_at_random and network.is_dead_end.any():
            info("From those it comes in again elsewhere.")
        is_closed = (network.lanes == 0) | (network.speeds == 0)
        has_no_length = ~np.isin(np.arange(len(is_closed)), vertices.roads)
        for roads, what in (
            (np.flatnonzero(is_closed), "are closed, with no lanes or no speed"),
            (np.flatnonzero(has_no_length), "have no length"),
        ):
            if len(roads):
                warn(f"{len(roads):,} road(s) {what}, and get NULLs: {self.name_roads(roads)}.")
        if len(misses := vertices.near_misses(_NEAR_MISS_METRES, _NEAR_MISS_METRES / unit)):
            warn(
                f"{len(misses):,} line end(s) lie within about a metre of a road that they do not "
                f"join: {self.name_roads(vertices.roads[misses])}. TOLERANCE joins an end to a "
                "vertex. If the other road has none there, use Snap geometries and Split with "
                "lines first."
            )
        apart = np.unique(network.roads[network.is_apart()])
        if 0 < len(apart) < len(np.unique(network.roads)):
            warn(
                f"{len(apart):,} road(s) lie outside the main network, or only lead into or out of "
                f"it: {self.name_roads(apart)}."
            )

    def routes(self, routed: RoutedTrips, zones: Array, ends: Array) -> None:
        """Warn of trips that are not driven. `zones` and `ends` are as in the method `zones`."""
        if local := int(routed.is_local.sum()):
            self.monitor.warn(
                f"{local:,} trip(s) start and end at the same vertex, and are not driven."
            )
        others = np.delete(routed.pairs, np.r_[routed.driven, np.flatnonzero(routed.is_local)])
        unrouted = ends[:, others]
        if (unrouted := unrouted[:, (unrouted >= 0).all(axis=0)]).size:
            blamed, rest = _zones_to_blame(unrouted, ends[:, routed.pairs[routed.driven]])
            share = f"{unrouted.shape[1] - rest:,}" if rest else "all"
            self.monitor.warn(
                f"{unrouted.shape[1]:,} trip(s) have no route, {share} of them from or to zone "
                f"{self.name_zones(zones[blamed])}. Check the roads there, and their directions."
            )

    def ending(self, flows: Flows, journeys: Journeys | None, locked: int, where: Array) -> None:
        """Report how the run ended. `locked` vehicles wait for each other on the roads `where`."""
        if journeys:
            counts = journeys.by_status()
            ends = ", ".join(f"{counts[name]:,} {name}" for name in STATUSES if counts[name])
            self.monitor.info(f"Of {len(journeys.statuses):,} trip(s), in the end: {ends}.")
            if counts["waiting"] > 0.01 * len(journeys.statuses):
                self.monitor.warn(
                    f"{counts['waiting']:,} trip(s) still wait to get on the road. No road's delay "
                    "holds that wait; the trips' own times do."
                )
        if locked:
            advice = "Lower the demand" if journeys else "Lower the density"
            self.monitor.warn(
                f"The run ends in a gridlock, which holds {locked:,} vehicle(s) for good. They "
                f"wait for each other in a circle, on {self.name_roads(where)}. {advice}, or add "
                "lanes there."
            )
        if not (flows.density > 0).any():
            self.monitor.warn(
                "No vehicle was on the roads in the measured time. Give a shorter WARM_UP, or "
                "check DEPARTURE_PERIOD, which counts from the warm-up's start."
            )


def _zones_to_blame(unrouted: Array, driven: Array) -> tuple[list[int], int]:
    """Return a few zones that explain most unrouted trips, and how many trips they leave over.

    The arguments hold the trips' two ends. Zones are chosen greedily, and a tie goes to the one
    with fewer driven trips.
    """
    zones: list[int] = []
    count = unrouted.max() + 1
    successes = np.bincount(driven.ravel(), minlength=count)[:count]
    while unrouted.size and len(zones) < _MOST_BLAMED:
        failures = np.bincount(unrouted.ravel(), minlength=count)
        zones.append(int(np.lexsort((successes, -failures))[0]))
        unrouted = unrouted[:, (unrouted != zones[-1]).all(axis=0)]
    return zones, unrouted.shape[1]
