// Searches from each input among the targets. One thread takes one input.
#include "nearest.cuh"

struct QueryRows {
    IndexedShapes shapes;
    const i64* rows;   // The rows to search from. The other arrays follow this one.
    const i64* order;  // A Z curve, so that neighbouring threads walk one part of the tree.
    const double* limits;
    const i64* own;  // The target that an input is itself, or -1.
    Scatter scatter;
};

struct NodeTotals {
    const double *sums, *leasts;  // A row of `width` for each node of the targets' tree.
    const i64* places;            // Each target's leaf in that tree.
    i64 width;
};

// Stores the links to the targets within the limit in rows `at` up to `end`. Spare rows get -1.
template <class Surface>
DEVICE void keep_within(const ShapeQuery<Surface>& query, double limit, i64 own,
                        const ShortestLinks& out, i64 at, i64 end) {
    query.for_each_target(
        query.surface.reach(limit), [](LeafSpan) { return false; },
        [&](i64 target) {
            if (target == own || at == end) return;
            const auto link = query.link_to(target, limit, -1);
            if (link.is_found) store_link<Surface>(out, at++, target, link);
        });
    for (; at < end; ++at) out.targets[at] = -1;
}

// Counts the targets within the limit, and totals their values. A node that lies wholly in range is
// taken at once, so the cost follows the range's rim.
template <class Surface>
DEVICE i64 total_within(const ShapeQuery<Surface>& query, double limit, i64 own, NodeTotals totals,
                        double* sums, double* leasts) {
    i64 count = 0;
    for (i64 i = 0; i < totals.width; ++i) sums[i] = 0, leasts[i] = INF;
    const auto add = [&](LeafSpan span) {
        count += span.high - span.low;
        for (i64 i = 0, at = span.node() * totals.width; i < totals.width; ++i, ++at)
            sums[i] += totals.sums[at], leasts[i] = min(leasts[i], totals.leasts[at]);
    };
    const double sure = query.surface.sure_reach(limit);
    const i64 own_place = own < 0 ? -1 : totals.places[own];
    const auto is_settled = [&](LeafSpan span) {
        if (own_place >= span.low && own_place < span.high) return false;
        if (sure > 0 && query.start_box.farthest(query.target_box(span)) <= sure * sure)
            return add(span), true;
        if (!is_stacked(query.index, span, 0)) return false;
        if (query.link_to(query.index.order[span.low], limit, limit).is_found) add(span);
        return true;
    };
    query.for_each_target(query.surface.reach(limit), is_settled, [&](i64 target) {
        if (target == own || !query.link_to(target, limit, limit).is_found) return;
        add({(int)totals.places[target], (int)totals.places[target] + 1});
    });
    return count;
}

DEVICE EllipsoidSurface surface_for(Ellipsoid ellipsoid, const IndexedTargets& index,
                                    const QueryRows& queries) {
    return EllipsoidSurface(ellipsoid,
                            index.shapes.trees.edge_starts || queries.shapes.trees.edge_starts);
}

// The query that one thread takes. `slot` is its index in the arrays of `QueryRows`.
struct QuerySlot {
    i64 slot, row, own;
    double limit;

    DEVICE QuerySlot(const QueryRows& queries, i64 i)
        : slot(queries.order[queries.scatter.item(i)]),
          row(queries.rows[slot]),
          own(queries.own ? queries.own[slot] : -1),
          limit(queries.limits[slot]) {}
};

// These kernels search on the ellipsoid if that has a radius, and otherwise on the plane.
KERNEL nearest_shapes(i64 first, i64 last, Ellipsoid ellipsoid, IndexedTargets index,
                      QueryRows queries, i64 count, double tie, ShortestLinks out, bool* is_tied) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const QuerySlot mine(queries, i);
    if (ellipsoid.a > 0) {
        is_tied[mine.slot] =
            keep_nearest(ShapeQuery<EllipsoidSurface>(surface_for(ellipsoid, index, queries), index,
                                                      queries.shapes, mine.row),
                         mine.limit, mine.own, tie, out, mine.slot * count, count);
    } else {
        is_tied[mine.slot] = keep_nearest(
            ShapeQuery<PlanarSurface>(PlanarSurface(), index, queries.shapes, mine.row), mine.limit,
            mine.own, tie, out, mine.slot * count, count);
    }
}

KERNEL shapes_within(i64 first, i64 last, Ellipsoid ellipsoid, IndexedTargets index,
                     QueryRows queries, const i64* offsets, ShortestLinks out) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const QuerySlot mine(queries, i);
    if (ellipsoid.a > 0) {
        keep_within(ShapeQuery<EllipsoidSurface>(surface_for(ellipsoid, index, queries), index,
                                                 queries.shapes, mine.row),
                    mine.limit, mine.own, out, offsets[mine.slot], offsets[mine.slot + 1]);
    } else {
        keep_within(ShapeQuery<PlanarSurface>(PlanarSurface(), index, queries.shapes, mine.row),
                    mine.limit, mine.own, out, offsets[mine.slot], offsets[mine.slot + 1]);
    }
}

KERNEL total_shapes(i64 first, i64 last, Ellipsoid ellipsoid, IndexedTargets index,
                    QueryRows queries, NodeTotals totals, i64* counts, double* sums,
                    double* leasts) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const QuerySlot mine(queries, i);
    const i64 at = mine.slot * totals.width;
    if (ellipsoid.a > 0) {
        counts[mine.slot] =
            total_within(ShapeQuery<EllipsoidSurface>(surface_for(ellipsoid, index, queries), index,
                                                      queries.shapes, mine.row),
                         mine.limit, mine.own, totals, sums + at, leasts + at);
    } else {
        counts[mine.slot] = total_within(
            ShapeQuery<PlanarSurface>(PlanarSurface(), index, queries.shapes, mine.row), mine.limit,
            mine.own, totals, sums + at, leasts + at);
    }
}
