"""The viewshed, sight-line and horizon solvers that launch viewshed.cu and crossings.cu."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ....runtime.kernels import device
from ....runtime.progress import checkpoint
from ..._arrays import Array, slices
from ..._raster.ground import Ground
from ..._raster.structs import window_struct
from ..._work import threads_for, upload_optional
from ..terrain.patch import Patch
from .crossings import LinesPiece
from .observers import range_of
from .pieces import (
    NO_BYTE,
    OUTPUTS,
    Tally,
    ViewshedPiece,
    ViewshedSetup,
    cells_in_range,
    farthest_ring,
)

_VIEWSHED = device.Program(__file__, "viewshed.cu")
_CROSSINGS = device.Program(__file__, "crossings.cu")
# This many neighbouring viewpoints share a launch. With a range of few cells, launching takes
# longer than the kernel, so more share one.
_BATCH = 32
_SHORT_RANGE_BATCH = 128
_SHORT_RANGE = 200
_STRIDES = (8, 64, 512)  # These must equal STRIDE in shortcuts.cuh.
_BANDS = 32  # This must equal BANDS in shortcuts.cuh.

Derivation = Callable[[Patch, device.Struct], device.Struct]


def ground_struct(ground: Ground) -> device.Struct:
    meridian = None if ground.latitudes is None else device.upload(ground.meridian.T)
    return device.Struct(width=ground.width, height=ground.height, meridian=meridian)


def patch_struct(patch: Patch) -> device.Struct:
    return device.Struct(
        heights=device.upload(patch.heights),
        bare=upload_optional(patch.bare),
        voids=upload_optional(patch.voids),
        is_double=patch.heights.dtype == np.float64,
        is_bare_double=patch.ground.heights.dtype == np.float64,
        masks=patch.masks,
        starts=device.upload(patch.starts),
        top=patch.window.top,
        left=patch.window.left,
    )


def max_pyramid(patch: Patch, on_device: device.Struct) -> device.Struct:
    """Build tables of the greatest height around each block, which let a sight line skip ahead."""
    shapes = [tuple(-(-length // stride) for length in patch.window.shape) for stride in _STRIDES]
    tables = [device.empty(shape, "f4") for shape in shapes]
    spans = device.upload(patch.spans)
    _VIEWSHED.launch(
        "fill_pyramid",
        tables[0].size,
        patch=on_device,
        spans=spans,
        rows=len(spans),
        columns=shapes[0][1],
        table=tables[0],
        cost=1000,
    )
    for finer, coarser in pairwise(tables):
        _VIEWSHED.launch(
            "coarsen_pyramid",
            coarser.size,
            finer=finer,
            finer_rows=finer.shape[0],
            finer_columns=finer.shape[1],
            columns=coarser.shape[1],
            table=coarser,
            cost=1000,
        )
    return device.Struct(tables=tables, columns=[shape[1] for shape in shapes])


def _crests(
    piece: ViewshedPiece, batch: slice, patch: device.Struct, viewpoints: device.Array
) -> device.Struct:
    """Build tables of the ring most likely to hide each cell, which a sight line tries first."""
    own = piece.viewpoints[batch]
    reach = farthest_ring(own, piece.window)
    rays, band = int(np.clip(reach // 8, 1, 256)), reach // _BANDS + 1
    table = device.empty((len(own) * 8 * rays, _BANDS), "i4")
    crests = device.Struct(rings=table, rays=rays, band=band)
    _VIEWSHED.launch(
        "find_crests",
        len(table),
        patch=patch,
        held=window_struct(piece.patch.window),
        viewpoints=viewpoints,
        first_viewpoint=batch.start,
        crests=crests,
        cost=20 * reach,
        threads_per_item=device.warp(),
    )
    return crests


def _are_limited(viewpoints: Array) -> bool:
    """Return whether any has a least distance, a sector or vertical limits.

    Testing those for each cell would be a fifth of the kernel's float64.
    """
    is_all_round = (viewpoints["min_distance"] == 0) & (viewpoints["azimuth_span"] >= 360)
    is_all_round &= (viewpoints["angle_min"] <= -90) & (viewpoints["angle_max"] >= 90)
    return not is_all_round.all()


class DevicePatch:
    """A patch on the device, with a cache of the tables that are derived from it."""

    def __init__(self, struct: device.Struct) -> None:
        self.struct = struct
        self._derived: dict[Derivation, device.Struct] = {}
        self._lock = threading.Lock()

    def derived(self, make: Derivation, patch: Patch) -> device.Struct:
        """Return the tables that `make` builds from this patch, building them on the first call."""
        with self._lock:
            if make not in self._derived:
                self._derived[make] = make(patch, self.struct)
            return self._derived[make]

    def pyramid(self, patch: Patch) -> device.Struct:
        return self.derived(max_pyramid, patch)


class PatchCache:
    """Keeps the latest patch on the device, so that consecutive pieces upload it only once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cached: tuple[weakref.ref[Patch], DevicePatch] | None = None

    def on_device(self, patch: Patch) -> DevicePatch:
        with self._lock:
            if self._cached is None or self._cached[0]() is not patch:
                self._cached = None
                device.trim_pool()
                self._cached = weakref.ref(patch), DevicePatch(patch_struct(patch))
            return self._cached[1]


