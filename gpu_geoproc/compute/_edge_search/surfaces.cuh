// The least distance between two edges, on the plane and on the ellipsoid. The twin of surfaces.py,
// which gives the method.
#include "../geodesy/geodesic.cuh"
#include "../_geometry/plane.cuh"

#define TOUCHING_METRES 2.5e-3
#define ROUNDING_METRES 2.5e-7
#define SAME_POINT_METRES 1e-8
#define NEAR_SHARE_OF_RADIUS 0.08
#define ANY_REACH 1e150  // Its square is finite, so an infinite gap is always too far.

// The shortest link found so far, from the input to the target.
template <class Point>
class ShortestLink {
   public:
    double distance;
    double reach;  // No shorter link has its ends farther apart than this in space.
    Point from = {}, to = {};
    bool is_found = false;
    bool may_be_rough = false;  // Whether a long link may be given an upper bound for its length.
    bool is_rough = false;

    // Of equal links the one that ends farthest west wins, in whatever order they are met.
    DEVICE bool take(double length, Point start, Point end) {
        const bool is_before = !is_found || end.x < to.x || (end.x == to.x && end.y < to.y);
        if (!(length < distance || (length == distance && is_before))) return false;
        distance = length, from = start, to = end, is_found = true;
        return true;
    }
};

class PlanarSurface {
   public:
    typedef double2 Point;
    enum { AXES = 2 };
    struct Edge {
        Point a, b;
    };

    static DEVICE Point point(const double* at) { return {at[0], at[1]}; }
    static DEVICE void store(Point p, double* at) { at[0] = p.x, at[1] = p.y; }
    static DEVICE Edge edge(const double* at) { return {point(at), point(at + 2)}; }
    static DEVICE Edge edge(Point p) { return {p, p}; }

    DEVICE double reach(double distance) const {
        return min(distance * (1 + 1e-12) + 1e-150, ANY_REACH);
    }
    DEVICE double sure_reach(double distance) const { return distance * (1 - 1e-12); }

    DEVICE bool is_far_side(double) const { return false; }
    DEVICE bool rules_out(ShortestLink<Point>&, Point, double, Point, double) const {
        return false;
    }

    // Shortens the link if the point is nearer to the edge.
    // With `is_back` the point is the target's, and the edge the input's.
    DEVICE void offer(ShortestLink<Point>& link, Point p, const Edge& edge, bool is_back) const {
        const Point step = edge.b - edge.a, away = p - edge.a;
        const double along = dot(away, step), whole = squared(step);
        Point foot = along <= 0 ? edge.a : edge.b;
        double apart = squared(p - foot);
        if (along > 0 && along < whole) {
            const double across = cross(away, step), inverse = 1 / whole;
            apart = across * across * inverse;
            const double share = along * inverse;
            foot = {edge.a.x + __dmul_rn(share, step.x), edge.a.y + __dmul_rn(share, step.y)};
            if (apart == 0) foot = p;
        }
        if (apart > link.reach * link.reach) return;
        if (link.take(sqrt(apart), is_back ? foot : p, is_back ? p : foot))
            link.reach = reach(link.distance);
    }

    DEVICE void offer(ShortestLink<Point>& link, const Edge& e, const Edge& f) const {
        offer(link, e.a, f, false), offer(link, e.b, f, false);
        offer(link, f.a, e, true), offer(link, f.b, e, true);
        const Point u = e.b - e.a, v = f.b - f.a;
        const double first = cross(v, e.a - f.a), second = cross(v, e.b - f.a);
        if (!are_opposite(first, second) || !are_opposite(cross(u, f.a - e.a), cross(u, f.b - e.a)))
            return;
        // Rounding gives any sides to edges that lie apart on one line.
        if (!overlap_on(e.a.x, e.b.x, f.a.x, f.b.x) || !overlap_on(e.a.y, e.b.y, f.a.y, f.b.y))
            return;
        const Point crossing = zero_between(e.a, e.b, first, second);
        if (link.take(0, crossing, crossing)) link.reach = reach(0);
    }

   private:
    static DEVICE bool are_opposite(double a, double b) {
        return (a < 0 && b > 0) || (a > 0 && b < 0);
    }
    static DEVICE bool overlap_on(double a, double b, double c, double d) {
        return max(min(a, b), min(c, d)) <= min(max(a, b), max(c, d));
    }
};

struct Point3 {
    double x, y, z;
};

