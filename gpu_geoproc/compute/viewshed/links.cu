// The twin of cpu.Tracer: a warp for each line evaluates all its crossings in float64.
#include "../raster/ground.cuh"

KERNEL trace(i64 first, i64 last, Patch patch, Ground ground, const Eye* __restrict__ eyes,
             const i64* __restrict__ observers, const double* __restrict__ ends,
             const double* __restrict__ rises, double* __restrict__ results) {
    const i64 line = first + thread_index() / WARP;
    if (line >= last) return;
    const Eye& eye = eyes[observers[line]];
    const double origin[2] = {eye.row, eye.column};
    double least[4] = {INF, INF, INF, INF};
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
        const double start = origin[axis], end = ends[2 * line + axis];
        const double sideways = ends[2 * line + 1 - axis] - origin[1 - axis];
        const auto height = [&](int crossed, int other) {
            return lowered(patch, ground, eye, axis == 0 ? crossed : other,
                           axis == 0 ? other : crossed);
        };
        for (int crossed = (int)fmin(start, end) + 1 + lane(); crossed < fmax(start, end);
             crossed += WARP) {
            const double along = origin[1 - axis] + (crossed - start) * sideways / (end - start);
            const double share = along - floor(along), t = (crossed - start) / (end - start);
            const double near = height(crossed, (int)along),
                         far = height(crossed, (int)along + (share > 0));
            if (fmin(near, far) < ANY_HEIGHT) {
                least[3] = fmin(least[3], t);
                continue;
            }
            const double clearance = t * rises[line] - (near + share * (far - near));
            least[0] = fmin(least[0], clearance);
            least[1] = fmin(least[1], clearance / sqrt(t * (1 - t)));
            if (clearance < -TOLERANCE) least[2] = fmin(least[2], t);
        }
    }
    for (int k = 0; k < 4; ++k) {
        const double smallest = -warp_max(-least[k]);
        if (lane() == 0) results[4 * line + k] = smallest;
    }
}
