// The nearest edge to every cell of a tile, on the ellipsoid. As in grid.cpp, a block of cells
// shares one search of the tree. Its candidates are thinned out by their chords in space, and only
// the one or two that are left for a cell are measured on the surface.
#include "near_edges.cuh"

#define GLOBE_BLOCK 64
#define GLOBE_PATCH 8
#define GLOBE_CANDIDATES 2056
#define LEFT_OPEN (-2)

struct GlobeTile {
    const double* places;   // Each cell's x, y and z, or NaN.
    const double* anchors;  // Its centre on the map of the areas, or null if there are none.
    i64 rows, columns;
    double limit, tie;
    double *distances, *feet;  // `feet` may be null.
    i64* targets;              // LEFT_OPEN marks a cell that must be searched from on its own.
};

// Edges as a structure of arrays, each with the straight chord from its start along its step.
class Chords {
   public:
    double start[3][GLOBE_CANDIDATES], step[3][GLOBE_CANDIDATES], inverse[GLOBE_CANDIDATES];
    double apart[GLOBE_CANDIDATES];
    i64 target[GLOBE_CANDIDATES], edge[GLOBE_CANDIDATES];
    double bulge;  // No edge strays farther than this from its chord.
    i64 count;

    DEVICE double share(int i, double x, double y, double z) const {
        const double along = (x - start[0][i]) * step[0][i] + (y - start[1][i]) * step[1][i] +
                             (z - start[2][i]) * step[2][i];
        return min(max(along * inverse[i], 0.0), 1.0);
    }

    // Returns the squared distance in space to chord i.
    DEVICE double to(int i, double x, double y, double z) const {
        const double t = share(i, x, y, z), dx = x - start[0][i] - t * step[0][i];
        const double dy = y - start[1][i] - t * step[1][i], dz = z - start[2][i] - t * step[2][i];
        return dx * dx + dy * dy + dz * dz;
    }

    DEVICE Point3 foot(int i, Point3 p) const {
        const Point3 from = {start[0][i], start[1][i], start[2][i]};
        return from + share(i, p.x, p.y, p.z) * Point3{step[0][i], step[1][i], step[2][i]};
    }
};

class GlobeSearch {
    typedef EllipsoidSurface::Edge Edge;
    const IndexedTargets& index;
    const GlobeTile& tile;
    const Ellipsoid shape;
    const EllipsoidSurface surface;

    struct Block {
        i64 row, column, side;
    };

    // The cells of a block lie within `radius` of its middle, and within `sag` of the hull of its
    // corners. Both are NaN if a cell has no place.
    struct Spread {
        Point3 middle, corners[4];
        double radius, sag;
    };

    template <class Visit>
    DEVICE void for_each_cell(Block block, Visit visit) const {
        for (i64 row = block.row; row < min(block.row + block.side, tile.rows); ++row)
            for (i64 column = block.column; column < min(block.column + block.side, tile.columns);
                 ++column)
                visit(row * tile.columns + column);
    }

    DEVICE Point3 place(i64 cell) const { return surface.point(tile.places + 3 * cell); }

    DEVICE i64 middle_cell(Block block) const {
        return (block.row + min(block.side, tile.rows - block.row) / 2) * tile.columns +
               block.column + min(block.side, tile.columns - block.column) / 2;
    }

    DEVICE Spread spread_of(Block block) const {
        const i64 down = min(block.side, tile.rows - block.row) - 1;
        const i64 across = min(block.side, tile.columns - block.column) - 1;
        const i64 first = block.row * tile.columns + block.column;
        Spread found = {place(middle_cell(block))};
        for (int k = 0; k < 4; ++k)
            found.corners[k] = place(first + k / 2 * down * tile.columns + k % 2 * across);
        const Point3* const corners = found.corners;
        double sag = 0, sum = 0, radius = 0;
        for (i64 row = 0; row <= down; ++row) {
            const double share = down ? (double)row / down : 0;
            const Point3 left = corners[0] + share * (corners[2] - corners[0]);
            const Point3 right = corners[1] + share * (corners[3] - corners[1]);
            const Point3 step = (across ? 1.0 / across : 0) * (right - left);
            for (i64 column = 0; column <= across; ++column) {
                const Point3 p = place(first + row * tile.columns + column);
                const double off = squared(p - left - (double)column * step);
                sag = max(sag, off), sum += off;
            }
        }
        for (int k = 0; k < 4; ++k) radius = max(radius, squared(corners[k] - found.middle));
        found.sag = isnan(sum) ? sum : sqrt(sag), found.radius = sqrt(radius) + found.sag;
        return found;
    }

    // Returns by how much a chord may be longer than this one, and its arc still tie or be shorter.
    // The surface's curvature differs with direction, and edges touch from a few millimetres off.
    DEVICE double slack(double chord) const {
        const double arc = chord / shape.a;
        return chord * arc * arc * shape.f / 3 + 4 * TOUCHING_METRES + 2 * tile.tie;
    }

