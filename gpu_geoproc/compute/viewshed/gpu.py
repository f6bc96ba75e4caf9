"""The visibility solvers by kernel."""

from __future__ import annotations

import threading
import weakref
from itertools import pairwise

import cupy as cp
import numpy as np

from ...runtime.gpu import cuda
from ...runtime.progress import checkpoint
from ..arrays import Array, slices
from ..grid import Window
from ..raster.ground import Ground
from ..raster.terrain import Patch
from .index import Rays
from .links import Lines
from .observers import range_of
from .pieces import OUTPUTS, Question, Tally, Views, cells_in_range

_VIEWSHED = cuda.Program(__file__, "viewshed.cu")
_LINKS = cuda.Program(__file__, "links.cu")
_INDEX = cuda.Program(__file__, "index.cu")
_BATCH = 32  # Neighbouring observers in one launch.
_STRIDES = (8, 64, 512)  # STRIDE in shortcuts.cuh
_BANDS = 32  # BANDS in shortcuts.cuh


def _window_struct(window: Window) -> cuda.Struct:
    return cuda.Struct(top=window.top, left=window.left, bottom=window.bottom, right=window.right)


def _upload_records(records: Array) -> cuda.DeviceArray:
    return cuda.upload(np.ascontiguousarray(records).view(np.uint8))


def _ground_struct(ground: Ground) -> cuda.Struct:
    meridian = None if ground.latitudes is None else cuda.upload(ground.meridian.T)
    return cuda.Struct(width=ground.width, height=ground.height, meridian=meridian)


def _patch_struct(patch: Patch) -> cuda.Struct:
    return cuda.Struct(
        heights=cuda.upload(patch.heights),
        is_double=patch.heights.dtype == np.float64,
        starts=cuda.upload(patch.starts),
        top=patch.window.top,
        left=patch.window.left,
    )


def _max_pyramid(patch: Patch, on_device: cuda.Struct) -> cuda.Struct:
    """Tables of the greatest height around each block, which let a sight line skip ahead."""
    shapes = [tuple(-(-length // stride) for length in patch.window.shape) for stride in _STRIDES]
    tables = [cp.empty(shape, "f4") for shape in shapes]
    spans = cuda.upload(patch.spans)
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
    return cuda.Struct(tables=tables, columns=[shape[1] for shape in shapes])


def _crests(views: Views, batch: slice, patch: cuda.Struct, eyes: cuda.DeviceArray) -> cuda.Struct:
    """Tables of the ring most likely to hide each cell, which a sight line tries first."""
    own, part = views.eyes[batch], views.window
    reach = max(
        (np.minimum(own["bottom"], part.bottom) - own["row"]).max(),
        (np.minimum(own["right"], part.right) - own["column"]).max(),
        (own["row"] - np.maximum(own["top"], part.top)).max(),
        (own["column"] - np.maximum(own["left"], part.left)).max(),
    )
    rays, band = int(np.clip(reach // 8, 1, 256)), int(reach) // _BANDS + 1
    table = cp.empty((len(own) * 8 * rays, _BANDS), "i4")
    crests = cuda.Struct(rings=table, rays=rays, band=band)
    _VIEWSHED.launch(
        "find_crests",
        len(table),
        patch=patch,
        held=_window_struct(views.patch.window),
        eyes=eyes,
        first_eye=batch.start,
        crests=crests,
        cost=20 * reach,
        threads_per_item=_BANDS,
    )
    return crests


class _LatestPatch:
    """Consecutive pieces share a patch, which is then uploaded once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: tuple[weakref.ref[Patch], cuda.Struct, cuda.Struct] | None = None

    def on_device(self, patch: Patch) -> tuple[cuda.Struct, cuda.Struct]:
        """The patch, and its max pyramid."""
        with self._lock:
            if self._held is None or self._held[0]() is not patch:
                self._held = None
                cuda.trim_pool()
                uploaded = _patch_struct(patch)
                self._held = weakref.ref(patch), uploaded, _max_pyramid(patch, uploaded)
            return self._held[1:]


class Viewer:
    def __init__(self, question: Question) -> None:
        self._question, self._ground = question, _ground_struct(question.ground)
        self._patches = _LatestPatch()

    def __call__(self, views: Views) -> tuple[Tally, Array]:
        question, window = self._question, views.window
        (patch, pyramid), eyes = self._patches.on_device(views.patch), _upload_records(views.eyes)
        values, areas = cp.empty(window.shape, "f4"), cp.zeros(len(views.eyes))
        squared = cp.empty(window.shape) if question.output == "nearest" else None
        widths, heights = question.ground.cell_sizes(np.arange(window.top, window.bottom))
        tally = cuda.Struct(
            output=OUTPUTS.index(question.output),
            values=values,
            squared=squared,
            areas=areas if question.wants_areas else None,
            cell_areas=cuda.upload(widths * heights),
            top=window.top,
            left=window.left,
            columns=window.shape[1],
        )
        _VIEWSHED.launch("clear", values.size, tally=tally, cost=2)
        for batch in slices(len(views.eyes), _BATCH):
            checkpoint(batch.start / len(views.eyes))
            part = window & range_of(views.eyes[batch])
            if not part.cells:
                continue
            depth = cells_in_range(views.eyes[batch], part).sum() / part.cells
            tiles = -(-part.shape[0] // 4) * -(-part.shape[1] // 8)
            steps = 20 * max(part.shape) if question.output == "height" else 300
            cost = cuda.WARP * depth * steps
            _VIEWSHED.launch(
                "look",
                tiles,
                patch=patch,
                pyramid=pyramid,
                crests=_crests(views, batch, patch, eyes),
                ground=self._ground,
                eyes=eyes,
                first_eye=batch.start,
                last_eye=batch.stop,
                window=_window_struct(part),
                tally=tally,
                cost=cost,
                threads_per_item=cuda.WARP,
            )
        found = Tally(
            window, cuda.download(values), None if squared is None else cuda.download(squared)
        )
        return found, cuda.download(areas)


class Tracer:
    def __init__(self, ground: Ground) -> None:
        self._ground = _ground_struct(ground)

    def __call__(self, lines: Lines) -> Array:
        results = cp.empty((len(lines.rises), 4))
        _LINKS.launch(
            "trace",
            len(results),
            patch=_patch_struct(lines.patch),
            ground=self._ground,
            eyes=_upload_records(lines.eyes),
            observers=cuda.upload(lines.observers),
            ends=cuda.upload(lines.ends),
            rises=cuda.upload(lines.rises),
            results=results,
            cost=100 * sum(lines.patch.window.shape),
            threads_per_item=cuda.WARP,
        )
        return cuda.download(results)


class Indexer:
    def __init__(self, eye_height: float) -> None:
        self._eye_height = float(eye_height)

    def __call__(self, rays: Rays) -> Array:
        areas = cp.empty(rays.window.shape, "f4")
        _INDEX.launch(
            "sum_visible_area",
            areas.size,
            heights=cuda.upload(rays.heights),
            rows=rays.held.shape[0],
            columns=rays.held.shape[1],
            window=_window_struct(rays.window.shifted(-rays.held.top, -rays.held.left)),
            steps=_upload_records(rays.steps),
            offsets=cuda.upload(rays.offsets),
            directions=len(rays.offsets) - 1,
            eye_height=self._eye_height,
            own_area=rays.own_area,
            areas=areas,
            cost=len(rays.steps),
        )
        return cuda.download(areas)
