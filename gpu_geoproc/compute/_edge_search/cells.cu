// The nearest edge to every cell of a planar tile, on a GPU. The tree is searched once for a patch
// of cells. Each cell then rules out most of its patch's edges in float32, and measures the others.
#include "cell_tile.cuh"
#include "rough_edges.cuh"

#define PATCH_SIDE 8
#define PATCH_EDGES 128
#define NOT_LISTED (-1)
#define EACH_CELL_ASKS (-2)
#define FARTHEST_RADII 1e5  // From farther away, float32 could not tell a patch's edges apart.

// An edge as a patch sees it, from its centre and in its radii. `before` and `after` are the edge's
// lengths on either side of the place that is nearest to that centre.
class PatchEdge {
   public:
    float2 foot, way;
    float before, after;
    int target, number;

    // With u = 2^-24, this is off by under 8 u (1 + the foot's distance).
    DEVICE float distance_from(float2 p) const {
        const float x = p.x - foot.x, y = p.y - foot.y;
        const float along = min(max(x * way.x + y * way.y, -before), after);
        const float east = x - along * way.x, north = y - along * way.y;
        return sqrt(east * east + north * north);
    }
};

class CellPatch {
   public:
    double2 centre;
    double per_radius;
    double margin;  // No edge that is rougher by more than this can be a cell's nearest, or tie.
    i64 count;      // This is NOT_LISTED if the edges do not fit.
    i64 holder;     // The area that holds all its cells, or -1, or EACH_CELL_ASKS.
};

static_assert(sizeof(CellPatch) == 48 && sizeof(PatchEdge) == 32, "See launchers.py.");

DEVICE PatchEdge seen_from(const CellPatch& patch, const PlanarSurface::Edge& edge, double2 foot,
                           i64 target, i64 number) {
    const auto rough = [&](double2 step) -> float2 {
        return {(float)(step.x * patch.per_radius), (float)(step.y * patch.per_radius)};
    };
    const auto length = [&](double2 step) {
        const float2 scaled = rough(step);
        return sqrt(scaled.x * scaled.x + scaled.y * scaled.y);
    };
    const double2 step = edge.b - edge.a;
    const double inverse = squared(step) > 0 ? rsqrt(squared(step)) : 0.0;
    const float2 way = {(float)(step.x * inverse), (float)(step.y * inverse)};
    return {rough(foot - patch.centre), way,         length(foot - edge.a),
            length(edge.b - foot),      (int)target, (int)number};
}

