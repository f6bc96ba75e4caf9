// Builds the tree, bottom up.
#include "tree.cuh"

DEVICE unsigned long long spread_bits(unsigned long long bits) {
    for (int shift = 16; shift > 0; shift /= 2)
        bits = (bits | bits << shift) & (~0ull / ((1ull << shift) + 1));
    return bits;
}

KERNEL morton_codes(i64 first, i64 last, const double* __restrict__ points, i64 stride, double xmin,
                    double ymin, double scale, unsigned long long* __restrict__ codes) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const double* point = points + 2 * stride * i;
    codes[i] = spread_bits((unsigned long long)((point[0] - xmin) * scale)) |
               spread_bits((unsigned long long)((point[1] - ymin) * scale)) << 1;
}

DEVICE Box joined(Box box, const Box& other) {
    for (int axis = 0; axis < 3; ++axis) {
        box.low[axis] = fmin(box.low[axis], other.low[axis]);
        box.high[axis] = fmax(box.high[axis], other.high[axis]);
    }
    return box;
}

KERNEL fill_leaves(i64 first, i64 last, Tree tree, Metric metric, const double* __restrict__ items,
                   i64 vertices) {
    const i64 leaf = first + thread_index();
    if (leaf >= last) return;
    Box box = {{INF, INF, INF}, {-INF, -INF, -INF}};
    for (i64 item = leaf * LEAF_ITEMS; item < min((leaf + 1) * LEAF_ITEMS, tree.count); ++item) {
        for (i64 vertex = 0; vertex < vertices; ++vertex) {
            const double* point = items + 2 * (tree.order[item] * vertices + vertex);
            const Place place = make_place(metric, point[0], point[1]);
            tree.places[item * vertices + vertex] = place;
            box = joined(box, {{place.x, place.y, place.z}, {place.x, place.y, place.z}});
        }
    }
    tree.boxes[tree.leaves + leaf] = box;
}

KERNEL join_boxes(i64 first, i64 last, Box* boxes, i64 level) {
    const i64 i = first + thread_index();
    if (i < last) boxes[level + i] = joined(boxes[2 * (level + i)], boxes[2 * (level + i) + 1]);
}

// Splits the coordinates of a finished tree of points. An item is a node, and the points that lie
// under it if it is a leaf.
KERNEL split_coordinates(i64 first, i64 last, Tree tree) {
    const i64 node = first + thread_index() + 1;
    if (node > last) return;
    const Box box = tree.boxes[node];
    tree.split_boxes[node] = tree.frame.split(box.low, box.high);
    const i64 start = (node - tree.leaves) * LEAF_ITEMS;
    for (i64 item = start; start >= 0 && item < min(start + LEAF_ITEMS, tree.count); ++item) {
        const Place place = tree.places[item];
        tree.split_places[item] = tree.frame.split(place.x, place.y, place.z);
    }
}
