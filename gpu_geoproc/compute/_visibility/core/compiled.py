"""The viewshed solver for a CPU with compiled kernels, which launches viewshed.cpp."""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ..._raster.structs import window_struct
from ..terrain.patch import Patch
from . import launchers
from .launchers import DevicePatch, patch_struct
from .pieces import ViewshedPiece, cells_in_range, farthest_ring

_VIEWSHED = device.Program(__file__, "viewshed.cpp")
_WEDGE_CELLS = 512  # This must equal WEDGE_CELLS in envelope.h.
# This must equal BAND_RINGS + 3 and BAND_PITCH in envelope.h.
_BAND_SHAPE = (16 + 3, _WEDGE_CELLS + 16 + 24)
_CELLS_IN_ITEM = 1 << 21  # Cancelling waits for one item.
# Room in a horizon for each cell of a wedge's last ring. Real terrain needs about two segments.
_STRETCHES_FOR_EACH_CELL = 8


class ViewshedSolver(launchers.ViewshedSolver):
    """Solves viewsheds by a horizon sweep.

    The GPU's method, which marches every cell's sight line, would be slower on a CPU than NumPy.
    """

    def on_device(self, patch: Patch) -> DevicePatch:
        """Wrap a patch without caching it, since nothing is copied on a CPU."""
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
