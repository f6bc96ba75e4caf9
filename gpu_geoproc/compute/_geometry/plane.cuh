// Points and vectors on the plane.
#include "../../runtime/kernels/common.cuh"

DEVICE double2 operator+(double2 a, double2 b) { return {a.x + b.x, a.y + b.y}; }
DEVICE double2 operator-(double2 a, double2 b) { return {a.x - b.x, a.y - b.y}; }
DEVICE double2 operator*(double factor, double2 a) { return {factor * a.x, factor * a.y}; }
DEVICE bool operator==(double2 a, double2 b) { return a.x == b.x && a.y == b.y; }

// The products are rounded, so that a GPU and a CPU decide alike.
DEVICE double dot(double2 a, double2 b) { return __dmul_rn(a.x, b.x) + __dmul_rn(a.y, b.y); }
DEVICE double cross(double2 a, double2 b) { return __dmul_rn(a.x, b.y) - __dmul_rn(a.y, b.x); }
DEVICE double squared(double2 a) { return dot(a, a); }
DEVICE double length_of(double2 a) { return sqrt(squared(a)); }

// These return the rounding errors of a - b (Knuth's two-sum) and of a * b (Dekker, 1971).
DEVICE double lost_in_difference(double a, double b) {
    const double difference = a - b, taken = a - difference;
    return (a - (difference + taken)) + (taken - b);
}
DEVICE double lost_in_product(double a, double b) {
    const double big_a = __dmul_rn(a, 134217729), big_b = __dmul_rn(b, 134217729);
    const double high_a = big_a - (big_a - a), high_b = big_b - (big_b - b);
    const double low_a = a - high_a, low_b = b - high_b;
    return high_a * high_b - __dmul_rn(a, b) + high_a * low_b + low_a * high_b + low_a * low_b;
}

// The orientation test: returns twice the area of a triangle, above 0 if it turns left. Where its
// terms nearly cancel they are taken to twice the precision, so that points on one line give
// exactly 0.
DEVICE double turn_of(double2 a, double2 b, double2 c) {
    const double2 u = b - a, v = c - a;
    const double area = cross(u, v);
    if (fabs(area) > 1e-3 * fabs(u.x * v.y)) return area;
    const double2 lost_u = {lost_in_difference(b.x, a.x), lost_in_difference(b.y, a.y)};
    const double2 lost_v = {lost_in_difference(c.x, a.x), lost_in_difference(c.y, a.y)};
    return area + ((lost_in_product(u.x, v.y) - lost_in_product(u.y, v.x)) +
                   (cross(lost_u, v) + cross(u, lost_v)));
}

// Returns the place on the line from a to b where a quantity that is linear along it passes 0.
DEVICE double2 zero_between(double2 a, double2 b, double at_a, double at_b) {
    const double share = at_a / (at_a - at_b);
    return {a.x + __dmul_rn(share, b.x - a.x), a.y + __dmul_rn(share, b.y - a.y)};
}

struct Bounds {
    double west = INF, east = -INF, south = INF, north = -INF;

    DEVICE void cover(double2 point) {
        west = min(west, point.x), east = max(east, point.x);
        south = min(south, point.y), north = max(north, point.y);
    }
    DEVICE double span() const { return max(east - west, north - south); }
    DEVICE double farthest() const { return max(max(-west, east), max(-south, north)); }
};

// Returns twice the area inside the points, above 0 if they run anticlockwise.
DEVICE double signed_area(const double2* ring, int count) {
    double sum = 0;
    for (int i = 2; i < count; ++i) sum += cross(ring[i - 1] - ring[0], ring[i] - ring[0]);
    return sum;
}

// Returns 1 if a simple ring runs clockwise, and otherwise -1. The turn at an outermost corner
// shows that, even in a sliver.
template <class PointAt>
DEVICE int direction_of(int count, PointAt point_at) {
    int corner = 0;
    double2 best = point_at(0);
    for (int i = 1; i < count; ++i) {
        const double2 point = point_at(i);
        if (point.x < best.x || (point.x == best.x && point.y < best.y)) corner = i, best = point;
    }
    const double2 before = point_at(corner ? corner - 1 : count - 1);
    return turn_of(before, best, point_at(corner + 1 < count ? corner + 1 : 0)) < 0 ? 1 : -1;
}
