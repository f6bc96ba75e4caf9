"""The viewshed tool."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsField,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterPoint,
    QgsProcessingParameterRasterDestination,
)

from ... import compute, layers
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
    "Probability that the cell is seen, given the DEM's error",
]


class Viewshed(Tool):
    NAME, TITLE, GROUP = "viewshed", "Viewshed", "Visibility"
    PAGE = "visibility"
    TAGS = "viewshed visibility line of sight los coverage radio antenna cumulative"
    HELP = """Finds the cells of an elevation model that observers can see. Every sight line is
    tested exactly, on any CRS. Give one map point, or a layer of points or lines whose fields may
    set each observer's height, range and antenna sector.

    A surface model or a layer of obstacles blocks sight lines, while eyes and targets stay on the
    ground. Cells without data, and cells out of every observer's range, are no data."""
    CARRIES: ClassVar = {"OUTPUT_OBSERVERS": "OBSERVERS"}
    NAMED_BY: ClassVar = shared.NAMED_BY

    def declare(self) -> list[p.Parameter]:
        type_help = (
            "Number: 0 where the cell is hidden. Vertical angle: in degrees, with 0 for level. "
            "Least height: the metres above the ground at which a target comes into sight. "
            "Horizon: 1 on the visible crests that hide the ground behind. Nearest: that "
            "observer's id. Probability: from 0 to 1, and it needs the DEM error, an advanced "
            "parameter."
        )
        point = QgsProcessingParameterPoint("OBSERVER", "Or one observer", optional=True)
        folder = QgsProcessingParameterFolderDestination(
            "OUTPUT_FOLDER", "A raster for each observer", optional=True, createByDefault=False
        )
        relocation = p.number(
            "RELOCATE_DISTANCE",
            "Move to the highest cell within (m)",
            "For observers who are meant to stand on a summit.",
            least=0,
        )
        return [
            *shared.dem(),
            shared.observers(optional=True),
            p.described(point, "A map point, in place of a layer."),
            *shared.observer_settings(),
            *shared.observer_details("Whole numbers or text. By default the feature id."),
            p.advanced(p.data_defined(relocation, "OBSERVERS")),
            *shared.screens(),
            *shared.study_area(),
            p.choice("OUTPUT_TYPE", "Output type", type_help, _OUTPUT_TYPES),
            *map(p.advanced, _error_parameters()),
            p.described(
                QgsProcessingParameterRasterDestination("OUTPUT", "Viewshed"),
                "On the DEM's grid, cropped to the range or the study area.",
            ),
            p.described(folder, "GeoTIFFs named viewshed_ID.tif."),
            p.sink(
                "OUTPUT_OBSERVERS",
                "Observers with visible area",
                "Adds visible_m2, and observer where a raster goes by feature ids.",
                p.POINTS,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        import numpy as np

        from ._labels import Labels
        from ._point_layers import write_points
        from ._scene import Scene
        from ._viewshed_outputs import Results

        if run.is_set("OBSERVERS") == run.is_set("OBSERVER"):
            raise InputError("Give either a layer of observers or one observer point.")
        output = _output_of(run)
        scene, settings = Scene(shared.Dem.of(run), run.job), shared.settings_of(run)
        settings["relocation"] = run.setting("RELOCATE_DISTANCE", 0)
        if run.is_set("OBSERVER"):
            point = np.array([run.point("OBSERVER", scene.space.crs)])
            observers = scene.map_points(point, settings)
        else:
            source = run.source("OBSERVERS")
            names = source.fields.names() if run.is_set("OUTPUT_OBSERVERS") else []
            names += run.names("OBSERVER_ID")
            observers = scene.read(source, names, settings, run.optional("OBSERVER_SPACING"))
        observers = scene.relocated(observers, observers.features.settings["relocation"])
        scene.watch_masking(observers.features.settings["target_height"].max())

        coverage = compute.viewshed.Coverage(scene.terrain, scene.observers(observers), scene.area)
        scene.report_placing(observers, coverage)
        needs_ids = output == "nearest" or run.is_set("OUTPUT_FOLDER")
        labels = Labels(observers, coverage.usable, run.text("OBSERVER_ID") if needs_ids else "")
        writer = Results(scene, coverage, output, labels, run.job)
        target, each = run.outputs.raster("OUTPUT"), {}
        if run.is_set("OUTPUT_FOLDER"):
            files = writer.file_names(run.outputs.folder("OUTPUT_FOLDER"))
            targets = run.outputs.rasters_in("OUTPUT_FOLDER", [*files.values()])
            each = dict(zip(files, targets, strict=True))
        middle = 0.5 if each else 1.0
        with run.job.stage(0.05, middle):
            writer.write_raster(target, with_areas=run.is_set("OUTPUT_OBSERVERS"))
        run.style(target.result, writer.style, caption=writer.caption)
        subjects = [run.layer_name("OBSERVERS")] if run.is_set("OBSERVERS") else []
        if not coverage.usable.all():
            subjects.append(f"{coverage.usable.sum():,} of {len(coverage.usable):,} observers")
        if subjects := subjects + [writer.caption.lower()] * bool(run.choice("OUTPUT_TYPE")):
            run.name(target.result, ", ".join(subjects))
        scene.report_terrain()
        results: dict[str, object] = {"OUTPUT": target.result}
        if each:
            results["OUTPUT_FOLDER"] = str(run.outputs.folder("OUTPUT_FOLDER"))
            with run.job.stage(middle, 1):
                writer.write_each(each)
        if run.is_set("OUTPUT_OBSERVERS"):
            destination, columns = run.outputs.vector("OUTPUT_OBSERVERS"), layers.vector.columns
            areas = QgsField("visible_m2", columns.REAL), columns.nullable(coverage.areas)
            # The output numbers its features anew, so it could not be joined to the rasters.
            ids = [(QgsField("observer", columns.LONG), labels.numbers)]
            has_no_key = (
                output == "nearest" if labels.texts else needs_ids and not run.text("OBSERVER_ID")
            )
            write_points(destination, observers, scene.space.crs, [areas, *ids * has_no_key])
            results["OUTPUT_OBSERVERS"] = destination.result
        return results


def _error_parameters() -> list[p.Parameter]:
    return [
        p.number(
            "DEM_ERROR", "DEM error (m)", "For the probability: its standard deviation.", least=0
        ),
        p.number(
            "ERROR_RANGE",
            "Range of the error (m)",
            "Errors this far apart have a correlation of 0.37. Unset, each cell errs on its own.",
            least=0,
        ),
        p.number("RUNS", "Runs", "The number of possible terrains.", 100, 1, 10_000),
        p.number("SEED", "Random seed", "The same seed gives the same terrains.", 0, 0),
    ]


def _output_of(run: Run) -> compute.viewshed.Output | compute.viewshed.ErrorOptions:
    sight, deviation = compute.viewshed, run.optional("DEM_ERROR")
    if (choice := run.choice("OUTPUT_TYPE")) < len(sight.OUTPUTS):
        if deviation:
            run.warn("The DEM error is not used. For the probability, choose output type 5.")
        return sight.OUTPUTS[choice]
    if deviation is None:
        raise InputError("The probability needs the DEM's error. Set DEM_ERROR to its RMSE.")
    if deviation and not run.is_set("ERROR_RANGE"):
        run.warn(
            "Without a range of the error, each cell errs on its own, and such rough terrain hides "
            "more than real error does. Set ERROR_RANGE, usually to several cells."
        )
    error_range = run.optional("ERROR_RANGE") or 0
    return sight.ErrorOptions(deviation, error_range, run.integer("RUNS"), run.integer("SEED"))
