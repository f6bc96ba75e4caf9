"""The tool Visibility index, which estimates the area that is visible from every cell."""

from __future__ import annotations

from typing import ClassVar

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class VisibilityIndex(Tool):
    NAME, TITLE, GROUP = "visibilityindex", "Visibility index", "Visibility"
    PAGE = "visibility"
    TAGS = "visibility index total viewshed exposure openness site mast"
    HELP = """Estimates, for every cell of an elevation model, the area in square metres that an
    observer there can see. It follows a number of evenly spread directions, and the log states the
    error of that sampling, measured against exact viewsheds on the same terrain.

    Time grows with the cells, the directions and the maximum distance, so set that distance."""
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.dem(),
            shared.curvature(),
            *shared.heights_and_range(),
            p.number(
                "DIRECTIONS",
                "Number of directions",
                "More give a smaller error and take longer.",
                64,
                4,
                10_000,
            ),
            p.choice(
                "DIRECTION",
                "Treat each cell as observer or target",
                "The two differ when the observer and the target differ in height.",
                ["The observer: the area seen from it", "The target: the area that sees it"],
            ),
            p.flag(
                "AS_SHARE",
                "Give the area as a share of the area in range",
                "The share runs from 0 to 1, and counts only cells with data.",
            ),
            *shared.screens(),
            *shared.study_area(),
            p.raster_output(
                "OUTPUT", "Visibility index", "Each cell holds square metres or a share."
            ),
        ]

    def execute(self, run: Run) -> None:
        from ._scene import read_scene, report_terrain
        from ._warnings import warn_of_empty_result, warn_of_short_range

        job = run.job
        scene = read_scene(shared.SceneParameters.of(run), job)
        options = compute.viewshed.IndexOptions(
            directions=run.integer("DIRECTIONS"),
            max_distance=shared.read_max_distance(run),
            height=run.number("OBSERVER_HEIGHT"),
            target_height=run.number("TARGET_HEIGHT"),
            refraction=run.number_or_nan("REFRACTION"),
            curvature=scene.curvature,
            sees_cell=run.choice("DIRECTION") == 1,
            as_share=run.flag("AS_SHARE"),
        )
        warn_of_short_range(scene, options.max_distance, job.monitor)
        scene = scene.with_mask_count(min(options.heights))

        target = run.raster_output("OUTPUT")
        layout = scene.layout(
            scene.area.window if scene.area else scene.terrain.grid.window,
            layers.raster.writer.CellType.real(limits=(0, 1)),
            layers.raster.writer.Band(unit="" if options.as_share else "m2"),
        )
        check = compute.viewshed.SamplingCheck(scene.terrain, options, area=scene.area)
        samples = []
        with job.stage(0, 0.95):
            tiles = compute.viewshed.iter_visibility_index(
                scene.terrain, options, area=scene.area, job=job
            )
            with target.open(layout) as raster:
                for window, values in tiles:
                    samples.append(check.samples_in(window, values))
                    raster.write(window, values)
        if not raster.has_data:
            warn_of_empty_result(scene, job.monitor)
        report_terrain(scene.terrain, job.monitor)

        with job.stage(0.95, 1):
            error, count = check.measure_error(samples, job)
        if count:
            run.info(
                f"Sampling error: {error:.1%} of the visible area, against exact viewsheds from "
                f"{count} cells."
            )
        what, unit = ("Share", "") if options.as_share else ("Area", " m²")
        caption = f"{what} that sees the cell" if options.sees_cell else f"{what} in sight"
        style = layers.styles.renderers.surface
        run.present("OUTPUT", style, unit, subject=run.layer_name("INPUT"), caption=caption)
