// Defines CUDA's built-ins for a C++ compiler: GCC, Clang or Zig. It uses no C++ library, so the
// result needs only the C runtime. Kernels allocate nothing; their callers pass all memory in.
#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define ON_CPU
#define WARP 1
#define KERNEL static inline void
#define DEVICE inline __attribute__((always_inline))
// This follows the parameters of a lambda that a CPU's compiler would otherwise leave as a call.
#define INLINED __attribute__((always_inline))
#define ROOM_FOR(blocks)
#define __device__
#define __shared__
#undef __noinline__
#define __noinline__ __attribute__((noinline))

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
extern "C" unsigned long long GetTickCount64();
static long long milliseconds() { return GetTickCount64(); }
#else
#include <time.h>
#define EXPORT extern "C" __attribute__((visibility("default")))
static long long milliseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}
#endif

namespace gpu_geoproc {

struct double2 {
    double x, y;
};
struct float2 {
    float x, y;
};
struct float4 {
    float x, y, z, w;
};

constexpr struct {
    int x;
} threadIdx = {0}, blockIdx = {0}, blockDim = {1};

template <class T>
DEVICE T min(T a, T b) {
    return b < a ? b : a;
}
template <class T>
DEVICE T max(T a, T b) {
    return a < b ? b : a;
}

// The C library's own fmin and fmax are calls, which keep a loop from being vectorised.
DEVICE double fmin(double a, double b) { return a < b || b != b ? a : b; }
DEVICE double fmax(double a, double b) { return a > b || b != b ? a : b; }
DEVICE float fminf(float a, float b) { return a < b || b != b ? a : b; }
DEVICE float fmaxf(float a, float b) { return a > b || b != b ? a : b; }

DEVICE int abs(int x) { return x < 0 ? -x : x; }
DEVICE bool isnan(double x) { return x != x; }
DEVICE bool isfinite(double x) { return __builtin_isfinite(x); }
DEVICE double fabs(double x) { return __builtin_fabs(x); }
DEVICE float fabsf(float x) { return __builtin_fabsf(x); }
DEVICE double floor(double x) { return __builtin_floor(x); }
DEVICE double rint(double x) { return __builtin_rint(x); }
DEVICE float rint(float x) { return __builtin_rintf(x); }
DEVICE float rintf(float x) { return __builtin_rintf(x); }
DEVICE long long llrint(double x) { return (long long)rint(x); }
DEVICE double sqrt(double x) { return __builtin_sqrt(x); }
DEVICE float sqrt(float x) { return __builtin_sqrtf(x); }
DEVICE double rsqrt(double x) { return 1 / sqrt(x); }
DEVICE float rsqrtf(float x) { return 1 / sqrt(x); }
DEVICE float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
DEVICE double exp(double x) { return __builtin_exp(x); }
DEVICE double log(double x) { return __builtin_log(x); }
DEVICE double exp2(double x) { return __builtin_exp2(x); }
DEVICE double log2(double x) { return __builtin_log2(x); }
DEVICE float exp2(float x) { return __builtin_exp2f(x); }
DEVICE float log2(float x) { return __builtin_log2f(x); }
DEVICE float powf(float x, float y) { return __builtin_powf(x, y); }
DEVICE double sin(double x) { return __builtin_sin(x); }
DEVICE double asin(double x) { return __builtin_asin(x); }
DEVICE double atan2(double y, double x) { return __builtin_atan2(y, x); }
DEVICE float atan2f(float y, float x) { return __builtin_atan2f(y, x); }

DEVICE void sincos(double x, double* sine, double* cosine) {
    *sine = __builtin_sin(x), *cosine = __builtin_cos(x);
}

// Computes the sine and cosine of pi x. Whole quarter turns are taken off first, so that they give
// exactly 0 and 1.
inline void sincospi(double x, double* sine, double* cosine) {
    const double quarters = rint(2 * x), quadrant = quarters - 4 * floor(quarters / 4);
    double s, c;
    sincos((x - quarters / 2) * 3.14159265358979323846, &s, &c);
    *sine = quadrant == 0 ? s : quadrant == 1 ? c : quadrant == 2 ? 0 - s : -c;
    *cosine = quadrant == 0 ? c : quadrant == 1 ? 0 - s : quadrant == 2 ? -c : s;
}

DEVICE double sinpi(double x) {
    double sine, cosine;
    sincospi(x, &sine, &cosine);
    return sine;
}

// The compiler is told to fuse nothing, so plain products are already rounded.
DEVICE double __dmul_rn(double a, double b) { return a * b; }
DEVICE float __fmul_rn(float a, float b) { return a * b; }
DEVICE float __fdividef(float a, float b) { return a / b; }

DEVICE void memcpy(void* to, const void* from, int size) { __builtin_memcpy(to, from, size); }

DEVICE double __longlong_as_double(long long bits) {
    double value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

// No two launches write to the same array, so nothing here has to be atomic.
template <class T>
DEVICE T atomicAdd(T* sum, T amount) {
    const T before = *sum;
    *sum += amount;
    return before;
}
DEVICE void atomicXor(unsigned* word, unsigned bits) { *word ^= bits; }
template <class T>
DEVICE void atomicMax(T* most, T value) {
    *most = max(*most, value);
}
DEVICE void atomicOr(unsigned* word, unsigned bits) { *word |= bits; }
template <class T>
DEVICE T __shfl_xor_sync(unsigned, T value, int) {
    return value;
}
template <class T>
DEVICE T __shfl_up_sync(unsigned, T value, int) {
    return value;
}
DEVICE unsigned __ballot_sync(unsigned, bool vote) { return vote; }
DEVICE int __popc(unsigned bits) { return __builtin_popcount(bits); }
DEVICE int __ffs(unsigned bits) { return __builtin_ffs(bits); }
DEVICE void __syncthreads() {}

// A kernel's arguments, as `Declarations.pack` lays them end to end.
struct Arguments {
    const char* bytes;

    template <class T>
    T next() {
        T value;
        __builtin_memcpy(&value, bytes, sizeof value);
        bytes += sizeof value;
        return value;
    }
};

// Runs items until 50 ms have passed, so that the caller can cancel, and returns the first that is
// left. It looks at the clock after every `stride` items.
template <class Item>
DEVICE long long run_items(long long first, long long last, long long stride, Item item) {
    const long long deadline = milliseconds() + 50;
    do {
        for (const long long stop = min(last, first + stride); first < stop; ++first) item(first);
    } while (first < last && milliseconds() < deadline);
    return first;
}

}  // namespace gpu_geoproc
