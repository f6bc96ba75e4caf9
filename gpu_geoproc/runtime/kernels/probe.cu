// Small kernels that test that the compiler and the processor work together, and time them.
#include "common.cuh"

KERNEL squares(i64 first, i64 last, double* out) {
    const i64 i = first + thread_index();
    if (i < last) out[i] = (double)(i * i);
}

// With x = 1 + 2^-30, the product loses its last bit unless it is fused with the subtraction.
KERNEL check_arithmetic(i64 first, i64 last, double x, double* out) {
    if (first + thread_index() >= last) return;
    out[0] = __dmul_rn(x, x) - 1;
    out[1] = fmax(NOT_A_NUMBER, x) + isnan(INF * x - INF);
    out[2] = 4 * atan2(x, x) + sinpi(x - x + 0.5);
}

// Runs four independent chains of `steps` multiply-adds.
template <class Real>
DEVICE double spin(i64 item, int steps) {
    Real a = (Real)item, b = a + 1, c = a + 2, d = a + 3;
    const Real factor = (Real)0.999, term = (Real)0.5;
#pragma unroll 16
    for (int step = 0; step < steps; ++step)
        a = a * factor + term, b = b * factor + term, c = c * factor + term, d = d * factor + term;
    return a + b + c + d;
}

KERNEL measure_rate(i64 first, i64 last, i64 steps, i64 is_double, double* out) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const double result = is_double ? spin<double>(i, (int)steps) : spin<float>(i, (int)steps);
    if (result < 0) *out = result;  // This never holds, but keeps the loop from being removed.
}
