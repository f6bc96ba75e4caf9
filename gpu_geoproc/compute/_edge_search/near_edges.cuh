// Finds the edges and the areas near one place, for the searches of whole tiles.
#include "search.cuh"

// Calls visit(leaf) for the targets' leaves whose box is within `reach`, which it may lower.
template <int AXES, class Visit>
DEVICE void near_leaves(const IndexedTargets& index, const Extent<AXES>& place, const double& reach,
                        Visit visit) {
    const auto gap = [&](LeafSpan span) -> double {
        // The first of a stack wins every tie with the others.
        if (is_stacked(index, span, 1)) return INF;
        const double apart = place.gap(Extent<AXES>::stored(index.boxes, span.node()));
        return index.capsules ? max(apart, place.capsule_gap(index.capsules, span.node())) : apart;
    };
    descend({0, (int)index.count}, gap, reach, visit);
}

// Calls visit(target, edge, its number) for the edges that may be within `reach`. The visitor may
// lower that, and gives false to stop.
template <class Surface, class Visit>
DEVICE void for_each_near_edge(const IndexedTargets& index, const Extent<Surface::AXES>& place,
                               const double& reach, Visit visit) {
    bool goes_on = true;
    near_leaves(index, place, reach, [&](int found) {
        const i64 target = index.order[found];
        const EdgeTree<Surface> tree(index.shapes.trees, target);
        if (index.leaf_edges)
            return visit(target, tree.edge(index.leaf_edges[found]), index.leaf_edges[found]);
        descend(
            tree.root, [&](LeafSpan span) { return place.gap(tree.box(span)); }, reach,
            [&](int leaf) {
                for (i64 i = tree.first(leaf); goes_on && i < tree.first(leaf + 1); ++i)
                    goes_on = visit(target, tree.edge(i), i);
                return goes_on;
            });
        return goes_on;
    });
}

// Returns the first area that holds a place, whose `anchor` is on the areas' map, or -1.
template <int AXES>
DEVICE i64 first_holder(const IndexedTargets& index, const Extent<AXES>& place, double2 anchor,
                        double margin) {
    i64 holder = -1;
    if (index.shapes.areas.paths)
        near_leaves(index, place, margin, [&](int leaf) {
            const i64 target = index.order[leaf];
            if ((holder < 0 || target < holder) && has_area(index.shapes, target) &&
                area_holds(index.shapes.areas, target, anchor))
                holder = target;
            return true;
        });
    return holder;
}
