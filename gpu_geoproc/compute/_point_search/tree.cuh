// Walks the tree that launchers.py builds. Node 1 is the root, and n has children 2n and 2n + 1.
#include "rough.cuh"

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
    SplitPlace* split_places;  // Only a card's tree of points has these two.
    SplitBox* split_boxes;
    RoughFrame frame;

    // A CPU measures sooner in float64 than with split floats.
    DEVICE bool is_split() const {
#ifdef ON_CPU
        return split_places;
#else
        return true;
#endif
    }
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

// Calls visit(item) in every leaf whose gap(node) is within `bound`, nearer nodes first.
// The visitor may lower the bound.
template <class Real, class Gap, class Visit>
DEVICE void walk(const Tree& tree, Gap gap, const Real& bound, Visit visit) {
    unsigned waiting[32];
    int depth = 0;
    waiting[depth++] = 1;
    while (depth > 0) {
        unsigned node = waiting[--depth];
        bool open = gap(node) <= bound;
        while (open && node < tree.leaves) {
            const Real left = gap(2 * node), right = gap(2 * node + 1);
            node = 2 * node + (right < left);
            if (max(left, right) <= bound) waiting[depth++] = node ^ 1;
            open = min(left, right) <= bound;
        }
        if (!open) continue;
        const i64 start = (node - tree.leaves) * LEAF_ITEMS;
        for (i64 item = start; item < min(start + LEAF_ITEMS, tree.count); ++item) visit(item);
    }
}

// Calls visit(item, square) for the points whose rough square is within `bound`, which it may
// lower.
template <class Visit>
DEVICE void walk_roughly(const Tree& tree, const Place& place, const RoughQuery& query,
                         const float& bound, Visit visit) {
    const auto offer = [&](i64 item, float square) INLINED {
        if (square <= bound) visit(item, square);
    };
    if (tree.is_split()) {
        const auto gap = [&](unsigned node) { return query.square_to(tree.split_boxes[node]); };
        return walk(tree, gap, bound, [&](i64 item) INLINED {
            offer(item, query.square_to(tree.split_places[item]));
        });
    }
    const double to_square = tree.frame.scale * tree.frame.scale, from_square = 1 / to_square;
    double reach = query.is_lost() ? INF : bound * from_square;
    const auto gap = [&](unsigned node) { return squared_gap(tree.boxes[node], place); };
    walk(tree, gap, reach, [&](i64 item) INLINED {
        const double squared = squared_separation(place, tree.places[item]);
        if (squared > reach) return;
        offer(item, query.is_lost() ? 0.0f : (float)(squared * to_square));
        if (!query.is_lost()) reach = bound * from_square;
    });
}
