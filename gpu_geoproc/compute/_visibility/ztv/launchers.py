"""The zone of theoretical visibility by kernel: viewsheds from the tips and the hubs, and then the
angles that they fill.
"""

from __future__ import annotations

from ....runtime.kernels import device
from ..._arrays import paired
from ..._raster.structs import window_struct
from ..core.bitmaps import WORD, Bitmaps
from ..core.launchers import DeviceTally, LatestPatch, Viewer, bitmaps_struct, threads_for
from ..core.pieces import Views, farthest_ring
from .cpu import Sightings, Study, squash

_STRUCTURES = device.Program(__file__, "structures.cu")


class Sighter:
    def __init__(self, study: Study, viewer: type[Viewer] = Viewer) -> None:
        self._study, self._viewer, self._patches = study, viewer(study.question), LatestPatch()
        self._reaches = device.upload_records(study.reaches)
        self._depths = device.upload(paired(study.hubs, study.bases))

    def __call__(self, views: Views) -> Sightings:
        study, window, held = self._study, views.window, self._patches.on_device(views.patch)
        inside, layout = self._in_study_area(views), Bitmaps.alike(window, len(views.viewpoints))
        tip_words, hub_words = device.zeros((2, layout.size), WORD)
        tips, hubs = DeviceTally(study.question, views), DeviceTally(study.question, views)
        tips_seen = bitmaps_struct(tip_words, layout.origins, layout.strides)
        self._viewer.add(views, held, tips.struct.but(inside=inside, seen=tips_seen))
        from_hubs, chosen = study.from_hubs(views)
        if len(chosen):
            seen = bitmaps_struct(hub_words, layout.origins[chosen], layout.strides[chosen])
            self._viewer.add(from_hubs, held, hubs.struct.but(inside=inside, seen=seen))

        angles, arcs = device.empty(window.shape, "f4"), device.empty(window.shape, "f4")
        _STRUCTURES.launch(
            "measure_structures",
            threads_for(window),
            patch=held.struct,
            pyramid=held.pyramid(views.patch),
            ground=self._viewer.ground,
            structures=device.Struct(
                viewpoints=device.upload_records(views.viewpoints),
                count=len(views.viewpoints),
                depths=self._depths,
                tips=tips_seen,
                hubs=tips_seen.but(words=hub_words),
            ),
            window=window_struct(window),
            counts=tips.values,
            squash=squash(study.ground),
            angles=angles,
            arcs=arcs,
            cost=len(views.viewpoints) * (100 + farthest_ring(views.viewpoints, window)),
        )
        bitmaps = None
        if study.wants_bitmaps or not study.is_whole(views):
            bitmaps = device.download(tip_words).reshape(len(views.viewpoints), window.shape[0], -1)
        counts = device.download(tips.values), device.download(hubs.values)
        measured = device.download(angles), device.download(arcs)
        return Sightings(window, views.viewpoints["number"], *counts, *measured, bitmaps)

    def _in_study_area(self, views: Views) -> device.Array:
        inside = device.empty(views.window.shape, bool)
        _STRUCTURES.launch(
            "mark_study_area",
            inside.size,
            ground=self._viewer.ground,
            viewpoints=self._reaches,
            count=len(self._study.reaches),
            window=window_struct(views.window),
            given=None if views.inside is None else device.upload(views.inside),
            inside=inside,
            cost=20 * len(self._study.reaches),
        )
        return inside
