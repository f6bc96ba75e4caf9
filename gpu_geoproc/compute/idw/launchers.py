"""The IDW solvers that launch neighbours.cu and far_field.cu."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, offsets_of
from .._interpolation.targets import PointBlock, Tile
from .._point_search.launchers import build_tree as build_index
from .._point_search.launchers import search_cost, search_struct
from .._raster.structs import lattice
from .._work import upload_optional
from ..geodesy import PLANAR
from ..geodesy.launchers import arcs_struct, metric_struct, upload_places
from .far_field import SampleLists, TileLevel, barycentric_basis, build_tree, may_sum_in_float32
from .problem import IdwProblem
from .weights import tolerance

_NEIGHBOURS = device.Program(__file__, "neighbours.cu")
_FAR_FIELD = device.Program(__file__, "far_field.cu")
# A work item holds this many samples, so many blocks share a tile in which samples are dense.
_CHUNK = 1024
_BLOCK = 256  # This must equal BATCH in far_field.cu.
_HIGHEST_FLOAT32_POWER = 3


def weighting_struct(problem: IdwProblem) -> device.Struct:
    options = problem.options
    return device.Struct(
        values=device.upload(problem.values),
        power=options.power,
        smoothing=options.smoothing,
        length=problem.length,
        arcs=arcs_struct(options.metric, tolerance(options)),
        scales=device.upload(problem.scales.T),
        fields=problem.fields,
    )


def planes_of(sums: device.Array) -> device.Struct:
    """Return the `SumPlanes` struct of sums whose shape is (planes, tiles, targets, 2)."""
    return device.Struct(count=len(sums), stride=sums[0].size // 2)


class NeighbourhoodIdwSolver:
    """Estimates each target from its search neighbourhood, with a thread for each target."""

    def __init__(self, problem: IdwProblem) -> None:
        self._problem = problem
        self._weighting = weighting_struct(problem)
        self._masses = upload_optional(problem.masses)
        self._index = build_index(problem.options.metric, problem.points[:, None])
        has_barriers = len(problem.barriers) > 0
        self._segments = build_index(
            PLANAR, problem.barriers if has_barriers else np.zeros((1, 2, 2))
        )
        self._on_map = device.upload(problem.on_map) if has_barriers else None

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem, neighbourhood = self._problem, self._problem.neighbourhood
        sites = problem.sites(piece)
        out = device.empty((problem.fields, *sites.shape))
        size = int(piece.size)
        is_bounded = neighbourhood.count and not len(problem.barriers)
        visited = neighbourhood.count if is_bounded else len(problem.points)
        _NEIGHBOURS.launch(
            "estimate",
            size,
            scatter=device.scatter(size),
            tree=self._index,
            metric=metric_struct(problem.options.metric),
            search=search_struct(neighbourhood, size),
            weighting=self._weighting,
            masses=self._masses,
            min_points=problem.options.min_points,
            segments=self._segments,
            samples_on_map=self._on_map,
            period=problem.period,
            located=lattice(sites.x, sites.y),
            on_map=lattice(sites.map_x, sites.map_y),
            own=upload_optional(sites.own),
            columns=sites.shape[1],
            size=size,
            out=out,
            cost=search_cost(problem.options.metric, visited),
        )
        return device.download(out)


class FarFieldSolver:
    """Estimates from all samples, by descending the tree of far_field.py a level at a time."""

    _separated_chunk = _CHUNK

    def __init__(self, problem: IdwProblem) -> None:
        self._problem = problem
        metric = problem.options.metric
        self._metric = metric_struct(metric)
        self._weighting = weighting_struct(problem)
        self._places = upload_places(metric, problem.points)
        count = len(problem.points)
        self._everything = SampleLists(
            device.upload(np.arange(count), np.int32), np.array([0, count])
        )
        is_low = problem.options.power <= _HIGHEST_FLOAT32_POWER
        self._in_float32 = is_low and may_sum_in_float32(problem)

    def __call__(self, piece: Tile | PointBlock) -> Array:
        sites = self._problem.sites(piece)
        tree = build_tree(self._problem, sites)
        basis = device.upload(barycentric_basis(tree.order))

        def inherited(
            targets: device.Struct, on_map: device.Struct, parents: Array, size: int
        ) -> device.Array:
            fresh = device.zeros((1 + self._problem.fields // 2, len(parents), size, 2))
            if above is not None:
                self._inherit(
                    fresh,
                    targets=targets,
                    on_map=on_map,
                    parents=device.upload(parents),
                    boxes=device.upload(above.boxes),
                    parent_sums=sums,
                    above=planes_of(sums),
                    planes=planes_of(fresh),
                    basis=basis,
                    order=tree.order,
                )
            return fresh

        near = self._everything
        above: TileLevel | None = None
        sums: device.Array = None
        at_nodes = device.Struct(
            height=tree.order, width=tree.order, rows=None, columns=None, own=None
        )
        for level in tree.levels:
            near, far = self._separate(level, near)
            on_map = lattice(level.nodes.map_x, level.nodes.map_y)
            sums = inherited(at_nodes, on_map, level.parents, tree.order**2)
            above = level
            self._accumulate(far, at_nodes, lattice(level.nodes.x, level.nodes.y), sums)

        at_leaves = device.Struct(
            height=tree.rows.shape[1],
            width=tree.columns.shape[1],
            rows=device.upload(tree.rows),
            columns=device.upload(tree.columns),
            own=upload_optional(sites.own),
        )
        size = tree.rows.shape[1] * tree.columns.shape[1]
        located = lattice(sites.x, sites.y)
        sums = inherited(
            at_leaves, lattice(sites.map_x, sites.map_y), np.arange(len(tree.rows)), size
        )
        self._accumulate(near, at_leaves, located, sums)
        out = device.empty((self._problem.fields, *sites.shape))
        _FAR_FIELD.launch(
            "finish",
            sums[0].size // 2,
            metric=self._metric,
            weighting=self._weighting,
            places=self._places,
            near=near.samples,
            offsets=device.upload(near.offsets),
            targets=at_leaves,
            located=located,
            planes=planes_of(sums),
            sums=sums,
            columns=sites.shape[1],
            size=out[0].size,
            out=out,
            cost=2000,
        )
        return device.download(out)

    def _inherit(self, sums: device.Array, **arguments: Any) -> None:
        shape = arguments["targets"].fields
        columns, cost = sums.shape[1] * shape["width"], len(sums) * (2000 + 300 * shape["height"])
        _FAR_FIELD.launch("inherit", columns, sums=sums, cost=cost, **arguments)

    def _separate(
        self, level: TileLevel, inherited: SampleLists
    ) -> tuple[SampleLists, SampleLists]:
        """Divide the samples that are near each tile's parent into near and far, in order."""
        chunks = inherited.chunks(level.parents, self._separated_chunk)
        tiles = len(level.parents)
        bands = np.zeros((tiles, 5))
        bands[:, : level.centres.shape[1]], bands[:, 3:] = level.centres, level.far_band
        near, far, starts = self._divide(inherited.samples, chunks, bands)
        offsets = starts[:, np.searchsorted(chunks[:, 0], np.arange(tiles + 1))]
        return SampleLists(near, offsets[0]), SampleLists(far, offsets[1])

    def _divide(
        self, samples: device.Array, chunks: Array, bands: Array
    ) -> tuple[device.Array, device.Array, Array]:
        """Return the near samples, the far ones, and the offsets of each chunk in both lists."""
        launch = partial(
            _FAR_FIELD.launch,
            "separate",
            len(chunks),
            places=self._places,
            samples=samples,
            chunks=device.upload(chunks),
            bands=device.upload(bands),
            cost=20 * _CHUNK,
            threads_per_item=device.warp(),
        )
        counts = device.empty(len(chunks), "i8")
        launch(list_offsets=counts, near=None, far=None)
        far_counts = device.download(counts)
        starts = np.stack(
            [offsets_of(chunks[:, 2] - chunks[:, 1] - far_counts), offsets_of(far_counts)]
        )
        near, far = (device.empty(int(total) + 1, "i4") for total in starts[:, -1])
        launch(list_offsets=device.upload(starts.T), near=near, far=far)
        return near, far, starts

    def _accumulate(
        self, lists: SampleLists, targets: device.Struct, located: device.Struct, sums: device.Array
    ) -> None:
        chunks = lists.chunks(np.arange(sums.shape[1]), _CHUNK)
        size = sums.shape[2]
        is_planar = self._problem.options.metric.is_planar
        block = min(_BLOCK, -(-size // device.warp()) * device.warp())
        launch = partial(
            _FAR_FIELD.launch,
            "accumulate_float32" if self._in_float32 else "accumulate_float64",
            len(chunks),
            metric=self._metric,
            weighting=self._weighting,
            places=self._places,
            samples=lists.samples,
            chunks=device.upload(chunks),
            targets=targets,
            located=located,
            cost=size * _CHUNK * (1 if self._in_float32 and is_planar else 200),
            threads_per_item=block,
            block=block,
        )
        for plane in range(len(sums)):
            launch(plane=plane, sums=sums[plane])
