// The visibility index on the CPU, with index.cu's float32 operations in the same order. A run of
// cells side by side takes each step at once, and one ray is taken down all rows before the next,
// which finds its heights in the cache.
#include "../../runtime/native/simd.h"
#include "step.cuh"

#define INDEX_RUN 64

// An item is a ray, a run of columns and a row. `heights` has INDEX_RUN columns of NaN on each
// side, which neither show nor hide. `totals` has whole runs in each row.
KERNEL add_visible_area(i64 first, i64, const float* heights, i64 rows, i64 columns, Window window,
                        const Step* steps, const i64* offsets, double eye_height, double* totals) {
    const i64 height = window.bottom - window.top, pitch = columns + 2 * INDEX_RUN;
    const i64 runs = (window.right - window.left + INDEX_RUN - 1) / INDEX_RUN;
    const i64 ray = first / height / runs, run = first / height % runs;
    const i64 row = window.top + first % height;
    constexpr int VECTORS = 4, WIDTH = VECTORS * LANES<float>;

    for (i64 cell = run * INDEX_RUN; cell < (run + 1) * INDEX_RUN; cell += WIDTH) {
        const i64 column = window.left + cell;
        if (column >= window.right) break;
        const float* own = heights + row * pitch + INDEX_RUN + column;
        Floats eyes[VECTORS], horizons[VECTORS], seen[VECTORS];
        for (int k = 0; k < VECTORS; ++k) {
            eyes[k] = load(own + k * LANES<float>) + (float)eye_height;
            horizons[k] = splat(ANY_HEIGHT), seen[k] = Floats{};
        }
        for (const Step *step = steps + offsets[ray], *end = steps + offsets[ray + 1]; step < end;
             ++step) {
            const i64 next_row = row + step->next_row, next_column = column + step->next_column;
            if (next_row < 0 || next_row >= rows || next_column <= -WIDTH || next_column >= columns)
                break;
            const float* nears = own + step->row * pitch + step->column;
            const float* fars = own + step->next_row * pitch + step->next_column;
            for (int k = 0; k < VECTORS; ++k) {
                const Floats near = load(nears + k * LANES<float>);
                const Floats terrain = (load(fars + k * LANES<float>) - near) * step->share + near;
                const Floats slope = (terrain - eyes[k] - step->drop) * step->nearness;
                seen[k] = slope + step->lift >= horizons[k] ? seen[k] + step->area : seen[k];
                horizons[k] = slope > horizons[k] ? slope : horizons[k];
            }
        }
        float areas[WIDTH];
        for (int k = 0; k < VECTORS; ++k) store(areas + k * LANES<float>, seen[k]);
        double* total = totals + (row - window.top) * runs * INDEX_RUN + cell;
        for (int i = 0; i < WIDTH; ++i) total[i] += areas[i];
    }
}
