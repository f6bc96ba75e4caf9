"""The public functions and options records describe every argument, and show an example."""

import inspect
import re
from pathlib import Path

import pytest

from gpu_geoproc import compute
from tests.release import surface

FAMILIES = (
    compute.buffer,
    compute.diffusion,
    compute.distance,
    compute.geodesy,
    compute.heatmap,
    compute.idw,
    compute.kriging,
    compute.kmeans,
    compute.proximity,
    compute.radio,
    compute.traffic,
    compute.viewshed,
    compute.zones,
)
PUBLIC = [
    value
    for family in FAMILIES
    for name in family.__all__
    if inspect.isfunction(value := getattr(family, name)) or name.endswith("Options")
]
PUBLIC += [
    compute.Job,
    compute.geodesy.Ellipsoid,
    compute.geodesy.Frame,
    compute.geodesy.Metric,
    compute.diffusion.Medium,
    compute.diffusion.PointSources,
    compute.traffic.Roads,
    compute.traffic.Trips,
    compute.radio.Antennas,
    compute.radio.Transmitters,
    compute.viewshed.Coverage.tiles,
    compute.viewshed.Network.blocks,
    compute.viewshed.Targets,
    compute.grid.Grid,
    compute.grid.Grid.covering,
    compute.grid.Grid.of_raster,
    compute.grid.Grid.position_of,
    compute.viewshed.Observers,
    compute.viewshed.Terrain.from_array,
]


@pytest.mark.parametrize("value", PUBLIC, ids=lambda v: f"{v.__module__}.{v.__qualname__}")
def test_a_docstring_is_complete(value):
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(value), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    headings = re.findall(r"^\w[\w, ]*", sections["Parameters"], re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(headings))) == inspect.signature(
        value
    ).parameters.keys() - {"self"}
    assert ">>>" in sections["Examples"]
    assert inspect.isclass(value) or {"Returns", "Yields"} & sections.keys()


def test_the_members_that_the_manual_lists_exist():
    page = (Path(__file__).parents[2] / "docs/python-api.md").read_text()
    rows = re.findall(
        r"^\| `([\w.]+)` \| (.*) \|$", page.split("| Class |")[1].split("\n\n")[0], re.M
    )
    names = surface.python_names()
    listed = [f"{kind}.{name}" for kind, row in rows for name in re.findall(r"`(\w+)`", row)]
    assert len(listed) > 40
    assert [name for name in listed if f"gpu_geoproc.compute.{name}" not in names] == []


def test_the_files_and_folders_that_the_architecture_names_exist():
    root = Path(__file__).parents[2]
    folders = ("gpu_geoproc", "tests", "scripts", "benchmarks", "docs", "resources")
    paths = [path for folder in folders for path in (root / folder, *(root / folder).rglob("*"))]
    endings = [path.as_posix() + ("/" if path.is_dir() else "") for path in paths]
    page = (root / "docs/architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+(?:/|\.(?:py|cu|cuh|cpp|h)))`", page))
    assert len(named) > 100
    assert {name for name in named if not any(e.endswith(f"/{name}") for e in endings)} == set()
