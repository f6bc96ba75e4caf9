// The twin of cpu.Indexer, with the same float32 operations in the same order. A thread for each
// cell; neighbouring threads take the same step, so their reads are side by side.
#include "step.cuh"

KERNEL sum_visible_area(i64 first, i64 last, const float* __restrict__ heights, i64 rows,
                        i64 columns, Window window, const Step* __restrict__ steps,
                        const i64* __restrict__ offsets, i64 directions, double eye_height,
                        double own_area, float* __restrict__ areas) {
    const i64 i = first + thread_index(), width = window.right - window.left;
    if (i >= last) return;
    const int row = window.top + i / width, column = window.left + i % width;
    const float* own = heights + row * columns + column;
    const float eye = *own + (float)eye_height;
    double total = own_area;
    for (int ray = 0; ray < directions && *own > ANY_HEIGHT; ++ray) {
        float horizon = ANY_HEIGHT, seen = 0;
        for (const Step *step = steps + offsets[ray], *end = steps + offsets[ray + 1]; step < end;
             ++step) {
            // The next cell is the farther from the eye on both axes.
            if ((unsigned)(row + step->next_row) >= (unsigned)rows ||
                (unsigned)(column + step->next_column) >= (unsigned)columns)
                break;
            const float near = own[step->row * columns + step->column];
            const float far = own[step->next_row * columns + step->next_column];
            const float slope = __fmul_rn(
                __fmul_rn(far - near, step->share) + near - eye - step->drop, step->nearness);
            if (slope + step->lift >= horizon) seen += step->area;
            horizon = fmaxf(horizon, slope);
        }
        total += seen;
    }
    areas[i] = *own > ANY_HEIGHT ? (float)total : (float)NOT_A_NUMBER;
}
