"""The tool Viewshed, which maps what observers can see."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from qgis.core import (
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterPoint,
)

from ... import compute
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

if TYPE_CHECKING:
    from ._points import ScenePoints
    from ._scene import Scene
    from ._viewshed_outputs import ViewshedMap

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
            "The number is 0 where a cell is hidden. The vertical angle is in degrees above "
            "level. The least height is in metres above the ground. The horizon is 1 on visible "
            "crests that hide the ground behind. The nearest observer is given by its id. The "
            "probability runs from 0 to 1, and needs the DEM error, an advanced parameter."
        )
        point = QgsProcessingParameterPoint("OBSERVER", "Single observer", optional=True)
        folder = QgsProcessingParameterFolderDestination(
            "OUTPUT_FOLDER", "A raster for each observer", optional=True, createByDefault=False
        )
        relocation = p.number(
            "RELOCATE_DISTANCE",
            "Move observers to the highest cell within (m)",
            "Use this for observers who are meant to stand on a summit.",
            least=0,
        )
        return [
            *shared.dem(),
            shared.curvature(),
            shared.observers(optional=True),
            p.described(point, "Pick a point on the map in place of a layer of observers."),
            *shared.observer_settings(),
            *shared.observer_details(
                "It holds whole numbers or text. If unset, feature ids are used."
            ),
            p.advanced(p.data_defined(relocation, "OBSERVERS")),
            *shared.screens(),
            *shared.study_area(),
            p.choice("OUTPUT_TYPE", "Output type", type_help, _OUTPUT_TYPES),
            *map(p.advanced, _error_parameters()),
            p.raster_output(
                "OUTPUT", "Viewshed", "It has the DEM's grid, cropped to the range or study area."
            ),
            p.described(folder, "The folder gets GeoTIFFs named viewshed_ID.tif."),
            p.sink(
                "OUTPUT_OBSERVERS",
                "Observers with visible area",
                "The field visible_m2 holds each one's area in sight. If a raster names observers "
                "by feature id, the field observer holds that id.",
                p.POINTS,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> None:
        from . import _viewshed_outputs as outputs
        from ._labels import label_observers
        from ._points import as_observers, move_to_summits
        from ._scene import read_scene, report_terrain
        from ._warnings import report_placement, warn_of_blind_observers

        job = run.job
        if run.is_set("OBSERVERS") == run.is_set("OBSERVER"):
            raise InputError("Give either a layer of observers or one observer point.")
        output = _output_type(run)
        scene = read_scene(shared.SceneParameters.of(run), job)
        observers = _read_observers(run, scene)
        observers = move_to_summits(scene, observers, observers.settings["relocation"], job)
        scene = scene.with_mask_count(observers.settings["target_height"].max())
        warn_of_blind_observers(scene, observers, job.monitor)

        coverage = compute.viewshed.Coverage(
            scene.terrain, as_observers(scene, observers), scene.area
        )
        report_placement(scene, observers, coverage, job.monitor)
        needs_ids = output == "nearest" or run.is_set("OUTPUT_FOLDER")
        id_field = run.text("OBSERVER_ID") if needs_ids else ""
        labels = label_observers(observers, coverage.usable, id_field)
        shown = outputs.ViewshedMap(scene, observers, coverage, output, labels)

        target = run.raster_output("OUTPUT")
        each = {}
        if run.is_set("OUTPUT_FOLDER"):
            files = outputs.file_names(shown, run.output_folder("OUTPUT_FOLDER"), job.monitor)
            targets = run.raster_outputs_in("OUTPUT_FOLDER", [*files.values()])
            each = dict(zip(files, targets, strict=True))
        with_areas = run.is_set("OUTPUT_OBSERVERS")
        with job.stage(0.05, 0.5 if each else 1):
            areas = outputs.write_viewshed(target, shown, job, with_areas=with_areas)
        report_terrain(scene.terrain, job.monitor)
        with job.stage(0.5, 1):
            outputs.write_each_viewshed(each, shown, job)
        if with_areas:
            destination = run.vector_output("OUTPUT_OBSERVERS")
            by_feature_id = needs_ids and not id_field
            outputs.write_observers(destination, shown, areas, by_feature_id=by_feature_id)
        run.present("OUTPUT", shown.style, subject=_subject(run, shown), caption=shown.caption)


def _read_observers(run: Run, scene: Scene) -> ScenePoints:
    import numpy as np

    from ._points import map_points, read_points

    settings = shared.read_observer_settings(run)
    settings["relocation"] = run.data_defined("RELOCATE_DISTANCE", 0)
    if run.is_set("OBSERVER"):
        return map_points(np.array([run.point("OBSERVER", scene.space.crs)]), settings)
    source = run.source("OBSERVERS")
    fields = source.fields.names() if run.is_set("OUTPUT_OBSERVERS") else []
    fields += run.field_names("OBSERVER_ID")
    return read_points(
        scene, source, fields, settings, run.job, run.optional_number("OBSERVER_SPACING")
    )


def _subject(run: Run, shown: ViewshedMap) -> str | None:
    """Return the words that tell this viewshed from others in its layer's name, if any."""
    words = [run.layer_name("OBSERVERS")] if run.is_set("OBSERVERS") else []
    if not (usable := shown.coverage.usable).all():
        words.append(f"{usable.sum():,} of {len(usable):,} observers")
    if shown.output != "count":
        words.append(shown.caption.lower())
    return ", ".join(words) if words else None


def _error_parameters() -> list[p.Parameter]:
    return [
        p.number(
            "DEM_ERROR",
            "DEM error (m)",
            "The probability needs the standard deviation (RMSE) of the DEM's heights.",
            least=0,
        ),
        p.number(
            "ERROR_RANGE",
            "Correlation range of the DEM error (m)",
            "Errors this far apart have a correlation of 0.37. If unset, they are independent.",
            least=0,
        ),
        p.number(
            "RUNS",
            "Number of simulated terrains",
            "More make the probability more exact, and take longer.",
            100,
            1,
            10_000,
        ),
        p.number("SEED", "Random seed", "The same seed gives the same terrains.", 0, 0),
    ]


def _output_type(run: Run) -> compute.viewshed.Output | compute.viewshed.ErrorOptions:
    """Return the kind of output, which for the probability is the DEM's error."""
    deviation = run.optional_number("DEM_ERROR")
    if (choice := run.choice("OUTPUT_TYPE")) < len(compute.viewshed.OUTPUTS):
        if deviation:
            run.warn("The DEM error is not used. Choose the probability as the output type (5).")
        return compute.viewshed.OUTPUTS[choice]
    if deviation is None:
        raise InputError("The probability needs the DEM's error. Set DEM_ERROR to its RMSE.")
    if deviation and not run.is_set("ERROR_RANGE"):
        run.warn(
            "Without a range of the error, each cell errs on its own, and such rough terrain hides "
            "more than real error does. Set ERROR_RANGE, usually to several cells."
        )
    error_range = run.optional_number("ERROR_RANGE") or 0
    return compute.viewshed.ErrorOptions(
        deviation, error_range, run.integer("RUNS"), run.integer("SEED")
    )
