"""Diffusion and traffic. Each checks its result, and gives the rate of its steps alone."""

import re

import numpy as np
from osgeo import gdal, osr
from qgis.core import Qgis

from gpu_geoproc.compute import wkb
from tests.support.lima import lima

from . import inputs
from .harness import Row, memory_budget
from .real_data import DATA
from .real_shapes import with_data


def stepping_seconds(timing):
    return float(re.search(r"The steps took (\S+) s", timing.log)[1])


def doubles(bench, name, side, make):
    path = bench.folder / f"{name}_{side}.tif"
    if not path.exists():
        driver = gdal.GetDriverByName("GTiff")
        with driver.Create(str(path), side, side, 1, gdal.GDT_Float64, ["TILED=YES"]) as raster:
            raster.SetGeoTransform((inputs.WEST, 1, 0, inputs.SOUTH, 0, -1))
            (crs := osr.SpatialReference()).SetFromUserInput(inputs.CRS)
            raster.SetSpatialRef(crs)
            raster.WriteArray(make(np.random.default_rng(len(name)).random((side, side))))
    return str(path)


def diffusion(bench, scale=1):
    side, steps = round((8192 if bench.backend == "gpu" else 2048) * scale**0.5), 1000
    given = {
        "INPUT": doubles(bench, "start", side, lambda noise: 320 + 10 * noise),
        "SOURCE_RASTER": doubles(bench, "source", side, lambda noise: noise / 100),
        "CONDUCTIVITY": 1,
        "LOSS": 0.001,
        "AMBIENT": 300,
        "TIME_STEP": 0.2,
        "DURATION": 0.2 * steps,
    }
    ours = bench.tool("diffusion", "warm.tif", **given)

    # What lies further off than the steps can reach has no say, and far less has any that shows.
    u, q = (gdal.Open(given[n]).ReadAsArray(0, 0, 300, 300) for n in ("INPUT", "SOURCE_RASTER"))
    for _ in range(steps):
        wide = np.pad(u, 1, "edge")
        around = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]
        u = u + 0.2 * (around - 4 * u + q - 0.001 * (u - 300))
    found = gdal.Open(ours.result["OUTPUT"]).ReadAsArray(0, 0, 100, 100)
    np.testing.assert_allclose(found, u[:100, :100], rtol=1e-12)
    stored, added, lost = (ours.result[name] for name in ("STORED", "ADDED", "LOST"))
    assert abs(stored - added + lost) < 1e-9 * abs(lost)
    # A run five times as long shows what the steps alone take, without reading, writing and copies.
    longer = (
        bench.tool("diffusion", "warm.tif", **given | {"DURATION": steps}) if scale == 1 else None
    )
    rates = f"{side**2 * steps / 1e9 / ours.seconds:.3g} G cell-steps/s"
    if longer:
        seconds = stepping_seconds(longer) - stepping_seconds(ours)
        rates += f", and {4 * side**2 * steps / 1e9 / seconds:.3g} G in further steps"
    yield Row(f"diffusion, {side:,}² cells, {steps:,} steps: {rates}", ours)


def grid_traffic(bench, scale=1):
    """Blocks of 500 m, with four lanes each way and a fifth of the cells taken."""
    side, steps = round(108.5 * scale**0.5), 3600 if bench.backend == "gpu" else 600
    corners = np.indices((side + 1, side)).reshape(2, -1).T
    ends = np.stack([corners, corners + np.array([0, 1])], axis=1)
    lines = np.vstack([ends, ends[..., ::-1]]) * 500.0 + [inputs.WEST, inputs.SOUTH]
    shapes = wkb.Wkb.uniform([(wkb.LINESTRING, 2)], lines)
    roads = bench.inputs.layer(
        f"grid_{side}", shapes, np.zeros(len(lines)), kind=Qgis.WkbType.LineString
    )
    given = {"LANES": 4, "SPEED": 100, "DENSITY": 0.2, "DURATION": steps}
    with memory_budget(max(2048, 500 * scale)):  # All the vehicles must fit in it.
        ours = bench.tool("traffic", "grid.gpkg", INPUT=roads, **given)

    count = ours.result["VEHICLE_COUNT"]
    _, densities = inputs.table(ours.result["OUTPUT"], "density")
    assert abs(densities.sum() * 4 * 67 * 0.0075 - count) < 1e-3 and count >= 2.5e6 * scale
    whole, alone = (count * steps / 1e9 / s for s in (ours.seconds, stepping_seconds(ours)))
    yield Row(
        f"traffic, {count:,} vehicles, {steps:,} s: {whole:.3g} G updates/s, "
        f"{alone:.3g} G without the files",
        ours,
    )


@with_data(DATA / "lima/demand.csv")
def lima_trips(bench):
    ours = bench.tool("traffic", "lima_flows.gpkg", **lima(DATA, bench.folder))
    assert ours.result["ARRIVED_COUNT"] > 20_000 and not ours.result["UNROUTED_COUNT"]
    yield Row("Lima's 32,041 trips over an hour, with routing", ours)
