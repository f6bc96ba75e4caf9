// Lowers the totals of whole tiles until they settle. stencil.py has the formula, and cpu.py is the
// twin. A sweep takes one row after another from the row before it, so that a row's cells are
// independent (Weber and others, 2008). Columns are swept as the rows of the transposed tile.
#include "../../runtime/kernels/common.cuh"

#define COST_TILE 32
#define COST_SPAN (COST_TILE + 2)
#define COST_SETTLED (1 - 1e-6f)
#define MOST_ROUNDS 16

struct CostGrid {
    const float *costs, *widths, *heights;
    float* totals;
    i64 rows, columns, wraps;
};

// A tile with a ring of its neighbours' cells. An odd stride keeps a column's cells in separate
// banks of shared memory.
typedef float CostTable[COST_SPAN][COST_SPAN + 1];

// A thread of a card takes one cell of a row, and a CPU a vector of them.
#ifdef ON_CPU
#include "../../runtime/native/simd.h"
typedef Floats CostCells;
#else
typedef float CostCells;
DEVICE float load(const float* from) { return *from; }
DEVICE void store(float* to, float value) { *to = value; }
DEVICE float splat(float value) { return value; }
#endif
#define OWN_CELLS (int)(sizeof(CostCells) / sizeof(float))

DEVICE CostCells above(CostCells total) { return total * (1 + 2.4e-7f) + 1e-20f; }

DEVICE CostCells step_offer(CostCells cost, CostCells other_cost, CostCells total,
                            CostCells length) {
    return max(total + (cost + other_cost) * (length * 0.5f), above(total));
}

DEVICE CostCells between_offer(CostCells cost, CostCells side_cost, CostCells side,
                               CostCells corner_cost, CostCells corner, CostCells h,
                               CostCells per_s, CostCells diagonal) {
    const CostCells least = min(side_cost, corner_cost), c = (cost + least) * 0.5f;
    const CostCells start = side + (side_cost - least) * (h * 0.5f);
    const CostCells slope = (start - corner - (corner_cost - least) * (diagonal * 0.5f)) * per_s;
    const CostCells along = sqrt(max(c * c - slope * slope, splat(0.f)));
    const CostCells offer = max(start + h * along, above(max(side, corner)));
    return (slope > 0.f) & (slope * diagonal * per_s < c) ? offer : splat((float)INF);
}

// The lengths of steps. Entry i is of those from row i - 1 to row i, or of those within row i.
class StepLengths {
   public:
    float ahead[COST_SPAN], per_aside[COST_SPAN], diagonal[COST_SPAN];

    DEVICE void set(int i, float forward, float aside) {
        ahead[i] = forward, per_aside[i] = 1 / aside;
        diagonal[i] = sqrt(forward * forward + aside * aside);
    }
};

// Lowers one row from the row before it, and raises `gain` above 0 where a total falls much. Steps
// to corners are taken in the upright tile alone.
template <bool IS_UPRIGHT>
DEVICE void lower_costs(float* totals, const float* before, const float* costs,
                        const float* costs_before, const StepLengths& lengths, int gap,
                        CostCells& gain) {
    for (int i = 1 + lane(); i <= COST_TILE; i += WARP * OWN_CELLS) {
        const auto length = [&](const float* table) INLINED {
            return IS_UPRIGHT ? splat(table[gap]) : load(table + i);
        };
        const CostCells h = length(lengths.ahead), diagonal = length(lengths.diagonal);
        const CostCells cost = load(costs + i), total = load(totals + i);
        const CostCells side_cost = load(costs_before + i), side = load(before + i);
        CostCells best = step_offer(cost, side_cost, side, h);
        for (int k = i - 1; k <= i + 1; k += 2) {
            const CostCells corner_cost = load(costs_before + k), corner = load(before + k);
            best = min(best, between_offer(cost, side_cost, side, corner_cost, corner, h,
                                           length(lengths.per_aside), diagonal));
            if (!IS_UPRIGHT) continue;
            // A step to a corner needs one of the two cells beside it to be open.
            const CostCells offer = min(best, step_offer(cost, corner_cost, corner, diagonal));
            best = min(load(costs + k), side_cost) < (float)INF ? offer : best;
        }
        gain = best < total * COST_SETTLED ? splat(1.f) : gain;
        store(totals + i, min(total, best));
    }
}

