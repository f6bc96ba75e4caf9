"""The workloads. Each checks its result against an independent answer, then yields its rows."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import shapely
from osgeo import gdal
from scipy.spatial import cKDTree

from gpu_geoproc.compute import buffer, distance, wkb
from gpu_geoproc.compute.geodesy import GEODESIC, WGS84
from tests import answers

from .harness import Row
from .inputs import CRS, SIDE, SOUTH, WEST, samples, worldwide

gdal.UseExceptions()
EXTENT = f"{WEST},{WEST + SIDE},{SOUTH},{SOUTH + SIDE} [{CRS}]"
CLUSTERS = (1, 2, 6)


def table(path, *names, most=-1):
    """The row count, and the first rows' values; `geom` gives Shapely geometries."""
    with gdal.OpenEx(path) as dataset:
        layer = dataset.GetLayer(0)
        with dataset.ExecuteSQL(
            f'SELECT {",".join(names)} FROM "{layer.GetName()}" LIMIT {most}'
        ) as rows:
            found = [
                [
                    shapely.from_wkb(bytes(row.geometry().ExportToWkb())) if n == "geom" else row[n]
                    for n in names
                ]
                for row in rows
            ]
        return layer.GetFeatureCount(), *map(np.array, zip(*found, strict=True))


def point_buffers(bench, count, output="buffers.gpkg"):
    given = {"DISTANCE": 50, "SEGMENTS": 8}
    ours = bench.tool("buffer", output, INPUT=bench.inputs.points(count), **given)
    if output == "memory:":
        assert ours.result["OUTPUT"].featureCount() == count
    else:
        rows, shapes = table(ours.result["OUTPUT"], "geom", most=100)
        expected = shapely.buffer(shapely.points(samples(count)[0][:100]), 50, quad_segs=8)
        assert rows == count and shapely.hausdorff_distance(shapes, expected).max() < 1e-8
    peer = bench.qgis("native:buffer", output, INPUT=bench.inputs.points(200_000), **given)
    work = f"{count:,} points, 50 m" + ", to memory" * (output == "memory:")
    yield Row(
        work,
        ours,
        "native:buffer" + " (a tenth, scaled)" * (count > 200_000),
        peer and peer * count / 200_000,
    )


def geodesic_buffers(bench):
    points = bench.inputs.lonlat_points(200_000)
    ours = bench.tool("buffer", "buffers.gpkg", INPUT=points, DISTANCE=100e3, SEGMENTS=8)
    (rows, shapes), (_, centres) = (
        table(path, "geom", most=20) for path in (ours.result["OUTPUT"], points)
    )
    for shape, centre in zip(shapes, centres, strict=True):
        radii = answers.distances(centre.coords, shapely.get_coordinates(shape), "geodesic")
        assert rows == 200_000 and np.abs(radii - 100e3).max() < 1e-3
    peer = bench.qgis(
        "native:buffer", "buffers.gpkg", INPUT=bench.inputs.points(200_000), DISTANCE=50, SEGMENTS=8
    )
    yield Row("200,000 points, geodesic, 100 km", ours, "native:buffer on B1", peer)


def line_buffers(bench):
    given = {"INPUT": bench.inputs.lines(20_000, 30), "DISTANCE": 30}
    ours = bench.tool("buffer", "buffers.gpkg", **given)
    (rows, shapes), (_, lines) = (
        table(path, "geom", most=100) for path in (ours.result["OUTPUT"], given["INPUT"])
    )
    assert rows == 20_000 and shapely.equals(shapes, shapely.buffer(lines, 30, quad_segs=5)).all()
    yield Row(
        "20,000 lines of 30 vertices",
        ours,
        "native:buffer",
        bench.qgis("native:buffer", "peer.gpkg", **given),
    )


def dissolved_buffers(bench):
    given = {"INPUT": bench.inputs.points(20_000), "DISTANCE": 100, "DISSOLVE": True}
    ours = bench.tool("buffer", "buffers.gpkg", **given)
    expected = shapely.union_all(
        shapely.buffer(shapely.points(samples(20_000)[0]), 100, quad_segs=5)
    )
    assert abs(table(ours.result["OUTPUT"], "geom")[1][0].area / expected.area - 1) < 1e-9
    yield Row(
        "20,000 points, dissolved",
        ours,
        "native:buffer",
        bench.qgis("native:buffer", "peer.gpkg", **given),
    )


