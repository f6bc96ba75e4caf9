"""The tool Zone of theoretical visibility, which maps from where tall structures are seen."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class Ztv(Tool):
    NAME, TITLE, GROUP = "ztv", "Zone of theoretical visibility (ZTV)", "Visibility"
    PAGE = "studies"
    TAGS = "ztv zvi wind farm turbine blade tip hub cumulative landscape visual impact lvia"
    HELP = """Maps what a viewer on each cell sees of wind turbines or other tall structures. Its
    four bands hold the tips in sight, the hubs in sight, and the vertical and horizontal angles
    that they fill.

    The study area is all within the radius of any structure, and every structure counts in all
    of it. With a group field, the output Groups in sight shows which farms are seen together."""
    NAMED_BY: ClassVar = {"TIP_HEIGHT": "tips at {} m", **shared.NAMED_BY}

    def declare(self) -> list[p.Parameter]:
        tip = p.number("TIP_HEIGHT", "Tip height (m)", "It is measured from the ground.", least=0)
        hub = p.number(
            "HUB_HEIGHT", "Hub height (m)", "If unset, the band of hubs is empty.", least=0
        )
        return [
            *shared.dem(),
            shared.curvature(),
            p.source(
                "STRUCTURES", "Structures", "Give a point for each turbine or mast.", p.POINTS
            ),
            p.data_defined(p.required(tip), "STRUCTURES"),
            p.data_defined(hub, "STRUCTURES"),
            p.number(
                "VIEWER_HEIGHT",
                "Viewer height (m)",
                "The eye is this far above the ground.",
                2.0,
                0,
            ),
            p.number(
                "MAX_DISTANCE",
                "Radius of the study area (m)",
                "Cells this near to any structure are analysed, or if unset the whole DEM.",
                least=0,
            ),
            p.field(
                "GROUP_FIELD",
                "Group field",
                "Structures with one value, such as a wind farm's name, form a group.",
                "STRUCTURES",
            ),
            shared.refraction(),
            *shared.screens(),
            *shared.study_area(),
            p.raster_output(
                "OUTPUT",
                "Zone of theoretical visibility",
                "Its bands hold the tips and hubs in sight, and the two angles.",
            ),
            p.raster_output(
                "OUTPUT_GROUPS",
                "Groups in sight",
                "A cell holds 1 if it sees the first group, 2 for the second, and 3 for both.",
                optional=True,
            ),
            p.sink(
                "OUTPUT_TABLE",
                "Table of areas",
                "It gives the area that sees each count and each group.",
                p.TABLE,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> None:
        from . import _ztv_outputs as outputs
        from ._points import read_structures
        from ._scene import read_scene, report_terrain
        from ._warnings import report_placement, warn_if_inside_screens, warn_of_short_range

        job = run.job
        given = shared.SceneParameters.of(run)
        field = _group_field(run)
        scene = read_scene(given, job)
        source = run.source("STRUCTURES")
        heights = run.data_defined("TIP_HEIGHT"), run.data_defined("HUB_HEIGHT")
        points = read_structures(scene, source, run.field_names("GROUP_FIELD"), *heights, job)
        options = compute.viewshed.ZtvOptions(
            run.number("VIEWER_HEIGHT"),
            shared.read_max_distance(run),
            run.number_or_nan("REFRACTION"),
            scene.curvature,
        )
        warn_of_short_range(scene, options.max_distance, job.monitor)
        scene = scene.with_mask_count(options.viewer_height)

        tips, hubs = points.settings["tip_height"], points.settings["hub_height"]
        structures = compute.viewshed.Structures(*scene.positions(points.xy), tips, hubs)
        with points.naming_unplaced():
            zone = compute.viewshed.VisibleZone(scene.terrain, structures, options, scene.area)
        report_placement(scene, points, zone, job.monitor)
        warn_if_inside_screens(scene, points, tips, zone.NOUN, job.monitor)
        groups = outputs.StructureGroups.of(points.labels, field) if field else None
        if groups and (alike := groups.differing_in_case):
            run.warn(f"These groups differ only in case, and are kept apart: {', '.join(alike)}.")

        target = run.raster_output("OUTPUT")
        by_group = run.raster_output("OUTPUT_GROUPS") if run.is_set("OUTPUT_GROUPS") else None
        with_table = run.is_set("OUTPUT_TABLE")
        with job.stage(0.05, 1):
            areas = outputs.write_rasters(
                target, by_group, scene, zone, groups, job, with_table=with_table
            )
        report_terrain(scene.terrain, job.monitor)
        legends = layers.styles.legends
        subject = run.layer_name("STRUCTURES")
        count = int(zone.usable.sum())
        run.present(
            "OUTPUT", legends.ztv, count, zone.has_hubs, subject=subject, caption="In sight"
        )
        if groups and by_group:
            key = ", ".join(f"{code} for {name}" for code, name in groups.legend.items())
            run.info(f"A cell of the groups' raster holds the sum of: {key}.")
            seen = {code: groups.named(code) for code in sorted(areas["groups"]) if code}
            run.present(
                "OUTPUT_GROUPS", legends.combinations, seen, subject=subject, caption=f"By {field}"
            )
        if with_table:
            outputs.write_table(run.vector_output("OUTPUT_TABLE"), areas, zone, groups)


def _group_field(run: Run) -> str:
    """Return the group field's name, or "", once it is checked against the outputs."""
    field = run.text("GROUP_FIELD")
    if run.is_set("OUTPUT_GROUPS") and not field:
        raise InputError("The raster of groups needs a group field. Choose one, or skip it.")
    if field and not (run.is_set("OUTPUT_GROUPS") or run.is_set("OUTPUT_TABLE")):
        run.warn("The group field has no effect, since Groups in sight and the table are skipped.")
    return field
