// IDW over the nearest few samples, on a CPU. neighbours.cu also takes barriers and any count.
#include "../_point_search/kd_tree.h"
#include "weights.cuh"

// Estimates one target's fields, which lie `size` apart in `out`.
DEVICE void estimate_from(const KdTree& tree, const Packet& packet, int lane,
                          const NearestPoints& found, const Weighting& weighting,
                          const double* masses, i64 min_points, i64 size, double* out) {
    RelativeWeights weights;
    double sum = 0;
    for (i64 field = 1; field < weighting.fields; ++field) out[field * size] = 0;
    const auto add = [&](i64 sample, double distance) {
        weights.add(distance * distance, masses ? masses[sample] : 1.0, weighting);
        sum = weights.with(sum, weighting.value(sample, 0));
        for (i64 field = 1; field < weighting.fields; ++field)
            out[field * size] = weights.with(out[field * size], weighting.value(sample, field));
    };
    if (found.has_more)
        for_each_near(tree, packet, lane, found.bound, add);
    else
        for (int rank = 0; rank < found.count; ++rank)
            add(found.indexes[rank], found.distances[rank]);
    out[0] = sum;
    const double total = weights.count >= min_points ? weights.total : NOT_A_NUMBER;
    for (i64 field = 0; field < weighting.fields; ++field)
        out[field * size] = weighting.restore(out[field * size] / total, field);
}

// Item i takes 8 consecutive targets. The other arguments are those of `estimate`.
KERNEL estimate_from_nearest(i64 first, i64 last, KdTree tree, Neighbourhood search,
                             Weighting weighting, const double* masses, i64 min_points,
                             Lattice located, const i64* own, i64 columns, i64 size, double* out) {
    for (i64 start = 8 * first; start < min(8 * first + 8, size); start += PACKET) {
        const int count = (int)min<i64>(PACKET, size - start);
        Packet packet;
        for (int lane = 0; lane < count; ++lane) {
            const i64 i = start + lane, row = i / columns, column = i % columns;
            const double x = located.x.at(0, row, column), y = located.y.at(0, row, column);
            if (!isnan(x + y)) packet.set(lane, make_place(tree.metric, x, y), own ? own[i] : -1);
        }
        const PacketSearch near(tree, packet, search);
        for (int lane = 0; lane < count; ++lane) {
            NearestPoints found;  // A target off the Earth has no neighbours, and so gets NaN.
            if (packet.lanes >> lane & 1) near.measure(tree, packet, lane, search, found);
            estimate_from(tree, packet, lane, found, weighting, masses, min_points, size,
                          out + start + lane);
        }
    }
}