    static DEVICE Extent<3> box_of(Point3 p) { return {{p.x, p.y, p.z}, {p.x, p.y, p.z}}; }

    DEVICE Edge edge(i64 target, i64 number) const {
        return EdgeTree<EllipsoidSurface>(index.shapes.trees, target).edge(number);
    }

    // Lists the edges that may be nearest to a cell of the block. Returns false if they do not fit,
    // or may be so far away that chords no longer rank them.
    DEVICE bool gather(const Spread& block, Chords& list) const {
        const Point3 p = block.middle;
        const double in_range = surface.reach(tile.limit) + block.radius;
        const double farthest = 0.9 * NEAR_SHARE_OF_RADIUS * shape.a;
        double reach = min(in_range, farthest);
        list.count = 0, list.bulge = 0;
        const auto add = [&](i64 target, const Edge& own, i64 number) {
            const Point3 step = own.b - own.a;
            const int i = list.count;
            list.start[0][i] = own.a.x, list.start[1][i] = own.a.y, list.start[2][i] = own.a.z;
            list.step[0][i] = step.x, list.step[1][i] = step.y, list.step[2][i] = step.z;
            list.inverse[i] = squared(step) > 0 ? 1 / squared(step) : 0;
            list.target[i] = target, list.edge[i] = number;
            const double bulge = sqrt(squared(own.bulge)), apart = sqrt(list.to(i, p.x, p.y, p.z));
            if (apart - bulge > reach) return true;
            const double enough = apart + bulge + 2 * block.radius;
            reach = min(reach, enough + slack(enough));
            list.bulge = max(list.bulge, bulge);
            return ++list.count < GLOBE_CANDIDATES;
        };
        for_each_near_edge<EllipsoidSurface>(index, box_of(p), reach, add);
        return list.count < GLOBE_CANDIDATES && reach < farthest && block.radius < farthest / 10;
    }

    // The places that are nearer to one point than to a chord are convex. So a chord that the
    // middle's nearest point beats at all four corners is beaten in the whole block. Returns
    // whether an edge may pass through the block.
    DEVICE bool thin_out(const Spread& block, Chords& __restrict__ given,
                         Chords& __restrict__ kept) const {
        const Point3 p = block.middle;
        const int count = given.count;
        kept.count = 0, kept.bulge = given.bulge;
        if (!count) return false;
        for (int i = 0; i < count; ++i) given.apart[i] = given.to(i, p.x, p.y, p.z);
        int best = 0;
        for (int i = 1; i < count; ++i) best = given.apart[i] < given.apart[best] ? i : best;
        const double nearest = sqrt(given.apart[best]);
        const double margin =
            2 * (block.sag + given.bulge) + slack(nearest + block.radius + given.bulge);
        const Point3 foot = given.foot(best, p), *const corners = block.corners;
        double beaten[4];
        for (int k = 0; k < 4; ++k) {
            const double length = sqrt(squared(corners[k] - foot)) + margin;
            beaten[k] = length * length;
        }
        for (int i = 0; i < count; ++i) {
            double lead = INF;
#pragma GCC unroll 4
            for (int k = 0; k < 4; ++k)
                lead = min(lead, given.to(i, corners[k].x, corners[k].y, corners[k].z) - beaten[k]);
            given.apart[i] = lead;
        }
        for (int i = 0; i < count; ++i) {
            if (given.apart[i] > 0) continue;
            const int next = kept.count++;
            for (int axis = 0; axis < 3; ++axis)
                kept.start[axis][next] = given.start[axis][i],
                kept.step[axis][next] = given.step[axis][i];
            kept.inverse[next] = given.inverse[i];
            kept.target[next] = given.target[i], kept.edge[next] = given.edge[i];
        }
        return nearest <= block.radius + margin;
    }

    // Returns the first area that holds a cell, or -1.
    DEVICE i64 holder_of(i64 cell) const {
        const double2 anchor = PlanarSurface::point(tile.anchors + 2 * cell);
        return first_holder(index, box_of(place(cell)), anchor, surface.reach(0));
    }

    DEVICE void write(i64 cell, i64 target, double distance, Point3 foot) const {
        tile.targets[cell] = target, tile.distances[cell] = target < 0 ? NOT_A_NUMBER : distance;
        if (tile.feet) surface.store(foot, tile.feet + 3 * cell);
    }

