// Walks the trees that shapes.py builds. trees.py gives their layout.
#include "surfaces.cuh"

#define LEAF_EDGES 4
#define MOST_DEPTH 32

// Plain points have only `edges`, with one point in each row.
struct EdgeTrees {
    const double *edges, *boxes;
    const i64 *edge_starts, *leaf_starts;
};

struct AreaTrees {
    EdgeTrees trees;  // These are on the polygons' own map.
    const i64* paths;
    double lap;
    i64 winding_mask;
};

struct IndexedShapes {
    EdgeTrees trees;
    const double *extents, *capsules;  // See capsules.py. Either may be null.
    AreaTrees areas;
    const i64* anchor_starts;
    const double *anchors, *anchor_places;
};

struct IndexedTargets {
    IndexedShapes shapes;
    const i64* order;
    const double *boxes, *capsules;
    const i64* stacks;      // For each leaf the first with the same geometry, or null.
    const i64* leaf_edges;  // If each leaf is one edge of its target, that edge. Otherwise null.
    i64 count;
};

// A node of a tree, given as the run of leaves under it.
struct LeafSpan {
    int low, high;

    DEVICE bool is_leaf() const { return high - low == 1; }
    DEVICE int middle() const { return low + (high - low) / 2; }
    DEVICE i64 node() const { return is_leaf() ? 2LL * low : 2LL * middle() - 1; }
    DEVICE LeafSpan left() const { return {low, middle()}; }
    DEVICE LeafSpan right() const { return {middle(), high}; }
};

// Whether a node lies in one stack of equal targets, under at least `depth` of its members.
DEVICE bool is_stacked(const IndexedTargets& index, LeafSpan span, i64 depth) {
    return index.stacks && index.stacks[span.high - 1] <= span.low - depth;
}

template <int AXES>
class Extent {
   public:
    double low[AXES], high[AXES];

    static DEVICE Extent stored(const double* boxes, i64 row) {
        Extent box;
        for (int i = 0; i < AXES; ++i)
            box.low[i] = boxes[2 * AXES * row + i], box.high[i] = -boxes[2 * AXES * row + AXES + i];
        return box;
    }
    static DEVICE Extent of_point(const double* at) {
        Extent box;
        for (int i = 0; i < AXES; ++i) box.low[i] = box.high[i] = at[i];
        return box;
    }

    // `gap` and `farthest` give the least and the greatest squared distance between two boxes.
    DEVICE double gap(const Extent& other) const {
        double sum = 0;
        for (int i = 0; i < AXES; ++i) {
            const double apart = max(max(low[i] - other.high[i], other.low[i] - high[i]), 0.0);
            sum += apart * apart;
        }
        return sum;
    }
    DEVICE double farthest(const Extent& other) const {
        double sum = 0;
        for (int i = 0; i < AXES; ++i) {
            const double apart = max(high[i] - other.low[i], other.high[i] - low[i]);
            sum += apart * apart;
        }
        return sum;
    }

    // A lower bound of the squared gap to the capsule in that row of `capsules`.
    DEVICE double capsule_gap(const double* capsules, i64 row) const {
        const double *a = capsules + (2 * AXES + 1) * row, *b = a + AXES;
        double away[AXES], along = 0, whole = 0, apart = 0;
        for (int i = 0; i < AXES; ++i) {
            away[i] = (low[i] + high[i]) / 2 - a[i];
            along += away[i] * (b[i] - a[i]), whole += (b[i] - a[i]) * (b[i] - a[i]);
        }
        const double share = min(max(along / max(whole, 1e-200), 0.0), 1.0);
        for (int i = 0; i < AXES; ++i) {
            const double across = away[i] - share * (b[i] - a[i]);
            apart += across * across;
        }
        const double gap = max(sqrt(apart) - a[2 * AXES] - sqrt(farthest(*this)) / 2, 0.0);
        return gap * gap;
    }
};

