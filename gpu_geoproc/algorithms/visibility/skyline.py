"""The skyline tool."""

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
            shared.observers(),
            *(setting for setting in shared.observer_settings() if setting.name() in _SETTINGS),
            p.number(
                "STEP", "Step (degrees)", "Between azimuths, from true north.", 1.0, 0.001, 120
            ),
            *shared.observer_details("By default the feature id."),
            *shared.screens(masks=False),
            *shared.study_area("Observers outside it are left out."),
            p.sink("OUTPUT", "Horizon points", "One for each observer and azimuth.", p.POINTS),
            p.sink(
                "OUTPUT_LINES", "Horizon lines", "One for each observer.", p.LINES, optional=True
            ),
            p.report("OUTPUT_HTML", "Of the first 100 observers.", "Panoramas"),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._scene import Scene
        from ._skyline_outputs import MOST_PANORAMAS, SkylineWriter

        scene, source = Scene(shared.Dem.of(run), run.job), run.source("OBSERVERS")
        spacing = run.optional("OBSERVER_SPACING")
        placed = scene.read(source, run.names("OBSERVER_ID"), shared.settings_of(run), spacing)
        placed = scene.within_area(placed)
        panoramas = compute.viewshed.Panoramas(
            scene.terrain, scene.observers(placed), run.number("STEP")
        )
        scene.report_skipped(
            placed, ~panoramas.usable, "observer(s) outside the DEM or on cells without data"
        )

        output = run.outputs.vector("OUTPUT")
        lines = run.outputs.vector("OUTPUT_LINES") if run.is_set("OUTPUT_LINES") else None
        rows = int(panoramas.usable.sum()) * len(panoramas.azimuths)
        output.require_room(100 * rows, f"It has {rows:,} rows. Give a larger step")
        id_field = source.field(run.text("OBSERVER_ID"))
        writer = SkylineWriter(scene, id_field, placed, run.is_set("OUTPUT_HTML"))
        with run.job.stage(0.05, 1):
            writer.write(panoramas.blocks(run.job), output, lines)

        if writer.at_limit:
            run.warn(
                f"{writer.at_limit:,} of {rows:,} ray(s) are cut short by the range or the DEM's "
                "edge, so the true horizon is probably higher. The field at_limit marks them."
            )
        if writer.missing:
            run.warn(f"{writer.missing:,} ray(s) cross no terrain. Their rows have no geometry.")
        scene.report_terrain()
        run.style(output.result, layers.styles.legends.skyline_points)
        run.name(output.result, run.layer_name("OBSERVERS"))
        results: dict[str, object] = {"OUTPUT": output.result}
        if lines:
            results["OUTPUT_LINES"] = lines.result
        if run.is_set("OUTPUT_HTML"):
            results["OUTPUT_HTML"] = run.outputs.write_text("OUTPUT_HTML", writer.html())
            if writer.observers > MOST_PANORAMAS:
                run.warn(f"The report shows the first {MOST_PANORAMAS} observers only.")
        return results
