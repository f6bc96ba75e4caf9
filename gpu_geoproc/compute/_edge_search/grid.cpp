// The nearest edge to every cell of a tile, on the plane. Neighbouring cells share their
// candidates, so the tree is searched once for a block, whose quarters then thin out that list.
#include "cell_tile.cuh"

#define BLOCK_CELLS 64
#define PATCH_CELLS 8
// With a power of two, all the columns of `Candidates` would fall in one set of the cache.
#define MOST_CANDIDATES 4136

// A list of edges as a structure of arrays, so that the compiler can vectorise its loops.
class Candidates {
   public:
    double ax[MOST_CANDIDATES], ay[MOST_CANDIDATES], bx[MOST_CANDIDATES], by[MOST_CANDIDATES];
    double inverse[MOST_CANDIDATES], target[MOST_CANDIDATES];
    double apart[MOST_CANDIDATES];
    i64 count;

    DEVICE PlanarSurface::Edge edge(int i) const { return {{ax[i], ay[i]}, {bx[i], by[i]}}; }

    // The squared distance to edge i, by exactly the steps of `PlanarSurface::offer`.
    DEVICE double to(int i, double x, double y) const {
        const double dx = bx[i] - ax[i], dy = by[i] - ay[i], px = x - ax[i], py = y - ay[i];
        const double qx = x - bx[i], qy = y - by[i];
        const double along = px * dx + py * dy, across = px * dy - py * dx;
        const double beside = across * across * inverse[i], past = qx * qx + qy * qy;
        const double before = px * px + py * py, ahead = along < dx * dx + dy * dy ? beside : past;
        return along <= 0 ? before : ahead;
    }
};

class TileSearch {
    const IndexedTargets& index;
    const CellTile& tile;
    const PlanarSurface plane = {};

    struct Block {
        i64 row, column, side;
    };

    DEVICE double2 at(double row, double column) const { return tile.centre(row, column); }
    DEVICE double2 corner(Block block, int number) const {
        return at(block.row + number / 2 * (block.side - 1),
                  block.column + number % 2 * (block.side - 1));
    }
    DEVICE double2 centre(Block block) const { return 0.5 * (corner(block, 0) + corner(block, 3)); }
    DEVICE double radius(Block block) const {
        const double2 middle = centre(block);
        return 1.0001 *
               sqrt(max(squared(corner(block, 0) - middle), squared(corner(block, 1) - middle)));
    }

    // Lists the edges that may be nearest to a cell of the block. Returns false if they do not fit.
    DEVICE bool gather(Block block, Candidates& list) const {
        const double2 middle = centre(block);
        const TreeEdges near = {index, middle};
        const double half = radius(block),
                     nearest = nearest_edge(near, middle, tile.limit + half).distance;
        const double reach = plane.reach(min(nearest + half, tile.limit) + half + 2 * tile.tie);
        list.count = 0;
        near(reach, [&](i64 target, const PlanarSurface::Edge& edge, i64) {
            const int i = list.count++;
            const double whole = squared(edge.b - edge.a);
            list.ax[i] = edge.a.x, list.ay[i] = edge.a.y, list.bx[i] = edge.b.x,
            list.by[i] = edge.b.y;
            list.inverse[i] = whole > 0 ? 1 / whole : 0, list.target[i] = target;
            return list.count < MOST_CANDIDATES;
        });
        return list.count < MOST_CANDIDATES;
    }

    // The places that are nearer to one point than to an edge are convex. So an edge that the
    // centre's nearest point beats at all four corners is beaten in the whole block. Returns
    // whether an edge passes through the block.
    DEVICE bool thin_out(Block block, Candidates& __restrict__ given,
                         Candidates& __restrict__ kept) const {
        const double2 middle = centre(block);
        const int count = given.count;
        kept.count = 0;
        if (!count) return false;
        for (int i = 0; i < count; ++i) given.apart[i] = given.to(i, middle.x, middle.y);
        int best = 0;
        double least = INF;
        for (int i = 0; i < count; ++i)
            if (given.apart[i] < least) least = given.apart[i], best = i;
        ShortestLink<double2> link = open_link(INF);
        plane.offer(link, middle, given.edge(best), false);

        const double half = radius(block), in_range = plane.reach(tile.limit + half);
        double x[4], y[4], beaten[4];
        for (int k = 0; k < 4; ++k) {
            const double2 p = corner(block, k);
            const double margin = 2 * tile.tie + 1e-14 * (fabs(p.x) + fabs(p.y));
            const double length = plane.reach(length_of(p - link.to) + margin);
            x[k] = p.x, y[k] = p.y, beaten[k] = length * length;
        }
        for (int i = 0; i < count; ++i) {
            double lead = INF;
#pragma GCC unroll 4
            for (int k = 0; k < 4; ++k) lead = min(lead, given.to(i, x[k], y[k]) - beaten[k]);
            given.apart[i] = max(lead, given.apart[i] - in_range * in_range);
        }
        int next = 0;
        for (int i = 0; i < count; ++i) {
            kept.ax[next] = given.ax[i], kept.ay[next] = given.ay[i];
            kept.bx[next] = given.bx[i], kept.by[next] = given.by[i];
            kept.inverse[next] = given.inverse[i], kept.target[next] = given.target[i];
            next += given.apart[i] <= 0;
        }
        kept.count = next;
        return link.distance <= half + 2 * tile.tie;
    }

