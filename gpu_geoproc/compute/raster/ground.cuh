// The twins of ground.py, terrain.py's Patch and observers.py's EYE.
#include "../../runtime/kernels/common.cuh"

#define TOLERANCE 1e-6
#define VOID -1e30f
#define ANY_HEIGHT -1e20f

struct Window {
    i64 top, left, bottom, right;

    DEVICE bool holds(int row, int column) const {
        return row >= top && row < bottom && column >= left && column < right;
    }
};

struct Eye {
    double row, column, elevation, target_height, curvature, min_distance, max_distance;
    double azimuth_start, azimuth_span, angle_min, angle_max;
    double east_per_column, east_per_row, north_per_column, north_per_row;
    double axis, z, sin_latitude, cos_latitude, meridian_radius, normal_radius;
    double least_width, least_height;  // No cell is nearer than with steps of these metres.
    Window range;
    i64 number;
};

struct Patch {
    const void* heights;
    i64 is_double;
    const i64* starts;
    i64 top, left;

    DEVICE i64 index(int row, int column) const { return starts[row - top] + column; }

    template <class Real>
    DEVICE Real at(int row, int column) const {
        const i64 i = index(row, column);
        return is_double ? (Real)((const double*)heights)[i] : (Real)((const float*)heights)[i];
    }
};

struct Ground {
    double width, height;
    const double2* meridian;  // Null on a plane.

    DEVICE double squared_distance(const Eye& eye, int row, int column) const {
        if (!meridian) {
            const double down = (row - eye.row) * height, across = (column - eye.column) * width;
            return __dmul_rn(down, down) + __dmul_rn(across, across);
        }
        const double sine = sinpi((column - eye.column) * width / 360);
        return bent(eye, along_meridian(eye, row), 4 * meridian[row].x * eye.axis * sine * sine);
    }

    // The squared chord from the eye to this row, on the eye's meridian.
    DEVICE double along_meridian(const Eye& eye, int row) const {
        const double inward = meridian[row].x - eye.axis, up = meridian[row].y - eye.z;
        return inward * inward + up * up;
    }

    // From the two parts of a squared chord to the squared distance over the ellipsoid.
    DEVICE static double bent(const Eye& eye, double along, double across) {
        const double chord = along + across,
                     turn = along / eye.meridian_radius + across / eye.normal_radius;
        const double bend = turn * turn / fmax(chord, 1e-300);
        return chord * (1 + bend * (1. / 12 + bend * (1. / 90 + bend * (1. / 560))));
    }

    DEVICE double azimuth(const Eye& eye, int row, int column) const {
        const double across = column - eye.column, down = row - eye.row;
        double east = across * eye.east_per_column + down * eye.east_per_row;
        double north = across * eye.north_per_column + down * eye.north_per_row;
        if (meridian) {
            double sine, cosine;
            sincospi(across * width / 180, &sine, &cosine);
            east = meridian[row].x * sine;
            north = eye.cos_latitude * (meridian[row].y - eye.z) -
                    eye.sin_latitude * (meridian[row].x * cosine - eye.axis);
        }
        return atan2(east, north) * (180 / PI);
    }
};

// A cell's height above the eye, after curvature.
DEVICE double lowered(const Patch& patch, const Ground& ground, const Eye& eye, int row,
                      int column) {
    return patch.at<double>(row, column) - eye.elevation -
           eye.curvature * ground.squared_distance(eye, row, column);
}
