// A k-d tree of points for the CPU, which a packet of queries walks at once, one in each lane of a
// vector. compiled.py builds it.
#include "../../runtime/native/simd.h"
#include "tree.cuh"

#define KD_MOST_DEPTH 136
#define KD_MOST_NEAREST 64

// A point in the space of `Metric.embed`. Its index is a double, so that a vector can carry it.
struct KdPoint {
    double at[3], index;
};

// The points from `start` to `stop`, in a tight box. A leaf has no `children`. Otherwise the first
// child has the points below `split` on the `axis`, and the second follows it.
struct KdNode {
    double low[3], high[3], split;
    unsigned start, stop, children, axis;
};

struct KdTree {
    KdPoint* points;
    KdNode* nodes;
    const double* given;  // The x and y of each point, by its index.
    Metric metric;

    DEVICE Place place(double index) const {
        return make_place(metric, given[2 * (i64)index], given[2 * (i64)index + 1]);
    }

    DEVICE double distance(const Place& query, double index, double squared) const {
        return metric.kind == PLANAR ? sqrt(squared)
                                     : distance_between(metric, query, place(index));
    }

    // Returns a squared separation that every pair within `distance` is strictly below.
    DEVICE double squared_reach(double distance) const {
        const double separation = reach(metric, distance);
        return separation * separation + 1e-300;
    }
};

constexpr int PACKET = LANES<double>;

DEVICE unsigned lanes_below(Doubles a, Doubles b) {
    return lanes_at_least(a, b) ^ ((1u << PACKET) - 1);
}

// Queries that lie near one another, and so mostly open the same nodes.
struct Packet {
    Doubles at[3] = {}, own = {};
    Place places[PACKET];
    unsigned lanes = 0;

    // `itself` is the index of a point that the query must not find, or -1.
    DEVICE void set(int lane, const Place& place, i64 itself) {
        at[0][lane] = place.x, at[1][lane] = place.y, at[2][lane] = place.z;
        own[lane] = (double)itself, places[lane] = place, lanes |= 1u << lane;
    }

    // Returns the squared separations from a point, which are infinite outside the `chosen` lanes
    // and from a query's own point. The sum is rounded as in `squared_length`.
    DEVICE Doubles squared_to(const KdPoint& point, Doubles chosen) const {
        const Doubles x = at[0] - point.at[0], y = at[1] - point.at[1], z = at[2] - point.at[2];
        return own == point.index ? splat(INF) : x * x + y * y + z * z + chosen;
    }

    DEVICE Doubles squared_gaps(const KdNode& node) const {
        Doubles sum = {};
        for (int axis = 0; axis < 3; ++axis) {
            const Doubles below = node.low[axis] - at[axis], above = at[axis] - node.high[axis];
            const Doubles gap = at_least_zero(below > above ? below : above);
            sum += gap * gap;
        }
        return sum;
    }

    // Returns the squared separations from the box's farthest corner.
    DEVICE Doubles squared_spans(const KdNode& node) const {
        Doubles sum = {};
        for (int axis = 0; axis < 3; ++axis) {
            const Doubles below = at[axis] - node.low[axis], above = node.high[axis] - at[axis];
            const Doubles span = below > above ? below : above;
            sum += span * span;
        }
        return sum;
    }
};

// Returns 0 in these lanes, and infinity in the others.
DEVICE Doubles chosen_lanes(unsigned lanes) {
    Words bits;
    for (int lane = 0; lane < PACKET; ++lane) bits[lane] = 1u << lane;
    return (bits & lanes) != 0 ? Doubles{} : splat(INF);
}

// Calls visit(point, squared separations) for the points of each leaf that is nearer than `bounds`
// to a query in `lanes`. The visitor may lower the bounds. Before a node is opened,
// settle(node, lanes) may deal with it, and returns the lanes that still need it.
//
// With `is_nearest_first`, each lane meets the nodes in the order that it would alone. Queries that
// lie far apart then cost no more than separate walks.
template <bool is_nearest_first, class Settle, class Visit>
DEVICE void walk_packet(const KdTree& tree, const Packet& packet, unsigned lanes,
                        const Doubles& bounds, Settle settle, Visit visit) {
    struct {
        unsigned node, lanes;
    } waiting[2 * KD_MOST_DEPTH + 3];
    int depth = 0;
    waiting[depth++] = {0, lanes};
    while (depth > 0) {
        const KdNode& node = tree.nodes[waiting[--depth].node];
        lanes = waiting[depth].lanes & lanes_below(packet.squared_gaps(node), bounds);
        if (!lanes || !(lanes = settle(node, lanes))) continue;
        if (!node.children) {
            const Doubles chosen = chosen_lanes(lanes);
            for (unsigned item = node.start; item < node.stop; ++item)
                visit(tree.points[item], packet.squared_to(tree.points[item], chosen));
            continue;
        }
        const unsigned above =
            is_nearest_first ? lanes & lanes_at_least(packet.at[node.axis], splat(node.split)) : 0;
        waiting[depth] = {node.children, above}, depth += above != 0;
        waiting[depth++] = {node.children + 1, lanes};
        waiting[depth] = {node.children, lanes ^ above}, depth += lanes != above;
    }
}