    template <class Visit>
    DEVICE void for_each_cell(Block block, Visit visit) const {
        for (i64 row = block.row; row < min(block.row + block.side, tile.rows); ++row)
            for (i64 column = block.column; column < min(block.column + block.side, tile.columns);
                 ++column)
                visit(row, column);
    }

    DEVICE void solve_patch(Block block, const Candidates& list, bool may_be_held) const {
        enum { CELLS = PATCH_CELLS * PATCH_CELLS };
        double x[CELLS], y[CELLS], least[CELLS], bound[CELLS], first[CELLS];
        for (int down = 0, k = 0; down < PATCH_CELLS; ++down)
            for (int across = 0; across < PATCH_CELLS; ++across, ++k) {
                const double2 p = at((double)block.row + down, (double)block.column + across);
                x[k] = p.x, y[k] = p.y, least[k] = first[k] = INF;
            }
        for (int i = 0; i < list.count; ++i)
            for (int k = 0; k < CELLS; ++k) least[k] = min(least[k], list.to(i, x[k], y[k]));
        for (int k = 0; k < CELLS; ++k) {
            const double tied = min(sqrt(least[k]) + tile.tie, tile.limit);
            bound[k] = max(tied * tied, least[k]);
        }
        // Among targets that tie the first wins, and its own distance is the one reported.
        for (int i = 0; i < list.count; ++i) {
            const double target = list.target[i];
            for (int k = 0; k < CELLS; ++k) {
                const double apart = list.to(i, x[k], y[k]);
                const bool wins =
                    (apart <= bound[k]) &
                    ((target < first[k]) | ((target == first[k]) & (apart < least[k])));
                first[k] = wins ? target : first[k], least[k] = wins ? apart : least[k];
            }
        }
        for (int k = 0; k < CELLS; ++k) least[k] = sqrt(least[k]);
        const int rows = min(tile.rows - block.row, (i64)PATCH_CELLS),
                  columns = min(tile.columns - block.column, (i64)PATCH_CELLS);
        for (int down = 0; down < rows; ++down) {
            const i64 start = (block.row + down) * tile.columns + block.column;
            double* __restrict__ distances = tile.distances + start;
            i64* __restrict__ targets = tile.targets + start;
            const double limit = tile.limit;
            for (int across = 0, k = down * PATCH_CELLS; across < columns; ++across, ++k) {
                const bool is_found = (least[k] <= limit) & (first[k] < INF);
                distances[across] = is_found ? least[k] : NOT_A_NUMBER;
                targets[across] = is_found ? first[k] : -1;
            }
        }
        if (!may_be_held && !tile.feet) return;
        for_each_cell(block, [&](i64 row, i64 column) {
            const int k = (row - block.row) * PATCH_CELLS + column - block.column;
            const i64 holder = may_be_held ? holder_of(index, {x[k], y[k]}) : -1;
            tile.write(row, column, least[k], list.count ? (i64)first[k] : -1, holder);
            if (!tile.feet) return;
            ShortestLink<double2> link = open_link(INF);
            for (int i = 0; i < list.count; ++i)
                if (list.target[i] == first[k])
                    plane.offer(link, {x[k], y[k]}, list.edge(i), false);
            if (link.is_found) tile.feet[row * tile.columns + column] = link.to;
        });
    }

   public:
    DEVICE TileSearch(const IndexedTargets& targets, const CellTile& cells)
        : index(targets), tile(cells) {}

    // lists[0] holds the block's candidates if `is_listed`, and the later ones are free.
    void solve(Block block, Candidates* lists, bool is_listed, bool may_be_held) const {
        if (block.row >= tile.rows || block.column >= tile.columns) return;
        is_listed = is_listed || gather(block, lists[0]);
        if (is_listed && !thin_out(block, lists[0], lists[1]) && may_be_held) {
            const i64 holder = holder_of(index, centre(block));
            if (holder >= 0)
                return for_each_cell(
                    block, [&](i64 row, i64 column) { tile.write(row, column, INF, -1, holder); });
            may_be_held = false;
        }
        if (block.side == PATCH_CELLS && is_listed)
            return solve_patch(block, lists[1], may_be_held);
        if (block.side == PATCH_CELLS)
            return for_each_cell(block, [&](i64 row, i64 column) {
                const double2 p = at(row, column);
                solve_cell(tile, row, column, TreeEdges{index, p}, holder_of(index, p));
            });
        const i64 half = block.side / 2;
        for (int k = 0; k < 4; ++k)
            solve({block.row + k / 2 * half, block.column + k % 2 * half, half}, lists + 1,
                  is_listed, may_be_held);
    }
};

// `scratch` holds a list for each size of block, and one more.
KERNEL nearest_on_grid(i64 first, i64, IndexedTargets index, CellTile tile, void* scratch) {
    const i64 across = (tile.columns + BLOCK_CELLS - 1) / BLOCK_CELLS;
    TileSearch(index, tile)
        .solve({first / across * BLOCK_CELLS, first % across * BLOCK_CELLS, BLOCK_CELLS},
               (Candidates*)scratch, false, index.shapes.areas.paths);
}
