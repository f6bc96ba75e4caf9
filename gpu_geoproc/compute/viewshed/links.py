"""Sight lines between two sets of points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.costs import KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Piece, Work
from ..arrays import (
    Array,
    as_floats,
    as_values,
    halves,
    morton_order,
    paired,
    slices,
    weighted_slices,
)
from ..grid import Window
from ..raster.terrain import Patch, Terrain, corridor
from .observers import Observers, make_eyes, place
from .pieces import ANGLE_SLACK, LIMIT_SLACK

_LIGHT_SPEED = 299.792458  # Metres times megahertz.
_SECONDS_PER_CROSSING = 5e-8
_COMPILED_SECONDS_PER_CROSSING = 5e-9
_BYTES_PER_PAIR = 1000


@dataclass(frozen=True)
class Targets:
    """The far ends of sight lines. Each field is one value, or one for each target.

    Parameters
    ----------
    row, column : array_like
        The place on the DEM's grid, where cell centres are whole numbers.
    height : array_like, default 0
        In metres above the ground.

    Examples
    --------
    >>> Targets(row=0, column=[3, 4], height=2).height
    2
    """

    row: ArrayLike
    column: ArrayLike
    height: ArrayLike = 0.0


@dataclass(frozen=True)
class Links:
    """Sight lines, with an entry for each pair in range, by observer and then target.

    Attributes
    ----------
    observers, targets : ndarray of int
        The indexes of the pair.
    distances : ndarray
        In metres.
    visible : ndarray of bool
        Unobstructed, and within the observer's vertical angles.
    angles : ndarray
        The vertical angle in degrees, with 0 level.
    clearances : ndarray
        The least height of the line over terrain, in metres. NaN if it crosses none.
    fresnel_shares : ndarray
        The least clearance as a share of the first Fresnel radius. NaN without a frequency.
    obstructions : ndarray
        The share of the way at which terrain first blocks the line. NaN if it does not.
    ends : (n, 2, 2) ndarray
        The row and column of both ends, as used.
    over_void : ndarray of bool
        Whether the line crosses cells without data, which do not block it.
    """

    observers: Array
    targets: Array
    distances: Array
    visible: Array
    angles: Array
    clearances: Array
    fresnel_shares: Array
    obstructions: Array
    ends: Array
    over_void: Array = field(default_factory=lambda: np.zeros(0, bool))


@dataclass(frozen=True)
class Lines(Piece):
    patch: Patch
    eyes: Array
    numbers: Array
    observers: Array
    ends: Array
    rises: Array
    """Each target's height above its eye, after curvature."""

    @property
    def size(self) -> float:
        return len(self.numbers)

    def part(self, rows: slice) -> Lines:
        return Lines(
            self.patch,
            self.eyes,
            self.numbers[rows],
            self.observers[rows],
            self.ends[rows],
            self.rises[rows],
        )

    def split(self) -> list[Lines]:
        return [self.part(rows) for rows in halves(len(self.numbers))]


@dataclass(frozen=True)
class LinkOptions:
    """How sight lines between points are traced.

    Parameters
    ----------
    frequency_mhz : float or array_like, optional
        In MHz, for the Fresnel clearance: one, or one for each observer with NaN for none.
    snap : bool, default True
        Moves both ends to their cells' centres, as a viewshed does.
    own : array_like of int, optional
        For each observer, the index of the target that is the observer itself, or -1.

    Examples
    --------
    >>> flat, options = Terrain.from_array(np.zeros((1, 11)), 100), LinkOptions(5800)
    >>> found = links(flat, Observers(0, 0, height=10), Targets(0, 10, height=10), options)
    >>> found.fresnel_shares.round(1).tolist()
    [2.8]
    """

    frequency_mhz: ArrayLike | None = None
    snap: bool = True
    own: ArrayLike | None = None


def links(
    terrain: Terrain,
    observers: Observers,
    targets: Targets,
    options: LinkOptions = LinkOptions(),
    *,
    job: Job | None = None,
) -> Links:
    """The sight line from each observer to each target within its distances and azimuths.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    observers : Observers
        Their places, heights and limits.
    targets : Targets
        Their rows and columns, and their heights above the ground in metres.
    options : LinkOptions, optional
        The radio frequency, and how the ends are placed.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Links
        An entry for each pair. A point outside the DEM or on a void has none.

    Examples
    --------
    >>> terrain = Terrain.from_array([[0, 0, 5, 0, 20]], 10)
    >>> found = links(terrain, Observers(0, 0, height=0, curvature=False), Targets(0, [3, 4]))
    >>> found.visible.tolist(), found.clearances.tolist()
    ([False, True], [-5.0, 5.0])
    """
    parts = list(Network(terrain, observers, targets, options).blocks(job=job))
    return Links(
        *(
            np.concatenate([getattr(part, column.name) for part in parts])
            for column in fields(Links)
        )
    )