// Lists the edges that may be nearest to a cell of each patch. `edges` has a row for each.
KERNEL list_patch_edges(i64 first, i64 last, IndexedTargets index, RoughTargets rough,
                        CellTile tile, void* patches, void* edges) {
    const i64 i = first + thread_index(), across = (tile.columns + PATCH_SIDE - 1) / PATCH_SIDE;
    if (i >= last) return;
    const double row = i / across * PATCH_SIDE, column = i % across * PATCH_SIDE,
                 side = PATCH_SIDE - 1;
    const double2 centre = tile.centre(row + side / 2, column + side / 2);
    const double radius = 1.0001 * sqrt(max(squared(tile.centre(row, column) - centre),
                                            squared(tile.centre(row, column + side) - centre)));
    const PlanarSurface plane = {};
    const RoughEdges near(index, rough, centre);
    const double farthest = FARTHEST_RADII * radius;
    float most = (float)(min(tile.limit + radius, farthest) * rough.scale), least = most;
    near(most, [&](i64, i64, RoughDistance distance) {
        return least = min(least, distance.least), most = min(most, distance.most);
    });
    const double nearest = most / rough.scale;
    const double reach = plane.reach(min(nearest + radius, tile.limit) + radius + 2 * tile.tie);

    CellPatch patch = {centre, 1 / radius, 0, 0, -1};
    if (index.shapes.areas.paths) {
        const bool is_clear = least > (radius + 2 * tile.tie) * rough.scale;
        patch.holder = is_clear ? holder_of(index, centre) : EACH_CELL_ASKS;
    }
    PatchEdge* const listed = (PatchEdge*)edges + i * PATCH_EDGES;
    const float rough_reach = (float)(reach * rough.scale);
    int found = reach < farthest ? 0 : NOT_LISTED;
    if (found == 0 && patch.holder < 0)
        near(rough_reach, [&](i64 target, i64 number, RoughDistance) {
            if (found == PATCH_EDGES) return found = NOT_LISTED, -1.f;
            listed[found].target = (int)target, listed[found++].number = (int)number;
            return rough_reach;
        });
    // Edges are measured after the walk, where the threads of a warp are in step.
    double largest = fabs(centre.x) + fabs(centre.y);
    for (int k = 0; k < found; ++k) {
        const int target = listed[k].target, number = listed[k].number;
        const auto edge = EdgeTree<PlanarSurface>(index.shapes.trees, target).edge(number);
        ShortestLink<double2> link = {reach, plane.reach(reach)};
        plane.offer(link, centre, edge, false);
        if (!link.is_found) continue;
        listed[patch.count++] = seen_from(patch, edge, link.to, target, number);
        largest = max(largest, fabs(edge.a.x) + fabs(edge.a.y));
    }
    if (found == NOT_LISTED) patch.count = NOT_LISTED;
    // The last term covers the float64 rounding of the cells' centres, and of the exact distances.
    patch.margin = 2e-6 + (2e-6 * reach + 2 * tile.tie + 1e-14 * largest) * patch.per_radius;
    ((CellPatch*)patches)[i] = patch;
}

// The edges of a patch that a cell could not rule out, for `solve_cell`.
class SurvivingEdges {
   public:
    const IndexedTargets& index;
    const PatchEdge* listed;
    int count;
    float2 cell;
    float bound;

    // Each thread first finds its next edge, so that a warp's threads measure theirs together.
    template <class Visit>
    DEVICE void operator()(const double&, Visit visit) const {
        for (int k = 0;; ++k) {
            while (k < count && listed[k].distance_from(cell) > bound) ++k;
            if (k == count) return;
            const PatchEdge& found = listed[k];
            visit(found.target,
                  EdgeTree<PlanarSurface>(index.shapes.trees, found.target).edge(found.number),
                  found.number);
        }
    }
};

// One thread takes one cell, and a warp 4 rows of 8, which lie in one patch.
KERNEL nearest_to_cells(i64 first, i64 last, IndexedTargets index, CellTile tile,
                        const void* patches, const void* edges) {
    const i64 i = first + thread_index(), across = (tile.columns + PATCH_SIDE - 1) / PATCH_SIDE;
    const i64 row = i / 32 / across * 4 + i % 32 / 8, column = i / 32 % across * 8 + i % 8;
    if (i >= last || row >= tile.rows || column >= tile.columns) return;
    const i64 number = row / PATCH_SIDE * across + column / PATCH_SIDE;
    const CellPatch patch = ((const CellPatch*)patches)[number];
    const double2 p = tile.centre(row, column);
    if (patch.holder >= 0) return tile.write(row, column, INF, -1, patch.holder);
    const i64 holder = patch.holder == EACH_CELL_ASKS ? holder_of(index, p) : -1;
    if (patch.count == NOT_LISTED)
        return solve_cell(tile, row, column, TreeEdges{index, p}, holder);

    const PatchEdge* listed = (const PatchEdge*)edges + number * PATCH_EDGES;
    const float2 rough = {(float)((p.x - patch.centre.x) * patch.per_radius),
                          (float)((p.y - patch.centre.y) * patch.per_radius)};
    const int count = (int)patch.count;
    float bound = 2 * FARTHEST_RADII;
    for (int k = 0; k < count; ++k) bound = min(bound, listed[k].distance_from(rough));
    bound += (float)patch.margin;
    solve_cell(tile, row, column, SurvivingEdges{index, listed, count, rough, bound}, holder);
}
