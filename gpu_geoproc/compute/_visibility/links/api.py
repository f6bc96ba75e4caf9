"""Sight lines between two sets of points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.costs import KernelCost
from ....runtime.errors import InputError
from ....runtime.job import Job
from ..._arguments.public import public
from ..._arguments.records import or_default, warn_of_defaults
from ..._arrays import (
    Array,
    Columns,
    as_columns,
    as_floats,
    as_values,
    join_records,
    owners_of,
    paired,
    ranges,
    thinned,
    weighted_slices,
)
from ..._raster.ground import GatheredViewpoints, Viewpoints
from ..core.crossings import LineBatch
from ..core.observers import (
    Observers,
    is_in_range,
    is_in_sector,
    is_within_angles,
    make_viewpoints,
    settings_of,
)
from ..core.tracing import SECONDS_PER_CROSSING, trace_lines
from ..radio.model import Polarization, check_polarization, is_modelled
from ..radio.paths import losses_along
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain

LIGHT_SPEED = 299.792458  # This is in metres times megahertz.
_COMPILED_SECONDS_PER_CROSSING = 5e-9
_BYTES_PER_PAIR = 1500
_SAMPLED_LINES = 1000
_SAMPLED_PAIRS = 100_000
_MARGIN = 2  # Windows grow by this many cells, since a target need not stand on a cell's centre.


@dataclass(frozen=True)
class Targets:
    """The far ends of sight lines. Each field is one value, or one for each target.

    Parameters
    ----------
    row, column : array_like
        The place on the DEM's grid, where cell centres are whole numbers.
    height : array_like, default 0
        The target's height, in metres above the ground.

    Examples
    --------
    >>> Targets(row=0, column=[3, 4], height=2).height
    2
    """

    row: ArrayLike
    column: ArrayLike
    height: ArrayLike = 0.0


@dataclass(frozen=True)
class Links(Columns):
    """Sight lines, with an entry for each pair in range, by observer and then target.

    Attributes
    ----------
    observers, targets : ndarray of int
        The indexes of the pair.
    distances : ndarray
        The length of the line, in metres.
    visible : ndarray of bool
        Whether the line is unobstructed, within the observer's vertical angles, and not masked by a
        screen.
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
        Whether the line crosses cells without data, which count as sea.
    azimuths : ndarray
        The line's direction at the observer, in degrees clockwise from true north. NaN for a line
        of no length.
    elevations : (n, 2) ndarray
        The elevations of the eye and of the target, in metres.
    least_places : ndarray
        The share of the way at which the clearance is least.
    mutual : ndarray of bool
        Whether the target is visible and also sees the observer. A target that is an observer too
        looks back with its own settings. Any other has the observer's height, and looks for
        something of its own height.
    heights_needed : ndarray
        The least height of the target above the ground that gives a clear line, and with a
        frequency `LinkOptions.fresnel_share` of the first Fresnel zone.
    free_space, diffraction : ndarray
        The path's losses in dB, as in `radio.path_loss`. NaN without a frequency from 30 to 50,000
        MHz.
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
    over_void: Array
    azimuths: Array
    elevations: Array
    least_places: Array
    mutual: Array
    heights_needed: Array
    free_space: Array
    diffraction: Array


@public
@dataclass(frozen=True)
class LinkOptions:
    """How sight lines between points are traced.

    Parameters
    ----------
    frequency_mhz : float or array_like, optional
        The frequency in MHz, for the Fresnel clearance and the loss: one, or one for each observer
        with NaN for none.
    snap : bool, default True
        Whether to move both ends to their cells' centres, as a viewshed does.
    own : array_like of int, optional
        The index of the target that is each observer itself, or -1 for none.
    fresnel_share : float, default 0.6
        The part of the first Fresnel radius that `Links.heights_needed` keeps clear.
    polarization : {"vertical", "horizontal"}
        The polarization that the diffraction is computed for.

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
    fresnel_share: float = 0.6
    polarization: Polarization = "vertical"


@public
def links(
    terrain: Terrain,
    observers: Observers,
    targets: Targets,
    options: LinkOptions = LinkOptions(),
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Links:
    """Trace the sight line from each observer to each target within its distances and azimuths.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    observers : Observers
        The observers' places, heights and limits.
    targets : Targets
        The targets' rows and columns, and their heights above the ground in metres.
    options : LinkOptions, optional
        The radio frequency, and how the ends are placed.
    area : StudyArea, optional
        Targets outside it are left out.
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
    job = job or Job()
    network = Network(terrain, observers, targets, options, area)
    warn_of_defaults(job, observers, targets)
    return join_records(list(network.blocks(job=job)))


