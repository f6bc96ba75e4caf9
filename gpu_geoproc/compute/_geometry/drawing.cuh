// Closed curves, and their noding: cutting them until they meet only at shared vertices.
//
// A vertex within the tolerance of another is merged with it, a vertex that near to an edge cuts
// it, and edges that cross are cut at a new vertex. That bends edges a little, so it is repeated
// until a pass changes nothing, or makes only crossings that stand well apart. Every vertex is then
// clear of every other edge by more than rounding can blur, in the very coordinates that will be
// written. That is the proof that the polygons are valid.
#include "box_tree.cuh"

// The winding number on an edge's right is that on its left plus `weight`. An edge with a weight of
// 0 has been removed.
struct DrawnEdge {
    int from, to, weight;
    bool is_new;  // Whether it is yet to be compared with the others.
};

#define MOST_NODING_PASSES 12
// A thread may take this many steps for each edge of its room. That bounds its time, whatever the
// shape.
#define STEPS_FOR_EACH_EDGE 64

class Drawing {
    struct Cut {
        double along;  // The cut's position, as a share of the edge.
        double slack;  // How far either way the edge stays near what cuts it.
        int vertex, next;
    };
    DrawnEdge* spare_edges;
    BoxTree boxes;
    Cut* cuts;
    int *first_cut, *merged_into;
    double span;
    int cut_count, ring_start = 0, ring_count = 0;
    bool has_changed, is_settled;

    DEVICE int merged(int vertex) {
        while (merged_into[vertex] != vertex)
            vertex = merged_into[vertex] = merged_into[merged_into[vertex]];
        return vertex;
    }

    DEVICE void merge(int one, int other) {
        one = merged(one), other = merged(other);
        merged_into[max(one, other)] = min(one, other);
        has_changed = has_snapped = true, is_settled = false;
    }

    DEVICE void cut(int edge, int vertex, double along, double slack) {
        if (cut_count == room) return fail(NEEDS_ROOM);
        int* link = first_cut + edge;
        for (; *link >= 0 && cuts[*link].along <= along; link = &cuts[*link].next, --steps_left)
            if (cuts[*link].vertex == vertex) return;
        cuts[cut_count] = {along, slack, vertex, *link};
        *link = cut_count++;
        has_changed = true;
    }

    // Returns how far left of the edge's line the vertex is, times the edge's length. It returns 0
    // where that cannot be trusted. It also does where the vertex is on the edge, which it then
    // cuts or merges there.
    DEVICE double side_of(int edge, int vertex, bool& is_far) {
        const DrawnEdge line = edges[edge];
        if (vertex == line.from || vertex == line.to) return 0;
        const double2 run = points[line.to] - points[line.from];
        const double2 away = points[vertex] - points[line.from];
        const double side = cross(run, away), near = tolerance * tolerance;
        const double reach = near * squared(run);
        if ((is_far = side * side > 4 * reach)) return side;
        if (squared(away) <= 4 * near) return merge(vertex, line.from), 0;
        if (squared(points[vertex] - points[line.to]) <= 4 * near) return merge(vertex, line.to), 0;
        const double along = dot(run, away);
        const bool is_beside = along > 0 && along < squared(run);
        is_settled &= !is_beside;
        if (is_beside && side * side <= reach) {
            has_snapped = true;
            return cut(edge, vertex, along / squared(run), 0), 0;
        }
        return side * side > reach / 4 ? side : 0;
    }

