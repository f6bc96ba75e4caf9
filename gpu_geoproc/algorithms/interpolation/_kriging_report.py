"""The kriging report: the variogram, its fit, and the leave-one-out errors."""

from __future__ import annotations

from html import escape

import numpy as np

from ...compute import kriging
from ...compute._interpolation.samples import ErrorStatistics
from ...compute.kriging.variogram import MODELS
from ...runtime.job import Job
from ..base.charts import COLOURS, Chart, page, scatter_plot, ticks
from ._kriging_model import KrigingModel

# A warning is given if the squared errors and the kriging variance differ by this factor.
_MOST_MISJUDGED = 4


def report(model: KrigingModel, job: Job) -> str:
    """Cross-validate the model, log its leave-one-out errors, and return the report's HTML."""
    samples = model.samples
    observed = model.samples.values[:, 0]
    estimates, variances = kriging.at_points(
        samples.points, observed, None, model.variogram, model.options, job=job
    )
    doubts = "".join(f"<p>{escape(doubt)}</p>" for doubt in model.fit.doubts)
    body = f"<p>{escape(model.description)}.</p>{doubts}{_variogram_section(model)}"
    if errors := ErrorStatistics.of(estimates, observed):
        job.monitor.info(f"Leave-one-out errors: {errors}.")
        on_scale = np.log if model.options.logarithm else np.asarray
        squares = ((on_scale(estimates) - on_scale(observed)) ** 2)[variances > 0]
        ratio = float(np.sum(squares / variances[variances > 0])) / max(len(squares), 1)
        if not 1 / _MOST_MISJUDGED < ratio < _MOST_MISJUDGED:
            job.monitor.warn(
                f"The squared errors are {ratio:.3g} times the variance, so do not rely on it. "
                "Check that the variogram suits these values and the transform."
            )
        body += _errors_section(errors, ratio)
        body += scatter_plot(observed, estimates, "Estimate from the others")
    return page(f"Kriging of {samples.title}", body)


def _variogram_section(model: KrigingModel) -> str:
    fit = model.fit
    measure = model.samples.measure
    if not len(fit.lags.pairs):
        return "<p>No two samples lie within the cutoff, so they have no variogram to show.</p>"
    lags = fit.lags
    along = np.linspace(1e-6, 1, 200) * fit.lags.cutoff
    highest = max(lags.semivariances.max(), fit.variogram(along).max())
    titles = f"Distance ({escape(measure.unit_name)})", "Semivariance"
    chart = Chart(ticks([0, lags.cutoff / measure.factor]), ticks([0, highest]), titles, (480, 300))
    models = ""
    for tried, error in fit.errors.items():
        title = tried.model.title()
        colour = COLOURS[MODELS.index(tried.model)]
        is_used = tried is fit.variogram
        chart.line(along / measure.factor, tried(along), colour, dashed=not is_used)
        chart.key(title + (" (used)" if is_used else ""), colour)
        models += (
            f"<tr class={'best' if is_used else 'other'}><td>{title}"
            f"<td>{tried.nugget:.6g}<td>{tried.sill:.6g}<td>{tried.range / measure.factor:.6g}"
            f"<td>{error:.4g}"
        )
    chart.dots(lags.distances / measure.factor, lags.semivariances, "#222")
    chart.key("Samples", "#222")
    rows = zip(lags.distances / measure.factor, lags.pairs, lags.semivariances, strict=True)
    return (
        f"<h2>Variogram</h2>{chart.svg()}<table><tr><th>Model<th>Nugget<th>Partial sill<th>Range"
        f"<th>Weighted squared error{models}</table><details><summary>The lags</summary><table>"
        "<tr><th>Distance<th>Pairs<th>Semivariance"
        f"{''.join(f'<tr><td>{d:.6g}<td>{n:,}<td>{g:.6g}' for d, n, g in rows)}</table></details>"
    )


def _errors_section(errors: ErrorStatistics, ratio: float) -> str:
    return (
        "<h2>Leave-one-out errors</h2><p>Each sample was estimated from the others. An error is "
        "the estimate minus the value. The last column is near 1 if the variance is honest, and "
        "above 1 if it promises too much.</p><table><tr><th>Estimated<th>RMSE<th>MAE<th>Bias"
        f"<th>Mean of squared error over variance<tr><td>{errors.count:,}<td>{errors.rmse:.6g}"
        f"<td>{errors.mae:.6g}<td>{errors.bias:.4g}<td>{ratio:.3g}</table>"
    )
