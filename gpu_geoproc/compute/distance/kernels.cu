// Distances between inputs and targets.
#include "../_point_search/neighbours.cuh"
#include "split_distances.cuh"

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

KERNEL split_targets(i64 first, i64 last, RoughFrame frame, const Place* __restrict__ targets,
                     SplitPlace* __restrict__ split) {
    const i64 i = first + thread_index();
    if (i < last) split[i] = frame.split(targets[i].x, targets[i].y, 0);
}

// Summarises an input's planar distances with pairs of floats. It writes nothing and returns false
// unless they vary enough for each statistic to be within 1e-9 of itself.
DEVICE bool summarise_split(const RoughFrame& frame, const Place& input, const Place* targets,
                            const SplitPlace* split, i64 count, i64 itself, double* row) {
    const RoughQuery query(frame, input);
    if (query.is_lost()) return false;
    const SplitSummary own(query.at, split, count, itself);
    if (__ballot_sync(WHOLE_WARP, own.has_rival)) return false;
    const double measured = count - (itself >= 0), mean = warp_sum(own.sum) / measured;
    const double mean_square = warp_sum(own.squares) / measured,
                 variance = mean_square - mean * mean;
    if (!(variance > 1e-3 * (mean_square + mean))) return false;
    const auto exact = [&](i64 target) { return sqrt(squared_separation(input, targets[target])); };
    const double least = -warp_max(own.nearest < 0 ? -INF : -exact(own.nearest));
    const double greatest = warp_max(own.farthest < 0 ? 0.0 : exact(own.farthest));
    if (lane() == 0) {
        row[0] = mean / frame.scale, row[1] = sqrt(variance) / frame.scale;
        row[2] = least, row[3] = greatest;
    }
    return true;
}

// A warp takes each input, and its lanes share the targets. `split` may be null.
KERNEL ROOM_FOR(4) summarise_all(i64 first, i64 last, Metric metric,
                                 const Place* __restrict__ inputs,
                                 const Place* __restrict__ targets, i64 count, RoughFrame frame,
                                 const SplitPlace* __restrict__ split, const i64* __restrict__ own,
                                 double* __restrict__ table) {
    const i64 row = first + thread_index() / WARP;
    if (row >= last) return;
    const Place input = inputs[row];
    const i64 itself = own ? own[row] : -1;
    if (split && summarise_split(frame, input, targets, split, count, itself, table + 4 * row))
        return;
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

// Counts each query's neighbours, and keeps what `list_near` needs to find them again: their items
// in a row of `listed`, which may be null, with a bound of -1, or else the bound of their
// distances.
KERNEL ROOM_FOR(4) count_near(i64 first, i64 last, Tree tree, Metric metric, Neighbourhood search,
                              PointQueries queries, double* __restrict__ bounds,
                              int* __restrict__ listed, i64* __restrict__ counts) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PointQuery query(queries, i, tree, metric);
    PointSearch<PointQuery> near(tree, metric, query.place, query);
    double bound;
    i64 count = 0;
    if (!near.find(search, query.row, bound)) {
        near.for_each_within(bound, [&](i64) { ++count; });
    } else if ((count = near.count) <= search.count) {
        bound = -1;
        for (int k = 0; listed && k < count; ++k)
            listed[query.row * search.count + k] = near.items[k];
    }
    bounds[query.row] = bound;
    counts[query.row] = count;
}

KERNEL list_near(i64 first, i64 last, Tree tree, Metric metric, Neighbourhood search,
                 PointQueries queries, const double* __restrict__ bounds,
                 const int* __restrict__ listed, const i64* __restrict__ offsets,
                 i64* __restrict__ targets, double* __restrict__ distances) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PointQuery query(queries, i, tree, metric);
    const PointSearch<PointQuery> near(tree, metric, query.place, query);
    const i64 start = offsets[query.row], stop = offsets[query.row + 1];
    i64 at = start;
    if (bounds[query.row] < 0)
        for (; at < stop; ++at) targets[at] = listed[query.row * search.count + at - start];
    else
        near.for_each_within(bounds[query.row], [&](i64 item) {
            if (at < stop) targets[at++] = item;
        });
    // Distances are measured after the walk, where the threads of a warp are in step.
    for (i64 k = start; k < at; ++k)
        distances[k] = near.distance_to(targets[k]), targets[k] = tree.order[targets[k]];
}

KERNEL summarise_near(i64 first, i64 last, Tree tree, Metric metric, Neighbourhood search,
                      PointQueries queries, double* __restrict__ table) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PointQuery query(queries, i, tree, metric);
    PointSearch<PointQuery> near(tree, metric, query.place, query);
    DistanceStatistics summary;
    const auto add = [&](double distance) {
        if (summary.count == 0) summary.shift = distance;
        summary.add(distance);
    };
    if (search.count == 0) {
        near.for_each_candidate(search.limit, [&](i64 item) INLINED {
            const double distance = near.distance_to(item);
            if (distance <= search.limit) add(distance);
        });
    } else {
        double local[LOCAL_HEAP];
        const bool is_listed = near.make_shortlist(search.count, search.limit);
        const Heap heap = near.nearest(search, query.row, local, is_listed);
        for (i64 k = 0; k < heap.size; ++k) add(heap.values[k]);
    }
    summary.write(table + 4 * query.row);
}
