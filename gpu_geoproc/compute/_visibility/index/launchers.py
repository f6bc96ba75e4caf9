"""The visibility index solver that launches kernels.cu, with a thread for each cell."""

from __future__ import annotations

from typing import Any

from ....runtime.kernels import device
from ..._arrays import Array
from ..._raster.structs import window_struct
from ..._work import upload_optional
from .cpu import RayTile

_INDEX = device.Program(__file__, "kernels.cu")


class VisibilityIndexSolver:
    def __init__(self, eye_height: float) -> None:
        self._eye_height = float(eye_height)

    def __call__(self, rays: RayTile) -> Array:
        areas = device.empty((1 if rays.bare is None else 2, *rays.window.shape), "f4")
        heights = bare = device.upload(rays.heights)
        if rays.bare is not rays.heights:
            bare = upload_optional(rays.bare)
        _INDEX.launch(
            "sum_visible_area",
            rays.window.cells,
            heights=heights,
            bare=bare,
            **self._arguments(rays),
            directions=len(rays.offsets) - 1,
            own_area=rays.own_area,
            areas=areas,
            cost=len(rays.steps),
        )
        return device.download(areas)

    def _arguments(self, rays: RayTile) -> dict[str, Any]:
        """Return the arguments that the GPU's kernel and the CPU's have in common."""
        return {
            "most_depth": rays.most_depth,
            "rows": rays.held.shape[0],
            "columns": rays.held.shape[1],
            "window": window_struct(rays.window.shifted(-rays.held.top, -rays.held.left)),
            "steps": device.upload_records(rays.steps),
            "offsets": device.upload(rays.offsets),
            "eye_height": self._eye_height,
        }
