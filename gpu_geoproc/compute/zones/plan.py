"""Runs the steps that lead from geometries to their zones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arguments.skipped import Naming
from .._arrays import (
    Array,
    as_sort_keys,
    bounds_of,
    from_sort_keys,
    is_run_start,
    sample_indices,
    thinned,
)
from .._edge_search import bundles, plan
from .._edge_search.paths import OPEN, Paths
from .._edge_search.shapes import IndexedShapes, IndexedTargets
from .._geometry.crossings import crossings_between
from .._geometry.overlaps import roughly
from .._geometry.polygons import geos_failure_explained
from ..geodesy import LONLAT, Frame, Metric
from ..wkb import Wkb
from .blocks import trace_borders
from .buried_edges import without_covered_edges, without_interior_edges
from .cells import OffMapError, fitted_to_cells, scale_at
from .covers import find_containing_rows, in_all_laps, polygon_index
from .faces import PolygonCover, polygons_of, require_nodable
from .sites import outer_edges
from .straight_borders import long_edges
from .zone_map import ZoneMap, ZoneMetric

DEFAULT_SHARE = 1e-3
_SHARE_OF_SPACING = 0.02
_SAME_SPOT_METRES = 0.2  # Features that are closer stand for one place, and set no tolerance.
_FINEST_SHARE, _COARSEST_SHARE = 1e-6, 0.05
_TIE_SHARE = 5e-14
# Edges that are within this share of the tolerance of each other count as one line.
_SAME_LINE_SHARE = 0.01
# Beyond a quarter of the way round, a circle on the globe is not convex.
_FARTHEST_RADII = 1.4
_FINEST_METRES = 0.01
_LAST_MERCATOR_LATITUDE = 89.9
_SEARCHES_PER_ZONE = 2000
_HOST_SECONDS = 1e-6  # The NumPy steps round a search take this long, which a GPU cannot save.
_PLANAR_COMPILED_SHARE = 0.25
_MOST_CROSSINGS = 100_000  # This many crossings take about two minutes and 2 GB.
# Short NumPy steps lie between the searches, so more threads queue for the GIL and get slower.
_MOST_THREADS = 4
_SAMPLED_FEATURES = 500


class ZoneBuilder:
    """Runs the steps of a zoning, for the tool and the Python function alike.

    Make one, call `erase` if there are polygons to leave out, and then call `build`. The distance
    and the tolerance are in the metric's units, and a tolerance of None asks for the default.
    """

    def __init__(
        self,
        paths: Paths,
        metric: Metric,
        frame: Frame | None,
        distance: float,
        tolerance: float | None,
        job: Job,
    ) -> None:
        self.zone_map = zone_map_for(metric, frame, distance, tolerance, paths)
        self._paths = paths
        self._job = job
        self._eraser: PolygonCover | None = None

    def erase(
        self, geometries: Wkb, reproject: Callable[[Paths], PolygonCover] | None = None
    ) -> None:
        """Leave these polygons out of all zones. Points and lines among them are ignored.

        If they are in another CRS, `reproject` must turn their rings into a cover on the zones'
        map.
        """
        paths = paths_of(geometries)
        if not len(paths.sizes):
            self._job.monitor.warn("There are no polygons to erase, so nothing is erased.")
            return
        if (paths.roles == OPEN).all():
            raise InputError("What is erased must be polygons. Buffer points or lines first.")
        rings = paths.rings()
        if reproject:
            self._eraser = reproject(rings)
        else:
            self._eraser, _ = cover_of(rings, self.zone_map.x_range, self._job)

    def build(self, zones: Array, named: Naming) -> tuple[Array, Array]:
        """Return each zone's polygon, and a mask of the zones that have a located feature.

        `zones` has each feature's zone number, or -1. Features and zones that get no area are
        reported, and `named` names a feature for that.
        """
        paths, monitor = self._paths, self._job.monitor
        count = int(zones.max(initial=-1)) + 1
        numbers = zones.clip(0).astype(np.int64)
        polygons = _zone_polygons(paths, numbers, count, self.zone_map, self._eraser, self._job)

        is_located = np.isin(np.arange(len(zones)), paths.rows)
        if lost := np.count_nonzero(~is_located & (zones >= 0)):
            monitor.warn(f"{lost:,} feature(s) have no location, and add no area.")
        is_placed = np.isin(np.arange(count), zones[is_located])
        if len(empty := np.flatnonzero(is_placed & shapely.is_empty(polygons))):
            first = named(np.flatnonzero(np.isin(zones, empty))[:1])
            causes = "erased or narrower" if self._eraser else "narrower"
            monitor.warn(
                f"{len(empty):,} zone(s) are empty, such as that of {first}. Their features lie on "
                f"or inside others, or their areas are {causes} than the tolerance. Their rows are "
                "kept."
            )
        return polygons, is_placed


def zone_map_for(
    metric: Metric, frame: Frame | None, distance: float, tolerance: float | None, paths: Paths
) -> ZoneMap:
    """Check the distance and the tolerance, and return the map with them.

    Without a tolerance, one is chosen from the distance and the spacing of the paths.
    """
    if not 0 < distance < np.inf:
        raise InputError(f"The distance of zones must be above 0, and it is {distance:g}.")
    farthest = np.inf if metric.is_planar else _FARTHEST_RADII * metric.surface.b
    if distance > farthest:
        raise InputError(
            f"Zones reach at most {farthest // 1e5 * 100:,.0f} km on the ground, and the distance "
            f"is {distance / 1000:,.0f} km. Check its units."
        )
    finest = max(_FINEST_SHARE * distance, 0 if metric.is_planar else _FINEST_METRES)
    if tolerance is None:
        spacing = _usual_spacing(paths, metric, frame or LONLAT) if len(paths.sizes) else np.inf
        tolerance = _default_tolerance(distance, spacing, finest, metric)
    if not tolerance >= finest * (1 - 1e-9):
        raise InputError(
            "The tolerance must be at least a millionth of the distance, and on the ground at "
            "least 1 cm. Give a larger one, in the distance's units, or leave it unset."
        )
    zone_metric = ZoneMetric(metric.kind, metric.ellipsoid, metric.unit, _TIE_SHARE * distance)
    return ZoneMap(
        zone_metric, frame or LONLAT, distance, min(tolerance, _COARSEST_SHARE * distance)
    )


def _default_tolerance(distance: float, spacing: float, finest: float, metric: Metric) -> float:
    if spacing * (metric.unit if metric.is_planar else 1) < _SAME_SPOT_METRES:
        spacing = np.inf
    if finest > _COARSEST_SHARE * spacing:
        raise InputError(
            f"The distance is {distance / spacing:,.0f} times the spacing of the features, which "
            "is too much to tell their zones apart. Give a smaller DISTANCE."
        )
    return max(min(DEFAULT_SHARE * distance, _SHARE_OF_SPACING * spacing), finest)


def paths_of(geometries: Wkb) -> Paths:
    """Return the geometries' paths, without those that have a coordinate that is not finite."""
    return Paths.of(geometries).finite()


