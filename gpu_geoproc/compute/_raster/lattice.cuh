// The coordinates of targets, as `lattice` in structs.py lays them out.
#include "../../runtime/kernels/common.cuh"

struct Axis {
    const double* values;
    i64 tile_stride, row_stride, column_stride;

    DEVICE double at(i64 tile, i64 row, i64 column) const {
        return values[tile * tile_stride + row * row_stride + column * column_stride];
    }
};

struct Lattice {
    Axis x, y;
};
