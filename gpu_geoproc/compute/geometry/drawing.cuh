// Closed curves, and their noding: cutting them until they meet only at shared vertices.
//
// A vertex within the tolerance of another is merged with it, a vertex that near to an edge cuts
// it, and edges that cross are cut at a new vertex. That bends edges a little, so it is repeated
// until a pass changes nothing. That last pass is the proof: every vertex then stands clear of
// every other edge by more than rounding can blur, in the very coordinates that will be written.
#include "box_tree.cuh"

// The winding number on its right is that on its left plus `weight`. With 0 it is not there.
struct DrawnEdge {
    int from, to, weight;
    bool is_new;  // Not yet compared with the others.
};

#define MOST_NODING_PASSES 12
#define STEPS_FOR_EACH_EDGE 64  // Of the room. It bounds a thread's time, whatever the shape.

class Drawing {
    struct Cut {
        double along;
        int vertex, next;
    };
    DrawnEdge* spare_edges;
    Cut* cuts;
    int *first_cut, *merged_into;
    int cut_count, ring_start = 0;
    bool has_changed;

    DEVICE int merged(int vertex) {
        while (merged_into[vertex] != vertex)
            vertex = merged_into[vertex] = merged_into[merged_into[vertex]];
        return vertex;
    }

    DEVICE void merge(int one, int other) {
        has_snapped |= !(points[one] == points[other]);
        one = merged(one), other = merged(other);
        merged_into[max(one, other)] = min(one, other);
        has_changed = true;
    }

    DEVICE void cut(int edge, int vertex) {
        if (cut_count == room) return fail(NEEDS_ROOM);
        const double2 start = points[edges[edge].from];
        const double along = dot(points[vertex] - start, points[edges[edge].to] - start);
        int* link = first_cut + edge;
        for (; *link >= 0 && cuts[*link].along <= along; link = &cuts[*link].next, --steps_left)
            if (cuts[*link].vertex == vertex) return;
        cuts[cut_count] = {along, vertex, *link};
        *link = cut_count++;
        has_changed = true;
    }

    // How far left of the edge's line the vertex is, times the edge's length. It is 0 where that
    // cannot be trusted, and where the vertex is on the edge, which is then dealt with.
    DEVICE double side_of(int edge, int vertex) {
        const DrawnEdge line = edges[edge];
        if (vertex == line.from || vertex == line.to) return 0;
        const double2 run = points[line.to] - points[line.from];
        const double2 away = points[vertex] - points[line.from];
        const double side = cross(run, away), near = tolerance * tolerance;
        const double reach = near * squared(run);
        if (side * side > 4 * reach) return side;
        if (squared(away) <= 4 * near) return merge(vertex, line.from), 0;
        if (squared(points[vertex] - points[line.to]) <= 4 * near) return merge(vertex, line.to), 0;
        const double along = dot(run, away);
        if (side * side <= reach && along > 0 && along < squared(run)) {
            has_snapped |= side != 0 || (run.x != 0 && run.y != 0);
            return cut(edge, vertex), 0;
        }
        return side * side > reach / 4 ? side : 0;
    }

    DEVICE void compare(int one, int other) {
        DrawnEdge &a = edges[one], &b = edges[other];
        if (!a.weight || !b.weight) return;
        if ((a.from == b.from && a.to == b.to) || (a.from == b.to && a.to == b.from)) {
            a.weight += a.from == b.from ? b.weight : -b.weight;
            b.weight = 0;
            has_contact = true;
            return;
        }
        const double b0 = side_of(one, b.from), b1 = side_of(one, b.to);
        const double a0 = side_of(other, a.from), a1 = side_of(other, a.to);
        if (!(min(a0, a1) < 0 && max(a0, a1) > 0 && min(b0, b1) < 0 && max(b0, b1) > 0)) return;
        if (point_count == room) return fail(NEEDS_ROOM);
        // A line along an axis keeps its coordinate exactly.
        const double2 run = points[b.to] - points[b.from];
        double2 crossing = zero_between(points[a.from], points[a.to], a0, a1);
        if (run.x == 0) crossing.x = points[b.to].x;
        if (run.y == 0) crossing.y = points[b.to].y;
        points[point_count] = crossing;
        merged_into[point_count] = point_count;
        cut(one, point_count), cut(other, point_count++);
    }

    DEVICE void apply_cuts() {
        int count = 0;
        for (int edge = 0; edge < edge_count; ++edge) {
            const DrawnEdge old = edges[edge];
            int from = merged(old.from);
            for (int next = first_cut[edge]; old.weight; next = cuts[next].next) {
                const int to = merged(next < 0 ? old.to : cuts[next].vertex);
                if (count == room) return fail(NEEDS_ROOM);
                if (from != to)
                    spare_edges[count++] = {from, to, old.weight, from != old.from || to != old.to};
                from = to;
                if (next < 0) break;
            }
        }
        DrawnEdge* const done = spare_edges;
        spare_edges = edges, edges = done, edge_count = count;
    }

   public:
    Arena arena;
    const int room;
    double2* points;
    DrawnEdge* edges;
    int point_count = 0, edge_count = 0;
    Bounds bounds;
    BoxTree tree;  // Over the edges, once they are noded.
    double tolerance = 0;
    i64 steps_left;
    int failure = 0;
    bool has_contact = false;  // Whether the curves cross or touch.
    bool has_snapped = false;  // Whether any of that was too close to call.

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
        ring_start = point_count;
    }

    // With `stops_at_contact` it only finds whether there is anything to cut.
    __device__ __noinline__ void node(bool stops_at_contact = false) {
        if (!edge_count || failure) return;
        // A few units in the last place, and four times what a cross product can lose.
        tolerance = 0x1p-51 * bounds.farthest() + 0x1p-49 * bounds.span();
        if (tolerance < 1e-70) return fail(IN_DOUBT);  // Its fourth power would vanish.
        const Arena start = arena;
        for (int pass = 0; pass < MOST_NODING_PASSES; ++pass) {
            arena = start;
            const auto box = [&](int i) {
                return tree.box_of(points[edges[i].from], points[edges[i].to]);
            };
            if (!tree.build(arena, edge_count, bounds, tolerance, box)) return fail(NEEDS_ROOM);
            Arena brief = arena;
            first_cut = brief.take<int>(edge_count);
            merged_into = brief.take<int>(room);
            if (!(cuts = brief.take<Cut>(room))) return fail(NEEDS_ROOM);
            for (int i = 0; i < edge_count; ++i) first_cut[i] = -1;
            for (int i = 0; i < point_count; ++i) merged_into[i] = i;
            cut_count = 0, has_changed = false;

            for (int one = 0; one < edge_count && is_going(); ++one) {
                if (!edges[one].is_new) continue;
                const int steps = tree.search(tree.box_of(one), pass ? 0 : one + 1, [&](int other) {
                    if (other > one || !edges[other].is_new) compare(one, other);
                });
                steps_left -= steps;
            }
            has_contact |= has_changed;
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
