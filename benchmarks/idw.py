"""IDW cases. Each checks its result against an independent answer."""

from functools import partial

import numpy as np
from osgeo import gdal
from pyproj import Geod

from tests.support import answers

from .harness import Row, with_clusters
from .inputs import CRS, SIDE, SOUTH, WEST, as_lonlat, samples, table

EXTENT = f"{WEST},{WEST + SIDE},{SOUTH},{SOUTH + SIDE} [{CRS}]"


def surface(bench, count, cells, clusters=0, neighbours=0, radius=None):
    given = {
        "FIELD": "value",
        "EXTENT": EXTENT,
        "PIXEL_SIZE": SIDE / cells,
        "NEIGHBORS": neighbours,
        "RADIUS": radius,
    }
    ours = bench.tool("idw", "surface.tif", INPUT=bench.inputs.points(count, clusters), **given)
    points, values = samples(count, clusters)
    spots = np.vstack(
        [np.random.default_rng(0).uniform(0, SIDE, (6, 2)), points[:6] - [WEST, SOUTH]]
    )
    columns, up = (spots * cells / SIDE).astype(int).clip(0, cells - 1).T
    found = gdal.Open(ours.result["OUTPUT"]).ReadAsArray()[cells - 1 - up, columns]
    centres = (np.column_stack([columns, up]) + 0.5) * SIDE / cells + [WEST, SOUTH]
    expected, allowed = answers.idw(
        answers.distances(centres, points), values, 2, neighbours, radius
    )
    answers.assert_idw(np.where(found == -9999, np.nan, found), expected, allowed + 2e-5)
    return ours


def gdal_grid(bench, count, cells, algorithm, share=1):
    def action():
        bounds = [WEST, SOUTH, WEST + SIDE, SOUTH + SIDE]
        size = {"width": cells, "height": round(cells * share), "outputType": gdal.GDT_Float32}
        with gdal.config_option("GDAL_NUM_THREADS", "ALL_CPUS"):
            gdal.Grid(
                bench.path("peer.tif"),
                bench.inputs.points(count),
                algorithm=algorithm,
                zfield="value",
                outputBounds=bounds,
                **size,
            )

    return bench.peer((count, algorithm), action, share)


def small_surface(bench):
    data = f"{bench.inputs.points(2000)}::~::0::~::2::~::0"
    strip = f"{WEST},{WEST + SIDE},{SOUTH},{SOUTH + SIDE / 5} [{CRS}]"
    peer = bench.qgis(
        "qgis:idwinterpolation",
        "peer.tif",
        1 / 5,
        INTERPOLATION_DATA=data,
        EXTENT=strip,
        PIXEL_SIZE=60,
    )
    yield Row(
        "2,000 points, 500² cells",
        surface(bench, 2000, 500),
        "qgis:idwinterpolation (a fifth, scaled)",
        peer,
    )


def all_point_surfaces(bench):
    peer = gdal_grid(bench, 100_000, 2048, "invdist:power=2", 1 / 4)
    work, name = "100,000 points, 2048² cells", "gdal_grid invdist (a quarter, scaled)"
    return with_clusters(work, name, peer, partial(surface, bench, 100_000, 2048))


def geodesic_surfaces(bench, count=100_000, cells=2048):
    """Interpolate the samples of I2 in degrees, on as many square cells."""
    points, values = samples(count)
    places = as_lonlat(points)
    (west, south), (east, north) = as_lonlat(np.add([WEST, SOUTH], [[0], [SIDE]]))
    size = np.sqrt((east - west) * (north - south)) / cells
    ours = bench.tool(
        "idw",
        "surface.tif",
        INPUT=bench.inputs.lonlat_points(count),
        FIELD="value",
        EXTENT=f"{west},{east},{south},{north} [EPSG:4326]",
        PIXEL_SIZE=size,
        NEIGHBORS=0,
    )
    with gdal.Open(ours.result["OUTPUT"]) as result:
        found, transform = result.ReadAsArray(), result.GetGeoTransform()
    assert found.size >= cells**2
    spots = np.random.default_rng(0).integers(0, found.shape, (6, 2))
    centres = [gdal.ApplyGeoTransform(transform, c + 0.5, r + 0.5) for r, c in spots]
    metres = [
        Geod(ellps="WGS84").inv(*np.broadcast_arrays(*centre, *places.T))[2] for centre in centres
    ]
    expected, allowed = answers.idw(np.array(metres), values, 2, 0, None)
    answers.assert_idw(found[tuple(spots.T)], expected, allowed + 2e-5)
    planar = surface(bench, count, cells).seconds
    yield Row("I2 in degrees, geodesic", ours, "our own I2", planar)


def nearest_surfaces(bench):
    peer = gdal_grid(bench, 200_000, 1000, "invdistnn:power=2:radius=250:max_points=12")
    timed = partial(surface, bench, 200_000, 1000, neighbours=12, radius=250)
    return with_clusters(
        "200,000 points, 1000², 12 within 250 m", "gdal_grid invdistnn", peer, timed
    )


def large_surfaces(bench, neighbours):
    work = f"2 million points, 4096², {f'{neighbours} nearest' if neighbours else 'all points'}"
    return with_clusters(
        work, "", None, partial(surface, bench, 2_000_000, 4096, neighbours=neighbours)
    )


def at_points(bench, count=100_000, wanted=500_000):
    given = {"INPUT": bench.inputs.points(count), "TARGET": bench.inputs.points(wanted, seed=1)}
    ours = bench.tool("idwpoints", "estimates.gpkg", FIELD="value", NEIGHBORS=12, **given)
    rows, found = table(ours.result["OUTPUT"], "idw", most=8)
    points, values = samples(count)
    distances = answers.distances(samples(wanted, seed=1)[0][:8], points)
    answers.assert_idw(found, *answers.idw(distances, values, 2, 12))
    assert rows == wanted
    yield Row(f"{count:,} samples at {wanted:,} points, 12 nearest", ours)


def cross_validation(bench, count=100_000):
    given = {"INPUT": bench.inputs.points(count), "POWERS": "2", "NEIGHBORS": "12"}
    ours = bench.tool("idwcrossvalidation", "residuals.gpkg", FIELD="value", **given)
    rows, found = table(ours.result["OUTPUT"], "predicted", most=8)
    points, values = samples(count)
    distances = answers.distances(points[:8], points)
    np.fill_diagonal(distances, np.inf)
    answers.assert_idw(found, *answers.idw(distances, values, 2, 12))
    assert rows == count
    yield Row(f"cross-validation of {count:,} samples, 12 nearest", ours)


def tenfold(bench, count, cells, **neighbourhood):
    yield Row(f"{count:,} points, {cells}² cells", surface(bench, count, cells, **neighbourhood))
