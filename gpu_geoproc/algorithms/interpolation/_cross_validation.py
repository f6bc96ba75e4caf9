"""The outputs of IDW cross-validation: the residuals, the table of errors and the report."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from ...compute import wkb
from ...compute._arrays import Array
from ...compute.idw import Trial
from ...layers.vector.columns import INTEGER, LONG, REAL, nullable, unique_fields
from ...layers.vector.destination import Destination, Schema
from ..base.charts import COLOURS, Chart, page, scatter_plot, ticks
from ._samples import SampleLayer


def write_residuals(destination: Destination, samples: SampleLayer, estimates: Array) -> str:
    """Write each sample with its estimates, and return the name of the first residual field."""
    given = samples.given
    batch = samples.batch
    values: dict[str, Array] = {}
    for number, name in enumerate(samples.names):
        observed, predicted = samples.values[:, number], estimates[:, number]
        if number == 0 and (given.field or not given.fields):
            values |= {
                "observed": observed,
                "predicted": predicted,
                "residual": predicted - observed,
            }
        else:
            values |= {f"{name}_predicted": predicted, f"{name}_residual": predicted - observed}
    ours = QgsField("feature_id", LONG), *(QgsField(name, REAL) for name in values)
    fields = unique_fields(*ours, *given.source.fields)
    own = [column[samples.rows] for column in batch.carried]
    with destination.open(Schema(fields, Qgis.WkbType.Point, samples.space.crs)) as write:
        columns = [batch.ids[samples.rows], *map(nullable, values.values()), *own]
        write(wkb.from_points(samples.points), columns)
    return next(name for name in values if name.endswith("residual"))


def write_trials(destination: Destination, trials: list[Trial]) -> None:
    fields = unique_fields(
        QgsField("power", REAL),
        QgsField("neighbors", INTEGER),
        QgsField("count", LONG),
        *(QgsField(name, REAL) for name in ("rmse", "mae", "bias")),
    )
    schema = Schema(fields, Qgis.WkbType.NoGeometry, QgsCoordinateReferenceSystem())
    with destination.open(schema) as write:
        write(None, [np.array(column) for column in zip(*map(astuple, trials), strict=True)])


def report(title: str, trials: list[Trial], best: Trial, observed: Array, estimated: Array) -> str:
    rows = "".join(
        f"<tr class={'best' if trial is best else 'other'}><td>{trial.power:g}<td>"
        f"{trial.neighbours or 'all'}"
        f"<td>{trial.count:,}<td>{trial.rmse:.6g}<td>{trial.mae:.6g}<td>{trial.bias:.4g}"
        for trial in trials
    )
    return page(
        f"IDW cross-validation of {title}",
        f"<p>The least error comes from power {best.power:g} with {best.neighbours or 'all'} "
        "samples. "
        "Each sample was estimated from the others. An error is the estimate minus the value.</p>"
        f"{_errors_plot(trials)}{scatter_plot(observed, estimated, 'Estimate, with the best pair')}"
        f"<table><tr><th>Power<th>Nearest samples<th>Estimated<th>RMSE<th>MAE<th>Bias"
        f"{rows}</table>",
    )


def _errors_plot(trials: list[Trial]) -> str:
    powers, errors = [t.power for t in trials], [t.rmse for t in trials]
    chart = Chart(ticks(powers), ticks(errors), ("Power", "RMSE"))
    for number, count in enumerate(dict.fromkeys(trial.neighbours for trial in trials)):
        colour = COLOURS[number % len(COLOURS)]
        xs, ys = np.transpose(sorted((t.power, t.rmse) for t in trials if t.neighbours == count))
        chart.line(xs, ys, colour)
        chart.dots(xs, ys, colour)
        chart.key(f"{count} nearest" if count else "all samples", colour)
    return chart.svg()
