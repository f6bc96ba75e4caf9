"""The horizon round each observer: in each direction, the crossing with the greatest altitude."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....runtime.costs import KernelCost
from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arguments.records import warn_of_defaults
from ..._arrays import Array, join_records, slices
from ...geodesy import sincos_degrees
from ..core import cpu, launchers
from ..core.crossings import LineBatch
from ..core.observers import Observers, make_viewpoints
from ..core.tracing import SECONDS_PER_CROSSING, solve_lines
from ..terrain.dem import Terrain

_LEG_CELLS = 512  # A ray is cut into legs, so that no piece needs all the terrain along it.
_BYTES_PER_LEG = 400


@dataclass(frozen=True)
class Skylines:
    """The horizons of some observers.

    Each table has a row for each observer that stands on the DEM, and a column for each azimuth.
    The values are NaN where a ray crosses no terrain.

    Attributes
    ----------
    observers : (n,) ndarray of int
        The indexes of the observers.
    azimuths : (n, directions) ndarray
        Degrees clockwise from true north.
    altitudes : ndarray
        Degrees above level, as the horizon appears with curvature and refraction.
    distances, elevations : ndarray
        The horizon's distance and elevation, in metres.
    rows, columns : ndarray
        The horizon's place on the DEM's grid.
    at_limit : ndarray of bool
        Whether the range or the DEM ends too soon: at the horizon itself, or where ground of the
        same elevation beyond would appear above it.
    over_void : ndarray of bool
        Whether the ray crosses cells without data, which count as sea.
    """

    observers: Array
    azimuths: Array
    altitudes: Array
    distances: Array
    elevations: Array
    rows: Array
    columns: Array
    at_limit: Array
    over_void: Array


@public
def skyline(
    terrain: Terrain, observers: Observers, step: float = 1.0, *, job: Job | None = None
) -> Skylines:
    """Find the horizon that each observer sees, all the way round.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    observers : Observers
        The observers' places, eye heights and maximum distances. Their other limits are not used.
    step : float, default 1
        Degrees from one azimuth to the next, starting at north.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Skylines
        Altitudes, distances and places.

    Examples
    --------
    >>> terrain = Terrain.from_array([[0, 0, 20, 25]], 10)
    >>> found = skyline(terrain, Observers(0, 0, height=0, curvature=False), 90)
    >>> found.altitudes.tolist(), float(found.distances[0, 1])
    ([[nan, 45.0, nan, nan]], 20.0)
    """
    job = job or Job()
    panoramas = Panoramas(terrain, observers, step)
    warn_of_defaults(job, observers)
    return join_records(list(panoramas.blocks(job)))


class Panoramas:
    """Observers placed on a DEM, whose skylines can be read in blocks.

    The arguments are as in `skyline`. The mask `usable` is false for the observers outside the DEM
    or on a void.
    """

    def __init__(self, terrain: Terrain, observers: Observers, step: float) -> None:
        if not 0.001 <= step <= 120:
            raise InputError(f"The step is {step:g} degrees. Give from 0.001 to 120.")
        self._terrain = terrain
        self.azimuths = step * np.arange(np.ceil(360 / step - 1e-9))
        self.viewpoints, _ = make_viewpoints(observers, terrain, with_north=True)
        self.usable = ~np.isnan(self.viewpoints["elevation"])
        if not self.usable.any():
            raise InputError(
                "No observer stands on the DEM's data. Check the positions and both CRSs."
            )
        grid, ground = terrain.grid, terrain.ground
        rows = self.viewpoints["row"][self.usable].astype(np.int64)
        widths, heights = ground.cell_sizes(np.arange(grid.rows))
        self._cell = float(np.maximum(widths, heights)[rows].max())
        # In degrees, a leg this short keeps within a hundredth of a cell of its geodesic.
        self._leg = np.clip(ground.straight_range(rows) / 10, self._cell, _LEG_CELLS * self._cell)
        across = min(grid.columns * widths.max() + heights.sum(), np.pi * ground.ellipsoid.b)
        self._reach = across if ground.latitudes is not None else np.inf
        self._legs = int(min(self.viewpoints["max_distance"].max(), across) / self._leg) + 1

    def blocks(self, job: Job) -> Iterator[Skylines]:
        """Yield the skylines of consecutive observers, in blocks that fit the memory budget."""
        viewpoints = self.viewpoints[self.usable]
        legs = len(self.azimuths) * self._legs
        count = len(viewpoints) * legs * self._leg / self._cell
        cost = KernelCost(count * SECONDS_PER_CROSSING / 10, 200 * count, 0.36, folders=("core",))
        job.choose_backend(count * SECONDS_PER_CROSSING, calls="short", cost=cost)
        most_rays = job.memory / 2 / _BYTES_PER_LEG / self._legs
        for rows in slices(len(viewpoints), most_rays / len(self.azimuths)):
            parts = []
            for part in slices(len(self.azimuths), most_rays):
                with (
                    job.stage(rows.start / len(viewpoints), rows.stop / len(viewpoints)),
                    job.stage(part.start / len(self.azimuths), part.stop / len(self.azimuths)),
                ):
                    parts.append(self._horizons(viewpoints[rows], self.azimuths[part], job))
            yield Skylines(viewpoints["number"][rows], *map(np.hstack, zip(*parts, strict=True)))

    def _horizons(self, viewpoints: Array, azimuths: Array, job: Job) -> list[Array]:
        """Return the tables of `Skylines`, from `azimuths` on, for these viewpoints."""
        ends, reached, is_used = self._legs_of(viewpoints, azimuths)
        lines = LineBatch(viewpoints, np.nonzero(is_used)[0], ends[is_used], reached[is_used])
        found = np.full((*is_used.shape, 3), [np.inf, np.inf, 0])
        work = Work(
            self._terrain.ground,
            numpy=cpu.HorizonSolver,
            gpu=launchers.HorizonSolver,
            compiled=launchers.HorizonSolver,
        )
        found[is_used] = solve_lines(work, 3, lines, self._terrain, job)

        best = (*np.indices(is_used.shape[:2]), found[..., 0].argmin(axis=2))
        dips, t = np.moveaxis(np.where(np.isinf(found[best]), np.nan, found[best])[..., :2], 2, 0)
        places = ends[best][..., 0, :] + t[..., None] * np.diff(ends[best], axis=2)[..., 0, :]
        distances = reached[best][..., 0] + t * np.diff(reached[best])[..., 0]
        viewpoint = viewpoints[:, None]
        lengths = (reached[..., 1] * is_used).max(axis=2)
        rises = distances * (viewpoint["curvature"] * distances - dips)
        # Level ground under the eye appears highest where the Earth's curve takes it out of sight.
        beyond = np.fmax(lengths, np.sqrt((-rises).clip(0) / viewpoint["curvature"].clip(1e-30)))
        is_cut = rises - viewpoint["curvature"] * beyond**2 > 1e-3 - dips * beyond
        return [
            np.broadcast_to(azimuths, dips.shape),
            np.degrees(np.arctan(-dips)),
            distances,
            viewpoint["elevation"] + rises,
            *np.moveaxis(places, 2, 0),
            is_cut | (distances > lengths - 1.5 * self._cell),
            found[..., 2].any(axis=2),
        ]

    def _legs_of(self, viewpoints: Array, azimuths: Array) -> tuple[Array, Array, Array]:
        """Cut the rays into straight legs.

        Return, by observer, azimuth and leg, both ends, both distances, and whether the leg is on
        the DEM.
        """
        viewpoint = viewpoints[:, None, None]
        limits = np.subtract(self._terrain.grid.shape, 1)
        stops = self._leg * np.arange(self._legs + 1)
        distances = np.minimum(stops, np.minimum(viewpoint["max_distance"], self._reach))
        origins = np.stack([viewpoint["row"], viewpoint["column"]], axis=-1)
        places = origins + self._moves(viewpoint, azimuths[:, None], distances)
        places[:, :, 0] = origins[:, :, 0]
        starts, steps = places[:, :, :-1], np.diff(places, axis=2)
        # A ray ends where it first leaves the cell centres. One along the edge stays, whatever its
        # rounding.
        beyond = np.abs(places[:, :, 1:] - limits / 2) > limits / 2 + 1e-6
        room = np.where(steps > 0, limits - starts, -starts)
        shares = np.where(beyond, room / np.where(steps == 0, 1, steps), 1).min(axis=3).clip(0, 1)
        lengths = np.diff(distances) * shares
        is_used = (np.cumsum(shares < 1, axis=2) - (shares < 1) == 0) & (lengths > 0)
        last = np.where(shares[..., None] < 1, starts + shares[..., None] * steps, places[:, :, 1:])
        ends = np.stack([starts, last], axis=3)
        ends = np.where(np.abs(ends - ends.round()) < 1e-9, ends.round(), ends).clip(0, limits)
        near = np.broadcast_to(distances[..., :-1], lengths.shape)
        return ends, np.stack([near, near + lengths], axis=3), is_used

    def _moves(self, viewpoint: Array, azimuths: Array, distances: Array) -> Array:
        """Return the rows and columns from a viewpoint to a place by azimuth and distance."""
        ground = self._terrain.ground
        if ground.latitudes is None:
            east, north = sincos_degrees(azimuths)
            # Apply the inverse of the viewpoint's compass matrix, up to a factor that `scale`
            # removes.
            (a, b), (c, d) = (
                (viewpoint[f"{n}_per_column"], viewpoint[f"{n}_per_row"]) for n in ("east", "north")
            )
            sign = np.sign(a * d - b * c)
            down, across = sign * (a * north - c * east), sign * (d * east - b * north)
            scale = distances / np.hypot(down * ground.height, across * ground.width)
            return np.stack([down * scale, across * scale], axis=-1)
        from pyproj import Geod

        own = ground.latitudes[viewpoint["row"].astype(np.int64)]
        own, azimuths, distances = np.broadcast_arrays(own, azimuths, distances)
        geod = Geod(a=ground.ellipsoid.a, b=ground.ellipsoid.b)
        longitudes, latitudes, _ = geod.fwd(0 * own, own, azimuths, distances)
        longitudes = np.unwrap(longitudes, axis=2, period=360)
        return np.stack(
            [ground.rows_at(latitudes) - viewpoint["row"], longitudes / ground.width], axis=-1
        )
