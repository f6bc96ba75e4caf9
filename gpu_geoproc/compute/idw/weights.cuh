// The twin of weights.py.
#include "../geodesy/metric.cuh"

// See `Problem` in problem.py.
struct Weighting {
    const double* values;
    double power, smoothing, length, short_below, exact_below, middle, spread, low, high;

    DEVICE double restore(double mean) const {
        return isnan(mean) ? mean : fmin(fmax(middle + spread * mean, low), high);
    }
};

struct Axis {
    const double* values;
    i64 tile_stride, row_stride, column_stride;

    DEVICE double at(i64 tile, i64 row, i64 column) const {
        return values[tile * tile_stride + row * row_stride + column * column_stride];
    }
};

struct Lattice {
    Axis x, y;
};

// squared^(-power / 2). Zero gives infinity or NaN at every power, 0 included.
DEVICE double inverse_power(double squared, double power) {
    if (power == 2) return 1 / squared;
    if (power == 1) return rsqrt(squared);
    return exp(-power / 2 * log(squared));
}

// A mean whose weights are relative to the nearest sample's so far, so that they cannot overflow.
struct WeightedMean {
    double least = INF, sum = 0, total = 0;
    i64 count = 0;

    DEVICE void add(double distance, double value, double mass, const Weighting& weighting) {
        const double squared = distance * distance + weighting.smoothing * weighting.smoothing;
        const double smaller = fmin(squared, least), larger = fmax(squared, least);
        const double ratio = smaller == larger ? 1.0
                             : smaller == 0 || count == 0
                                 ? 0.0
                                 : inverse_power(larger / smaller, weighting.power);
        if (squared < least)
            sum = sum * ratio + mass * value, total = total * ratio + mass;
        else
            sum += ratio * mass * value, total += ratio * mass;
        least = smaller, ++count;
    }
};

// The next two take numbers or vectors, and measure between unit vectors in equatorial radii.

// The squared length of a short geodesic. With c its chord through the ellipsoid and R the radius
// of curvature along it, that is c^2 (1 + b / 12 + b^2 / 90), where b = (c / R)^2. `rise` and
// `middle` are the difference and the mean of the two z. `short_below` in weights.py has the limit.
template <class Value, class Real>
DEVICE Value squared_short_arc(Value squared_chord, Value rise, Value middle, Real e2) {
    const Value flattened = e2 * rise * rise;
    const Value bend = (squared_chord + flattened) * ((Real)1 - e2 * middle * middle);
    return (squared_chord - flattened) *
           ((Real)1 + bend * ((Real)(1.0 / 12) + bend * (Real)(1.0 / 90)));
}

// What Thomas's second-order formula adds to an arc on the sphere.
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

// The squared distance, accurate enough for a weight.
DEVICE double squared_distance(Metric metric, const Weighting& weighting, const Place& p,
                               const Place& q) {
    const double squared_chord = squared_separation(p, q), a = metric.surface.a,
                 f = metric.surface.f;
    if (metric.kind == PLANAR) return squared_chord;
    if (squared_chord <= weighting.short_below)
        return a * a * squared_short_arc(squared_chord, p.z - q.z, (p.z + q.z) / 2, f * (2 - f));
    const double haversine = fmin(squared_chord / 4, 1.0);
    double arc = 2 * asin(sqrt(haversine));
    if (1 - haversine < weighting.exact_below)
        arc = distance_between(metric, p, q) / a;
    else if (f > 0)
        arc += flattening_term(arc, 2 * sqrt(haversine * (1 - haversine)), haversine, p.z, q.z, f);
    return arc * arc * a * a;
}