// Calls visit(leaf) for each leaf whose squared gap(span) is within `reach`, nearer ones first.
// The visitor may lower the reach, and gives false to stop.
template <class Gap, class Real, class Visit>
DEVICE void descend(LeafSpan span, Gap gap, const Real& reach, Visit visit) {
    LeafSpan waiting[MOST_DEPTH];
    Real gaps[MOST_DEPTH], apart = 0;
    for (int depth = 0;;) {
        if (apart <= reach * reach) {
            if (!span.is_leaf()) {
                const Real left = gap(span.left()), right = gap(span.right());
                waiting[depth] = right < left ? span.left() : span.right();
                gaps[depth] = max(left, right);
                depth += gaps[depth] <= reach * reach;
                span = right < left ? span.right() : span.left(), apart = min(left, right);
                continue;
            }
            if (!visit(span.low)) return;
        }
        if (!depth--) return;
        span = waiting[depth], apart = gaps[depth];
    }
}

// One geometry's edges, and the tree of boxes over them.
template <class Surface>
class EdgeTree {
    const EdgeTrees& trees;
    i64 shift, end;

   public:
    typedef Extent<Surface::AXES> Box;
    LeafSpan root;

    DEVICE EdgeTree(const EdgeTrees& all, i64 row) : trees(all) {
        const bool is_plain = !all.edge_starts;
        root.low = is_plain ? row : all.leaf_starts[row];
        root.high = is_plain ? row + 1 : all.leaf_starts[row + 1];
        shift = (is_plain ? row : all.edge_starts[row]) - (i64)LEAF_EDGES * root.low;
        end = is_plain ? row + 1 : all.edge_starts[row + 1];
    }

    DEVICE i64 first(int leaf) const { return min(shift + (i64)LEAF_EDGES * leaf, end); }
    DEVICE i64 size() const { return end - first(root.low); }
    DEVICE typename Surface::Edge edge(i64 number) const {
        const double* edges = trees.edges;
        return trees.edge_starts
                   ? Surface::edge(edges + sizeof(typename Surface::Edge) / 8 * number)
                   : Surface::edge(Surface::point(edges + Surface::AXES * number));
    }
    DEVICE Box box(LeafSpan span) const {
        return trees.edge_starts ? Box::stored(trees.boxes, span.node())
                                 : Box::of_point(trees.edges + (i64)Surface::AXES * span.low);
    }
};

// Counts the signed crossings of the rings with a ray from the point to the east. A stretch of
// one ring that lies wholly east of the point crosses as the line between its ends does.
DEVICE i64 winding_number(const EdgeTree<PlanarSurface>& rings, const i64* paths, double2 p) {
    LeafSpan waiting[MOST_DEPTH + 1];
    int depth = 0;
    i64 winding = 0;
    waiting[depth++] = rings.root;
    while (depth) {
        const LeafSpan span = waiting[--depth];
        const Extent<2> box = rings.box(span);
        if (p.y < box.low[1] || p.y >= box.high[1] || p.x > box.high[0]) continue;
        const i64 first = rings.first(span.low), last = rings.first(span.high) - 1;
        if (p.x < box.low[0] && paths[first] == paths[last]) {
            winding += (rings.edge(last).b.y > p.y) - (rings.edge(first).a.y > p.y);
        } else if (!span.is_leaf()) {
            waiting[depth++] = span.left(), waiting[depth++] = span.right();
        } else {
            for (i64 i = first; i <= last; ++i) {
                const PlanarSurface::Edge edge = rings.edge(i);
                const int rise = (edge.b.y > p.y) - (edge.a.y > p.y);
                if (rise * cross(edge.b - edge.a, p - edge.a) > 0) winding += rise;
            }
        }
    }
    return winding;
}

__device__ __noinline__ bool area_holds(const AreaTrees& areas, i64 row, double2 p) {
    const EdgeTree<PlanarSurface> rings(areas.trees, row);
    const Extent<2> box = rings.box(rings.root);
    if (areas.lap) p.x -= areas.lap * floor((p.x - box.low[0]) / areas.lap);
    for (; p.x >= box.low[0] && p.x <= box.high[0]; p.x += areas.lap ? areas.lap : INF)
        if (winding_number(rings, areas.paths, p) & areas.winding_mask) return true;
    return false;
}

