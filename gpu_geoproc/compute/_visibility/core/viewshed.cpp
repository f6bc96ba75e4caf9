// Exact viewsheds on the CPU. Each observer takes 1 + 8 wedges + strips work items, in order: a
// start, the wedges of each octant (envelope.h), and strips of rows to tally (tallying.h).
#include "tallying.h"

DEVICE Window overlap(const Window& a, const Window& b, i64 margin) {
    return {max(a.top - margin, b.top), max(a.left - margin, b.left),
            min(a.bottom + margin, b.bottom), min(a.right + margin, b.right)};
}

DEVICE void start_observer(const Ground& ground, const Viewpoint& viewpoint,
                           const SweepResult& result, double2* meridians) {
    const Window& window = result.window;
    __builtin_memset(result.seen, 0, result.index(window.bottom, window.left));
    if (window.holds(viewpoint.row, viewpoint.column)) {
        result.seen[result.index(viewpoint.row, viewpoint.column)] = true;
        if (result.needed) result.needed[result.index(viewpoint.row, viewpoint.column)] = 0;
    }
    if (!ground.meridian) return;
    const i64 left = min((i64)viewpoint.column, window.left);
    for (i64 column = left; column <= max((i64)viewpoint.column, window.right - 1); ++column) {
        double2& half = meridians[column - left];
        sincospi((column - viewpoint.column) * ground.width / 360, &half.x, &half.y);
    }
}

// Sweeps one of `wedges` equal parts of the directions that meet the window.
DEVICE void sweep_part(Sweep sweep, int number, int wedges) {
    const Octant& octant = sweep.octant;
    if (octant.is_empty()) return;
    if (number == 0) sweep.edge(0), sweep.edge(1);
    const double first = max((octant.y0 - 0.5) / octant.x1, 0.0);
    const double last = min((octant.y1 + 0.5) / octant.x0, 1 - 0x1p-29);
    const double from = between_cells(first + (last - first) * number / wedges);
    const double to = between_cells(first + (last - first) * (number + 1) / wedges);
    if (from < to) sweep.wedge(from, min(to, 1 - 0x1p-30));
}

// No wedge may be wider than WEDGE_CELLS, and `seen` and `needed` hold any observer's cells.
KERNEL sweep_observers(i64 first, i64, Patch patch, Ground ground, const Viewpoint* viewpoints,
                       Window window, i64 wedges, i64 strips, SweepScratch scratch, bool* seen,
                       float* needed, Tally tally) {
    const i64 steps = 1 + 8 * wedges + strips, number = first / steps, step = first % steps - 1;
    const Viewpoint& viewpoint = viewpoints[number];
    const Window own = overlap(window, viewpoint.range, 0);
    if (own.top >= own.bottom || own.left >= own.right) return;
    // The horizon output looks one cell beyond the window.
    const SweepResult result = {seen, needed,
                                overlap(window, viewpoint.range, tally.output == HORIZON)};
    if (step < 0) {
        start_observer(ground, viewpoint, result, scratch.meridians);
    } else if (step < 8 * wedges) {
        const Octant octant(viewpoint, result.window, step / wedges);
        sweep_part({patch, ground, viewpoint, octant, result, scratch}, step % wedges, wedges);
    } else {
        const TallyWriter writer = {patch, ground, viewpoint, result, scratch.meridians,
                                    tally, number};
        const i64 strip = step - 8 * wedges, rows = own.bottom - own.top;
        const i64 stop = own.top + rows * (strip + 1) / strips;
        for (i64 row = own.top + rows * strip / strips; row < stop; ++row) {
            const i64 visible = writer.add_row(row, own.left, own.right);
            if (tally.areas) tally.areas[number] += visible * tally.cell_areas[row - tally.top];
        }
    }
}
