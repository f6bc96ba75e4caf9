// Kriging from all samples on a CPU, where the lanes of a few vectors hold neighbouring targets.
#include "../../runtime/native/simd.h"
#include "../_raster/lattice.cuh"
#include "variogram.cuh"

#define KRIGED_RUN 32
// The sums of so many rows and vectors fit in the sixteen registers of AVX2.
#define WHITENED_ROWS 3
#define WHITENED_VECTORS 4

// Gives each target the squared length of its correlations times the triangular `whitening`.
// `correlations` has a row of WHITENED_VECTORS vectors for each sample.
DEVICE void whitened_squares(const double* whitening, i64 count, const double* correlations,
                             double* squares) {
    Doubles totals[WHITENED_VECTORS] = {};
    for (i64 top = 0; top < count; top += WHITENED_ROWS) {
        Doubles sums[WHITENED_ROWS][WHITENED_VECTORS] = {};
        const double* rows[WHITENED_ROWS];
        for (int r = 0; r < WHITENED_ROWS; ++r)
            rows[r] = whitening + min(top + r, count - 1) * count;
        for (i64 k = 0; k < min(top + WHITENED_ROWS, count); ++k)
#pragma GCC unroll 4
            for (int v = 0; v < WHITENED_VECTORS; ++v) {
                const Doubles c = load(correlations + (k * WHITENED_VECTORS + v) * LANES<double>);
#pragma GCC unroll 4
                for (int r = 0; r < WHITENED_ROWS; ++r)
                    sums[r][v] = fused(splat(rows[r][k]), c, sums[r][v]);
            }
#pragma GCC unroll 4
        for (int r = 0; r < WHITENED_ROWS; ++r)
#pragma GCC unroll 4
            for (int v = 0; v < WHITENED_VECTORS; ++v)
                if (top + r < count) totals[v] += sums[r][v] * sums[r][v];
    }
    for (int v = 0; v < WHITENED_VECTORS; ++v) store(squares + v * LANES<double>, totals[v]);
}

// Does the work of `krige_all` for a run of targets. `correlations` holds a run for each sample.
KERNEL krige_all_in_vectors(i64 first, i64, Variogram variogram, const Place* places, i64 count,
                            const double2* duals, double ones, double z1, const double* whitening,
                            Lattice located, i64 columns, i64 size, double* correlations,
                            double* estimates, double* variances) {
    enum { SIDE_BY_SIDE = WHITENED_VECTORS * LANES<double> };
    const i64 stop = min(size, (first + 1) * KRIGED_RUN);
    for (i64 start = first * KRIGED_RUN; start < stop; start += SIDE_BY_SIDE) {
        WhitenedProducts products[SIDE_BY_SIDE];
        bool is_placed[SIDE_BY_SIDE];
        for (int lane = 0; lane < SIDE_BY_SIDE; ++lane) {
            const i64 i = min(start + lane, stop - 1), row = i / columns, column = i % columns;
            const double x = located.x.at(0, row, column), y = located.y.at(0, row, column);
            is_placed[lane] = !isnan(x + y);
            const Place target = is_placed[lane] ? make_place(variogram.metric, x, y) : places[0];
            WhitenedProducts own = {0, 0, 0, ones, z1};
            for (i64 sample = 0; sample < count; ++sample) {
                const double c = variogram.to_target(target, places[sample]);
                own.c1 += c * duals[sample].x, own.cz += c * duals[sample].y;
                if (whitening) correlations[sample * SIDE_BY_SIDE + lane] = c;
            }
            products[lane] = own;
        }
        double squares[SIDE_BY_SIDE] = {};
        if (whitening) whitened_squares(whitening, count, correlations, squares);
        for (i64 i = start; i < min(stop, start + SIDE_BY_SIDE); ++i) {
            estimates[i] = variances[i] = NOT_A_NUMBER;
            products[i - start].cc = squares[i - start];
            if (is_placed[i - start]) products[i - start].write(estimates + i, variances + i);
        }
    }
}
