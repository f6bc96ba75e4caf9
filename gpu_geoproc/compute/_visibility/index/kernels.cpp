// The visibility index on the CPU, with kernels.cu's float32 operations in the same order. A run of
// cells side by side takes each step at once, and one ray is taken down all rows before the next,
// which finds its heights in the cache.
#include "../../../runtime/native/simd.h"
#include "step.cuh"

#define INDEX_RUN 64

DEVICE Floats slopes_of(Floats near, Floats far, Floats eye_elevations, const Step& step) {
    return ((far - near) * step.share + near - eye_elevations - step.drop) * step.nearness;
}

template <bool WITH_GROUND>
DEVICE void add_run(i64 item, const float* heights, const float* bare, float most_depth, i64 rows,
                    i64 columns, Window window, const Step* steps, const i64* offsets,
                    float eye_height, double* totals) {
    const i64 height = window.bottom - window.top, pitch = columns + 2 * INDEX_RUN;
    const i64 runs = (window.right - window.left + INDEX_RUN - 1) / INDEX_RUN;
    const i64 ray = item / height / runs, run = item / height % runs;
    const i64 row = window.top + item % height;
    constexpr int VECTORS = 4, WIDTH = VECTORS * LANES<float>;

    for (i64 cell = run * INDEX_RUN; cell < (run + 1) * INDEX_RUN; cell += WIDTH) {
        const i64 column = window.left + cell, own = row * pitch + INDEX_RUN + column;
        if (column >= window.right) break;
        Floats eye_elevations[VECTORS], horizons[VECTORS], sums[2][VECTORS] = {};
        for (int k = 0; k < VECTORS; ++k) {
            eye_elevations[k] =
                load((WITH_GROUND ? bare : heights) + own + k * LANES<float>) + eye_height;
            horizons[k] = splat(ANY_HEIGHT);
        }
        for (const Step *step = steps + offsets[ray], *end = steps + offsets[ray + 1]; step < end;
             ++step) {
            const i64 next_row = row + step->next_row, next_column = column + step->next_column;
            if (next_row < 0 || next_row >= rows || next_column <= -WIDTH || next_column >= columns)
                break;
            i64 near = own + step->row * pitch + step->column;
            i64 far = own + step->next_row * pitch + step->next_column;
            for (int k = 0; k < VECTORS; ++k, near += LANES<float>, far += LANES<float>) {
                const Floats slope =
                    slopes_of(load(heights + near), load(heights + far), eye_elevations[k], *step);
                Floats target = slope, area = splat(step->area);
                if constexpr (WITH_GROUND) {
                    const i64 nearest = step->share < 0.5f ? near : far;
                    target =
                        slopes_of(load(bare + near), load(bare + far), eye_elevations[k], *step);
                    area = load(heights + nearest) - load(bare + nearest) <= most_depth ? area
                                                                                        : Floats{};
                    area = target > ANY_HEIGHT ? area : Floats{};
                    sums[1][k] += area;
                }
                sums[0][k] = target + step->lift >= horizons[k] ? sums[0][k] + area : sums[0][k];
                horizons[k] = slope > horizons[k] ? slope : horizons[k];
            }
        }
        for (int table = 0; table <= WITH_GROUND; ++table) {
            float areas[WIDTH];
            for (int k = 0; k < VECTORS; ++k) store(areas + k * LANES<float>, sums[table][k]);
            double* total = totals + (table * height + row - window.top) * runs * INDEX_RUN + cell;
            for (int i = 0; i < WIDTH; ++i) total[i] += areas[i];
        }
    }
}

// An item is a ray, a run of columns and a row. `heights` and `bare` have INDEX_RUN columns of NaN
// on each side, which neither show nor hide. `totals` has whole runs in each row, and with `bare` a
// second table.
KERNEL add_visible_area(i64 first, i64, const float* heights, const float* bare, double most_depth,
                        i64 rows, i64 columns, Window window, const Step* steps, const i64* offsets,
                        double eye_height, double* totals) {
    if (bare)
        add_run<true>(first, heights, bare, most_depth, rows, columns, window, steps, offsets,
                      eye_height, totals);
    else
        add_run<false>(first, heights, bare, 0, rows, columns, window, steps, offsets, eye_height,
                       totals);
}