def bitmaps_struct(words: device.Array, origins: Array, strides: Array) -> device.Struct:
    return device.Struct(
        words=words, origins=device.upload(origins), strides=device.upload(strides)
    )


class DeviceTally:
    """A piece's tally on the device, with the area that each viewpoint sees. It starts empty."""

    def __init__(self, setup: ViewshedSetup, piece: ViewshedPiece) -> None:
        self._window = window = piece.window
        self._allows_bytes = setup.allows_bytes
        self.values = device.empty(window.shape, "f4")
        self._squared = device.empty(window.shape) if setup.output == "nearest" else None
        self._areas = device.zeros(len(piece.viewpoints))
        self.struct = device.Struct(
            output=OUTPUTS.index(setup.output),
            values=self.values,
            squared=self._squared,
            areas=self._areas if setup.wants_areas else None,
            cell_areas=device.upload(setup.ground.cell_areas(window)),
            inside=upload_optional(piece.inside),
            seen=device.Struct(words=None, origins=None, strides=None),
            top=window.top,
            left=window.left,
            columns=window.shape[1],
        )
        _VIEWSHED.launch("clear_tally", window.cells, tally=self.struct, cost=2)

    def download(self) -> tuple[Tally, Array]:
        squared = None if self._squared is None else device.download(self._squared)
        values = self.values
        if self._allows_bytes:  # Copying and converting floats takes longer than finding them.
            values = device.empty(values.shape, np.uint8)
            _VIEWSHED.launch(
                "narrow_tally", values.size, values=self.values, none=NO_BYTE, bytes=values, cost=2
            )
        tally = Tally(self._window, device.download(values), squared)
        return tally, device.download(self._areas)


class ViewshedSolver:
    """Solves viewsheds with a thread for each cell, which marches its own sight lines."""

    def __init__(self, setup: ViewshedSetup) -> None:
        self.setup = setup
        self.ground = ground_struct(setup.ground)
        self._patches = PatchCache()

    def __call__(self, piece: ViewshedPiece) -> tuple[Tally, Array]:
        device_patch = self.on_device(piece.patch)
        tally = DeviceTally(self.setup, piece)
        self.add(piece, device_patch, tally.struct)
        return tally.download()

    def on_device(self, patch: Patch) -> DevicePatch:
        return self._patches.on_device(patch)

    def add(self, piece: ViewshedPiece, device_patch: DevicePatch, tally: device.Struct) -> None:
        """Add what the piece's viewpoints see of `device_patch` to a tally."""
        viewpoints = device.upload_records(piece.viewpoints)
        pyramid = device_patch.pyramid(piece.patch)
        count = len(piece.viewpoints)
        is_short = count > 0 and farthest_ring(piece.viewpoints, piece.window) <= _SHORT_RANGE
        for batch in slices(count, _SHORT_RANGE_BATCH if is_short else _BATCH):
            checkpoint(batch.start / count)
            part = piece.window & range_of(piece.viewpoints[batch])
            if not part.cells:
                continue
            depth = cells_in_range(piece.viewpoints[batch], part).sum() / part.cells
            steps = 20 * max(part.shape) if self.setup.output == "height" else 300
            _VIEWSHED.launch(
                "march_viewsheds",
                threads_for(part.shape),
                patch=device_patch.struct,
                pyramid=pyramid,
                crests=_crests(piece, batch, device_patch.struct, viewpoints),
                ground=self.ground,
                viewpoints=viewpoints,
                first_viewpoint=batch.start,
                last_viewpoint=batch.stop,
                is_limited=_are_limited(piece.viewpoints[batch]),
                window=window_struct(part),
                tally=tally,
                cost=depth * steps + batch.stop - batch.start,
            )


class SightLineSolver:
    """The kernel twin of `cpu.SightLineSolver`, with a warp for each line."""

    KERNEL = "trace_sight_lines"
    RESULTS = 6

    def __init__(self, ground: Ground) -> None:
        self._ground = ground_struct(ground)

    def __call__(self, piece: LinesPiece) -> Array:
        lines = piece.lines
        results = device.empty((len(lines), self.RESULTS))
        _CROSSINGS.launch(
            self.KERNEL,
            len(lines),
            patch=patch_struct(piece.patch),
            ground=self._ground,
            lines=device.Struct(
                viewpoints=device.upload_records(lines.viewpoints),
                observers=device.upload(lines.observers),
                ends=device.upload(lines.ends),
                numbers=device.upload(lines.numbers),
            ),
            results=results,
            cost=100 * sum(piece.patch.window.shape),
            threads_per_item=device.warp(),
        )
        return device.download(results)


class HorizonSolver(SightLineSolver):
    """The kernel twin of `cpu.HorizonSolver`, with a warp for each line."""

    KERNEL = "find_horizons"
    RESULTS = 3
