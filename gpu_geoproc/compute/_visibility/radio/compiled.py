"""The signal solver for a CPU with compiled kernels, which launches coverage.cpp."""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ..._work import count_blocks
from ..core.launchers import DevicePatch, patch_struct
from ..core.pieces import ViewshedPiece, farthest_ring
from ..terrain.patch import Patch
from . import launchers

_COVERAGE = device.Program(__file__, "coverage.cpp")
_MOST_SIDE = 64
_POINTS_IN_ITEM = 2e7  # Cancelling waits for one item, whose paths may all need the exact march.
_WIDEST_VECTOR = 16


class SignalSolver(launchers.SignalSolver):
    """Finds signal levels by marching a SIMD vector of neighbouring paths at once."""

    def on_device(self, patch: Patch) -> DevicePatch:
        """Wrap a patch without caching it, since nothing is copied on a CPU."""
        return DevicePatch(patch_struct(patch))

    def add(
        self, piece: ViewshedPiece, device_patch: DevicePatch, reception: device.Struct
    ) -> None:
        lines = farthest_ring(piece.viewpoints, piece.window) + 1
        layers = launchers.layer_count(piece.patch)
        side = int(np.clip((_POINTS_IN_ITEM / lines) ** 0.5, 16, _MOST_SIDE)) // 16 * 16
        rows, columns = piece.window.shape
        # A fan is widest at its block: the block's own width, and its depth on a diagonal.
        room = lines * (min(rows, side) + min(columns, side) + 4) + 2 * _WIDEST_VECTOR
        _COVERAGE.launch(
            "find_signal_levels_in_blocks",
            len(piece.viewpoints) * count_blocks(piece.window.shape, side, side),
            reception=reception,
            viewpoints=device.upload_records(piece.viewpoints),
            count=len(piece.viewpoints),
            side=side,
            fan=device.Struct(
                heights=device.zeros((layers, room), "f4"),
                offsets=device.empty(lines, "i4"),
                firsts=device.empty(lines, "i4"),
                inverses=(1 / np.arange(lines).clip(1)).astype("f4"),
                room=room,
                layers=layers,
            ),
            cost=side**2 * (100 + lines),
            reports_progress=True,
        )
