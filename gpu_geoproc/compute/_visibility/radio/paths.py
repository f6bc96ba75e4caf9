"""The loss of single paths between any two places on a DEM."""

from __future__ import annotations

import numpy as np

from ....runtime.job import Job
from ....runtime.work import Work
from ..._arrays import Array, paired
from ..core.crossings import LineBatch, LinesPiece
from ..core.tracing import solve_lines
from ..terrain.dem import Terrain
from . import cpu, launchers
from .model import Polarization, admittance, free_space
from .pieces import radii_of


def losses_along(
    terrain: Terrain,
    viewpoints: Array,
    targets: Array,
    gigahertz: Array,
    polarization: Polarization,
    job: Job,
) -> tuple[Array, Array, Array]:
    """Return each path's free-space loss, its diffraction loss and its horizon's lift.

    A path has a viewpoint, a frequency, and a row of `targets`: row, column and elevation.
    `model.diffraction` defines the lift.
    """
    ends = np.stack([paired(viewpoints["row"], viewpoints["column"]), targets[:, :2]], axis=1)
    grounds = terrain.surface_at(*ends.reshape(-1, 2).T).reshape(-1, 2)
    if (is_void := np.isnan(grounds)).any():
        grounds[is_void] = terrain.height_in_voids
    metres = np.sqrt(terrain.ground.squared_distances(viewpoints, *targets.T[:2]))
    # These columns must match `PathNumbers` in coverage.cu, in order.
    radio = gigahertz, radii_of(viewpoints, terrain.ground), admittance(gigahertz, polarization)
    numbers = np.column_stack([grounds, metres, targets[:, 2], *radio])
    lines = LineBatch(viewpoints, np.arange(len(viewpoints)), ends, numbers)
    work: Work[LinesPiece, Array] = Work(
        polarization,
        numpy=cpu.DiffractionSolver,
        gpu=launchers.DiffractionSolver,
        compiled=launchers.DiffractionSolver,
    )
    found = solve_lines(work, 2, lines, terrain, job)
    free_space_db = free_space(metres, targets[:, 2] - viewpoints["elevation"], gigahertz)
    return free_space_db, found[:, 0], found[:, 1]
