"""The tool that makes buffers which do not overlap."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import Qgis

from ... import layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool


class Zones(Tool):
    NAME, TITLE, GROUP = "zones", "Zones (buffers without overlap)", "Buffers"
    PAGE = "zones"
    TAGS = "zone buffer voronoi thiessen equidistance median maritime eez service area allocation"
    HELP = """Gives each place within a distance to the nearest feature, as maritime zones and
    service areas do. Where two buffers would overlap, they are split on the line of equal distance.

    Neighbours share their vertices, so there are no gaps or overlaps. On longitude and latitude,
    and wherever the CRS's scale is off by over 1%, distances are measured on the ground, across
    the antimeridian and over the poles."""
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}
    NAMED_BY: ClassVar = {"FIELD": "by {}", "ERASE": "without {}"}

    def declare(self) -> list[p.Parameter]:
        tolerance_help = (
            "A border stays this close to the true one. If unset, it is 0.1% of the distance, or "
            "2% of the features' spacing if that is less."
        )
        return [
            p.source("INPUT", "Input layer", "It may hold points, lines or polygons.", p.ANY),
            p.distance("DISTANCE", "Distance", "No zone reaches farther than this.", 1000.0),
            *p.measure(great_circle=False),
            p.field("FIELD", "Zone field", "Features that share a value make one zone."),
            p.source(
                "ERASE",
                "Areas to erase",
                "These polygons, such as the land, are cut out of all zones.",
                p.POLYGONS,
                optional=True,
            ),
            p.advanced(p.distance("TOLERANCE", "Border tolerance", tolerance_help)),
            p.sink("OUTPUT", "Zones", "Each zone has its first feature's fields.", p.POLYGONS),
        ]

    def execute(self, run: Run) -> None:
        from ._zoning import LayerZoneBuilder

        job = run.job
        source = run.source("INPUT")
        measure = run.measure(source.space)
        distance = run.number("DISTANCE")
        measure.check_units(run.title("DISTANCE"), distance)
        with job.stage(0, 0.05):
            features = source.read(run.field_names("FIELD"), carried=source.fields)
            builder = LayerZoneBuilder(
                features, measure, distance, run.optional_number("TOLERANCE"), job
            )
            if erase := run.optional_source("ERASE"):
                builder.erase(erase)

        with job.stage(0.05, 0.97):
            zones = builder.zones(source.title)

        schema = source.schema_with(source.fields, Qgis.WkbType.MultiPolygon)
        with run.vector_output("OUTPUT").open(schema) as write:
            write(zones.geometries, zones.carried)
        subject = f"{run.shown('DISTANCE')} {run.unit} round {run.layer_name('INPUT')}"
        run.present("OUTPUT", layers.styles.renderers.patchwork, subject=subject)
