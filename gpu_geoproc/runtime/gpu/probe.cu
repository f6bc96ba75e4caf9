// The smallest proof that the compiler, the driver and the card work together.
#include "common.cuh"

KERNEL squares(i64 first, i64 last, double* out) {
    const i64 i = first + thread_index();
    if (i < last) out[i] = (double)(i * i);
}
