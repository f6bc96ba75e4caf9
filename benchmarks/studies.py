"""Visibility studies. Each checks its result against an independent answer."""

import numpy as np
from osgeo import gdal
from qgis.core import Qgis, QgsProperty

from gpu_geoproc.compute import wkb
from gpu_geoproc.compute._visibility.probable.field import ErrorField
from gpu_geoproc.compute.grid import Window
from tests.support.sight_answers import Land

from . import inputs
from .harness import Row, memory_budget
from .inputs import SOUTH, WEST
from .viewshed import map_point


def centres(cells, rows):
    return np.array([WEST, SOUTH + 10 * rows]) + (cells[..., ::-1] + 0.5) * [10, -10]


def is_seen(bare, tops, start, height, end, lift):
    top, left = np.minimum(start, end)
    part = Window.around(*np.transpose([start, end])).within()
    land = Land(bare[part].astype(float), tops[part].astype(float), (10, 10))
    start, end = (tuple(np.subtract(cell, (top, left))) for cell in (start, end))
    return land.needed(*start, height, np.transpose([end]))[0] <= lift


def wind_farm(bench, rows=3, columns=4):
    """Time a ZTV of turbines 400 m apart, round the highest cell near the middle.

    Woods 18 m tall cover a tenth of the ground.
    """
    count, side, random = rows * columns, 4240 + 40 * columns, np.random.default_rng(0)
    dem = bench.inputs.dem(side, side)
    bare = gdal.Open(dem).ReadAsArray()
    middle = slice(side // 2 - 100, side // 2 + 100)
    summit = np.add(np.divmod(bare[middle, middle].argmax(), 200), middle.start)
    cells = summit + 40 * np.indices((rows, columns)).reshape(2, -1).T
    cells -= [20 * (rows - 1), 20 * (columns - 1)]
    corners = random.integers(0, side - 40, (4000, 1, 2))
    sizes = random.integers(5, 40, (4000, 1, 2))
    rings = corners + sizes * np.array([[0, 0], [0, 1], [1, 1], [1, 0], [0, 0]]) - 0.5
    polygons = wkb.from_rings(centres(rings, side))
    given = {
        "STRUCTURES": bench.inputs.layer(
            f"turbines_{count}", wkb.from_points(centres(cells, side)), np.zeros(count)
        ),
        "OBSTACLES": bench.inputs.layer(
            f"woods_{side}", polygons, np.zeros(4000), kind=Qgis.WkbType.Polygon
        ),
        "OBSTACLE_HEIGHT": 18,
        "TIP_HEIGHT": 150,
        "HUB_HEIGHT": 90,
        "MAX_DISTANCE": 20_000,
    }
    ours = bench.tool("ztv", "ztv.tif", INPUT=dem, **given)

    tops = bare.astype(float)
    for (top, left), (height, width) in zip(corners[:, 0], sizes[:, 0], strict=True):
        wood = Window(top, left, top + height, left + width).within()
        tops[wood] = bare[wood].astype(float) + 18
    found = gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    for cell in random.choice(np.argwhere((found[0] > 0) & (found[0] < count)), 3):
        viewer = cell + cells.min(axis=0) - 2000
        for band, height in enumerate((150, 90)):
            seen = sum(is_seen(bare, tops, turbine, height, viewer, 2) for turbine in cells)
            assert found[band, cell[0], cell[1]] == seen
    share = (found[0] > 0).sum() / (found[0] >= 0).sum()
    yield Row(f"ZTV of {count} turbines, 20 km, 4,000 woods; {share:.0%} sees a tip", ours)


def probable_viewshed(bench, runs=100):
    dem, eye = bench.inputs.dem(4996, 3088), (1544, 2498)
    given = {"OBSERVER": "{},{}".format(*map_point(dem, *eye)), "OBSERVER_HEIGHT": 30}
    given |= {"MAX_DISTANCE": 5000, "OUTPUT_TYPE": 5, "DEM_ERROR": 2, "ERROR_RANGE": 100}
    ours = bench.tool("viewshed", "probable.tif", INPUT=dem, RUNS=runs, **given)

    shares = gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    cell = np.unravel_index(np.abs(shares - 0.5).argmin(), shares.shape)
    window = Window.around(*np.transpose([eye, np.add(cell, eye) - 500]))
    bare, field = gdal.Open(dem).ReadAsArray()[window.within()], ErrorField(2, (10, 10), 0)
    start = np.subtract(eye, (window.top, window.left))
    terrains = (bare + field.over(window, run) for run in range(runs))
    seen = sum(is_seen(moved, moved, start, 30, start + cell - 500, 0) for moved in terrains)
    assert seen == round(runs * shares[cell])
    yield Row(f"probable viewshed, {runs:,} runs, 5 km", ours)


def siting(bench, scale=1):
    """Choose sites from the DEM alone, so that the shortlist is timed too.

    The CPU's DEM has as many sites for each cell as the GPU's.
    """
    side, count = (16_385, 15_000) if bench.backend == "gpu" else (2000, 224)
    side, count = round(side * scale**0.5), count * scale
    dem = bench.inputs.dem(side, side, gdal.GDT_Int16)
    given = {"COUNT": count, "OBSERVER_HEIGHT": 30, "TARGET_HEIGHT": 30, "MAX_DISTANCE": 1000}
    with memory_budget(max(2048, side**2 // 10**6)):  # The demand takes a byte for each cell.
        ours = bench.tool("siting", "sites.gpkg", INPUT=dem, **given)

    chosen, ranks, added, places = inputs.table(ours.result["OUTPUT"], "rank", "added", "geom")
    assert chosen == count and (np.diff(added[ranks.argsort()]) <= 0).all()
    first = places[ranks.argmin()]
    row, column = int(side - (first.y - SOUTH) / 10), int((first.x - WEST) / 10)
    near = Window(row, column, row + 1, column + 1).grown(100, 100) & Window(0, 0, side, side)
    bare = gdal.Open(dem).ReadAsArray(near.left, near.top, *near.shape[::-1]).astype(float)
    view = Land(bare, bare, (10, 10)).seen(row - near.top, column - near.left, 30, 30, 1000)
    assert added.max() == 100 * np.nansum(view)
    seen = ours.result["SHARE_SEEN"]
    yield Row(f"siting {count:,} on {side:,}² cells, radius 100 cells; {seen:.0%} in sight", ours)


def skylines(bench, count=1000):
    """Time observers on the map's central meridian, where grid north is true north."""
    dem, column = bench.inputs.dem(4996, 3088), 1499
    cells = np.column_stack([np.arange(count) % 1000 + 1044, np.full(count, column)])
    heights = 2 + np.arange(count) // 1000
    places = wkb.from_points(centres(cells, 3088))
    given = {
        "OBSERVERS": bench.inputs.layer(f"viewpoints_{count}", places, heights.astype(float)),
        "OBSERVER_HEIGHT": QgsProperty.fromField("value"),
        "MAX_DISTANCE": 10_000,
    }
    ours = bench.tool("skyline", "horizons.gpkg", INPUT=dem, **given)

    rows, azimuths, altitudes = inputs.table(ours.result["OUTPUT"], "azimuth", "altitude", most=360)
    land = Land(bare := gdal.Open(dem).ReadAsArray().astype(float), bare, (10, 10))
    expected = [land.horizon(tuple(cells[0]), 2, azimuth, 10_000)[0] for azimuth in azimuths[::72]]
    np.testing.assert_allclose(altitudes[::72], expected, 0, 1e-3)
    assert rows == 360 * count
    yield Row(f"skylines of {count:,} observers, 360 azimuths, 10 km", ours)
