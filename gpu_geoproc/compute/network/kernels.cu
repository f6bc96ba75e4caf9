// Sweeps a contraction hierarchy from many sources at once. hierarchy.py has the method. Weights
// are whole numbers, which a GeForce adds at nearly its full speed.
#include "../../runtime/kernels/common.cuh"

// A group of this many sources shares a table, with a lane for each in every row. A warp's threads
// take one lane each, and a CPU's vectors take them all. This must equal `lanes` in launchers.py.
#define ROUTE_LANES (WARP > 1 ? WARP : 16)
#define OWN_LANES (ROUTE_LANES / WARP)
#define NO_ROUTE (1LL << 62)

struct SweepSchedule {
    i64 levels;
    const int *level_starts, *rows, *arc_starts, *tails;
    const i64 *weights, *others;  // `others` may be null.
};

// `others` has the second measure along the best routes, and is null if the schedule has none.
struct SweepTables {
    i64 rows;
    i64 *weights, *others;

    DEVICE i64 at(i64 group, i64 row) const { return (group * rows + row) * ROUTE_LANES + lane(); }
};

template <bool HAS_OTHERS>
DEVICE void lower_row(const SweepSchedule& schedule, const SweepTables& tables, i64 group,
                      int step) {
    const i64 own = tables.at(group, schedule.rows[step]);
    i64 best[OWN_LANES], other[OWN_LANES];
    for (int k = 0; k < OWN_LANES; ++k) best[k] = tables.weights[own + k];
    for (int k = 0; HAS_OTHERS && k < OWN_LANES; ++k) other[k] = tables.others[own + k];
    for (int arc = schedule.arc_starts[step]; arc < schedule.arc_starts[step + 1]; ++arc) {
        const i64 tail = tables.at(group, schedule.tails[arc]), weight = schedule.weights[arc];
        const i64 added = HAS_OTHERS ? schedule.others[arc] : 0;
        for (int k = 0; k < OWN_LANES; ++k) {
            const i64 offered = tables.weights[tail + k] + weight;
            if (HAS_OTHERS) {
                const i64 along = tables.others[tail + k] + added;
                other[k] = offered < best[k] ? along : other[k];
            }
            best[k] = min(best[k], offered);
        }
    }
    for (int k = 0; k < OWN_LANES; ++k) tables.weights[own + k] = best[k];
    for (int k = 0; HAS_OTHERS && k < OWN_LANES; ++k) tables.others[own + k] = other[k];
}

// A block takes a group of sources, and its warps share each level's steps.
KERNEL sweep_hierarchy(i64 first, i64, SweepSchedule schedule, SweepTables tables,
                       const i64* __restrict__ sources, i64 count) {
    const i64 group = first + blockIdx.x;
    const int warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    for (i64 row = warp; row < tables.rows; row += warps) {
        for (int k = 0; k < OWN_LANES; ++k) tables.weights[tables.at(group, row) + k] = NO_ROUTE;
        for (int k = 0; tables.others && k < OWN_LANES; ++k)
            tables.others[tables.at(group, row) + k] = 0;
    }
    __syncthreads();
    for (int k = 0; warp == 0 && k < OWN_LANES; ++k) {
        const i64 source = group * ROUTE_LANES + lane() + k;
        if (source < count) tables.weights[tables.at(group, sources[source]) + k] = 0;
    }
    for (i64 level = 0; level < schedule.levels; ++level) {
        __syncthreads();
        const int stop = schedule.level_starts[level + 1];
        for (int step = schedule.level_starts[level] + warp; step < stop; step += warps) {
            if (tables.others)
                lower_row<true>(schedule, tables, group, step);
            else
                lower_row<false>(schedule, tables, group, step);
        }
    }
}

// Copies the targets' rows to arrays with a row for each source. A warp takes one group's row.
KERNEL gather_routes(i64 first, i64 last, SweepTables tables, i64 count,
                     const i64* __restrict__ targets, i64 width, double* __restrict__ weights,
                     double* __restrict__ others) {
    const i64 item = first + thread_index() / WARP, group = item / width, target = item % width;
    if (item >= last) return;
    for (int k = 0; k < OWN_LANES; ++k) {
        const i64 source = group * ROUTE_LANES + lane() + k;
        if (source >= count) return;
        const i64 at = tables.at(group, targets[target]) + k, weight = tables.weights[at];
        weights[source * width + target] = weight < NO_ROUTE ? (double)weight : INF;
        if (others) others[source * width + target] = (double)tables.others[at];
    }
}

// Calls visit(lane, weight, whether it counts) for each target and each of a thread's lanes.
template <class Visit>
DEVICE void for_each_route(const SweepTables& tables, i64 group, const i64* targets, i64 width,
                           const i64* itself, i64 limit, Visit visit) {
#pragma unroll 8
    for (i64 target = 0; target < width; ++target) {
        const i64* const row = tables.weights + tables.at(group, targets[target]);
        for (int k = 0; k < OWN_LANES; ++k)
            visit(k, row[k], (row[k] <= limit) & (target != itself[k]));
    }
}

// Writes each source's count, mean, variance, least and greatest weight, over the targets within
// the limit but its `own`. A warp takes a group. The variance has a pass of its own, so that it
// does not cancel.
KERNEL summarise_routes(i64 first, i64 last, SweepTables tables, i64 count,
                        const i64* __restrict__ targets, i64 width, const i64* __restrict__ own,
                        i64 limit, double* __restrict__ summaries) {
    const i64 group = first + thread_index() / WARP, source = group * ROUTE_LANES + lane();
    if (group >= last) return;
    i64 itself[OWN_LANES], found[OWN_LANES], least[OWN_LANES], most[OWN_LANES];
    double mean[OWN_LANES] = {}, squares[OWN_LANES] = {};
    for (int k = 0; k < OWN_LANES; ++k)
        itself[k] = own[min(source + k, count - 1)], found[k] = most[k] = 0, least[k] = NO_ROUTE;
    for_each_route(tables, group, targets, width, itself, limit,
                   [&](int k, i64 weight, bool counts) INLINED {
                       found[k] += counts, mean[k] += (double)(counts ? weight : 0);
                       least[k] = min(least[k], counts ? weight : NO_ROUTE);
                       most[k] = max(most[k], counts ? weight : 0);
                   });
    for (int k = 0; k < OWN_LANES; ++k) mean[k] /= (double)max(found[k], 1LL);
    for_each_route(tables, group, targets, width, itself, limit,
                   [&](int k, i64 weight, bool counts) INLINED {
                       const double away = counts ? (double)weight - mean[k] : 0.0;
                       squares[k] += __dmul_rn(away, away);
                   });
    for (int k = 0; k < OWN_LANES && source + k < count; ++k) {
        double* const row = summaries + 5 * (source + k);
        row[0] = (double)found[k], row[1] = mean[k],
        row[2] = squares[k] / (double)max(found[k], 1LL);
        row[3] = (double)least[k], row[4] = (double)most[k];
    }
}
