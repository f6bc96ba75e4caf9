"""The jobs that geforce.py times and counts. Each prepares its data and returns its call."""

import sqlite3
from contextlib import closing
from functools import cache, partial
from itertools import product

import numpy as np
import shapely

from gpu_geoproc.compute import (
    buffer,
    cost,
    diffusion,
    distance,
    heatmap,
    idw,
    kmeans,
    kriging,
    network,
    proximity,
    radio,
    traffic,
    viewshed,
    zones,
)
from gpu_geoproc.compute.geodesy import WGS84
from gpu_geoproc.compute.grid import Grid

from .real_data import HELSINKI, SRTM, porto, slopes

SQUARE = Grid.covering((0, 0, 30_000, 30_000), 15)
MODEL = kriging.Variogram("spherical", 0.1, 1, 2000)
_ENVELOPE_BYTES = 0, 32, 48, 48, 64


@cache
def roads():
    """Return Helsinki's roads, seven times across and seven times up."""
    with closing(sqlite3.connect(HELSINKI)) as package:
        cells = [cell for (cell,) in package.execute("SELECT geom FROM roads")]
    lines = shapely.from_wkb([cell[8 + _ENVELOPE_BYTES[cell[3] // 2 % 8] :] for cell in cells])
    shifts = np.array(list(product(range(7), repeat=2))) * [1100, 1700]
    return np.concatenate([shapely.transform(lines, partial(np.add, shift)) for shift in shifts])


def scattered(count, bounds=SQUARE.bounds, seed=0):
    return np.random.default_rng(seed).uniform(bounds[:2], bounds[2:], (count, 2))


def worldwide(count, seed=0):
    return scattered(count, (-180, -70, 180, 70), seed)


def values(count):
    return np.random.default_rng(1).random(count)


@cache
def mountains(tiles=3):
    """Return the SRTM tile with 90 m cells, mirrored to make a square of so many."""
    heights = np.fromfile(SRTM, ">i2").reshape(1201, 1201).astype(np.float32)
    return viewshed.Terrain.from_array(np.pad(heights, (0, 1201 * (tiles - 1)), "symmetric"), 90)


def sites(count):
    return np.random.default_rng(2).integers(500, 3100, (2, count))


def blocks(side):
    """Return the streets round a square of blocks, which are 500 m long."""
    corners = np.indices((side + 1, side)).reshape(2, -1).T
    ends = np.stack([corners, corners + np.array([0, 1])], axis=1)
    return shapely.linestrings(500.0 * np.vstack([ends, ends[..., ::-1]]))


JOBS = {
    "buffer roads": lambda: partial(buffer.buffer, roads(), 10),
    "geodesic circles": lambda: partial(
        buffer.circles, worldwide(10**6), 1e4 + 1e5 * values(10**6), ellipsoid=WGS84
    ),
    "nearest road": lambda: partial(
        proximity.nearest, scattered(200_000, shapely.total_bounds(roads())), roads()
    ),
    "distance raster": lambda: partial(
        proximity.distance_raster, roads(), Grid.covering(shapely.total_bounds(roads()), 2.5)
    ),
    "planar summary": lambda: partial(
        distance.summary, scattered(20_000), scattered(100_000, seed=1)
    ),
    "geodesic summary": lambda: partial(
        distance.summary, worldwide(200), worldwide(100_000, 1), crs=4326
    ),
    "geodesic nearest": lambda: partial(
        distance.neighbours,
        worldwide(10**6),
        worldwide(10**6, 1),
        distance.Options(nearest=1),
        crs=4326,
    ),
    "IDW of all samples": lambda: partial(idw.on_grid, scattered(100_000), values(100_000), SQUARE),
    "IDW of all samples, in degrees": lambda: partial(
        idw.on_grid,
        scattered(100_000, (0, 0, 3, 3)),
        values(100_000),
        Grid.covering((0, 0, 3, 3), 0.0015, crs=4326),
    ),
    "IDW of the 12 nearest": lambda: partial(
        idw.on_grid, scattered(200_000), values(200_000), SQUARE, idw.Options(neighbours=12)
    ),
    "kriging": lambda: partial(kriging.on_grid, scattered(100_000), values(100_000), SQUARE, MODEL),
    "heat map": lambda: partial(heatmap.on_grid, scattered(10**6), SQUARE, 750),
    "one viewshed": lambda: partial(
        viewshed.viewshed, mountains(), viewshed.Observers(1800, 1800, 30)
    ),
    "500 viewsheds": lambda: partial(
        viewshed.viewshed, mountains(), viewshed.Observers(*sites(500), 10, max_distance=45_000)
    ),
    "visibility index": lambda: partial(
        viewshed.visibility_index, mountains(1), viewshed.IndexOptions(max_distance=27_000)
    ),
    "ZTV": lambda: partial(
        viewshed.ztv,
        mountains(),
        viewshed.Structures(np.arange(1800, 1860, 5), np.tile([1800, 1806, 1812], 4), 180, 120),
        viewshed.ZtvOptions(max_distance=90_000),
    ),
    "radio": lambda: partial(
        radio.coverage,
        mountains(),
        radio.Transmitters(*sites(3), radio.Antennas(frequency_mhz=900, power_dbm=43)),
        radio.RadioOptions(max_distance=90_000),
    ),
    "k-means": lambda: partial(kmeans.cluster, scattered(300_000), 20),
    "zones": lambda: partial(zones.zones, roads()[: len(roads()) // 49], 50),
    "totals in a radius": lambda: partial(
        proximity.totals, scattered(100_000), scattered(10**6, seed=1), 500, values(10**6)
    ),
    "IDW at points": lambda: partial(
        idw.at_points, scattered(100_000), values(100_000), scattered(500_000, seed=1)
    ),
    "kriging at points": lambda: partial(
        kriging.at_points, scattered(100_000), values(100_000), scattered(500_000, seed=1), MODEL
    ),
    "sight lines": lambda: partial(
        viewshed.links,
        mountains(),
        viewshed.Observers(*sites(300), 10),
        viewshed.Targets(*sites(300)[::-1]),
    ),
    "skylines": lambda: partial(
        viewshed.skyline, mountains(), viewshed.Observers(*sites(300), max_distance=45_000)
    ),
    "siting": lambda: partial(
        viewshed.siting,
        mountains(),
        viewshed.Observers(*sites(1000), 10, max_distance=20_000),
        viewshed.SitingOptions(count=50),
    ),
    "summary along roads": lambda: partial(
        network.summary,
        network.Roads(porto()[0], direction=porto()[1]),
        *np.random.default_rng(0).choice(shapely.get_coordinates(porto()[0]), (2, 20_000)),
        crs=4326,
    ),
    "cost distance": lambda: partial(
        cost.cost_distance,
        scattered(50, (0, 0, 2400, 2400)),
        slopes(2400),
        Grid.covering((0, 0, 2400, 2400), 1),
    ),
    "diffusion": lambda: partial(
        diffusion.diffuse,
        values(2048**2).reshape(2048, 2048),
        diffusion.Medium(1),
        diffusion.DiffusionOptions(100),
    ),
    "traffic": lambda: partial(
        traffic.simulate, traffic.Roads(blocks(60), lanes=4), 0.2, traffic.TrafficOptions(300)
    ),
}
