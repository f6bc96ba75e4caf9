// The direct and inverse geodesic problems, by the method of C. F. F. Karney, "Algorithms for
// geodesics", J. Geodesy 87 (2013), and with its names: beta is the reduced latitude, alpha an
// azimuth, sigma and omega the arc and the longitude on the auxiliary sphere, lambda the longitude.
// The series stop at the fifth power of the flattening.
#include "../../runtime/kernels/common.cuh"

struct Ellipsoid {
    double a, f;
};

// An angle as its sine and cosine, which keeps full precision near every multiple of 90 degrees.
struct Angle {
    double s, c;
};

#define TINY 1e-150

DEVICE Angle from_degrees(double degrees) {
    Angle angle;
    sincospi(degrees / 180, &angle.s, &angle.c);
    return angle;
}

DEVICE Angle from_radians(double radians) {
    Angle angle;
    sincos(radians, &angle.s, &angle.c);
    return angle;
}

DEVICE Angle unit(double s, double c) {
    const double scale = rsqrt(s * s + c * c);
    return {s * scale, c * scale};
}

DEVICE Angle plus(Angle x, Angle y) { return {x.s * y.c + x.c * y.s, x.c * y.c - x.s * y.s}; }
DEVICE Angle minus(Angle x, Angle y) { return {x.s * y.c - x.c * y.s, x.c * y.c + x.s * y.s}; }

// Clamps an angle that is known to lie in 0..pi, where rounding may have pushed it just outside.
DEVICE Angle not_negative(Angle x) { return {x.s > 0 ? x.s : 0.0, x.c}; }

DEVICE double wrap_longitude(double degrees) { return degrees - 360 * rint(degrees / 360); }

DEVICE Angle reduced_latitude(Ellipsoid e, double latitude) {
    const Angle phi = from_degrees(fabs(latitude) < 1e-17 ? 0.0 : latitude);
    return unit((1 - e.f) * phi.s, fmax(phi.c, TINY));  // At a pole, azimuths keep their meaning.
}

// Returns the sum of c[l] sin(2 (l + 1) x), by Clenshaw's recurrence.
DEVICE double sine_series(const double (&c)[5], Angle x) {
    const double twice_cos = 2 * (x.c - x.s) * (x.c + x.s);
    double next = 0, current = 0;
#pragma unroll
    for (int l = 4; l >= 0; --l) {
        const double term = c[l] + twice_cos * current - next;
        next = current;
        current = term;
    }
    return 2 * x.s * x.c * current;
}

// Returns Karney's small parameter epsilon, in which all the series are expanded.
DEVICE double expansion_parameter(Ellipsoid e, double cos2_alpha0) {
    const double k2 = cos2_alpha0 * e.f * (2 - e.f) / ((1 - e.f) * (1 - e.f));
    return k2 / (2 * (1 + sqrt(1 + k2)) + k2);
}

// Distance along a geodesic is distance_scale * (sigma + distance_series(sigma)).
DEVICE double distance_scale(Ellipsoid e, double eps) {
    const double e2 = eps * eps;
    return e.a * (1 - e.f) * (1 + e2 * (1. / 4 + e2 * (1. / 64))) / (1 - eps);
}

DEVICE double distance_series(double eps, Angle sigma) {
    const double e2 = eps * eps;
    const double c[5] = {eps * (-1. / 2 + e2 * (3. / 16 - e2 * (1. / 32))),
                         e2 * (-1. / 16 + e2 * (1. / 32)), eps * e2 * (-1. / 48 + e2 * (3. / 256)),
                         e2 * e2 * (-5. / 512), eps * e2 * e2 * (-7. / 1280)};
    return sine_series(c, sigma);
}

// The reverted series: sigma is tau + arc_series(tau), where tau is distance over distance_scale.
DEVICE double arc_series(double eps, Angle tau) {
    const double e2 = eps * eps;
    const double c[5] = {eps * (1. / 2 + e2 * (-9. / 32 + e2 * (205. / 1536))),
                         e2 * (5. / 16 - e2 * (37. / 96)), eps * e2 * (29. / 96 - e2 * (75. / 128)),
                         e2 * e2 * (539. / 1536), eps * e2 * e2 * (3467. / 7680)};
    return sine_series(c, tau);
}

// Returns omega12 - lambda12, by which the longitude falls behind the auxiliary sphere's.
DEVICE double longitude_lag(Ellipsoid e, double eps, double sin_alpha0, double sigma12,
                            Angle sigma1, Angle sigma2) {
    const double n = e.f / (2 - e.f), e2 = eps * eps;
    const double a3 = 1 - eps * ((1 - n) / 2 + eps * ((2 + n - 3 * n * n) / 8 +
                                                      eps * ((1 + 3 * n) / 16 + eps * (3. / 64))));
    const double c[5] = {
        eps * ((1 - n) / 4 + eps * ((1 - n * n) / 8 + eps * (3 * (1 + n) / 64 + eps * (5. / 128)))),
        e2 * ((2 - 3 * n + n * n) / 32 + eps * ((3 - 2 * n) / 64 + eps * (3. / 128))),
        eps * e2 * (5. / 192 - 3 * n / 64 + eps * (3. / 128)), e2 * e2 * (7. / 512), 0};
    return e.f * sin_alpha0 * a3 * (sigma12 + sine_series(c, sigma2) - sine_series(c, sigma1));
}

