"""Imports point one way: algorithms -> layers -> compute -> runtime."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_geoproc

PACKAGE = Path(gpu_geoproc.__file__).parent
QGIS = {"qgis", "osgeo", "processing", "PyQt5", "PyQt6"}
FORBIDDEN = {
    "runtime": {"compute", "layers", "algorithms", "provider", "plugin"} | QGIS,
    "compute": {"layers", "algorithms", "provider", "plugin"} | QGIS,
    "layers": {"algorithms", "provider", "plugin", "cupy", "PyQt5", "PyQt6"},
    "algorithms": {"provider", "plugin", "cupy", "PyQt5", "PyQt6"},
}


def imported(source, package):
    """Other packages by their top name, and this one's parts by theirs."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name.removeprefix("gpu_geoproc.").split(".")[0] for name in names}


@pytest.mark.parametrize("part", FORBIDDEN)
def test_imports_point_one_way(part):
    files = list((PACKAGE / part).rglob("*.py"))
    assert files
    for file in files:
        package = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
        assert not imported(file.read_text(), package) & FORBIDDEN[part], file


def test_relative_and_nested_imports_are_seen():
    source = "from ... import layers\ndef f():\n import qgis.core"
    assert imported(source, "gpu_geoproc.compute.idw") == {"layers", "qgis"}


def python(code):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=PACKAGE.parent
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_array_api_runs_where_qgis_cannot_be_imported():
    code = f"""
import sys
sys.modules.update(dict.fromkeys({QGIS}))
from gpu_geoproc import compute
[getattr(compute, name) for name in compute.__all__]
print(compute.distance.matrix([[0, 0]], [[3, 4]]))
"""
    assert python(code) == "[[5.]]"


def test_loading_the_plugin_imports_no_numerical_library():
    code = """
import sys
from qgis.core import QgsApplication
application = QgsApplication([], False)
import processing
sys.modules.update(dict.fromkeys(["numpy", "scipy", "shapely", "pyproj", "pyarrow", "cupy"]))
import gpu_geoproc
plugin = gpu_geoproc.classFactory(None)
for _ in range(2):
    plugin.initGui()
    print(len(application.processingRegistry().providerById("gpu_geoproc").algorithms()))
    plugin.unload()
    print(application.processingRegistry().providerById("gpu_geoproc"))
"""
    assert python(code).split() == ["11", "None"] * 2
