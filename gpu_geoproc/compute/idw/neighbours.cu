// IDW over a neighbourhood, one thread for each target.
#include "../_point_search/neighbours.cuh"
#include "barriers.cuh"
#include "weights.cuh"

// `samples_on_map` is null where there are no barriers, and `masses` where all are 1. `out` has
// `size` targets for each field.
KERNEL ROOM_FOR(4) estimate(i64 first, i64 last, Scatter scatter, Tree tree, Metric metric,
                            Neighbourhood search, Weighting weighting,
                            const double* __restrict__ masses, i64 min_points, Tree segments,
                            const double2* __restrict__ samples_on_map, double period,
                            Lattice located, Lattice on_map, const i64* __restrict__ own,
                            i64 columns, i64 size, double* __restrict__ out) {
    if (first + thread_index() >= last) return;
    const i64 i = scatter.item(first + thread_index()), row = i / columns, column = i % columns;
    const double x = located.x.at(0, row, column), y = located.y.at(0, row, column);
    const bool is_off_earth = isnan(x + y);
    for (i64 field = 0; field < weighting.fields; ++field)
        out[field * size + i] = is_off_earth ? NOT_A_NUMBER : 0.0;
    if (is_off_earth) return;

    const Place target = make_place(metric, x, y);
    const double map_x = on_map.x.at(0, row, column), map_y = on_map.y.at(0, row, column);
    const auto usable = [&](i64 item) {
        if (own && tree.order[item] == own[i]) return false;
        if (!samples_on_map) return true;
        const double2 sample = samples_on_map[tree.order[item]];
        const double lap = period > 0 ? __dmul_rn(period, rint((map_x - sample.x) / period)) : 0.0;
        return !is_hidden(segments, map_x, map_y, sample.x + lap, sample.y);
    };

    PointSearch<decltype(usable)> near(tree, metric, target, usable);
    RelativeWeights weights;
    double sum = 0;  // The first field's, which is mostly the only one, stays in a register.
    near.for_each_neighbour(search, i, [&](i64 item) INLINED {
        const i64 sample = tree.order[item];
        const double squared = squared_distance(metric, weighting.arcs, target, tree.places[item]);
        weights.add(squared, masses ? masses[sample] : 1.0, weighting);
        sum = weights.with(sum, weighting.value(sample, 0));
        for (i64 field = 1, at = size + i; field < weighting.fields; ++field, at += size)
            out[at] = weights.with(out[at], weighting.value(sample, field));
    });
    out[i] = sum;
    const double total = weights.count >= min_points ? weights.total : NOT_A_NUMBER;
    for (i64 field = 0, at = i; field < weighting.fields; ++field, at += size)
        out[at] = weighting.restore(out[at] / total, field);
}
