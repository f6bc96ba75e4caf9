"""The cross-validation report: one HTML file with its plots inside. They are drawn as SVG here
because not every QGIS install has a plotting library."""

from __future__ import annotations

from collections.abc import Callable
from html import escape

import numpy as np

from ...compute.arrays import Array
from ...compute.grid import round_size
from ...compute.idw import Trial

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LEFT, _TOP, _SIDE = 70, 15, 320
_MOST_DOTS = 3000
_STYLE = (
    "body{font:14px sans-serif;margin:2em;color:#222}table{border-collapse:collapse}"
    "td,th{padding:.25em 1em;text-align:right;border-bottom:1px solid "
    "#ddd}.best{font-weight:bold;background:#e3f1fa}"
)


def report(title: str, trials: list[Trial], best: Trial, observed: Array, estimated: Array) -> str:
    rows = "".join(
        f"<tr class={'best' if trial is best else 'other'}><td>{trial.power:g}<td>"
        f"{trial.neighbours or 'all'}"
        f"<td>{trial.count:,}<td>{trial.rmse:.6g}<td>{trial.mae:.6g}<td>{trial.bias:.4g}"
        for trial in trials
    )
    return (
        "<!doctype html><meta charset=utf-8><title>IDW cross-validation</title><style>"
        f"{_STYLE}</style>"
        f"<h1>IDW cross-validation of {escape(title)}</h1>"
        f"<p>The least error comes from power {best.power:g} with {best.neighbours or 'all'} "
        "samples. "
        "Each sample was estimated from the others. An error is the estimate minus the value.</p>"
        f"{_errors_plot(trials)}{_scatter_plot(observed, estimated)}"
        f"<table><tr><th>Power<th>Nearest samples<th>Estimated<th>RMSE<th>MAE<th>Bias{rows}</table>"
    )


def _errors_plot(trials: list[Trial]) -> str:
    axes, place = _axes([t.power for t in trials], [t.rmse for t in trials], "Power", "RMSE")
    marks = ""
    for number, count in enumerate(dict.fromkeys(trial.neighbours for trial in trials)):
        colour = _COLOURS[number % len(_COLOURS)]
        spots = sorted(place(t.power, t.rmse) for t in trials if t.neighbours == count)
        marks += (
            f'<polyline fill="none" stroke="{colour}" '
            f'points="{" ".join(f"{x},{y}" for x, y in spots)}"/>'
        )
        marks += "".join(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in spots)
        label = f"{count} nearest" if count else "all samples"
        marks += (
            f'<text x="{_LEFT + _SIDE + 8}" y="{_TOP + 12 + 16 * number}" fill="{colour}">'
            f"{label}</text>"
        )
    return f"{axes}{marks}</svg>"


def _scatter_plot(observed: Array, estimated: Array) -> str:
    limits = [float(observed.min()), float(observed.max())]
    axes, place = _axes(limits, limits, "Value", "Estimate, with the best pair")
    (x1, y1), (x2, y2) = (place(limit, limit) for limit in limits)
    shown = np.flatnonzero(~np.isnan(estimated))[:: 1 + len(observed) // _MOST_DOTS]
    spots = map(place, observed[shown], estimated[shown])
    dots = "".join(
        f'<circle cx="{x}" cy="{y}" r="2.5" fill="{_COLOURS[0]}" opacity=".5"/>' for x, y in spots
    )
    return f'{axes}<path d="M{x1} {y1}L{x2} {y2}" stroke="#888"/>{dots}</svg>'


def _axes(
    xs: list[float], ys: list[float], x_title: str, y_title: str
) -> tuple[str, Callable[[float, float], tuple[float, float]]]:
    """An open SVG element with a grid, and the way from values to its coordinates."""
    x_ticks, y_ticks = _ticks(xs), _ticks(ys)
    bottom, middle = _TOP + _SIDE, _SIDE // 2

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (
            float(np.interp(v, ticks[[0, -1]], [0, _SIDE]))
            for v, ticks in ((x, x_ticks), (y, y_ticks))
        )
        return round(_LEFT + across, 1), round(bottom - up, 1)

    svg = f'<svg width="{_LEFT + _SIDE + 100}" height="{bottom + 55}" font-size="12">'
    for tick in x_ticks:
        x = place(tick, 0)[0]
        svg += (
            f'<path d="M{x} {_TOP}v{_SIDE}" stroke="#ddd"/><text x="{x}" y="{bottom + 16}" '
            f'text-anchor="middle">{tick:.8g}</text>'
        )
    for tick in y_ticks:
        y = place(0, tick)[1]
        svg += (
            f'<path d="M{_LEFT} {y}h{_SIDE}" stroke="#ddd"/><text x="{_LEFT - 6}" y="{y + 4}" '
            f'text-anchor="end">{tick:.8g}</text>'
        )
    svg += f'<text x="{_LEFT + middle}" y="{bottom + 36}" text-anchor="middle">{x_title}</text>'
    svg += (
        f'<text transform="translate(12 {_TOP + middle}) rotate(-90)" text-anchor="middle">'
        f"{y_title}</text>"
    )
    return svg, place


def _ticks(values: list[float]) -> Array:
    step = round_size((max(values) - min(values) or 1) / 5)
    first = np.floor(min(values) / step)
    return np.arange(first, max(np.ceil(max(values) / step), first + 1) + 1) * step
