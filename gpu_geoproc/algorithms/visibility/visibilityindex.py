"""The visibility index tool."""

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
            *shared.reach(),
            p.number(
                "DIRECTIONS",
                "Directions",
                "More give a smaller error and take longer.",
                64,
                4,
                10_000,
            ),
            p.choice(
                "DIRECTION",
                "Who stands on the cell",
                "The two differ when the observer and the target differ in height.",
                ["The observer: the area seen from it", "The target: the area that sees it"],
            ),
            p.flag("AS_SHARE", "As a share", "From 0 to 1, of the area in range that has data."),
            *shared.screens(),
            *shared.study_area(),
            p.raster_output("OUTPUT", "Visibility index", "Square metres, or shares."),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._scene import Scene

        sight, rasters = compute.viewshed, layers.raster.writer
        dem = shared.Dem.of(run)
        scene = Scene(dem, run.job)
        reach = run.optional("MAX_DISTANCE")
        options = sight.IndexOptions(
            directions=run.integer("DIRECTIONS"),
            max_distance=float("inf") if reach is None else reach,
            height=run.number("OBSERVER_HEIGHT"),
            target_height=run.number("TARGET_HEIGHT"),
            refraction=run.number_or_nan("REFRACTION"),
            curvature=dem.curvature,
            sees_cell=run.choice("DIRECTION") == 1,
            as_share=run.flag("AS_SHARE"),
        )
        scene.check_radius(options.max_distance)
        scene.watch_masking(min(options.heights))

        target = run.outputs.raster("OUTPUT")
        terrain, area = scene.terrain, scene.area
        layout = scene.layout(
            area.window if area else terrain.grid.window,
            rasters.CellType.real(limits=(0, 1)),
            rasters.Band(unit="" if options.as_share else "m2"),
        )
        check = sight.SamplingCheck(terrain, options, area=area)
        with run.job.stage(0, 0.95):
            tiles = sight.iter_visibility_index(terrain, options, area=area, job=run.job)
            with rasters.open_raster(target, layout, run.job) as raster:
                for window, areas in check.watching(tiles):
                    raster.write(window, areas)
        if not raster.has_data:
            scene.report_empty()
        scene.report_terrain()

        with run.job.stage(0.95, 1):
            error, count = check.measure(run.job)
        if count:
            run.info(
                f"Sampling error: {error:.1%} of the visible area, against exact viewsheds from "
                f"{count} cells."
            )
        what, unit = ("Share", "") if options.as_share else ("Area", " m²")
        caption = f"{what} that sees the cell" if options.sees_cell else f"{what} in sight"
        run.style(target.result, layers.styles.renderers.surface, unit, caption=caption)
        run.name(target.result, run.layer_name("INPUT"))
        return {"OUTPUT": target.result}
