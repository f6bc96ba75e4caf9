// The heat map on a GPU. Each cell gathers the discs that reach it, so no sum is atomic.
#include "rough_heat.cuh"

// Adds a whole run without a branch, as `RoughHeat` does.
template <int SHAPE>
DEVICE double add_planar_run(const Discs& discs, i64 start, const Place& cell, double sum) {
#pragma unroll 8
    for (int k = 0; k < WARP; ++k) {
        const Place& point = discs.tree.places[start + k];
        const double2 size = discs.sizes[start + k];
        const double dx = cell.x - point.x, dy = cell.y - point.y;
        const double rest = 1 - (dx * dx + dy * dy) * size.y;
        const double value = size.x * kernel_at(SHAPE, discs.decay, rest) + NOT_UNREACHED;
        sum += rest >= 0 ? value : UNREACHED;
    }
    return sum;
}

DEVICE double add_disc(const Discs& discs, i64 item, const Place& cell, double sum) {
    const double2 size = discs.sizes[item];
    double rest =
        1 - squared_distance(discs.metric, discs.arcs, cell, discs.tree.places[item]) * size.y;
    if (discs.metric.kind == GEODESIC && fabs(rest) < RIM) rest = discs.exact_rest(cell, item);
    return rest >= 0 ? sum + (size.x * kernel_at(discs.shape, discs.decay, rest) + NOT_UNREACHED)
                     : sum;
}

DEVICE double add_near(const Discs& discs, i64 start, unsigned near, const Place& cell,
                       double sum) {
    for (; near; near &= near - 1) sum = add_disc(discs, start + __ffs(near) - 1, cell, sum);
    return sum;
}

DEVICE double add_exactly(const Discs& discs, const Box& cells, const Place& cell, double sum) {
    discs.over<WARP>(cells, [&](i64 start) {
        const i64 own = start + lane();
        const unsigned near =
            __ballot_sync(WHOLE_WARP, own < discs.tree.count && discs.may_reach(own, cells));
        if (discs.metric.kind == PLANAR && is_mostly_near(discs, start, near))
            sum = WITH_SHAPE(discs.shape, add_planar_run, discs, start, cell, sum);
        else
            sum = add_near(discs, start, near, cell, sum);
    });
    return sum;
}

// Adds the discs to `sum` in float32, and returns whether the result is accurate.
DEVICE bool add_roughly(const Discs& discs, const Box& cells, const Place& cell, double& sum) {
    const Tree& tree = discs.tree;
    const SplitBox block = tree.frame.split(cells.low, cells.high);
    const float reach =
        (float)(sqrt(discs.squared_reach) * tree.frame.scale) * (1 + 2 * ROUGH_SHARE);
    const auto gap = [&](unsigned node) {
        return rough_square_between(block, tree.split_boxes[node]);
    };
    RoughHeat heat(discs, cell);
    discs.in_runs<WARP>(gap, reach * reach, [&](i64 start) {
        const i64 own = start + lane();
        const SplitPlace point = tree.split_places[min(own, tree.count - 1)];
        const bool may_reach = rough_square_between(block, {point, point}) <= reach * reach;
        const unsigned near = __ballot_sync(WHOLE_WARP, own < tree.count && may_reach);
        if (near && !WITH_SHAPE(discs.shape, heat.add, start, near))
            sum = add_near(discs, start, near, cell, sum);
    });
    sum += heat.total();
    return heat.is_accurate();
}

// Adds the discs, with a thread for each cell. A warp takes a block of cells `width` across and
// walks the tree as one, so that its threads read the same points at the same time.
KERNEL add_discs(i64 first, i64 last, Scatter scatter, Discs discs, Lattice located, i64 rows,
                 i64 columns, i64 width, i64 is_first, double* __restrict__ sums) {
    if (first + thread_index() / WARP >= last) return;
    const i64 block = scatter.item(first + thread_index() / WARP);
    const i64 across = (columns + width - 1) / width;
    const i64 row = block / across * (WARP / width) + lane() / width;
    const i64 column = block % across * width + lane() % width;
    const i64 r = min(row, rows - 1), c = min(column, columns - 1);
    const double x = located.x.at(0, r, c), y = located.y.at(0, r, c);
    const bool is_off_earth = isnan(x + y);
    const Place cell = make_place(discs.metric, is_off_earth ? 0.0 : x, is_off_earth ? 0.0 : y);
    const double place[] = {cell.x, cell.y, cell.z};
    Box cells;
    for (int axis = 0; axis < 3; ++axis) {
        cells.low[axis] = -warp_max(is_off_earth ? -INF : -place[axis]);
        cells.high[axis] = warp_max(is_off_earth ? -INF : place[axis]);
    }

    const double before = is_first ? UNREACHED : sums[r * columns + c];
    double sum = before;
    const bool is_done =
        discs.rough_sizes && (add_roughly(discs, cells, cell, sum) || is_off_earth);
    if (__ballot_sync(WHOLE_WARP, !is_done)) {
        const double exact = add_exactly(discs, cells, cell, before);
        if (!is_done) sum = exact;
    }
    if (row < rows && column < columns)
        sums[row * columns + column] = is_off_earth ? UNREACHED : sum;
}