DEVICE unsigned open_all(const KdNode&, unsigned lanes) { return lanes; }

// Calls visit(index, distance) for the points within `limit` of one lane's query. The visitor may
// lower the limit.
template <class Visit>
inline void for_each_near(const KdTree& tree, const Packet& packet, int lane, const double& limit,
                          Visit visit) {
    Doubles bounds = splat(tree.squared_reach(limit));
    const auto offer = [&](const KdPoint& point, Doubles squared) {
        if (!(squared[lane] < bounds[0])) return;
        const double distance = tree.distance(packet.places[lane], point.index, squared[lane]);
        const double before = limit;
        if (distance <= limit) visit((i64)point.index, distance);
        if (limit < before) bounds = splat(tree.squared_reach(limit));
    };
    walk_packet<true>(tree, packet, 1u << lane, bounds, open_all, offer);
}

// One query's nearest points, nearest first.
struct NearestPoints {
    double distances[KD_MOST_NEAREST + 1];
    i64 indexes[KD_MOST_NEAREST + 1];
    int count = 0;
    double bound;           // How far the neighbourhood extends, ties with the last included.
    bool has_more = false;  // Whether further points tie with the last.

    // Keeps the point if it is among the nearest `room`.
    DEVICE void offer(i64 index, double distance, int room) {
        if (count == room && distance >= distances[room - 1]) return;
        int at = count < room ? count++ : room - 1;
        for (; at > 0 && distances[at - 1] > distance; --at)
            distances[at] = distances[at - 1], indexes[at] = indexes[at - 1];
        distances[at] = distance, indexes[at] = index;
    }

    DEVICE void set_bound(Neighbourhood search, double tie) {
        bound = count < search.count ? search.limit
                                     : fmin(distances[search.count - 1] + tie, search.limit);
    }
};

// The points that are nearest to each query of a packet by their separation, and one more, which
// shows whether that order can be trusted. `search.count` is from 1 to KD_MOST_NEAREST.
struct PacketSearch {
    Doubles squares[KD_MOST_NEAREST + 1], indexes[KD_MOST_NEAREST + 1];

    __noinline__ PacketSearch(const KdTree& tree, const Packet& packet, Neighbourhood search) {
        const int last = (int)search.count;
        Doubles bounds = splat(tree.squared_reach(search.limit));
        for (int rank = 0; rank <= last; ++rank)
            squares[rank] = bounds, indexes[rank] = splat(-1.0);
        const auto insert = [&](const KdPoint& point, Doubles squared) {
            if (!lanes_below(squared, bounds)) return;
            // From the far end, each rank takes the one before it or the new point, or stays.
            const Doubles index = splat(point.index);
            for (int rank = last; rank > 0; --rank) {
                const Doubles before = squares[rank - 1], here = squares[rank];
                const Doubles kept = squared < here ? index : indexes[rank];
                indexes[rank] = squared < before ? indexes[rank - 1] : kept;
                const Doubles least = squared < here ? squared : here;
                squares[rank] = least > before ? least : before;
            }
            indexes[0] = squared < squares[0] ? index : indexes[0];
            squares[0] = squared < squares[0] ? squared : squares[0];
            bounds = squares[last];
        };
        walk_packet<true>(tree, packet, packet.lanes, bounds, open_all, insert);
    }

    // Measures one lane's points in the real metric. If the one more might be a neighbour or tie
    // with one, the query is searched again on its own.
    __noinline__ void measure(const KdTree& tree, const Packet& packet, int lane,
                              Neighbourhood search, NearestPoints& found) const {
        const int wanted = (int)search.count;
        for (int rank = 0; rank < wanted && indexes[rank][lane] >= 0; ++rank) {
            const double index = indexes[rank][lane];
            const double distance = tree.distance(packet.places[lane], index, squares[rank][lane]);
            if (distance <= search.limit) found.offer((i64)index, distance, wanted);
        }
        found.set_bound(search, tree.metric.tie);
        if (indexes[wanted][lane] < 0 || squares[wanted][lane] >= tree.squared_reach(found.bound))
            return;
        found.count = 0;
        double limit = found.bound;
        for_each_near(tree, packet, lane, limit, [&](i64 index, double distance) {
            found.offer(index, distance, wanted + 1);
            if (found.count > wanted) limit = found.distances[wanted];
        });
        found.set_bound(search, tree.metric.tie);
        found.has_more = found.count > wanted && found.distances[wanted] <= found.bound;
        found.count = min(found.count, wanted);
    }
};
