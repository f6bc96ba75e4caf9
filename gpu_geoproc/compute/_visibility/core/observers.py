"""Observers as callers give them, and as viewpoints: the records that all solvers work from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ..._arguments.records import filled
from ..._arrays import Array, as_columns, paired
from ..._raster.ground import Ground, Viewpoints
from ...geodesy import sincos_degrees
from ...grid import Window
from ..terrain.dem import Terrain

# These fields must match `Viewpoint` in _raster/ground.cuh, which explains them, in name and order.
_REAL_FIELDS = """row column elevation target_height curvature min_distance max_distance
    azimuth_start azimuth_span angle_min angle_max
    east_per_column east_per_row north_per_column north_per_row
    axis z sin_latitude cos_latitude meridian_radius normal_radius least_width least_height"""
_COMPASS_FIELDS = "east_per_column", "east_per_row", "north_per_column", "north_per_row"
_WHOLE_FIELDS = "top left bottom right number"
VIEWPOINT = np.dtype(
    [(n, "f8") for n in _REAL_FIELDS.split()] + [(n, "i8") for n in _WHOLE_FIELDS.split()]
)

MOST_OBSERVERS = 2**24  # Counts are kept in float32.
_SIGHT_REFRACTION, _RADIO_REFRACTION = 0.13, 0.25
_LIMIT_SLACK = 1e-12  # This relative slack keeps distance limits inclusive after rounding.
_ANGLE_SLACK = 1e-7  # This slack, in degrees, does the same for angles.
_LIMITS = {
    "height": (0, 10**12),
    "target_height": (0, 10**12),
    "min_distance": (0, np.inf),
    "max_distance": (0, np.inf),
    "azimuth_start": (-720, 720),
    "azimuth_end": (-720, 720),
    "angle_min": (-90, 90),
    "angle_max": (-90, 90),
    "refraction": (-1000, 1),
}


@dataclass(frozen=True)
class Observers:
    """Observers on a DEM. Each field is one value, or one for each observer.

    Lengths are metres and angles degrees. A NaN or masked position is off the DEM, and such an
    entry in a column of settings takes its default.

    Parameters
    ----------
    row, column : array_like
        The place on the DEM's grid, where cell centres are whole numbers. See `Grid.position`.
    height, target_height : array_like, default 1.6 and 0
        The heights of the eye and of the targets, above the ground.
    elevation : array_like, default NaN
        Where not NaN, the eye's absolute elevation, in place of the ground plus `height`.
    min_distance, max_distance : array_like, default 0 and inf
        Cells outside this range are not analysed. Nearer terrain still blocks.
    azimuth_start, azimuth_end : array_like, default 0 and 360
        The sector, clockwise from true north.
    angle_min, angle_max : array_like, default -90 and 90
        Vertical limits, with 0 level. Cells outside are hidden.
    refraction : array_like, optional
        1 - 1/k, for an Earth of k times the true radius. By default 0.13 for sight, 0.25 with a
        frequency, and 0 off the Earth.
    curvature : array_like, default True
        Whether far terrain is lowered as the Earth curves away.

    Examples
    --------
    >>> from gpu_geoproc.compute.viewshed import viewshed
    >>> viewshed(Terrain.from_array([[0, 9, 0, 0]], 10), Observers(0, [0, 3])).tolist()
    [[1.0, 2.0, 1.0, 1.0]]
    """

    row: ArrayLike
    column: ArrayLike
    height: ArrayLike = 1.6
    target_height: ArrayLike = 0.0
    elevation: ArrayLike = np.nan
    min_distance: ArrayLike = 0.0
    max_distance: ArrayLike = np.inf
    azimuth_start: ArrayLike = 0.0
    azimuth_end: ArrayLike = 360.0
    angle_min: ArrayLike = -90.0
    angle_max: ArrayLike = 90.0
    refraction: ArrayLike = np.nan
    curvature: ArrayLike = True


def settings_of(observers: Observers) -> dict[str, Array]:
    """Return each field of the observers by name, as an array with a value for each of them."""
    given = filled(observers)
    arrays = as_columns("observers' places and settings", *given.values())
    return dict(zip(given, arrays, strict=True))


def joined(first: Observers, second: Observers) -> Observers:
    """Concatenate two sets of observers."""
    others = settings_of(second)
    return Observers(**{n: np.append(own, others[n]) for n, own in settings_of(first).items()})


def select_observers(observers: Observers, chosen: Array) -> Observers:
    """Select observers by a mask or by their indexes."""
    return Observers(**{name: values[chosen] for name, values in settings_of(observers).items()})


def make_viewpoints(
    observers: Observers,
    terrain: Terrain,
    snap: bool = True,
    with_north: bool = False,
    is_radio: Array | bool = False,
) -> tuple[Array, Array]:
    """Return a `VIEWPOINT` record for each observer, and a mask of those on the DEM.

    The elevation is NaN for the others, and for those over a void. True north is found for
    observers with a sector, or for all if `with_north` is set.
    """
    given = settings_of(observers)
    usual = np.where(is_radio, _RADIO_REFRACTION, _SIGHT_REFRACTION)
    usual = usual if terrain.ground.ellipsoid.is_earth else np.zeros(())
    given["refraction"] = np.where(np.isnan(given["refraction"]), usual, given["refraction"])
    _check(given)

    viewpoints = np.zeros(len(given["row"]), VIEWPOINT)
    for name in given.keys() & set(VIEWPOINT.names or ()):
        viewpoints[name] = given[name]
    viewpoints["row"], viewpoints["column"], inside = terrain.grid.placed(
        given["row"], given["column"], snap
    )
    standing = terrain.surface_at(viewpoints["row"], viewpoints["column"]) + given["height"]
    viewpoints["elevation"] = np.where(np.isnan(given["elevation"]), standing, given["elevation"])
    viewpoints["elevation"][~inside] = np.nan
    viewpoints["number"] = np.arange(len(viewpoints))
    viewpoints["curvature"] = (
        given["curvature"] * (1 - given["refraction"]) / 2 / terrain.ground.ellipsoid.mean_radius
    )
    turn = given["azimuth_end"] - given["azimuth_start"]
    viewpoints["azimuth_span"] = np.where(np.abs(turn) >= 360, 360, turn % 360)
    if terrain.ground.latitudes is None:
        _orient_on_plane(viewpoints, terrain, with_north)
    else:
        _orient_on_ellipsoid(viewpoints, terrain)
    return viewpoints, inside


def _check(given: dict[str, Array]) -> None:
    if given["row"].ndim != 1 or len(given["row"]) > MOST_OBSERVERS:
        raise InputError(
            f"Give a list of at most {MOST_OBSERVERS:,} observers; split a longer one."
        )
    if (is_factor := (given["refraction"] > 1) & (given["refraction"] < 10)).any():
        factor = given["refraction"][is_factor][0]
        raise InputError(
            f"An observer's refraction is {factor:g}, and cannot pass 1. If that is the factor k "
            f"of the Earth's effective radius, give 1 - 1/k, which is {1 - 1 / factor:.2g}."
        )
    for name, (low, high) in _LIMITS.items():
        wrong = ~((low <= given[name]) & (given[name] <= high))
        if name != "max_distance":
            wrong |= np.isinf(given[name])
        if wrong.any():
            allowed = f"{low} or more" if high == np.inf else f"from {low} to {high:g}"
            raise InputError(
                f"An observer's {name.replace('_', ' ')} is {given[name][wrong][0]:g}. Give "
                f"{allowed}."
            )
    if (np.abs(given["elevation"]) > 10**12).any():
        raise InputError("An observer's elevation is beyond 1e12. Give it in metres, or none.")
    for what, least, most in (
        ("distance", given["min_distance"], given["max_distance"]),
        ("angle", given["angle_min"], given["angle_max"]),
    ):
        if (wrong := least > most).any():
            raise InputError(
                f"An observer's least {what}, {least[wrong][0]:g}, is above its "
                f"greatest, {most[wrong][0]:g}. Swap or correct them."
            )


def _orient_on_plane(viewpoints: Array, terrain: Terrain, with_north: bool) -> None:
    """Fill in the viewpoints' compass directions and range windows, on a planar grid."""
    grid, ground = terrain.grid, terrain.ground
    cell = np.reshape(grid.transform, (2, 3))[:, 1:]
    compass = np.tile(cell, (len(viewpoints), 1, 1))
    sectors = viewpoints["azimuth_span"] < 360
    if terrain.frame and (turned := sectors | with_north).any():
        centres = paired(*grid.centres(viewpoints["row"][turned], viewpoints["column"][turned]))
        step = 10 * float(np.hypot(*cell[:, 0])) / ground.width
        compass[turned] = terrain.frame.metres_per_unit(centres, step) @ cell
    for name, values in zip(_COMPASS_FIELDS, compass.reshape(-1, 4).T, strict=True):
        viewpoints[name] = values
    viewpoints["least_width"], viewpoints["least_height"] = ground.width, ground.height

    radius = np.minimum(
        viewpoints["max_distance"], np.hypot(grid.rows * ground.height, grid.columns * ground.width)
    )
    steps = np.linalg.solve(compass, _sector_outline(viewpoints))
    steps *= [[ground.width], [ground.height]]
    steps *= radius[:, None, None] / np.linalg.norm(steps, axis=1, keepdims=True)
    (left, top), (right, bottom) = _extremes(steps, radius, sectors)
    _set_windows(
        viewpoints,
        terrain,
        top / ground.height,
        left / ground.width,
        bottom / ground.height,
        right / ground.width,
    )


