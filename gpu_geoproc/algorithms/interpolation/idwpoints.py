"""The tool for IDW at points."""

from __future__ import annotations

from qgis.core import Qgis, QgsField

from ... import compute, layers
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from . import _parameters as shared


class IdwPoints(Tool):
    NAME, TITLE, GROUP = "idwpoints", "IDW at points", "Interpolation"
    TAGS = "idw inverse distance weighted interpolate estimate points sample"
    HELP = """Estimates the samples' value at each point of another layer, as IDW interpolation does
    for cells, and adds it in a field named idw. It is NULL where there is no estimate."""

    def declare(self) -> list[p.Parameter]:
        return [
            *shared.samples(),
            p.source("TARGET", "Points to estimate at", "In any CRS.", p.POINTS),
            *shared.weights(),
            *shared.neighbourhood(),
            shared.mask(),
            p.sink("OUTPUT", "Estimated", "The target points with a field idw.", p.POINTS),
        ]

    def execute(self, run: Run) -> dict[str, object]:
        from ._samples import Samples

        samples = Samples(shared.Sampling.of(run), run.job)
        target = run.source("TARGET")
        target.require_kind([Qgis.GeometryType.Point], "Use Centroids to make points of them")
        with run.job.stage(0.1, 0.2):
            batch = target.read(target.fields.names())
        points, is_wanted = samples.place(batch, target)

        options = samples.options(run.number("DISTANCE_COEFFICIENT"), run.integer("NEIGHBORS"))
        with run.job.stage(0.2, 0.7):
            found = compute.idw.at_points(
                samples.points, samples.values, points[is_wanted], options, job=run.job
            )

        columns = layers.vector.columns
        estimates = columns.nullable(compute.arrays.spread(found, is_wanted))
        if missing := columns.nulls(estimates).sum():
            run.warn(
                f"{missing:,} point(s) have no estimate: no location, outside the mask, or too few "
                "samples in reach."
            )
        fields = columns.unique_fields(*target.fields, QgsField("idw", columns.REAL))
        destination = run.outputs.vector("OUTPUT")
        with (
            run.job.stage(0.7, 1),
            destination.open(target.schema_with(fields), len(batch)) as write,
        ):
            write(batch.as_stored, [*batch.columns, estimates])
        return {"OUTPUT": destination.result}
