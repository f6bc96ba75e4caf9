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
        import numpy as np

        from ._samples import Samples

        samples, target, columns = Samples(run), run.source("TARGET"), layers.vector.columns
        target.require_kind([Qgis.GeometryType.Point], "Use Centroids to make points of them")
        with run.job.stage(0.1, 0.2):
            batch = target.read(target.fields.names())
        points = layers.vector.geometry.single_points(batch.geometries, batch.ids, target.title)[
            :, :2
        ]
        points = samples.space.reproject(points, target.space)
        wanted = np.isfinite(samples.measure.located(points)[:, 1])
        if (mask := samples.mask()) and wanted.any():
            wanted &= mask.holds(points)

        estimates = np.full(len(points), np.nan)
        with run.job.stage(0.2, 0.7):
            estimates[wanted] = compute.idw.at_points(
                samples.points, samples.values, points[wanted], samples.options(), job=run.job
            )
        if missing := np.isnan(estimates).sum():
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
            write(batch.as_stored, [*batch.columns, columns.nullable(estimates)])
        return {"OUTPUT": destination.result}
