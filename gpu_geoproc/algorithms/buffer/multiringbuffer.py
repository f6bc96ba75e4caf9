"""The multi-ring buffer tool."""

from __future__ import annotations

from qgis.core import Qgis, QgsField

from ... import compute, layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool


class MultiRingBuffer(Tool):
    NAME, TITLE, GROUP = "multiringbuffer", "Multi-ring buffer", "Buffers"
    TAGS = "buffer rings donut bands zones geodesic distance"
    HELP = """Makes bands around each feature that do not overlap, at a constant step or at listed
    distances. Each gets its number in ringId and its far edge in distance.

    Negative distances make bands inside polygons; what is left in the middle is ring 0."""

    def declare(self) -> list[p.Parameter]:
        return [
            p.source("INPUT", "Input layer", "Any geometry.", p.ANY),
            p.data_defined(
                p.number("RINGS", "Number of rings", "For each feature.", 1, 0), "INPUT"
            ),
            p.data_defined(
                p.number("DISTANCE", "Distance between rings", "In the distance units.", 1.0),
                "INPUT",
            ),
            p.text(
                "DISTANCES", "List of distances", "Such as 100, 250, 1000. Overrides the two above."
            ),
            *p.measure(great_circle=False),
            p.advanced(p.number("SEGMENTS", "Segments", "Edges in a quarter circle.", 40, 1)),
            p.sink("OUTPUT", "Multi-ring buffer", "A row for each ring.", p.POLYGONS),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._buffering import Buffering, write

        source = run.source("INPUT")
        source.accept_invalid()
        buffering = Buffering(run.measure(source.space), run.title("DISTANCE"), run.job)
        listed = sorted(set(run.numbers("DISTANCES")), key=abs)
        if listed and not (min(listed) > 0 or max(listed) < 0):
            raise InputError(
                "The listed distances must be all above 0 or all below. Run the tool once for "
                "each sign, and write decimals with a point."
            )

        settings = (
            {} if listed else {"rings": run.setting("RINGS"), "step": run.setting("DISTANCE")}
        )
        batches = source.batches(source.fields.names(), settings)
        shapes = (rings for batch in batches for rings in buffering.rings(batch, listed))

        count = source.count * (len(listed) or int(settings["rings"].value))
        options = compute.buffer.Options(segments=run.integer("SEGMENTS"), frame=buffering.frame)
        results = buffering.buffered(shapes, count, options)

        columns = layers.vector.columns
        added = (
            QgsField("ringId", columns.INTEGER, len=10),
            QgsField("distance", columns.REAL, len=20, prec=6),
        )
        fields = columns.unique_fields(*source.fields, *added)
        output = run.outputs.vector("OUTPUT")
        write(
            output,
            source.schema_with(fields, Qgis.WkbType.MultiPolygon, repeats_rows=True),
            results,
        )
        run.style(output.result, layers.styles.zones)
        return {"OUTPUT": output.result}
