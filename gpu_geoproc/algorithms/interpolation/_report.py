"""The cross-validation report."""

from __future__ import annotations

import numpy as np

from ...compute._arrays import Array
from ...compute.idw import Trial
from ..base.charts import COLOURS, Chart, page, scatter_plot, ticks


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
