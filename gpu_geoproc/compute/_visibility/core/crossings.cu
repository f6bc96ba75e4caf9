// The twins of `SightLineSolver` and `HorizonSolver` in cpu.py. A warp for each line evaluates all
// its crossings in float64.
#include "../../_raster/ground.cuh"

// The twin of `LineBatch` in crossings.py.
struct LineBatch {
    const Viewpoint* viewpoints;
    const i64* observers;
    const double *ends, *numbers;
};

// Gives this lane's crossings to `visit`: the share of the way, the height above the eye, and
// whether that comes from a void.
template <bool WITH_END, class Visit>
DEVICE void visit_crossings(const Patch& patch, const Ground& ground, const LineBatch& lines,
                            i64 line, Visit visit) {
    const Viewpoint& viewpoint = lines.viewpoints[lines.observers[line]];
    const double* ends = lines.ends + 4 * line;
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
        const double start = ends[axis], end = ends[2 + axis];
        const double side = ends[1 - axis], last_side = ends[3 - axis];
        const auto height = [&](int crossed, int other) {
            return lowered(patch, ground, viewpoint, axis == 0 ? crossed : other,
                           axis == 0 ? other : crossed);
        };
        const auto is_void = [&](int crossed, int other) {
            return axis == 0 ? patch.is_void(crossed, other) : patch.is_void(other, crossed);
        };
        const bool has_end = WITH_END && end == floor(end);
        const int first = (int)fmin(start, end) + 1 - (has_end && end < start);
        const double stop = fmax(start, end) + (has_end && end > start);
        for (int crossed = first + lane(); crossed < stop; crossed += WARP) {
            double along = side + (crossed - start) * (last_side - side) / (end - start);
            along = fmin(fmax(along, fmin(side, last_side)), fmax(side, last_side));
            const double share = along - floor(along);
            const int before = (int)along, after = before + (share > 0);
            const double near = height(crossed, before), far = height(crossed, after);
            visit((crossed - start) / (end - start), near + share * (far - near),
                  is_void(crossed, before) || is_void(crossed, after));
        }
    }
}

// The least of some values that are not NaN, and the first share of the way at which it is found.
struct Least {
    double value = INF, t = INF;

    DEVICE void add(double other, double at) {
        if (other < value || (other == value && at < t)) value = other, t = at;
    }

    DEVICE void store(double* results) const {
        const double least = -warp_max(-value), first = -warp_max(value == least ? -t : -INF);
        if (lane() == 0) results[0] = least, results[1] = first;
    }
};

KERNEL trace_sight_lines(i64 first, i64 last, Patch patch, Ground ground, LineBatch lines,
                         double* __restrict__ results) {
    const i64 line = first + thread_index() / WARP;
    if (line >= last) return;
    const double rise = lines.numbers[2 * line], margin = lines.numbers[2 * line + 1];
    Least lowest;
    double least[4] = {INF, INF, INF, INF};
    visit_crossings<false>(patch, ground, lines, line, [&](double t, double height, bool is_void) {
        if (is_void) least[2] = fmin(least[2], t);
        const double clearance = t * rise - height, width = sqrt(t * (1 - t));
        lowest.add(clearance, t);
        least[0] = fmin(least[0], clearance / width);
        if (clearance < -TOLERANCE) least[1] = fmin(least[1], t);
        least[3] = fmin(least[3], (clearance + TOLERANCE - margin * width) / t);
    });
    lowest.store(results + 6 * line);
    for (int k = 0; k < 4; ++k) {
        const double smallest = -warp_max(-least[k]);
        if (lane() == 0) results[6 * line + 2 + k] = smallest;
    }
}

KERNEL find_horizons(i64 first, i64 last, Patch patch, Ground ground, LineBatch lines,
                     double* __restrict__ results) {
    const i64 line = first + thread_index() / WARP;
    if (line >= last) return;
    const double near = lines.numbers[2 * line], far = lines.numbers[2 * line + 1];
    Least dip;
    bool has_void = false;
    visit_crossings<true>(patch, ground, lines, line, [&](double t, double height, bool is_void) {
        dip.add(-height / (near + t * (far - near)), t);
        has_void |= is_void;
    });
    dip.store(results + 3 * line);
    const double voids = warp_max(has_void);
    if (lane() == 0) results[3 * line + 2] = voids;
}
