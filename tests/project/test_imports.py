"""Imports point one way: algorithms -> layers -> compute -> runtime."""

import ast
import graphlib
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


SHARED_BY_FAMILIES = {
    "algorithms": {"base"},
    "compute": {
        "_arguments",
        "_edge_search",
        "_geometry",
        "_interpolation",
        "_point_search",
        "_raster",
        "_roads",
        "geodesy",
    },
}


def full_names(source, package):
    """All that a module imports, at any depth and for type checking too."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return {name.removeprefix("gpu_geoproc.") for name in names}


def imported(source, package):
    """Other packages by their top name, and this one's parts by theirs."""
    return {name.split(".")[0] for name in full_names(source, package)}


def imports_under(folder):
    """By each module's name within the package."""
    found = {}
    for file in (PACKAGE / folder).rglob("*.py"):
        parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
        found[".".join(parts[1:])] = full_names(file.read_text(), ".".join(parts[:-1]))
    assert found
    return found


@pytest.mark.parametrize("part", FORBIDDEN)
def test_imports_point_one_way(part):
    for module, names in imports_under(part).items():
        assert not {name.split(".")[0] for name in names} & FORBIDDEN[part], module


@pytest.mark.parametrize("part", SHARED_BY_FAMILIES)
def test_no_family_imports_another(part):
    """Nor does what they share import any of them."""
    folders = {file.parent.name for file in (PACKAGE / part).glob("*/__init__.py")}
    families = folders - SHARED_BY_FAMILIES[part]
    assert len(families) >= 5
    for folder in folders:
        others = tuple(f"{part}.{family}." for family in families - {folder})
        for module, names in imports_under(f"{part}/{folder}").items():
            assert not [name for name in names if f"{name}.".startswith(others)], module


def test_the_tree_shows_what_is_public():
    from gpu_geoproc import compute

    entries = {path.stem for path in (PACKAGE / "compute").iterdir()}
    public = {name for name in entries if not name.startswith("_")}
    assert public == set(compute.__all__) - {"Job", "Monitor"}


def test_helpers_take_records_and_not_the_run():
    """Only a tool's file and its family's parameters know the parameters' names."""
    helpers = {
        module: names
        for module, names in imports_under("algorithms").items()
        if "._" in module and not module.endswith(("_parameters", "__init__"))
    }
    assert helpers and not [m for m, names in helpers.items() if "algorithms.base.run.Run" in names]


def test_every_file_of_a_family_is_a_tool_or_a_helper(provider):
    from gpu_geoproc.provider import TOOLS

    files = (PACKAGE / "algorithms").glob("*/[!_]*.py")
    found = {file.stem for file in files if file.parent.name != "base"}
    assert found == {tool.NAME for tool in TOOLS}


@pytest.mark.parametrize("part", FORBIDDEN)
def test_imports_make_no_circle(part):
    imports = imports_under(part)
    graph = {
        module: {other for other in imports for name in names if f"{name}.".startswith(f"{other}.")}
        for module, names in imports.items()
    }
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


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


def test_loading_the_plugin_imports_no_numerical_library(provider):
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
    from gpu_geoproc.provider import TOOLS

    assert python(code).split() == [str(len(TOOLS)), "None"] * 2
