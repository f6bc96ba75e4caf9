"""Service areas: the roads within each band of costs, and the ground that those roads serve.

A place belongs to the band of its nearest road, if that is within the width. This is decided on a
lattice. Any road out of reach that still lies in a polygon, as under a bridge, is then cut out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from typing import Literal

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.job import Job
from .. import wkb
from .._arrays import Array, dots, norms, owners_of, ranges, squares
from .._edge_search.paths import Paths, as_multilines
from .._geometry.polygons import collect, polygon_parts
from .graph import RoutingGraph
from .lattice import RoadLattice
from .lines import stretches
from .local_plane import LocalPlane
from .outlines import trace
from .places import Places
from .reach import SLIVER_METRES, Reach, ReachSearch
from .roads import RoadNetwork
from .streets import Streets

Merge = Literal["each", "merged", "nearest"]
MERGES: tuple[Merge, ...] = ("each", "merged", "nearest")
_MOST_BANDS = 100
_STEPS_IN_WIDTH, _STEPS_IN_BAND = 5, 4
_CUT_METRES = 0.1  # A road that is out of reach is cut out with this much on either side.
_FARTHEST_SCALE = 1.25


@dataclass(frozen=True)
class AreaRows:
    """A row for each band of one or more facilities. A facility of -1 stands for all."""

    facilities: Array
    bands: Array
    polygons: Array | None
    """Multipolygons in the metric's coordinates."""
    lines: wkb.Wkb | None
    """Multilines on the roads' own map."""


def checked_costs(costs: Array, width: float) -> Array:
    """Return the distinct costs in order, or refuse them or the width."""
    if not len(costs) or not ((costs > 0) & (costs < np.inf)).all():
        raise InputError("COSTS must be one or more numbers above 0, such as 5, 10, 15.")
    if len(costs := np.unique(costs)) > _MOST_BANDS:
        raise InputError(f"COSTS has {len(costs):,} numbers. Give at most {_MOST_BANDS}.")
    if not 1 <= width <= 100_000:
        raise InputError(f"WIDTH is {width:g} m. Give from 1 to 100,000.")
    return costs


class ServiceAreaBuilder:
    """Finds the bands round some facilities. `costs` are in metres or minutes, and ascend."""

    def __init__(
        self,
        roads: RoadNetwork,
        facilities: Places,
        costs: Array,
        is_fastest: bool,
        is_inbound: bool,
    ) -> None:
        facilities.require_inside()
        self._roads, self._facilities = roads, facilities
        self._streets = streets = roads.streets
        self._bands = len(costs)
        graph = RoutingGraph(streets, [facilities], is_fastest, has_both=False)
        self._search = ReachSearch(graph, costs, is_inbound)
        usual_speed = np.median(streets.speeds.max(axis=0)) / 0.06 if is_fastest else 1
        self._narrowest_band = float(np.diff(costs, prepend=0).min() * usual_speed)

    def rows(
        self, merge: Merge, width: float | None, has_lines: bool, job: Job
    ) -> Iterator[AreaRows]:
        """Yield the rows. Without a `width` in metres, they have no polygons."""
        nearest, count = self._search.of_nearest(), len(self._facilities)
        ground = None
        if width and len(nearest.lows):
            with job.stage(0, 0.3):
                ground = _Ground(self._roads, nearest, width, self._narrowest_band, job)
        groups: Iterator[tuple[Reach, Array]]
        if merge == "each":
            groups = ((reach, np.array([n])) for n, reach in enumerate(self._search.of_each()))
        else:
            groups = iter([(nearest, np.arange(count) if merge == "nearest" else np.array([-1]))])
        # GEOS trims one facility's polygons, without the GIL, while the next one's are traced.
        pending: deque[tuple[AreaRows, Future[Array] | None]] = deque()
        with job.stage(0.3, 1), ThreadPoolExecutor(job.threads, "gpu_geoproc-areas") as pool:
            for reach, facilities in groups:
                job.progress(facilities[0] / count)
                labels = reach.bands + (self._bands * reach.facilities if merge == "nearest" else 0)
                size = self._bands * len(facilities)
                rows = AreaRows(
                    facilities.repeat(self._bands),
                    np.tile(np.arange(self._bands), len(facilities)),
                    np.full(size, shapely.MultiPolygon()) if width else None,
                    self._lines(reach, labels, size) if has_lines else None,
                )
                trimming = None
                if ground and len(labels):
                    outlines = ground.outlines(reach, labels)
                    trimming = pool.submit(ground.polygons, *outlines, reach, size, self._bands)
                pending.append((rows, trimming))
                if len(pending) > job.threads:
                    yield _finished(*pending.popleft())
            yield from starmap(_finished, pending)

    def _lines(self, reach: Reach, labels: Array, count: int) -> wkb.Wkb:
        order = np.argsort(labels, kind="stable")
        points = self._streets.vertices.points
        paths = _paths_between(self._streets, reach.lows[order], reach.highs[order], points)
        return as_multilines(replace(paths, rows=labels[order], count=count))


