// The cells and coefficients of a diffusion. This is the twin of `Domain` in pieces.py.
#include "../_raster/ground.cuh"

enum { FREE_CELL, VOID_CELL, FIXED_CELL };

// `stride` is 0 for a table with one value for each row.
struct CoefficientTable {
    const double* values;
    i64 pitch, stride;

    DEVICE double at(int row, int column) const { return values[row * pitch + column * stride]; }
};

struct Domain {
    i64 rows, columns;
    const u8* kinds;
    CoefficientTable response, east, south, gain, leak;
};
