// The twin of weights.py.
#include "../geodesy/metric.cuh"

// See `Problem` in problem.py.
struct Weighting {
    const double* values;
    double power, smoothing, length, exact_below, middle, spread, low, high;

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

// The squared distance, accurate enough for a weight.
DEVICE double squared_distance(Metric metric, const Weighting& weighting, const Place& p,
                               const Place& q) {
    const double squared_chord = squared_separation(p, q), f = metric.surface.f;
    if (metric.kind == PLANAR || squared_chord == 0) return squared_chord;
    const double haversine = fmin(squared_chord / 4, 1.0);
    double arc = 2 * asin(sqrt(haversine));
    if (1 - haversine < weighting.exact_below) {
        arc = distance_between(metric, p, q) / metric.surface.a;
    } else if (f > 0) {
        const double sine = 2 * sqrt(haversine * (1 - haversine)), twice_cos = 2 - 4 * haversine;
        const double u = (p.z + q.z) * (p.z + q.z) / (2 - 2 * haversine);
        const double v = (p.z - q.z) * (p.z - q.z) / (2 * haversine);
        const double x = u + v, y = u - v, t = arc / sine, d = 4 * t * t, a = d * twice_cos;
        const double second =
            x * (a + (t - (a - twice_cos) / 2) * x + d * y) - y * (2 * d + twice_cos * y);
        arc += sine * (f * f / 64 * second - f / 4 * (t * x - y));
    }
    return arc * arc * metric.surface.a * metric.surface.a;
}