// Solves the direct problem from the reduced latitude beta1. It sets the change in longitude and
// the latitude reached, in degrees.
DEVICE void geodesic_direct(Ellipsoid e, Angle beta1, Angle alpha1, double metres, double& east,
                            double& latitude) {
    const double sin_alpha0 = alpha1.s * beta1.c;
    const double cos2_alpha0 = alpha1.c * alpha1.c + alpha1.s * alpha1.s * beta1.s * beta1.s;
    const double eps = expansion_parameter(e, cos2_alpha0), cos_alpha0 = sqrt(cos2_alpha0);
    const double north = beta1.s != 0 || alpha1.c != 0 ? beta1.c * alpha1.c : 1.0;
    const Angle sigma1 = unit(beta1.s, north), omega1 = {sin_alpha0 * beta1.s, north};

    const double tau = distance_series(eps, sigma1) + metres / distance_scale(e, eps);
    const double sigma12 = tau + arc_series(eps, plus(sigma1, from_radians(tau)));
    const Angle sigma2 = plus(sigma1, from_radians(sigma12));
    const Angle omega12 = minus({sin_alpha0 * sigma2.s, sigma2.c}, omega1);

    const double lag = longitude_lag(e, eps, sin_alpha0, sigma12, sigma1, sigma2);
    const double cos_beta2 = sqrt(sin_alpha0 * sin_alpha0 + cos2_alpha0 * sigma2.c * sigma2.c);
    east = (atan2(omega12.s, omega12.c) - lag) * (180 / PI);
    latitude = atan2(cos_alpha0 * sigma2.s, (1 - e.f) * cos_beta2) * (180 / PI);
}

// Estimates omega12 - lambda12 of the geodesic between two points, by two steps of Vincenty's
// (1975) iteration and Aitken's extrapolation. The lag is at most f pi, so float32 gives omega12 to
// about 1e-9, and then one step in float64 is usually enough. Nearly antipodal points get a poor
// guess.
DEVICE float rough_lag(Ellipsoid e, Angle beta1, Angle beta2, Angle half_lambda) {
    const float f = (float)e.f, s1 = (float)beta1.s, c1 = (float)beta1.c, c2 = (float)beta2.c;
    const float sines = s1 * (float)beta2.s, rise = (float)minus(beta2, beta1).s;
    const float s = (float)half_lambda.s, c = (float)half_lambda.c;
    // On a short line, omega12 is lambda12 over the root of 1 - e^2 cos^2(beta).
    const float x = f * (2 - f) * c1 * c2;
    if (s + fabsf(rise) < 0.005f) return s * x * (1 + x * (0.75f + 0.625f * x));
    const auto next = [&](float lag) INLINED {
        const float shrink = 1 - lag * lag / 8;
        const float half_s = s * shrink + c * lag / 2, half_c = c * shrink - s * lag / 2;
        const float versine = 2 * half_s * half_s;
        const float east = 2 * c2 * half_s * half_c, north = rise + s1 * c2 * versine;
        const float sin_sigma = sqrt(east * east + north * north + 1e-30f);
        const float cos_sigma = sines + c1 * c2 * (1 - versine);
        const float sin_alpha0 = c1 * east / sin_sigma, cos2 = 1 - sin_alpha0 * sin_alpha0;
        const float factor = f / 16 * (4 + f * (4 - 3 * cos2));  // This is his C over cos2.
        return (1 - factor * cos2) * f * sin_alpha0 *
               (atan2f(sin_sigma, cos_sigma) + factor * sin_sigma * (cos2 * cos_sigma - 2 * sines));
    };
    const float lag = next(0), rest = 2 * lag - next(lag);
    return rest > lag / 2 ? lag * (lag / rest) : lag;
}

