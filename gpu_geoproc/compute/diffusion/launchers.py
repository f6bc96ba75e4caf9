"""The diffusion solver that launches kernels.cu. A whole grid stays on the device."""

from __future__ import annotations

import threading
from dataclasses import dataclass

import numpy as np

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .._raster.structs import window_struct
from .._work import upload_optional
from .pieces import Domain, TimeSteps

_PROGRAM = device.Program(__file__)
_STEPS, _WIDE = 4, 56  # As in kernels.cu.
_TILES_TO_FILL_A_CARD = 4000
_CELLS_IN_DOWNLOAD = 1 << 21  # More would take longer to pin than to copy.


def domain_struct(domain: Domain) -> device.Struct:
    def table(values: Array) -> device.Struct:
        pitch = values.shape[1]
        return device.Struct(values=device.upload(values), pitch=pitch, stride=pitch > 1)

    return device.Struct(
        rows=domain.shape[0],
        columns=domain.shape[1],
        kinds=upload_optional(domain.kinds),
        **{name: table(values) for name, values in domain.tables.items()},
    )


@dataclass
class _OnDevice:
    """A domain and its state on the device, as the piece with this `number` left them."""

    domain: Domain
    struct: device.Struct
    state: device.Array
    spare: device.Array
    number: int = 0


class DiffusionSolver:
    def __init__(self, _: None) -> None:
        self._kept: _OnDevice | None = None
        self._lock = threading.Lock()

    def __call__(self, piece: TimeSteps) -> Array:
        held = self._on_device(piece)
        shape = piece.domain.shape
        across = -(-shape[1] // _WIDE)
        tall = int(np.clip(shape[0] * across / _TILES_TO_FILL_A_CARD, 24, 192)) // _STEPS * _STEPS
        tiles = across * -(-shape[0] // tall)
        sums = device.zeros((tiles, 2))
        counted = window_struct(piece.region)
        for done in range(0, piece.steps, _STEPS):
            checkpoint(done / piece.steps)
            _PROGRAM.launch(
                "step_pyramids",
                tiles,
                domain=held.struct,
                state=held.state,
                result=held.spare,
                counted=counted,
                steps=min(_STEPS, piece.steps - done),
                step=piece.step,
                sums=sums,
                tall=tall,
                cost=1000 * _STEPS * (tall + 2 * _STEPS),
                threads_per_item=device.warp(),
            )
            held.state, held.spare = held.spare, held.state
        region = piece.region
        for part in slices(region.shape[0], _CELLS_IN_DOWNLOAD / shape[1]):
            rows = slice(region.top + part.start, region.top + part.stop)
            values = device.download(held.state[rows])
            piece.result[rows, region.left : region.right] = values[:, region.left : region.right]
        totals = device.download(sums).sum(axis=0)
        if region == piece.domain.window:
            held.number = piece.number
            self._kept = held
        return totals

    def _on_device(self, piece: TimeSteps) -> _OnDevice:
        """Return the state that the previous piece left on the device, or else upload it."""
        with self._lock:
            kept, self._kept = self._kept, None
        if kept and kept.domain is piece.domain and kept.number + 1 == piece.number:
            return kept
        del kept  # Its memory is freed before the upload.
        # On the CPU an upload is the array itself, which the steps must not overwrite.
        state = device.upload(piece.state)
        state = state.copy() if isinstance(state, np.ndarray) else state
        return _OnDevice(
            piece.domain, domain_struct(piece.domain), state, device.empty(state.shape)
        )
