"""The launchers of far_field.cpp and nearest.cpp: IDW on a CPU with compiled kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from .._interpolation.targets import PointBlock, Tile
from .._point_search.compiled import QUERIES_IN_ITEM, build_kd_tree, packet_cost, search_struct
from .._raster.structs import lattice
from .._work import upload_optional
from . import launchers
from .far_field import SampleLists, may_sum_in_float32
from .problem import IdwProblem

_PROGRAM = device.Program(__file__, "far_field.cpp")
_NEAREST = device.Program(__file__, "nearest.cpp")
_CHUNK = 2048  # CHUNK_SAMPLES in far_field.cpp
_PAIRS_IN_ITEM = 1 << 22  # Cancelling waits for one item.


class NearestIdwSolver:
    """Estimates each target from its nearest few samples, where there are no barriers."""

    def __init__(self, problem: IdwProblem) -> None:
        self._problem = problem
        self._weighting = launchers.weighting_struct(problem)
        self._masses = upload_optional(problem.masses)
        self._tree = build_kd_tree(problem.options.metric, problem.points)

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem = self._problem
        sites = problem.sites(piece)
        out = np.empty((problem.fields, *sites.shape))
        size = int(piece.size)
        _NEAREST.launch(
            "estimate_from_nearest",
            -(-size // QUERIES_IN_ITEM),
            tree=self._tree,
            search=search_struct(problem.neighbourhood),
            weighting=self._weighting,
            masses=self._masses,
            min_points=problem.options.min_points,
            located=lattice(sites.x, sites.y),
            own=upload_optional(sites.own),
            columns=sites.shape[1],
            size=size,
            out=out,
            cost=packet_cost(problem.options.metric, len(problem.points)),
        )
        return out


class FarFieldSolver(launchers.FarFieldSolver):
    """The GPU's solver, with its three costly steps replaced by SIMD kernels for a CPU."""

    _separated_chunk = 1 << 16

    def _divide(self, samples: Array, chunks: Array, bands: Array) -> tuple[Array, Array, Array]:
        room = int((chunks[:, 2] - chunks[:, 1]).sum()) + 1
        near, far = np.empty(room, np.int32), np.empty(room, np.int32)
        starts = np.zeros((len(chunks) + 1, 2), np.int64)
        _PROGRAM.launch(
            "separate_in_order",
            len(chunks),
            places=self._places,
            samples=samples,
            chunks=device.upload(chunks),
            bands=bands,
            list_offsets=starts,
            near=near,
            far=far,
            cost=10 * self._separated_chunk,
        )
        return near, far, starts.T

    def _inherit(self, sums: device.Array, **arguments: Any) -> None:
        _PROGRAM.launch(
            "inherit_in_vectors",
            sums.shape[1],
            sums=sums,
            cost=300 * len(sums) * sums.shape[2],
            **arguments,
        )

    def _accumulate(
        self, lists: SampleLists, targets: device.Struct, located: device.Struct, sums: device.Array
    ) -> None:
        problem = self._problem
        size = sums.shape[2]
        length = min(_CHUNK, _PAIRS_IN_ITEM // size)
        chunks = lists.chunks(np.arange(sums.shape[1]), length)
        _PROGRAM.launch(
            "accumulate_in_vectors",
            len(chunks),
            metric=self._metric,
            weighting=self._weighting,
            places=self._places,
            samples=lists.samples,
            chunks=device.upload(chunks),
            targets=targets,
            located=located,
            in_float32=may_sum_in_float32(problem) and problem.options.power in (1, 2, 3),
            planes=launchers.planes_of(sums),
            sums=sums,
            cost=size * length * len(sums),
        )
