// The region where a drawing's winding number is at least 1, as a valid multipolygon. Shells run
// clockwise, as those of GEOS do.
#include "windings.cuh"
#include "wkb.cuh"

// The output's WKB. Threads take their bytes of `data` in whatever order they finish.
struct Polygons {
    void* data;
    i64 capacity;
    unsigned long long* used;  // The bytes taken so far, which may pass the capacity.
    i64 *starts, *sizes;
    double* boxes;  // West, east, south and north for each item.
};

class Region {
    struct Loop {
        double area, east;
        int start, count;
        int next_hole;  // A shell's first hole, or a hole's next.
        bool is_shell, is_crossed;
        int owner;  // Another ring of its polygon, and in the end the shell.
    };
    Drawing& drawing;
    Windings windings;
    Loop* loops;
    int *loop_of, *halves;  // Each edge's loop, and the half-edges in the loops' order.
    int* shells;            // The shells, in the order in which they are written.
    int loop_count = 0, half_count = 0;

    DEVICE bool is_border(int half) const {
        const int weight = windings.weight_of(half);
        return weight > 0 && windings.right_of(half) >= 1 && windings.right_of(half) <= weight;
    }

    DEVICE double2 point_at(int half) const { return drawing.points[windings.start_of(half)]; }

    DEVICE void add_loop(const int* path, int count) {
        if (count < 3) return drawing.fail(IN_DOUBT);
        double area = 0, east = -INF;
        const double2 start = point_at(*path);
        double2 before = start;
        for (int i = 0; i < count; ++i) {
            const double2 point = point_at(path[i]);
            area += cross(before - start, point - start);
            east = max(east, point.x), before = point;
            halves[half_count + i] = path[i];
            loop_of[path[i] / 2] = loop_count;
        }
        const bool is_shell = direction_of(count, [&](int i) { return point_at(path[i]); }) > 0;
        if (is_shell) shells[shell_count++] = loop_count;
        loops[loop_count++] = {fabs(area), east, half_count, count, -1, is_shell, false};
        half_count += count;
    }

    // The inside of the only ring is the region, or nothing is.
    DEVICE void take_lone_ring() {
        if (drawing.lone_ring * drawing.edges[0].weight < 1) return;
        half_count = drawing.edge_count;
        for (int i = 0; i < half_count; ++i)
            halves[i] = drawing.lone_ring > 0 ? 2 * i : 2 * (half_count - i) - 1;
        shells[shell_count++] = loop_count;
        loops[loop_count++] = {0, 0, 0, half_count, -1, true, false};
    }

    // Follows the border, keeping to the same piece of the inside at every vertex. Where it comes
    // back to a vertex, what lies between is a ring of its own, since rings may not touch
    // themselves.
    DEVICE void trace() {
        Arena brief = drawing.arena;
        int* const path = brief.take<int>(drawing.edge_count);
        int* const place = brief.take<int>(drawing.point_count);
        if (!place) return drawing.fail(NEEDS_ROOM);
        for (int i = 0; i < drawing.point_count; ++i) place[i] = -1;
        for (int i = 0; i < drawing.edge_count; ++i) loop_of[i] = -1;
        for (int edge = 0; edge < drawing.edge_count && !drawing.failure; ++edge) {
            int half = 2 * edge + (drawing.edges[edge].weight < 0), depth = 0;
            if (loop_of[edge] >= 0 || !is_border(half)) continue;
            while (true) {
                if (loop_of[half / 2] != -1) return drawing.fail(IN_DOUBT);
                loop_of[half / 2] = -2;
                place[windings.start_of(half)] = depth, path[depth++] = half;
                if (const int from = place[windings.end_of(half)]; from >= 0) {
                    add_loop(path + from, depth - from);
                    while (depth > from) place[windings.start_of(path[--depth])] = -1;
                }
                const int back = half ^ 1;
                half = windings.next_round(back);
                while (half != back && !is_border(half)) half = windings.next_round(half);
                if (half / 2 == edge) break;
            }
            if (depth) drawing.fail(IN_DOUBT);
        }
    }

    // Returns the smallest shell that a ray from the hole crosses an odd number of times.
    DEVICE int shell_round(const Loop& hole) {
        const double2 a = point_at(halves[hole.start]), b = point_at(halves[hole.start + 1]);
        int best = -1;
        windings.cast_ray(0.5 * (a + b), drawing.bounds.east, [&](int half) {
            if (const int i = loop_of[half / 2]; i >= 0) loops[i].is_crossed ^= loops[i].is_shell;
        });
        windings.cast_ray(0.5 * (a + b), drawing.bounds.east, [&](int half) {
            const int i = loop_of[half / 2];
            if (i < 0 || !loops[i].is_crossed) return;
            loops[i].is_crossed = false;
            if (best < 0 || loops[i].area < loops[best].area) best = i;
        });
        return best;
    }

