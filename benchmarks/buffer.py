"""Buffer cases. Each checks its result against an independent answer."""

import numpy as np
import shapely

from gpu_geoproc.compute import buffer
from gpu_geoproc.compute.geodesy import WGS84
from tests.support import answers

from .harness import Row
from .inputs import SOUTH, WEST, samples, table, worldwide


def point_buffers(bench, count=200_000, output="buffers.gpkg"):
    given = {"DISTANCE": 50, "SEGMENTS": 8}
    ours = bench.tool("buffer", output, INPUT=bench.inputs.points(count), **given)
    if output == "memory:":
        assert ours.result["OUTPUT"].featureCount() == count
    else:
        rows, shapes = table(ours.result["OUTPUT"], "geom", most=100)
        expected = shapely.buffer(shapely.points(samples(count)[0][:100]), 50, quad_segs=8)
        assert rows == count and shapely.hausdorff_distance(shapes, expected).max() < 1e-8
    peer = bench.qgis("native:buffer", output, INPUT=bench.inputs.points(count), **given)
    work = f"{count:,} points, 50 m" + ", to memory" * (output == "memory:")
    yield Row(work, ours, "native:buffer", peer)


def geodesic_buffers(bench, count=200_000):
    points = bench.inputs.lonlat_points(count)
    ours = bench.tool("buffer", "buffers.gpkg", INPUT=points, DISTANCE=100e3, SEGMENTS=8)
    rows, shapes = table(ours.result["OUTPUT"], "geom", most=20)
    for shape, centre in zip(shapes, table(points, "geom", most=20)[1], strict=True):
        radii = answers.distances(centre.coords, shapely.get_coordinates(shape), "geodesic")
        assert rows == count and np.abs(radii - 100e3).max() < 1e-3
    given = {"INPUT": bench.inputs.points(count), "DISTANCE": 50, "SEGMENTS": 8}
    peer = bench.qgis("native:buffer", "buffers.gpkg", **given)
    yield Row(f"{count:,} points, geodesic, 100 km", ours, "native:buffer on B1", peer)


def line_buffers(bench, count=20_000):
    given = {"INPUT": bench.inputs.lines(count, 30), "DISTANCE": 30}
    ours = bench.tool("buffer", "buffers.gpkg", **given)
    (rows, shapes), (_, lines) = (
        table(path, "geom", most=100) for path in (ours.result["OUTPUT"], given["INPUT"])
    )
    assert rows == count
    answers.assert_same_areas(shapes, shapely.buffer(lines, 30, quad_segs=5))
    yield Row(
        f"{count:,} lines of 30 vertices",
        ours,
        "native:buffer",
        bench.qgis("native:buffer", "peer.gpkg", **given),
    )


def dissolved_buffers(bench, scale=1):
    """Shrink the radius with the scale, so that the circles overlap as much."""
    count, radius = 20_000 * scale, 100 / scale**0.5
    given = {"INPUT": bench.inputs.points(count), "DISTANCE": radius, "DISSOLVE": True}
    ours = bench.tool("buffer", "buffers.gpkg", **given)
    corner, points = (
        shapely.box(WEST, SOUTH, WEST + 9000, SOUTH + 9000),
        shapely.points(samples(count)[0]),
    )
    near = shapely.buffer(points[shapely.dwithin(points, corner, radius)], radius, quad_segs=5)
    found, expected = table(ours.result["OUTPUT"], "geom")[1][0], shapely.union_all(near)
    assert abs((found & corner).area / (expected & corner).area - 1) < 1e-9
    peer = bench.qgis("native:buffer", "peer.gpkg", **given)
    yield Row(f"{count:,} points, dissolved", ours, "native:buffer", peer)


def streamed_circles(bench, count=1_452_501):
    points = worldwide(count, 0)

    def stream(job):
        blocks = buffer.iter_circles(points, 100e3, 90, ellipsoid=WGS84, job=job)
        return [(rows.stop - 1, rings[-1].copy()) for rows, rings in blocks]

    ours = bench.arrays(stream)
    assert ours.result[-1][0] == len(points) - 1
    for row, ring in ours.result[::10]:
        assert (
            np.abs(answers.distances(points[row : row + 1], ring, "geodesic") - 100e3).max() < 1e-3
        )
    yield Row(f"{count:,} geodesic circles of 360 vertices, arrays", ours)