def _orient_on_ellipsoid(viewpoints: Array, terrain: Terrain) -> None:
    """Fill in the viewpoints' geodetic terms and range windows, on a grid in degrees."""
    grid, ground = terrain.grid, terrain.ground
    latitudes, numbers = np.asarray(ground.latitudes), np.arange(grid.rows)
    latitude = np.interp(viewpoints["row"], numbers, latitudes)
    viewpoints["axis"], viewpoints["z"] = ground.on_meridian(viewpoints["row"])
    viewpoints["sin_latitude"], viewpoints["cos_latitude"] = sincos_degrees(latitude)
    viewpoints["meridian_radius"], viewpoints["normal_radius"] = ground.ellipsoid.radii(latitude)

    # Find lower bounds on the metres in a step of one cell. Chords are shorter than arcs.
    step = np.radians(abs(ground.width))
    row_gaps = np.hypot(*np.diff(ground.meridian))
    shortening = np.sinc(min(1, abs(ground.width) * grid.columns / 360))
    viewpoints["least_width"] = (
        np.sqrt(viewpoints["axis"] * ground.meridian[0].min()) * step * shortening
    )
    viewpoints["least_height"] = (
        row_gaps.min(initial=1e7) * np.sinc(np.ptp(latitudes) / 360) * 0.999
    )

    radius = np.minimum(viewpoints["max_distance"], np.pi * ground.ellipsoid.a)
    sectors = viewpoints["azimuth_span"] < 360
    (west, south), (east, north) = _extremes(
        _sector_outline(viewpoints) * radius[:, None, None], radius, sectors
    )
    arc = radius / viewpoints["normal_radius"]
    # A geodesic curves towards the equator, which widens a sector's reach to north and south.
    sweep = radius * arc * np.tan(np.minimum(np.radians(np.abs(latitude)) + arc, 1.57))
    north, south = np.minimum(north + sweep, radius), np.maximum(south - sweep, -radius)
    along = np.append(0, np.cumsum(row_gaps))
    here = np.interp(viewpoints["row"], numbers, along)
    up, down = (-north, -south) if latitudes[0] > latitudes[-1] else (south, north)
    top, bottom = (
        np.interp(here + reach * (1 + 1e-7), along, numbers) - viewpoints["row"]
        for reach in (up, down)
    )

    sine = (
        np.sin(np.minimum(arc, np.pi / 2))
        * (1 + arc * ground.ellipsoid.e2)
        / np.maximum(viewpoints["cos_latitude"], 1e-12)
    )
    left, right = (
        np.where(
            sine < 1,
            np.arcsin(sine.clip(0, 1) * reach / np.maximum(radius, 1e-300)) / step,
            side * grid.columns,
        )
        for reach, side in ((west, -1), (east, 1))
    )
    if ground.width < 0:  # The columns run from east to west.
        left, right = -right, -left
    _set_windows(viewpoints, terrain, top, left, bottom, right)


