"""The launcher of wavefront.cpp: diffusion on a CPU with compiled kernels."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from ...runtime.progress import checkpoint
from .._arrays import Array
from .._raster.structs import window_struct
from .._work import count_blocks
from .launchers import domain_struct
from .pieces import TimeSteps

_PROGRAM = device.Program(__file__, "wavefront.cpp")
_STEPS, _ROWS, _COLUMNS, _PITCH = 16, 18, 224, 272  # As in wavefront.cpp.
_SCRATCH_BYTES = _ROWS * (7 * 8 * _PITCH + 64) + (_STEPS + 2) * 8 * _PITCH + 128
_TALL = 2048


class DiffusionSolver:
    def __init__(self, _: None) -> None:
        pass

    def __call__(self, piece: TimeSteps) -> Array:
        domain = domain_struct(piece.domain)
        counted = window_struct(piece.region)
        sums = np.zeros(2)
        scratch = np.empty(_SCRATCH_BYTES, np.uint8)
        rounds = -(-piece.steps // _STEPS)
        state = piece.state
        spare = np.zeros(state.shape) if rounds > 1 else piece.result
        for number in range(rounds):
            checkpoint(number / rounds)
            steps = min(_STEPS, piece.steps - number * _STEPS)
            left = piece.steps - number * _STEPS - steps
            region = piece.region.grown(left, left) & piece.domain.window
            # The two arrays take turns, so that the last round writes the piece's result.
            result = piece.result if (rounds - number) % 2 else spare
            _PROGRAM.launch(
                "step_wavefronts",
                count_blocks(region.shape, _TALL, _COLUMNS),
                domain=domain,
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
