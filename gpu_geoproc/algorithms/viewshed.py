"""The viewshed tool."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterPoint,
    QgsProcessingParameterRasterDestination,
)

from .. import compute
from ..runtime.errors import InputError
from . import parameters as p
from . import sight_parameters as shared
from .run import Run
from .tool import Tool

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
        from .sight_scene import Scene
        from .viewshed_outputs import Outputs

        if run.is_set("OBSERVERS") == run.is_set("OBSERVER"):
            raise InputError("Give either a layer of observers or one observer point.")
        scene = Scene(run)
        if run.is_set("OBSERVER"):
            spots = scene.map_point("OBSERVER")
        else:
            source = run.source("OBSERVERS")
            names = source.fields.names() if run.is_set("OUTPUT_OBSERVERS") else []
            spots = scene.spots(source, [*names, *run.names("OBSERVER_ID")], scene.settings())

        coverage = compute.viewshed.Coverage(scene.terrain, scene.observers(spots))
        scene.report_skipped(spots, coverage.outside, "observer(s) outside the DEM")
        scene.report_skipped(spots, coverage.on_void, "observer(s) on cells without data")
        scene.report_straying(coverage.straight_range())
        run.info(f"Using {coverage.usable.sum():,} observer(s).")

        outputs = Outputs(run, scene, spots, coverage)
        results: dict[str, object] = {"OUTPUT": run.raster_path("OUTPUT")}
        middle = 0.5 if run.is_set("OUTPUT_FOLDER") else 1.0
        with run.job.stage(0.05, middle):
            outputs.write_raster(str(results["OUTPUT"]), with_areas=run.is_set("OUTPUT_OBSERVERS"))
        if run.is_set("OUTPUT_FOLDER"):
            results["OUTPUT_FOLDER"] = run.file_path("OUTPUT_FOLDER")
            with run.job.stage(middle, 1):
                outputs.write_each(Path(str(results["OUTPUT_FOLDER"])))
        if run.is_set("OUTPUT_OBSERVERS"):
            results["OUTPUT_OBSERVERS"] = outputs.write_observers("OUTPUT_OBSERVERS")
        return results
