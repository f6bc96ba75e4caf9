// Keeps the shortest links from one input.
#include "search.cuh"

// Each array has a row for every link. `ends` may be null.
struct ShortestLinks {
    i64* targets;
    double *distances, *ends;
};

template <class Surface>
DEVICE void store_link(const ShortestLinks& out, i64 at, i64 target,
                       const ShortestLink<typename Surface::Point>& link) {
    out.targets[at] = target, out.distances[at] = link.distance;
    if (!out.ends) return;
    Surface::store(link.from, out.ends + 2 * Surface::AXES * at);
    Surface::store(link.to, out.ends + 2 * Surface::AXES * at + Surface::AXES);
}

// Keeps `count` links in order, and says whether one that ties with the last was left out.
template <class Surface, template <class> class Query>
DEVICE bool keep_nearest(const Query<Surface>& query, double limit, i64 own, double tie,
                         const ShortestLinks& out, i64 base, i64 count) {
    i64 kept = 0;
    double reach = query.surface.reach(limit), bound = limit, left_out = INF;
    const auto visit = [&](i64 target) {
        if (target == own) return;
        // Once the last one kept touches the input and a tie is known, only a lower id matters.
        const i64 last = base + count - 1;
        if (kept == count && out.distances[last] == 0 && left_out <= bound &&
            target > out.targets[last])
            return;
        // In a tree of single edges a target comes again, and it was measured whole the first time.
        for (i64 i = 0; query.index.leaf_edges && i < kept; ++i)
            if (out.targets[base + i] == target) return;
        const auto link = query.link_to(target, bound, -1);
        if (!link.is_found) return;
        i64 at = base + kept;
        for (; at > base; --at) {
            const double ahead = out.distances[at - 1] - link.distance;
            if (fabs(ahead) <= tie ? out.targets[at - 1] < target : ahead < 0) break;
            if (at == base + count) {
                left_out = min(left_out, out.distances[at - 1]);
                continue;
            }
            out.targets[at] = out.targets[at - 1], out.distances[at] = out.distances[at - 1];
            for (int i = 0; out.ends && i < 2 * Surface::AXES; ++i)
                out.ends[2 * Surface::AXES * at + i] = out.ends[2 * Surface::AXES * (at - 1) + i];
        }
        if (at == base + count)
            left_out = min(left_out, link.distance);
        else
            store_link<Surface>(out, at, target, link);
        kept += kept < count;
        if (kept < count) return;
        bound = min(limit, out.distances[base + count - 1] + tie);
        reach = query.surface.reach(bound);
    };
    // Visit count + 2 targets of a stack: one more shows a tie, and one may be the input itself.
    query.for_each_target(reach, [](LeafSpan) { return false; }, visit, count + 2);
    for (i64 at = base + kept; at < base + count; ++at)
        out.targets[at] = -1, out.distances[at] = INF;
    return left_out <= bound && left_out < INF;
}
