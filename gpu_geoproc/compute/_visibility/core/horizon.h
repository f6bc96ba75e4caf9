// The horizon of an octant as an exact upper envelope. See octants.py for x, y and t, and sweep.py
// for why every row or column segment is a straight line of slope against direction.
//
// The idea is that of horizon sweeps such as H. Haverkort, L. Toma and B. P. Wei, "On IO-efficient
// viewshed algorithms and their accuracy", SIGSPATIAL 2013.
#include "../../_raster/ground.cuh"

// A horizon is a list of these straight segments. Each holds the directions after the last one's
// end, up to its own.
struct HorizonSegment {
    double end, base, tilt;

    DEVICE double slope_at(double t) const { return base + tilt * t; }
};

DEVICE HorizonSegment open_sky(double end) { return {end, VOID, 0}; }

// Returns a line that nowhere rises above a horizon between two directions.
DEVICE HorizonSegment floor_under(const HorizonSegment* horizon, double from, double to) {
    const HorizonSegment* last = horizon;
    while (last->end < to) ++last;
    const double left = horizon->slope_at(from), right = last->slope_at(to);
    const double tilt = (right - left) / (to - from), base = left - tilt * from;
    double deficit = 0, lowest = min(left, right);
    for (; horizon < last; ++horizon) {
        const double t = horizon->end, slope = min(horizon[0].slope_at(t), horizon[1].slope_at(t));
        deficit = max(deficit, base + tilt * t - slope), lowest = min(lowest, slope);
    }
    if (lowest < ANY_HEIGHT) return {to, ANY_HEIGHT, 0};
    const double rounding = 1e-15 * (fabs(base) + fabs(tilt));
    const HorizonSegment tilted = {to, base - deficit - rounding, tilt}, level = {to, lowest, 0};
    return tilted.slope_at((from + to) / 2) > lowest ? tilted : level;
}

// Writes the segments of ring x from cell `first` to cell `last`, with the line y back to the ring
// before wherever that stands higher. `near` and `far` are the two rings' heights, by y. A
// direction y / x is always this very quotient, so that a cell in line with another meets it
// exactly, even beside a void. It writes at most 3 (last - first) + 2.
DEVICE HorizonSegment* ring_stretches(const double* near, const double* far, int x, int first,
                                      int last, HorizonSegment* out) {
    *out++ = open_sky((double)first / x);
    for (int y = first; y < last; ++y) {
        const double here = far[y], next = far[y + 1], rise = next - here;
        const double end = (double)(y + 1) / x;
        const bool is_whole = min(here, next) > ANY_HEIGHT;
        // Where the line y leaves the ring before, it is above this ring if near[y] / (x - 1) is
        // more than (here + rise y / (x - 1)) / x.
        const bool has_line = y > 0 && min(here, near[y]) > ANY_HEIGHT;
        if (has_line && (!is_whole || near[y] * x > here * (x - 1) + rise * y)) {
            const double step = here - near[y];
            *out++ = {(double)y / (x - 1), step, (here - x * step) / y};
        }
        if (is_whole) {
            *out++ = {end, (here - y * rise) / x, rise};
        } else {
            *out++ = open_sky(end * (1 - 0x1p-50));
            *out++ = next > ANY_HEIGHT ? HorizonSegment{end, next / x, 0} : open_sky(end);
        }
    }
    *out++ = open_sky(2);
    return out;
}

// Writes the higher of two horizons between two directions, and returns how many segments that
// took: at most twice as many as both have. Returns 0 if `added` is nowhere higher.
DEVICE int upper_envelope(const HorizonSegment* old, const HorizonSegment* added, double from,
                          double to, HorizonSegment* out) {
    const HorizonSegment* written = nullptr;
    int count = 0;
    bool is_changed = false;
    const auto write = [&](const HorizonSegment* line, double end) {
        count += line != written;
        out[count - 1] = {end, line->base, line->tilt};
        written = line;
    };
    while (added->end <= from) ++added;
    for (double start = from;;) {
        const double end = min(min(old->end, added->end), to);
        const double base = added->base - old->base, tilt = added->tilt - old->tilt;
        const double at_start = base + tilt * start, at_end = base + tilt * end;
        // Lines that meet at a cell must not leave a sliver there for their rounding.
        const double rounding = 4e-16 * (fabs(base) + fabs(tilt));
        if (min(at_start, at_end) < -rounding && max(at_start, at_end) > rounding) {
            write(at_start > 0 ? added : old, min(max(-base / tilt, start), end));
            write(at_start > 0 ? old : added, end);
            is_changed = true;
        } else {
            const bool is_higher = at_start + at_end > 0;
            write(is_higher ? added : old, end);
            is_changed |= is_higher;
        }
        if (end == to) return is_changed ? count : 0;
        old += old->end <= end, added += added->end <= end;
        start = end;
    }
}
