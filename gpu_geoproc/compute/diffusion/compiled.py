"""The steps on a CPU, where a tile's rows pass through the cache as a wavefront."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .._arrays import Array
from .._raster.structs import window_struct
from .launchers import plate_struct
from .pieces import Advance

_PROGRAM = device.Program(__file__, "wavefront.cpp")
_STEPS, _ROWS, _COLUMNS, _PITCH = 16, 18, 224, 272  # As in wavefront.cpp.
_SCRATCH_BYTES = _ROWS * (7 * 8 * _PITCH + 64) + (_STEPS + 2) * 8 * _PITCH + 128
_TALL = 2048


class Stepper:
    def __init__(self, _: None) -> None:
        pass

    def __call__(self, piece: Advance) -> Array:
        plate, counted, sums = plate_struct(piece.plate), window_struct(piece.region), np.zeros(2)
        scratch, rounds = np.empty(_SCRATCH_BYTES, np.uint8), -(-piece.steps // _STEPS)
        state, spare = piece.state, np.zeros(piece.state.shape) if rounds > 1 else piece.result
        for number in range(rounds):
            checkpoint(number / rounds)
            steps = min(_STEPS, piece.steps - number * _STEPS)
            left = piece.steps - number * _STEPS - steps
            region = piece.region.grown(left, left) & piece.plate.window
            result = piece.result if (rounds - number) % 2 else spare
            _PROGRAM.launch(
                "step_wavefronts",
                -(-region.shape[0] // _TALL) * -(-region.shape[1] // _COLUMNS),
                plate=plate,
                state=state,
                result=result,
                region=window_struct(region),
                counted=counted,
                tall=_TALL,
                steps=steps,
                step=piece.step,
                scratch=scratch,
                sums=sums,
                cost=1e7,
            )
            state = result
        return sums
