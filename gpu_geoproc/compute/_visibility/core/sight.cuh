// The steps of the definition that the GPU's march and the CPU's sweep share.
#include "../../_raster/ground.cuh"

enum { COUNT, ANGLE, HEIGHT, HORIZON, NEAREST };

#define LIMIT_SLACK 1e-12
#define ANGLE_SLACK 1e-7

// See bitmaps.py. Each eye of a launch has an origin and a stride, and several may share theirs.
struct Bitmaps {
    unsigned* words;
    const i64 *origins, *strides;

    DEVICE unsigned* word(i64 eye, int row, int column) const {
        return words + origins[eye] + row * strides[eye] + (column >> 5);
    }
    DEVICE bool has(i64 eye, int row, int column) const {
        return *word(eye, row, column) >> (column & 31) & 1;
    }
};

// See `Tally` in pieces.py. What is not wanted is null: `areas` has the square metres that each
// observer sees, `inside` the study area, and `seen` the cells that each observer counts in.
struct Tally {
    i64 output;
    float* values;
    double *squared, *areas;
    const double* cell_areas;
    const bool* inside;
    Bitmaps seen;
    i64 top, left, columns;
};

KERNEL clear(i64 first, i64 last, Tally tally) {
    const i64 i = first + thread_index();
    if (i >= last) return;
    tally.values[i] = (float)NOT_A_NUMBER;
    if (tally.squared) tally.squared[i] = INF;
}

DEVICE bool is_too_far(const Eye& eye, double squared) {
    return squared > eye.max_distance * eye.max_distance * (1 + LIMIT_SLACK);
}

DEVICE bool is_too_near(const Eye& eye, double squared) {
    return squared < eye.min_distance * eye.min_distance * (1 - LIMIT_SLACK);
}

DEVICE bool is_in_sector(const Ground& ground, const Eye& eye, int row, int column) {
    if (eye.azimuth_span >= 360 || (row == (int)eye.row && column == (int)eye.column)) return true;
    const double turn = ground.azimuth(eye, row, column) - eye.azimuth_start + ANGLE_SLACK;
    return turn - 360 * floor(turn / 360) <= eye.azimuth_span + 2 * ANGLE_SLACK;
}

DEVICE bool has_angle_limits(const Eye& eye) { return eye.angle_min > -90 || eye.angle_max < 90; }

// In degrees, of a point this far above the eye.
DEVICE double vertical_angle(double rise, double squared) {
    return atan2(rise, sqrt(squared)) * (180 / PI);
}

DEVICE bool is_within_angles(const Eye& eye, double angle) {
    return angle >= eye.angle_min - ANGLE_SLACK && angle <= eye.angle_max + ANGLE_SLACK;
}

// How far above the eye a line must end to clear one crossing. That lies part / whole of the way
// between two cells whose lowered heights are a and b, and at along / total of the line.
DEVICE double rise_to_clear(double a, double b, int part, int whole, int along, int total) {
    return (a + (double)part / whole * (b - a) - TOLERANCE) * total / along;
}

// Moves to the cell in the next ring that is nearest to this one's sight line.
DEVICE void step_outward(const Eye& eye, int& row, int& column) {
    const int down = row - (int)eye.row, across = column - (int)eye.column;
    const int ring = max(abs(down), abs(across));
    row += 2 * abs(down) >= ring ? (down > 0) - (down < 0) : 0;
    column += 2 * abs(across) >= ring ? (across > 0) - (across < 0) : 0;
}