class Network:
    """Observers and targets placed on a DEM, with the arguments of `links`. The masks
    `usable_observers` and `usable_targets` are false for those outside it or on a void."""

    def __init__(
        self, terrain: Terrain, observers: Observers, targets: Targets, options: LinkOptions
    ) -> None:
        self._terrain, self._options = terrain, options
        self._eyes, _ = make_eyes(observers, terrain, options.snap)
        frequencies = as_floats(np.nan if options.frequency_mhz is None else options.frequency_mhz)
        if ((frequencies <= 0) | np.isinf(frequencies)).any():
            raise InputError("The frequency must be above 0 MHz. Leave it unset for light.")
        if frequencies.shape not in ((), self._eyes.shape):
            raise InputError("Give one frequency, or one for each observer.")
        self._wavelengths = np.broadcast_to(_LIGHT_SPEED / frequencies, self._eyes.shape)
        given = np.broadcast_arrays(
            *(np.atleast_1d(as_floats(axis)) for axis in (targets.row, targets.column))
        )
        rows, columns, inside = place(given[0], given[1], terrain, options.snap)
        heights = as_values(as_floats(targets.height, 0), len(rows), "target heights")
        self._ends = paired(rows, columns)
        self._elevations = np.where(inside, terrain.surface_at(rows, columns) + heights, np.nan)
        self.usable_observers = ~np.isnan(self._eyes["elevation"])
        self.usable_targets = ~np.isnan(self._elevations)
        for what, usable in (("observer", self.usable_observers), ("target", self.usable_targets)):
            if not usable.any():
                raise InputError(
                    f"No {what} stands on the DEM's data. Check the positions and both CRSs."
                )
        self.straight_range = terrain.ground.straight_range(
            self._eyes["row"][self.usable_observers].astype(np.int64)
        )
        """Metres beyond which a line may stray over a cell from the geodesic."""

    def blocks(self, *, job: Job | None = None) -> Iterator[Links]:
        """The links in blocks of observers that fit the memory budget.

        Parameters
        ----------
        job : Job, optional
            As in `links`.

        Yields
        ------
        Links
            Of consecutive observers.

        Examples
        --------
        >>> flat = Terrain.from_array(np.zeros((1, 5)), 10)
        >>> network = Network(flat, Observers(0, 0), Targets(0, [2, 4]), LinkOptions())
        >>> [block.distances.tolist() for block in network.blocks()]
        [[20.0, 40.0]]
        """
        job, grid, count = job or Job(), self._terrain.grid, len(self._eyes)
        crossings = count * len(self._ends) * (grid.rows + grid.columns) / 3
        cost = KernelCost(crossings * _COMPILED_SECONDS_PER_CROSSING, 200 * crossings, 0.36)
        job.choose_backend(crossings * _SECONDS_PER_CROSSING, calls="short", cost=cost)
        for rows in slices(count, job.memory / 2 / _BYTES_PER_PAIR / len(self._ends)):
            with job.stage(rows.start / count, rows.stop / count):
                block = self._block(self._eyes[rows], job)
            yield block

    def _pairs_in_range(self, eyes: Array) -> tuple[Array, Array, Array]:
        ground, eye, ends = self._terrain.ground, eyes[:, None], self._ends.T
        squared = ground.squared_distances(eye, *ends)
        wanted = ~np.isnan(eye["elevation"]) & self.usable_targets
        wanted &= squared <= eye["max_distance"] ** 2 * (1 + LIMIT_SLACK)
        wanted &= squared >= eye["min_distance"] ** 2 * (1 - LIMIT_SLACK)
        if (eyes["azimuth_span"] < 360).any():
            turn = (ground.azimuths(eye, *ends) - eye["azimuth_start"] + ANGLE_SLACK) % 360
            wanted &= (turn <= eye["azimuth_span"] + 2 * ANGLE_SLACK) | (squared == 0)
        if self._options.own is not None:
            wanted &= np.asarray(self._options.own)[eye["number"]] != np.arange(len(self._ends))
        observers, targets = np.nonzero(wanted)
        return observers, targets, squared[wanted]

    def _block(self, eyes: Array, job: Job) -> Links:
        observers, targets, squared = self._pairs_in_range(eyes)
        rises = (
            self._elevations[targets]
            - eyes["elevation"][observers]
            - eyes["curvature"][observers] * squared
        )
        ends = np.stack(
            [paired(eyes["row"], eyes["column"])[observers], self._ends[targets]], axis=1
        )

        def pieces(numbers: Array) -> Iterator[Lines]:
            starts, stops = (Window.around(*ends[numbers, end].T) for end in (0, 1))
            most_cells = (
                job.memory / 4 / self._terrain.dtype.itemsize if len(numbers) > 1 else np.inf
            )
            if bands := corridor(starts, stops, most_cells):
                patch = self._terrain.patch(bands)
                lines = Lines(
                    patch, eyes, numbers, observers[numbers], ends[numbers, 1], rises[numbers]
                )
                crossings = np.abs(ends[numbers, 1] - ends[numbers, 0]).sum(axis=1)
                yield from map(
                    lines.part,
                    weighted_slices(
                        crossings, job.profile.piece_seconds / 2 / _SECONDS_PER_CROSSING
                    ),
                )
                return
            numbers = numbers[morton_order(ends[numbers, int(stops.cells > starts.cells)])]
            for half in halves(len(numbers)):
                yield from pieces(numbers[half])

        found = np.empty((len(rises), 4))
        work: Work[Lines, Array] = Work(
            __package__, "Tracer", self._terrain.ground, when_compiled="launchers"
        )
        for piece, results in job.run(
            work, pieces(np.arange(len(rises))) if len(rises) else (), len(rises)
        ):
            found[piece.numbers] = results
        clearances, narrowest, obstructions, voids = np.where(np.isinf(found), np.nan, found).T

        distances = np.sqrt(squared)
        angles = np.degrees(np.arctan2(rises, distances))
        within = angles >= eyes["angle_min"][observers] - ANGLE_SLACK
        within &= angles <= eyes["angle_max"][observers] + ANGLE_SLACK
        wavelengths = self._wavelengths[eyes["number"][observers]]
        shares = narrowest / np.sqrt(wavelengths * np.maximum(distances, 1e-300))
        visible = np.isnan(obstructions) & (within | (squared == 0))
        return Links(
            eyes["number"][observers],
            targets,
            distances,
            visible,
            angles,
            clearances,
            shares,
            obstructions,
            ends,
            ~np.isnan(voids),
        )
