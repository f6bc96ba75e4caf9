"""The kriging solvers that launch kernels.cu. They are the twins of those in cpu.py."""

from __future__ import annotations

import math
from typing import Any

from ...runtime.kernels import device
from .._arrays import Array
from .._interpolation.targets import PointBlock, Tile
from .._point_search.launchers import build_tree
from .._raster.structs import lattice
from .._work import upload_optional
from ..geodesy.launchers import arcs_struct, metric_struct, upload_places
from .problem import GlobalSystem, KrigingProblem
from .variogram import LAG_TOLERANCE, MODELS

_PROGRAM = device.Program(__file__)


def _variogram(problem: KrigingProblem) -> device.Struct:
    variogram, metric = problem.variogram, problem.options.metric
    return device.Struct(
        metric=metric_struct(metric),
        arcs=arcs_struct(metric, LAG_TOLERANCE),
        model=MODELS.index(variogram.model),
        share=variogram.sill / variogram.total_sill,
        inverse_range=1 / variogram.range,
        sine=math.sin(math.radians(variogram.angle)),
        cosine=math.cos(math.radians(variogram.angle)),
        stretch=1 / variogram.ratio**2 - 1,
    )


class LocalKrigingSolver:
    def __init__(self, problem: KrigingProblem) -> None:
        self._problem = problem
        self._variogram = _variogram(problem)
        self._tree = build_tree(problem.options.metric, problem.points[:, None])
        self._values = device.upload(problem.values)

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem = self._problem
        size = int(piece.size)
        sites = problem.sites(piece)
        each, capacity = problem.workspace, problem.capacity
        out = device.empty((2, *sites.shape))
        # A CPU takes the targets one after another, so one workspace serves them all.
        stride, run = (each, 1) if device.warp() > 1 else (0, 32)
        runs = -(-size // run)
        _PROGRAM.launch(
            "krige_nearest",
            runs,
            scatter=device.scatter(runs),
            size=size,
            run=run,
            tree=self._tree,
            variogram=self._variogram,
            values=self._values,
            capacity=capacity,
            takes_all=not problem.neighbourhood.count,
            limit=problem.neighbourhood.limit,
            located=lattice(sites.x, sites.y),
            own=upload_optional(sites.own),
            columns=sites.shape[1],
            workspaces=device.empty(max(each, size * stride)) if each else None,
            workspace_stride=stride,
            estimates=out[0],
            variances=out[1],
            cost=run * (capacity**3 + 300 * capacity**2),
        )
        return device.download(out)


class GlobalKrigingSolver:
    def __init__(self, shared: tuple[KrigingProblem, GlobalSystem]) -> None:
        problem, system = shared
        self._problem, self._system = problem, system
        self._variogram = _variogram(problem)
        self._places = upload_places(problem.options.metric, problem.points)
        self._duals = device.upload(system.duals)
        self._whitening = device.upload(system.whitening) if problem.has_variance else None

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem = self._problem
        size = int(piece.size)
        sites = problem.sites(piece)
        count = len(problem.points)
        out = device.empty((2, *sites.shape))
        self._launch(
            size,
            variogram=self._variogram,
            places=self._places,
            count=count,
            duals=self._duals,
            ones=self._system.ones,
            z1=self._system.z1,
            whitening=self._whitening,
            located=lattice(sites.x, sites.y),
            columns=sites.shape[1],
            estimates=out[0],
            variances=out[1],
            cost=count * (300 + count if problem.has_variance else 300),
        )
        return device.download(out)

    def _launch(self, size: int, cost: float, **arguments: Any) -> None:
        problem = self._problem
        scratch = device.empty((len(problem.points), size)) if problem.has_variance else None
        _PROGRAM.launch("krige_all", size, cost=cost, size=size, correlations=scratch, **arguments)