def _sector_outline(viewpoints: Array) -> Array:
    """Return east and north of unit vectors across each sector, as (observers, 2, directions)."""
    shares = np.linspace(0, 1, 25 if (viewpoints["azimuth_span"] < 360).any() else 1)
    azimuths = viewpoints["azimuth_start"][:, None] + viewpoints["azimuth_span"][:, None] * shares
    return np.stack(sincos_degrees(azimuths), axis=1)


def _extremes(outline: Array, radius: Array, sectors: Array) -> tuple[Array, Array]:
    """Return the least and the greatest of both coordinates of each sector, or of a full circle.

    A margin of 1% covers the arc between the outline's directions.
    """
    low = (outline.min(axis=2).clip(None, 0).T * 1.01).clip(-radius, None)
    high = (outline.max(axis=2).clip(0, None).T * 1.01).clip(None, radius)
    return np.where(sectors, low, -radius), np.where(sectors, high, radius)


def _set_windows(
    viewpoints: Array, terrain: Terrain, up: Array, left: Array, down: Array, right: Array
) -> None:
    """Set each viewpoint's range window from its signed extent each way, in cells."""
    slack = 1e-6
    viewpoints["top"] = np.ceil(viewpoints["row"] + up - slack).clip(0)
    viewpoints["left"] = np.ceil(viewpoints["column"] + left - slack).clip(0)
    viewpoints["bottom"] = np.floor(viewpoints["row"] + down + 1 + slack).clip(0, terrain.grid.rows)
    viewpoints["right"] = np.floor(viewpoints["column"] + right + 1 + slack).clip(
        0, terrain.grid.columns
    )


