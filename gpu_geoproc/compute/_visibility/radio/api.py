"""Signal levels and best servers, over a DEM and at points on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arguments.records import or_default, warn_of_defaults
from ..._arrays import Array, as_columns, slices
from ...grid import Window
from ..core.observers import Observers, select_observers, settings_of
from ..core.pieces import ViewshedPiece, cells_in_range
from ..core.placed import PlacedObservers
from ..core.plan import by_region
from ..core.tracing import crosses_voids
from ..terrain.area import StudyArea
from ..terrain.dem import Terrain
from . import compiled, cpu, launchers, plan
from .antennas import Antennas, make_sectors, pattern
from .cpu import directions_of
from .model import Polarization, check_polarization
from .paths import losses_along
from .pieces import NO_SERVER, RadioSetup, Reception

_ANTENNA_HEIGHT = 30.0
_BYTES_PER_PATH = 1500


@public
@dataclass(frozen=True)
class Transmitters:
    """Transmitters on a DEM, with one for each sector.

    Each field is one value, or one for each transmitter.

    Parameters
    ----------
    row, column : array_like
        The place on the DEM's grid, where cell centres are whole numbers. See `Grid.position`.
    antennas : Antennas
        The transmitters' frequencies, powers and patterns.
    height : array_like, default 30
        The antenna's height, in metres above the ground.

    Examples
    --------
    >>> Transmitters(40, 25, Antennas(800, 46, azimuth=[0, 120, 240], beamwidth=65)).height
    30.0
    """

    row: ArrayLike
    column: ArrayLike
    antennas: Antennas
    height: ArrayLike = _ANTENNA_HEIGHT


@public
@dataclass(frozen=True)
class RadioOptions:
    """The receiver, and the settings that all radio paths share.

    Lengths are metres.

    Parameters
    ----------
    receiver_height : float, default 1.5
        The receiving antenna's height above the ground.
    receiver_gain : float, default 0
        The receiving antenna's gain, in dBi.
    max_distance : float, default inf
        A transmitter does not count beyond this.
    refraction : float, optional
        1 - 1/k, for an Earth of k times 6,371 km. By default 0.25, and 0 off the Earth.
    polarization : {"vertical", "horizontal"}
        The polarization matters near the ground, at low frequencies.
    threshold_dbm : float, optional
        The least level that gives service. A cell under it keeps its level, and has no server.

    Examples
    --------
    >>> RadioOptions(max_distance=30_000, threshold_dbm=-95).receiver_height
    1.5
    """

    receiver_height: float = 1.5
    receiver_gain: float = 0.0
    max_distance: float = np.inf
    refraction: float = np.nan
    polarization: Polarization = "vertical"
    threshold_dbm: float | None = None

    def __post_init__(self) -> None:
        check_polarization(self.polarization)
        check_threshold(self.threshold_dbm)


def check_threshold(dbm: float | None) -> None:
    if dbm is not None and not abs(dbm) <= 1000:
        raise InputError(f"The threshold is {dbm:g}. Give a level in dBm, such as -95.")


@dataclass(frozen=True)
class Signals:
    """The strongest signal at each receiver. One without any has -1 for its server, and NaN.

    Attributes
    ----------
    levels : ndarray
        The received level, in dBm.
    servers : ndarray of int
        The index of the transmitter, even under the threshold.
    distances, azimuths : ndarray
        The distance and direction from that transmitter, in metres and in degrees clockwise from
        true north.
    pattern, free_space, diffraction : ndarray
        The losses, in dB.
    over_void : ndarray of bool
        Whether the path crosses cells without data, which count as sea.
    """

    levels: Array
    servers: Array
    distances: Array
    azimuths: Array
    pattern: Array
    free_space: Array
    diffraction: Array
    over_void: Array


@public
def coverage(
    terrain: Terrain,
    transmitters: Transmitters,
    options: RadioOptions = RadioOptions(),
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> tuple[Array, Array]:
    """Find the strongest signal on every cell of a DEM, and whose it is.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres. Its screens are the clutter.
    transmitters : Transmitters
        Their places, heights and antennas.
    options : RadioOptions, optional
        The receiver, the range and the threshold.
    area : StudyArea, optional
        The cells to analyse. By default all in range.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    levels : (rows, columns) ndarray of float32
        The strongest level in dBm, or NaN where a cell is not analysed.
    servers : (rows, columns) ndarray of int32
        The index of the transmitter, or -1 for none. The first wins a tie.

    Examples
    --------
    >>> hill = Terrain.from_array([[0, 0, 0, 90, 0, 0]], 1000)
    >>> levels, servers = coverage(hill, Transmitters(0, [0, 5], Antennas(900, 43)))
    >>> levels.round().tolist(), servers.tolist()
    ([[-18.0, -49.0, -56.0, -55.0, -49.0, -18.0]], [[0, 0, 0, 1, 1, 1]])
    """
    job = job or Job()
    network = RadioNetwork(terrain, transmitters, options, area)
    whole = Reception.empty(terrain.grid.window)
    for tile in network.tiles(job=job):
        whole.levels[tile.window.within()] = tile.levels
        whole.servers[tile.window.within()] = network.served(tile)
    network.warn_of_gaps(job)
    warn_of_defaults(job, transmitters, transmitters.antennas)
    return whole.levels, whole.servers


@public
def at_points(
    terrain: Terrain,
    transmitters: Transmitters,
    rows: ArrayLike,
    columns: ArrayLike,
    options: RadioOptions = RadioOptions(),
    *,
    job: Job | None = None,
) -> Signals:
    """Find the strongest signal at some receivers, with the terms of its loss.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres. Its screens are the clutter.
    transmitters : Transmitters
        Their places, heights and antennas.
    rows, columns : array_like
        The receivers' places on the DEM's grid. Each stands on the centre of its cell.
    options : RadioOptions, optional
        The receivers' height and gain, and the range.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    Signals
        An entry for each receiver.

    Examples
    --------
    >>> hill = Terrain.from_array([[0, 0, 0, 90, 0, 0]], 1000)
    >>> found = at_points(hill, Transmitters(0, 0, Antennas(900, 43)), 0, [2, 4])
    >>> found.levels.round().tolist(), found.diffraction.round().tolist()
    ([-56.0, -101.0], [1.0, 40.0])
    """
    job = job or Job()
    receivers = Receivers(terrain, rows, columns)
    network = RadioNetwork(terrain, transmitters, options)
    with job.stage(0, 0.8):
        servers = network.servers_at(receivers, receivers.on_dem, job)
    with job.stage(0.8, 1):
        signals = network.signals_at(receivers, servers, job)
    network.warn_of_gaps(job)
    warn_of_defaults(job, transmitters, transmitters.antennas)
    return signals


class Receivers:
    """Receiver points, placed on cells and sorted by row to find those in a tile quickly."""

    def __init__(self, terrain: Terrain, rows: ArrayLike, columns: ArrayLike) -> None:
        given = as_columns("receivers' rows and columns", rows, columns)
        *cells, self.on_dem = terrain.grid.placed(given[0], given[1])
        self.cells = np.array(cells, np.int64)
        self._by_row = np.flatnonzero(self.on_dem)[np.argsort(self.cells[0, self.on_dem])]
        self._rows = self.cells[0, self._by_row]

    def no_servers(self) -> Array:
        """Return `NO_SERVER` for each receiver, to be filled from `servers_in`."""
        return np.full(len(self.on_dem), NO_SERVER, np.int64)

    def servers_in(self, tile: Reception) -> tuple[Array, Array]:
        """Return the indexes of the receivers that lie in a tile, and the best server of each."""
        window = tile.window
        near = self._by_row[slice(*np.searchsorted(self._rows, [window.top, window.bottom]))]
        near = near[window.holds(*self.cells[:, near])]
        return near, tile.servers[window.local(*self.cells[:, near])]


class RadioNetwork(PlacedObservers):
    """Transmitters placed on a DEM, from which `coverage` and `at_points` are computed.

    Each transmitter has a viewpoint. Those that share a place, a height and a frequency form a
    mast, whose paths are solved once. `masts` has the first viewpoint of each.
    """

    NOUN = "transmitter"
    IS_RADIO = ALL_ARE_NEEDED = True

    def __init__(
        self,
        terrain: Terrain,
        transmitters: Transmitters,
        options: RadioOptions,
        area: StudyArea | None = None,
    ) -> None:
        self._given = transmitters, options
        heights = or_default(transmitters.height, _ANTENNA_HEIGHT)
        observers = Observers(
            transmitters.row,
            transmitters.column,
            heights,
            options.receiver_height,
            max_distance=options.max_distance,
            refraction=options.refraction,
        )
        # Several sectors may be given one place.
        count = max(values.size for values in transmitters.antennas.settings().values())
        if len(settings_of(observers)["row"]) == 1:
            observers = select_observers(observers, np.zeros(count, np.int64))
        super().__init__(terrain, observers, area)
        plan.check_range(self.viewpoints[self.usable])
        self._sectors, self._gigahertz = make_sectors(
            transmitters.antennas, len(self.viewpoints), options.receiver_gain
        )
        usable = np.flatnonzero(self.usable)
        places = (self.viewpoints[name] for name in ("row", "column", "elevation"))
        keys = [*places, self._gigahertz]
        _, firsts, owners = np.unique(
            np.column_stack(keys)[usable], return_index=True, return_inverse=True, axis=0
        )
        self.masts = self.viewpoints[usable[firsts]]
        self.masts["number"] = np.arange(len(firsts))
        self._setup = RadioSetup.of(
            terrain.ground,
            self.masts,
            self._sectors[usable],
            owners.ravel(),
            self._gigahertz[usable],
            options.polarization,
            options.threshold_dbm,
        )

    def duplicates(self) -> Array:
        """Return a mask of the transmitters that duplicate an earlier one, and so never serve."""
        sectors = self._sectors
        viewpoints = self.viewpoints
        keys = [
            viewpoints["row"],
            viewpoints["column"],
            viewpoints["elevation"],
            self._gigahertz,
            sectors["budget"],
        ]
        for angle, sharpness in (("azimuth", "across"), ("tilt", "upright")):
            aims = np.where(sectors[sharpness] > 0, sectors[angle] % 360, 0)
            keys += [sectors[sharpness], aims]
        is_twin = self.usable.copy()
        is_twin[np.unique(np.column_stack(keys), return_index=True, axis=0)[1]] = False
        return is_twin

    def tiles(self, *, job: Job) -> Iterator[Reception]:
        """Yield the strongest levels and their servers in tiles, with each cell once at most.

        A cell has its server even under the threshold.
        """
        window = self.window()
        plan.choose_backend(job, self.masts, window)
        work: Work[ViewshedPiece, Reception] = Work(
            self._setup,
            numpy=cpu.SignalSolver,
            gpu=launchers.SignalSolver,
            compiled=compiled.SignalSolver,
        )
        pieces = plan.pieces(self, self.masts, job)
        results = job.run(work, pieces, float(cells_in_range(self.masts, window).sum()))
        for region, parts in by_region(results):
            yield _merged(region, parts)

    def servers_at(self, receivers: Receivers, chosen: Array, job: Job) -> Array:
        """Return the best server of each receiver in the mask `chosen`, and else `NO_SERVER`.

        Only their own cells are computed. No screen masks them, since a receiver often stands
        inside the footprint of its house.
        """
        servers = receivers.no_servers()
        area = StudyArea.of_cells(*receivers.cells[:, chosen])
        if area and cells_in_range(self.masts, area.window).any():
            terrain = replace(self.terrain, masks=False)
            for tile in RadioNetwork(terrain, *self._given, area).tiles(job=job):
                indexes, found = receivers.servers_in(tile)
                servers[indexes] = found
        return np.where(chosen, servers, NO_SERVER)

    def served(self, tile: Reception) -> Array:
        """Return a tile's servers, with `NO_SERVER` where the level is under the threshold."""
        return np.where(tile.levels >= self._setup.threshold, tile.servers, NO_SERVER)

    def signals_at(self, receivers: Receivers, servers: Array, job: Job) -> Signals:
        """Return the level at each receiver from its given server, with the terms of the loss."""
        served = np.flatnonzero(servers != NO_SERVER)
        terms = np.full((7, len(servers)), np.nan)
        for part in slices(len(served), job.memory / 2 / _BYTES_PER_PATH):
            own = served[part]
            with job.stage(part.start / len(served), part.stop / len(served)):
                terms[:, own] = self._terms(servers[own], receivers.cells[:, own], job)
        levels, metres, azimuths, pattern_db, free_space_db, diffraction_db, voids = terms
        return Signals(
            levels, servers, metres, azimuths, pattern_db, free_space_db, diffraction_db, voids > 0
        )

    def _terms(self, servers: Array, cells: Array, job: Job) -> list[Array]:
        """Return the arrays of `Signals`, apart from `servers`, for one path to each cell."""
        rows, columns = cells
        terrain = self.terrain
        viewpoints = self.viewpoints[servers]
        sectors = self._sectors[servers]
        elevations = terrain.heights_at(rows, columns) + viewpoints["target_height"]
        targets = np.column_stack([rows, columns, elevations])
        free_space_db, diffraction_db, horizons = losses_along(
            terrain, viewpoints, targets, self._gigahertz[servers], self._setup.polarization, job
        )
        rises = elevations - viewpoints["elevation"] + horizons
        azimuths, angles = directions_of(terrain.ground, viewpoints, rows, columns, rises)
        pattern_db = pattern(sectors, azimuths, angles)
        metres = np.sqrt(terrain.ground.squared_distances(viewpoints, rows, columns))
        levels = sectors["budget"] - pattern_db - free_space_db - diffraction_db
        over_void = crosses_voids(terrain, viewpoints, cells.T, job)
        # The first remainder of a tiny negative azimuth rounds to 360, and the second makes that 0.
        return [
            levels,
            metres,
            azimuths % 360 % 360,
            pattern_db,
            free_space_db,
            diffraction_db,
            over_void,
        ]


def _merged(region: Window, parts: Iterator[Reception]) -> Reception:
    """Merge a region's results.

    Over the memory budget, its masts come in several parts.
    """
    found = next(parts)
    for part in parts:
        if found.window != region:
            first, found = found, Reception.empty(region)
            found.add(first)
        found.add(part)
    return found