def cover_of(
    rings: Paths, x_range: tuple[float, float] | None, job: Job
) -> tuple[PolygonCover, IndexedTargets]:
    """Return the rings as a cover whose labels are their rows, and the index that it searches."""
    shown, rows = in_all_laps(rings, x_range)
    areas = polygon_index(shown)
    lines = without_covered_edges(shown, job)
    return PolygonCover(
        lines, lambda points: np.append(rows, -1)[find_containing_rows(areas, points, job)]
    ), areas


def _zone_polygons(
    paths: Paths, zones: Array, count: int, zone_map: ZoneMap, eraser: PolygonCover | None, job: Job
) -> Array:
    """Return a polygonal Shapely geometry for each of `count` zones. `zones` has each row's."""
    metric = zone_map.metric
    order = np.argsort(zones, kind="stable")  # The lowest row is then of the lowest zone.
    paths, zones = replace(paths, rows=np.argsort(order)[paths.rows]).in_order(), zones[order]
    if not len(paths.sizes):
        raise InputError("There is nothing to make zones of. Give a geometry that is not empty.")
    searches = _SEARCHES_PER_ZONE * count + len(paths.points)
    plan.choose_backend(
        job,
        metric,
        searches,
        writing_seconds=_HOST_SECONDS * searches,
        most_threads=_MOST_THREADS,
        compiled_share=_PLANAR_COMPILED_SHARE if metric.is_planar else 1,
    )

    features, land = cover_of(paths.rings(), zone_map.x_range, job)
    for cover in filter(None, (features, eraser)):
        require_nodable(cover.rings)
    placement = plan.placement_for(metric, zone_map.frame)
    scale = scale_at(paths.points, zone_map)
    gap = _SAME_LINE_SHARE * zone_map.tolerance / scale
    exposed = without_interior_edges(paths, job)
    exposed = replace(exposed, rows=zones[exposed.rows], count=count).in_order()
    edges = outer_edges(exposed, gap, job)
    if not len(features.rings.sizes):
        _require_few_parts(edges, zone_map)
    shapes = IndexedShapes.of_paths(edges, metric, placement)
    if shapes.partly_lost:
        raise OffMapError
    sites = bundles.with_edge_tree(IndexedTargets.of(shapes, metric), searches)
    targets = [sites, land, *long_edges(edges, zone_map, placement, scale)]
    job.progress(0.05)

    for box, is_open in _boxes(paths.points, zone_map):
        with job.stage(0.05, 0.8):
            borders = trace_borders(zone_map, box, targets, job)
        if not (np.tile(borders.points, 2) == box)[:, is_open].any():
            break
    else:
        raise OffMapError
    cover = PolygonCover(
        features.rings, lambda points: np.append(zones, -1)[features.labels(points)]
    )
    with job.stage(0.8, 1), geos_failure_explained("The geometries cannot be given zones"):
        return polygons_of(borders, box, (cover, eraser), count, zone_map, job)


