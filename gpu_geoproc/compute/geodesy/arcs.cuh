// Squared distances to a stated tolerance. This is the twin of arcs.py.
#include "metric.cuh"

// The next two functions take numbers or SIMD vectors. They measure between points on the unit
// sphere, in equatorial radii.

// Returns the squared length of a short geodesic. With c its chord through the ellipsoid and R the
// radius of curvature along it, that is c^2 (1 + b / 12 + b^2 / 90), where b = (c / R)^2. `rise`
// and `middle` are the difference and the mean of the two z. `short_below` in arcs.py has the
// limit.
template <class Value, class Real>
DEVICE Value squared_short_arc(Value squared_chord, Value rise, Value middle, Real e2) {
    const Value flattened = e2 * rise * rise;
    const Value bend = (squared_chord + flattened) * ((Real)1 - e2 * middle * middle);
    return (squared_chord - flattened) *
           ((Real)1 + bend * ((Real)(1.0 / 12) + bend * (Real)(1.0 / 90)));
}

// Returns the correction for flattening that Thomas's (1970) second-order formula adds to an arc on
// the sphere.
template <class Value>
DEVICE Value flattening_term(Value arc, Value sine, Value haversine, Value z1, Value z2, double f) {
    const Value twice_cos = 2.0 - 4.0 * haversine;
    const Value u = (z1 + z2) * (z1 + z2) / (2.0 - 2.0 * haversine);
    const Value v = (z1 - z2) * (z1 - z2) / (2.0 * haversine);
    const Value x = u + v, y = u - v, t = arc / sine, d = 4.0 * t * t, a = d * twice_cos;
    const Value second =
        x * (a + (t - (a - twice_cos) / 2.0) * x + d * y) - y * (2.0 * d + twice_cos * y);
    return sine * (f * f / 64 * second - f / 4 * (t * x - y));
}

// The limits within which each formula keeps the tolerance that `arcs_struct` was given.
struct Arcs {
    double short_below, exact_below;
};

DEVICE double squared_distance(Metric metric, Arcs arcs, const Place& p, const Place& q) {
    const double dx = p.x - q.x, dy = p.y - q.y;
    if (metric.kind == PLANAR) return __dmul_rn(dx, dx) + __dmul_rn(dy, dy);
    const double squared_chord = squared_length(dx, dy, p.z - q.z), a = metric.surface.a,
                 f = metric.surface.f;
    if (squared_chord <= arcs.short_below)
        return a * a * squared_short_arc(squared_chord, p.z - q.z, (p.z + q.z) / 2, f * (2 - f));
    const double haversine = fmin(squared_chord / 4, 1.0);
    double arc = 2 * asin(sqrt(haversine));
    if (1 - haversine < arcs.exact_below)
        arc = distance_between(metric, p, q) / a;
    else if (f > 0)
        arc += flattening_term(arc, 2 * sqrt(haversine * (1 - haversine)), haversine, p.z, q.z, f);
    return arc * arc * a * a;
}
