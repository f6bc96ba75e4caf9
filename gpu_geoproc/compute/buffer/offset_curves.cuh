// Raw offset curves: loops and all. The buffer is where they wind round at least once (Chen and
// McMains, "Polygon offsetting by computing winding numbers", 2005).
//
// A planar buffer must equal that of GEOS, whose curve takes some liberties of about a hundredth of
// the distance. They are taken here too, from the same rounded points; see dialects.py. A geodesic
// buffer must be ten times truer, and takes none.
#include "../_geometry/drawing.cuh"

enum { ROUND_CAP, FLAT_CAP, SQUARE_CAP };
enum { ROUND_JOIN, MITRE_JOIN, BEVEL_JOIN };

struct OutlineStyle {
    i64 cap, join;
    double mitre_limit;
    i64 follows_geos;
    // The remaining fields are those of `Dialect` in outlines.py.
    double slight_turn, least_step;
    i64 skips_narrow_loops, caps_join_both_sides;
};

// A feature's own plane, in metres about an origin on the map. The matrices go by rows.
struct LocalPlane {
    double x, y;
    double to_metres[4], to_map[4];

    static DEVICE double2 times(const double* matrix, double2 point) {
        return {dot({matrix[0], matrix[1]}, point), dot({matrix[2], matrix[3]}, point)};
    }
    DEVICE double2 from_map(double2 point) const { return times(to_metres, point - double2{x, y}); }
    DEVICE double2 onto_map(double2 point) const { return times(to_map, point) + double2{x, y}; }
    DEVICE bool is_mirrored() const { return to_map[0] * to_map[3] < to_map[1] * to_map[2]; }
};

class OffsetCurves {
    // An edge, and its copy at the distance to one side.
    struct Strip {
        double2 from, to, shift;
        double length;

        DEVICE double2 start() const { return from + shift; }
        DEVICE double2 end() const { return to + shift; }
    };

    Drawing& drawing;
    const OutlineStyle& style;
    const LocalPlane* const plane;
    const double distance;
    const i64 segments;
    int side = 1;  // 1 is left, and -1 right.
    // The last arc's step in half turns. `rotation` has its cosine and sine.
    double known_step = 0;
    double2 rotation, last_point;
    bool is_started = false;

    DEVICE void add(double2 point) {
        const double least = distance * style.least_step;
        if (is_started && squared(point - last_point) < least * least) return;
        last_point = point, is_started = true;
        drawing.add(plane ? plane->onto_map(point) : point);
    }

    DEVICE void close(int weight) {
        drawing.close_ring(plane && plane->is_mirrored() ? -weight : weight);
        is_started = false;
    }

    DEVICE Strip strip(double2 from, double2 to) const {
        const double2 run = to - from;
        const double length = length_of(run), reach = side * distance;
        return {from, to, {-(reach * run.y / length), reach * run.x / length}, length};
    }

    // Adds the points between the ends of an arc that turns clockwise by `half_turns`.
    DEVICE void arc(double2 centre, double2 radius, double half_turns, i64 steps) {
        if (steps < 2) return;
        if (half_turns / steps != known_step) {
            known_step = half_turns / steps;
            sincospi(known_step, &rotation.y, &rotation.x);
        }
        for (i64 step = 1; step < steps && !drawing.failure; ++step) {
            radius = {dot(radius, rotation), cross(rotation, radius)};
            add(centre + radius);
        }
    }

    // Draws an arc quarter by quarter, so that a cap on an axis reaches exactly the distance.
    DEVICE void quarter_circles(double2 centre, double2 radius, int quarters) {
        for (int i = 0; i < quarters; ++i, radius = {radius.y, -radius.x})
            add(centre + radius), arc(centre, radius, 0.5, segments);
    }

    DEVICE void round_join(const Strip& in, const Strip& out, double half_turns) {
        // An edge whose squared length underflows has no direction.
        if (!(half_turns >= 0)) return drawing.fail(IN_DOUBT);
        const double fit = 2 * segments * half_turns;
        // GEOS takes the nearest count of steps, from an angle that its coordinates have blurred.
        const double blur = 2e-15 * segments * (4 + (fabs(in.to.x) + fabs(in.to.y)) / distance);
        if (style.follows_geos && fit > 1 && fabs(fit - floor(fit) - 0.5) < blur)
            drawing.fail(IN_DOUBT);
        add(in.end());
        arc(in.to, in.shift, side * half_turns, fit + (style.follows_geos ? 0.5 : 1 - 1e-9));
        add(out.start());
    }