def _require_few_parts(lines: Paths, zone_map: ZoneMap) -> None:
    """Raise an `InputError` if the lines of different zones cross each other too often.

    Each crossing makes a part of a zone, unless a coarse tolerance swallows it.
    """
    if zone_map.tolerance > DEFAULT_SHARE * zone_map.distance * (1 + 1e-9):
        return
    edges, path = lines.straight_edges()
    most = _MOST_CROSSINGS + len(edges)
    if (crossings := crossings_between(edges, lines.rows[path], most)) > most:
        raise InputError(
            f"The lines cross each other about {roughly(crossings)} times, as GPS tracks along one "
            f"road do, and each crossing makes a part of a zone. The limit is {most:,}. Give a "
            "TOLERANCE that is wider than such a bundle, up to 5% of the distance, or fewer lines."
        )


def _boxes(points: Array, zone_map: ZoneMap) -> Iterator[tuple[Array, Array]]:
    """Yield ever larger boxes that should hold the zones.

    Each comes with a mask of its sides that no zone may reach, since the zone would be cut off
    there.
    """
    frame = zone_map.frame
    margin = zone_map.distance + 2 * zone_map.tolerance
    bounds = np.array(bounds_of(points))
    outwards = np.array([-1, -1, 1, 1])
    if zone_map.metric.is_planar:
        if zone_map.tolerance < 1e-12 * np.abs(bounds).max():
            raise InputError(
                "The tolerance is finer than these coordinates can hold. Give a larger distance "
                "or tolerance."
            )
        yield fitted_to_cells(bounds + margin * outwards, zone_map), np.zeros(4, bool)
    elif frame.x_range:
        west, east = frame.x_range
        poles = frame.from_lonlat(np.array([[0, -90.0], [0, 90]]))[:, 1]
        if is_endless := not (np.abs(poles) < east - west).all():
            poles = frame.from_lonlat(np.array([[0, -1], [0, 1]]) * _LAST_MERCATOR_LATITUDE)[:, 1]
        yield np.array([west, poles[0], east, poles[1]]), np.array([False, is_endless] * 2)
    else:
        some = thinned(points, 100)
        scales = frame.metres_per_unit(some, 1e-6 * max(np.abs(bounds).max(), 1))
        scales = np.linalg.svd(scales[np.isfinite(scales).all(axis=(1, 2))], compute_uv=False)
        if not scales.size:
            return
        for growth in (1.5, 6, 24):
            yield bounds + growth * margin / scales.min() * outwards, np.ones(4, bool)


def _usual_spacing(paths: Paths, metric: Metric, frame: Frame) -> float:
    """Return the median distance from a feature to the next, or its own size if that is more.

    The default tolerance must be small against it. It is in the metric's units, and infinite if
    there are not two places.
    """
    from scipy.spatial import cKDTree

    starts = paths.offsets[:-1][is_run_start(paths.rows)]
    low, high = (extreme.reduceat(paths.points, starts) for extreme in (np.minimum, np.maximum))
    middles, firsts = np.unique(as_sort_keys((low + high) / 2), return_index=True)
    some = sample_indices(len(middles), _SAMPLED_FEATURES)
    places = [from_sort_keys(middles), low[firsts[some]], high[firsts[some]]]
    if not metric.is_planar:
        places = [metric.surface.a * metric.embed(*frame.to_lonlat(each).T) for each in places]
    centres, corners, opposite = (np.nan_to_num(each) for each in places)
    tree = cKDTree(centres, balanced_tree=False, compact_nodes=False)
    steps = tree.query(centres[some], [2])[0][:, 0]
    return float(np.median(np.maximum(steps, np.linalg.norm(opposite - corners, axis=1))))
