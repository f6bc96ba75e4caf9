"""Kriging, heat maps and IDW of many fields. Each checks its result against a direct answer."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from osgeo import gdal

from gpu_geoproc.compute import wkb
from gpu_geoproc.compute.kriging import Variogram
from gpu_geoproc.compute.kriging.variogram import MODELS
from tests.support import answers
from tests.support.kriging_answers import kriged

from .harness import Row, with_clusters
from .idw import EXTENT
from .inputs import SIDE, SOUTH, WEST, samples, table

GIVEN = {"MODEL": 1, "NUGGET": 25, "SILL": 500, "RANGE": 9000}


def spot_checks(path, points, cells):
    """Values and centres of a few cells, half of them among the samples."""
    spots = np.vstack(
        [np.random.default_rng(0).uniform(0, SIDE, (4, 2)), points[:4] - [WEST, SOUTH]]
    )
    columns, up = (spots * cells / SIDE).astype(int).clip(0, cells - 1).T
    with gdal.Open(path) as raster:
        band = raster.GetRasterBand(raster.RasterCount)
        found = np.array(
            [
                band.ReadAsArray(int(c), int(cells - 1 - u), 1, 1)[0, 0]
                for c, u in zip(columns, up, strict=True)
            ]
        )
        found = np.where(found == band.GetNoDataValue(), np.nan, found)
    return found, (np.column_stack([columns, up]) + 0.5) * SIDE / cells + [WEST, SOUTH]


def kriged_surface(bench, count, cells, given, clusters=0):
    ours = bench.tool(
        "kriging",
        "kriged.tif",
        INPUT=bench.inputs.points(count, clusters),
        FIELD="value",
        EXTENT=EXTENT,
        PIXEL_SIZE=SIDE / cells,
        OUTPUT_VARIANCE=bench.path("variance.tif"),
        **given,
    )
    used, (points, values) = ours.result, samples(count, clusters)
    numbers = (used[f"{name}_USED"] for name in ("NUGGET", "SILL", "RANGE"))
    variogram = Variogram(MODELS[used["MODEL_USED"] - 1], *numbers)
    for row, name in enumerate(("OUTPUT", "OUTPUT_VARIANCE")):
        found, centres = spot_checks(used[name], points, cells)
        np.testing.assert_allclose(found, kriged(points, values, centres, variogram, 16)[row], 1e-6)
    return ours


def pykrige():
    """Return PyKrige's job: 5,000 samples, since it holds their matrix, and a 64th of the cells."""
    from pykrige.ok import OrdinaryKriging

    (points, values), axis = samples(5000), np.linspace(0, SIDE, 256)
    model = OrdinaryKriging(
        *points.T, values, "spherical", {"psill": 500.0, "range": 9000.0, "nugget": 25.0}
    )
    return partial(
        model.execute, "grid", WEST + axis, SOUTH + axis, backend="C", n_closest_points=16
    )


def kriging(bench):
    has_peer = bench.with_peers and find_spec("pykrige")
    peer = bench.peer("pykrige", pykrige(), 1 / 64) if has_peer else None
    work, name = "100,000 samples, 2048², 16 nearest, with variance", "PyKrige (scaled)"
    yield from with_clusters(work, name, peer, partial(kriged_surface, bench, 100_000, 2048, GIVEN))
    yield Row("The same, fitting the variogram", kriged_surface(bench, 100_000, 2048, {}))


def tenfold_kriging(bench):
    yield Row("A million samples, 6476², fitted", kriged_surface(bench, 1_000_000, 6476, {}))


def kriged_points(bench, scale=1):
    count, wanted = 100_000 * scale, 500_000 * scale
    given = {"INPUT": bench.inputs.points(count), "TARGET": bench.inputs.points(wanted, seed=1)}
    ours = bench.tool("krigingpoints", "kriged.gpkg", FIELD="value", **given, **GIVEN)
    rows, *found = table(ours.result["OUTPUT"], "kriging", "variance", most=8)
    variogram = Variogram(MODELS[0], GIVEN["NUGGET"], GIVEN["SILL"], GIVEN["RANGE"])
    expected = kriged(*samples(count), samples(wanted, seed=1)[0][:8], variogram, 16)
    np.testing.assert_allclose(found, expected, 1e-6)
    assert rows == wanted
    yield Row(f"{count:,} samples at {wanted:,} points, 16 nearest", ours)


def heat_map(bench, count, cells, clusters=0):
    radius, points = 50 * SIDE / cells, samples(count, clusters)[0]
    given = {"EXTENT": EXTENT, "PIXEL_SIZE": SIDE / cells, "RADIUS": radius}
    ours = bench.tool("heatmap", "heat.tif", INPUT=bench.inputs.points(count, clusters), **given)
    found, centres = spot_checks(ours.result["OUTPUT"], points, cells)
    expected = [answers.heat(answers.distances([centre], points), radius)[0] for centre in centres]
    np.testing.assert_allclose(found, expected, 1e-6)
    return ours


def heat_maps(bench):
    given = {"INPUT": bench.inputs.points(20_000), "PIXEL_SIZE": SIDE / 2048}
    name = "qgis:heatmapkerneldensityestimation"
    peer = bench.qgis(name, "peer.tif", 1 / 50, RADIUS=50 * SIDE / 2048, **given)
    work, timed = "A million points, 2048², radius 50 cells", partial(heat_map, bench, 10**6, 2048)
    return with_clusters(work, f"{name} (20,000, scaled)", peer, timed)


def tenfold_heat_map(bench):
    yield Row("10 million points, 6476², radius 50 cells", heat_map(bench, 10**7, 6476))


def monthly(bench, count=100_000, cells=1024):
    points, values = samples(count)
    months = {f"month_{n}": values * n for n in range(1, 13)}
    layer = bench.inputs.layer("months", wkb.from_points(points), values, **months)
    given = {"INPUT": layer, "EXTENT": EXTENT, "PIXEL_SIZE": SIDE / cells}
    for title, nearest in (("all points", 0), ("12 nearest", 12)):
        one = bench.tool("idw", "month.tif", FIELD="month_1", NEIGHBORS=nearest, **given)
        ours = bench.tool("idw", "months.tif", FIELDS=list(months), NEIGHBORS=nearest, **given)
        found, centres = spot_checks(ours.result["OUTPUT"], points, cells)
        expected, allowed = answers.idw(answers.distances(centres, points), 12 * values, 2, nearest)
        answers.assert_idw(found, expected, allowed + 2e-4)
        yield Row(
            f"12 fields, 100,000 points, 1024², {title}",
            ours,
            "12 runs of our own",
            12 * one.seconds,
        )
