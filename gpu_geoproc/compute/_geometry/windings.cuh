// The winding number beside every edge of a noded drawing.
//
// Edge e has the half-edges 2 e, which runs its way, and 2 e + 1. One ray gives the number at a
// vertex of each connected part, and from there it spreads round the vertices and along the edges.
#include "drawing.cuh"

class Windings {
    // Linked lists of the half-edges round each vertex, anticlockwise from just north of east.
    int *first_half, *later_half;
    int* on_right;  // The winding number on the right of each edge.

    static constexpr int UNKNOWN = -0x7fffffff;

    DEVICE double2 direction(int half) const {
        return drawing.points[end_of(half)] - drawing.points[start_of(half)];
    }

    static DEVICE bool comes_before(double2 a, double2 b) {
        const bool is_a_up = a.y > 0 || (a.y == 0 && a.x < 0);
        const bool is_b_up = b.y > 0 || (b.y == 0 && b.x < 0);
        return is_a_up != is_b_up ? is_a_up : cross(a, b) > 0;
    }

    DEVICE void sort_round(int vertex) {
        int unsorted = first_half[vertex];
        for (first_half[vertex] = -1; unsorted >= 0 && drawing.is_going();) {
            const int half = unsorted;
            const double2 way = direction(half);
            int* link = first_half + vertex;
            for (; *link >= 0 && comes_before(direction(*link), way); --drawing.steps_left)
                link = later_half + *link;
            unsorted = later_half[half], later_half[half] = *link, *link = half;
        }
    }

    // Links the half-edges round each vertex, and returns the easternmost vertex. A vertex with
    // only two needs no sorting.
    DEVICE int link_halves() {
        int easternmost = -1;
        double east = -INF;
        for (int i = 0; i < drawing.point_count; ++i) first_half[i] = -1;
        for (int i = 0; i < drawing.edge_count; ++i) {
            const DrawnEdge edge = drawing.edges[i];
            on_right[i] = UNKNOWN;
            if (!edge.weight) continue;
            later_half[2 * i] = first_half[edge.from], first_half[edge.from] = 2 * i;
            later_half[2 * i + 1] = first_half[edge.to], first_half[edge.to] = 2 * i + 1;
        }
        for (int i = 0; i < drawing.point_count; ++i) {
            if (first_half[i] < 0) continue;
            if (drawing.points[i].x > east) east = drawing.points[i].x, easternmost = i;
            const int second = later_half[first_half[i]];
            if (second >= 0 && later_half[second] >= 0) sort_round(i);
        }
        return easternmost;
    }

    // `half` leaves a vertex and has this number on its right. Each edge that this first reaches
    // goes on the stack.
    DEVICE void spread_round(int half, int winding, int* stack, int& depth) {
        for (int other = half;;) {
            const int weight = weight_of(other), found = other % 2 ? winding - weight : winding;
            int& known = on_right[other / 2];
            if (known == UNKNOWN) known = found, stack[depth++] = other ^ 1;
            if (known != found) drawing.fail(IN_DOUBT);
            winding -= weight;
            if ((other = next_round(other)) == half) return;
        }
    }

   public:
    Drawing& drawing;

    DEVICE Windings(Drawing& noded) : drawing(noded) {}

    DEVICE int start_of(int half) const {
        return half % 2 ? drawing.edges[half / 2].to : drawing.edges[half / 2].from;
    }
    DEVICE int end_of(int half) const { return start_of(half ^ 1); }
    DEVICE int weight_of(int half) const {
        return half % 2 ? -drawing.edges[half / 2].weight : drawing.edges[half / 2].weight;
    }
    DEVICE int right_of(int half) const {
        return on_right[half / 2] + (half % 2 ? weight_of(half) : 0);
    }
    DEVICE int next_round(int half) const {
        return later_half[half] < 0 ? first_half[start_of(half)] : later_half[half];
    }

