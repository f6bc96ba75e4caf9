// One-sided buffers of lines on the plane, from WKB to WKB. `offset_curves` in offset_curves.py is
// the twin, and gives the reasons. One item is one feature.
#include "../_geometry/region.cuh"

struct SideStyle {
    i64 is_left, is_round, is_mitred;
    i64 rounds_steps;  // Whether an arc takes the nearest count of steps, and not the next higher.
    double mitre_limit;
};

// Draws the curve on the right of a path.
struct RightSide {
    Drawing& drawing;
    const SideStyle& style;
    const double distance;
    const i64 segments;

    struct Leg {
        double2 direction;
        double length;
    };

    DEVICE Leg leg(double2 from, double2 to) const {
        const double length = length_of(to - from);
        // The twin leaves out a vertex that is this near to the last.
        if (!(length > 2e-7 * distance)) drawing.fail(IN_DOUBT);
        return {{(to.x - from.x) / length, (to.y - from.y) / length}, length};
    }

    // Returns the step to the right of a leg, and on along it by `ahead` distances.
    DEVICE double2 shift(const Leg& leg, double ahead = 0) const {
        const double2 along = distance * leg.direction;
        return {along.y + ahead * along.x, ahead * along.y - along.x};
    }

    DEVICE void corner(const Leg& in, double2 vertex, const Leg& out) const {
        const double sine = cross(in.direction, out.direction);
        const double cosine = dot(in.direction, out.direction), turn = atan2(sine, cosine);
        if (!(fabs(turn) < PI - 1e-6)) return drawing.fail(IN_DOUBT);
        const double meet = cosine > 0 ? sine / (1 + cosine) : (1 - cosine) / sine;
        const bool is_trimmed = turn < 0.008 && turn >= -PI / 2 - 2e-9 &&
                                -2 * meet * distance <= min(in.length, out.length);
        double ahead = 0;
        if (style.is_mitred && turn > 0) {
            double half_sine, half_cosine;
            sincos(turn / 2, &half_sine, &half_cosine);
            ahead = min(meet, (style.mitre_limit - half_cosine) / max(half_sine, 0.004));
        }
        if (is_trimmed || (turn > 0 && ahead == meet)) return drawing.add(vertex + shift(in, meet));
        drawing.add(vertex + shift(in, ahead));
        if (turn < 0) drawing.add(vertex);
        if (turn > 0 && style.is_round) arc(vertex, shift(in), turn);
        drawing.add(vertex + shift(out, -ahead));
    }

    // Adds the points between the ends of an anticlockwise arc.
    DEVICE void arc(double2 centre, double2 radius, double turn) const {
        const double fit = turn / (PI / 2 / segments) + (style.rounds_steps ? 0.5 : 1 - 1e-9);
        // Rounding must not give another count than the twin's.
        if (fabs(fit - rint(fit)) < 1e-14 * (1 + segments)) drawing.fail(IN_DOUBT);
        const i64 steps = (i64)fit;
        for (i64 step = 1; step < steps && !drawing.failure; ++step) {
            double2 rotation;
            sincos(step * (turn / steps), &rotation.y, &rotation.x);
            drawing.add(centre + double2{radius.x * rotation.x - radius.y * rotation.y,
                                         radius.x * rotation.y + radius.y * rotation.x});
        }
    }

    // Goes along the offset and back along the path. A closed path gives two rings instead.
    DEVICE void draw(const double2* path, int count) const {
        const bool is_closed = count >= 4 && path[0] == path[count - 1];
        Leg in = is_closed ? leg(path[count - 2], path[0]) : leg(path[0], path[1]);
        if (!is_closed) drawing.add(path[0]), drawing.add(path[0] + shift(in));
        for (int i = !is_closed; i + 1 < count && !drawing.failure; ++i) {
            const Leg out = leg(path[i], path[i + 1]);
            corner(in, path[i], out);
            in = out;
        }
        is_closed ? drawing.close_ring(-1) : drawing.add(path[count - 1] + shift(in));
        for (int i = count - 1; i > 0; --i) drawing.add(path[i]);
        drawing.close_ring(-1);
    }
};

KERNEL buffer_sides(i64 first, i64 last, const i64* items, WkbRows rows, const double* distances,
                    const i64* segments, SideStyle style, i64* has_holes, Scratch scratch,
                    Polygons out) {
    const i64 row = items[first];
    Drawing drawing(scratch, first);
    const RightSide side = {drawing, style, fabs(distances[row]), segments[row]};
    WkbReader reader(rows, row);
    while (!drawing.failure && reader.next_part()) {
        const i64 length = reader.kind == WKB_LINE ? reader.path_length() : 0;
        Arena brief = drawing.arena;
        double2* const path = brief.take<double2>(length);
        const int count = path ? reader.read_path(length, path) : 0;
        if (count < 2) drawing.fail(path ? IN_DOUBT : NEEDS_ROOM);
        // The left of a path is the right of its reverse.
        for (int i = 0; i < count / 2 && (bool)style.is_left == (distances[row] > 0); ++i) {
            const double2 point = path[i];
            path[i] = path[count - 1 - i], path[count - 1 - i] = point;
        }
        if (!drawing.failure) side.draw(path, count);
    }
    // Rounding would shape a buffer this thin.
    if (!reader.is_sound || side.distance <= 1e-10 * drawing.bounds.farthest())
        drawing.fail(IN_DOUBT);
    Region region(drawing);
    region.find();
    has_holes[row] = region.has_holes();
    region.write(out, first);
}
