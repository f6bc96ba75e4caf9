// Searches from many close points on the plane. The tree is walked once for a run of them, and the
// halves of the run then thin out that list of edges.
#include "near_edges.cuh"
#include "nearest.cuh"

#define SHARING_RUN 256
#define SHARED_EDGES_EACH 16  // A list with more edges than this for each item saves nothing.
#define FEWEST_SHARING 4
#define MOST_RANKS 3

class SharedEdge {
   public:
    PlanarSurface::Edge edge;
    i64 target;
    double apart;
};

// The nearest targets to one point. Unfilled ranks have the target -1, infinity, and NaN feet.
class RankedTargets {
   public:
    i64 targets[MOST_RANKS];
    double distances[MOST_RANKS];
    double2 feet[MOST_RANKS];
};

// The places from which one item searches all lie in `box`, and none looks past `limit`.
class SearchRegion {
   public:
    Extent<2> box;
    double limit;

    static DEVICE SearchRegion between(double2 a, double2 b, double limit) {
        return {{{min(a.x, b.x), min(a.y, b.y)}, {max(a.x, b.x), max(a.y, b.y)}}, limit};
    }
};

// The edges that can be nearest in some region. Those of one target are consecutive.
class EdgeList {
   public:
    SharedEdge *begin, *end;  // Both are null if there is no list, and the tree must be searched.
};

// A point with a list of edges, which `keep_nearest` takes in place of a `ShapeQuery`.
template <class Surface>
class ListedQuery {
    EdgeList list;
    double2 point;
    mutable const SharedEdge* next;

   public:
    const Surface surface = {};
    const IndexedTargets& index;

    DEVICE ListedQuery(const IndexedTargets& targets, EdgeList edges, double2 p)
        : list(edges), point(p), next(edges.begin), index(targets) {}

    template <class Skip, class Visit>
    DEVICE void for_each_target(const double&, Skip, Visit visit, i64) const {
        while (next < list.end) {
            const i64 target = next->target;
            visit(target);
            while (next < list.end && next->target == target) ++next;
        }
    }

    // This must be called for the target that is being visited.
    DEVICE ShortestLink<double2> link_to(i64 target, double limit, double) const {
        ShortestLink<double2> link = {limit, surface.reach(limit)};
        for (; next < list.end && next->target == target; ++next)
            surface.offer(link, point, next->edge, false);
        return link;
    }
};

// The targets must have no areas, no stacks and no tree of single edges.
template <int RANKS>
class SharedSearch {
    const IndexedTargets& index;
    const double tie;
    const PlanarSurface plane = {};

    // Lists the edges that can be among the nearest within `radius` of the centre, if few enough.
    EdgeList gather(double2 centre, double radius, double limit, SharedEdge* room, i64 most) const {
        const double last = nearest({}, centre, limit + radius).distances[RANKS - 1];
        const double reach = plane.reach(min(last + radius, limit) + radius + RANKS * tie);
        EdgeList list = {room, room};
        for_each_near_edge<PlanarSurface>(index, Extent<2>::of_point(&centre.x), reach,
                                          [&](i64 target, const PlanarSurface::Edge& edge, i64) {
                                              *list.end++ = {edge, target};
                                              return list.end - room < most;
                                          });
        return list.end - room < most ? list : EdgeList{};
    }

    // Copies to `room` the edges that can still be among the nearest within `radius` of the centre.
    EdgeList thin_out(EdgeList given, double2 centre, double radius, double limit,
                      SharedEdge* room) const {
        const double slack = RANKS * tie + 1e-14 * (fabs(centre.x) + fabs(centre.y));
        double least[RANKS];
        for (double& held : least) held = INF;
        EdgeList kept = {room, room};
        for (SharedEdge *first = given.begin, *stop; first < given.end; first = stop) {
            double nearest = INF;
            for (stop = first; stop < given.end && stop->target == first->target; ++stop) {
                ShortestLink<double2> link = {INF, ANY_REACH};
                plane.offer(link, centre, stop->edge, false);
                stop->apart = link.distance, nearest = min(nearest, link.distance);
            }
            const double reach = plane.reach(nearest + 2 * radius + slack);
            for (; first < stop; ++first) *kept.end = *first, kept.end += first->apart <= reach;
            for (double& held : least) {
                const double greater = max(held, nearest);
                held = min(held, nearest), nearest = greater;
            }
        }
        const double reach = plane.reach(min(least[RANKS - 1] + radius, limit) + radius + slack);
        SharedEdge* end = room;
        for (const SharedEdge* at = room; at < kept.end; ++at)
            *end = *at, end += at->apart <= reach;
        return {room, end};
    }

    template <class Region, class Visit>
    void halve(i64 first, i64 stop, Region region, Visit visit, SharedEdge* room,
               EdgeList list) const {
        SearchRegion all = region(first);
        for (i64 item = first + 1; item < stop; ++item) {
            const SearchRegion one = region(item);
            for (int i = 0; i < 2; ++i) {
                all.box.low[i] = min(all.box.low[i], one.box.low[i]);
                all.box.high[i] = max(all.box.high[i], one.box.high[i]);
            }
            all.limit = max(all.limit, one.limit);
        }
        const double2 low = {all.box.low[0], all.box.low[1]};
        const double2 high = {all.box.high[0], all.box.high[1]}, centre = 0.5 * (low + high);
        const double radius = 1.0001 * sqrt(max(squared(high - centre), squared(centre - low)));
        if (!list.begin) {
            const i64 most = SHARED_EDGES_EACH * (stop - first);
            list = gather(centre, radius, all.limit, room, most);
            if (list.begin) room = list.end;
        }
        if (list.begin) list = thin_out(list, centre, radius, all.limit, room), room = list.end;
        if (stop - first <= FEWEST_SHARING) {
            for (i64 item = first; item < stop; ++item) visit(item, list);
            return;
        }
        const i64 middle = first + (stop - first) / 2;
        halve(first, middle, region, visit, room, list);
        halve(middle, stop, region, visit, room, list);
    }

   public:
    DEVICE SharedSearch(const IndexedTargets& targets, double least_difference)
        : index(targets), tie(least_difference) {}

    RankedTargets nearest(EdgeList list, double2 p, double limit) const {
        RankedTargets found;
        double2 ends[MOST_RANKS][2];
        const ShortestLinks out = {found.targets, found.distances, &ends[0][0].x};
        if (list.begin) {
            keep_nearest(ListedQuery<PlanarSurface>(index, list, p), limit, -1, tie, out, 0, RANKS);
        } else {
            const IndexedShapes alone = {{&p.x}};
            keep_nearest(ShapeQuery<PlanarSurface>(plane, index, alone, 0), limit, -1, tie, out, 0,
                         RANKS);
        }
        for (int i = 0; i < RANKS; ++i)
            found.feet[i] = found.targets[i] < 0 ? double2{NOT_A_NUMBER, NOT_A_NUMBER} : ends[i][1];
        return found;
    }

    // Calls visit(item, list) for one run of `count` items, whose places region(item) gives. `room`
    // holds a longest list for each size of run, and one more.
    template <class Region, class Visit>
    void for_each_item(i64 run, i64 count, Region region, Visit visit, void* room) const {
        const i64 first = run * SHARING_RUN;
        halve(first, min(count, first + SHARING_RUN), region, visit, (SharedEdge*)room, {});
    }
};
