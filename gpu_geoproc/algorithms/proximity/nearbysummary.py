"""The tool that totals what lies within a distance."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import ClassVar

from ... import layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool


class NearbySummary(Tool):
    NAME, TITLE, GROUP = "nearbysummary", "Summarise nearby", "Distances and clusters"
    PAGE = "distances"
    TAGS = "count sum total within distance radius nearby catchment population statistics"
    HELP = """Counts the targets within a distance of each feature, and gives the sum, mean, minimum
    and maximum of their fields. Either layer may hold points, lines or polygons.

    No buffer is drawn: a target counts, whole, if any part of it is within the true distance."""
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}

    def declare(self) -> list[p.Parameter]:
        distance = p.distance(
            "DISTANCE", "Distance", "Targets up to and at this distance count.", 1000.0
        )
        return [
            p.source("INPUT", "Input layer", "Distances are measured from these features.", p.ANY),
            p.source(
                "TARGET", "Target layer", "It may have any CRS, or be the input layer.", p.ANY
            ),
            p.data_defined(distance, "INPUT"),
            p.field(
                "FIELDS",
                "Fields to summarise",
                "If none is chosen, the targets are only counted.",
                "TARGET",
                many=True,
            ),
            *p.measure(),
            p.advanced(
                p.text("PREFIX", "Field prefix", "It is put before the added fields' names.")
            ),
            p.advanced(p.missing_value()),
            p.advanced(p.below_limit()),
            p.sink("OUTPUT", "Summary", "Each input feature gets the count and the totals."),
        ]

    def execute(self, run: Run) -> None:
        from . import _totals
        from ._layer_search import LayerSearch

        job, inputs, others = run.job, run.source("INPUT"), run.source("TARGET")
        names = list(dict.fromkeys(others.field(name).name() for name in run.field_names("FIELDS")))
        measure = run.measure(inputs.space)
        distance = run.data_defined("DISTANCE")
        if distance.formula:  # A count within some other distance would pass for the row's own.
            distance = replace(distance, value=math.nan)
        with job.stage(0, 0.1):
            targets = layers.vector.shapes.TargetLayer(
                others, others.read(names), measure, job.monitor
            )
        layer_search = LayerSearch(
            inputs, targets, measure, job, _totals.values_of(targets, names, job.monitor)
        )

        batches = inputs.batches([], {"distance": distance}, carried=inputs.fields)
        input_batches = (
            layer_search.input_batch(*pair)
            for pair in _totals.with_distances(batches, inputs.title, distance.title, measure)
        )
        output = run.vector_output("OUTPUT")
        fields = _totals.fields_of(inputs, names, run.text("PREFIX"))
        output.require_columns(len(fields), "Choose fewer fields")
        with job.stage(0.1, 1), output.open(inputs.schema_with(fields)) as write:
            for part, summary in layer_search.search.totals(input_batches, inputs.count):
                batch = part.inputs.batch[part.rows]
                write(
                    batch.as_stored,
                    [*batch.carried, *_totals.columns_of(summary, part.is_searched)],
                )

        layer_search.warn_of_lost_parts()
        # The legend shows the first field's sum, or with no fields the count that comes before it.
        shown = fields[len(inputs.fields) + (1 if names else 0)].name()
        reach = f"within {run.shown('DISTANCE')} {run.unit} of {run.layer_name('INPUT')}"
        subject = f"{shown} of {run.layer_name('TARGET')} {reach}"
        graduated = layers.styles.renderers.graduated
        run.present("OUTPUT", graduated, shown, "Not measured", subject=subject)
