"""The multi-ring buffer tool."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from qgis.core import Qgis, QgsField

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.polygon_tool import PolygonTool
from ..base.result_names import number_text, shortened
from ..base.run import Run

if TYPE_CHECKING:
    from ...layers.vector.batch import Batch
    from ...layers.vector.schema import Schema


class MultiRingBuffer(PolygonTool):
    NAME, TITLE, GROUP = "multiringbuffer", "Multi-ring buffer", "Buffers"
    PAGE = "buffer"
    TAGS = "buffer rings donut bands zones geodesic distance"
    HELP = """Makes bands around each feature that do not overlap, at a constant step or at listed
    distances. Each gets its number in ringId and its far edge in distance.

    Negative distances make bands inside polygons; what is left in the middle is ring 0."""
    NAMED_BY: ClassVar = {
        "OUTSIDE_ONLY": "outside only",
        "DISSOLVE": "dissolved",
        "DISSOLVE_FIELDS": "merged by {}",
    }

    def declare(self) -> list[p.Parameter]:
        tolerance_help = "An edge stays this close to the true arc. It overrides the segments."
        list_help = "A list such as 100, 250, 1000 replaces the number and spacing of rings."
        rare = [
            p.number(
                "SEGMENTS", "Segments", "A quarter circle is drawn with this many edges.", 40, 1
            ),
            p.distance("TOLERANCE", "Arc tolerance", tolerance_help),
            p.field(
                "DISSOLVE_FIELDS",
                "Dissolve by fields",
                "Rings with the same values in these fields are merged.",
                many=True,
            ),
        ]
        return [
            p.source("INPUT", "Input layer", "It may hold points, lines or polygons.", p.ANY),
            p.data_defined(
                p.number("RINGS", "Number of rings", "Each feature gets this many rings.", 1, 0),
                "INPUT",
            ),
            p.data_defined(
                p.distance(
                    "DISTANCE",
                    "Distance between rings",
                    "If negative, the rings lie inside polygons.",
                    1.0,
                    None,
                ),
                "INPUT",
            ),
            p.in_units(p.text("DISTANCES", "List of distances", list_help)),
            *p.measure(great_circle=False),
            p.flag(
                "DISSOLVE",
                "Dissolve by ring",
                "Rings with the same number are merged, and do not overlap others.",
            ),
            p.flag(
                "OUTSIDE_ONLY",
                "Outside only",
                "A polygon's own area, or the core of inward rings, is left out.",
            ),
            *map(p.advanced, rare),
            p.sink("OUTPUT", "Multi-ring buffer", "Each ring is a feature.", p.POLYGONS),
        ]

    def present(self, run: Run, schema: Schema) -> None:
        steps = shortened(" / ".join(map(number_text, self._listed)))
        steps = steps or f"{run.shown('RINGS')} x {run.shown('DISTANCE')}"
        subject = f"{steps} {run.unit} round {run.layer_name('INPUT')}"
        field = schema.fields.names()[-1]
        run.present("OUTPUT", layers.styles.renderers.rings, field, run.unit, subject=subject)

    def polygons(self, run: Run) -> tuple[Schema, Iterable[Batch]]:
        from ._buffering import BufferStream
        from ._dissolving import dissolved_rings
        from ._rings import RingLayout

        source = run.source("INPUT")
        measure = run.measure(source.space)
        stream = BufferStream(measure, run.title("DISTANCE"), run.job)
        source.fate_of_invalid = "mended first"
        self._listed = listed = sorted(set(run.numbers("DISTANCES")), key=abs)
        if listed and not (min(listed) > 0 or max(listed) < 0):
            raise InputError(
                "The listed distances must be all above 0 or all below. Run the tool once for "
                "each sign, and write decimals with a point."
            )

        settings = (
            {}
            if listed
            else {"rings": run.data_defined("RINGS"), "step": run.data_defined("DISTANCE")}
        )
        keys = run.field_names("DISSOLVE_FIELDS")
        rings = RingLayout(listed, run.flag("OUTSIDE_ONLY"), run.flag("DISSOLVE") or bool(keys))
        batches = source.batches(keys, settings, carried=source.fields)
        shapes = (stream.shapes(*rows) for batch in batches for rows in rings.rows(batch))

        count = source.count * (len(listed) or int(settings["rings"].value))
        options = compute.buffer.Options(
            segments=run.integer("SEGMENTS"),
            tolerance=measure.scaled(run.optional_number("TOLERANCE")),
            frame=stream.frame,
        )
        self.likely_rows = 0 if rings.will_dissolve else count
        results = stream.buffered(shapes, count, options, rings.will_dissolve)
        if rings.will_dissolve:
            results = dissolved_rings(results, range(len(keys)), run.job)
            if rings.is_outside_only:  # Ring 0 was needed only to be cut out of the others.
                results = (batch[batch.columns[-2].nonzero()[0]] for batch in results)
        results = (replace(b, carried=[*b.carried, *b.columns[-2:]]) for b in results)

        columns = layers.vector.columns
        added = (
            QgsField("ringId", columns.INTEGER, len=10),
            columns.field_with_unit("distance", run.unit, len=20, prec=6),
        )
        fields = columns.unique_fields(*source.fields, *added)
        return source.schema_with(fields, Qgis.WkbType.MultiPolygon, repeats_rows=True), results
