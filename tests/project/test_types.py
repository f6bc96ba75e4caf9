"""mypy, as `make lint` runs it, sees the libraries that the plugin calls."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

IMPORTS = """
import pyproj
import shapely
from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtGui import QColor
from scipy.spatial import cKDTree
"""
# Each right call, and the same call with a mistake.
CALLS = {
    "QGIS": ("QgsVectorLayer().featureCount()", "QgsVectorLayer().featuresCount()"),
    "a method of a QGIS pointer": (
        "QgsProject.instance().setTitle('Roads')",
        "QgsProject.instance().setTitle(1)",
    ),
    "a null pointer": (
        "QgsProject.instance().mapLayer('roads')",
        "QgsProject.instance().mapLayer('roads').name()",
    ),
    "Qt": ("QColor('red').setAlpha(128)", "QColor('red').setAlpha('half')"),
    "Shapely": (
        "shapely.buffer(shapely.Point(0, 0), 1, quad_segs=8)",
        "shapely.buffer(shapely.Point(0, 0), 1, quad_segs='8')",
    ),
    "SciPy": ("cKDTree([[0.0, 0.0]], leafsize=8)", "cKDTree([[0.0, 0.0]], leaf_size=8)"),
    "pyproj": ("pyproj.CRS(4326).is_geographic", "pyproj.CRS(4326).is_geographical"),
}


@pytest.mark.long
def test_mypy_finds_a_planted_mistake_in_each_library(tmp_path):
    lines = IMPORTS.splitlines() + [call for pair in CALLS.values() for call in pair]
    (file := tmp_path / "planted.py").write_text("\n".join(lines))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", file],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    numbers = re.findall(r"planted\.py:(\d+): error", done.stdout)
    faulted = {lines[int(number) - 1] for number in numbers}
    assert faulted == {wrong for _, wrong in CALLS.values()}, done.stdout + done.stderr
