"""Every case by its name. Each is given the bench, and yields rows."""

from functools import partial

from . import buffer, distance, idw, overheads, real_shapes, threads, viewshed, writers

USUAL = {
    "R1": real_shapes.roads,
    "R2": real_shapes.buildings,
    "R3": real_shapes.dissolved_roads,
    "R4": real_shapes.roads_in_degrees,
    "R5": real_shapes.maritime_zones,
    "B1": buffer.point_buffers,
    "B1-memory": partial(buffer.point_buffers, output="memory:"),
    "B2": buffer.geodesic_buffers,
    "B3": buffer.line_buffers,
    "B4": buffer.dissolved_buffers,
    "B5": buffer.streamed_circles,
    "I1": idw.small_surface,
    "I2": idw.all_point_surfaces,
    "I3": idw.nearest_surfaces,
    "I4-all": partial(idw.large_surfaces, neighbours=0),
    "I4-nearest": partial(idw.large_surfaces, neighbours=12),
    "I5": idw.geodesic_surfaces,
    "V1": viewshed.single_viewsheds,
    "V2": viewshed.many_viewsheds,
    "V3": viewshed.huge_viewshed,
    "V4": viewshed.visibility_index,
    "D1": distance.summaries,
    "D2": distance.nearest_tables,
    "D3": distance.geodesic_summaries,
    "D4": distance.geodesic_nearest,
    "K1": distance.clusters,
    "K2": distance.everyday_clusters,
    "T": threads.scaling,
    "S1": overheads.loading,
    "S2": overheads.small_jobs,
    "S3": overheads.cluster,
    "S4": overheads.cold_jobs,
    "S5": writers.geopackages,
}
TENFOLD = {
    "B1x10": partial(buffer.point_buffers, count=2_000_000),
    "B2x10": partial(buffer.geodesic_buffers, count=2_000_000),
    "B3x10": partial(buffer.line_buffers, count=200_000),
    "B4x10": partial(buffer.dissolved_buffers, scale=10),
    "B5x10": partial(buffer.streamed_circles, count=14_525_010),
    "I1x10": partial(idw.tenfold, count=20_000, cells=1581),
    "I2x10": partial(idw.tenfold, count=1_000_000, cells=6476),
    "I3x10": partial(idw.tenfold, count=2_000_000, cells=3162, neighbours=12, radius=250),
    "I4-allx10": partial(idw.tenfold, count=20_000_000, cells=12_953),
    "I4-nearestx10": partial(idw.tenfold, count=20_000_000, cells=12_953, neighbours=12),
    "V1x10": partial(viewshed.tenfold, columns=15_799, rows=9765, kind="Float32"),
    "V2x10": partial(viewshed.many_viewsheds, count=10_000),
    "V3x10": partial(viewshed.tenfold, columns=89_053, rows=56_671, kind="Int16"),
    "V4x10": partial(viewshed.visibility_index, side=6325),
    "D1x10": partial(distance.summaries, count=10_000),
    "D2x10": distance.tenfold,
    "D3x10": partial(distance.geodesic_summaries, scale=10),
    "D4x10": partial(distance.geodesic_nearest, count=10_000_000),
    "K1x10": partial(distance.clusters, count=16_384_000),
}
CASES = USUAL | TENFOLD

# For two cores with compiled kernels, and for an H100. A case's rows take its targets in turn.
_TARGETS = {
    "R1": (["4x"], ["6x"]),
    "R2": (["5x", "5x"], ["10x", "10x"]),
    "R3": (["4x", "1x"], ["12x", "1x"]),
    "R4": (["0.667x"], ["0.667x"]),
    "R5": (["5 s"], ["2 s"]),
    "B1": (["4x"], ["4x"]),
    "B1-memory": (["1x"], ["1x"]),
    "B2": (["2.5x"], ["4x"]),
    "B3": (["10x"], ["25x"]),
    "B4": (["3x"], ["8x"]),
    "B5": ([], ["0.4 s"]),
    "I1": (["80x"], ["150x"]),
    "I2": (["50x"], ["30x"]),
    "I3": (["3x"], ["8x"]),
    "I4-all": (["20 s"], ["1.5 s"]),
    "I4-nearest": (["90 s"], ["1.5 s"]),
    "I5": (["0.25x"], ["0.25x"]),
    "V1": (["1x", "", "0.5x"], ["3x"]),
    "V2": (["2x", "2x"], ["60x"]),
    "V3": (["7 s", "512 MB"], ["1.5 s", "512 MB"]),
    "V4": (["25 s"], ["2 s"]),
    "D1": (["300x"], ["300x"]),
    "D2": (["3x", "1x"], ["5x", "1x"]),
    "D3": (["3 s"], ["5 s"]),
    "D4": (["0.8x"], ["10x"]),
    "K1": (["3x"], ["20x"]),
    "S1": (["0.05 s"], ["0.05 s"]),
}
TARGETS = {
    backend: {name: both[side] for name, both in _TARGETS.items()}
    for side, backend in enumerate(("cpu", "gpu"))
} | {"numpy": {}}
