"""The matrix solver that launches kernels.cu, on a GPU or a CPU."""

from __future__ import annotations

from typing import cast

import numpy as np

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .._work import upload_optional
from .hierarchy import Schedule
from .pieces import MatrixProblem, SourceRows

_PROGRAM = device.Program(__file__)
_WARPS_IN_BLOCK = 32
_MOST_WEIGHT = 2**61


def lanes() -> int:
    """Return how many sources share a table. This must equal ROUTE_LANES in kernels.cu."""
    return device.warp() if device.warp() > 1 else 16


class MatrixSolver:
    """The kernel twin of `pieces.MatrixSolver`."""

    def __init__(self, problem: MatrixProblem) -> None:
        self._schedule = schedule = cast(Schedule, problem.schedule)
        self._limit = int(min(problem.limit, _MOST_WEIGHT))
        self._targets = device.upload(schedule.row_of[problem.targets])
        indexes = "level_starts", "rows", "arc_starts", "tails"
        self._struct = device.Struct(
            levels=len(schedule.level_starts) - 1,
            **{name: device.upload(getattr(schedule, name), np.int32) for name in indexes},
            weights=device.upload(schedule.weights),
            others=upload_optional(schedule.others),
        )

    def __call__(self, piece: SourceRows) -> Array:
        schedule, count = self._schedule, len(piece.sources)
        planes = 1 if schedule.others is None else 2
        # A CPU takes one group after another, in a table that stays in its cache.
        at_once = count if device.warp() > 1 else lanes()
        shape = planes, -(-at_once // lanes()), schedule.table_rows, lanes()
        weights, *others = device.empty(shape, np.int64)
        tables = device.Struct(rows=shape[2], weights=weights, others=others[0] if others else None)
        found = device.empty(
            (planes, count, len(self._targets)) if piece.own is None else (count, 5)
        )
        for rows in slices(count, at_once):
            checkpoint(rows.start / count)
            self._solve(piece.part(rows), tables, found, rows)
        return device.download(found)

    def _solve(
        self, part: SourceRows, tables: device.Struct, found: device.Array, rows: slice
    ) -> None:
        count, width, warp = len(part.sources), len(self._targets), device.warp()
        groups, block = -(-count // lanes()), _WARPS_IN_BLOCK * warp if warp > 1 else 1
        _PROGRAM.launch(
            "sweep_hierarchy",
            groups,
            schedule=self._struct,
            tables=tables,
            sources=device.upload(self._schedule.row_of[part.sources]),
            count=count,
            cost=4 * lanes() * len(self._schedule.tails),
            threads_per_item=block,
            block=block,
        )
        shared = {"tables": tables, "count": count, "targets": self._targets, "width": width}
        if part.own is None:
            _PROGRAM.launch(
                "gather_routes",
                groups * width,
                threads_per_item=warp,
                **shared,
                weights=found[0][rows],
                others=found[1][rows] if len(found) > 1 else None,
            )
        else:
            _PROGRAM.launch(
                "summarise_routes",
                groups,
                cost=8 * lanes() * width,
                threads_per_item=warp,
                block=warp,
                **shared,
                own=device.upload(part.own),
                limit=self._limit,
                summaries=found[rows],
            )