// Solves the inverse problem: the metres between two points whose longitudes differ by `east`
// degrees. With AZIMUTH, the search goes on until the azimuth at the first point has converged too.
template <bool AZIMUTH>
__device__ double geodesic_inverse(Ellipsoid e, Angle beta1, Angle beta2, double east,
                                   double* azimuth) {
    east = wrap_longitude(east);
    if (beta1.s == beta2.s && beta1.c == beta2.c && (east == 0 || beta1.c <= 2 * TINY)) {
        if (AZIMUTH) *azimuth = 0;
        return 0;  // Fused multiplications would leave a trace, which a limit of 0 would see.
    }

    // By symmetry, start from the point farther from the equator, in the south, and head east.
    const bool swapped = fabs(beta1.s) * beta2.c < fabs(beta2.s) * beta1.c;
    if (swapped) {
        const Angle other = beta1;
        beta1 = beta2, beta2 = other, east = -east;
    }
    const double north_sign = beta1.s < 0 ? 1 : -1, east_sign = east < 0 ? -1 : 1;
    beta1.s *= north_sign, beta2.s *= north_sign, east = fabs(east);
    const Angle lambda = from_degrees(east);

    const bool meridian = lambda.s == 0 || beta1.c <= 2 * TINY;
    if (!meridian && beta1.s == 0 && east <= 180 * (1 - e.f)) {
        if (AZIMUTH) *azimuth = swapped ? -90 * east_sign : 90 * east_sign;
        return e.a * east * (PI / 180);
    }

    Angle alpha1 = lambda;
    if (!meridian) {  // Start from the great circle on the auxiliary sphere.
        Angle half = from_degrees(east / 2);
        const double turn = 0.5f * rough_lag(e, beta1, beta2, half);
        half = plus(half, {turn * (1 - turn * turn * (1. / 6)), 1 - 0.5 * turn * turn});
        alpha1 = unit(2 * beta2.c * half.s * half.c,
                      minus(beta2, beta1).s + 2 * beta1.s * beta2.c * half.s * half.s);
        if (!(alpha1.s > 0)) alpha1 = {1, 0};
    }

    const double cos2_gap =
        fmax(0.0, beta1.c < -beta1.s ? (beta2.c - beta1.c) * (beta2.c + beta1.c)
                                     : (beta1.s - beta2.s) * (beta1.s + beta2.s));
    const double second_e2 = e.f * (2 - e.f) / ((1 - e.f) * (1 - e.f));
    const double w1 = sqrt(1 + second_e2 * beta1.s * beta1.s);
    const double w2 = sqrt(1 + second_e2 * beta2.s * beta2.s);

    // The longitude reached grows with alpha1, so Newton's method can be kept inside a bracket,
    // and halving the bracket takes over where it fails: for nearly antipodal points.
    Angle low = {TINY, 1}, high = {TINY, -1};
    for (int step = 0;; ++step) {
        if (beta1.s == 0 && alpha1.c == 0) alpha1.c = -TINY;
        const double sin_alpha0 = alpha1.s * beta1.c, north1 = alpha1.c * beta1.c;
        const double north2 = sqrt(north1 * north1 + cos2_gap);
        const double eps = expansion_parameter(e, north1 * north1 + beta1.s * beta1.s);
        const Angle sigma1 = unit(beta1.s, north1), sigma2 = unit(beta2.s, north2);
        const Angle arc = not_negative(minus(sigma2, sigma1));
        const double sigma12 = atan2(arc.s, arc.c);

        double miss = 0, reduced_length = 0;  // Radians of longitude; m12 over a.
        if (!meridian) {
            const Angle ahead = minus(not_negative(minus({sin_alpha0 * sigma2.s, sigma2.c},
                                                         {sin_alpha0 * sigma1.s, sigma1.c})),
                                      lambda);
            miss = atan2(ahead.s, ahead.c) -
                   longitude_lag(e, eps, sin_alpha0, sigma12, sigma1, sigma2);
            // To first order in eps, which is enough for a derivative.
            const double j12 = 2 * eps * (sigma12 - sigma2.s * sigma2.c + sigma1.s * sigma1.c);
            reduced_length = (1 - e.f) * (w2 * sigma1.c * sigma2.s - w1 * sigma1.s * sigma2.c -
                                          sigma1.c * sigma2.c * j12);
        }

        // The distance is corrected for the miss to first order, which leaves miss^2 / 2 m12.
        if (fabs(miss) <= 1e-15 || step == 100 ||
            (!AZIMUTH && miss * miss <= 1e-16 * reduced_length)) {
            if (AZIMUTH) {
                const Angle heading = swapped ? Angle{-sin_alpha0, -north2} : alpha1;
                *azimuth = atan2(east_sign * heading.s, north_sign * heading.c) * (180 / PI);
            }
            const double tau12 =
                sigma12 + distance_series(eps, sigma2) - distance_series(eps, sigma1);
            return fmax(0.0, distance_scale(e, eps) * tau12 - e.a * sin_alpha0 * miss);
        }

        if (miss > 0)
            high = alpha1;
        else
            low = alpha1;
        const double slope = north2 > 0 ? reduced_length / north2 : -2 * (1 - e.f) * w1 / beta1.s;
        const double turn = -miss / slope;
        const Angle next = unit(alpha1.s + turn * alpha1.c, alpha1.c - turn * alpha1.s);
        const bool inside =
            slope > 0 && next.s > 0 && minus(next, low).s > 0 && minus(high, next).s > 0;
        alpha1 = inside && step < 30 ? next : unit(low.s + high.s, low.c + high.c);
    }
}