    // Calls `visit` with the southward half of each edge that a ray crosses. It runs east from a
    // little east and far less north of the point, so it misses the edges that end there. It goes
    // at least as far as `east`.
    template <class Visit>
    DEVICE void cast_ray(double2 point, double east, Visit visit) {
        const BoxTree& tree = drawing.tree();
        const FloatBox ray = tree.box_of(point, {east, point.y});
        const int steps = tree.search(ray, 0, [&](int edge) {
            const double2 a = drawing.points[drawing.edges[edge].from];
            const double2 b = drawing.points[drawing.edges[edge].to];
            if (!drawing.edges[edge].weight || (a.y > point.y) == (b.y > point.y)) return;
            const bool is_northward = b.y > a.y;
            if (point.x >= max(a.x, b.x) || a == point || b == point) return;
            if (point.x < min(a.x, b.x) || (cross(b - a, point - a) > 0) == is_northward)
                visit(2 * edge + is_northward);
        });
        drawing.steps_left -= steps;
    }

    DEVICE double x_at(int half, double y) const {
        const double2 a = drawing.points[start_of(half)], b = drawing.points[end_of(half)];
        return zero_between(a, b, a.y - y, b.y - y).x;
    }

    // Returns the first half-edge on the ray that `counts`. It returns -1 if there is none, or if
    // another edge crosses at almost the same place. The ray grows in steps, since a whole one from
    // each of a city's holes would take far longer.
    template <class Counts>
    DEVICE int first_on_ray(double2 point, Counts counts) {
        const double blur = 4 * drawing.tolerance;
        int first = -1, rivals = 0;
        double nearest = INF;
        for (double reach = 4 * drawing.bounds.span() / sqrt((double)drawing.edge_count);;
             reach *= 4) {
            cast_ray(point, point.x + reach, [&](int half) {
                if (counts(half) && x_at(half, point.y) < nearest)
                    nearest = x_at(first = half, point.y);
            });
            if (nearest <= point.x + reach) break;
            if (point.x + reach > drawing.bounds.east) return -1;
        }
        cast_ray(point, nearest + blur, [&](int half) {
            rivals += half != first && fabs(x_at(half, point.y) - nearest) <= blur;
        });
        return rivals ? -1 : first;
    }

    // Returns the winding number just east of the point, where its ray starts.
    DEVICE int winding_at(double2 point) {
        const int known =
            first_on_ray(point, [&](int half) { return on_right[half / 2] != UNKNOWN; });
        const double end = known < 0 ? INF : x_at(known, point.y);
        int winding = known < 0 ? 0 : right_of(known);
        cast_ray(point, min(end, drawing.bounds.east), [&](int half) {
            if (known < 0 || x_at(half, point.y) < end) winding += weight_of(half);
        });
        return winding;
    }

    __device__ __noinline__ void find() {
        first_half = drawing.arena.take<int>(drawing.point_count);
        later_half = drawing.arena.take<int>(2 * drawing.edge_count);
        on_right = drawing.arena.take<int>(drawing.edge_count);
        int* const stack = Arena(drawing.arena).take<int>(drawing.edge_count);
        if (!stack) drawing.fail(NEEDS_ROOM);
        if (drawing.failure) return;
        const auto spread_from = [&](int vertex, int winding) {
            int depth = 0;
            sort_round(vertex);
            if (drawing.is_going()) spread_round(first_half[vertex], winding, stack, depth);
            while (depth) {
                const int half = stack[--depth];
                spread_round(half, right_of(half), stack, depth);
            }
        };
        if (const int outermost = link_halves(); outermost >= 0) spread_from(outermost, 0);
        // Along a Z curve, later edges tend to lie east, where the rays of earlier ones meet them.
        for (int edge = drawing.edge_count - 1; edge >= 0 && drawing.is_going(); --edge) {
            const int vertex = drawing.edges[edge].from;
            if (on_right[edge] == UNKNOWN && drawing.edges[edge].weight)
                spread_from(vertex, winding_at(drawing.points[vertex]));
        }
    }
};
