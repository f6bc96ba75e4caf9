// Vectors as wide as the CPU's, for the kernels that only the CPU runs. Arithmetic, comparisons and
// ?: work lane by lane, and a number stands for a vector of itself.
#include "../kernels/common.cuh"

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define INTRINSIC(name) _mm256_##name
#else
#define VECTOR_BYTES 16
#define INTRINSIC(name) _mm_##name
#endif

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef int Ints __attribute__((vector_size(VECTOR_BYTES)));
typedef unsigned long long Words __attribute__((vector_size(VECTOR_BYTES)));

template <class Real>
constexpr int LANES = VECTOR_BYTES / sizeof(Real);

DEVICE Floats splat(float x) { return x - Floats{}; }
DEVICE Doubles splat(double x) { return x - Doubles{}; }

template <class Real>
using Vector = decltype(splat(Real()));

template <class Real>
DEVICE Vector<Real> load(const Real* from) {
    Vector<Real> values;
    __builtin_memcpy(&values, from, sizeof values);
    return values;
}

template <class Real>
DEVICE void store(Real* to, Vector<Real> values) {
    __builtin_memcpy(to, &values, sizeof values);
}

// Returns from[lanes[0]], from[lanes[1]] and so on. Each index must be under LANES<float>.
DEVICE Floats picked(const float* from, Ints lanes) {
#if defined(__AVX512F__)
    return _mm512_permutexvar_ps((__m512i)lanes, load(from));
#elif defined(__AVX2__)
    return _mm256_permutevar8x32_ps(load(from), (__m256i)lanes);
#else
    return Floats{from[lanes[0]], from[lanes[1]], from[lanes[2]], from[lanes[3]]};
#endif
}

// Returns the last lane of `before`, followed by all but the last lane of `x`.
DEVICE Doubles shifted_in(Doubles before, Doubles x) {
#if defined(__AVX512F__)
    return (Doubles)_mm512_alignr_epi64((__m512i)x, (__m512i)before, 7);
#elif defined(__AVX2__)
    return _mm256_shuffle_pd(_mm256_permute2f128_pd(before, x, 0x21), x, 5);
#else
    return Doubles{before[1], x[0]};
#endif
}

// Returns the vector 0, 1, 2 and so on.
DEVICE Doubles lane_numbers() {
    const double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load(numbers);
}

// Returns a b + c, rounded once if the CPU has FMA and twice if not. So use it only for results
// that have a tolerance.
#ifdef __FMA__
DEVICE Floats fused(Floats a, Floats b, Floats c) { return INTRINSIC(fmadd_ps)(a, b, c); }
DEVICE Doubles fused(Doubles a, Doubles b, Doubles c) { return INTRINSIC(fmadd_pd)(a, b, c); }
#else
template <class V>
DEVICE V fused(V a, V b, V c) {
    return a * b + c;
}
#endif

#ifdef __SSE2__
DEVICE Floats sqrt(Floats x) { return INTRINSIC(sqrt_ps)(x); }
DEVICE Doubles sqrt(Doubles x) { return INTRINSIC(sqrt_pd)(x); }
#else
DEVICE Floats sqrt(Floats x) {
    for (int i = 0; i < LANES<float>; ++i) x[i] = __builtin_sqrtf(x[i]);
    return x;
}
DEVICE Doubles sqrt(Doubles x) { return Doubles{sqrt(x[0]), sqrt(x[1])}; }
#endif

// Returns max(x, 0) in each lane, and 0 for NaN.
DEVICE Doubles at_least_zero(Doubles x) {
#ifdef __SSE2__
    return INTRINSIC(max_pd)(x, Doubles{});
#else
    return x > 0.0 ? x : Doubles{};
#endif
}

// Returns a bit mask of the lanes in which a >= b.
DEVICE unsigned lanes_at_least(Doubles a, Doubles b) {
#if defined(__AVX512F__)
    return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
#elif defined(__SSE2__)
    return INTRINSIC(movemask_pd)((Doubles)(a >= b));
#else
    return (a[0] >= b[0]) | (a[1] >= b[1]) << 1;
#endif
}

DEVICE bool are_equal(Doubles a, Doubles b) {
    return (lanes_at_least(a, b) & lanes_at_least(b, a)) == (1u << LANES<double>)-1;
}