    DEVICE void compare(int one, int other) {
        DrawnEdge &a = edges[one], &b = edges[other];
        if (!a.weight || !b.weight) return;
        if ((a.from == b.from && a.to == b.to) || (a.from == b.to && a.to == b.from)) {
            a.weight += a.from == b.from ? b.weight : -b.weight;
            b.weight = 0;
            has_contact = has_snapped = true, is_settled = false;
            return;
        }
        const double2 run_a = points[a.to] - points[a.from], run = points[b.to] - points[b.from];
        // Edges that follow one another can only meet again by folding back, or by being tiny.
        if ((a.to == b.from || b.to == a.from) && dot(run_a, run) > 4 * tolerance * span) return;
        bool is_far[2] = {};
        const double b0 = side_of(one, b.from, is_far[0]), b1 = side_of(one, b.to, is_far[1]);
        if (is_far[0] & is_far[1] & ((b0 > 0) == (b1 > 0))) return;
        const double a0 = side_of(other, a.from, is_far[0]), a1 = side_of(other, a.to, is_far[1]);
        if (!(min(a0, a1) < 0 && max(a0, a1) > 0 && min(b0, b1) < 0 && max(b0, b1) > 0)) return;
        if (point_count == room) return fail(NEEDS_ROOM);
        // A line along an axis keeps its coordinate exactly.
        double2 crossing = zero_between(points[a.from], points[a.to], a0, a1);
        if (run.x == 0) crossing.x = points[b.to].x;
        if (run.y == 0) crossing.y = points[b.to].y;
        points[point_count] = crossing;
        merged_into[point_count] = point_count;
        const double per_a = 1 / (a0 - a1), per_b = 1 / (b0 - b1), near = 3 * tolerance;
        cut(one, point_count, a0 * per_a, near * (fabs(run.x) + fabs(run.y)) * fabs(per_a));
        cut(other, point_count++, b0 * per_b, near * (fabs(run_a.x) + fabs(run_a.y)) * fabs(per_b));
    }

    DEVICE void apply_cuts() {
        int count = 0;
        for (int edge = 0; edge < edge_count; ++edge) {
            const DrawnEdge old = edges[edge];
            int from = merged(old.from);
            double reached = 0;
            for (int next = first_cut[edge]; old.weight; next = cuts[next].next) {
                const int to = merged(next < 0 ? old.to : cuts[next].vertex);
                if (count == room) return fail(NEEDS_ROOM);
                if (from != to)
                    spare_edges[count++] = {from, to, old.weight, from != old.from || to != old.to};
                from = to;
                is_settled &= reached < (next < 0 ? 1 : cuts[next].along - cuts[next].slack);
                if (next < 0) break;
                reached = cuts[next].along + cuts[next].slack;
            }
        }
        DrawnEdge* const done = spare_edges;
        spare_edges = edges, edges = done, edge_count = count;
    }

    // Returns the direction of a star-shaped ring, which goes once round its middle and never turns
    // back, or else 0. Such a ring is simple. Most buildings and the buffers of short roads are
    // star-shaped.
    DEVICE int star_direction() const {
        const double2 middle = {(bounds.west + bounds.east) / 2, (bounds.south + bounds.north) / 2};
        double2 before = points[point_count - 1] - middle;
        double least = INF, most = -INF;
        int passes = 0;
        for (int i = 0; i < point_count; ++i) {
            const double2 point = points[i] - middle;
            least = min(least, cross(before, point)), most = max(most, cross(before, point));
            passes += (before.y > 0) != (point.y > 0);
            before = point;
        }
        const double clear = 16 * tolerance * span;
        return passes != 2 ? 0 : (most < -clear) - (least > clear);
    }

   public:
    Arena arena;
    const int room;
    double2* points;
    DrawnEdge* edges;
    int point_count = 0, edge_count = 0;
    Bounds bounds;
    double tolerance = 0;
    // If the drawing is one simple ring, this is 1 for clockwise and -1 for anticlockwise.
    int lone_ring = 0;
    i64 steps_left;
    int failure = 0;
    bool has_contact = false;  // Whether the curves cross or touch.
    bool has_snapped = false;  // Whether any of that was not a clear crossing.

    DEVICE Drawing(const Scratch& scratch, i64 item)
        : arena(scratch, item), room(scratch.room), steps_left(STEPS_FOR_EACH_EDGE * scratch.room) {
        points = arena.take<double2>(room);
        edges = arena.take<DrawnEdge>(room);
        spare_edges = arena.take<DrawnEdge>(room);
        if (!spare_edges) fail(NEEDS_ROOM);
    }

