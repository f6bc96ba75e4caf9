"""The ZTV solver that launches structures.cu."""

from __future__ import annotations

from ....runtime.kernels import device
from ..._arrays import paired
from ..._raster.structs import window_struct
from ..._work import threads_for, upload_optional
from ..core.bitmaps import WORD, Bitmaps
from ..core.launchers import DeviceTally, PatchCache, ViewshedSolver, bitmaps_struct
from ..core.pieces import ViewshedPiece, ViewshedSetup, farthest_ring
from .cpu import ZtvResult, ZtvSetup, axis_ratio_squared

_STRUCTURES = device.Program(__file__, "structures.cu")


class ZtvSolver:
    """The kernel twin of `cpu.ZtvSolver`.

    A CPU gives it the `viewshed_solver` that sweeps, and measures the angles with the GPU's kernel.
    """

    def __init__(
        self, setup: ZtvSetup, viewshed_solver: type[ViewshedSolver] = ViewshedSolver
    ) -> None:
        self._setup = setup
        self._viewshed_solver = viewshed_solver(ViewshedSetup(setup.ground))
        self._patches = PatchCache()
        self._reaches = device.upload_records(setup.reaches)
        self._depths = device.upload(paired(setup.hubs, setup.bases))

    def __call__(self, piece: ViewshedPiece) -> ZtvResult:
        setup = self._setup
        window = piece.window
        device_patch = self._patches.on_device(piece.patch)
        inside = self._in_study_area(piece)
        layout = Bitmaps.repeated(window, len(piece.viewpoints))
        tip_words, hub_words = device.zeros((2, layout.size), WORD)
        tips = DeviceTally(self._viewshed_solver.setup, piece)
        hubs = DeviceTally(self._viewshed_solver.setup, piece)
        tips_seen = bitmaps_struct(tip_words, layout.origins, layout.strides)
        self._viewshed_solver.add(
            piece, device_patch, tips.struct.replace(inside=inside, seen=tips_seen)
        )
        from_hubs, chosen = setup.from_hubs(piece)
        if len(chosen):
            seen = bitmaps_struct(hub_words, layout.origins[chosen], layout.strides[chosen])
            self._viewshed_solver.add(
                from_hubs, device_patch, hubs.struct.replace(inside=inside, seen=seen)
            )

        angles, arcs = device.empty(window.shape, "f4"), device.empty(window.shape, "f4")
        _STRUCTURES.launch(
            "measure_structures",
            threads_for(window.shape),
            patch=device_patch.struct,
            pyramid=device_patch.pyramid(piece.patch),
            ground=self._viewshed_solver.ground,
            structures=device.Struct(
                viewpoints=device.upload_records(piece.viewpoints),
                count=len(piece.viewpoints),
                depths=self._depths,
                tips=tips_seen,
                hubs=tips_seen.replace(words=hub_words),
            ),
            window=window_struct(window),
            counts=tips.values,
            axis_ratio_squared=axis_ratio_squared(setup.ground),
            angles=angles,
            arcs=arcs,
            cost=len(piece.viewpoints) * (100 + farthest_ring(piece.viewpoints, window)),
        )
        bitmaps = None
        if setup.wants_bitmaps or not setup.is_whole(piece):
            bitmaps = device.download(tip_words).reshape(len(piece.viewpoints), window.shape[0], -1)
        counts = device.download(tips.values), device.download(hubs.values)
        measured = device.download(angles), device.download(arcs)
        return ZtvResult(window, piece.viewpoints["number"], *counts, *measured, bitmaps)

    def _in_study_area(self, piece: ViewshedPiece) -> device.Array:
        inside = device.empty(piece.window.shape, bool)
        _STRUCTURES.launch(
            "mark_study_area",
            inside.size,
            ground=self._viewshed_solver.ground,
            viewpoints=self._reaches,
            count=len(self._setup.reaches),
            window=window_struct(piece.window),
            given=upload_optional(piece.inside),
            inside=inside,
            cost=20 * len(self._setup.reaches),
        )
        return inside
