"""Visibility cases. Each checks its result against an independent answer."""

import shutil
import tempfile
import zlib
from pathlib import Path

import numpy as np
from osgeo import gdal

from gpu_geoproc.compute import wkb
from scripts.package import build_zip
from tests.project.conftest import QgisProcess
from tests.support import answers

from .harness import Row, median, memory_budget
from .inputs import SOUTH, WEST, table


def map_point(dem, row, column):
    with gdal.Open(dem) as dataset:
        return gdal.ApplyGeoTransform(dataset.GetGeoTransform(), column + 0.5, row + 0.5)


def one_viewshed(bench, dem, row, column, height):
    x, y = map_point(dem, row, column)
    ours = bench.tool(
        "viewshed", "viewshed.tif", INPUT=dem, OBSERVER=f"{x},{y}", OBSERVER_HEIGHT=height
    )
    # The check covers the cells out to 3,000 rows and columns from the observer.
    with gdal.Open(dem) as source, gdal.Open(ours.result["OUTPUT"]) as result:
        top, left = max(0, row - 3000), max(0, column - 3000)
        area = (
            left,
            top,
            min(source.RasterXSize, column + 3000) - left,
            min(source.RasterYSize, row + 3000) - top,
        )
        heights, found, row, column = (
            source.ReadAsArray(*area),
            result.ReadAsArray(*area),
            row - top,
            column - left,
        )
    squared = answers.grid_distances(heights.shape, row, column, 10, 10) ** 2
    relative = answers.lowered(heights, float(heights[row, column]) + height, squared)
    random = np.random.default_rng(0)
    cells = np.unravel_index(
        np.append(random.choice(np.flatnonzero(found), 500), random.integers(0, found.size, 500)),
        found.shape,
    )
    np.testing.assert_array_equal(
        found[cells], answers.needed_heights(relative, row, column, cells) == 0
    )
    return ours


def single_viewsheds(bench):
    dem = bench.inputs.dem(4996, 3088)
    for where, row, column, height in (
        ("centre, 30 m up", 1544, 2498, 30),
        ("corner", 0, 0, 30),
        ("centre, 2 km up", 1544, 2498, 2000),
    ):
        ours = one_viewshed(bench, dem, row, column, height)
        given = {
            "OBSERVER": "{},{}".format(*map_point(dem, row, column)),
            "OBSERVER_HEIGHT": height,
        }
        given |= {"TARGET_HEIGHT": 0, "MAX_DISTANCE": 0, "EXTRA": "-cc 0.87"}
        peer = bench.qgis("gdal:viewshed", "peer.tif", INPUT=dem, **given)
        assert not peer or gdal.Open(bench.path("peer.tif")).RasterXSize == 4996
        yield Row(f"4996 x 3088, {where}", ours, "gdal:viewshed (approximate)", peer)