    DEVICE void fail(int why) { failure = failure ? failure : why; }

    DEVICE bool is_going() {
        if (steps_left < 0) fail(NEEDS_ROOM);
        return !failure;
    }

    DEVICE void add(double2 point) {
        if (point_count == room) return fail(NEEDS_ROOM);
        if (failure || (point_count > ring_start && point == points[point_count - 1])) return;
        points[point_count++] = point;
    }

    // Joins the points that were added since the last ring.
    DEVICE void close_ring(int weight) {
        if (point_count - ring_start > 1 && points[point_count - 1] == points[ring_start])
            --point_count;
        if (point_count - ring_start < 3) point_count = ring_start;
        for (int i = ring_start; i < point_count; ++i) {
            if (!(fabs(points[i].x) < 1e100 && fabs(points[i].y) < 1e100)) fail(IN_DOUBT);
            bounds.cover(points[i]);
            edges[edge_count++] = {i, i + 1 < point_count ? i + 1 : ring_start, weight, true};
        }
        ring_count += point_count > ring_start;
        ring_start = point_count;
    }

    // Returns the tree of the edges' boxes. `node` must have reserved it.
    DEVICE const BoxTree& tree() {
        boxes.fill([&](int i) { return boxes.box_of(points[edges[i].from], points[edges[i].to]); });
        return boxes;
    }

    // Nodes the curves. With `stops_at_contact` it only finds whether there is anything to cut.
    __device__ __noinline__ void node(bool stops_at_contact = false) {
        if (!edge_count || failure) return;
        // The tolerance is a few units in the last place, and four times what a cross product can
        // lose.
        span = bounds.span();
        tolerance = 0x1p-51 * bounds.farthest() + 0x1p-49 * span;
        if (tolerance < 1e-70) return fail(IN_DOUBT);  // Its fourth power would vanish.
        if (ring_count == 1 && (lone_ring = star_direction())) return;
        const Arena start = arena;
        is_settled = false;
        for (int pass = 0; pass < MOST_NODING_PASSES; ++pass) {
            arena = start;
            if (!boxes.reserve(arena, edge_count, bounds, tolerance)) return fail(NEEDS_ROOM);
            if (is_settled) return;
            Arena brief = arena;
            first_cut = brief.take<int>(edge_count);
            merged_into = brief.take<int>(room);
            if (!(cuts = brief.take<Cut>(room))) return fail(NEEDS_ROOM);
            for (int i = 0; i < edge_count; ++i) first_cut[i] = -1;
            for (int i = 0; i < point_count; ++i) merged_into[i] = i;
            // Only the first pass compares all edges, so only it can vouch for its crossings.
            cut_count = 0, has_changed = false, is_settled = !pass;

            tree();
            for (int one = 0; one < edge_count && is_going(); ++one) {
                if (!edges[one].is_new) continue;
                const auto visit = [&](int other) {
                    if (other > one || !edges[other].is_new) compare(one, other);
                };
                const int steps = boxes.search(boxes.box_of(one), pass ? 0 : one + 1, visit);
                steps_left -= steps;
                if (stops_at_contact && has_changed) break;
            }
            has_contact |= has_changed, has_snapped |= has_changed && pass;
            if (ring_count == 1 && !has_contact)
                lone_ring = direction_of(point_count, [&](int i) { return points[i]; });
            if (!has_changed || stops_at_contact || !is_going()) return;
            apply_cuts();
            // A knot of vertices a tolerance apart can change for ever. A wider one unties it.
            if (pass >= 5 && pass % 2) {
                tolerance *= 2;
                for (int i = 0; i < edge_count; ++i) edges[i].is_new = true;
            }
        }
        fail(IN_DOUBT);
    }
};
