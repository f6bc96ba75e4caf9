// Distances between inputs and targets. Results are float64 throughout.
#include "../_point_search/tree.cuh"

// Sums are taken about one of the distances, so the variance does not cancel when they are all
// large and alike.
struct DistanceStatistics {
    double shift = 0, count = 0, sum = 0, squares = 0, least = INF, greatest = 0;

    DEVICE void add(double distance) {
        const double offset = distance - shift;
        count += 1, sum += offset, squares += offset * offset;
        least = fmin(least, distance), greatest = fmax(greatest, distance);
    }

    DEVICE void write(double* row) const {
        const double mean = sum / count;
        row[0] = shift + mean;
        row[1] = sqrt(fmax(0.0, squares / count - mean * mean));
        row[2] = least, row[3] = greatest;
        if (count == 0) row[0] = row[1] = row[2] = row[3] = NOT_A_NUMBER;
    }
};

KERNEL fill_matrix(i64 first, i64 last, Metric metric, const Place* __restrict__ inputs,
                   const Place* __restrict__ targets, i64 count, double* __restrict__ out) {
    const i64 i = first + thread_index();
    if (i < last) out[i] = distance_between(metric, inputs[i / count], targets[i % count]);
}

// A warp takes each input, and its lanes share the targets.
KERNEL ROOM_FOR(4) summarise_all(i64 first, i64 last, Metric metric,
                                 const Place* __restrict__ inputs,
                                 const Place* __restrict__ targets, i64 count,
                                 const i64* __restrict__ own, double* __restrict__ table) {
    const i64 row = first + thread_index() / WARP;
    if (row >= last) return;
    const Place input = inputs[row];
    const i64 itself = own ? own[row] : -1;
    DistanceStatistics summary;
    summary.shift = distance_between(metric, input, targets[itself == 0 ? count - 1 : 0]);
    for (i64 target = lane(); target < count; target += WARP)
        if (target != itself) summary.add(distance_between(metric, input, targets[target]));

    summary.count = warp_sum(summary.count);
    summary.sum = warp_sum(summary.sum);
    summary.squares = warp_sum(summary.squares);
    summary.least = -warp_max(-summary.least);
    summary.greatest = warp_max(summary.greatest);
    if (lane() == 0) summary.write(table + 4 * row);
}

struct PointQueries {
    const double* points;
    const i64* order;  // A Z curve, so that a warp walks one part of the tree.
    const i64* own;
    Scatter scatter;
};

struct PointQuery {
    i64 row, own;
    Place place;
    const i64* target_order;

    DEVICE PointQuery(const PointQueries& queries, i64 i, const Tree& tree, Metric metric)
        : row(queries.order[queries.scatter.item(i)]),
          own(queries.own ? queries.own[row] : -1),
          place(make_place(metric, queries.points[2 * row], queries.points[2 * row + 1])),
          target_order(tree.order) {}

    // Whether a target may be a neighbour.
    DEVICE bool operator()(i64 item) const { return own < 0 || target_order[item] != own; }
};

KERNEL ROOM_FOR(4) count_near(i64 first, i64 last, Tree tree, Metric metric, Neighbourhood search,
                              PointQueries queries, double* __restrict__ bounds,
                              i64* __restrict__ counts) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PointQuery query(queries, i, tree, metric);
    const double bound = neighbourhood_bound(tree, metric, query.place, search, query.row, query);
    i64 count = 0;
    for_each_within(tree, metric, query.place, bound, query, [&](i64, double) { ++count; });
    bounds[query.row] = bound;
    counts[query.row] = count;
}

KERNEL list_near(i64 first, i64 last, Tree tree, Metric metric, Neighbourhood search,
                 PointQueries queries, const double* __restrict__ bounds,
                 const i64* __restrict__ offsets, i64* __restrict__ targets,
                 double* __restrict__ distances) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PointQuery query(queries, i, tree, metric);
    i64 at = offsets[query.row];
    for_each_within(tree, metric, query.place, bounds[query.row], query,
                    [&](i64 item, double distance) {
                        if (at == offsets[query.row + 1]) return;
                        targets[at] = tree.order[item];
                        distances[at++] = distance;
                    });
}

KERNEL summarise_near(i64 first, i64 last, Tree tree, Metric metric, Neighbourhood search,
                      PointQueries queries, double* __restrict__ table) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PointQuery query(queries, i, tree, metric);
    DistanceStatistics summary;
    const auto add = [&](i64, double distance) {
        if (summary.count == 0) summary.shift = distance;
        summary.add(distance);
    };
    if (search.count == 0) {
        for_each_within(tree, metric, query.place, search.limit, query, add);
    } else {
        double local[LOCAL_HEAP];
        const Heap heap = nearest(tree, metric, query.place, search, query.row, local, query);
        for (i64 k = 0; k < heap.size; ++k) add(k, heap.values[k]);
    }
    summary.write(table + 4 * query.row);
}