def tenfold(bench, columns, rows, kind):
    dem = bench.inputs.dem(columns, rows, gdal.GetDataTypeByName(kind))
    ours = one_viewshed(bench, dem, rows // 2, columns // 2, 30)
    yield Row(f"{columns} x {rows} {kind}, centre, 30 m up", ours)


def cumulative(bench, count):
    """Return the timing of a cumulative viewshed, its observers and its parameters."""
    dem, cells = (
        bench.inputs.dem(4996, 3088),
        np.random.default_rng(0).integers(0, (3088, 4996), (count, 2)),
    )
    points = np.array([WEST, SOUTH + 30_880]) + (cells[:, ::-1] + 0.5) * [10, -10]
    observers = bench.inputs.layer(f"observers_{count}", wkb.from_points(points), np.zeros(count))
    given = {"INPUT": dem, "OBSERVERS": observers, "OBSERVER_HEIGHT": 30, "MAX_DISTANCE": 5000}
    ours = bench.tool("viewshed", "viewshed.tif", **given)

    heights, counts = gdal.Open(dem).ReadAsArray(), gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    target = np.unravel_index(np.where(counts < count, counts, 0).argmax(), counts.shape)
    seen = 0
    for cell in cells[np.hypot(*(cells - target).T) <= 500]:
        low, high = np.minimum(cell, target), np.maximum(cell, target) + 1
        part, eye = heights[low[0] : high[0], low[1] : high[1]], cell - low
        relative = answers.lowered(
            part,
            float(part[tuple(eye)]) + 30,
            answers.grid_distances(part.shape, *eye, 10, 10) ** 2,
        )
        seen += answers.needed_heights(relative, *eye, (target - low)[:, None])[0] == 0
    assert counts[target] == seen
    return ours, points, given


def many_viewsheds(bench, count=1000):
    ours, points, given = cumulative(bench, count)

    def peer():
        with gdal.Open(given["INPUT"]) as dataset:
            total = np.zeros((dataset.RasterYSize, dataset.RasterXSize), np.uint16)
            for x, y in points[:100]:
                settings = x, y, 30, 0, 1, 0, 0, -1, 0.87, gdal.GVM_Edge, 5000
                view = gdal.ViewshedGenerate(dataset.GetRasterBand(1), "MEM", "", [], *settings)
                left, top = np.rint(
                    gdal.ApplyGeoTransform(
                        gdal.InvGeoTransform(dataset.GetGeoTransform()),
                        *view.GetGeoTransform()[::3],
                    )
                ).astype(int)
                total[top : top + view.RasterYSize, left : left + view.RasterXSize] += (
                    view.ReadAsArray()
                )

    against = "gdal.ViewshedGenerate (a tenth, scaled)", bench.peer("V2", peer, 0.1)
    yield Row(f"{count:,} observers, 5 km", ours, *against)
    if bench.backend == "cpu" and bench.with_peers:
        expected = _digest(ours.result["OUTPUT"])
        started_anew = _from_the_zip({**given, "BACKEND": 2, "OUTPUT": ours.result["OUTPUT"]})
        assert started_anew.result["COMPILED"] and _digest(ours.result["OUTPUT"]) == expected
        yield Row("the same through `qgis_process`, from the zip", started_anew, *against)


def _from_the_zip(given):
    """Time a whole `qgis_process`, which includes starting QGIS."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.unpack_archive(build_zip(folder, None), folder / "plugins")
        qgis = QgisProcess(folder, folder / "plugins")
        return median(lambda: qgis.run("gpu_geoproc:viewshed", **given), output=given["OUTPUT"])


def _digest(path):
    with gdal.Open(path) as dataset:
        return zlib.crc32(dataset.ReadAsArray())


def huge_viewshed(bench):
    dem = bench.inputs.dem(28161, 17921, gdal.GDT_Int16)
    whole = one_viewshed(bench, dem, 8960, 14080, 30)
    expected = _digest(whole.result["OUTPUT"])
    yield Row("28161 x 17921 Int16", whole)
    with memory_budget(512):
        parted = one_viewshed(bench, dem, 8960, 14080, 30)
    assert _digest(parted.result["OUTPUT"]) == expected
    yield Row("the same with a 512 MB budget", parted)


def sight_lines(bench, count=500, side=2000):
    dem, given = bench.inputs.dem(side, side), {"OBSERVER_HEIGHT": 30, "TARGET_HEIGHT": 30}
    cells = np.random.default_rng(0).integers(0, side, (2, count, 2))
    for name, ends in zip(("OBSERVERS", "TARGETS"), cells, strict=True):
        points = np.array([WEST, SOUTH + 10 * side]) + (ends[:, ::-1] + 0.5) * [10, -10]
        given[name] = bench.inputs.layer(
            f"{name}_of_lines", wkb.from_points(points), np.zeros(count)
        )
    ours = bench.tool("intervisibility", "links.gpkg", INPUT=dem, **given)

    rows, observers, targets, visible = table(
        ours.result["OUTPUT"], "observer", "target", "visible", most=count
    )
    heights, eye = gdal.Open(dem).ReadAsArray(), cells[0, observers[0] - 1]
    squared = answers.grid_distances(heights.shape, *eye, 10, 10) ** 2
    relative = answers.lowered(heights, float(heights[tuple(eye)]) + 30, squared)
    needed = answers.needed_heights(relative, *eye, tuple(cells[1, targets - 1].T))
    np.testing.assert_array_equal(visible, needed <= 30)
    assert rows == count**2
    yield Row(f"{rows:,} sight lines on {side}² cells", ours)


def visibility_index(bench, side=2000):
    dem = bench.inputs.dem(side, side)
    ours = bench.tool("visibilityindex", "index.tif", INPUT=dem, DIRECTIONS=64, MAX_DISTANCE=3000)
    heights, index = gdal.Open(dem).ReadAsArray(), gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    inner = index[300:-300, 300:-300]
    row, column = np.add(np.unravel_index(inner.argmax(), inner.shape), 300)
    part, metres = (
        heights[row - 300 : row + 301, column - 300 : column + 301],
        answers.grid_distances((601, 601), 300, 300, 10, 10),
    )
    needed = answers.needed_heights(
        answers.lowered(part, float(part[300, 300]) + 1.6, metres**2), 300, 300
    )
    assert abs(index[row, column] / (100 * (needed[metres <= 3000] == 0).sum()) - 1) < 0.1
    yield Row(f"visibility index, {side}², 64 directions, 3 km", ours)
