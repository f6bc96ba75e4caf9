// The weights of IDW. This is the twin of weights.py.
#include "../geodesy/arcs.cuh"
#include "../_raster/lattice.cuh"

// The samples' values and the weights' settings. See `IdwProblem` in problem.py.
struct Weighting {
    const double* values;  // A row of `fields` for each sample.
    const double* scales;  // For each field: middle, spread, low and high.
    i64 fields;
    double power, smoothing, length;
    Arcs arcs;

    DEVICE double value(i64 sample, i64 field) const { return values[sample * fields + field]; }
    DEVICE double restore(double mean, i64 field) const {
        const double* scale = scales + 4 * field;
        return isnan(mean) ? mean : fmin(fmax(scale[0] + scale[1] * mean, scale[2]), scale[3]);
    }
};

// Returns squared^(-power / 2). Zero gives infinity or NaN at every power, 0 included.
DEVICE double inverse_power(double squared, double power) {
    if (power == 2) return 1 / squared;
    if (power == 1) return rsqrt(squared);
    return exp(-power / 2 * log(squared));
}

// Weights that are relative to the nearest sample's so far, so that they cannot overflow.
struct RelativeWeights {
    double least = INF, total = 0;
    i64 count = 0;
    double kept, weight;  // The factor of the sums so far, and the last sample's weight.

    DEVICE void add(double squared_distance, double mass, const Weighting& weighting) {
        const double squared = squared_distance + weighting.smoothing * weighting.smoothing;
        const double smaller = fmin(squared, least), larger = fmax(squared, least);
        const double ratio = smaller == larger ? 1.0
                             : smaller == 0 || count == 0
                                 ? 0.0
                                 : inverse_power(larger / smaller, weighting.power);
        kept = squared < least ? ratio : 1.0, weight = squared < least ? mass : ratio * mass;
        total = with(total, 1.0), least = smaller, ++count;
    }
    DEVICE double with(double sum, double value) const { return sum * kept + weight * value; }
};