    // Measures from a cell to an edge, and keeps the target as `keep_nearest` would.
    DEVICE void offer(Point3 p, i64 target, Edge own, i64& kept, ShortestLink<Point3>& best) const {
        // Most cells lie beyond an end of their edge, and the end is quicker to measure to.
        for (int end = 0; end < 2; ++end) {
            const Point3 vertex = end ? own.b : own.a, away = (end ? -1 : 1) * (p - vertex);
            if (squared(away) > 1 && dot(away, own.tangent(0)) <= 0 &&
                dot(away, own.tangent(1)) <= 0)
                own = surface.edge(vertex);
        }
        // Roads meet at their ends, so the same vertex comes again and again.
        if (kept >= 0 && own.a == own.b && own.a == best.to && best.distance > 0)
            return void(kept = min(kept, target));
        if (target == kept) return surface.offer(best, p, own, false);
        const double bound = kept < 0 ? tile.limit : min(tile.limit, best.distance + tile.tie);
        ShortestLink<Point3> link = {bound, surface.reach(bound)};
        surface.offer(link, p, own, false);
        if (link.is_found &&
            (kept < 0 || target < kept || link.distance < best.distance - tile.tie))
            kept = target, best = link;
    }

    DEVICE void solve_patch(Block block, const Chords& list, bool may_be_held) const {
        enum { CELLS = GLOBE_PATCH * GLOBE_PATCH };
        double x[CELLS], y[CELLS], z[CELLS], bounds[CELLS], apart[CELLS];
        i64 cells[CELLS], kept[CELLS];
        ShortestLink<Point3> links[CELLS];
        int count = 0;
        for_each_cell(block, [&](i64 cell) {
            const Point3 p = place(cell);
            x[count] = p.x, y[count] = p.y, z[count] = p.z;
            bounds[count] = INF, kept[count] = -1, cells[count++] = cell;
        });
        for (int i = 0; i < list.count; ++i)
            for (int k = 0; k < count; ++k)
                bounds[k] = min(bounds[k], list.to(i, x[k], y[k], z[k]));
        for (int k = 0; k < count; ++k) {
            const double chord = sqrt(bounds[k]) + list.bulge;
            const double bound = chord + list.bulge + slack(chord);
            bounds[k] = bound * bound;
        }
        for (int i = 0; i < list.count; ++i) {
            for (int k = 0; k < count; ++k) apart[k] = list.to(i, x[k], y[k], z[k]);
            const Edge own = edge(list.target[i], list.edge[i]);
            for (int k = 0; k < count; ++k)
                if (apart[k] <= bounds[k])
                    offer({x[k], y[k], z[k]}, list.target[i], own, kept[k], links[k]);
        }
        for (int k = 0; k < count; ++k) {
            const i64 holder = may_be_held ? holder_of(cells[k]) : -1;
            const bool is_tied = kept[k] >= 0 && kept[k] < holder && links[k].distance <= tile.tie;
            if (holder >= 0 && !is_tied)
                write(cells[k], holder, 0, place(cells[k]));
            else
                write(cells[k], kept[k], links[k].distance, links[k].to);
        }
    }

   public:
    DEVICE GlobeSearch(Ellipsoid ellipsoid, const IndexedTargets& targets, const GlobeTile& cells)
        : index(targets),
          tile(cells),
          shape(ellipsoid),
          surface(ellipsoid, targets.shapes.trees.edge_starts) {}

    // lists[0] holds the block's candidates if `is_listed`, and the later ones are free.
    void solve(Block block, Chords* lists, bool is_listed, bool may_be_held) const {
        if (block.row >= tile.rows || block.column >= tile.columns) return;
        const Spread spread = spread_of(block);
        is_listed = is_listed || (!isnan(spread.sag) && gather(spread, lists[0]));
        if (is_listed && !thin_out(spread, lists[0], lists[1]) && may_be_held) {
            if (const i64 holder = holder_of(middle_cell(block)); holder >= 0)
                return for_each_cell(block, [&](i64 cell) { write(cell, holder, 0, place(cell)); });
            may_be_held = false;
        }
        if (block.side == GLOBE_PATCH && is_listed)
            return solve_patch(block, lists[1], may_be_held);
        if (block.side == GLOBE_PATCH)
            return for_each_cell(block, [&](i64 cell) { write(cell, LEFT_OPEN, 0, {}); });
        const i64 half = block.side / 2;
        for (int k = 0; k < 4; ++k)
            solve({block.row + k / 2 * half, block.column + k % 2 * half, half}, lists + 1,
                  is_listed, may_be_held);
    }
};

// `scratch` holds a list for each size of block, and one more.
KERNEL nearest_on_globe(i64 first, i64, Ellipsoid ellipsoid, IndexedTargets index, GlobeTile tile,
                        void* scratch) {
    const i64 across = (tile.columns + GLOBE_BLOCK - 1) / GLOBE_BLOCK;
    GlobeSearch(ellipsoid, index, tile)
        .solve({first / across * GLOBE_BLOCK, first % across * GLOBE_BLOCK, GLOBE_BLOCK},
               (Chords*)scratch, false, tile.anchors);
}