def streamed_circles(bench):
    points = worldwide(1_452_501, 0)

    def stream(job):
        blocks = buffer.iter_circles(points, 100e3, 90, ellipsoid=WGS84, job=job)
        return [(rows.stop - 1, rings[-1].copy()) for rows, rings in blocks]

    ours = bench.arrays(stream)
    assert ours.result[-1][0] == len(points) - 1
    for row, ring in ours.result[::10]:
        assert (
            np.abs(answers.distances(points[row : row + 1], ring, "geodesic") - 100e3).max() < 1e-3
        )
    yield Row("1,452,501 geodesic circles of 360 vertices, arrays", ours)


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


def with_clusters(bench, work, peer, peer_seconds, timed):
    uniform = timed(0)
    yield Row(work, uniform, peer, peer_seconds)
    for clusters in CLUSTERS:
        yield Row(f"the same in {clusters} cluster(s)", timed(clusters), "uniform", uniform.seconds)


def all_point_surfaces(bench):
    peer = gdal_grid(bench, 100_000, 2048, "invdist:power=2", 1 / 4)
    work, name = "100,000 points, 2048² cells", "gdal_grid invdist (a quarter, scaled)"
    return with_clusters(bench, work, name, peer, partial(surface, bench, 100_000, 2048))


def nearest_surfaces(bench):
    peer = gdal_grid(bench, 200_000, 1000, "invdistnn:power=2:radius=250:max_points=12")
    timed = partial(surface, bench, 200_000, 1000, neighbours=12, radius=250)
    return with_clusters(
        bench, "200,000 points, 1000², 12 within 250 m", "gdal_grid invdistnn", peer, timed
    )


def large_surfaces(bench, neighbours):
    work = f"2 million points, 4096², {f'{neighbours} nearest' if neighbours else 'all points'}"
    return with_clusters(
        bench, work, "", None, partial(surface, bench, 2_000_000, 4096, neighbours=neighbours)
    )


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
        ours.result = result.GetRasterBand(1).Checksum()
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


def gdal_viewshed(band, x, y, height, path="", reach=0):
    driver = "GTiff" if path else "MEM"
    return gdal.ViewshedGenerate(
        band, driver, path, [], x, y, height, 0, 1, 0, 0, -1, 0.87, gdal.GVM_Edge, reach
    )


def single_viewsheds(bench):
    dem = bench.inputs.dem(4996, 3088)
    for where, row, column, height in (
        ("centre, 30 m up", 1544, 2498, 30),
        ("corner", 0, 0, 30),
        ("centre, 2 km up", 1544, 2498, 2000),
    ):

        def peer(row=row, column=column, height=height):
            with gdal.Open(dem) as dataset:
                gdal_viewshed(
                    dataset.GetRasterBand(1),
                    *map_point(dem, row, column),
                    height,
                    bench.path("peer.tif"),
                ).Close()

        yield Row(
            f"4996 x 3088, {where}",
            one_viewshed(bench, dem, row, column, height),
            "gdal_viewshed (approximate)",
            bench.peer(where, peer),
        )


def many_viewsheds(bench):
    dem, cells = (
        bench.inputs.dem(4996, 3088),
        np.random.default_rng(0).integers(0, (3088, 4996), (1000, 2)),
    )
    points = np.array([WEST, SOUTH + 30_880]) + (cells[:, ::-1] + 0.5) * [10, -10]
    observers = bench.inputs.layer("observers", wkb.from_points(points), np.zeros(1000))
    ours = bench.tool(
        "viewshed",
        "viewshed.tif",
        INPUT=dem,
        OBSERVERS=observers,
        OBSERVER_HEIGHT=30,
        MAX_DISTANCE=5000,
    )

    heights, counts = gdal.Open(dem).ReadAsArray(), gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    target = np.unravel_index(np.where(counts < 1000, counts, 0).argmax(), counts.shape)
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

    def peer():
        with gdal.Open(dem) as dataset:
            total = np.zeros(heights.shape, np.uint16)
            for x, y in points[:100]:
                view = gdal_viewshed(dataset.GetRasterBand(1), x, y, 30, reach=5000)
                left, top = np.rint(
                    gdal.ApplyGeoTransform(
                        gdal.InvGeoTransform(dataset.GetGeoTransform()),
                        *view.GetGeoTransform()[::3],
                    )
                ).astype(int)
                total[top : top + view.RasterYSize, left : left + view.RasterXSize] += (
                    view.ReadAsArray()
                )

    yield Row(
        "1,000 observers, 5 km",
        ours,
        "gdal.ViewshedGenerate (a tenth, scaled)",
        bench.peer("V2", peer, 0.1),
    )