    static DEVICE double2 meeting(double2 a, double2 b, double2 c, double2 d) {
        return zero_between(b, a, turn_of(c, d, b), turn_of(c, d, a));
    }

    DEVICE void mitre_join(const Strip& in, const Strip& out) {
        // Rounding sets the direction of a very short edge, and so where its mitre ends.
        const double blur = 1e-5 * distance + 2e-10 * (fabs(in.to.x) + fabs(in.to.y));
        if (min(in.length, out.length) < (style.follows_geos ? blur : 1e-9 * distance))
            drawing.fail(IN_DOUBT);
        const double2 tip = meeting(in.start(), in.end(), out.start(), out.end());
        const double reach = style.mitre_limit * distance;
        if (length_of(tip - in.to) <= reach) return add(tip);
        // The tip is cut off square at the limit.
        const double2 outward =
            1 / in.length * (in.to - in.from) - 1 / out.length * (out.to - out.from);
        const double scale = 1 / length_of(outward);
        const auto short_by = [&](double2 point) {
            return reach - scale * dot(point - in.to, outward);
        };
        const double2 one =
            zero_between(in.end(), in.start(), short_by(in.end()), short_by(in.start()));
        const double2 other =
            zero_between(out.start(), out.end(), short_by(out.start()), short_by(out.end()));
        // GEOS bevels instead if rounding makes the cut wider than the buffer.
        if (style.follows_geos && !(length_of(one - other) < 1.9999 * distance))
            drawing.fail(IN_DOUBT);
        add(one), add(other);
    }

    DEVICE void outer_turn(const Strip& in, const Strip& out) {
        const bool is_slight = length_of(in.end() - out.start()) < distance * style.slight_turn;
        if (is_slight) return add(style.follows_geos ? in.end() : mitred(in, out));
        const double sine = fabs(cross(in.shift, out.shift)), cosine = dot(in.shift, out.shift);
        if (style.join == ROUND_JOIN) return round_join(in, out, atan2(sine, cosine) / PI);
        if (style.join == MITRE_JOIN) return mitre_join(in, out);
        add(in.end()), add(out.start());
    }

    DEVICE double2 mitred(const Strip& in, const Strip& out) const {
        const double2 sum = in.shift + out.shift;
        return in.to + 2 * distance * distance / squared(sum) * sum;
    }

    // Through the vertex, the winding number counts the strips that cover a place. Cutting the
    // corner takes 1 off where two overlap, which is safe while that keeps to half of each.
    DEVICE void true_inner_turn(const Strip& in, const Strip& out) {
        const double2 corner = mitred(in, out);
        const double overlap =
            max(length_of(corner - in.end()), fabs(cross(in.shift, out.shift)) / distance);
        if (2 * overlap <= min(in.length, out.length)) return add(corner);
        add(in.end()), add(in.to), add(out.start());
    }

    DEVICE void geos_inner_turn(const Strip& in, const Strip& out) {
        const double2 a = in.start(), b = in.end(), c = out.start(), d = out.end();
        const double at_a = turn_of(c, d, a), at_b = turn_of(c, d, b);
        const double at_c = turn_of(a, b, c), at_d = turn_of(a, b, d);
        if (at_a != at_b && min(at_a, at_b) <= 0 && max(at_a, at_b) >= 0 && min(at_c, at_d) <= 0 &&
            max(at_c, at_d) >= 0)
            return add(zero_between(b, a, at_b, at_a));
        add(b);
        if (length_of(b - c) < distance * 1e-3) return;
        const double parts = segments >= 8 && style.join == ROUND_JOIN ? 81 : 2;
        add(b + 1 / parts * (in.to - b)), add(c + 1 / parts * (in.to - c)), add(c);
    }

    __device__ __noinline__ void corner(const Strip& in, const Strip& out) {
        const double turn = side * turn_of(in.from, in.to, out.to);
        if (turn > 0)
            return style.follows_geos ? geos_inner_turn(in, out) : true_inner_turn(in, out);
        if (turn == 0 && dot(in.shift, out.shift) > 0) return;
        // Where a path turns straight back, GEOS has rules of its own for all but one case.
        if (turn == 0 && style.follows_geos && (side < 0 || style.join != ROUND_JOIN))
            drawing.fail(IN_DOUBT);
        outer_turn(in, out);
    }

    DEVICE void cap(const Strip& last) {
        const double2 ahead = {last.shift.y, -last.shift.x};
        add(last.end());
        if (style.cap == ROUND_CAP) quarter_circles(last.to, last.shift, 2);
        if (style.cap == SQUARE_CAP)
            return add(last.end() + ahead), add(last.to - last.shift + ahead);
        add(last.to - last.shift);
    }