def range_of(viewpoints: Array) -> Window:
    """Return the window that holds every cell in range of one viewpoint, or of many."""
    return Window(
        int(viewpoints["top"].min()),
        int(viewpoints["left"].min()),
        int(viewpoints["bottom"].max()),
        int(viewpoints["right"].max()),
    )


def is_within_reach(viewpoint: Viewpoints, squared: Array) -> Array:
    """Return which squared distances are within the viewpoint's maximum distance."""
    return squared <= viewpoint["max_distance"] ** 2 * (1 + _LIMIT_SLACK)


def is_in_range(viewpoint: Viewpoints, squared: Array) -> Array:
    """Return which squared distances lie between the viewpoint's minimum and maximum distance."""
    is_far_enough = squared >= viewpoint["min_distance"] ** 2 * (1 - _LIMIT_SLACK)
    return is_far_enough & is_within_reach(viewpoint, squared)


def is_in_sector(ground: Ground, viewpoint: Viewpoints, rows: Array, columns: Array) -> Array:
    """Return which cells lie between the viewpoint's azimuths. Its own cell may or may not."""
    turn = ground.azimuths(viewpoint, rows, columns) - viewpoint["azimuth_start"] + _ANGLE_SLACK
    return turn % 360 <= viewpoint["azimuth_span"] + 2 * _ANGLE_SLACK


def is_within_angles(viewpoint: Viewpoints, angles: Array) -> Array:
    """Return which vertical angles, in degrees, lie within the viewpoint's limits."""
    is_high_enough = angles >= viewpoint["angle_min"] - _ANGLE_SLACK
    return is_high_enough & (angles <= viewpoint["angle_max"] + _ANGLE_SLACK)