def huge_viewshed(bench):
    dem = bench.inputs.dem(28161, 17921, gdal.GDT_Int16)
    whole = one_viewshed(bench, dem, 8960, 14080, 30)
    yield Row("28161 x 17921 Int16", whole)
    os.environ["GPU_GEOPROC_MEMORY_MB"] = "512"
    parted = one_viewshed(bench, dem, 8960, 14080, 30)
    del os.environ["GPU_GEOPROC_MEMORY_MB"]
    assert parted.result == whole.result
    yield Row("the same with a 512 MB budget", parted)


def visibility_index(bench):
    dem = bench.inputs.dem(2000, 2000)
    ours = bench.tool("visibilityindex", "index.tif", INPUT=dem, DIRECTIONS=64, MAX_DISTANCE=3000)
    heights, index = gdal.Open(dem).ReadAsArray(), gdal.Open(ours.result["OUTPUT"]).ReadAsArray()
    row, column = np.add(np.unravel_index(index[300:-300, 300:-300].argmax(), (1400, 1400)), 300)
    part, metres = (
        heights[row - 300 : row + 301, column - 300 : column + 301],
        answers.grid_distances((601, 601), 300, 300, 10, 10),
    )
    needed = answers.needed_heights(
        answers.lowered(part, float(part[300, 300]) + 1.6, metres**2), 300, 300
    )
    assert abs(index[row, column] / (100 * (needed[metres <= 3000] == 0).sum()) - 1) < 0.1
    yield Row("visibility index, 2000², 64 directions, 3 km", ours)


def summaries(bench):
    given = {
        "TARGET": bench.inputs.points(2000),
        "INPUT_FIELD": "id",
        "TARGET_FIELD": "id",
        "MATRIX_TYPE": 2,
    }
    ours = bench.tool("distancematrix", "matrix.gpkg", INPUT=bench.inputs.points(1000), **given)
    expected = answers.distances(samples(1000)[0], samples(2000)[0])
    np.testing.assert_allclose(
        table(ours.result["OUTPUT"], "MEAN", "STDDEV")[1:],
        [expected.mean(1), expected.std(1)],
        1e-12,
    )
    peer = bench.qgis(
        "qgis:distancematrix", "peer.gpkg", 0.1, INPUT=bench.inputs.points(100), **given
    )
    yield Row("summary, 1,000 x 2,000", ours, "qgis:distancematrix (a tenth, scaled)", peer)


def nearest_five(bench, clusters, output="matrix.gpkg"):
    layers = {
        "INPUT": bench.inputs.points(20_000, clusters),
        "TARGET": bench.inputs.points(200_000, clusters),
    }
    ours = bench.tool(
        "distancematrix", output, **layers, INPUT_FIELD="id", TARGET_FIELD="id", NEAREST_POINTS=5
    )
    if output == "memory:":
        assert ours.result["OUTPUT"].featureCount() == 100_000
    else:
        rows, found = table(ours.result["OUTPUT"], "TargetID", most=100)
        expected = answers.distances(
            samples(20_000, clusters)[0][:20], samples(200_000, clusters)[0]
        ).argsort()[:, :5]
        assert rows == 100_000 and (found == expected.ravel()).all()
    return ours


def nearest_tables(bench):
    layers = {
        "INPUT": bench.inputs.points(20_000),
        "INPUT_2": bench.inputs.points(200_000),
        "NEIGHBORS": 5,
    }
    name, work = "native:joinbynearest", "5 nearest, 20,000 x 200,000"
    yield from with_clusters(
        bench, work, name, bench.qgis(name, "peer.gpkg", **layers), partial(nearest_five, bench)
    )
    yield Row(
        f"{work}, to memory",
        nearest_five(bench, 0, "memory:"),
        name,
        bench.qgis(name, "memory:", **layers),
    )


