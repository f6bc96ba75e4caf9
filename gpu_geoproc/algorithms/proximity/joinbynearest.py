"""The tool that joins attributes by nearest."""

from __future__ import annotations

from contextlib import ExitStack
from typing import ClassVar

from ... import layers
from ...runtime.errors import InputError
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool

_OUTPUTS = ("OUTPUT", "NON_MATCHING", "OUTPUT_LINES")


class JoinByNearest(Tool):
    NAME, TITLE, GROUP = "joinbynearest", "Join attributes by nearest", "Distances and clusters"
    PAGE = "distances"
    TAGS = "join nearest closest neighbour proximity distance shortest line geodesic"
    HELP = """Gives each feature the attributes of its nearest features in another layer, with the
    distance and both ends of the shortest link. Either layer may hold points, lines or polygons.

    The distance is the least between any two of their points, and 0 where they meet. On longitude
    and latitude, and wherever the CRS's scale is off by over 1%, it is measured on the ground."""
    VALUES: ClassVar[dict[str, str]] = {
        "JOINED_COUNT": "Number of joined features from input table",
        "UNJOINABLE_COUNT": "Number of unjoinable features from input table",
    }
    CARRIES: ClassVar = {"OUTPUT": "INPUT"}
    NAMED_BY: ClassVar = {"NEIGHBORS": "nearest {}", "MAX_DISTANCE": "within {} {unit}"}

    def declare(self) -> list[p.Parameter]:
        ties_help = (
            "Keeping all can give a feature more rows than the number of neighbours. Otherwise "
            "the lowest ids stay."
        )
        ties = ["Keep all that tie, as QGIS", "Keep exactly as many as asked for"]
        return [
            p.source("INPUT", "Input layer", "Distances are measured from these features.", p.ANY),
            p.source(
                "INPUT_2", "Input layer 2", "It may have any CRS, or be the input layer.", p.ANY
            ),
            p.field(
                "FIELDS_TO_COPY",
                "Layer 2 fields to copy",
                "If none is chosen, all are copied.",
                "INPUT_2",
                many=True,
            ),
            p.flag(
                "DISCARD_NONMATCHING",
                "Discard records which could not be joined",
                "Otherwise each such feature keeps one row, with NULLs.",
            ),
            p.text("PREFIX", "Joined field prefix", "It is put before the copied fields' names."),
            p.number("NEIGHBORS", "Maximum nearest neighbours", "Each neighbour gets a row.", 1, 1),
            p.distance(
                "MAX_DISTANCE",
                "Maximum distance",
                "If unset, there is no limit. 0 joins only features that meet.",
            ),
            p.advanced(p.choice("TIES", "Equally near features", ties_help, ties)),
            *p.measure(),
            p.advanced(
                p.flag("BEARING", "Add bearings", "Bearings are degrees clockwise from north.")
            ),
            p.sink(
                "OUTPUT",
                "Joined layer",
                "Each pair gets a row, with the input's geometry.",
                optional=True,
                by_default=True,
            ),
            p.sink(
                "NON_MATCHING",
                "Unjoinable features from first layer",
                "These have no neighbour in range, or no location.",
                optional=True,
            ),
            p.sink(
                "OUTPUT_LINES",
                "Shortest lines",
                "Each pair gets a line, with the joined layer's fields.",
                p.LINES,
                optional=True,
            ),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._joining import JoinOptions
        from ._layer_search import LayerSearch
        from ._link_writers import LinkJoinWriter

        job, inputs, others = run.job, run.source("INPUT"), run.source("INPUT_2")
        outputs = {name: run.vector_output(name) for name in _OUTPUTS if run.is_set(name)}
        if not outputs:
            run.warn("No output is named, so the features are only counted. Give OUTPUT.")
        measure = run.measure(inputs.space)
        limit = run.distance("MAX_DISTANCE", measure)
        join = JoinOptions(
            list(map(others.field, run.field_names("FIELDS_TO_COPY"))) or list(others.fields),
            run.text("PREFIX"),
            run.integer("NEIGHBORS"),
            keeps_ties=run.choice("TIES") == 0,
            keeps_unjoined=not run.flag("DISCARD_NONMATCHING"),
        )
        if join.nearest < 1:
            raise InputError(f"'{run.title('NEIGHBORS')}' is {join.nearest}. Give 1 or more.")
        with job.stage(0, 0.1):
            batch = others.read(carried=join.copied)
        targets = layers.vector.shapes.TargetLayer(others, batch, measure, job.monitor)
        layer_search = LayerSearch(inputs, targets, measure, job)

        input_batches = layer_search.input_batches(inputs.batches(carried=inputs.fields), limit)
        with job.stage(0.1, 1), ExitStack() as files:
            writer = LinkJoinWriter(join, inputs, layer_search, measure, run.flag("BEARING"))
            with job.stage(0, 0):
                writer.open(files, *map(outputs.get, _OUTPUTS), limit=limit)
            for part, matches in layer_search.search.matches(
                input_batches, inputs.count, join.nearest, join.keeps_ties
            ):
                writer.write(part.inputs.batch[part.rows], matches)

        layer_search.warn_of_lost_parts()
        run.info(f"{writer.joined:,} feature(s) were joined, and {writer.unjoined:,} were not.")
        if writer.tied:
            run.info(
                f"{writer.tied:,} feature(s) have further rows for neighbours that are equally "
                f"near. '{run.title('TIES')}' (TIES) can leave those out."
            )
        legend = writer.added_field(0), "Not joined", measure.unit_symbol
        subject = f"{run.layer_name('INPUT')} to {run.layer_name('INPUT_2')}"
        for name in ("OUTPUT", "OUTPUT_LINES"):
            run.present(name, layers.styles.renderers.graduated, *legend, subject=subject)
        return {"JOINED_COUNT": writer.joined, "UNJOINABLE_COUNT": writer.unjoined}
