// The nearest few targets, and the count of those within a limit, on a CPU.
#include "../_point_search/kd_tree.h"

// Inputs, with an order in which neighbours follow one another. Item i takes 8 of them.
struct OrderedInputs {
    const double* points;
    const i64 *order, *own;
    i64 count;

    // Calls solve(packet, rows) for each packet of an item.
    template <class Solve>
    DEVICE void in_packets(i64 item, Metric metric, Solve solve) const {
        for (i64 start = 8 * item; start < min(8 * item + 8, count); start += PACKET) {
            Packet packet;
            for (int lane = 0; lane < PACKET && start + lane < count; ++lane) {
                const i64 row = order[start + lane];
                const Place place = make_place(metric, points[2 * row], points[2 * row + 1]);
                packet.set(lane, place, own ? own[row] : -1);
            }
            solve(packet, order + start);
        }
    }
};

// Puts each run of tied neighbours in the order of their indexes. This is the twin of ties.py.
DEVICE void break_ties(const KdTree& tree, const Packet& packet, int lane, NearestPoints& found) {
    for (int start = 0, stop = 1; start < found.count; start = stop++) {
        while (stop < found.count &&
               found.distances[stop] - found.distances[stop - 1] <= tree.metric.tie)
            ++stop;
        int filled = start;
        const auto insert = [&](i64 index, double distance) {
            if (filled == stop && index > found.indexes[stop - 1]) return;
            int at = filled < stop ? filled++ : stop - 1;
            for (; at > start && found.indexes[at - 1] > index; --at)
                found.indexes[at] = found.indexes[at - 1],
                found.distances[at] = found.distances[at - 1];
            found.indexes[at] = index, found.distances[at] = distance;
        };
        if (stop < found.count || !found.has_more) {
            while (filled < stop) insert(found.indexes[filled], found.distances[filled]);
            continue;
        }
        const double nearest = found.distances[start];
        for_each_near(tree, packet, lane, found.bound, [&](i64 index, double distance) {
            if (distance >= nearest) insert(index, distance);
        });
    }
}

// Fills a row of `search.count` for each input, with infinite distances after its last neighbour.
// If `targets` is null, only the distances are wanted, and ties need no breaking.
KERNEL list_nearest(i64 first, i64 last, KdTree tree, Neighbourhood search, OrderedInputs inputs,
                    i64* targets, double* distances) {
    inputs.in_packets(first, tree.metric, [&](const Packet& packet, const i64* rows) {
        const PacketSearch near(tree, packet, search);
        for (int lane = 0; lane < __popc(packet.lanes); ++lane) {
            NearestPoints found;
            near.measure(tree, packet, lane, search, found);
            if (targets) break_ties(tree, packet, lane, found);
            for (i64 rank = 0, at = rows[lane] * search.count; rank < search.count; ++rank, ++at) {
                distances[at] = rank < found.count ? found.distances[rank] : INF;
                if (targets && rank < found.count) targets[at] = found.indexes[rank];
            }
        }
    });
}

// A target whose squared separation is under `surely` is within the limit without being measured,
// and so are all of a box that is. That holds for an input's own target too, which is taken off at
// the end.
KERNEL count_within(i64 first, i64 last, KdTree tree, double limit, OrderedInputs inputs,
                    i64* counts) {
    // The cap keeps the square finite where there is no limit.
    const double reach = fmin(sure_reach(tree.metric, limit), 1e150), surely = reach * reach;
    inputs.in_packets(first, tree.metric, [&](Packet& packet, const i64* rows) {
        const Doubles bounds = splat(tree.squared_reach(limit)), own = packet.own;
        packet.own = splat(-1.0);
        Doubles found = {};
        const auto is_near = [&](int lane, double index) {
            return distance_between(tree.metric, packet.places[lane], tree.place(index)) <= limit;
        };
        const auto settle = [&](const KdNode& node, unsigned lanes) {
            const unsigned whole = lanes & lanes_below(packet.squared_spans(node), splat(surely));
            found += chosen_lanes(whole) == 0.0 ? splat(1.0 * (node.stop - node.start)) : Doubles{};
            return lanes ^ whole;
        };
        const auto count = [&](const KdPoint& point, Doubles squared) {
            found += squared < surely ? splat(1.0) : Doubles{};
            unsigned doubtful =
                lanes_below(squared, bounds) & lanes_at_least(squared, splat(surely));
            for (; doubtful; doubtful &= doubtful - 1)
                found += chosen_lanes(doubtful & -doubtful) == 0.0
                             ? splat(1.0 * is_near(__ffs(doubtful) - 1, point.index))
                             : Doubles{};
        };
        walk_packet<false>(tree, packet, packet.lanes, bounds, settle, count);
        for (int lane = 0; lane < __popc(packet.lanes); ++lane)
            counts[rows[lane]] = (i64)found[lane] - (own[lane] >= 0 && is_near(lane, own[lane]));
    });
}
