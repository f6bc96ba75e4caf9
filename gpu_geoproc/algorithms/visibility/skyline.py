"""The tool Skyline, which finds the horizon all round each observer."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_SETTINGS = "OBSERVER_HEIGHT", "MAX_DISTANCE", "REFRACTION", "OBSERVER_ELEVATION"


class Skyline(Tool):
    NAME, TITLE, GROUP = "skyline", "Skyline", "Visibility"
    PAGE = "studies"
    TAGS = "skyline horizon panorama altitude azimuth archaeoastronomy visibility"
    HELP = """Finds the horizon all round each observer. For every azimuth it gives the altitude,
    distance and place of the terrain that stands highest against the sky.

    The field at_limit marks where the range or the DEM ends too soon for the horizon to be trusted.
    Higher ground beyond them is never known."""
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.dem(),
            shared.curvature(),
            shared.observers(),
            *(setting for setting in shared.observer_settings() if setting.name() in _SETTINGS),
            p.number(
                "STEP",
                "Azimuth step (degrees)",
                "The directions are this far apart, starting from true north.",
                1.0,
                0.001,
                120,
            ),
            *shared.observer_details("If unset, the feature id is used."),
            *shared.screens(masks=False),
            *shared.study_area("Observers outside it are left out."),
            p.sink(
                "OUTPUT", "Horizon points", "Each observer gets a point for each azimuth.", p.POINTS
            ),
            p.sink(
                "OUTPUT_LINES",
                "Horizon lines",
                "A line joins each observer's points.",
                p.LINES,
                optional=True,
            ),
            p.report(
                "OUTPUT_HTML",
                "Panoramas",
                "The report draws the horizons of the first 100 observers.",
            ),
        ]

    def execute(self, run: Run) -> None:
        from ._points import as_observers, read_points, within_study_area
        from ._scene import read_scene, report_terrain
        from ._skyline_outputs import MOST_PANORAMAS, write_skylines
        from ._warnings import OFF_TERRAIN, warn_of_blind_observers

        job = run.job
        scene = read_scene(shared.SceneParameters.of(run), job)
        source = run.source("OBSERVERS")
        spacing = run.optional_number("OBSERVER_SPACING")
        settings = shared.read_observer_settings(run)
        observers = read_points(
            scene, source, run.field_names("OBSERVER_ID"), settings, job, spacing
        )
        observers = within_study_area(scene, observers, job.monitor)
        warn_of_blind_observers(scene, observers, job.monitor)

        panoramas = compute.viewshed.Panoramas(
            scene.terrain, as_observers(scene, observers), run.number("STEP")
        )
        observers.warn_skipped(job.monitor, ~panoramas.usable, f"observer(s) {OFF_TERRAIN}")

        points = run.vector_output("OUTPUT")
        lines = run.vector_output("OUTPUT_LINES") if run.is_set("OUTPUT_LINES") else None
        rays = int(panoramas.usable.sum()) * len(panoramas.azimuths)
        points.require_room(100 * rays, f"It has {rays:,} rows. Give a larger step")
        id_field = source.field(run.text("OBSERVER_ID"))
        has_report = run.is_set("OUTPUT_HTML")
        with job.stage(0.05, 1):
            blocks = panoramas.blocks(job)
            summary = write_skylines(
                points, lines, blocks, scene, observers, id_field, with_panoramas=has_report
            )
        if cut := summary.rays_at_limit:
            run.warn(
                f"{cut:,} of {rays:,} ray(s) are cut short by the range or the DEM's "
                "edge, so the true horizon is probably higher. The field at_limit marks them."
            )
        if empty := summary.rays_without_terrain:
            run.warn(f"{empty:,} ray(s) cross no terrain. Their rows have no geometry.")
        report_terrain(scene.terrain, job.monitor)
        style = layers.styles.legends.skyline_points
        run.present("OUTPUT", style, subject=run.layer_name("OBSERVERS"))
        if has_report:
            run.write_report("OUTPUT_HTML", summary.html())
            if summary.observers > MOST_PANORAMAS:
                run.warn(f"The report shows the first {MOST_PANORAMAS} observers only.")
