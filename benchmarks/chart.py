"""Draws the README's chart from the tables in docs/performance.md: python -m benchmarks.chart."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
TITLES = {
    "R1": "Buffer, 123,000 real roads",
    "R2": "Buffer, 92,000 real buildings",
    "R3": "Buffer and dissolve the roads",
    "B1": "Buffer, 200,000 points",
    "I1": "IDW, against QGIS",
    "I2": "IDW, against gdal_grid",
    "I3": "IDW of the 12 nearest",
    "G2": "Heat map, a million points",
    "V1": "Viewshed, against GDAL's approximate one",
    "V2": "1,000 viewsheds, likewise",
    "D1": "Distance summary",
    "D2": "5 nearest neighbours",
    "K1": "K-means, 1.6 million points",
}


def main():
    text, places = (DOCS / "performance.md").read_text(), np.arange(len(TITLES))
    figure, axes = plt.subplots(figsize=(9, 5.6), layout="constrained")
    for heading, colour, shift in (
        ("Two CPU cores", "#0072b2", -0.2),
        ("One H100", "#e69f00", 0.2),
    ):
        section = text.split(f"## {heading}")[1]
        section = section.split("\n## ")[0]
        found = [re.search(rf"^\| {n} \|.*? ([\d.]+)x \|", section, re.M) for n in TITLES]
        shown = np.flatnonzero(found)
        ratios = np.array([float(found[n][1]) for n in shown])
        bars = axes.barh(shown + shift, ratios - 1, 0.38, left=1, color=colour, label=heading)
        axes.bar_label(bars, [f"{ratio:.3g}x" for ratio in ratios], padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(1, 700), xlabel="Speed-up, file to file")
    axes.set_xticks([1, 10, 100], ["1", "10", "100"])
    axes.set_yticks(places, TITLES.values())
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images/speed.png", dpi=90)


main()
