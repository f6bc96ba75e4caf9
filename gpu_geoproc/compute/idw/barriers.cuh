// Which samples a barrier hides from a target. This is the twin of barriers.py.
#include "../_point_search/tree.cuh"

// The orientation test: positive if (x, y) lies left of the line. It is rounded as NumPy rounds, so
// that both back ends agree on a line through a vertex.
DEVICE double side(double x1, double y1, double x2, double y2, double x, double y) {
    return __dmul_rn(x2 - x1, y - y1) - __dmul_rn(y2 - y1, x - x1);
}

// Returns whether a barrier segment separates the target from the sample. The tree's places are the
// segments' ends, in pairs.
__device__ __noinline__ bool is_hidden(const Tree& segments, double tx, double ty, double sx,
                                       double sy) {
    const auto gap = [&](unsigned node) {
        const Box& box = segments.boxes[node];
        if (fmax(tx, sx) < box.low[0] || fmin(tx, sx) > box.high[0] || fmax(ty, sy) < box.low[1] ||
            fmin(ty, sy) > box.high[1])
            return 1.0;
        // The line meets the box if its leftmost and rightmost corners lie on opposite sides.
        const bool rises = sy > ty, advances = sx > tx;
        const double left = side(tx, ty, sx, sy, rises ? box.low[0] : box.high[0],
                                 advances ? box.high[1] : box.low[1]);
        const double right = side(tx, ty, sx, sy, rises ? box.high[0] : box.low[0],
                                  advances ? box.low[1] : box.high[1]);
        return left >= 0 && right <= 0 ? 0.0 : 1.0;
    };
    double bound = 0;  // Negative once blocked, which ends the walk.
    walk(segments, gap, bound, [&](i64 item) {
        const Place &a = segments.places[2 * item], &b = segments.places[2 * item + 1];
        if (side(a.x, a.y, b.x, b.y, tx, ty) * side(a.x, a.y, b.x, b.y, sx, sy) < 0 &&
            side(tx, ty, sx, sy, a.x, a.y) * side(tx, ty, sx, sy, b.x, b.y) <= 0)
            bound = -1;
    });
    return bound < 0;
}
