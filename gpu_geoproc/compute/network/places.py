"""Joins places to the nearest point of the nearest road."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .. import wkb
from .._arrays import Array, dots, offsets_of, owners_of, ranges, squares, weighted_slices
from .._edge_search.matches import InputBatch, Matches, ProximitySearch
from .._edge_search.paths import OPEN, Paths
from .._edge_search.placement import Placement
from .._edge_search.shapes import IndexedShapes, IndexedTargets
from ..geodesy import PLANAR
from .local_plane import LocalPlane
from .parts import NetworkParts
from .streets import Streets

NO_LOCATION, TOO_FAR = -1, -2
_FAR_METRES = 1000
_ELSEWHERE_METRES = 50_000
# A far place joins a small part that is this many times nearer, which is then a real island.
_ISLAND_RATIO = 4
_MOST_EDGES_IN_TARGET = 32
_EDGES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Places:
    """Where some places join the roads."""

    pieces: Array
    """The streets' piece for each, or `NO_LOCATION` or `TOO_FAR`."""
    positions: Array
    """How far along all the roads each joins, as in `RoadVertices.run`."""
    snaps: Array
    """The metres from each place to its road, or NaN without a location."""
    is_outside: Array
    """Which places join from far beyond the roads' extent, with no `MAX_SNAP` to allow that."""

    def __len__(self) -> int:
        return len(self.pieces)

    def require_inside(self) -> None:
        """Refuse places that would be taken for the nearest to all along the network's edge."""
        if count := int(self.is_outside.sum()):
            raise InputError(
                f"{count:,} of the {len(self):,} facilities or targets lie beyond the roads' "
                f"extent, up to {self.snaps[self.is_outside].max():,.0f} m from a road, and would "
                "count as standing on it. Set MAX_SNAP: a short one leaves them out, and a long "
                "one joins them."
            )


class RoadSnapper:
    """Finds where places join the streets. None joins from beyond `most` metres, or else 50 km."""

    def __init__(self, streets: Streets, parts: NetworkParts, most: float | None, job: Job) -> None:
        self._streets, self._parts = streets, parts
        self._most = most
        self._job = job
        self._main = _PieceSearch(streets, np.flatnonzero(~parts.is_scrap), job)

    @cached_property
    def _small(self) -> _PieceSearch:
        return _PieceSearch(self._streets, np.flatnonzero(self._parts.is_in_small_part), self._job)

    def join(self, located: Array, noun: str) -> Places:
        """Join points in the metric's coordinates, and report those that are missing or far."""
        count = len(located)
        columns = np.full(count, NO_LOCATION), np.zeros(count), np.full(count, np.nan)
        found = Places(*columns, np.zeros(count, bool))
        rows = np.flatnonzero(np.isfinite(located).all(axis=1))
        if not len(rows):
            raise InputError(
                f"No {noun} has a location in the roads' CRS. Check their geometries and both CRSs."
            )
        for column, values in zip(columns, self._main.nearest(located[rows]), strict=True):
            column[rows] = values
        far = np.flatnonzero(found.snaps > _FAR_METRES)
        if len(far) and self._parts.is_in_small_part.any():
            others = self._small.nearest(located[far])
            is_islander = _ISLAND_RATIO * others[2] < found.snaps[far]
            for column, values in zip(columns, others, strict=True):
                column[far[is_islander]] = values[is_islander]
        most = _ELSEWHERE_METRES if self._most is None else self._most
        found.pieces[found.snaps > most + 1e-6] = TOO_FAR
        if self._most is None and len(far):
            vertices = self._streets.vertices.located
            is_off = (located < vertices.min(axis=0)) | (located > vertices.max(axis=0))
            is_far = (found.snaps > _FAR_METRES) & (found.pieces >= 0)
            found.is_outside[:] = is_far & is_off.any(axis=1)
        self._report(found, noun)
        return found

    def _report(self, found: Places, noun: str) -> None:
        monitor, snaps = self._job.monitor, found.snaps
        if self._most is None and (least := np.nanmin(snaps)) > _ELSEWHERE_METRES:
            raise InputError(
                f"Every {noun} is {least / 1000:,.0f} km or more from the roads. Check both CRSs. "
                "If they are right, set MAX_SNAP."
            )
        monitor.info(
            f"The median {noun} lies {np.nanmedian(snaps):,.0f} m from a road, and the farthest "
            f"{np.nanmax(snaps):,.0f} m."
        )
        for count, what in (
            ((found.pieces == NO_LOCATION).sum(), "have no location, and get no route."),
            ((found.pieces == TOO_FAR).sum(), "are too far from a road, and get no route."),
            (
                (snaps[found.pieces >= 0] > _FAR_METRES).sum(),
                f"are over {_FAR_METRES:,} m from the road that they join. That distance is "
                "reported, and not added. MAX_SNAP leaves them out.",
            ),
        ):
            if count:
                monitor.warn(f"{count:,} {noun} feature(s) {what}")


