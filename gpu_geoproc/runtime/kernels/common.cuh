// Conventions shared by all kernels. `Program.launch` runs a kernel over a range of work items in
// timed slices, so each one starts with (i64 first, i64 last). The other parameters are named, and
// are i64, double, pointers or structs of those. `declarations.py` reads them from here.
//
// The same source compiles for the CPU behind native/prelude.h. There a launch is one thread that
// takes the items in order, so a warp and a block are one thread too.

#ifndef ON_CPU
#define KERNEL extern "C" __global__ void
// Limits a kernel's registers so that this many blocks of 128 threads fit a multiprocessor. Choose
// the number by measuring.
#define ROOM_FOR(blocks) __launch_bounds__(128, blocks)
#define DEVICE __device__ __forceinline__
#define INLINED
#define WARP 32
#endif

typedef long long i64;
typedef unsigned char u8;

#define PI 3.14159265358979323846
#define INF (__longlong_as_double(0x7ff0000000000000LL))
#define NOT_A_NUMBER (__longlong_as_double(0x7ff8000000000000LL))
#define WHOLE_WARP 0xffffffffu

DEVICE i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int lane() { return threadIdx.x % WARP; }

// Visits runs of consecutive work items in a scattered order, so that each timed slice holds a fair
// sample of the work, and its time predicts the next slice's. See `device.scatter`.
struct Scatter {
    i64 length, runs, stride;

    DEVICE i64 item(i64 i) const {
        return i / length < runs ? i / length * stride % runs * length + i % length : i;
    }
};

// Returns the sum over a warp to every lane. The order is fixed, so the result is repeatable.
DEVICE double warp_sum(double value) {
    for (int step = WARP / 2; step > 0; step /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, step);
    return value;
}

DEVICE double warp_max(double value) {
    for (int step = WARP / 2; step > 0; step /= 2)
        value = fmax(value, __shfl_xor_sync(WHOLE_WARP, value, step));
    return value;
}
