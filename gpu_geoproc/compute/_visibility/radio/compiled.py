"""On a CPU, a vector of neighbouring paths is marched at once."""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ..core.launchers import DevicePatch, patch_struct
from ..core.pieces import Views, farthest_ring
from ..terrain.patch import Patch
from . import launchers

_COVERAGE = device.Program(__file__, "coverage.cpp")
_MOST_SIDE = 64
_POINTS_IN_ITEM = 2e7  # Cancelling waits for one item, whose paths may all need the exact march.
_WIDEST_VECTOR = 16


class Receiver(launchers.Receiver):
    def on_device(self, patch: Patch) -> DevicePatch:
        """Nothing is copied, so there is no reason to keep a patch beyond its pieces."""
        return DevicePatch(patch_struct(patch))

    def add(self, views: Views, held: DevicePatch, reception: device.Struct) -> None:
        lines, layers = (
            farthest_ring(views.viewpoints, views.window) + 1,
            launchers.layer_count(views.patch),
        )
        side = int(np.clip((_POINTS_IN_ITEM / lines) ** 0.5, 16, _MOST_SIDE)) // 16 * 16
        rows, columns = views.window.shape
        # A fan is widest at its block: the block's own width, and its depth on a diagonal.
        room = lines * (min(rows, side) + min(columns, side) + 4) + 2 * _WIDEST_VECTOR
        _COVERAGE.launch(
            "receive_in_blocks",
            len(views.viewpoints) * -(-rows // side) * -(-columns // side),
            reception=reception,
            viewpoints=device.upload_records(views.viewpoints),
            count=len(views.viewpoints),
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
