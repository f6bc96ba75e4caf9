// The nearest edge to every cell of a planar tile. One thread takes one cell, and a warp 4 rows of
// 8, which walk much the same part of the tree.
#include "cell_tile.cuh"
#include "nearest.cuh"

KERNEL nearest_to_cells(i64 first, i64 last, IndexedTargets index, CellTile tile) {
    const i64 i = first + thread_index(), across = (tile.columns + 7) / 8;
    const i64 row = i / 32 / across * 4 + i % 32 / 8, column = i / 32 % across * 8 + i % 8;
    if (i >= last || row >= tile.rows || column >= tile.columns) return;
    const double2 centre = tile.centre(row, column);
    const double place[] = {centre.x, centre.y};
    IndexedShapes alone = {};
    alone.trees.edges = alone.anchors = alone.anchor_places = place;

    i64 target;
    double distance, ends[4] = {};
    const PlanarSurface plane = {};
    keep_nearest(ShapeQuery<PlanarSurface>(plane, index, alone, 0), tile.limit, -1, tile.tie,
                 {&target, &distance, ends}, 0, 1);
    const i64 at = row * tile.columns + column;
    tile.targets[at] = target;
    tile.distances[at] = target < 0 ? NOT_A_NUMBER : distance;
    if (tile.feet) tile.feet[at] = {ends[2], ends[3]};
}
