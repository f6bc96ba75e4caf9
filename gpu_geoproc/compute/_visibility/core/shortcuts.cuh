// Two tables that spare a sight line most of its crossings. Neither decides anything by itself.
#include "../../_raster/ground.cuh"

#define LEVELS 3
#define STRIDE(level) (8 << 3 * (level))

// Each level holds the greatest height over the 2 STRIDE + 2 cells from each block's corner, down
// and across. That is enough to hold any stretch of STRIDE rings that starts in the block.
struct MaxPyramid {
    const float* tables[LEVELS];
    i64 columns[LEVELS];
};

KERNEL fill_pyramid(i64 first, i64 last, Patch patch, const i64* __restrict__ spans, i64 rows,
                    i64 columns, float* __restrict__ table) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const i64 top = i / columns * STRIDE(0), left = patch.left + i % columns * STRIDE(0);
    float summit = VOID;
    for (i64 row = top; row < min(top + 2 * STRIDE(0) + 2, rows); ++row) {
        const int stop = (int)min(left + 2 * STRIDE(0) + 2, spans[2 * row + 1]);
        for (int column = (int)max(left, spans[2 * row]); column < stop; ++column)
            summit = fmaxf(summit, patch.at<float>(row + patch.top, column));
    }
    table[i] = summit;
}

KERNEL coarsen_pyramid(i64 first, i64 last, const float* __restrict__ finer, i64 finer_rows,
                       i64 finer_columns, i64 columns, float* __restrict__ table) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    const i64 top = i / columns * 8, left = i % columns * 8;
    float summit = VOID;
    for (i64 row = top; row < min(top + 15, finer_rows); ++row)
        for (i64 column = left; column < min(left + 15, finer_columns); ++column)
            summit = fmaxf(summit, finer[row * finer_columns + column]);
    table[i] = summit;
}

// For each ray from a viewpoint and each band of rings, the crest is the steepest ring before that
// band. Most hidden cells are behind it, so one crossing there settles them.
#define BANDS 32

struct Crests {
    int* rings;
    i64 rays, band;  // These count an octant's rays, and a band's rings.

    DEVICE int* of_ray(i64 viewpoint, int octant, int ray) const {
        return rings + ((viewpoint * 8 + octant) * rays + ray) * BANDS;
    }
};

// Finds the crests with a warp for each ray, and a lane for each band. `held` is the patch's
// window. Octants are numbered as in SightLine.
KERNEL find_crests(i64 first, i64 last, Patch patch, Window held,
                   const Viewpoint* __restrict__ viewpoints, i64 first_viewpoint, Crests crests) {
    const i64 i = first + thread_index() / WARP;
    if (i >= last) return;
    const int ray = i % crests.rays, octant = i / crests.rays % 8, number = i / crests.rays / 8;
    const Viewpoint& viewpoint = viewpoints[first_viewpoint + number];
    const float t = (ray + 0.5f) / crests.rays, elevation = (float)viewpoint.elevation;
    const float down = (octant & 1 ? -1 : 1) * (octant & 4 ? 1 : t);
    const float across = (octant & 2 ? -1 : 1) * (octant & 4 ? t : 1);
    const float south = down * (float)viewpoint.least_height,
                east = across * (float)viewpoint.least_width;
    const float bulge = (float)viewpoint.curvature * (south * south + east * east);
    const int eye_row = (int)viewpoint.row, eye_column = (int)viewpoint.column, rings = crests.band;
    const int top = held.top, bottom = held.bottom, left = held.left, right = held.right;
    float steepest = ANY_HEIGHT;
    int crest = 0;
    for (int band = lane(); band < BANDS; band += WARP) {
        const int own_earlier = crest;
#pragma unroll 4
        for (int x = band * rings + 1; x <= (band + 1) * rings; ++x) {
            const int row = min(max(eye_row + (int)rintf(x * down), top), bottom - 1);
            const int column = min(max(eye_column + (int)rintf(x * across), left), right - 1);
            const float slope = __fdividef(patch.at<float>(row, column) - elevation, x) - bulge * x;
            if (slope > steepest) steepest = slope, crest = x;
        }
        for (int step = 1; step < WARP; step *= 2) {  // The first lanes get their own values back.
            const float other = __shfl_up_sync(WHOLE_WARP, steepest, step);
            const int other_crest = __shfl_up_sync(WHOLE_WARP, crest, step);
            if (other > steepest) steepest = other, crest = other_crest;
        }
        const int before = __shfl_up_sync(WHOLE_WARP, crest, 1);
        crests.of_ray(number, octant, ray)[band] = lane() > 0 ? before : own_earlier;
    }
}
