// Builds the k-d tree, by cutting each box across the middle of its longest side.
#include "kd_tree.h"

#define KD_LEAF_POINTS 16
#define KD_FEWEST_POINTS 4
// Below this depth nodes are halved by count, so that no tree passes KD_MOST_DEPTH.
#define KD_DEEPEST_CUT 100

// The nodes that have yet to be cut, and how many nodes there are.
struct KdBuild {
    i64 count, waiting, nodes[KD_MOST_DEPTH], depths[KD_MOST_DEPTH];
};

DEVICE KdNode node_of(const KdPoint* points, unsigned start, unsigned stop) {
    KdPoint low = points[start], high = low;
    for (unsigned item = start; item < stop; ++item)
        for (int axis = 0; axis < 3; ++axis) {
            low.at[axis] = min(low.at[axis], points[item].at[axis]);
            high.at[axis] = max(high.at[axis], points[item].at[axis]);
        }
    return {
        {low.at[0], low.at[1], low.at[2]}, {high.at[0], high.at[1], high.at[2]}, 0, start, stop};
}

// Moves a node's points that are below its split to the front, and returns where the others begin.
// It has no branch, since half of them would be mispredicted.
DEVICE unsigned partition(KdPoint* points, const KdNode& node) {
    const unsigned axis = node.axis, stop = node.stop;
    const double split = node.split;
    unsigned middle = node.start;
    for (unsigned item = node.start; item < stop; ++item) {
        const KdPoint point = points[item];
        const bool is_below = points[item].at[axis] < split;
        points[item] = points[middle];
        points[middle] = point;
        middle += is_below;
    }
    return middle;
}

KERNEL embed_kd_points(i64 first, i64 last, KdTree tree) {
    const Place place = tree.place((double)first);
    tree.points[first] = {{place.x, place.y, place.z}, (double)first};
}

// Each item cuts one node, depth first, so that the work stays in the cache. `state` starts as
// zeros, and there must be an item for every node that the tree can have.
KERNEL cut_kd_nodes(i64 first, i64 last, KdTree tree, i64 count, KdBuild* state) {
    KdBuild& build = *state;
    if (first == 0) {
        tree.nodes[0] = node_of(tree.points, 0, (unsigned)count);
        build.count = 1, build.waiting = count > KD_LEAF_POINTS;
    }
    if (!build.waiting) return;
    KdNode& node = tree.nodes[build.nodes[--build.waiting]];
    const i64 depth = build.depths[build.waiting];
    const auto side = [&](unsigned axis) { return node.high[axis] - node.low[axis]; };
    for (unsigned axis = 1; axis < 3; ++axis)
        if (side(axis) > side(node.axis)) node.axis = axis;
    node.split = node.low[node.axis] + side(node.axis) / 2;
    unsigned middle = partition(tree.points, node);
    if (middle == node.start || depth >= KD_DEEPEST_CUT) middle = (node.start + node.stop) / 2;
    // A child takes a few points from the other side if it must, which bounds the count of nodes.
    middle = min(max(middle, node.start + KD_FEWEST_POINTS), node.stop - KD_FEWEST_POINTS);
    node.children = (unsigned)build.count;
    const unsigned ends[] = {node.start, middle, node.stop};
    for (int child = 0; child < 2; ++child) {
        if (ends[child + 1] - ends[child] > KD_LEAF_POINTS)
            build.nodes[build.waiting] = build.count, build.depths[build.waiting++] = depth + 1;
        tree.nodes[build.count++] = node_of(tree.points, ends[child], ends[child + 1]);
    }
}
