"""The area visible from every cell, estimated along evenly spread rays.

A ray is sampled where it crosses each ring of cells, and each visible sample stands for its part of
the ray's sector. Heights are float32, since sampling errs far more than rounding does.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.costs import KernelCost
from ....runtime.errors import InputError
from ....runtime.job import Job
from ....runtime.work import Work
from ..._arguments.public import public
from ..._arrays import Array, offsets_of, owners_of, ranks_in_runs
from ..._raster.tiling import tile_side
from ...geodesy import sincos_degrees
from ...grid import Window
from ..core.observers import Observers, make_viewpoints
from ..terrain.area import StudyArea, area_on
from ..terrain.dem import Terrain
from ..terrain.patch import ANY_HEIGHT, VOID, Patch
from . import compiled, cpu, launchers
from .cpu import STEP, RayTile

# Terrain must rise this many metres above a ray to block it, which is more than float32's rounding
# of any height on Earth.
_GRAZING = 1e-3
_BAND_ROWS = 64  # On a DEM in degrees, this many rows share one cell size.
_BYTES_PER_CELL = 30
_SECONDS_PER_STEP = 2e-9
_COMPILED_SECONDS_PER_STEP = 9e-11


@public
@dataclass(frozen=True)
class IndexOptions:
    """The observer who stands on every cell. Lengths are metres.

    Parameters
    ----------
    directions : int, default 64
        The number of rays, from 4 to 10,000.
    max_distance : float, default inf
        The rays' length.
    height, target_height : float, default 1.6 and 0
        The heights of the eye and of the targets, above the ground.
    refraction : float, optional
        1 - 1/k, for an Earth of k times the true radius. 0.25 suits radio.
        By default 0.13, and 0 off the Earth.
    curvature : bool, default True
        Whether far terrain is lowered as the Earth curves away.
    sees_cell : bool, default False
        Whether to measure the area from which a target on the cell is seen, not that seen from the
        cell.
    as_share : bool, default False
        Whether to give a share from 0 to 1 of the area in range that has targets, in place of
        square metres.

    Examples
    --------
    >>> IndexOptions(height=30).observers(0, 0).height
    30
    """

    directions: int = 64
    max_distance: float = math.inf
    height: float = 1.6
    target_height: float = 0.0
    refraction: float = np.nan
    curvature: bool = True
    sees_cell: bool = False
    as_share: bool = False

    def observers(self, rows: ArrayLike, columns: ArrayLike) -> Observers:
        """Return the observers whose exact viewsheds the index estimates at these cells."""
        return Observers(
            rows,
            columns,
            *self.heights,
            max_distance=self.max_distance,
            refraction=self.refraction,
            curvature=self.curvature,
        )

    @property
    def heights(self) -> tuple[float, float]:
        """The heights on the cell and at a ray's far end.

        `sees_cell` swaps them, since a sight line is the same from either end.
        """
        if self.sees_cell:
            return self.target_height, self.height
        return self.height, self.target_height


@public
def visibility_index(
    terrain: Terrain,
    options: IndexOptions = IndexOptions(),
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Array:
    """Estimate the area that is visible from each cell, along evenly spread rays.

    Parameters
    ----------
    terrain : Terrain
        The DEM, in metres.
    options : IndexOptions, optional
        The number of rays, their length and the heights.
    area : StudyArea, optional
        The cells to stand on. By default all. They see beyond it.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (rows, columns) ndarray of float32
        Square metres, or shares. NaN on voids and masked cells.

    Examples
    --------
    >>> flat = Terrain.from_array(np.zeros((41, 41)), 10)
    >>> round(float(visibility_index(flat, IndexOptions(max_distance=100))[20, 20]))
    31416
    """
    areas = np.full(terrain.grid.shape, np.nan, np.float32)
    for window, tile in iter_visibility_index(terrain, options, area=area, job=job):
        areas[window.within()] = tile
    return areas


@public
def iter_visibility_index(
    terrain: Terrain,
    options: IndexOptions = IndexOptions(),
    *,
    area: StudyArea | None = None,
    job: Job | None = None,
) -> Iterator[tuple[Window, Array]]:
    """Yield the result of `visibility_index` in tiles that fit the memory budget.

    Parameters
    ----------
    terrain, options, area, job
        As in `visibility_index`.

    Yields
    ------
    window : Window
        A window of the DEM. Each cell of the study area's window comes once.
    areas : ndarray
        The square metres, or shares, in that window.

    Examples
    --------
    >>> flat = Terrain.from_array(np.zeros((3, 4)), 10)
    >>> [areas.shape for _, areas in iter_visibility_index(flat)]
    [(3, 4)]
    """
    job = job or Job()
    grid = terrain.grid
    ground = terrain.ground
    study_area = area_on(grid, area)
    own_height, far_height = options.heights
    has_ground = bool(terrain.screens) or options.as_share
    if not 4 <= options.directions <= 10_000:
        raise InputError(
            f"The number of directions is {options.directions}. Give from 4 to 10,000."
        )
    curvature = float(make_viewpoints(options.observers(0, 0), terrain)[0]["curvature"][0])

    @lru_cache(maxsize=1)
    def rays_for(width: float, height: float) -> tuple[Array, Array, float]:
        return _rays(options, curvature, width, height, max(grid.rows, grid.columns))

    def rays_at(window: Window) -> tuple[Array, Array, float]:
        band = window.top // _BAND_ROWS * _BAND_ROWS
        middle = (band + min(band + _BAND_ROWS, grid.rows) - 1) // 2
        width, height = ground.cell_sizes(np.array([middle]))
        return rays_for(max(float(width[0]), 1e-3), float(height[0]))

    def pieces() -> Iterator[RayTile]:
        # Tiles keep their places on the DEM, since in degrees their rows share a cell size.
        top = study_area.window.top // shape[0] * shape[0]
        for tile in replace(study_area.window, top=top).tiles(*shape):
            window = tile & study_area.window
            steps, offsets, own_area = rays_at(window)
            reach = _reach(steps)
            held = window.grown(*reach) & grid.window
            if held_bytes * held.cells > job.memory:
                raise InputError(
                    f"This distance reaches {held.cells:,} cells at once, which takes over the "
                    "memory budget. Give a shorter one, or raise GPU_GEOPROC_MEMORY_MB to "
                    f"{held_bytes * held.cells >> 19}."
                )
            # No ray sinks further below its ends than the Earth bulges half way along it.
            bulge = float(steps["drop"].max(initial=0)) / 4
            heights, bare = _tables(terrain.patch([held]), has_ground, bulge)
            most_depth = far_height + _GRAZING if terrain.masks else np.inf
            yield RayTile(window, held, heights, steps, offsets, own_area, bare, most_depth)

    def finished(rays: RayTile, totals: Array) -> tuple[Window, Array]:
        own = rays.window.within(rays.held)
        bare = (rays.heights if rays.bare is None else rays.bare)[own]
        is_wanted = bare > ANY_HEIGHT
        if terrain.masks:
            is_wanted &= rays.heights[own] - bare <= own_height + _GRAZING
        if (inside := study_area.inside(rays.window)) is not None:
            is_wanted &= inside
        values = totals[0] / totals[1] if options.as_share else totals[0]
        return rays.window, np.where(is_wanted, values, np.float32(np.nan))

    tables = 2 if has_ground else 1
    held_bytes = 24 if has_ground else 8
    steps = study_area.window.cells * tables * len(rays_at(grid.window)[0])
    cost = KernelCost(
        steps * _COMPILED_SECONDS_PER_STEP, 47.0 * steps, 0, is_vectorised=True, folders=("index",)
    )
    job.choose_backend(steps * _SECONDS_PER_STEP, calls="short", may_travel=True, cost=cost)
    most_cells = min(job.profile.tile_side**2, 2 * job.share_of(study_area.window.cells))
    side = tile_side(job.piece_memory, _BYTES_PER_CELL, most_cells=most_cells, least=64)
    shape = (side, side) if ground.latitudes is None else (_BAND_ROWS, side * side // _BAND_ROWS)
    # Each piece holds all the heights within its rays' reach, which limits how many can be under
    # way.
    reach = np.array(_reach(rays_at(grid.window)[0]))
    held_cells = math.prod(np.minimum(shape + 2 * reach, grid.shape).tolist())
    # A solver adds a padded copy of those heights, and its sums.
    piece_bytes = (10 * held_cells + _BYTES_PER_CELL * math.prod(shape)) * tables
    room = max(job.memory // piece_bytes - 1, 1)
    work: Work[RayTile, Array] = Work(
        own_height,
        numpy=cpu.VisibilityIndexSolver,
        gpu=launchers.VisibilityIndexSolver,
        compiled=compiled.VisibilityIndexSolver,
        queue=job.profile.queue if room >= 2 * job.workers else 1,
        most_threads=room,
    )
    return starmap(finished, job.run(work, pieces(), study_area.window.cells))


def _tables(patch: Patch, wants_ground: bool, bulge: float) -> tuple[Array, Array | None]:
    """Return `RayTile.heights` and `RayTile.bare`.

    A void has no target, so its ground is `VOID`.
    """
    shape = patch.window.shape
    heights = bare = patch.heights.astype(np.float32, copy=False).reshape(shape)
    if patch.bare is not None:
        bare = patch.bare.astype(np.float32, copy=False).reshape(shape)
    if patch.voids is not None:
        voids = patch.voids.reshape(shape)
        lowest = bare.min(where=~voids, initial=np.inf)
        if patch.bare is None and heights.max(where=voids, initial=VOID) < lowest - bulge:
            heights[voids] = VOID  # They block nothing, and one table takes half the time.
        else:
            return heights, np.where(voids, np.float32(VOID), bare)
    return heights, bare if wants_ground else None


def _reach(steps: Array) -> list[int]:
    """Return how many rows and how many columns the rays reach."""
    return [int(np.abs(steps[f"next_{axis}"]).max(initial=0)) for axis in ("row", "column")]


def _rays(
    options: IndexOptions, curvature: float, width: float, height: float, most: int
) -> tuple[Array, Array, float]:
    """Return all rays' `STEP` records, the offset of each ray's first, and a cell's area.

    `width` and `height` are a cell's metres, and no ray has over `most` steps.
    """
    east, north = sincos_degrees((np.arange(options.directions) + 0.5) * 360 / options.directions)
    pace = np.stack([north / height, east / width])
    stride = 1 / np.abs(pace).max(axis=0)  # This is the metres from ring to ring.
    counts = np.minimum(options.max_distance / stride + 1e-9, most).astype(np.int64)
    ray, offsets = owners_of(counts), offsets_of(counts)
    ring = ranks_in_runs(counts) + 1
    position = (ring * (pace * stride)[:, ray]).round(9)
    distance = ring * stride[ray]

    steps = np.empty(len(ray), STEP)
    steps["row"], steps["column"] = np.trunc(position)
    steps["next_row"], steps["next_column"] = np.sign(position) * np.ceil(np.abs(position))
    steps["share"] = (np.abs(position) % 1).max(axis=0)
    steps["drop"] = curvature * distance**2
    steps["nearness"] = 1 / distance
    steps["lift"] = (options.heights[1] + _GRAZING) / distance
    # A sample stands for its part of the sector: pi (outer^2 - inner^2) / directions. The first
    # starts at the circle that has the area of the observer's own cell.
    inner = np.where(ring == 1, math.sqrt(width * height / math.pi), distance - stride[ray] / 2)
    outer = np.where(
        (ring == counts[ray]) & (ring < most), options.max_distance, distance + stride[ray] / 2
    )
    steps["area"] = (outer**2 - inner**2) * math.pi / options.directions
    return steps, offsets, width * height
