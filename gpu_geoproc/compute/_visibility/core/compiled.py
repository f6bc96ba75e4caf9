"""The visibility solvers for a CPU with compiled kernels. The GPU's march of every cell, and its
thread for each cell of the index, would be slower there than NumPy.
"""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ..._raster.structs import window_struct
from ..terrain.patch import Patch
from . import launchers
from .launchers import DevicePatch, patch_struct
from .pieces import ViewshedPiece, cells_in_range, farthest_ring

_VIEWSHED = device.Program(__file__, "viewshed.cpp")
_WEDGE_CELLS = 512  # WEDGE_CELLS in envelope.h
_BAND_SHAPE = (16 + 3, _WEDGE_CELLS + 16 + 24)  # BAND_RINGS + 3 and BAND_PITCH there
_CELLS_IN_ITEM = 1 << 21  # Cancelling waits for one item.
_STRETCHES_FOR_EACH_CELL = 8  # Along a wedge's last ring. Real terrain has about two.


class ViewshedSolver(launchers.ViewshedSolver):
    def on_device(self, patch: Patch) -> DevicePatch:
        """Nothing is copied, so there is no reason to keep a patch beyond its pieces."""
        return DevicePatch(patch_struct(patch))

    def add(self, piece: ViewshedPiece, device_patch: DevicePatch, tally: device.Struct) -> None:
        swept = piece.window.grown(1, 1)
        cells = int(cells_in_range(piece.viewpoints, swept).max())
        rings = max(farthest_ring(piece.viewpoints, swept), 1)
        width = int(np.clip(_CELLS_IN_ITEM // rings, 8, _WEDGE_CELLS))
        wedges, strips = -(-rings // width), cells // _CELLS_IN_ITEM + 1
        room = int(_STRETCHES_FOR_EACH_CELL * (min(width, rings) + 32))
        is_curved = self.setup.ground.latitudes is not None
        _VIEWSHED.launch(
            "sweep_observers",
            len(piece.viewpoints) * (1 + 8 * wedges + strips),
            patch=device_patch.struct,
            ground=self.ground,
            viewpoints=device.upload_records(piece.viewpoints),
            window=window_struct(piece.window),
            wedges=wedges,
            strips=strips,
            scratch=device.Struct(
                band=device.zeros(_BAND_SHAPE),
                stretches=device.empty((4, room, 3)),
                meridians=device.empty((2 * rings + 1, 2)) if is_curved else None,
                room=room,
            ),
            seen=device.empty(cells, bool),
            needed=device.empty(cells, "f4") if self.setup.output == "height" else None,
            tally=tally,
            cost=100 * rings * min(width, rings),
            reports_progress=True,
        )
