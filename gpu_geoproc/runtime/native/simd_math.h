// Elementary functions of vectors, to about 1e-12 for doubles and 1e-7 for floats. The C library
// has them only for single numbers.
#include "simd.h"

// Rounds to the nearest whole number, for |x| under 2^22.
DEVICE Floats rint(Floats x) { return x + 0x1.8p23f - 0x1.8p23f; }

// Returns the base-2 logarithm of numbers above 0, by the method that `pow` explains.
DEVICE Floats log2(Floats x) {
    const Ints bits = (Ints)x & 0x7fffffff, k = (bits - 0x3f3504f3) >> 23;
    const Floats m = (Floats)(((bits - 0x3f3504f3) & 0x7fffff) + 0x3f3504f3), s = (m - 1) / (m + 1);
    Floats series = splat(1.f / 9);
    for (int n = 7; n > 0; n -= 2) series = fused(series, s * s, splat(1.f / n));
    return fused(s * series, splat(2.88539008f), __builtin_convertvector(k, Floats));
}

DEVICE Floats exp2(Floats x) {
    x = x > -126 ? x : splat(-126.f);
    x = x < 127 ? x : splat(127.f);
    const Floats whole = rint(x), rest = (x - whole) * 0.693147181f;
    float coefficient = 1.f / 5040;
    Floats exponential = splat(coefficient);
    for (int n = 7; n > 0; --n) exponential = fused(exponential, rest, splat(coefficient *= n));
    return exponential * (Floats)((__builtin_convertvector(whole, Ints) + 127) << 23);
}

// Returns x^y as 2^(y log2 x). It is infinite where x is 0, whatever y, and above 2^1000.
DEVICE Doubles pow(Doubles x, double y) {
    // x = 2^k m with m between sqrt(1/2) and sqrt(2). The exponent's bits are read as the low bits
    // of 2^52, which needs no conversion from integers.
    const Words exponent = ((Words)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52;
    const Doubles k = (Doubles)(exponent | 0x4330000000000000) - (0x1p52 + 1023);
    const Doubles m = (Doubles)((Words)x - (exponent << 52) + 0x3ff0000000000000);
    // log m = 2 atanh s = 2 (s + s^3 / 3 + ...)
    const Doubles s = (m - 1.0) / (m + 1.0);
    Doubles series = splat(1.0 / 15);
#pragma GCC unroll 8
    for (int n = 13; n > 0; n -= 2) series = fused(series, s * s, splat(1.0 / n));

    const double LOG_2 = 0.6931471805599453, ROUNDER = 0x1.8p52 + 1023;
    const Doubles z = y * fused(s * series, splat(2 / LOG_2), k), whole = z + ROUNDER;
    const Doubles rest = (z - (whole - ROUNDER)) * LOG_2;
    double coefficient = 1.0 / 3628800;
    Doubles exponential = splat(coefficient);
#pragma GCC unroll 10
    for (int n = 10; n > 0; --n) exponential = fused(exponential, rest, splat(coefficient *= n));
    const Doubles result = z < -1000.0 ? Doubles{} : exponential * (Doubles)((Words)whole << 52);
    return z > 1000.0 || x < 0x1p-1022 ? splat(INF) : result;
}

// Returns the angle from 0 to pi / 2 that has this sine and cosine.
DEVICE Doubles angle_of(Doubles sine, Doubles cosine) {
    // The tangent of a quarter of it is at most 0.42, where the series of atan converges quickly.
    const Doubles sum = 1.0 + cosine, t = sine / (sum + sqrt(sum + sum));
    Doubles series = splat(1.0 / 27);
#pragma GCC unroll 13
    for (int n = 25; n > 0; n -= 2) series = fused(series, -t * t, splat(1.0 / n));
    return 4.0 * t * series;
}