DEVICE bool has_area(const IndexedShapes& shapes, i64 row) {
    const i64* starts = shapes.areas.trees.edge_starts;
    return starts && starts[row + 1] > starts[row];
}

// The place of the first part of a geometry that starts inside an area, or null.
DEVICE const double* anchor_inside(const IndexedShapes& held, i64 row, const IndexedShapes& holding,
                                   i64 holder, int axes) {
    if (!has_area(holding, holder)) return nullptr;
    const i64* starts = held.anchor_starts;
    for (i64 i = starts ? starts[row] : row; i < (starts ? starts[row + 1] : row + 1); ++i)
        if (area_holds(holding.areas, holder, PlanarSurface::point(held.anchors + 2 * i)))
            return held.anchor_places + axes * i;
    return nullptr;
}

// One input, and its searches among the targets.
template <class Surface>
class ShapeQuery {
   public:
    typedef typename Surface::Point Point;
    typedef Extent<Surface::AXES> Box;

    const Surface& surface;
    const IndexedTargets& index;

   private:
    const IndexedShapes& inputs;
    i64 row;
    EdgeTree<Surface> own;
    bool is_point;

   public:
    Point start;
    Box extent, start_box;

    DEVICE ShapeQuery(const Surface& on, const IndexedTargets& targets, const IndexedShapes& all,
                      i64 number)
        : surface(on), index(targets), inputs(all), row(number), own(all.trees, number) {
        const typename Surface::Edge edge = own.edge(own.first(own.root.low));
        start = edge.a, is_point = own.size() == 1 && edge.a == edge.b;
        start_box = box_of(start);
        extent = all.extents ? Box::stored(all.extents, row) : start_box;
    }

    DEVICE Box target_box(LeafSpan span) const { return Box::stored(index.boxes, span.node()); }

    // Calls visit(target) for those that may be within `reach`. skip(span) may settle a node.
    // With a `depth`, only that many of each stack are visited.
    template <class Skip, class Visit>
    DEVICE void for_each_target(const double& reach, Skip skip, Visit visit, i64 depth = 0) const {
        // The box of a long line holds much that is far from the line.
        const bool is_long = !own.root.is_leaf() && !has_area(inputs, row);
        const bool may_refine =
            is_long || index.capsules || inputs.capsules || (depth && index.stacks);
        const auto gap = [&](LeafSpan span) {
            const double apart = may_refine ? refined_gap(span, is_long, depth, reach)
                                            : extent.gap(target_box(span));
            return apart <= reach * reach && skip(span) ? INF : apart;
        };
        const LeafSpan root = {0, (int)index.count};
        if (index.count && gap(root) <= reach * reach)
            descend(root, gap, reach, [&](int leaf) { return visit(index.order[leaf]), true; });
    }

    // Returns the shortest link to a target, if it is within `limit`. The search may stop at the
    // first link that is within `enough`.
    __device__ __noinline__ ShortestLink<Point> link_to(i64 target, double limit,
                                                        double enough) const {
        ShortestLink<Point> link = {limit, surface.reach(limit)};
        const double* inside = anchor_inside(inputs, row, index.shapes, target, Surface::AXES);
        if (!inside) inside = anchor_inside(index.shapes, target, inputs, row, Surface::AXES);
        if (inside) return link.take(0, Surface::point(inside), Surface::point(inside)), link;

        // Geodesics are dear, so a first pass finds how near the nearest edge is, to a few metres.
        const EdgeTree<Surface> other(index.shapes.trees, target);
        link.may_be_rough = own.size() + other.size() > 2;
        for (;; link.may_be_rough = link.is_rough = link.is_found = false) {
            if (is_point)
                from_point(link, other, enough);
            else
                from_edges(link, other, enough);
            if (!link.is_rough || (link.is_found && link.distance <= enough)) return link;
        }
    }

   private:
    static DEVICE Box box_of(Point p) {
        double coordinates[Surface::AXES];
        Surface::store(p, coordinates);
        return Box::of_point(coordinates);
    }

