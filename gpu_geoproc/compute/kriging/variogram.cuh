// Variogram models with their anisotropic lags, the twin of variogram.py, and the last step of
// kriging, which all its kernels share.
#include "../geodesy/arcs.cuh"

enum { SPHERICAL, EXPONENTIAL, GAUSSIAN };

struct Variogram {
    Metric metric;
    Arcs arcs;
    i64 model;
    double share;  // The partial sill over the total.
    double inverse_range;
    double sine, cosine;  // These give the direction of the longest range.
    double stretch;       // 1 / ratio^2 - 1

    DEVICE double squared_lag(const Place& p, const Place& q) const {
        const double squared = squared_distance(metric, arcs, p, q);
        if (stretch == 0) return squared;
        double east = q.x - p.x, north = q.y - p.y;
        if (metric.kind != PLANAR) {
            const double x = p.x + q.x, y = p.y + q.y, z = p.z + q.z, b = 1 - metric.surface.f;
            east = x * north - y * east;
            north = (q.z - p.z) * sqrt((x * x + y * y) * b * b + z * z);
        }
        const double across = east * cosine - north * sine;
        return squared *
               (1 + across * across / fmax(east * east + north * north, 1e-300) * stretch);
    }

    DEVICE double correlation(double squared_lag) const {
        if (model == GAUSSIAN) return share * exp(-squared_lag * inverse_range * inverse_range);
        const double t = sqrt(squared_lag) * inverse_range;
        if (model == EXPONENTIAL) return share * exp(-t);
        return t < 1 ? share * (1 - t * (1.5 - 0.5 * t * t)) : 0.0;
    }

    // A target on a sample shares its nugget, and so takes its value.
    DEVICE double to_target(const Place& target, const Place& sample) const {
        const double squared = squared_lag(target, sample);
        return squared <= metric.tie * metric.tie ? 1.0 : correlation(squared);
    }
};

// The products of the whitened correlations to the target (c), ones (1) and values (z).
struct WhitenedProducts {
    double cc, c1, cz, ones, z1;

    DEVICE void write(double* estimate, double* variance) const {
        const double rest = (1 - c1) / ones;
        *estimate = cz + rest * z1, *variance = fmax(1 - cc + rest * (1 - c1), 0.0);
    }
};
