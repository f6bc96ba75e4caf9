"""The radio solvers by kernel."""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ....runtime.progress import checkpoint
from ..._arrays import Array, slices
from ..._raster.structs import window_struct
from ..core.crossings import HeldLines
from ..core.launchers import DevicePatch, LatestPatch, ground_struct, patch_struct, threads_for
from ..core.observers import range_of
from ..core.pieces import Views, farthest_ring
from ..terrain.patch import Patch
from .model import Polarization
from .pieces import NO_SERVER, Reception, Scheme

_COVERAGE = device.Program(__file__, "coverage.cu")
_MASTS_IN_LAUNCH = 8


def layer_count(patch: Patch) -> int:
    """See `Layers` in profile.cuh."""
    return 3 if patch.ground.heights.dtype == np.float64 else 1 if patch.bare is None else 2


def _layers(patch: Patch, on_device: device.Struct) -> device.Struct:
    count, cells = layer_count(patch), len(patch.heights)
    base = on_device.fields["heights" if patch.bare is None else "bare"]
    clutter = device.empty(cells, "f4") if count > 1 else None
    rest = None
    if count > 2:
        base, rest = device.empty((2, cells), "f4")
    if count > 1:
        _COVERAGE.launch(
            "split_heights", cells, patch=on_device, base=base, clutter=clutter, rest=rest, cost=5
        )
    return device.Struct(tables=[base, clutter, rest])


class Receiver:
    """See `cpu.Receiver`."""

    def __init__(self, scheme: Scheme, needs_levels: bool = True) -> None:
        self._patches = LatestPatch()
        self._shared = device.Struct(
            ground=ground_struct(scheme.ground),
            masts=device.upload_records(scheme.masts),
            sectors=device.upload_records(scheme.sectors),
            threshold=scheme.threshold,
            least_wanted=-np.inf if needs_levels else scheme.threshold,
        )

    def __call__(self, views: Views) -> Reception:
        window, held = views.window, self.on_device(views.patch)
        levels, servers = device.empty(window.shape, "f4"), device.empty(window.shape, "i4")
        levels.fill(np.nan)
        servers.fill(NO_SERVER)
        reception = self._shared.but(
            patch=held.struct,
            window=window_struct(window),
            inside=None if views.inside is None else device.upload(views.inside),
            levels=levels,
            servers=servers,
        )
        self.add(views, held, reception)
        return Reception(window, device.download(levels), device.download(servers))

    def on_device(self, patch: Patch) -> DevicePatch:
        return self._patches.on_device(patch)

    def add(self, views: Views, held: DevicePatch, reception: device.Struct) -> None:
        viewpoints, layers = (
            device.upload_records(views.viewpoints),
            held.derived(_layers, views.patch),
        )
        for batch in slices(len(views.viewpoints), _MASTS_IN_LAUNCH):
            checkpoint(batch.start / len(views.viewpoints))
            own = views.viewpoints[batch]
            if (part := views.window & range_of(own)).cells:
                _COVERAGE.launch(
                    "receive",
                    threads_for(part),
                    reception=reception,
                    layers=layers,
                    viewpoints=viewpoints,
                    first_viewpoint=batch.start,
                    last_viewpoint=batch.stop,
                    window=window_struct(part),
                    cost=len(own) * (1000 + 50 * farthest_ring(own, part)),
                )


class Diffractor:
    def __init__(self, polarization: Polarization) -> None:
        """The polarization is already in each line's admittance."""

    def __call__(self, held: HeldLines) -> Array:
        lines = held.lines
        _COVERAGE.launch(
            "diffract",
            len(lines),
            patch=patch_struct(held.patch),
            elevations=device.upload(lines.viewpoints["elevation"][lines.observers]),
            ends=device.upload(lines.ends),
            numbers=device.upload(lines.numbers),
            results=(results := device.empty((len(lines), 2))),
            cost=1000 + 100 * max(held.patch.window.shape),
        )
        return device.download(results)
