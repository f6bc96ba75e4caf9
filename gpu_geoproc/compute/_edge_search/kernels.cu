// Searches from each input among the targets. One thread takes one input.
#include "nearest.cuh"

struct Seekers {
    ShapeSet shapes;
    const i64* rows;   // The inputs that are asked for. All the other arrays follow this one.
    const i64* order;  // Along a Z curve, so that neighbouring threads walk one part of the tree.
    const double* limits;
    const i64* own;  // The target that an input is itself, or -1.
    Scatter scatter;
};

struct NodeTotals {
    const double *sums, *leasts;  // A row of `width` for each node of the targets' tree.
    const i64* places;            // Of each target among that tree's leaves.
    i64 width;
};

template <class Surface>
DEVICE void keep_within(const Seeker<Surface>& seeker, double limit, i64 own, const LinkRows& out,
                        i64 at, i64 end) {
    seeker.for_each_target(
        seeker.surface.reach(limit), [](LeafSpan) { return false; },
        [&](i64 target) {
            if (target == own || at == end) return;
            const auto link = seeker.link_to(target, limit, -1);
            if (link.is_found) store_link<Surface>(out, at++, target, link);
        });
    for (; at < end; ++at) out.targets[at] = -1;
}

// A node that lies wholly in range is taken at once, so the cost follows the range's rim.
template <class Surface>
DEVICE i64 total_within(const Seeker<Surface>& seeker, double limit, i64 own, NodeTotals totals,
                        double* sums, double* leasts) {
    i64 count = 0;
    for (i64 i = 0; i < totals.width; ++i) sums[i] = 0, leasts[i] = INF;
    const auto add = [&](LeafSpan span) {
        count += span.high - span.low;
        for (i64 i = 0, at = span.node() * totals.width; i < totals.width; ++i, ++at)
            sums[i] += totals.sums[at], leasts[i] = min(leasts[i], totals.leasts[at]);
    };
    const double sure = seeker.surface.sure_reach(limit);
    const i64 own_place = own < 0 ? -1 : totals.places[own];
    const auto is_settled = [&](LeafSpan span) {
        if (own_place >= span.low && own_place < span.high) return false;
        if (sure > 0 && seeker.start_box.farthest(seeker.target_box(span)) <= sure * sure)
            return add(span), true;
        if (!is_stacked(seeker.index, span, 0)) return false;
        if (seeker.link_to(seeker.index.order[span.low], limit, limit).is_found) add(span);
        return true;
    };
    seeker.for_each_target(seeker.surface.reach(limit), is_settled, [&](i64 target) {
        if (target == own || !seeker.link_to(target, limit, limit).is_found) return;
        add({(int)totals.places[target], (int)totals.places[target] + 1});
    });
    return count;
}

DEVICE Round round_for(Ellipsoid ellipsoid, const ShapeIndex& index, const Seekers& seekers) {
    return Round(ellipsoid, index.shapes.trees.edge_starts || seekers.shapes.trees.edge_starts);
}

// A thread's seeker. The surface is the ellipsoid if that has a radius, and otherwise the plane.
struct Turn {
    i64 slot, row, own;
    double limit;

    DEVICE Turn(const Seekers& seekers, i64 i)
        : slot(seekers.order[seekers.scatter.item(i)]),
          row(seekers.rows[slot]),
          own(seekers.own ? seekers.own[slot] : -1),
          limit(seekers.limits[slot]) {}
};

KERNEL nearest_shapes(i64 first, i64 last, Ellipsoid ellipsoid, ShapeIndex index, Seekers seekers,
                      i64 count, double tie, LinkRows out, bool* is_tied) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const Turn turn(seekers, i);
    if (ellipsoid.a > 0) {
        is_tied[turn.slot] = keep_nearest(
            Seeker<Round>(round_for(ellipsoid, index, seekers), index, seekers.shapes, turn.row),
            turn.limit, turn.own, tie, out, turn.slot * count, count);
    } else {
        is_tied[turn.slot] = keep_nearest(Seeker<Flat>(Flat(), index, seekers.shapes, turn.row),
                                          turn.limit, turn.own, tie, out, turn.slot * count, count);
    }
}

KERNEL shapes_within(i64 first, i64 last, Ellipsoid ellipsoid, ShapeIndex index, Seekers seekers,
                     const i64* offsets, LinkRows out) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const Turn turn(seekers, i);
    if (ellipsoid.a > 0) {
        keep_within(
            Seeker<Round>(round_for(ellipsoid, index, seekers), index, seekers.shapes, turn.row),
            turn.limit, turn.own, out, offsets[turn.slot], offsets[turn.slot + 1]);
    } else {
        keep_within(Seeker<Flat>(Flat(), index, seekers.shapes, turn.row), turn.limit, turn.own,
                    out, offsets[turn.slot], offsets[turn.slot + 1]);
    }
}

KERNEL total_shapes(i64 first, i64 last, Ellipsoid ellipsoid, ShapeIndex index, Seekers seekers,
                    NodeTotals totals, i64* counts, double* sums, double* leasts) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const Turn turn(seekers, i);
    const i64 at = turn.slot * totals.width;
    if (ellipsoid.a > 0) {
        counts[turn.slot] = total_within(
            Seeker<Round>(round_for(ellipsoid, index, seekers), index, seekers.shapes, turn.row),
            turn.limit, turn.own, totals, sums + at, leasts + at);
    } else {
        counts[turn.slot] = total_within(Seeker<Flat>(Flat(), index, seekers.shapes, turn.row),
                                         turn.limit, turn.own, totals, sums + at, leasts + at);
    }
}
