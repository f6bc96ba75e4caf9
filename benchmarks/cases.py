"""Every case by its name. Each is given the bench, and yields rows."""

from functools import partial

from . import buffer, distance, idw, overheads, viewshed

USUAL = {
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
    "V1": viewshed.single_viewsheds,
    "V2": viewshed.many_viewsheds,
    "V3": viewshed.huge_viewshed,
    "V4": viewshed.visibility_index,
    "D1": distance.summaries,
    "D2": distance.nearest_tables,
    "D3": distance.geodesic_summaries,
    "D4": distance.geodesic_nearest,
    "K1": distance.clusters,
    "S1": overheads.loading,
    "S2": overheads.small_jobs,
    "S3": overheads.cluster,
}
TENFOLD = {
    "B1x10": partial(buffer.point_buffers, count=2_000_000),
    "B2x10": partial(buffer.geodesic_buffers, count=2_000_000),
    "B3x10": partial(buffer.line_buffers, count=200_000),
    "B4x10": partial(buffer.dissolved_buffers, scale=10),
    "I1x10": partial(idw.tenfold, count=20_000, cells=1581),
    "I2x10": partial(idw.tenfold, count=1_000_000, cells=6476),
    "I3x10": partial(idw.tenfold, count=2_000_000, cells=3162, neighbours=12, radius=250),
    "V1x10": viewshed.tenfold,
    "V2x10": partial(viewshed.many_viewsheds, count=10_000),
    "D1x10": partial(distance.summaries, count=10_000),
    "D2x10": distance.tenfold,
    "D4x10": partial(distance.geodesic_nearest, count=10_000_000),
    "K1x10": partial(distance.clusters, count=16_384_000),
}
CASES = USUAL | TENFOLD
