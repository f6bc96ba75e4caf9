"""Distance and k-means cases. Each checks its result against an independent answer."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from osgeo import gdal
from scipy.spatial import cKDTree

from gpu_geoproc.compute import distance, wkb
from gpu_geoproc.compute.geodesy import GEODESIC, WGS84
from tests.support import answers

from .harness import Row, with_clusters
from .inputs import samples, table, worldwide


def summaries(bench, count=1000):
    given = {
        "TARGET": bench.inputs.points(2000),
        "INPUT_FIELD": "id",
        "TARGET_FIELD": "id",
        "MATRIX_TYPE": 2,
    }
    ours = bench.tool("distancematrix", "matrix.gpkg", INPUT=bench.inputs.points(count), **given)
    expected = answers.distances(samples(count)[0], samples(2000)[0])
    np.testing.assert_allclose(
        table(ours.result["OUTPUT"], "MEAN", "STDDEV")[1:],
        [expected.mean(1), expected.std(1)],
        1e-12,
    )
    peer = bench.qgis(
        "qgis:distancematrix", "peer.gpkg", 0.1, INPUT=bench.inputs.points(100), **given
    )
    yield Row(f"summary, {count:,} x 2,000", ours, "qgis:distancematrix (a tenth, scaled)", peer)


def nearest_five(bench, clusters, output="matrix.gpkg", count=20_000):
    sizes = {"INPUT": count, "TARGET": 10 * count}
    layers = {name: bench.inputs.points(size, clusters) for name, size in sizes.items()}
    ids = {"INPUT_FIELD": "id", "TARGET_FIELD": "id"}
    ours = bench.tool("distancematrix", output, **layers, **ids, NEAREST_POINTS=5)
    if output == "memory:":
        assert ours.result["OUTPUT"].featureCount() == 5 * count
    else:
        rows, found = table(ours.result["OUTPUT"], "TargetID", most=100)
        inputs, targets = (samples(size, clusters)[0] for size in sizes.values())
        expected = answers.distances(inputs[:20], targets).argsort()[:, :5]
        assert rows == 5 * count and (found == expected.ravel()).all()
    return ours


def tenfold(bench):
    yield Row("5 nearest, 200,000 x 2 million", nearest_five(bench, 0, count=200_000))


def nearest_tables(bench):
    layers = {
        "INPUT": bench.inputs.points(20_000),
        "INPUT_2": bench.inputs.points(200_000),
        "NEIGHBORS": 5,
    }
    name, work = "native:joinbynearest", "5 nearest, 20,000 x 200,000"
    yield from with_clusters(
        work, name, bench.qgis(name, "peer.gpkg", **layers), partial(nearest_five, bench)
    )
    yield Row(
        f"{work}, to memory",
        nearest_five(bench, 0, "memory:"),
        name,
        bench.qgis(name, "memory:", **layers),
    )


def geodesic_summaries(bench, scale=1):
    # The whole would take two cores about two hours.
    count = scale * (100_000 if bench.backend == "gpu" else 100)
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


def geodesic_nearest(bench, count=1_000_000):
    inputs, targets = worldwide(count, 1), worldwide(count, 2)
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
        f"geodesic nearest, {count:,} x {count:,}, arrays",
        ours,
        "k-d tree and pyproj (inexact)",
        bench.peer("D4", peer),
    )


def everyday_clusters(bench):
    for count in (1000, 100_000):
        yield from clusters(bench, count, 5, worst_ratio=1.02)


def clusters(bench, count=1_638_400, number=100, worst_ratio=1):
    given, points = {"INPUT": bench.inputs.points(count), "CLUSTERS": number}, samples(count)[0]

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
        f"{count:,} points, {number} clusters",
    )
    if peer:
        ratio = ours.result["INERTIA"] / inertia(bench.path("peer.gpkg"))
        assert ratio <= worst_ratio, ratio
        work += f"; inertia {ratio:.4f} of the peer's"
    yield Row(work, ours, "native:kmeansclustering", peer)
