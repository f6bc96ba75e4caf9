// Distances on the plane, the sphere and the ellipsoid. This is the twin of metric.py.
#include "geodesic.cuh"

enum { PLANAR, GEODESIC, GREAT_CIRCLE };

struct Metric {
    Ellipsoid surface;
    i64 kind;
    double tie;
};

// A point, with all that is needed to measure from it.
struct alignas(16) Place {
    double x, y, z;  // As `Metric.embed` gives them: on the plane (z = 0), or a unit vector.
    double cos_beta, longitude, latitude;
};

DEVICE Place make_place(Metric metric, double x, double y) {
    if (metric.kind == PLANAR) return {x, y, 0, 0, 0, 0};
    const Angle beta = reduced_latitude(metric.surface, y), lambda = from_degrees(x);
    const double axis_distance = beta.c > 2 * TINY ? beta.c : 0.0;
    return {axis_distance * lambda.c, axis_distance * lambda.s, beta.s, beta.c, x, y};
}

// Products are rounded one by one, as NumPy's are, so both back ends agree at a limit.
DEVICE double squared_length(double x, double y, double z) {
    return __dmul_rn(x, x) + __dmul_rn(y, y) + __dmul_rn(z, z);
}

DEVICE double squared_separation(const Place& p, const Place& q) {
    return squared_length(p.x - q.x, p.y - q.y, p.z - q.z);
}

// Returns a separation in x, y and z that no pair within `distance` exceeds.
DEVICE double reach(Metric metric, double distance) {
    if (metric.kind != PLANAR) {
        const double b = metric.surface.a * (1 - metric.surface.f);
        distance = 2 * sin(fmin(distance / b, PI) / 2) + 2e-15;
    }
    return distance * (1 + 1e-12);
}

// Returns a separation in x, y and z below which every pair is within `distance`. The ellipsoid
// lies inside the sphere of its equator, and flattening shortens any path.
DEVICE double sure_reach(Metric metric, double distance) {
    if (metric.kind != PLANAR)
        distance = 2 * sin(fmin(fmax(distance - metric.tie, 0.0) / metric.surface.a, PI) / 2);
    return distance * (1 - 1e-12);
}

// This is never inlined, so that a pair gives the very same distance in every pass over it.
__device__ __noinline__ double geodesic_distance(Ellipsoid e, Angle beta1, Angle beta2,
                                                 double east) {
    return geodesic_inverse<false>(e, beta1, beta2, east, nullptr);
}

DEVICE double distance_between(Metric metric, const Place& p, const Place& q) {
    if (metric.kind == GEODESIC)
        return geodesic_distance(metric.surface, {p.z, p.cos_beta}, {q.z, q.cos_beta},
                                 q.longitude - p.longitude);
    const double chord = sqrt(squared_separation(p, q));
    if (metric.kind == PLANAR) return chord;
    return 2 * metric.surface.a *
           atan2(chord, sqrt(squared_length(p.x + q.x, p.y + q.y, p.z + q.z)));
}
