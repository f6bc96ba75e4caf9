"""The buffer tool."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from qgis.core import Qgis

from ... import compute, layers
from ..base import parameters as p
from ..base.polygon_tool import PolygonTool
from ..base.run import Run

if TYPE_CHECKING:
    from ...layers.vector.batch import Batch
    from ...layers.vector.schema import Schema

# How a layer name words each choice of SIDE.
_SIDES = "round", "left of", "right of", "outside"


class Buffer(PolygonTool):
    NAME, TITLE, GROUP = "buffer", "Buffer", "Buffers"
    PAGE = "buffer"
    TAGS = "buffer grow shrink geodesic metres distance dissolve side"
    HELP = """Makes the area within a distance of each feature. A negative distance shrinks
    polygons.

    On longitude and latitude, and wherever the CRS's scale is off by over 1%, the distance is
    measured on the ground, across the antimeridian and over the poles. Elsewhere it is measured
    on the map, as in QGIS's Buffer."""
    NAMED_BY: ClassVar = {
        "END_CAP_STYLE": "{} ends",
        "JOIN_STYLE": "{} joins",
        "DISSOLVE": "dissolved",
        "DISSOLVE_FIELDS": "merged by {}",
        "SEPARATE_DISJOINT": "in parts",
    }

    def declare(self) -> list[p.Parameter]:
        cap_help = (
            "Round ends a line with a half circle, flat stops at its end, and square goes the "
            "distance beyond it."
        )
        join_help = (
            "Round turns a corner on an arc, miter keeps it sharp up to the miter limit, and "
            "bevel cuts it off."
        )
        caps, joins = ["Round", "Flat", "Square"], ["Round", "Miter", "Bevel"]
        sides = ["Both", "Left", "Right", "Outside only"]
        side_help = "Left and right apply to lines. Outside only leaves out a polygon's own area."
        tolerance_help = "An edge stays this close to the true arc. It overrides the segments."
        rare = [
            p.choice("END_CAP_STYLE", "End cap style", cap_help, caps),
            p.choice("JOIN_STYLE", "Join style", join_help, joins),
            p.number(
                "MITER_LIMIT",
                "Miter limit",
                "A sharp corner is cut off at this multiple of the distance.",
                2.0,
                1,
            ),
            p.choice("SIDE", "Side to buffer", side_help, sides),
            p.distance("TOLERANCE", "Arc tolerance", tolerance_help),
            p.field(
                "DISSOLVE_FIELDS",
                "Dissolve by fields",
                "Buffers with the same values in these fields are merged.",
                many=True,
            ),
            p.flag(
                "SEPARATE_DISJOINT",
                "Keep disjoint results separate",
                "Each separate polygon becomes a feature of its own.",
            ),
        ]
        distance = p.distance(
            "DISTANCE", "Distance", "A negative distance shrinks polygons.", 10.0, None
        )
        return [
            p.source("INPUT", "Input layer", "It may hold points, lines or polygons.", p.ANY),
            p.data_defined(distance, "INPUT"),
            *p.measure(great_circle=False),
            p.number(
                "SEGMENTS", "Segments", "A quarter circle is drawn with this many edges.", 5, 1
            ),
            p.flag(
                "DISSOLVE",
                "Dissolve result",
                "All buffers are merged, and take the first feature's attributes.",
            ),
            *map(p.advanced, rare),
            p.sink("OUTPUT", "Buffered", "The buffers keep the input's fields.", p.POLYGONS),
        ]

    def present(self, run: Run, schema: Schema) -> None:
        distance, layer = run.shown("DISTANCE"), run.layer_name("INPUT")
        if re.fullmatch(r"-[\d,.]+", distance) and not run.choice("SIDE"):
            subject = f"{layer} shrunk by {distance[1:]} {run.unit}"
        else:
            subject = f"{distance} {run.unit} {_SIDES[run.choice('SIDE')]} {layer}"
        run.present("OUTPUT", layers.styles.renderers.zones, subject=subject)

    def polygons(self, run: Run) -> tuple[Schema, Iterable[Batch]]:
        from ._buffering import BufferStream
        from ._dissolving import dissolved

        source = run.source("INPUT")
        measure = run.measure(source.space)
        stream = BufferStream(measure, run.title("DISTANCE"), run.job)
        source.fate_of_invalid = "mended first"
        styles = compute.buffer.pieces
        options = compute.buffer.Options(
            segments=run.integer("SEGMENTS"),
            tolerance=measure.scaled(run.optional_number("TOLERANCE")),
            cap=styles.CAPS[run.choice("END_CAP_STYLE")],
            join=styles.JOINS[run.choice("JOIN_STYLE")],
            mitre_limit=run.number("MITER_LIMIT"),
            side=styles.SIDES[run.choice("SIDE")],
            frame=stream.frame,
        )
        keys = run.field_names("DISSOLVE_FIELDS")
        dissolves = run.flag("DISSOLVE") or bool(keys)
        separates = run.flag("SEPARATE_DISJOINT")

        settings = {"distance": run.data_defined("DISTANCE")}
        batches = source.batches(keys, settings, carried=source.fields)
        shapes = (stream.shapes(batch, batch.settings["distance"]) for batch in batches)

        self.likely_rows = 0 if dissolves else source.count
        results = stream.buffered(shapes, source.count, options, dissolves)
        if dissolves:
            results = dissolved(results, range(len(keys)), run.job)
        if separates:
            results = map(layers.vector.geometry.split_multipolygons, results)

        kind = Qgis.WkbType.MultiPolygon
        return source.schema_with(source.fields, kind, repeats_rows=separates), results
