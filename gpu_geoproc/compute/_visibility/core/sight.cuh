// The steps of the definition that the GPU's march and the CPU's sweep share.
#include "../../_raster/ground.cuh"

enum { COUNT, ANGLE, HEIGHT, HORIZON, NEAREST };

#define LIMIT_SLACK 1e-12
#define ANGLE_SLACK 1e-7

// The twin of bitmaps.py. Each viewpoint of a launch has an origin and a stride, and several may
// share theirs.
struct Bitmaps {
    unsigned* words;
    const i64 *origins, *strides;

    DEVICE unsigned* word(i64 viewpoint, int row, int column) const {
        return words + origins[viewpoint] + row * strides[viewpoint] + (column >> 5);
    }
    DEVICE bool has(i64 viewpoint, int row, int column) const {
        return *word(viewpoint, row, column) >> (column & 31) & 1;
    }
};

// The twin of `Tally` in pieces.py. What is not wanted is null: `areas` has the square metres that
// each observer sees, `inside` the study area, and `seen` the cells that each observer counts in.
struct Tally {
    i64 output;
    float* values;
    double *squared, *areas;
    const double* cell_areas;
    const bool* inside;
    Bitmaps seen;
    i64 top, left, columns;
};

KERNEL clear_tally(i64 first, i64 last, Tally tally) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    tally.values[i] = (float)NOT_A_NUMBER;
    if (tally.squared) tally.squared[i] = INF;
}

DEVICE bool is_too_far(const Viewpoint& viewpoint, double squared) {
    return squared > viewpoint.max_distance * viewpoint.max_distance * (1 + LIMIT_SLACK);
}

DEVICE bool is_too_near(const Viewpoint& viewpoint, double squared) {
    return squared < viewpoint.min_distance * viewpoint.min_distance * (1 - LIMIT_SLACK);
}

DEVICE bool is_in_sector(const Ground& ground, const Viewpoint& viewpoint, int row, int column) {
    if (viewpoint.azimuth_span >= 360 ||
        (row == (int)viewpoint.row && column == (int)viewpoint.column))
        return true;
    const double turn =
        ground.azimuth(viewpoint, row, column) - viewpoint.azimuth_start + ANGLE_SLACK;
    return turn - 360 * floor(turn / 360) <= viewpoint.azimuth_span + 2 * ANGLE_SLACK;
}

DEVICE bool has_angle_limits(const Viewpoint& viewpoint) {
    return viewpoint.angle_min > -90 || viewpoint.angle_max < 90;
}

// Returns the vertical angle in degrees of a point that is `rise` above the eye.
DEVICE double vertical_angle(double rise, double squared) {
    return atan2(rise, sqrt(squared)) * (180 / PI);
}

DEVICE bool is_within_angles(const Viewpoint& viewpoint, double angle) {
    return angle >= viewpoint.angle_min - ANGLE_SLACK && angle <= viewpoint.angle_max + ANGLE_SLACK;
}

// Returns how far above the eye a line must end to clear one crossing. That lies part / whole of
// the way between two cells whose lowered heights are a and b, and at along / total of the line.
DEVICE double rise_to_clear(double a, double b, int part, int whole, int along, int total) {
    return (a + (double)part / whole * (b - a) - TOLERANCE) * total / along;
}

// Moves to the cell in the next ring that is nearest to this one's sight line.
DEVICE void step_outward(const Viewpoint& viewpoint, int& row, int& column) {
    const int down = row - (int)viewpoint.row, across = column - (int)viewpoint.column;
    const int ring = max(abs(down), abs(across));
    row += 2 * abs(down) >= ring ? (down > 0) - (down < 0) : 0;
    column += 2 * abs(across) >= ring ? (across > 0) - (across < 0) : 0;
}
