// Walks the tree that launchers.py builds. Node 1 is the root, and n has children 2n and 2n + 1.
#include "../geodesy/metric.cuh"

#define LEAF_ITEMS 8
#define LOCAL_HEAP 32

struct alignas(16) Box {
    double low[3], high[3];  // An empty box has low = INF and high = -INF.
};

struct Tree {
    Place* places;     // These are in the tree's order.
    const i64* order;  // Each item's index as given.
    Box* boxes;
    i64 count, leaves;
};

struct Neighbourhood {
    i64 count;  // The number of neighbours, or 0 for all.
    double limit;
    double* heaps;  // A row of `count` for each query, where that exceeds LOCAL_HEAP.
};

DEVICE double squared_gap(const Box& box, const Place& place) {
    return squared_length(place.x - min(max(place.x, box.low[0]), box.high[0]),
                          place.y - min(max(place.y, box.low[1]), box.high[1]),
                          place.z - min(max(place.z, box.low[2]), box.high[2]));
}

// Calls visit(item) in every leaf whose gap(box) is within `bound`, nearer boxes first.
// The visitor may lower the bound.
template <class Gap, class Visit>
DEVICE void walk(const Tree& tree, Gap gap, const double& bound, Visit visit) {
    unsigned waiting[32];
    int depth = 0;
    waiting[depth++] = 1;
    while (depth > 0) {
        unsigned node = waiting[--depth];
        bool open = gap(tree.boxes[node]) <= bound;
        while (open && node < tree.leaves) {
            const double left = gap(tree.boxes[2 * node]), right = gap(tree.boxes[2 * node + 1]);
            node = 2 * node + (right < left);
            if (max(left, right) <= bound) waiting[depth++] = node ^ 1;
            open = min(left, right) <= bound;
        }
        if (!open) continue;
        const i64 start = (node - tree.leaves) * LEAF_ITEMS;
        for (i64 item = start; item < min(start + LEAF_ITEMS, tree.count); ++item) visit(item);
    }
}

// Calls visit(item, distance) for the points within `limit` of the query that usable(item) allows.
// The visitor may lower the limit.
template <class Usable, class Visit>
DEVICE void for_each_within(const Tree& tree, Metric metric, const Place& query,
                            const double& limit, Usable usable, Visit visit) {
    const auto squared_reach = [&] {
        const double separation = reach(metric, limit);
        return separation * separation;
    };
    const auto gap = [&](const Box& box) { return squared_gap(box, query); };
    double bound = squared_reach();
    walk(tree, gap, bound, [&](i64 item) {
        if (squared_separation(query, tree.places[item]) > bound || !usable(item)) return;
        const double distance = distance_between(metric, query, tree.places[item]);
        const double before = limit;
        if (distance <= limit) visit(item, distance);
        if (limit < before) bound = squared_reach();
    });
}

// A max-heap of the smallest distances so far.
struct Heap {
    double* values;
    i64 size;

    DEVICE void push(double value) {
        i64 at = size++;
        for (; at > 0 && values[(at - 1) / 2] < value; at = (at - 1) / 2)
            values[at] = values[(at - 1) / 2];
        values[at] = value;
    }

    DEVICE void replace_top(double value) {
        i64 at = 0;
        for (i64 child = 1; child < size; at = child, child = 2 * at + 1) {
            child += child + 1 < size && values[child + 1] > values[child];
            if (values[child] <= value) break;
            values[at] = values[child];
        }
        values[at] = value;
    }
};

// The distances of the search.count nearest points; fewer if the limit leaves fewer.
template <class Usable>
DEVICE Heap nearest(const Tree& tree, Metric metric, const Place& query, Neighbourhood search,
                    i64 row, double (&local)[LOCAL_HEAP], Usable usable) {
    Heap heap = {search.heaps ? search.heaps + row * search.count : local, 0};
    double limit = search.limit;
    for_each_within(tree, metric, query, limit, usable, [&](i64, double distance) {
        if (heap.size < search.count)
            heap.push(distance);
        else
            heap.replace_top(distance);
        if (heap.size == search.count) limit = heap.values[0];
    });
    return heap;
}

// How far the query's neighbourhood extends, ties with the last neighbour included.
template <class Usable>
DEVICE double neighbourhood_bound(const Tree& tree, Metric metric, const Place& query,
                                  Neighbourhood search, i64 row, Usable usable) {
    if (search.count == 0) return search.limit;
    double local[LOCAL_HEAP];
    const Heap heap = nearest(tree, metric, query, search, row, local, usable);
    return heap.size < search.count ? search.limit
                                    : fmin(heap.values[0] + metric.tie, search.limit);
}
