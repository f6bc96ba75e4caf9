// The twin of `VisibilityIndexSolver` in cpu.py, with the same float32 operations in the same
// order. Each cell has a thread. Neighbouring threads take the same step, so their reads are side
// by side.
#include "step.cuh"

DEVICE float slope_of(float near, float far, float eye_elevation, const Step& step) {
    return __fmul_rn(__fmul_rn(far - near, step.share) + near - eye_elevation - step.drop,
                     step.nearness);
}

// Adds the area in sight along one ray to x, and WITH_GROUND the area that has targets to y.
template <bool WITH_GROUND>
DEVICE void follow_ray(const float* own, const float* bare, float most_depth, int rows, int columns,
                       int row, int column, float eye_elevation, const Step* step, const Step* end,
                       double2& totals) {
    float horizon = ANY_HEIGHT, seen = 0, open = 0;
    for (; step < end; ++step) {
        // The next cell is the farther from the observer on both axes.
        if ((unsigned)(row + step->next_row) >= (unsigned)rows ||
            (unsigned)(column + step->next_column) >= (unsigned)columns)
            break;
        const i64 near = (i64)step->row * columns + step->column;
        const i64 far = (i64)step->next_row * columns + step->next_column;
        const float slope = slope_of(own[near], own[far], eye_elevation, *step);
        if constexpr (WITH_GROUND) {
            const float target = slope_of(bare[near], bare[far], eye_elevation, *step);
            const i64 cell = step->share < 0.5f ? near : far;
            if (own[cell] - bare[cell] <= most_depth && target > ANY_HEIGHT) {
                open += step->area;
                if (target + step->lift >= horizon) seen += step->area;
            }
        } else if (slope + step->lift >= horizon) {
            seen += step->area;
        }
        horizon = fmaxf(horizon, slope);
    }
    totals.x += seen, totals.y += open;
}

// Writes the area in sight of each cell. With `bare`, `areas` has a second table, for the area that
// has targets.
KERNEL sum_visible_area(i64 first, i64 last, const float* __restrict__ heights,
                        const float* __restrict__ bare, double most_depth, i64 rows, i64 columns,
                        Window window, const Step* __restrict__ steps,
                        const i64* __restrict__ offsets, i64 directions, double eye_height,
                        double own_area, float* __restrict__ areas) {
    const i64 i = first + thread_index(), width = window.right - window.left;
    if (i >= last) return;
    const int row = window.top + i / width, column = window.left + i % width;
    const i64 own = row * columns + column;
    const float eye_elevation = (bare ? bare : heights)[own] + (float)eye_height;
    double2 totals = {own_area, own_area};
    for (int ray = 0; ray < directions && eye_elevation > ANY_HEIGHT; ++ray) {
        const Step *step = steps + offsets[ray], *end = steps + offsets[ray + 1];
        if (bare)
            follow_ray<true>(heights + own, bare + own, most_depth, rows, columns, row, column,
                             eye_elevation, step, end, totals);
        else
            follow_ray<false>(heights + own, nullptr, 0, rows, columns, row, column, eye_elevation,
                              step, end, totals);
    }
    areas[i] = (float)totals.x;
    if (bare) areas[i + width * (window.bottom - window.top)] = (float)totals.y;
}