// Returns whether any total fell much.
template <bool IS_UPRIGHT>
DEVICE bool sweep_costs(CostTable& totals, const CostTable& costs, const StepLengths& lengths) {
    CostCells gain = splat(0.f);
    for (int step = 0; step < 2 * COST_TILE; ++step) {
        const int row = step < COST_TILE ? step + 1 : 2 * COST_TILE - step;
        const int before = step < COST_TILE ? row - 1 : row + 1;
        __syncthreads();
        lower_costs<IS_UPRIGHT>(totals[row], totals[before], costs[row], costs[before], lengths,
                                max(row, before), gain);
    }
    float gains[OWN_CELLS], most = 0;
    store(gains, gain);
    for (int i = 0; i < OWN_CELLS; ++i) most = max(most, gains[i]);
    return __ballot_sync(WHOLE_WARP, most > 0);
}

DEVICE void transpose_costs(const CostTable& from, CostTable& to) {
    __syncthreads();
    for (int row = 0; row < COST_SPAN; ++row)
        for (int i = lane(); i < COST_SPAN; i += WARP) to[row][i] = from[i][row];
}

// A warp takes each tile. `fallen` gets the least total that fell on its north, south, west and
// east side, and then anywhere if the tile has not settled.
KERNEL lower_tiles(i64 first, i64, CostGrid grid, const i64* __restrict__ corners,
                   float* __restrict__ fallen) {
    __shared__ CostTable totals, turned, costs, turned_costs;
    __shared__ StepLengths down, across;
    const i64 item = first + blockIdx.x, top = corners[2 * item], left = corners[2 * item + 1];
    const int rows = (int)min((i64)COST_TILE, grid.rows - top);
    const int columns = (int)min((i64)COST_TILE, grid.columns - left);
    for (int r = 0; r < COST_SPAN; ++r)
        for (int i = lane(); i < COST_SPAN; i += WARP) {
            const i64 row = top + r - 1, wanted = left + i - 1;
            const i64 column = wanted < 0 ? grid.columns - 1 : wanted < grid.columns ? wanted : 0;
            const bool is_on_grid =
                row >= 0 && row < grid.rows && i <= columns + 1 && (grid.wraps || column == wanted);
            costs[r][i] = is_on_grid ? grid.costs[row * grid.columns + column] : (float)INF;
            totals[r][i] = is_on_grid ? grid.totals[row * grid.columns + column] : (float)INF;
        }
    for (int r = lane(); r < COST_SPAN; r += WARP) {
        const i64 row = min(max(top + r - 1, 0LL), grid.rows - 1);
        const i64 before = min(max(top + r - 2, 0LL), grid.rows - 1);
        across.set(r, grid.widths[row], grid.heights[row]);
        down.set(r, (grid.heights[row] + grid.heights[before]) / 2,
                 (grid.widths[row] + grid.widths[before]) / 2);
    }
    transpose_costs(costs, turned_costs);

    int quiet = 0;  // The tile has settled once both ways of sweeping have lowered nothing.
    for (int round = 0; quiet < 2 && round < MOST_ROUNDS; ++round) {
        quiet = sweep_costs<true>(totals, costs, down) ? 0 : quiet + 1;
        if (quiet == 2) break;
        transpose_costs(totals, turned);
        quiet = sweep_costs<false>(turned, turned_costs, across) ? 0 : quiet + 1;
        transpose_costs(turned, totals);
    }
    __syncthreads();

    float least[5] = {(float)INF, (float)INF, (float)INF, (float)INF, (float)INF};
    for (int r = 1; r <= rows; ++r)
        for (int i = 1 + lane(); i <= columns; i += WARP) {
            float& stored = grid.totals[(top + r - 1) * grid.columns + left + i - 1];
            const float total = totals[r][i];
            if (!(total < stored * COST_SETTLED)) continue;
            stored = total;
            const bool counts[] = {r == 1, r == rows, i == 1, i == columns, quiet < 2};
            for (int k = 0; k < 5; ++k) least[k] = counts[k] ? min(least[k], total) : least[k];
        }
    for (int k = 0; k < 5; ++k) {
        for (int step = WARP / 2; step > 0; step /= 2)
            least[k] = min(least[k], __shfl_xor_sync(WHOLE_WARP, least[k], step));
        if (lane() == 0) fallen[5 * item + k] = least[k];
    }
}
