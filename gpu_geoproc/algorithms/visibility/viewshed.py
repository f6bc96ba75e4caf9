"""The viewshed tool."""

from __future__ import annotations

from qgis.core import (
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterPoint,
    QgsProcessingParameterRasterDestination,
)

from ... import compute
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

_OUTPUT_TYPES = [
    "Number of observers who see the cell",
    "Vertical angle",
    "Least height at which the cell is seen",
    "Horizon",
    "Nearest observer who sees the cell",
]


class Viewshed(Tool):
    NAME, TITLE, GROUP = "viewshed", "Viewshed", "Visibility"
    TAGS = "viewshed visibility line of sight los coverage radio antenna cumulative"
    HELP = """Finds the cells of an elevation model that observers can see. Every sight line is
    tested exactly, on any CRS. Give one map point, or a layer of points or lines whose fields may
    set each observer's height, range and antenna sector.

    Cells without data, and cells out of every observer's range, are no data in the result."""

    def declare(self) -> list[p.Parameter]:
        point = QgsProcessingParameterPoint("OBSERVER", "Or one observer", optional=True)
        folder = QgsProcessingParameterFolderDestination(
            "OUTPUT_FOLDER", "A raster for each observer", optional=True, createByDefault=False
        )
        return [
            *shared.dem(),
            shared.observers(optional=True),
            p.described(point, "A map point, in place of a layer."),
            *shared.observer_settings(),
            *shared.observer_details("Whole numbers. By default the feature id."),
            p.choice("OUTPUT_TYPE", "Output type", "What each cell holds.", _OUTPUT_TYPES),
            p.described(
                QgsProcessingParameterRasterDestination("OUTPUT", "Viewshed"),
                "On the DEM's grid, cropped to the range.",
            ),
            p.described(folder, "GeoTIFFs named viewshed_ID.tif."),
            p.sink(
                "OUTPUT_OBSERVERS",
                "Observers with visible area",
                "Adds visible_m2.",
                p.POINTS,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._scene import Scene
        from ._viewshed_outputs import Results

        if run.is_set("OBSERVERS") == run.is_set("OBSERVER"):
            raise InputError("Give either a layer of observers or one observer point.")
        scene, settings = Scene(shared.Dem.of(run), run.job), shared.settings_of(run)
        if run.is_set("OBSERVER"):
            observers = scene.map_point(run.point("OBSERVER", scene.space.crs), settings)
        else:
            source = run.source("OBSERVERS")
            names = source.fields.names() if run.is_set("OUTPUT_OBSERVERS") else []
            names += run.names("OBSERVER_ID")
            observers = scene.read(source, names, settings, run.optional("OBSERVER_SPACING"))

        coverage = compute.viewshed.Coverage(scene.terrain, scene.observers(observers))
        scene.report_skipped(observers, coverage.outside, "observer(s) outside the DEM")
        scene.report_skipped(observers, coverage.on_void, "observer(s) on cells without data")
        scene.report(
            observers,
            coverage.reaches_past_edge(),
            "have a range that leaves the DEM",
            "What lies beyond its edge is not analysed.",
        )
        scene.report_straying(coverage.straight_range())
        run.info(f"Using {coverage.usable.sum():,} observer(s).")

        output = compute.viewshed.OUTPUTS[run.choice("OUTPUT_TYPE")]
        needs_ids = output == "nearest" or run.is_set("OUTPUT_FOLDER")
        id_field = run.text("OBSERVER_ID") if needs_ids else ""
        writer = Results(scene, observers, coverage, output, id_field, run.job)
        target, each = run.outputs.raster("OUTPUT"), {}
        if run.is_set("OUTPUT_FOLDER"):
            files = writer.file_names(run.outputs.folder("OUTPUT_FOLDER"))
            targets = run.outputs.rasters_in("OUTPUT_FOLDER", [*files.values()])
            each = dict(zip(files, targets, strict=True))
        middle = 0.5 if each else 1.0
        with run.job.stage(0.05, middle):
            writer.write_raster(target, with_areas=run.is_set("OUTPUT_OBSERVERS"))
        run.style(target.result, writer.style)
        if coverage.crosses_voids:
            scene.report_voids()
        results: dict[str, object] = {"OUTPUT": target.result}
        if each:
            results["OUTPUT_FOLDER"] = str(run.outputs.folder("OUTPUT_FOLDER"))
            with run.job.stage(middle, 1):
                writer.write_each(each)
        if run.is_set("OUTPUT_OBSERVERS"):
            results["OUTPUT_OBSERVERS"] = writer.write_observers(
                run.outputs.vector("OUTPUT_OBSERVERS")
            )
        return results
