"""The tool Viewshed, which maps what observers can see."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from qgis.core import QgsProcessingParameterFolderDestination, QgsProcessingParameterPoint

from ... import compute
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared

if TYPE_CHECKING:
    from ._points import ScenePoints
    from ._scene import Scene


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
        point = QgsProcessingParameterPoint("OBSERVER", "Single observer", optional=True)
        folder = QgsProcessingParameterFolderDestination(
            "OUTPUT_FOLDER", "A raster for each observer", optional=True, createByDefault=False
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
            shared.relocation(),
            *shared.screens(),
            *shared.study_area(),
            *shared.output_type(),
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
            raise InputError(
                "Give either a layer of observers as OBSERVERS, or one point as OBSERVER."
            )
        output = shared.read_output_type(run)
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
            files = outputs.file_names(shown, run.outputs.folder("OUTPUT_FOLDER"), job.monitor)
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
        subject = shown.subject(run.layer_name("OBSERVERS") if run.is_set("OBSERVERS") else None)
        run.present("OUTPUT", shown.style, subject=subject, caption=shown.caption)


def _read_observers(run: Run, scene: Scene) -> ScenePoints:
    import numpy as np

    from ._points import map_points, read_points

    settings = shared.read_observer_settings(run)
    settings["relocation"] = run.data_defined("RELOCATE_DISTANCE", 0)
    if run.is_set("OBSERVER"):
        point = np.array([run.point("OBSERVER", scene.space.crs)])
        if not scene.terrain.grid.placed(*scene.positions(point))[2].all():
            x, y = point[0]
            raise InputError(
                f"No observer stands on the DEM, since OBSERVER is at {x:.8g}, {y:.8g} in the "
                "DEM's CRS. Pick it on the map, or type it with its own CRS, as in "
                "15.8, 46.4 [EPSG:4326]."
            )
        return map_points(point, settings)
    source = run.source("OBSERVERS")
    fields, spacing = run.field_names("OBSERVER_ID"), run.optional_number("OBSERVER_SPACING")
    is_written = run.is_set("OUTPUT_OBSERVERS")
    return read_points(
        scene, source, fields, settings, run.job, spacing, will_be_written=is_written
    )