    // Returns another ring of the hole's polygon, which reaches farther east, or its shell. The
    // polygon's inside begins just east of the hole, and ends at such a ring.
    DEVICE int ring_beyond(const Loop& hole) {
        const int* half = halves + hole.start;
        while (point_at(*half).x != hole.east) ++half;
        const bool touches = windings.next_round(windings.next_round(*half)) != *half;
        const auto is_in_ring = [&](int other) { return loop_of[other / 2] >= 0; };
        const int first = touches ? -1 : windings.first_on_ray(point_at(*half), is_in_ring);
        return first < 0 ? shell_round(hole) : loop_of[first / 2];
    }

    DEVICE void place_holes() {
        for (int i = 0; i < loop_count && drawing.is_going(); ++i) {
            loops[i].owner = loops[i].is_shell  ? i
                             : shell_count == 1 ? *shells
                                                : ring_beyond(loops[i]);
            if (loops[i].owner < 0) return drawing.fail(IN_DOUBT);
        }
        for (int i = loop_count - 1; i >= 0 && drawing.is_going(); --i) {
            if (loops[i].is_shell) continue;
            int& shell = loops[i].owner;
            for (; !loops[shell].is_shell; --drawing.steps_left) {
                if (!drawing.is_going()) return;
                shell = loops[shell].owner = loops[loops[shell].owner].owner;
            }
            loops[i].next_hole = loops[shell].next_hole, loops[shell].next_hole = i;
        }
    }

   public:
    int shell_count = 0;

    DEVICE Region(Drawing& curves) : drawing(curves), windings(curves) {}

    __device__ __noinline__ void find() {
        drawing.node();
        if (!drawing.lone_ring) windings.find();
        loops = drawing.arena.take<Loop>(drawing.edge_count / 3);
        shells = drawing.arena.take<int>(drawing.edge_count / 3);
        loop_of = drawing.arena.take<int>(drawing.edge_count);
        halves = drawing.arena.take<int>(drawing.edge_count);
        if (!halves) drawing.fail(NEEDS_ROOM);
        if (!drawing.failure) drawing.lone_ring ? take_lone_ring() : trace();
        if (!drawing.failure) place_holes();
    }

    // Sorts the shells from east to west (Shell sort). GEOS gives a buffer's parts in this order,
    // which shows once each has a row of its own.
    DEVICE void sort_from_the_east() {
        for (int gap = shell_count; gap > 1;) {
            gap = (gap + 2) / 3;
            for (int i = gap; i < shell_count; ++i) {
                const int shell = shells[i];
                int k = i;
                for (; k >= gap && loops[shells[k - gap]].east < loops[shell].east; k -= gap)
                    shells[k] = shells[k - gap];
                shells[k] = shell;
            }
        }
    }

    DEVICE bool has_holes() const { return loop_count > shell_count; }

    DEVICE bool winds_backwards() const {
        if (drawing.lone_ring) return !shell_count;
        for (int half = 0; half < 2 * drawing.edge_count; ++half)
            if (windings.weight_of(half) && windings.right_of(half) < 0) return true;
        return false;
    }

    __device__ __noinline__ void write(const Polygons& out, i64 item) const {
        const i64 size = 9 + 9 * (i64)shell_count + 20 * (i64)loop_count + 16 * (i64)half_count;
        out.sizes[item] = drawing.failure ? drawing.failure : size;
        if (drawing.failure) return;
        const i64 start = out.starts[item] = atomicAdd(out.used, (unsigned long long)size);
        if (start + size > out.capacity) return;
        WkbWriter writer(out.data, start);
        Bounds box;
        writer.header(WKB_MULTIPOLYGON, shell_count);
        for (int part = 0; part < shell_count; ++part) {
            const int shell = shells[part];
            int rings = 0;
            for (int i = shell; i >= 0; i = loops[i].next_hole) ++rings;
            writer.header(WKB_POLYGON, rings);
            for (int i = shell; i >= 0; i = loops[i].next_hole) {
                const int* const ring = halves + loops[i].start;
                writer.word(loops[i].count + 1);
                for (int k = 0; k < loops[i].count; ++k)
                    writer.point(point_at(ring[k])), box.cover(point_at(ring[k]));
                writer.point(point_at(*ring));
            }
        }
        const double sides[] = {box.west, box.east, box.south, box.north};
        for (int i = 0; i < 4; ++i) out.boxes[4 * item + i] = shell_count ? sides[i] : NOT_A_NUMBER;
    }
};
