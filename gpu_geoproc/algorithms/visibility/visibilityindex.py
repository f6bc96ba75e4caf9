"""The visibility index tool."""

from __future__ import annotations

from qgis.core import QgsProcessingParameterRasterDestination

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class VisibilityIndex(Tool):
    NAME, TITLE, GROUP = "visibilityindex", "Visibility index", "Visibility"
    TAGS = "visibility index total viewshed exposure openness site mast"
    HELP = """Estimates, for every cell of an elevation model, the area in square metres that an
    observer there can see. It follows a number of evenly spread directions, and the log states the
    error of that sampling, measured against exact viewsheds on the same terrain.

    Time grows with the cells, the directions and the maximum distance, so set that distance."""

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
            p.described(
                QgsProcessingParameterRasterDestination("OUTPUT", "Visibility index"),
                "Square metres.",
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._scene import Scene

        sight, rasters = compute.viewshed, layers.raster.writer
        dem = shared.Dem.of(run)
        scene = Scene(dem, run.job)
        if (reach := run.optional("MAX_DISTANCE")) == 0:
            run.warn(
                "The maximum distance is 0, so each cell sees only itself. For no limit, leave it "
                "unset."
            )
        options = sight.IndexOptions(
            directions=run.integer("DIRECTIONS"),
            max_distance=float("inf") if reach is None else reach,
            height=run.number("OBSERVER_HEIGHT"),
            target_height=run.number("TARGET_HEIGHT"),
            refraction=run.number("REFRACTION"),
            curvature=dem.curvature,
        )

        target = run.outputs.raster("OUTPUT")
        layout = rasters.RasterLayout(
            scene.terrain.grid,
            scene.space.horizontal_crs,
            rasters.CellType.real(limits=(0, 1)),
            [rasters.Band(unit="m2")],
        )
        check = sight.SamplingCheck(scene.terrain, options)
        with run.job.stage(0, 0.95):
            tiles = sight.iter_visibility_index(scene.terrain, options, job=run.job)
            with rasters.open_raster(target, layout, run.job) as raster:
                for window, areas in check.watching(tiles):
                    raster.write(window, areas)

        with run.job.stage(0.95, 1):
            error, count = check.measure(run.job)
        if count:
            run.info(
                f"Sampling error: {error:.1%} of the visible area, against exact viewsheds from "
                f"{count} cells."
            )
        run.style(target.result, layers.styles.surface)
        return {"OUTPUT": target.result}
