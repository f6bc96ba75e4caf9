// A window of a planar grid, with room for what is nearest to each cell.
#include "near_edges.cuh"

struct CellTile {
    double x0, y0, x_by_column, y_by_column, x_by_row, y_by_row;
    i64 top, left, rows, columns;
    double limit, tie;
    double* distances;
    i64* targets;
    double2* feet;  // The nearest place on each target, or null if that is not wanted.

    DEVICE double2 centre(double row, double column) const {
        const double across = left + column + 0.5, down = top + row + 0.5;
        // Rounded as NumPy rounds, so that a point on a cell's centre is at the distance 0.
        return {x0 + __dmul_rn(across, x_by_column) + __dmul_rn(down, x_by_row),
                y0 + __dmul_rn(down, y_by_row) + __dmul_rn(across, y_by_column)};
    }

    // Stores a cell's nearest target, unless the area that holds the cell comes before that.
    DEVICE void write(i64 row, i64 column, double distance, i64 target, i64 holder) const {
        if (holder >= 0 && !(distance <= min(tie, limit) && target < holder))
            distance = 0, target = holder;
        const bool is_found = distance <= limit && distance < INF;
        distances[row * columns + column] = is_found ? distance : NOT_A_NUMBER;
        targets[row * columns + column] = is_found ? target : -1;
    }
};

// The edges near a point, as the tree gives them. See `for_each_near_edge`.
class TreeEdges {
   public:
    const IndexedTargets& index;
    double2 point;

    template <class Visit>
    DEVICE void operator()(const double& reach, Visit visit) const {
        for_each_near_edge<PlanarSurface>(index, Extent<2>{{point.x, point.y}, {point.x, point.y}},
                                          reach, visit);
    }
};

// The first area that holds the point, or -1.
DEVICE i64 holder_of(const IndexedTargets& index, double2 p) {
    return first_holder(index, Extent<2>{{p.x, p.y}, {p.x, p.y}}, p, 0);
}

DEVICE ShortestLink<double2> open_link(double limit) {
    return {limit, PlanarSurface().reach(limit)};
}

DEVICE ShortestLink<double2> nearest_edge(const TreeEdges& near, double2 p, double limit) {
    ShortestLink<double2> link = open_link(limit);
    near(link.reach, [&](i64, const PlanarSurface::Edge& edge, i64) {
        return PlanarSurface().offer(link, p, edge, false), true;
    });
    return link;
}

// Finds and stores what is nearest to one cell. Among targets that tie the first wins, and its own
// distance is the one reported.
template <class Edges>
DEVICE void solve_cell(const CellTile& tile, i64 row, i64 column, const Edges& near, i64 holder) {
    const PlanarSurface plane = {};
    const double2 p = tile.centre(row, column);
    ShortestLink<double2> chosen = open_link(tile.limit);
    double reach = plane.reach(tile.limit);
    i64 first = -1;
    bool has_rival = false;
    near(reach, [&](i64 target, const PlanarSurface::Edge& edge, i64) {
        has_rival |= first >= 0 && target != first, first = target;
        plane.offer(chosen, p, edge, false);
        return reach = min(reach, chosen.reach + 2 * tile.tie), true;
    });
    if (chosen.is_found && has_rival) {
        const double bound = min(chosen.distance + tile.tie, tile.limit);
        first = -1;
        near(plane.reach(bound), [&](i64 target, const PlanarSurface::Edge& edge, i64) {
            if (first >= 0 && target > first) return true;
            ShortestLink<double2> link = target == first ? chosen : open_link(bound);
            plane.offer(link, p, edge, false);
            if (link.is_found) first = target, chosen = link;
            return true;
        });
    }
    if (tile.feet && chosen.is_found) tile.feet[row * tile.columns + column] = chosen.to;
    tile.write(row, column, chosen.is_found ? chosen.distance : INF, first, holder);
}
