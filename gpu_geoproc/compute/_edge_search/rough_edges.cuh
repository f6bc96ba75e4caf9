// The walk over the targets' edges in float32, which a GeForce does many times as fast. It finds
// every edge that the exact walk would, and a few more.
#include "near_edges.cuh"

#define LARGEST_ROUGH 1e15f  // Products of larger coordinates could overflow.

// Copies of an index's arrays, measured from `origin` and multiplied by `scale`. The origin is the
// middle of the grid, so rounding stays small beside a cell wherever the targets lie.
struct RoughTargets {
    double x, y, scale;
    const float *boxes, *edge_boxes, *edges;
};

// Fills one of those arrays. Every second pair of a box is negated, as trees.py explains.
KERNEL round_pairs(i64 first, i64 last, const double2* __restrict__ pairs, i64 are_boxes, double x,
                   double y, double scale, float* __restrict__ rounded) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const double sign = are_boxes && i % 2 ? -1 : 1;
    rounded[2 * i] = (float)((sign * pairs[i].x - x) * scale);
    rounded[2 * i + 1] = (float)((sign * pairs[i].y - y) * scale);
}

// A distance is known to lie between these.
class RoughDistance {
   public:
    float least, most;
};

// The edges near one point. Lengths are scaled as in `RoughTargets`.
class RoughEdges {
    const IndexedTargets& index;
    const RoughTargets& rough;
    double2 exact;
    float2 p;
    float size;

    DEVICE float gap(const float* boxes, LeafSpan span) const {
        const float4 box = ((const float4*)boxes)[span.node()];
        const float x = max(max(box.x - p.x, p.x - box.z), 0.f);
        const float y = max(max(box.y - p.y, p.y - box.w), 0.f);
        return x * x + y * y;
    }

    // With u = 2^-24, rounding moves the distance by under 13 u times the sum of all coordinates.
    DEVICE RoughDistance distance_to(i64 number) const {
        const bool is_point = !index.shapes.trees.edge_starts;
        const float2* ends = (const float2*)rough.edges + (is_point ? number : 2 * number);
        const float2 a = ends[0], b = ends[is_point ? 0 : 1];
        const float sum = size + fabsf(a.x) + fabsf(a.y) + fabsf(b.x) + fabsf(b.y);
        if (!(sum < LARGEST_ROUGH)) return {0, (float)INF};
        const float2 step = {b.x - a.x, b.y - a.y}, away = {p.x - a.x, p.y - a.y};
        const float whole = max(step.x * step.x + step.y * step.y, 1e-30f);
        const float share = min(max((away.x * step.x + away.y * step.y) / whole, 0.f), 1.f);
        const float x = away.x - share * step.x, y = away.y - share * step.y;
        const float distance = sqrt(x * x + y * y), error = 1e-6f * (sum + 1);
        return {distance - error, distance + error};
    }

   public:
    DEVICE RoughEdges(const IndexedTargets& index, const RoughTargets& rough, double2 point)
        : index(index),
          rough(rough),
          exact(point),
          p{(float)((point.x - rough.x) * rough.scale), (float)((point.y - rough.y) * rough.scale)},
          size(fabsf(p.x) + fabsf(p.y)) {}

    // Calls visit(target, the edge's number, its distance) for each edge that may be within
    // `reach`. The visitor returns the reach from then on, or a negative number to stop.
    template <class Visit>
    DEVICE void operator()(float reach, Visit visit) const {
        // A box's gap is off by under 4 u times the sum of itself and the point's coordinates.
        const auto padded = [&] { return reach + 1e-6f * (reach + size); };
        float box_reach = padded();
        const auto offer = [&](i64 target, i64 number) {
            const RoughDistance distance = distance_to(number);
            if (distance.least > box_reach) return true;
            reach = visit(target, number, distance), box_reach = padded();
            return reach >= 0;
        };
        const auto target_gap = [&](LeafSpan span) -> float {
            if (is_stacked(index, span, 1)) return (float)INF;
            const float apart = gap(rough.boxes, span);
            if (!index.capsules || apart > box_reach * box_reach) return apart;
            const Extent<2> place = {{exact.x, exact.y}, {exact.x, exact.y}};
            const double beside = place.capsule_gap(index.capsules, span.node());
            return max(apart, (float)(beside * rough.scale * rough.scale));
        };
        descend({0, (int)index.count}, target_gap, box_reach, [&](int found) {
            const i64 target = index.order[found];
            if (index.leaf_edges) return offer(target, index.leaf_edges[found]);
            const EdgeTree<PlanarSurface> tree(index.shapes.trees, target);
            descend(
                tree.root, [&](LeafSpan span) { return gap(rough.edge_boxes, span); }, box_reach,
                [&](int leaf) {
                    for (i64 i = tree.first(leaf); i < tree.first(leaf + 1); ++i)
                        if (!offer(target, i)) return false;
                    return true;
                });
            return reach >= 0;
        });
    }
};
