"""The example models, and every example in today's manual and the released one, run as written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import shapely

from tests.support import answers
from tests.support.qgis_helpers import (
    column,
    dem_file,
    layer_of,
    points,
    read_raster,
    rows,
    saved,
    shapes,
    vector,
)

ROOT = Path(__file__).parents[2]
MANUAL = "\n".join(
    page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
)
WITH_RELEASED = MANUAL + (ROOT / "tests/release/examples.md").read_text()


def blocks_of(text, language):
    """An example that has not changed since the release is run once."""
    return list(dict.fromkeys(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)))


def commands_of(text):
    """The commands of one block may build on each other."""
    blocks = blocks_of(text.replace("\\\n", ""), "sh")
    found = (re.findall(r"^qgis_process (run \w+:.*)", block, re.MULTILINE) for block in blocks)
    return list(filter(None, found))


SITES = np.add(np.random.default_rng(0).uniform(0, 600, (30, 2)), [500_000, 5_000_000])


@pytest.fixture(scope="module")
def folder(provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    dem_file(folder / "dem.tif", answers.fractal(60, 60) / 10)
    saved(
        vector("LineString", ["LINESTRING (179 -16, 181 -17)"], "EPSG:4326"), folder / "coast.gpkg"
    )
    saved(
        points(SITES, rain=(SITES[:, 0] - 5e5).tolist(), snow=(SITES[:, 1] - 5e6).tolist()),
        folder / "gauges.gpkg",
    )
    saved(points(SITES[:3], height=[20, 30, 40]), folder / "masts.gpkg")
    saved(vector("LineString", [shapely.LineString(SITES[:4]).wkt]), folder / "rivers.gpkg")
    wood = shapely.Point(SITES[9]).buffer(50).wkt
    saved(vector("Polygon", [wood], height=[15]), folder / "woods.gpkg")
    farms = {"tip": [150, 150, 110], "hub": [90, 90, 70], "farm": ["Hill", "Hill", "Moor"]}
    saved(points(SITES[3:6], **farms), folder / "turbines.gpkg")
    saved(points(SITES + 5), folder / "towns.gpkg")
    saved(points(SITES[:5]), folder / "airports.gpkg")
    dem_file(folder / "heads.tif", np.full((60, 60), 20.0))
    saved(points(SITES[:2], rate=[-50, -30]), folder / "wells.gpkg")
    saved(
        vector("LineString", [shapely.LineString(SITES[:4]).wkt], lanes=[2]), folder / "roads.gpkg"
    )
    saved(points(SITES[:3], zone=["A", "B", "C"]), folder / "centres.gpkg")
    (folder / "sites.csv").write_text("east,north,lon,lat\n530000,180000,-0.128,51.504\n")
    (folder / "trips.csv").write_text("from,to,trips\nA,C,30\nB,A,12\n")
    return folder


def test_every_tool_has_an_example(provider):
    from gpu_geoproc.provider import TOOLS

    used = {command.split()[1] for commands in commands_of(MANUAL) for command in commands}
    assert {name for name in used if "native" not in name} == {
        f"gpu_geoproc:{t.NAME}" for t in TOOLS
    }


@pytest.mark.parametrize(
    "commands", commands_of(WITH_RELEASED), ids=lambda commands: commands[-1].split()[1]
)
@pytest.mark.long
def test_the_commands_of_the_manual(qgis_process, folder, commands):
    for command in commands:
        command = command.replace("file:///data", folder.as_uri())
        done = qgis_process(*shlex.split(command), folder=folder)
        assert done.returncode == 0, done.stderr
        for output in (folder / name for name in re.findall(r"OUTPUT\w*=(\S+\.\w+)", command)):
            if output.suffix == ".tif":
                assert np.nanmax(np.abs(read_raster(output).values)) > 0
            elif output.suffix == ".html":
                assert re.search("<table>|<svg", output.read_text())
            else:
                assert layer_of(output).featureCount()


@pytest.mark.parametrize("code", blocks_of(WITH_RELEASED, "python"), ids=len)
def test_the_python_of_the_manual(code, tmp_path, monkeypatch, plain_arrow):
    monkeypatch.chdir(tmp_path)
    assert "assert " in code
    for optional in re.findall(
        r"^(?:import|from) (geopandas|rasterio|pyarrow)\b", code, re.MULTILINE
    ):
        pytest.importorskip(optional)
    exec(code, {})


def test_mast_coverage(provider, qgis_process, tmp_path):
    dem = dem_file(tmp_path / "plain.tif", np.zeros((41, 41)))
    sectors = points(
        [(500_205, 5_000_205)] * 2, height=[30, 30], azimuth=[0, 90], beamwidth=[120, 120]
    )
    outputs = {name: tmp_path / f"{name}.tif" for name in ("coverage", "server")}
    masts, model = (
        saved(sectors, tmp_path / "masts.gpkg"),
        qgis_process.plugin / "resources/models/mast_coverage.model3",
    )
    qgis_process.run(model, dem=dem, masts=masts, range=200, sectors=tmp_path / "a.gpkg", **outputs)
    counts, servers = (read_raster(path) for path in outputs.values())

    def at(raster, east, north):
        return raster.values.flat[
            np.hypot(*(raster.centres() - [500_205 + east, 5_000_205 + north]).T).argmin()
        ]

    spots = [(0, 100), (100, 100), (100, 0), (-100, -50)]
    np.testing.assert_array_equal([at(counts, *spot) for spot in spots], [1, 2, 1, np.nan])
    np.testing.assert_array_equal([at(servers, *spot) for spot in spots], [1, 1, 2, np.nan])
    assert column(tmp_path / "a.gpkg", "visible_m2") == pytest.approx(
        [np.pi * 200**2 / 3] * 2, 0.02
    )


def test_wind_farm(qgis_process, folder, tmp_path):
    endings = {
        "bare": "tif",
        "screened": "tif",
        "cumulative": "tif",
        "areas": "csv",
        "views": "gpkg",
    }
    outputs = {name: tmp_path / f"{name}.{ending}" for name, ending in endings.items()}
    inputs = {"turbines": "turbines", "woods": "woods", "viewpoints": "airports"}
    qgis_process.run(
        qgis_process.plugin / "resources/models/wind_farm.model3",
        dem=folder / "dem.tif",
        radius=900,
        **{name: folder / f"{file}.gpkg" for name, file in inputs.items()},
        **outputs,
    )
    bare, screened, groups = (read_raster(outputs[name]).values for name in [*endings][:3])
    assert np.isnan(screened).sum() == pytest.approx(np.pi * 25, abs=4) and bare.max() == 3
    assert (screened < bare).any() and not (screened > bare).any()
    np.testing.assert_array_equal(groups == 0, screened == 0)
    assert ["group", "Moor"] in rows(outputs["areas"], "measure", "groups")
    cells = tuple(((SITES[:5] - [5e5, 5_000_600]) // [10, -10]).astype(int).T[::-1])
    np.testing.assert_array_equal(
        np.array(column(outputs["views"], "ztv_1"), float), screened[cells]
    )


def test_rainfall_surface(qgis_process, folder, tmp_path):
    outputs = {"rainfall": "a.tif", "residuals": "a.gpkg", "report": "a.html"}
    model = qgis_process.plugin / "resources/models/rainfall_surface.model3"
    qgis_process.run(
        model,
        gauges=folder / "gauges.gpkg",
        rain="rain",
        **{k: tmp_path / v for k, v in outputs.items()},
    )
    power, count = re.search(
        r"from power (\S+) with (\w+)", (tmp_path / "a.html").read_text()
    ).groups()
    surface, cells = read_raster(tmp_path / "a.tif"), slice(None, None, 9973)
    distances = answers.distances(surface.centres()[cells], SITES)
    expected, _ = answers.idw(
        distances, SITES[:, 0] - 5e5, float(power), 0 if count == "all" else int(count)
    )
    np.testing.assert_allclose(surface.values.ravel()[cells], expected, atol=0.01)
    assert float(power) != 2 and layer_of(tmp_path / "a.gpkg").featureCount() == 30


def test_rainfall_surface_in_a_catchment(qgis_process, folder, tmp_path):
    catchment = shapely.MultiPoint(SITES).convex_hull
    qgis_process.run(
        qgis_process.plugin / "resources/models/rainfall_surface.model3",
        gauges=folder / "gauges.gpkg",
        rain="rain",
        mask=saved(vector("Polygon", [catchment.wkt]), tmp_path / "catchment.gpkg"),
        cell_size=50,
        rainfall=tmp_path / "a.tif",
        residuals=tmp_path / "a.gpkg",
    )
    surface = read_raster(tmp_path / "a.tif")
    inside = shapely.contains_xy(catchment, *surface.centres().T)
    assert surface.transform[1] == 50 and (np.isfinite(surface.values).ravel() == inside).all()


def test_clinic_access(provider, qgis_process, tmp_path):
    layers = {
        "roads": vector("LineString", ["LINESTRING (500000 5000000, 503000 5000000)"]),
        "homes": points([(500_500, 5_000_020), (502_000, 5_000_000)]),
        "clinics": points([(500_000, 5_000_000), (503_000, 5_000_000)], name=["west", "east"]),
    }
    given = {name: saved(layer, tmp_path / f"{name}.gpkg") for name, layer in layers.items()}
    access, areas = tmp_path / "a.gpkg", tmp_path / "b.gpkg"
    model = qgis_process.plugin / "resources/models/clinic_access.model3"
    qgis_process.run(model, **given, speed=10, minutes=20, access=access, areas=areas)
    assert rows(access, "minutes") == [[3], [6]] and rows(areas, "cost") == [[20], [20]]
    # QGIS passes no default of a model's own to its steps, so the model states them there too.
    qgis_process.run(model, **given, access=access, areas=areas)
    assert rows(access, "clinic_name", "minutes") == [["west", 6], ["east", 12]]
    holders = [shapely.contains(shapes(areas), home).argmax() for home in shapes(access)]
    assert [rows(areas, "name", "cost")[row] for row in holders] == [["west", 10], ["east", 15]]


def test_nearest_facility(provider, qgis_process, tmp_path):
    homes = [(1.5, 60), (0, 62.5), (30, 0)]
    layers = {
        "places": points(homes, "EPSG:4326", fid=[3, 5, 9], name=["east", "north", "far"]),
        "facilities": points([(0, 60), (0, 62)], "EPSG:4326", fid=[7, 8], name=["A", "B"]),
    }
    given = {name: saved(layer, tmp_path / f"{name}.gpkg") for name, layer in layers.items()}
    model = qgis_process.plugin / "resources/models/nearest_facility.model3"
    links, areas = tmp_path / "a.gpkg", tmp_path / "b.gpkg"
    qgis_process.run(model, **given, reach=100, links=links, areas=areas)
    assert rows(links, "InputID", "TargetID", "place_name", "facility_name") == [
        [3, 7, "east", "A"],
        [5, 8, "north", "B"],
        [9, None, "far", None],
    ]
    assert column(links, "Distance")[0] == pytest.approx(83.7, abs=0.1)
    assert rows(areas, "TargetID", "name") == [[7, "A"], [8, "B"]]
    served = [shapely.contains_xy(area, homes).tolist() for area in shapes(areas)]
    assert served == [[True, False, False], [False, True, False]]


def test_nearest_facility_splits_areas_and_takes_any_geometry(provider, qgis_process, tmp_path):
    lines = [f"LINESTRING ({x} 5000000, {x} 5009000)" for x in (500_000, 504_000)]
    layers = {"places": points([(501_000, 5_004_000)]), "facilities": vector("LineString", lines)}
    given = {name: saved(layer, tmp_path / f"{name}.gpkg") for name, layer in layers.items()}
    model = qgis_process.plugin / "resources/models/nearest_facility.model3"
    links, areas = tmp_path / "a.gpkg", tmp_path / "b.gpkg"
    qgis_process.run(model, **given, reach=5, links=links, areas=areas)
    assert rows(links, "TargetID", "Distance") == [[1, pytest.approx(1 / 0.9996)]]
    west, east = shapes(areas)
    assert west.touches(east) and west.bounds[2] == pytest.approx(502_000, abs=5)
