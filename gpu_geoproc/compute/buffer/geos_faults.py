"""Finds the planar buffers that GEOS's rules get wrong, and draws them again.

GEOS's offset curve cuts inner corners, and it simplifies ("thins") each side of a line on its own.
That can leave a hole near the feature, or ground near the edge of a shrunken polygon. It also loses
the lobes of rings that cross themselves. The kernel draws the same curve, so its results are
checked here too.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from .._arrays import Array, as_sort_keys, is_run_start
from .._geometry.polygons import (
    are_hairlines,
    as_multipolygon,
    bands_between,
    curves_of,
    have_holes,
    polygon_parts,
    simple_paths,
    union_rows,
)
from . import geos_buffers, scribbles, sweep
from .overlays import Overlays
from .pieces import Options
from .tangles import THINNED_SHARE

# Where a buffer may be wrong: nowhere; inside (its holes, or the ground that an inward buffer
# leaves); or on its outer edge too.
_NO_RISK, _INSIDE, _ANYWHERE = range(3)
# The smallest error that counts, as a share of the distance. GEOS leaves out steps of half as much.
_LEAST_FAULT = 2e-4
_COLLECTION = shapely.GeometryType.GEOMETRYCOLLECTION


def corrected_buffers(
    shapes: Array, distances: Array, is_invalid: Array, buffers: Array, options: Options
) -> Array:
    """Return the two-sided buffers with their faults corrected.

    A buffer that has no fault is returned as the very same object.
    """
    has_holes = have_holes(buffers)
    options = replace(options, side="both")
    risks = _risks(shapes, distances, buffers, has_holes, options)
    is_invalid = is_invalid & (shapely.get_dimensions(shapes) == 2)
    risks[is_invalid] = np.where(distances[is_invalid] > 0, _ANYWHERE, _NO_RISK)
    buffers = buffers.copy()
    if len(rows := np.flatnonzero(risks)):
        buffers[rows], is_doubtful = _fill_false_holes(
            shapes[rows], distances[rows], buffers[rows], risks[rows], options
        )
        rows = rows[is_doubtful]
    if len(rows):
        rows = rows[_are_wrong(shapes[rows], distances[rows], buffers[rows], options)]
        buffers[rows] = _swept_buffers(shapes[rows], distances[rows], options)
    # Now and then GEOS leaves one hole inside another.
    rows = np.flatnonzero(has_holes & (distances > 0))
    rows = rows[~shapely.is_valid(buffers[rows])]
    buffers[rows] = _swept_buffers(shapes[rows], distances[rows], options)
    # No ring shows that a lobe is missing from a shrunken polygon, so those are all mended.
    if len(rows := np.flatnonzero(is_invalid & (distances <= 0))):
        buffers[rows] = _buffers_of_mended(shapes[rows], distances[rows], options)
    return buffers


def _buffers_of_mended(shapes: Array, distances: Array, options: Options) -> Array:
    """Return the inward buffers of invalid polygons, which are mended first.

    Scribbles would take too long to mend, so they are swept as they are.
    """
    parts, rows = polygon_parts(shapes)
    is_scribble = scribbles.find_scribbles(parts, rows, distances == 0)
    areas, _ = sweep.mended_areas(parts[~is_scribble], rows[~is_scribble], len(shapes))
    buffers = geos_buffers.buffers(areas, distances, options, Overlays())
    buffers = corrected_buffers(areas, distances, np.zeros(len(areas), bool), buffers, options)
    rows = np.unique(rows[is_scribble])
    buffers[rows] = _swept_buffers(shapes[rows], distances[rows], options)
    return buffers


def _swept_buffers(shapes: Array, distances: Array, options: Options) -> Array:
    """Return buffers that are drawn by the sweep, which has none of GEOS's faults.

    GEOS does the overlays on every back end, so that they all give the same vertices.
    """
    return sweep.on_plane(shapes, distances, options, Overlays())


def _risks(
    shapes: Array, distances: Array, buffers: Array, has_holes: Array, options: Options
) -> Array:
    """Return where each buffer could be wrong, as `_NO_RISK`, `_INSIDE` or `_ANYWHERE`.

    Few are at risk, and this costs far less than measuring them all.
    """
    dimensions = shapely.get_dimensions(shapes)
    is_single = shapely.get_num_geometries(shapes) == 1
    has_ground = (distances < 0) & ~shapely.is_empty(buffers)
    has_inside = np.where(distances > 0, has_holes, has_ground)
    may_loop = (dimensions == 1) & (shapely.is_closed(shapes) | ~is_single)
    may_loop |= shapely.get_type_id(shapes) == _COLLECTION

    plain = np.flatnonzero(has_ground & is_single & ~may_loop & (options.join == "round"))
    has_inside[plain] = ~_are_risk_free(shapes[plain], -distances[plain], options)

    risks = np.full(len(shapes), _NO_RISK)
    rows = np.flatnonzero((dimensions > 0) & (has_inside | (may_loop & (distances > 0))))
    np.maximum.at(risks, *_path_risks(shapes, rows, distances, options))
    risks[(risks == _INSIDE) & ~has_inside] = _NO_RISK
    return risks


def _are_risk_free(polygons: Array, reach: Array, options: Options) -> Array:
    """Return a mask of most of the polygons in which `_path_risks` would find nothing.

    It is quicker, since it does not copy out their rings.
    """
    points, owners = shapely.get_coordinates(polygons, return_index=True)
    steps, owners = np.abs(np.diff(as_sort_keys(points))), owners[1:]
    is_roomy = 2 * shapely.area(polygons) > reach * shapely.length(polygons)
    is_roomy[owners[steps < _short_edges(reach, options)[owners]]] = False
    return is_roomy


def _short_edges(reach: Array, options: Options) -> Array:
    """Return the length below which an edge may cause a fault, for each buffer distance.

    What a cut corner takes away is covered by the round parts nearby, unless thinning has moved
    them. Without round parts, the strips of the corner's own edges must be long enough to cover it.
    """
    return reach if _has_cut_corners(options) else THINNED_SHARE * reach


def _path_risks(
    shapes: Array, rows: Array, distances: Array, options: Options
) -> tuple[Array, Array]:
    """Return the row and the risk of each line and ring of these rows.

    `risk_of` in outlines.cu is its twin in the kernel.
    """
    paths, owners, polygon = simple_paths(shapes[rows])
    rows = rows[owners]
    count = len(paths)
    curves = curves_of(paths)
    reach = np.abs(distances[rows])
    grows = distances[rows] > 0
    line_count = count - len(polygon)
    points, edges = as_sort_keys(curves.points), curves.edges
    edges = edges[points[edges] != points[edges + 1]]
    path = curves.owners[edges]
    counts = np.bincount(path, minlength=count)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = points[edges + 1] - points[edges]
        away = points[edges] - points[curves.offsets[path]]
        lengths = np.abs(steps)
        twice_areas = np.abs(np.bincount(path, (away.conj() * steps).imag, count))
        bands = reach * np.bincount(path, lengths, count)

    risks = np.full(count, _NO_RISK)
    risks[path[lengths < _short_edges(reach, options)[path]]] = _INSIDE
    if options.join == "mitre":
        # GEOS bevels where a path turns straight back. The kernel leaves those paths to it.
        following, firsts = np.arange(len(path)) + 1, np.cumsum(counts) - counts
        following[(firsts + counts - 1)[counts > 0]] = firsts[counts > 0]
        risks[path[np.abs(np.angle(steps[following] * steps.conj())) > np.pi - 1e-6]] = _INSIDE
    # An inward curve turns inside out round a place that is within the distance of every edge. The
    # triangles from there to the edges then cover the ring.
    goes_inward = np.zeros(count, bool)
    goes_inward[line_count:] = is_run_start(polygon) != grows[line_count:]
    risks[goes_inward & (twice_areas <= bands)] = _INSIDE
    # The inward curve of a closed line does the same, and then cancels the outer curve. A narrow
    # loop may get only the outer curve, which is not enough if one of its lobes runs the other way.
    is_loop = grows & shapely.is_closed(paths) & (counts > 2) & (np.arange(count) < line_count)
    risks[is_loop & (twice_areas <= 2 * bands)] = _ANYWHERE
    return rows, risks


def _has_cut_corners(options: Options) -> bool:
    """Return whether the style itself leaves out some ground that is within the distance."""
    is_blunt = options.join == "bevel" or (options.join == "mitre" and options.mitre_limit < 1)
    return is_blunt or options.cap == "flat"


def _reached_shares(distances: Array, options: Options) -> Array:
    """Return the share of each distance that a buffer surely reaches between its vertices.

    GEOS's step round a corner may be 1.5 times its step round a circle.
    """
    segments = options.geos_segments(distances, np.ones(len(distances), bool))
    return np.cos(1.5 * np.pi / 4 / segments) - _LEAST_FAULT


def _fill_false_holes(
    shapes: Array, distances: Array, buffers: Array, risks: Array, options: Options
) -> tuple[Array, Array]:
    """Fill the holes that are plainly false, and return the buffers and a mask of the doubtful."""
    paths, path_rows, _ = simple_paths(shapes)
    order = np.argsort(path_rows, kind="stable")
    order = order[shapely.get_dimensions(paths[order]) == 1]
    paths, path_rows = paths[order], path_rows[order]
    edges = np.full(len(shapes), None)
    if len(paths):
        shapely.multilinestrings(paths, indices=path_rows, out=edges)
    shapely.prepare(edges)

    parts, owners = polygon_parts(buffers)
    rings, part = shapely.get_rings(parts, return_index=True)
    rows = owners[part]
    is_shell = is_run_start(part)
    grows, reach = distances[rows] > 0, np.abs(distances[rows])
    is_outer = is_shell & grows
    # Thinning dents the outer edge a little, as it does in QGIS.
    shares = _reached_shares(distances, options)[rows] - np.where(is_outer, THINNED_SHARE, 0)
    is_near = ~is_outer | (risks[rows] == _ANYWHERE)
    is_near[is_near] = shapely.dwithin(
        edges[rows[is_near]], rings[is_near], (shares * reach)[is_near]
    )

    west, south, east, north = shapely.bounds(rings).T
    spare = reach - np.hypot(east - west, north - south)
    false = np.flatnonzero(is_near & grows & ~is_shell & (spare > 0))
    false = false[shapely.dwithin(edges[rows[false]], rings[false], spare[false])]
    if len(false) and not _has_cut_corners(options):
        is_near[false] = False
        filled = np.unique(rows[false])
        pieces = _made_valid(np.append(buffers[filled], shapely.polygons(rings[false])))
        buffers[filled] = union_rows(pieces, np.append(filled, rows[false]), len(buffers))[filled]

    is_doubtful = np.zeros(len(shapes), bool)
    is_doubtful[rows[is_near]] = True
    # A path that no ring comes near is wholly inside the buffer, or wholly outside.
    asked = np.flatnonzero(risks[path_rows] == _ANYWHERE)
    starts, rows = shapely.get_point(paths[asked], 0), path_rows[asked]
    is_doubtful[rows[~shapely.intersects(buffers[rows], starts)]] = True
    return buffers, is_doubtful


def _are_wrong(shapes: Array, distances: Array, buffers: Array, options: Options) -> Array:
    """Return which of these buffers, that come too near to their features, are really wrong.

    Coming nearer than the distance is a fault, unless the style cuts corners or the polygons of a
    collection overlap. Those cases are compared with a swept buffer.
    """
    is_wrong = np.ones(len(shapes), bool)
    rows = np.flatnonzero(_has_cut_corners(options) | (shapely.get_type_id(shapes) == _COLLECTION))
    cores = _swept_buffers(
        shapes[rows], (distances * _reached_shares(distances, options))[rows], options
    )
    beyond = bands_between(cores, _made_valid(buffers[rows]), distances[rows] > 0)
    parts, owners = polygon_parts(beyond)
    is_wrong[rows] = np.isin(np.arange(len(rows)), owners[~are_hairlines(parts)])
    return is_wrong


def _made_valid(polygons: Array) -> Array:
    """Make the polygons valid in place, and return them.

    GEOS makes an invalid buffer now and then, on which an overlay would fail.
    """
    for row in np.flatnonzero(~shapely.is_valid(polygons)):
        polygons[row] = as_multipolygon(shapely.make_valid(polygons[row]))
    return polygons