def _finished(rows: AreaRows, trimming: Future[Array] | None) -> AreaRows:
    return replace(rows, polygons=trimming.result()) if trimming else rows


def _pieces_at(streets: Streets, lows: Array, highs: Array) -> Array:
    return np.searchsorted(streets.every_start, (lows + highs) / 2, "right") - 1


def _paths_between(streets: Streets, lows: Array, highs: Array, points: Array) -> Paths:
    ends = streets.every_piece[:, _pieces_at(streets, lows, highs)]
    return stretches(streets.vertices, ends, np.stack([lows, highs]), points)


class _Ground:
    """Turns stretches of road into polygons. `widest` has all that any facility reaches."""

    def __init__(
        self, roads: RoadNetwork, widest: Reach, width: float, band: float, job: Job
    ) -> None:
        self._streets = streets = roads.streets
        self._width, self._job = width, job
        vertices, metric = streets.vertices, streets.metric
        reached = _paths_between(streets, widest.lows, widest.highs, vertices.in_metres)
        self._plane = plane = None if metric.is_planar else LocalPlane.near(reached.points, metric)
        points, self._located, stretch = vertices.in_metres, vertices.located, 1.0
        if plane:
            points, reached = plane.of(points), replace(reached, points=plane.of(reached.points))
            self._located = plane.unwrapped(vertices.located)
            stretch = float(plane.scales(reached.points).max())
            if stretch > _FARTHEST_SCALE:
                raise InputError(
                    "The service areas span more than a continent. Draw those of a few facilities "
                    "at a time, or ask only for the lines."
                )
        self._metres_in_unit = metric.unit if metric.is_planar else np.radians(metric.surface.a)

        # Places pass over scraps and closed roads, so the ground beside those does too.
        in_reach = streets.every_piece[0, _pieces_at(streets, widest.lows, widest.highs)]
        is_serving = ~roads.parts.is_scrap | np.isin(streets.pieces[0], in_reach)
        firsts, lasts = streets.pieces[:, is_serving]
        starts = ranges(firsts, lasts - firsts)
        edges = np.stack([points.take(starts, 0), points.take(starts + 1, 0)], axis=1)
        step = min(width / _STEPS_IN_WIDTH, band / _STEPS_IN_BAND)
        positions = vertices.run[np.stack([starts, starts + 1])]
        self._lattice = lattice = RoadLattice(edges, positions, reached, stretch * width, step, job)
        self._distances = norms(lattice.points - lattice.feet)
        if plane:
            self._distances /= plane.scales(lattice.points)
        self._labels = np.full(len(lattice.points) + 1, -1, np.int64)
        self._stretch_of = np.full(len(lattice.points) + 1, -1, np.int64)
        firsts, lasts = streets.every_piece
        starts = ranges(firsts, lasts - firsts)
        a, b = self._located.take(starts, 0), self._located.take(starts + 1, 0)
        offsets = np.cumsum(lasts - firsts) - (lasts - firsts)
        self._lows = np.minimum.reduceat(np.minimum(a, b), offsets).T.copy()
        self._highs = np.maximum.reduceat(np.maximum(a, b), offsets).T.copy()

    def outlines(self, reach: Reach, labels: Array) -> tuple[Array, Array]:
        """Return the polygons on the plane with their labels, given those of the stretches."""
        lattice = self._lattice
        firsts, stops = np.searchsorted(lattice.positions, [reach.lows, reach.highs])
        firsts[1:] = np.maximum(firsts[1:], stops[:-1])
        served = ranges(firsts, (stops - firsts).clip(0))
        self._stretch_of[served] = owners_of((stops - firsts).clip(0))
        members = served[self._distances[served] <= self._width]
        self._labels[members] = labels[self._stretch_of[members]]
        parts, rows = trace(lattice, self._labels, members, partial(self._crossing, reach, labels))
        self._labels[members] = self._stretch_of[served] = -1

        return parts, rows

    def polygons(self, parts: Array, rows: Array, reach: Reach, count: int, bands: int) -> Array:
        """Trim what `outlines` gave, and return a multipolygon for each of `count` labels."""
        parts = shapely.transform(parts, self._to_located)
        for band in range(bands):
            is_own = rows % bands == band
            parts[is_own] = self._without_roads(parts[is_own], reach[reach.bands <= band])
        if self._plane and len(parts) and np.abs(shapely.total_bounds(parts)[::2]).max() > 180:
            parts, rows = _cut_at_antimeridian(parts), rows.repeat(3)
        parts, within = polygon_parts(parts)
        order = np.argsort(rows[within], kind="stable")
        return collect(parts[order], rows[within][order], count)

    def _to_located(self, points: Array) -> Array:
        return self._plane.located(points) if self._plane else points / self._streets.metric.unit

    def _crossing(self, reach: Reach, labels: Array, inner: Array, outer: Array) -> Array:
        """Return the share of the way from each labelled point to where its label ends."""
        lattice, distances = self._lattice, self._distances
        is_known = outer < len(distances)
        outer = np.where(is_known, outer, inner)
        own, other = self._stretch_of[inner], self._stretch_of[outer]
        here, there = lattice.positions[inner], lattice.positions[outer]
        step = lattice.points[outer] - lattice.points[inner]
        near, far = (lattice.feet[each] - lattice.points[inner] for each in (inner, outer))
        with np.errstate(divide="ignore", invalid="ignore"):
            at_width = (self._width - distances[inner]) / (distances[outer] - distances[inner])
            at_cut = (np.where(there > here, reach.highs[own], reach.lows[own]) - here) / (
                there - here
            )
            midway = (squares(far) - squares(near)) / (2 * dots(step, far - near))
        # Feet that are as far apart as their positions lie on one road, where the cut is known.
        is_along = np.abs(there - here) <= 1.5 * norms(far - near) + 1e-3
        is_along &= np.abs(there - here) <= 1.5 * lattice.step
        at_label = np.nan_to_num(np.where(is_along, at_cut, midway), nan=0.5)
        has_label_too = (other >= 0) & (labels[other] == labels[own])
        shares = np.minimum(
            np.where(distances[outer] > self._width, at_width, 1),
            np.where(has_label_too, 1, at_label),
        )
        return np.where(is_known, shares, 0.5)

    def _without_roads(self, polygons: Array, reach: Reach) -> Array:
        """Cut out of the polygons every stretch of road that is not in `reach`."""
        if not len(polygons):
            return polygons
        streets = self._streets
        own = _pieces_at(streets, reach.lows, reach.highs)
        near = self._pieces_near(polygons)
        is_near = np.isin(own, near)
        pieces, (firsts, lasts) = np.append(near, own[is_near]), streets.every_piece[:, near]
        lows = np.append(streets.vertices.run[firsts], reach.highs[is_near])
        highs = np.append(streets.vertices.run[lasts], reach.lows[is_near])
        lows, highs = (each[np.lexsort((each, pieces))] for each in (lows, highs))
        is_gap = highs - lows > 3 * SLIVER_METRES
        paths = _paths_between(streets, lows[is_gap], highs[is_gap], self._located)
        if not paths.count:
            return polygons
        lines = shapely.linestrings(paths.points, indices=owners_of(paths.sizes))
        found, crossing = shapely.STRtree(lines).query(polygons, "intersects")
        half = _CUT_METRES / self._metres_in_unit
        polygons = polygons.copy()
        for row in np.unique(found):
            self._job.check_cancelled()
            # GEOS buffers many lines faster one at a time than as one geometry.
            roads = shapely.line_merge(shapely.multilinestrings(lines[crossing[found == row]]))
            cuts = shapely.buffer(
                shapely.get_parts(roads), half, cap_style="square", join_style="bevel"
            )
            polygons[row] = shapely.difference(polygons[row], shapely.union_all(cuts))
        return polygons

    def _pieces_near(self, polygons: Array) -> Array:
        """Return the pieces whose boxes meet that of all the polygons."""
        west, south, east, north = shapely.total_bounds(polygons)
        (left, bottom), (right, top) = self._lows, self._highs
        return np.flatnonzero((right >= west) & (left <= east) & (top >= south) & (bottom <= north))


def _cut_at_antimeridian(polygons: Array) -> Array:
    """Return three shapes for each: its parts in three laps of longitude, all moved to the one."""
    world = shapely.box(-180, -90, 180, 90)
    laps = [shapely.transform(polygons, partial(np.add, [shift, 0])) for shift in (-360, 0, 360)]
    return shapely.intersection(np.column_stack(laps).ravel(), world)
