// The delta-Bullington loss from a profile's few sums and maxima. The twin of model.py, which cites
// the equations. Lengths are metres here, and t is the share of the way.
//
// V is double, float, or the CPU's vector of floats, and Real is one lane of it. So there are
// choices between values, and no branches.
#include "../../../runtime/kernels/common.cuh"
#ifdef ON_CPU
#include "../../../runtime/native/simd_math.h"
#endif

template <class V>
DEVICE V higher(V a, V b) {
    return a > b ? a : b;
}
template <class V>
DEVICE V lower(V a, V b) {
    return a < b ? a : b;
}
#ifndef ON_CPU
DEVICE float higher(float a, float b) { return fmaxf(a, b); }
DEVICE float lower(float a, float b) { return fminf(a, b); }
DEVICE float fused(float a, float b, float c) { return fmaf(a, b, c); }
#else
DEVICE float fused(float a, float b, float c) { return a * b + c; }
#endif

template <class V>
DEVICE V magnitude(V x) {
    return higher(x, -x);
}

// For points at heights u above the line between the antennas, this holds the greatest u / t and
// u / (1 - t), and the least product of the two.
template <class V>
struct Slopes {
    V from_start, from_end, product;

    DEVICE Slopes() : from_start(V{} - 1e18f), from_end(from_start), product(-from_start) {}

    DEVICE void add(V start, V end) {
        from_start = higher(from_start, start), from_end = higher(from_end, end);
        product = lower(product, start * end);
    }
};

// The sums and maxima of a profile's heights above the line between the antennas. The tops have the
// Earth's bulge, and the ground has not.
template <class V>
struct Relief {
    Slopes<V> tops, ground;
    V highest = {}, area = {}, moment = {};  // The ground's integrals of 1 and of t.
};

// A mast's radio terms. `f` is in GHz, `a` is the effective Earth radius in km, and `admittance` is
// K for a radius of 1 km.
struct Radio {
    double f, a, admittance;
};

template <class V, class Real>
struct Diffraction {
    V length, bulge, scale, zero = {};  // The Earth rises by bulge t (1 - t), and v is scale u.
    Real f, a, admittance;
    // The formulas jump by up to 0.02 dB. This stays above 0 unless float32 may have fallen on the
    // wrong side of a jump, or has too few digits for the path.
    V certainty = V{} + 1;
    V horizon = {};  // `loss` leaves the horizon's lift here.

    DEVICE Diffraction(V length, const Radio& radio)
        : length(length), f(radio.f), a(radio.a), admittance(radio.admittance) {
        bulge = length * length / (2000 * a);
        scale = sqrt(2 * f / Real(0.2998) / length);
    }

    DEVICE static V decibels(V x) { return Real(6.020599913279624) * log2(x); }

    // Returns the Bullington loss in dB. `error` bounds what rounding has done to v near -0.78.
    DEVICE V bullington(const Slopes<V>& slopes, V error) {
        const V v = scale * (slopes.from_start < 0 ? -sqrt(slopes.product)
                                                   : sqrt(slopes.from_start * slopes.from_end));
        certainty = lower(certainty, magnitude(v + Real(0.78)) - error);
        const V edge = higher(v, zero - 1) - Real(0.1);
        const V j = Real(6.9) + decibels(sqrt(edge * edge + 1) + edge);
        const V loss = j + (1 - exp2(j * Real(-0.24044917348149392))) * (10 + length / 50000);
        return v > Real(-0.78) ? loss : zero;
    }

    // Returns the share of the way from the lower antenna to where the path is nearest the smooth
    // Earth, in Fresnel radii. Newton's method on the Recommendation's cubic keeps its digits near
    // an end.
    DEVICE V reflection(V high, V low) const {
        const V m = bulge / (2 * (high + low)), ratio = low / (high + low), b = 1 - 2 * m;
        V s = 2 * ratio / higher(b + sqrt(b * b + 16 * m * ratio), 4 * ratio);
        for (int step = 0; step < 5; ++step) {
            const V slope = b + 12 * m * s * (1 - s);
            s -= (s * (b + m * s * (6 - 4 * s)) - ratio) / higher(slope, zero + Real(1e-9));
        }
        return s;
    }