def geodesic_summaries(bench):
    # The whole would take two cores about two hours.
    count = 100_000 if bench.backend == "gpu" else 100
    inputs, targets = worldwide(count, 1), worldwide(100_000, 2)
    first, second = (
        bench.inputs.layer(f"world_{len(p)}_{n}", wkb.from_points(p), p[:, 0], "EPSG:4326")
        for n, p in enumerate((inputs, targets))
    )
    ours = bench.tool("distancematrix", "matrix.gpkg", INPUT=first, TARGET=second, MATRIX_TYPE=2)
    expected = answers.distances(inputs[:5], targets, "geodesic")
    found = table(ours.result["OUTPUT"], "MEAN", "STDDEV", "MAX", most=5)[1:]
    np.testing.assert_allclose(found, [expected.mean(1), expected.std(1), expected.max(1)], 0, 1e-3)
    yield Row(f"geodesic summary, {count:,} x 100,000", ours)


def geodesic_nearest(bench):
    inputs, targets = worldwide(1_000_000, 1), worldwide(1_000_000, 2)
    ours = bench.arrays(
        lambda job: distance.neighbours(inputs, targets, distance.Options(GEODESIC, 1), job=job)
    )
    np.testing.assert_allclose(
        ours.result.distances[:3000], answers.ground_distance(inputs[:3000], targets), 0, 1e-3
    )

    def peer():
        tree = cKDTree(WGS84.unit_vectors(*targets.T), balanced_tree=False)
        nearest = tree.query(WGS84.unit_vectors(*inputs.T), workers=-1)[1]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            blocks = np.array_split(np.hstack([inputs, targets[nearest]]), os.cpu_count())
            return list(pool.map(lambda block: answers.WGS84.inv(*block.T)[2], blocks))

    yield Row(
        "geodesic nearest, 1 million x 1 million, arrays",
        ours,
        "k-d tree and pyproj (inexact)",
        bench.peer("D4", peer),
    )


def clusters(bench):
    given, points = (
        {"INPUT": bench.inputs.points(1_638_400), "CLUSTERS": 100},
        samples(1_638_400)[0],
    )

    def inertia(path):
        with gdal.OpenEx(path) as dataset:
            stream = dataset.GetLayer(0).GetArrowStreamAsNumPy()
            labels = np.concatenate([np.array(batch["CLUSTER_ID"]) for batch in stream])
            del stream
        means = np.column_stack(
            [np.bincount(labels, axis) / np.bincount(labels) for axis in points.T]
        )
        return ((points - means[labels]) ** 2).sum()

    ours = bench.tool("kmeans", "clusters.gpkg", **given)
    assert abs(inertia(ours.result["OUTPUT"]) / ours.result["INERTIA"] - 1) < 1e-6
    peer, work = (
        bench.qgis("native:kmeansclustering", "peer.gpkg", **given),
        "1,638,400 points, 100 clusters",
    )
    if peer:
        ratio = ours.result["INERTIA"] / inertia(bench.path("peer.gpkg"))
        assert ratio <= 1, ratio
        work += f"; inertia {ratio:.4f} of the peer's"
    yield Row(work, ours, "native:kmeansclustering", peer)


CASES = {
    "B1": partial(point_buffers, count=200_000),
    "B1-large": partial(point_buffers, count=2_000_000),
    "B1-memory": partial(point_buffers, count=200_000, output="memory:"),
    "B2": geodesic_buffers,
    "B3": line_buffers,
    "B4": dissolved_buffers,
    "B5": streamed_circles,
    "I1": small_surface,
    "I2": all_point_surfaces,
    "I3": nearest_surfaces,
    "I4-all": partial(large_surfaces, neighbours=0),
    "I4-nearest": partial(large_surfaces, neighbours=12),
    "V1": single_viewsheds,
    "V2": many_viewsheds,
    "V3": huge_viewshed,
    "V4": visibility_index,
    "D1": summaries,
    "D2": nearest_tables,
    "D3": geodesic_summaries,
    "D4": geodesic_nearest,
    "K1": clusters,
}
