// The heat map on a CPU, with a cell in each lane of a vector. On the Earth it serves only radii
// within which `squared_short_arc` holds, and kernels.cu serves the rest.
#include "../../runtime/native/simd.h"
#include "discs.cuh"

#define BLOCK_SIDE 16

// The cells of a block. On the plane x[0] has the x of its columns, and y[0] the y of its rows.
struct CellBlock {
    static constexpr int BATCH = 64;

    Place places[BLOCK_SIDE][BLOCK_SIDE];
    double x[BLOCK_SIDE][BLOCK_SIDE], y[BLOCK_SIDE][BLOCK_SIDE], z[BLOCK_SIDE][BLOCK_SIDE];
    double sums[BLOCK_SIDE][BLOCK_SIDE];

    // A column of vectors stays in registers while a batch of points is added to it.
    template <int SHAPE, bool MAY_ADD_ZERO>
    void add_planar(const Discs& discs, const i64* items, int count) {
        constexpr int ROWS = 8;
        double down[BATCH][BLOCK_SIDE];
        for (int k = 0; k < count; ++k)
            for (int row = 0; row < BLOCK_SIDE; row += LANES<double>) {
                const Doubles dy = load(y[0] + row) - discs.tree.places[items[k]].y;
                store(down[k] + row, dy * dy * discs.sizes[items[k]].y);
            }
        for (int top = 0; top < BLOCK_SIDE; top += ROWS)
            for (int left = 0; left < BLOCK_SIDE; left += LANES<double>) {
                Doubles totals[ROWS];
                for (int row = 0; row < ROWS; ++row) totals[row] = load(sums[top + row] + left);
                for (int k = 0; k < count; ++k) {
                    const double2 size = discs.sizes[items[k]];
                    const Doubles dx = load(x[0] + left) - discs.tree.places[items[k]].x;
                    const Doubles across = fused(dx * dx, splat(-size.y), splat(1.0));
#pragma GCC unroll 8
                    for (int row = 0; row < ROWS; ++row)
                        add<SHAPE, MAY_ADD_ZERO>(totals[row], across - down[k][top + row], size.x,
                                                 discs.decay);
                }
                for (int row = 0; row < ROWS; ++row) store(sums[top + row] + left, totals[row]);
            }
    }

    template <int SHAPE>
    void add_on_earth(const Discs& discs, const i64* items, int count) {
        const double a = discs.metric.surface.a, f = discs.metric.surface.f;
        for (int row = 0; row < BLOCK_SIDE; ++row)
            for (int left = 0; left < BLOCK_SIDE; left += LANES<double>) {
                Doubles total = load(sums[row] + left);
                for (int k = 0; k < count; ++k) {
                    const Place& point = discs.tree.places[items[k]];
                    const double2 size = discs.sizes[items[k]];
                    const Doubles dx = load(x[row] + left) - point.x,
                                  dy = load(y[row] + left) - point.y;
                    const Doubles dz = load(z[row] + left) - point.z;
                    const Doubles chord = fused(dx, dx, fused(dy, dy, dz * dz));
                    const Doubles arc =
                        squared_short_arc(chord, dz, 0.5 * dz + point.z, f * (2 - f));
                    Doubles rest = fused(arc, splat(-a * a * size.y), splat(1.0));
                    for (unsigned rim = lanes_at_least(splat(RIM * RIM), rest * rest); rim;
                         rim &= rim - 1) {
                        const int lane = __builtin_ctz(rim);
                        rest[lane] = discs.exact_rest(places[row][left + lane], items[k]);
                    }
                    add<SHAPE>(total, rest, size.x, discs.decay);
                }
                store(sums[row] + left, total);
            }
    }

    // Without AVX-512, adding zero beyond the rim is faster than leaving those lanes out.
    template <int SHAPE, bool MAY_ADD_ZERO = false>
    DEVICE static void add(Doubles& total, Doubles rest, double height, double decay) {
        const Doubles value = kernel_at(SHAPE, decay, MAY_ADD_ZERO ? at_least_zero(rest) : rest);
        Doubles sum = fused(value, splat(height), total);
        if (SHAPE == TRIANGULAR) sum += NOT_UNREACHED;  // Only this kernel can be negative.
        total = MAY_ADD_ZERO ? sum : rest >= 0.0 ? sum : total;
    }

    // Adding zero would change UNREACHED, and no other sum.
    bool has_no_zero() const {
        int zeros = 0;
        for (const auto& row : sums)
            for (const double sum : row) zeros += sum == 0;
        return !zeros;
    }

    template <int SHAPE>
    void add_all(const Discs& discs, const Box& cells) {
        i64 items[BATCH];
        int count = 0;
        constexpr bool IS_ZERO_AT_RIM = SHAPE != UNIFORM && SHAPE != TRIANGULAR;
        const auto flush = [&] {
            if (discs.metric.kind != PLANAR)
                add_on_earth<SHAPE>(discs, items, count);
            else if (IS_ZERO_AT_RIM && has_no_zero())
                add_planar<SHAPE, IS_ZERO_AT_RIM>(discs, items, count);
            else
                add_planar<SHAPE, false>(discs, items, count);
            count = 0;
        };
        discs.over<1>(cells, [&](i64 item) {
            items[count] = item, count += discs.may_reach(item, cells);
            if (count == BATCH) flush();
        });
        if (count) flush();
    }
};

// Adds the discs that reach a block of cells to its sums. An item is a block.
KERNEL add_discs_in_vectors(i64 item, i64, Discs discs, Lattice located, i64 rows, i64 columns,
                            i64 is_first, double* sums) {
    const i64 across = (columns + BLOCK_SIDE - 1) / BLOCK_SIDE;
    const i64 top = item / across * BLOCK_SIDE, left = item % across * BLOCK_SIDE;
    CellBlock block;
    Box cells = {{INF, INF, INF}, {-INF, -INF, -INF}};
    for (int row = 0; row < BLOCK_SIDE; ++row)
        for (int column = 0; column < BLOCK_SIDE; ++column) {
            const i64 r = min(top + row, rows - 1), c = min(left + column, columns - 1);
            const double x = located.x.at(0, r, c), y = located.y.at(0, r, c);
            const Place cell = block.places[row][column] =
                isnan(x + y) ? Place{x + y, x + y, x + y, 0, 0, 0} : make_place(discs.metric, x, y);
            const double place[] = {cell.x, cell.y, cell.z};
            for (int axis = 0; axis < 3; ++axis) {
                cells.low[axis] = fmin(cells.low[axis], place[axis]);
                cells.high[axis] = fmax(cells.high[axis], place[axis]);
            }
            block.x[row][column] = cell.x, block.z[row][column] = cell.z;
            (discs.metric.kind == PLANAR ? block.y[column][row] : block.y[row][column]) = cell.y;
            block.sums[row][column] = is_first ? UNREACHED : sums[r * columns + c];
        }
    WITH_SHAPE(discs.shape, block.add_all, discs, cells);
    for (i64 r = top; r < min(top + BLOCK_SIDE, rows); ++r)
        for (i64 c = left; c < min(left + BLOCK_SIDE, columns); ++c)
            sums[r * columns + c] = block.sums[r - top][c - left];
}