DEVICE Point3 operator+(Point3 a, Point3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DEVICE Point3 operator-(Point3 a, Point3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DEVICE Point3 operator*(double k, Point3 a) { return {k * a.x, k * a.y, k * a.z}; }
DEVICE bool operator==(Point3 a, Point3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
DEVICE double dot(Point3 a, Point3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DEVICE double squared(Point3 a) { return dot(a, a); }
DEVICE Point3 cross(Point3 a, Point3 b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// Points are x, y and z in metres from the ellipsoid's centre.
class EllipsoidSurface {
    Ellipsoid shape;
    double flattest, roundest;  // The greatest and least diameters of curvature.
    double stretch;             // (a / b)^2
    double margin;

   public:
    typedef Point3 Point;
    enum { AXES = 3 };
    struct Edge {
        Point a, b, bulge;

        DEVICE Point at(double t) const {
            return t == 1 ? b : a + t * (b - a) + (4 * t * (1 - t)) * bulge;
        }
        DEVICE Point tangent(double t) const { return (b - a) + (4 - 8 * t) * bulge; }
    };

    DEVICE EllipsoidSurface(Ellipsoid e, bool has_edges)
        : shape(e),
          flattest(2 * e.a / (1 - e.f)),
          roundest(2 * e.a * (1 - e.f) * (1 - e.f)),
          stretch(1 / ((1 - e.f) * (1 - e.f))),
          margin(has_edges ? TOUCHING_METRES : ROUNDING_METRES) {}

    static DEVICE Point point(const double* at) { return {at[0], at[1], at[2]}; }
    static DEVICE void store(Point p, double* at) { at[0] = p.x, at[1] = p.y, at[2] = p.z; }
    static DEVICE Edge edge(const double* at) { return {point(at), point(at + 3), point(at + 6)}; }
    static DEVICE Edge edge(Point p) { return {p, p, {0, 0, 0}}; }

    // `reach` is a chord that no pair within the distance exceeds, and `sure_reach` one under which
    // every pair is within it. The sine's series is above the sine after three terms, and below it
    // after two.
    DEVICE double reach(double distance) const {
        const double x = distance / flattest, x2 = x * x;
        if (x > 1.5) return ANY_REACH;
        return distance * (1 + 1e-12 - x2 * (1. / 6 - x2 * (1. / 120))) + 2 * margin;
    }
    DEVICE double sure_reach(double distance) const {
        if (distance > PI * shape.a) return ANY_REACH;
        const double x = fmin(distance / roundest, 1.4);
        return roundest * x * (1 - 1e-12 - x * x * (1. / 6)) - 2 * TOUCHING_METRES;
    }

    // From 120 degrees apart to the antipodes, a chord says less and less about its geodesic.
    DEVICE bool is_far_side(double squared_chord) const {
        return squared_chord > 3 * shape.a * shape.a;
    }

    // Whether all that lies within these chords of two points, one on each geometry, is farther
    // apart than the link, by the triangle inequality.
    __device__ __noinline__ bool rules_out(ShortestLink<Point>& link, Point p, double radius_p,
                                           Point q, double radius_q) const {
        const double length = geodesic(p, q);
        if (link.may_be_rough && link.take(length + 0.1, p, q))
            link.is_rough = true, link.reach = reach(link.distance);
        return length - longest_arc(radius_p) - longest_arc(radius_q) > link.distance;
    }

    DEVICE void offer(ShortestLink<Point>& link, Point p, const Edge& edge, bool is_back) const {
        const Point step = edge.b - edge.a, away = p - edge.a;
        const double whole = squared(step);
        const double share = whole > 0 ? min(max(dot(away, step) / whole, 0.0), 1.0) : 0;
        const double loose = link.reach + size_of(edge.bulge);
        if (squared(away - share * step) <= loose * loose) measure(link, p, edge, is_back);
    }

    __device__ __noinline__ void offer(ShortestLink<Point>& link, const Edge& e,
                                       const Edge& f) const {
        if (is_far_side(squared(e.a - f.a)) &&
            rules_out(link, e.at(0.5), half_span(e), f.at(0.5), half_span(f)))
            return;
        offer(link, e.a, f, false), offer(link, e.b, f, false);
        offer(link, f.a, e, true), offer(link, f.b, e, true);
        const bool is_back = squared(e.b - e.a) > squared(f.b - f.a);
        const Edge &shorter = is_back ? f : e, &longer = is_back ? e : f;
        const double length = sqrt(squared(shorter.b - shorter.a));
        const double loose = link.reach + size_of(e.bulge) + size_of(f.bulge) +
                             (length + sqrt(squared(longer.b - longer.a))) / 2;
        if (length == 0 || squared((e.a + e.b) - (f.a + f.b)) > 4 * loose * loose) return;

        // The shorter edge's offset from the longer is close to c0 + c1 t + c2 t^2.
        const double c0 = offset(shorter.a, longer), end = offset(shorter.b, longer);
        const double c2 = 2 * (c0 + end) - 4 * offset(shorter.at(0.5), longer), c1 = end - c0 - c2;
        const double turn = -c1 / (2 * c2);
        if (turn > 0 && turn < 1) offer(link, shorter.at(turn), longer, is_back);
        const double discriminant = c1 * c1 - 4 * c2 * c0;
        if (!(discriminant > 0)) return;
        const double q = -(c1 + (c1 < 0 ? -1 : 1) * sqrt(discriminant)) / 2;
        for (int root = 0; root < 2; ++root) {
            double t = root ? q / c2 : c0 / q;
            if (!(t > -0.1 && t < 1.1)) continue;
            const double slope = c1 + 2 * c2 * t;
            for (int step = 0; step < 3; ++step)
                t = fmin(fmax(t - offset(shorter.at(t), longer) / slope, 0.0), 1.0);
            offer(link, shorter.at(t), longer, is_back);
        }
    }

   private:
    static DEVICE double size_of(Point p) { return fabs(p.x) + fabs(p.y) + fabs(p.z); }
    static DEVICE double half_span(const Edge& edge) {
        return sqrt(squared(edge.b - edge.a)) / 2 + size_of(edge.bulge);
    }

    // Where the edge is nearest to p in space, by Newton's method, up to `beyond` past its ends.
    static DEVICE double foot_parameter(Point p, const Edge& edge, double beyond) {
        double t = 0.5;
        for (int step = 0; step < 3; ++step) {
            const Point away = edge.at(t) - p, tangent = edge.tangent(t);
            const double speed = squared(tangent);
            const double curve = max(speed - 8 * dot(away, edge.bulge), 1e-3 * speed + 1e-200);
            t = min(max(t - dot(away, tangent) / curve, -beyond), 1 + beyond);
        }
        return t;
    }

    static __device__ __noinline__ double offset(Point p, const Edge& edge) {
        const double t = foot_parameter(p, edge, 1);
        const Point foot = edge.at(t), side = cross(edge.tangent(t), foot);
        return dot(p - foot, side) / sqrt(squared(side));
    }

    __device__ __noinline__ void measure(ShortestLink<Point>& link, Point p, const Edge& edge,
                                         bool is_back) const {
        const bool is_point = edge.a == edge.b;
        Point foot = edge.a;
        if (!is_point) {
            const Point inner = edge.at(foot_parameter(p, edge, 0));
            if (squared(edge.b - p) < squared(foot - p)) foot = edge.b;
            if (squared(inner - p) < squared(foot - p)) foot = inner;
        }
        const double chord = sqrt(squared(foot - p));
        if (chord > link.reach) return;
        double length;
        if (chord <= (is_point ? SAME_POINT_METRES : TOUCHING_METRES))
            length = 0, foot = p;
        else if (chord < NEAR_SHARE_OF_RADIUS * shape.a)
            length = short_arc(p, foot, chord);
        else if (link.may_be_rough)
            length = longest_arc(chord), link.is_rough = true;
        else
            length = is_point ? geodesic(p, foot) : far_foot(p, edge, foot);
        if (link.take(length, is_back ? foot : p, is_back ? p : foot)) link.reach = reach(length);
    }

    DEVICE double short_arc(Point p, Point q, double chord) const {
        const Point middle = p + q, step = q - p;
        const double around = middle.x * middle.x + middle.y * middle.y;
        const double up = stretch * middle.z * middle.z;
        const double bend = chord * chord + (stretch - 1) * step.z * step.z;
        const double x2 = bend * bend * (around + up) /
                          (4 * shape.a * shape.a * chord * chord * (around + stretch * up));
        return chord * (1 + x2 * (1. / 6 + x2 * (3. / 40 + x2 * (5. / 112))));
    }

    DEVICE double longest_arc(double chord) const {
        const double sine = chord / roundest;
        return sine < 0.99 ? roundest * asin(sine) * (1 + 1e-9) + 0.1 : 4 * shape.a;
    }

    DEVICE Angle reduced(Point p) const {
        return unit(p.z / (1 - shape.f), fmax(sqrt(p.x * p.x + p.y * p.y), TINY * shape.a));
    }

    __device__ __noinline__ double geodesic(Point p, Point q) const {
        const double east = atan2(p.x * q.y - p.y * q.x, p.x * q.x + p.y * q.y) * (180 / PI);
        return geodesic_inverse<false>(shape, reduced(p), reduced(q), east, nullptr);
    }

    // From afar the distance along a short edge is a parabola, so this measures to its vertex.
    DEVICE double far_foot(Point p, const Edge& edge, Point& foot) const {
        const double start = geodesic(p, edge.a), end = geodesic(p, edge.b);
        const double c2 = 2 * (start + end) - 4 * geodesic(p, edge.at(0.5));
        const double t = (start - end + c2) / (2 * c2), least = min(start, end);
        foot = end < start ? edge.b : edge.a;
        if (!(c2 > 0 && t > 0 && t < 1)) return least;
        const double inner = geodesic(p, edge.at(t));
        if (inner < least) foot = edge.at(t);
        return min(inner, least);
    }
};