    // The squared gap to a node, tightened by the line itself and by capsules. It is kept out of
    // line, so that the usual search stays small.
    __device__ __noinline__ double refined_gap(LeafSpan span, bool is_long, i64 depth,
                                               double reach) const {
        if (depth && is_stacked(index, span, depth)) return INF;
        const Box box = target_box(span);
        double apart = extent.gap(box);
        if (apart > reach * reach) return apart;
        if (is_long) apart = gap_from_line(box, reach);
        if (index.capsules) apart = max(apart, extent.capsule_gap(index.capsules, span.node()));
        if (inputs.capsules) apart = max(apart, box.capsule_gap(inputs.capsules, row));
        return apart;
    }

    DEVICE double gap_from_line(const Box& box, double reach) const {
        double least = INF;
        descend(
            own.root, [&](LeafSpan span) { return box.gap(own.box(span)); }, reach,
            [&](int leaf) {
                least = min(least, box.gap(own.box({leaf, leaf + 1})));
                reach = sqrt(least) * (1 - 1e-9);
                return least > 0;
            });
        return least * (1 - 1e-8);
    }

    // The squared gap between a node of each tree, or infinity if they hold no shorter link.
    DEVICE double gap_between(ShortestLink<Point>& link, LeafSpan a, const Box& box,
                              const EdgeTree<Surface>& other, LeafSpan b,
                              const Box& other_box) const {
        const double gap = box.gap(other_box);
        if (!surface.is_far_side(gap) || gap > link.reach * link.reach) return gap;
        const Point p = own.edge(own.first(a.middle())).a,
                    q = other.edge(other.first(b.middle())).a;
        return surface.rules_out(link, p, sqrt(box_of(p).farthest(box)), q,
                                 sqrt(box_of(q).farthest(other_box)))
                   ? INF
                   : gap;
    }

    DEVICE void from_point(ShortestLink<Point>& link, const EdgeTree<Surface>& other,
                           double enough) const {
        const auto gap = [&](LeafSpan span) {
            return gap_between(link, own.root, start_box, other, span, other.box(span));
        };
        descend(other.root, gap, link.reach, [&](int leaf) {
            for (i64 i = other.first(leaf); i < other.first(leaf + 1); ++i)
                surface.offer(link, start, other.edge(i), false);
            return !(link.is_found && link.distance <= enough);
        });
    }

    // Dual-tree traversal: both trees are walked together, and the larger box is opened first.
    DEVICE void from_edges(ShortestLink<Point>& link, const EdgeTree<Surface>& other,
                           double enough) const {
        LeafSpan mine[2 * MOST_DEPTH], theirs[2 * MOST_DEPTH];
        int depth = 0;
        mine[0] = own.root, theirs[depth++] = other.root;
        while (depth && !(link.is_found && link.distance <= enough)) {
            const LeafSpan a = mine[--depth], b = theirs[depth];
            const Box box = own.box(a), other_box = other.box(b);
            if (gap_between(link, a, box, other, b, other_box) > link.reach * link.reach) continue;
            if (a.is_leaf() && b.is_leaf()) {
                for (i64 i = own.first(a.low); i < own.first(a.high); ++i)
                    for (i64 j = other.first(b.low); j < other.first(b.high); ++j)
                        surface.offer(link, own.edge(i), other.edge(j));
            } else if (b.is_leaf() ||
                       (!a.is_leaf() && box.farthest(box) > other_box.farthest(other_box))) {
                const bool is_right =
                    other_box.gap(own.box(a.right())) < other_box.gap(own.box(a.left()));
                mine[depth] = is_right ? a.left() : a.right(), theirs[depth++] = b;
                mine[depth] = is_right ? a.right() : a.left(), theirs[depth++] = b;
            } else {
                const bool is_right = box.gap(other.box(b.right())) < box.gap(other.box(b.left()));
                mine[depth] = a, theirs[depth++] = is_right ? b.left() : b.right();
                mine[depth] = a, theirs[depth++] = is_right ? b.right() : b.left();
            }
        }
    }
};
