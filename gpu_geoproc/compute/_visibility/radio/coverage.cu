// Signal levels with a thread for each cell, and the losses of single paths.
#include "reception.cuh"

KERNEL clear_reception(i64 first, i64 last, Reception reception, i64 no_server) {
    const i64 i = first + thread_index();
    if (i < last) reception.levels[i] = (float)NOT_A_NUMBER, reception.servers[i] = (int)no_server;
}

KERNEL split_heights(i64 first, i64 last, Patch patch, float* __restrict__ base,
                     float* __restrict__ clutter, float* __restrict__ rest) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    float parts[3];
    split_cell(patch, i, parts[0], parts[1], parts[2]);
    clutter[i] = parts[1];
    if (rest) base[i] = parts[0], rest[i] = parts[2];
}

// The points of one path. It has moved `over` / n of a cell beyond (row, column) on its lesser
// axis.
struct PathPoints {
    const Layers layers;
    const i64* starts;
    int row, column, n, drift, over = 0;
    int row_step, column_step, row_aside, column_aside;
    float per_step, share;
    i64 near, far;

    DEVICE PathPoints(const Patch& patch, const Layers& layers, const Viewpoint& viewpoint,
                      int to_row, int to_column)
        : layers(layers),
          starts(patch.starts),
          row(viewpoint.row - patch.top),
          column(viewpoint.column) {
        const int down = to_row - (int)viewpoint.row, across = to_column - column;
        const int row_sign = down > 0 ? 1 : -1, column_sign = across > 0 ? 1 : -1;
        const bool by_rows = abs(down) >= abs(across);
        n = max(abs(down), abs(across)), drift = min(abs(down), abs(across)), per_step = 1.f / n;
        row_step = by_rows * row_sign, column_step = !by_rows * column_sign;
        row_aside = !by_rows * row_sign, column_aside = by_rows * column_sign;
    }

    DEVICE void next() {
        row += row_step, column += column_step, over += drift;
        if (over >= n) over -= n, row += row_aside, column += column_aside;
        near = starts[row] + column;
        far = over ? starts[row + row_aside] + column + column_aside : near;
        share = over * per_step;
    }

    DEVICE float at(int layer, float origin) const {
        const float a = layers.tables[layer][near], b = layers.tables[layer][far];
        return fused(share, b - a, a - origin);
    }

    DEVICE static float inverse(int i) { return __fdividef(1, i); }
};

KERNEL find_signal_levels(i64 first, i64 last, Reception reception, Layers layers,
                          const Viewpoint* __restrict__ viewpoints, i64 first_viewpoint,
                          i64 last_viewpoint, Window window) {
    const i64 i = first + thread_index();
    int row, column;
    if (i >= last || !window.place(i, row, column)) return;
    for (i64 k = first_viewpoint; k < last_viewpoint; ++k) {
        const Viewpoint& viewpoint = viewpoints[k];
        Budget budget;
        if (!reception.open(viewpoint, row, column, budget)) continue;
        const double ground = reception.patch.ground_at(viewpoint.row, viewpoint.column);
        const Foot<float> start = foot_of(ground, viewpoint.elevation - ground);
        const Foot<float> end = foot_of(budget.ground, viewpoint.target_height);
        const PathPoints points(reception.patch, layers, viewpoint, row, column);
        Diffraction<float, float> path(budget.length, reception.masts[viewpoint.number].radio);
        const int count = layers.count(), n = points.n;
        const float loss = count == 1   ? march_quickly<1>(path, points, n, start, end)
                           : count == 2 ? march_quickly<2>(path, points, n, start, end)
                                        : march_quickly<3>(path, points, n, start, end);
        reception.close(viewpoint, row, column, budget, loss, path.certainty, path.horizon);
    }
}

// One path's row of the table that `losses_along` builds in paths.py.
struct PathNumbers {
    double start_ground, end_ground, length, end_elevation;
    Radio radio;
};

KERNEL find_diffraction(i64 first, i64 last, Patch patch, const double* __restrict__ elevations,
                        const double* __restrict__ ends, const PathNumbers* __restrict__ numbers,
                        double* __restrict__ results) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const PathNumbers& own = numbers[i];
    const PathEnd start = {ends[4 * i], ends[4 * i + 1], own.start_ground, elevations[i]};
    const PathEnd end = {ends[4 * i + 2], ends[4 * i + 3], own.end_ground, own.end_elevation};
    const PathResult path = march_exactly(patch, own.radio, start, end, own.length);
    results[2 * i] = path.loss, results[2 * i + 1] = path.horizon;
}