    // Thinning can leave the two sides with different last edges. The cap then runs from the end of
    // the one to the start of the other.
    DEVICE void skew_cap(const Strip& last, const Strip& back) {
        const double sine = cross(last.shift, back.shift), cosine = -dot(last.shift, back.shift);
        if (!(cosine > 0)) return drawing.fail(IN_DOUBT);
        if (style.cap == ROUND_CAP) return round_join(last, back, 1 + atan2(sine, cosine) / PI);
        const double2 run = (last.to - last.from) + (back.from - back.to);
        const double2 ahead = distance / length_of(run) * run;
        add(last.end());
        if (style.cap == SQUARE_CAP) return add(last.end() + ahead), add(back.start() + ahead);
        add(back.start());
    }

    // Goes along `count` points that lie `step` apart in memory, and gives the last edge.
    DEVICE Strip along(const double2* at, int count, int step) {
        Strip in = strip(at[0], at[step]);
        for (int i = 2; i < count && !drawing.failure; ++i) {
            const Strip out = strip(in.to, at[step * i]);
            corner(in, out);
            in = out;
        }
        return in;
    }

    // Copies the path, simplified as GEOS does it, and returns its length. GEOS leaves out a vertex
    // at an inner turn that is within a hundredth of the distance of the one before, every other
    // one in a pass. `hand` is the side, as the path runs.
    DEVICE int thinned(const double2* path, int count, int hand, double2* kept) {
        for (int i = 0; i < count; ++i) kept[i] = path[i];
        for (int before = 0; style.follows_geos && count != before && count > 3;) {
            before = count, count = 2;
            for (int i = 2; i < before; ++i) {
                const double2 anchor = kept[count - 1];
                i += i + 1 < before && squared(kept[i] - anchor) < distance * distance * 1e-4 &&
                     hand * turn_of(anchor, kept[i], kept[i + 1]) > 0;
                kept[count++] = kept[i];
            }
            drawing.steps_left -= count;
            if (!drawing.is_going()) break;
        }
        return count;
    }

   public:
    DEVICE OffsetCurves(Drawing& drawing, const OutlineStyle& style, const LocalPlane* plane,
                        double distance, i64 segments)
        : drawing(drawing), style(style), plane(plane), distance(distance), segments(segments) {}

    DEVICE void round_point(double2 centre) {
        if (style.cap == ROUND_CAP) quarter_circles(centre, {distance, 0}, 4);
        for (int i = 0; i < 4 && style.cap == SQUARE_CAP; ++i)
            add(centre + double2{i < 2 ? distance : -distance, i % 3 ? -distance : distance});
        close(1);
    }

    // Draws the curve round a line: there and back, with the curve on the left. `spare` has room
    // for the path.
    DEVICE void round_line(const double2* path, int count, double2* spare) {
        side = 1;
        const Strip last = along(spare, thinned(path, count, 1, spare), 1);
        const int kept = thinned(path, count, -1, spare);
        const double2* const end = spare + kept - 1;
        if (style.caps_join_both_sides && !(end[-1] == last.from))
            skew_cap(last, strip(end[0], end[-1]));
        else
            cap(last);
        cap(along(end, kept, -1));
        close(1);
    }

    // Draws the curve on one side of a ring, whose last point is its first.
    DEVICE void beside_ring(const double2* path, int count, int hand, int weight, double2* spare) {
        side = hand;
        const int kept = thinned(path, count, hand, spare), first = drawing.point_count;
        Strip in = strip(spare[kept - 2], spare[0]);
        for (int i = 1; i < kept && !drawing.failure; ++i) {
            const Strip out = strip(in.to, spare[i]);
            corner(in, out);
            in = out;
        }
        // A small ring's curve can turn inside out. GEOS then drops it, by a test that has changed
        // between versions. All keep a curve that has a vertex at the full distance.
        bool is_kept = !style.follows_geos || count >= 9;
        for (int i = first; i < drawing.point_count && !is_kept; ++i) {
            is_kept = true;
            for (int k = 1; k < count; ++k) {
                const double2 run = path[k] - path[k - 1], away = drawing.points[i] - path[k - 1];
                const double share = min(max(dot(away, run) / squared(run), 0.0), 1.0);
                is_kept &= length_of(away - share * run) > 0.9901 * distance;
            }
        }
        if (!is_kept) drawing.fail(IN_DOUBT);
        close(weight);
    }
};
