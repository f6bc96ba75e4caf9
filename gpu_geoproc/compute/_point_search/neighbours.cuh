// Finds a query's neighbours in the tree. Rough separations settle nearly all of them, and exact
// distances decide the rest, so the neighbours are those that float64 alone would give.
#include "tree.cuh"

// The spare places are for those that may tie with the last neighbour.
#define SHORTLIST (LOCAL_HEAP + 8)

// A max-heap of the smallest distances so far.
struct Heap {
    double* values;
    i64 size;

    DEVICE void push(double value) {
        i64 at = size++;
        for (; at > 0 && values[(at - 1) / 2] < value; at = (at - 1) / 2)
            values[at] = values[(at - 1) / 2];
        values[at] = value;
    }

    DEVICE void replace_top(double value) {
        i64 at = 0;
        for (i64 child = 1; child < size; at = child, child = 2 * at + 1) {
            child += child + 1 < size && values[child + 1] > values[child];
            if (values[child] <= value) break;
            values[at] = values[child];
        }
        values[at] = value;
    }

    DEVICE void offer(double value, i64 capacity) {
        if (size < capacity)
            push(value);
        else if (value < values[0])
            replace_top(value);
    }
};

// One place's searches among the points that usable(item) allows.
template <class Usable>
class PointSearch {
    const Tree& tree;
    const Metric& metric;
    const Place& place;
    const Usable& usable;
    const RoughQuery query;
    float stretch, tie;

    // Returns a square that nothing exceeds which is as near as the point of this square, or ties.
    // A geodesic is between b and a times its arc on the unit sphere, so on the ellipsoid a point
    // can be nearer and yet have a separation that is a / b times as large.
    DEVICE float rivals_of(float square) const { return query.stretched(square, stretch, tie); }

    DEVICE float surely_within(double distance) const {
        return query.surely_below(sure_reach(metric, distance));
    }

   public:
    // The shortlist, with the roughly nearest first.
    float squares[SHORTLIST];
    int items[SHORTLIST], count = 0;

    DEVICE PointSearch(const Tree& points, const Metric& measure, const Place& from,
                       const Usable& allowed)
        : tree(points), metric(measure), place(from), usable(allowed), query(points.frame, from) {
        const bool is_planar = metric.kind == PLANAR;
        stretch = is_planar ? 1.0f : (1 + ROUGH_SHARE) / (float)(1 - metric.surface.f);
        // Two ties are allowed for, since kriging rounds distances to whole ties.
        tie = 2 * query.extra_for(metric.tie) * (is_planar ? 1 : stretch / (float)metric.surface.a);
    }

    DEVICE double distance_to(i64 item) const {
        return distance_between(metric, place, tree.places[item]);
    }

    // Calls visit(item) for the points within `limit`.
    template <class Visit>
    DEVICE void for_each_within(double limit, Visit visit) const {
        const float sure = surely_within(limit);
        walk_roughly(tree, place, query, query.at_most(reach(metric, limit)),
                     [&](i64 item, float square) INLINED {
                         if (usable(item) && (square < sure || distance_to(item) <= limit))
                             visit(item);
                     });
    }

    // Calls visit(item) for the points that may be within `limit`, which the visitor may lower.
    template <class Visit>
    DEVICE void for_each_candidate(const double& limit, Visit visit) const {
        float bound = query.at_most(reach(metric, limit));
        walk_roughly(tree, place, query, bound, [&](i64 item, float) INLINED {
            if (!usable(item)) return;
            const double before = limit;
            visit(item);
            if (limit < before) bound = limit < 0 ? -1 : query.at_most(reach(metric, limit));
        });
    }

    // Lists all that may be among the nearest `wanted` within the limit, or may tie with them,
    // without measuring any. Returns false if they do not fit.
    DEVICE bool make_shortlist(i64 wanted, double limit) {
        if (wanted > LOCAL_HEAP) return false;
        float bound = query.at_most(reach(metric, limit)), left_out = ROUGH_MOST * ROUGH_MOST * 99;
        count = 0;
        walk_roughly(tree, place, query, bound, [&](i64 item, float square) INLINED {
            if (!usable(item)) return;
            if (count == SHORTLIST) {
                left_out = min(left_out, max(square, squares[count - 1]));
                if (square >= squares[count - 1]) return;
                --count;
            }
            int at = count++;
            for (; at > 0 && squares[at - 1] > square; --at)
                squares[at] = squares[at - 1], items[at] = items[at - 1];
            squares[at] = square, items[at] = (int)item;
            if (count < wanted || at >= wanted) return;
            bound = min(bound, rivals_of(squares[wanted - 1]));
            while (squares[count - 1] > bound) --count;
        });
        return left_out > bound;
    }

    // Returns how many of the shortlist's first are neighbours for certain.
    DEVICE int count_certain(int wanted, double limit) const {
        const float sure = surely_within(limit);
        int certain = min(count, wanted);
        while (certain > 0 &&
               !(squares[certain - 1] < sure &&
                 (count <= wanted || rivals_of(squares[certain - 1]) < squares[wanted])))
            --certain;
        return certain;
    }

    // Returns the distances of the search.count nearest points, or fewer if the limit leaves fewer.
    // They are taken from the shortlist if `is_listed`.
    DEVICE Heap nearest(Neighbourhood search, i64 row, double (&local)[LOCAL_HEAP],
                        bool is_listed) const {
        Heap heap = {search.heaps ? search.heaps + row * search.count : local, 0};
        double limit = search.limit;
        const auto offer = [&](i64 item) INLINED {
            const double distance = distance_to(item);
            if (distance <= limit) heap.offer(distance, search.count);
            if (heap.size == search.count) limit = heap.values[0];
        };
        if (is_listed)
            for (int i = 0; i < count; ++i) offer(items[i]);
        else
            for_each_candidate(limit, offer);
        return heap;
    }

    // Finds the neighbours, with those that tie with the last. Returns whether the shortlist holds
    // exactly them. If it does not, or they are more than search.count, they are those within
    // `bound`.
    DEVICE bool find(Neighbourhood search, i64 row, double& bound) {
        bound = search.limit;
        if (search.count == 0) return false;
        double local[LOCAL_HEAP];
        if (!make_shortlist(search.count, search.limit)) {
            const Heap heap = nearest(search, row, local, false);
            if (heap.size == search.count) bound = fmin(heap.values[0] + metric.tie, bound);
            return false;
        }
        // The threads of a warp measure here in step. In the walk, each would wait for the others.
        const int wanted = (int)search.count;
        const int certain = count_certain(wanted, search.limit), offered = count;
        count = certain;
        if (certain == min(offered, wanted)) return true;
        double distances[SHORTLIST];
        Heap heap = {local, 0};
        for (int i = certain; i < offered; ++i)
            heap.offer(distances[i] = distance_to(items[i]), wanted - certain);
        if (heap.size == wanted - certain) bound = fmin(heap.values[0] + metric.tie, bound);
        for (int i = certain; i < offered; ++i)
            if (distances[i] <= bound) items[count++] = items[i];
        return true;
    }

    // Calls visit(item) for each neighbour.
    template <class Visit>
    DEVICE void for_each_neighbour(Neighbourhood search, i64 row, Visit visit) {
        double bound;
        if (!find(search, row, bound)) return for_each_within(bound, visit);
        for (int i = 0; i < count; ++i) visit(items[i]);
    }
};
