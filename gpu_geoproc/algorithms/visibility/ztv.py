"""The tool for zones of theoretical visibility."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class Ztv(Tool):
    NAME, TITLE, GROUP = "ztv", "Zone of theoretical visibility", "Visibility"
    PAGE = "studies"
    TAGS = "ztv zvi wind farm turbine blade tip hub cumulative landscape visual impact lvia"
    HELP = """Maps what a viewer on each cell sees of wind turbines or other tall structures. Its
    four bands hold the tips in sight, the hubs in sight, and the vertical and horizontal angles
    that they fill.

    The study area is all within the radius of any structure, and every structure counts in all
    of it. With a group field, the output Groups in sight shows which farms are seen together."""
    NAMED_BY: ClassVar = {"TIP_HEIGHT": "tips at {} m", **shared.NAMED_BY}

    def declare(self) -> list[p.Parameter]:
        tip = p.number("TIP_HEIGHT", "Tip height (m)", "Above the ground.", least=0)
        hub = p.number("HUB_HEIGHT", "Hub height (m)", "Unset leaves its band empty.", least=0)
        return [
            *shared.dem(),
            p.source("STRUCTURES", "Structures", "Such as turbines or masts.", p.POINTS),
            p.data_defined(p.required(tip), "STRUCTURES"),
            p.data_defined(hub, "STRUCTURES"),
            p.number("VIEWER_HEIGHT", "Viewer height (m)", "Of the eye, above the ground.", 2.0, 0),
            p.number(
                "MAX_DISTANCE",
                "Radius of the study area (m)",
                "Round every structure. Unset means the whole DEM.",
                least=0,
            ),
            p.field("GROUP_FIELD", "Group field", "Such as the wind farm's name.", "STRUCTURES"),
            shared.refraction(),
            *shared.screens(),
            *shared.study_area(),
            p.raster_output(
                "OUTPUT", "Zone of theoretical visibility", "Tips, hubs, and the two angles."
            ),
            p.raster_output(
                "OUTPUT_GROUPS", "Groups in sight", "1 for A, 2 for B, 3 for both.", optional=True
            ),
            p.sink(
                "OUTPUT_TABLE", "Table of areas", "By count and by group.", p.TABLE, optional=True
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._scene import Scene
        from ._ztv_outputs import Groups, ZtvWriter

        sight, dem, field = compute.viewshed, shared.Dem.of(run), run.text("GROUP_FIELD")
        if run.is_set("OUTPUT_GROUPS") and not field:
            raise InputError("The raster of groups needs a group field. Choose one, or skip it.")
        if field and not (run.is_set("OUTPUT_GROUPS") or run.is_set("OUTPUT_TABLE")):
            run.warn(
                "The group field has no effect, since Groups in sight and the table are skipped."
            )
        scene, source = Scene(dem, run.job), run.source("STRUCTURES")
        source.require_points()
        tip = replace(run.setting("TIP_HEIGHT"), is_named_later=True)
        heights = {"tip_height": tip, "hub_height": run.setting("HUB_HEIGHT")}
        placed = scene.read(source, run.names("GROUP_FIELD"), heights, None)
        tips, hubs = (placed.features.settings[name] for name in heights)
        if (is_unknown := ~(tips > 0)).any():
            raise InputError(
                f"{is_unknown.sum():,} structure(s) have no tip height above 0: "
                f"{placed.named(is_unknown)}. Give metres above the ground."
            )
        if (is_swapped := hubs > tips).any():
            raise InputError(
                f"{is_swapped.sum():,} structure(s) have a hub above their tip: "
                f"{placed.named(is_swapped)}. The tip height is from the ground, with the blade."
            )
        reach = run.optional("MAX_DISTANCE")
        options = sight.ZtvOptions(
            run.number("VIEWER_HEIGHT"),
            math.inf if reach is None else reach,
            run.number_or_nan("REFRACTION"),
            dem.curvature,
        )
        scene.check_radius(options.max_distance)
        scene.watch_masking(options.viewer_height)
        structures = sight.Structures(*scene.cells(placed), tips, hubs)
        with placed.naming_unplaced():
            zone = sight.VisibleZone(scene.terrain, structures, options, scene.area)
        scene.report_placing(placed, zone)
        scene.report_eyes_in_screens(placed, tips, zone.NOUN)

        groups = Groups.of(placed.labels, field) if field else None
        if groups and (alike := groups.alike):
            run.warn(f"These groups differ only in case, and are kept apart: {', '.join(alike)}.")
        writer = ZtvWriter(scene, zone, groups, run.is_set("OUTPUT_TABLE"), run.job)
        target = run.outputs.raster("OUTPUT")
        of_groups = run.outputs.raster("OUTPUT_GROUPS") if run.is_set("OUTPUT_GROUPS") else None
        with run.job.stage(0.05, 1):
            writer.write_rasters(target, of_groups)
        scene.report_terrain()
        run.style(
            target.result,
            layers.styles.legends.ztv,
            int(zone.usable.sum()),
            zone.has_hubs,
            caption="In sight",
        )
        run.name(target.result, run.layer_name("STRUCTURES"))
        results: dict[str, object] = {"OUTPUT": target.result}
        if groups and of_groups:
            key = ", ".join(f"{2**number} for {name}" for number, name in enumerate(groups.names))
            run.info(f"A cell of the groups' raster holds the sum of: {key}.")
            run.style(
                of_groups.result,
                layers.styles.legends.combinations,
                writer.combinations,
                caption=f"By {field}",
            )
            run.name(of_groups.result, run.layer_name("STRUCTURES"))
            results["OUTPUT_GROUPS"] = of_groups.result
        if run.is_set("OUTPUT_TABLE"):
            writer.write_table(table := run.outputs.vector("OUTPUT_TABLE"))
            results["OUTPUT_TABLE"] = table.result
        return results
