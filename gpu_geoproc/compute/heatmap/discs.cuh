// The discs and kernel functions of a heat map. problem.py explains RIM and UNREACHED.
#include "../geodesy/arcs.cuh"
#include "../_point_search/tree.cuh"
#include "../_raster/lattice.cuh"

#define RIM 1e-6
#define UNREACHED (-0.0)
// Adding this keeps a product such as 0 times -1 from passing for UNREACHED.
#define NOT_UNREACHED 0.0

enum { QUARTIC, TRIANGULAR, UNIFORM, TRIWEIGHT, EPANECHNIKOV };

struct Discs {
    Tree tree;
    const double2* sizes;  // In the tree's order: the height, and 1 / radius^2.
    double squared_reach;  // That of the widest disc, in the tree's space.
    Metric metric;
    Arcs arcs;
    i64 shape;
    double decay;
    // `sizes` in the tree's rough frame and over the greatest height, or null for float64 alone.
    const float2* rough_sizes;
    double greatest_height;

    DEVICE bool may_reach(i64 item, const Box& cells) const {
        return squared_gap(cells, tree.places[item]) <= squared_reach;
    }

    // Calls visit(first) for each run of `RUN` discs that may reach into the box.
    template <int RUN, class Visit>
    DEVICE void over(const Box& cells, Visit visit) const {
        const auto gap = [&](unsigned node) {
            const Box& box = tree.boxes[node];
            double squared = 0;
            for (int axis = 0; axis < 3; ++axis) {
                const double beyond =
                    max(box.low[axis] - cells.high[axis], cells.low[axis] - box.high[axis]);
                squared += beyond > 0 ? beyond * beyond : 0.0;
            }
            return squared;
        };
        in_runs<RUN>(gap, squared_reach, visit);
    }

    // The upper levels of the tree are a tree of such runs.
    template <int RUN, class Real, class Gap, class Visit>
    DEVICE void in_runs(Gap gap, Real bound, Visit visit) const {
        Tree runs = tree;
        runs.leaves = max(tree.leaves / RUN, 1LL), runs.count = (tree.count + RUN - 1) / RUN;
        walk(runs, gap, bound, [&](i64 run) { visit(run * RUN); });
    }

    // Returns 1 - (distance / radius)^2, from the exact geodesic.
    DEVICE double exact_rest(const Place& cell, i64 item) const {
        const double distance = distance_between(metric, cell, tree.places[item]);
        return 1 - distance * distance * sizes[item].y;
    }
};

// Whether a warp should take a whole run of discs, given a bit for each that may reach its cells.
DEVICE bool is_mostly_near(const Discs& discs, i64 start, unsigned near) {
    return start + WARP <= discs.tree.count && 4 * __popc(near) >= WARP;
}

// Returns the kernel function at rest = 1 - (distance / radius)^2, for a number or a vector.
template <class Value>
DEVICE Value kernel_at(i64 shape, double decay, Value rest) {
    if (shape == QUARTIC) return rest * rest;
    if (shape == TRIWEIGHT) return rest * rest * rest;
    if (shape == EPANECHNIKOV) return rest;
    return shape == UNIFORM ? Value{} + 1.0 : 1.0 - (1 - decay) * sqrt(1.0 - rest);
}

// Calls a function template with the shape as its argument, so that its loops are compiled for
// each.
#define WITH_SHAPE(shape, function, ...)                       \
    (shape == QUARTIC      ? function<QUARTIC>(__VA_ARGS__)    \
     : shape == TRIANGULAR ? function<TRIANGULAR>(__VA_ARGS__) \
     : shape == UNIFORM    ? function<UNIFORM>(__VA_ARGS__)    \
     : shape == TRIWEIGHT  ? function<TRIWEIGHT>(__VA_ARGS__)  \
                           : function<EPANECHNIKOV>(__VA_ARGS__))