    // Returns an antenna's height gain in dB. `error` is the relative error of its height.
    DEVICE V height_gain(V b, V least, V error) {
        certainty = lower(certainty, magnitude(b - 2) - 2 * error);
        const V over = higher(b, zero + 2) - Real(1.1);
        const V logarithm = decibels(b > 2 ? over : b + Real(0.1) * b * b * b);
        return higher(b > 2 ? Real(17.6) * sqrt(over) - logarithm / 4 - 8 : logarithm, least);
    }

    DEVICE V spherical_earth(V high, V low, V s, V error) {
        const V roots = sqrt(high) + sqrt(low), grazing = length * length / (2000 * roots * roots);
        const V cube = exp2(log2(lower(grazing, zero + a)) / 3), of_f = exp2(log2(zero + f) / 3);
        const V k = admittance / cube, k2 = k * k;
        const V beta =
            (1 + k2 * (Real(1.6) + Real(0.67) * k2)) / (1 + k2 * (Real(4.5) + Real(1.53) * k2));
        const V x = Real(0.02188) * beta * of_f / (cube * cube) * length, x_db = decibels(x);
        const V fall = x >= Real(1.6)
                           ? 11 + x_db / 2 - Real(17.6) * x
                           : -x_db - Real(5.6488) * exp2(x_db * Real(0.2366873767607246));
        const V per_metre = Real(0.9575) * beta * beta * of_f * of_f / cube,
                least = 2 + decibels(k);
        const V loss = -fall - height_gain(per_metre * high, least, error) -
                       height_gain(per_metre * low, least, error);
        const V clearance = high * s + (low - bulge * s) * (1 - s);
        const V needed = Real(17.456) * sqrt(length * s * (1 - s) * (Real(0.0002998) / f));
        return grazing >= a ? loss : higher(1 - clearance / needed, zero) * higher(loss, zero);
    }

    // Over a smooth Earth each slope has one peak, so only the points on both sides of it count.
    // Point i of `count` lies i - `lead` of the path's `steps` from its start.
    DEVICE Slopes<V> smooth_slopes(V t, V r, V nearest, Real lead, Real steps, Real count) const {
        Slopes<V> slopes;
        const V peaks[] = {sqrt(t / bulge), 1 - sqrt(r / bulge), nearest};
        for (int k = 0; k < 6 && count > 0; ++k) {
            const V peak = higher(lower(peaks[k / 2], zero + 1), zero);
            const V i = rint(peak * steps + lead - Real(0.5)) + Real(k % 2);
            const V gone = higher(lower(i, zero + count), zero + 1) - lead;
            const V before = gone / steps, after = (steps - gone) / steps;
            const V u = (bulge * before - t) * after - r * before;
            slopes.add(u / before, u / after);
        }
        return slopes;
    }

    // Returns the delta-Bullington loss in dB. `antenna` and `receiver` are heights above the
    // ground, and `rise` is from one to the other.
    DEVICE V loss(const Relief<V>& relief, V antenna, V receiver, V rise, Real lead, Real steps,
                  Real count) {
        horizon = higher(relief.tops.from_start, zero);
        const V highest = higher(relief.highest, zero);
        const V from_start = higher(relief.ground.from_start, zero + Real(1e-18));
        const V from_end = higher(relief.ground.from_end, zero + Real(1e-18));
        const V lowering = highest / (from_start + from_end), least = zero + Real(1e-6);
        const V fitted_t = lowering * from_start - 4 * relief.area + 6 * relief.moment;
        const V fitted_r = lowering * from_end + 2 * relief.area - 6 * relief.moment;
        const V t = higher(higher(fitted_t, antenna), least);
        const V r = higher(higher(fitted_r, receiver), least);

        // Bound what float32 may have done to the fit, in metres and as a share of t and r.
        const V size = magnitude(relief.area) + highest + magnitude(rise) / 4;
        const V metres = size * (Real(2e-6) + steps * Real(2e-10));
        const V error = Real(4e-6) + (fitted_t + metres > antenna ? metres / t : zero) +
                        (fitted_r + metres > receiver ? metres / r : zero);
        const V high = higher(t, r), low = lower(t, r), s = reflection(high, low);
        const V sphere = spherical_earth(high, low, s, error);
        const Slopes<V> smooth = smooth_slopes(t, r, t > r ? 1 - s : s, lead, steps, count);
        const V excess = sphere - bullington(smooth, error);
        const V of_v = Real(4e-6) + Real(4e-7) * (magnitude(rise) + bulge) * scale;
        certainty = lower(certainty, Real(5e-4) - higher(error, of_v));
        return bullington(relief.tops, of_v) + higher(excess, zero);
    }
};