class _PieceSearch:
    """Finds the nearest point on some of a streets' pieces."""

    def __init__(self, streets: Streets, pieces: Array, job: Job) -> None:
        self._vertices = vertices = streets.vertices
        # Long pieces are searched in stretches, whose edges are few enough to measure them all.
        firsts, lasts = streets.pieces[:, pieces]
        counts = -(-(lasts - firsts) // _MOST_EDGES_IN_TARGET)
        owners = owners_of(counts)
        self._pieces = pieces[owners]
        self._firsts = firsts[owners] + _MOST_EDGES_IN_TARGET * ranges(0 * counts, counts)
        self._edges = np.minimum(lasts[owners] - self._firsts, _MOST_EDGES_IN_TARGET)

        self._plane = LocalPlane.under(streets)
        metric = PLANAR if self._plane else streets.metric
        points = self._plane.of(vertices.in_metres) if self._plane else vertices.located
        rows = np.arange(len(owners))
        points = points.take(ranges(self._firsts, self._edges + 1), 0)
        paths = Paths(points, self._edges + 1, rows, np.full(len(rows), OPEN), len(rows))
        placement = Placement(lap=0 if metric.is_planar else 360, unit=metric.unit)
        targets = IndexedTargets.of(IndexedShapes.of_paths(paths, metric, placement), metric)
        self._search = ProximitySearch(targets, job, placement)
        self._metric = streets.metric

    def nearest(self, located: Array) -> tuple[Array, Array, Array]:
        """Return each point's piece, its position along the roads, and its metres from there."""
        places = self._vertices.embedded(located)
        batch = InputBatch(wkb.from_points(self._plane.of(places) if self._plane else located))
        found = Matches.join([part for _, part in self._search.matches([batch], len(located), 1)])
        # Where the search is true on the ground, its own foot says best which edge is meant.
        feet = places if self._plane else self._vertices.embedded(found.ends)
        positions, snaps = np.empty((2, len(located)))
        for rows in weighted_slices(self._edges[found.targets], _EDGES_AT_ONCE):
            positions[rows], snaps[rows] = self._projected(feet[rows], found.targets[rows])
        if not self._plane:
            snaps = found.distances * (self._metric.unit if self._metric.is_planar else 1)
        return self._pieces[found.targets], positions, snaps

    def _projected(self, points: Array, stretches: Array) -> tuple[Array, Array]:
        """Return the position on each stretch that is nearest to its point, and the distance."""
        vertices, counts = self._vertices, self._edges[stretches]
        edges = ranges(self._firsts[stretches], counts)
        starts = vertices.in_metres.take(edges, 0)
        steps = vertices.in_metres.take(edges + 1, 0) - starts
        away = points.repeat(counts, axis=0) - starts
        shares = (dots(away, steps) / np.maximum(squares(steps), 1e-300)).clip(0, 1)
        apart = squares(away - shares[:, None] * steps)
        offsets = offsets_of(counts)[:-1]
        least = np.minimum.reduceat(apart, offsets)
        ties = np.flatnonzero(apart == least.repeat(counts))
        best = ties[np.searchsorted(ties, offsets)]
        low, high, share = vertices.run[edges[best]], vertices.run[edges[best] + 1], shares[best]
        return np.where(share == 1, high, low + share * (high - low)), np.sqrt(least)