class Network:
    """Observers and targets placed on a DEM, whose sight lines can be read in blocks.

    The arguments are as in `links`. The masks `usable_observers` and `usable_targets` are false for
    points outside the DEM or on a void. Among the usable targets, some may be `outside_area`, and
    some `masked` by a screen above them.
    """

    def __init__(
        self,
        terrain: Terrain,
        observers: Observers,
        targets: Targets,
        options: LinkOptions,
        area: StudyArea | None = None,
    ) -> None:
        self._terrain = terrain
        self._options = options
        frequencies = as_floats(np.nan if options.frequency_mhz is None else options.frequency_mhz)
        if ((frequencies <= 0) | np.isinf(frequencies)).any():
            raise InputError("The frequency must be above 0 MHz. Leave it unset for light.")
        if frequencies.shape not in ((), settings_of(observers)["row"].shape):
            raise InputError("Give one frequency, or one for each observer.")
        self.viewpoints, _ = make_viewpoints(
            observers, terrain, options.snap, with_north=True, is_radio=~np.isnan(frequencies)
        )
        if not 0 <= options.fresnel_share <= 10:
            raise InputError(
                f"The Fresnel share is {options.fresnel_share:g}. Give 0.6 for 60%, and at most 10."
            )
        check_polarization(options.polarization)
        self._megahertz = np.broadcast_to(frequencies, self.viewpoints.shape)
        self.wavelengths = np.broadcast_to(LIGHT_SPEED / frequencies, self.viewpoints.shape)
        given = as_columns("targets' rows and columns", targets.row, targets.column)
        rows, columns, inside = terrain.grid.placed(given[0], given[1], options.snap)
        heights = as_values(or_default(targets.height, 0), len(rows), "target heights")
        self._ends = paired(rows, columns)
        self._heights = heights
        self._elevations = np.where(inside, terrain.surface_at(rows, columns) + heights, np.nan)
        self.usable_observers = ~np.isnan(self.viewpoints["elevation"])
        self.usable_targets = ~np.isnan(self._elevations)
        for what, usable in (("observer", self.usable_observers), ("target", self.usable_targets)):
            if not usable.any():
                raise InputError(
                    f"No {what} stands on the DEM's data. Check the positions and both CRSs."
                )
        self.straight_range = terrain.ground.straight_range(
            self.viewpoints["row"][self.usable_observers].astype(np.int64)
        )
        """The metres beyond which a line may stray over a cell from the geodesic."""
        cells = np.floor(self._ends.T + 0.5).astype(np.int64)
        tested = self.usable_targets & area.contains(*cells) if area else self.usable_targets
        self.outside_area = self.usable_targets & ~tested
        self.masked = tested.copy()
        self.masked[tested] = terrain.is_masked(cells[0, tested], cells[1, tested], heights[tested])
        self._own = (
            np.full(len(self.viewpoints), -1) if options.own is None else np.asarray(options.own)
        )
        ground = terrain.ground
        wraps = ground.latitudes is not None and abs(ground.width) * terrain.grid.columns > 180
        self._near = TargetBands(self.viewpoints, cells, np.flatnonzero(tested), wraps)

    def likely_count(self) -> float:
        """Estimate the number of links from a sample of the observers."""
        some = thinned(self.viewpoints, max(1, _SAMPLED_PAIRS // len(self._ends)))
        return len(self._pairs_in_range(some)[0]) * len(self.viewpoints) / len(some)

    def visible_share(self, job: Job) -> float:
        """Estimate the share of the links that are visible, from a sample of them."""
        some = thinned(self.viewpoints, max(1, _SAMPLED_PAIRS // len(self._ends)))
        observers, targets, _ = self._pairs_in_range(some)
        if not len(targets):
            return 0
        chosen = np.random.default_rng(0).integers(len(targets), size=_SAMPLED_LINES)
        viewpoint, targets = some[observers[chosen]], targets[chosen]
        self._choose_backend(job)
        ends, elevations = self._ends[targets], self._elevations[targets]
        visible = self._trace(viewpoint, ends, elevations, np.zeros(len(viewpoint)), job)[2]
        return float(np.mean(visible & ~self.masked[targets]))

    def blocks(self, *, job: Job | None = None) -> Iterator[Links]:
        """Yield the links in blocks of observers that fit the memory budget.

        Parameters
        ----------
        job : Job, optional
            As in `links`.

        Yields
        ------
        Links
            The links of some consecutive observers.

        Examples
        --------
        >>> flat = Terrain.from_array(np.zeros((1, 5)), 10)
        >>> network = Network(flat, Observers(0, 0), Targets(0, [2, 4]), LinkOptions())
        >>> [block.distances.tolist() for block in network.blocks()]
        [[20.0, 40.0]]
        """
        job = job or Job()
        count = len(self.viewpoints)
        self._choose_backend(job)
        for rows in weighted_slices(self._near.counts + 1, job.memory / 2 / _BYTES_PER_PAIR):
            with job.stage(rows.start / count, rows.stop / count):
                block = self._block(self.viewpoints[rows], job)
            yield block

    def _choose_backend(self, job: Job) -> None:
        grid = self._terrain.grid
        crossings = float(self._near.counts.sum()) * (grid.rows + grid.columns) / 3
        cost = KernelCost(
            crossings * _COMPILED_SECONDS_PER_CROSSING, 200 * crossings, 0.36, folders=("core",)
        )
        job.choose_backend(crossings * SECONDS_PER_CROSSING, calls="short", cost=cost)

    def _pairs_in_range(self, viewpoints: Array) -> tuple[Array, Array, Array]:
        """Return each pair's index into `viewpoints`, its target, and its squared distance."""
        observers, targets = self._near.pairs(viewpoints["number"])
        is_wanted, squared = self._is_in_range(
            GatheredViewpoints(viewpoints, observers), self._ends[targets]
        )
        kept = np.flatnonzero(is_wanted & (self._own[viewpoints["number"]][observers] != targets))
        kept = kept[np.argsort(observers[kept] * len(self._ends) + targets[kept])]
        return observers[kept], targets[kept], squared[kept]

    def _is_in_range(self, viewpoint: Viewpoints, ends: Array) -> tuple[Array, Array]:
        """Return which ends are within the distances and azimuths, and their squared metres."""
        ground = self._terrain.ground
        squared = ground.squared_distances(viewpoint, *ends.T)
        wanted = is_in_range(viewpoint, squared)
        if (viewpoint["azimuth_span"] < 360).any():
            wanted &= is_in_sector(ground, viewpoint, *ends.T) | (squared == 0)
        return wanted & ~np.isnan(viewpoint["elevation"]), squared

    def _trace(
        self, viewpoint: Array, ends: Array, elevations: Array, margins: Array, job: Job
    ) -> tuple[Array, Array, Array]:
        """Trace a line from each viewpoint to its own end.

        Return the measures of `SightLineSolver` with NaN for none, the vertical angles, and whether
        the ends are visible.
        """
        squared = self._terrain.ground.squared_distances(viewpoint, *ends.T)
        rises = elevations - viewpoint["elevation"] - viewpoint["curvature"] * squared
        lines = LineBatch.from_viewpoints(viewpoint, ends, paired(rises, margins))
        found = trace_lines(lines, self._terrain, job).T
        angles = np.degrees(np.arctan2(rises, np.sqrt(squared)))
        is_clear = np.isinf(found[3])  # That measure is where the line is first blocked.
        visible = is_clear & (is_within_angles(viewpoint, angles) | (squared == 0))
        return np.where(np.isinf(found), np.nan, found), angles, visible

    def _block(self, viewpoints: Array, job: Job) -> Links:
        observers, targets, squared = self._pairs_in_range(viewpoints)
        viewpoint = viewpoints[observers]
        ends = self._ends[targets]
        distances = np.sqrt(squared)
        # The first Fresnel radius at the share t of the way is this times sqrt(t (1 - t)).
        radii = np.sqrt(self.wavelengths[viewpoint["number"]] * np.maximum(distances, 1e-300))
        margins = np.nan_to_num(self._options.fresnel_share * radii)
        with job.stage(0, 0.6):
            found, angles, visible = self._trace(
                viewpoint, ends, self._elevations[targets], margins, job
            )
        clearances, least_places, narrowest, obstructions, voids, spare = found
        visible &= ~self.masked[targets]
        mutual = visible.copy()
        with job.stage(0.6, 0.8):
            mutual[visible] = self._see_back(viewpoint[visible], targets[visible], job)
        with job.stage(0.8, 1):
            losses = self._losses(viewpoint, targets, job)
        # The first remainder of a tiny negative azimuth rounds to 360, and the second makes that 0.
        azimuths = self._terrain.ground.azimuths(viewpoint, *ends.T) % 360 % 360
        return Links(
            viewpoint["number"],
            targets,
            distances,
            visible,
            angles,
            clearances,
            narrowest / radii,
            obstructions,
            np.stack([paired(viewpoint["row"], viewpoint["column"]), ends], axis=1),
            ~np.isnan(voids),
            np.where(squared > 0, azimuths, np.nan),
            paired(viewpoint["elevation"], self._elevations[targets]),
            least_places,
            mutual,
            np.fmax(self._heights[targets] - spare, 0),
            *losses,
        )

    def _losses(self, viewpoint: Array, targets: Array, job: Job) -> Array:
        """Return each line's free-space and diffraction loss, or NaN outside the model's band."""
        megahertz = self._megahertz[viewpoint["number"]]
        losses = np.full((2, len(viewpoint)), np.nan)
        if (own := is_modelled(megahertz)).any():
            ends = np.column_stack([self._ends[targets[own]], self._elevations[targets[own]]])
            radio = megahertz[own] / 1000, self._options.polarization
            losses[:, own] = losses_along(self._terrain, viewpoint[own], ends, *radio, job)[:2]
        return losses

    @cached_property
    def _reverse_viewpoints(self) -> tuple[Array, Array, Array]:
        """Return three arrays for looking back from the targets to the observers.

        They are a viewpoint for each target, a mask of the targets that are also observers, and the
        ground's elevation at each observer. Over a void, the eye's elevation stands in for that.
        """
        terrain = self._terrain
        snap = self._options.snap
        viewpoints, _ = make_viewpoints(
            Observers(self._ends[:, 0], self._ends[:, 1], height=0), terrain, snap
        )
        twins = np.flatnonzero(self._own >= 0)
        viewpoints[self._own[twins]] = self.viewpoints[twins]
        is_observer = np.isin(np.arange(len(viewpoints)), self._own)
        ground = terrain.surface_at(self.viewpoints["row"], self.viewpoints["column"])
        return (
            viewpoints,
            is_observer,
            np.where(np.isnan(ground), self.viewpoints["elevation"], ground),
        )

    def _see_back(self, viewpoint: Array, targets: Array, job: Job) -> Array:
        """Return whether each target sees its observer, by the rule in `Links.mutual`."""
        viewpoints, is_observer, grounds = self._reverse_viewpoints
        back = viewpoints[targets]
        ground = grounds[viewpoint["number"]]
        own = self._own[viewpoint["number"]]
        # A target that is no observer borrows the height and the curvature of the one who sees it.
        lends = ~is_observer[targets]
        back["elevation"][lends] += (viewpoint["elevation"] - ground)[lends]
        back["curvature"][lends] = viewpoint["curvature"][lends]
        is_target = ~lends & (own >= 0) & self.usable_targets[own]
        elevations = np.where(is_target, self._elevations[own], ground + self._heights[targets])
        ends = paired(viewpoint["row"], viewpoint["column"])
        visible = self._trace(back, ends, elevations, np.zeros(len(back)), job)[2]
        return visible & self._is_in_range(back, ends)[0] & ~(is_target & self.masked[own])


class TargetBands:
    """An index that finds the targets in each viewpoint's window without testing every pair.

    The targets are sorted by band of rows, and then by column.

    A band is as high as the tallest window, so each window holds one run of each of two bands.
    `cells` has the targets' rows and columns, and `numbers` says which are wanted. Where the DEM
    `wraps` round the world, a target at its other edge may be near, so all columns are taken.
    """

    def __init__(self, viewpoints: Array, cells: Array, numbers: Array, wraps: bool) -> None:
        rows, columns = cells[:, numbers]
        tops, bottoms = (viewpoints["top"] - _MARGIN).clip(0), viewpoints["bottom"] + _MARGIN
        height, width = max(int((bottoms - tops).max()), 1), int(columns.max(initial=0)) + 1
        keys = rows // height * width + columns
        order = np.argsort(keys, kind="stable")
        self._numbers = numbers[order]
        sides = np.stack([viewpoints["left"] - _MARGIN, viewpoints["right"] + _MARGIN]).clip(
            0, width
        )
        if wraps:
            sides[0], sides[1] = 0, width
        bands = (tops // height).astype(np.int64)[:, None] + [0, 1]
        self._starts, stops = np.searchsorted(keys[order], bands * width + sides[..., None])
        self._sizes = (stops - self._starts).clip(0)
        self.counts = self._sizes.sum(axis=1)
        """The number of targets that each observer is paired with."""

    def pairs(self, observers: Array) -> tuple[Array, Array]:
        """Return indexes into `observers` in ascending order, and a target for each."""
        at = ranges(self._starts[observers].ravel(), self._sizes[observers].ravel())
        return owners_of(self.counts[observers]), self._numbers[at]
