// Windows, viewpoints, patches of terrain and distances. These are the twins of `Window` in
// grid.py, `VIEWPOINT` and `Patch` in _visibility, and ground.py.
#include "../../runtime/kernels/common.cuh"

#define TOLERANCE 1e-6
#define VOID -1e30f
#define ANY_HEIGHT -1e20f

struct Window {
    i64 top, left, bottom, right;

    DEVICE bool holds(int row, int column) const {
        return row >= top && row < bottom && column >= left && column < right;
    }

    // Finds thread i's cell, and returns whether it has one. Each 32 threads take 4 x 8 cells,
    // whose sight lines run close together.
    DEVICE bool place(i64 i, int& row, int& column) const {
        const i64 tile = i / 32, tiles_across = (right - left + 7) / 8;
        row = top + tile / tiles_across * 4 + i % 32 / 8;
        column = left + tile % tiles_across * 8 + i % 8;
        return row < bottom && column < right;
    }
};

// An observer placed on the DEM. `elevation` is its eye's, and `curvature` times a squared distance
// is how far terrain is lowered. The four east and north terms orient a planar grid, and those from
// `axis` to `normal_radius` place it on the ellipsoid. `range` holds all its cells, and `number` is
// its index among the observers.
struct Viewpoint {
    double row, column, elevation, target_height, curvature, min_distance, max_distance;
    double azimuth_start, azimuth_span, angle_min, angle_max;
    double east_per_column, east_per_row, north_per_column, north_per_row;
    double axis, z, sin_latitude, cos_latitude, meridian_radius, normal_radius;
    double least_width, least_height;  // No cell is nearer than with steps of these metres.
    Window range;
    i64 number;
};

struct Patch {
    const void *heights, *bare;  // `bare` is null without screens.
    const bool* voids;           // `voids` is null without any.
    i64 is_double, is_bare_double, masks;
    const i64* starts;
    i64 top, left;

    DEVICE i64 index(int row, int column) const { return starts[row - top] + column; }

    template <class Real>
    DEVICE Real at(int row, int column) const {
        const i64 i = index(row, column);
        return is_double ? (Real)((const double*)heights)[i] : (Real)((const float*)heights)[i];
    }

    DEVICE bool is_void(int row, int column) const { return voids && voids[index(row, column)]; }

    // Returns the elevation that eyes and targets stand on.
    DEVICE double ground_at(int row, int column) const {
        if (!bare) return at<double>(row, column);
        const i64 i = index(row, column);
        return is_bare_double ? ((const double*)bare)[i] : ((const float*)bare)[i];
    }

    DEVICE bool has_target(int row, int column, double target_height) const {
        return !masks ||
               at<double>(row, column) - ground_at(row, column) <= target_height + TOLERANCE;
    }
};

struct Ground {
    double width, height;
    const double2* meridian;  // `meridian` is null on a plane.

    DEVICE double squared_distance(const Viewpoint& viewpoint, int row, int column) const {
        if (!meridian) {
            const double down = (row - viewpoint.row) * height,
                         across = (column - viewpoint.column) * width;
            return __dmul_rn(down, down) + __dmul_rn(across, across);
        }
        const double sine = sinpi((column - viewpoint.column) * width / 360);
        return bent(viewpoint, along_meridian(viewpoint, row),
                    4 * meridian[row].x * viewpoint.axis * sine * sine);
    }

    // Returns the squared chord from the viewpoint to this row, on the viewpoint's meridian.
    DEVICE double along_meridian(const Viewpoint& viewpoint, int row) const {
        const double inward = meridian[row].x - viewpoint.axis, up = meridian[row].y - viewpoint.z;
        return inward * inward + up * up;
    }

    // Turns the two parts of a squared chord into the squared distance over the ellipsoid.
    DEVICE static double bent(const Viewpoint& viewpoint, double along, double across) {
        const double chord = along + across,
                     turn = along / viewpoint.meridian_radius + across / viewpoint.normal_radius;
        const double bend = turn * turn / fmax(chord, 1e-300);
        return chord * (1 + bend * (1. / 12 + bend * (1. / 90 + bend * (1. / 560))));
    }

    DEVICE double azimuth(const Viewpoint& viewpoint, int row, int column) const {
        const double across = column - viewpoint.column, down = row - viewpoint.row;
        double east = across * viewpoint.east_per_column + down * viewpoint.east_per_row;
        double north = across * viewpoint.north_per_column + down * viewpoint.north_per_row;
        if (meridian) {
            double sine, cosine;
            sincospi(across * width / 180, &sine, &cosine);
            east = meridian[row].x * sine;
            north = viewpoint.cos_latitude * (meridian[row].y - viewpoint.z) -
                    viewpoint.sin_latitude * (meridian[row].x * cosine - viewpoint.axis);
        }
        return atan2(east, north) * (180 / PI);
    }
};

// Returns a cell's height above the eye, after curvature.
DEVICE double lowered(const Patch& patch, const Ground& ground, const Viewpoint& viewpoint, int row,
                      int column) {
    return patch.at<double>(row, column) - viewpoint.elevation -
           viewpoint.curvature * ground.squared_distance(viewpoint, row, column);
}

// Returns the height of the ground under a cell's screens above the eye, after curvature.
DEVICE double lowered_ground(const Patch& patch, const Ground& ground, const Viewpoint& viewpoint,
                             int row, int column) {
    return patch.ground_at(row, column) - viewpoint.elevation -
           viewpoint.curvature * ground.squared_distance(viewpoint, row, column);
}
